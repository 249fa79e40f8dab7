"""The senses that splitting found: how many each word has, and their densities over its uses."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from embedcore.errors import require
from mixtures.gaussians import Mixture
from mixtures.senses.context_encoder import ContextEncoder, Projection

EXAMPLE_REACH = 10  # Tokens on either side of the word in an example.
_SPARE_LOGIT = -1e4  # A weight of exactly 0, in a finite number.

# From lists of tokens, and the place of a word in each, to [uses, any number].
UseEncoder = Callable[[Sequence[Sequence[str]], Sequence[int]], Any]


class Inventory(NamedTuple):
    """A word's senses are its first components, commonest first. The others have no weight."""

    sizes: Int[np.ndarray, " words"]
    examples: Int[np.ndarray, "senses examples 2*EXAMPLE_REACH+1"]  # Word by word. BLANK pads.
    centres: Float[np.ndarray, "fitted_senses F"]  # Of length 1, for each sense of a fitted word.
    is_fitted: Bool[np.ndarray, " words"]
    variance: Float[Any, ""]  # Of every sense's density.
    encoder: ContextEncoder | None = None  # None if the corpus was too small to split any word.
    to_centre: Float[np.ndarray, "D F"] | None = None  # Guesses the other words' mean uses.
    # The words whose uses the user's encoder reads, and the map from its vectors.
    is_external: Bool[np.ndarray, " words"] | None = None
    external: Projection | None = None
    external_spread: Float[np.ndarray, ""] | None = None  # 1 − the mean cosine of a word's uses.

    @property
    def first_centres(self) -> np.ndarray:
        return first_rows(self.sizes * self.is_fitted)


class Senses(NamedTuple):
    """Those of one word."""

    shares: np.ndarray  # [senses]
    centres: np.ndarray  # [senses, F]
    examples: np.ndarray | None  # [senses, examples, tokens]
    offsets: Any  # [senses, D]: from the word's direction.


def external_vectors(
    encode: UseEncoder, tokens: Sequence[Sequence[str]], positions: Sequence[int]
) -> np.ndarray:
    vectors = np.asarray(encode(tokens, positions), np.float32)
    require(
        vectors.ndim == 2 and len(vectors) == len(tokens) and np.isfinite(vectors).all(),
        f"use_encoder must give a finite vector for each of {len(tokens)} uses, as [uses, F]. "
        f"It gave the shape {vectors.shape}.",
    )
    return vectors


def as_tokens(windows: np.ndarray, words: Sequence[str]) -> tuple[list[list[str]], list[int]]:
    """Windows of ids as a `UseEncoder` takes them."""
    tokens = [[words[token] for token in window if token >= 0] for window in windows.tolist()]
    return tokens, np.sum(windows[:, : windows.shape[1] // 2] >= 0, axis=1).tolist()


def first_rows(sizes: np.ndarray) -> np.ndarray:
    """Where each word's rows start in a table that has `sizes` rows for it."""
    return np.cumsum(sizes) - sizes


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
