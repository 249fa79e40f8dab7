"""A lock that allows one writer in a workdir at a time.

Some mounted drives lack file locks and hard links, so this lock needs neither of them. A writer
creates a *lock file*, an empty file whose name gives its process and host, and then looks for other
lock files. If two writers start together, at least one sees the other's file, so they never both
proceed. The holder touches its file regularly. This *heartbeat* tells other hosts that it is alive.
"""

import contextlib
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from embedcore.errors import InputError, require

_HEARTBEAT_SECONDS = 10
_STALE_SECONDS = 60  # Another host's lock expires this long after its last heartbeat.
_EDIT_SECONDS = 5  # An edit of a model waits this long for the lock.
_RETRY_SECONDS = (0.01, 0.2)  # A random wait in this range keeps two writers from colliding again.
_CLOCK_SLACK_SECONDS = 2  # The times of files and of processes may be this coarse.

_LOCK_FILE_NAME = re.compile(r"\.lock-[0-9a-f]{8}-(?P<pid>\d+)-(?P<host>.*)")

# The locks that this process holds, as pairs of a folder and the id of the holding thread.
_held: set[tuple[Path, int]] = set()


class Lock:
    """An exclusive lock on a folder, which holds across threads, processes and hosts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / f".lock-{uuid.uuid4().hex[:8]}-{os.getpid()}-{socket.gethostname()}"
        self._folder_and_thread = (folder.resolve(), threading.get_ident())
        self._is_acquired = False
        self._released = threading.Event()

    def acquire(self, timeout: float = 0) -> None:
        """Takes the lock, or raises an InputError if it is still in use after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while holder := self._try_to_acquire():
            if time.monotonic() >= deadline:
                raise InputError(f"{self._folder} is in use by {holder}. Wait until it ends.")
            time.sleep(random.uniform(*_RETRY_SECONDS))
        self._is_acquired = True
        _held.add(self._folder_and_thread)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def release(self) -> None:
        """Gives the lock back. It is safe to call this on a lock that was never acquired."""
        self._released.set()
        if self._is_acquired:  # Otherwise this thread may hold the folder by another Lock.
            _held.discard(self._folder_and_thread)
        self._file.unlink(missing_ok=True)

    def require_held(self) -> None:
        """Raises an InputError if the lock has been lost.

        If a run is suspended for long, another host may assume that it died, and take the lock.
        """
        require(
            self._file.exists(),
            f"{self._folder} was deleted, or taken over by another run. Stopping.",
        )

    def _try_to_acquire(self) -> str | None:
        """Takes the lock and returns None, or returns a description of the process that has it.

        The lock files of dead processes are deleted on the way.
        """
        self._file.touch()
        for other_file in self._folder.glob(".lock-*-*-*"):
            name = _LOCK_FILE_NAME.fullmatch(other_file.name)
            if name is None or other_file.is_dir() or other_file == self._file:
                continue
            holder = _describe_live_holder(other_file, pid=int(name["pid"]), host=name["host"])
            if holder is not None:
                self._file.unlink()
                return holder
            other_file.unlink(missing_ok=True)
        return None

    def _send_heartbeats(self) -> None:
        """Updates the lock file's modification time regularly, until the lock is released."""
        while not self._released.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self._file)


@contextlib.contextmanager
def locking_folder_of(model_file: Path) -> Iterator[None]:
    """Locks the folder of `model_file` during the block, unless this thread holds that lock."""
    folder = model_file.resolve().parent
    if (folder, threading.get_ident()) in _held:
        yield
        return
    lock = Lock(folder)
    lock.acquire(timeout=_EDIT_SECONDS)
    try:
        yield
    finally:
        lock.release()


def _describe_live_holder(lock_file: Path, pid: int, host: str) -> str | None:
    """Describes the process that made a lock file, or returns None if that process is dead."""
    import psutil  # It is needed only when a second lock file turns up.

    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        last_heartbeat = lock_file.stat().st_mtime
        if host == socket.gethostname():
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            # A process that began after the last heartbeat has only inherited the holder's id.
            if process.create_time() < last_heartbeat + _CLOCK_SLACK_SECONDS:
                return f"process {pid}"
        elif time.time() - last_heartbeat < _STALE_SECONDS:
            return (
                f"process {pid} on {host} (if it has died, its lock expires within "
                f"{_STALE_SECONDS} s)"
            )
    return None
