"""A model or someone's vectors, by the path that a user gives."""

from pathlib import Path

import mixtures
from embedcore.errors import require
from experiments.data.vectors import load_word_vectors
from experiments.runs.models import load_model
from mixtures.training.start import Start


def open_model(path: str, encoding: str) -> Start:
    """The Model of a workdir or a `model.npz`, or the words and vectors of any other file."""
    file = Path(path).expanduser()
    if file.is_dir() or file.suffix == ".npz":
        model = load_model(file)
        require(isinstance(model, mixtures.Model), f"{path} is a model of facets, not of senses.")
        return model
    return load_word_vectors(file, encoding)
