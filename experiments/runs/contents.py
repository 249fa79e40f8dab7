"""Telling what a run wrote from a user's own files of the same names, by their content."""

import contextlib
import dataclasses
import importlib
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any

from embedcore.archive import RUN_JSON_PREFIX, PathLike, is_report, read_first_bytes, read_header
from embedcore.errors import InputError, require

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
        workdir / "model.examples.npz": lambda path: (
            b'"kind": "examples"' in read_first_bytes(path)
        ),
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
    return read_first_bytes(path / "run.json").startswith(_RECORD_START) or any(
        map(read_record, neighbours)
    )


def _has_only_our_parts(folder: Path) -> bool:
    parts = {"state", "run.json", ".DS_Store"}
    return folder.is_dir() and all(path.name in parts for path in folder.iterdir())


def is_result(path: Path, may_be_damaged: bool) -> bool:
    if (content := _read_json(path)) is None:
        return may_be_damaged and RUN_JSON_PREFIX.startswith(
            read_first_bytes(path)[: len(RUN_JSON_PREFIX)]
        )
    return isinstance(content, dict) and {"format_version", *_KEYS[path.name]} <= content.keys()


def _holds_other_arrays(path: Path) -> bool:
    """A model starts with its header. One that is too damaged to tell is written again."""
    if b"header.npy" in read_first_bytes(path):
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "header.npy" not in archive.namelist()
    return False


def _read_json(path: Path) -> object:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return json.loads(path.read_bytes())
    return None


# MERGED from experiments/runs/models.py
# A stored model, by the path that a user gives.


_KINDS = ("facets", "mixtures")
_CARRIES_ITS_READING = 3  # The format from which a model needs no config.json.


def keep_to_the_cpu() -> None:
    """For a command that only asks a model: a notebook or a run may be holding the accelerator."""
    platforms = os.environ.setdefault("JAX_PLATFORMS", "cpu")
    if jax := sys.modules.get("jax"):  # It reads the variable as it is imported.
        jax.config.update("jax_platforms", platforms)


def model_file(path: PathLike) -> Path:
    path = Path(path).expanduser()
    file = path / "model.npz" if path.is_dir() else path
    require(
        file.exists() or not (path / "checkpoints").is_dir(),
        f"The run in {path} has not finished. Run its command again, and it will resume.",
    )
    return file


def load_model(path: PathLike) -> Any:
    """The facets or mixtures model in a workdir, or in a model.npz."""
    file = model_file(path)
    header = read_header(file)
    require(header["kind"] in _KINDS, f"{file} is not a facetmix model.")
    model = importlib.import_module(header["kind"]).load(file)
    config = (
        _json_beside(file, "config.json")
        if header["format_version"] < _CARRIES_ITS_READING
        else None
    )
    if config is None:
        return model
    data = config["data"]
    how = {
        "strip_markup": data.get("strip_markup", False),
        "first_words": data.get("first_words", 0),
    }
    model = dataclasses.replace(model, tokenizer=dataclasses.replace(model.tokenizer, **how))
    return _with_its_past(model, data, file) if header["kind"] == "facets" else model


def edits_of(file: Path) -> list[str]:
    """What the user has changed in a model since it was trained."""
    header = read_header(file)
    if "provenance" in header:
        return header["edits"]
    return list(load_model(file).edits) if header["kind"] in _KINDS else []


def run_of(file: Path) -> str:
    """The digest of the run that trained a model. Before format 4 there was none."""
    return read_header(file).get("provenance", {}).get("run", "")


def _with_its_past(model: Any, data: dict[str, Any], file: Path) -> Any:
    """An older model of facets, with the way of reading and the `edits` that its workdir shows."""
    source = Path(data["path"] or file).expanduser()
    folders = None
    if source.is_dir() and any(source.rglob("*.txt")):
        folders = min((name.count("/") for name in model.entities if "/" in name), default=0)
    read_with = {key: data[key] for key in ("name_column", "text_columns", "encoding")}
    provenance = dataclasses.replace(model.provenance, read_with=read_with | {"folders": folders})
    edits = []
    metrics = _json_beside(file, "metrics.json")
    if metrics and metrics["tables"]:
        edits += metrics.get("edits", [])
        if f": {len(model.entities):,} entities" not in metrics["data"]["description"]:
            edits.append(f"entities added, such as {model.entities[-1]!r}")
        trained = [row[0] for row in metrics["tables"][0]["rows"]]
        edits += [f"a facet renamed {name!r}" for name in model.facet_names if name not in trained]
    return dataclasses.replace(model, provenance=provenance, edits=tuple(dict.fromkeys(edits)))


def _json_beside(model: Path, name: str) -> Any:
    path = model.resolve().with_name(name)
    if not (path.exists() and is_result(path, may_be_damaged=True)):
        return None
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Restore it, or delete it.") from error
