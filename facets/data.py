"""What a fit reads: word counts per entity, and pre-trained vectors for the gate."""

import array
import collections
import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from embedcore.errors import InputError, require, require_at_least
from embedcore.io.described import Naming
from embedcore.names import NameIndex
from embedcore.stop_lists import stop_list
from embedcore.text import Text, Tokenizer, as_tokenizer, checked_texts
from facets.contexts import context_vectors, sampling
from facets.labels import Label, by_name, check_facet_name, classes_of, require_classes

if TYPE_CHECKING:
    from facets.experts import Cells

WordVectors = tuple[Sequence[str], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """Descriptions of N entities in V words. Build it with `from_texts` or `from_counts`."""

    entities: tuple[str, ...]
    words: tuple[str, ...]
    counts: sparse.csr_array  # float32 [N, V]
    word_vectors: np.ndarray  # float32 [V, P]; zeros for a word with none; P = 0 if none has
    tokenizer: Tokenizer = Tokenizer()
    # For each taught facet, the classes of its labelled rows. `with_taught` sets it.
    taught: Mapping[str, Mapping[int, Sequence[str]]] = dataclasses.field(default_factory=dict)
    contexts: np.ndarray | None = None  # [V, 50]; `with_contexts` sets it.
    naming: Naming = Naming()  # How the entities were read, if from files.

    @property
    def coverage(self) -> float:
        """The share of the words that have a pre-trained vector."""
        return float(self.word_vectors.any(axis=1).mean())

    def cells(self) -> "Cells":
        """The non-zero cells, row by row, as `glove_loss` and `expert_loss` take them.

        >>> cells = Data.from_counts([[2, 0], [1, 3]]).cells()
        >>> cells.entities.tolist(), cells.words.tolist(), cells.counts.tolist()
        ([0, 1, 1], [0, 0, 1], [2.0, 1.0, 3.0])
        """
        from facets.experts import Cells

        listed = self.counts.tocoo()
        return Cells(listed.row, listed.col, listed.data)

    def with_taught(self, taught: Mapping[str, Mapping[Any, Label]]) -> "Data":
        """This data with labels to learn facets from. `fit(..., taught=)` calls it.

        Args:
            taught: For each facet's name, the class or classes of some entities, by their names.
                None, NaN and "" are no label.
        """
        rows, lessons = NameIndex(self.entities, "entity"), dict(self.taught)
        for name, labels in taught.items():
            check_facet_name(name)
            require(
                hasattr(labels, "items"),
                f"Teach {name!r} with a dict from entities' names to their classes.",
            )
            labels = by_name(labels, self.entities, f"the labels of {name!r}")
            classes = {rows[entity]: classes_of(label) for entity, label in labels.items()}
            known = {row: own for row, own in sorted(classes.items()) if own and own != [""]}
            require_classes(name, known.values())
            lessons[name] = known
        return dataclasses.replace(self, taught=lessons)

    def with_contexts(self, texts: Iterable[Text]) -> "Data":
        """This data with vectors from the order of words in `texts`, if none is pre-trained.

        `from_texts` calls it. Seeded and discovered facets are better for it.
        """
        if self.coverage:
            return self
        sample: list[Text] = []
        collections.deque(sampling(texts, sample), maxlen=0)
        contexts = context_vectors(sample, self.words, self.tokenizer)
        return dataclasses.replace(self, contexts=contexts)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[Text],
        entities: Sequence[str] | None = None,
        *,
        min_count: int = 2,
        max_words: int | None = None,
        stop_words: str | Collection[str] = "english",
        word_vectors: WordVectors | None = None,
        drop_uncovered: bool = False,
        tokenizer: Tokenizer | str | None = None,
    ) -> "Data":
        """Takes a text, or a list of tokens, for each entity. See `from_counts` for the rest.

        >>> Data.from_texts(["Red wine", "red car", "white wine"], ["a", "b", "c"]).words
        ('red', 'wine')
        """
        require_one_order(texts, entities)
        texts, tokenizer = checked_texts(texts, tokenizer)
        tokenizer = tokenizer.with_stop_words(stop_list(stop_words))
        sample: list[Text] = []
        counts, words = count_words(sampling(texts, sample), tokenizer=tokenizer)
        data = cls.from_counts(
            counts,
            entities,
            words,
            min_count=min_count,
            max_words=max_words,
            word_vectors=word_vectors,
            drop_uncovered=drop_uncovered,
            tokenizer=tokenizer,
        )
        return data.with_contexts(sample)

    @classmethod
    def from_counts(
        cls,
        counts: Any,
        entities: Sequence[str] | None = None,
        words: Sequence[str] | None = None,
        *,
        min_count: int = 1,
        max_words: int | None = None,
        stop_words: str | Collection[str] = (),
        word_vectors: WordVectors | None = None,
        drop_uncovered: bool = False,
        tokenizer: Tokenizer | str | None = None,
    ) -> "Data":
        """Takes a SciPy or NumPy matrix with a row per entity and a column per word.

        Args:
            counts: Finite and not negative. They need not be whole numbers.
            entities: The rows' names; by default their numbers.
            words: The columns' names; by default their numbers.
            min_count: Drops the words of fewer entities than this.
            max_words: Keeps only so many words, those of the most entities.
            stop_words: Words to drop, or a language's name, such as "english", for its list.
            word_vectors: Words and their pre-trained vectors, for the gate. Without them the
                fit derives vectors from the counts, as it does for each word that they lack.
            drop_uncovered: Drops the words that `word_vectors` lacks, as the paper does.
            tokenizer: How texts are split into these words: "words" (the default), "whitespace"
                or a `Tokenizer`. The model keeps it, for seeds and new texts.
        """
        require_at_least(1, min_count=min_count, max_words=1 if max_words is None else max_words)
        counts = checked_counts(counts)
        require(counts.nnz, "The descriptions hold no words, or only stop words.")
        entities = checked_names(entities, counts.shape[0], "entities", "rows")
        words = checked_names(words, counts.shape[1], "words", "columns")
        frequency = document_frequency(counts)
        tokenizer = as_tokenizer(tokenizer or "words").with_stop_words(stop_list(stop_words))
        usable = (frequency >= min_count) & ~np.array([*map(tokenizer.is_stop, words)])
        require(
            usable.any(),
            f"No word, stop words aside, occurs in min_count={min_count} entities. "
            "Lower min_count.",
        )
        vectors = _aligned(word_vectors, words)
        if drop_uncovered and word_vectors is not None:
            usable &= vectors.any(axis=1)
            require(usable.any(), "The word vectors cover no word. Turn drop_uncovered off.")
        commonest = np.argsort(-frequency, kind="stable")
        kept = np.sort(commonest[usable[commonest]][:max_words])
        if len(kept) < len(words):
            counts, vectors = counts[:, kept], vectors[kept]
        vectors = vectors if vectors.any() else vectors[:, :0]
        words = tuple(words[column] for column in kept)
        return cls(entities, words, counts, vectors, tokenizer)


def count_words(
    texts: Iterable[Text], words: Sequence[str] | None = None, tokenizer: Tokenizer | None = None
) -> tuple[sparse.csr_array, list[str]]:
    """A row of counts per text, over `words` or else over every word met."""
    texts, tokenize = checked_texts(texts, tokenizer)
    column: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    if words is not None:
        column = {word: index for index, word in enumerate(words)}
    columns, values, ends = array.array("i"), array.array("f"), [0]
    for own in map(tokenize.bag, texts):
        bag = own if words is None else {word: own[word] for word in own if word in column}
        columns.extend(map(column.__getitem__, bag))
        values.extend(bag.values())
        ends.append(len(columns))
    shape = (len(ends) - 1, len(column))
    return sparse.csr_array((np.asarray(values), np.asarray(columns), ends), shape), list(column)


def is_matrix(given: Any) -> bool:
    """Whether `given` is a table of counts, and not of texts or tokens."""
    if len(getattr(given, "shape", ())) != 2:
        return False
    if sparse.issparse(given):
        return True
    first_row = np.asarray(given.head(1) if hasattr(given, "head") else given)[:1]
    return not any(isinstance(cell, str) for cell in first_row.ravel())


def checked_counts(counts: Any) -> sparse.csr_array:
    """`counts` as float32 rows, each with its non-zero cells once and in order."""
    require(np.ndim(counts) == 2, "Counts must be a matrix, with a row per entity.")
    with np.errstate(over="ignore"):
        counts = sparse.csr_array(counts, dtype=np.float32, copy=True)
    bad = ~(np.isfinite(counts.data) & (counts.data >= 0))
    if bad.any():
        cell = bad.argmax()
        raise InputError(
            f"Counts must be finite and not negative, but row "
            f"{np.searchsorted(counts.indptr, cell, 'right') - 1}, "
            f"column {counts.indices[cell]} holds {counts.data[cell]}."
        )
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def document_frequency(counts: sparse.csr_array) -> np.ndarray:
    """The number of entities in which each word occurs."""
    # In pieces, because bincount first copies its input to 64 bits.
    pieces = np.array_split(counts.indices, 1 + counts.nnz // 2**20)
    return functools.reduce(
        np.add, (np.bincount(part, minlength=counts.shape[1]) for part in pieces)
    )


def checked_names(given: Sequence[str] | None, size: int, kind: str, axis: str) -> tuple[str, ...]:
    names = tuple(map(str, range(size) if given is None else given))
    require(len(names) == size, f"There are {len(names)} names of {kind} for {size} {axis}.")
    for name, times in collections.Counter(names).most_common(1):
        require(times == 1, f"{times} {kind} are named {name!r}. Give unique names, or none.")
    return names


def require_one_order(texts: Any, names: Any) -> None:
    indices = [each.index for each in (texts, names) if hasattr(each, "iloc")]
    require(
        len(indices) < 2 or indices[0].equals(indices[1]),
        "The texts and the names have different indices. Take both from one table.",
    )


def _aligned(word_vectors: WordVectors | None, words: Sequence[str]) -> np.ndarray:
    if word_vectors is None:
        return np.zeros((len(words), 0), np.float32)
    known, table = word_vectors[0], np.asarray(word_vectors[1], np.float32)
    require(
        table.ndim == 2 and 0 < len(table) == len(known) and np.isfinite(table).all(),
        "word_vectors must be a list of words and a matrix with one finite row for each.",
    )
    row_of = {word: row for row, word in enumerate(known)}
    rows = np.array([row_of.get(word, -1) for word in words])
    return table[rows] * (rows >= 0)[:, None]
