"""JAX's start-up for the commands, and keeping several processes in step."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from embedcore.errors import InputError, require
from experiments.data.cache import writable_cache_folder

__all__ = ["require_memory", "start_jax"]

# Each device of a CPU keeps its own copy of a replicated table.
_MAX_CPU_DEVICES = 8
_CORES_PER_DEVICE = 2  # As many as XLA keeps busy.
_COORDINATOR_HELP = (
    "Give all of --coordinator=HOST:PORT, --processes=N and --process_id (from 0). "
    "Under Open MPI, the first is enough."
)


def start_jax(coordinator: str = "", processes: int = 0, process_id: int = -1) -> None:
    """Sets JAX's global settings, except those that the user set. Call it before any JAX work.

    `coordinator` is process 0's HOST:PORT, or "auto" to let JAX find its cluster.
    """
    import joblib

    if "JAX_NUM_CPU_DEVICES" not in os.environ and "device_count" not in os.getenv("XLA_FLAGS", ""):
        count = max(1, joblib.cpu_count() // _CORES_PER_DEVICE)
        jax.config.update("jax_num_cpu_devices", min(count, _MAX_CPU_DEVICES))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(writable_cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

    is_explicit = coordinator not in ("", "auto")
    # JAX finds Open MPI's coordinator by a variable that version 5 no longer sets.
    local_device_ids = None
    if is_explicit and (processes, process_id) == (0, -1) and "OMPI_COMM_WORLD_SIZE" in os.environ:
        processes, process_id, local_rank = (
            int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ["SIZE", "RANK", "LOCAL_RANK"]
        )
        local_device_ids = [local_rank]
    require(
        (":" in coordinator and 0 <= process_id < processes)
        if is_explicit
        else (processes, process_id) == (0, -1),
        _COORDINATOR_HELP,
    )
    if is_explicit:
        _join_cluster(
            coordinator_address=coordinator,
            num_processes=processes,
            process_id=process_id,
            local_device_ids=local_device_ids,
            cluster_detection_method="deactivate",
            coordinator_bind_address=os.getenv("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        )
    elif coordinator or _launched_on_many_hosts():
        _join_cluster()


def _join_cluster(**how: Any) -> None:
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        jax.distributed.initialize(**how)
    except ValueError as error:
        raise InputError(f"JAX found no cluster. {_COORDINATOR_HELP}") from error
    # JAX takes SIGTERM for a preemption service that nothing here listens to.
    signal.signal(signal.SIGTERM, on_sigterm)


def _launched_on_many_hosts() -> bool:
    """Whether srun, mpirun or a TPU slice on Kubernetes started several copies of this command."""
    sizes = (os.getenv(name, "1") for name in ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"])
    return any(size != "1" for size in sizes) or "," in os.getenv("TPU_WORKER_HOSTNAMES", "")


def gather(*values: int) -> np.ndarray:
    """Every process's `values`, as [processes, values]. All must call it together."""
    if jax.process_count() == 1:
        return np.array([values])
    from jax.experimental import multihost_utils

    return np.asarray(multihost_utils.process_allgather(np.array(values, np.int32)))


def on_first_process(action: Callable[[], object]) -> None:
    """Runs `action` on process 0 while the others wait. If it fails, they all stop."""
    try:
        if jax.process_index() == 0:
            action()
    except Exception:
        gather(True)
        raise
    require(not gather(False).any(), "Stopping, because process 0 failed. Its output says why.")


def require_memory(bytes_per_device: float, remedy: str) -> None:
    """Refuses a job whose estimated size is more than one device has."""
    import psutil

    device = jax.local_devices()[0]
    limit = (device.memory_stats() or {}).get("bytes_limit")
    if limit is None:
        # The devices of a CPU share its memory, of which a container may allow only a part.
        allowed = Path("/sys/fs/cgroup/memory.max")
        allowance = allowed.read_text().strip() if allowed.exists() else "max"
        total = psutil.virtual_memory().total
        limit = total if allowance == "max" else min(total, int(allowance))
        limit //= jax.local_device_count()
    require(
        bytes_per_device <= limit,
        f"This job needs about {bytes_per_device / 1e9:,.1f} GB on each {device.platform.upper()} "
        f"device, which has {limit / 1e9:,.1f} GB. {remedy}",
    )
