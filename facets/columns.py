"""Facets that are given: a column of numbers or of classes, placed so that cosines compare them."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from embedcore.errors import InputError, require
from embedcore.io.records import as_number
from embedcore.search import unit_rows
from facets.labels import classes_of

_QUANTILES = 1001
_MOST_CLASSES = 20_000  # Placing them takes time by their square.


class Column(NamedTuple):
    """Two numbers have the cosine cos(π·the gap between their quantiles).

    Classes are at right angles to one another, as far as the dimensions allow.
    """

    classes: tuple[str, ...]  # Empty for a column of numbers.
    table: np.ndarray  # [classes, d]; or [2, knots]: sorted numbers, and their quantiles.

    @classmethod
    def of(cls, name: str, values: Sequence[Any], dim: int) -> "Column":
        require(dim > 1, f"The given facet {name!r} needs two dimensions. Raise total_dim.")
        known = [value for value in values if _classes(value)]
        require(known, f"The given facet {name!r} has no values.")
        if not any(map(_is_number, known)):
            return cls((), np.zeros((0, dim), np.float32)).extended(name, known)
        ordered = np.sort([_number(name, value) for value in known])
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).astype(int)])
        ranks = ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")
        return cls((), np.stack([knots, ranks / (2 * len(ordered))]))

    @property
    def is_numeric(self) -> bool:
        return not self.classes and len(self.table) > 0

    def extended(self, name: str, values: Sequence[Any]) -> "Column":
        """With a direction for each new class: the furthest, of many, from those in use."""
        if self.is_numeric:
            for value in filter(_classes, values):
                _number(name, value)
            return self
        met = (each for value in values for each in _classes(value))
        classes = tuple(dict.fromkeys([*self.classes, *met]))
        if classes == self.classes:
            return self
        require(
            len(classes) <= _MOST_CLASSES,
            f"The given facet {name!r} has over {_MOST_CLASSES:,} classes. Are they ids?",
        )
        axes, rng = np.eye(self.table.shape[1]), np.random.default_rng(len(self.classes))
        pool = np.vstack([axes, -axes, rng.normal(size=(2 * len(classes) + 1000, len(axes)))])
        pool, table = unit_rows(pool).astype(np.float32), list(self.table)
        nearest = np.zeros(len(pool), np.float32)
        for row in range(len(classes)):
            table += [pool[nearest.argmin()]] * (row == len(table))
            nearest = np.maximum(nearest, pool @ table[row])
        return Column(classes, np.stack(table))

    def encode(self, name: str, values: Sequence[Any], dim: int) -> np.ndarray:
        """[values, d], of length 1, or zero for a missing value."""
        vectors = np.zeros((len(values), dim), np.float32)
        rows = {each: row for row, each in enumerate(self.classes)}
        for vector, value in zip(vectors, values, strict=True):
            if (classes := _classes(value)) and self.is_numeric:
                angle = np.pi * np.interp(_number(name, value), *self.table)
                vector[:2] = math.cos(angle), math.sin(angle)
            elif classes:
                vector += self.table[[rows[each] for each in classes]].sum(axis=0)
        return unit_rows(vectors)


def from_table(cells: Sequence[Any], is_numeric: bool | None = None) -> list[Any]:
    """A table's cells are text. By default they become numbers if most of them spell one."""

    def parsed(own: Sequence[str]) -> Any:
        number = as_number(own[0].strip("$€£¥% "), True) if len(own) == 1 else None
        return own if number is None else number

    values = [own and parsed(own) for own in cells]
    if is_numeric is None:
        is_numeric = 2 * sum(map(_is_number, values)) > sum(map(bool, cells))
    return values if is_numeric else list(cells)


def _classes(value: Any) -> list[str]:
    return [each for each in classes_of(value) or () if each]


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) and not isinstance(value, bool)


def _number(name: str, value: Any) -> float:
    if _is_number(value) and math.isfinite(value):
        return float(value)
    raise InputError(
        f"The given facet {name!r} is of numbers, but has {', '.join(_classes(value))!r}. "
        "Make it a finite number, or leave it empty."
    )
