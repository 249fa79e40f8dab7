import numpy as np
import pytest

from mixtures import Corpus
from mixtures.training import adjust_means


def test_full_whitening_leaves_equal_variances_of_the_same_total():
    rng = np.random.default_rng(0)
    means = 3 + rng.normal(size=(200, 2, 3)) @ np.array([[2, 1, 0], [0, 1, 0], [0, 1, 3.0]])
    whitened = adjust_means._whiten(means, np.arange(200), 0.5).reshape(-1, 3)
    variance = means.reshape(-1, 3).var(0).mean()
    np.testing.assert_allclose(whitened.T @ whitened / 400, variance * np.eye(3), atol=1e-8)


def test_followers_are_counted_within_documents_and_across_pieces(monkeypatch):
    monkeypatch.setattr(adjust_means, "_SEGMENT_TOKENS", 4)
    texts = [text.split() for text in ("a b c a b", "c", "b a", "a a c b")]
    corpus, expected = Corpus.from_texts(texts, 1), np.zeros((3, 3))
    for text in texts:
        for first, second in zip(text, text[2:], strict=False):
            expected[corpus.words.index(first), corpus.words.index(second)] += 1
    np.testing.assert_equal(adjust_means._count_followers(corpus, 2).toarray(), expected)


def test_words_that_fill_one_place_come_together():
    frames = {"a {} barks": ("dog", "pup"), "we {} fast": ("run", "eat")}
    texts = [frame.format(word) for frame, words in frames.items() for word in words]
    corpus = Corpus.from_texts(texts, 1)
    means = np.eye(8, dtype=np.float32)[:, None]
    vectors = dict(
        zip(corpus.words, adjust_means._add_substitutes(means, corpus, 1)[:, 0], strict=True)
    )
    assert vectors["dog"] @ vectors["pup"] > 0.5 > 0.1 > vectors["dog"] @ vectors["run"]
    assert np.linalg.norm(vectors["dog"]) == pytest.approx(1)
