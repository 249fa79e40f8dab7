"""Facets that are found with no seeds or labels."""

import dataclasses

import jax
import numpy as np
import pytest

import facets
from facets.counts import document_frequency, inverse_frequency, make_targets
from facets.evaluation import best_pair, make_triples, switch_accuracy
from facets.training import discovery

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


def test_a_word_with_no_vector_names_no_facet(planted, options):
    # These words are the commonest of their classes, so they would otherwise make the names.
    texts = [
        f"{text} colour{colour}code place{place}code"
        for text, colour, place in zip(planted.texts, *planted.labels.values(), strict=True)
    ]
    vectors = planted.data.words, planted.data.word_vectors
    model = facets.fit(KEY, facets.Data.from_texts(texts, word_vectors=vectors), options)
    assert "colour0code" in model.words and "code" not in "".join(model.facet_names)
    assert sorted(name[:5] for name in model.facet_names) == ["colou", "place"]


def test_one_search_finds_what_many_weak_words_mark_and_what_single_words_name(options):
    rng = np.random.default_rng(0)
    roles, colours = rng.integers(3, size=900), rng.integers(6, size=900)
    # A role only makes 40 of 120 words likelier, and their vectors say nothing.
    odds = np.where(np.arange(120) % 3 == roles[:, None], 8, 1)
    counts = np.hstack([rng.poisson(0.03 * odds), 3 * np.eye(6)[colours]])
    words = [f"word{number}" for number in range(120)] + [f"colour{number}" for number in range(6)]
    vectors = rng.normal(size=(126, 8))
    vectors[120:, 0] += 8
    data = facets.Data.from_counts(counts, words=words, word_vectors=(words, vectors))
    model = facets.fit(KEY, data, options)
    spaces, triples = [model.facet(0), model.facet(1)], make_triples(roles, colours, draws=500)
    role, colour = best_pair(spaces, triples)
    assert switch_accuracy(spaces[role], spaces[colour], triples) > 0.95
    assert model.facet_names[colour].startswith("colour")


def test_the_objective_is_its_formula_and_prefers_an_independent_facet(planted, options):
    data, batch = planted.data, facets.prepare(planted.data, options)
    search = discovery.Search(
        batch.targets, None, batch.described, None, batch.word_totals, batch.frequency, options
    )
    colours, places = (np.eye(5)[classes] for classes in planted.labels.values())
    coarse_colours = np.eye(5)[planted.labels["colour"] % 3]
    no_rivals = search.as_rivals(np.zeros((301, 1, 5)))
    first, _ = search.locate(coarse_colours[:, None], no_rivals)
    rivals = search.as_rivals(first.positions)
    candidates, _ = search.locate(np.stack([colours, places], axis=1), rivals)
    finer, independent = search.gains(candidates, first)
    assert independent > 3 * finer

    targets = make_targets(data.counts, "tfidf", inverse_frequency(data.counts)).astype(float)
    earlier, later = (
        np.sum((targets.T @ np.array(positions)) ** 2, axis=1) / np.array(batch.word_totals) ** 2
        for positions in (first.positions[:, 0], candidates.positions[:, 1])
    )
    expected = document_frequency(data.counts) @ np.maximum(later - options.word_cost - earlier, 0)
    assert independent == pytest.approx(expected, rel=1e-3)


def test_facets_of_fewer_dimensions_than_a_clustering_has_are_discovered(planted):
    model = facets.fit(KEY, planted.data, facets.Options(experts=3, total_dim=6))
    assert model.vectors.shape == (301, 6) and model.vectors[:300].any(axis=1).all()
    assert max(planted.purity(model, facet, "colour") for facet in range(3)) > 0.5
