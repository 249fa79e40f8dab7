"""What a person reads first: each facet's words, and some entities' neighbours in each."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from embedcore.names import NameIndex
from experiments.runs.tables import Table
from experiments.runs.training import announce_equations
from experiments.views.facet_answers import support_of, weak_notes
from facets import Data, Entities, Model, equations
from facets.algorithms.paper import why_not_als
from facets.editing import with_rows
from facets.options import AnyOptions, PaperOptions

_SHOWN, _WORDS = 3, 12
_FAMILIAR = ("Paris", "Albert Einstein", "Tiger", "Aristotle: Life", "Alaska: Climate", "Apollo 11")


def entities_to_show(data: Data, asked: Sequence[Any]) -> list[str]:
    """Those asked for, or else familiar ones, or else some with long descriptions."""
    rows, sizes = NameIndex(data.entities, "entity"), np.diff(data.counts.indptr)
    chosen = [rows[name] for name in asked]
    if not chosen:
        longer = np.flatnonzero(sizes >= max(np.median(sizes), 1))
        spread = longer[np.linspace(0, len(longer) - 1, _SHOWN).astype(int)]
        familiar = [rows[name] for name in _FAMILIAR if name in rows]
        chosen = list(dict.fromkeys([*familiar, *spread]))[:_SHOWN]
    return [data.entities[row] for row in chosen if sizes[row]]


def in_common(model: Model, data: Data, unseen: Entities) -> tuple[Model, Data, Entities]:
    """Each with only the entities that the model has as the data describes them, for scoring."""
    trained = set(model.entities).difference(model.provenance.changed)
    rows = [row for row, name in enumerate(data.entities) if name in trained]
    model = with_rows(model, [model._entity_rows[data.entities[row]] for row in rows])
    if len(rows) == len(data.entities):
        return model, data, unseen

    def kept(values: Sequence[Any]) -> list[Any]:
        return [values[row] for row in rows]

    new_row = {row: place for place, row in enumerate(rows)}
    data = dataclasses.replace(
        data,
        entities=model.entities,
        counts=data.counts[rows],
        vectors=None if data.vectors is None else data.vectors[rows],
        content_marks=None,
        given={name: kept(values) for name, values in data.given.items()},
        taught={
            name: {new_row[row]: own for row, own in labels.items() if row in new_row}
            for name, labels in data.taught.items()
        },
    )
    labels = {name: kept(column) for name, column in unseen.labels.items() if rows}
    return model, data, Entities(model.entities, labels=labels, fixed_classes=unseen.fixed_classes)


def announce_method(options: AnyOptions) -> str:
    path, why_plain = "the plain equations", ""
    if isinstance(options, PaperOptions) and options.solver == "als":
        path, why_plain = "ALS", why_not_als(options)
    return announce_equations(options.equations, equations.ALL, path, why_plain)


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
