"""Baselines to compare a model with.

- `fit_skip_gram` trains gensim's skip-gram on the very tokens that our model trains on.
- `adjusted` gives skip-gram the default method's steps after training, for a fair comparison.
- `as_model` wraps any word vectors, so that they can be scored and queried as a Model.
- `WideWindow` finds senses by k-means.
"""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from embedcore.arrays import unit_rows
from embedcore.corpus import Corpus
from embedcore.provenance import Provenance
from embedcore.tokenizer import Text
from mixtures.entailment import find_kinds, learn_variances
from mixtures.gaussians import Mixture
from mixtures.model import Model
from mixtures.options import Options
from mixtures.senses.context_encoder import (
    BLANK,
    Windows,
    rarity_weights,
    windows_at,
    without_the_word,
)
from mixtures.training.adjust_means import adjust_means

if TYPE_CHECKING:
    from gensim.models import Word2Vec

__all__ = ["WideWindow", "adjusted", "as_model", "fit_skip_gram"]


# Baselines with one vector a word

WINDOW = 10
_SUBSAMPLE = 1e-4
_LONGEST_SENTENCE = 10_000  # Tokens. gensim drops the rest of a longer line.
_ADJUSTMENTS = Options(whitening=0.375)  # The power was tuned for skip-gram on MEN and MT-771.


def fit_skip_gram(corpus: Corpus, workers: int, seed: int = 0) -> Model:
    """Trains gensim's skip-gram on `corpus`, with `workers` threads.

    It has 100 dimensions, a window of 10, 5 negatives, subsampling at 1e-4 and 5 epochs.
    """
    skip_gram = untrained_skip_gram(corpus, _SUBSAMPLE, workers, seed)
    with as_file(corpus) as path:
        train_skip_gram(skip_gram, corpus, path, epochs=5)
    model = as_model(corpus.words, skip_gram.wv[list(corpus.words)], corpus.counts)
    return dataclasses.replace(model, tokenizer=corpus.tokenizer)


def adjusted(skip_gram: Model, corpus: Corpus) -> Model:
    """Returns a model of word vectors after all of our finishing steps that need no senses.

    Those are the options `whitening`, `substitutes`, `word_forms` and `breadth`.
    """
    means = adjust_means(np.asarray(skip_gram.params.means), corpus, _ADJUSTMENTS)
    kinds = find_kinds(means, corpus, corpus.counts)
    params = learn_variances(
        skip_gram.params._replace(means=means),
        sizes=None,
        words=corpus.words,
        counts=corpus.counts,
        kinds=kinds,
    )
    return Model(
        words=corpus.words,
        counts=corpus.counts,
        params=params,
        provenance=Provenance(settings={"breadth": True}),  # `entails` reads this.
        tokenizer=corpus.tokenizer,
        kinds=kinds,
    )


def as_model(words: Sequence[str], vectors: np.ndarray, counts: np.ndarray | None = None) -> Model:
    """Wraps word vectors as a Model, in which each word has one component of variance 1.

    Without `counts`, the words are taken to be in order, the commonest first.
    """
    word_count = len(words)
    if counts is None:
        # Zipf's law gives the counts, and the second term keeps any two from being equal.
        ranks = np.arange(1, word_count + 1)
        counts = 10 * word_count // ranks + (word_count - ranks)
    params = Mixture(
        logits=np.zeros((word_count, 1), np.float32),
        means=vectors[:, None],
        log_variances=np.zeros((word_count, 1, 1), np.float32),
    )
    return Model(tuple(words), counts, params)


def untrained_skip_gram(
    corpus: Corpus, subsample: float, workers: int, seed: int = 0
) -> "Word2Vec":
    """Returns a skip-gram model that has the corpus's vocabulary and counts."""
    from gensim.models import Word2Vec  # It is slow to import, and may not be installed.

    skip_gram = Word2Vec(
        vector_size=100,
        sg=1,
        window=WINDOW,
        negative=5,
        min_count=1,
        sample=subsample,
        workers=workers,
        seed=seed,
    )
    skip_gram.build_vocab_from_freq(dict(zip(corpus.words, corpus.counts.tolist(), strict=True)))
    return skip_gram


def train_skip_gram(skip_gram: "Word2Vec", corpus: Corpus, path: str, epochs: int) -> int:
    """Trains on the file from `as_file(corpus)`, and returns how many words subsampling kept."""
    kept_words, _ = skip_gram.train(corpus_file=path, total_words=len(corpus.tokens), epochs=epochs)
    return kept_words


@contextlib.contextmanager
def as_file(corpus: Corpus) -> Iterator[str]:
    """Writes the corpus to a temporary file, with a document on each line, and yields its path.

    gensim trains fastest from a file, which it reads outside Python.
    """
    words = np.array(corpus.words, object)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corpus.txt")
        with path.open("w", encoding="utf-8") as file:
            for document_start, document_end in itertools.pairwise([0, *corpus.ends]):
                for start in range(document_start, document_end, _LONGEST_SENTENCE):
                    end = min(document_end, start + _LONGEST_SENTENCE)
                    file.write(" ".join(words[corpus.tokens[start:end]]) + "\n")
        yield str(path)


# Senses by k-means

_CLUSTERS = 4
_SAME_SENSE_COSINE = 0.5
_MOST_USES = 1000  # The most uses of one word that are clustered.
_HALF_WEIGHT_FREQUENCY = 1e-4  # A context word of this frequency counts half as much as a rare one.


class _Clusters(NamedTuple):
    """The senses of one word."""

    centres: np.ndarray  # [senses, D], each of length 1.
    shares: np.ndarray  # [senses]


class WideWindow:
    """Finds senses by k-means on a word's uses, each the average of the vectors within 20 words.

    Four clusters are made, and those whose centres have a cosine of 0.5 or more merge.

    Args:
        model: It gives the word vectors.
        corpus: It gives the uses.
        words: The words to cluster. The baseline knows no others.
    """

    def __init__(self, model: Model, corpus: Corpus, words: Iterable[str]) -> None:
        self._tokenizer = corpus.tokenizer
        self._rows = {word: row for row, word in enumerate(corpus.words)}
        self._context_vectors = _weighted_vectors(model, corpus)

        target_rows = sorted({self._row(word) for word in words} - {BLANK})
        is_target = np.isin(corpus.tokens, np.array(target_rows, int), kind="table")
        positions = np.random.default_rng(0).permutation(np.flatnonzero(is_target))
        position_rows = corpus.tokens[positions]
        self._clusters: dict[int, _Clusters] = {}
        with threadpool_limits(1):  # Threads only wait for each other on so few points.
            for row in target_rows:
                sample = positions[position_rows == row][:_MOST_USES]
                windows = windows_at(corpus.tokens, corpus.ends, sample)
                self._clusters[row] = _cluster(self._use_vectors(windows))

    def __contains__(self, word: object) -> bool:
        return self._row(str(word)) in self._clusters

    def senses(self, word: str) -> dict[int, float]:
        """Returns the word's senses and their shares of its uses."""
        return dict(enumerate(self._clusters[self._row(word)].shares.tolist()))

    def disambiguate_all(self, uses: Iterable[tuple[str, Text, int | None]]) -> np.ndarray:
        """Returns [uses, 4], with 1 for the nearest sense of each (word, tokens, position)."""
        nearest_senses = []
        for word, tokens, position in uses:
            row = self._row(word)
            word_position = 0 if position is None else position
            token_rows = np.array([self._row(token) for token in tokens])
            token_rows[word_position] = row
            windows = windows_at(token_rows, np.array([len(token_rows)]), np.array([word_position]))
            (use_vector,) = self._use_vectors(windows)
            nearest_senses.append(np.argmax(self._clusters[row].centres @ use_vector))
        return np.eye(_CLUSTERS)[nearest_senses]

    def _row(self, word: str) -> int:
        """Returns the word's row in the corpus, or BLANK if the corpus lacks it."""
        if word in self._rows:
            return self._rows[word]
        return self._rows.get(self._tokenizer.normalize(word), BLANK)

    def _use_vectors(self, windows: Windows) -> np.ndarray:
        return unit_rows(self._context_vectors[without_the_word(windows)].sum(axis=1))


def _weighted_vectors(model: Model, corpus: Corpus) -> np.ndarray:
    """Returns each corpus word's vector, weighted for rarity, and a last row of zeros for BLANK."""
    zeros = np.zeros(model.params.means.shape[-1], np.float32)
    vectors = np.stack([model.vector(word) if word in model else zeros for word in corpus.words])
    weights = rarity_weights(corpus.counts, _HALF_WEIGHT_FREQUENCY).astype(np.float32)
    return np.vstack([vectors * weights[:, None], zeros])


def _cluster(use_vectors: np.ndarray) -> _Clusters:
    """Runs k-means, and then merges the closest two clusters until all are apart."""
    cluster_count = min(_CLUSTERS, len(np.unique(use_vectors, axis=0)))
    labels = KMeans(cluster_count, n_init=1, random_state=0).fit_predict(use_vectors)
    while True:
        _, labels = np.unique(labels, return_inverse=True)  # Numbers them from 0, with no gaps.
        one_hot = np.eye(labels.max() + 1, dtype=use_vectors.dtype)[labels]  # [uses, clusters]
        centres = unit_rows(one_hot.T @ use_vectors)
        cosines = np.triu(centres @ centres.T, 1)
        if cosines.max() < _SAME_SENSE_COSINE:
            return _Clusters(centres, shares=np.bincount(labels) / len(labels))
        kept, absorbed = np.unravel_index(cosines.argmax(), cosines.shape)
        labels[labels == absorbed] = kept
