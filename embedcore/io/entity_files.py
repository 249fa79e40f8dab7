"""Reading entities from a user's files.

Begin at `read_entities`, which chooses a reader by what the path holds. An entity may be a row of
a table, a line of a text file, a file in a folder or an article of a MediaWiki dump. Its words may
also come already counted, which the last section reads.
"""

import collections
import dataclasses
import itertools
import os
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import scipy.sparse

from embedcore.archive import DAMAGED_NPZ_ERRORS, PathLike
from embedcore.cells import LABEL_SEPARATORS, CellLocation, as_name, class_key, parse_number_column
from embedcore.errors import InputError, require, require_at_least
from embedcore.io import tables, wikipedia
from embedcore.io.entities import (
    Entities,
    RowsByName,
    TableSettings,
    find_name_column,
    is_vector_file,
    read_vector_column,
    with_label_columns,
    with_label_table,
    with_vector_file,
)
from embedcore.io.files import File, existing_path, open_files, open_one_file
from embedcore.io.tables import TOTAL_NAME, ReadingSummary, Row, Table, column_key
from embedcore.tokenizer import MAX_TOKEN_CHARACTERS, Tokenizer, as_tokenizer, require_short_tokens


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

    A table's header may have up to 49 lines of title above it. A CSV's cells may be separated by
    commas, semicolons, tabs or bars. In a workbook, the sheet that has the columns is read, and a
    merged cell's value counts for all of its rows. A repeated header is dropped, and so is a last
    row named "Total" that has no text. Rows with one name are one entity, which has the labels of
    them all, but two different texts under one name are refused.

    Args:
        path: A table, a folder or archive of its shards or of text files,
            a SciPy matrix or a MediaWiki dump.
        name_column: The column that names each entity. With "", the rows are numbered from 1
            under the header, and blank rows count.
        text_columns: The columns that are joined into an entity's description.
        label_columns: The columns that hold an entity's classes.
        label_separators: Characters that separate several classes in one cell.
        coordinate_columns: Two columns, x then y, or none.
        labels: A separate table of labels and coordinates, joined by name, or a Wikidata dump.
            Unless `label_columns` picks some, every column of classes in the table is a label.
        encoding: The encoding of the text files.
        labels_encoding: The encoding of `labels`, if it differs.
        strip_markup: Whether to keep only the visible text of HTML.
        tokenizer: A `Tokenizer` or its name, which the result keeps.
        first_words: Cuts each text to this many words. 0 keeps all.
        longest_articles: How many of a dump's articles to keep, by the length of their markup.
        folders: Where each file is an entity, the least number of folders that its name keeps.
            By default, a name keeps only the folders that the files don't all share.
        vectors: Embeddings of the entities: a .npy file, or the name of a column of lists. With
            no `text_columns`, they are all that describes the entities.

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
    settings = TableSettings(
        name_column=name_column,
        text_columns=text_columns,
        label_columns=label_columns,
        label_separators=label_separators,
        coordinate_columns=coordinate_columns,
        encoding=encoding,
        vectors=str(vectors),
        reads_lists=tokenizer.reads_lists,
    )
    check_settings(settings, first_words, longest_articles)
    path = existing_path(path)

    if wikipedia.is_mediawiki_dump(path):
        articles = wikipedia.articles(path, translate_links=strip_markup)
        entities = wikipedia.count_longest(articles, longest_articles, tokenizer)
    else:
        main_settings = settings
        if labels:  # Then the label and coordinate columns are in that table, not in the main one.
            main_settings = settings._replace(label_columns=(), coordinate_columns=())
        entities = _read_path(path, main_settings, folders)
        require(entities.names, f"{path} has no entities.")
        require(entities.texts or not first_words, f"data.first_words needs texts, not {path}.")

    read_with = {
        "name_column": name_column,
        "text_columns": text_columns,
        "label_separators": label_separators,
        "encoding": encoding,
    }
    read_with.update(entities.read_with)  # A reader may have found the names in another column.
    entities = dataclasses.replace(entities, read_with=read_with)
    entities = entities.with_tokenizer(tokenizer)
    entities = with_vector_file(entities, settings.vectors)
    if text_columns:
        require_words(entities, path)
    if labels:
        entities = with_label_file(entities, path, labels, labels_encoding, settings)
    return select_labels(entities, str(path), settings)


def check_settings(settings: TableSettings, first_words: int, longest_articles: int) -> None:
    """Refuses settings that no data could satisfy, before any file is read."""
    require_at_least(0, **{"data.first_words": first_words})
    require_at_least(1, **{"data.longest_articles": longest_articles})
    require(
        settings.text_columns or settings.vectors,
        "data.text_columns must name at least one column.",
    )
    require(
        len(settings.coordinate_columns) in (0, 2),
        "data.coordinate_columns must name two columns, x then y, such as longitude,latitude.",
    )


def require_words(entities: Entities, path: Path) -> None:
    """Refuses entities that have no words at all, or that have a word past the limit on length."""
    if entities.counts is not None:
        require(entities.counts.nnz, f"Every count in {path} is 0.")
        return
    texts = entities.texts or ()
    has_words = any(entities.tokenizer(text) for text in texts)
    require(has_words, f"The descriptions in {path} have no words.")
    for text in texts:
        if len(text) > MAX_TOKEN_CHARACTERS:
            require_short_tokens(entities.tokenizer(text), path)


def with_label_file(
    entities: Entities,
    entities_path: Path,
    labels_path: PathLike,
    labels_encoding: str,
    settings: TableSettings,
    progress: Callable[[Iterable], Iterable] = iter,
) -> Entities:
    """Labels `entities` from the table or the Wikidata dump at `labels_path`.

    `progress` wraps the lines of a Wikidata dump, to show a progress bar.
    """
    with open_files(labels_path, "labels_encoding") as files:
        if wikipedia.is_wikidata_dump(files[0]):
            site = wikipedia.site_name(entities_path)
            return wikipedia.with_wikidata_labels(entities, files[0], site, progress)
        label_settings = settings._replace(encoding=labels_encoding or settings.encoding)
        return with_label_table(entities, files, label_settings)


def select_labels(
    entities: Entities,
    data_name: str,
    settings: TableSettings,
    only_on_request: Collection[str] = (),
) -> Entities:
    """Keeps the attributes that `settings.label_columns` names.

    If it names none, all attributes are kept but those in `only_on_request`. Labels or coordinates
    that `settings` asks for, and that the entities lack, are refused.
    """
    require(
        entities.coordinates is not None or not settings.coordinate_columns,
        f"{data_name} has no coordinates. Give a table of them as --config.data.labels.",
    )
    attribute_of = {column_key(attribute): attribute for attribute in entities.labels}
    available = ", ".join(attribute_of) or "none"
    selected = []
    for column in settings.label_columns:
        require(
            column_key(column) in attribute_of,
            f"{data_name} has no labels named {column!r}. It has: {available}. "
            "A table of labels can be given as --config.data.labels.",
        )
        selected.append(attribute_of[column_key(column)])
    if not selected:
        selected = [attribute for attribute in entities.labels if attribute not in only_on_request]
    labels = {attribute: entities.labels[attribute] for attribute in selected}
    return dataclasses.replace(entities, labels=labels)


# Choosing a reader

_DOCUMENTATION_NAME = re.compile(
    r"(readme|licen[cs]e|dataset_infos?|_\w*metadata)(\..*)?", re.IGNORECASE
)
_COUNT_COLUMNS = ("entity", "word", "count")


def _read_path(path: Path, settings: TableSettings, folders: int | None) -> Entities:
    """Reads a SciPy matrix, a table, a text file of lines, or a file for each entity."""
    if path.suffix.lower() == ".npz":
        entities = _read_matrix(path, settings.encoding)
        _require_distinct_names(entities, path, remedy="Rename one of them.")
        return dataclasses.replace(entities, reading=ReadingSummary(files=[str(path)]))

    with open_files(path) as all_files:
        files = without_documentation(all_files, settings.encoding)
        reading = ReadingSummary(files=[str(file) for file in files])
        reading.drop("files that only describe the data", len(all_files) - len(files))
        # `folders` is set when more files are added to a model whose entities were files. Then
        # even a single file is one entity.
        is_single_file = len(files) == 1 and folders is None
        if is_single_file or all(_is_shard(file, settings) for file in files):
            entities = _read_rows_or_lines(files, settings, reading)
        else:
            _require_no_table_or_dump(files, path)
            entities = _read_folder(files, settings.encoding, min_folders=folders or 0)
            _require_distinct_names(entities, path, remedy="Rename one of the files.")
    return dataclasses.replace(entities, reading=reading)


def without_documentation(files: list[File], encoding: str) -> list[File]:
    """Drops the README, the licence and the like, if the other files are the shards of a table."""
    other_files = [file for file in files if not _DOCUMENTATION_NAME.fullmatch(file.name.name)]
    if other_files and tables.is_table(other_files[0], encoding):
        return other_files
    return files


def _is_shard(file: File, settings: TableSettings) -> bool:
    """Whether `file` is a table, by its format or by a header with the name and text columns."""
    if tables.is_table(file, settings.encoding):
        return True
    columns = [settings.name_column, *settings.text_columns]
    keys = {column_key(column) for column in columns if column}
    return keys.issubset(tables.open_table(file, settings.encoding, keys).columns)


def _require_no_table_or_dump(files: list[File], path: Path) -> None:
    misplaced = [file for file in files if file.suffix in tables.SUFFIXES]
    misplaced += [file for file in files if wikipedia.is_dump_part(file)]
    if misplaced:
        raise InputError(
            f"{path} is read as one text file for each entity, but {misplaced[0].name} is a table "
            "or a dump. Give its own path, or keep the two kinds in separate folders."
        )


def _require_distinct_names(entities: Entities, path: Path, remedy: str) -> None:
    if len(set(entities.names)) < len(entities.names):
        name, times = collections.Counter(entities.names).most_common(1)[0]
        raise InputError(f"{path} has {times} entities named {name!r}. {remedy}")


def _read_rows_or_lines(
    files: list[File], settings: TableSettings, reading: ReadingSummary
) -> Entities:
    """Reads a table of counts, a table of texts, or a text file with an entity on each line."""
    encoding = settings.encoding
    expected_columns = [settings.name_column, *settings.text_columns, *_COUNT_COLUMNS]
    first_shard = tables.open_table(files[0], encoding, expected_columns)
    # Opening a JSON document or a workbook loads all of it, so each shard waits for its turn.
    later_shards = (tables.open_table(file, encoding, expected_columns) for file in files[1:])
    shards = itertools.chain([first_shard], later_shards)

    has_text = any(column_key(column) in first_shard.columns for column in settings.text_columns)
    # Two of the three suffice: the name column may differ, and a missing column is then reported.
    has_counts = len(set(_COUNT_COLUMNS).intersection(first_shard.columns)) >= 2
    if has_counts and not has_text:
        name_column = find_name_column(first_shard, settings)
        entities = _read_count_table(shards, name_column, reading)
    elif has_text or tables.is_table(files[0], encoding) or _starts_with_tabs(files[0], encoding):
        name_column = settings.name_column
        entities = _read_text_table(shards, settings, reading)
    else:
        name_column = ""
        entities = _read_lines(files[0], encoding)
    vector_column = "" if entities.vectors is None else settings.vectors
    read_with = {"name_column": name_column, "vectors": vector_column}
    return dataclasses.replace(entities, read_with=read_with)


def _starts_with_tabs(file: File, encoding: str) -> bool:
    """Whether the first line has a tab within it, as a TSV that Excel saved as .txt does."""
    _, first_line = next(file.lines(encoding), (0, ""))
    return "\t" in first_line


# An entity for each line, file or row


def _read_lines(file: File, encoding: str) -> Entities:
    """Reads each line that is not blank as an entity, whose name is the line's number."""
    text_of = {str(number): text for number, text in file.lines(encoding)}
    return Entities(tuple(text_of), texts=list(text_of.values()))


def _read_folder(files: list[File], encoding: str, min_folders: int) -> Entities:
    """Reads each file as an entity. Its top subfolder is its class under the attribute "folder"."""
    names = _names_from_paths(files, min_folders)
    if _hold_counts(files, encoding):
        entities = Entities.from_bags(names, (read_bag(file, encoding) for file in files))
    else:
        entities = Entities(names, texts=[file.read_text(encoding) for file in files])

    nested_names = [name for name in names if "/" in name]
    fewest_folders = min((name.count("/") for name in nested_names), default=0)
    entities = dataclasses.replace(entities, read_with={"folders": fewest_folders})
    if not nested_names:
        return entities
    top_folder = {name: [name.split("/")[0]] for name in nested_names}
    return entities.labelled({"folder": top_folder})


def _names_from_paths(files: list[File], min_folders: int) -> tuple[str, ...]:
    """Names each file by its path, without the extension or the folders that all files share.

    An archive usually wraps everything in one such folder. Shared folders do stay as far as is
    needed for every name to have `min_folders` folders.
    """
    shared_folders = Path(os.path.commonpath([file.name.parent for file in files])).parts
    fewest_folders = min(len(file.name.parent.parts) for file in files)
    removable_folders = max(0, fewest_folders - min_folders)
    root = PurePosixPath(*shared_folders[:removable_folders])
    names = []
    for file in files:
        path = file.uncompressed_name.relative_to(root)
        # In "St. Paul" or "sci.1037", what follows the dot is not an extension.
        if path.suffix.removeprefix(".").isalpha():
            path = path.with_suffix("")
        names.append(as_name(str(path)))
    return tuple(names)


_NAMING_REMEDY = (
    "Name the entities by another column, with --config.data.name_column=COLUMN, or by row "
    "number, with ...name_column=''."
)


def _read_text_table(
    shards: Iterable[Table], settings: TableSettings, reading: ReadingSummary
) -> Entities:
    """Reads a table in which each row, or each group of rows with one name, is an entity."""
    vector_column = "" if is_vector_file(settings.vectors) else settings.vectors
    columns = [*settings.text_columns, *settings.label_columns, *settings.coordinate_columns]
    if settings.name_column:
        columns.insert(0, settings.name_column)
    if vector_column:
        columns.append(vector_column)
    # All rows are read first, so that a missing column is reported before a missing name.
    all_rows = list(tables.read_rows(shards, columns, reading))
    rows_by_name = _group_by_name(all_rows, settings, reading)

    texts = []
    for name, rows in rows_by_name.items():
        column_texts = []
        for column in settings.text_columns:
            text, _ = _only_value(name, rows, column, settings)
            if text:
                column_texts.append(text)
        texts.append("\n".join(column_texts))

    vectors = None
    if vector_column and rows_by_name:
        vector_rows = []
        for name, rows in rows_by_name.items():
            _, row = _only_value(name, rows, vector_column, settings)
            vector_rows.append(row)
        vectors = read_vector_column(vector_rows, vector_column)

    entities = Entities(tuple(rows_by_name), texts=texts, vectors=vectors)
    return with_label_columns(entities, rows_by_name, settings.label_columns, settings)


def _group_by_name(
    rows: Sequence[Row], settings: TableSettings, reading: ReadingSummary
) -> RowsByName:
    """Groups rows by their names, and drops a last row of totals and rows that hold no entity."""
    rows_by_name: dict[str, list[Row]] = {}
    for row in rows:
        name = row.name(settings.name_column) if settings.name_column else str(row.number)
        may_be_total = row is rows[-1] and TOTAL_NAME.fullmatch(name)
        if not name:
            require(not row.text(*settings.text_columns), f"{row}: no name. {_NAMING_REMEDY}")
            reading.drop("rows with neither name nor text")
        elif may_be_total and not row.text(*settings.text_columns):
            reading.drop("row of totals")
        else:
            rows_by_name.setdefault(name, []).append(row)
    further_rows = sum(len(group) - 1 for group in rows_by_name.values())
    reading.drop("further rows of an entity, but for their labels", further_rows)
    return rows_by_name


def _only_value(
    name: str, rows: Sequence[Row], column: str, settings: TableSettings
) -> tuple[str, Row]:
    """Returns an entity's text in `column`, and the first of its `rows` that has that text.

    The other rows may repeat the text or have none, as in a shop's export with a row for each size
    or picture of a product. A second, different text is refused.
    """
    value = ""
    value_row = rows[0]
    for row in rows:
        text = row.description(column, reads_lists=settings.reads_lists)
        if not text or text == value:
            continue
        if value:
            place = str(value_row)
            if value_row.table is row.table:  # The message has already named the file.
                place = f"{row.table.position_unit} {value_row.position}"
            raise InputError(
                f"{row}: {name!r} is also the name in {place}, with another {column}. "
                f"{_NAMING_REMEDY}"
            )
        value = text
        value_row = row
    return value, value_row


# Words that come counted: files of `word:count`, rows of (entity, word, count), or a SciPy matrix

_MAX_COUNT = 1e30  # Well within float32.
_MAX_MATRIX_SIDE = 20_000_000

_NUMBER = r"[-+]?(?:[\d.,]*\d(?:e[-+]?\d+)?|nan|inf|infinity)"
_WORD_AND_COUNT = re.compile(
    rf"(?P<word>[^\t]{{1,200}}?) ?[:\t] ?(?P<count>{_NUMBER})(?:\s+|$)", re.IGNORECASE
)
# Files hold counts if more than this share of a sample of their lines do.
_LEAST_SHARE_OF_COUNT_LINES = 0.75
_SAMPLED_FILES = 20
_SAMPLED_LINES = 50


def _hold_counts(files: list[File], encoding: str) -> bool:
    """Whether most lines of the first files give the counts of single words."""
    lines = []
    for file in files[:_SAMPLED_FILES]:
        first_lines = file.read_text(encoding).split("\n")[:_SAMPLED_LINES]
        lines += [line.strip() for line in first_lines if line.strip()]
    count_lines = 0
    for line in lines:
        # Prose such as "Price in euros: 10" also ends in a number, but after several words.
        if any(" " not in word for word, _ in _split_counts(line)):
            count_lines += 1
    return count_lines > _LEAST_SHARE_OF_COUNT_LINES * len(lines)


def read_bag(file: File, encoding: str, has_header: bool = False) -> Iterator[tuple[str, float]]:
    """Yields each word and its count, from a file of `word:count` or `word<TAB>count`."""
    for number, line in file.lines(encoding):
        is_header = has_header and number == 1
        has_no_count = line.endswith(":") and " " not in line
        if is_header or has_no_count:
            continue
        pairs = _split_counts(line)
        if not pairs:
            raise InputError(f"{file}, line {number}: expected word:count, not {line[:40]!r}.")
        for word, count in pairs:
            yield word, parse_count(count, f"{file}, line {number}")


def _split_counts(line: str) -> list[tuple[str, str]]:
    """Splits a line into (word, count) pairs. A line that has anything else gives no pairs."""
    pairs = []
    position = 0
    while match := _WORD_AND_COUNT.match(line, position):
        pairs.append((match["word"], match["count"]))
        position = match.end()
    return pairs if position == len(line) else []


def parse_count(text: str, place: CellLocation | str) -> float:
    """Parses a count, which is finite and not negative.

    `place` is where the count stands. If it is only a string, decimal points are expected.
    """
    count: float | None
    if text.isdecimal():  # A fast path: there may be many millions, and nearly all are like this.
        count = float(text)
    else:
        if isinstance(place, str):
            place = CellLocation(place, has_decimal_points=True)
        count = parse_number_column({text: place}).get(text)
    if count is None or not 0 <= count <= _MAX_COUNT:
        raise InputError(
            f"{place}: {text!r} is not a count. Counts are finite and not negative, "
            "written as in 1234 or 0.5."
        )
    return count


def _read_count_table(
    shards: Iterable[Table], name_column: str, reading: ReadingSummary
) -> Entities:
    """Reads a table in which each row has an entity's name, a word and a count."""
    rows = tables.read_rows(shards, [name_column, "word", "count"], reading)
    entities = entities_from_triples(_count_triples(rows, name_column, reading))
    _warn_of_similar_names(entities.names)
    return entities


def _count_triples(
    rows: Iterable[Row], name_column: str, reading: ReadingSummary
) -> Iterator[tuple[str, str, float]]:
    """Yields (name, word, count) for each row that has all three.

    A row with no count is skipped, and so is a "Total" whose name or word is blank.
    """
    for row in rows:
        name = row.name(name_column)
        word = row.name("word")
        count = row.description("count")
        if not count:
            reading.drop("rows with no count")
        elif name and word:
            yield name, word, parse_count(count, row.place)
        elif TOTAL_NAME.fullmatch(name or word):
            reading.drop("rows of totals")
        else:
            raise InputError(f"{row}: the {name_column} or the word is empty.")


def entities_from_triples(triples: Iterable[tuple[str, str, float]]) -> Entities:
    """Builds entities from (name, word, count) triples, which may come in any order."""
    bags = collections.defaultdict(list)
    for name, word, count in triples:
        # Interning keeps one copy of each word, not one for each row.
        bags[name].append((sys.intern(word), count))
    return Entities.from_bags(bags.keys(), bags.values())


def _warn_of_similar_names(names: Iterable[str]) -> None:
    """Warns of the first two names that differ only in case or the like, and may be one entity."""
    name_with_key: dict[str, str] = {}
    for name in names:
        key = class_key(name)
        if key in name_with_key:
            message = f"{name_with_key[key]!r} and {name!r} are read as two entities."
            warnings.warn(message, stacklevel=2)
            return
        name_with_key[key] = name


def _read_matrix(path: Path, encoding: str) -> Entities:
    """Reads X.npz from `scipy.sparse.save_npz`, with names from X.entities.txt and X.words.txt."""
    counts = _load_sparse(path)
    cells = counts.tocoo()
    is_count = (cells.data >= 0) & (cells.data <= _MAX_COUNT)  # False for NaN too.
    if not is_count.all():
        bad = np.flatnonzero(~is_count)[0]
        raise InputError(
            f"{path}, cell [{cells.row[bad]}, {cells.col[bad]}]: {cells.data[bad]} is not a "
            "count. Counts are finite and not negative."
        )
    row_count, column_count = counts.shape
    names = _axis_names(path, "entities", row_count, encoding, default_prefix="")
    # The prefix keeps a column's number from being given the word vector of that number.
    words = _axis_names(path, "words", column_count, encoding, default_prefix="column")
    return Entities(names, counts=counts, words=words)


def _load_sparse(path: Path) -> scipy.sparse.csr_array:
    """Loads a sparse matrix of real numbers, and checks its size before anything is allocated."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            require(
                max(stored["shape"]) <= _MAX_MATRIX_SIDE,
                f"{path} has more than {_MAX_MATRIX_SIDE:,} rows or columns. Drop the empty ones.",
            )
            stream.seek(0)
            loaded = scipy.sparse.load_npz(stream)
        if hasattr(loaded, "check_format"):  # The conversion below trusts the indices.
            loaded.check_format()
        matrix = scipy.sparse.csr_array(loaded)
        is_real = matrix.dtype.kind in "biuf"  # Booleans, integers or floats.
        if matrix.ndim != 2 or not is_real:
            raise TypeError(matrix.dtype)
    except InputError:
        raise
    except (*DAMAGED_NPZ_ERRORS, OSError) as error:
        raise InputError(
            f"{path} is damaged, or is not a matrix of numbers from scipy.sparse.save_npz."
        ) from error
    return matrix


def _axis_names(
    matrix_path: Path, axis: str, length: int, encoding: str, default_prefix: str
) -> tuple[str, ...]:
    """Reads the names of a matrix's "entities" or "words" from beside it, or else numbers them."""
    names_path = matrix_path.with_suffix(f".{axis}.txt")
    if not names_path.exists():
        return tuple(f"{default_prefix}{number}" for number in range(length))
    with open_one_file(names_path) as file:
        names = tuple(as_name(line) for _, line in file.lines(encoding))
    require(
        len(names) == length,
        f"{names_path} has {len(names):,} lines, and {matrix_path} has {length:,} {axis}. "
        "The matrix needs a row for each entity and a column for each word.",
    )
    return names
