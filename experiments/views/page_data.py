"""The part of a model that a report's script searches and draws, packed to a bounded size."""

from collections.abc import Sequence
from typing import Any

import facets
from embedcore.io.described import Entities
from experiments.views.packing import JSON_STYLE

__all__ = ["JSON_STYLE", "of_facets", "of_senses"]

MAX_BYTES = 9_700_000


def of_facets(
    model: facets.Model,
    entities: Entities | None,
    examples: Sequence[str] = (),
    quotes: bool = True,
) -> dict[str, Any]:
    """All entities that have a known word, or as large a random sample of them as fits.

    With `quotes`, each has the start of its text.
    """
    from experiments.views.facet_data import facet_data

    return facet_data(model, entities, examples, quotes, MAX_BYTES)


def of_senses(model: Any, examples: Sequence[str], quotes: bool = True) -> dict[str, Any]:
    """As many of the commonest words as fit. The page opens on the first sound example.

    With `quotes`, senses have stretches of the corpus.
    """
    from experiments.views.sense_data import sense_data

    return sense_data(model, examples, quotes, MAX_BYTES)
