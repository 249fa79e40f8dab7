"""Adagrad on the rows of a table that a batch touches, at a cost that follows the batch."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import add_sorted


def sum_repeats(
    ids: Int[Array, " n"], gradients: Float[Array, "n ..."], padding: int
) -> tuple[Int[Array, " n"], Float[Array, "n ..."]]:
    """Each distinct id once with its summed gradient, then `padding` with zeros."""
    sorted_ids, order = _sorted(ids, padding)
    group = jnp.cumsum(jnp.diff(sorted_ids, prepend=sorted_ids[:1]) != 0)
    distinct = jnp.full_like(ids, padding).at[group].set(sorted_ids)
    # A CPU's scatter is as fast in any order, which saves it a pass.
    return distinct, jax.lax.platform_dependent(
        cpu=lambda: jnp.zeros_like(gradients).at[group.at[order].set(group)].add(gradients),
        default=lambda: add_sorted(jnp.zeros_like(gradients), group, gradients[order]),
    )


def _sorted(ids: Int[Array, " n"], most: int) -> tuple[Int[Array, " n"], Int[Array, " n"]]:
    """The ids, none above `most`, in order, and where each stood."""
    bits, places = len(ids).bit_length(), jnp.arange(len(ids), dtype=ids.dtype)
    if (most + 1) << bits > 2**31:
        return jax.lax.sort_key_val(ids, places, is_stable=False)
    # One array of integers sorts several times faster than keys with values.
    packed = jax.lax.sort(ids << bits | places, is_stable=False)
    return packed >> bits, packed & (1 << bits) - 1


def update_rows(
    table: Float[Array, "rows ..."],
    accumulator: Float[Array, "rows ..."],
    ids: Int[Array, " n"],
    gradients: Float[Array, "n ..."],
    rate: float | Array,
    limits: tuple[float, float] | None = None,
) -> tuple[Float[Array, "rows ..."], Float[Array, "rows ..."]]:
    """Dense Adagrad's update, for a gradient that is `gradients` at `ids` and 0 elsewhere.

    Repeated ids are summed first, so that no number moves by more than `rate` however often a
    frequent word recurs in the batch. Pad `ids` with `len(table)`: -1 is the last row. The
    rows that change are clipped to `limits`.
    """
    ids, gradients = sum_repeats(ids, gradients, padding=len(table))
    # Write, then read: reading the old accumulator as well would copy the whole of it.
    accumulator = accumulator.at[ids].add(gradients**2, mode="drop")
    change = -rate * gradients * jax.lax.rsqrt(take_rows(accumulator, ids))
    if limits is None:
        return table.at[ids].add(change, mode="drop"), accumulator
    rows = jnp.clip(take_rows(table, ids) + change, *limits)
    return table.at[ids].set(rows, mode="drop"), accumulator


def take_rows(table: Float[Array, "rows ..."], ids: Int[Array, "..."]) -> Array:
    """`table[ids]`. A CPU copies rows faster when they are flat."""

    def take(table: Array) -> Array:
        return table.at[ids].get(mode="clip")

    def flat(table: Array) -> Array:
        return take(table.reshape(len(table), -1)).reshape(*ids.shape, *table.shape[1:])

    # With an axis of size 1, or on an accelerator, the reshape could copy the whole table.
    if table.ndim < 3 or 1 in table.shape:
        return take(table)
    return jax.lax.platform_dependent(table, cpu=flat, default=take)
