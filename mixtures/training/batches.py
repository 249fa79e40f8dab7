"""From a corpus to batches: subsampling, runs of tokens, window sizes and negatives.

This runs on the host, a chunk ahead of the device. A chunk follows from the key and its number
alone, so a resumed run sees the batches that an uninterrupted one would.
"""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from embedcore.corpus import Corpus
from mixtures.options import Options

RUN = 32  # Words that a run trains. It also holds a window of context on either side.
NO_DOCUMENT = -1
ACCELERATOR_BATCH = 16_384  # Words a step, and the most at which quality has been scored.

_BLOCK = 4096  # Consecutive tokens that are read together. No window leaves its block.
_CHUNK = 2**20  # Tokens, before subsampling, between two chances to checkpoint.


class Batch(NamedTuple):
    """Runs of consecutive tokens. Positions `window` to `window + RUN` are the words trained."""

    tokens: Int[Any, "runs RUN+2*window"]
    documents: Int[Any, "runs RUN+2*window"]  # NO_DOCUMENT marks padding.
    reach: Int[Any, "runs RUN"]  # How far each word's window extends.
    negatives: Int[Any, "runs negatives"]


def keep_probabilities(counts: np.ndarray, threshold: float) -> np.ndarray:
    """√(t/f) + t/f for a word of frequency f, at most 1. A threshold of 0 keeps everything."""
    if threshold == 0:
        return np.ones(len(counts))
    ratio = threshold * counts.sum() / np.maximum(counts, 1)
    return np.minimum(1, np.sqrt(ratio) + ratio)


def subsampling_threshold(counts: np.ndarray, threshold: float, least_kept: float) -> float:
    """In a small vocabulary every word is frequent, and the usual threshold would keep nothing."""
    while keep_probabilities(counts, threshold) @ counts < least_kept * counts.sum():
        threshold *= 2
    return threshold


def noise_probabilities(counts: np.ndarray, exponent: float) -> np.ndarray:
    weights = counts.astype(np.float64) ** exponent
    return weights / weights.sum()


def chunks_per_epoch(corpus: Corpus) -> int:
    return math.ceil(len(corpus.tokens) / _CHUNK)


def negatives_per_run(options: Options) -> int:
    """For "max_margin", a run as long as that of the tokens: one for each context's place."""
    return RUN + 2 * options.window if options.loss == "max_margin" else options.negatives


def words_per_epoch(corpus: Corpus, options: Options) -> float:
    threshold = subsampling_threshold(corpus.counts, options.subsample, options.least_kept)
    return float(keep_probabilities(corpus.counts, threshold) @ corpus.counts)


def batch_words(corpus: Corpus, options: Options) -> int:
    """By default, what keeps a CPU in its cache or an accelerator busy, and leaves enough steps."""
    if options.batch_words:
        return options.batch_words
    most = 2 ** int(math.log2(words_per_epoch(corpus, options) / 200))
    return int(np.clip(most, 128, 512 if jax.default_backend() == "cpu" else ACCELERATOR_BATCH))


class Sampler:
    """Cuts each epoch into chunks, and each chunk into the same number of batches."""

    def __init__(self, key: np.ndarray, corpus: Corpus, options: Options) -> None:
        self._key, self._corpus, self._options = key.tolist(), corpus, options
        threshold = subsampling_threshold(corpus.counts, options.subsample, options.least_kept)
        self._keep = keep_probabilities(corpus.counts, threshold).astype(np.float32)
        self._noise = noise_probabilities(corpus.counts, options.noise_exponent)
        self._chunks = chunks_per_epoch(corpus)
        kept = words_per_epoch(corpus, options) / self._chunks
        self.runs = math.ceil(batch_words(corpus, options) / RUN)
        # With this much room, a chunk that overflows and loses a few runs is rare.
        self.steps = math.ceil((1.02 * kept + 3 * math.sqrt(kept)) / (RUN * self.runs))

    def chunk(self, number: int) -> Batch:
        """The batches of one chunk, stacked on a leading axis."""
        options, rng = self._options, np.random.default_rng([*self._key, 0, number])
        runs, window = self.steps * self.runs, options.window
        tokens, documents = self._subsampled(number, rng)

        starts = np.arange(max(runs, math.ceil(len(tokens) / RUN))) * RUN
        padding = (window, len(starts) * RUN + window - len(tokens))
        starts = rng.permutation(starts)[:runs]

        def cut(stream: np.ndarray, fill: int) -> np.ndarray:
            padded = np.pad(stream, padding, constant_values=fill)
            return np.lib.stride_tricks.sliding_window_view(padded, RUN + 2 * window)[starts]

        shortest = 1 if options.window_shape == "dynamic" else window
        batch = (
            cut(tokens, 0),
            cut(documents, NO_DOCUMENT),
            rng.integers(shortest, window + 1, (runs, RUN), np.int32),
            self._negatives(rng, runs),
        )
        return Batch(*(field.reshape(self.steps, self.runs, -1) for field in batch))

    def _subsampled(self, number: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The kept tokens of a chunk, and numbers that change at each document's or block's end."""
        corpus, (epoch, part) = self._corpus, divmod(number, self._chunks)
        shuffler = np.random.default_rng([*self._key, 1, epoch])
        # The blocks' edges move each epoch, so that no pair is always cut apart.
        starts = np.arange(-shuffler.integers(_BLOCK), len(corpus.tokens), _BLOCK)
        starts = np.sort(shuffler.permutation(starts)[part :: self._chunks])
        positions = (starts[:, None] + np.arange(_BLOCK)).ravel()
        positions = positions[slice(*positions.searchsorted([0, len(corpus.tokens)]))]
        tokens = np.asarray(corpus.tokens[positions], np.int32)
        kept = np.flatnonzero(rng.random(len(tokens), np.float32) < self._keep[tokens])
        # Only the ends inside these blocks are looked at, however many the corpus has.
        spans = zip(*corpus.ends.searchsorted([starts, starts + _BLOCK]), strict=True)
        edges = np.concatenate([starts, *(corpus.ends[first:last] for first, last in spans)])
        opens = np.zeros(len(kept) + 1, np.int32)
        opens[positions[kept].searchsorted(edges)] = 1
        return tokens[kept], np.cumsum(opens[:-1], dtype=np.int32)

    def _negatives(self, rng: np.random.Generator, runs: int) -> np.ndarray:
        draws = rng.multinomial(runs * negatives_per_run(self._options), self._noise)
        return rng.permutation(np.repeat(np.arange(len(draws), dtype=np.int32), draws))
