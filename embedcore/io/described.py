"""Entities with their descriptions and labels, as every reader returns them."""

import array
import collections
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import scipy.sparse

from embedcore.io.records import Reading
from embedcore.text import Tokenizer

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
    tokenizer: Tokenizer = Tokenizer()  # What splits `texts`, or spelt `words`.
    reading: Reading = dataclasses.field(default_factory=Reading, repr=False)

    @classmethod
    def from_bags(
        cls, names: Iterable[str], bags: Iterable[Iterable[tuple[str, float]]]
    ) -> "Entities":
        """Entities from one bag of (word, count) pairs each, with the words in lower case."""
        return cls.as_written(names, bags).with_tokenizer(Tokenizer())

    @classmethod
    def from_matrix(
        cls, names: Iterable[str], counts: scipy.sparse.sparray, words: Sequence[str]
    ) -> "Entities":
        """Sorts the words, and adds up repeats and words that differ only in case."""
        return cls(tuple(names), counts=counts, words=tuple(words)).with_tokenizer(Tokenizer())

    @classmethod
    def as_written(
        cls, names: Iterable[str], bags: Iterable[Iterable[tuple[str, float]]]
    ) -> "Entities":
        """Like `from_bags`, for a reader whose caller will choose the tokeniser."""
        column: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        columns, counts, ends = array.array("i"), array.array("f"), [0]
        for bag in bags:
            for word, count in bag:
                columns.append(column[word])
                counts.append(count)
            ends.append(len(counts))
        matrix = scipy.sparse.csr_array((counts, columns, ends), (len(ends) - 1, len(column)))
        return cls(tuple(names), counts=matrix, words=tuple(column))

    def with_tokenizer(self, tokenizer: Tokenizer) -> "Entities":
        """For counts, also sorts the words, and adds up those that `tokenizer` spells alike."""
        if self.counts is None:
            return dataclasses.replace(self, tokenizer=tokenizer)
        spelt = np.array([tokenizer.normalize(word) for word in self.words or ()], object)
        distinct, column = np.unique(spelt, return_inverse=True)
        counts = scipy.sparse.csr_array(self.counts, dtype=np.float32, copy=True)
        merged = scipy.sparse.csr_array(
            (counts.data, column.astype(np.int32)[counts.indices], counts.indptr),
            (counts.shape[0], len(distinct)),
        )
        merged.sum_duplicates()
        merged.eliminate_zeros()
        return dataclasses.replace(self, counts=merged, words=tuple(distinct), tokenizer=tokenizer)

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
