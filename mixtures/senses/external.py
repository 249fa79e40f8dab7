"""Use vectors from an *external* encoder: a BERT, or a function of the user's.

A use is described by three *views*, each centred and of length 1:

- its *state*, which is what the encoder gives for it;
- its *substitutes*, the words that a BERT finds likely in its place, averaged as our word vectors
  (after Amrami and Goldberg 2019). Other encoders lack this view;
- its vector from our own context encoder, which knows the topic.

The views are joined, and projected to the width of our own use vectors. So the same mixture serves
for both kinds. Begin with `ExternalReader.read`, and then `use_vectors`.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from embedcore.arrays import unit_rows
from embedcore.errors import require
from mixtures import bert, word_forms
from mixtures.senses.context_encoder import BLANK, REACH, Lexicon, Projection, Windows
from mixtures.senses.inventory import SUBSTITUTES, Inventory, UseEncoder, ViewScaling, as_tokens

# Stored models depend on these.
_BERT_REACH = 10  # Tokens on either side of a use. 8 and 14 told senses apart equally well.
_LONGEST_PASSAGE = 128  # Tokens. Attention's cost grows as the square.
_TEMPERATURE = 2  # It flattens the substitutes' probabilities, of which a few would be all.

_LEAST_SPREAD = 0.01  # With less, rounding errors could separate senses.


class Views(NamedTuple):
    """What an external encoder says about some uses. With no substitutes, D and K are 0."""

    states: Float[np.ndarray, "uses width"]
    substitute_vectors: Float[np.ndarray, "uses D"]
    substitutes: Int[np.ndarray, "uses K"]  # The rows of the best few, which BLANK pads.


class ExternalReader:
    """Reads uses of a model's words with an external encoder."""

    def __init__(self, encoder: UseEncoder, words: Sequence[str], lexicon: Lexicon) -> None:
        self._encoder = encoder
        self._words = words
        self._lexicon = lexicon

    def read(self, windows: Windows, positions: np.ndarray | None = None) -> Views:
        """Reads each window's middle word.

        `positions` are the words' places in one text, in ascending order. With them, a BERT reads
        the uses that are near each other in one pass.
        """
        if not isinstance(self._encoder, bert.Encoder):
            return self.read_states(windows)
        longest = min(_LONGEST_PASSAGE, self._encoder.most_tokens)
        passages = list(_passages(windows, positions, self._words, longest))
        reading = self._encoder.read(passages, is_candidate=self._piece_rows != BLANK)
        if reading.substitutes is None or reading.logits is None:
            return _without_substitutes(reading.states)

        rows = self._piece_rows[reading.substitutes]
        weights = self._substitute_weights(windows[:, REACH], rows, reading.logits)
        vectors = np.einsum("uk,ukd->ud", weights, self._lexicon.directions[rows])
        best = np.argsort(-weights, axis=1, kind="stable")[:, :SUBSTITUTES]
        best_rows = np.take_along_axis(np.where(weights > 0, rows, BLANK), best, axis=1)
        return Views(reading.states, unit_rows(vectors), best_rows.astype(np.int32))

    def read_states(self, windows: Windows) -> Views:
        """Calls the encoder as a function, and checks that it gives each use a finite vector."""
        tokens, positions = as_tokens(windows, self._words)
        states = np.asarray(self._encoder(tokens, positions), np.float32)
        require(
            states.ndim == 2 and len(states) == len(tokens) and np.isfinite(states).all(),
            f"use_encoder must give a finite vector for each of {len(tokens)} uses, as [uses, F]. "
            f"It gave the shape {states.shape}.",
        )
        return _without_substitutes(states)

    def use_vectors(
        self,
        inventory: Inventory,
        windows: Windows,
        context_vectors: Float[np.ndarray, "uses F"],
        positions: np.ndarray | None = None,
    ) -> tuple[Float[np.ndarray, "uses F"], Int[np.ndarray, "uses K"]]:
        """Returns each use's vector, of length 1, and its best substitutes."""
        projection = inventory.external
        scaling = inventory.view_scaling
        assert projection is not None
        if scaling is None:  # A model that facetmix 0.2 stored has the states alone.
            views = self.read_states(windows)
            joined = views.states
            _require_width(joined, projection.centre)
        else:
            views = self.read(windows, positions)
            _require_width(views.states, scaling.state_centre)
            _require_width(views.substitute_vectors, scaling.substitute_centre)
            joined = _join(views, context_vectors, scaling)
        return unit_rows((joined - projection.centre) @ projection.matrix), views.substitutes

    @functools.cached_property
    def _piece_rows(self) -> np.ndarray:
        assert isinstance(self._encoder, bert.Encoder)
        return self._encoder.rows_of_pieces(self._words)

    def _substitute_weights(
        self, word_rows: np.ndarray, rows: np.ndarray, logits: Float[np.ndarray, "uses K"]
    ) -> Float[np.ndarray, "uses K"]:
        """Weights each substitute by its probability and its rarity.

        The word's own forms get no weight. BERT sees the word, so it offers them in every sense.
        """
        is_form = word_forms.are_forms(word_rows[:, None], rows, self._words)
        is_kept = np.isfinite(logits) & ~is_form
        best_logits = np.max(logits, axis=1, keepdims=True, where=is_kept, initial=-1e9)
        probabilities = np.exp(np.where(is_kept, logits - best_logits, -np.inf) / _TEMPERATURE)
        return probabilities * self._lexicon.weights[rows]


def _without_substitutes(states: np.ndarray) -> Views:
    return Views(states, np.zeros((len(states), 0), np.float32), np.zeros((len(states), 0), int))


def _require_width(view: np.ndarray, centre: np.ndarray) -> None:
    require(
        view.shape[1] == len(centre),
        "This model was trained with an encoder of a different output size.",
    )


def _passages(
    windows: Windows, positions: np.ndarray | None, words: Sequence[str], longest: int
) -> Iterator[bert.Passage]:
    """Yields the text around the uses, in order. Uses whose texts touch are in one passage."""
    reach = min(_BERT_REACH, (longest - 1) // 2)
    gaps = np.zeros(len(windows), int) if positions is None else np.diff(positions, prepend=0)
    rows: list[int] = []  # The passage so far, which ends with its last use.
    places: list[int] = []
    following: list[int] = []  # The tokens after that use, as far as its window and document go.

    def passage() -> bert.Passage:
        return bert.Passage([words[row] for row in rows + following[:reach]], places)

    for window, gap in zip(windows.tolist(), gaps.tolist(), strict=True):
        if 0 < gap <= len(following) and len(rows) + gap + reach <= longest:
            rows += following[:gap]
        else:
            if rows:
                yield passage()
            rows = [row for row in window[REACH - reach : REACH + 1] if row != BLANK]
            places = []
        places.append(len(rows) - 1)
        following = [row for row in window[REACH + 1 :] if row != BLANK]
    yield passage()


# Joining the views


def _join(views: Views, context_vectors: np.ndarray, scaling: ViewScaling) -> np.ndarray:
    states = views.states - scaling.state_centre
    substitutes = (views.substitute_vectors - scaling.substitute_centre) @ scaling.whitening
    return np.hstack([unit_rows(states), unit_rows(substitutes), unit_rows(context_vectors)])


def fit_projection(
    views: Views, context_vectors: Float[np.ndarray, "words uses F"]
) -> tuple[ViewScaling, Projection, np.float32]:
    """Fits the way from views to use vectors, on a few uses of each of many words.

    It also returns the *spread*: the variance of one word's use vectors, which is under 1 because
    the encoder sees the word.
    """
    word_count, use_count, width = context_vectors.shape
    scaling = ViewScaling(
        state_centre=views.states.mean(axis=0),
        substitute_centre=views.substitute_vectors.mean(axis=0),
        whitening=_gentle_whitening(views.substitute_vectors),
    )
    joined = _join(views, context_vectors.reshape(-1, width), scaling)
    _, axes = np.linalg.eigh(joined.T @ joined)
    matrix = axes[:, ::-1][:, :width].astype(np.float32)  # The principal axes.

    vectors = unit_rows(joined @ matrix).reshape(word_count, use_count, width)
    spread = vectors.var(axis=1, ddof=1).sum(axis=1).mean()
    projection = Projection(centre=np.zeros(len(matrix), np.float32), matrix=matrix)
    return scaling, projection, np.float32(max(spread, _LEAST_SPREAD))


def _gentle_whitening(vectors: Float[np.ndarray, "uses D"]) -> Float[np.ndarray, "D D"]:
    """Returns a map that shrinks the few directions which all averages of words vary along.

    Each variance gains their mean, so that no direction of noise is magnified.
    """
    centred = vectors - vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    mean_variance = variances.sum() / max(len(variances), 1)
    return (axes / np.sqrt(variances + mean_variance + 1e-6)).astype(np.float32)


# A sense's substitutes


def commonest_substitutes(
    substitutes: Int[np.ndarray, "uses K"], posteriors: Float[np.ndarray, "senses uses"]
) -> Int[np.ndarray, "senses SUBSTITUTES"]:
    """Returns the rows of the words that most of each sense's uses offer, which BLANK pads."""
    rows, numbers = np.unique(substitutes, return_inverse=True)
    rank_weights = 1 / np.sqrt(1 + np.arange(substitutes.shape[1]))
    use_votes = np.where(substitutes == BLANK, 0, rank_weights)
    commonest = np.full((len(posteriors), SUBSTITUTES), BLANK, np.int32)
    for sense, posterior in enumerate(posteriors):
        votes = np.bincount(numbers.ravel(), (posterior[:, None] * use_votes).ravel())
        best = np.argsort(-votes, kind="stable")[: min(SUBSTITUTES, np.count_nonzero(votes))]
        commonest[sense, : len(best)] = rows[best]
    return commonest
