"""Entities with their descriptions and labels, as every reader returns them."""

import array
import collections
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from embedcore.cells import Place
from embedcore.io.records import Reading
from embedcore.text import Tokenizer

# An entity's classes under one attribute. None is no value, and () is known to be in no class.
Classes = tuple[str, ...] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Entities:
    """Named entities, described by `texts`, by `counts` of `words`, or by both."""

    names: tuple[str, ...]
    texts: Sequence[str] | None = None
    counts: scipy.sparse.csr_array | None = None  # float32 [entities, words]
    words: tuple[str, ...] | None = None
    labels: dict[str, list[Classes]] = dataclasses.field(default_factory=dict)
    fixed_classes: bool = False  # Whether the data set itself says which classes to evaluate.
    coordinates: np.ndarray | None = None  # [entities, 2], x then y; NaN where unknown
    tokenizer: Tokenizer = Tokenizer()  # What splits `texts`, or spelt `words`.
    # The keywords of `read_entities` that take more entities from other files in the same way.
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    vectors: np.ndarray | None = None  # [entities, F]: their own embeddings
    reading: Reading = dataclasses.field(default_factory=Reading, repr=False)
    label_places: Mapping[str, Place] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def from_bags(
        cls, names: Iterable[str], bags: Iterable[Iterable[tuple[str, float]]]
    ) -> "Entities":
        """From one bag of (word, count) pairs each. `with_tokenizer` then spells the words."""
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
        """Texts become what `tokenizer` reads of them. Words that it spells alike are added up."""
        if self.counts is None:
            texts = map(tokenizer.visible, self.texts or ())
            texts = map(" ".join, map(tokenizer, texts)) if tokenizer.first_words else texts
            return dataclasses.replace(self, texts=list(texts), tokenizer=tokenizer)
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
