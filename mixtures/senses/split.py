"""Splits each word's single Gaussian into one for each of its senses. Begin with `split_words`.

This is our default method, and is not in the paper, which trains all components from the start.

A *use* is one occurrence of a word, and its *use vector* describes the text around it. It comes
from our context encoder, or from that and an *external* encoder such as a BERT. A *passage* is a
document, or a part of a long one. An *example* is a short quotation of one use.

A sense has two summaries. Its *centre* is the direction of its cluster of use vectors, and tags new
uses. Its *mean use* is its uses' average by our context encoder, and places it among the words.
Only a Gaussian in the space of word vectors has a *mean*.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PyTree

from embedcore.arrays import prefetch_map, top_k, unit_rows
from embedcore.corpus import Corpus
from embedcore.device_arrays import (
    REPLICATED,
    SPLIT_BY_ROWS,
    device_mesh,
    jit_sharded_by_rows,
    l2_normalize,
    to_devices,
    to_host,
)
from embedcore.errors import require
from embedcore.progress import StageCallbacks
from mixtures.gaussians import Mixture
from mixtures.options import Options
from mixtures.senses import context_encoder, em
from mixtures.senses.context_encoder import BLANK, REACH, ContextEncoder, Lexicon, Projection
from mixtures.senses.external import ExternalReader, commonest_substitutes, fit_projection
from mixtures.senses.inventory import (
    EXAMPLE_REACH,
    SUBSTITUTES,
    Inventory,
    Senses,
    UseEncoder,
    ViewScaling,
    first_rows,
    pad_components,
)
from mixtures.senses.tag import SplitTagger

_MOST_WORDS = 50_000  # Only the commonest words may be split, which bounds the time and the memory.
_LEAST_WORDS = 8  # With fewer words to compare, nothing shows what an unrelated use looks like.


class ExternalEncoder(NamedTuple):
    """The user's encoder, and the rows of the words that it encodes, or None for all of them."""

    encode: UseEncoder
    rows: np.ndarray | None


class InheritedSenses(NamedTuple):
    """What splitting keeps of a warm start's model."""

    inventory: Inventory  # The model's inventory, whose encoders serve again.
    senses: Mapping[int, Senses]  # By row, the senses of the words that stay as they were.


def split_words(
    rng: np.random.Generator,
    params: Mixture,
    corpus: Corpus,
    counts: np.ndarray,
    options: Options,
    stages: StageCallbacks,
    external: ExternalEncoder | None,
    inherited: InheritedSenses | None,
) -> tuple[Mixture, Inventory]:
    """Splits the words of `params`, which have one component each, into their senses.

    `counts` are the model's, which include a warm start's. The result has `options.components`
    components for every word, and an inventory that says which of them are senses.
    """
    if inherited is None:
        inherited = InheritedSenses(_empty_inventory(options), senses={})
    inventory = inherited.inventory
    lexicon = Lexicon.of(params.means[:, 0], counts)

    # 1. Draw uses of every word, and choose the words that have enough of them to split.
    sample = _draw_uses(rng, corpus, options)
    rows = _rows_to_split(sample, options)
    if external is not None and not inherited.senses:
        require(
            len(rows) > 0,
            f"An encoder needs at least {_LEAST_WORDS} words that each occur {options.min_uses} "
            "times or more. Give more text.",
        )
    is_external = _mark_external_words(len(counts), rows, external, inherited)

    senses: dict[int, Senses] = {}
    if len(rows) > 0:
        # 2. Learn to encode a use as a vector, unless a warm start has the encoders.
        reader = ExternalReader(external.encode, corpus.words, lexicon) if external else None
        inventory = _fit_encoders(rng, inventory, sample, rows, lexicon, reader, options, stages)

        # 3. Cluster each word's use vectors by EM. Each cluster is a sense.
        frequencies = counts / counts.sum()
        if external is not None and external.rows is not None:
            frequencies[external.rows] = 0  # So a word that the user listed is no function word.
        clusterer = _Clusterer(sample, frequencies, lexicon, inventory, reader, options, stages)
        clusters = clusterer.cluster_words(rows, is_external)

        # 4. Place each sense among the words, by a linear map from its mean use.
        senses, to_centre = _place_senses(clusters, lexicon)
        if inherited.inventory.encoder is None:
            inventory = inventory._replace(to_centre=to_centre)
    senses.update(inherited.senses)

    # 5. Give each sense a component, and examples from this corpus.
    inventory = _record_senses(inventory, senses, is_external, sample, options)
    params = _split_components(params, senses, inventory.sizes, lexicon, options.components)
    _quote_inherited_senses(inventory, inherited, params, sample, lexicon, external)
    return params, inventory


def _empty_inventory(options: Options) -> Inventory:
    empty = np.zeros(0)
    variance = np.float32(options.use_variance)
    return Inventory(sizes=empty, examples=empty, centres=empty, is_fitted=empty, variance=variance)


# 1. Drawing uses

_TOKENS_AT_ONCE = 2**22
_PASSAGE_TOKENS = 4096  # A longer document counts as several passages.
_DRAWS_PER_EXAMPLE = 4  # Draws are random, so a word needs some to spare for its examples.


class _UseSample(NamedTuple):
    """Random uses of every word of a corpus."""

    corpus: Corpus
    positions: np.ndarray  # The uses, word after word, and in random order within each word.
    starts: np.ndarray  # [words]: where each word's uses start in `positions`.
    use_counts: np.ndarray  # [words]: each word's number of uses.

    def take(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns [rows, count] positions, and which are padding: repeats of a rare word's uses."""
        numbers = np.arange(count)
        use_counts = self.use_counts[rows, None]
        is_padding = numbers >= use_counts
        return self.positions[self.starts[rows, None] + numbers % use_counts], is_padding


def _draw_uses(rng: np.random.Generator, corpus: Corpus, options: Options) -> _UseSample:
    """Draws about `most_uses` uses of each common word, and all uses of a rare one."""
    targets = np.where(corpus.counts >= options.min_uses, options.most_uses, options.min_uses)
    never_split = np.argsort(-corpus.counts, kind="stable")[_MOST_WORDS:]
    targets[never_split] = _DRAWS_PER_EXAMPLE * options.examples
    chances = (targets / np.maximum(corpus.counts, 1)).astype(np.float32)

    drawn = []
    for start in range(0, len(corpus.tokens), _TOKENS_AT_ONCE):
        tokens = corpus.tokens[start : start + _TOKENS_AT_ONCE]
        is_drawn = rng.random(len(tokens), np.float32) < chances[tokens]
        drawn.append(start + np.flatnonzero(is_drawn))
    positions = rng.permutation(np.concatenate(drawn))
    word_rows = corpus.tokens[positions]

    # This is a stable argsort by word. Sorting integers that have the word in their high 32 bits,
    # and the index in their low 32 bits, is several times faster than NumPy's.
    packed = (word_rows.astype(np.int64) << 32) | np.arange(len(word_rows))
    by_word = np.sort(packed) & (2**32 - 1)
    use_counts = np.bincount(word_rows, minlength=len(targets))
    return _UseSample(
        corpus, positions=positions[by_word], starts=first_rows(use_counts), use_counts=use_counts
    )


def _rows_to_split(sample: _UseSample, options: Options) -> np.ndarray:
    """Returns the rows of the words that are common enough to split, or none if too few are."""
    counts = sample.corpus.counts
    commonest = top_k(counts, _MOST_WORDS)
    rows = commonest[(counts[commonest] >= options.min_uses) & (sample.use_counts[commonest] > 0)]
    return rows if len(rows) >= _LEAST_WORDS else np.zeros(0, int)


def _mark_external_words(
    word_count: int, rows: np.ndarray, external: ExternalEncoder | None, inherited: InheritedSenses
) -> np.ndarray:
    """Returns, for every word, whether its use vectors come from the external encoder."""
    is_external = np.zeros(word_count, bool)
    if external is not None:
        is_external[rows if external.rows is None else np.intersect1d(rows, external.rows)] = True
    # Inherited senses stay with the encoder that found them.
    inherited_rows = list(inherited.senses)
    was_external = inherited.inventory.is_external
    is_external[inherited_rows] = False if was_external is None else was_external[inherited_rows]
    return is_external


def _windows_at(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    """Returns the window at each position, on a new last axis."""
    windows = context_encoder.windows_at(corpus.tokens, corpus.ends, positions.ravel())
    return windows.reshape(*positions.shape, 2 * REACH + 1)


def _passages_at(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    """Returns a number for each position, which is the same only within one passage."""
    documents = corpus.ends.searchsorted(positions, side="right")
    return (documents + positions // _PASSAGE_TOKENS).astype(np.int32)


# 2. Fitting the encoders

# The numbers of words, and of each one's uses, to which an encoder's projection is fitted.
_PROJECTION_WORDS = 2000
_PROJECTION_USES = 50
_EXTERNAL_PROJECTION_WORDS = 800
_EXTERNAL_PROJECTION_USES = 2400  # In all.


def _fit_encoders(
    rng: np.random.Generator,
    inventory: Inventory,
    sample: _UseSample,
    rows: np.ndarray,
    lexicon: Lexicon,
    reader: ExternalReader | None,
    options: Options,
    stages: StageCallbacks,
) -> Inventory:
    """Adds our context encoder, and an external encoder's projection, if `inventory` lacks them."""

    def draw_positions(word_count: int, use_count: int) -> np.ndarray:
        positions, _ = sample.take(rng.permutation(rows)[:word_count], use_count)
        return positions

    if inventory.encoder is None:
        positions_by_word = draw_positions(_PROJECTION_WORDS, _PROJECTION_USES)
        encoder = context_encoder.fit_encoder(
            rng, sample.corpus, lexicon, sample.positions, positions_by_word, options, stages
        )
        inventory = inventory._replace(encoder=encoder)

    if reader is not None and inventory.external is None:
        word_count = min(_EXTERNAL_PROJECTION_WORDS, len(rows))
        use_count = min(_EXTERNAL_PROJECTION_USES // word_count, options.min_uses)
        windows = _windows_at(sample.corpus, draw_positions(word_count, use_count).ravel())

        def fit_external_projection() -> list[np.ndarray]:
            stages.report("trying the encoder on many words", 0)
            context_vectors = context_encoder.encode_all(inventory.encoder, lexicon, windows)
            by_word = context_vectors.reshape(word_count, use_count, -1)
            return jax.tree.leaves(fit_projection(reader.read(windows), by_word))

        *scaling, centre, matrix, spread = stages.keep("encoder", fit_external_projection)
        inventory = inventory._replace(
            view_scaling=ViewScaling(*scaling),
            external=Projection(centre, matrix),
            external_spread=spread,
        )
    return inventory


# 3. Clustering each word's uses

_BATCH_USES = 2**15  # The number of uses that each device takes at a time.
_EXTERNAL_SHARE_OF_USES = 1 / 3  # External vectors are dear, and less noisy, so fewer will do.
_READ_USES = 2**11  # An external encoder's work is kept after each this many uses.
# A word loses up to a fifth of its uses (2^−0.3 = 0.81), rather than take a shape twice as large.
_HALVING_SLACK = 0.3


class _WordClusters(NamedTuple):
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


class _Clusterer:
    """Encodes and clusters the uses of many words, a batch at a time, on all devices."""

    def __init__(
        self,
        sample: _UseSample,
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

    def cluster_words(self, rows: np.ndarray, is_external: np.ndarray) -> dict[int, _WordClusters]:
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
            found = _WordClusters(*fields)
            for index, row in enumerate(batches[number].rows.tolist()):
                sense_count = np.count_nonzero(found.shares[index])
                clusters[row] = _WordClusters(*(field[index, :sense_count] for field in found))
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
            windows = _windows_at(self._sample.corpus, positions)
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
        """Returns the fields of `_WordClusters` for a batch, each as [words, components, ...]."""
        corpus = self._sample.corpus
        word_count = len(batch.rows)
        padded_rows = np.resize(batch.rows, batch.padded_words)
        positions, is_padding = self._sample.take(padded_rows, batch.uses)
        is_padding[word_count:] = True
        windows = _windows_at(corpus, positions)
        passages = _passages_at(corpus, positions)
        passages[is_padding] = em.NO_PASSAGE

        context_vectors = self._encode(self._encoder_and_lexicon, self._shard(windows))
        if batch.is_external:
            assert external_uses is not None
            use_numbers = external_uses.positions.searchsorted(positions)
            vectors = self._shard(unit_rows(np.float32(external_uses.vectors[use_numbers])))
            use_substitutes = external_uses.substitutes[use_numbers]
            spread = np.float32(self._inventory.external_spread)
        else:
            vectors = context_vectors
            use_substitutes = np.zeros((*positions.shape, 0), int)
            spread = np.float32(1)
        completeness = np.mean(_trim_to_examples(windows) != BLANK, axis=-1, dtype=np.float32)
        uses = _EncodedUses(
            vectors=vectors,
            context_vectors=context_vectors,
            passages=self._shard(passages),
            completeness=self._shard(completeness),
            frequency=self._shard(self._frequencies[padded_rows]),
        )

        shares, centres, mean_uses, chosen_uses, posteriors = to_host(self._cluster(spread, uses))
        examples = _quote_chosen_uses(corpus, positions, chosen_uses)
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
    is_eligible = (posteriors > _LEAST_EXAMPLE_POSTERIOR) & is_use
    chosen_uses = _choose_examples(example_scores, is_eligible, uses.passages, options.examples)

    order = jnp.argsort(-shares)
    centres = l2_normalize(unnormalised_centres)
    return (
        shares[order],
        centres[order],
        mean_uses[order],
        chosen_uses[order],
        (posteriors * is_use)[order],
    )


# 4. Placing the senses among the words

_RIDGE = 1e-2  # As a share of the features' mean sum of squares.


def _place_senses(
    clusters: Mapping[int, _WordClusters], lexicon: Lexicon
) -> tuple[dict[int, Senses], np.ndarray]:
    """Finds each sense's offset from its word's direction, in the space of word vectors.

    A word's vector is nearly linear in its mean use (Arora et al. 2018). So that map is fitted on
    whole words, and applied to each sense's difference from its word. The offsets of one word
    average to 0, so a split word keeps its direction, and splitting costs nothing in similarity.

    It also returns the map in the other direction, which is `Inventory.to_centre`.
    """
    word_mean_uses = np.stack([word.shares @ word.mean_uses for word in clusters.values()])
    lengths = np.linalg.norm(word_mean_uses, axis=1) + 1e-6
    directions = lexicon.directions[list(clusters)]
    to_direction = _ridge_regression(features=unit_rows(word_mean_uses), targets=directions)

    senses = {}
    for index, (row, word) in enumerate(clusters.items()):
        differences = (word.mean_uses - word_mean_uses[index]) / lengths[index]
        senses[row] = Senses(
            shares=word.shares,
            centres=word.centres,
            examples=word.examples,
            offsets=differences @ to_direction,
            substitutes=word.substitutes,
        )
    return senses, _ridge_regression(features=directions, targets=word_mean_uses)


def _ridge_regression(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the matrix W for which `features @ W` is close to `targets`."""
    gram = features.T @ features
    gram += (_RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    return np.linalg.solve(gram, features.T @ targets).astype(np.float32)


# 5. Building the inventory and the components


def _record_senses(
    inventory: Inventory,
    senses: Mapping[int, Senses],
    is_external: np.ndarray,
    sample: _UseSample,
    options: Options,
) -> Inventory:
    """Returns `inventory` with these senses. Any other word gets one, with random examples."""
    sense_counts = np.ones(len(is_external), np.int32)
    is_fitted = np.zeros(len(is_external), bool)
    for row, word in senses.items():
        sense_counts[row] = len(word.shares)
        is_fitted[row] = len(word.centres) > 0

    first_senses = first_rows(sense_counts)
    examples = np.repeat(_random_examples(sample, options.examples), sense_counts, axis=0)
    centres = [np.zeros((0, 2 * options.dim))]
    substitutes = np.full((sense_counts.sum(), SUBSTITUTES), BLANK, np.int32)
    for row, word in sorted(senses.items()):
        centres.append(word.centres)
        word_senses = slice(first_senses[row], first_senses[row] + sense_counts[row])
        if word.examples is not None:
            examples[word_senses] = word.examples
        elif sense_counts[row] > 1:  # The word's random examples could be of any sense.
            examples[word_senses] = BLANK
        if word.substitutes is not None:
            substitutes[word_senses] = word.substitutes

    return inventory._replace(
        sizes=sense_counts,
        examples=examples,
        centres=np.vstack(centres, dtype=np.float32),
        is_fitted=is_fitted,
        is_external=is_external if is_external.any() else None,
        substitutes=substitutes if np.any(substitutes != BLANK) else None,
    )


def _split_components(
    params: Mixture,
    senses: Mapping[int, Senses],
    sense_counts: np.ndarray,
    lexicon: Lexicon,
    components: int,
) -> Mixture:
    """Returns a component for each sense: its word's Gaussian, with its own weight and mean."""
    flat_table = Mixture(*(np.repeat(field[:, 0], sense_counts, axis=0) for field in params))
    first_senses = first_rows(sense_counts)
    for row, word in senses.items():
        word_senses = slice(first_senses[row], first_senses[row] + sense_counts[row])
        flat_table.logits[word_senses] = np.log(word.shares)
        if sense_counts[row] > 1:
            # The senses are scaled so that their root mean square length is the word's length.
            means = lexicon.directions[row] + word.offsets
            rms_length = np.sqrt(word.shares @ np.sum(means**2, axis=1))
            word_length = np.linalg.norm(params.means[row, 0])
            flat_table.means[word_senses] = means * word_length / rms_length
    return pad_components(flat_table, sense_counts, components)


# Examples

_LEAST_EXAMPLE_POSTERIOR = 0.5
_NO_USE = -1  # In a list of chosen uses, this pads.
_TAGGED_USES = 60  # Among this many uses of a word, a sense with a 5% share gets a few.


def _quote_inherited_senses(
    inventory: Inventory,
    inherited: InheritedSenses,
    params: Mixture,
    sample: _UseSample,
    lexicon: Lexicon,
    external: ExternalEncoder | None,
) -> None:
    """Fills in `inventory.examples` for inherited senses, with their surest uses in this corpus."""
    can_quote = (inventory.sizes > 1) & (sample.use_counts > 0)
    if external is None and inventory.is_external is not None:
        can_quote &= ~inventory.is_external
    rows = np.array([row for row in inherited.senses if can_quote[row]], int)
    example_count = inventory.examples.shape[1]
    if len(rows) == 0 or example_count == 0:
        return

    def load_encoder() -> UseEncoder:
        assert external is not None
        return external.encode

    corpus = sample.corpus
    tagger = SplitTagger(corpus.words, inventory, lexicon, params.logits, load_encoder)
    positions, is_padding = sample.take(rows, _TAGGED_USES)
    flat_posteriors = tagger.probabilities(_windows_at(corpus, positions.ravel()))
    posteriors = flat_posteriors.reshape(*positions.shape, -1).swapaxes(1, 2)  # [words, C, uses]
    is_eligible = (posteriors > _LEAST_EXAMPLE_POSTERIOR) & ~is_padding[:, None]
    choose_for_words = jax.vmap(functools.partial(_choose_examples, count=example_count))
    passages = jnp.asarray(_passages_at(corpus, positions))
    chosen_uses = choose_for_words(jnp.asarray(posteriors), is_eligible, passages)
    examples = _quote_chosen_uses(corpus, positions, np.asarray(chosen_uses))

    first_senses = first_rows(inventory.sizes)
    for row, word_examples in zip(rows, examples, strict=True):
        sense_count = inventory.sizes[row]
        word_senses = slice(first_senses[row], first_senses[row] + sense_count)
        inventory.examples[word_senses] = word_examples[:sense_count]


def _choose_examples(
    scores: Float[Array, "senses uses"],
    is_eligible: Array,
    passages: Int[Array, " uses"],
    count: int,
) -> Int[Array, "senses count"]:
    """Chooses each sense's eligible uses with the best scores, no two from the same passage."""

    def take_best(remaining_scores: Array, _: None) -> tuple[Array, Array]:
        best = jnp.argmax(remaining_scores)
        chosen = jnp.where(remaining_scores[best] > -jnp.inf, best, _NO_USE)
        return jnp.where(passages == passages[best], -jnp.inf, remaining_scores), chosen

    def choose_for_sense(sense_scores: Array) -> Array:
        _, chosen = jax.lax.scan(take_best, sense_scores, length=count)
        return chosen

    return jax.vmap(choose_for_sense)(jnp.where(is_eligible, scores, -jnp.inf))


def _random_examples(sample: _UseSample, count: int) -> np.ndarray:
    """Returns [words, count, tokens]: quotations of each word's first uses in the sample."""
    examples = np.full((len(sample.use_counts), count, 2 * EXAMPLE_REACH + 1), BLANK, np.int32)
    for number in range(count):
        rows = np.flatnonzero(sample.use_counts > number)
        positions = sample.positions[sample.starts[rows] + number]
        examples[rows, number] = _quote(sample.corpus, positions)
    return examples


def _quote_chosen_uses(
    corpus: Corpus,
    positions: Int[np.ndarray, "words uses"],
    chosen_uses: Int[np.ndarray, "words senses count"],
) -> np.ndarray:
    """Returns [words, senses, count, tokens], which is BLANK where no use was chosen."""
    word_numbers = np.arange(len(positions))[:, None, None]
    examples = _quote(corpus, positions[word_numbers, chosen_uses])
    return np.where(chosen_uses[..., None] == _NO_USE, BLANK, examples)


def _quote(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    """Returns the example at each position on a new last axis, with the corpus's gaps marked."""
    flat_positions = positions.ravel()
    examples = _trim_to_examples(_windows_at(corpus, flat_positions))
    return corpus.mark_gaps(examples, flat_positions).reshape(*positions.shape, examples.shape[1])


def _trim_to_examples(windows: np.ndarray) -> np.ndarray:
    return windows[..., REACH - EXAMPLE_REACH : REACH + EXAMPLE_REACH + 1]
