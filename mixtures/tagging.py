"""Which sense of a split word a use has: Bayes' rule on the word's mixture over its uses."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from embedcore.errors import require
from embedcore.search import unit_rows
from mixtures import density, uses
from mixtures.bounds import Mixture
from mixtures.inventory import Inventory, UseEncoder, as_tokens, external_vectors
from mixtures.uses import BLANK, Lexicon, Windows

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
            own = np.flatnonzero(inventory.is_external[windows[:, uses.REACH]])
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
            rows = part[:, uses.REACH]
            posteriors = _in_batches(_posteriors, (self.densities(rows), self.vectors(part)))
            is_alone = np.all(uses.without_the_word(part) == BLANK, axis=1, keepdims=True)
            parts.append(np.where(is_alone, np.exp(self._logits[rows]), posteriors))
        return np.vstack(parts)


def _in_batches(function: Callable[[Any], Any], inputs: Any) -> np.ndarray:
    count = len(jax.tree.leaves(inputs)[0])
    size, parts = _FEW if count <= 4 * _FEW else _MANY, []
    for first in range(0, count, size):
        rows = np.minimum(np.arange(first, first + size), count - 1)
        parts.append(np.asarray(function(jax.tree.map(lambda x, at=rows: x[at], inputs))))
    return np.concatenate(parts)[:count]


_encode = jax.jit(uses.encode)


@jax.jit
def _posteriors(inputs: tuple[Mixture, jax.Array]) -> jax.Array:
    return jax.nn.softmax(density.joint_log_probs(*inputs))
