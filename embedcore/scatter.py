"""Adding to rows of a table, when many additions fall on one row.

Some releases of XLA compile a GPU's float32 scatter-add to a retry loop, which is hundreds of times
slower where ids repeat (jax issue 38806). So accelerators total the repeats without a scatter.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_GROUP = 128  # Rows that one matrix product totals.


def add_sorted(
    table: Float[Array, "rows ..."], ids: Int[Array, " n"], values: Float[Array, "n ..."]
) -> Float[Array, "rows ..."]:
    """`table.at[ids].add(values)`, for `ids` in order. Those beyond the table are dropped."""

    def at_once() -> Array:
        return table.at[ids].add(values, indices_are_sorted=True, mode="drop")

    def totals_first() -> Array:
        is_last = jnp.append(ids[1:] != ids[:-1], True)
        distinct = jnp.where(is_last, ids, len(table) + jnp.arange(len(ids), dtype=ids.dtype))
        totals = running_totals(ids, values.reshape(len(ids), -1)).reshape(values.shape)
        return table.at[distinct].add(totals, unique_indices=True, mode="drop")

    return jax.lax.platform_dependent(cpu=at_once, default=totals_first)


def running_totals(ids: Int[Array, " n"], values: Float[Array, "n D"]) -> Float[Array, "n D"]:
    """Each row plus the earlier ones with its id. Equal `ids` stand together."""
    count, spare = len(ids), -len(ids) % _GROUP
    ids = jnp.pad(ids, (0, spare), "edge").reshape(-1, _GROUP)
    values = jnp.pad(values, [(0, spare), (0, 0)]).reshape(len(ids), _GROUP, -1)
    is_earlier = jnp.tril(ids[:, :, None] == ids[:, None]).astype(values.dtype)
    totals = jnp.matmul(is_earlier, values, precision="highest")
    if len(ids) > 1:  # A run of one id may reach back into earlier groups.
        carried = running_totals(ids[:, -1], totals[:, -1])[:-1, None]
        totals = totals.at[1:].add(jnp.where((ids[1:] == ids[:-1, -1:])[..., None], carried, 0))
    return totals.reshape(-1, totals.shape[-1])[:count]
