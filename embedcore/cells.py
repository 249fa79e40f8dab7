"""The one reading of a name, a list, a label and a number.

A table's cell, a value in Python and a query all come here, so that they can't disagree.
"""

import ast
import collections
import contextlib
import difflib
import functools
import json
import re
import unicodedata
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from embedcore.errors import InputError, UnknownNameError, require
from embedcore.markup import unescaped, without_colours

# How spreadsheets, databases and pandas write that a cell has no value.
MISSING = re.compile(r"#?n/a|n\.a\.|#na|<na>|-?nan|nat|null|\\n|#[a-z/0]+[!?]|[-–—]|", re.I)
LABEL_SEPARATORS = "|;"


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple | dict):
        return " ".join(map(as_text, cell.values() if isinstance(cell, dict) else cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    # NaN is not itself, and pandas' NA refuses to be compared at all.
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return ""
    return json.dumps(cell) if isinstance(cell, bool) else str(cell)


# Names

_WHOLE_FLOAT = re.compile(r"(-?[1-9]\d*|0)\.0")


def as_name(value: Any) -> str:
    """One line of valid text, with accents composed as a keyboard types them.

    >>> as_name(" New\\nYork"), as_name(5800.0), as_name("007")
    ('New York', '5800', '007')
    """
    text = as_text(value)
    if isinstance(value, float | np.floating):  # One gap makes pandas store ids as floats.
        return text.removesuffix(".0")
    line = re.sub(r"[\s\x00-\x1f]+", " ", without_colours(text)).strip()
    return unicodedata.normalize("NFC", line).encode(errors="replace").decode()


def name_key(value: Any) -> str:
    """The same for every way to write one name. A CSV from pandas has the id 5800 as 5800.0."""
    name = as_name(value)
    return name.removesuffix(".0") if _WHOLE_FLOAT.fullmatch(name) else name


def class_key(name: str) -> str:
    """The same for classes that differ only in case, in width or by a final full stop."""
    return unicodedata.normalize("NFKC", name_key(name)).casefold().rstrip(".")


# Lists

_BRACKETED = re.compile(
    r"""\[(.*)\] | \{(.*)\}
    | (?:c|array)?\((\s*[\["'].*)\)    # ('a', 'b'), R's c("a") and NumPy's array(['a'])
    | set\(\) | character\(0\)         # Python's empty set, and R's empty list""",
    re.DOTALL | re.VERBOSE,
)
_LIST_PART = re.compile(
    r"""(?P<quoted>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?P<is_key>\s*:)?
    | (?P<bare>(?<!\d)[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|True|False)
    | (?P<gap>\.\.\.)                  # Where NumPy left items out
    | dtype=(?:'[^']*'|\w+) | character\(0 | (?:np\.\w+|set|array|c)\( | nan | None
    | [\s,()\[\]{}]
    | (?P<other>.)                     # So this is no list, but text in brackets""",
    re.VERBOSE,
)
_RECORD = re.compile(r"""\[?\{\s*(['"]).*?\1\s*:.*""", re.DOTALL)  # As in [{"id": 16}].


def written_list(text: str) -> list[Any] | None:
    """The items of a list that JSON, Python, NumPy or R wrote as text, or None if it is not one.

    >>> written_list("['red' 'new york']"), written_list("[citation needed]")
    (['red', 'new york'], None)
    """
    if not _BRACKETED.fullmatch(text):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        parsed = json.loads(text, parse_int=str, parse_float=str)
        return parsed if isinstance(parsed, list) else list(parsed.values())
    items, has_gap = [], False
    for part in _LIST_PART.finditer(text):
        if part["other"]:
            return None
        if part["quoted"] and not part["is_key"]:
            items.append(_unquoted(part["quoted"]))
        elif part["bare"]:
            items.append(part["bare"])
        has_gap = has_gap or bool(part["gap"] and items)
    require(
        not has_gap,
        f"NumPy shortened the list {text[:40]!r} as it wrote it. Save the table as Parquet.",
    )
    return items


def _unquoted(quoted: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # About an escape that Python lacks.
            return ast.literal_eval(quoted)
    except (SyntaxError, ValueError):
        return quoted[1:-1]


def listed(typed: str) -> list[str]:
    """The items of a list on a command line. Quotes keep an item's own commas.

    >>> listed('Title, Body (HTML),"Size, cm"'), listed("[a,b]")
    (['Title', 'Body (HTML)', 'Size, cm'], ['a', 'b'])
    """
    if enclosed := re.fullmatch(r"[(\[]([^()\[\]]*)[)\]]", typed):
        typed = enclosed[1]
    found = re.finditer(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|$)""", typed)
    return [item for match in found if (item := "".join(match.groups("")))]


def as_prose(cell: Any) -> str:
    """The text of a cell. A list that went through a CSV gives what the list itself would."""
    text = as_text(cell)
    items = written_list(text) if isinstance(cell, str) else None
    return text if items is None else as_text(items)


# Labels


def classes_in(label: Any, separators: str = LABEL_SEPARATORS) -> list[str] | None:
    """The classes that a label names. None is no value, and [] is known to be in no class.

    >>> classes_in("hat|gift"), classes_in("['a; b']"), classes_in("N/A"), classes_in([])
    (['hat', 'gift'], ['a; b'], None, [])
    """
    if isinstance(label, str):
        label = unescaped(label).strip()
        parts = _parts_of(label, separators)
    elif isinstance(label, Collection) and not isinstance(label, bytes | dict):
        parts = list(label)
    else:
        parts = [label]
    is_written_record = isinstance(label, str) and _RECORD.fullmatch(label)
    if is_written_record or any(isinstance(part, dict) for part in parts):
        raise InputError(
            f"The label {str(label)[:60]} has named fields, and any of them could be the class. "
            "Write only the classes, as in ['drama', 'comedy']."
        )
    names = (as_name(unescaped(part) if isinstance(part, str) else part) for part in parts)
    classes = [name for name in names if not MISSING.fullmatch(name)]
    return None if parts and not classes else classes


def _parts_of(text: str, separators: str) -> list[Any]:
    if (items := written_list(text)) is not None:
        return items
    if bracketed := _BRACKETED.fullmatch(text):  # With no quotes, as SQL writes an array.
        inside = "".join(filter(None, bracketed.groups()))
        return [item.strip().strip("\"'") for item in _split(inside, f",{separators}")]
    return _split(text, separators)


def _split(text: str, separators: str) -> list[str]:
    return re.split(f"[{re.escape(separators)}]", text) if separators else [text]


def spelled_alike(labels: Sequence[list[str] | None]) -> list[list[str] | None]:
    """Food, food and FOOD are one class, under its commonest spelling."""
    uses = collections.Counter(name for classes in labels for name in classes or ())
    commonest: dict[str, str] = {}
    spelling = {name: commonest.setdefault(class_key(name), name) for name, _ in uses.most_common()}
    return [
        None if classes is None else sorted({spelling[name] for name in classes})
        for classes in labels
    ]


# Numbers


class Place(NamedTuple):
    """Where a cell stands, for messages, and what that says about its numbers."""

    description: str
    # Whether a decimal point is to be expected: in any table but one with semicolons as delimiters.
    has_decimal_points: bool = False

    def __str__(self) -> str:
        return self.description


def _number_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    # India groups all but the last three digits in twos.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group_mark} '’]\d{{2,3}})*[{group_mark} '’]\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    return re.compile(rf"[-+]?(?:{digits})(?:e[-+]?\d+)?", re.IGNORECASE)


_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def readings(text: str) -> dict[str, float]:
    """The number that `text` spells with each decimal mark. Empty if it spells none.

    >>> readings("1.200"), readings("1.250,75"), readings("soon")
    ({'.': 1.2, ',': 1200.0}, {',': 1250.75}, {})
    """
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _BY_DECIMAL_MARK.items()
        if pattern.fullmatch(text)
    }


def decimal_marks(texts: Collection[str]) -> set[str]:
    """The marks that some text shows to be decimal ones, as 2,5 and 1.200.000 show the comma."""
    return {mark for values in map(readings, texts) if len(values) == 1 for mark in values}


def numbers_in(places: Mapping[str, Place]) -> dict[str, float]:
    """The value of each text that spells a number, from a column's texts and where each stands.

    The mark in 1.200 or 1,200 is a decimal one if the column's other cells show that it is.
    Failing that, a table with decimal points has 1.2 and 1200. Anywhere else it is refused.
    """
    found = {text: values for text in places if (values := readings(text))}
    shown = decimal_marks(found)
    numbers = {}
    for text, values in found.items():
        own_mark = "," if "," in text else "."
        if len(set(values.values())) == 1:
            (numbers[text],) = set(values.values())
        elif shown == {own_mark}:
            numbers[text] = values[own_mark]
        elif places[text].has_decimal_points and "," not in shown:
            numbers[text] = values["."]
        else:
            raise InputError(
                f"{places[text]}: {text!r} could be thousands or decimals. Write "
                f"{text.replace(own_mark, '')} for the one, or {text}0 for the other."
            )
    return numbers


# MERGED from embedcore/names.py
# From a word or an entity's name to its row.


class NameIndex(dict[str, int]):
    """A dict from name to row. Indexing and `find` take any way to write a name.

    Its KeyError offers close matches and a hint.
    """

    def __init__(self, names: Sequence[str], kind: str, hint: str = "") -> None:
        super().__init__((name, row) for row, name in enumerate(names))
        self._kind, self._hint = kind, hint

    def find(self, name: object) -> int | None:
        if isinstance(name, str) and name in self:
            return self[name]
        key = name_key(name)
        return self.get(key, self._rows_by_key.get(key))

    @functools.cached_property
    def _rows_by_key(self) -> dict[str, int]:
        return {name_key(name): row for name, row in self.items()}

    def __missing__(self, name: object) -> int:
        if (row := self.find(name)) is not None:
            return row
        by_folded = {known.casefold(): known for known in self}
        close = difflib.get_close_matches(str(name).casefold(), by_folded, n=4)
        matches = ", ".join(repr(by_folded[match]) for match in close)
        offer = f" Close matches: {matches}." if close else ""
        raise UnknownNameError(f"Unknown {self._kind} {name!r}.{offer} {self._hint}".strip())
