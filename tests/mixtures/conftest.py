from pathlib import Path

import jax
import numpy as np
import pytest

from mixtures import Corpus, Mixture, Options, fit, init, load, train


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
def split_model(topics, small):
    return fit(jax.random.key(0), topics, small)


@pytest.fixture(scope="session")
def trained(topics, small):
    """The state that `split_model` was finished from."""
    *_, (state, _) = train(init(jax.random.key(0), topics, small), topics, small)
    return jax.device_get(state)


@pytest.fixture(scope="session")
def format_1_model():
    """Four words, each with two trained components in three dimensions."""
    return load(Path(__file__).with_name("model_v1.npz"))
