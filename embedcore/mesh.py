"""One mesh axis over every device of every host."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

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
