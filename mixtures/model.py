"""A trained model, and the questions that it answers.

`Model` holds the data, and turns words into rows. The work is done in `similarity.py` (neighbours),
`entailment.py`, `word_forms.py` (guesses) and `senses/` (tagging, comparing and merging).
"""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import jax
import numpy as np

from embedcore import archive
from embedcore.arrays import top_k, unit_rows
from embedcore.cells import NameIndex
from embedcore.corpus import GAP
from embedcore.errors import require, require_choice
from embedcore.provenance import Provenance
from embedcore.tokenizer import Text, Tokenizer, checked_texts, token_offsets
from mixtures import bert, entailment, gaussians, legacy, storage, word_forms
from mixtures.gaussians import Mixture
from mixtures.senses.compare import Shift, compare_corpora
from mixtures.senses.context_encoder import BLANK
from mixtures.senses.inventory import (
    Inventory,
    UseEncoder,
    append_rows,
    append_unseen_words,
    merge_senses,
    pad_components,
)
from mixtures.senses.tag import Piece, Tag, TextReader, Use, join_pieces, locate_word
from mixtures.similarity import Match, SenseTable, measure_named, score_pairs, select_rows

Query = str | np.ndarray | Sequence[float]  # A word, or a vector of the model's dimensions.
Words = Query | Sequence[str]

# The fields that are a Model's leaves as a pytree. The others are static under `jit`.
_ARRAY_FIELDS = ("counts", "params", "specificity", "inventory", "kinds", "energy_params")
_ALIKE_LETTERS = 3  # An analogy is about word forms if its first two words share this beginning.

_jitted_log_prob = jax.jit(gaussians.log_prob)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A Gaussian mixture for each word. It spells a query as its tokeniser does, ignoring case.

    It is a pytree of its arrays, so it passes through `jit`, where `params` and `mixture` work.

    Attributes:
        words: The vocabulary.
        counts: [words]: how often the corpus has each word. A guessed word has 0.
        params: The mixtures, as NumPy arrays with a leading word axis.
        provenance: The settings that trained the model, and how its corpus was read.
        specificity: [words, C]: each mean's length as training left it. A vague word's is small.
        tokenizer: What split the corpus into tokens, and splits any later text.
        inventory: The senses that the option `split` found, or None without that option.
        kinds: [3, pairs]: the rows of a narrow and a broad word, such as "tin" and "metal", and
            the number of phrases in the corpus that pair them.
        converged: Whether the last epoch changed the loss by under 1%, or None if that is unknown.
        energy_params: The trained parameters of an energy of your own.
        sense_names: The names that `name` has given, by word and by sense.
        merged: The words whose senses `merge` has joined.
        encoder_name: The name of the external encoder, such as a BERT, if any word needs one.
        use_encoder: That encoder, which is not saved.
        edits: A description of each kind of change that has been made since training.

    Example:
        >>> means = np.float32([[[1, 0], [0, 1]], [[1, 0], [1, 0]], [[0, 1], [0, 1]]])
        >>> params = Mixture(np.zeros((3, 2), "f"), means, np.zeros((3, 2, 1), "f"))
        >>> model = Model(("rock", "jazz", "stone"), np.array([9, 7, 5]), params)
        >>> model.senses("rock"), model.senses("jazz")
        ({0: 0.5, 1: 0.5}, {0: 1.0})
        >>> model.most_similar("rock", sense=1, topn=1)
        [('stone', 0, 1.0)]
    """

    words: tuple[str, ...]
    counts: np.ndarray
    params: Mixture
    provenance: Provenance = Provenance()
    specificity: np.ndarray | None = None
    tokenizer: Tokenizer = Tokenizer()
    inventory: Inventory | None = None
    kinds: np.ndarray | None = None
    converged: bool | None = None
    energy_params: Any = None
    sense_names: Mapping[str, Mapping[int, str]] = dataclasses.field(default_factory=dict)
    merged: tuple[str, ...] = ()
    encoder_name: str = ""
    use_encoder: UseEncoder | None = None
    edits: tuple[str, ...] = ()

    def __repr__(self) -> str:
        words, components, dim = self.params.means.shape
        return f"<mixtures.Model: {words} words, {components} components of {dim} dimensions>"

    @property
    def settings(self) -> Mapping[str, Any]:
        """The fields of the Options that trained the model."""
        return self.provenance.settings

    # Looking up a word

    def __contains__(self, word: object) -> bool:
        return word in self._rows or self.tokenizer.normalize(str(word)) in self._rows

    def index(self, word: str) -> int:
        """Returns the word's row in `params`. An unknown word's KeyError offers close ones."""
        if word in self._rows:
            return self._rows[word]
        return self._rows[self.tokenizer.normalize(str(word))]

    def mixture(self, word: str) -> Mixture:
        """Returns the word's distribution, for `kl_approx` and the other pure functions."""
        return select_rows(self.params, self.index(word))

    def vector(self, word: str, sense: int | None = None) -> np.ndarray:
        """Returns the direction, of length 1, of one sense's mean or of the whole mixture's."""
        row = self.index(word)
        if sense is None:
            return self._table.vectors[row].copy()
        return unit_rows(self._query_mixture(word, sense).means[0])

    def senses(self, word: str) -> dict[int, float]:
        """Returns the word's senses and their shares of its uses, the commonest first.

        A sense has the number of its component. Components that coincide are one sense.
        """
        return self._table.senses(self.index(word))

    def examples(self, word: str) -> dict[int, list[str]]:
        """Returns a few typical quotations from the corpus for each sense, as training read them.

        For a split word they are the uses nearest to each sense's centre, from different passages.
        After a warm start they come from the new text alone. "[…]" stands for words that training
        left out, such as rare ones.
        """
        row = self.index(word)
        require(
            self.inventory is not None, "This model keeps no examples. Train one with split=True."
        )
        assert self.inventory is not None
        examples = {}
        for sense in self.senses(word):
            stored = self.inventory.examples[self._table.first_entries[row] + sense]
            is_present = stored.max(axis=1) != BLANK  # A rare sense has too few to fill its rows.
            examples[sense] = [self._quotation(tokens) for tokens in stored[is_present].tolist()]
        return examples

    def substitutes(self, word: str) -> dict[int, list[str]]:
        """Returns, for each sense, words that could stand in its place, the likeliest first.

        They come from a BERT's guesses, so `word` must be one that a BERT read in training.
        """
        row = self.index(word)
        substitutes = known_substitutes(self, row)
        require(
            substitutes,
            f"No masked language model read {self.words[row]!r}, so it has no substitutes. Set "
            "finish.encoder, and list the word in finish.words. It must occur min_uses times.",
        )
        return substitutes

    def _quotation(self, token_rows: Sequence[int]) -> str:
        words = ["[…]" if row == GAP else self.words[row] for row in token_rows if row != BLANK]
        return " ".join(words)

    # Similarity

    def most_similar(
        self, word: Query, sense: int | None = None, topn: int = 10, *, metric: str = "cosine"
    ) -> list[Match]:
        """Returns the (word, sense, score) nearest to a vector, to a word, or to one of its senses.

        Each word appears once, in its nearest sense. `metric` is "cosine" between means, or
        "kl" for −KL(query ‖ neighbour).
        """
        require_choice("metric", metric, ("cosine", "kl"))
        query = self._query_mixture(word, sense)
        scores = self._table.cosines(query) if metric == "cosine" else -self._table.kls_from(query)
        return self._table.best_matches(scores.max(axis=0), topn, self._rows_of_words([word]))

    def similarity(self, a: Words, b: Words, metric: str | None = None) -> Any:
        """Returns a float for two words, or an array for lists, which are paired in order.

        `metric` is "mean_cos", "avg_cos", "max_cos", "kl_approx", "kl_variational" or "kl_comp".
        The paper's spellings, such as "AvgCos", work too. The default is `default_metric`.

        "avg_cos" and "max_cos" are the mean and the maximum cosine over pairs of components.
        "kl_approx" and "kl_variational" are those estimates negated, and "kl_comp" is the largest
        −KL between two components.
        """
        measure = measure_named(metric or self.default_metric)
        return score_pairs(measure, self._mixtures_of(a), self._mixtures_of(b))

    @property
    def default_metric(self) -> str:
        """The cosine of the mixtures' means if the words were split, or else the paper's AvgCos."""
        return "avg_cos" if self.inventory is None else "mean_cos"

    def analogy(
        self, a: Query, b: Query, c: Query, topn: int = 10, *, among: int = 20_000
    ) -> list[Match]:
        """Answers "`a` is to `b` as `c` is to what?" with the (word, sense, cosine) of b − a + c.

        Only the `among` commonest words can be answers, since a rare word's vector is noisy. Other
        forms of the three words are left out, unless `a` and `b` begin alike.
        """
        vector_a, vector_b, vector_c = (self._direction(query) for query in (a, b, c))
        is_about_forms = (
            isinstance(a, str)
            and isinstance(b, str)
            and a[:_ALIKE_LETTERS].lower() == b[:_ALIKE_LETTERS].lower()
        )
        if is_about_forms:
            query_rows = self._rows_of_words([a, b, c])
        else:
            query_rows = self._rows_of_forms([a, b, c])
        rare_rows = np.argsort(-self.counts, kind="stable")[among:].tolist()
        target = vector_b - vector_a + vector_c
        return self._table.nearest_whole_words(target, topn, query_rows + rare_rows)

    def most_ambiguous(self, topn: int = 10, *, among: int = 5000) -> list[tuple[str, float]]:
        """Ranks the `among` commonest words by how far apart their senses are, if all are in use.

        The score is the expected cosine distance between two senses drawn by their weights,
        times the square of the lower `specificity`, which is small for a vague word like "which".
        """
        rows = top_k(self.counts, among)
        scores = self._table.ambiguity(rows, self.specificity)
        return [(self.words[rows[best]], float(scores[best])) for best in top_k(scores, topn)]

    # Entailment

    def entails(self, a: Words, b: Words) -> Any:
        """Scores from 0 to 1 how much `a` looks like a kind of `b`. It also takes lists of words.

        The score is a ranking, not a probability. The larger of `entails(a, b)` and `entails(b, a)`
        gives the direction, which is learned from English phrases. In other languages the commoner
        word counts as the broader.
        """
        variance_spread = None
        if self.settings.get("breadth"):
            variance_spread = legacy.stored_variance_spread(
                self.settings, default=entailment.VARIANCE_SPREAD
            )
        return entailment.entailment_scores(
            self._mixtures_of(a),
            self._mixtures_of(b),
            variance_spread,
            is_split=self.inventory is not None,
        )

    def hypernyms(self, word: Query, sense: int | None = None, topn: int = 10) -> list[Match]:
        """Returns the (word, sense, score) that `word`, or one sense of it, may be a kind of.

        These are close senses that are broader by the KL. Those that the corpus's phrases pair with
        `word` are favoured.
        """
        query = self._query_mixture(word, sense)
        scores = entailment.hypernym_scores(self._table, self.kinds, query, broader=True)
        return self._table.best_matches(scores, topn, self._rows_of_forms([word]))

    def hyponyms(self, word: Query, sense: int | None = None, topn: int = 10) -> list[Match]:
        """Returns the (word, sense, score) that may be kinds of `word`, or of one sense of it."""
        query = self._query_mixture(word, sense)
        scores = entailment.hypernym_scores(self._table, self.kinds, query, broader=False)
        return self._table.best_matches(scores, topn, self._rows_of_forms([word]))

    # One word in a context

    def disambiguate(self, word: str, context: Text, *, position: int | None = None) -> np.ndarray:
        """Returns the probability of each component of `word` in a text or a list of tokens.

        `position` is the word's place among the tokens, by default its first. If the word is not
        among them, all count equally. If no other token is known, the result is the word's weights.

        It reads 20 known tokens on either side, or 25 tokens in a model with `split=False`.
        """
        return self.disambiguate_all([(word, context, position)])[0]

    def disambiguate_all(self, uses: Iterable[tuple[str, Text, int | None]]) -> np.ndarray:
        """Returns [uses, C]: `disambiguate` for each (word, context, position), but faster."""
        located_uses = [self._use(word, context, position) for word, context, position in uses]
        return self._reader.probabilities(located_uses)

    def use_vector(self, word: str, context: Text, position: int | None = None) -> np.ndarray:
        """Returns [F]: one use of `word`, as a point in the space of its `density`."""
        tagger = self._reader.split_tagger
        windows = self._reader.windows([self._use(word, context, position)])
        return tagger.use_vectors(windows)[0]

    def density(self, word: str) -> Mixture:
        """Returns the distribution of the word's use vectors, with a component for each sense.

        For a word with fewer than `min_uses` uses, it is guessed from the word's vector.
        """
        row = self.index(word)
        densities = self._reader.split_tagger.densities(np.array([row]))
        sense_count = self._table.sizes[row]
        return Mixture(*(field[0, :sense_count] for field in densities))

    def novelty(self, word: str, context: Text, position: int | None = None) -> float:
        """Returns −log density of this use, which is high if it fits none of the word's senses."""
        density = self.density(word)
        return -float(_jitted_log_prob(density, self.use_vector(word, context, position)))

    # Whole texts

    def tag(self, text: Text, *, offsets: bool = False) -> list[Any]:
        """Returns each token of a text as (token, sense, probability). An unknown sense is None.

        With `offsets`, a start and an end follow, so that `text[start:end]` is the token as given.
        """
        return next(self.tag_all([text], offsets=offsets))

    def tag_all(self, texts: Iterable[Text], *, offsets: bool = False) -> Iterator[list[Any]]:
        """Yields `tag` for each text. It reads them in batches, quickly and in bounded memory."""
        if not offsets:
            return join_pieces(self._reader.tags(self._tokenize(texts)))
        # Offsets are into the texts as given, which this tokeniser checks but does not change.
        given_texts, _ = checked_texts(texts, "words_v1", self._rows)
        texts_to_tag, texts_to_locate = itertools.tee(given_texts)
        return map(self._with_offsets, self.tag_all(texts_to_tag), texts_to_locate)

    def _with_offsets(self, tags: Sequence[Tag], text: Text) -> list[Any]:
        require(isinstance(text, str), "Offsets need the text as a string, not a list of tokens.")
        token_spans = token_offsets(self.tokenizer, str(text))
        return [(*tag, start, end) for tag, (start, end) in zip(tags, token_spans, strict=True)]

    def encode(self, texts: Iterable[Text]) -> np.ndarray:
        """Returns [texts, D]: the average of the senses that each text calls for, of length 1.

        Rare words count most. A text with no known word gets zeros.
        """
        return self._reader.text_vectors(self._tokenize(texts))

    def compare(
        self, texts_a: Iterable[Text], texts_b: Iterable[Text], topn: int = 10
    ) -> list[Shift]:
        """Ranks the words whose use differs most between two corpora, of a text for each document.

        A score over 0 is a change beyond sampling noise. Both corpora are read with this model, so
        train it on text that covers both.
        """
        pieces_a = self._tokenize(texts_a)
        pieces_b = self._tokenize(texts_b)
        return compare_corpora(pieces_a, pieces_b, self._reader, self._table, topn)

    # Editing, which returns a new model

    def merge(self, word: str, senses: Sequence[int]) -> "Model":
        """Returns a model in which these senses of `word` are one. Its senses are numbered anew."""
        row = self.index(word)
        spelling = self.words[row]
        joined = sorted(set(senses))
        require(
            self.inventory is not None, "Only the senses of a model with split=True can be merged."
        )
        assert self.inventory is not None
        self._require_senses(spelling, joined)
        require(len(joined) > 1, "Give two senses or more to merge.")

        # Each new sense is a group of the present ones, and the commonest group comes first.
        shares = np.array(list(self.senses(spelling).values()), np.float32)
        groups = [joined] + [[sense] for sense in range(len(shares)) if sense not in joined]
        groups.sort(key=lambda group: -shares[group].sum())
        params, inventory = merge_senses(self.params, self.inventory, row, shares, groups)

        old_names = self.sense_names.get(spelling, {})
        new_names = {}
        for new_sense, group in enumerate(groups):
            group_names = [old_names[sense] for sense in group if sense in old_names]
            if group_names:
                new_names[new_sense] = ", ".join(group_names)

        return dataclasses.replace(
            self,
            params=params,
            inventory=inventory,
            sense_names=self._sense_names_with(spelling, new_names),
            merged=self.merged if spelling in self.merged else (*self.merged, spelling),
            edits=self._edits_with("merged senses", spelling),
        )

    def name(self, word: str, names: Mapping[int, str]) -> "Model":
        """Returns a model whose `sense_names[word]` has these, as {0: "money"}. "" removes one."""
        spelling = self.words[self.index(word)]
        self._require_senses(spelling, names)
        require(
            all(isinstance(name, str) for name in names.values()), "A sense's name is a string."
        )
        all_names = dict(self.sense_names.get(spelling, {}))
        for sense, name in names.items():
            all_names[int(sense)] = name
        kept = {sense: name.strip() for sense, name in sorted(all_names.items()) if name.strip()}
        require(
            len(set(kept.values())) == len(kept), f"Two senses of {spelling!r} would share a name."
        )
        return dataclasses.replace(
            self,
            sense_names=self._sense_names_with(spelling, kept),
            edits=self._edits_with("named senses", spelling),
        )

    def with_guesses(self, words: Iterable[str]) -> "Model":
        """Returns a model that also has those of `words` whose form is close to a known word's.

        Each new word is a weighted average of the known words that share its stem or its ending,
        and has a count of 0.
        """
        require(not isinstance(words, str), "Give a list of words, not one string.")
        unknown_words = [self.tokenizer.normalize(word) for word in words if word not in self]
        directions = word_forms.guess_directions(
            list(dict.fromkeys(unknown_words)), self.words, self.counts, self._table.vectors
        )
        if not directions:
            return self
        edits = self._edits_with("guessed words", next(iter(directions)))
        return dataclasses.replace(with_new_words(self, directions), edits=edits)

    def is_guess(self, word: str) -> bool:
        """Whether the corpus lacked `word`, so that its vector is a guess."""
        return bool(self.counts[self.index(word)] == 0)

    def _require_senses(self, word: str, senses: Collection[int]) -> None:
        known = list(self.senses(word))
        for sense in senses:
            require(sense in known, f"{word!r} has no sense {sense!r}. Its senses are {known}.")

    def _sense_names_with(
        self, word: str, names: Mapping[int, str]
    ) -> dict[str, Mapping[int, str]]:
        """Returns `sense_names` with one word's names replaced. A word with none has no entry."""
        sense_names = dict(self.sense_names)
        sense_names[word] = names
        if not names:
            del sense_names[word]
        return sense_names

    def _edits_with(self, change: str, word: str) -> tuple[str, ...]:
        """Returns `edits` with this change added, unless it is there already for another word."""
        if any(edit.startswith(change) for edit in self.edits):
            return self.edits
        return (*self.edits, f"{change}, as for {word!r}")

    # Saving, pickling and JAX

    def save(self, path: archive.PathLike) -> None:
        """Writes a `model.npz` atomically. It holds no text: examples go in a file beside it."""
        storage.write(path, cast(storage.ModelFields, self.__getstate__()))

    def __getstate__(self) -> dict[str, Any]:
        """Returns the fields by name, without what queries have cached."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        """Parts the arrays from the static fields, which JAX needs to be hashable."""
        fields = self.__getstate__()
        arrays = [fields.pop(name) for name in _ARRAY_FIELDS]
        fields["sense_names"] = tuple(
            (word, tuple(names.items())) for word, names in self.sense_names.items()
        )
        return arrays, tuple(fields.items())

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], arrays: Sequence[Any]) -> "Model":
        """Builds a model again from what `tree_flatten` returned."""
        fields = dict(static)
        fields.update(zip(_ARRAY_FIELDS, arrays, strict=True))
        fields["sense_names"] = {word: dict(names) for word, names in fields["sense_names"]}
        return cls(**fields)

    # From a caller's words and texts to rows and mixtures

    def _query_mixture(self, query: Query, sense: int | None = None) -> Mixture:
        """Returns one or all of a word's components, or a single Gaussian for a vector."""
        if not isinstance(query, str):
            require(sense is None, "A vector has no senses: leave out sense.")
            return self._table.mixture_at(query)
        components = self.params.logits.shape[1]
        require(
            sense is None or sense in range(components),
            f"sense must be from 0 to {components - 1}, not {sense!r}.",
        )
        mixture = select_rows(self._table.params, self.index(query))
        return mixture if sense is None else select_rows(mixture, slice(sense, sense + 1))

    def _direction(self, query: Query) -> np.ndarray:
        if isinstance(query, str):
            return self.vector(query)
        return unit_rows(self._table.mixture_at(query).means[0])

    def _mixtures_of(self, words: Words) -> Mixture:
        """Returns the mixture of a word or a vector. A list of words gives it a leading axis."""
        if isinstance(words, str):
            return self.mixture(words)
        items: list[Any] = list(words)
        is_vector = len(items) > 0 and np.asarray(items[0]).dtype.kind == "f"
        if is_vector:
            return self._table.mixture_at(items)
        return select_rows(self.params, np.array([self.index(word) for word in items], int))

    def _rows_of_words(self, queries: Sequence[Query]) -> list[int]:
        """Returns the rows of the queries that are words, and skips those that are vectors."""
        return [self.index(query) for query in queries if isinstance(query, str)]

    def _rows_of_forms(self, queries: Sequence[Query]) -> list[int]:
        """Returns the rows of the queries that are words, and of their forms, such as plurals."""
        spellings = [self.words[row] for row in self._rows_of_words(queries)]
        return word_forms.rows_of_forms(spellings, self.words)

    def _use(self, word: str, context: Text, position: int | None) -> Use:
        row = self.index(word)
        tokens, word_position = locate_word(
            self.tokenizer, self.words[row], self._respell(context), position
        )
        return Use(row, tokens, word_position)

    def _tokenize(self, texts: Iterable[Text]) -> Iterator[Piece]:
        """Checks `texts`, and returns each as a single piece of tokens, which ends the text."""
        checked, _ = checked_texts(texts, self.tokenizer, self._rows)
        return ((self.tokenizer(self._respell(text)), True) for text in checked)

    def _respell(self, text: Text) -> Text:
        """Spells a list of tokens as the vocabulary does. A string is left for the tokeniser."""
        if isinstance(text, str):
            return text
        rows = self._rows
        return [token if token in rows else self.tokenizer.normalize(token) for token in text]

    # What queries build on first use

    @functools.cached_property
    def _rows(self) -> NameIndex:
        return NameIndex(self.words, "word", "Words seen under min_count times are left out.")

    @functools.cached_property
    def _table(self) -> SenseTable:
        sizes = None if self.inventory is None else np.asarray(self.inventory.sizes)
        return SenseTable(self.words, jax.tree.map(np.asarray, self.params), sizes)

    @functools.cached_property
    def _reader(self) -> TextReader:
        return TextReader(
            rows=self._rows,
            counts=np.asarray(self.counts),
            table=self._table,
            inventory=jax.tree.map(np.asarray, self.inventory),
            load_encoder=functools.partial(external_encoder, self),
        )


def load(path: archive.PathLike, use_encoder: UseEncoder | None = None) -> Model:
    """Opens a `model.npz` written by this or any earlier release.

    A model that was trained with a `use_encoder` function needs it again, to tag its words.
    """
    return Model(**storage.read(path), use_encoder=use_encoder)


# What the rest of facetmix needs of a model, beyond what `mixtures` exports


def sense_table(model: Model) -> SenseTable:
    """Returns the model's senses as one table, for code that goes through all of them."""
    return model._table


def text_reader(model: Model) -> TextReader:
    """Returns what tags text for the model. It takes a text in pieces, so a file can stream."""
    return model._reader


def external_encoder(model: Model) -> UseEncoder:
    """Returns the encoder that the model was given, or else loads the one that it names."""
    if model.use_encoder is not None:
        return model.use_encoder
    has_views = model.inventory is not None and model.inventory.view_scaling is not None
    return bert.load_encoder(model.encoder_name, reads_passages=has_views)


def known_substitutes(model: Model, row: int) -> dict[int, list[str]]:
    """Returns `Model.substitutes` for a row, or {} if no BERT read its word."""
    if model.inventory is None or model.inventory.substitutes is None:
        return {}
    substitutes = {}
    for sense in model._table.senses(row):
        rows = model.inventory.substitutes[model._table.first_entries[row] + sense]
        substitutes[sense] = [model.words[other] for other in rows.tolist() if other != BLANK]
    return substitutes if any(substitutes.values()) else {}


def with_new_words(model: Model, directions: Mapping[str, np.ndarray]) -> Model:
    """Returns a model with more words, each of count 0 and with one sense in the given direction.

    That sense has the median length and variance of the other words' first components.
    """
    count = len(directions)
    params = model.params
    median_length = np.median(np.linalg.norm(params.means[:, 0], axis=1))
    median_log_variance = np.median(params.log_variances[:, 0], axis=0)
    new_senses = Mixture(
        logits=np.zeros(count, np.float32),
        means=median_length * unit_rows(np.array(list(directions.values()), np.float32)),
        log_variances=np.tile(median_log_variance, (count, 1)),
    )
    new_params = pad_components(new_senses, np.ones(count, int), params.logits.shape[1])

    specificity = model.specificity
    if specificity is not None:
        specificity = append_rows(specificity, count, fill=0)
    inventory = model.inventory
    if inventory is not None:
        inventory = append_unseen_words(inventory, count)
    return dataclasses.replace(
        model,
        words=(*model.words, *directions),
        counts=append_rows(model.counts, count, fill=0),
        params=jax.tree.map(lambda old, new: np.concatenate([old, new]), params, new_params),
        specificity=specificity,
        inventory=inventory,
    )
