import os
import socket
import subprocess
import sys
import time

import pytest

from embedcore import lock
from embedcore.errors import InputError
from embedcore.lock import Lock


def claim(folder, pid, host, age=0):
    path = folder / f".lock-0123abcd-{pid}-{host}"
    path.touch()
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_two_runs_cannot_share_a_workdir(toy, tmp_path):
    def second_run(_):
        with pytest.raises(InputError, match=f"in use by process {os.getpid()}"):
            toy.run(toy.get_config(), tmp_path)

    toy.run(toy.get_config(), tmp_path, before_step=second_run)
    assert (tmp_path / "model.npz").exists()


def test_a_killed_process_holds_nothing(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        left = claim(tmp_path, process.pid, socket.gethostname())
        with pytest.raises(InputError, match="in use"):
            Lock(tmp_path).acquire()
        process.kill()
    Lock(tmp_path).acquire()
    assert not left.exists()


def test_a_reused_process_number_holds_nothing(tmp_path):
    left = claim(tmp_path, os.getpid(), socket.gethostname(), age=1e6)
    Lock(tmp_path).acquire()
    assert not left.exists()


def test_another_host_holds_the_workdir_while_its_heart_beats(tmp_path):
    claim(tmp_path, 1, "other-host", age=5)
    with pytest.raises(InputError, match="process 1 on other-host"):
        Lock(tmp_path).acquire()
    left = claim(tmp_path, 1, "other-host", age=100)
    Lock(tmp_path).acquire()
    assert not left.exists()


def test_the_heart_beats(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_HEARTBEAT_SECONDS", 0.001)
    held = Lock(tmp_path)
    held.acquire()
    (path,) = tmp_path.iterdir()
    os.utime(path, (0, 0))
    for _ in range(1000):
        if path.stat().st_mtime == 0:
            time.sleep(0.01)
    assert path.stat().st_mtime > 0
    held.release()


def test_a_run_that_lost_its_claim_writes_nothing(toy, tmp_path):
    def take_over(_):
        for path in tmp_path.glob(".lock-*"):
            path.unlink()

    with pytest.raises(InputError, match="taken over"):
        toy.run(toy.get_config(), tmp_path, before_step=take_over)
    assert not any(tmp_path.iterdir())
