"""What took long to read, kept in the user's cache folder until its files change."""

import contextlib
import functools
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from embedcore import archive
from embedcore.errors import InputError
from embedcore.io.files import existing, paths_in

# Raise this whenever a reader or the token pattern gives another result for the same file.
FORMAT_VERSION = 5

Entry = tuple[dict[str, Any], dict[str, np.ndarray]]


def cache_folder() -> Path:
    named = os.environ.get("FACETMIX_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("facetmix")


def writable_folder(kind: str) -> Path:
    """The cache's folder for `kind`, or one that lasts for this process if that is read-only."""
    folder = cache_folder() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(_spare_folder().name, kind)
        folder.mkdir(exist_ok=True)
    return folder


@functools.cache
def _spare_folder() -> tempfile.TemporaryDirectory[str]:
    print(f"Can't write to {cache_folder()}, so nothing is cached.", file=sys.stderr)
    return tempfile.TemporaryDirectory(prefix="facetmix-")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(paths: Iterable[str]) -> str:
    return digest(sha256(file) for path in paths for file in paths_in(existing(path)))


def digest(parts: Iterable[Any]) -> str:
    """A short hash of arrays and JSON values, the same in every process."""
    hashed = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        hashed.update(np.ascontiguousarray(part).data if is_array else json.dumps(part).encode())
    return hashed.hexdigest()[:16]


def entry_path(kind: str, sources: Iterable[Path], options: Mapping[str, Any]) -> Path:
    """Where the result of reading `sources` with `options` is kept. An edit reuses the place."""
    key = digest([[str(source.resolve()) for source in sources], options])
    return writable_folder(kind) / f"{key}.npz"


def cached(
    path: Path,
    sources: Iterable[Path],
    build: Callable[[], Entry],
    is_whole: Callable[[Entry], bool] = lambda _: True,
) -> Entry:
    """The entry at `path`, built first if it is missing, damaged or older than `sources`."""
    files = ((file, file.stat()) for source in sources for file in paths_in(source))
    # A copy can keep a file's size and its date, but not the time when its entry last changed.
    facts = [(str(f.resolve()), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f, s in files]
    stamp = digest([FORMAT_VERSION, facts])
    with contextlib.suppress(InputError):
        entry = archive.read(path, "cache", FORMAT_VERSION)
        if entry[0]["stamp"] == stamp and is_whole(entry):
            return entry
    path.unlink(missing_ok=True)
    header, arrays = build()
    archive.write(path, "cache", FORMAT_VERSION, {**header, "stamp": stamp}, arrays)
    return header, arrays
