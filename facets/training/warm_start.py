"""What a fit takes from the model that it starts from, `data.start`."""

import dataclasses
from typing import Any

import numpy as np

from facets import legacy
from facets.counts import make_targets
from facets.data import Data
from facets.model import Model, warm_start_of
from facets.options import Options


def inherited_settings(start: Model) -> dict[str, Any]:
    """Returns the options that trained `start`, apart from its seeds, for which its anchors stand.

    A stored setting that is no longer an option is left out. `warn_of_removed_options` tells
    the user if that changes its value.
    """
    option_names = {field.name for field in dataclasses.fields(Options)}
    recorded = start.provenance.plain_settings
    settings = {name: value for name, value in recorded.items() if name in option_names}
    earlier = warm_start_of(start)
    settings.update(experts=earlier.experts, total_dim=earlier.fold_in.total_dim)
    return settings


def initial_entities(start: Model, data: Data) -> np.ndarray:
    """Returns [N, D]: the entities of `data`, folded into the initial fit of `start`."""
    earlier = warm_start_of(start)
    counts = earlier.word_index.recount(data.counts, data.words)
    targets = make_targets(counts, earlier.fold_in.target, earlier.fold_in.idf)
    return earlier.fold_in.least_squares_vectors(targets).astype(np.float32)


def anchors(start: Model, data: Data) -> np.ndarray:
    """Returns [K, V, d + 1]: the anchors of `start` for the words of `data`, nearness last.

    A word that `start` lacks gets zeros.
    """
    earlier = warm_start_of(start)
    table = earlier.anchors
    if table is None:
        table = legacy.inferred_anchors(
            earlier.fold_in.expert_words, start.word_vectors, start.gate
        )
    columns = earlier.word_index.columns_of(data.words)
    is_known = columns >= 0
    return table[:, columns].astype(np.float32) * is_known[:, None]


def vectors(start: Model, data: Data) -> np.ndarray:
    """Returns [N, D]: where `start` puts the entities of `data`, in its learned facets."""
    earlier = warm_start_of(start)
    counts = earlier.word_index.recount(data.counts, data.words)
    return earlier.fold_in.encode(counts, data.vectors)
