"""A trained model and its queries. In NumPy, so that it loads and answers at once."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import wrapt

from embedcore import archive
from embedcore.arrays import top_k, unit_rows
from embedcore.cells import NameIndex, Place, name_key
from embedcore.errors import UnknownNameError, require, require_at_least
from embedcore.io import Entities
from embedcore.io.tables import column_key
from embedcore.tokenizer import Tokenizer
from facets import storage
from facets.data import Provenance, checked_entities, columns_by_row, places_of, require_one_order
from facets.labels import check_facet_name, chosen_rows
from facets.query import fold_in
from facets.query.explain import KeyWords, top_columns
from facets.query.fold_in import FoldIn, Texts
from facets.query.given_columns import Column
from facets.query.similarity import (
    Neighbours,
    Ranking,
    Scorer,
    Weights,
    directions,
    induction_query,
    nearest_rows,
)
from facets.query.thesaurus import Thesaurus

WEAK_SUPPORT = 0.35  # A facet with less `support` is called weak.
_SILENT = 0.25  # The most that a facet scores for an entity that says nothing of it.

Facet = int | str
Facets = Facet | Mapping[Facet, float] | None  # One facet, weights for several, or the full space.


class Likeness(NamedTuple):
    """How two entities compare in one facet. Each list has its weightiest word first."""

    similarity: float  # Their cosine, scaled down if either says nothing of the facet.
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
    _encoder: FoldIn
    tokenizer: Tokenizer = Tokenizer()
    seeds: tuple[tuple[str, ...], ...] = ()  # For each facet, the user's seeds that were known.
    converged: bool | None = None  # Whether EM had settled; None if that was not measured.
    provenance: Provenance = Provenance()
    edits: tuple[str, ...] = ()  # What `add`, `remove` and `rename` have changed since training.
    # Older models lack these.
    _key_words: KeyWords | None = None
    _claims: Any = None  # [learned facets, V]: from 0 to 1, how surely a word speaks of a facet
    _presence: Any = None  # [N, learned facets]: the same for the entities
    _given: tuple[Column, ...] = ()  # Of the last facets.
    _anchors: Any = None  # [learned facets, V, d + 1], for a fit that starts from this model
    _named: int = 0  # How many facets, from the first, were seeded or taught.
    _thesaurus: Thesaurus | None = None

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

    def support(self) -> dict[str, float]:
        """For each facet, the share of the entities whose own words speak of it.

        Such a word is near the facet's seeds, and its entities agree there. Under about a third,
        the texts say too little for the facet to mean much. For a given facet it is the share that
        have a value.
        """
        require(self._presence is not None, "This model of 0.1 has no support. Train it again.")
        return dict(zip(self.facet_names, np.mean(self._says == 1, axis=0).tolist(), strict=True))

    def most_similar(
        self, entity: Any, facet: Facets = None, topn: int = 10, *, among: Any = None
    ) -> Ranking:
        """The nearest entities by cosine, in one facet, in several, or in the full space.

        Args:
            entity: A name; a list of names, which stands for their mean; or a vector, of the full
                space or of the one facet asked for.
            facet: A facet, or weights for several. {"colour": 1, "kind": -1} asks for the same
                colour and another kind. The score is the weighted sum of the cosines, in which a
                facet with a negative weight counts only where its cosine is positive. A facet of
                which the entity says nothing counts for as little as a quarter.
            among: The names of the entities that may be returned, or a mask over `entities`.
        """
        query, says, rows = fold_in.query(self, entity, facet)
        return self._best_entities(self._scores(query, facet, says), topn, rows, among)

    def neighbours(self, facet: Facets = None, topn: int = 10, *, among: Any = None) -> Neighbours:
        """`most_similar` for every entity at once, in bounded memory."""
        require_at_least(1, topn=topn)
        candidates = np.flatnonzero(self._allowed(among))
        trust = self._trust(self._says, facet)
        found = nearest_rows(self.vectors, self._weights(facet), trust, candidates, topn)
        return Neighbours(self.entities, *found)

    def search(
        self, text: str, facet: Facets = None, topn: int = 10, *, among: Any = None
    ) -> Ranking:
        """The entities nearest to a free text. The other arguments are `most_similar`'s.

        A word that the entities lack stands for their nearest words, by the gate's vectors.
        """
        rows = fold_in.embed(self, fold_in.query_counts(self, text))
        require(
            rows.vectors.any(), f"The model knows no word of {text[:80]!r}. Try commoner words."
        )
        says = self._with_given(rows.presence, rows.vectors)[0]
        return self._best_entities(self._scores(rows.vectors[0], facet, says), topn, among=among)

    def index_vectors(self) -> np.ndarray:
        """[N, D]: the rows for an inner-product index. Each facet has length 1, or is zero."""
        return directions(self.vectors, self._weights(dict.fromkeys(self.facet_names, 1)))

    def query_vector(self, entity: Any, facet: Facets = None) -> np.ndarray:
        """[D]: its products with `index_vectors` are the scores of `most_similar`.

        But a negative weight also rewards a negative cosine, and with no `facet` the product is
        the mean of the facets' cosines.
        """
        (query, says, _), count = fold_in.query(self, entity, facet), len(self.facet_names)
        weights: Any = dict.fromkeys(self.facet_names, 1 / count) if facet is None else facet
        vector, trust = np.zeros_like(query), self._trust(says[None], weights)[0]
        for (columns, weight), own in zip(self._weights(weights), trust, strict=True):
            vector[columns] += weight * own * unit_rows(query[columns])
        return vector

    def explain(self, first: str, second: str, topn: int = 5) -> dict[str, Likeness]:
        """Why two entities are alike or not: for each facet, their cosine and the words behind it.

        The words are among the facet's 256 top words. A model of format 1 gives none.
        """
        rows, likenesses = [self._described_row(name) for name in (first, second)], {}
        for facet, name in enumerate(self.facet_names):
            one, other = (self._words_of(row, facet) for row in rows)
            trust = self._trust(self._says[rows], facet).min()
            similarity = float(trust * np.dot(*unit_rows(self.facet(facet)[rows])))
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

    def transform(
        self, texts: Texts | None, *, vectors: Any = None, given: Any = None
    ) -> np.ndarray:
        """[rows, D] for new entities, from their texts or counts with a column for each of `words`.

        A training entity gets its own vectors again; after Adagrad, the optimum of its loss.

        Args:
            texts: None if the model was trained on vectors alone.
            vectors: Their own embeddings [rows, F], if the model was trained with those.
            given: For each given facet, a list of their values. Without it, that facet is zero.
        """
        counts, vectors = fold_in.inputs(self, texts, vectors)
        places = [Place(f"Row {row}") for row in range(counts.shape[0])] if given else []
        values = fold_in.given_values(self, given or {}, places)
        return fold_in.embed(self, counts, vectors, values).vectors

    def read(self, path: archive.PathLike, **changes: Any) -> Entities:
        """The entities at `path`, read as the model's own were, but for any `changes`."""
        return fold_in.read(self, path, changes)

    def add(
        self,
        texts: Texts | None,
        names: Iterable[str] | None = None,
        *,
        replace: bool = False,
        vectors: Any = None,
        given: Mapping[str, Mapping[Any, Any]] | None = None,
    ) -> "Model":
        """A new model with more entities, embedded by `transform`. Nothing is retrained.

        Args:
            texts: As for `transform`, or what `read` gives.
            names: By default they are numbered on from the highest number that the model has had.
            replace: An entity whose name is taken takes the other's row. It needs a known word.
            vectors: As for `transform`.
            given: As for `fit`. An entity that is replaced keeps the values that are left out.
        """
        return add(self, texts, names, replace, vectors, given or {})

    def remove(self, names: Iterable[str]) -> "Model":
        """A new model without these entities. The others keep their vectors."""
        return remove(self, names)

    def rename(self, names: Mapping[Facet, str]) -> "Model":
        """A new model in which some facets have other names, as in {0: "kind"}."""
        return rename(self, names)

    def top_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """The words that a facet is about, the weightiest first, with their gate probabilities."""
        gate = self.gate[self.facet_index(facet)]
        best = top_columns(gate, self._salience, topn)
        return [(self.words[word], float(gate[word])) for word in best]

    def best_modelled_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """The words whose use a facet predicts best, with their `errors`."""
        index = self.facet_index(facet)
        scores = -self.errors[index]
        if self._encoder.is_shared:  # Every facet fits some words well, so the gate counts too.
            scores = self.gate[index] * (1 + scores)
        return [(self.words[word], float(self.errors[index, word])) for word in top_k(scores, topn)]

    def rank_by_word(self, word: str, facet: Facet | None = None, topn: int = 10) -> Ranking:
        """The entities furthest along a word's direction (e·w), by default in its own facet."""
        spelt = word if word in self._word_rows else self.tokenizer.normalize(str(word))
        index = self._stem_rows.get(self.tokenizer.stem(spelt))
        index = self._word_rows[spelt] if index is None else index
        columns = self._columns(int(self.gate[:, index].argmax()) if facet is None else facet)
        scores = self.vectors[:, columns] @ self.word_vectors[index, columns]
        return self._best_entities(scores, topn)

    def save(self, path: archive.PathLike) -> None:
        """Writes the model atomically, with no pickle. `load` reads it."""
        storage.write(path, self)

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

    @functools.cached_property
    def _stem_rows(self) -> dict[str, int]:
        return {self.tokenizer.stem(word): row for row, word in enumerate(self.words)}

    @functools.cached_property
    def _says(self) -> np.ndarray:
        """[N, K]: from 0 to 1, how surely each entity speaks of each facet."""
        return self._with_given(self._presence, self.vectors)

    @property
    def _sizes(self) -> tuple[int, int]:
        """The learned facets' number, and their dimensions together."""
        return len(self.facet_names) - len(self._given), len(self._encoder.entity_map)

    @property
    def _given_by_name(self) -> dict[str, Column]:
        return dict(zip(self.facet_names[self._sizes[0] :], self._given, strict=True))

    @property
    def _given_columns(self) -> dict[str, str]:
        """For each given facet, the column that its values come from."""
        columns = dict(zip(self.facet_names, self.provenance.columns, strict=False))
        return {name: columns.get(name) or name for name in self._given_by_name}

    def _facet_for(self, column: str) -> str:
        """Today's name of the facet that a column taught or gave. Any other name stays."""
        if column not in self.facet_names:
            for name, source in zip(self.facet_names, self.provenance.columns, strict=False):
                if source and column_key(source) == column_key(column):
                    return name
        return column

    def _column_of(self, word: str) -> int | None:
        """The place in `words` of a token, which a user's own list may have in another case."""
        tokenizer = self.tokenizer
        if tokenizer.is_stop(word):
            return None
        spelt = word if word in self._word_rows else tokenizer.normalize(word)
        return self._stem_rows.get(tokenizer.stem(spelt))

    @property
    def _vector_size(self) -> int:
        centre = self._encoder.feature_centre
        return 0 if centre is None else len(centre)

    def _with_given(self, presence: Any, vectors: np.ndarray) -> np.ndarray:
        says = vectors.reshape(len(vectors), len(self.facet_names), -1).any(axis=2).astype("f")
        if presence is not None:
            says[:, : presence.shape[1]] = presence
        return says

    def _trust(self, says: np.ndarray, facet: Facets) -> np.ndarray:
        """[queries, weights]: what each query's positive weights are multiplied by."""
        if facet is None:
            return np.ones((len(says), 1), np.float32)
        weights = facet if isinstance(facet, Mapping) else {facet: 1}
        trust = _SILENT + (1 - _SILENT) * says[:, list(map(self.facet_index, weights))]
        return np.where(np.array([*weights.values()]) > 0, trust, 1).astype(np.float32)

    def _described_row(self, entity: str) -> int:
        row = self._entity_rows[entity]
        require(self.vectors[row].any(), f"{entity!r} has no known word, so it has no neighbours.")
        return row

    def _columns(self, facet: Facet | None) -> slice:
        if facet is None:
            return slice(None)
        size, index = self.vectors.shape[1] // len(self.facet_names), self.facet_index(facet)
        return slice(index * size, (index + 1) * size)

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

    def _scores(self, query: np.ndarray, facet: Facets, says: Any = None) -> np.ndarray:
        weights = self._weights(facet)
        trust = self._trust((np.ones(len(self.facet_names)) if says is None else says)[None], facet)
        if isinstance(facet, Mapping):
            return Scorer(self.vectors, weights)(query[None], trust)[0]
        # With the lengths kept, a plain query reads the vectors only once.
        columns, squares = self._columns(facet), self._squared_lengths
        squares = squares.sum(axis=0) if facet is None else squares[self.facet_index(facet)]
        products = self.vectors[:, columns] @ (trust[0] * unit_rows(query[columns]))
        return products / np.sqrt(np.maximum(squares, 1e-30))

    def _allowed(self, among: Any) -> np.ndarray:
        """[N]: whether a query may return each entity."""
        described = self._squared_lengths.sum(axis=0) > 0
        return described if among is None else described & chosen_rows(among, self._entity_rows)

    def _best_entities(
        self, scores: np.ndarray, topn: int, without: Sequence[int] = (), among: Any = None
    ) -> Ranking:
        scores = np.where(self._allowed(among), scores, -np.inf)
        scores[list(without)] = -np.inf
        return _ranking(self.entities, scores, topn)

    def _words_of(self, row: int, facet: int) -> list[str]:
        """An entity's words in a facet, the weightiest first."""
        if self._key_words is None:
            return []
        words = self._key_words.words(row)
        words = words[self.gate[:, words].argmax(axis=0) == facet]
        return [self.words[word] for word in words[np.argsort(-self._salience[words])]]


# A model is asked without JAX, which is slow to import. It must be a pytree whenever JAX comes.
wrapt.register_post_import_hook(lambda _: storage.register_pytrees(Model), "jax")


def load(path: archive.PathLike) -> Model:
    """Reads a model that `Model.save` wrote, in this release or an earlier one."""
    return Model(**storage.read(path))


def _ranking(names: Sequence[str], scores: np.ndarray, topn: int) -> Ranking:
    return [(names[index], float(scores[index])) for index in top_k(scores, topn)]


# MERGED from facets/editing.py
# Changes to a trained model's entities and names. Each gives a new Model.


def add(
    model: Any,
    texts: fold_in.Texts | None,
    names: Iterable[str] | None,
    replace: bool,
    vectors: Any,
    given: Mapping[str, Mapping[Any, Any]],
) -> Any:
    require(not isinstance(names, str), "Give a list of names, not one string.")
    require_one_order(texts, names, vectors)
    counts, vectors = fold_in.inputs(model, texts, vectors)
    require(
        vectors is not None or not model._vector_size,
        "This model was trained with the entities' own vectors. Give them, or zeros for none.",
    )
    added = _names_of(model, texts, names, counts.shape[0], replace)
    # The rows of those that are replaced: among the new entities, and in the model.
    replaced = {
        row: model._entity_rows[n] for row, n in enumerate(added) if n in model._entity_rows
    }
    taken = [added[row] for row in replaced]
    require(
        replace or not taken,
        f"The model already has {len(taken):,} of the names, such as {taken[:1]}. "
        "Add only new entities, or ask to replace them.",
    )
    places = places_of(added, {})
    if isinstance(texts, Entities):
        places = places_of(texts.names, texts.label_places)
    values = fold_in.given_values(
        model, _cells_in(texts, model) | columns_by_row(given, added), places
    )
    new = fold_in.embed(model, counts, vectors, values)
    for row, old_row in replaced.items():
        require(
            new.vectors[row].any() or not model.vectors[old_row].any(),
            f"{places[row]}: the new text of {added[row]!r} has no word that the model knows, so "
            "the entity would lose its vector. Give its whole text, or remove the entity.",
        )
        for facet in model._given_by_name:
            columns = model._columns(facet)
            if not new.vectors[row, columns].any():
                new.vectors[row, columns] = model.vectors[old_row, columns]

    words = model._key_words
    if words is not None:
        words = words._replace(
            bits=np.vstack([words.bits, KeyWords.of(counts, words.columns).bits])
        )
    changed = tuple(dict.fromkeys([*model.provenance.changed, *added]))
    longer = dataclasses.replace(
        model,
        entities=model.entities + added,
        vectors=np.vstack([model.vectors, new.vectors]),
        provenance=dataclasses.replace(model.provenance, changed=changed),
        _presence=None if new.presence is None else np.vstack([model._presence, new.presence]),
        _key_words=words,
        _given=tuple(new.given.values()),
    )
    size = len(model.entities)
    rows = dict(model._entity_rows) | {name: size + row for row, name in enumerate(added)}
    fresh = [name for name in added if name not in model._entity_rows]
    return with_rows(longer, list(rows.values()), _edit(fresh, "added") + _edit(taken, "replaced"))


def _names_of(model: Any, texts: Any, names: Any, count: int, replace: bool) -> tuple[str, ...]:
    """Those of the new entities. One that the model has is spelt as it is there."""
    is_read = isinstance(texts, Entities)
    if names is None and is_read and texts.read_with.get("name_column") != "":
        names = texts.names
    elif names is None:
        require(not replace, "To replace entities, give their names.")
        numbers = map(int, texts.names) if is_read else range(1, count + 1)
        last = _last_number(model)
        names = [last + number for number in numbers]
    names = checked_entities(names, count, "texts")
    rows = map(model._entity_rows.find, names)
    spelt = [
        name if row is None else model.entities[row] for name, row in zip(names, rows, strict=True)
    ]
    require(len(set(spelt)) == count, "Two of the names are ways to write one entity's. Keep one.")
    return tuple(spelt)


def _last_number(model: Any) -> int:
    numbers = (int(key) for key in map(name_key, model.entities) if key.isdecimal())
    return max([model.provenance.last_number, *numbers])


def remove(model: Any, names: Iterable[str]) -> Any:
    require(not isinstance(names, str), "Give a list of names, not one string.")
    gone = {model.entities[model._entity_rows[name]] for name in names}
    require(len(gone) < len(model.entities), "That would remove every entity.")
    if not gone:
        return model
    # Not even the record of the edits keeps a removed name.
    endings = tuple(f", such as {name!r}" for name in gone)
    edits = [own.split(", such")[0] if own.endswith(endings) else own for own in model.edits]
    provenance = dataclasses.replace(
        model.provenance,
        changed=tuple(name for name in model.provenance.changed if name not in gone),
        last_number=_last_number(model),
    )
    smaller = with_rows(model, [row for row, n in enumerate(model.entities) if n not in gone])
    return dataclasses.replace(
        smaller, edits=(*edits, f"{len(gone):,} removed"), provenance=provenance
    )


def rename(model: Any, names: Mapping[Any, str]) -> Any:
    renamed = list(model.facet_names)
    for facet, name in names.items():
        check_facet_name(name)
        renamed[model.facet_index(facet)] = name
    require(len(set(renamed)) == len(renamed), f"Two facets would share a name: {renamed}.")
    pairs = zip(model.facet_names, renamed, strict=True)
    edits = (*model.edits, *(f"{old!r} renamed {new!r}" for old, new in pairs if old != new))
    return dataclasses.replace(model, facet_names=tuple(renamed), edits=edits)


def with_rows(model: Any, rows: Sequence[int], edits: Sequence[str] = ()) -> Any:
    words = model._key_words
    return dataclasses.replace(
        model,
        entities=tuple(model.entities[row] for row in rows),
        vectors=model.vectors[rows],
        _presence=None if model._presence is None else model._presence[rows],
        _key_words=words and words._replace(bits=words.bits[rows]),
        edits=(*model.edits, *edits),
    )


def _cells_in(texts: Any, model: Any) -> dict[str, list[Any]]:
    """The columns of a table that are the model's given facets."""
    labels = {column_key(key): own for key, own in getattr(texts, "labels", {}).items()}
    return {
        facet: labels[column_key(column)]
        for facet, column in model._given_columns.items()
        if column_key(column) in labels
    }


def _edit(names: Sequence[str], verb: str) -> list[str]:
    return [f"{len(names):,} {verb}, such as {name!r}" for name in names[:1]]
