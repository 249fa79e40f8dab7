"""Opens a workdir's model and scores, and tells the files that a run wrote from a user's.

A user may have a `report.html` or a `checkpoints/1000/` of their own, so a name proves nothing.
Each file is recognised by its content. Begin with `load_model` or `require_no_foreign_files`.
"""

import contextlib
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any

import facets
import mixtures
from embedcore.archive import RUN_JSON_PREFIX, PathLike, is_report, read_first_bytes, read_header
from embedcore.errors import InputError, require
from experiments import legacy

# The model

_MODEL_KINDS = ("facets", "mixtures")


def load_model(path: PathLike) -> "facets.Model | mixtures.Model":
    """Loads the model of facets or of senses in a workdir, or in a model.npz."""
    file = model_file(path)
    header = read_header(file)
    require(header["kind"] in _MODEL_KINDS, f"{file} is not a facetmix model.")
    model = facets.load(file) if header["kind"] == "facets" else mixtures.load(file)
    return legacy.upgrade_model(model, header["format_version"], file, _read_run_json)


def model_file(path: PathLike) -> Path:
    """Returns the model.npz of a workdir, or `path` itself if it is not a folder."""
    path = Path(path).expanduser()
    file = path / "model.npz" if path.is_dir() else path
    is_unfinished = not file.exists() and (path / "checkpoints").is_dir()
    require(
        not is_unfinished,
        f"The run in {path} has not finished. Run its command again, and it will resume.",
    )
    return file


def model_edits(file: Path) -> list[str]:
    """Lists what the user has changed in a stored model since it was trained."""
    header = read_header(file)
    if "provenance" in header:
        return header["edits"]
    # The header of an earlier format may lack some edits, which loading infers.
    return list(load_model(file).edits) if header["kind"] in _MODEL_KINDS else []


def model_run_digest(file: Path) -> str:
    """Returns the digest of the run that trained a stored model, or "" if it records none."""
    return read_header(file).get("provenance", {}).get("run", "")


def keep_to_the_cpu() -> None:
    """Keeps JAX off the accelerator, which a notebook or a run may hold during a query."""
    platforms = os.environ.setdefault("JAX_PLATFORMS", "cpu")
    if "jax" in sys.modules:  # It read the variable when it was imported.
        sys.modules["jax"].config.update("jax_platforms", platforms)


# The scores

SCORES_FORMAT_VERSION = 2  # A file of another version is ignored, so its run is scored again.


def read_score_batches(workdir: Path) -> dict[str, list[dict[str, Any]]]:
    """Returns the batches of records in scores.json by key, or none if it is gone or damaged."""
    try:
        contents = json.loads((workdir / "scores.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return contents["done"] if contents["format_version"] == SCORES_FORMAT_VERSION else {}


# Recognising a run's files

# The keys by which each of a run's JSON files is recognised.
_JSON_KEYS = {
    "config.json": {"format_version", "seed", "data", "checkpoint_seconds"},
    "metrics.json": {"format_version", "data", "tables"},
    "scores.json": {"format_version", "done"},
}
_RECORD_KEYS = {"format_version", "config", "data", "history", "checksums"}
_RECORD_PREFIX = b'{"config": {'
_CHECKPOINT_ENTRIES = {"state", "run.json", ".DS_Store"}  # The last is macOS's.
_PARTIAL_FILE = re.compile(
    r"\.partial-[0-9a-f]{8}-(model(\.examples)?\.npz|report\.html|\w+\.json)"
)
_PARTIAL_CHECKPOINT = re.compile(r"\.partial-(checkpoint|\d+)")


def require_no_foreign_files(workdir: Path) -> None:
    """Refuses a folder in which a run would replace or remove something that no run wrote."""
    numbered = sorted(path for path in workdir.glob("checkpoints/*") if path.name.isdecimal())
    has_record = any(read_record(path) for path in numbered)
    has_run = has_record or _is_run_json(workdir / "config.json", may_be_damaged=False)
    names = ["model.npz", "model.examples.npz", "report.html", "checkpoints", *_JSON_KEYS]
    foreign = []
    for path in [*(workdir / name for name in names), *numbered]:
        if path.exists() and not _is_written_by_run(path, has_run):
            foreign.append(str(path.relative_to(workdir)))
    require(
        not foreign,
        f"{workdir} has {', '.join(foreign[:5])}, which no facetmix run there wrote, and a run "
        "would replace. Choose another --workdir, or move that away.",
    )


def _is_written_by_run(path: Path, has_run: bool) -> bool:
    """Recognises an entry of a workdir. `has_run` says whether any run has written there."""
    if path.name == "model.npz":
        return has_run and not _is_other_npz(path)
    if path.name == "model.examples.npz":
        return b'"kind": "examples"' in read_first_bytes(path)
    if path.name == "report.html":
        return has_run and is_report(path)
    if path.name == "checkpoints":
        return path.is_dir()
    if path.name in _JSON_KEYS:
        return _is_run_json(path, may_be_damaged=has_run)
    return is_checkpoint(path)


def remove_partial_files(workdir: Path) -> None:
    """Removes what a killed run had half written."""
    for path in workdir.glob(".partial-*"):
        if _PARTIAL_FILE.fullmatch(path.name) and path.is_file():
            path.unlink()
    for path in workdir.glob("checkpoints/.partial-*"):
        if _PARTIAL_CHECKPOINT.fullmatch(path.name) and _has_only_checkpoint_entries(path):
            shutil.rmtree(path)


def is_checkpoint(path: Path) -> bool:
    """Returns whether a run wrote this numbered folder, which may have been damaged since."""
    if not _has_only_checkpoint_entries(path):
        return False
    if read_record(path):
        return True
    has_other_json = _parse_json(path / "run.json") is not None
    if has_other_json or not (path / "state").is_dir():
        return False
    # The record is damaged or missing. Its first bytes, or the checkpoint next to it, may be ours.
    if read_first_bytes(path / "run.json").startswith(_RECORD_PREFIX):
        return True
    number = int(path.name)
    return any(read_record(path.with_name(str(other))) for other in (number - 1, number + 1))


def read_record(checkpoint: Path) -> dict[str, Any] | None:
    """Returns a checkpoint's run.json, or None if it is missing, damaged or another program's."""
    record = _parse_json(checkpoint / "run.json")
    return record if isinstance(record, dict) and _RECORD_KEYS.issubset(record) else None


def _has_only_checkpoint_entries(folder: Path) -> bool:
    return folder.is_dir() and all(path.name in _CHECKPOINT_ENTRIES for path in folder.iterdir())


def _is_other_npz(path: Path) -> bool:
    """Returns whether a file is a zip with no model's header. One too damaged to tell is not."""
    if b"header.npy" in read_first_bytes(path):
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as npz:
        return "header.npy" not in npz.namelist()
    return False


def _is_run_json(path: Path, may_be_damaged: bool) -> bool:
    """Recognises one of `_JSON_KEYS`. A damaged file counts if it begins as a run's does."""
    content = _parse_json(path)
    if content is None:
        beginning = read_first_bytes(path)[: len(RUN_JSON_PREFIX)]
        return may_be_damaged and RUN_JSON_PREFIX.startswith(beginning)
    return isinstance(content, dict) and _JSON_KEYS[path.name].issubset(content)


def _read_run_json(path: Path) -> dict[str, Any] | None:
    """Returns the content of a run's JSON file, or None if the file is missing or a user's."""
    if not (path.exists() and _is_run_json(path, may_be_damaged=True)):
        return None
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Restore it, or delete it.") from error


def _parse_json(path: Path) -> object:
    """Returns a JSON file's content, or None if it can't be read."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return json.loads(path.read_bytes())
    return None
