"""Makes a facet from a column of numbers, dates or classes. Such a facet is "given", not learned.

`read_column` reads the cells that the user supplied into `Values`. A `Column` then maps each value
to a unit vector, so that cosines compare the values, and `append_given_facets` puts those vectors
after the learned facets. `Origins` matches a later table's columns to a trained model's facets. The
second half of the file is the parsing behind `read_column`.
"""

import calendar
import collections
import dataclasses
import datetime
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from embedcore.arrays import unit_rows
from embedcore.cells import (
    CellLocation,
    class_key,
    parse_number_column,
    proven_decimal_marks,
    values_by_decimal_mark,
)
from embedcore.errors import InputError, require
from embedcore.io import Entities
from embedcore.io.tables import column_key
from facets.labels import FEW_CLASSES, classes_of

_DATES = "dates"  # The unit of a column of dates. A date's number is its year, with a fraction.
_MOST_KNOTS = 1001  # A column of numbers is summarised by up to this many of its quantiles.
_MOST_CLASSES = 20_000  # The time to choose the classes' directions grows with their square.
_SPARE_DIRECTIONS = 1000  # Random candidates for the classes' directions, beyond two per class.


class Values(NamedTuple):
    """A column's cells, after they have been read."""

    cells: list[Any]  # For each entity: a number, a tuple of classes, or None.
    unit: str | None  # For numbers: "", "dates" or a unit such as "kg". For classes: None.
    has_decimal_commas: bool = False

    def summary(self) -> str:
        """Returns a phrase that tells the user how the column was read, such as "as 3 classes"."""
        filled = [cell for cell in self.cells if cell is not None]
        if self.unit is None:
            return f"as {len(set().union(*filled)):,} classes"
        if self.unit == _DATES:
            return f"as dates from {int(min(filled))} to {int(max(filled))}"
        return f"as numbers from {min(filled):,.10g} to {max(filled):,.10g} {self.unit}".strip()


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """Maps the values of one given facet to unit vectors of d dimensions.

    Numbers lie on a half circle, so two of them have the cosine cos(π·the gap between their
    quantiles). Classes are at right angles to one another, as far as the dimensions allow. The
    field names are part of the stored format.
    """

    classes: tuple[str, ...]  # Empty for a column of numbers.
    # For classes, [classes, d]: their directions.
    # For numbers, [2, knots]: some of the numbers in rising order, and then their quantiles.
    table: np.ndarray
    unit: str = ""
    has_decimal_commas: bool = False  # If so, 2.500 in a later table is not taken for 2.5.

    @classmethod
    def of(cls, name: str, values: Values, dim: int) -> "Column":
        """Builds the mapping, into `dim` dimensions, for the given facet called `name`."""
        require(dim > 1, f"The given facet {name!r} needs two dimensions. Raise total_dim.")
        filled = [cell for cell in values.cells if cell not in (None, ())]
        require(filled, f"The given facet {name!r} has no values.")
        if values.unit is None:
            empty = cls(classes=(), table=np.zeros((0, dim), np.float32))
            return empty.with_new_classes(name, values)
        return cls(
            classes=(),
            table=_quantile_table(filled),
            unit=values.unit,
            has_decimal_commas=values.has_decimal_commas,
        )

    @property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers or dates, as opposed to classes."""
        return not self.classes and len(self.table) > 0

    def with_new_classes(self, name: str, values: Values) -> "Column":
        """Returns this mapping with a direction for each class in `values` that it still lacks."""
        if self.is_numeric:
            return self
        known_keys = {class_key(known) for known in self.classes}
        new_class_by_key = {}
        for cell in values.cells:
            for class_name in cell or ():
                key = class_key(class_name)
                if key not in known_keys:
                    new_class_by_key[key] = class_name
        if not new_class_by_key:
            return self

        classes = (*self.classes, *new_class_by_key.values())
        require(
            len(classes) <= _MOST_CLASSES,
            f"The given facet {name!r} has over {_MOST_CLASSES:,} classes. Are they ids?",
        )
        return Column(classes=classes, table=_more_directions(self.table, len(classes)))

    def encode(self, cells: Sequence[Any], dim: int) -> np.ndarray:
        """Returns a unit vector for each of `Values.cells`, or zeros for a cell with no value."""
        vectors = np.zeros((len(cells), dim), np.float32)
        if self.is_numeric:
            knots, quantiles = self.table
            for row, number in enumerate(cells):
                if number is not None:
                    angle = np.pi * np.interp(number, knots, quantiles)
                    vectors[row, 0] = math.cos(angle)
                    vectors[row, 1] = math.sin(angle)
        else:
            index_by_key = {class_key(name): index for index, name in enumerate(self.classes)}
            for row, classes in enumerate(cells):
                if classes:
                    indices = [index_by_key[class_key(name)] for name in classes]
                    vectors[row] = self.table[indices].sum(axis=0)
        return unit_rows(vectors)


def _quantile_table(values: Sequence[float]) -> np.ndarray:
    """Returns [2, knots]: some evenly ranked values in rising order, and then their quantiles."""
    ordered = np.sort(values)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _MOST_KNOTS).astype(int)])
    # A value that occurs many times gets the middle of its range of ranks.
    first_ranks = ordered.searchsorted(knots, "left")
    last_ranks = ordered.searchsorted(knots, "right")
    return np.stack([knots, (first_ranks + last_ranks) / (2 * len(ordered))])


def _more_directions(directions: np.ndarray, count: int) -> np.ndarray:
    """Extends the classes' unit `directions` [classes, d] to `count` rows.

    Each new direction is the candidate that lies furthest from all the directions before it. The
    axes are the first candidates, so classes are at right angles for as long as they can be.
    """
    dim = directions.shape[1]
    rng = np.random.default_rng(len(directions))
    random_candidates = rng.normal(size=(2 * count + _SPARE_DIRECTIONS, dim))
    candidates = np.vstack([np.eye(dim), -np.eye(dim), random_candidates])
    candidates = unit_rows(candidates).astype(np.float32)

    chosen = list(directions)
    highest_cosines = np.zeros(len(candidates), np.float32)  # To any direction chosen so far.
    for direction in directions:
        highest_cosines = np.maximum(highest_cosines, candidates @ direction)
    while len(chosen) < count:
        direction = candidates[highest_cosines.argmin()]
        chosen.append(direction)
        highest_cosines = np.maximum(highest_cosines, candidates @ direction)
    return np.stack(chosen)


def append_given_facets(
    learned: np.ndarray,
    learned_count: int,
    columns: Mapping[str, Column],
    values: Mapping[str, Values],
) -> np.ndarray:
    """Returns the entities' learned facets followed by their given facets.

    A given facet is as long as an average learned facet, and is zero if `values` lacks it. An
    entity with no word and no vector stays zero throughout. If it had only its price, it would be a
    near neighbour of everything at that price.
    """
    dim = learned.shape[1] // learned_count
    is_described = learned.any(axis=1, keepdims=True)
    lengths = is_described / np.float32(learned_count**0.5)
    blocks = [learned]
    for name, column in columns.items():
        cells = values[name].cells if name in values else [None] * len(learned)
        blocks.append(column.encode(cells, dim) * lengths)
    return np.hstack(blocks)


class Origins(NamedTuple):
    """Where each of a trained model's facets came from. `facets.model.origins_of` builds it."""

    named: tuple[str, ...]  # The names of the seeded and taught facets.
    given: dict[str, Column]  # The given facets, by name.
    sources: dict[str, str]  # For each facet, the table's column that taught or gave it, or "".

    @property
    def given_sources(self) -> dict[str, str]:
        """For each given facet, the name of the column that its values come from."""
        return {name: self.sources[name] or name for name in self.given}

    def facet_for(self, column: str) -> str:
        """Returns today's name of the facet that a column taught or gave, or else `column`."""
        if column in self.sources:  # It is already the name of a facet.
            return column
        for name, source in self.sources.items():
            if source and column_key(source) == column_key(column):
                return name
        return column

    def given_cells_in(self, table: Entities) -> dict[str, list[Any]]:
        """Returns the cells of each given facet whose column is among the table's labels."""
        cells_by_key = {column_key(column): cells for column, cells in table.labels.items()}
        given_cells = {}
        for name, source in self.given_sources.items():
            if column_key(source) in cells_by_key:
                given_cells[name] = cells_by_key[column_key(source)]
        return given_cells

    def read_given(
        self, given: Mapping[str, Iterable[Any]], places: Sequence[CellLocation]
    ) -> dict[str, Values]:
        """Reads new entities' values of given facets, which are named as facets or as columns."""
        values = {}
        for name, column in given.items():
            facet = self.facet_for(name)
            cells = list(column)
            require(facet in self.given, f"{name!r} is none of the given facets: {[*self.given]}.")
            require(len(cells) == len(places), f"{name!r} needs a value, or None, for each entity.")
            values[facet] = read_column(name, cells, places, like=self.given[facet])
        return values


# Reading a column. Below, `name` is the column's name and `places` says where each row stands, both
# for messages. `texts` holds the text of each filled cell, by its row.


def read_column(
    name: str, cells: Sequence[Any], places: Sequence[CellLocation], like: Column | None = None
) -> Values:
    """Reads a column's cells, from a table or from Python, as numbers, dates or classes.

    The column holds numbers or dates if most of its cells do, or if any cell is a Python number.
    With `like`, it is instead read as that earlier column was.
    """
    labels = classes_of(cells)
    if like is not None and not like.is_numeric:
        return _as_classes(labels)
    texts = {row: classes[0] for row, classes in enumerate(labels) if classes}

    if like is None:
        date_count = sum(_is_date(text) for text in texts.values())
        amount_count = sum(_is_amount(cells[row], text) for row, text in texts.items())
        is_mostly_numeric = date_count + amount_count > len(texts) / 2
        if not is_mostly_numeric and not any(_is_number(cell) for cell in cells):
            _require_classes(name, texts, places)
            return _as_classes(labels)
        holds_dates = date_count > amount_count
    else:
        holds_dates = like.unit == _DATES

    _require_one_value_per_cell(name, labels, places)
    if holds_dates:
        years: list[float | None] = [None] * len(cells)
        for row, text in texts.items():
            years[row] = _fractional_year(name, text, places[row])
        return Values(years, unit=_DATES)
    return _read_numbers(name, cells, texts, places, like)


def _as_classes(labels: Sequence[list[str] | None]) -> Values:
    cells = [None if classes is None else tuple(classes) for classes in labels]
    return Values(cells, unit=None)


def _require_classes(name: str, texts: Mapping[int, str], places: Sequence[CellLocation]) -> None:
    """Refuses amounts in a form that can't be read. As classes, no two of them would be alike."""
    class_sizes = collections.Counter(texts.values())
    rows_like_amounts = [
        row for row, text in texts.items() if class_sizes[text] == 1 and regex.search(r"\d", text)
    ]
    if len(class_sizes) > FEW_CLASSES and len(rows_like_amounts) > len(texts) / 2:
        row = rows_like_amounts[0]
        raise InputError(
            f"{places[row]}: the given facet {name!r} has {len(class_sizes):,} different values, "
            f"such as {texts[row]!r}. Write them as plain numbers, or group them into classes."
        )


def _require_one_value_per_cell(
    name: str, labels: Sequence[list[str] | None], places: Sequence[CellLocation]
) -> None:
    for row, label in enumerate(labels):
        if label is not None and len(label) > 1:
            raise InputError(
                f"{places[row]}: the given facet {name!r} holds numbers, but has several for one "
                f"entity: {', '.join(label)}. Keep one."
            )


# Numbers

# An amount is a number with any currency or unit, as in "US$ 1,500", "Rs. 500", "12 kg" or "30%".
_AMOUNT = regex.compile(
    r"(?P<sign>[-+]?)"
    # A currency's symbol, or its code and a space.
    r"(?P<before>\p{L}{0,3}\p{Sc}|\p{L}{2,3}\.?(?=\s))?\s*"
    # Digits, with any marks between their groups, and any exponent.
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?\.?)\s*"
    # A unit, but not the ending of an ordinal such as "2nd".
    r"""(?!(?:st|nd|rd|th)\b)(?P<after>[\p{L}\p{Sc}%°"'][\p{L}\p{Sc}²³/. ]{0,11})?"""
)
# Beside one of these units, a bare number is on another scale: 1.2k and 950, or 30% and 0.5.
_MULTIPLIER = regex.compile(r"(?i)\P{L}*(?:[kmb%]|[mb]n|thousand|[mb]illion|lakh|crore)\P{L}*")
# In these units the case matters: mW is not MW, and Mb is not MB.
_CASED_UNIT = regex.compile(r"[mM][WwVvAa]h?|[kKmMgGtT][bB]")


class _Amount(NamedTuple):
    number: str  # Still as text, because its decimal mark depends on the whole column.
    unit: str  # "" if it has none.


def _read_numbers(
    name: str,
    cells: Sequence[Any],
    texts: Mapping[int, str],
    places: Sequence[CellLocation],
    like: Column | None,
) -> Values:
    """Reads a column whose filled cells are Python numbers, or amounts written as text."""
    amounts = {}
    for row, text in texts.items():
        if _is_number(cells[row]):
            continue
        amount = _parse_amount(text)
        if amount is None:
            raise _not_a_number(name, text, places[row])
        amounts[row] = amount
    unit = _shared_unit(name, texts, amounts, places, known_unit="" if like is None else like.unit)

    # `parse_number_column` decides what 1.200 means from all the numbers, and from where each
    # first stands.
    had_decimal_commas = like is not None and like.has_decimal_commas
    first_places: dict[str, CellLocation] = {}
    for row, amount in amounts.items():
        place = places[row]
        # A cell with a unit was written for people, in a style that the delimiter does not show.
        if "." in amount.number and (amount.unit or had_decimal_commas):
            place = place._replace(has_decimal_points=False)
        first_places.setdefault(amount.number, place)
    value_by_text = parse_number_column(first_places)

    values: list[float | None] = [None] * len(cells)
    for row, text in texts.items():
        value = value_by_text[amounts[row].number] if row in amounts else float(cells[row])
        if not math.isfinite(value):
            raise _not_a_number(name, text, places[row])
        values[row] = value
    return Values(values, unit, has_decimal_commas="," in proven_decimal_marks(first_places))


def _is_number(cell: object) -> bool:
    """Returns whether a cell is a Python or NumPy number. NaN is not, as it means no value."""
    if isinstance(cell, bool) or not isinstance(cell, numbers.Number):
        return False
    return cell == cell  # Only NaN differs from itself. `math.isnan` refuses some kinds of number.


def _is_amount(cell: object, text: str) -> bool:
    if _is_number(cell):
        return True
    return _parse_amount(text) is not None and not _is_date(text)


def _parse_amount(text: str) -> _Amount | None:
    """Splits a text into its number and its unit, or returns None if it is not an amount."""
    match = _AMOUNT.fullmatch(text)
    if match is None:
        return None
    number = match["sign"] + match["number"]
    if not values_by_decimal_mark(number):
        return None
    unit = (match["before"] or "") + (match["after"] or "")
    return _Amount(number, unit.strip())


def _shared_unit(
    name: str,
    texts: Mapping[int, str],
    amounts: Mapping[int, _Amount],
    places: Sequence[CellLocation],
    known_unit: str,
) -> str:
    """Returns the column's one unit. A cell may leave the unit out, unless it is a multiplier."""
    written_units = [amount.unit for amount in amounts.values() if amount.unit]
    unit = known_unit
    if not unit and written_units:
        unit = written_units[0]

    allowed_keys = {_unit_key(unit)}
    cells_have_a_multiplier = len(written_units) > 0 and _MULTIPLIER.fullmatch(unit) is not None
    if not cells_have_a_multiplier:
        allowed_keys.add("")
    for row, text in texts.items():
        cell_unit = amounts[row].unit if row in amounts else ""
        require(
            _unit_key(cell_unit) in allowed_keys,
            f"{places[row]}: the given facet {name!r} is in {unit}, but has {text!r}. Write all "
            "in one unit, or put a word such as 'type' before each to make them classes.",
        )
    return unit


def _unit_key(unit: str) -> str:
    """Returns the same key for "star" and "Stars", or "kg" and "KG", but not for "mW" and "MW"."""
    if _CASED_UNIT.fullmatch(unit):
        return unit.replace("K", "k")  # Kilo is written both ways.
    key = class_key(unit)
    could_be_plural = len(key) > 2  # "ms" is not the plural of "m".
    return key.removesuffix("s") if could_be_plural else key


def _not_a_number(name: str, text: str, place: CellLocation) -> InputError:
    return InputError(
        f"{place}: the given facet {name!r} holds numbers, but has {text!r}. Make it a finite "
        "number or leave it empty, or put a word such as 'type' before each to make them classes."
    )


# Dates

_MONTH = (
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DATE_OR_TIME = regex.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?!\d).*"  # 2024-01-31 or 31/01/2024
    r"|\d\d?/\d{4}"  # 01/2024
    r"|\d\d?:\d\d.*"  # 12:30
    rf"|.*{_MONTH}.*\d\d.*",  # 31 January 2024
    regex.IGNORECASE,
)
_YEAR_AND_MONTH = regex.compile(r"\d{4}-(0\d|1[0-2])")
_YEAR_FIRST = regex.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)([ T]\d.*)?)?")


def _is_date(text: str) -> bool:
    """Returns whether a text looks like a date or a time, even in a form that will be refused."""
    if _YEAR_AND_MONTH.fullmatch(text):
        return True
    return not values_by_decimal_mark(text) and _DATE_OR_TIME.fullmatch(text) is not None


def _fractional_year(name: str, text: str, place: CellLocation) -> float:
    """Returns a date as its year plus the share of that year that has passed."""
    moment = _parse_date(text)
    if moment is None:
        raise InputError(
            f"{place}: the given facet {name!r} holds dates or times, but has {text!r}. Write a "
            "date as in 2024-01-31, and a time as a number of minutes or seconds."
        )
    new_year = datetime.datetime(moment.year, 1, 1, tzinfo=moment.tzinfo)
    year_length = datetime.timedelta(days=366 if calendar.isleap(moment.year) else 365)
    return moment.year + (moment - new_year) / year_length


def _parse_date(text: str) -> datetime.datetime | None:
    """Reads only a date that begins with its year, since 01/02/2024 may be in either month."""
    match = _YEAR_FIRST.fullmatch(text)
    if match is None:
        return None
    year, month, day, time = match.groups(default="")
    try:
        return datetime.datetime.fromisoformat(f"{year}-{month:0>2}-{day or '1':0>2}{time}")
    except ValueError:
        return None
