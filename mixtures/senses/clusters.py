"""Encodes and clusters the uses of all the words, in batches. Begin with `Clusterer`.

`em.py` has the equations for one word, and `_cluster_word` applies them.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PyTree

from embedcore.arrays import prefetch_map, unit_rows
from embedcore.device_arrays import (
    REPLICATED,
    SPLIT_BY_ROWS,
    device_mesh,
    jit_sharded_by_rows,
    l2_normalize,
    to_devices,
    to_host,
)
from embedcore.progress import StageCallbacks
from mixtures.options import Options
from mixtures.senses import context_encoder, em
from mixtures.senses.context_encoder import BLANK, ContextEncoder, Lexicon
from mixtures.senses.examples import (
    LEAST_EXAMPLE_POSTERIOR,
    choose_examples,
    quote_chosen_uses,
    trim_to_examples,
)
from mixtures.senses.external import ExternalReader, commonest_substitutes
from mixtures.senses.inventory import SUBSTITUTES, Inventory
from mixtures.senses.sample import UseSample, passages_at, windows_at

_BATCH_USES = 2**15  # The number of uses that each device takes at a time.
_EXTERNAL_SHARE_OF_USES = 1 / 3  # External vectors are dear, and less noisy, so fewer will do.
_READ_USES = 2**11  # An external encoder's work is kept after each this many uses.
# A word loses up to a fifth of its uses (2^−0.3 = 0.81), rather than take a shape twice as large.
_HALVING_SLACK = 0.3


class WordClusters(NamedTuple):
    """One word's clusters of uses, the commonest first."""

    shares: np.ndarray  # [senses]
    centres: np.ndarray  # [senses, F]
    mean_uses: np.ndarray  # [senses, F], by our context encoder even for an external word.
    examples: np.ndarray  # [senses, examples, tokens]
    substitutes: np.ndarray  # [senses, SUBSTITUTES]


class _ExternalUses(NamedTuple):
    """All the uses that an external encoder has read, in the corpus's order."""

    positions: Int[np.ndarray, " uses"]
    vectors: Float[np.ndarray, "uses F"]
    substitutes: Int[np.ndarray, "uses K"]


class _WordBatch(NamedTuple):
    """Words that are clustered together, in arrays [padded_words, uses, ...]."""

    rows: np.ndarray
    padded_words: int
    uses: int
    is_external: bool


class _EncodedUses(NamedTuple):
    """The uses of one word, or with a leading axis those of a batch."""

    vectors: Float[Array, "uses F"]  # The vectors to cluster, which may be external.
    context_vectors: Float[Array, "uses F"]  # The vectors from our context encoder.
    passages: Int[Array, " uses"]
    completeness: Float[Array, " uses"]  # The share of each use's example that is not BLANK.
    frequency: Float[Array, ""]  # The word's share of the tokens.


class Clusterer:
    """Encodes and clusters the uses of many words, a batch at a time, on all devices."""

    def __init__(
        self,
        sample: UseSample,
        frequencies: np.ndarray,
        lexicon: Lexicon,
        inventory: Inventory,
        reader: ExternalReader | None,
        options: Options,
        stages: StageCallbacks,
    ) -> None:
        self._sample = sample
        self._frequencies = frequencies.astype(np.float32)
        self._lexicon = lexicon
        self._inventory = inventory
        self._reader = reader
        self._options = options
        self._stages = stages
        self._mesh = device_mesh()
        self._encode, self._cluster = _sharded_programs(options, self._mesh)
        self._encoder_and_lexicon = to_devices((inventory.encoder, lexicon), self._mesh, REPLICATED)

    def cluster_words(self, rows: np.ndarray, is_external: np.ndarray) -> dict[int, WordClusters]:
        """Returns the clusters of each word in `rows`. It resumes after any kept stages."""
        external_batches = list(self._word_batches(rows[is_external[rows]], is_external=True))
        batches = [*self._word_batches(rows[~is_external[rows]], is_external=False)]
        batches += external_batches
        external_uses = self._read_externally(external_batches) if external_batches else None

        def cluster_or_recall(number: int) -> list[np.ndarray]:
            cluster = functools.partial(self._cluster_batch, batches[number], external_uses)
            return self._stages.keep(f"senses-{number}", cluster)

        # Threads fill a CPU's cores, but hosts must stay in step.
        results: Iterator[list[np.ndarray]]
        if jax.process_count() > 1:
            results = map(cluster_or_recall, range(len(batches)))
        else:
            results = prefetch_map(cluster_or_recall, range(len(batches)))

        clusters = {}
        for number, fields in enumerate(results):
            self._stages.report("fitting each word's senses", number / len(batches))
            found = WordClusters(*fields)
            for index, row in enumerate(batches[number].rows.tolist()):
                sense_count = np.count_nonzero(found.shares[index])
                clusters[row] = WordClusters(*(field[index, :sense_count] for field in found))
        return clusters

    def _word_batches(self, rows: np.ndarray, is_external: bool) -> Iterator[_WordBatch]:
        """Groups the words by their numbers of uses, in a few shapes, so that little compiles.

        A batch has the most uses that a word may have, or a half of that, or a quarter, and so on.
        """
        most_uses = self._options.most_uses * (_EXTERNAL_SHARE_OF_USES if is_external else 1)
        exact_halvings = np.log2(most_uses / self._sample.use_counts[rows])
        halvings = np.floor(exact_halvings + _HALVING_SLACK).clip(min=0).astype(int)
        for halving_count in np.unique(halvings).tolist():
            uses = math.ceil(most_uses / 2**halving_count)
            yield from self._cut_into_batches(rows[halvings == halving_count], uses, is_external)

    def _cut_into_batches(
        self, rows: np.ndarray, uses: int, is_external: bool
    ) -> Iterator[_WordBatch]:
        """Yields `rows` in batches of one padded size, which divides evenly among the devices."""
        # Each device takes as many words as fit, or the least power of 2 that holds its share.
        words_that_fit = max(_BATCH_USES // uses, 1)
        words_needed = 2 ** math.ceil(math.log2(math.ceil(len(rows) / self._mesh.size)))
        size = self._mesh.size * min(words_that_fit, words_needed)
        for first in range(0, len(rows), size):
            yield _WordBatch(
                rows=rows[first : first + size],
                padded_words=size,
                uses=uses,
                is_external=is_external,
            )

    def _read_externally(self, batches: list[_WordBatch]) -> _ExternalUses:
        """Reads the uses of all these words together, so that a passage is read only once."""
        taken = [self._sample.take(batch.rows, batch.uses)[0].ravel() for batch in batches]
        all_positions = np.unique(np.concatenate(taken))

        def read(positions: np.ndarray) -> list[np.ndarray]:
            assert self._reader is not None
            windows = windows_at(self._sample.corpus, positions)
            own = context_encoder.encode_all(self._inventory.encoder, self._lexicon, windows)
            vectors, substitutes = self._reader.use_vectors(
                self._inventory, windows, own, positions
            )
            return [vectors.astype(np.float16), substitutes]  # There may be millions.

        parts = []
        for start in range(0, len(all_positions), _READ_USES):
            self._stages.report(f"reading {len(all_positions):,} uses", start / len(all_positions))
            read_part = functools.partial(read, all_positions[start : start + _READ_USES])
            parts.append(self._stages.keep(f"uses-{start}", read_part))
        vectors, substitutes = map(np.concatenate, zip(*parts, strict=True))
        return _ExternalUses(all_positions, vectors, substitutes)

    def _cluster_batch(
        self, batch: _WordBatch, external_uses: _ExternalUses | None
    ) -> list[np.ndarray]:
        """Returns the fields of `WordClusters` for a batch, each as [words, components, ...]."""
        corpus = self._sample.corpus
        word_count = len(batch.rows)
        padded_rows = np.resize(batch.rows, batch.padded_words)
        positions, is_padding = self._sample.take(padded_rows, batch.uses)
        is_padding[word_count:] = True
        windows = windows_at(corpus, positions)
        passages = passages_at(corpus, positions)
        passages[is_padding] = em.NO_PASSAGE

        context_vectors = self._encode(self._encoder_and_lexicon, self._shard(windows))
        if batch.is_external:
            assert external_uses is not None
            use_numbers = external_uses.positions.searchsorted(positions)
            vectors = self._shard(unit_rows(external_uses.vectors[use_numbers].astype(np.float32)))
            use_substitutes = external_uses.substitutes[use_numbers]
            spread = np.float32(self._inventory.external_spread)
        else:
            vectors = context_vectors
            use_substitutes = np.zeros((*positions.shape, 0), int)
            spread = np.float32(1)
        completeness = np.mean(trim_to_examples(windows) != BLANK, axis=-1, dtype=np.float32)
        uses = _EncodedUses(
            vectors=vectors,
            context_vectors=context_vectors,
            passages=self._shard(passages),
            completeness=self._shard(completeness),
            frequency=self._shard(self._frequencies[padded_rows]),
        )

        shares, centres, mean_uses, chosen_uses, posteriors = to_host(self._cluster(spread, uses))
        examples = quote_chosen_uses(corpus, positions, chosen_uses)
        substitutes = np.full((*shares.shape, SUBSTITUTES), BLANK, np.int32)
        if use_substitutes.size > 0:
            for word in range(word_count):
                substitutes[word] = commonest_substitutes(use_substitutes[word], posteriors[word])
        return [array[:word_count] for array in (shares, centres, mean_uses, examples, substitutes)]

    def _shard(self, array: ArrayLike) -> Array:
        return to_devices(array, self._mesh, SPLIT_BY_ROWS)


@functools.cache
def _sharded_programs(
    options: Options, mesh: Mesh
) -> tuple[Callable[..., PyTree], Callable[..., PyTree]]:
    """Returns jitted functions that encode and cluster a batch, with some words on each device."""

    def encode(encoder_and_lexicon: tuple[ContextEncoder, Lexicon], windows: Array) -> Array:
        encoder, lexicon = encoder_and_lexicon
        word_count, use_count, window_length = windows.shape
        vectors = context_encoder.encode(encoder, lexicon, windows.reshape(-1, window_length))
        return l2_normalize(vectors).reshape(word_count, use_count, -1)

    def cluster(spread: Array, uses: _EncodedUses) -> tuple[Array, ...]:
        cluster_word = functools.partial(_cluster_word, spread=spread, options=options)
        with jax.default_matmul_precision("highest"):
            if jax.default_backend() == "cpu":  # One word's uses stay in a CPU's cache.
                return jax.lax.map(cluster_word, uses)
            return jax.vmap(cluster_word)(uses)

    return jit_sharded_by_rows(encode, mesh), jit_sharded_by_rows(cluster, mesh)


def _cluster_word(uses: _EncodedUses, spread: Array, options: Options) -> tuple[Array, ...]:
    """Returns each sense's share, centre, mean use, examples and posteriors, commonest first."""
    weights = em.use_weights(uses.passages)
    posteriors = em.fit_senses(uses.vectors, weights, options, spread)
    topics, _ = jnp.split(uses.context_vectors, 2, axis=1)
    one_sense = jnp.zeros_like(posteriors).at[0].set(1)
    posteriors = jnp.where(
        em.is_function_word(topics, weights, uses.frequency), one_sense, posteriors
    )
    unnormalised_centres = em.m_step(uses.vectors, weights, posteriors).means
    mean_uses = em.m_step(uses.context_vectors, weights, posteriors).averages

    # EM counts each passage once, but a sense's share counts every use.
    is_use = uses.passages != em.NO_PASSAGE
    shares = posteriors @ is_use / jnp.sum(is_use).clip(min=1)

    # A good example is near its sense's centre, and is not cut short by its document's edge.
    example_scores = unnormalised_centres @ uses.vectors.T + uses.completeness
    is_eligible = (posteriors > LEAST_EXAMPLE_POSTERIOR) & is_use
    chosen_uses = choose_examples(example_scores, is_eligible, uses.passages, options.examples)

    order = jnp.argsort(-shares)
    centres = l2_normalize(unnormalised_centres)
    return (
        shares[order],
        centres[order],
        mean_uses[order],
        chosen_uses[order],
        (posteriors * is_use)[order],
    )
