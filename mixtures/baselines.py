"""Rivals: gensim's skip-gram on the very tokens that we train on, and senses by k-means."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from embedcore.arrays import unit_rows
from embedcore.corpus import Corpus
from embedcore.provenance import Provenance
from mixtures.entailment import find_kinds, learn_variances
from mixtures.fitting import adjust_means
from mixtures.gaussians import Mixture
from mixtures.model import Model
from mixtures.options import Options
from mixtures.senses.context_encoder import BLANK, rarity_weights, stretches, without_the_word

__all__ = ["WideWindow", "adjusted", "as_model", "fit_skip_gram"]

WINDOW = 10
SUBSAMPLE = 1e-4
_LONGEST_SENTENCE = 10_000  # gensim drops what follows.
_ADJUSTMENTS = Options(whitening=0.375)  # Tuned for skip-gram on MEN and MT-771.
_CLUSTERS, _SAME_SENSE, _MOST_USES, _HALF_WEIGHT_FREQUENCY = 4, 0.5, 1000, 1e-4  # Of WideWindow.


def as_model(words: Sequence[str], vectors: np.ndarray, counts: np.ndarray | None = None) -> Model:
    """One component of variance 1 per word. Without counts, the words' order stands for them."""
    size = len(words)
    if counts is None:
        counts = 10 * size // np.arange(1, size + 1) + np.arange(size)[::-1]
    zeros = np.zeros((size, 1), np.float32)
    return Model(tuple(words), counts, Mixture(zeros, vectors[:, None], zeros[..., None]))


@contextlib.contextmanager
def as_file(corpus: Corpus) -> Iterator[str]:
    """The corpus, a document a line. gensim trains fastest from a file, outside Python."""
    words = np.array(corpus.words, object)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corpus.txt")
        with path.open("w", encoding="utf-8") as file:
            for first, end in zip([0, *corpus.ends[:-1]], corpus.ends, strict=True):
                for start in range(first, end, _LONGEST_SENTENCE):
                    tokens = corpus.tokens[start : min(end, start + _LONGEST_SENTENCE)]
                    file.write(" ".join(words[tokens]) + "\n")
        yield str(path)


def untrained_skip_gram(corpus: Corpus, subsample: float, workers: int, seed: int = 0) -> Any:
    from gensim.models import Word2Vec

    model = Word2Vec(
        vector_size=100, sg=1, window=WINDOW, negative=5, min_count=1,
        sample=subsample, workers=workers, seed=seed,
    )  # fmt: skip
    model.build_vocab_from_freq(dict(zip(corpus.words, corpus.counts.tolist(), strict=True)))
    return model


def train_skip_gram(skip_gram: Any, corpus: Corpus, path: str, epochs: int) -> int:
    """Returns how many words subsampling kept. `path` is from `as_file`."""
    return skip_gram.train(corpus_file=path, total_words=len(corpus.tokens), epochs=epochs)[0]


def fit_skip_gram(corpus: Corpus, workers: int, seed: int = 0) -> Model:
    """100 dimensions, window 10, 5 negatives, subsampling at 1e-4 and 5 epochs."""
    skip_gram = untrained_skip_gram(corpus, SUBSAMPLE, workers, seed)
    with as_file(corpus) as path:
        train_skip_gram(skip_gram, corpus, path, epochs=5)
    model = as_model(corpus.words, skip_gram.wv[list(corpus.words)], corpus.counts)
    return dataclasses.replace(model, tokenizer=corpus.tokenizer)


def adjusted(skip_gram: Model, corpus: Corpus) -> Model:
    """With all of our passes that need no senses: whitening, substitutes, word forms, breadth."""
    means = adjust_means(np.asarray(skip_gram.params.means), corpus, _ADJUSTMENTS)
    kinds = find_kinds(means, corpus, corpus.counts, _ADJUSTMENTS.related)
    params = skip_gram.params._replace(means=means)
    params = learn_variances(params, None, corpus.words, corpus.counts, kinds, _ADJUSTMENTS)
    settings = {name: getattr(_ADJUSTMENTS, name) for name in ("breadth", "variance_spread")}
    return Model(
        words=corpus.words,
        counts=corpus.counts,
        params=params,
        provenance=Provenance(settings=settings),
        tokenizer=corpus.tokenizer,
        kinds=kinds,
    )


class WideWindow:
    """Senses by k-means on a word's uses, each the average of the vectors within 20 words.

    Four clusters are made, and those whose centres have a cosine of 0.5 or more merge.

    Args:
        model: Gives the vectors.
        corpus: Gives the uses.
        words: Those to cluster. It knows no others.
    """

    def __init__(self, model: Model, corpus: Corpus, words: Iterable[str]) -> None:
        self._tokenizer = corpus.tokenizer
        self._rows = {word: row for row, word in enumerate(corpus.words)}
        weights = rarity_weights(corpus.counts, _HALF_WEIGHT_FREQUENCY)
        zeros = np.zeros(model.params.means.shape[-1], np.float32)
        vectors = np.stack([model.vector(w) if w in model else zeros for w in corpus.words])
        self._table = np.vstack([vectors * weights[:, None].astype(np.float32), zeros])

        wanted = sorted({self._row(word) for word in words} - {BLANK})
        positions = np.flatnonzero(np.isin(corpus.tokens, np.array(wanted, int), kind="table"))
        positions = np.random.default_rng(0).permutation(positions)
        owners = corpus.tokens[positions]
        windows = {
            row: stretches(corpus.tokens, corpus.ends, positions[owners == row][:_MOST_USES])
            for row in wanted
        }
        with threadpool_limits(1):  # Threads only wait for each other on so few points.
            self._senses = {row: self._clusters(self._uses(own)) for row, own in windows.items()}

    def __contains__(self, word: Any) -> bool:
        return self._row(word) in self._senses

    def senses(self, word: str) -> dict[int, float]:
        return dict(enumerate(self._senses[self._row(word)][1].tolist()))

    def disambiguate_all(self, uses: Iterable[tuple[str, Any, int | None]]) -> np.ndarray:
        """[uses, 4]: 1 for the sense whose centre is nearest."""
        nearest = []
        for word, context, position in uses:
            ids, at = np.array([*map(self._row, context)]), position or 0
            ids[at] = self._row(word)
            use = self._uses(stretches(ids, np.array([len(ids)]), np.array([at])))[0]
            nearest.append(np.argmax(self._senses[self._row(word)][0] @ use))
        return np.eye(_CLUSTERS)[nearest]

    def _row(self, word: str) -> int:
        return self._rows.get(
            word if word in self._rows else self._tokenizer.normalize(word), BLANK
        )

    def _uses(self, windows: np.ndarray) -> np.ndarray:
        return unit_rows(self._table[without_the_word(windows)].sum(axis=1))

    @staticmethod
    def _clusters(uses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The senses' centres and shares."""
        count = min(_CLUSTERS, len(np.unique(uses, axis=0)))
        labels = KMeans(count, n_init=1, random_state=0).fit_predict(uses)
        while True:
            labels = np.unique(labels, return_inverse=True)[1]
            centres = unit_rows(np.eye(labels.max() + 1, dtype=uses.dtype)[labels].T @ uses)
            cosines = np.triu(centres @ centres.T, 1)
            if cosines.max() < _SAME_SENSE:
                return centres, np.bincount(labels) / len(labels)
            kept, merged = np.unravel_index(cosines.argmax(), cosines.shape)
            labels[labels == merged] = kept
