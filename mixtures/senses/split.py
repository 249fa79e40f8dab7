"""Drawing each word's uses from the corpus, and fitting their senses a batch at a time."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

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
from mixtures.senses.context_encoder import BLANK, REACH, Lexicon, Projection, fit_encoder
from mixtures.senses.inventory import (
    EXAMPLE_REACH,
    Inventory,
    Senses,
    UseEncoder,
    as_tokens,
    external_vectors,
    first_rows,
    pad_components,
)
from mixtures.senses.tag import SplitTagger

MOST_WORDS = 50_000  # The commonest may be split. This bounds the time and the memory.
_BATCH, _EXTERNAL_BATCH = 2**15, 2**10  # Uses at a time, on each device.
_PASSAGE = 4096  # Tokens. A longer document counts as several.
_PIECE = 2**22
_TAGGED_USES = 60  # Of a word. A sense that has a twentieth of its uses then gets a few.


class External(NamedTuple):
    """The user's encoder, and the rows of the words that it reads. None is all."""

    encode: UseEncoder
    rows: np.ndarray | None = None


class Sample(NamedTuple):
    """Positions in the corpus, word by word, and in random order within each word."""

    positions: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def of(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[rows, count] positions, which repeat if there are too few, and which are repeats."""
        places, sizes = np.arange(count), self.sizes[rows, None]
        return self.positions[self.starts[rows, None] + places % sizes], places >= sizes


def draw_uses(rng: np.random.Generator, corpus: Corpus, options: Options) -> Sample:
    wanted = np.where(corpus.counts >= options.min_uses, options.most_uses, options.min_uses)
    wanted[np.argsort(-corpus.counts, kind="stable")[MOST_WORDS:]] = 4 * options.examples
    chances, parts = (wanted / np.maximum(corpus.counts, 1)).astype(np.float32), []
    for start in range(0, len(corpus.tokens), _PIECE):
        tokens = corpus.tokens[start : start + _PIECE]
        parts.append(start + np.flatnonzero(rng.random(len(tokens), np.float32) < chances[tokens]))
    positions = rng.permutation(np.concatenate(parts))
    words = corpus.tokens[positions]
    # Sorting words with their places in the low bits is several times faster than an argsort.
    order = np.sort(words.astype(np.int64) << 32 | np.arange(len(words))) & (1 << 32) - 1
    sizes = np.bincount(words, minlength=len(wanted))
    return Sample(positions[order], first_rows(sizes), sizes)


class Fitter(NamedTuple):
    corpus: Corpus
    sample: Sample
    lexicon: Lexicon
    inventory: Inventory
    external: External | None
    options: Options
    mesh: Mesh

    def senses(
        self, rows: np.ndarray, is_external: np.ndarray, stages: StageCallbacks
    ) -> Iterator[tuple[int, Senses]]:
        """Each word's senses. Their `offsets` are still their mean uses, by the network."""
        encode, fit = _programs(self.options, self.mesh)
        shared = to_devices((self.inventory.encoder, self.lexicon), self.mesh, REPLICATED)
        batches = list(self._batches(rows, is_external))

        def compute(batch: Any, positions: Any, windows: Any, passages: Any) -> Any:
            by_network = vectors = encode(shared, to_devices(windows, self.mesh, SPLIT_BY_ROWS))
            spread = self.inventory.external_spread if is_external[batch[0]] else 1
            if is_external[batch[0]]:
                vectors = to_devices(
                    self._external_vectors(windows, passages), self.mesh, SPLIT_BY_ROWS
                )
            lengths = np.mean(_as_examples(windows) != BLANK, axis=-1, dtype=np.float32)
            inputs = vectors, by_network, *to_devices((passages, lengths), self.mesh, SPLIT_BY_ROWS)
            *found, typical = to_host(fit(np.float32(spread), inputs))
            chosen = positions[np.arange(len(windows))[:, None, None], typical]
            examples = _examples_at(self.corpus, chosen)
            found.append(np.where(typical[..., None] < 0, BLANK, examples))
            return [each[: len(batch)] for each in found]

        def kept(number: int) -> list[Any]:
            batch = batches[number]
            return stages.keep(f"senses-{number}", lambda: compute(*self._inputs(batch)))

        # Threads fill a CPU's cores. Hosts must stay in step, and an encoder may not be reentrant.
        each: Any = map if self.external or jax.process_count() > 1 else prefetch_map
        for number, results in enumerate(each(kept, range(len(batches)))):
            stages.report("fitting each word's senses", number / len(batches))
            for row, shares, *rest in zip(batches[number][0].tolist(), *results, strict=True):
                count = np.count_nonzero(shares)
                centres, by_network, examples = (each[:count] for each in rest)
                yield row, Senses(shares[:count], centres, examples, by_network)

    def _batches(self, rows: np.ndarray, is_external: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Words with about the same number of uses go together, so that few shapes compile."""
        most, devices = self.options.most_uses, self.mesh.size
        halvings = np.floor(np.log2(most / self.sample.sizes[rows]) + 0.3).clip(0).astype(int)
        kinds = 2 * halvings + is_external[rows]
        for kind in np.unique(kinds):
            own, count = rows[kinds == kind], -(-most // 2 ** int(kind // 2))
            size = max((_EXTERNAL_BATCH if kind % 2 else _BATCH) // count, 1)
            size = devices * min(size, 2 ** int(np.ceil(np.log2(-(-len(own) // devices)))))
            yield from (
                (own[first : first + size], size, count) for first in range(0, len(own), size)
            )

    def _inputs(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        (rows, size, count), corpus = batch, self.corpus
        positions, is_repeat = self.sample.of(np.resize(rows, size), count)
        windows = context_encoder.stretches(corpus.tokens, corpus.ends, positions.ravel())
        is_repeat[len(rows) :] = True
        passages = np.int32(np.where(is_repeat, -1, _passages(corpus, positions)))
        return rows, positions, windows.reshape(size, count, -1), passages

    def _external_vectors(self, windows: np.ndarray, passages: np.ndarray) -> np.ndarray:
        assert self.external and self.inventory.external
        tokens = as_tokens(windows[passages >= 0], self.corpus.words)
        vectors = np.zeros((*passages.shape, 2 * self.options.dim), np.float32)
        centre, matrix = self.inventory.external
        found = external_vectors(self.external.encode, *tokens)
        vectors[passages >= 0] = unit_rows((found - centre) @ matrix)
        return vectors


@functools.cache
def _programs(options: Options, mesh: Mesh) -> tuple[Any, Any]:
    """What encodes and what fits a batch of words, each device taking some of them."""

    def encode(shared: tuple[context_encoder.ContextEncoder, Lexicon], windows: Array) -> Array:
        flat = l2_normalize(context_encoder.encode(*shared, windows.reshape(-1, windows.shape[-1])))
        return flat.reshape(*windows.shape[:2], -1)

    def of_word(spread: Array, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        vectors, by_network, passages, lengths = inputs
        weights = em.use_weights(passages)
        posteriors = em.fit_senses(vectors, weights, options, spread)
        senses, others = (em.m_step(x, weights, posteriors) for x in (vectors, by_network))
        shares = posteriors @ (passages >= 0) / jnp.sum(passages >= 0).clip(1)
        fits = jnp.where(
            (posteriors > 0.5) & (passages >= 0), senses.means @ vectors.T + lengths, -9
        )
        typical = jax.vmap(_typical, (0, None, None))(fits, passages, options.examples)
        order = jnp.argsort(-shares)
        return tuple(
            each[order] for each in (shares, l2_normalize(senses.means), others.averages, typical)
        )

    def fit(spread: Array, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        is_cpu = jax.default_backend() == "cpu"  # One word's uses stay in its cache.
        with jax.default_matmul_precision("highest"):
            each = functools.partial(of_word, spread)
            return jax.lax.map(each, inputs) if is_cpu else jax.vmap(each)(inputs)

    return jit_sharded_by_rows(encode, mesh), jit_sharded_by_rows(fit, mesh)


def _typical(fits: Array, passages: Array, count: int) -> Array:
    """The uses that fit a sense best, each from another passage. −1 pads."""

    def take(fits: Array, _: None) -> tuple[Array, Array]:
        best = jnp.argmax(fits)
        return jnp.where(passages == passages[best], -9, fits), jnp.where(fits[best] > -9, best, -1)

    return jax.lax.scan(take, fits, length=count)[1]


def random_examples(corpus: Corpus, sample: Sample, count: int) -> np.ndarray:
    """[words, count, tokens]: random uses, for the words that are too rare to split."""
    examples = np.full((len(sample.sizes), count, 2 * EXAMPLE_REACH + 1), BLANK, np.int32)
    for number in range(count):
        rows = np.flatnonzero(sample.sizes > number)
        positions = sample.positions[sample.starts[rows] + number]
        examples[rows, number] = _examples_at(corpus, positions)
    return examples


def tagged_examples(
    corpus: Corpus, sample: Sample, rows: np.ndarray, tagger: SplitTagger, count: int
) -> np.ndarray:
    """[rows, components, count, tokens]: the surest uses here of senses found elsewhere."""
    positions, is_repeat = sample.of(rows, _TAGGED_USES)
    windows = context_encoder.stretches(corpus.tokens, corpus.ends, positions.ravel())
    posteriors = tagger.probabilities(windows).reshape(*positions.shape, -1).swapaxes(1, 2)
    fits = np.where((posteriors > 0.5) & ~is_repeat[:, None], posteriors, -9)
    of_word: Any = jax.vmap(functools.partial(_typical, count=count), (0, None))
    typical = np.asarray(jax.vmap(of_word)(fits, np.int32(_passages(corpus, positions))))
    examples = _examples_at(corpus, positions[np.arange(len(rows))[:, None, None], typical])
    return np.where(typical[..., None] < 0, BLANK, examples)


def _passages(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    return corpus.ends.searchsorted(positions, side="right") + positions // _PASSAGE


def _examples_at(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    windows = _as_examples(context_encoder.stretches(corpus.tokens, corpus.ends, positions.ravel()))
    return corpus.mark_gaps(windows, positions.ravel()).reshape(*positions.shape, windows.shape[1])


def _as_examples(windows: np.ndarray) -> np.ndarray:
    return windows[..., REACH - EXAMPLE_REACH : REACH + EXAMPLE_REACH + 1]


# MERGED from mixtures/training/splitting.py
# From one Gaussian for each word to one for each of its senses.
#
# The senses' weighted mean keeps the direction of the word's own vector, so that splitting a word
# costs nothing in similarity.


_LEAST_WORDS = 8  # With fewer to compare, nothing says what an unrelated use looks like.
_GROUPS, _EXTERNAL_GROUPS = (2000, 50), (150, 10)  # Words and uses, that a projection is fitted to.
_RIDGE = 1e-2  # Of the mean squared feature.
_LEAST_SPREAD = 0.01  # Or else rounding could part senses.


def split_words(
    rng: np.random.Generator,
    params: Mixture,
    corpus: Corpus,
    counts: np.ndarray,
    options: Options,
    stages: StageCallbacks,
    external: External | None = None,
    earlier: Inventory | None = None,
    settled: Mapping[int, Senses] | None = None,
) -> tuple[Mixture, Inventory]:
    """Splits the words of `params`, which have one component each.

    `counts` are the model's. An `earlier` model gives its encoders, and the senses that stay.
    """
    vectors, settled, size = params.means[:, 0], settled or {}, len(counts)
    lexicon, sample = Lexicon.of(vectors, counts), draw_uses(rng, corpus, options)
    common = top_k(corpus.counts, MOST_WORDS)
    common = common[(corpus.counts[common] >= options.min_uses) & (sample.sizes[common] > 0)]
    blank: Any = np.zeros(0)
    inventory = earlier or Inventory(blank, blank, blank, blank, np.float32(options.use_variance))
    is_external = np.zeros(size, bool)
    if inventory.is_external is not None:
        is_external[list(settled)] = inventory.is_external[list(settled)]
    require(
        len(common) >= _LEAST_WORDS or not external or settled,
        f"An encoder needs {_LEAST_WORDS} words of {options.min_uses} uses. Give more text.",
    )
    found: dict[int, Senses] = {}
    if len(common) >= _LEAST_WORDS:
        if inventory.encoder is None:
            groups = sample.of(rng.permutation(common)[: _GROUPS[0]], _GROUPS[1])[0]
            encoder = fit_encoder(rng, corpus, lexicon, sample.positions, groups, options, stages)
            inventory = inventory._replace(encoder=encoder)
        if external:
            wanted = common if external.rows is None else np.intersect1d(common, external.rows)
            is_external[np.setdiff1d(wanted, list(settled))] = True
            if inventory.external is None:
                fit = functools.partial(
                    _fit_external, rng, corpus, sample, common, external, options
                )
                *parts, spread = stages.keep("encoder", fit)
                inventory = inventory._replace(external=Projection(*parts), external_spread=spread)
        fitter = Fitter(corpus, sample, lexicon, inventory, external, options, device_mesh())
        found, to_centre = _with_offsets(dict(fitter.senses(common, is_external, stages)), lexicon)
        if not (earlier and earlier.encoder):
            inventory = inventory._replace(to_centre=to_centre)
    inventory = inventory._replace(
        examples=random_examples(corpus, sample, options.examples),
        is_external=is_external if is_external.any() else None,
    )
    params, inventory = _assembled(params, inventory, {**found, **settled}, lexicon, options)

    # The senses that `start` found came without examples, and are quoted from this corpus too.
    can_tag = sample.sizes > 0 if external else (sample.sizes > 0) & ~is_external
    rows = np.array([row for row in settled if inventory.sizes[row] > 1 and can_tag[row]], int)
    if len(rows) and options.examples:
        encode: Any = external and external.encode
        tagger = SplitTagger(corpus.words, inventory, lexicon, params.logits, lambda: encode)
        examples = tagged_examples(corpus, sample, rows, tagger, options.examples)
        for row, first, own in zip(rows, first_rows(inventory.sizes)[rows], examples, strict=True):
            inventory.examples[first : first + inventory.sizes[row]] = own[: inventory.sizes[row]]
    return params, inventory


def _assembled(
    params: Mixture,
    inventory: Inventory,
    found: Mapping[int, Senses],
    lexicon: Lexicon,
    options: Options,
) -> tuple[Mixture, Inventory]:
    """With a component for each sense that was found. `inventory` has examples for each word."""
    vectors, size, centres = params.means[:, 0], len(params.means), []
    sizes, is_fitted = np.ones(size, np.int32), np.zeros(size, bool)
    for row, own in found.items():
        sizes[row], is_fitted[row] = len(own.shares), len(own.centres) > 0
    first, owner = first_rows(sizes), np.repeat(np.arange(size), sizes)
    senses, examples = Mixture(*(field[owner, 0] for field in params)), inventory.examples[owner]
    for row, own in sorted(found.items()):
        at = slice(first[row], first[row] + sizes[row])
        senses.logits[at] = np.log(own.shares)
        if own.examples is not None:
            examples[at] = own.examples
        elif sizes[row] > 1:  # The word's random examples would be of any sense.
            examples[at] = context_encoder.BLANK
        centres.append(own.centres)
        if sizes[row] > 1:
            means = lexicon.directions[row] + own.offsets
            length = np.sqrt(own.shares @ np.sum(means**2, axis=1))
            senses.means[at] = means * np.linalg.norm(vectors[row]) / length
    inventory = inventory._replace(
        sizes=sizes,
        examples=examples,
        centres=np.vstack([np.zeros((0, 2 * options.dim)), *centres], dtype=np.float32),
        is_fitted=is_fitted,
    )
    return pad_components(senses, sizes, options.components), inventory


def _fit_external(
    rng: np.random.Generator,
    corpus: Corpus,
    sample: Sample,
    common: np.ndarray,
    external: External,
    options: Options,
) -> tuple[Any, ...]:
    """The projection to the vectors' 2·D principal components, and a word's usual spread there."""
    groups = sample.of(rng.permutation(common)[: _EXTERNAL_GROUPS[0]], _EXTERNAL_GROUPS[1])[0]
    windows = context_encoder.stretches(corpus.tokens, corpus.ends, groups.ravel())
    vectors = external_vectors(external.encode, *as_tokens(windows, corpus.words))
    width, centre = 2 * options.dim, vectors.mean(axis=0)
    axes = np.linalg.svd(vectors - centre, full_matrices=False)[2][:width].T
    reduced = unit_rows((vectors - centre) @ axes).reshape(*groups.shape, -1)
    spread = np.float32(max(reduced.var(axis=1, ddof=1).sum(axis=1).mean(), _LEAST_SPREAD))
    return centre, np.pad(axes, [(0, 0), (0, width - axes.shape[1])]), spread


def _with_offsets(
    found: Mapping[int, Senses], lexicon: Lexicon
) -> tuple[dict[int, Senses], np.ndarray]:
    """A word's vector is nearly linear in its mean use (Arora et al. 2018), and so is a sense's.

    Also gives the map the other way.
    """

    def regression(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        gram = features.T @ features
        gram += (_RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
        return np.linalg.solve(gram, features.T @ targets).astype(np.float32)

    means = np.stack([own.shares @ own.offsets for own in found.values()])
    directions, lengths = lexicon.directions[list(found)], np.linalg.norm(means, axis=1) + 1e-6
    to_vector = regression(unit_rows(means), directions)
    placed = {
        row: own._replace(offsets=(own.offsets - mean) / length @ to_vector)
        for (row, own), mean, length in zip(found.items(), means, lengths, strict=True)
    }
    return placed, regression(directions, means)
