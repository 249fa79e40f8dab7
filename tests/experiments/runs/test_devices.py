import contextlib
import os
import socket
import subprocess
import sys
import textwrap

import jax
import numpy as np
import pytest

from embedcore.errors import InputError
from experiments.runs import devices
from tests.experiments.runs import kills


def test_a_job_too_large_is_refused_with_an_estimate():
    devices.require_memory(1e6, "")
    with pytest.raises(InputError, match="about 1,000,000.0 GB on each CPU device.* Use less."):
        devices.require_memory(1e15, "Use less.")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's mappings.")
def test_compiled_code_is_released_once_it_has_many_mappings():
    script = """
        import jax
        from experiments.runs import devices

        def count():
            return len(open("/proc/self/maps").readlines())

        double = jax.jit(lambda x: 2 * x)
        double(jax.numpy.ones(1))
        at_first = count()
        for size in range(2, 30):
            double(jax.numpy.ones(size))
        devices.limit_compiled_code()
        under_the_limit = count()
        devices._MOST_MAPPINGS = at_first
        devices.limit_compiled_code()
        print(under_the_limit - at_first, count() - at_first)
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)])
    kept, left = map(int, output.split())
    assert kept > 100
    assert left < kept / 2


@pytest.mark.parametrize(
    ("variable", "value", "is_cluster"),
    [
        ("SLURM_STEP_NUM_TASKS", "4", True),
        ("SLURM_STEP_NUM_TASKS", "1", False),
        ("SLURM_NTASKS", "4", False),
        ("OMPI_COMM_WORLD_SIZE", "2", True),
        ("TPU_WORKER_HOSTNAMES", "a,b", True),
        ("TPU_WORKER_HOSTNAMES", "localhost", False),
    ],
)
def test_jax_joins_a_cluster_only_when_launched_on_one(variable, value, is_cluster, monkeypatch):
    joined, settings = [], {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda: joined.append(True))
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setenv(variable, value)
    devices.start_jax()
    assert bool(joined) == is_cluster
    assert "jax_num_cpu_devices" not in settings, "the tests set a count of their own"
    with pytest.raises(InputError, match="Give all of"):
        devices.start_jax("127.0.0.1:9", processes=2, process_id=2)


def test_under_open_mpi_the_coordinators_address_is_enough(monkeypatch):
    for name, value in {"SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    joined = {}
    monkeypatch.setattr(devices, "_join_cluster", joined.update)
    devices.start_jax("127.0.0.1:9")
    assert (joined["num_processes"], joined["process_id"]) == (4, 3)
    assert joined["local_device_ids"] == [1]


def test_two_processes_write_the_same_model_once(job_and_run, tmp_path):
    job, uninterrupted = job_and_run
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    cluster = [f"--coordinator=127.0.0.1:{port}", "--processes=2", f"--workdir={tmp_path}"]
    with contextlib.ExitStack() as stack:
        processes = []
        for number in range(2):
            process = subprocess.Popen(
                [*job.command, *cluster, f"--process_id={number}"],
                env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert [output.count("Wrote") for output in outputs] == [1, 0]
    kills.assert_only_results(tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["1"]
    # Between processes, sums are taken in another order. The gate's many small steps magnify that.
    with np.load(uninterrupted / "model.npz") as one, np.load(tmp_path / "model.npz") as two:
        for name in one:
            slack = 1e-2 if name == "gate" else 1e-3
            np.testing.assert_allclose(two[name], one[name], rtol=1e-3, atol=slack, err_msg=name)
