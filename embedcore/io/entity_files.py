"""Entities from a user's own table, folder or matrix."""

import collections
import dataclasses
import itertools
import os
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.sparse

from embedcore.archive import DAMAGE, PathLike
from embedcore.cells import LABEL_SEPARATORS, Place, as_name, class_key, numbers_in
from embedcore.errors import InputError, require, require_at_least
from embedcore.io import entities as embeddings
from embedcore.io import tables, wikipedia
from embedcore.io.entities import Entities, name_column_among, with_columns, with_label_table
from embedcore.io.files import File, existing, files_in, one_file
from embedcore.io.tables import TOTAL, Columns, Reading, Row, column_key, read_rows
from embedcore.tokenizer import MAX_TOKEN_CHARACTERS, Tokenizer, as_tokenizer, require_short

_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|dataset_infos?|_\w*metadata)(\..*)?", re.I)
_READ_ALIKE = ("name_column", "text_columns", "label_separators", "encoding")
_OTHER_NAMES = (
    "Name the entities by another column, with --config.data.name_column=COLUMN, or by row "
    "number, with ...name_column=''."
)


def read_entities(
    path: PathLike,
    *,
    name_column: str = "name",
    text_columns: Sequence[str] = ("text",),
    label_columns: Sequence[str] = (),
    label_separators: str = LABEL_SEPARATORS,
    coordinate_columns: Sequence[str] = (),
    labels: PathLike = "",
    encoding: str = "utf-8",
    labels_encoding: str = "",
    strip_markup: bool = True,
    tokenizer: Tokenizer | str = "words",
    first_words: int = 0,
    longest_articles: int = 100_000,
    folders: int | None = None,
    vectors: PathLike = "",
) -> Entities:
    """Reads named entities, with their texts or word counts, and their labels.

    Args:
        path: A table, a folder or archive of its shards or of text files,
            a SciPy matrix or a MediaWiki dump.
        name_column: The column that names each entity. With "", the rows are numbered.
        text_columns: The columns that are joined into its description.
        label_columns: The columns that hold its classes.
        label_separators: Characters that separate several classes in one cell.
        coordinate_columns: Two columns, x then y, or none.
        labels: A separate table of labels and coordinates, joined by name, or a Wikidata dump.
        encoding: Of the text files.
        labels_encoding: Of `labels`, if it has another.
        strip_markup: Whether to keep only the text that a reader sees of HTML.
        tokenizer: A `Tokenizer` or its name, which the result keeps.
        first_words: Cuts each text to this many words. 0 keeps all.
        longest_articles: How many of a dump's articles to keep.
        folders: If each file is an entity: how many folders its name keeps. By default, all
            that tell the files apart.
        vectors: The entities' own embeddings: a .npy file, or the name of a column of lists.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "shop.csv")
        ...     _ = path.write_text("sku,text,kind\\n007,A steel kettle,home|gift")
        ...     shop = read_entities(path, name_column="sku", label_columns=["kind"])
        >>> shop.names, shop.texts, shop.labels
        (('007',), ['A steel kettle'], {'kind': [('gift', 'home')]})
    """
    tokenizer = dataclasses.replace(
        as_tokenizer(tokenizer), strip_markup=strip_markup, first_words=first_words
    )
    data = Columns(
        name_column=name_column,
        text_columns=text_columns,
        label_columns=label_columns,
        label_separators=label_separators,
        coordinate_columns=coordinate_columns,
        encoding=encoding,
        vectors=str(vectors),
        reads_lists=tokenizer.reads_lists,
    )
    check_settings(data, first_words, longest_articles)
    path = existing(path)
    if wikipedia.is_mediawiki_dump(path):
        pages = wikipedia.pages(path, strip_markup)
        entities = wikipedia.read_longest(pages, longest_articles, tokenizer)
    else:
        # With a separate table of labels, the label and coordinate columns are in that one.
        own = data._replace(label_columns=(), coordinate_columns=()) if labels else data
        entities = _read_own(path, own, folders)
        require(entities.names, f"{path} has no entities.")
        require(entities.texts or not first_words, f"data.first_words needs texts, not {path}.")
    read_with = {key: getattr(data, key) for key in _READ_ALIKE} | dict(entities.read_with)
    entities = dataclasses.replace(entities, read_with=read_with)
    entities = embeddings.with_vector_file(entities.with_tokenizer(tokenizer), data.vectors)
    if text_columns:
        require_words(entities, path)
    entities = with_label_file(entities, path, labels, labels_encoding, data)
    return with_chosen_labels(entities, path, data)


def check_settings(data: Columns, first_words: int, longest_articles: int) -> None:
    require_at_least(0, **{"data.first_words": first_words})
    require_at_least(1, **{"data.longest_articles": longest_articles})
    require(data.text_columns or data.vectors, "data.text_columns must name at least one column.")
    require(
        len(data.coordinate_columns) in (0, 2),
        "data.coordinate_columns must name two columns, x then y, such as longitude,latitude.",
    )


def require_words(entities: Entities, path: Path) -> None:
    if entities.counts is not None:
        require(entities.counts.nnz, f"Every count in {path} is 0.")
        return
    texts = entities.texts or ()
    require(any(map(entities.tokenizer, texts)), f"The descriptions in {path} have no words.")
    for text in texts:
        if len(text) > MAX_TOKEN_CHARACTERS:
            require_short(entities.tokenizer(text), path)


def with_label_file(
    entities: Entities,
    path: Path,
    labels: PathLike,
    encoding: str,
    data: Columns,
    progress: Callable[[Iterable], Iterable] = iter,
) -> Entities:
    if not labels:
        return entities
    with files_in(labels, "labels_encoding") as files:
        if wikipedia.is_wikidata_dump(files[0]):
            site = wikipedia.site_of(path) if wikipedia.is_mediawiki_dump(path) else "enwiki"
            return wikipedia.with_attributes(entities, files[0], site, progress)
        return with_label_table(entities, files, data._replace(encoding=encoding or data.encoding))


def with_chosen_labels(
    entities: Entities, name: object, data: Columns, on_request: Collection[str] = ()
) -> Entities:
    require(
        entities.coordinates is not None or not data.coordinate_columns,
        f"{name} has no coordinates. Give a table of them as --config.data.labels.",
    )
    known = {column_key(attribute): attribute for attribute in entities.labels}
    for column in data.label_columns:
        require(
            column_key(column) in known,
            f"{name} has no labels named {column!r}. It has: {', '.join(known) or 'none'}. "
            "A table of labels can be given as --config.data.labels.",
        )
    chosen = [known[column_key(column)] for column in data.label_columns] or [
        attribute for attribute in entities.labels if attribute not in on_request
    ]
    return dataclasses.replace(entities, labels={each: entities.labels[each] for each in chosen})


def _read_own(path: Path, data: Columns, folders: int | None) -> Entities:
    reading = Reading()
    if path.suffix.lower() == ".npz":
        entities = _distinct(read_matrix(path, data.encoding), path, "Rename one of them.")
        return dataclasses.replace(entities, reading=Reading([str(path)]))
    with files_in(path) as files:
        kept = data_files(files, data.encoding)
        reading.drop("files that only describe the data", len(files) - len(kept))
        files, shards = kept, [file for file in kept if file.suffix in tables.SUFFIXES]
        reading.files += map(str, files)
        is_of_lines = len(files) == 1 and folders is None
        if is_of_lines or all(_is_shard(file, data) for file in files):
            entities = _read_rows_or_lines(files, data, reading)
        else:
            for file in [*shards, *filter(wikipedia.is_part, files)][:1]:
                raise InputError(
                    f"{path} is read as one text file for each entity, but {file.name} is a table "
                    "or a dump. Give its own path, or keep the two kinds in separate folders."
                )
            entities = _distinct(
                _read_folder(files, data, folders or 0), path, "Rename one of the files."
            )
    return dataclasses.replace(entities, reading=reading)


def data_files(files: list[File], encoding: str) -> list[File]:
    """Without the README and the licence that come with a table's shards."""
    kept = [file for file in files if not _ABOUT_THE_DATA.fullmatch(file.name.name)]
    return kept if any(tables.is_table(file, encoding) for file in kept[:1]) else files


def _is_shard(file: File, data: Columns) -> bool:
    """Whether `file` is a table, by its format or by a header with the columns that are read."""
    if tables.is_table(file, data.encoding):
        return True
    wanted = [column_key(column) for column in (data.name_column, *data.text_columns) if column]
    return set(wanted) <= set(tables.open_table(file, data.encoding, wanted).columns)


def _distinct(entities: Entities, path: Path, remedy: str) -> Entities:
    for name, times in collections.Counter(entities.names).most_common(1):
        require(times == 1, f"{path} has {times} entities named {name!r}. {remedy}")
    return entities


def _read_folder(files: list[File], data: Columns, depth: int) -> Entities:
    """A file is an entity, and the subfolder that it is in is its class."""
    # An archive usually wraps everything in one folder.
    shared = Path(os.path.commonpath([file.name.parent for file in files])).parts
    root = "/".join(shared[: max(0, min(len(file.name.parts) for file in files) - 1 - depth)])
    paths = [file.plain_name.relative_to(root) for file in files]
    # In "St. Paul" or "sci.1037", what follows the dot is not an extension.
    stems = [path.with_suffix("") if path.suffix[1:].isalpha() else path for path in paths]
    names = tuple(as_name(str(stem)) for stem in stems)
    if holds_counts(files, data.encoding):
        bags = (read_bag(file, data.encoding) for file in files)
        entities = Entities.from_bags(names, bags)
    else:
        entities = Entities(names, [file.read_text(data.encoding) for file in files])
    depth = min((name.count("/") for name in names if "/" in name), default=0)
    entities = dataclasses.replace(entities, read_with={"folders": depth})
    folders = {name: name.split("/")[:1] for name in names if "/" in name}
    return entities.labelled({"folder": folders}) if folders else entities


def _read_rows_or_lines(files: list[File], data: Columns, reading: Reading) -> Entities:
    hoped_for = [data.name_column, *data.text_columns, "entity", "word", "count"]
    opened = (tables.open_table(file, data.encoding, hoped_for) for file in files)
    first = next(opened)
    shards, found = itertools.chain([first], opened), first.columns
    has_text = any(column_key(column) in found for column in data.text_columns)
    if not has_text and len({"entity", "word", "count"}.intersection(found)) >= 2:
        name_column = name_column_among(found, data)
        rows = read_rows(shards, [name_column, "word", "count"], reading)
        entities = read_count_rows(rows, name_column, reading)
    elif has_text or tables.is_table(first.file, data.encoding) or _has_tabs(first.file, data):
        entities, name_column = _read_table(shards, data, reading), data.name_column
    else:
        lines, name_column = dict(first.file.lines(data.encoding)), ""
        entities = Entities(tuple(map(str, lines)), list(lines.values()))
    column = "" if entities.vectors is None else data.vectors
    return dataclasses.replace(entities, read_with={"name_column": name_column, "vectors": column})


def _has_tabs(file: File, data: Columns) -> bool:
    _, first_line = next(file.lines(data.encoding), (0, ""))
    return "\t" in first_line


def _read_table(shards: Iterable[tables.Table], data: Columns, reading: Reading) -> Entities:
    vectors = "" if embeddings.is_file(data.vectors) else data.vectors
    extras = [*data.label_columns, *data.coordinate_columns, *filter(None, [vectors])]
    columns = [*filter(None, [data.name_column]), *data.text_columns, *extras]
    # All rows come first, so that a missing column is reported before a missing name.
    all_rows = list(read_rows(shards, columns, reading))
    rows: dict[str, list[Row]] = {}
    for row in all_rows:
        name = row.name(data.name_column) if data.name_column else str(row.number)
        is_total = row is all_rows[-1] and TOTAL.fullmatch(name)
        if (is_total or not name) and not row.text(*data.text_columns):
            reading.drop("row of totals" if is_total else "rows with neither name nor text")
            continue
        if not name:
            raise InputError(f"{row}: no name. {_OTHER_NAMES}")
        rows.setdefault(name, []).append(row)
    further = sum(len(group) - 1 for group in rows.values())
    reading.drop("further rows of an entity, but for their labels", further)

    texts = []
    for name, group in rows.items():
        cells = (_only_value(name, group, column, data) for column in data.text_columns)
        texts.append("\n".join(text for _, text in cells if text))
    table = None
    if vectors and rows:
        with_vectors = [_only_value(name, group, vectors, data)[0] for name, group in rows.items()]
        table = embeddings.column_of_vectors(with_vectors, vectors)
    return with_columns(Entities(tuple(rows), texts, vectors=table), rows, data.label_columns, data)


def _only_value(name: str, rows: Sequence[Row], column: str, data: Columns) -> tuple[Row, str]:
    """An entity's text in a column, and the row that has it. Its other rows may only repeat it.

    A shop's export has a further row for each size or picture of a product.
    """
    first, value = rows[0], ""
    for row in rows:
        text = row.description(column, reads_lists=data.reads_lists)
        if text and not value:
            first, value = row, text
        elif text and text != value:
            place = f"{row.table.unit} {first.position}" if first.table is row.table else first
            raise InputError(
                f"{row}: {name!r} is also the name in {place}, with another {column}. "
                + _OTHER_NAMES
            )
    return first, value


# MERGED from embedcore/io/counts.py
# Entities given as counts: `word:count` files, (entity, word, count) rows, a SciPy matrix.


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
