"""Chooses and quotes each sense's *examples*, which are short quotations of its uses."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from embedcore.corpus import Corpus
from mixtures.senses.context_encoder import BLANK, REACH
from mixtures.senses.inventory import EXAMPLE_REACH
from mixtures.senses.sample import UseSample, windows_at

LEAST_EXAMPLE_POSTERIOR = 0.5
_NO_USE = -1  # In a list of chosen uses, this pads.


def choose_examples(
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


def random_examples(sample: UseSample, count: int) -> np.ndarray:
    """Returns [words, count, tokens]: quotations of each word's first uses in the sample."""
    examples = np.full((len(sample.use_counts), count, 2 * EXAMPLE_REACH + 1), BLANK, np.int32)
    for number in range(count):
        rows = np.flatnonzero(sample.use_counts > number)
        positions = sample.positions[sample.starts[rows] + number]
        examples[rows, number] = _quote(sample.corpus, positions)
    return examples


def quote_chosen_uses(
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
    examples = trim_to_examples(windows_at(corpus, flat_positions))
    return corpus.mark_gaps(examples, flat_positions).reshape(*positions.shape, examples.shape[1])


def trim_to_examples(windows: np.ndarray) -> np.ndarray:
    return windows[..., REACH - EXAMPLE_REACH : REACH + EXAMPLE_REACH + 1]
