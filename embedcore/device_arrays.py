"""One mesh axis over every device of every host."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int

AXIS = "devices"
REPLICATED = PartitionSpec()
SPLIT = PartitionSpec(AXIS)


def device_mesh(count: int = 0) -> Mesh:
    """A mesh of the first `count` devices, or of all of them."""
    devices = jax.devices()[: count or None]
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Copies arrays, of which every host holds the whole, to the devices of `mesh`."""

    def place_array(array: Any) -> jax.Array:
        host = to_host(array)
        # On a CPU the device may alias the host's memory, which donation would then overwrite.
        return jax.make_array_from_callback(
            host.shape, NamedSharding(mesh, spec), lambda index: np.array(host[index])
        )

    return jax.tree.map(place_array, tree)


def to_host(tree: Any) -> Any:
    """Whole NumPy copies, on every host. All hosts must call it together."""

    def fetch(array: Any) -> np.ndarray:
        if isinstance(array, jax.Array) and not (
            array.is_fully_addressable or array.is_fully_replicated
        ):
            from jax.experimental import multihost_utils

            array = multihost_utils.process_allgather(array, tiled=True)
        return np.array(array)

    return jax.tree.map(fetch, tree)


def by_rows(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """Compiles `function(shared, rows)`, so that each device takes its share of the rows."""
    sharded = jax.shard_map(
        function, mesh=mesh, in_specs=(REPLICATED, SPLIT), out_specs=SPLIT, check_vma=False
    )
    return jax.jit(sharded)


def from_first_process(tree: Any) -> Any:
    """Process 0's arrays, on every host. All hosts must call it together, with the same shapes."""
    if jax.process_count() == 1:
        return tree
    from jax.experimental import multihost_utils

    ours = jax.tree.map(np.asarray, tree)
    shared = multihost_utils.broadcast_one_to_all(ours)
    return jax.tree.map(lambda theirs, own: np.asarray(theirs, own.dtype), shared, ours)


# MERGED from embedcore/compiling.py
# Options for `jax.jit`, for programs that hold a researcher's own equations.


# On a CPU, XLA hands sums over broadcast arrays to its library YNNPACK. In jaxlib 0.10.2 that gets
# some of them wrong, with no error: mapping the experts' loss over words and entities is one case.
# Our own programs are tested against NumPy, but one that no test has seen must do without it.
CAREFUL_COMPILING = {"xla_disable_hlo_passes": "dot-library-rewriter"}


# MERGED from embedcore/linalg.py
# Small pieces of linear algebra in JAX, which both models use.


def unit(vectors: Float[Array, "*rows D"]) -> Float[Array, "*rows D"]:
    """Of length 1. Zero vectors stay zero."""
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-20)


def principal_axes(gram: Float[Array, "D D"]) -> tuple[Float[Array, " D"], Float[Array, "D D"]]:
    """Eigenvalues, largest first and above 0, and eigenvectors with signs that rounding keeps.

    Use `lax.map` for many: a batched LAPACK call can hang when CPU devices hold every thread.
    """
    values, vectors = jnp.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    signs = jnp.where(jnp.sum(vectors**3, axis=0) < 0, -1, 1)
    return jnp.maximum(values, 1e-7 * values[0] + 1e-20), vectors * signs


def ridge_inverse(gram: Float[Array, "D D"], ridge: float | Array) -> Float[Array, "D D"]:
    return jnp.linalg.inv(gram + (ridge + 1e-12) * jnp.eye(len(gram), dtype=gram.dtype))


# MERGED from embedcore/scatter.py
# Adding to rows of a table, when many additions fall on one row.
#
# Some releases of XLA compile a GPU's float32 scatter-add to a retry loop, which is hundreds of times
# slower where ids repeat (jax issue 38806). So accelerators total the repeats without a scatter.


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
