"""Cuts a corpus into batches, with subsampling, window sizes and negatives. Begin with `Sampler`.

- A *run* is 32 consecutive words, with a window of context on either side.
- A *batch* is the runs of one training step.
- A *chunk* is the batches made from about a million tokens. It is the unit between checkpoints.
- A *block* is 4,096 consecutive tokens. Each epoch shuffles the blocks, and deals them to chunks.

All of this happens on the host, ahead of the devices. A chunk depends only on the key and on its
number, so resumed training sees the same batches as uninterrupted training.
"""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from embedcore.corpus import Corpus
from mixtures.options import Options

RUN = 32  # The number of words that a run trains.
NO_DOCUMENT = -1
_BLOCK_TOKENS = 4096  # No window crosses the edge of a block.
_CHUNK_TOKENS = 2**20  # Counted before subsampling.

# Each purpose adds its own number to the state's key, to seed an independent random stream.
_CHUNK_STREAM = 0
_EPOCH_STREAM = 1
SPLITTING_STREAM = 2


class Batch(NamedTuple):
    """Runs of consecutive tokens. Positions `window` to `window + RUN` are the words trained."""

    tokens: Int[Any, "runs RUN+2*window"]
    documents: Int[Any, "runs RUN+2*window"]  # NO_DOCUMENT marks padding.
    reach: Int[Any, "runs RUN"]  # How far each word's window extends.
    negatives: Int[Any, "runs negatives"]


class Sampler:
    """Cuts each epoch into chunks, which all have the same shape.

    Attributes:
        steps: The number of batches in a chunk.
        runs: The number of runs in a batch.
    """

    def __init__(self, key: np.ndarray, corpus: Corpus, options: Options) -> None:
        self._seed = key.tolist()
        self._corpus = corpus
        self._options = options
        self._epoch_chunks = chunks_per_epoch(corpus)
        threshold = subsampling_threshold(corpus.counts, options.subsample, options.least_kept)
        self._keep_probabilities = keep_probabilities(corpus.counts, threshold).astype(np.float32)
        self._noise_probabilities = noise_probabilities(corpus.counts, options.noise_exponent)

        # With 2% and three standard deviations to spare, a chunk rarely overflows and loses runs.
        expected_words = words_per_epoch(corpus, options) / self._epoch_chunks
        capacity = 1.02 * expected_words + 3 * math.sqrt(expected_words)
        self.runs = math.ceil(batch_words(corpus, options) / RUN)
        self.steps = math.ceil(capacity / (RUN * self.runs))

    def chunk(self, number: int) -> Batch:
        """Returns the batches of one chunk, stacked on a leading axis."""
        rng = np.random.default_rng([*self._seed, _CHUNK_STREAM, number])
        tokens, documents = self._subsample(self._block_starts(number), rng)
        window = self._options.window
        run_count = self.steps * self.runs

        # Too few tokens are padded with empty runs. Of too many, some random runs are dropped.
        available_runs = max(run_count, math.ceil(len(tokens) / RUN))
        padding = (window, available_runs * RUN + window - len(tokens))
        run_starts = rng.permutation(np.arange(available_runs) * RUN)[:run_count]

        def cut_into_runs(values: np.ndarray, fill: int) -> np.ndarray:
            padded = np.pad(values, padding, constant_values=fill)
            return np.lib.stride_tricks.sliding_window_view(padded, RUN + 2 * window)[run_starts]

        shortest_reach = 1 if self._options.window_shape == "dynamic" else window
        all_runs = Batch(
            tokens=cut_into_runs(tokens, fill=0),
            documents=cut_into_runs(documents, fill=NO_DOCUMENT),
            reach=rng.integers(shortest_reach, window + 1, (run_count, RUN), np.int32),
            negatives=self._draw_negatives(run_count * negatives_per_run(self._options), rng),
        )
        return Batch(*(field.reshape(self.steps, self.runs, -1) for field in all_runs))

    def _block_starts(self, number: int) -> np.ndarray:
        """Returns the sorted positions at which a chunk's blocks start. One may be negative."""
        epoch, number_in_epoch = divmod(number, self._epoch_chunks)
        rng = np.random.default_rng([*self._seed, _EPOCH_STREAM, epoch])
        # The blocks' edges move each epoch, so that no pair is always cut apart.
        first_start = -rng.integers(_BLOCK_TOKENS)
        starts = np.arange(first_start, len(self._corpus.tokens), _BLOCK_TOKENS)
        return np.sort(rng.permutation(starts)[number_in_epoch :: self._epoch_chunks])

    def _subsample(
        self, block_starts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the blocks' kept tokens, and a number for each that tells its document.

        The number also changes at the edge of a block, as if a document ended there.
        """
        corpus = self._corpus
        block_positions = (block_starts[:, None] + np.arange(_BLOCK_TOKENS)).ravel()
        first, last = block_positions.searchsorted([0, len(corpus.tokens)])
        positions = block_positions[first:last]
        tokens = np.asarray(corpus.tokens[positions], np.int32)
        is_kept = rng.random(len(tokens), np.float32) < self._keep_probabilities[tokens]
        kept = np.flatnonzero(is_kept)

        # Only the documents that end inside these blocks are read, however many the corpus has.
        first_documents = corpus.ends.searchsorted(block_starts)
        last_documents = corpus.ends.searchsorted(block_starts + _BLOCK_TOKENS)
        edges = [block_starts]
        for first, last in zip(first_documents, last_documents, strict=True):
            edges.append(corpus.ends[first:last])
        follows_an_edge = np.zeros(len(kept) + 1, np.int32)
        follows_an_edge[positions[kept].searchsorted(np.concatenate(edges))] = 1
        return tokens[kept], np.cumsum(follows_an_edge[:-1], dtype=np.int32)

    def _draw_negatives(self, count: int, rng: np.random.Generator) -> np.ndarray:
        draws_per_word = rng.multinomial(count, self._noise_probabilities)
        word_ids = np.arange(len(draws_per_word), dtype=np.int32)
        return rng.permutation(np.repeat(word_ids, draws_per_word))


# The distributions of word2vec


def keep_probabilities(counts: np.ndarray, threshold: float) -> np.ndarray:
    """Returns the chance that subsampling keeps a token: √(t/f) + t/f, for a word of frequency f.

    A threshold t of 0 keeps every token.
    """
    if threshold == 0:
        return np.ones(len(counts))
    ratio = threshold * counts.sum() / np.maximum(counts, 1)
    return np.minimum(1, np.sqrt(ratio) + ratio)


def subsampling_threshold(counts: np.ndarray, threshold: float, least_kept: float) -> float:
    """Doubles `threshold` until subsampling keeps the share `least_kept` of the tokens.

    In a small vocabulary every word is frequent, and the usual threshold would keep almost nothing.
    """
    while keep_probabilities(counts, threshold) @ counts < least_kept * counts.sum():
        threshold *= 2
    return threshold


def noise_probabilities(counts: np.ndarray, exponent: float) -> np.ndarray:
    """Returns each word's chance of being drawn as a negative."""
    weights = counts.astype(np.float64) ** exponent
    return weights / weights.sum()


# Sizes

# These bound the default number of words in a batch.
_SMALLEST_BATCH = 128
_CPU_BATCH = 512  # It stays in a CPU's cache.
ACCELERATOR_BATCH = 16_384  # It keeps an accelerator busy. No larger batch has been scored.
_LEAST_STEPS_PER_EPOCH = 200


def batch_words(corpus: Corpus, options: Options) -> int:
    """Returns the words in a batch. By default it is a power of 2 that leaves enough steps."""
    if options.batch_words:
        return options.batch_words
    exponent = int(math.log2(words_per_epoch(corpus, options) / _LEAST_STEPS_PER_EPOCH))
    largest = _CPU_BATCH if jax.default_backend() == "cpu" else ACCELERATOR_BATCH
    return int(np.clip(2**exponent, _SMALLEST_BATCH, largest))


def words_per_epoch(corpus: Corpus, options: Options) -> float:
    """Returns the expected number of tokens that subsampling keeps."""
    threshold = subsampling_threshold(corpus.counts, options.subsample, options.least_kept)
    return float(keep_probabilities(corpus.counts, threshold) @ corpus.counts)


def chunks_per_epoch(corpus: Corpus) -> int:
    return math.ceil(len(corpus.tokens) / _CHUNK_TOKENS)


def negatives_per_run(options: Options) -> int:
    if options.loss == "max_margin":  # The hinge needs one for each token of the run.
        return RUN + 2 * options.window
    return options.negatives
