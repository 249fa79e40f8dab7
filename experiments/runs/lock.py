"""One run to a workdir, without file locks, which mounted drives lack.

A run leaves a claim, an empty file whose name says who made it, and then looks for others. Of two
runs that start together at least one sees the other's claim, so they never both go on.
"""

import contextlib
import os
import re
import socket
import threading
import time
import uuid
from pathlib import Path

import psutil

from embedcore.errors import InputError, require

_HEARTBEAT_SECONDS = 10
_STALE_SECONDS = 60


class Lock:
    def __init__(self, folder: Path) -> None:
        self._claim = folder / f".lock-{uuid.uuid4().hex[:8]}-{os.getpid()}-{socket.gethostname()}"
        self._released = threading.Event()

    def acquire(self) -> None:
        self._claim.touch()
        for other in self._claim.parent.glob(".lock-*-*-*"):
            if other == self._claim or not _is_claim(other):
                continue
            if holder := _live_holder(other):
                self.release()
                raise InputError(
                    f"{other.parent} is in use by {holder}. Wait, or choose another --workdir."
                )
            other.unlink(missing_ok=True)
        threading.Thread(target=self._beat, daemon=True).start()

    def require_held(self) -> None:
        """A run that was frozen for long may have been taken for dead by another host."""
        require(
            self._claim.exists(),
            f"{self._claim.parent} was deleted, or taken over by another run. Stopping.",
        )

    def release(self) -> None:
        self._released.set()
        self._claim.unlink(missing_ok=True)

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self._claim)


def _is_claim(path: Path) -> bool:
    return bool(re.fullmatch(r"\.lock-[0-9a-f]{8}-\d+-.*", path.name)) and not path.is_dir()


def _live_holder(claim: Path) -> str | None:
    _, _, pid, host = claim.name.split("-", 3)
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        last_beat = claim.stat().st_mtime
        if host == socket.gethostname():
            process = psutil.Process(int(pid))
            # A process that began after the last beat has merely inherited the number.
            if process.status() != psutil.STATUS_ZOMBIE and process.create_time() < last_beat + 2:
                return f"process {pid}"
        elif time.time() - last_beat < _STALE_SECONDS:
            return (
                f"process {pid} on {host} (if that has died, for {_STALE_SECONDS} s more at most)"
            )
    return None
