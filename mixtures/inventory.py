"""The senses that splitting found: how many each word has, and how to tell them in a text."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mixtures.bounds import Mixture
from mixtures.uses import BLANK, Encoder, Lexicon, Windows, encode_uses

CONCENTRATION = 28.0  # The log-likelihood that a unit of cosine to a sense's centre is worth.
EXAMPLE_REACH = 10  # Tokens on either side of the word in an example.

_HALF_TRUSTED = 2  # A context of so few known words counts for half.
_SPARE_LOGIT = -1e4  # A weight of exactly 0, in a finite number.


class Inventory(NamedTuple):
    """A word's senses are its first components, commonest first. The others have no weight."""

    sizes: Int[np.ndarray, " words"]
    examples: Int[np.ndarray, "senses examples 2*EXAMPLE_REACH+1"]  # Word by word. BLANK pads.
    centres: Float[np.ndarray, "split_senses F"]  # The mean use of each sense of a split word.
    encoder: Encoder | None  # None if the corpus was too small to split any word.


def first_rows(sizes: np.ndarray) -> np.ndarray:
    """Where each word's rows start in a table that has `sizes` rows for it."""
    return np.cumsum(sizes) - sizes


def first_centres(sizes: np.ndarray) -> np.ndarray:
    return first_rows(np.where(sizes > 1, sizes, 0))


def in_use(sizes: np.ndarray, components: int) -> np.ndarray:
    """[words, components]: which components are senses."""
    return np.arange(components) < sizes[:, None]


def padded(senses: Mixture, sizes: np.ndarray, components: int) -> Mixture:
    """From a row for each sense to [words, components, ...].

    A spare component repeats a sense, so that whatever looks at components sees only senses. The
    commoner senses are repeated more, which brings a plain mean close to the weighted one.
    """
    is_sense, first = in_use(sizes, components), first_rows(sizes)
    logits = np.full(is_sense.shape, _SPARE_LOGIT, np.float32)
    logits[is_sense] = senses.logits
    shares, copies = np.exp(logits), is_sense.astype(np.float32)
    source = np.tile(np.arange(components), (len(sizes), 1))
    for spare in range(1, components):
        rows = np.flatnonzero(sizes <= spare)
        source[rows, spare] = (shares[rows] / (copies[rows] + 0.5)).argmax(axis=1)
        copies[rows, source[rows, spare]] += 1
    rows = first[:, None] + source
    return Mixture(logits, senses.means[rows], senses.log_variances[rows])


class Tagger:
    """p(sense | use) ∝ share · exp(κ · the cosine between the use and the sense's centre)."""

    def __init__(self, inventory: Inventory, lexicon: Lexicon, logits: np.ndarray) -> None:
        self._inventory, self._lexicon, self._logits = inventory, lexicon, logits
        self._first = first_centres(inventory.sizes)

    def probabilities(self, words: np.ndarray, windows: Windows) -> np.ndarray:
        """[uses, components], for split words and their windows without them."""
        inventory, scores = self._inventory, self._logits[words].astype(np.float64)
        assert inventory.encoder is not None
        known = np.sum(windows != BLANK, axis=1)
        trust = CONCENTRATION * known / (known + _HALF_TRUSTED)
        uses, sizes = encode_uses(inventory.encoder, self._lexicon, windows), inventory.sizes[words]
        for sense in range(sizes.max()):
            rows = np.flatnonzero(sizes > sense)
            centres = inventory.centres[self._first[words[rows]] + sense]
            scores[rows, sense] += trust[rows] * np.einsum("uf,uf->u", uses[rows], centres)
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        return scores / scores.sum(axis=1, keepdims=True)
