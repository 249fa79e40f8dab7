"""Starts JAX for a command, on one host or many, and keeps the hosts' processes in step."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy

from embedcore.errors import InputError, require
from experiments.data.cache import writable_cache_folder

with epy.lazy_imports():  # So that --help and a mistyped flag don't wait for these.
    import jax
    import joblib
    import psutil
    from jax.experimental import multihost_utils

__all__ = ["require_memory", "start_jax"]

_MAX_CPU_DEVICES = 8  # Each device of a CPU keeps its own copy of a replicated table.
_CORES_PER_DEVICE = 2  # XLA keeps about this many cores busy with one device.
_MOST_MAPPINGS = 15_000  # The memory mappings of about ten settings' programs, which take 1 GB.
_COORDINATOR_HELP = (
    "Give all of --coordinator=HOST:PORT, --processes=N and --process_id (from 0). "
    "Under Open MPI, the first is enough."
)


def start_jax(coordinator: str = "", processes: int = 0, process_id: int = -1) -> None:
    """Chooses the CPU devices and the cache of compiled code, and joins any cluster.

    Call it before any JAX work. A number of devices or a cache that the user has set is kept.

    Args:
        coordinator: For many hosts, process 0's HOST:PORT, or "auto" to let JAX find its cluster.
        processes: With a HOST:PORT, the number of processes.
        process_id: With a HOST:PORT, the number of this process, from 0.
    """
    if "JAX_NUM_CPU_DEVICES" not in os.environ and "device_count" not in os.getenv("XLA_FLAGS", ""):
        count = max(1, joblib.cpu_count() // _CORES_PER_DEVICE)
        jax.config.update("jax_num_cpu_devices", min(count, _MAX_CPU_DEVICES))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(writable_cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)

    has_ranks = processes != 0 or process_id != -1
    if coordinator in ("", "auto"):
        require(not has_ranks, _COORDINATOR_HELP)
        if coordinator == "auto" or _is_launched_on_many_hosts():
            _join_cluster()
        return

    local_device_ids = None
    if not has_ranks and "OMPI_COMM_WORLD_SIZE" in os.environ:
        # JAX recognises Open MPI by a variable that version 5 no longer sets.
        processes = int(os.environ["OMPI_COMM_WORLD_SIZE"])
        process_id = int(os.environ["OMPI_COMM_WORLD_RANK"])
        local_device_ids = [int(os.environ["OMPI_COMM_WORLD_LOCAL_RANK"])]
    require(":" in coordinator and 0 <= process_id < processes, _COORDINATOR_HELP)
    _join_cluster(
        coordinator_address=coordinator,
        num_processes=processes,
        process_id=process_id,
        local_device_ids=local_device_ids,
        cluster_detection_method="deactivate",
        # The coordinator has no authentication, so it listens on its own address alone.
        coordinator_bind_address=os.getenv("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
    )


def _is_launched_on_many_hosts() -> bool:
    """Returns whether srun, mpirun or a TPU slice started several copies of this command."""
    return (
        os.getenv("SLURM_STEP_NUM_TASKS", "1") != "1"
        or os.getenv("OMPI_COMM_WORLD_SIZE", "1") != "1"
        or "," in os.getenv("TPU_WORKER_HOSTNAMES", "")
    )


def _join_cluster(**cluster: Any) -> None:
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        jax.distributed.initialize(**cluster)
    except ValueError as error:
        raise InputError(f"JAX found no cluster. {_COORDINATOR_HELP}") from error
    # JAX takes SIGTERM for a preemption service that nothing here listens to.
    signal.signal(signal.SIGTERM, sigterm_handler)


def require_memory(bytes_per_device: float, remedy: str) -> None:
    """Refuses a job whose estimated size is more than one device has, and suggests `remedy`."""
    device = jax.local_devices()[0]
    limit = (device.memory_stats() or {}).get("bytes_limit")
    if limit is None:  # The devices of a CPU share its memory.
        limit = _host_memory() // jax.local_device_count()
    require(
        bytes_per_device <= limit,
        f"This job needs about {bytes_per_device / 1e9:,.1f} GB on each {device.platform.upper()} "
        f"device, which has {limit / 1e9:,.1f} GB. {remedy}",
    )


def _host_memory() -> int:
    """Returns the bytes of the host's memory, or of the part that a container allows."""
    total = psutil.virtual_memory().total
    limit_file = Path("/sys/fs/cgroup/memory.max")
    limit = limit_file.read_text().strip() if limit_file.exists() else "max"
    return total if limit == "max" else min(total, int(limit))


def limit_compiled_code() -> None:
    """Makes JAX forget its compiled programs, if earlier runs in this process have left many.

    Each new setting compiles programs that JAX keeps mapped in memory. After some forty settings
    they would reach Linux's limit of 65,530 mappings, and the process would die with no message.
    """
    mappings = Path("/proc/self/maps")
    if mappings.exists() and mappings.read_bytes().count(b"\n") > _MOST_MAPPINGS:
        jax.clear_caches()


# Keeping processes in step. Every process must call these functions together.


def gather(*values: int) -> np.ndarray:
    """Returns [processes, values]: the `values` that each process passed."""
    if jax.process_count() == 1:
        return np.array([values])
    return np.asarray(multihost_utils.process_allgather(np.array(values, np.int32)))


def on_first_process(action: Callable[[], object]) -> None:
    """Runs `action` on process 0 while the others wait. If it fails, they all stop."""
    try:
        if jax.process_index() == 0:
            action()
    except Exception:
        gather(True)  # This tells the other processes, which wait in the call below.
        raise
    has_failed = gather(False).any()
    require(not has_failed, "Stopping, because process 0 failed. Its output says why.")
