"""Entities given as counts: `word:count` files, (entity, word, count) rows, a SciPy matrix."""

import collections
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse

from embedcore.archive import DAMAGE
from embedcore.cells import Place, as_name, class_key, numbers_in
from embedcore.errors import InputError, require
from embedcore.io.described import Entities
from embedcore.io.files import File, one_file
from embedcore.io.records import Reading, Row
from embedcore.io.tables import TOTAL

MAX_MATRIX_SIDE = 20_000_000
_MAX_COUNT = 1e30
_NUMBER = r"[-+]?(?:[\d.,]*\d(?:e[-+]?\d+)?|nan|inf|infinity)"
_PAIR = re.compile(rf"([^\t]{{1,200}}?) ?[:\t] ?({_NUMBER})(?:\s+|$)", re.IGNORECASE)


def parse_count(text: str, where: Place | str) -> float:
    if text.isdecimal():  # Nearly all are, and there may be many millions.
        count: float | None = float(text)
    else:
        place = where if isinstance(where, Place) else Place(where, has_decimal_points=True)
        count = numbers_in({text: place}).get(text)
    if count is None or not 0 <= count <= _MAX_COUNT:
        raise InputError(
            f"{where}: {text!r} is not a count. Counts are finite and not negative, "
            "written as in 1234 or 0.5."
        )
    return count


def _pairs(line: str) -> list[tuple[str, str]]:
    """The (word, count) pairs that make up the whole of `line`, or none."""
    pairs, position = [], 0
    while match := _PAIR.match(line, position):
        pairs.append((match[1], match[2]))
        position = match.end()
    return pairs if position == len(line) else []


def holds_counts(files: list[File], encoding: str) -> bool:
    """Whether most lines of the first files are a single word and a count, or several such."""
    lines = [line for file in files[:20] for line in file.read_text(encoding).split("\n")[:50]]
    votes = [
        any(" " not in word for word, _ in _pairs(line.strip())) for line in lines if line.strip()
    ]
    return sum(votes) > 0.75 * len(votes)


def read_bag(file: File, encoding: str, has_header: bool = False) -> Iterator[tuple[str, float]]:
    """The counts in a file of `word:count` or `word<TAB>count`."""
    for number, line in file.lines(encoding):
        is_blank = line.endswith(":") and " " not in line
        if (has_header and number == 1) or is_blank:
            continue
        if not (pairs := _pairs(line)):
            raise InputError(f"{file}, line {number}: expected word:count, not {line[:40]!r}.")
        for word, count in pairs:
            yield word, parse_count(count, f"{file}, line {number}")


def from_triples(triples: Iterable[tuple[str, str, float]]) -> Entities:
    bags = collections.defaultdict(list)
    for name, word, count in triples:
        # Interning keeps one copy of each word, not one for each row.
        bags[name].append((sys.intern(word), count))
    return Entities.from_bags(bags, bags.values())


def read_count_rows(rows: Iterable[Row], name_column: str, reading: Reading) -> Entities:
    def triples() -> Iterator[tuple[str, str, float]]:
        for row in rows:
            name, word, count = row.name(name_column), row.name("word"), row.description("count")
            if not count or (not (name and word) and TOTAL.fullmatch(name or word)):
                reading.drop("rows of totals" if count else "rows with no count")
            elif not (name and word):
                raise InputError(f"{row}: the {name_column} or the word is empty.")
            else:
                yield name, word, parse_count(count, row.place)

    entities = from_triples(triples())
    seen: dict[str, str] = {}
    for name in entities.names:
        if (other := seen.setdefault(class_key(name), name)) != name:
            warnings.warn(f"{other!r} and {name!r} are read as two entities.", stacklevel=2)
            break
    return entities


def read_matrix(path: Path, encoding: str) -> Entities:
    """X.npz from `scipy.sparse.save_npz`, with names from X.entities.txt and X.words.txt."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            require(
                max(stored["shape"]) <= MAX_MATRIX_SIDE,
                f"{path} has more than {MAX_MATRIX_SIDE:,} rows or columns. Drop the empty ones.",
            )
            stream.seek(0)
            loaded = scipy.sparse.load_npz(stream)
        if hasattr(loaded, "check_format"):  # Converting trusts the indices.
            loaded.check_format()
        counts = scipy.sparse.csr_array(loaded)
        if counts.ndim != 2 or counts.dtype.kind not in "biuf":
            raise TypeError(counts.dtype)
    except InputError:
        raise
    except (*DAMAGE, OSError) as error:
        raise InputError(
            f"{path} is damaged, or is not a matrix of numbers from scipy.sparse.save_npz."
        ) from error
    cells = counts.tocoo()
    for cell in np.flatnonzero(~((cells.data >= 0) & (cells.data <= _MAX_COUNT)))[:1]:
        raise InputError(
            f"{path}, cell [{cells.row[cell]}, {cells.col[cell]}]: {cells.data[cell]} is not a "
            "count. Counts are finite and not negative."
        )

    def axis_names(kind: str, length: int) -> list[str]:
        listing = path.with_suffix(f".{kind}.txt")
        if not listing.exists():
            # Letters keep a column's number from meeting the word vector of that number.
            return [f"column{n}" if kind == "words" else str(n) for n in range(length)]
        with one_file(listing) as file:
            names = [as_name(line) for _, line in file.lines(encoding)]
        require(
            len(names) == length,
            f"{listing} has {len(names):,} lines, and {path} has {length:,} {kind}. "
            "The matrix needs a row for each entity and a column for each word.",
        )
        return names

    rows, columns = counts.shape
    names, words = tuple(axis_names("entities", rows)), tuple(axis_names("words", columns))
    return Entities(names, counts=counts, words=words)
