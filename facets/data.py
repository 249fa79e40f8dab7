"""`Data` holds all that a fit reads: each entity's word counts, and word vectors for the gate.

Begin with its three builders: `from_texts`, `from_counts` and `from_vectors`. Its `with_...`
methods then add what the user knows beyond the descriptions: labels that teach a facet, columns
that are "given" as facets just as they stand, the entities' own embeddings, and a model for a warm
start.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from embedcore.arrays import to_safe_float32, unit_rows
from embedcore.cells import CellLocation, NameIndex
from embedcore.errors import InputError, require, require_at_least

# `facets` exports these readers from here, because __init__.pyi can import only from the package.
from embedcore.io import Entities, documents, load_word_vectors, read_entities  # noqa: F401
from embedcore.languages import stop_list, stop_list_names
from embedcore.tokenizer import Text, Tokenizer, as_tokenizer, checked_texts, lower_and_compose
from facets.counts import (
    NO_TEXT,
    checked_counts,
    checked_vectors,
    count_words,
    document_frequency,
    features_of,
    merge_word_forms,
    sample_while_reading,
    word_order_vectors,
)
from facets.labels import (
    Label,
    checked_entities,
    checked_words,
    classes_by_row,
    columns_by_row,
    content_marks,
    name_marks,
    names_in_order,
    places_of,
    require_one_order,
    vector_marks,
)
from facets.model import Model, origins_of, warm_start_of
from facets.query.given_columns import Values, read_column
from facets.query.vocabulary import Thesaurus

if TYPE_CHECKING:
    from facets.moe_glove import Cells

# Words, and a matrix that has a pre-trained vector for each of them.
WordVectors = tuple[Sequence[str], np.ndarray]

_NO_SHARED_WORD = "start has none of the words in these descriptions."
_OTHER_READING = "start was trained with a different tokeniser. Give tokenizer=start.tokenizer."

_Arguments = ParamSpec("_Arguments")


class NoWordCovered(InputError):
    """The pre-trained vectors have none of the descriptions' words."""


def _records_its_call(builder: Callable[_Arguments, "Data"]) -> Callable[_Arguments, "Data"]:
    """Makes a builder of `Data` record its arguments in `Data.call`.

    A warm start is named only after the data has been counted. With the record, `with_start` can
    count the data again with the earlier model's settings.
    """

    @functools.wraps(builder)
    def build(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> "Data":
        data = builder(*arguments, **keywords)
        cls = arguments[0]
        set_keywords = {name: value for name, value in keywords.items() if value is not None}
        call = functools.partial(getattr(cls, builder.__name__), *arguments[1:], **set_keywords)
        return dataclasses.replace(data, call=call)

    return build


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """The descriptions of N entities in V words.

    Build it with `from_texts`, `from_counts` or `from_vectors`.

    Attributes:
        entities: The entities' names.
        words: The vocabulary.
        counts: float32 [N, V]: how often each entity's description has each word.
        word_vectors: float32 [V, P]: the words' pre-trained vectors. A word with no vector has
            zeros, and P is 0 if no word has one.
        tokenizer: What splits texts into these words.
        taught: For each taught facet, the classes of each labelled row. See `with_taught`.
        contexts: [V, 50]: word-order vectors, from `with_contexts`. They are unrelated to an
            entity's context in `facets.anchored`.
        read_with: How the data was read and counted, as keywords of `read_entities` and of
            `from_counts`.
        vectors: [N, F]: the entities' own embeddings. An entity with no embedding has zeros.
        given: For each given column, every row's value, still unread. See `given_values`.
        places: For error messages, where in a file each entity's given values stand.
        start: The model for a warm start. See `with_start`.
        thesaurus: Pre-trained vectors of further words, which the model keeps for `search`.
        content_marks: [N]: a hash of each description, to identify entities that have no names.
        call: The call that built this data, which `with_start` may repeat with other settings.
    """

    entities: tuple[str, ...]
    words: tuple[str, ...]
    counts: sparse.csr_array
    word_vectors: np.ndarray
    tokenizer: Tokenizer = Tokenizer()
    taught: Mapping[str, Mapping[int, Sequence[str]]] = dataclasses.field(default_factory=dict)
    contexts: np.ndarray | None = None
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    vectors: np.ndarray | None = None
    given: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    places: Mapping[str, CellLocation] = dataclasses.field(default_factory=dict, repr=False)
    start: Model | None = None
    thesaurus: Thesaurus | None = None
    content_marks: np.ndarray | None = None
    call: functools.partial | None = dataclasses.field(default=None, repr=False)

    # Builders

    @classmethod
    @_records_its_call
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
        vectors: ArrayLike | None = None,
    ) -> "Data":
        """Builds the data from a text, or a list of tokens, for each entity.

        The other arguments are those of `from_counts`. By default the stop words are those of
        `language`, or else the English ones.

        >>> Data.from_texts(["Red wine", "red car", "white wine"], ["a", "b", "c"]).words
        ('red', 'wine')
        """
        require_one_order(texts, entities, vectors)
        if entities is not None or vectors is not None:
            require(not isinstance(texts, set), "Give the texts as a list, in order.")
        texts, tokenizer = checked_texts(texts, tokenizer)
        tokenizer = _with_language(tokenizer, language)
        if stop_words is None:
            stop_words = _default_stop_words(tokenizer)
        tokenizer = tokenizer.with_stop_words(stop_list(stop_words))

        sample: list[Text] = []
        counts, words = count_words(sample_while_reading(texts, sample), tokenizer)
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
    @_records_its_call
    def from_counts(
        cls,
        counts: ArrayLike | sparse.sparray,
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
        vectors: ArrayLike | None = None,
    ) -> "Data":
        """Builds the data from a SciPy or NumPy matrix with a row per entity and a column per word.

        Args:
            counts: Finite and not negative. They need not be whole numbers.
            entities: The names of the rows. By default the rows are numbered.
            words: The names of the columns, or a dict from each word to its column, such as
                scikit-learn's `vocabulary_`. By default the columns are numbered.
            min_count: Drops the words that occur in fewer entities than this.
            max_words: Keeps only this many words, those that occur in the most entities. 0 keeps
                them all.
            stop_words: Words to drop, or the name of a language's list, such as "english".
            word_vectors: Words and their pre-trained vectors, for the gate. The fit derives a
                vector from the counts for each word that has no pre-trained vector.
            drop_uncovered: Drops the words that `word_vectors` lacks, as the paper does.
            tokenizer: How texts are split into these words: "words" (the default), "whitespace"
                or a `Tokenizer`. The model keeps it, to read seeds and new texts.
            language: Such as "german". All the forms of a word then count as its commonest form,
                in seeds and queries too.
            vectors: The entities' own embeddings [N, F], from any model, to use beside the words.
                A row of zeros means no embedding.
        """
        max_words = max_words or 0
        require_at_least(1, min_count=min_count)
        require_at_least(0, max_words=max_words)
        matrix = checked_counts(counts)
        require(matrix.nnz, "The descriptions hold no words, or only stop words.")
        entities = checked_entities(entities, matrix.shape[0], "rows")
        words = checked_words(words, matrix.shape[1])
        marks = content_marks(matrix, words)  # Of all the words, whichever are kept below.

        tokenizer = as_tokenizer(tokenizer or "words").with_stop_words(stop_list(stop_words))
        tokenizer = _with_language(tokenizer, language)
        if tokenizer.language:
            matrix, words = merge_word_forms(matrix, words, tokenizer)

        frequency = document_frequency(matrix)
        is_stop_word = np.array([tokenizer.is_stop_word(word) for word in words], bool)
        is_usable = (frequency >= min_count) & ~is_stop_word
        require(
            is_usable.any(),
            f"No word, stop words aside, occurs in min_count={min_count} entities. "
            "Lower min_count.",
        )

        pretrained_words, pretrained_vectors = _checked_word_vectors(word_vectors)
        vocabulary_vectors = _look_up_vectors(words, pretrained_words, pretrained_vectors)
        if pretrained_words:
            is_covered = vocabulary_vectors.any(axis=1)
            if not (is_covered & is_usable).any():
                raise NoWordCovered(
                    f"The word vectors, of such words as {pretrained_words[0]!r}, have none of the "
                    "descriptions' words. Give vectors in their language and spelling, or none."
                )
            if drop_uncovered:
                is_usable &= is_covered

        kept_columns = _commonest_columns(frequency, is_usable, max_words)
        if len(kept_columns) < len(words):
            matrix = matrix[:, kept_columns]
            vocabulary_vectors = vocabulary_vectors[kept_columns]
            words = tuple(words[column] for column in kept_columns)

        if vocabulary_vectors.any():
            thesaurus = Thesaurus.of(
                words, vocabulary_vectors, pretrained_words, pretrained_vectors
            )
        else:
            thesaurus = None
            vocabulary_vectors = vocabulary_vectors[:, :0]
        data = cls(
            entities=entities,
            words=words,
            counts=matrix,
            word_vectors=vocabulary_vectors,
            tokenizer=tokenizer,
            read_with={
                "min_count": int(min_count),
                "max_words": int(max_words),
                "drop_uncovered": bool(drop_uncovered),
            },
            thesaurus=thesaurus,
            content_marks=marks,
        )
        return data if vectors is None else data.with_vectors(vectors)

    @classmethod
    def from_vectors(
        cls, vectors: ArrayLike | None, entities: Sequence[str] | None = None
    ) -> "Data":
        """Builds the data from the entities' embeddings [N, F] alone, to teach facets from.

        There are no words, so nothing can be seeded or searched for. The facets that are not taught
        only divide the embeddings' principal components among them. A row of zeros means no
        embedding.
        """
        require_one_order(entities, vectors)
        table = checked_vectors(vectors)
        has_vector = table.any(axis=1, keepdims=True)
        data = cls.from_counts(has_vector, entities, [NO_TEXT], vectors=table)
        return dataclasses.replace(data, content_marks=vector_marks(table), call=None)

    # Copies that add or remove something

    def with_taught(self, taught: Mapping[str, Mapping[Any, Label]]) -> "Data":
        """Returns this data with labels to learn facets from. `fit(..., taught=)` calls it.

        Args:
            taught: For each facet's name, the class or classes of some entities, by their names.
                A label is read as a table's cell is, so None, NaN, "" and "N/A" mean no label.
        """
        entity_rows = NameIndex(self.entities, "entity")
        all_taught = dict(self.taught)
        for name, labels in taught.items():
            classes = classes_by_row(name, labels, entity_rows)
            all_taught[self.facet_for(name)] = classes
        return dataclasses.replace(self, taught=all_taught)

    def with_given(self, given: Mapping[str, Mapping[Any, Any]]) -> "Data":
        """Returns this data with columns that become facets. `fit(..., given=)` calls it.

        A column holds numbers or dates if most of its cells do, and otherwise classes. Its numbers
        may share one unit or currency, as in "12 kg" or "$1,500", and a date must start with the
        year. An entity with no value has zeros in that facet.
        """
        all_given = dict(self.given)
        all_given.update(columns_by_row(given, self.entities))
        return dataclasses.replace(self, given=all_given)

    def with_vectors(self, vectors: ArrayLike) -> "Data":
        """Returns this data with the entities' own embeddings, [N, F]."""
        return dataclasses.replace(self, vectors=checked_vectors(vectors, len(self.entities)))

    def with_contexts(self, texts: Iterable[Text]) -> "Data":
        """Returns this data with word vectors from the order of the words in `texts`.

        They show which words these texts use alike, and so let a facet take values that no seed
        names. `from_texts` calls this method.
        """
        sample: list[Text] = []
        for _ in sample_while_reading(texts, sample):
            pass
        word_order = word_order_vectors(sample, self.words, self.tokenizer)
        return dataclasses.replace(self, contexts=word_order)

    def with_start(self, model: Model) -> "Data":
        """Returns this data with a model for a warm start. `fit(..., start=)` calls it."""
        require(isinstance(model, Model), "start must be a model of facets, from facets.load.")
        fold_in = warm_start_of(model).fold_in
        require(
            fold_in.has_one_space,
            "start was trained by the paper's method, which does not support warm starts.",
        )
        try:
            data = self._counted_like(model)
        except NoWordCovered as error:  # The vectors that the model passed on cover no word.
            raise InputError(_NO_SHARED_WORD) from error
        require(_finds_the_same_words(data.tokenizer, model.tokenizer), _OTHER_READING)
        require(not set(data.words).isdisjoint(model.words), _NO_SHARED_WORD)
        require(
            self.features.shape[1] == fold_in.vector_size,
            f"start was trained with embeddings of {fold_in.vector_size} numbers, and this data "
            f"has {self.features.shape[1]}. Give both the same kind of embeddings as vectors=, or "
            "give neither any.",
        )
        origins = origins_of(model)
        taught = {origins.facet_for(name): labels for name, labels in self.taught.items()}
        return dataclasses.replace(data, start=model, taught=taught)

    def _counted_like(self, model: Model) -> "Data":
        """Returns this data counted again, with the model's settings where the caller gave none."""
        if self.call is None:
            return self

        arguments = [*self.call.args, *self.call.keywords.values()]
        if any(isinstance(argument, Iterator) for argument in arguments):
            # An iterator can't be read again, so the data must already agree with the model.
            require(
                self.tokenizer.first_words == model.tokenizer.first_words
                and self.tokenizer.phrases == model.tokenizer.phrases
                and not any(model.tokenizer.is_stop_word(word) for word in self.words),
                _OTHER_READING,
            )
            return self

        settings = {}
        for name, value in model.provenance.read_with.items():
            if name in self.read_with and self.read_with[name] != value:
                settings[name] = value
        thesaurus = warm_start_of(model).thesaurus
        if thesaurus is not None:
            settings["word_vectors"] = thesaurus.word_vectors(model.words)
        caller_chose_all = all(name in self.call.keywords for name in settings)
        if caller_chose_all and self.tokenizer == model.tokenizer:
            return self

        settings.update(tokenizer=model.tokenizer, stop_words=model.tokenizer.stop_words)
        settings.update(self.call.keywords)
        return dataclasses.replace(
            self.call(**settings),
            taught=self.taught,
            given=self.given,
            places=self.places,
            vectors=self.vectors,
        )

    def words_alone(self) -> "Data":
        """Returns this data without the parts that only the default method can use."""
        return dataclasses.replace(self, taught={}, given={}, vectors=None, start=None)

    # The words

    @property
    def has_words(self) -> bool:
        """Whether the entities have texts or counts, as opposed to vectors alone."""
        return self.words != (NO_TEXT,)

    @property
    def coverage(self) -> float:
        """The share of the words that have a pre-trained vector."""
        return float(self.word_vectors.any(axis=1).mean())

    @property
    def described(self) -> np.ndarray:
        """[N]: whether each entity has a word or a vector."""
        has_word = np.diff(self.counts.indptr) > 0
        return has_word | self.features.any(axis=1)

    def cells(self) -> "Cells":
        """Returns the non-zero counts, row by row, as `glove_loss` and `expert_loss` take them.

        >>> cells = Data.from_counts([[2, 0], [1, 3]]).cells()
        >>> cells.entities.tolist(), cells.words.tolist(), cells.counts.tolist()
        ([0, 1, 1], [0, 0, 1], [2.0, 1.0, 3.0])
        """
        from facets.moe_glove import Cells  # It loads JAX, which counting words does not need.

        matrix = self.counts.tocoo()
        return Cells(entities=matrix.row, words=matrix.col, counts=matrix.data)

    # The entities' own embeddings

    @functools.cached_property
    def features(self) -> np.ndarray:
        """[N, F]: the embeddings as unit directions from their centre. F is 0 if there are none."""
        if self.vectors is None:
            return np.zeros((len(self.entities), 0), np.float32)
        return features_of(self.vectors, self.feature_centre)

    @property
    def feature_centre(self) -> np.ndarray:
        """[F]: the mean direction of `vectors`. A warm start keeps the earlier model's centre."""
        assert self.vectors is not None
        if self.start is not None:
            earlier_centre = warm_start_of(self.start).fold_in.feature_centre
            assert earlier_centre is not None
            return earlier_centre
        vector_count = self.vectors.any(axis=1).sum()
        # Counting one vector more keeps identical vectors from vanishing when they are centred.
        return unit_rows(self.vectors).sum(axis=0) / np.float32(vector_count + 1)

    def feature_axes(self, most: int) -> np.ndarray:
        """Returns [F, up to `most`]: the leading principal axes of `features`."""
        return self._all_feature_axes[:, :most]

    @functools.cached_property
    def _all_feature_axes(self) -> np.ndarray:
        _, ascending_axes = np.linalg.eigh(self.features.T @ self.features)
        return ascending_axes[:, ::-1]

    # Taught and given facets

    def facet_for(self, column: str) -> str:
        """Returns the name of the facet that a column teaches or gives, which `start` may alter."""
        if self.start is None:
            return column
        return origins_of(self.start).facet_for(column)

    @functools.cached_property
    def given_values(self) -> dict[str, Values]:
        """Each given facet's numbers or classes. A column of `start` is read as it was there."""
        earlier_columns = {} if self.start is None else origins_of(self.start).given
        places = places_of(self.entities, self.places)
        values = {}
        for column, cells in self.given.items():
            facet = self.facet_for(column)
            values[facet] = read_column(column, cells, places, like=earlier_columns.get(facet))
        return values

    @property
    def teachers(self) -> tuple[int, ...]:
        """The marks (hashes) of the entities whose labels teach this fit, or taught `start`."""
        labelled_rows: set[int] = set()
        for labels in self.taught.values():
            labelled_rows.update(labels)
        rows = sorted(labelled_rows)
        if self._is_only_numbered and self.content_marks is not None:
            marks = self.content_marks[rows]
        else:
            marks = name_marks([self.entities[row] for row in rows])
        return tuple(sorted({*self._earlier_teachers, *marks.tolist()}))

    @property
    def taught_before(self) -> np.ndarray:
        """[N]: whether each entity's labels taught `start`, or any model before `start`."""
        if not self._earlier_teachers:
            return np.zeros(len(self.entities), bool)
        has_taught = np.isin(name_marks(self.entities), self._earlier_teachers)
        if self.content_marks is not None:
            has_taught |= np.isin(self.content_marks, self._earlier_teachers)
        return has_taught

    @property
    def _earlier_teachers(self) -> tuple[int, ...]:
        return () if self.start is None else self.start.provenance.teachers

    @property
    def _is_only_numbered(self) -> bool:
        """Whether the entities' names are only their row numbers, from 0 or from 1."""
        if self.read_with.get("name_column") == "":
            return True
        numbers = tuple(str(number) for number in range(len(self.entities) + 1))
        return self.entities in (numbers[:-1], numbers[1:])


# Tokenisers


def _with_language(tokenizer: Tokenizer, language: str) -> Tokenizer:
    """Returns the tokeniser with `language`, or with its own language if `language` is empty."""
    return dataclasses.replace(tokenizer, language=language or tokenizer.language)


def _default_stop_words(tokenizer: Tokenizer) -> str | tuple[()]:
    """Returns the name of the language's stop list, unless the tokeniser has its own stop words."""
    language = tokenizer.language or "english"
    if tokenizer.stop_words or language not in stop_list_names():
        return ()
    return language


def _finds_the_same_words(first: Tokenizer, second: Tokenizer) -> bool:
    """Returns whether two tokenisers agree well enough for their vocabularies to be matched."""
    first_splits_at_spaces = first.name == "whitespace"
    second_splits_at_spaces = second.name == "whitespace"
    return first_splits_at_spaces == second_splits_at_spaces and first.language == second.language


# The vocabulary and its pre-trained vectors


def _commonest_columns(frequency: np.ndarray, is_usable: np.ndarray, limit: int) -> np.ndarray:
    """Returns the `limit` commonest usable columns, in their original order. 0 sets no limit."""
    by_frequency = np.argsort(-frequency, kind="stable")
    columns = by_frequency[is_usable[by_frequency]]
    if limit > 0:
        columns = columns[:limit]
    return np.sort(columns)


def _checked_word_vectors(word_vectors: WordVectors | None) -> tuple[list[str], np.ndarray]:
    """Returns the pre-trained words and their float32 vectors. Both are empty for None."""
    if word_vectors is None:
        return [], np.zeros((0, 0), np.float32)
    message = "word_vectors must be a list of words and a matrix with one finite row for each."
    require(isinstance(word_vectors, tuple | list) and len(word_vectors) == 2, message)
    words, vectors = word_vectors
    table = np.asarray(vectors, np.float32)
    require(table.ndim == 2 and len(table) > 0, message)
    require(len(table) == len(words) and np.isfinite(table).all(), message)
    return [str(word) for word in names_in_order(words, len(table), "words", "rows")], table


def _look_up_vectors(
    words: Sequence[str], pretrained_words: Sequence[str], pretrained_vectors: np.ndarray
) -> np.ndarray:
    """Returns [V, P]: each word's pre-trained vector, or zeros if it has none.

    As when a file of vectors is read, "Paris" serves for "paris" unless "paris" has its own vector.
    """
    if not pretrained_words:
        return np.zeros((len(words), 0), np.float32)
    row_by_word = {word: row for row, word in enumerate(pretrained_words)}
    for row, word in enumerate(pretrained_words):
        is_normalized = word.isascii() and word.islower()
        if not is_normalized:
            row_by_word.setdefault(lower_and_compose(word), row)
    rows = np.array([row_by_word.get(word, -1) for word in words])
    has_vector = rows >= 0
    return to_safe_float32(pretrained_vectors[rows]) * has_vector[:, None]
