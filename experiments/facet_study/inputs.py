"""From loaded entities and a config to the `facets.Data` that a fit reads."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from embedcore.errors import require, require_at_least
from experiments.data.entities import Entities, word_counts
from experiments.data.sources import Source
from experiments.data.vectors import default_gate_vectors, load_word_vectors
from experiments.runs.waiting import waiting
from facets import Data
from facets.data import WordVectors

DERIVED = "corpus"  # The value of `gate.vectors` that asks for no pre-trained vectors.

_LOW_COVERAGE = 0.2


def build_data(entities: Entities, source: Source, config: ConfigDict) -> Data:
    """Counts the words and joins them to the gate's vectors, saying how that went."""
    settings = config.data
    require_at_least(1, **{"data.min_count": settings.min_count})
    require_at_least(0, **{"data.max_words": settings.max_words})
    vectors, origin = _gate_vectors(config)
    with waiting("Counting the words"):
        counts, words = word_counts(entities, source)
        stop_words: Any = tuple(map(str, settings.stop_words))
        data = Data.from_counts(
            counts,
            entities.names,
            words,
            min_count=settings.min_count,
            max_words=settings.max_words or None,
            stop_words="english" if stop_words == ("english",) else stop_words,
            word_vectors=vectors,
            drop_uncovered=config.gate.drop_uncovered,
            tokenizer=entities.tokenizer,
        )
        if entities.texts and config.model.anchored:
            data = data.with_contexts(entities.texts)
    is_capped = len(data.words) == settings.max_words
    cap = " (the commonest; raise data.max_words for more)" if is_capped else ""
    print(f"Words: {len(data.words):,}{cap}, in {data.counts.nnz:,} non-zero cells")
    print(f"Gate vectors: {origin}" + (f", for {data.coverage:.0%} of the words" * bool(vectors)))
    if vectors:
        _check_coverage(data, config.gate.vectors)
    if len(empty := np.flatnonzero(np.diff(data.counts.indptr) == 0)):
        print(
            f"Entities with no known word: {len(empty):,}, such as {data.entities[empty[0]]!r}. "
            "They get vectors of zeros, and are nobody's neighbours."
        )
    return data


def _gate_vectors(config: ConfigDict) -> tuple[WordVectors | None, str]:
    path = config.gate.vectors
    if path == DERIVED:
        return None, "derived from the corpus"
    if path:
        return load_word_vectors(path, config.data.vectors_encoding or config.data.encoding), path
    if vectors := default_gate_vectors():
        return vectors, "GloVe 6B 50d"
    return (
        None,
        "derived from the corpus, as GloVe can't be had. --config.gate.vectors names a file",
    )


def _check_coverage(data: Data, named_file: str) -> None:
    remedy = (
        "Give vectors in the data's language as --config.gate.vectors, such as a model.npz from "
        f"experiments.gmkl, or derive them with --config.gate.vectors={DERIVED}."
    )
    require(data.coverage or not named_file, f"{named_file} has none of the words. {remedy}")
    if data.coverage < _LOW_COVERAGE:
        print(f"That is very low, so most vectors are inferred from the corpus. {remedy}")
