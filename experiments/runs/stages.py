"""The results of finishing's stages, kept so that a stopped run repeats none of them."""

import contextlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from embedcore import archive
from embedcore.errors import InputError
from experiments.runs.devices import gather

_FOLDER = re.compile(r"\.finishing-[0-9a-f]{12}")


def keeper(checkpoints: Path, run: str) -> Callable[[str, Callable[[], Any]], list[Any]]:
    """A `keep` for `mixtures.finish`. `run` is a digest of all that the results depend on."""
    folder = checkpoints / f".finishing-{run[:12]}"

    def keep(name: str, compute: Callable[[], Any]) -> list[Any]:
        path, arrays = folder / f"{name}.npz", None
        with contextlib.suppress(InputError):
            arrays = list(archive.read(path, "stage", 1)[1].values())
        if not gather(arrays is not None).all():  # The hosts compute together, or not at all.
            arrays = list(map(np.asarray, compute()))
            if jax.process_index() == 0:
                folder.mkdir(parents=True, exist_ok=True)
                archive.write(path, "stage", 1, {}, {str(n): x for n, x in enumerate(arrays)})
        assert arrays is not None
        return arrays

    return keep


def forget(checkpoints: Path) -> None:
    for path in checkpoints.glob(".finishing-*"):
        if _FOLDER.fullmatch(path.name):
            shutil.rmtree(path)
