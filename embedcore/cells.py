"""Parses one value as text, a name, a list, a label or a number.

The value may be a cell of a table, a value passed in Python, or part of a query. All three are
parsed here, so that they can't disagree. Each section stands alone, and builds on `as_text`.
"""

import ast
import collections
import contextlib
import difflib
import functools
import itertools
import json
import re
import unicodedata
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from embedcore.errors import InputError, UnknownNameError, require
from embedcore.markup import decode_html_entities, without_ansi_colours

# The ways in which spreadsheets, databases and pandas write that a cell has no value.
MISSING_VALUE = re.compile(
    r"""  \#?n/a | n\.a\. | \#na | <na> | -?nan | nat | null
        | \\n              # A database dump's \N
        | \#[a-z/0]+[!?]   # A spreadsheet's error, such as #DIV/0!
        | [-–—]            # A dash
        |                  # Nothing at all""",
    re.IGNORECASE | re.VERBOSE,
)
LABEL_SEPARATORS = "|;"


# Text


def as_text(cell: object) -> str:
    """Converts any value to text. Lists are joined by spaces, and None, NaN and NA give ""."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, dict):
        return " ".join(map(as_text, cell.values()))
    if isinstance(cell, list | tuple):
        return " ".join(map(as_text, cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, bool):
        return "true" if cell else "false"
    # Only NaN differs from itself. pandas' NA is tested first, since it can't be compared at all.
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return ""
    return str(cell)


def as_prose(cell: object) -> str:
    """Converts a value to text like `as_text`, and also unpacks a list that is written as text.

    So a list that went through a CSV file gives the same text as the list itself.
    """
    text = as_text(cell)
    if not isinstance(cell, str):
        return text
    items = _parse_list_literal(text)
    return text if items is None else as_text(items)


# Names

_WHOLE_FLOAT = re.compile(r"(-?[1-9]\d*|0)\.0")
_SUGGESTIONS = 4  # The error for an unknown name offers this many close matches.


def as_name(value: object) -> str:
    """Converts a value to a name: one line of valid Unicode, with accents composed (NFC).

    >>> as_name(" New\\nYork"), as_name(5800.0), as_name("007")
    ('New York', '5800', '007')
    """
    text = as_text(value)
    if isinstance(value, float | np.floating):  # One missing id makes pandas store all as floats.
        return text.removesuffix(".0")
    line = re.sub(r"[\s\x00-\x1f]+", " ", without_ansi_colours(text)).strip()
    # Encoding replaces lone surrogates, which are not valid text.
    return unicodedata.normalize("NFC", line).encode(errors="replace").decode()


def name_key(value: object) -> str:
    """Returns a key that is equal for all ways to write one name.

    This goes beyond `as_name` in one way: the text "5800.0" has the key "5800", since pandas may
    write an id to a CSV file in that form.
    """
    name = as_name(value)
    return name.removesuffix(".0") if _WHOLE_FLOAT.fullmatch(name) else name


def class_key(name: str) -> str:
    """Returns a key that is equal for class names that differ in case, width or a final "."."""
    return unicodedata.normalize("NFKC", name_key(name)).casefold().rstrip(".")


class NameIndex(dict[str, int]):
    """A dict from the name of a word or an entity to its row.

    Indexing and `find` accept any way to write a name (see `name_key`), but `in` and `get` need
    the exact name. Indexing by an unknown name raises an UnknownNameError with close matches.

    Args:
        names: The names, in the order of their rows.
        kind: What the error calls a name, such as "word" or "entity".
        hint: A sentence with which the error ends.
    """

    def __init__(self, names: Sequence[str], kind: str, hint: str = "") -> None:
        super().__init__((name, row) for row, name in enumerate(names))
        self._kind = kind
        self._hint = hint

    def find(self, name: object) -> int | None:
        """Returns the row of `name`, or None if the name is unknown."""
        if isinstance(name, str) and name in self:
            return self[name]
        key = name_key(name)
        if key in self:
            return self[key]
        return self._rows_by_key.get(key)

    @functools.cached_property
    def _rows_by_key(self) -> dict[str, int]:
        return {name_key(name): row for name, row in self.items()}

    def __missing__(self, name: object) -> int:
        row = self.find(name)
        if row is not None:
            return row
        message = f"Unknown {self._kind} {name!r}."
        close_names = self._close_matches(str(name))
        if close_names:
            message += f" Close matches: {', '.join(map(repr, close_names))}."
        raise UnknownNameError(f"{message} {self._hint}".strip())

    def _close_matches(self, name: str) -> list[str]:
        """Returns the known names that are spelt most like `name`, ignoring case."""
        names_by_casefold = {known_name.casefold(): known_name for known_name in self}
        matches = difflib.get_close_matches(name.casefold(), names_by_casefold, n=_SUGGESTIONS)
        return [names_by_casefold[match] for match in matches]


# Lists

# The brackets around a list. At most one group matches, and it holds what is inside them.
_BRACKETED = re.compile(
    r"""\[(.*)\] | \{(.*)\}
    | (?:c|array)?\((\s*[\["'].*)\)    # ('a', 'b'), R's c("a") and NumPy's array(['a'])
    | set\(\) | character\(0\)         # Python's empty set, and R's empty list""",
    re.DOTALL | re.VERBOSE,
)
# One token of a list literal. The alternatives without a named group are syntax, to be skipped.
_LIST_TOKEN = re.compile(
    r"""(?P<quoted>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?P<is_key>\s*:)?
    | (?P<bare>(?<!\d)[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|True|False)
    | (?P<ellipsis>\.\.\.)             # NumPy writes this where it leaves items out.
    | dtype=(?:'[^']*'|\w+) | character\(0 | (?:np\.\w+|set|array|c)\( | nan | None
    | [\s,()\[\]{}]
    | (?P<other>.)                     # Anything else shows that this is prose in brackets.""",
    re.VERBOSE,
)
# One item of a list on a command line, with the comma after it. Exactly one group matches.
_COMMAND_LINE_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|$)""")
_ONE_PAIR_OF_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def split_comma_list(typed: str) -> list[str]:
    """Splits a list that was typed on a command line at its commas. Quotes protect a comma.

    >>> split_comma_list('Title, Body (HTML),"Size, cm"'), split_comma_list("[a,b]")
    (['Title', 'Body (HTML)', 'Size, cm'], ['a', 'b'])
    """
    bracketed = _ONE_PAIR_OF_BRACKETS.fullmatch(typed)
    content = bracketed[1] if bracketed else typed
    items = [_matched_group(match) for match in _COMMAND_LINE_ITEM.finditer(content)]
    return [item for item in items if item]


def _parse_list_literal(text: str) -> list[object] | None:
    """Returns the items of a list that JSON, Python, NumPy or R wrote, or None for other text.

    Numbers stay as they are written. A dict gives its values.

    >>> _parse_list_literal("['red' 'new york']"), _parse_list_literal("[citation needed]")
    (['red', 'new york'], None)
    """
    if not _BRACKETED.fullmatch(text):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        parsed = json.loads(text, parse_int=str, parse_float=str)
        return parsed if isinstance(parsed, list) else list(parsed.values())

    items: list[object] = []
    is_shortened = False
    for token in _LIST_TOKEN.finditer(text):
        if token["other"]:
            return None
        if token["quoted"] and not token["is_key"]:
            items.append(_parse_string_literal(token["quoted"]))
        elif token["bare"]:
            items.append(token["bare"])
        elif token["ellipsis"] and items:
            is_shortened = True
    require(
        not is_shortened,
        f"NumPy shortened the list {text[:40]!r} as it wrote it. Save the table as Parquet.",
    )
    return items


def _parse_string_literal(quoted: str) -> str:
    """Removes the quotes, and decodes the escapes if they are valid in Python."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of an unknown escape.
            return ast.literal_eval(quoted)
    except (SyntaxError, ValueError):
        return quoted[1:-1]


def _matched_group(match: re.Match[str]) -> str:
    """Returns the text of the one group that took part in `match`, or "" if none did."""
    return "".join(match.groups(default=""))


# Labels

# A dict, or a list of dicts, that is written as text, as in [{"id": 16}].
_RECORD_LITERAL = re.compile(r"""\[?\{\s*(['"]).*?\1\s*:.*""", re.DOTALL)


def parse_label(label: object, separators: str = LABEL_SEPARATORS) -> list[str] | None:
    """Returns the classes that an entity's label names.

    None means that the label is missing, and [] that the entity is known to be in no class.

    >>> parse_label("hat|gift"), parse_label("['a; b']"), parse_label("N/A"), parse_label([])
    (['hat', 'gift'], ['a; b'], None, [])
    """
    items: Sequence[object]
    if isinstance(label, str):
        label = decode_html_entities(label).strip()
        items = _split_label(label, separators)
    elif isinstance(label, Collection) and not isinstance(label, bytes | dict):
        items = list(label)
    else:
        items = [label]

    is_record_literal = isinstance(label, str) and _RECORD_LITERAL.fullmatch(label)
    if is_record_literal or any(isinstance(item, dict) for item in items):
        raise InputError(
            f"The label {str(label)[:60]} has named fields, and any of them could be the class. "
            "Write only the classes, as in ['drama', 'comedy']."
        )

    classes = []
    for item in items:
        name = as_name(decode_html_entities(item) if isinstance(item, str) else item)
        if not MISSING_VALUE.fullmatch(name):
            classes.append(name)
    if items and not classes:  # Every item was a missing value.
        return None
    return classes


def unify_class_spellings(labels: Sequence[list[str] | None]) -> list[list[str] | None]:
    """Gives each class its commonest spelling, so that Food, food and FOOD become one class.

    Each label is a list of classes, or None if it is missing. The lists come back sorted.
    """
    known_labels = [classes for classes in labels if classes is not None]
    counts = collections.Counter(itertools.chain.from_iterable(known_labels))
    commonest_by_key: dict[str, str] = {}
    spelling = {}
    for name, _ in counts.most_common():
        key = class_key(name)
        if key not in commonest_by_key:
            commonest_by_key[key] = name
        spelling[name] = commonest_by_key[key]

    def respell(classes: list[str]) -> list[str]:
        return sorted({spelling[name] for name in classes})

    return [None if classes is None else respell(classes) for classes in labels]


def _split_label(text: str, separators: str) -> Sequence[object]:
    """Splits a label into its items, whether it is a list literal or has separators."""
    items = _parse_list_literal(text)
    if items is not None:
        return items
    bracketed = _BRACKETED.fullmatch(text)
    if bracketed:  # The items have no quotes, as when SQL writes an array.
        bare_items = _split_at(_matched_group(bracketed), f",{separators}")
        return [item.strip().strip("\"'") for item in bare_items]
    return _split_at(text, separators)


def _split_at(text: str, separators: str) -> list[str]:
    """Splits `text` at each character that is in `separators`."""
    if not separators:
        return [text]
    return re.split(f"[{re.escape(separators)}]", text)


# Numbers. The decimal mark is "." in some countries and "," in others, so 1.200 is ambiguous.


class CellLocation(NamedTuple):
    """The location of a cell, and what its table implies about the decimal mark."""

    description: str  # Error messages show this, as in "wines.csv, row 2".
    # Whether to expect decimal points, as in any table that is not delimited by semicolons.
    has_decimal_points: bool = False

    def __str__(self) -> str:
        return self.description


def parse_number_column(places: Mapping[str, CellLocation]) -> dict[str, float]:
    """Parses the cells of one column, and returns the value of each text that is a number.

    The mark in an ambiguous text, such as 1.200 or 1,200, is a decimal mark if the column's other
    cells prove that it is. Failing that, a table with decimal points gives 1.2 and 1200. In any
    other table the text is refused.

    Args:
        places: Each distinct text of the column, and a location at which it stands.
    """
    candidates_by_text = {}
    for text in places:
        candidates = values_by_decimal_mark(text)
        if candidates:
            candidates_by_text[text] = candidates
    proven_marks = proven_decimal_marks(candidates_by_text)

    numbers = {}
    for text, candidates in candidates_by_text.items():
        distinct_values = set(candidates.values())
        mark = "," if "," in text else "."
        if len(distinct_values) == 1:
            numbers[text] = distinct_values.pop()
        elif proven_marks == {mark}:
            numbers[text] = candidates[mark]
        elif places[text].has_decimal_points and "," not in proven_marks:
            numbers[text] = candidates["."]
        else:
            raise InputError(
                f"{places[text]}: {text!r} could be thousands or decimals. Write "
                f"{text.replace(mark, '')} for thousands, or {text}0 for decimals."
            )
    return numbers


def values_by_decimal_mark(text: str) -> dict[str, float]:
    """Returns the value of `text` under each decimal mark with which it is a valid number.

    >>> [values_by_decimal_mark(text) for text in ("1.200", "1.250,75", "soon")]
    [{'.': 1.2, ',': 1200.0}, {',': 1250.75}, {}]
    """
    plain_text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    values = {}
    for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(plain_text):
            ungrouped = re.sub(rf"[^-+\deE{mark}]", "", plain_text)
            values[mark] = float(ungrouped.replace(",", "."))
    return values


def proven_decimal_marks(texts: Collection[str]) -> set[str]:
    """Returns the marks that some text proves to be decimal marks.

    For example, 2,5 and 1.200.000 each prove the comma, since they are numbers only with it.
    """
    marks: set[str] = set()
    for text in texts:
        candidates = values_by_decimal_mark(text)
        if len(candidates) == 1:
            marks.update(candidates.keys())
    return marks


def _number_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    """Returns the pattern of a number, with an optional sign, grouped thousands and exponent."""
    separator = f"[{group_mark} '’]"
    # The middle groups may have two digits, as in India's 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}"
    mantissa = rf"(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    return re.compile(rf"[-+]?(?:{mantissa})(?:e[-+]?\d+)?", re.IGNORECASE)


_NUMBER_BY_DECIMAL_MARK = {
    ".": _number_pattern(decimal_mark=".", group_mark=","),
    ",": _number_pattern(decimal_mark=",", group_mark="."),
}
