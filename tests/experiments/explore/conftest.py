"""Two stored models that need no training, and a way to run a command on them."""

import json
from pathlib import Path

import numpy as np
import pytest

import facets
import mixtures
from experiments import explore


@pytest.fixture
def ask(capsys):
    """Runs a command in this process, and returns the JSON that it prints."""

    def run(*arguments):
        capsys.readouterr()
        explore.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="session")
def shop(awkward_names):
    """Two facets over entities with awkward names. The last entity, "Blank", has no known word."""
    stored = facets.load(Path(__file__).parents[2] / "facets/model_v1.npz")
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(stored.words, 6)) for _ in awkward_names]
    return stored.add([*texts, "unheardof"], [*awkward_names, "Blank"]).remove(stored.entities)


@pytest.fixture(scope="session")
def shop_folder(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shop.save(folder / "model.npz")
    return folder


@pytest.fixture(scope="session")
def senses():
    """The word "rock" has a light music sense and a heavy stone sense. Other words have one."""
    words = ("rock", "music0", "music1", "music2", "stone0", "stone1", "stone2")
    topics = np.array([[0, 1]] + [[0, 0]] * 3 + [[1, 1]] * 3)  # [words, components]
    offsets = np.random.default_rng(0).normal(scale=0.3, size=(len(words), 1, 4))
    params = mixtures.Mixture(
        logits=np.tile(np.float32([0, 0.8]), (len(words), 1)),
        means=np.float32(2 * np.eye(4)[topics] + offsets),
        log_variances=np.full((len(words), 2, 4), -2, np.float32),
    )
    return mixtures.Model(words, np.arange(len(words), 0, -1) * 50, params)


@pytest.fixture(scope="session")
def senses_file(senses, tmp_path_factory):
    path = tmp_path_factory.mktemp("senses") / "senses.npz"
    senses.save(path)
    return path
