"""Entities with two planted facets. Each distinct fit is a compilation, so tests share these."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest

import facets
from facets.evaluation import make_triples, switch_accuracy

CLASSES, WORDS_OF_A_CLASS = 5, 12


class Planted(NamedTuple):
    texts: list[str]
    labels: dict[str, np.ndarray]
    data: facets.Data

    def switch(self, model):
        triples = make_triples(*(classes[:300] for classes in self.labels.values()), draws=500)
        return switch_accuracy(model.facet("colour"), model.facet("place"), triples)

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
def model(planted, options):
    return facets.fit(jax.random.key(0), planted.data, options)


@pytest.fixture(scope="session")
def seeded_options():
    seeds = {facet: [f"{facet}{n}w1" for n in range(CLASSES)] for facet in ("colour", "place")}
    return facets.Options(2, 10, seeds)


@pytest.fixture(scope="session")
def seeded(planted, seeded_options):
    return facets.fit(jax.random.key(0), planted.data, seeded_options)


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
    facets.fit(jax.random.key(0), planted.data, seeded_options, given=given).save(path)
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
    return facets.fit(jax.random.key(0), data, options, taught=planted.taught(60))


@pytest.fixture(scope="session")
def of_format_1():
    return facets.load(Path(__file__).with_name("model_v1.npz"))
