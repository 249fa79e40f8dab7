"""JAX helpers that both models use: placing arrays, loops, linear algebra, and sums by id.

All parallel work runs on a mesh with one axis, which spans every device of every host. An array on
that mesh is either replicated on all devices, or split by rows. Begin with `device_mesh`.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PyTree

AXIS = "devices"
REPLICATED = PartitionSpec()
SPLIT_BY_ROWS = PartitionSpec(AXIS)

# The `compiler_options` of `jax.jit` for a program that holds a researcher's own equations.
# On a CPU, XLA hands sums over broadcast arrays to its library YNNPACK. In jaxlib 0.10.2 that gets
# some of them wrong, with no error: mapping the experts' loss over words and entities is one case.
# Our own programs are tested against NumPy, but an untested program must do without YNNPACK.
SAFE_COMPILER_OPTIONS = {"xla_disable_hlo_passes": "dot-library-rewriter"}


# Devices and hosts


def device_mesh(count: int = 0) -> Mesh:
    """Returns a mesh of the first `count` devices, or of all devices if `count` is 0."""
    devices = jax.devices()[:count] if count else jax.devices()
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def to_devices(tree: PyTree, mesh: Mesh, spec: PartitionSpec) -> PyTree:
    """Copies a tree of arrays to the devices of `mesh`, sharded by `spec`.

    Every host must hold the whole of each array.
    """

    def place_array(array: ArrayLike) -> jax.Array:
        host_array = to_host(array)

        def copy_shard(index: tuple[slice, ...] | None) -> np.ndarray:
            # A CPU device may alias the host's memory, which donation would then overwrite.
            return np.array(host_array[index])

        return jax.make_array_from_callback(host_array.shape, NamedSharding(mesh, spec), copy_shard)

    return jax.tree.map(place_array, tree)


def to_host(tree: PyTree) -> PyTree:
    """Returns whole NumPy copies of a tree's arrays. All hosts must call this together."""

    def to_numpy(array: ArrayLike) -> np.ndarray:
        is_split_across_hosts = (
            isinstance(array, jax.Array)
            and not array.is_fully_addressable
            and not array.is_fully_replicated
        )
        if is_split_across_hosts:
            from jax.experimental import multihost_utils  # A single host never needs to load it.

            return np.array(multihost_utils.process_allgather(array, tiled=True))
        return np.array(array)

    return jax.tree.map(to_numpy, tree)


def from_first_process(tree: PyTree) -> PyTree:
    """Returns process 0's values of a tree's arrays, on every host.

    All hosts must call this together, with arrays of the same shapes.
    """
    if jax.process_count() == 1:
        return tree
    from jax.experimental import multihost_utils  # A single host never needs to load it.

    def restore_dtype(received: ArrayLike, local: np.ndarray) -> np.ndarray:
        return np.asarray(received, local.dtype)

    local_tree = jax.tree.map(np.asarray, tree)
    received_tree = multihost_utils.broadcast_one_to_all(local_tree)
    return jax.tree.map(restore_dtype, received_tree, local_tree)


def jit_sharded_by_rows(function: Callable[..., PyTree], mesh: Mesh) -> Callable[..., PyTree]:
    """Compiles `function(shared, rows)` so that each device of `mesh` takes a share of the rows.

    `shared` is replicated on every device. `rows` and the result are split along their first axis.
    """
    sharded = jax.shard_map(
        function,
        mesh=mesh,
        in_specs=(REPLICATED, SPLIT_BY_ROWS),
        out_specs=SPLIT_BY_ROWS,
        check_vma=False,
    )
    return jax.jit(sharded)


# Loops

_SMALL_BATCH = 16
_MOST_SMALL_BATCHES = 4


def in_batches(function: Callable[[PyTree], PyTree], inputs: PyTree, batch_size: int) -> PyTree:
    """Applies a jitted function to a tree of arrays [n, ...], and returns NumPy arrays [n, ...].

    The batches have `batch_size` rows, or 16 if there are only a few, so that little compiles.
    """
    count = len(jax.tree.leaves(inputs)[0])
    if count <= _MOST_SMALL_BATCHES * _SMALL_BATCH:
        batch_size = _SMALL_BATCH
    results = []
    for start in range(0, count, batch_size):
        rows = np.minimum(np.arange(start, start + batch_size), count - 1)  # The last row pads.
        batch = jax.tree.map(lambda array, rows=rows: array[rows], inputs)
        results.append(jax.device_get(function(batch)))
    return jax.tree.map(lambda *batches: np.concatenate(batches)[:count], *results)


def bounded_loop(
    count: int | Array, most: int, body: Callable[[Array, PyTree], PyTree], initial: PyTree
) -> PyTree:
    """Returns `fori_loop(0, count, body, initial)`, for a `count` that is at most `most`.

    If a loop's length is known only at run time, an accelerator waits for the host at every step.
    So there this takes `most` steps, and discards the results of the extra ones.
    """
    if isinstance(count, int):
        return jax.lax.fori_loop(0, count, body, initial)
    body = jax.jit(body)  # So that it is traced once for both forms.

    def body_if_due(step: Array, carry: PyTree) -> PyTree:
        return jax.tree.map(functools.partial(jnp.where, step < count), body(step, carry), carry)

    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.fori_loop(0, count, body, initial),
        default=lambda: jax.lax.fori_loop(0, most, body_if_due, initial),
    )


# Linear algebra

_TINY = 1e-20  # Adding this keeps a square root or a division finite at zero.
_MIN_RELATIVE_EIGENVALUE = 1e-7  # In float32, an eigenvalue this far below the largest is noise.
_MIN_RIDGE = 1e-12


def l2_normalize(vectors: Float[Array, "*rows D"]) -> Float[Array, "*rows D"]:
    """Scales `vectors` to length 1 along the last axis. Zero vectors stay zero."""
    squared_norms = jnp.sum(vectors**2, axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(squared_norms + _TINY)


def principal_axes(gram: Float[Array, "D D"]) -> tuple[Float[Array, " D"], Float[Array, "D D"]]:
    """Returns a Gram matrix's eigenvalues, largest first, and its eigenvectors as columns.

    The eigenvalues are raised to stay above 0. For many matrices use `lax.map`, and not `vmap`: a
    batched LAPACK call can hang when CPU devices hold every thread.
    """
    ascending_values, ascending_vectors = jnp.linalg.eigh(gram)
    eigenvalues = ascending_values[::-1]
    eigenvectors = ascending_vectors[:, ::-1]
    # An eigenvector's sign is arbitrary, and rounding can flip it. Making the sum of its cubes
    # positive gives the same sign on every device.
    signs = jnp.where(jnp.sum(eigenvectors**3, axis=0) < 0, -1, 1)
    floor = _MIN_RELATIVE_EIGENVALUE * eigenvalues[0] + _TINY
    return jnp.maximum(eigenvalues, floor), eigenvectors * signs


def ridge_inverse(gram: Float[Array, "D D"], ridge: float | Array) -> Float[Array, "D D"]:
    """Returns (gram + ridge · I)⁻¹, as in the normal equations of ridge regression."""
    return jnp.linalg.inv(gram + (ridge + _MIN_RIDGE) * jnp.eye(len(gram), dtype=gram.dtype))


# Sums over ids that repeat

_GROUP_SIZE = 128  # One matrix product computes the running totals of this many rows.


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def segment_sum(
    values: Float[Array, "n ..."], ids: Int[Array, " n"], count: int
) -> Float[Array, "count ..."]:
    """Returns `jax.ops.segment_sum`, by way of `scatter_add_sorted` on an accelerator."""

    def sort_and_sum() -> Array:
        order = jnp.argsort(ids)
        zeros = jnp.zeros((count, *values.shape[1:]), values.dtype)
        return scatter_add_sorted(zeros, jnp.asarray(ids)[order], jnp.asarray(values)[order])

    return jax.lax.platform_dependent(
        cpu=lambda: jax.ops.segment_sum(values, ids, count), default=sort_and_sum
    )


@segment_sum.defjvp
def _segment_sum_jvp(count: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiates the plain form, so that the gradient is one gather."""
    values, ids = primals
    value_tangents, _ = tangents
    return segment_sum(values, ids, count), jax.ops.segment_sum(value_tangents, ids, count)


def look_up(table: Float[Array, "rows ..."], ids: Int[Array, "..."]) -> Array:
    """Returns `table[ids]`, whose gradient is summed by `segment_sum`."""
    row_count, *row_shape = table.shape

    @jax.custom_vjp
    def take(table: Array, ids: Array) -> Array:
        return table[ids]

    def sum_gradients(ids: Array, gradients: Array) -> tuple[Array, None]:
        flat_gradients = gradients.reshape(ids.size, *row_shape)
        return segment_sum(flat_gradients, ids.ravel() % row_count, row_count), None

    take.defvjp(lambda table, ids: (table[ids], ids), sum_gradients)
    return take(jnp.asarray(table), jnp.asarray(ids))


def scatter_add_sorted(
    table: Float[Array, "rows ..."], ids: Int[Array, " n"], values: Float[Array, "n ..."]
) -> Float[Array, "rows ..."]:
    """Returns `table.at[ids].add(values)` for sorted `ids`. Ids beyond the table are dropped.

    Some releases of XLA compile a GPU's float32 scatter-add to a retry loop, which is hundreds of
    times slower where ids repeat (jax issue 38806). So an accelerator first sums the values of each
    id without a scatter, and then scatters each id once.
    """

    def scatter_directly() -> Array:
        return table.at[ids].add(values, indices_are_sorted=True, mode="drop")

    def sum_then_scatter() -> Array:
        # The running total at an id's last occurrence is its sum. The earlier occurrences get
        # distinct ids beyond the table, so that they are dropped.
        is_last_occurrence = jnp.append(ids[1:] != ids[:-1], True)
        beyond_table = len(table) + jnp.arange(len(ids), dtype=ids.dtype)
        unique_ids = jnp.where(is_last_occurrence, ids, beyond_table)
        totals = _running_totals(ids, values.reshape(len(ids), -1)).reshape(values.shape)
        return table.at[unique_ids].add(totals, unique_indices=True, mode="drop")

    return jax.lax.platform_dependent(cpu=scatter_directly, default=sum_then_scatter)


def _running_totals(ids: Int[Array, " n"], values: Float[Array, "n D"]) -> Float[Array, "n D"]:
    """Returns the cumulative sum of the rows of `values`, restarting wherever the id changes.

    Equal ids must be adjacent. The rows are cut into groups, and each group is summed by one
    product with a triangular matrix. A recursive call carries totals from group to group.
    """
    padding = -len(ids) % _GROUP_SIZE
    group_ids = jnp.pad(ids, (0, padding), mode="edge").reshape(-1, _GROUP_SIZE)
    group_count = len(group_ids)
    group_values = jnp.pad(values, [(0, padding), (0, 0)]).reshape(group_count, _GROUP_SIZE, -1)

    # [groups, i, j] is 1 where row j has the id of row i, and does not come after row i.
    summing_matrix = jnp.tril(group_ids[:, :, None] == group_ids[:, None]).astype(values.dtype)
    totals = jnp.matmul(summing_matrix, group_values, precision="highest")  # [groups, size, D]

    if group_count > 1:
        # A row with the last id of the previous group also needs that id's total so far.
        carried = _running_totals(group_ids[:, -1], totals[:, -1])[:-1, None]  # [groups - 1, 1, D]
        continues_previous_group = group_ids[1:] == group_ids[:-1, -1:]  # [groups - 1, size]
        totals = totals.at[1:].add(jnp.where(continues_previous_group[..., None], carried, 0))
    return totals.reshape(-1, totals.shape[-1])[: len(ids)]
