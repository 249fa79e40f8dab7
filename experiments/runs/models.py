"""A stored model, by the path that a user gives."""

import dataclasses
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from embedcore.archive import PathLike, header_of
from embedcore.errors import InputError, require
from experiments.runs.ownership import is_result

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
    header = header_of(file)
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
    header = header_of(file)
    if "provenance" in header:
        return header["edits"]
    return list(load_model(file).edits) if header["kind"] in _KINDS else []


def run_of(file: Path) -> str:
    """The digest of the run that trained a model. Before format 4 there was none."""
    return header_of(file).get("provenance", {}).get("run", "")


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
