import os
import socket
import subprocess
import sys
import time

import pytest

from embedcore import lock
from embedcore.errors import InputError
from embedcore.lock import Lock


def lock_file(folder, pid, host, age=0):
    path = folder / f".lock-0123abcd-{pid}-{host}"
    path.touch()
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_a_killed_process_holds_nothing(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        stale = lock_file(tmp_path, process.pid, socket.gethostname())
        with pytest.raises(InputError, match="in use"):
            Lock(tmp_path).acquire()
        process.kill()
    Lock(tmp_path).acquire()
    assert not stale.exists()


def test_a_reused_process_number_holds_nothing(tmp_path):
    stale = lock_file(tmp_path, os.getpid(), socket.gethostname(), age=1e6)
    Lock(tmp_path).acquire()
    assert not stale.exists()


def test_another_host_holds_the_workdir_while_its_heart_beats(tmp_path):
    lock_file(tmp_path, 1, "other-host", age=5)
    with pytest.raises(InputError, match="process 1 on other-host"):
        Lock(tmp_path).acquire()
    stale = lock_file(tmp_path, 1, "other-host", age=100)
    Lock(tmp_path).acquire()
    assert not stale.exists()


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
