"""A model or someone's vectors, by the path that a user gives."""

from pathlib import Path

import mixtures
from experiments.data.vectors import load_word_vectors
from mixtures.training.start import Start


def open_model(path: str, encoding: str) -> Start:
    """The Model of a workdir or a `model.npz`, or the words and vectors of any other file."""
    file = Path(path).expanduser()
    if file.is_dir() or file.suffix == ".npz":
        return mixtures.load(file / "model.npz" if file.is_dir() else file)
    return load_word_vectors(file, encoding)
