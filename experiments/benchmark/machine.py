"""What the machine can do at best: the ceilings that the trainers' rates are shares of."""

import platform

import jax
import jax.numpy as jnp
import joblib
import numpy as np

from embedcore.mesh import SPLIT, device_mesh, place
from experiments.benchmark.isolation import Figures, best_of


def description() -> str:
    devices = f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"
    return f"{devices}, {joblib.cpu_count()} {platform.machine()} cores, jax {jax.__version__}"


def ceilings() -> Figures:
    """A large float32 product at full precision, and a large copy, on all devices at once."""
    mesh, device = device_mesh(), jax.local_devices()[0]
    side, length = (1024, 2**25) if device.platform == "cpu" else (8192, 2**28)
    squares = place(np.ones((mesh.size, side, side), np.float32), mesh, SPLIT)
    product = jax.jit(lambda x: jnp.matmul(x, x, precision="highest"))
    # Donated, or the time would be that of mapping fresh memory.
    stream = [place(np.ones((mesh.size, length), np.float32), mesh, SPLIT)]
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)

    def sweep() -> jax.Array:
        stream[0] = increment(stream[0])
        return stream[0]

    return {
        "hardware": description(),
        "flops": mesh.size * 2 * side**3 / best_of(10, lambda: product(squares)),
        "bytes": mesh.size * 8 * length / best_of(10, sweep),
    }
