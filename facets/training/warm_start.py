"""What a fit takes from the model that it starts from, `data.start`."""

import dataclasses
from typing import Any

import numpy as np

from facets.counts import make_targets
from facets.data import Data
from facets.model import Model
from facets.options import Options
from facets.query.fold_in import columns_in, in_words_of


def settings_of(start: Model) -> dict[str, Any]:
    """The options that trained it. Its anchors stand for its seeds."""
    experts, total_dim = start._sizes
    names = {field.name for field in dataclasses.fields(Options)}
    recorded = start.provenance.plain_settings.items()
    settings = {name: value for name, value in recorded if name in names}
    return settings | {"experts": experts, "total_dim": total_dim}


def starting_entities(data: Data) -> np.ndarray:
    """[N, D]: the entities in the earlier starting fit."""
    encoder, counts = data.start._encoder, in_words_of(data.start, data.counts, data.words)
    return encoder.folded_in(make_targets(counts, encoder.target, encoder.idf)).astype(np.float32)


def anchors(data: Data) -> np.ndarray:
    """[K, V, d + 1]: the earlier anchors, with their nearness last. New words have none."""
    model = data.start
    table = model._anchors
    if table is None:  # Formats 1 and 2 kept only the finished word vectors.
        words = model._encoder.expert_words
        if words is None:
            words = np.stack(np.split(model.word_vectors, len(model.gate), axis=1))
            words = words * model.gate[..., None]
        lengths = np.linalg.norm(words, axis=-1, keepdims=True)
        table = np.dstack([2 * words, lengths]) / (lengths.max(axis=1, keepdims=True) + 1e-30)
    columns = columns_in(model, data.words)
    return table[:, columns].astype(np.float32) * (columns >= 0)[:, None]


def vectors(data: Data) -> np.ndarray:
    """[N, D]: where the earlier model puts the entities, in the facets that it learned."""
    return data.start._encoder.encode(
        in_words_of(data.start, data.counts, data.words), data.vectors
    )
