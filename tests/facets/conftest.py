"""Entities with two planted facets. Each distinct fit is a compilation, so tests share these."""

from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import pytest

import facets
from embedcore.device_arrays import device_mesh
from facets import fitting
from facets.evaluation import make_triples, switch_accuracy

CLASSES, WORDS_OF_A_CLASS = 5, 12


def pytest_collection_modifyitems(items):
    """Runs the tests that edit equations last, because an edit makes JAX drop all it compiled."""
    edits = Path(__file__).with_name("test_digests.py")
    items.sort(key=lambda item: item.path == edits)


def one_device():
    """Trains on one device by default, since four CPU devices each repeat most of the work."""
    return mock.patch.object(fitting, "device_mesh", lambda: device_mesh(1))


@pytest.fixture(scope="module", autouse=True)
def train_on_one_device():
    with one_device():
        yield


@one_device()
def fit(data, options, **keywords):
    return facets.fit(jax.random.key(0), data, options, **keywords)


@pytest.fixture(scope="session")
def train():
    """A function that trains from a random state, and returns the state after each epoch."""

    @one_device()
    def states_of(data, options):
        state = facets.init(jax.random.key(0), data, options)
        return [state for state, _ in facets.train(state, data, options)]

    return states_of


class Planted(NamedTuple):
    texts: list[str]
    labels: dict[str, np.ndarray]
    data: facets.Data

    def switch(self, model):
        triples = make_triples(*(classes[:300] for classes in self.labels.values()), draws=500)
        return switch_accuracy(model.facet("colour"), model.facet("place"), triples)

    def purity(self, model, facet, attribute):
        """Returns the share of the entities' ten neighbours in `facet` that have their class."""
        classes = self.labels[attribute]
        return np.mean(classes[model.neighbours(facet).indices[:300]] == classes[:300, None])

    @staticmethod
    def rows(ranking):
        """Returns the rows of a ranking's entities, which are named "e0", "e1" and so on."""
        return [int(name[1:]) for name, _ in ranking]

    def taught(self, rows=30):
        return {
            facet: {f"e{row}": classes[row] for row in range(rows)}
            for facet, classes in self.labels.items()
        }


@pytest.fixture(scope="session")
def planted():
    """301 entities, each of one colour and one place. The last has no known word."""
    rng = np.random.default_rng(0)
    labels = {facet: rng.integers(CLASSES, size=301) for facet in ("colour", "place")}
    texts = [
        " ".join(
            f"{facet}{classes[row]}w{word}"
            for facet, classes in labels.items()
            for word in rng.integers(WORDS_OF_A_CLASS, size=10)
        )
        for row in range(300)
    ]
    words = sorted({word for text in texts for word in text.split()})
    # The vectors tell colours from places, and say nothing of the classes.
    vectors = rng.normal(size=(len(words), 8))
    vectors[:, 0] += [4 if word.startswith("colour") else -4 for word in words]
    texts.append("unheardof")
    names = [f"e{row}" for row in range(301)]
    data = facets.Data.from_texts(texts, names, word_vectors=(words[1:], vectors[1:]))
    return Planted(texts, labels, data)


@pytest.fixture(scope="session")
def options():
    return facets.Options(experts=2, total_dim=10)


@pytest.fixture(scope="session")
def states(train, planted, options):
    """The state after each epoch of a fit that discovers both facets."""
    return train(planted.data, options)


@pytest.fixture(scope="session")
def model(planted, options, states):
    return facets.finish(states[-1], planted.data, options)


@pytest.fixture(scope="session")
def paper_options():
    return facets.Options.paper(
        experts=2,
        total_dim=10,
        gate_hidden=8,
        rounds=3,
        start_epochs=3,
        expert_epochs=3,
        batch_size=100,
    )


@pytest.fixture(scope="session")
def paper_states(train, planted, paper_options):
    return train(planted.data, paper_options)


@pytest.fixture(scope="session")
def notebook_options():
    return facets.Options.notebook(experts=2, total_dim=6, gate_hidden=8, rounds=3)


@pytest.fixture(scope="session")
def notebook_states(train, planted, notebook_options):
    return train(planted.data, notebook_options)


@pytest.fixture(scope="session")
def seeded_options():
    seeds = {facet: [f"{facet}{n}w1" for n in range(CLASSES)] for facet in ("colour", "place")}
    return facets.Options(2, 10, seeds)


@pytest.fixture(scope="session")
def seeded(planted, seeded_options):
    return fit(planted.data, seeded_options)


@pytest.fixture(scope="session")
def named(model):
    """The model of discovered facets, with each named for what it found."""
    colour = int(model.gate[:, model.words.index("colour1w1")].argmax())
    return model.rename({colour: "colour", 1 - colour: "place"})


@pytest.fixture(scope="session")
def prices(planted):
    """Every entity but the first has a price."""
    amounts = np.random.default_rng(0).lognormal(3, 1, 300)
    return dict(zip(planted.data.entities[1:], amounts, strict=True))


@pytest.fixture(scope="session")
def brands(planted):
    return {name: "abc"[row % 3] for row, name in enumerate(planted.data.entities)}


@pytest.fixture(scope="session")
def shop(planted, seeded_options, prices, brands, tmp_path_factory):
    """The seeded model with two given facets, after it has been saved and loaded."""
    path = tmp_path_factory.mktemp("shop") / "m.npz"
    given = {"price": prices, "brand": brands}
    fit(planted.data, seeded_options, given=given).save(path)
    return facets.load(path)


@pytest.fixture(scope="session")
def embeddings(planted):
    """Each entity's two classes, mixed into 24 noisy numbers."""
    rng = np.random.default_rng(1)
    one_hot = np.hstack([np.eye(CLASSES)[classes] for classes in planted.labels.values()])
    return one_hot @ rng.normal(size=(10, 24)) + rng.normal(2, 1, (301, 24))


@pytest.fixture(scope="session")
def of_vectors(planted, options, embeddings):
    """A model that was taught from the embeddings alone."""
    data = facets.Data.from_vectors(embeddings, planted.data.entities)
    return fit(data, options, taught=planted.taught(60))


@pytest.fixture(scope="session")
def of_format_1():
    return facets.load(Path(__file__).with_name("model_v1.npz"))
