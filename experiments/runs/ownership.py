"""Telling what a run wrote from a user's own files of the same names, by their content."""

import contextlib
import json
import re
import shutil
import zipfile
from pathlib import Path

from embedcore.errors import require
from embedcore.workdirs import RESULT_START, is_report, start_of

# The keys that a run gives each of its JSON files, after "format_version".
_KEYS = {
    "config.json": {"seed", "data", "checkpoint_seconds"},
    "metrics.json": {"data", "tables"},
    "scores.json": {"done"},
}
_RECORD_KEYS = {"format_version", "config", "data", "history", "checksums"}
_RECORD_START = b'{"config": {'
_HALF_WRITTEN = re.compile(
    r"\.partial-[0-9a-f]{8}-(model(\.examples)?\.npz|report\.html|\w+\.json)"
)
_HALF_A_CHECKPOINT = re.compile(r"\.partial-(checkpoint|\d+)")


def require_no_strangers(workdir: Path) -> None:
    """Refuses a folder in which a run would replace or remove something that no run wrote."""
    checkpoints = workdir / "checkpoints"
    numbered = [path for path in checkpoints.glob("*") if path.name.isdecimal()]
    has_run = any(map(read_record, numbered)) or is_result(workdir / "config.json", False)
    is_ours = {
        workdir / "model.npz": lambda path: has_run and not _holds_other_arrays(path),
        workdir / "model.examples.npz": lambda path: b'"kind": "examples"' in start_of(path),
        workdir / "report.html": lambda path: has_run and is_report(path),
        checkpoints: Path.is_dir,
        **{workdir / name: lambda path: is_result(path, has_run) for name in _KEYS},
        **dict.fromkeys(sorted(numbered), is_checkpoint),
    }
    strangers = [
        str(path.relative_to(workdir))
        for path, check in is_ours.items()
        if path.exists() and not check(path)
    ]
    require(
        not strangers,
        f"{workdir} has {', '.join(strangers[:5])}, which no facetmix run there wrote, and a run "
        "would replace. Choose another --workdir, or move that away.",
    )


def remove_leftovers(workdir: Path) -> None:
    """Clears what a killed run had half written."""
    for path in workdir.glob(".partial-*"):
        if _HALF_WRITTEN.fullmatch(path.name) and path.is_file():
            path.unlink()
    for path in workdir.glob("checkpoints/.partial-*"):
        if _HALF_A_CHECKPOINT.fullmatch(path.name) and _has_only_our_parts(path):
            shutil.rmtree(path)


def read_record(checkpoint: Path) -> dict | None:
    """A checkpoint's run.json. None if it is missing, damaged or another program's."""
    record = _read_json(checkpoint / "run.json")
    return record if isinstance(record, dict) and record.keys() >= _RECORD_KEYS else None


def is_checkpoint(path: Path) -> bool:
    """Whether a run wrote this numbered folder, which may have been damaged since."""
    if not _has_only_our_parts(path):
        return False
    if read_record(path):
        return True
    if _read_json(path / "run.json") is not None or not (path / "state").is_dir():
        return False
    neighbours = (path.with_name(str(int(path.name) + step)) for step in (-1, 1))
    return start_of(path / "run.json").startswith(_RECORD_START) or any(
        map(read_record, neighbours)
    )


def _has_only_our_parts(folder: Path) -> bool:
    parts = {"state", "run.json", ".DS_Store"}
    return folder.is_dir() and all(path.name in parts for path in folder.iterdir())


def is_result(path: Path, may_be_damaged: bool) -> bool:
    if (content := _read_json(path)) is None:
        return may_be_damaged and RESULT_START.startswith(start_of(path)[: len(RESULT_START)])
    return isinstance(content, dict) and {"format_version", *_KEYS[path.name]} <= content.keys()


def _holds_other_arrays(path: Path) -> bool:
    """A model starts with its header. One that is too damaged to tell is written again."""
    if b"header.npy" in start_of(path):
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "header.npy" not in archive.namelist()
    return False


def _read_json(path: Path) -> object:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return json.loads(path.read_bytes())
    return None
