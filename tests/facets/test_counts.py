"""Counts, word vectors from word order, and the entities' own vectors."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import facets
from embedcore.errors import InputError
from facets import counts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, -1]],), "row 0, column 1"),
        (([[0, 0], [np.inf, 1]],), "row 1, column 0"),
        (([[0, 0]],), "no words"),
        (([1, 2],), "matrix"),
        (([[1], [2]], ["a", "a"]), "named 'a'"),
        (([[1], [2]], ["a"]), "1 names of entities for 2 rows"),
    ],
)
def test_bad_counts_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        facets.Data.from_counts(*arguments)


def test_word_order_puts_the_values_of_a_facet_together():
    texts = [f"a {c} {k} for you" for c in ("red", "blue", "green") for k in ("hat", "shoe", "bag")]
    data = facets.Data.from_texts(texts)
    red, blue, hat = (data.contexts[data.words.index(word)] for word in ("red", "blue", "hat"))
    assert red @ blue > 0.99 and abs(red @ hat) < 0.01 and not data.coverage


def test_a_sample_of_texts_is_evenly_spaced_and_of_bounded_size(monkeypatch):
    monkeypatch.setattr(counts, "_SAMPLE_CHARACTERS", 100)
    sample, numbers = [], [f"{n:03}" for n in range(200)]
    assert list(counts.sample_while_reading(numbers, sample)) == numbers and sample == numbers[::8]


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1, 2], [3]], "all of one length"),
        ([["a"], ["b"]], "rows of numbers"),
        ([1, 2], "a matrix"),
        ([[1], [np.nan]], "finite"),
        ([[1], [1e300]], "finite"),
        ([[1], [2], [3]], "3 (vectors|rows)"),
    ],
)
def test_bad_vectors_are_refused(of_vectors, vectors, message):
    for use in (
        lambda: facets.Data.from_texts(["red", "red"], vectors=vectors),
        lambda: facets.Data.from_vectors(vectors, ["a", "b"]),
    ):
        with pytest.raises(InputError, match=message):
            use()
    with pytest.raises(InputError):
        of_vectors.add(None, ["a", "b"], vectors=vectors)


@pytest.mark.parametrize("kind", ["log", "tfidf"])
def test_targets(kind):
    dense = np.random.default_rng(0).choice([0, 0, 1, 3, 40, 250], (6, 7)).astype(np.float32)
    matrix = sparse.csr_array(dense)
    expected = np.log1p(dense) * TfidfTransformer().fit(dense).idf_ ** 2
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    if kind == "log":
        expected = np.log(np.maximum(dense, 1))
    targets = counts.make_targets(matrix, kind, counts.inverse_frequency(matrix))
    np.testing.assert_allclose(targets.toarray(), expected, rtol=1e-5)
    assert targets.nnz == matrix.nnz
