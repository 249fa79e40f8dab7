"""Entities from a user's own table, folder or matrix."""

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from embedcore.archive import PathLike
from embedcore.cells import LABEL_SEPARATORS, as_name
from embedcore.errors import InputError, require, require_at_least
from embedcore.io import counts, embeddings, mediawiki, tables, wikidata
from embedcore.io.described import Entities
from embedcore.io.files import File, existing, files_in
from embedcore.io.labels import name_column_among, with_columns, with_label_table
from embedcore.io.records import Columns, Reading, Row, read_rows
from embedcore.io.tables import TOTAL, column_key
from embedcore.text import MAX_TOKEN_CHARACTERS, Tokenizer, as_tokenizer, require_short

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
    if mediawiki.is_dump(path):
        pages = mediawiki.pages(path, strip_markup)
        entities = mediawiki.read_longest(pages, longest_articles, tokenizer)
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
        if wikidata.is_dump(files[0]):
            site = mediawiki.site_of(path) if mediawiki.is_dump(path) else "enwiki"
            return wikidata.with_attributes(entities, files[0], site, progress)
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
        entities = _distinct(counts.read_matrix(path, data.encoding), path, "Rename one of them.")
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
            for file in [*shards, *filter(mediawiki.is_part, files)][:1]:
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
    if counts.holds_counts(files, data.encoding):
        bags = (counts.read_bag(file, data.encoding) for file in files)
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
        entities = counts.read_count_rows(rows, name_column, reading)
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
