"""The content of a facets model's report, which `templates/facets/` shows.

`template_values` is the entry point. Its largest part is `_script_data`, from which the page's
scripts find neighbours, search and draw maps. An *attribute* is a label column, such as genre.
"""

import collections
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from embedcore import plotting
from embedcore.arrays import parallel_map, top_k_of_rows, unit_rows
from embedcore.io.entities import Classes, Entities
from embedcore.io.tables import column_key
from experiments.runs.tables import Table
from experiments.views import page_data
from experiments.views.page_data import pack, page_bytes
from facets import Model, maps
from facets.model import WEAK_SUPPORT, evidence_of, origins_of

# These caps keep the page's data within `page_data.MOST_BYTES`. The search index takes what the
# entities and the excerpts leave, which is at least 0.3 MB.
_MOST_ENTITIES = 20_000  # With more, each excerpt would be shorter than a line or two.
_ENTITY_BYTES = 6_500_000  # For all entities' numbers, names and labels: about 340 bytes each.
_ENTITY_BYTES_AT_12_BITS = 5_000_000  # Beyond this, vectors get 6 bits, to leave the index room.
_EXCERPT_BYTES = 2_700_000  # For all excerpts together.
_LONGEST_EXCERPT = 500  # Bytes, which make a few lines.
_MOST_ATTRIBUTES = 20
_MOST_CLASSES = 200  # In one legend, which has 20 colours in 10 shapes.
_MOST_UNDESCRIBED = 200  # The names of entities without a known word, which the search explains.

_TOP_WORDS = 20
_FAMILIAR_ENTITIES = ("Paris", "Alaska: Geography")  # The page opens on one, if the model has it.


def template_values(
    model: Model, entities: Entities | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the variables of `facets/page.html`. `entities` has the model's rows."""
    evidence = evidence_of(model)
    support = evidence.support
    given_facets = origins_of(model).given
    cards = [
        {
            "name": name,
            "seeds": seeds,
            "top_words": [word for word, _ in model.top_words(name, _TOP_WORDS)],
            "column": given_facets.get(name),
            "support": support.get(name),
            "is_weak": support.get(name, 1) < WEAK_SUPPORT,
            "is_unpredictable": name in evidence.unpredictable,
        }
        for name, seeds in itertools.zip_longest(model.facet_names, model.seeds)
    ]
    # A given facet follows its own column by construction, so that column is not tested.
    attributes = _shown_attributes(model, entities)
    to_test = {name: attributes[name] for name in attributes if not _facets_given_by(model, name)}
    featured = [*map(str, settings.get("evaluation.entities", ())), *_FAMILIAR_ENTITIES]
    return {
        "cards": cards,
        "undescribed_count": np.count_nonzero(~model.vectors.any(axis=1)),
        "agreement_tables": _agreement_tables(model, to_test),
        "data": _script_data(model, entities, featured),
    }


def _shown_attributes(model: Model, entities: Entities | None) -> dict[str, list[Classes]]:
    """Returns the labels of the first attributes, and of any that a facet was given from."""
    if entities is None:
        return {}
    attributes = {}
    for position, (name, labels) in enumerate(entities.labels.items()):
        if any(labels) and (position < _MOST_ATTRIBUTES or _facets_given_by(model, name)):
            attributes[name] = labels
    return attributes


def _facets_given_by(model: Model, attribute: str) -> list[str]:
    """Returns the names of the given facets whose values come from this attribute."""
    sources = origins_of(model).given_sources
    return [name for name in sources if column_key(sources[name]) == column_key(attribute)]


# The scripts' data


def _script_data(
    model: Model, entities: Entities | None, featured: Sequence[str]
) -> dict[str, Any]:
    """Returns the scripts' `DATA`. The page opens on the first of `featured` that it can show."""
    is_described = np.asarray(model.vectors.any(axis=1))
    undescribed_rows = np.flatnonzero(~is_described)[:_MOST_UNDESCRIBED]
    key_columns = evidence_of(model).key_words.columns
    attributes = _shown_attributes(model, entities)
    legends = [_legend(model, name, labels) for name, labels in attributes.items()]
    data: dict[str, Any] = {
        "facets": model.facet_names,
        "learnedCount": len(model.facet_names) - len(origins_of(model).given),
        "keyWords": [model.words[column] for column in key_columns],
        "keyWordFacets": model.gate[:, key_columns].argmax(axis=0).tolist(),
        "stopWords": sorted(model.tokenizer.stop_words),
        "undescribed": [model.entities[row] for row in undescribed_rows],
        "attributes": legends,
        "grey": plotting.GREY,
        "colourScale": plotting.SIMILARITY_COLOURS,
    }

    def names_and_labels(rows: Sequence[int]) -> dict[str, Any]:
        labels = [_class_codes(legend, attributes[legend["name"]], rows) for legend in legends]
        return {"names": [model.entities[row] for row in rows], "labels": labels}

    # The page holds the featured entities, and then as large a random sample as the caps allow.
    featured_rows = [model.entities.index(name) for name in featured if name in model.entities]
    featured_rows = [row for row in featured_rows if is_described[row]]
    shuffled_rows = np.random.default_rng(0).permutation(np.flatnonzero(is_described)).tolist()
    candidates = list(dict.fromkeys(featured_rows + shuffled_rows))[:_MOST_ENTITIES]
    mean_text_bytes = page_bytes(names_and_labels(candidates)) / max(len(candidates), 1)
    entity_bytes = _number_bytes(model) + mean_text_bytes
    count = max(0, int((_ENTITY_BYTES - page_bytes(data)) / entity_bytes))
    rows = sorted(candidates[:count])
    bytes_at_12_bits = len(rows) * (entity_bytes + model.vectors.shape[1]) + page_bytes(data)
    digits = 2 if bytes_at_12_bits <= _ENTITY_BYTES_AT_12_BITS else 1

    data |= names_and_labels(rows)
    data |= _packed_numbers(model, entities, rows, digits)
    data["omitted"] = len(shuffled_rows) - len(rows)
    data["first"] = _opening_entity(model, rows, featured_rows)
    data["texts"] = None
    data["index"] = None
    if entities and entities.texts is not None:
        excerpt_bytes = min(_LONGEST_EXCERPT, _EXCERPT_BYTES // max(len(rows), 1))
        data["texts"] = [_excerpt(entities.texts[row], excerpt_bytes) for row in rows]
    if entities and entities.counts is not None:
        counts = entities.counts[rows]
        if data["texts"]:  # A text that the page quotes whole can be searched without an index.
            is_cut = np.array([text.endswith("…") for text in data["texts"]], np.float32)
            counts = sparse.diags_array(is_cut) @ counts
        index_bytes = page_data.MOST_BYTES - page_bytes(data)
        data["index"] = _search_index(counts, entities.words or (), index_bytes)
    return data


def _packed_numbers(
    model: Model, entities: Entities | None, rows: Sequence[int], digits: int
) -> dict[str, Any]:
    """Packs all the numbers of the entities in `rows`. Their vectors get `digits` digits."""
    evidence = evidence_of(model)
    facet_dim = model.vectors.shape[1] // len(model.facet_names)
    spaces = (vectors[rows] for _, vectors in maps.spaces(model))
    coordinates = None
    if entities and entities.coordinates is not None:
        points = entities.coordinates[rows].astype(float)
        if np.isfinite(points).all(axis=1).any():
            coordinates = pack(points, digits=2)
    return {
        "vectors": page_data.pack_rows(model.vectors[rows].reshape(-1, facet_dim), digits),
        "confidence": pack(evidence.confidence[rows], digits=2),
        "hasKeyWord": page_data.pack_bits(evidence.key_words.has_word(rows)),
        "layouts": [pack(layout, digits=2) for layout in parallel_map(maps.layout, spaces)],
        "coordinates": coordinates,
    }


def _number_bytes(model: Model) -> int:
    """Returns the bytes that `_packed_numbers` needs for one entity, with vectors of one digit."""
    facet_count = len(model.facet_names)
    vector = model.vectors.shape[1] + page_data.SCALE_DIGITS * facet_count
    confidences = 2 * facet_count
    key_words = math.ceil(len(evidence_of(model).key_words.columns) / 6)
    map_points = 4 * (facet_count + 2)  # In each facet, in the full space, and by coordinates.
    return vector + confidences + key_words + map_points


def _opening_entity(model: Model, rows: list[int], featured_rows: Sequence[int]) -> int | None:
    """Returns the position in `rows` of the entity that the page opens on.

    If none is featured, that is the entity whose text covers all facets most evenly.
    """
    if not rows:
        return None
    if featured_rows:
        return rows.index(featured_rows[0])
    by_facet = model.vectors[rows].reshape(len(rows), len(model.facet_names), -1)
    smallest_share = unit_rows(np.linalg.norm(by_facet, axis=2)).min(axis=1)
    total_confidence = evidence_of(model).confidence[rows].sum(axis=1)
    return int(np.argmax(smallest_share + total_confidence))


# Texts

_PARAGRAPH = re.compile(r"\S.*?(?=\n\s*\n|\Z)", re.DOTALL)
_PROSE_SEARCH_CHARACTERS = 6000
_LEAST_PROSE_WORDS = 25
_LEAST_WORDS_A_LINE = 8
_WORD_ID_DIGITS = 3
_POSITION_DIGITS = 4


def _excerpt(text: str, most_bytes: int) -> str:
    """Returns `text` if it fits in `most_bytes` of the page, or else the start of its prose."""
    most_characters = 4 * most_bytes  # This allows for white space, which is squeezed out.
    if len(text) <= most_characters:
        whole = " ".join(text.split())
        if page_bytes(whole) <= most_bytes:
            return whole

    start = _start_of_prose(text)
    excerpt = " ".join(text[start : start + most_characters].split())
    if text[:start].strip():
        excerpt = f"… {excerpt}"
    # Characters take from 1 to 6 bytes, so one cut in proportion may not be enough.
    while excerpt:
        size = page_bytes(f"{excerpt} …")
        if size <= most_bytes:
            return f"{excerpt} …"
        length = max(0, len(excerpt) * most_bytes // size - 2)
        excerpt = excerpt[:length].rsplit(" ", 1)[0]
    return ""


def _start_of_prose(text: str) -> int:
    """Finds the first paragraph of sentences, as an article may open with captions and tables."""
    for paragraph in _PARAGRAPH.finditer(text, 0, _PROSE_SEARCH_CHARACTERS):
        words = paragraph[0].split()
        line_count = paragraph[0].count("\n") + 1
        least_words = max(_LEAST_PROSE_WORDS, _LEAST_WORDS_A_LINE * line_count)
        if len(words) >= least_words and words[-1].endswith("."):
            return paragraph.start()
    return 0


def _search_index(
    counts: sparse.csr_array, words: Sequence[str], most_bytes: int
) -> dict[str, Any]:
    """Lists each entity's words for the search, as the rows of a CSR matrix.

    The words' spellings may take about half of `most_bytes`, and the (entity, word) cells take the
    remainder. Of both, those with the highest tf-idf are kept.
    """
    entity_count = counts.shape[0]
    document_frequency = np.bincount(counts.indices, minlength=len(words))
    idf = np.log((1 + entity_count) / np.maximum(document_frequency, 1))
    ranked_cells = np.argsort(-np.log1p(counts.data) * idf[counts.indices], kind="stable")
    ranked_columns = counts.indices[ranked_cells]

    columns, best_ranks = np.unique(ranked_columns, return_index=True)
    columns = columns[np.argsort(best_ranks)][: 64**_WORD_ID_DIGITS]
    spellings = [words[column] for column in columns]
    word_count = len(spellings) * most_bytes // (2 * page_bytes(spellings))
    cell_bytes = most_bytes - page_bytes(spellings[:word_count]) - _POSITION_DIGITS * entity_count
    cells = ranked_cells[np.isin(ranked_columns, columns[:word_count])]
    cells = np.sort(cells[: max(0, cell_bytes // _WORD_ID_DIGITS)])

    kept_columns, word_ids = np.unique(counts.indices[cells], return_inverse=True)
    return {
        "words": [words[column] for column in kept_columns],
        "wordIds": pack(word_ids, _WORD_ID_DIGITS),
        "rowEnds": pack(cells.searchsorted(counts.indptr[1:]), _POSITION_DIGITS),
        "isWhole": len(cells) == len(ranked_cells),
    }


# Legends

_CLASS_COLOURS = (
    *plotting.PALETTE,
    "#00666b", "#ffab91", "#b9a3f0", "#5d6b00", "#9c0060", "#8ec5ff", "#c9a26b", "#000000",
)  # fmt: skip
_SHAPES = 10  # As maps.js draws them: first the filled ones, and then the same ones hollow.
_FILLED_SHAPES = 5
_LEAST_COLOUR_DISTANCE = 50  # A colour that is closer to a named colour could be mistaken for it.


def _legend(model: Model, attribute: str, labels: Sequence[Classes]) -> dict[str, Any]:
    """Describes an attribute's largest classes, and its scale if it is a facet of numbers."""
    all_sizes = _class_sizes(labels)
    sizes = dict(all_sizes.most_common(_MOST_CLASSES))
    scale = None
    for facet in _facets_given_by(model, attribute):
        column = origins_of(model).given[facet]
        if column.is_numeric:
            scale = {"facet": model.facet_index(facet), "ends": column.table[0, [0, -1]].tolist()}
            break
    return {
        "name": attribute,
        "classes": list(sizes),
        "sizes": list(sizes.values()),
        "marks": _class_marks(list(sizes)),
        "omitted": len(all_sizes) - len(sizes),
        "scale": scale,
    }


def _class_sizes(labels: Sequence[Classes]) -> collections.Counter[str]:
    return collections.Counter(itertools.chain.from_iterable(filter(None, labels)))


def _class_codes(
    legend: Mapping[str, Any], labels: Sequence[Classes], rows: Sequence[int]
) -> list[list[int | str]]:
    """Returns each row's classes, by their positions in the legend, or else by their names."""
    position_of = {name: position for position, name in enumerate(legend["classes"])}
    return [[position_of.get(name, name) for name in labels[row] or ()] for row in rows]


def _class_marks(classes: Sequence[str]) -> list[dict[str, Any]]:
    """Gives each class a colour and a shape. A class such as "Red" gets that colour."""
    colour_of = plotting.named_colours(classes)
    named_colours = set(colour_of.values())

    def distance_from_named(colour: str) -> float:
        return min((plotting.colour_distance(colour, named) for named in named_colours), default=0)

    def are_confusable(first: str, second: str) -> bool:
        if first in named_colours or second in named_colours:
            return plotting.colour_distance(first, second) < _LEAST_COLOUR_DISTANCE
        return first == second

    spare_colours = itertools.cycle(sorted(_CLASS_COLOURS, key=distance_from_named, reverse=True))
    colours_by_shape: list[list[str]] = [[] for _ in range(_SHAPES)]
    marks = []
    for name in classes:
        colour = colour_of[name] if name in colour_of else next(spare_colours)
        is_pale = plotting.is_pale(colour)
        # Shapes tell apart what colours do not, as with maroon and burgundy. A hollow shape would
        # not show in a pale colour.
        clashes = []
        for shape_colours in colours_by_shape[: _FILLED_SHAPES if is_pale else _SHAPES]:
            clashes.append(sum(are_confusable(colour, other) for other in shape_colours))
        shape = clashes.index(min(clashes))
        colours_by_shape[shape].append(colour)
        marks.append({"colour": colour, "shape": shape, "isPale": is_pale})
    return marks


# Which facet follows which label. A class's *agreement* in a space is the percentage of its
# members' nearest neighbours that are members too.

_NEIGHBOURS = 10
_MOST_TESTED_ENTITIES = 5000
_MOST_TESTED_CLASSES = 15
_LEAST_MEMBERS = 5
_MOST_QUERIES = 200  # The members of each class whose neighbours are looked up.
_MOST_TABLE_CELLS = 3000  # In all the tables by class, which then take about 0.2 MB.
_AGREEMENT_NOTE = (
    f"The percentage of a class member's {_NEIGHBOURS} nearest entities that are in its class, "
    f"averaged over the {_MOST_TESTED_CLASSES} largest classes. Higher is better, and Chance is "
    "what random neighbours would give. Facets within two standard errors of the best tie with it. "
    f"Up to {_MOST_TESTED_ENTITIES:,} labelled entities are used, including any whose labels "
    "trained a facet."
)


def _agreement_tables(model: Model, attributes: Mapping[str, Sequence[Classes]]) -> list[Table]:
    """Returns an overview with a row for each attribute, then tables with a row for each class."""
    columns = ["Best facet", *model.facet_names, "All facets", "Chance"]
    overview_rows = []
    class_tables = []
    cell_count = 0
    for name, labels in attributes.items():
        rows = _agreement_rows(model, name, labels)
        if rows:
            mean_row, *class_rows = rows
            overview_rows.append(mean_row)
            cell_count += len(class_rows) * len(mean_row)
            if cell_count <= _MOST_TABLE_CELLS:
                class_tables.append(Table(name, ["Class", *columns], class_rows))
    if not overview_rows:
        return []
    title = "% of neighbours in the same class"
    return [Table(title, ["Label", *columns], overview_rows, _AGREEMENT_NOTE), *class_tables]


def _agreement_rows(model: Model, attribute: str, labels: Sequence[Classes]) -> list[list[Any]]:
    """Returns a row for the mean over an attribute's classes, and then a row for each class.

    There are no rows unless two classes have enough members.
    """
    is_usable = model.vectors.any(axis=1) & np.array([label is not None for label in labels])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_usable))[:_MOST_TESTED_ENTITIES]
    sampled_labels = [labels[row] or () for row in rows]
    largest_classes = _class_sizes(sampled_labels).most_common(_MOST_TESTED_CLASSES)
    classes = [name for name, size in largest_classes if size >= _LEAST_MEMBERS]
    if len(classes) < 2:
        return []

    spaces = [unit_rows(vectors[rows]) for _, vectors in maps.spaces(model)]
    shares = np.zeros((len(classes), len(spaces)))
    sizes = np.zeros(len(classes), int)
    for number, name in enumerate(classes):
        is_member = np.array([name in label for label in sampled_labels])
        shares[number] = [_neighbour_share(directions, is_member) for directions in spaces]
        sizes[number] = is_member.sum()
    chances = (sizes - 1) / (len(rows) - 1)
    queries = np.minimum(sizes, _MOST_QUERIES)

    table_rows = [_table_row(model, attribute, shares.mean(axis=0), chances.mean(), queries.sum())]
    for number, name in enumerate(classes):
        table_rows.append(_table_row(model, name, shares[number], chances[number], queries[number]))
    return table_rows


def _neighbour_share(directions: np.ndarray, is_member: np.ndarray) -> float:
    """Returns the fraction of a class's members' nearest neighbours that are members too."""
    queries = np.flatnonzero(is_member)[:_MOST_QUERIES]
    cosines = directions[queries] @ directions.T  # [queries, entities]
    cosines[np.arange(len(queries)), queries] = -np.inf  # No entity is its own neighbour.
    neighbours = top_k_of_rows(cosines, min(_NEIGHBOURS, len(directions) - 1))
    return float(is_member[neighbours].mean())


def _table_row(
    model: Model, name: str, shares: np.ndarray, chance: float, query_count: int
) -> list[Any]:
    """Names the best facet, and lists the agreements. `shares` has the full space's first."""
    full_share = float(shares[0])
    facet_shares = shares[1:]
    best_share = facet_shares.max()
    two_standard_errors = 2 * np.sqrt(best_share * (1 - best_share) / query_count)
    least_to_tie = best_share - two_standard_errors
    leaders = np.flatnonzero(facet_shares >= least_to_tie)
    if least_to_tie <= chance:
        best_facet = "none"
    elif len(leaders) > 1:
        best_facet = f"a tie of {len(leaders)}"
    else:
        best_facet = model.facet_names[leaders[0]]
    return [name, best_facet, *(100 * facet_shares).tolist(), 100 * full_share, 100 * float(chance)]
