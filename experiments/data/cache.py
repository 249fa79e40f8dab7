"""What took long to read, kept in the user's cache folder until its files change."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from embedcore import archive
from embedcore.errors import InputError
from embedcore.io.files import paths_in

# Raise this whenever a reader or the token pattern gives another result for the same file.
FORMAT_VERSION = 3

Entry = tuple[dict[str, Any], dict[str, np.ndarray]]


def cache_folder() -> Path:
    named = os.environ.get("FACETMIX_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("facetmix")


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
    return cache_folder() / kind / f"{key}.npz"


def cached(
    path: Path,
    sources: Iterable[Path],
    build: Callable[[], Entry],
    is_whole: Callable[[Entry], bool] = lambda _: True,
) -> Entry:
    """The entry at `path`, built first if it is missing, damaged or older than `sources`."""
    files = ((file, file.stat()) for source in sources for file in paths_in(source))
    stamp = digest(
        [FORMAT_VERSION, *((str(file.resolve()), s.st_size, s.st_mtime_ns) for file, s in files)]
    )
    with contextlib.suppress(InputError):
        entry = archive.read(path, "cache", FORMAT_VERSION)
        if entry[0]["stamp"] == stamp and is_whole(entry):
            return entry
    path.unlink(missing_ok=True)
    header, arrays = build()
    archive.write(path, "cache", FORMAT_VERSION, {**header, "stamp": stamp}, arrays)
    return header, arrays
