"""What a fit reads: word counts per entity, and pre-trained vectors for the gate."""

import array
import collections
import dataclasses
import functools
import itertools
import zlib
from collections.abc import (
    Callable,
    Collection,
    Container,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np
from scipy import sparse

from embedcore import provenance
from embedcore.arrays import moderated, unit_rows
from embedcore.cells import NameIndex, Place, as_name, name_key
from embedcore.errors import InputError, require, require_at_least
from embedcore.languages import list_names, stop_list
from embedcore.tokenizer import Text, Tokenizer, as_tokenizer, checked_texts, normalize
from facets.counts import context_vectors, document_frequency, features_of, sampling
from facets.labels import Label, by_row, check_facet_name, classes_of, require_classes
from facets.query.given_columns import Values, read_column
from facets.query.thesaurus import Thesaurus

if TYPE_CHECKING:
    from facets.moe_glove import Cells

WordVectors = tuple[Sequence[str], np.ndarray]

NO_TEXT = "(no text)"  # The one word of entities that have only vectors.

_NO_SHARED_WORD = "start has no word of these descriptions."
_OTHER_READING = "start reads text in another way. Give tokenizer=start.tokenizer."

Arguments = ParamSpec("Arguments")


class NoWordCovered(InputError):
    """The pre-trained vectors have none of the descriptions' words."""


def _remembering_its_call(build: Callable[Arguments, "Data"]) -> Callable[Arguments, "Data"]:
    """`start` is given only after the data was counted, and may call for counting it again."""

    @functools.wraps(build)
    def remembering(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> "Data":
        data, (cls, *inputs) = build(*arguments, **keywords), arguments
        given = {name: value for name, value in keywords.items() if value is not None}
        call = functools.partial(getattr(cls, build.__name__), *inputs, **given)
        return dataclasses.replace(data, call=call)

    return remembering


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """Descriptions of N entities in V words. See `from_texts`, `from_counts` and `from_vectors`."""

    entities: tuple[str, ...]
    words: tuple[str, ...]
    counts: sparse.csr_array  # float32 [N, V]
    word_vectors: np.ndarray  # float32 [V, P]; zeros for a word with none; P = 0 if none has
    tokenizer: Tokenizer = Tokenizer()
    # For each taught facet, the classes of its labelled rows. `with_taught` sets it.
    taught: Mapping[str, Mapping[int, Sequence[str]]] = dataclasses.field(default_factory=dict)
    contexts: np.ndarray | None = None  # [V, 50]; `with_contexts` sets it.
    # How it was read and counted, as keywords of `read_entities` and of `from_counts`.
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    vectors: np.ndarray | None = None  # [N, F]: the entities' own embeddings. Zeros are none.
    # For each given column, a value for each row as it was given. `given_values` reads them.
    given: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    places: Mapping[str, Place] = dataclasses.field(default_factory=dict, repr=False)  # Of those.
    start: Any = None  # The Model to go on from; `with_start` sets it.
    thesaurus: Thesaurus | None = None
    content_marks: np.ndarray | None = None  # [N]: see `facets.provenance`.
    call: functools.partial | None = dataclasses.field(default=None, repr=False)  # That made it.

    @property
    def has_words(self) -> bool:
        return self.words != (NO_TEXT,)

    @property
    def described(self) -> np.ndarray:
        """[N]: whether each entity has a word or a vector."""
        return (np.diff(self.counts.indptr) > 0) | self.features.any(axis=1)

    @property
    def feature_centre(self) -> np.ndarray:
        assert self.vectors is not None
        if self.start is not None:
            return self.start._encoder.feature_centre
        return unit_rows(self.vectors).sum(axis=0) / np.float32(self.vectors.any(axis=1).sum() + 1)

    @functools.cached_property
    def features(self) -> np.ndarray:
        """[N, F]: `vectors` as directions from their centre. F is 0 if there are none."""
        if self.vectors is None:
            return np.zeros((len(self.entities), 0), np.float32)
        return features_of(self.vectors, self.feature_centre)

    def feature_axes(self, most: int) -> np.ndarray:
        """[F, up to most]: the principal axes of `features`."""
        return self._all_feature_axes[:, :most]

    @functools.cached_property
    def _all_feature_axes(self) -> np.ndarray:
        return np.linalg.eigh(self.features.T @ self.features)[1][:, ::-1]

    @property
    def coverage(self) -> float:
        """The share of the words that have a pre-trained vector."""
        return float(self.word_vectors.any(axis=1).mean())

    @functools.cached_property
    def given_values(self) -> dict[str, Values]:
        """By the name of each given facet. After `start`, a column is read as it was there."""
        earlier = {} if self.start is None else self.start._given_by_name
        places, values = places_of(self.entities, self.places), {}
        for column, cells in self.given.items():
            facet = self.facet_for(column)
            values[facet] = read_column(column, cells, places, earlier.get(facet))
        return values

    def facet_for(self, column: str) -> str:
        """The name of the facet that a column teaches or gives. `start` may have renamed it."""
        return column if self.start is None else self.start._facet_for(column)

    @property
    def teachers(self) -> tuple[int, ...]:
        """The marks of the entities that teach here, and of those that taught `start`."""
        rows = sorted({row for labels in self.taught.values() for row in labels})
        if self._is_numbered and self.content_marks is not None:
            marks = self.content_marks[rows]
        else:
            marks = name_marks([self.entities[row] for row in rows])
        earlier = () if self.start is None else self.start.provenance.teachers
        return tuple(sorted({*earlier, *marks.tolist()}))

    @property
    def taught_before(self) -> np.ndarray:
        """[N]: whether each entity's labels taught `start`, or any model before that one."""
        earlier = () if self.start is None else self.start.provenance.teachers
        if not earlier:
            return np.zeros(len(self.entities), bool)
        by_name = np.isin(name_marks(self.entities), earlier)
        if self.content_marks is None:
            return by_name
        return by_name | np.isin(self.content_marks, earlier)

    @property
    def _is_numbered(self) -> bool:
        count = len(self.entities)
        in_order = (tuple(map(str, range(first, first + count))) for first in (0, 1))
        return self.read_with.get("name_column") == "" or self.entities in in_order

    def cells(self) -> "Cells":
        """The non-zero cells, row by row, as `glove_loss` and `expert_loss` take them.

        >>> cells = Data.from_counts([[2, 0], [1, 3]]).cells()
        >>> cells.entities.tolist(), cells.words.tolist(), cells.counts.tolist()
        ([0, 1, 1], [0, 0, 1], [2.0, 1.0, 3.0])
        """
        from facets.moe_glove import Cells

        listed = self.counts.tocoo()
        return Cells(listed.row, listed.col, listed.data)

    def with_taught(self, taught: Mapping[str, Mapping[Any, Label]]) -> "Data":
        """This data with labels to learn facets from. `fit(..., taught=)` calls it.

        Args:
            taught: For each facet's name, the class or classes of some entities, by their names.
                A label is read as a table's cell is, so None, NaN, "" and "N/A" are none.
        """
        rows, lessons = NameIndex(self.entities, "entity"), dict(self.taught)
        for name, labels in taught.items():
            check_facet_name(name)
            require(
                hasattr(labels, "items"),
                f"Teach {name!r} with a dict from entities' names to their classes.",
            )
            labelled = dict(sorted(by_row(labels, rows, f"the labels of {name!r}").items()))
            classes = zip(labelled, classes_of(labelled.values()), strict=True)
            known = {row: own for row, own in classes if own}
            require_classes(name, known.values())
            lessons[self.facet_for(name)] = known
        return dataclasses.replace(self, taught=lessons)

    def with_given(self, given: Mapping[str, Mapping[Any, Any]]) -> "Data":
        """This data with columns that are facets as they are. `fit(..., given=)` calls it."""
        return dataclasses.replace(
            self, given={**self.given, **columns_by_row(given, self.entities)}
        )

    def with_vectors(self, vectors: Any) -> "Data":
        """This data with the entities' own embeddings, [N, F]."""
        return dataclasses.replace(self, vectors=checked_vectors(vectors, len(self.entities)))

    def with_start(self, model: Any) -> "Data":
        """This data with a model to go on from. `fit(..., start=)` calls it."""
        require(hasattr(model, "facet_names"), "start must be a model of facets, from facets.load.")
        require(
            model._encoder.is_shared, "start was trained by the paper's method, which can't go on."
        )
        try:
            data = self if self.call is None else self._counted_like(model, self.call)
        except NoWordCovered as error:  # By the word vectors that it inherits.
            raise InputError(_NO_SHARED_WORD) from error
        ours, theirs = data.tokenizer, model.tokenizer
        splits_alike = (ours.name == "whitespace") == (theirs.name == "whitespace")
        require(splits_alike and ours.language == theirs.language, _OTHER_READING)
        require(not set(data.words).isdisjoint(model.words), _NO_SHARED_WORD)
        require(
            self.features.shape[1] == model._vector_size,
            f"start was trained with vectors of {model._vector_size} numbers, and this data has "
            f"{self.features.shape[1]}. Give the same kind of vectors, or none to both.",
        )
        taught = {model._facet_for(name): labels for name, labels in self.taught.items()}
        return dataclasses.replace(data, start=model, taught=taught)

    def _counted_like(self, model: Any, call: functools.partial) -> "Data":
        """This data, with the model's settings in place of those that `call` left out."""
        ours, theirs = self.tokenizer, model.tokenizer
        if any(isinstance(each, Iterator) for each in (*call.args, *call.keywords.values())):
            # An iterator can't be read again.
            is_cut_alike = (ours.first_words, ours.phrases) == (theirs.first_words, theirs.phrases)
            require(is_cut_alike and not any(map(theirs.is_stop, self.words)), _OTHER_READING)
            return self
        inherited = {
            name: value
            for name, value in model.provenance.read_with.items()
            if self.read_with.get(name, value) != value
        }
        if model._thesaurus is not None:
            inherited["word_vectors"] = model._thesaurus.word_vectors(model.words)
        if ours == theirs and inherited.keys() <= call.keywords.keys():
            return self
        inherited |= {"tokenizer": theirs, "stop_words": theirs.stop_words}
        kept = {name: getattr(self, name) for name in ("taught", "given", "places", "vectors")}
        return dataclasses.replace(call(**(inherited | call.keywords)), **kept)

    def words_alone(self) -> "Data":
        """Without what only the default algorithm can use."""
        return dataclasses.replace(self, taught={}, given={}, vectors=None, start=None)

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
    @_remembering_its_call
    def from_texts(
        cls,
        texts: Iterable[Text],
        entities: Sequence[str] | None = None,
        *,
        min_count: int = 2,
        max_words: int | None = None,
        stop_words: str | Collection[str] | None = None,
        word_vectors: WordVectors | None = None,
        drop_uncovered: bool = False,
        tokenizer: Tokenizer | str | None = None,
        language: str = "",
        vectors: Any = None,
    ) -> "Data":
        """Takes a text, or a list of tokens, for each entity. See `from_counts` for the rest.

        The stop words are by default those of `language`, or else English ones.

        >>> Data.from_texts(["Red wine", "red car", "white wine"], ["a", "b", "c"]).words
        ('red', 'wine')
        """
        require_one_order(texts, entities, vectors)
        is_named = entities is not None or vectors is not None
        require(not (is_named and isinstance(texts, set)), "Give the texts as a list, in order.")
        texts, tokenizer = checked_texts(texts, tokenizer)
        tokenizer = dataclasses.replace(tokenizer, language=language or tokenizer.language)
        if stop_words is None:
            name = tokenizer.language or "english"
            stop_words = name if name in list_names() and not tokenizer.stop_words else ()
        tokenizer = tokenizer.with_stop_words(stop_list(stop_words))
        sample: list[Text] = []
        counts, words = count_words(sampling(texts, sample), tokenizer)
        data = cls.from_counts(
            counts,
            entities,
            words,
            min_count=min_count,
            max_words=max_words,
            word_vectors=word_vectors,
            drop_uncovered=drop_uncovered,
            tokenizer=tokenizer,
            vectors=vectors,
        )
        return data.with_contexts(sample)

    @classmethod
    def from_vectors(cls, vectors: Any, entities: Sequence[str] | None = None) -> "Data":
        """Takes only an embedding for each entity, [N, F], from which to teach facets."""
        require_one_order(entities, vectors)
        checked = checked_vectors(vectors)
        counts = checked.any(axis=1, keepdims=True)
        data = cls.from_counts(counts, entities, [NO_TEXT], vectors=checked)
        return dataclasses.replace(data, content_marks=vector_marks(checked), call=None)

    @classmethod
    @_remembering_its_call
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
        language: str = "",
        vectors: Any = None,
    ) -> "Data":
        """Takes a SciPy or NumPy matrix with a row per entity and a column per word.

        Args:
            counts: Finite and not negative. They need not be whole numbers.
            entities: The rows' names; by default their numbers.
            words: The columns' names, or a dict from each to its column, such as scikit-learn's
                `vocabulary_`. By default their numbers.
            min_count: Drops the words of fewer entities than this.
            max_words: Keeps only so many words, those of the most entities. 0 keeps all.
            stop_words: Words to drop, or a language's name, such as "english", for its list.
            word_vectors: Words and their pre-trained vectors, for the gate. Without them the
                fit derives vectors from the counts, as it does for each word that they lack.
            drop_uncovered: Drops the words that `word_vectors` lacks, as the paper does.
            tokenizer: How texts are split into these words: "words" (the default), "whitespace"
                or a `Tokenizer`. The model keeps it, for seeds and new texts.
            language: Such as "german". The forms of a word then count as its commonest one.
            vectors: The entities' own embeddings [N, F], from any model, to use beside the words.
        """
        require_at_least(1, min_count=min_count)
        require_at_least(0, max_words=max_words or 0)
        counts = checked_counts(counts)
        require(counts.nnz, "The descriptions hold no words, or only stop words.")
        entities = checked_entities(entities, counts.shape[0], "rows")
        words = _checked_words(words, counts.shape[1])
        marks = content_marks(counts, words)
        tokenizer = as_tokenizer(tokenizer or "words").with_stop_words(stop_list(stop_words))
        tokenizer = dataclasses.replace(tokenizer, language=language or tokenizer.language)
        if tokenizer.language:
            counts, words = _by_stem(counts, words, tokenizer)
        frequency = document_frequency(counts)
        usable = (frequency >= min_count) & ~np.array([*map(tokenizer.is_stop, words)])
        require(
            usable.any(),
            f"No word, stop words aside, occurs in min_count={min_count} entities. "
            "Lower min_count.",
        )
        known, pretrained = _checked_word_vectors(word_vectors)
        table = _aligned(known, pretrained, words)
        if known and not table[usable].any():
            raise NoWordCovered(
                f"The word vectors, of such words as {known[0]!r}, have none of the descriptions' "
                "words. Give vectors in their language and spelling, or none."
            )
        if drop_uncovered and known:
            usable &= table.any(axis=1)
        commonest = np.argsort(-frequency, kind="stable")
        kept = np.sort(commonest[usable[commonest]][: max_words or None])
        if len(kept) < len(words):
            counts, table = counts[:, kept], table[kept]
        words = tuple(words[column] for column in kept)
        thesaurus = Thesaurus.of(words, table, known, pretrained) if table.any() else None
        read_with = {
            "min_count": int(min_count),
            "max_words": int(max_words or 0),
            "drop_uncovered": bool(drop_uncovered),
        }
        data = cls(
            entities=entities,
            words=words,
            counts=counts,
            word_vectors=table if thesaurus else table[:, :0],
            tokenizer=tokenizer,
            read_with=read_with,
            thesaurus=thesaurus,
            content_marks=marks,
        )
        return data if vectors is None else data.with_vectors(vectors)


def count_words(
    texts: Iterable[Text], tokenizer: Tokenizer | None = None, known: Container[str] = ()
) -> tuple[sparse.csr_array, list[str]]:
    """A row of counts per text, and the word of each column."""
    texts, tokenize = checked_texts(texts, tokenizer, known)
    column: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    columns, values, ends = array.array("i"), array.array("f"), [0]
    for bag in map(tokenize.bag, texts):
        columns.extend(map(column.__getitem__, bag))
        values.extend(bag.values())
        ends.append(len(columns))
    shape = (len(ends) - 1, len(column))
    return sparse.csr_array((np.asarray(values), np.asarray(columns), ends), shape), list(column)


def regrouped(counts: sparse.csr_array, places: Any, size: int) -> sparse.csr_array:
    """Adds each column to the one of `size` that `places` names, or drops it for −1."""
    cells = counts.tocoo()
    columns = np.array(places, np.int32)[cells.col]
    known = cells.data[columns >= 0], (cells.row[columns >= 0], columns[columns >= 0])
    return checked_counts(sparse.csr_array(known, (counts.shape[0], size)))


def _by_stem(
    counts: sparse.csr_array, words: Sequence[str], tokenizer: Tokenizer
) -> tuple[sparse.csr_array, tuple[str, ...]]:
    commonest: dict[str, tuple[int, str]] = {}
    places = [-1] * len(words)
    for at in np.argsort(-document_frequency(counts), kind="stable"):
        if not tokenizer.is_stop(word := words[at]):
            places[at], _ = commonest.setdefault(tokenizer.stem(word), (len(commonest), word))
    return regrouped(counts, places, len(commonest)), tuple(word for _, word in commonest.values())


def checked_vectors(vectors: Any, rows: int | None = None) -> np.ndarray:
    try:
        table = np.array(list(vectors) if np.ndim(vectors) == 1 else vectors)
        table = table if table.dtype.kind == "f" else table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("The vectors must be rows of numbers, all of one length.") from error
    require(table.ndim == 2 and table.size, "The vectors must be a matrix, with a row per entity.")
    require(rows in (None, len(table)), f"There are {len(table):,} vectors for {rows} entities.")
    for row in np.flatnonzero(~(np.abs(table) <= np.finfo(np.float32).max).all(axis=1))[:1]:
        raise InputError(f"Vector {row} has NaN or an infinite number. Give zeros for no vector.")
    require(rows is not None or table.any(), "Every vector is zero.")
    return moderated(table)


def columns_by_row(given: Mapping[str, Any], entities: Sequence[str]) -> dict[str, list[Any]]:
    """Each given facet's values, from a dict by name to a list with None for the others."""
    rows, columns = NameIndex(entities, "entity"), {}
    for name, values in given.items():
        check_facet_name(name)
        require(
            hasattr(values, "items"), f"Give {name!r} as a dict from entities' names to values."
        )
        known = by_row(values, rows, repr(name))
        columns[name] = [known.get(row) for row in range(len(entities))]
    return columns


def places_of(entities: Sequence[str], in_files: Mapping[str, Place]) -> list[Place]:
    """Where each entity's values came from, for messages."""
    return [in_files.get(name) or Place(f"Entity {name!r}") for name in entities]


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


def checked_entities(given: Any, size: int, axis: str) -> tuple[str, ...]:
    """Names are read as a table's are, so that 5800.0 is 5800 and accents are composed."""
    names = tuple(map(as_name, _in_order(given, size, "entities", axis)))
    require(all(names), f"Entity {(*names, '').index('')} has no name. Give each one, or none.")
    _require_distinct(names, "entities")
    return names


def _checked_words(given: Any, size: int) -> tuple[str, ...]:
    words = tuple(map(str, _in_order(given, size, "words", "columns")))
    _require_distinct(words, "words")
    return words


def _in_order(given: Any, size: int, kind: str, axis: str) -> list[Any]:
    """The names of the rows or columns, from a list or from a dict between names and numbers."""
    if given is None:
        return list(range(size))
    is_ordered = not isinstance(given, str | set | frozenset)
    require(is_ordered, f"Give the {kind} as a list, in order, not as a {type(given).__name__}.")
    names = list(given)
    require(len(names) == size, f"There are {len(names)} names of {kind} for {size} {axis}.")
    if not isinstance(given, Mapping):
        return names
    numbers = set(range(size))
    if all(isinstance(each, Hashable) and each in numbers for each in given.values()):
        given = {number: name for name, number in given.items()}
    require(
        set(given) == numbers,
        f"A dict of {kind} must pair each with one of the {axis}, from 0 to {size - 1}. "
        "Or give a list, in their order.",
    )
    return [given[number] for number in range(size)]


def _require_distinct(names: Iterable[str], kind: str) -> None:
    for name, times in collections.Counter(names).most_common(1):
        require(times == 1, f"{times} {kind} are named {name!r}. Give unique names, or none.")


def require_one_order(*columns: Any) -> None:
    indices = [each.index for each in columns if hasattr(each, "iloc")]
    require(
        all(index.equals(indices[0]) for index in indices),
        "The texts, names or vectors have different indices. Take them from one table.",
    )


def _checked_word_vectors(given: Any) -> tuple[list[str], np.ndarray]:
    if given is None:
        return [], np.zeros((0, 0), np.float32)
    form = "word_vectors must be a list of words and a matrix with one finite row for each."
    require(isinstance(given, tuple | list) and len(given) == 2, form)
    table = np.asarray(given[1], np.float32)
    require(table.ndim == 2 and 0 < len(table) == len(given[0]) and np.isfinite(table).all(), form)
    return list(map(str, _in_order(given[0], len(table), "words", "rows"))), table


def _aligned(known: Sequence[str], vectors: np.ndarray, words: Sequence[str]) -> np.ndarray:
    """[words, P]. As in a file of vectors, "Paris" serves for "paris" unless that has its own."""
    if not known:
        return np.zeros((len(words), 0), np.float32)
    row_of = {word: row for row, word in enumerate(known)}
    for row, word in enumerate(known):
        if not (word.isascii() and word.islower()):
            row_of.setdefault(normalize(word), row)
    rows = np.array([row_of.get(word, -1) for word in words])
    return moderated(vectors[rows]) * (rows >= 0)[:, None]


# MERGED from facets/provenance.py
# What a model of facets knew: beside its settings, its labels, its columns and its exclusions.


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
