"""Tagging: which sense of a word its context calls for.

`TextReader` is the entry point. It tags running text, and averages the tagged senses into a vector
for each text. It leaves Bayes' rule to one of two taggers:

- `SplitTagger`, for a model whose words were split, uses each word's mixture over its use vectors.
- `TrainedTagger`, for components that were trained from the start, uses the context's word vectors.

A *use* is one occurrence of a word. Its *window* is the rows of the known tokens around it, with
the word in the middle, and BLANK where there is no token.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse

from embedcore.arrays import top_k, unit_rows
from embedcore.device_arrays import in_batches
from embedcore.errors import require
from embedcore.tokenizer import Text, Tokenizer
from mixtures import gaussians
from mixtures.gaussians import Mixture
from mixtures.senses import context_encoder
from mixtures.senses.context_encoder import BLANK, NEAR, REACH, Lexicon, Windows
from mixtures.senses.external import ExternalReader
from mixtures.senses.inventory import Inventory, UseEncoder
from mixtures.similarity import SenseTable
from mixtures.training.batches import keep_probabilities, noise_probabilities, subsampling_threshold

Tokens = Sequence[str]
Tag = tuple[str, int | None, float]  # A token, its likeliest sense, and that sense's probability.

# A text of any length arrives in pieces. Each comes with whether the text ends with it.
Piece = tuple[Tokens, bool]
TaggedPiece = tuple[list[Tag], bool]


class Use(NamedTuple):
    """A word in a context."""

    row: int  # The word's row in the model.
    tokens: Tokens
    position: int | None  # The word's place among the tokens, or None if it is not among them.


class _Stretch(NamedTuple):
    """Consecutive tokens of one text, few enough to be tagged at once."""

    tokens: Tokens
    core: slice  # The tokens to tag. Those outside it are only their context.
    ends_text: bool


class TaggedBatch(NamedTuple):
    """Some passages, joined end to end. A passage is a text, or a long part of a very long text."""

    tokens: list[str]
    rows: np.ndarray  # [tokens]: each token's row, or BLANK for an unknown one.
    ends: np.ndarray  # [passages]: the position at which each passage ends.
    # [tokens, C]. They are 0 for an unknown token, and for one that is only another's context.
    probabilities: np.ndarray


class TextReader:
    """Tags and encodes text with one model's senses.

    Args:
        rows: From each word to its row.
        counts: Each word's count.
        table: The model's senses.
        inventory: The model's inventory, or None if its components were trained from the start.
        load_encoder: Returns the external encoder. It is called only once a word needs that.
    """

    def __init__(
        self,
        rows: Mapping[str, int],
        counts: np.ndarray,
        table: SenseTable,
        inventory: Inventory | None,
        load_encoder: Callable[[], UseEncoder],
    ) -> None:
        self._rows = rows
        self._counts = counts
        self._table = table
        self._inventory = inventory
        self._load_encoder = load_encoder

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        """Each word's direction and its weight for rarity."""
        return Lexicon.of(self._table.vectors, self._counts)

    @functools.cached_property
    def split_tagger(self) -> "SplitTagger":
        require(self._inventory is not None, "Only a model with split=True has densities of uses.")
        assert self._inventory is not None
        return SplitTagger(
            words=self._table.words,
            inventory=self._inventory,
            lexicon=self.lexicon,
            logits=self._table.params.logits,
            load_encoder=self._load_encoder,
        )

    @functools.cached_property
    def trained_tagger(self) -> "TrainedTagger":
        directions = self._table.directions.reshape(self._table.params.means.shape)
        return TrainedTagger(directions, self._table.weights, self._counts)

    # Running text

    def tags(self, pieces: Iterable[Piece]) -> Iterator[TaggedPiece]:
        """Tags every token. The result is cut into pieces of its own, of bounded size."""
        for batch in _batches(_stretches(pieces)):
            token_rows, _, probabilities = self._read_batch(batch)
            senses = probabilities.argmax(axis=1).astype(object)
            senses[token_rows == BLANK] = None
            tokens = itertools.chain.from_iterable(stretch.tokens for stretch in batch)
            tags = zip(tokens, senses.tolist(), probabilities.max(axis=1).tolist(), strict=True)
            for stretch in batch:
                stretch_tags = list(itertools.islice(tags, len(stretch.tokens)))
                yield stretch_tags[stretch.core], stretch.ends_text

    def batches(self, pieces: Iterable[Piece]) -> Iterator[TaggedBatch]:
        """Tags every token, as arrays."""
        for batch in _batches(_stretches(pieces)):
            yield self._tag_batch(batch)

    def _tag_batch(self, batch: Sequence[_Stretch]) -> TaggedBatch:
        token_rows, ends, probabilities = self._read_batch(batch)
        for stretch, end in zip(batch, ends, strict=True):
            of_stretch = probabilities[end - len(stretch.tokens) : end]
            of_stretch[: stretch.core.start] = 0
            of_stretch[stretch.core.stop :] = 0
        tokens = list(itertools.chain.from_iterable(stretch.tokens for stretch in batch))
        return TaggedBatch(tokens=tokens, rows=token_rows, ends=ends, probabilities=probabilities)

    def text_vectors(self, pieces: Iterable[Piece]) -> np.ndarray:
        """Returns [texts, D]: the direction of the weighted sum of each text's senses."""
        dim = self._table.directions.shape[1]
        stretch_sums = [np.zeros((0, dim), np.float32)]
        ends_text = []
        for batch in _batches(_stretches(pieces)):
            stretch_sums.append(self._sum_senses(self._tag_batch(batch)))
            ends_text += [stretch.ends_text for stretch in batch]
        starts_text = [True, *ends_text][:-1]
        text_sums = np.add.reduceat(np.vstack(stretch_sums), np.flatnonzero(starts_text))
        return unit_rows(text_sums).astype(np.float32)

    def _sum_senses(self, batch: TaggedBatch) -> np.ndarray:
        """Returns [stretches, D]: the senses' directions, weighted by probability and by rarity."""
        positions, senses = np.nonzero(batch.probabilities)
        rows = batch.rows[positions]
        weights = batch.probabilities[positions, senses] * self.lexicon.weights[rows]
        stretch_numbers = batch.ends.searchsorted(positions, side="right")
        entries = self._table.first_entries[rows] + senses
        shape = (len(batch.ends), len(self._table.directions))
        entry_weights = scipy.sparse.csr_array((weights, (stretch_numbers, entries)), shape)
        return entry_weights @ self._table.directions

    def _read_batch(self, batch: Sequence[_Stretch]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Joins the stretches, and finds the probabilities of each token's senses.

        Returns:
            The tokens' rows, the position at which each stretch ends, and the probabilities
            [tokens, C], which are all 0 for an unknown token.
        """
        tokens = itertools.chain.from_iterable(stretch.tokens for stretch in batch)
        token_rows = self._rows_of(tokens)
        ends = np.cumsum([len(stretch.tokens) for stretch in batch])
        if self._table.is_split:
            return token_rows, ends, self._split_probabilities(token_rows, ends)
        return token_rows, ends, self._trained_probabilities(token_rows, ends)

    def _split_probabilities(self, token_rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        # Training never saw the unknown words, so their neighbours close up here too.
        known_positions = np.flatnonzero(token_rows != BLANK)
        known_rows = token_rows[known_positions]
        known_ends = known_positions.searchsorted(ends)
        ambiguous = np.flatnonzero(self._table.sizes[known_rows] > 1)
        windows = context_encoder.windows_at(known_rows, known_ends, ambiguous)

        probabilities = np.zeros((len(token_rows), self._components), np.float32)
        probabilities[known_positions, 0] = 1
        posteriors = self.split_tagger.probabilities(windows, positions=ambiguous)
        probabilities[known_positions[ambiguous]] = posteriors
        return probabilities

    def _trained_probabilities(self, token_rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns [tokens, C]: each token's sense probabilities, in a model with split=False."""
        probabilities = np.zeros((len(token_rows), self._components), np.float32)
        for start, end in itertools.pairwise([0, *ends]):
            stretch_rows = token_rows[start:end]
            for position in np.flatnonzero(stretch_rows != BLANK).tolist():
                row = stretch_rows[position]
                senses = self._table.sense_of[row]
                if np.all(senses == senses[0]):
                    probabilities[start + position, senses[0]] = 1
                    continue
                first = max(0, position - TRAINED_REACH)
                context = stretch_rows[first : position + TRAINED_REACH + 1]
                by_component = self.trained_tagger.probabilities(row, context, position - first)
                by_sense = np.bincount(senses, by_component, minlength=self._components)
                probabilities[start + position] = by_sense
        return probabilities

    # Single uses

    def probabilities(self, uses: Sequence[Use]) -> np.ndarray:
        """Returns [uses, C]: the probability of each component of each use's word."""
        probabilities = self._table.weights[[use.row for use in uses]].astype(np.float64)
        if self._table.is_split:
            ambiguous = [n for n, use in enumerate(uses) if self._table.sizes[use.row] > 1]
            if ambiguous:
                windows = self.windows([uses[n] for n in ambiguous])
                probabilities[ambiguous] = self.split_tagger.probabilities(windows)
        else:
            for n, use in enumerate(uses):
                context = self._rows_of(use.tokens)
                probabilities[n] = self.trained_tagger.probabilities(use.row, context, use.position)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def windows(self, uses: Sequence[Use]) -> Windows:
        """Returns each use's window.

        If the word is not among its tokens, the rarest of them fill the window, but for the places
        right beside the word, whose order the network would read.
        """
        windows = np.full((len(uses), 2 * REACH + 1), BLANK, np.int32)
        far_places = np.setdiff1d(np.arange(2 * REACH + 1), [REACH, *NEAR])
        for window, use in zip(windows, uses, strict=True):
            window[REACH] = use.row
            token_rows = self._rows_of(use.tokens)
            if use.position is None:
                known_rows = _without_blanks(token_rows)
                rarest = known_rows[top_k(self.lexicon.weights[known_rows], len(far_places))]
                window[far_places[: len(rarest)]] = rarest
            else:
                before = _without_blanks(token_rows[: use.position])[-REACH:]
                after = _without_blanks(token_rows[use.position + 1 :])[:REACH]
                window[REACH - len(before) : REACH] = before
                window[REACH + 1 : REACH + 1 + len(after)] = after
        return windows

    def use_directions(self, windows: Windows, positions: np.ndarray | None = None) -> np.ndarray:
        """Returns [uses, F]: each use's vector, of length 1, or 0 if it has no known context.

        A model that has no context encoder takes the weighted average of the surrounding words.
        """
        if self._inventory is not None and self._inventory.encoder is not None:
            vectors = self.split_tagger.use_vectors(windows, positions)[:, :-1]
            has_context = np.any(context_encoder.without_the_word(windows) != BLANK, axis=1)
            return unit_rows(vectors) * np.asarray(has_context)[:, None]
        context = np.delete(windows, REACH, axis=1)
        weights = self.lexicon.weights
        directions = self.lexicon.directions
        sums = np.zeros((len(windows), directions.shape[1]), np.float32)
        for rows in context.T:
            sums += weights[rows, None] * directions[rows]
        return unit_rows(sums)

    def is_external(self, rows: np.ndarray) -> np.ndarray:
        """Returns whether each word's use vectors come from an external encoder."""
        if self._inventory is None or self._inventory.is_external is None:
            return np.zeros(len(rows), bool)
        return self._inventory.is_external[rows]

    @property
    def _components(self) -> int:
        return self._table.weights.shape[1]

    def _rows_of(self, tokens: Iterable[str]) -> np.ndarray:
        """Looks up each token's row, with BLANK for an unknown one. `map` keeps the loop in C."""
        return np.fromiter(map(self._rows.get, tokens, itertools.repeat(BLANK)), int)


def _without_blanks(token_rows: np.ndarray) -> np.ndarray:
    return token_rows[token_rows != BLANK]


def locate_word(
    tokenizer: Tokenizer, word: str, context: Text, position: int | None
) -> tuple[Tokens, int | None]:
    """Returns the context's tokens, with phrases joined, and the word's position among them.

    Without a `position`, that is the word's first occurrence, or None if it has none.
    """
    is_string = isinstance(context, str)
    tokens = tokenizer(context) if is_string else list(context)
    if position is None:
        if word not in tokens:
            return tokens, None
        position = tokens.index(word)
    require(
        position in range(len(tokens)),
        f"position {position} is outside the context's {len(tokens)} tokens.",
    )
    if is_string:
        return tokens, position
    # Each side's phrases are joined apart, so that none swallows the word.
    before = tokenizer(tokens[:position])
    after = tokenizer(tokens[position + 1 :])
    return [*before, tokens[position], *after], len(before)


# Cutting texts, so that memory does not grow with their length

_BATCH_TOKENS = 2**16
_MARGIN = 1000  # Tokens of context. It is far more than a window, which skips the unknown ones.


def _stretches(pieces: Iterable[Piece]) -> Iterator[_Stretch]:
    """Recuts the pieces of texts into stretches of bounded size, with margins that overlap."""
    tokens: list[str] = []
    untagged = 0  # The position in `tokens` of the first one that is in no stretch's core yet.
    for piece_tokens, ends_text in pieces:
        tokens += piece_tokens
        while len(tokens) - untagged > _BATCH_TOKENS + _MARGIN:
            margin_start = max(0, untagged - _MARGIN)
            core_end = untagged + _BATCH_TOKENS
            yield _Stretch(
                tokens=tokens[margin_start : core_end + _MARGIN],
                core=slice(untagged - margin_start, core_end - margin_start),
                ends_text=False,
            )
            untagged = core_end

        no_longer_needed = max(0, untagged - _MARGIN)
        tokens = tokens[no_longer_needed:]
        untagged -= no_longer_needed
        if ends_text:
            yield _Stretch(tokens=tokens, core=slice(untagged, len(tokens)), ends_text=True)
            tokens = []
            untagged = 0


def _batches(stretches: Iterable[_Stretch]) -> Iterator[list[_Stretch]]:
    """Groups stretches into batches of about `_BATCH_TOKENS` tokens."""
    batch = []
    size = 0
    for stretch in stretches:
        batch.append(stretch)
        size += len(stretch.tokens) + 1  # Empty texts must fill a batch too.
        if size >= _BATCH_TOKENS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def join_pieces(pieces: Iterable[TaggedPiece]) -> Iterator[list[Tag]]:
    """Yields the tags of each whole text."""
    text_tags: list[Tag] = []
    for tags, ends_text in pieces:
        text_tags += tags
        if ends_text:
            yield text_tags
            text_tags = []


# Tagging split words

_BATCH_USES = 2048


class SplitTagger:
    """Applies Bayes' rule to a use vector x: p(sense c | x) ∝ p_c·N(x; centre_c, variance).

    Args:
        words: The vocabulary.
        inventory: The senses' centres, and what makes use vectors.
        lexicon: The words' directions and weights.
        logits: [words, C]: the log of each sense's share p_c.
        load_encoder: Returns the external encoder. It is called only once a word needs that.

    Where a method takes `positions`, they are the uses' places in one text, in ascending order. An
    external encoder then reads the uses that are near each other in one pass.
    """

    def __init__(
        self,
        words: Sequence[str],
        inventory: Inventory,
        lexicon: Lexicon,
        logits: np.ndarray,
        load_encoder: Callable[[], UseEncoder],
    ) -> None:
        self._words = words
        self._inventory = inventory
        self._lexicon = lexicon
        self._logits = logits
        self._load_encoder = load_encoder
        self._first_centres = inventory.first_centres
        self._encoder_on_device = jax.device_put(inventory.encoder)
        self._lexicon_on_device = jax.device_put(lexicon)

    def probabilities(self, windows: Windows, positions: np.ndarray | None = None) -> np.ndarray:
        """Returns [uses, C]. A use with no other known word around it gets the word's shares."""
        probabilities = [np.zeros((0, self._logits.shape[1]), np.float32)]
        for start in range(0, len(windows), _BATCH_USES):
            uses = slice(start, start + _BATCH_USES)
            batch = windows[uses]
            rows = batch[:, REACH]
            vectors = self.use_vectors(batch, None if positions is None else positions[uses])
            posteriors = in_batches(_posteriors, (self.densities(rows), vectors), _BATCH_USES)
            context = context_encoder.without_the_word(batch)
            is_alone = np.all(context == BLANK, axis=1, keepdims=True)
            probabilities.append(np.where(is_alone, np.exp(self._logits[rows]), posteriors))
        return np.vstack(probabilities)

    def use_vectors(self, windows: Windows, positions: np.ndarray | None = None) -> np.ndarray:
        """Returns [uses, F + 1], each of length 1.

        The encoder gives a vector v of F numbers, which is shorter for a short context. The last
        coordinate is √(1 − |v|²), so that all uses lie on the unit sphere. Every sense's centre is
        0 there, so that coordinate favours no sense, and a short context is only weak evidence.
        """
        vectors = context_encoder.encode_all(
            self._encoder_on_device, self._lexicon_on_device, windows
        )

        if self._inventory.is_external is not None and self._inventory.external is not None:
            external_uses = np.flatnonzero(self._inventory.is_external[windows[:, REACH]])
            for start in range(0, len(external_uses), _BATCH_USES):
                uses = external_uses[start : start + _BATCH_USES]
                vectors[uses], _ = self._external_reader.use_vectors(
                    self._inventory,
                    windows[uses],
                    context_vectors=vectors[uses],
                    positions=None if positions is None else positions[uses],
                )

        missing_lengths = np.sqrt(np.maximum(1 - np.sum(vectors**2, axis=1), 0))
        return np.column_stack([vectors, missing_lengths])

    @functools.cached_property
    def _external_reader(self) -> ExternalReader:
        return ExternalReader(self._load_encoder(), self._words, self._lexicon)

    def densities(self, rows: np.ndarray) -> Mixture:
        """Returns the words' mixtures over use vectors, [rows, C, ...], with spare components."""
        inventory = self._inventory
        logits = self._logits[rows]
        is_fitted = inventory.is_fitted[rows]
        require(
            is_fitted.all() or inventory.to_centre is not None,
            "This model has densities only for its words of several senses. Train it again.",
        )

        # A spare component, which has no weight, repeats the word's last sense.
        senses = np.minimum(np.arange(logits.shape[1]), inventory.sizes[rows, None] - 1)
        centre_rows = np.where(is_fitted[:, None], self._first_centres[rows, None] + senses, 0)
        centres = inventory.centres[centre_rows]  # [rows, C, F]
        if not is_fitted.all():
            guesses = self._lexicon.directions[rows[~is_fitted]] @ inventory.to_centre
            centres[~is_fitted] = unit_rows(guesses)[:, None]

        means = np.pad(centres, [(0, 0), (0, 0), (0, 1)])  # For a use vector's last coordinate.
        log_variances = np.full((*logits.shape, 1), np.log(inventory.variance), np.float32)
        return Mixture(logits, means, log_variances)


@jax.jit
def _posteriors(inputs: tuple[Mixture, jax.Array]) -> jax.Array:
    densities, use_vectors = inputs
    return jax.nn.softmax(gaussians.joint_log_probs(densities, use_vectors))


# Tagging components that were trained from the start

TRAINED_REACH = 25  # Tokens on either side, whose weight falls linearly with their distance.
CONCENTRATION = 4.0  # κ, the log-likelihood that a unit of cosine is worth.
TRUST = 0.7  # It scales the evidence. With κ, it gives the least log loss on WiC's train split.

_BACKGROUND_WORDS = 512
_BACKGROUND_EXPONENT = 0.75
# A context word counts as often as subsampling with these two settings would keep it.
_SUBSAMPLE = 1e-4
_LEAST_KEPT = 0.4


class TrainedTagger:
    """Applies Bayes' rule to the words around a use, taking them one at a time.

        p(context word | component i) ∝ count^0.75 · Σ_j q_j·exp(κ·cosine_ij)

    Here j runs over the context word's components, whose weights are q_j. Only the means'
    directions count, so it serves every energy and every way of setting the variances.

    Attributes:
        informativeness: [words]: how much each word counts in a context. Common ones count little.
        background_rows: A sample of words, which stands for the vocabulary in the normaliser.
    """

    def __init__(self, directions: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
        self._directions = directions  # [words, C, D]
        self._weights = weights  # [words, C]
        threshold = subsampling_threshold(counts, _SUBSAMPLE, _LEAST_KEPT)
        self.informativeness = keep_probabilities(counts, threshold)
        # The sample is at evenly spaced quantiles of count^0.75.
        quantiles = (np.arange(_BACKGROUND_WORDS) + 0.5) / _BACKGROUND_WORDS
        cumulative = np.cumsum(noise_probabilities(counts, _BACKGROUND_EXPONENT))
        self.background_rows = cumulative.searchsorted(quantiles)

    def probabilities(self, row: int, context: np.ndarray, position: int | None) -> np.ndarray:
        """Returns [C]: the probability of each component of the word in `row`.

        Args:
            row: The word's row.
            context: The rows of the tokens, with BLANK for unknown ones.
            position: The word's place in `context`. If it is None, all tokens are equally near.
        """
        nearness = np.ones(len(context))
        if position is not None:
            distances = np.abs(np.arange(len(context)) - position)
            nearness = np.maximum(0, 1 - (distances - 1) / TRAINED_REACH)
            nearness[distances == 0] = 0
        is_evidence = (context != BLANK) & (context != row) & (nearness > 0)
        context_rows = context[is_evidence]
        token_weights = nearness[is_evidence] * self.informativeness[context_rows]

        normalisers = self._affinities(row, self.background_rows).mean(axis=1, keepdims=True)
        log_likelihoods = np.log(self._affinities(row, context_rows) / normalisers)  # [C, tokens]
        # The words of a text are far from independent, so their evidence grows as a square root.
        evidence = TRUST * log_likelihoods @ token_weights / np.sqrt(1 + token_weights.sum())
        posterior = self._weights[row] * np.exp(evidence - evidence.max())
        return posterior / posterior.sum()

    def _affinities(self, row: int, other_rows: np.ndarray) -> np.ndarray:
        """Returns Σ_j q_j·exp(κ·cosine_ij), as [the word's components i, other words]."""
        cosines = np.einsum("id,wjd->iwj", self._directions[row], self._directions[other_rows])
        return np.sum(self._weights[other_rows] * np.exp(CONCENTRATION * cosines), axis=-1)
