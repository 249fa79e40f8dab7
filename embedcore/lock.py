"""One writer to a workdir at a time, without file locks, which mounted drives lack.

A writer leaves a claim, an empty file whose name says who made it, and then looks for others. Of
two that start together at least one sees the other's claim, so they never both go on.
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
_STALE_SECONDS = 60
_EDIT_SECONDS = 5  # An edit waits so long for another to end.

_held: set[tuple[Path, int]] = set()  # Folders, and the threads of this process that hold them.


class Lock:
    def __init__(self, folder: Path) -> None:
        self._claim = folder / f".lock-{uuid.uuid4().hex[:8]}-{os.getpid()}-{socket.gethostname()}"
        self._released = threading.Event()
        self._is_acquired = False
        self.owner = folder.resolve(), threading.get_ident()

    def acquire(self, patience: float = 0) -> None:
        deadline = time.monotonic() + patience
        while holder := self._try():
            if time.monotonic() >= deadline:
                raise InputError(f"{self._claim.parent} is in use by {holder}. Wait until it ends.")
            time.sleep(random.uniform(0.01, 0.2))
        self._is_acquired = True
        _held.add(self.owner)
        threading.Thread(target=self._beat, daemon=True).start()

    def require_held(self) -> None:
        """A run that was frozen for long may have been taken for dead by another host."""
        require(
            self._claim.exists(),
            f"{self._claim.parent} was deleted, or taken over by another run. Stopping.",
        )

    def release(self) -> None:
        self._released.set()
        if self._is_acquired:  # Otherwise the folder may be held by another claim of this thread's.
            _held.discard(self.owner)
        self._claim.unlink(missing_ok=True)

    def _try(self) -> str | None:
        self._claim.touch()
        for other in filter(_is_claim, self._claim.parent.glob(".lock-*-*-*")):
            if other == self._claim:
                continue
            if holder := _live_holder(other):
                self._claim.unlink()
                return holder
            other.unlink(missing_ok=True)
        return None

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self._claim)


@contextlib.contextmanager
def editing(model_file: Path) -> Iterator[None]:
    """Holds the folder that a model is in, unless this thread holds it already."""
    claim = Lock(model_file.resolve().parent)
    if claim.owner in _held:
        yield
        return
    claim.acquire(_EDIT_SECONDS)
    try:
        yield
    finally:
        claim.release()


def _is_claim(path: Path) -> bool:
    return bool(re.fullmatch(r"\.lock-[0-9a-f]{8}-\d+-.*", path.name)) and not path.is_dir()


def _live_holder(claim: Path) -> str | None:
    import psutil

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
