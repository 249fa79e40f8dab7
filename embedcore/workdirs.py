"""A run's folder, as the libraries see it: left out of data, and kept true to its model."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from embedcore.archive import PathLike, replacing
from embedcore.claims import editing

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
