"""What a person reads first: each facet's words, and some entities' neighbours in each."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from embedcore.names import NameIndex
from experiments.runs.tables import Table
from experiments.views.facet_answers import support_of, weak_notes
from facets import Data, Entities, Model
from facets.editing import with_rows

_SHOWN, _WORDS = 3, 12
_FAMILIAR = ("Paris", "Albert Einstein", "Tiger", "Aristotle: Life", "Alaska: Climate", "Apollo 11")


def entities_to_show(data: Data, asked: Sequence[object]) -> list[str]:
    """Those asked for, or else familiar ones, or else some with long descriptions."""
    rows, sizes = NameIndex(data.entities, "entity"), np.diff(data.counts.indptr)
    chosen = [rows[str(name)] for name in asked]
    if not chosen:
        longer = np.flatnonzero(sizes >= max(np.median(sizes), 1))
        spread = longer[np.linspace(0, len(longer) - 1, _SHOWN).astype(int)]
        familiar = [rows[name] for name in _FAMILIAR if name in rows]
        chosen = list(dict.fromkeys([*familiar, *spread]))[:_SHOWN]
    return [data.entities[row] for row in chosen if sizes[row]]


def in_common(model: Model, data: Data, *described: Entities) -> tuple[Any, ...]:
    """Each with only the entities that it shares with the others: the user may have edited one."""
    rows = [row for row, name in enumerate(data.entities) if name in model._entity_rows]
    model = with_rows(model, [model._entity_rows[data.entities[row]] for row in rows])
    if len(rows) == len(data.entities):
        return model, data, *described

    def kept(values: Any) -> Any:
        is_table = values is None or hasattr(values, "shape")
        return (None if values is None else values[rows]) if is_table else [values[r] for r in rows]

    def fewer(own: Entities) -> Entities:
        fields = {name: kept(getattr(own, name)) for name in ("texts", "counts", "coordinates")}
        labels = {name: kept(each) for name, each in own.labels.items()}
        return dataclasses.replace(own, names=model.entities, labels=labels, **fields)

    new_row = {row: place for place, row in enumerate(rows)}
    taught = {
        name: {new_row[row]: own for row, own in labels.items() if row in new_row}
        for name, labels in data.taught.items()
    }
    given = {name: kept(own) for name, own in data.given.items()}
    rowwise = {"counts": kept(data.counts), "vectors": kept(data.vectors), "given": given}
    data = dataclasses.replace(data, entities=model.entities, taught=taught, **rowwise)
    return model, data, *map(fewer, described)


def words_table(model: Model) -> Table:
    """For a seeded facet it lists the words that grew from the seeds."""
    rows, support = [], support_of(model)
    for index, name in enumerate(model.facet_names):
        seeds = model.seeds[index] if model.seeds else ()
        words = [word for word, _ in model.top_words(name, _WORDS + len(seeds))]
        grown = " ".join([word for word in words if word not in seeds][:_WORDS])
        share = f"{support[name]:.0%}" if support else None
        rows.append([name, len(seeds) or None, share, grown or None])
    notes = weak_notes(support)
    if model.converged is False:
        notes.append("EM has not converged: raise --config.train.rounds to go on.")
    columns = ["Facet", "Seeds", "Support", "Top words, but for seeds"]
    return Table("Facets", columns, rows, " ".join(notes))


def neighbours_table(model: Model, entities: Sequence[str]) -> Table:
    rows = [
        [
            "" if facet else entity,
            facet or "all",
            "; ".join(name for name, _ in model.most_similar(entity, facet, 3)),
        ]
        for entity in entities
        for facet in (None, *model.facet_names)
    ]
    return Table("Neighbours", ["Entity", "Facet", "Nearest"], rows)
