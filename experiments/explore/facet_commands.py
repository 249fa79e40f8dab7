"""What `experiments.explore` asks a model of entities' facets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from embedcore.cells import as_name, split_comma_list
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.files import open_one_file
from experiments.explore import exports
from experiments.explore.exports import Answer, Command
from experiments.runs.console import Table
from facets.model import WEAK_SUPPORT, evidence_of

if TYPE_CHECKING:
    import facets

_FULL_SPACE = "full space"


def support_of(model: "facets.Model") -> dict[str, float]:
    """Empty for a model of 0.1."""
    return evidence_of(model).support


def weak_notes(support: Mapping[str, float]) -> list[str]:
    return [
        f"The facet {name} is weak: only {share:.0%} of the entities speak of it."
        for name, share in support.items()
        if share < WEAK_SUPPORT
    ]


def facet_words(model: "facets.Model", facet: str | None, topn: int, best_modelled: bool) -> Answer:
    rank = model.best_modelled_words if best_modelled else model.top_words
    support = support_of(model)
    rows = [
        [name, support.get(name), [word for word, _ in rank(name, topn)]]
        for name in _facets(model, facet)
    ]
    title = "Best-modelled words" if best_modelled else "Top words"
    note = " ".join(weak_notes(support))
    return {"facets": Table(title, ["facet", "support", "words"], rows, note)}


def entity_neighbours(
    model: "facets.Model", name: str, facet: str | None, topn: int, among: str
) -> Answer:
    return similar(model, [name], facet, topn, among)


def similar(
    model: "facets.Model",
    examples: Sequence[str],
    facet: str | None,
    topn: int,
    among: str,
) -> Answer:
    spaces: dict[str, Any] = {_FULL_SPACE: None} | {name: name for name in model.facet_names}
    if facet is not None:
        asked = _weights(model, facet)
        spaces = {asked if isinstance(asked, str) else facet: asked}
    allowed = _listed_names(among, model)
    rows = [
        [heading, *match]
        for heading, space in spaces.items()
        for match in model.most_similar(examples, space, topn, among=allowed)
    ]
    title = f"Neighbours of {', '.join(examples)}"
    return {"neighbours": Table(title, ["facet", "entity", "cosine"], rows)}


def all_neighbours(
    model: "facets.Model",
    path: str,
    facet: str | None,
    topn: int,
    among: str,
    overwrite: bool,
) -> str:
    weights, allowed = _weights(model, facet), _listed_names(among, model)
    return exports.write(
        lambda: model.neighbours(weights, topn, among=allowed).columns(), path, overwrite
    )


def explanation(model: "facets.Model", first: str, second: str, topn: int) -> Answer:
    rows = [[facet, *likeness] for facet, likeness in model.explain(first, second, topn).items()]
    columns = ["facet", "cosine", "both", "only first", "only second"]
    return {"facets": Table(f"{first} and {second}", columns, rows)}


def induction(model: "facets.Model", examples: Sequence[str], topn: int) -> Answer:
    found = model.induce(examples, topn)
    return {
        "matches": Table(f"More like {', '.join(examples)}", ["entity", "score"], found.matches),
        "facets": Table("The facets that decided", ["facet", "share"], found.facets),
        "words": Table("The words that they share", ["word", "score"], found.words),
    }


def text_search(
    model: "facets.Model",
    text: Sequence[str],
    facet: str | None,
    topn: int,
    among: str,
) -> Answer:
    allowed = _listed_names(among, model)
    matches = model.search(" ".join(text), _weights(model, facet), topn, among=allowed)
    return {"matches": Table("Nearest to the text", ["entity", "cosine"], matches)}


def word_ranking(model: "facets.Model", word: str, facet: str | None, topn: int) -> Answer:
    matches = model.rank_by_word(word, facet, topn)
    return {"matches": Table(f"Furthest along {word}", ["entity", "score"], matches)}


def _facets(model: "facets.Model", facet: str | None) -> Sequence[str]:
    return model.facet_names if facet is None else [model.facet_names[model.facet_index(facet)]]


def _weights(model: "facets.Model", facet: str | None) -> Any:
    """A facet's name, or the weights in "colour=1,kind=-1"."""
    if facet is None:
        return None
    if "=" not in facet or facet in model.facet_names:
        return _facets(model, facet)[0]
    parts = [part.rpartition("=") for part in facet.split(",")]
    try:
        return {name.strip(): float(weight) for name, _, weight in parts}
    except ValueError as error:
        raise InputError(f"Weights go as in --facet=colour=1,kind=-1, not {facet!r}.") from error


def _listed_names(path: str, model: "facets.Model") -> list[str] | None:
    """The names in a table's name column, or on the lines of a text file."""
    if not path:
        return None
    read_with = model.provenance.read_with
    column, encoding = read_with.get("name_column") or "name", read_with.get("encoding", "utf-8")
    with open_one_file(path) as file:
        if not tables.is_table(file, encoding):
            return list(filter(None, map(as_name, file.read_text(encoding).splitlines())))
        table = tables.open_table(file, encoding, [column])
        return [
            row.name(column) for row in tables.read_rows([table], [column], tables.ReadingSummary())
        ]


def export(
    model: "facets.Model",
    path: str,
    facet: str | None,
    columns_of: str,
    name_column: str | None,
    overwrite: bool,
) -> str:
    vectors = exports.entity_vectors(model, facet)
    if columns_of:
        read_with = model.provenance.read_with
        column = read_with.get("name_column", "name") if name_column is None else name_column
        reading = column, read_with.get("encoding", "utf-8")
        vectors = vectors._replace(
            others=exports.other_columns(columns_of, vectors.names, *reading)
        )
    return exports.export(vectors, path, overwrite=overwrite)


def add(
    model: "facets.Model",
    model_file: Path,
    table: str,
    name_column: str | None,
    text_columns: list[str] | None,
    vectors: str | None,
    replace: bool,
    output: str,
    overwrite: bool,
) -> str:
    target = exports.writable(output, overwrite) if output else model_file
    given = {"name_column": name_column, "text_columns": text_columns, "vectors": vectors}
    entities = model.read(table, **{key: own for key, own in given.items() if own is not None})
    grown = model.add(entities, replace=replace)
    grown.save(target)
    empty = int((~grown.vectors[len(model.entities) :].any(axis=1)).sum())
    remark = f" {empty:,} of them have no known word, and are nobody's neighbours." * bool(empty)
    added = len(grown.entities) - len(model.entities)
    done = f"Added {added:,} entities" + f", and replaced {len(entities.names) - added:,}" * replace
    return f"{done}. {target} now has {len(grown.entities):,}.{remark}"


def remove(
    model: "facets.Model",
    model_file: Path,
    entities: Sequence[str],
    listed_in: str,
    output: str,
    overwrite: bool,
) -> str:
    names = [*entities, *(_listed_names(listed_in, model) or ())]
    require(names, "Name the entities to remove, or give a file of them as --listed-in.")
    target = exports.writable(output, overwrite) if output else model_file
    (smaller := model.remove(names)).save(target)
    removed = len(model.entities) - len(smaller.entities)
    return f"Removed {removed:,} entities. {target} now has {len(smaller.entities):,}."


def rename(
    model: "facets.Model", model_file: Path, names: Sequence[str], output: str, overwrite: bool
) -> str:
    require(all("=" in each for each in names), "Give each as OLD=NEW, as in 0=colour.")
    target = exports.writable(output, overwrite) if output else model_file
    pairs: list[Any] = [each.split("=", 1) for each in names]
    renamed = model.rename(dict(pairs))
    renamed.save(target)
    return f"The facets of {target} are now: {', '.join(renamed.facet_names)}."


COMMANDS = {
    "words": Command("each facet's words (the default command)", facet_words),
    "neighbours": Command("an entity's neighbours, facet by facet", entity_neighbours),
    "similar": Command("the neighbours of several entities together", similar),
    "all-neighbours": Command("writes every entity's neighbours to a table", all_neighbours),
    "explain": Command("why two entities are alike, facet by facet", explanation),
    "induce": Command("more entities like a few examples", induction),
    "search": Command("the entities nearest to a text", text_search),
    "rank": Command("the entities furthest along a word", word_ranking),
    "add": Command("adds a table's entities to the model, with no retraining", add),
    "remove": Command("takes entities out of the model", remove),
    "rename": Command("gives facets other names", rename),
    "export": Command("writes the vectors for other programs", export),
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "examples": {"nargs": "+", "help": "Entities' names, each in quotes if it has spaces"},
    "table": {"help": "New entities, in any form that training reads"},
    "entities": {"nargs": "*", "help": "Entities' names"},
    "listed_in": {"default": "", "help": "A list or a table of more names"},
    "vectors": {"default": None, "help": "Their own embeddings: a .npy file, or a column"},
    "replace": {"default": False, "action": "store_true", "help": "Replace those of the same name"},
    "names": {"nargs": "+", "metavar": "OLD=NEW"},
    "facet": {
        "default": None,
        "help": "Facets: one, by its name or number; for neighbours also weights: colour=1,kind=-1",
    },
    "among": {"default": "", "help": "Facets: a list or a table of the entities to choose from"},
    "columns_of": {"default": "", "help": "Facets: a table whose other columns to keep"},
    "name_column": {"default": None, "help": "Facets: the table's column of names (as in the run)"},
    "text_columns": {
        "default": None,
        "type": split_comma_list,
        "help": "The table's columns of text (as in the run)",
    },
    "output": {"default": "", "help": "Write a new model here, and leave this one as it is"},
    "best_modelled": {"default": False, "action": "store_true", "help": "Facets: by least error"},
}
