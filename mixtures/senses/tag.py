"""Which sense of a split word a use has: Bayes' rule on the word's mixture over its uses."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from embedcore.arrays import top_k, unit_rows
from embedcore.errors import require
from embedcore.tokenizer import Text, Tokenizer
from mixtures import gaussians
from mixtures.gaussians import Mixture
from mixtures.senses import context_encoder
from mixtures.senses.context_encoder import BLANK, NEAR, REACH, Lexicon, Windows
from mixtures.senses.inventory import Inventory, UseEncoder, as_tokens, external_vectors
from mixtures.similarity import SenseTable
from mixtures.training.batches import keep_probabilities, noise_probabilities, subsampling_threshold

_FEW, _MANY = 16, 2048  # Uses at a time. Two sizes need little compiling.


class Tagger:
    """Its methods take the rows of n words, and the windows [n, 2·REACH + 1] around them."""

    def __init__(
        self,
        words: Sequence[str],
        inventory: Inventory,
        lexicon: Lexicon,
        logits: np.ndarray,
        use_encoder: Callable[[], UseEncoder],
    ) -> None:
        self._words, self._inventory, self._logits = words, inventory, logits
        self._lexicon, self._use_encoder = lexicon, use_encoder
        self._first = inventory.first_centres
        self._on_device = jax.device_put((inventory.encoder, lexicon))

    def vectors(self, windows: Windows) -> np.ndarray:
        """[n, F + 1], of length 1. The last number is what a short context leaves unsaid."""
        inventory = self._inventory
        require(inventory.encoder is not None, "This model's corpus was too small to learn uses.")
        vectors = _in_batches(
            lambda part: _encode(*self._on_device, part), windows.astype(np.int32)
        )
        if inventory.is_external is not None and inventory.external is not None:
            own = np.flatnonzero(inventory.is_external[windows[:, context_encoder.REACH]])
            if len(own):
                found = external_vectors(self._use_encoder(), *as_tokens(windows[own], self._words))
                centre, matrix = inventory.external
                require(found.shape[1] == len(centre), "That is not the encoder that trained this.")
                vectors[own] = unit_rows((found - centre) @ matrix)
        return np.c_[vectors, np.sqrt(np.maximum(1 - np.sum(vectors**2, axis=1), 0))]

    def densities(self, rows: np.ndarray) -> Mixture:
        """[n, components, ...], in which a spare component has no weight."""
        inventory, logits = self._inventory, self._logits[rows]
        is_fitted = inventory.is_fitted[rows]
        require(
            is_fitted.all() or inventory.to_centre is not None,
            "This model has densities only for its words of several senses. Train it again.",
        )
        senses = np.minimum(np.arange(logits.shape[1]), inventory.sizes[rows, None] - 1)
        means = inventory.centres[np.where(is_fitted[:, None], self._first[rows, None] + senses, 0)]
        if not is_fitted.all():
            guessed = self._lexicon.directions[rows[~is_fitted]] @ inventory.to_centre
            means[~is_fitted] = unit_rows(guessed)[:, None]
        means = np.pad(means, [(0, 0), (0, 0), (0, 1)])
        return Mixture(logits, means, np.full((*logits.shape, 1), np.log(inventory.variance), "f"))

    def probabilities(self, windows: Windows) -> np.ndarray:
        """[n, components]. With no other known word around it, a use has the word's shares."""
        parts = [np.zeros((0, self._logits.shape[1]), np.float32)]
        for part in np.split(windows, range(_MANY, len(windows), _MANY)) if len(windows) else ():
            rows = part[:, context_encoder.REACH]
            posteriors = _in_batches(_posteriors, (self.densities(rows), self.vectors(part)))
            is_alone = np.all(
                context_encoder.without_the_word(part) == BLANK, axis=1, keepdims=True
            )
            parts.append(np.where(is_alone, np.exp(self._logits[rows]), posteriors))
        return np.vstack(parts)


def _in_batches(function: Callable[[Any], Any], inputs: Any) -> np.ndarray:
    count = len(jax.tree.leaves(inputs)[0])
    size, parts = _FEW if count <= 4 * _FEW else _MANY, []
    for first in range(0, count, size):
        rows = np.minimum(np.arange(first, first + size), count - 1)
        parts.append(np.asarray(function(jax.tree.map(lambda x, at=rows: x[at], inputs))))
    return np.concatenate(parts)[:count]


_encode = jax.jit(context_encoder.encode)


@jax.jit
def _posteriors(inputs: tuple[Mixture, jax.Array]) -> jax.Array:
    return jax.nn.softmax(gaussians.joint_log_probs(*inputs))


# MERGED from mixtures/disambiguation.py
# Which sense of a word its context calls for, by Bayes' rule over the words around it.


_CONCENTRATION = 4.0  # The log-likelihood that a unit of cosine is worth.
_TRUST = 0.7  # With _CONCENTRATION, it gives the least log loss on WiC's train split.
_REACH = 25  # Tokens on either side, which count for less with distance.
_BACKGROUND_WORDS = 512
_SUBSAMPLE, _LEAST_KEPT = 1e-4, 0.4  # A word counts as often as this subsampling would keep it.


class Disambiguator:
    """p(context word | sense) ∝ count^0.75 · Σ_j q_j·exp(κ·cosine), over the word's senses j.

    It uses the means' directions alone, so it serves every energy and every way of setting
    the variances.
    """

    def __init__(self, directions: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
        self._directions, self._weights = directions, weights
        threshold = subsampling_threshold(counts, _SUBSAMPLE, _LEAST_KEPT)
        self._informativeness = keep_probabilities(counts, threshold)
        # Evenly spaced quantiles of count^0.75 stand for the vocabulary in the normaliser.
        quantiles = (np.arange(_BACKGROUND_WORDS) + 0.5) / _BACKGROUND_WORDS
        self._background = np.cumsum(noise_probabilities(counts, 0.75)).searchsorted(quantiles)

    def probabilities(self, word: int, context: np.ndarray, position: int | None) -> np.ndarray:
        """`context` holds the rows of the tokens, with -1 for unknown ones."""
        nearness = np.ones(len(context))
        if position is not None:
            distance = np.abs(np.arange(len(context)) - position)
            nearness = np.maximum(0, 1 - (distance - 1) / _REACH) * (distance > 0)
        useful = (context >= 0) & (context != word) & (nearness > 0)
        context, nearness = context[useful], nearness[useful]

        normalizers = self._affinities(word, self._background).mean(1, keepdims=True)
        log_likelihoods = np.log(self._affinities(word, context) / normalizers)
        say = nearness * self._informativeness[context]
        # The words of a text are far from independent, so their evidence grows as a square root.
        evidence = _TRUST * log_likelihoods @ say / np.sqrt(1 + say.sum())
        posterior = self._weights[word] * np.exp(evidence - evidence.max())
        return posterior / posterior.sum()

    def _affinities(self, word: int, others: np.ndarray) -> np.ndarray:
        cosines = np.einsum("id,wjd->iwj", self._directions[word], self._directions[others])
        return np.sum(self._weights[others] * np.exp(_CONCENTRATION * cosines), axis=-1)


# MERGED from mixtures/reading.py
# Running text through a model: the sense of each token, and a vector for each text.


Tag = tuple[str, int | None, float]  # A token, its likeliest sense, and that sense's probability.
Tokens = Sequence[str]
Piece = tuple[Tokens, bool]  # Some of a text's tokens, and whether it ends with them.

_BATCH_TOKENS = 2**16
_TRAINED_REACH = 25  # That of a Disambiguator.
_MARGIN = 1000  # Tokens. Far more than a use's window, which skips the unknown ones.


class Use(NamedTuple):
    row: int  # Of the word.
    tokens: Tokens
    position: int | None  # None if the word is not among them.


class _Stretch(NamedTuple):
    tokens: Tokens
    own: slice  # The rest is context.
    ends_text: bool


class Reader:
    """Split words are read by their Tagger, and trained components by a Disambiguator."""

    def __init__(
        self,
        rows: Mapping[str, int],
        counts: np.ndarray,
        table: SenseTable,
        lexicon: Lexicon,
        tagger: Tagger | None,
    ) -> None:
        self._rows, self._counts, self._table = rows, counts, table
        self._lexicon, self._tagger = lexicon, tagger

    def probabilities(self, found: Sequence[Use]) -> np.ndarray:
        """[uses, components]"""
        result = self._table.weights[[use.row for use in found]].astype(np.float64)
        if not self._tagger:
            for at, (row, tokens, position) in enumerate(found):
                result[at] = self._disambiguator.probabilities(row, self._ids(tokens), position)
        elif split := [at for at, use in enumerate(found) if self._table.sizes[use.row] > 1]:
            result[split] = self._tagger.probabilities(self.windows([found[at] for at in split]))
        return result / result.sum(axis=1, keepdims=True)

    def windows(self, found: Sequence[Use]) -> context_encoder.Windows:
        """A word that is not among its tokens has the rarest of them around it, at a distance."""
        windows = np.full((len(found), 2 * REACH + 1), BLANK, np.int32)
        far = np.setdiff1d(np.arange(2 * REACH + 1), [REACH, *NEAR])
        for window, (row, tokens, position) in zip(windows, found, strict=True):
            ids, window[REACH] = self._ids(tokens), row
            if position is None:
                known = ids[ids != BLANK]
                rarest = known[top_k(self._lexicon.weights[known], len(far))]
                window[far[: len(rarest)]] = rarest
            else:
                before, after = (own[own != BLANK] for own in (ids[:position], ids[position + 1 :]))
                before, after = before[-REACH:], after[:REACH]
                window[REACH - len(before) : REACH] = before
                window[REACH + 1 :][: len(after)] = after
        return windows

    def tags(self, pieces: Iterable[Piece]) -> Iterator[tuple[list[Tag], bool]]:
        """The tags of each stretch, and whether a text ends with it."""
        for batch in _batches(_with_margins(pieces)):
            ids, _, probabilities = self._read([each.tokens for each in batch])
            senses = probabilities.argmax(axis=1).astype(object)
            senses[ids == BLANK] = None
            tokens = itertools.chain.from_iterable(each.tokens for each in batch)
            tags = zip(tokens, senses.tolist(), probabilities.max(axis=1).tolist(), strict=True)
            for each in batch:
                yield list(itertools.islice(tags, len(each.tokens)))[each.own], each.ends_text

    def vectors(self, pieces: Iterable[Piece]) -> np.ndarray:
        table = self._table
        parts, is_first = [np.zeros((0, table.directions.shape[1]), np.float32)], [True]
        for batch in _batches(_with_margins(pieces)):
            ids, ends, probabilities = self._read([each.tokens for each in batch])
            for each, end in zip(batch, ends, strict=True):
                stretch = probabilities[end - len(each.tokens) : end]
                stretch[: each.own.start] = stretch[each.own.stop :] = 0
            places, senses = np.nonzero(probabilities)
            weights = probabilities[places, senses] * self._lexicon.weights[ids[places]]
            cells = ends.searchsorted(places, side="right"), table.first[ids[places]] + senses
            shape = len(batch), len(table.directions)
            parts.append(scipy.sparse.csr_array((weights, cells), shape) @ table.directions)
            is_first += [each.ends_text for each in batch]
        sums = np.add.reduceat(np.vstack(parts), np.flatnonzero(is_first[:-1]))
        return unit_rows(sums).astype(np.float32)

    def _ids(self, tokens: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self._rows.get, tokens, itertools.repeat(BLANK)), int)

    def _read(self, batch: Sequence[Tokens]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids of all tokens, where each text ends, and [tokens, C] probabilities of senses."""
        ids, ends = self._ids(itertools.chain(*batch)), np.cumsum([*map(len, batch)])
        probabilities = np.zeros((len(ids), self._table.weights.shape[1]), np.float32)
        read = self._read_split if self._tagger else self._read_trained
        read(ids, ends, probabilities)
        return ids, ends, probabilities

    def _read_split(self, ids: np.ndarray, ends: np.ndarray, result: np.ndarray) -> None:
        assert self._tagger
        # Training never saw the unknown words, so their neighbours close up here too.
        places = np.flatnonzero(ids != BLANK)
        known, known_ends = ids[places], places.searchsorted(ends)
        result[places, 0] = 1
        ambiguous = np.flatnonzero(self._table.sizes[known] > 1)
        windows = context_encoder.stretches(known, known_ends, ambiguous)
        result[places[ambiguous]] = self._tagger.probabilities(windows)

    def _read_trained(self, ids: np.ndarray, ends: np.ndarray, result: np.ndarray) -> None:
        for first, end in zip([0, *ends], ends, strict=False):
            for place in first + np.flatnonzero(ids[first:end] != BLANK):
                senses = self._table.sense_of[ids[place]]
                if np.all(senses == senses[0]):
                    result[place, senses[0]] = 1
                    continue
                start = max(first, place - _TRAINED_REACH)
                context = ids[start : min(end, place + _TRAINED_REACH + 1)]
                own = self._disambiguator.probabilities(ids[place], context, int(place - start))
                result[place] = np.bincount(senses, own, len(senses))

    @functools.cached_property
    def _disambiguator(self) -> Disambiguator:
        table = self._table
        directions = table.directions.reshape(table.params.means.shape)
        return Disambiguator(directions, table.weights, self._counts)


def located(
    tokenizer: Tokenizer, word: str, context: Text, position: int | None
) -> tuple[Tokens, int | None]:
    """The context's tokens, with phrases joined, and the word's place among them."""
    is_text = isinstance(context, str)
    tokens = tokenizer(context) if is_text else list(context)
    if position is None and word in tokens:
        position = tokens.index(word)
    require(
        position is None or position in range(len(tokens)),
        f"position {position} is outside the context's {len(tokens)} tokens.",
    )
    if position is not None and not is_text:
        before, after = tokenizer(tokens[:position]), tokenizer(tokens[position + 1 :])
        tokens, position = [*before, tokens[position], *after], len(before)
    return tokens, position


def whole_texts(stretches: Iterable[tuple[list[Tag], bool]]) -> Iterator[list[Tag]]:
    text: list[Tag] = []
    for tags, ends_text in stretches:
        text += tags
        if ends_text:
            yield text
            text = []


def _with_margins(pieces: Iterable[Piece]) -> Iterator[_Stretch]:
    """Cuts long texts into stretches, so that memory does not follow a text's length."""
    tokens: list[str] = []
    start = 0
    for more, ends_text in pieces:
        tokens += more
        while len(tokens) - start > _BATCH_TOKENS + _MARGIN:
            first, end = max(0, start - _MARGIN), start + _BATCH_TOKENS
            yield _Stretch(tokens[first : end + _MARGIN], slice(start - first, end - first), False)
            start = end
        first = max(0, start - _MARGIN)
        tokens, start = tokens[first:], start - first
        if ends_text:
            yield _Stretch(tokens, slice(start, len(tokens)), True)
            tokens, start = [], 0


def _batches(stretches: Iterable[_Stretch]) -> Iterator[list[_Stretch]]:
    batch, size = [], 0
    for stretch in stretches:
        batch.append(stretch)
        size += len(stretch.tokens) + 1
        if size >= _BATCH_TOKENS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
