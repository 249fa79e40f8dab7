"""A trained model and the questions that it answers."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from embedcore import archive
from embedcore.errors import require, require_choice
from embedcore.names import NameIndex
from embedcore.search import top_k, unit_rows
from embedcore.text import normalize, tokenize
from mixtures import scores
from mixtures.bounds import Mixture, component_kls
from mixtures.disambiguation import Disambiguator

FORMAT_VERSION = 1

_SAME_SENSE = 0.75  # Components whose means have this cosine or more count as one sense.

Words = str | Sequence[str]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A Gaussian mixture for each word. Queries ignore case, as the tokeniser does."""

    words: tuple[str, ...]
    counts: np.ndarray
    params: Mixture  # Of NumPy arrays, with a leading word axis.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Its Options.
    specificity: np.ndarray | None = None  # [words, C]: each mean's length, as training left it.

    def __repr__(self) -> str:
        words, components, dim = self.params.means.shape
        return f"<mixtures.Model: {words} words, {components} components of {dim} dimensions>"

    def __contains__(self, word: str) -> bool:
        return word in self._rows or normalize(word) in self._rows

    def index(self, word: str) -> int:
        """The row of `word` in `params`. The KeyError for an unknown word offers close ones."""
        return self._rows[word if word in self._rows else normalize(word)]

    def mixture(self, word: str) -> Mixture:
        """The word's distribution, for `kl_approx` and the other pure functions."""
        row = self.index(word)
        return jax.tree.map(lambda field: field[row], self.params)

    def senses(self, word: str) -> dict[int, float]:
        """The word's distinct senses and their weights, heaviest first.

        Components that coincide are one sense, which has the number of the heaviest.
        """
        row = self.index(word)
        weights, directions = self._weights[row], self._directions[row]
        senses: dict[int, float] = {}
        for component in np.argsort(-weights, kind="stable").tolist():
            twins = (s for s in senses if directions[s] @ directions[component] >= _SAME_SENSE)
            sense = next(twins, component)
            senses[sense] = senses.get(sense, 0) + float(weights[component])
        return senses

    def most_similar(
        self, word: str, sense: int | None = None, topn: int = 10, *, metric: str = "cosine"
    ) -> list[tuple[str, int, float]]:
        """The nearest (word, sense, score) to one sense of `word`, or to any of them.

        Each word appears once, in its nearest sense. `metric` is "cosine" between means, or
        "kl" for −KL(query ‖ neighbour).
        """
        require_choice("metric", metric, ("cosine", "kl"))
        row, (count, components, dim) = self.index(word), self.params.means.shape
        require(
            sense is None or sense in range(components),
            f"sense must be from 0 to {components - 1}, not {sense!r}.",
        )
        chosen = slice(None) if sense is None else slice(sense, sense + 1)
        if metric == "cosine":
            flat = self._directions[row, chosen] @ self._directions.reshape(-1, dim).T
            by_sense = flat.max(0).reshape(count, components)
        else:
            kls = np.asarray(_kls_from(self.mixture(word), self._on_device))
            by_sense = -kls[:, chosen].min(1)
        # Far quicker than a maximum along so short an axis.
        by_word = functools.reduce(np.maximum, by_sense.T).copy()
        by_word[row] = -np.inf
        return [
            (self.words[best], int(by_sense[best].argmax()), float(by_word[best]))
            for best in top_k(by_word, topn)
        ]

    def most_ambiguous(self, topn: int = 10, *, among: int = 5000) -> list[tuple[str, float]]:
        """Of the `among` commonest words, those whose senses are furthest apart and all in use.

        The score is the expected cosine distance between two senses drawn by their weights,
        times the square of the lower `specificity`, which is small for a vague word like "which".
        """
        rows = top_k(self.counts, among)
        weights, directions = self._weights[rows], self._directions[rows]
        squares = np.ones_like(weights) if self.specificity is None else self.specificity[rows] ** 2
        distances = 1 - directions @ directions.swapaxes(1, 2)
        distances *= np.minimum(squares[:, None], squares[..., None]) / (squares.mean() + 1e-30)
        spread = np.einsum("wi,wij,wj->w", weights, distances, weights)
        return [(self.words[rows[best]], float(spread[best])) for best in top_k(spread, topn)]

    def disambiguate(
        self, word: str, context: str | Sequence[str], *, position: int | None = None
    ) -> np.ndarray:
        """The probability of each component of `word` in `context`, a text or a list of tokens.

        `position` is the word's place among the tokens, by default its first. If it isn't
        among them, all count equally; if none is known, the result is the word's weights.
        """
        row = self.index(word)
        tokens = tokenize(context) if isinstance(context, str) else list(map(normalize, context))
        if position is None and normalize(word) in tokens:
            position = tokens.index(normalize(word))
        require(
            position is None or position in range(len(tokens)),
            f"position {position} is outside the context's {len(tokens)} tokens.",
        )
        rows = np.array([self._rows.get(token, -1) for token in tokens], int)
        return self._disambiguator.probabilities(row, rows, position)

    def similarity(self, a: Words, b: Words, metric: str = "avg_cos") -> Any:
        """A float for two words, or an array for lists, which are paired in order.

        `metric` is "avg_cos", "max_cos", "kl_approx" or "kl_comp"; or "AvgCos" and so on.
        """
        names = {name.replace("_", ""): name for name in scores.SIMILARITIES}
        metric = names.get(metric.lower().replace("_", ""), metric)
        require_choice("metric", metric, scores.SIMILARITIES)
        return self._score(scores.SIMILARITIES[metric], a, b)

    def entails(self, a: Words, b: Words) -> Any:
        """From 0 to 1, how much `a` looks like a kind of `b`. It is a ranking, not a probability.

        The larger of `entails(a, b)` and `entails(b, a)` gives the direction.
        """
        return self._score(scores.entailment, a, b)

    def save(self, path: archive.PathLike) -> None:
        header = {"words": self.words, "settings": dict(self.settings)}
        arrays = {"counts": self.counts, **self.params._asdict()}
        if self.specificity is not None:
            arrays["specificity"] = self.specificity
        archive.write(path, "mixtures", FORMAT_VERSION, header, arrays)

    def _score(self, function: Callable[[Mixture, Mixture], Any], a: Words, b: Words) -> Any:
        first, second = (
            np.array(self.index(side) if isinstance(side, str) else [*map(self.index, side)], int)
            for side in (a, b)
        )
        require(
            first.shape == second.shape or () in (first.shape, second.shape),
            f"The lists to pair have {first.size} and {second.size} words.",
        )
        shape = np.broadcast_shapes(first.shape, second.shape)
        size = int(np.prod(shape))

        def mixtures(rows: np.ndarray) -> Mixture:
            # Padded to a power of two, so that few batch sizes are ever compiled.
            padded = np.resize(rows, 1 << size.bit_length())
            return jax.tree.map(lambda field: field[padded], self.params)

        result = np.asarray(_each_pair(function, mixtures(first), mixtures(second)))[:size]
        return result if shape else float(result[0])

    @functools.cached_property
    def _rows(self) -> NameIndex:
        return NameIndex(self.words, "word", "Words seen under min_count times are left out.")

    @functools.cached_property
    def _directions(self) -> np.ndarray:
        return unit_rows(np.asarray(self.params.means))

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        logits = np.asarray(self.params.logits)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    @functools.cached_property
    def _on_device(self) -> Mixture:
        return jax.device_put(self.params)

    @functools.cached_property
    def _disambiguator(self) -> Disambiguator:
        return Disambiguator(self._directions, self._weights, self.counts)


def load(path: archive.PathLike) -> Model:
    """Opens a `model.npz` written by this or any earlier release."""
    header, arrays = archive.read(path, "mixtures", FORMAT_VERSION)
    params = Mixture(*(arrays[field] for field in Mixture._fields))
    words, settings = tuple(header["words"]), header["settings"]
    return Model(words, arrays["counts"], params, settings, arrays.get("specificity"))


@functools.partial(jax.jit, static_argnums=0)
def _each_pair(function: Callable[[Mixture, Mixture], Any], f: Mixture, g: Mixture) -> jax.Array:
    return jax.vmap(function)(f, g)


_kls_from = jax.jit(jax.vmap(component_kls, in_axes=(None, 0)))
