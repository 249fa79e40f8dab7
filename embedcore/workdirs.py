"""Recognising a run's results, so that a reader of the folder around them leaves them out."""

import contextlib
from pathlib import Path

RESULT_START = b'{\n "format_version": '  # How a run's JSON files begin.
RESULTS = (
    *("model.npz", "config.json", "metrics.json", "scores.json", "report.html"),
    *("model.examples.npz", "checkpoints", "tensorboard"),
)


def is_workdir(folder: Path) -> bool:
    if any(folder.glob("checkpoints/*/run.json")) or any(folder.glob(".lock-*-*-*")):
        return True
    with contextlib.suppress(OSError), (folder / "metrics.json").open("rb") as file:
        return file.read(len(RESULT_START)) == RESULT_START
    return False
