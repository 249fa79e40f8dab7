"""What a person reads first: each facet's words, and some entities' neighbours in each."""

from collections.abc import Sequence

import numpy as np

from embedcore.names import NameIndex
from experiments.runs.tables import Table
from facets import Data, Model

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


def words_table(model: Model) -> Table:
    """For a seeded facet it lists the words that grew from the seeds."""
    rows = []
    for index, name in enumerate(model.facet_names):
        seeds = model.seeds[index] if model.seeds else ()
        words = [word for word, _ in model.top_words(name, _WORDS + len(seeds))]
        grown = " ".join([word for word in words if word not in seeds][:_WORDS])
        rows.append([name, len(seeds) or None, grown])
    notes = {
        True: "EM has converged.",
        False: "EM has not converged: raise --config.train.rounds to go on.",
        None: "",
    }
    return Table(
        "Facets", ["Facet", "Seeds", "Top words, but for seeds"], rows, notes[model.converged]
    )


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
