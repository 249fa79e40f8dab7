"""gensim's skip-gram on the very tokens that we train on, and plain vectors as a Model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mixtures import Corpus, Mixture, Model

WINDOW = 10
_LONGEST_SENTENCE = 10_000  # gensim drops what follows.


def as_model(words: Sequence[str], vectors: np.ndarray, counts: np.ndarray | None = None) -> Model:
    """One component of variance 1 per word. Without counts, the words' order stands for them."""
    size = len(words)
    if counts is None:
        counts = 10 * size // np.arange(1, size + 1) + np.arange(size)[::-1]
    zeros = np.zeros((size, 1), np.float32)
    return Model(tuple(words), counts, Mixture(zeros, vectors[:, None], zeros[..., None]))


class Sentences:
    """The corpus as gensim reads it, any number of times."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._words = corpus, np.array(corpus.words, object)

    def __iter__(self) -> Iterator[list[str]]:
        ends = self._corpus.ends
        for first, end in zip([0, *ends[:-1]], ends, strict=True):
            for start in range(first, end, _LONGEST_SENTENCE):
                stop = min(end, start + _LONGEST_SENTENCE)
                yield self._words[self._corpus.tokens[start:stop]].tolist()


def untrained_skip_gram(corpus: Corpus, subsample: float, workers: int, seed: int = 0) -> Any:
    from gensim.models import Word2Vec

    model = Word2Vec(
        vector_size=100, sg=1, window=WINDOW, negative=5, min_count=1,
        sample=subsample, workers=workers, seed=seed,
    )  # fmt: skip
    model.build_vocab_from_freq(dict(zip(corpus.words, corpus.counts.tolist(), strict=True)))
    return model


def from_gensim(skip_gram: Any, corpus: Corpus) -> Model:
    return as_model(corpus.words, skip_gram.wv[list(corpus.words)], corpus.counts)


def fit_skip_gram(corpus: Corpus, workers: int, seed: int = 0, epochs: int = 5) -> Model:
    """100 dimensions, window 10, 5 negatives and subsampling at 1e-4."""
    skip_gram = untrained_skip_gram(corpus, 1e-4, workers, seed)
    skip_gram.train(Sentences(corpus), total_words=len(corpus.tokens), epochs=epochs)
    return from_gensim(skip_gram, corpus)
