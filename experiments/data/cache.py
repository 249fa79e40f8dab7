"""The cache of what took long to read, and the digests by which a run recognises its inputs.

A cache entry is a JSON header and some arrays, in one file in the user's cache folder. It is reused
until the files that it was read from change. Begin at `load_or_build`.
"""

import contextlib
import functools
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from embedcore import archive
from embedcore.errors import InputError
from embedcore.io.files import existing_path, paths_in

# Raise this whenever a reader or the token pattern gives another result for the same file.
_FORMAT_VERSION = 5


class Entry(NamedTuple):
    header: dict[str, Any]  # Anything that JSON can hold.
    arrays: dict[str, np.ndarray]


def load_or_build(
    path: Path,
    sources: Iterable[Path],
    build: Callable[[], Entry],
    is_valid: Callable[[Entry], bool] = lambda _: True,
) -> Entry:
    """Returns the entry at `path`, which is built and stored first unless it can be reused.

    An entry is not reused if it is damaged, if any of the files or folders in `sources` has changed
    since it was built, or if `is_valid` rejects it.
    """
    stamp = _stamp(sources)
    with contextlib.suppress(InputError):  # The entry is missing or damaged.
        header, arrays = archive.read(path, "cache", _FORMAT_VERSION)
        stored = Entry(header, arrays)
        if header["stamp"] == stamp and is_valid(stored):
            return stored
    path.unlink(missing_ok=True)
    entry = build()
    archive.write(path, "cache", _FORMAT_VERSION, {**entry.header, "stamp": stamp}, entry.arrays)
    return entry


def _stamp(sources: Iterable[Path]) -> str:
    """Returns a digest of the sizes and dates of the files in `sources`, without reading them."""
    metadata = []
    for source in sources:
        for file in paths_in(source):
            status = file.stat()
            # A copy can keep a file's size and its mtime, but not its ctime.
            times = [status.st_mtime_ns, status.st_ctime_ns]
            metadata.append([str(file.resolve()), status.st_size, *times])
    return digest([_FORMAT_VERSION, metadata])


def entry_path(subfolder: str, sources: Iterable[Path], options: Mapping[str, Any]) -> Path:
    """Returns where the result of reading `sources` with `options` is cached.

    The path does not depend on what the sources hold, so an edit replaces their earlier entry.
    """
    source_paths = [str(source.resolve()) for source in sources]
    return writable_cache_folder(subfolder) / f"{digest([source_paths, options])}.npz"


def cache_folder() -> Path:
    """Returns $FACETMIX_CACHE, or else facetmix's folder in the user's cache."""
    if folder := os.environ.get("FACETMIX_CACHE"):
        return Path(folder).expanduser()
    return platformdirs.user_cache_path("facetmix")


def writable_cache_folder(subfolder: str) -> Path:
    """Returns a subfolder of the cache, or a temporary folder if the cache is read-only."""
    folder = cache_folder() / subfolder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(_temporary_cache().name, subfolder)
        folder.mkdir(exist_ok=True)
    return folder


@functools.cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    """Makes, once, a folder that lasts as long as this process."""
    print(f"Can't write to {cache_folder()}, so nothing is cached.", file=sys.stderr)
    return tempfile.TemporaryDirectory(prefix="facetmix-")


# Digests. Workdirs record these, so their values must never change.


def digest(values: Iterable[Any]) -> str:
    """Returns a short hash of arrays and JSON values, which is the same in every process."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            hasher.update(np.ascontiguousarray(value).data)
        else:
            hasher.update(json.dumps(value).encode())
    return hasher.hexdigest()[:16]


def file_digest(paths: Iterable[str]) -> str:
    """Returns a short hash of the contents of some files or folders, whatever their names."""
    hashes = []
    for path in paths:
        hashes += [sha256(file) for file in paths_in(existing_path(path))]
    return digest(hashes)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
