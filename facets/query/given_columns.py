"""Facets that are given: a column of numbers, dates or classes, placed for cosines to compare."""

import calendar
import collections
import datetime
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from embedcore.arrays import unit_rows
from embedcore.cells import Place, class_key, decimal_marks, numbers_in, readings
from embedcore.errors import InputError, require
from facets.labels import classes_of

DATES = "dates"  # The unit of a column of them. A date's number is its year, with a fraction.

_QUANTILES = 1001
_MOST_CLASSES = 20_000  # Placing them takes time by their square.
_FEW_CLASSES = 20

# A number with a currency or a unit, as in "US$ 1,500", "Rs. 500", "12 kg" or "30%".
_AMOUNT = regex.compile(
    r"(?P<sign>[-+]?)(?P<before>\p{L}{0,3}\p{Sc}|\p{L}{2,3}\.?(?=\s))?\s*"
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?\.?)\s*"
    r"""(?!(?:st|nd|rd|th)\b)(?P<after>[\p{L}\p{Sc}%°"'][\p{L}\p{Sc}²³/. ]{0,11})?"""
)
# Beside one of these, a bare number is on another scale: 1.2k and 950, or 30% and 0.5.
_MULTIPLIER = regex.compile(r"(?i)\P{L}*(?:[kmb%]|[mb]n|thousand|[mb]illion|lakh|crore)\P{L}*")
_YEAR_FIRST = regex.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)([ T]\d.*)?)?")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH = rf"\b(?:{'|'.join(f'{name}|{name[:3]}' for name in _MONTH_NAMES.split())})\b"
_LOOKS_LIKE_A_TIME = regex.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?!\d).*|\d\d?/\d{{4}}|\d\d?:\d\d.*|.*{_MONTH}.*\d\d.*",
    regex.IGNORECASE,
)


class Values(NamedTuple):
    """A column as it was read."""

    cells: list[Any]  # For each entity: a number, a tuple of classes, or None.
    unit: str | None  # Of the numbers: "", DATES, or such as "kg". None if these are classes.
    has_decimal_commas: bool = False

    def summary(self) -> str:
        known = [cell for cell in self.cells if cell]
        if self.unit is None:
            return f"as {len({name for classes in known for name in classes}):,} classes"
        known = [cell for cell in self.cells if cell is not None]
        if self.unit == DATES:
            return f"as dates from {int(min(known))} to {int(max(known))}"
        return f"as numbers from {min(known):,.10g} to {max(known):,.10g} {self.unit}".strip()


class Column(NamedTuple):
    """Two numbers have the cosine cos(π·the gap between their quantiles).

    Classes are at right angles to one another, as far as the dimensions allow.
    """

    classes: tuple[str, ...]  # Empty for a column of numbers.
    table: np.ndarray  # [classes, d]; or [2, knots]: sorted numbers, and their quantiles.
    unit: str = ""
    has_decimal_commas: bool = False  # Then 2.500 in a later table is not taken for 2.5.

    @classmethod
    def of(cls, name: str, values: Values, dim: int) -> "Column":
        require(dim > 1, f"The given facet {name!r} needs two dimensions. Raise total_dim.")
        known = [cell for cell in values.cells if cell not in (None, ())]
        require(known, f"The given facet {name!r} has no values.")
        if values.unit is None:
            return cls((), np.zeros((0, dim), np.float32)).extended(name, values)
        ordered = np.sort(known)
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).astype(int)])
        ranks = ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")
        table = np.stack([knots, ranks / (2 * len(ordered))])
        return cls((), table, values.unit, values.has_decimal_commas)

    @property
    def is_numeric(self) -> bool:
        return not self.classes and len(self.table) > 0

    def extended(self, name: str, values: Values) -> "Column":
        """With a direction for each new class: the furthest, of many, from those in use."""
        if self.is_numeric:
            return self
        met = {class_key(each): each for cell in values.cells for each in cell or ()}
        known = set(map(class_key, self.classes))
        classes = (*self.classes, *(each for key, each in met.items() if key not in known))
        if classes == self.classes:
            return self
        require(
            len(classes) <= _MOST_CLASSES,
            f"The given facet {name!r} has over {_MOST_CLASSES:,} classes. Are they ids?",
        )
        axes, rng = np.eye(self.table.shape[1]), np.random.default_rng(len(self.classes))
        pool = np.vstack([axes, -axes, rng.normal(size=(2 * len(classes) + 1000, len(axes)))])
        pool, table = unit_rows(pool).astype(np.float32), list(self.table)
        highest_cosines = np.zeros(len(pool), np.float32)  # Of each candidate, to any class so far.
        for row in range(len(classes)):
            if row == len(table):  # A new class.
                table.append(pool[highest_cosines.argmin()])
            highest_cosines = np.maximum(highest_cosines, pool @ table[row])
        return Column(classes, np.stack(table))

    def encode(self, cells: Sequence[Any], dim: int) -> np.ndarray:
        """[cells, d], of length 1, or zero for a missing value."""
        vectors = np.zeros((len(cells), dim), np.float32)
        rows = {class_key(each): row for row, each in enumerate(self.classes)}
        for vector, cell in zip(vectors, cells, strict=True):
            if cell is not None and self.is_numeric:
                angle = np.pi * np.interp(cell, *self.table)
                vector[:2] = math.cos(angle), math.sin(angle)
            elif cell:
                vector += self.table[[rows[class_key(each)] for each in cell]].sum(axis=0)
        return unit_rows(vectors)


def read_column(
    name: str, values: Sequence[Any], places: Sequence[Place], like: Column | None = None
) -> Values:
    """Reads a column, from a table or from Python. With `like`, as that one was read.

    Otherwise it holds numbers, or dates, if most of its cells do.
    """
    labels = classes_of(values)
    if like is not None and not like.is_numeric:
        return _as_classes(labels)
    texts = {row: classes[0] for row, classes in enumerate(labels) if classes}
    dates = sum(_is_date(text) for text in texts.values())
    amounts = sum(_is_amount(values[row], text) for row, text in texts.items())
    has_numbers = any(map(_is_number, values))
    if like is None and not has_numbers and 2 * (dates + amounts) <= len(texts):
        _require_classes(name, texts, places)
        return _as_classes(labels)

    for row in texts:
        if len(labels[row] or ()) > 1:
            raise InputError(
                f"{places[row]}: the given facet {name!r} is of numbers, but has several for one "
                f"entity: {', '.join(labels[row] or ())}. Keep one."
            )
    cells: list[Any] = [None] * len(values)
    is_of_dates = dates > amounts if like is None else like.unit == DATES
    if is_of_dates:
        for row, text in texts.items():
            cells[row] = _year_of(text, name, places[row])
        return Values(cells, DATES)
    written = {row: text for row, text in texts.items() if not _is_number(values[row])}
    spelt, units = _amounts(name, written, places)
    unit = _one_unit(name, texts, units, places, like.unit if like else "")
    first_places: dict[str, Place] = {}
    for row, text in spelt.items():
        # A cell with a unit was written for people, in a style that the delimiter does not show.
        is_unsure = "." in text and (units[row] or (like and like.has_decimal_commas))
        place = places[row]._replace(has_decimal_points=False) if is_unsure else places[row]
        first_places.setdefault(text, place)
    value_of = numbers_in(first_places)
    for row in texts:
        cells[row] = value_of[spelt[row]] if row in spelt else float(values[row])
        require(math.isfinite(cells[row]), _not_a_number(name, texts[row], places[row]))
    return Values(cells, unit, has_decimal_commas="," in decimal_marks(first_places))


def _as_classes(labels: Sequence[list[str] | None]) -> Values:
    return Values([None if classes is None else tuple(classes) for classes in labels], None)


def _require_classes(name: str, texts: Mapping[int, str], places: Sequence[Place]) -> None:
    """Refuses amounts in a form that is not read: as classes, no two of them would be alike."""
    sizes = collections.Counter(texts.values())
    alone = [row for row, text in texts.items() if sizes[text] == 1 and regex.search(r"\d", text)]
    if len(sizes) > _FEW_CLASSES and 2 * len(alone) > len(texts):
        raise InputError(
            f"{places[alone[0]]}: the given facet {name!r} has {len(sizes):,} different values, "
            f"such as {texts[alone[0]]!r}. Write them as plain numbers, or group them into classes."
        )


def _is_number(value: Any) -> bool:
    """NaN, which is no value, is not one."""
    return isinstance(value, numbers.Number) and not isinstance(value, bool) and value == value


def _is_amount(value: Any, text: str) -> bool:
    return _is_number(value) or (bool(_amount_in(text)) and not _is_date(text))


def _amount_in(text: str) -> tuple[str, str] | None:
    """The number's own text, and its unit."""
    found = _AMOUNT.fullmatch(text)
    if not found or not readings(number := found["sign"] + found["number"]):
        return None
    return number, f"{found['before'] or ''}{found['after'] or ''}".strip()


def _amounts(
    name: str, texts: Mapping[int, str], places: Sequence[Place]
) -> tuple[dict[int, str], dict[int, str]]:
    """By row: the text of each number, and its unit."""
    spelt, units = {}, {}
    for row, text in texts.items():
        if not (amount := _amount_in(text)):
            raise InputError(_not_a_number(name, text, places[row]))
        spelt[row], units[row] = amount
    return spelt, units


def _one_unit(
    name: str,
    texts: Mapping[int, str],
    units: Mapping[int, str],
    places: Sequence[Place],
    known_unit: str,
) -> str:
    """The unit that all the cells have. A cell may leave it out, unless it is a multiplier."""
    unit = known_unit or next(filter(None, units.values()), "")
    allowed = {_unit_key(unit)}
    if not (_MULTIPLIER.fullmatch(unit) and any(units.values())):
        allowed.add("")
    for row, text in texts.items():
        require(
            _unit_key(units.get(row, "")) in allowed,
            f"{places[row]}: the given facet {name!r} is in {unit}, but has {text!r}. Write all "
            "in one unit, or put a word such as 'type' before each to make them classes.",
        )
    return unit


def _unit_key(unit: str) -> str:
    """The same for "star" and "Stars", or "kg" and "KG", but not for "mW" and "MW"."""
    if regex.fullmatch(r"[mM][WwVvAa]h?|[kKmMgGtT][bB]", unit):
        return unit[0].replace("K", "k") + unit[1:]
    key = class_key(unit)
    return key.removesuffix("s") if len(key) > 2 else key


def _not_a_number(name: str, text: str, place: Place) -> str:
    return (
        f"{place}: the given facet {name!r} is of numbers, but has {text!r}. Make it a finite "
        "number or leave it empty, or put a word such as 'type' before each to make them classes."
    )


def _is_date(text: str) -> bool:
    is_year_and_month = bool(regex.fullmatch(r"\d{4}-(0\d|1[0-2])", text))
    return is_year_and_month or (not readings(text) and bool(_LOOKS_LIKE_A_TIME.fullmatch(text)))


def _year_of(text: str, name: str, place: Place) -> float:
    """Only a date that begins with its year is sure: 01/02/2024 is in January or in February."""
    try:
        if not (found := _YEAR_FIRST.fullmatch(text)):
            raise ValueError(text)
        year, month, day, time = found.groups("")
        moment = datetime.datetime.fromisoformat(f"{year}-{month:0>2}-{day or 1:0>2}{time}")
    except ValueError as error:
        raise InputError(
            f"{place}: the given facet {name!r} is of dates or times, but has {text!r}. "
            "Write a date as in 2024-01-31, and a time as a number of minutes or seconds."
        ) from error
    elapsed = moment - datetime.datetime(moment.year, 1, 1, tzinfo=moment.tzinfo)
    return moment.year + elapsed / datetime.timedelta(days=365 + calendar.isleap(moment.year))
