"""How a command ends when something goes wrong. It imports no JAX, so queries start at once."""

import contextlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator

from embedcore.errors import InputError

__all__ = ["short_errors"]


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
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}.")
    except (MemoryError, RuntimeError) as error:  # JAX's own error is a RuntimeError.
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit("Error: out of memory. Use a smaller model or batch, or raise data.min_count.")
    except KeyboardInterrupt as error:
        with contextlib.suppress(OSError):  # The terminal may have closed.
            print(str(error) or "Stopped.", file=sys.stderr)
        sys.exit(128 + getattr(error, "signal_number", signal.SIGINT))
