"""Saying what a command is doing, once it has kept its user waiting."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from embedcore.progress import AtStage

_PATIENCE = 2.0  # Seconds. What ends sooner shows nothing.
SECONDS_BETWEEN_LOG_LINES = 30


def can_redraw() -> bool:
    """A terminal or a notebook redraws one line, where a log file gets a line now and then."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class _StatusLine:
    """A line on stderr. As stdout, it erases that line before anything else is printed."""

    def __init__(self) -> None:
        self._out, self._error = sys.stdout, sys.stderr
        self._lock, self._width = threading.Lock(), 0

    def draw(self, text: str) -> None:
        with self._lock:
            if text or self._width:
                self._error.write(f"\r{text:{self._width}}" + ("" if text else "\r"))
                self._error.flush()
            self._width = len(text)

    def write(self, text: str) -> int:
        self.draw("")
        return self._out.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._out, name)


@contextlib.contextmanager
def waiting(doing: str) -> Iterator[AtStage]:
    """Shows `doing` with a running clock. Yields a function to name a stage and its share done."""
    started, ended, status = time.monotonic(), threading.Event(), doing
    line, redraws = _StatusLine(), can_redraw()

    def at_stage(stage: str, share: float) -> None:
        nonlocal status
        status = f"{doing}: {stage}" + (f", {share:.0%}" if share else "")

    def show() -> None:
        pause = _PATIENCE
        with contextlib.suppress(OSError):  # The terminal may have closed.
            while not ended.wait(pause):
                text = f"{status}... {tqdm.format_interval(time.monotonic() - started)}"
                if redraws:
                    line.draw(text)
                else:
                    print(text, file=sys.stderr, flush=True)
                pause = 0.5 if redraws else SECONDS_BETWEEN_LOG_LINES
            line.draw("")

    clock = threading.Thread(target=show, daemon=True)
    clock.start()
    try:
        with contextlib.redirect_stdout(line if redraws else sys.stdout):
            yield at_stage
    finally:
        ended.set()
        clock.join()
