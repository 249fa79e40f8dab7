"""Adagrad for embedding tables, which updates only the rows that a batch touches.

The cost of a step therefore depends on the size of the batch, and not on that of the table. Begin
with `update_rows`.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import scatter_add_sorted

_INT32_LIMIT = 2**31


def update_rows(
    table: Float[Array, "rows ..."],
    accumulator: Float[Array, "rows ..."],
    ids: Int[Array, " n"],
    gradients: Float[Array, "n ..."],
    rate: float | Array,
    limits: tuple[float, float] | None = None,
) -> tuple[Float[Array, "rows ..."], Float[Array, "rows ..."]]:
    """Takes one Adagrad step on the rows `ids`, and returns the new table and accumulator.

        accumulator += gradient²
        table       -= rate · gradient / √accumulator

    This equals dense Adagrad for a gradient that is `gradients` at `ids`, and 0 elsewhere. The
    gradients of a repeated id are summed first. So no parameter moves by more than `rate`, however
    often a frequent word recurs in the batch.

    Args:
        accumulator: Each parameter's sum of squared gradients so far. It must start above 0.
        ids: The row of each gradient. Pad with `len(table)`, since -1 would update the last row.
        rate: The learning rate.
        limits: The lowest and highest values, to which the updated rows are clipped.
    """
    distinct_ids, summed = sum_by_id(ids, gradients, padding=len(table))
    # Write, then read: reading the old accumulator as well would make XLA copy all of it.
    accumulator = accumulator.at[distinct_ids].add(summed**2, mode="drop", unique_indices=True)
    change = -rate * summed * jax.lax.rsqrt(take_rows(accumulator, distinct_ids))
    if limits is None:
        return table.at[distinct_ids].add(change, mode="drop", unique_indices=True), accumulator
    lowest, highest = limits
    new_rows = jnp.clip(take_rows(table, distinct_ids) + change, lowest, highest)
    return table.at[distinct_ids].set(new_rows, mode="drop", unique_indices=True), accumulator


def sum_by_id(
    ids: Int[Array, " n"], gradients: Float[Array, "n ..."], padding: int
) -> tuple[Int[Array, " n"], Float[Array, "n ..."]]:
    """Returns the distinct ids in ascending order, and the sum of each one's gradients.

    Both results keep the length n: they end with distinct ids above `padding`, and with zeros. No
    id may be above `padding`.
    """
    sorted_ids, order = _sort_with_order(ids, max_id=padding)
    differs_from_previous = jnp.diff(sorted_ids, prepend=sorted_ids[:1]) != 0
    # A slot is a row of the results. Equal ids share one slot.
    slots = jnp.cumsum(differs_from_previous)
    unused_ids = padding + 1 + jnp.arange(len(ids), dtype=ids.dtype)
    distinct_ids = unused_ids.at[slots].set(sorted_ids)
    sorted_gradients = take_rows(jnp.asarray(gradients), order)
    return distinct_ids, scatter_add_sorted(jnp.zeros_like(gradients), slots, sorted_gradients)


def take_rows(table: Float[Array, "rows ..."], ids: Int[Array, "..."]) -> Array:
    """Returns `table[ids]`, where an id beyond the table gives the last row."""

    def take(table: Array) -> Array:
        return table.at[ids].get(mode="clip")

    def take_flattened(table: Array) -> Array:
        flat_rows = take(table.reshape(len(table), -1))
        return flat_rows.reshape(ids.shape + table.shape[1:])

    # A CPU copies rows faster when they are flat. But with an axis of size 1, or on an
    # accelerator, the reshape could copy the whole table.
    if table.ndim < 3 or 1 in table.shape:
        return take(table)
    return jax.lax.platform_dependent(table, cpu=take_flattened, default=take)


def _sort_with_order(
    ids: Int[Array, " n"], max_id: int
) -> tuple[Int[Array, " n"], Int[Array, " n"]]:
    """Returns the sorted ids, and the original position of each, as `argsort` would."""
    positions = jnp.arange(len(ids), dtype=ids.dtype)
    position_bits = len(ids).bit_length()
    if (max_id + 1) * 2**position_bits > _INT32_LIMIT:
        return jax.lax.sort_key_val(ids, positions, is_stable=False)
    # One array of integers sorts several times faster than keys with values. So each id is packed
    # into the high bits of an int32, with its position in the low bits.
    packed = jax.lax.sort((ids << position_bits) | positions, is_stable=False)
    position_mask = 2**position_bits - 1
    return packed >> position_bits, packed & position_mask
