"""Kills a real trainer at chosen moments, and checks what its workdir ends up with."""

import subprocess
import time

import numpy as np

_POLL_SECONDS = 0.005
_RESULTS = {"checkpoints", "config.json", "metrics.json", "model.npz", "report.html"}


def run_and_kill(command, workdir, after_saves, delay=0.0):
    """Sends SIGKILL `delay` seconds after that many saves. Returns False if the run ended first."""
    saves_before = _count_saves(workdir)
    awaited_saves = max(after_saves, saves_before + 1)
    with _launch(command, workdir) as process:
        while process.poll() is None and _count_saves(workdir) < awaited_saves:
            time.sleep(_POLL_SECONDS)
        time.sleep(delay)
        if process.poll() is not None:
            _assert_succeeds(process, workdir)
            return False
        process.kill()
    assert _count_saves(workdir) >= saves_before, "A checkpoint was lost."
    return True


def run_to_the_end(command, workdir):
    with _launch(command, workdir) as process:
        _assert_succeeds(process, workdir)
    assert "damaged" not in _log_file(workdir).read_text()


def assert_same_model(expected_workdir, workdir):
    with (
        np.load(expected_workdir / "model.npz") as expected,
        np.load(workdir / "model.npz") as actual,
    ):
        for name in expected:
            np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def assert_only_results(workdir):
    assert {path.name for path in workdir.iterdir()} - {"model.examples.npz"} == _RESULTS


def _launch(command, workdir):
    # Saving at every chance puts many kills in the middle of a save.
    flags = [f"--workdir={workdir}", "--config.checkpoint_seconds=0"]
    with _log_file(workdir).open("ab") as log:
        return subprocess.Popen([*command, *flags], stdout=log, stderr=log)


def _assert_succeeds(process, workdir):
    assert process.wait() == 0, _log_file(workdir).read_text()[-2000:]


def _count_saves(workdir):
    """Goes by the folders' names alone, since the trainer may remove one as it is opened."""
    names = (path.name for path in workdir.glob("checkpoints/*"))
    return max((int(name) for name in names if name.isdecimal()), default=0)


def _log_file(workdir):
    return workdir.with_suffix(".log")
