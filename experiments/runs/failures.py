"""How a command ends when something goes wrong. It imports no JAX, so queries start at once."""

import contextlib
import errno
import io
import itertools
import math
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from embedcore.errors import InputError

__all__ = ["short_errors"]

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MEGABYTE = 1_000_000


def _temporary_folder() -> str:
    # gettempdir passes over a TMPDIR that it can't write in, for /tmp or the current folder.
    return os.environ.get("TMPDIR") or tempfile.gettempdir()


def require_temporary_room(size_in_bytes: int = 0) -> None:
    """Writes that much and a little more in TMPDIR, since free space says nothing of a quota."""
    megabytes = math.ceil(1.01 * size_in_bytes / _MEGABYTE) + 1
    block = bytes(_MEGABYTE)
    try:
        with tempfile.TemporaryFile(dir=_temporary_folder()) as file:
            file.writelines(itertools.repeat(block, megabytes))
    except OSError as error:
        folder = os.environ.get("TMPDIR") or "not set"
        raise InputError(
            f"Could not write {megabytes:,} MB in TMPDIR ({folder}): {error.strerror}. "
            "Set TMPDIR to a folder that has room, and run the same command again."
        ) from error


def _described(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    message = f"{place}{error.strerror or error}."
    if error.errno not in _OUT_OF_ROOM:
        return message
    folder = _temporary_folder()
    # A failed write to a temporary file names no file.
    if error.filename and not Path(str(error.filename)).is_relative_to(folder):
        return message
    return f"{message} TMPDIR ({folder}) may be full: free some space, or set it to another folder."


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """Turns a failure that the user can mend into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A word that the terminal's encoding lacks must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: print(
                    f"Warning: {message}", file=sys.stderr
                )
                yield
        finally:  # Also after argparse's help, which exits.
            sys.stdout.flush()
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
        sys.exit(f"Error: {_described(error)}")
    except (MemoryError, RuntimeError) as error:  # JAX's own error is a RuntimeError.
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit("Error: out of memory. Use a smaller model or batch, or raise data.min_count.")
    except KeyboardInterrupt as error:
        with contextlib.suppress(OSError):  # The terminal may have closed.
            print(str(error) or "Stopped.", file=sys.stderr)
        sys.exit(128 + getattr(error, "signal_number", signal.SIGINT))
