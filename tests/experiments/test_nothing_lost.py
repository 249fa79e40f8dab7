"""The real trainers: killed, stopped, continued, and spread over two processes."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import numpy as np
import pytest

import mixtures
from experiments.runs import checkpoints, kill_check
from facets import fitting

RESULTS = {"checkpoints", "config.json", "metrics.json", "model.npz", "report.html"}


@pytest.fixture(scope="module", params=["shop", "prose"])
def kind(request):
    return request.param


@pytest.fixture
def job(kind, request):
    return request.getfixturevalue(f"{kind}_job")


@pytest.fixture
def uninterrupted(kind, request):
    """A run in this process, on its four devices."""
    return request.getfixturevalue(f"{kind}_run")


def history(workdir):
    return json.loads((workdir / "metrics.json").read_bytes())["history"]


def test_killed_runs_end_with_the_same_model_whatever_the_hash_seed(
    job, uninterrupted, tmp_path, monkeypatch
):
    workdir = tmp_path / "run"
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    moments = [(1, 0.02), (len(history(uninterrupted)), 0.0)]
    kills = 0
    for _ in kill_check.run_with_kills(job.command, workdir, moments):
        kills += 1
        monkeypatch.setenv("PYTHONHASHSEED", str(1 + kills))
    assert kills
    kill_check.require_same_model(uninterrupted, workdir)
    assert [step["loss"] for step in history(workdir)] == [
        step["loss"] for step in history(uninterrupted)
    ]
    assert {path.name for path in workdir.iterdir()} - {"model.examples.npz"} == RESULTS


def test_two_processes_write_the_same_model_once(job, uninterrupted, tmp_path):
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
    assert {path.name for path in tmp_path.iterdir()} - {"model.examples.npz"} == RESULTS
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["1"]
    # Between processes, sums are taken in another order. The gate's many small steps magnify that.
    with np.load(uninterrupted / "model.npz") as one, np.load(tmp_path / "model.npz") as two:
        for name in one:
            slack = 1e-2 if name == "gate" else 1e-3
            np.testing.assert_allclose(two[name], one[name], rtol=1e-3, atol=slack, err_msg=name)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_within_an_epoch(job, uninterrupted, number, tmp_path, monkeypatch):
    module, name = {"moe": (fitting, "padded_epochs"), "gmkl": (mixtures, "train")}[job.trainer]
    train = getattr(module, name)

    def train_and_signal(*arguments, **keywords):
        for unit in train(*arguments, **keywords):
            signal.raise_signal(number)
            yield unit

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(module, name, train_and_signal)
        job.run(tmp_path)
    assert stopped.value.code == 128 + number
    ((_, record),) = checkpoints.records(tmp_path / "checkpoints")
    assert len(record["history"]) == 1
    assert not (tmp_path / "model.npz").exists()
    kill_check.require_same_model(uninterrupted, job.run(tmp_path))


def test_a_finished_run_is_kept_until_more_is_asked(job, tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}

    before = history(job.run(tmp_path))
    files = written()
    job.run(tmp_path)
    with pytest.raises(SystemExit, match="seed was 0 and is now 1"):
        job.run(tmp_path, "--config.seed=1")
    assert written() == files

    more = {"moe": "--config.train.rounds=3", "gmkl": "--config.train.epochs=3"}[job.trainer]
    after = history(job.run(tmp_path, more))
    assert after[: len(before)] == before
    assert after[-1]["done"] == after[-1]["total"] == len(after) > len(before)
