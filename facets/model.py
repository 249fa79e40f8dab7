"""`Model` is a trained set of facets, with the queries that it answers and the edits that it takes.

Begin with `Model.most_similar`. The methods check their arguments, and leave the computing to
`facets.query`. All of it is NumPy, so a model loads and answers without waiting for JAX.

Only this file reads a model's private fields. The functions at the end give other files what they
need of them.
"""

import dataclasses
import functools
import inspect
import math
import numbers
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import wrapt
from numpy.typing import ArrayLike
from scipy import sparse

from embedcore.archive import PathLike
from embedcore.arrays import top_k, unit_rows
from embedcore.cells import CellLocation, NameIndex, name_key
from embedcore.errors import InputError, UnknownNameError, require, require_at_least
from embedcore.io import Entities, read_entities
from embedcore.tokenizer import Tokenizer
from facets import labels, storage
from facets.counts import checked_vectors
from facets.query import explain, similarity
from facets.query.explain import KeyWords, Likeness
from facets.query.fold_in import FoldIn
from facets.query.given_columns import Column, Origins, Values, append_given_facets
from facets.query.similarity import FacetWeight, Induction, Neighbours, Query, Ranking
from facets.query.vocabulary import Texts, Thesaurus, WordIndex
from facets.storage import Provenance

WEAK_SUPPORT = 0.35  # A facet with less `support` than this is called weak.
_INDUCED_WORDS = 10  # `induce` returns this many words.

Facet = int | str  # A facet's index or its name.
Facets = Facet | Mapping[Facet, float] | None  # One facet, weights for several, or the full space.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """K small vector spaces, the facets, over N entities. Get a model from `fit` or `load`.

    Wherever a method takes a facet, it takes the facet's index or its name. The facets are in the
    order seeded, taught, discovered, given. An entity with no known word has a vector of zeros, and
    no query returns it. A model is a JAX pytree of its arrays.

    Attributes:
        entities: The names of the N entities.
        words: The V words of the vocabulary.
        facet_names: The names of the K facets.
        vectors: [N, D]: each entity's K facets of d dimensions, side by side.
        word_vectors: [V, D]: the same for each word.
        gate: [K, V]: each word's probability of belonging to each facet.
        errors: [K, V]: ε, each facet's error in predicting each word. For the default method, it
            is a share of the word's squared targets.
        tokenizer: What splits new texts and queries into words.
        seeds: For each facet, those of the user's seeds that the vocabulary had.
        converged: Whether the last round of EM reassigned under 5% of the words, or None if that
            was not measured.
        provenance: What the model was trained with.
        edits: What `add`, `remove` and `rename` have changed since training.
    """

    entities: tuple[str, ...]
    words: tuple[str, ...]
    facet_names: tuple[str, ...]
    vectors: np.ndarray
    word_vectors: np.ndarray
    gate: np.ndarray
    errors: np.ndarray
    _salience: np.ndarray  # [V]: ranks the words of which the gate is equally sure.
    _fold_in: FoldIn
    tokenizer: Tokenizer = Tokenizer()
    seeds: tuple[tuple[str, ...], ...] = ()
    converged: bool | None = None
    provenance: Provenance = Provenance()
    edits: tuple[str, ...] = ()
    # A model of an early format lacks these. `facets.query.explain` defines the first three.
    _key_words: KeyWords | None = None
    _claims: np.ndarray | None = None  # [learned facets, V]
    _presence: np.ndarray | None = None  # [N, learned facets]
    _given: tuple[Column, ...] = ()  # One for each given facet.
    _anchors: np.ndarray | None = None  # [learned facets, V, d + 1]: for a warm start.
    _named_count: int = 0  # How many facets were seeded or taught.
    _thesaurus: Thesaurus | None = None

    def __repr__(self) -> str:
        return (
            f"<facets.Model: {len(self.entities):,} entities, {len(self.words):,} words, "
            f"{len(self.facet_names)} facets in {self.vectors.shape[1]} dimensions>"
        )

    # Similar entities

    def most_similar(
        self,
        entity: Any,
        facet: Facets = None,
        topn: int = 10,
        *,
        among: Iterable[Any] | None = None,
    ) -> Ranking:
        """Returns the nearest entities by cosine: in one facet, in several, or in the full space.

        Args:
            entity: A name; a list of names, which stands for their mean; or a vector, either of the
                full space or of the one facet asked for.
            facet: A facet, or weights for several: {"colour": 1, "kind": -1} asks for the same
                colour and another kind. The score is the weighted sum of the cosines. A facet with
                a negative weight counts only where its cosine is positive. If the entity has no
                word of a facet, its cosines there are scaled by as little as a quarter.
            topn: How many entities to return.
            among: The names of the entities that may be returned, or a mask over `entities`.
        """
        return self._nearest(self._query(entity, facet), facet, topn, among)

    def search(
        self,
        text: str,
        facet: Facets = None,
        topn: int = 10,
        *,
        among: Iterable[Any] | None = None,
    ) -> Ranking:
        """Returns the entities nearest to a free text. The other arguments are `most_similar`'s.

        A word that the model lacks counts as the model's nearest words, by the gate's vectors. That
        holds for the first 80,000 words of 50-d pre-trained vectors, or for fewer of wider ones.
        """
        embedded = self._embed(self._word_index.count_query(text), embeddings=None, given={})
        require(
            embedded.vectors.any(), f"The model knows no word of {text[:80]!r}. Try commoner words."
        )
        presence = explain.presence_in_all_facets(
            embedded.presence, embedded.vectors, len(self.facet_names)
        )
        return self._nearest(Query(embedded.vectors[0], presence[0]), facet, topn, among)

    def neighbours(
        self, facet: Facets = None, topn: int = 10, *, among: Iterable[Any] | None = None
    ) -> Neighbours:
        """Returns `most_similar` for every entity at once, using bounded memory.

        The two round differently, so they may rank entities with the same text in another order.
        """
        require_at_least(1, topn=topn)
        candidates = np.flatnonzero(self._returnable(among))
        indices, scores = similarity.nearest_rows(
            self.vectors, self._full_presence, self._weights(facet), candidates, topn
        )
        return Neighbours(self.entities, indices, scores)

    def induce(self, examples: Sequence[str], topn: int = 10) -> Induction:
        """Finds the facets in which `examples` agree, and ranks the other entities by them.

        The ranking is by cosine to the examples' mean, in which each facet is weighted by the
        square root of their agreement in it.
        """
        require(not isinstance(examples, str) and len(examples), "Give a list of example entities.")
        rows = sorted({self._described_row(entity) for entity in examples})
        facet_count = len(self.facet_names)
        examples_by_facet = unit_rows(self.vectors[rows]).reshape(len(rows), facet_count, -1)
        direction, facet_shares = similarity.induction_query(examples_by_facet)
        query = Query(direction.ravel(), presence=np.ones(facet_count), rows=rows)

        # A word's score is its product with the query in each facet, weighted by the gate.
        words_by_facet = self.word_vectors.reshape(len(self.words), facet_count, -1)
        word_scores = np.einsum("vkd,kd,kv->v", words_by_facet, direction, self.gate)
        return Induction(
            matches=self._nearest(query, facet=None, topn=topn, among=None),
            facets=_ranking(self.facet_names, facet_shares, facet_count),
            words=_ranking(self.words, word_scores, _INDUCED_WORDS),
        )

    def explain(self, first: str, second: str, topn: int = 5) -> dict[str, Likeness]:
        """Returns, for each facet, two entities' cosine and the words that are behind it.

        The words are among the facet's 256 top words. A model of format 1 gives no words.
        """
        rows = [self._described_row(first), self._described_row(second)]
        confidences = similarity.confidence(self._full_presence[rows]).min(axis=0)
        likenesses = {}
        for facet, name in enumerate(self.facet_names):
            first_direction, second_direction = unit_rows(self.facet(facet)[rows])
            likenesses[name] = explain.compare(
                similarity=float(confidences[facet] * np.dot(first_direction, second_direction)),
                first_words=self._key_words_in(facet, rows[0]),
                second_words=self._key_words_in(facet, rows[1]),
                topn=topn,
            )
        return likenesses

    def index_vectors(self) -> np.ndarray:
        """Returns the rows [N, D] for an inner-product index. Each facet has length 1, or is 0."""
        facet_columns = [self._columns(name) for name in self.facet_names]
        return similarity.unit_facets(self.vectors, facet_columns)

    def query_vector(self, entity: Any, facet: Facets = None) -> np.ndarray:
        """Returns a vector [D] whose products with `index_vectors` are `most_similar`'s scores.

        There are two differences. A negative weight also rewards a negative cosine. And with no
        `facet`, the product is the mean of the facets' cosines.

        Unlike `most_similar`, an index also returns the entity itself.
        """
        query = self._query(entity, facet)
        if facet is None:
            facet = dict.fromkeys(self.facet_names, 1 / len(self.facet_names))
        return similarity.inner_product_query(query, self._weights(facet))

    # The facets and their words

    def facet(self, facet: Facet) -> np.ndarray:
        """Returns the entities' vectors in one facet, [N, d]."""
        return self.vectors[:, self._columns(facet)]

    def facet_index(self, facet: Facet) -> int:
        """Returns the index of a facet that is given by its name, or as 2, "2" or "facet 2"."""
        if facet in self.facet_names:
            return self.facet_names.index(facet)
        digits = str(facet).removeprefix("facet ")
        if digits.isdecimal() and int(digits) < len(self.facet_names):
            return int(digits)
        known = ", ".join(f"{index} ({name})" for index, name in enumerate(self.facet_names))
        raise UnknownNameError(f"Unknown facet {facet!r}. The facets are {known}.")

    def support(self) -> dict[str, float]:
        """Returns, for each facet, the share of the entities that have a word belonging to it.

        Such a word is near the facet's seeds, and the entities that have it agree in the facet.
        With a support under about a third, the texts say too little for the facet to mean much. A
        given facet's support is the share of the entities that have a value.

        An entity that has an embedding of its own counts for every learned facet.

        Any labels have some words that fit them, so a taught facet is also judged on labels that
        were held out. Its support is at most its skill at predicting those, where 0 is chance.
        """
        require(
            self._presence is not None,
            "Models saved by version 0.1 have no support scores. Train this one again.",
        )
        shares = np.mean(self._full_presence == 1, axis=0)
        support = dict(zip(self.facet_names, shares.tolist(), strict=True))
        for name, skill in self._skills.items():
            support[name] = min(support[name], skill)
        return support

    @property
    def _skills(self) -> dict[str, float]:
        """For each taught facet, how well the descriptions predicted its held-out labels."""
        pairs = zip(self.facet_names, self.provenance.skills, strict=False)
        return {name: skill for name, skill in pairs if skill is not None}

    def top_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """Returns the words that a facet is about, most salient first, with their gate values."""
        gate = self.gate[self.facet_index(facet)]
        columns = explain.top_columns(gate, self._salience, topn)
        return [(self.words[column], float(gate[column])) for column in columns]

    def best_modelled_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """Returns the words whose use a facet predicts best, with their `errors`."""
        index = self.facet_index(facet)
        errors = self.errors[index]
        scores = -errors
        if self._fold_in.has_one_space:
            # Under the default method every facet fits some words well, so the gate counts too.
            scores = self.gate[index] * (1 - errors)
        return [(self.words[column], float(errors[column])) for column in top_k(scores, topn)]

    def rank_by_word(self, word: str, facet: Facet | None = None, topn: int = 10) -> Ranking:
        """Returns the entities furthest along a word's vector, by default in the word's facet."""
        word_row = self._word_index.column_of(word)
        if facet is None:
            facet = int(self.gate[:, word_row].argmax())
        columns = self._columns(facet)
        scores = self.vectors[:, columns] @ self.word_vectors[word_row, columns]
        return _ranking(self.entities, np.where(self._returnable(None), scores, -np.inf), topn)

    # New entities, and edits

    def transform(
        self,
        texts: Texts | None,
        *,
        vectors: ArrayLike | None = None,
        given: Mapping[str, Iterable[Any]] | None = None,
    ) -> np.ndarray:
        """Returns the vectors [rows, D] of new entities, without retraining.

        A training entity's text gives that entity's vectors again. After training by Adagrad, it
        gives the optimum of the entity's loss instead.

        Args:
            texts: Their texts, or their counts with a column for each of `words`. None if the model
                was trained on vectors alone.
            vectors: Their own embeddings [rows, F], if the model was trained with those.
            given: For each given facet, a list of their values. A facet that is left out is zero.
        """
        counts, embeddings = self._checked_descriptions(texts, vectors)
        values = {}
        if given:
            places = [CellLocation(f"Row {row}") for row in range(counts.shape[0])]
            values = origins_of(self).read_given(given, places)
        return self._embed(counts, embeddings, values).vectors

    def read(self, path: PathLike, **changes: Any) -> Entities:
        """Reads the entities at `path` as the model's own were read, apart from any `changes`."""
        recorded = dict(self.provenance.read_with)
        recorded.update(vars(self.tokenizer), tokenizer=self.tokenizer)
        parameters = inspect.signature(read_entities).parameters
        keywords = {name: value for name, value in recorded.items() if name in parameters}
        keywords["label_columns"] = list(origins_of(self).given_sources.values())
        keywords.update(changes)
        return read_entities(path, **keywords)

    def add(
        self,
        texts: Texts | None,
        names: Iterable[str] | None = None,
        *,
        replace: bool = False,
        vectors: ArrayLike | None = None,
        given: Mapping[str, Mapping[Any, Any]] | None = None,
    ) -> "Model":
        """Returns a new model with more entities, embedded as by `transform`. Nothing is retrained.

        A new text is read with the model's vocabulary, so learning new words takes a warm start.

        Args:
            texts: As for `transform`, or the entities that `read` returns.
            names: By default, the numbers that follow the highest that has ever named an entity.
            replace: Whether an entity may take the row of an existing one with the same name. Its
                text then needs a known word.
            vectors: As for `transform`. A model that was trained with embeddings requires them.
            given: As for `fit`. A replaced entity keeps the given values that are left out.
        """
        require(not isinstance(names, str), "Give a list of names, not one string.")
        labels.require_one_order(texts, names, vectors)
        counts, embeddings = self._checked_descriptions(texts, vectors)
        require(
            embeddings is not None or self._fold_in.vector_size == 0,
            "This model was trained with the entities' own embeddings. Give them as vectors=, "
            "with zeros for an entity that has none.",
        )
        new_names = self._names_to_add(texts, names, counts.shape[0], replace)
        replaced = [name for name in new_names if name in self._entity_rows]
        added = [name for name in new_names if name not in self._entity_rows]
        require(
            replace or not replaced,
            f"The model already has {len(replaced):,} of the names, such as {replaced[:1]}. "
            "Add only new entities, or ask to replace them.",
        )

        origins = origins_of(self)
        if isinstance(texts, Entities):
            places = labels.places_of(texts.names, texts.label_places)
            given_cells = origins.given_cells_in(texts)
        else:
            places = labels.places_of(new_names, {})
            given_cells = {}
        given_cells.update(labels.columns_by_row(given or {}, new_names))
        embedded = self._embed(counts, embeddings, origins.read_given(given_cells, places))
        for name, vector, place in zip(new_names, embedded.vectors, places, strict=True):
            if name in self._entity_rows:
                self._complete_replacement(name, vector, place)

        # Append every new row. Then each replacement moves into the row of its namesake.
        longer = self._with_more_rows(new_names, embedded, counts)
        last_row_by_name = {name: row for row, name in enumerate(longer.entities)}
        changed = tuple(dict.fromkeys([*self.provenance.changed, *new_names]))
        return dataclasses.replace(
            longer._select_rows(list(last_row_by_name.values())),
            provenance=dataclasses.replace(self.provenance, changed=changed),
            edits=(*self.edits, *_edit_note(added, "added"), *_edit_note(replaced, "replaced")),
        )

    def remove(self, names: Iterable[str]) -> "Model":
        """Returns a new model without these entities. The others keep their vectors.

        What the word vectors learned from the removed entities stays in the model.
        """
        require(not isinstance(names, str), "Give a list of names, not one string.")
        removed = {self.entities[self._entity_rows[name]] for name in names}
        require(len(removed) < len(self.entities), "That would remove every entity.")
        if not removed:
            return self
        kept_rows = [row for row, name in enumerate(self.entities) if name not in removed]
        # Not even the provenance or the notes of earlier edits keep a removed name.
        provenance = dataclasses.replace(
            self.provenance,
            changed=tuple(name for name in self.provenance.changed if name not in removed),
            last_number=self._last_number(),
        )
        edits = (*_notes_without(removed, self.edits), f"{len(removed):,} removed")
        return dataclasses.replace(self._select_rows(kept_rows), provenance=provenance, edits=edits)

    def rename(self, names: Mapping[Facet, str]) -> "Model":
        """Returns a new model in which some facets have other names, as in {0: "kind"}."""
        new_names = list(self.facet_names)
        for facet, name in names.items():
            labels.check_facet_name(name)
            new_names[self.facet_index(facet)] = name
        require(
            len(set(new_names)) == len(new_names), f"Two facets would share a name: {new_names}."
        )
        edits = list(self.edits)
        for old_name, new_name in zip(self.facet_names, new_names, strict=True):
            if old_name != new_name:
                edits.append(f"{old_name!r} renamed {new_name!r}")
        return dataclasses.replace(self, facet_names=tuple(new_names), edits=tuple(edits))

    def save(self, path: PathLike) -> None:
        """Writes the model atomically, with no pickle. `facets.load` reads it."""
        fields = {}
        for field in dataclasses.fields(Model):
            fields[field.name.removeprefix("_")] = getattr(self, field.name)
        storage.write(path, storage.StoredModel(**fields))

    # Helpers of the queries

    def _query(self, entity: Any, facet: Facets) -> Query:
        """Reads the `entity` of `most_similar`: a name, a list of names or a vector."""
        is_one_name = isinstance(entity, str) or not np.iterable(entity)
        items = labels.as_array([entity] if is_one_name else entity)
        require(items.size, "Give an entity, a list of entities or a vector.")
        if self._is_vector(items):
            total_dim = self.vectors.shape[1]
            if items.size == total_dim or isinstance(facet, Mapping):
                columns = slice(None)
            else:
                columns = self._columns(facet)
            return similarity.query_from_numbers(items, columns, total_dim, len(self.facet_names))
        rows = [self._described_row(name) for name in items.ravel().tolist()]
        return Query(
            vector=unit_rows(self.vectors[rows]).mean(axis=0),
            presence=self._full_presence[rows].mean(axis=0),
            rows=rows,
        )

    def _is_vector(self, items: np.ndarray) -> bool:
        """Returns whether a query's `items` are meant as a vector, as opposed to names."""
        if items.dtype.kind != "f":
            return False
        if items.size in (self.vectors.shape[1], self._facet_dim):
            return True
        # Whole floats may be ids: pandas stores a column of ids as floats if it has a gap.
        return any(self._entity_rows.find(item) is None for item in items.flat)

    def _nearest(
        self, query: Query, facet: Facets, topn: int, among: Iterable[Any] | None
    ) -> Ranking:
        weights = self._weights(facet)
        if isinstance(facet, Mapping):
            scorer = similarity.Scorer(self.vectors, weights)
            scores = scorer(query.vector[None], query.presence[None])[0]
        else:
            scores = similarity.scores_in_one_space(
                self.vectors, self._squared_lengths, query, weights[0]
            )
        scores = np.where(self._returnable(among), scores, -np.inf)
        scores[list(query.rows)] = -np.inf
        return _ranking(self.entities, scores, topn)

    def _weights(self, facet: Facets) -> list[FacetWeight]:
        """Reads the `facet` of `most_similar`: None, one facet, or weights for several."""
        if facet is None:
            return [FacetWeight(facet=None, columns=slice(None), weight=1.0)]
        weights = facet if isinstance(facet, Mapping) else {self.facet_index(facet): 1.0}
        are_finite = all(
            isinstance(weight, numbers.Real) and math.isfinite(weight)
            for weight in weights.values()
        )
        require(
            are_finite and any(weights.values()),
            f"The facets' weights must be finite numbers, and not all 0: {dict(weights)}.",
        )
        return [
            FacetWeight(self.facet_index(name), self._columns(name), float(weight))
            for name, weight in weights.items()
        ]

    def _columns(self, facet: Facet | None) -> slice:
        """Returns the columns of `vectors` that a facet has. None stands for the full space."""
        if facet is None:
            return slice(None)
        first_column = self.facet_index(facet) * self._facet_dim
        return slice(first_column, first_column + self._facet_dim)

    def _returnable(self, among: Iterable[Any] | None) -> np.ndarray:
        """Returns [N]: whether a query may return each entity."""
        is_described = self._squared_lengths.sum(axis=0) > 0
        if among is None:
            return is_described
        return is_described & labels.entity_mask(among, self._entity_rows)

    def _described_row(self, entity: str) -> int:
        """Returns an entity's row, and refuses an entity whose vector is zero."""
        row = self._entity_rows[entity]
        require(self.vectors[row].any(), f"{entity!r} has no known word, so it has no neighbours.")
        return row

    def _key_words_in(self, facet: int, row: int) -> list[str]:
        if self._key_words is None:
            return []
        columns = self._key_words.in_facet(row, facet, self.gate, self._salience)
        return [self.words[column] for column in columns]

    # Helpers of `transform` and the edits

    def _checked_descriptions(
        self, texts: Texts | None, vectors: ArrayLike | None
    ) -> tuple[sparse.csr_array, np.ndarray | None]:
        """Returns new entities' counts in the model's words, and their embeddings if given."""
        if vectors is None and isinstance(texts, Entities):
            vectors = texts.vectors
        if not self._word_index.has_words:
            require(vectors is not None, "This model was trained on vectors alone. Give vectors=.")
            # As in `Data.from_vectors`, each entity that has a vector has the placeholder word.
            texts = checked_vectors(vectors).any(axis=1, keepdims=True)
        if texts is None:
            raise InputError("This model reads texts. Give one for each entity, or ''.")
        counts = self._word_index.count(texts)
        if vectors is None:
            return counts, None
        embeddings = checked_vectors(vectors, counts.shape[0])
        require(
            embeddings.shape[1] == self._fold_in.vector_size,
            f"The vectors have {embeddings.shape[1]} numbers, and the model's had "
            f"{self._fold_in.vector_size or 'none'}.",
        )
        return counts, embeddings

    def _embed(
        self, counts: sparse.csr_array, embeddings: np.ndarray | None, given: Mapping[str, Values]
    ) -> "_NewRows":
        """Folds new entities into the learned facets, and appends their given facets."""
        columns = origins_of(self).given
        for name, values in given.items():
            columns[name] = columns[name].with_new_classes(name, values)
        learned = self._fold_in.encode(counts, embeddings)
        presence = None
        if self._claims is not None:
            presence = explain.learned_presence(counts, self._claims, embeddings)
        return _NewRows(
            vectors=append_given_facets(learned, self._learned_count, columns, given),
            presence=presence,
            given=tuple(columns.values()),
        )

    def _names_to_add(
        self, texts: Texts | None, names: Iterable[object] | None, count: int, replace: bool
    ) -> tuple[str, ...]:
        """Returns the new entities' names: the caller's, their table's, or else unused numbers."""
        if names is None:
            if isinstance(texts, Entities) and texts.read_with.get("name_column") != "":
                names = texts.names
            else:
                require(not replace, "To replace entities, give their names.")
                # The entities of a table that has no names are named by their row numbers.
                row_numbers = texts.names if isinstance(texts, Entities) else range(1, count + 1)
                last_number = self._last_number()
                names = [last_number + int(number) for number in row_numbers]
        checked_names = labels.checked_entities(names, count, "texts")
        return labels.spelled_as_known(checked_names, self.entities, self._entity_rows)

    def _last_number(self) -> int:
        """Returns the highest number that has ever been the name of an entity, or 0."""
        keys = (name_key(name) for name in self.entities)
        numbers_in_use = [int(key) for key in keys if key.isdecimal()]
        return max([self.provenance.last_number, *numbers_in_use])

    def _complete_replacement(self, name: str, vector: np.ndarray, place: CellLocation) -> None:
        """Checks an entity's new `vector`, and fills its empty given facets from the old vector."""
        old_vector = self.vectors[self._entity_rows[name]]
        require(
            vector.any() or not old_vector.any(),
            f"{place}: the new text of {name!r} has no word that the model knows, so "
            "the entity would lose its vector. Give its whole text, or remove the entity.",
        )
        for facet in self.facet_names[self._learned_count :]:
            columns = self._columns(facet)
            if not vector[columns].any():
                vector[columns] = old_vector[columns]

    def _with_more_rows(
        self, names: tuple[str, ...], new_rows: "_NewRows", counts: sparse.csr_array
    ) -> "Model":
        presence = None
        if self._presence is not None and new_rows.presence is not None:
            presence = np.vstack([self._presence, new_rows.presence])
        return dataclasses.replace(
            self,
            entities=self.entities + names,
            vectors=np.vstack([self.vectors, new_rows.vectors]),
            _presence=presence,
            _key_words=None if self._key_words is None else self._key_words.with_more_rows(counts),
            _given=new_rows.given,
        )

    def _select_rows(self, rows: Sequence[int]) -> "Model":
        return dataclasses.replace(
            self,
            entities=tuple(self.entities[row] for row in rows),
            vectors=self.vectors[rows],
            _presence=None if self._presence is None else self._presence[rows],
            _key_words=None if self._key_words is None else self._key_words.select_rows(rows),
        )

    # Values that follow from the fields

    @property
    def _facet_dim(self) -> int:
        return self.vectors.shape[1] // len(self.facet_names)

    @property
    def _learned_count(self) -> int:
        return len(self.facet_names) - len(self._given)

    @functools.cached_property
    def _entity_rows(self) -> NameIndex:
        return NameIndex(self.entities, "entity", "Names are case-sensitive.")

    @functools.cached_property
    def _word_index(self) -> WordIndex:
        return WordIndex(self.words, self.tokenizer, self._thesaurus)

    @functools.cached_property
    def _squared_lengths(self) -> np.ndarray:
        """[K, N]: the squared length of each facet of each entity."""
        by_facet = self.vectors.reshape(len(self.entities), len(self.facet_names), -1)
        return np.einsum("nkd,nkd->kn", by_facet, by_facet)

    @functools.cached_property
    def _full_presence(self) -> np.ndarray:
        """[N, K]: each entity's presence in every facet, the given facets included."""
        return explain.presence_in_all_facets(self._presence, self.vectors, len(self.facet_names))


def load(path: PathLike) -> Model:
    """Reads a model that `Model.save` wrote, in this release or an earlier one."""
    stored = storage.read(path)
    fields = {}
    for field in dataclasses.fields(Model):
        fields[field.name] = getattr(stored, field.name.removeprefix("_"))
    return Model(**fields)


class _NewRows(NamedTuple):
    """What a model keeps of some new entities."""

    vectors: np.ndarray  # [rows, D]
    presence: np.ndarray | None  # [rows, learned facets]
    given: tuple[Column, ...]  # The model's given facets, with any classes that the rows brought.


def _ranking(names: Sequence[str], scores: np.ndarray, topn: int) -> Ranking:
    return [(names[index], float(scores[index])) for index in top_k(scores, topn)]


def _edit_note(names: Sequence[str], verb: str) -> list[str]:
    """Returns a note for `Model.edits`, such as ["2 added, such as 'hat'"], or [] for no names."""
    if not names:
        return []
    return [f"{len(names):,} {verb}, such as {names[0]!r}"]


def _notes_without(names: Iterable[str], notes: Sequence[str]) -> list[str]:
    """Returns the notes of `Model.edits`, less their examples where those are among `names`."""
    examples = tuple(f", such as {name!r}" for name in names)
    return [note.partition(", such as")[0] if note.endswith(examples) else note for note in notes]


# The fields of a model and of its parts that hold names or settings, and not arrays.
_STATIC_FIELDS = {
    "entities", "words", "facet_names", "tokenizer", "seeds", "converged", "provenance", "edits",
    "_named_count", "target", "biases", "zero_weight", "regularization", "normalize",
    "edited_equations", "classes", "unit", "has_decimal_commas",
}  # fmt: skip


def _register_pytrees(jax: types.ModuleType) -> None:
    """Makes a model a pytree whose leaves are its arrays."""
    for cls in (Model, FoldIn, KeyWords, Column, Thesaurus):
        fields = dataclasses.fields(cls)
        static = [field.name for field in fields if field.name in _STATIC_FIELDS]
        arrays = [field.name for field in fields if field.name not in _STATIC_FIELDS]
        jax.tree_util.register_dataclass(cls, data_fields=arrays, meta_fields=static)


# JAX is slow to import, and queries don't need it. So registering waits until JAX is imported.
wrapt.register_post_import_hook(_register_pytrees, "jax")


# What other files need of a model's private fields


def origins_of(model: Model) -> Origins:
    """Returns which of a model's facets are named or given, and from which columns."""
    sources = dict.fromkeys(model.facet_names, "")
    sources.update(zip(model.facet_names, model.provenance.columns, strict=False))
    given_names = model.facet_names[model._learned_count :]
    return Origins(
        named=model.facet_names[: model._named_count],
        given=dict(zip(given_names, model._given, strict=True)),
        sources=sources,
    )


class WarmStart(NamedTuple):
    """What a new fit takes from the model that it starts from."""

    experts: int  # The number of learned facets.
    fold_in: FoldIn
    word_index: WordIndex
    anchors: np.ndarray | None  # [experts, V, d + 1], with the nearness last. None before format 3.
    thesaurus: Thesaurus | None  # None if the model had no pre-trained word vectors.


def warm_start_of(model: Model) -> WarmStart:
    """Returns the parameters that a fit needs in order to continue from `model`."""
    return WarmStart(
        experts=model._learned_count,
        fold_in=model._fold_in,
        word_index=model._word_index,
        anchors=model._anchors,
        thesaurus=model._thesaurus,
    )


class Evidence(NamedTuple):
    """What a report needs in order to rank and explain entities as the model does."""

    support: dict[str, float]  # As from `Model.support`, but empty if the model stored none.
    unpredictable: list[str]  # The taught facets that are weak because of their held-out labels.
    confidence: np.ndarray  # [N, K]: the factor that scales each entity's cosines in each facet.
    key_words: KeyWords  # It has no words if the model stored none.


def evidence_of(model: Model) -> Evidence:
    """Returns how much the entities' descriptions say about each facet, and in which words."""
    no_words = KeyWords(np.zeros(0, int), np.zeros((len(model.entities), 0), np.uint8))
    return Evidence(
        support={} if model._presence is None else model.support(),
        unpredictable=[name for name, skill in model._skills.items() if skill < WEAK_SUPPORT],
        confidence=similarity.confidence(model._full_presence),
        key_words=no_words if model._key_words is None else model._key_words,
    )


def select_entities(model: Model, names: Iterable[str]) -> Model:
    """Returns a model of only these entities, in this order, for scoring. It records no edit."""
    return model._select_rows([model._entity_rows[name] for name in names])
