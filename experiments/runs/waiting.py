"""Saying what a command is doing, once it has kept its user waiting."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from tqdm import tqdm

from embedcore.progress import AtStage

_PATIENCE = 2.0  # Seconds. What ends sooner shows nothing.
SECONDS_BETWEEN_LOG_LINES = 30


def can_redraw() -> bool:
    """A terminal or a notebook redraws one line, where a log file gets a line now and then."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextlib.contextmanager
def waiting(doing: str) -> Iterator[AtStage]:
    """Shows `doing` with a running clock. Yields a function to name a stage and its share done."""
    started, ended, status = time.monotonic(), threading.Event(), doing
    stream, redraws = sys.stderr, can_redraw()

    def at_stage(stage: str, share: float) -> None:
        nonlocal status
        status = f"{doing}: {stage}" + (f", {share:.0%}" if share else "")

    def show() -> None:
        pause, width = _PATIENCE, 0
        while not ended.wait(pause):
            line = f"{status}... {tqdm.format_interval(time.monotonic() - started)}"
            width = max(width, len(line))
            print(f"\r{line:{width}}" if redraws else f"{line}\n", end="", file=stream, flush=True)
            pause = 0.5 if redraws else SECONDS_BETWEEN_LOG_LINES
        if redraws and width:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)

    clock = threading.Thread(target=show, daemon=True)
    clock.start()
    try:
        yield at_stage
    finally:
        ended.set()
        clock.join()
