"""Entities with their descriptions and labels, as every reader returns them."""

import array
import collections
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import scipy.sparse

from embedcore.text import normalize

# An entity's classes under one attribute. None is no value, and () is known to be in no class.
Classes = tuple[str, ...] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Entities:
    """Named entities, described either by `texts`, or by `counts` of `words`."""

    names: tuple[str, ...]
    texts: Sequence[str] | None = None
    counts: scipy.sparse.csr_array | None = None  # float32 [entities, words]
    words: tuple[str, ...] | None = None
    labels: dict[str, list[Classes]] = dataclasses.field(default_factory=dict)
    fixed_classes: bool = False  # Whether the data set itself says which classes to evaluate.
    coordinates: np.ndarray | None = None  # [entities, 2], x then y; NaN where unknown

    @classmethod
    def from_bags(
        cls, names: Iterable[str], bags: Iterable[Iterable[tuple[str, float]]]
    ) -> "Entities":
        """Entities from one bag of (word, count) pairs each."""
        column: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        columns, counts, ends = array.array("i"), array.array("f"), [0]
        for bag in bags:
            for word, count in bag:
                columns.append(column[word])
                counts.append(count)
            ends.append(len(counts))
        matrix = scipy.sparse.csr_array((counts, columns, ends), (len(ends) - 1, len(column)))
        return cls.from_matrix(names, matrix, list(column))

    @classmethod
    def from_matrix(
        cls, names: Iterable[str], counts: scipy.sparse.sparray, words: Sequence[str]
    ) -> "Entities":
        """Sorts the words, and adds up repeats and words that differ only in case."""
        lowered = np.array([normalize(word) for word in words], object)
        distinct, column = np.unique(lowered, return_inverse=True)
        counts = scipy.sparse.csr_array(counts, dtype=np.float32)
        merged = scipy.sparse.csr_array(
            (counts.data, column.astype(np.int32)[counts.indices], counts.indptr),
            (counts.shape[0], len(distinct)),
        )
        merged.sum_duplicates()
        merged.eliminate_zeros()
        return cls(tuple(names), counts=merged, words=tuple(distinct))

    def labelled(
        self, labels: Mapping[str, Mapping[str, Iterable[str]]], fixed_classes: bool = False
    ) -> "Entities":
        """With more attributes, each given as the classes of those names that have a value."""
        aligned: dict[str, list[Classes]] = {
            attribute: [
                tuple(sorted(set(classes[name]))) if name in classes else None
                for name in self.names
            ]
            for attribute, classes in labels.items()
        }
        return dataclasses.replace(self, labels=self.labels | aligned, fixed_classes=fixed_classes)
