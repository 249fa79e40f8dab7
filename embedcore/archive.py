"""Writes and reads model files, and keeps a workdir consistent with the model in it.

An archive, such as `model.npz`, is a zip of NumPy arrays and one JSON header. It has no pickle.
The header gives the archive's "kind" (such as "facets" or "mixtures") and its format version.
Begin with `write` and `read`.

A workdir is the folder in which a training command keeps its model, checkpoints, scores and
report. The last section recognises such a folder, and removes the results that a save outdates.
"""

import contextlib
import errno
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import ArrayLike

from embedcore.errors import DivergenceError, InputError, require
from embedcore.lock import locking_folder_of

PathLike = str | os.PathLike[str]

# The errors that reading a damaged .npz file can raise. Which one is raised depends on the field
# of the zip that the damage falls in.
DAMAGED_NPZ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    RuntimeError,
)


# Archives


def write(
    path: PathLike,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, ArrayLike],
    like: Path | None = None,
) -> None:
    """Writes an archive atomically, or raises a DivergenceError if an array is not finite.

    Args:
        kind: What the archive holds, such as "facets". `read` checks it.
        version: The version of the format for this `kind`.
        header: Any JSON. Lists of names belong here, since NumPy pads strings to the longest.
        arrays: The numeric arrays, by name.
        like: A file whose permissions the archive gets, if `path` does not exist yet.
    """
    numpy_arrays: dict[str, Any] = {name: np.asarray(array) for name, array in arrays.items()}
    for name, array in numpy_arrays.items():
        if not np.isfinite(array).all():
            raise DivergenceError(f"{path} was not written: the model's {name} are not finite.")
    full_header = dict(header, kind=kind, format_version=version, arrays=list(arrays))
    header_bytes = np.frombuffer(json.dumps(full_header).encode(), np.uint8)
    with atomic_write(path, like) as scratch, scratch.open("wb") as file:
        np.savez(file, header=header_bytes, **numpy_arrays)


def read(path: PathLike, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the header and arrays of an archive of `kind`, whose format is `version` or older."""
    require_intact(path)
    with _open_archive(path) as (header, npz):
        header.pop("arrays", None)
        stored_kind = header["kind"]
        stored_version = header["format_version"]
        arrays = {name: npz[name] for name in npz if name != "header"}
    require(
        stored_kind == kind, f"{path} is a {stored_kind} model: open it with {stored_kind}.load."
    )
    require(
        stored_version <= version,
        f"{path} has format version {stored_version}, and this facetmix reads up to {version}. "
        "Upgrade facetmix.",
    )
    return header, arrays


def read_header(path: PathLike) -> dict[str, Any]:
    """Returns an archive's header without reading its arrays.

    The header's "kind" names the package that wrote a model: "facets" or "mixtures".
    """
    with _open_archive(path) as (header, _):
        if "kind" not in header or "format_version" not in header:
            raise zipfile.BadZipFile
        return header


def require_intact(path: PathLike) -> None:
    """Raises an InputError unless an archive has all of its arrays, with correct checksums."""
    with _open_archive(path) as (header, npz):
        assert npz.zip is not None  # It is None only after the file is closed.
        has_bad_checksum = bool(npz.zip.testzip())
        if has_bad_checksum or not set(header.get("arrays", ())).issubset(npz):
            raise zipfile.BadZipFile


@contextlib.contextmanager
def _open_archive(path: PathLike) -> Iterator[tuple[dict[str, Any], NpzFile]]:
    """Yields an archive's header and its open zip file.

    Any error in `DAMAGED_NPZ_ERRORS` becomes an InputError, even if the caller's block raises it.
    """
    require(Path(path).is_file(), f"There is no model at {path}.")
    try:
        with open(path, "rb") as file, NpzFile(file) as npz:
            header = json.loads(npz["header"].tobytes())
            yield header, npz
    except PermissionError:
        raise
    except (*DAMAGED_NPZ_ERRORS, OSError) as error:
        raise InputError(
            f"{path} is cut short, damaged or not a facetmix model. Copy it again, or repeat the "
            "command that trained it, which writes it again from its checkpoint."
        ) from error


# Atomic writes

_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OWNER_ONLY = 0o600


@contextlib.contextmanager
def atomic_write(path: PathLike, like: Path | None = None) -> Iterator[Path]:
    """Yields a scratch path, which atomically replaces `path` if the block succeeds.

    A symbolic link at `path` is followed. An existing file keeps its permissions, and a new file
    gets those of the file `like`, if that is given.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The scratch file keeps the suffix, from which some writers choose a format.
    scratch = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{Path(path).name}")
    permissions_source = target if target.exists() else like
    try:
        if permissions_source is not None:
            scratch.touch(_OWNER_ONLY)  # The file may be private, so its draft must be too.
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if permissions_source is not None:
            _copy_permissions(permissions_source, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.errno in _OUT_OF_SPACE:
            error.filename = str(target)  # Python's message for a failed write names no file.
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    """Writes `content` as indented JSON, atomically."""
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1) + "\n")


def _copy_permissions(source: Path, destination: Path) -> None:
    """Gives `destination` the mode and the group of `source`."""
    with contextlib.suppress(PermissionError):  # Some mounted drives have no modes.
        shutil.copymode(source, destination)
        os.chown(destination, uid=-1, gid=source.stat().st_gid)  # -1 keeps the owner.


# Workdirs

# The files and folders that a run writes. Readers skip them when a workdir lies in a data folder.
RUN_FILE_NAMES = (
    "model.npz",
    "config.json",
    "metrics.json",
    "scores.json",
    "report.html",
    "model.examples.npz",
    "checkpoints",
    "tensorboard",
)
# Every JSON file that a run writes begins with these bytes.
RUN_JSON_PREFIX = b'{\n "format_version": '
# Every report has this part of its content security policy near its beginning.
_REPORT_MARK = b"content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-in"
# A file is recognised by this many of its first bytes.
_START_BYTES = 1000
# These keys of metrics.json describe training, so they still hold after the model is edited.
_TRAINING_METRICS = ("format_version", "data", "inputs", "history")


@contextlib.contextmanager
def saving_model(path: PathLike, edits: Sequence[str]) -> Iterator[None]:
    """Wraps the saving of a model to `path`, so that no result outlives the model it describes.

    If `path` is a workdir's model, the workdir is locked during the block, and its report and
    scores are deleted afterwards. Repeating the run's command makes them again. `edits`, the
    changes made to the model since training, are also noted in config.json, in case the model
    file is ever lost.
    """
    model_file = Path(path).resolve()
    folder = model_file.parent
    folder.mkdir(parents=True, exist_ok=True)
    if model_file.name != "model.npz":
        yield
        return
    with locking_folder_of(model_file):
        yield
        config = _read_run_json(folder / "config.json")
        if config is not None:
            _delete_scores_and_report(folder)
            config["edits"] = list(edits)
            write_json(folder / "config.json", config)


def is_workdir(folder: Path) -> bool:
    """Returns whether `folder` has a run's checkpoint, lock file or metrics."""
    return (
        any(folder.glob("checkpoints/*/run.json"))
        or any(folder.glob(".lock-*-*-*"))
        or _is_run_json(folder / "metrics.json")
    )


def is_report(path: Path) -> bool:
    """Returns whether `path` is an HTML report that facetmix wrote."""
    return _REPORT_MARK in read_first_bytes(path)


def read_first_bytes(path: Path) -> bytes:
    """Returns the first bytes of a file, by which our files are told from a user's.

    A path that can't be read gives a placeholder, so that it is not mistaken for an empty file.
    """
    try:
        with path.open("rb") as file:
            return file.read(_START_BYTES)
    except OSError:
        return b"not a file"


def _delete_scores_and_report(folder: Path) -> None:
    """Deletes a workdir's report and scores, including those in metrics.json."""
    if is_report(folder / "report.html"):
        (folder / "report.html").unlink()
    if _is_run_json(folder / "scores.json"):
        (folder / "scores.json").unlink()
    metrics = _read_run_json(folder / "metrics.json")
    if metrics is not None:
        unscored = {key: metrics[key] for key in _TRAINING_METRICS if key in metrics}
        unscored["tables"] = []
        unscored["is_scored"] = False
        write_json(folder / "metrics.json", unscored)


def _is_run_json(path: Path) -> bool:
    return read_first_bytes(path).startswith(RUN_JSON_PREFIX)


def _read_run_json(path: Path) -> dict[str, Any] | None:
    """Returns a run's config or metrics, or None if the file is missing, damaged or a user's."""
    if not _is_run_json(path):
        return None
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return None
    return content if "data" in content else None
