"""What a model of facets knew: beside its settings, its labels, its columns and its exclusions."""

import dataclasses
import zlib
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from embedcore import provenance
from embedcore.cells import name_key


@dataclasses.dataclass(frozen=True)
class Provenance(provenance.Provenance):
    # For each facet. They go by its place, so renaming it changes nothing.
    columns: tuple[str, ...] = ()  # The column that taught it or gave it, or "".
    excluded: tuple[tuple[str, ...], ...] = ()  # The words that it must not take.
    # The entities whose labels taught this model or an earlier one, each as a mark from one of the
    # three functions below. Marks are hashes, so a removed entity's name is not kept with them.
    teachers: tuple[int, ...] = ()

    # Since training. A later fit reads its entities afresh, and so does not inherit these.
    changed: tuple[str, ...] = ()  # The entities that `add` brought or replaced.
    last_number: int = 0  # The highest that has named an entity, even one that is gone.


def name_marks(names: Sequence[str]) -> np.ndarray:
    return _hashes([name_key(name) for name in names])


def content_marks(counts: sparse.csr_array, words: Sequence[str]) -> np.ndarray:
    """For entities that are only numbered, whose numbers change when a file is sorted again."""
    has_word = np.ones(counts.nnz, np.int64), counts.indices, counts.indptr
    return sparse.csr_array(has_word, counts.shape) @ _hashes(words)


def vector_marks(vectors: np.ndarray) -> np.ndarray:
    """Likewise, for entities that have no words."""
    return np.array([zlib.crc32(vector.tobytes()) for vector in vectors], np.int64)


def _hashes(texts: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], np.int64)
