"""What a person reads first: each facet's words, and some entities' neighbours in each."""

from collections.abc import Sequence

import numpy as np

from embedcore.names import NameIndex
from experiments.runs.tables import Table
from facets import Data, Model

_SHOWN = 3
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
    sizes = np.bincount(model.gate.argmax(axis=0), minlength=len(model.facet_names))
    rows = [
        [name, size, " ".join(word for word, _ in model.top_words(name, 10))]
        for name, size in zip(model.facet_names, sizes, strict=True)
    ]
    note = f"The gate's top probability is {model.gate.max(axis=0).mean():.2f} on average."
    return Table("Facets", ["Facet", "Words", "Top words"], rows, note)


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
