"""Drawing each word's uses from the corpus, and fitting their senses a batch at a time."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from embedcore.corpus import Corpus
from embedcore.linalg import unit
from embedcore.mesh import REPLICATED, SPLIT, by_rows, place, to_host
from embedcore.progress import Stages
from embedcore.search import unit_rows
from embedcore.threads import ahead
from mixtures import sense_mixture, uses
from mixtures.inventory import (
    EXAMPLE_REACH,
    Inventory,
    Senses,
    UseEncoder,
    as_tokens,
    external_vectors,
    first_rows,
)
from mixtures.options import Options
from mixtures.tagging import Tagger
from mixtures.uses import BLANK, REACH, Lexicon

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
        self, rows: np.ndarray, is_external: np.ndarray, stages: Stages
    ) -> Iterator[tuple[int, Senses]]:
        """Each word's senses. Their `offsets` are still their mean uses, by the network."""
        encode, fit = _programs(self.options, self.mesh)
        shared = place((self.inventory.encoder, self.lexicon), self.mesh, REPLICATED)
        batches = list(self._batches(rows, is_external))

        def compute(batch: Any, positions: Any, windows: Any, passages: Any) -> Any:
            by_network = vectors = encode(shared, place(windows, self.mesh, SPLIT))
            spread = self.inventory.external_spread if is_external[batch[0]] else 1
            if is_external[batch[0]]:
                vectors = place(self._external_vectors(windows, passages), self.mesh, SPLIT)
            lengths = np.mean(_as_examples(windows) != BLANK, axis=-1, dtype=np.float32)
            inputs = vectors, by_network, *place((passages, lengths), self.mesh, SPLIT)
            *found, typical = to_host(fit(np.float32(spread), inputs))
            chosen = positions[np.arange(len(windows))[:, None, None], typical]
            examples = _examples_at(self.corpus, chosen)
            found.append(np.where(typical[..., None] < 0, BLANK, examples))
            return [each[: len(batch)] for each in found]

        def kept(number: int) -> list[Any]:
            batch = batches[number]
            return stages.keep(f"senses-{number}", lambda: compute(*self._inputs(batch)))

        # Threads fill a CPU's cores. Hosts must stay in step, and an encoder may not be reentrant.
        each: Any = map if self.external or jax.process_count() > 1 else ahead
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
        windows = uses.stretches(corpus.tokens, corpus.ends, positions.ravel())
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

    def encode(shared: tuple[uses.Encoder, Lexicon], windows: Array) -> Array:
        flat = unit(uses.encode(*shared, windows.reshape(-1, windows.shape[-1])))
        return flat.reshape(*windows.shape[:2], -1)

    def of_word(spread: Array, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        vectors, by_network, passages, lengths = inputs
        weights = sense_mixture.use_weights(passages)
        posteriors = sense_mixture.fit_senses(vectors, weights, options, spread)
        senses, others = (
            sense_mixture.m_step(x, weights, posteriors) for x in (vectors, by_network)
        )
        shares = posteriors @ (passages >= 0) / jnp.sum(passages >= 0).clip(1)
        fits = jnp.where(
            (posteriors > 0.5) & (passages >= 0), senses.means @ vectors.T + lengths, -9
        )
        typical = jax.vmap(_typical, (0, None, None))(fits, passages, options.examples)
        order = jnp.argsort(-shares)
        return tuple(each[order] for each in (shares, unit(senses.means), others.averages, typical))

    def fit(spread: Array, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        is_cpu = jax.default_backend() == "cpu"  # One word's uses stay in its cache.
        with jax.default_matmul_precision("highest"):
            each = functools.partial(of_word, spread)
            return jax.lax.map(each, inputs) if is_cpu else jax.vmap(each)(inputs)

    return by_rows(encode, mesh), by_rows(fit, mesh)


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
    corpus: Corpus, sample: Sample, rows: np.ndarray, tagger: Tagger, count: int
) -> np.ndarray:
    """[rows, components, count, tokens]: the surest uses here of senses found elsewhere."""
    positions, is_repeat = sample.of(rows, _TAGGED_USES)
    windows = uses.stretches(corpus.tokens, corpus.ends, positions.ravel())
    posteriors = tagger.probabilities(windows).reshape(*positions.shape, -1).swapaxes(1, 2)
    fits = np.where((posteriors > 0.5) & ~is_repeat[:, None], posteriors, -9)
    of_word: Any = jax.vmap(functools.partial(_typical, count=count), (0, None))
    typical = np.asarray(jax.vmap(of_word)(fits, np.int32(_passages(corpus, positions))))
    examples = _examples_at(corpus, positions[np.arange(len(rows))[:, None, None], typical])
    return np.where(typical[..., None] < 0, BLANK, examples)


def _passages(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    return corpus.ends.searchsorted(positions, side="right") + positions // _PASSAGE


def _examples_at(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    windows = _as_examples(uses.stretches(corpus.tokens, corpus.ends, positions.ravel()))
    return corpus.with_gaps(windows, positions.ravel()).reshape(*positions.shape, windows.shape[1])


def _as_examples(windows: np.ndarray) -> np.ndarray:
    return windows[..., REACH - EXAMPLE_REACH : REACH + EXAMPLE_REACH + 1]
