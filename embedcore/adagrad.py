"""Adagrad on the rows of a table that a batch touches, at a cost that follows the batch."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.scatter import add_sorted


def sum_repeats(
    ids: Int[Array, " n"], gradients: Float[Array, "n ..."], padding: int
) -> tuple[Int[Array, " n"], Float[Array, "n ..."]]:
    """Each distinct id once with its summed gradient, then `padding` with zeros."""
    sorted_ids, order = _sorted(ids, padding)
    group = jnp.cumsum(jnp.diff(sorted_ids, prepend=sorted_ids[:1]) != 0)
    distinct = jnp.full_like(ids, padding).at[group].set(sorted_ids)
    return distinct, add_sorted(jnp.zeros_like(gradients), group, gradients[order])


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
) -> tuple[Float[Array, "rows ..."], Float[Array, "rows ..."]]:
    """Dense Adagrad's update, for a gradient that is `gradients` at `ids` and 0 elsewhere.

    Repeated ids are summed first, so that no number moves by more than `rate` however often a
    frequent word recurs in the batch. Pad `ids` with `len(table)`: -1 is the last row.
    """
    ids, gradients = sum_repeats(ids, gradients, padding=len(table))
    # Write, then read: reading the old accumulator as well would copy the whole of it.
    accumulator = accumulator.at[ids].add(gradients**2, mode="drop")
    change = -rate * gradients * jax.lax.rsqrt(accumulator.at[ids].get(mode="clip"))
    return table.at[ids].add(change, mode="drop"), accumulator
