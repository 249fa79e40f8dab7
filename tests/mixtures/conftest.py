import functools
from pathlib import Path

import jax
import numpy as np
import pytest

from embedcore.device_arrays import device_mesh
from embedcore.progress import keep_nothing
from mixtures import Corpus, Mixture, Options, finish, init, load, train
from mixtures.training import step


@pytest.fixture
def random_mixture():
    rng = np.random.default_rng(0)

    def draw(components, dim, covariance="diagonal", words=()):
        shape, variances = (*words, components), dim if covariance == "diagonal" else 1
        fields = (
            rng.normal(size=shape),
            rng.normal(0, 0.6, (*shape, dim)),
            rng.uniform(-1, 0.5, (*shape, variances)),
        )
        return Mixture(*(field.astype(np.float32) for field in fields))

    return draw


@pytest.fixture(scope="session")
def topics():
    """Documents on one of four topics each. "rock" is in those on music and on stone."""
    rng = np.random.default_rng(0)
    names = ["music", "stone", "food", "sport"]
    words = [[f"{name}{number}" for number in range(12)] for name in names]
    words[0].append("rock")
    words[1].append("rock")
    return Corpus.from_texts(" ".join(rng.choice(words[row % 4], 25)) for row in range(600))


@pytest.fixture(scope="session")
def small():
    return Options(dim=8, window=4, subsample=0.0, epochs=6, batch_words=160)


@pytest.fixture(scope="session")
def training(topics, small):
    """The last state of training on `topics`, and each chunk's loss."""
    losses = []
    for state, progress in train(init(jax.random.key(0), topics, small), topics, small):  # noqa: B007
        losses.append(progress.loss)
    return jax.device_get(state), losses


@pytest.fixture(scope="session")
def trained(training):
    """The state that `split_model` was finished from."""
    state, _ = training
    return state


@pytest.fixture(scope="session")
def finishing(training, topics, small):
    """The finished model, and the arrays of each stage of `finish`, by name."""
    stages = {}

    def keep(name, compute):
        stages[name] = keep_nothing(name, compute)
        return stages[name]

    state, losses = training
    return finish(state, topics, small, losses=losses, keep=keep), stages


@pytest.fixture(scope="session")
def split_model(finishing):
    model, _ = finishing
    return model


@pytest.fixture(scope="session")
def finish_again(finishing, trained, topics):
    """`finish(trained, topics, ...)`, without training the context encoder's network again."""
    _, stages = finishing

    def keep(name, compute):
        return stages[name] if name.startswith("network") else keep_nothing(name, compute)

    return functools.partial(finish, trained, topics, keep=keep)


@pytest.fixture
def train_on_one_device(monkeypatch):
    """Several CPU devices are slow, since they wait for each other at every step."""
    monkeypatch.setattr(step, "device_mesh", lambda: device_mesh(1))


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))


@pytest.fixture(scope="session")
def format_1_model():
    """Four words, each with two trained components in three dimensions."""
    return load(Path(__file__).with_name("model_v1.npz"))
