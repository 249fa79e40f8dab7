"""A trained model and its queries. In NumPy, so that it loads and answers at once."""

import dataclasses
import functools
import math
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from embedcore import archive
from embedcore.errors import InputError, UnknownNameError, require, require_at_least
from embedcore.io import Entities, read_entities
from embedcore.io.described import Naming
from embedcore.names import NameIndex
from embedcore.search import top_k, unit_rows
from embedcore.text import Text, Tokenizer
from facets.data import checked_counts, checked_names, count_words, is_matrix, require_one_order
from facets.encoder import Encoder
from facets.induction import induction_query
from facets.labels import by_name, check_facet_name
from facets.mentions import Mentions
from facets.similarity import Neighbours, Ranking, Scorer, Weights, nearest_rows

FORMAT_VERSION = 3

Facet = int | str
Facets = Facet | Mapping[Facet, float] | None  # One facet, weights for several, or the full space.
Texts: TypeAlias = Iterable[Text] | Entities | sparse.sparray | np.ndarray


class Likeness(NamedTuple):
    """How two entities compare in one facet. Each list has its weightiest word first."""

    similarity: float  # Their cosine.
    words: list[str]  # The facet's words that both have.
    only_first: list[str]
    only_second: list[str]


class Induction(NamedTuple):
    """The answer of `Model.induce`. Each list has its best first."""

    matches: Ranking  # The other entities.
    facets: Ranking  # Every facet's name, with its share of the decision. The shares sum to 1.
    words: Ranking  # The words that describe what the examples have in common.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """K small vector spaces over N entities. Get one from `fit` or `load`.

    Wherever a method takes a facet, it takes its index or its name. An entity with no known word
    has a vector of zeros, and no query returns it. A model is a pytree of its arrays.
    """

    entities: tuple[str, ...]
    words: tuple[str, ...]
    facet_names: tuple[str, ...]
    vectors: np.ndarray  # [N, total_dim]: the facets side by side
    word_vectors: np.ndarray  # [V, total_dim]: likewise
    gate: np.ndarray  # [K, V]: each word's probability of belonging to each facet
    errors: np.ndarray  # [K, V]: ε; by default as a share of the word's squared targets
    _salience: np.ndarray  # [V]: breaks the ties between words of which the gate is sure
    _encoder: Encoder
    tokenizer: Tokenizer = Tokenizer()
    seeds: tuple[tuple[str, ...], ...] = ()  # For each facet, the user's seeds that were known.
    converged: bool | None = None  # Whether EM had settled; None if that was not measured.
    _mentions: Mentions | None = None
    naming: Naming = Naming()
    edits: tuple[str, ...] = ()  # What `add` and `rename` have changed since training.

    def __post_init__(self) -> None:
        if "jax" in sys.modules:  # Only then can a model meet jit.
            _register_pytrees()

    def __repr__(self) -> str:
        return (
            f"<facets.Model: {len(self.entities):,} entities, {len(self.words):,} words, "
            f"{len(self.facet_names)} facets in {self.vectors.shape[1]} dimensions>"
        )

    def facet(self, facet: Facet) -> np.ndarray:
        """The entities' vectors in one facet: [N, d]."""
        return self.vectors[:, self._columns(facet)]

    def facet_index(self, facet: Facet) -> int:
        """The index of a facet given by its name, or as 2, "2" or "facet 2"."""
        if facet in self.facet_names:
            return self.facet_names.index(facet)
        digits = str(facet).removeprefix("facet ")
        if digits.isdecimal() and int(digits) < len(self.facet_names):
            return int(digits)
        known = ", ".join(f"{index} ({name})" for index, name in enumerate(self.facet_names))
        raise UnknownNameError(f"Unknown facet {facet!r}. The facets are {known}.")

    def most_similar(
        self, entity: Any, facet: Facets = None, topn: int = 10, *, among: Any = None
    ) -> Ranking:
        """The nearest entities by cosine, in one facet, in several, or in the full space.

        Args:
            entity: A name; a list of names, which stands for their mean; or a vector, of the full
                space or of the one facet asked for.
            facet: A facet, or weights for several. {"colour": 1, "kind": -1} asks for the same
                colour and another kind. The score is the weighted sum of the cosines, in which a
                facet with a negative weight counts only where its cosine is positive.
            among: The names of the entities that may be returned, or a mask over `entities`.
        """
        query, rows = self._query(entity, facet)
        return self._best_entities(self._scores(query, facet), topn, rows, among)

    def neighbours(self, facet: Facets = None, topn: int = 10, *, among: Any = None) -> Neighbours:
        """`most_similar` for every entity at once, in bounded memory."""
        require_at_least(1, topn=topn)
        candidates = np.flatnonzero(self._allowed(among))
        found = nearest_rows(self.vectors, self._weights(facet), candidates, topn)
        return Neighbours(self.entities, *found)

    def search(
        self, text: str, facet: Facets = None, topn: int = 10, *, among: Any = None
    ) -> Ranking:
        """The entities nearest to a free text. The other arguments are `most_similar`'s."""
        query = self.transform([text])[0]
        require(query.any(), f"The model knows no word of {text[:80]!r}. Try commoner words.")
        return self.most_similar(query, facet, topn, among=among)

    def explain(self, first: str, second: str, topn: int = 5) -> dict[str, Likeness]:
        """Why two entities are alike or not: for each facet, their cosine and the words behind it.

        The words are among the facet's 256 top words. A model of version 0.1 did not keep who has
        them, so it gives only the cosines.
        """
        rows, likenesses = [self._described_row(name) for name in (first, second)], {}
        for facet, name in enumerate(self.facet_names):
            one, other = (self._words_of(row, facet) for row in rows)
            similarity = float(np.dot(*unit_rows(self.facet(facet)[rows])))
            likenesses[name] = Likeness(
                similarity,
                [word for word in one if word in other][:topn],
                [word for word in one if word not in other][:topn],
                [word for word in other if word not in one][:topn],
            )
        return likenesses

    def induce(self, examples: Sequence[str], topn: int = 10) -> Induction:
        """Finds the facets in which `examples` agree, and ranks the other entities by them."""
        require(not isinstance(examples, str) and len(examples), "Give a list of example entities.")
        rows = sorted({self._described_row(entity) for entity in examples})
        count = len(self.facet_names)
        query, shares = induction_query(unit_rows(self.vectors[rows]).reshape(len(rows), count, -1))
        by_facet = self.word_vectors.reshape(len(self.words), count, -1)
        evidence = np.einsum("vkd,kd,kv->v", by_facet, query, self.gate)
        return Induction(
            matches=self._best_entities(self._scores(query.ravel(), None), topn, without=rows),
            facets=_ranking(self.facet_names, shares, count),
            words=_ranking(self.words, evidence, 10),
        )

    def transform(self, texts: Texts) -> np.ndarray:
        """Embeds new entities, from their texts or from counts with a column for each of `words`.

        After an ALS fit, a training entity's text gives its own vectors. After Adagrad it gives
        the optimum that training was heading for.
        """
        return self._encoder.encode(self._counts(texts))

    def read(self, path: archive.PathLike, **changes: Any) -> Entities:
        """The entities at `path`, read as the model's own were, but for `changes` to `naming`."""
        how: Any = {name: getattr(self.tokenizer, name) for name in ("strip_markup", "first_words")}
        return read_entities(
            path, tokenizer=self.tokenizer, **how, **self.naming._asdict() | changes
        )

    def add(self, texts: Texts, names: Iterable[str] | None = None) -> "Model":
        """A new model with more entities, embedded by `transform`. Nothing is retrained.

        `texts` may be what `read` gives. Entities with no names are numbered on from the model's.
        """
        require(not isinstance(names, str), "Give a list of names, not one string.")
        require_one_order(texts, names)
        counts = self._counts(texts)
        if names is None and isinstance(texts, Entities) and texts.naming.name_column:
            names = texts.names
        elif names is None:
            last = max((int(name) for name in self.entities if name.isdecimal()), default=0)
            own = texts.names if isinstance(texts, Entities) else range(1, counts.shape[0] + 1)
            names = [str(last + int(number)) for number in own]
        added = checked_names(list(names), counts.shape[0], "entities", "texts")
        taken = [name for name in added if name in self._entity_rows]
        require(
            not taken,
            f"The model already has {len(taken):,} of the names, such as {taken[:1]}. "
            "Add only new entities.",
        )
        return dataclasses.replace(
            self,
            entities=self.entities + added,
            vectors=np.vstack([self.vectors, self._encoder.encode(counts)]),
            _mentions=self._mentions and self._mentions.extended(counts),
            edits=(*self.edits, *(f"{len(added):,} added, such as {each!r}" for each in added[:1])),
        )

    def rename(self, names: Mapping[Facet, str]) -> "Model":
        """A new model in which some facets have other names, as in {0: "kind"}."""
        renamed = list(self.facet_names)
        for facet, name in names.items():
            check_facet_name(name)
            renamed[self.facet_index(facet)] = name
        require(len(set(renamed)) == len(renamed), f"Two facets would share a name: {renamed}.")
        pairs = zip(self.facet_names, renamed, strict=True)
        edits = (*self.edits, *(f"{old!r} renamed {new!r}" for old, new in pairs if old != new))
        return dataclasses.replace(self, facet_names=tuple(renamed), edits=edits)

    def top_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """The words that a facet is about, with their gate probabilities.

        Thousands of words have a probability near 1, so ties are broken by word weight.
        """
        gate = self.gate[self.facet_index(facet)]
        best = top_k(gate**4 * self._salience, topn)
        return [(self.words[word], float(gate[word])) for word in best]

    def best_modelled_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """The words whose use a facet predicts best, with their `errors`."""
        index = self.facet_index(facet)
        scores = -self.errors[index]
        if self._encoder.is_shared:
            # Shared experts all fit some words well, so rank those that the gate gives to this one.
            scores = self.gate[index] * (1 + scores)
        return [(self.words[word], float(self.errors[index, word])) for word in top_k(scores, topn)]

    def rank_by_word(self, word: str, facet: Facet | None = None, topn: int = 10) -> Ranking:
        """The entities furthest along a word's direction (e·w), by default in its own facet."""
        word = str(word)
        index = self._word_rows[word if word in self._word_rows else self.tokenizer.normalize(word)]
        columns = self._columns(int(self.gate[:, index].argmax()) if facet is None else facet)
        scores = self.vectors[:, columns] @ self.word_vectors[index, columns]
        return self._best_entities(scores, topn)

    def save(self, path: archive.PathLike) -> None:
        """Writes the model atomically, with no pickle. `load` reads it."""
        parts = {name.lstrip("_"): value for name, value in _fields(self).items()}
        parts |= {f"encoder.{name}": value for name, value in _fields(parts.pop("encoder")).items()}
        parts["tokenizer"] = self.tokenizer.to_json()
        if mentions := parts.pop("mentions"):
            parts |= {f"mentions.{name}": array for name, array in mentions._asdict().items()}
        arrays = {name: part for name, part in parts.items() if hasattr(part, "shape")}
        header = {name: part for name, part in parts.items() if name not in arrays}
        with archive.saving(path):
            archive.write(path, "facets", FORMAT_VERSION, header, arrays)

    @functools.cached_property
    def _entity_rows(self) -> NameIndex:
        return NameIndex(self.entities, "entity", "Names are case-sensitive.")

    @functools.cached_property
    def _word_rows(self) -> NameIndex:
        return NameIndex(self.words, "word", "Stop words and those under min_count are left out.")

    @functools.cached_property
    def _squared_lengths(self) -> np.ndarray:
        blocks = self.vectors.reshape(len(self.entities), len(self.facet_names), -1)
        return np.einsum("nkd,nkd->kn", blocks, blocks)

    def _first(self, count: int) -> "Model":
        mentions = self._mentions and self._mentions._replace(bits=self._mentions.bits[:count])
        rows: Any = {"entities": self.entities[:count], "vectors": self.vectors[:count]}
        return dataclasses.replace(self, **rows, _mentions=mentions)

    def _described_row(self, entity: str) -> int:
        row = self._entity_rows[str(entity)]
        require(self.vectors[row].any(), f"{entity!r} has no known word, so it has no neighbours.")
        return row

    def _columns(self, facet: Facet | None) -> slice:
        if facet is None:
            return slice(None)
        size, index = self.vectors.shape[1] // len(self.facet_names), self.facet_index(facet)
        return slice(index * size, (index + 1) * size)

    def _counts(self, texts: Texts) -> sparse.csr_array:
        if isinstance(texts, Entities) and texts.counts is not None:
            own = texts.with_tokenizer(self.tokenizer)
            places = np.array([self._word_rows.get(word, -1) for word in own.words or ()])
            known = sparse.csr_array(own.counts)[:, places >= 0].tocoo()
            cells = known.data, (known.row, places[places >= 0][known.col])
            return checked_counts(sparse.csr_array(cells, (len(own.names), len(self.words))))
        texts = texts.texts or () if isinstance(texts, Entities) else texts
        if not is_matrix(texts):
            return count_words(texts, self.words, self.tokenizer)[0]
        counts, headings = checked_counts(texts), list(map(str, getattr(texts, "columns", ())))
        if sorted(headings) == sorted(self.words):  # A DataFrame may have them in any order.
            column = {heading: index for index, heading in enumerate(headings)}
            counts = checked_counts(counts[:, [column[word] for word in self.words]])
        require(
            counts.shape[1] == len(self.words),
            f"The counts have {counts.shape[1]} columns, for the model's {len(self.words)} words.",
        )
        return counts

    def _weights(self, facet: Facets) -> Weights:
        if not isinstance(facet, Mapping):
            return [(self._columns(facet), 1.0)]
        weights = list(facet.values())
        require(
            all(isinstance(each, numbers.Real) and math.isfinite(each) for each in weights)
            and any(weights),
            f"The facets' weights must be finite numbers, and not all 0: {dict(facet)}.",
        )
        return [(self._columns(name), float(weight)) for name, weight in facet.items()]

    def _query(self, given: Any, facet: Facets) -> tuple[np.ndarray, list[int]]:
        """The vector [D] that `given` stands for, and the rows that it names."""
        if isinstance(given, str) or not np.iterable(given):
            given = [given]
        listed = _as_array(given)
        require(listed.size, "Give an entity, a list of entities or a vector.")
        if listed.dtype.kind != "f":
            rows = [self._described_row(name) for name in listed.ravel().tolist()]
            return unit_rows(self.vectors[rows]).mean(axis=0), rows
        query = np.zeros(self.vectors.shape[1], np.float32)
        part = query
        if listed.size != len(query) and not isinstance(facet, Mapping):
            part = query[self._columns(facet)]
        require(
            listed.size == len(part) and np.isfinite(listed).all() and listed.any(),
            f"A query vector is {len(query)} finite numbers, or {self.facet(0).shape[1]} for one "
            f"facet, and not all 0. This has the shape {listed.shape}.",
        )
        part[:] = listed.ravel()
        return query, []

    def _scores(self, query: np.ndarray, facet: Facets) -> np.ndarray:
        if isinstance(facet, Mapping):
            return Scorer(self.vectors, self._weights(facet))(query[None])[0]
        # With the lengths kept, a plain query reads the vectors only once.
        columns, squares = self._columns(facet), self._squared_lengths
        squares = squares.sum(axis=0) if facet is None else squares[self.facet_index(facet)]
        products = self.vectors[:, columns] @ unit_rows(query[columns])
        return products / np.sqrt(np.maximum(squares, 1e-30))

    def _allowed(self, among: Any) -> np.ndarray:
        """[N]: whether a query may return each entity."""
        described = self._squared_lengths.sum(axis=0) > 0
        if among is None:
            return described
        require(not isinstance(among, str), "among is a list of names, not one string.")
        listed = _as_array(among.values() if isinstance(among, Mapping) else among)
        if listed.dtype == bool and hasattr(among, "items"):
            flags = by_name(among, self.entities, "among")
            listed = _as_array(name for name in flags if flags[name])
        elif isinstance(among, Mapping):
            listed = _as_array(among)
        if listed.dtype == bool:
            require(
                listed.shape == described.shape,
                f"among has {len(listed):,} flags, for {len(described):,} entities.",
            )
            return described & listed
        chosen = np.zeros_like(described)
        chosen[[self._entity_rows[str(name)] for name in listed.tolist()]] = True
        return described & chosen

    def _best_entities(
        self, scores: np.ndarray, topn: int, without: Sequence[int] = (), among: Any = None
    ) -> Ranking:
        scores = np.where(self._allowed(among), scores, -np.inf)
        scores[list(without)] = -np.inf
        return _ranking(self.entities, scores, topn)

    def _words_of(self, row: int, facet: int) -> list[str]:
        """An entity's words in a facet, the weightiest first."""
        if self._mentions is None:
            return []
        words = self._mentions.words(row)
        words = words[self.gate[:, words].argmax(axis=0) == facet]
        return [self.words[word] for word in words[np.argsort(-self._salience[words])]]


def load(path: archive.PathLike) -> Model:
    """Reads a model that `Model.save` wrote, in this release or an earlier one."""
    header, arrays = archive.read(path, "facets", FORMAT_VERSION)
    parts: dict[str, Any] = {"naming": Naming(), "edits": ()} | header | arrays
    if header["format_version"] == 1:
        parts |= dict.fromkeys(["encoder.expert_words", "encoder.blend", "tokenizer", "converged"])
        parts["seeds"] = ()
    try:
        names = [field.name for field in dataclasses.fields(Encoder)]
        parts["encoder"] = Encoder(*(parts[f"encoder.{name}"] for name in names))
        parts |= {
            name: tuple(parts[name]) for name in ("entities", "words", "facet_names", "edits")
        }
        name_column, text_columns, *rest = parts["naming"]
        parts["naming"] = Naming(name_column, tuple(text_columns), *rest)
        parts["tokenizer"] = Tokenizer.from_json(parts["tokenizer"])
        parts["seeds"] = tuple(map(tuple, parts["seeds"]))
        parts["mentions"] = None
        if "mentions.bits" in parts:
            parts["mentions"] = Mentions(parts["mentions.columns"], parts["mentions.bits"])
        return Model(*(parts[field.name.lstrip("_")] for field in dataclasses.fields(Model)))
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}. Copy or train it again.") from error


@functools.cache
def _register_pytrees() -> None:
    from jax.tree_util import register_dataclass

    names = [
        "entities",
        "words",
        "facet_names",
        "tokenizer",
        "seeds",
        "converged",
        "naming",
        "edits",
    ]
    settings = ["target", "biases", "zero_weight", "regularization", "normalize"]
    for cls, static in [(Model, names), (Encoder, settings)]:
        arrays = [field.name for field in dataclasses.fields(cls) if field.name not in static]
        register_dataclass(cls, arrays, static)


def _as_array(items: Any) -> np.ndarray:
    """Names stay objects, because NumPy would pad each to the longest."""
    if hasattr(items, "dtype"):
        return np.asarray(items)
    items = list(items)
    return np.array(items, object if any(isinstance(item, str) for item in items) else None)


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _ranking(names: Sequence[str], scores: np.ndarray, topn: int) -> Ranking:
    return [(names[index], float(scores[index])) for index in top_k(scores, topn)]
