"""The sense inventory: which senses splitting found for each word, and what tagging needs.

A *use* is one occurrence of a word, and its *use vector*, of F numbers, describes its context. Each
sense has a Gaussian density over use vectors, whose mean is the sense's *centre*.

Words have different numbers of senses, so senses are laid out in two ways. A *flat* table has one
row for each sense, word after word. A *padded* table, such as `Model.params`, has the same number
of components for every word, and those beyond a word's senses are *spare*.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from embedcore.arrays import unit_rows
from mixtures.gaussians import Mixture
from mixtures.senses.context_encoder import BLANK, ContextEncoder, Projection

EXAMPLE_REACH = 10  # Tokens on either side of the word in an example.
SUBSTITUTES = 8  # The number that is kept for each sense.
_SPARE_LOGIT = -1e4  # It gives a weight of exactly 0, yet is finite.


class ViewScaling(NamedTuple):
    """What centres an external encoder's views of a use. See `external.py`."""

    state_centre: Float[np.ndarray, " width"]
    substitute_centre: Float[np.ndarray, " D"]  # D is 0 if the encoder gives no substitutes.
    whitening: Float[np.ndarray, "D D"]  # For the substitutes.


class Inventory(NamedTuple):
    """The senses of every word. They are the word's first components, the commonest first."""

    # Each word's number of senses.
    sizes: Int[np.ndarray, " words"]
    # A flat table of quotations from the corpus, as token ids that BLANK pads.
    examples: Int[np.ndarray, "senses examples 2*EXAMPLE_REACH+1"]
    # A flat table of the centres, each of length 1, for the fitted words only.
    centres: Float[np.ndarray, "fitted_senses F"]
    # Whether a mixture was fitted to the word's uses. A rare word has none.
    is_fitted: Bool[np.ndarray, " words"]
    # The variance of every sense's density.
    variance: Float[Any, ""]
    # What makes use vectors, or None if the corpus was too small to split any word.
    encoder: ContextEncoder | None = None
    # A linear map that guesses the centre of a word that is not fitted, from the word's vector.
    to_centre: Float[np.ndarray, "D F"] | None = None
    # Whether the word's use vectors come from an external encoder, such as BERT.
    is_external: Bool[np.ndarray, " words"] | None = None
    # The map from the external encoder's joined views to use vectors.
    external: Projection | None = None
    # 1 − the mean cosine between the external use vectors of one word.
    external_spread: Float[np.ndarray, ""] | None = None
    # A model of format 3 has none, and projects the external encoder's output as it is.
    view_scaling: ViewScaling | None = None
    # A flat table of the words that could stand in each sense's place, as rows that BLANK pads.
    substitutes: Int[np.ndarray, "senses SUBSTITUTES"] | None = None

    @property
    def first_centres(self) -> np.ndarray:
        """[words]: the row of `centres` at which each fitted word's senses start."""
        return first_rows(np.where(self.is_fitted, self.sizes, 0))


class Senses(NamedTuple):
    """The senses of one word, while an inventory is being built."""

    shares: np.ndarray  # [senses]: each sense's share of the word's uses.
    centres: np.ndarray  # [senses, F]
    examples: np.ndarray | None  # [senses, examples, tokens]
    offsets: np.ndarray  # [senses, D]: each sense's mean, less the word's direction.
    substitutes: np.ndarray | None  # [senses, SUBSTITUTES]


# Flat and padded tables


def first_rows(sense_counts: np.ndarray) -> np.ndarray:
    """Returns the row at which each word starts, in a flat table of `sense_counts` rows a word."""
    return np.cumsum(sense_counts) - sense_counts


def sense_mask(sense_counts: np.ndarray, components: int) -> np.ndarray:
    """Returns [words, components], which is True for a sense and False for a spare component."""
    return np.arange(components) < sense_counts[:, None]


def pad_components(senses: Mixture, sense_counts: np.ndarray, components: int) -> Mixture:
    """Turns a flat table of senses into a padded one, [words, components, ...].

    A spare component has no weight and repeats a sense, so that code which looks at every component
    sees only senses. The commoner senses are repeated more, which brings a simple mean over the
    components close to the weighted mean.
    """
    is_sense = sense_mask(sense_counts, components)
    logits = np.full(is_sense.shape, _SPARE_LOGIT, np.float32)
    logits[is_sense] = senses.logits
    shares = np.exp(logits)

    # Each spare component goes to the sense with the most share for each copy that it has so far,
    # as seats do in the Sainte-Laguë method.
    copies = is_sense.astype(np.float32)
    copied_sense = np.tile(np.arange(components), (len(sense_counts), 1))  # [words, components]
    for component in range(1, components):
        rows = np.flatnonzero(sense_counts <= component)
        chosen = (shares[rows] / (copies[rows] + 0.5)).argmax(axis=1)
        copied_sense[rows, component] = chosen
        copies[rows, chosen] += 1

    flat_rows = first_rows(sense_counts)[:, None] + copied_sense
    return Mixture(logits, senses.means[flat_rows], senses.log_variances[flat_rows])


# Editing an inventory


def merge_senses(
    params: Mixture,
    inventory: Inventory,
    row: int,
    shares: np.ndarray,
    groups: Sequence[Sequence[int]],
) -> tuple[Mixture, Inventory]:
    """Returns copies of `params` and `inventory` in which one word has a sense for each group.

    Args:
        params: The padded table of all words.
        inventory: Its inventory.
        row: The word's row.
        shares: The shares of the word's present senses, by which they are averaged.
        groups: For each new sense, the numbers of the present senses that it joins.
    """
    old_size = inventory.sizes[row]

    def average_by_group(table: np.ndarray) -> np.ndarray:
        return np.stack([shares[group] @ table[group] / shares[group].sum() for group in groups])

    def replace_rows(flat_table: np.ndarray, first: int, new_rows: np.ndarray) -> np.ndarray:
        return np.concatenate([flat_table[:first], new_rows, flat_table[first + old_size :]])

    new_senses = Mixture(
        logits=np.log([shares[group].sum() for group in groups]),
        means=average_by_group(params.means[row]),
        log_variances=average_by_group(params.log_variances[row]),
    )
    new_word = pad_components(new_senses, np.array([len(groups)]), params.logits.shape[1])
    new_params = Mixture(*(np.array(field) for field in params))
    for field, word_field in zip(new_params, new_word, strict=True):
        field[row] = word_field[0]

    sense_counts = inventory.sizes.copy()
    sense_counts[row] = len(groups)

    first_centre = inventory.first_centres[row]
    old_centres = inventory.centres[first_centre : first_centre + old_size]
    centres = unit_rows(average_by_group(old_centres))

    first_sense = first_rows(inventory.sizes)[row]
    old_examples = inventory.examples[first_sense : first_sense + old_size]
    examples = np.stack([_interleave_examples(old_examples[group]) for group in groups])

    substitutes = inventory.substitutes
    if substitutes is not None:
        old_substitutes = substitutes[first_sense : first_sense + old_size]
        merged = np.stack([_interleave_substitutes(old_substitutes[group]) for group in groups])
        substitutes = replace_rows(substitutes, first_sense, merged)

    return new_params, inventory._replace(
        sizes=sense_counts,
        examples=replace_rows(inventory.examples, first_sense, examples),
        substitutes=substitutes,
        centres=replace_rows(inventory.centres, first_centre, centres),
    )


def _interleave_examples(examples: np.ndarray) -> np.ndarray:
    """Takes one sense's worth of examples from [senses, examples, tokens], from each in turn."""
    _, count, tokens = examples.shape
    interleaved = examples.swapaxes(0, 1).reshape(-1, tokens)
    is_missing = np.all(interleaved == BLANK, axis=1)
    return interleaved[np.argsort(is_missing, kind="stable")][:count]


def _interleave_substitutes(substitutes: np.ndarray) -> np.ndarray:
    """Takes one sense's worth of different words from [senses, SUBSTITUTES], from each in turn."""
    rows = [row for row in dict.fromkeys(substitutes.T.ravel().tolist()) if row != BLANK]
    return np.array([*rows, *[BLANK] * SUBSTITUTES][:SUBSTITUTES], np.int32)


def append_unseen_words(inventory: Inventory, count: int) -> Inventory:
    """Returns the inventory with `count` more words, each with one sense and no uses."""
    is_external = inventory.is_external
    if is_external is not None:
        is_external = append_rows(is_external, count, fill=False)
    substitutes = inventory.substitutes
    if substitutes is not None:
        substitutes = append_rows(substitutes, count, fill=BLANK)
    return inventory._replace(
        sizes=append_rows(inventory.sizes, count, fill=1),
        examples=append_rows(inventory.examples, count, fill=BLANK),
        is_fitted=append_rows(inventory.is_fitted, count, fill=False),
        is_external=is_external,
        substitutes=substitutes,
    )


def append_rows(table: np.ndarray, count: int, fill: float) -> np.ndarray:
    """Returns `table` with `count` more rows, which are full of `fill`."""
    return np.concatenate([table, np.full((count, *table.shape[1:]), fill, table.dtype)])


# External encoders

# A function from lists of tokens, and the position of a word in each, to [uses, any width].
UseEncoder = Callable[[Sequence[Sequence[str]], Sequence[int]], ArrayLike]


def as_tokens(windows: np.ndarray, words: Sequence[str]) -> tuple[list[list[str]], list[int]]:
    """Turns windows of token ids into lists of words, and the middle word's position in each."""
    tokens = []
    for window in windows.tolist():
        tokens.append([words[token] for token in window if token >= 0])
    left_halves = windows[:, : windows.shape[1] // 2]
    positions = np.sum(left_halves >= 0, axis=1)
    return tokens, positions.tolist()
