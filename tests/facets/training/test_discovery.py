"""Facets that are found with no seeds or labels."""

import dataclasses

import jax
import numpy as np

import facets

KEY = jax.random.key(0)


def test_planted_facets_are_discovered(planted, model):
    is_colour = np.char.startswith(model.words, "colour")
    colour = int(model.gate[:, is_colour].mean(axis=1).argmax())
    np.testing.assert_array_equal(model.gate.argmax(axis=0) == colour, is_colour)
    for facet, own, other in [(colour, "colour", "place"), (1 - colour, "place", "colour")]:
        assert model.facet_names[facet].startswith(own)
        assert planted.purity(model, facet, own) > 0.98
        assert planted.purity(model, facet, other) < 0.6


def test_a_discovered_facet_takes_what_a_seeded_one_leaves(planted, options):
    seeds = {"where": ["PLACE0w1", "place1w1", "place2w1"]}
    model = facets.fit(KEY, planted.data, dataclasses.replace(options, seeds=seeds))
    assert model.facet_names[0] == "where" and model.facet_names[1].startswith("colour")
    assert np.mean((model.gate[0] > 0.5) == np.char.startswith(model.words, "place")) > 0.95
    assert planted.purity(model, "where", "place") > 0.98
    assert planted.purity(model, 1, "colour") > 0.98


def test_initials_and_scraps_name_no_discovered_facet(planted, options):
    # They have the vectors of one family, and every entity has one, as a true facet would.
    letters, rng = ["j", "ve", "m", "ll", "d", "w", "k", "x"], np.random.default_rng(0)
    texts = [f"{text} {rng.choice(letters)}" for text in planted.texts]
    vectors = np.vstack([planted.data.word_vectors, rng.normal(size=(8, 8)) + 9 * np.eye(8)[1]])
    data = facets.Data.from_texts(texts, word_vectors=([*planted.data.words, *letters], vectors))
    model = facets.fit(KEY, data, options)
    assert sorted(name[:5] for name in model.facet_names) == ["colou", "place"]
