"""From one Gaussian for each word to one for each of its senses.

The senses' weighted mean keeps the direction of the word's own vector, so that splitting a word
costs nothing in similarity.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from embedcore.corpus import Corpus
from embedcore.progress import AtStage, ignore_stage
from embedcore.search import top_k, unit_rows
from embedcore.threads import ahead
from mixtures import uses
from mixtures.bounds import Mixture
from mixtures.inventory import EXAMPLE_REACH, Inventory, first_rows, padded
from mixtures.options import MOST_USES, Options
from mixtures.training.clustering import cluster_uses, sums
from mixtures.training.encoder import fit_encoder
from mixtures.uses import BLANK, REACH, Encoder, Lexicon

_MOST_WORDS = 50_000  # The commonest may be split. This bounds the time and the memory.
_LEAST_WORDS = 8  # With fewer to compare, nothing says what an unrelated use looks like.
_GROUPS, _GROUP_USES = 4000, 50  # The words, and the uses of each, that the projections see.
_PASSAGE = 4096  # Tokens. A longer document counts as several.
_VAGUE = 0.64  # Of the median word's focus.
_RIDGE = 1e-2  # Of the mean squared feature.
_PIECE = 2**22
_WORDS_A_REPORT = 100


class Senses(NamedTuple):
    """Those of one word."""

    shares: np.ndarray  # [senses]
    centres: np.ndarray  # [senses, F]: the mean use.
    examples: np.ndarray  # [senses, examples, tokens]
    offsets: np.ndarray | None = None  # [senses, D]: from the word's direction, if known.


class _Sample(NamedTuple):
    """Positions in the corpus, word by word, and in random order within each word."""

    positions: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def of(self, row: int) -> np.ndarray:
        return self.positions[self.starts[row] : self.starts[row] + self.sizes[row]]


def split_words(
    rng: np.random.Generator,
    params: Mixture,
    corpus: Corpus,
    counts: np.ndarray,
    options: Options,
    encoder: Encoder | None = None,
    settled: Mapping[int, Senses] | None = None,
    at_stage: AtStage = ignore_stage,
) -> tuple[Mixture, Inventory]:
    """Splits the words of `params`, which have one component each.

    `counts` are the model's. An earlier model gives its `encoder`, and the senses that stay.
    """
    vectors, settled = params.means[:, 0], settled or {}
    lexicon, sample = Lexicon.of(vectors, counts), _draw(rng, corpus, options.examples)
    rows = top_k(corpus.counts, _MOST_WORDS)
    rows = rows[corpus.counts[rows] >= options.min_uses]
    found: dict[int, Senses] = {}
    if len(rows) >= _LEAST_WORDS and options.components > 1:
        encoder = encoder or _new_encoder(rng, corpus, lexicon, sample, rows, at_stage)
        shares_done = np.cumsum(sample.sizes[rows]) / sample.sizes[rows].sum()
        for row, own in _cluster_words(rng, corpus, lexicon, encoder, sample, rows, options):
            if len(found) % _WORDS_A_REPORT == 0:
                at_stage("clustering each word's uses", float(shares_done[len(found)]))
            found[row] = own
        found = _with_offsets(_without_vague_senses(found), lexicon.directions)
    found |= settled

    sizes = np.ones(len(vectors), np.int32)
    sizes[list(found)] = [len(own.shares) for own in found.values()]
    first, owner = first_rows(sizes), np.repeat(np.arange(len(sizes)), sizes)
    senses = Mixture(*(field[owner, 0] for field in params))
    examples = _first_examples(corpus, sample, options.examples)[owner]
    centres = []
    for row, own in sorted(found.items()):
        place = slice(first[row], first[row] + sizes[row])
        examples[place] = own.examples
        senses.logits[place] = np.log(own.shares)
        if sizes[row] > 1:
            means = lexicon.directions[row] + own.offsets
            length = np.sqrt(own.shares @ np.sum(means**2, axis=1))
            senses.means[place] = means * np.linalg.norm(vectors[row]) / length
            centres.append(unit_rows(own.centres))
    stacked = np.vstack(centres, dtype=np.float32) if centres else np.zeros((0, 0), np.float32)
    return padded(senses, sizes, options.components), Inventory(sizes, examples, stacked, encoder)


def _draw(rng: np.random.Generator, corpus: Corpus, examples: int) -> _Sample:
    wanted = np.full(len(corpus.counts), 4 * examples)
    wanted[top_k(corpus.counts, _MOST_WORDS)] = MOST_USES
    chances, parts = (wanted / np.maximum(corpus.counts, 1)).astype(np.float32), []
    for start in range(0, len(corpus.tokens), _PIECE):
        tokens = corpus.tokens[start : start + _PIECE]
        parts.append(start + np.flatnonzero(rng.random(len(tokens), np.float32) < chances[tokens]))
    positions = rng.permutation(np.concatenate(parts))
    words = corpus.tokens[positions]
    sizes = np.bincount(words, minlength=len(wanted))
    return _Sample(positions[np.argsort(words, kind="stable")], first_rows(sizes), sizes)


def _new_encoder(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    sample: _Sample,
    rows: np.ndarray,
    at_stage: AtStage,
) -> Encoder:
    chosen = rng.choice(rows, min(_GROUPS, len(rows)), replace=False)
    groups = np.stack([np.resize(sample.of(row), _GROUP_USES) for row in chosen])
    return fit_encoder(rng, corpus, lexicon, sample.positions, groups, at_stage)


def _cluster_words(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    encoder: Encoder,
    sample: _Sample,
    rows: np.ndarray,
    options: Options,
) -> Iterator[tuple[int, Senses]]:
    def encoded(batch: np.ndarray) -> Iterator[tuple[Any, ...]]:
        positions = np.concatenate([sample.of(row) for row in batch])
        stretches = uses.stretches(corpus.tokens, corpus.ends, positions)
        vectors = uses.encode_uses(encoder, lexicon, uses.without_the_word(stretches))
        passages = corpus.ends.searchsorted(positions, side="right") + positions // _PASSAGE
        cuts = np.cumsum(sample.sizes[batch])[:-1]
        by_word = (np.split(each, cuts) for each in (vectors, passages, stretches))
        return zip(batch.tolist(), *by_word, strict=True)

    # Encoding runs beside the clustering, whose many small steps would gain nothing from threads.
    batches = ahead(encoded, np.array_split(rows, 1 + len(rows) // 32), threads=1)
    with threadpool_limits(1, "blas"):
        for row, own, places, texts in itertools.chain.from_iterable(batches):
            labels = cluster_uses(rng, own, places, options.components, options.sense_likeness)
            sizes = np.bincount(labels)
            centres = sums(own, labels) / sizes[:, None].astype(np.float32)
            fits = np.where(labels == np.arange(len(sizes))[:, None], centres @ own.T, -np.inf)
            examples = [_typical(texts, fit, places, options.examples) for fit in fits]
            yield row, Senses(sizes / len(own), centres, np.stack(examples))


def _typical(
    stretches: np.ndarray, fit: np.ndarray, passages: np.ndarray, count: int
) -> np.ndarray:
    """The uses that fit a sense best, each from another passage, and long ones first."""
    texts = _as_examples(stretches)
    order = top_k(fit + np.mean(texts != BLANK, axis=1), len(fit))
    best = order[np.sort(np.unique(passages[order], return_index=True)[1])[:count]]
    examples = np.full((count, texts.shape[1]), BLANK, np.int32)
    examples[: len(best)] = texts[best]
    return examples


def _first_examples(corpus: Corpus, sample: _Sample, count: int) -> np.ndarray:
    """[words, count, tokens]: random uses, for the words that are too rare to cluster."""
    examples = np.full((len(sample.sizes), count, 2 * EXAMPLE_REACH + 1), BLANK, np.int32)
    for number in range(count):
        rows = np.flatnonzero(sample.sizes > number)
        positions = sample.positions[sample.starts[rows] + number]
        examples[rows, number] = _as_examples(uses.stretches(corpus.tokens, corpus.ends, positions))
    return examples


def _as_examples(stretches: np.ndarray) -> np.ndarray:
    return stretches[:, REACH - EXAMPLE_REACH : REACH + EXAMPLE_REACH + 1]


def _without_vague_senses(found: Mapping[int, Senses]) -> dict[int, Senses]:
    """A word like "which" occurs everywhere, and its clusters are mere slices of the corpus.

    Their uses agree little with one another, so that their mean uses are short.
    """
    focus = {row: own.shares @ np.linalg.norm(own.centres, axis=1) for row, own in found.items()}
    least = _VAGUE * np.median([*focus.values()])

    def whole(own: Senses) -> Senses:
        return Senses(np.ones(1), (own.shares @ own.centres)[None], own.examples[:1])

    return {row: whole(own) if focus[row] < least else own for row, own in found.items()}


def _with_offsets(found: Mapping[int, Senses], directions: np.ndarray) -> dict[int, Senses]:
    """A word's vector is nearly linear in its mean use (Arora et al. 2018), and so is a sense's."""
    means = np.stack([own.shares @ own.centres for own in found.values()])
    features, lengths = unit_rows(means), np.linalg.norm(means, axis=1) + 1e-6
    gram = features.T @ features
    gram += _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    to_vector = np.linalg.solve(gram, features.T @ directions[list(found)])
    return {
        row: own._replace(offsets=(own.centres - mean) / length @ to_vector)
        for (row, own), mean, length in zip(found.items(), means, lengths, strict=True)
    }
