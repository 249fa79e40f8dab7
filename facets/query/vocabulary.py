"""Counts new texts and queries in the words of a trained model.

Begin with `WordIndex`, which matches a token to one of the model's words. A `Thesaurus` holds
pre-trained vectors of further words, so that a search for a word that the model lacks can use the
model's nearest words instead.
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from embedcore.arrays import to_safe_float32, top_k, unit_rows
from embedcore.cells import NameIndex
from embedcore.errors import require
from embedcore.io import Entities
from embedcore.tokenizer import Text, Tokenizer
from facets.counts import NO_TEXT, checked_counts, count_words, is_matrix, move_columns

# The forms in which a caller may describe new entities: texts, entities that were read from a
# file, or a matrix of counts with a column for each of the model's words.
Texts: TypeAlias = Iterable[Text] | Entities | sparse.sparray | np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class WordIndex:
    """A model's V words, which reads later texts just as the training texts were read."""

    words: tuple[str, ...]
    tokenizer: Tokenizer
    thesaurus: "Thesaurus | None"

    @property
    def has_words(self) -> bool:
        """Whether the model was trained on words, as opposed to embeddings alone."""
        return self.words != (NO_TEXT,)

    def count(self, texts: Texts) -> sparse.csr_array:
        """Returns the counts [rows, V] of new entities. Words that the model lacks are dropped."""
        if isinstance(texts, Entities):
            if texts.counts is None:
                return self._count_texts(texts.texts or ())
            respelled = texts.with_tokenizer(self.tokenizer)
            return self.recount(sparse.csr_array(respelled.counts), respelled.words or ())
        if is_matrix(texts):
            return self._checked_matrix(texts)
        return self._count_texts(texts)

    def count_query(self, text: str) -> sparse.csr_array:
        """Returns a query's counts [1, V], in which synonyms count for words the model lacks."""
        require(self.has_words, "This model was trained on vectors alone, and has no words.")
        counts = np.zeros((1, len(self.words)), np.float32)
        for token, times in self.tokenizer.bag(text).items():
            column = self._column_by_stem.get(self.tokenizer.stem(token))
            if column is not None:
                counts[0, column] += times
            elif self.thesaurus is not None:
                synonyms = self.thesaurus.synonyms(self.tokenizer.lower(token))
                for synonym_column, weight in synonyms.items():
                    counts[0, synonym_column] += times * weight
        return sparse.csr_array(counts)

    def recount(self, counts: sparse.csr_array, words: Sequence[str]) -> sparse.csr_array:
        """Returns counts whose columns are `words` as counts [rows, V] of the model's words."""
        return move_columns(counts, self.columns_of(words), len(self.words))

    def columns_of(self, words: Sequence[str]) -> np.ndarray:
        """Returns the model's column for each word, or −1 for a stop word or an unknown word."""
        columns = np.full(len(words), -1)
        for position, word in enumerate(words):
            if not self.tokenizer.is_stop_word(word):
                stem = self.tokenizer.stem(self._spelling(word))
                columns[position] = self._column_by_stem.get(stem, -1)
        return columns

    def column_of(self, word: str) -> int:
        """Returns the model's column for a word, or raises an error that offers close matches."""
        spelling = self._spelling(word)
        stem = self.tokenizer.stem(spelling)
        if stem in self._column_by_stem:
            return self._column_by_stem[stem]
        return self._column_by_word[spelling]

    def _count_texts(self, texts: Iterable[Text]) -> sparse.csr_array:
        counts, words = count_words(texts, self.tokenizer, known=self._column_by_word)
        return self.recount(counts, words)

    def _checked_matrix(self, matrix: Any) -> sparse.csr_array:
        """Returns a caller's counts in the model's order. A DataFrame may have another order."""
        counts = checked_counts(matrix)
        headings = [str(heading) for heading in getattr(matrix, "columns", ())]
        if sorted(headings) == sorted(self.words):
            return self.recount(counts, headings)
        require(
            counts.shape[1] == len(self.words),
            f"The counts have {counts.shape[1]} columns, for the model's {len(self.words)} words.",
        )
        return counts

    def _spelling(self, word: str) -> str:
        """Returns a word as the model spells it. A caller's own tokens may be in another case."""
        return word if word in self._column_by_word else self.tokenizer.normalize(str(word))

    @functools.cached_property
    def _column_by_word(self) -> NameIndex:
        return NameIndex(self.words, "word", "Stop words and those under min_count are left out.")

    @functools.cached_property
    def _column_by_stem(self) -> dict[str, int]:
        return {self.tokenizer.stem(word): column for column, word in enumerate(self.words)}


_MOST_BYTES = 4_000_000  # Of further words' vectors: the first 80,000 words of GloVe's 50-d ones.
_MOST_SYNONYMS = 3
_LEAST_COSINE = 0.5  # Between a word and its synonym.
_SHARPNESS = 20.0  # In logits per unit of cosine. A clear synonym then gets nearly all the weight.


@dataclasses.dataclass(frozen=True, eq=False)
class Thesaurus:
    """Pre-trained unit vectors, in 8 bits, of a model's V words and of further common words.

    The field names are part of the stored format.
    """

    words: tuple[str, ...]  # Only the further words.
    vectors: np.ndarray  # int8 [V + further words, P]. The model's own words come first.

    @classmethod
    def of(
        cls,
        model_words: Sequence[str],
        model_vectors: np.ndarray,
        pretrained_words: Sequence[str],
        pretrained_vectors: np.ndarray,
    ) -> "Thesaurus":
        """Builds a thesaurus from the first pre-trained words. Files list the commonest first."""
        most_words = _MOST_BYTES // pretrained_vectors.shape[1]
        known = set(model_words)
        rows = [row for row, word in enumerate(pretrained_words[:most_words]) if word not in known]
        directions = unit_rows(
            np.vstack([model_vectors, to_safe_float32(pretrained_vectors[rows])])
        )
        return cls(
            words=tuple(pretrained_words[row] for row in rows),
            vectors=np.round(np.iinfo(np.int8).max * directions).astype(np.int8),
        )

    def synonyms(self, word: str) -> dict[int, float]:
        """Returns the columns of the model's words nearest to `word`, with weights summing to 1."""
        if word not in self.words:
            return {}
        model_size = len(self.vectors) - len(self.words)
        query = unit_rows(self.vectors[model_size + self.words.index(word)].astype(np.float32))
        cosines = unit_rows(self.vectors[:model_size].astype(np.float32)) @ query
        columns = top_k(np.where(cosines > _LEAST_COSINE, cosines, -np.inf), _MOST_SYNONYMS)
        weights = np.exp(_SHARPNESS * cosines[columns])
        weights /= weights.sum()
        return dict(zip(columns.tolist(), weights.tolist(), strict=True))

    def word_vectors(self, model_words: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Returns all the words and vectors, in the form that `Data.from_counts` takes."""
        return [*model_words, *self.words], self.vectors.astype(np.float32)
