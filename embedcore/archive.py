"""`model.npz`: arrays and one JSON header, with a format version and no pickle."""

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
from numpy.typing import ArrayLike

from embedcore.errors import DivergenceError, InputError, require
from embedcore.lock import editing

PathLike = str | os.PathLike[str]

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError)


@contextlib.contextmanager
def replacing(path: PathLike, like: Path | None = None) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` only if the block succeeds.

    A link at `path` is followed. The file keeps its permissions, or takes those of `like`.
    """
    # The name keeps its ending, from which some writers choose a format.
    name, path = f".partial-{uuid.uuid4().hex[:8]}-{Path(path).name}", Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, like = path.with_name(name), path if path.exists() else like
    try:
        if like:
            scratch.touch(0o600)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if like:
            with contextlib.suppress(PermissionError):  # Some mounted drives have no modes.
                shutil.copymode(like, scratch)
                os.chown(scratch, -1, like.stat().st_gid)
        scratch.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = str(path)  # A failed write names no file.
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write(
    path: PathLike,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, ArrayLike],
    like: Path | None = None,
) -> None:
    """Writes a model atomically. Names go in `header`: NumPy pads strings to the longest."""
    stored: dict[str, Any] = {name: np.asarray(array) for name, array in arrays.items()}
    for name, array in stored.items():
        if not np.isfinite(array).all():
            raise DivergenceError(f"{path} was not written: the model's {name} are not finite.")
    text = json.dumps({**header, "kind": kind, "format_version": version, "arrays": list(stored)})
    with replacing(path, like) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **stored)


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[tuple[dict[str, Any], Any]]:
    require(Path(path).is_file(), f"There is no model at {path}.")
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            yield json.loads(stored["header"].tobytes()), stored
    # What a changed byte raises depends on the field of the zip that it falls in.
    except (*DAMAGE, OSError) as error:
        if isinstance(error, PermissionError):
            raise
        raise InputError(
            f"{path} is cut short, damaged or not a facetmix model. Copy it again, or repeat the "
            "command that trained it, which writes it again from its checkpoint."
        ) from error


def require_whole(path: PathLike) -> None:
    """Checks every byte of every array against the zip's checksums."""
    with _opened(path) as (header, stored):
        if stored.zip.testzip() or not set(header.get("arrays", ())) <= set(stored):
            raise zipfile.BadZipFile


def header_of(path: PathLike) -> dict[str, Any]:
    """Its "kind" is the package that wrote a model: "facets" or "mixtures"."""
    with _opened(path) as (header, _):
        return {"kind": header["kind"], "format_version": header["format_version"], **header}


def read(path: PathLike, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Reads the header and arrays of a `kind` model whose format is `version` or older."""
    require_whole(path)
    with _opened(path) as (header, stored):
        header.pop("arrays", None)
        found_kind, found_version = header["kind"], header["format_version"]
        arrays = {name: stored[name] for name in stored if name != "header"}
    require(found_kind == kind, f"{path} is a {found_kind} model: open it with {found_kind}.load.")
    require(
        found_version <= version,
        f"{path} has format version {found_version}, and this facetmix reads up to {version}. "
        "Upgrade facetmix.",
    )
    return header, arrays


# MERGED from embedcore/workdirs.py
# A run's folder, as the libraries see it: left out of data, and kept true to its model.


RESULT_START = b'{\n "format_version": '  # How a run's JSON files begin.
RESULTS = (
    *("model.npz", "config.json", "metrics.json", "scores.json", "report.html"),
    *("model.examples.npz", "checkpoints", "tensorboard"),
)
_REPORT_MARK = b"content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-in"
_OF_TRAINING = ("format_version", "data", "inputs", "history")  # In metrics.json.


def is_workdir(folder: Path) -> bool:
    if any(folder.glob("checkpoints/*/run.json")) or any(folder.glob(".lock-*-*-*")):
        return True
    return start_of(folder / "metrics.json").startswith(RESULT_START)


def is_report(path: Path) -> bool:
    return _REPORT_MARK in start_of(path)


def start_of(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(1000)
    return b"not a file"


@contextlib.contextmanager
def saving(path: PathLike, edits: Sequence[str]) -> Iterator[None]:
    """Wraps every save of a model, so that nothing that a run wrote outlives what it describes.

    If `path` is a workdir's model, the folder is held, and its report and scores go. The run's
    command makes them again. `edits` are noted beside the model, in case that is ever lost.
    """
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.name != "model.npz":
        yield
        return
    with editing(path):
        yield
        if config := _result(path.with_name("config.json")):
            _forget_results(path.parent)
            write_json(path.with_name("config.json"), config | {"edits": list(edits)})


def _forget_results(folder: Path) -> None:
    if is_report(folder / "report.html"):
        (folder / "report.html").unlink()
    if start_of(folder / "scores.json").startswith(RESULT_START):
        (folder / "scores.json").unlink()
    if metrics := _result(folder / "metrics.json"):
        of_training = {key: metrics[key] for key in _OF_TRAINING if key in metrics}
        write_json(folder / "metrics.json", of_training | {"tables": [], "is_scored": False})


def _result(path: Path) -> dict[str, Any]:
    """A run's JSON file. Empty if it is missing, damaged or someone else's."""
    if start_of(path).startswith(RESULT_START):
        with contextlib.suppress(ValueError):
            content = json.loads(path.read_bytes())
            return content if "data" in content else {}
    return {}


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1) + "\n")
