"""What a command shows besides its results: a short message for a failure, and a clock for a wait.

Begin with `short_errors` and `waiting`. This module imports no JAX, so that queries start at once.
"""

import contextlib
import errno
import io
import itertools
import math
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm.std import Bar, tqdm

from embedcore.errors import InputError
from embedcore.progress import StageCallback

# Failures

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MEGABYTE = 1_000_000
_SIGNAL_STATUS = 128  # A process that signal N stops has the exit status 128 + N.


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """Turns a failure that the user can fix into a short message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A word that the terminal's encoding lacks must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _print_warning
                yield
        finally:
            sys.stdout.flush()  # So a closed pipe is found here, even if argparse's help exits.
    except InputError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it flushes.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name != "gensim":
            raise
        sys.exit("Error: this needs gensim, which is not installed. Use Python 3.11 to 3.13.")
    except OSError as error:
        sys.exit(f"Error: {_describe_os_error(error)}")
    except (MemoryError, RuntimeError) as error:  # JAX's own error is a RuntimeError.
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit("Error: out of memory. Use a smaller model or batch, or raise data.min_count.")
    except KeyboardInterrupt as error:  # `training.Interrupted` also has its signal's number.
        with contextlib.suppress(OSError):  # The terminal may have closed.
            print(str(error) or "Stopped.", file=sys.stderr)
        sys.exit(_SIGNAL_STATUS + getattr(error, "signal_number", signal.SIGINT))


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _describe_os_error(error: OSError) -> str:
    """Names the file and the cause, and also TMPDIR if that may be what is full."""
    message = f"{error.strerror or error}."
    if error.filename:
        message = f"{error.filename}: {message}"
    if error.errno not in _OUT_OF_ROOM:
        return message
    folder = _temporary_folder()
    # A failed write to a temporary file names no file.
    if error.filename and not Path(str(error.filename)).is_relative_to(folder):
        return message
    return f"{message} TMPDIR ({folder}) may be full: free some space, or set it to another folder."


def require_temporary_room(size_in_bytes: int = 0) -> None:
    """Raises an InputError unless TMPDIR can take a little more than `size_in_bytes`.

    It writes that much, because the free space of a disk does not show a user's quota.
    """
    megabytes = math.ceil(1.01 * size_in_bytes / _MEGABYTE) + 1
    try:
        with tempfile.TemporaryFile(dir=_temporary_folder()) as file:
            file.writelines(itertools.repeat(bytes(_MEGABYTE), megabytes))
    except OSError as error:
        folder = os.environ.get("TMPDIR") or "not set"
        raise InputError(
            f"Could not write {megabytes:,} MB in TMPDIR ({folder}): {error.strerror}. "
            "Set TMPDIR to a folder that has room, and run the same command again."
        ) from error


def _temporary_folder() -> str:
    # gettempdir passes over a TMPDIR that it can't write in, for /tmp or the current folder.
    return os.environ.get("TMPDIR") or tempfile.gettempdir()


# Waits

_SECONDS_BEFORE_SHOWING = 2.0  # A wait that ends sooner shows nothing.
_SECONDS_BEFORE_A_BAR = 20.0  # A stage that takes longer shows a bar, and the time that is left.
_SECONDS_BETWEEN_REDRAWS = 0.5
SECONDS_BETWEEN_LOG_LINES = 30


@contextlib.contextmanager
def waiting(doing: str) -> Iterator[StageCallback]:
    """Shows the text `doing` on stderr with a running clock, if the block takes long.

    It yields a function by which the block can name its current stage, and the fraction done.
    """
    started = time.monotonic()
    ended = threading.Event()
    redraws = can_redraw()
    line = _StatusLine()
    status = doing

    stage_began: dict[str, tuple[float, float]] = {}  # The time and the share of its first report.

    def at_stage(stage: str, share: float) -> None:
        nonlocal status
        now = time.monotonic()
        began, first_share = stage_began.setdefault(stage, (now, share))
        status = f"{doing}: {stage}"
        if share:
            status += f", {share:.0%}"
        if share > first_share and now - began > _SECONDS_BEFORE_A_BAR:
            seconds_left = (1 - share) * (now - began) / (share - first_share)
            bar = Bar(share, default_len=10, charset=Bar.ASCII)
            status = f"{stage}: {share:.0%} |{bar}| {tqdm.format_interval(seconds_left)} left"

    def show_until_ended() -> None:
        pause = _SECONDS_BEFORE_SHOWING
        with contextlib.suppress(OSError):  # The terminal may have closed.
            while not ended.wait(pause):
                text = f"{status}... {tqdm.format_interval(time.monotonic() - started)}"
                if redraws:
                    line.draw(text)
                else:
                    print(text, file=sys.stderr, flush=True)
                pause = _SECONDS_BETWEEN_REDRAWS if redraws else SECONDS_BETWEEN_LOG_LINES
            line.erase()

    clock = threading.Thread(target=show_until_ended, daemon=True)
    clock.start()
    try:
        with contextlib.redirect_stdout(line if redraws else sys.stdout):
            yield at_stage
    finally:
        ended.set()
        clock.join()


def can_redraw() -> bool:
    """Returns whether stderr is a terminal or a notebook, where a line can be redrawn in place."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class _StatusLine:
    """A line on stderr. It also stands in for stdout, to erase itself before any printing."""

    def __init__(self) -> None:
        self._stdout = sys.stdout
        self._stderr = sys.stderr
        self._lock = threading.Lock()
        self._width = 0  # The length of the text that is now on the screen.

    def draw(self, text: str) -> None:
        with self._lock:
            self._stderr.write("\r" + text.ljust(self._width))
            self._stderr.flush()
            self._width = len(text)

    def erase(self) -> None:
        with self._lock:
            if self._width:
                self._stderr.write("\r" + " " * self._width + "\r")
                self._stderr.flush()
            self._width = 0

    def write(self, text: str) -> int:
        self.erase()
        return self._stdout.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stdout, name)
