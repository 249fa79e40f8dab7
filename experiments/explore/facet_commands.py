"""The commands of `experiments.explore` for a model of entities' facets.

Each command's docstring is its help. `COMMANDS` and `ARGUMENTS`, at the end, give the commands
their names and explain their parameters. Nothing here imports JAX, so a query starts quickly.
"""

import itertools
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from embedcore.cells import NameIndex, as_name, as_text, split_comma_list
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.entity_files import without_documentation
from embedcore.io.files import open_files, open_one_file
from experiments.explore import exports
from experiments.runs.tables import Table
from facets.model import WEAK_SUPPORT, Facet, Facets, Model, evidence_of

# Queries


def facet_words(
    model: Model, facet: str | None = None, topn: int = 10, best_modelled: bool = False
) -> dict[str, Table]:
    """Lists each facet's support and top words.

    A facet's support is the fraction of entities whose text has a word that belongs to the facet.
    A taught facet's is also limited by how well the texts predict labels that were held out.
    """
    facet_names = model.facet_names if facet is None else [_facet_name(model, facet)]
    rank_words = model.best_modelled_words if best_modelled else model.top_words
    support = support_of(model)
    rows = []
    for facet_name in facet_names:
        words = [word for word, _ in rank_words(facet_name, topn)]
        rows.append([facet_name, support.get(facet_name), words])
    title = "Best-modelled words" if best_modelled else "Top words"
    note = " ".join(weak_notes(model))
    return {"facets": Table(title, ["facet", "support", "words"], rows, note)}


def support_of(model: Model) -> dict[str, float]:
    """Returns `model.support()`, or {} for a model of release 0.1, which stored none."""
    return evidence_of(model).support


def weak_notes(model: Model) -> list[str]:
    """Returns a warning for each facet whose support is low."""
    evidence = evidence_of(model)
    notes = []
    for name, share in evidence.support.items():
        if name in evidence.unpredictable:
            notes.append(
                f"The facet {name} is weak: the descriptions are not shown to predict labels that "
                "it did not learn from. Check the labels, or give more."
            )
        elif share < WEAK_SUPPORT:
            notes.append(
                f"The facet {name} is weak: only {share:.0%} of the entities have a word that "
                "surely belongs to it."
            )
    return notes


def entity_neighbours(
    model: Model, name: str, facet: str | None = None, topn: int = 10, among: str = ""
) -> dict[str, Table]:
    """Lists an entity's nearest neighbours by cosine, in the full space and in each facet."""
    return _similar(model, [name], facet, topn, among)


def _similar(
    model: Model, examples: Sequence[str], facet: str | None = None, topn: int = 10, among: str = ""
) -> dict[str, Table]:
    """Lists the neighbours of several entities' mean, in the full space and in each facet."""
    spaces_by_heading: dict[str, Facets]
    if facet is None:
        spaces_by_heading = {"full space": None}
        spaces_by_heading.update({name: name for name in model.facet_names})
    else:
        name_or_weights = _parse_facet(model, facet)
        heading = name_or_weights if isinstance(name_or_weights, str) else facet
        spaces_by_heading = {heading: name_or_weights}

    candidates = _read_names(model, among)
    rows = []
    for heading, space in spaces_by_heading.items():
        for entity, cosine in model.most_similar(examples, space, topn, among=candidates):
            rows.append([heading, entity, cosine])
    title = f"Neighbours of {', '.join(examples)}"
    return {"neighbours": Table(title, ["facet", "entity", "cosine"], rows)}


def _all_neighbours(
    model: Model,
    path: str,
    facet: str | None = None,
    topn: int = 10,
    among: str = "",
    overwrite: bool = False,
) -> str:
    """Writes every entity's neighbours to a .csv, an .xlsx or a .parquet.

    The columns are entity, rank, neighbour and score. Without --facet, the neighbours are those in
    the full space. `export --help` describes the formats.
    """
    space = _parse_facet(model, facet)
    candidates = _read_names(model, among)
    target = exports.sheet_path(path, overwrite)
    sheet = model.neighbours(space, topn, among=candidates).columns()
    remark = exports.write_sheet(sheet, target)
    return f"Wrote {len(sheet['entity']):,} rows to {target}. {remark}".strip()


def _explain(model: Model, first: str, second: str, topn: int = 10) -> dict[str, Table]:
    """Shows two entities' cosine in each facet, and the words that they have there."""
    likenesses = model.explain(first, second, topn)
    rows = [[facet, *likeness] for facet, likeness in likenesses.items()]
    columns = ["facet", "cosine", "both", "only first", "only second"]
    return {"facets": Table(f"{first} and {second}", columns, rows)}


def _induce(model: Model, examples: Sequence[str], topn: int = 10) -> dict[str, Table]:
    """Lists more entities like a few examples, by the facets in which the examples agree.

    It also shows each facet's share of the decision, and the words that describe the examples.
    """
    induction = model.induce(examples, topn)
    title = f"More like {', '.join(examples)}"
    return {
        "matches": Table(title, ["entity", "score"], induction.matches),
        "facets": Table("The facets that decided", ["facet", "share"], induction.facets),
        "words": Table("The words that they share", ["word", "score"], induction.words),
    }


def _search(
    model: Model, text: Sequence[str], facet: str | None = None, topn: int = 10, among: str = ""
) -> dict[str, Table]:
    """Lists the entities nearest to a free text, by default in the full space."""
    candidates = _read_names(model, among)
    matches = model.search(" ".join(text), _parse_facet(model, facet), topn, among=candidates)
    return {"matches": Table("Nearest to the text", ["entity", "cosine"], matches)}


def _rank(model: Model, word: str, facet: str | None = None, topn: int = 10) -> dict[str, Table]:
    """Lists the entities furthest along a word's direction, by default in the word's facet."""
    matches = model.rank_by_word(word, facet, topn)
    return {"matches": Table(f"Furthest along {word}", ["entity", "score"], matches)}


def _facet_name(model: Model, name_or_number: str) -> str:
    return model.facet_names[model.facet_index(name_or_number)]


def _parse_facet(model: Model, facet: str | None) -> Facets:
    """Reads the value of --facet as one facet's name, or as weights such as "colour=1,kind=-1"."""
    if facet is None:
        return None
    if "=" not in facet or facet in model.facet_names:
        return _facet_name(model, facet)
    weights: dict[Facet, float] = {}
    for assignment in facet.split(","):
        name, _, weight = assignment.rpartition("=")
        try:
            weights[name.strip()] = float(weight)
        except ValueError as error:
            message = f"Weights go as in --facet=colour=1,kind=-1, not {facet!r}."
            raise InputError(message) from error
    return weights


def _read_names(model: Model, path: str) -> list[str] | None:
    """Returns the names in a table's name column or on a text file's lines, or None for no path."""
    if not path:
        return None
    name_column = model.provenance.read_with.get("name_column") or "name"
    encoding = model.provenance.read_with.get("encoding", "utf-8")
    with open_one_file(path) as file:
        if tables.is_table(file, encoding):
            table = tables.open_table(file, encoding, [name_column])
            rows = tables.read_rows([table], [name_column], tables.ReadingSummary())
            return [row.name(name_column) for row in rows]
        names = [as_name(line) for line in file.read_text(encoding).splitlines()]
        return [name for name in names if name]


# Edits


def _add(
    model: Model,
    table: str,
    name_column: str | None = None,
    text_columns: list[str] | None = None,
    vectors: str | None = None,
    replace: bool = False,
    *,
    save_to: Path,
) -> str:
    """Adds a table's entities to the model, without retraining.

    The table is read as the model's own data was, and given facets are read from its columns. If
    the model's entities are named by row numbers, the new rows get the numbers that follow. A
    number is never used twice, even after its entity is removed.
    """
    options = {"name_column": name_column, "text_columns": text_columns, "vectors": vectors}
    typed_options = {name: value for name, value in options.items() if value is not None}
    entities = model.read(table, **typed_options)
    edited = model.add(entities, replace=replace)
    edited.save(save_to)

    added_vectors = edited.vectors[len(model.entities) :]
    message = f"Added {len(added_vectors):,} entities"
    if replace:
        message += f", and replaced {len(entities.names) - len(added_vectors):,}"
    message += f". {save_to} now has {len(edited.entities):,}."
    empty_count = np.count_nonzero(~added_vectors.any(axis=1))
    if empty_count:
        message += (
            f" {empty_count:,} of them have no known word, and are never listed as neighbours."
        )
    return message


def _remove(model: Model, entities: Sequence[str], listed_in: str = "", *, save_to: Path) -> str:
    """Removes entities from the model. The others keep their vectors."""
    listed_names = _read_names(model, listed_in) or []
    names = [*entities, *listed_names]
    require(names, "Name the entities to remove, or give a file of them as --listed-in.")
    edited = model.remove(names)
    edited.save(save_to)
    removed_count = len(model.entities) - len(edited.entities)
    return f"Removed {removed_count:,} entities. {save_to} now has {len(edited.entities):,}."


def _rename(model: Model, names: Sequence[str], *, save_to: Path) -> str:
    """Gives facets other names."""
    new_names: dict[Facet, str] = {}
    for assignment in names:
        require("=" in assignment, "Give each as OLD=NEW, as in 0=colour.")
        old_name, new_name = assignment.split("=", maxsplit=1)
        new_names[old_name] = new_name
    edited = model.rename(new_names)
    edited.save(save_to)
    return f"The facets of {save_to} are now: {', '.join(edited.facet_names)}."


# Exports

# The texts that a number keeps exactly. Others, such as 007, 1.10 or a long barcode, stay text.
_EXACT_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,8})\.(0|\d{0,5}[1-9])")


def _export(
    model: Model,
    path: str,
    facet: str | None = None,
    columns_of: str = "",
    name_column: str | None = None,
    overwrite: bool = False,
) -> str:
    """Writes the entities' vectors for other programs.

    A row is an entity, with its facets concatenated, or in one facet with --facet. Entities with
    no known word are left out.
    """
    facet_names = model.facet_names if facet is None else [_facet_name(model, facet)]
    rows = np.flatnonzero(model.vectors.any(axis=1))
    names = [model.entities[row] for row in rows]
    values = np.hstack([model.facet(facet_name)[rows] for facet_name in facet_names])
    facet_dim = model.facet(0).shape[1]
    headings = []
    for facet_name in facet_names:
        headings += [f"{facet_name}.{column}" for column in range(facet_dim)]

    extra_columns = None
    if columns_of:
        read_with = model.provenance.read_with
        if name_column is None:
            name_column = read_with.get("name_column", "name")
        encoding = read_with.get("encoding", "utf-8")
        extra_columns = _read_extra_columns(columns_of, names, name_column, encoding)
    vectors = exports.Vectors(names, headings, values, extra_columns)
    return exports.export(vectors, path, overwrite=overwrite)


def _read_extra_columns(
    path: str, names: Sequence[str], name_column: str, encoding: str
) -> exports.Sheet:
    """Returns all of a table's columns but `name_column`, with a row for each of `names`."""
    rows = _read_rows_by_name(path, names, name_column, encoding)
    require(
        any(name in rows for name in names),
        f"{path} has none of the model's entities, such as {names[0]!r}.",
    )
    if not name_column:
        # Rows are matched by number, so a gap where the model has an entity shows that they moved.
        last_number = int(list(rows)[-1])
        for name in names:
            if name not in rows and name.isdecimal() and 0 < int(name) < last_number:
                raise InputError(f"Row {name} of {path} is blank, so its rows are not the model's.")

    headings = dict.fromkeys(itertools.chain.from_iterable(rows.values()))
    sheet = {}
    for heading in headings:
        if heading and heading != tables.column_key(name_column):
            sheet[heading] = _as_one_type([rows.get(name, {}).get(heading) for name in names])
    return sheet


def _read_rows_by_name(
    path: str, names: Sequence[str], name_column: str, encoding: str
) -> dict[str, dict[str, Any]]:
    """Returns each row's cells by their headings, under the row's name as `names` spells it.

    If `name_column` is "", a row's name is its number.
    """
    name_index = NameIndex(names, "entity")
    rows: dict[str, dict[str, Any]] = {}
    with open_files(path) as files:
        shards = [
            tables.open_table(file, encoding, [name_column])
            for file in without_documentation(files, encoding)
        ]
        # A JSON record may lack any column, and is read whole, so only its name is required.
        columns = [name_column] if shards[0].is_json else [name_column, *shards[0].columns]
        required_columns = [column for column in columns if column]
        for row in tables.read_rows(shards, required_columns, tables.ReadingSummary()):
            name = row.name(name_column) if name_column else str(row.number)
            entity = name_index.find(name)
            if entity is not None:
                name = names[entity]
            require(not name or name not in rows, f"{row}: {name!r} also names an earlier row.")
            rows[name] = row.cells
    return rows


def _as_one_type(cells: Sequence[object]) -> list[Any]:
    """Returns a column as numbers if all of its cells are, or else as text. A blank is None."""
    texts = []
    for cell in cells:
        if isinstance(cell, list | dict):
            texts.append(json.dumps(cell, ensure_ascii=False, default=str))
        else:
            texts.append(as_text(cell))
    convert: type = str
    if all(_EXACT_NUMBER.fullmatch(text) for text in texts if text):
        convert = float if any("." in text for text in texts) else int
    return [convert(text) if text else None for text in texts]


# The command line

COMMANDS: dict[str, Callable[..., str | dict[str, Table]]] = {
    "words": facet_words,
    "neighbours": entity_neighbours,
    "similar": _similar,
    "all-neighbours": _all_neighbours,
    "explain": _explain,
    "induce": _induce,
    "search": _search,
    "rank": _rank,
    "add": _add,
    "remove": _remove,
    "rename": _rename,
    "export": _export,
}

# argparse's keywords for each parameter. Those of both kinds of model are in `__init__.py`.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "first": {"help": "An entity's name."},
    "second": {"help": "Another entity's name."},
    "word": {"help": "A word of the model's vocabulary."},
    "examples": {"nargs": "+", "help": "Entities' names, each in quotes if it has spaces."},
    # Without a default, argparse would leave out an empty list.
    "entities": {"nargs": "*", "default": [], "help": "The names of the entities to remove."},
    "table": {"help": "The new entities, in any form that training reads."},
    "names": {
        "nargs": "+",
        "metavar": "OLD=NEW",
        "help": "A facet's name or number, and its new name, as in 0=colour.",
    },
    "facet": {
        "help": "One facet, by its name or number. neighbours, similar, all-neighbours and search "
        "also take weights: --facet=colour=1,kind=-1 asks for the same colour and another kind."
    },
    "best_modelled": {
        "action": "store_true",
        "help": "List the words that each facet predicts best, in place of its top words.",
    },
    "among": {
        "help": "A file of the entities to choose from: a name on each line, or a table with the "
        "run's column of names."
    },
    "listed_in": {
        "help": "A file of more entities to remove: a name on each line, or a table with the run's "
        "column of names."
    },
    "columns_of": {
        "help": "A table whose other columns are written beside the vectors, with their headings "
        "in lower case. The export must be a .csv, an .xlsx or a .parquet."
    },
    "name_column": {"help": "The table's column of names, if it is not the run's."},
    "text_columns": {
        "type": split_comma_list,
        "help": "The table's columns of text, with commas between, if they are not the run's.",
    },
    "vectors": {
        "help": (
            "The entities' own embeddings, if the model was trained with embeddings: a .npy file, "
            "or a column of the table."
        )
    },
    "replace": {
        "action": "store_true",
        "help": "Let a row replace the entity of the same name. Otherwise such a row is refused.",
    },
}
