"""A trained model and the questions that it answers."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from embedcore import archive
from embedcore.arrays import top_k, unit_rows
from embedcore.cells import NameIndex
from embedcore.corpus import GAP
from embedcore.errors import require, require_choice
from embedcore.provenance import Provenance
from embedcore.tokenizer import Text, Tokenizer, checked_texts, spans
from mixtures import bert, gaussians, similarity, storage, word_forms
from mixtures.gaussians import Mixture
from mixtures.senses.compare import Shift, compare
from mixtures.senses.context_encoder import BLANK, Lexicon
from mixtures.senses.inventory import Inventory, UseEncoder, first_rows, padded
from mixtures.senses.tag import Piece, Reader, Tag, Tagger, Use, located, whole_texts
from mixtures.similarity import Match, SenseTable
from mixtures.storage import noted

_ENTAILMENT_SLOPE = 1.0  # Logits per unit of breadth.
_ARRAYS = ("counts", "params", "specificity", "inventory", "kinds", "energy_params")
_log_prob = jax.jit(gaussians.log_prob)

Query = str | np.ndarray | Sequence[float]  # A word, or a vector of the model's dimensions.
Words = Query | Sequence[str]


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A Gaussian mixture for each word. It spells a query as its tokeniser does, ignoring case.

    It is a pytree of its arrays, so it passes through `jit`, where `params` and `mixture` work.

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
    params: Mixture  # Of NumPy arrays, with a leading word axis.
    provenance: Provenance = Provenance()
    specificity: np.ndarray | None = None  # [words, C]: each mean's length, as training left it.
    tokenizer: Tokenizer = Tokenizer()
    inventory: Inventory | None = None  # From the option `split`.
    kinds: np.ndarray | None = None  # [3, pairs]: narrow word, broad word, and phrases that say so.
    converged: bool | None = None  # Whether the last epoch changed the loss by under 1%, if known.
    energy_params: Any = None  # Those of an energy of your own, as trained.
    sense_names: Mapping[str, Mapping[int, str]] = dataclasses.field(default_factory=dict)
    merged: tuple[str, ...] = ()  # The words whose senses `merge` has joined.
    encoder_name: str = ""  # Of the encoder that reads some words' uses, if any does.
    use_encoder: UseEncoder | None = None  # That encoder. It is not saved.
    edits: tuple[str, ...] = ()  # What has been changed since training.

    def __repr__(self) -> str:
        words, components, dim = self.params.means.shape
        return f"<mixtures.Model: {words} words, {components} components of {dim} dimensions>"

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what queries have cached."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __contains__(self, word: object) -> bool:
        return word in self._rows or self.tokenizer.normalize(str(word)) in self._rows

    def index(self, word: str) -> int:
        """The row of `word` in `params`. The KeyError for an unknown word offers close ones."""
        return self._rows[word if word in self._rows else self.tokenizer.normalize(str(word))]

    def mixture(self, word: str) -> Mixture:
        """The word's distribution, for `kl_approx` and the other pure functions."""
        row = self.index(word)
        return jax.tree.map(lambda field: field[row], self.params)

    def vector(self, word: str, sense: int | None = None) -> np.ndarray:
        """The direction, of length 1, of one sense's mean or of the whole mixture's."""
        row = self.index(word)
        if sense is None:
            return self._table.vectors[row].copy()
        return unit_rows(self._query(word, sense).means[0])

    def senses(self, word: str) -> dict[int, float]:
        """The word's senses and their shares of its uses, commonest first.

        A sense has the number of its component. Components that coincide are one sense.
        """
        return self._table.senses(self.index(word))

    def examples(self, word: str) -> dict[int, list[str]]:
        """For each sense, a few typical stretches of the corpus, as the tokens that trained.

        "[…]" stands for words that training left out, such as rare ones.
        """
        row, inventory = self.index(word), self.inventory
        require(inventory is not None, "This model keeps no examples. Train one with split=True.")
        assert inventory is not None
        first = self._first_examples[row]
        return {
            sense: [
                " ".join("[…]" if t == GAP else self.words[t] for t in example if t != BLANK)
                for example in inventory.examples[first + sense].tolist()
                if max(example) != BLANK
            ]
            for sense in self.senses(word)
        }

    def most_similar(
        self, word: Query, sense: int | None = None, topn: int = 10, *, metric: str = "cosine"
    ) -> list[Match]:
        """The nearest (word, sense, score) to a vector, to one sense of a word, or to any of them.

        Each word appears once, in its nearest sense. `metric` is "cosine" between means, or
        "kl" for −KL(query ‖ neighbour).
        """
        require_choice("metric", metric, ("cosine", "kl"))
        score = self._table.cosines if metric == "cosine" else self._table.minus_kls
        return self._table.best(score(self._query(word, sense)).max(0), topn, self._own_rows(word))

    def analogy(
        self, a: Query, b: Query, c: Query, topn: int = 10, *, among: int = 20_000
    ) -> list[Match]:
        """`a` is to `b` as `c` is to what? The (word, sense, cosine) nearest to b − a + c.

        Only the `among` commonest words can answer, since rare ones are near too much. Other
        forms of the three are left out, unless `a` and `b` begin alike.
        """
        first, second, third = (
            self.vector(each) if isinstance(each, str) else unit_rows(self._query(each).means[0])
            for each in (a, b, c)
        )
        is_about_forms = (
            isinstance(a, str) and isinstance(b, str) and a[:3].lower() == b[:3].lower()
        )
        excluded = self._own_rows(a, b, c) if is_about_forms else self._rows_of_forms(a, b, c)
        excluded += np.argsort(-self.counts, kind="stable")[among:].tolist()
        return self._table.best_whole(second - first + third, topn, excluded)

    def hypernyms(self, word: Query, sense: int | None = None, topn: int = 10) -> list[Match]:
        """The (word, sense, score) that `word`, or one sense of it, is likeliest a kind of."""
        scored = similarity.relatives(
            self._table, self.kinds, self._query(word, sense), broader=True
        )
        return self._table.best(scored, topn, self._rows_of_forms(word))

    def hyponyms(self, word: Query, sense: int | None = None, topn: int = 10) -> list[Match]:
        """The (word, sense, score) that are likeliest kinds of `word`, or of one sense of it."""
        scored = similarity.relatives(
            self._table, self.kinds, self._query(word, sense), broader=False
        )
        return self._table.best(scored, topn, self._rows_of_forms(word))

    def most_ambiguous(self, topn: int = 10, *, among: int = 5000) -> list[tuple[str, float]]:
        """Of the `among` commonest words, those whose senses are furthest apart and all in use.

        The score is the expected cosine distance between two senses drawn by their weights,
        times the square of the lower `specificity`, which is small for a vague word like "which".
        """
        rows = top_k(self.counts, among)
        weights, directions = self._table.weights[rows], unit_rows(self.params.means[rows])
        squares = np.ones_like(weights) if self.specificity is None else self.specificity[rows] ** 2
        distances = 1 - directions @ directions.swapaxes(1, 2)
        distances *= np.minimum(squares[:, None], squares[..., None]) / (squares.mean() + 1e-30)
        spread = np.einsum("wi,wij,wj->w", weights, distances, weights)
        return [(self.words[rows[best]], float(spread[best])) for best in top_k(spread, topn)]

    def disambiguate(self, word: str, context: Text, *, position: int | None = None) -> np.ndarray:
        """The probability of each component of `word` in `context`, a text or a list of tokens.

        `position` is the word's place among the tokens, by default its first. If it isn't
        among them, all count equally; if none is known, the result is the word's weights.
        """
        return self._reader.probabilities([self._use(word, context, position)])[0]

    def disambiguate_all(self, uses: Iterable[tuple[str, Text, int | None]]) -> np.ndarray:
        """[uses, C]: `disambiguate` for each word, context and position, but faster."""
        return self._reader.probabilities([self._use(*use) for use in uses])

    def use_vector(self, word: str, context: Text, position: int | None = None) -> np.ndarray:
        """[F]: one use of `word`, in the space of its `density`."""
        return self._tagger.vectors(self._reader.windows([self._use(word, context, position)]))[0]

    def density(self, word: str) -> Mixture:
        """The distribution of the word's use vectors: [senses], [senses, F] and [senses, 1]."""
        row = self.index(word)
        return Mixture(
            *(x[0, : self._table.sizes[row]] for x in self._tagger.densities(np.array([row])))
        )

    def novelty(self, word: str, context: Text, position: int | None = None) -> float:
        """−log density of this use: higher where it fits none of the word's senses."""
        return -float(_log_prob(self.density(word), self.use_vector(word, context, position)))

    def tag(self, text: Text, *, offsets: bool = False) -> list[Any]:
        """Each token of a text as (token, sense, probability). An unknown one has no sense.

        With `offsets`, a start and an end follow, so that `text[start:end]` is the token as given.
        """
        tags = next(self.tag_all([text]))
        if not offsets:
            return tags
        require(isinstance(text, str), "Offsets are into a string, not a list of tokens.")
        return [(*tag, *at) for tag, at in zip(tags, spans(self.tokenizer, str(text)), strict=True)]

    def tag_all(self, texts: Iterable[Text]) -> Iterator[list[Tag]]:
        """`tag` for each text. It reads them in batches, which is faster, in bounded memory."""
        return whole_texts(self._reader.tags(self._tokenized(texts)))

    def compare(
        self, texts_a: Iterable[Text], texts_b: Iterable[Text], topn: int = 10
    ) -> list[Shift]:
        """The words whose senses' shares differ most between two corpora, the most first."""
        return self._compare(self._tokenized(texts_a), self._tokenized(texts_b), topn=topn)

    def merge(self, word: str, senses: Sequence[int]) -> "Model":
        """A new model in which these senses of `word` are one. Its senses are numbered anew."""
        return merge(self, word, senses)

    def name(self, word: str, names: Mapping[int, str]) -> "Model":
        """A new model whose `sense_names[word]` has these, as in {0: "money"}. "" removes one."""
        return name(self, word, names)

    def encode(self, texts: Iterable[Text]) -> np.ndarray:
        """[len(texts), D]: the average of the senses that each text calls for, of length 1.

        Rare words count most. A text with no known word gets zeros.
        """
        return self._reader.vectors(self._tokenized(texts))

    def similarity(self, a: Words, b: Words, metric: str | None = None) -> Any:
        """A float for two words, or an array for lists, which are paired in order.

        `metric` is "mean_cos", "avg_cos", "max_cos", "kl_approx", "kl_variational" or "kl_comp";
        or "AvgCos" and so on. The default is `default_metric`.
        """
        metric = metric or self.default_metric
        names = {name.replace("_", ""): name for name in similarity.SIMILARITIES}
        metric = names.get(metric.lower().replace("_", ""), metric)
        require_choice("metric", metric, similarity.SIMILARITIES)
        return similarity.in_pairs(similarity.SIMILARITIES[metric], self._side(a), self._side(b))

    @property
    def default_metric(self) -> str:
        """The cosine of the mixtures' means if the words were split, or else the paper's AvgCos."""
        return "avg_cos" if self.inventory is None else "mean_cos"

    def entails(self, a: Words, b: Words) -> Any:
        """From 0 to 1, how much `a` looks like a kind of `b`. It is a ranking, not a probability.

        The larger of `entails(a, b)` and `entails(b, a)` gives the direction.
        """
        sides, settings = (self._side(a), self._side(b)), self.settings
        slope = 40 / 3 if self.inventory else 40  # Of models whose variances have no set spread.
        if settings.get("breadth") and "variance_spread" in settings:
            slope = _ENTAILMENT_SLOPE * 2 / settings["variance_spread"]
        related = (1 + similarity.in_pairs(similarity.SIMILARITIES["max_cos"], *sides)) / 2
        return related * expit(slope * similarity.in_pairs(similarity.closest_containment, *sides))

    def with_guesses(self, words: Iterable[str]) -> "Model":
        """A Model that also has those of `words` whose form is close to known words'."""
        require(not isinstance(words, str), "Give a list of words, not one string.")
        unknown = dict.fromkeys(self.tokenizer.normalize(w) for w in words if w not in self)
        guessed = word_forms.guesses(list(unknown), self.words, self.counts, self._table.vectors)
        if not guessed:
            return self
        edits = noted(self.edits, "guessed words", next(iter(guessed)))
        return dataclasses.replace(self, **word_forms.extended(self, guessed), edits=edits)

    def is_guess(self, word: str) -> bool:
        """Whether the corpus lacked `word`, so that its vector is a guess."""
        return bool(self.counts[self.index(word)] == 0)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The fields of the Options that trained it."""
        return self.provenance.settings

    def save(self, path: archive.PathLike) -> None:
        """Writes a `model.npz` atomically. It holds no text: examples go in a file beside it."""
        storage.write(path, self.__getstate__())

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        names = tuple((word, tuple(own.items())) for word, own in self.sense_names.items())
        others = {"sense_names": names}
        static = (field.name for field in dataclasses.fields(self) if field.name not in _ARRAYS)
        pairs = tuple((name, others.get(name, getattr(self, name))) for name in static)
        return [getattr(self, name) for name in _ARRAYS], pairs

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], arrays: Sequence[Any]) -> "Model":
        fields = dict(static) | dict(zip(_ARRAYS, arrays, strict=True))
        fields["sense_names"] = {word: dict(own) for word, own in fields["sense_names"]}
        return cls(**fields)

    def _compare(self, *sides: Iterable[Piece], topn: int) -> list[Shift]:
        first, second = map(self._reader.tags, sides)
        return compare(first, second, self._split_sizes, topn)

    def _use(self, word: str, context: Text, position: int | None) -> Use:
        row = self.index(word)
        context = context if isinstance(context, str) else self._spelled(context)
        return Use(row, *located(self.tokenizer, self.words[row], context, position))

    def _spelled(self, tokens: Iterable[str]) -> list[str]:
        rows = self._rows
        return [token if token in rows else self.tokenizer.normalize(token) for token in tokens]

    def _query(self, word: Query, sense: int | None = None) -> Mixture:
        """The senses asked about. A vector is one sense of the typical length and variance."""
        if not isinstance(word, str):
            require(sense is None, "A vector has no senses: leave out sense.")
            return self._table.at(word)
        components = self.params.logits.shape[1]
        require(
            sense is None or sense in range(components),
            f"sense must be from 0 to {components - 1}, not {sense!r}.",
        )
        chosen = slice(None) if sense is None else slice(sense, sense + 1)
        return Mixture(*(np.asarray(field[chosen]) for field in self.mixture(word)))

    def _side(self, words: Any) -> Mixture:
        if isinstance(words, str):
            return self.mixture(words)
        words = list(words)
        if words and np.asarray(words[0]).dtype.kind == "f":
            return self._table.at(words)
        rows = np.array([*map(self.index, words)], int)
        return jax.tree.map(lambda field: field[rows], self.params)

    def _own_rows(self, *queries: Query) -> list[int]:
        return [self.index(query) for query in queries if isinstance(query, str)]

    def _rows_of_forms(self, *queries: Query) -> list[int]:
        own = [self.words[row] for row in self._own_rows(*queries)]
        stems = tuple(word[:3] for word in own)
        return [
            row
            for row, word in enumerate(self.words)
            if word.startswith(stems) and any(word_forms.are_forms(word, each) for each in own)
        ]

    def _tokenized(self, texts: Iterable[Text]) -> Iterator[tuple[list[str], bool]]:
        read = self.tokenizer
        return (
            (read(text if isinstance(text, str) else self._spelled(text)), True)
            for text in checked_texts(texts, self.tokenizer, self._rows)[0]
        )

    @functools.cached_property
    def _rows(self) -> NameIndex:
        return NameIndex(self.words, "word", "Words seen under min_count times are left out.")

    @functools.cached_property
    def _table(self) -> SenseTable:
        sizes = None if self.inventory is None else np.asarray(self.inventory.sizes)
        return SenseTable(self.words, jax.tree.map(np.asarray, self.params), sizes)

    @functools.cached_property
    def _reader(self) -> Reader:
        tagger = self._tagger if self.inventory else None
        return Reader(self._rows, np.asarray(self.counts), self._table, self._lexicon, tagger)

    @functools.cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon.of(self._table.vectors, np.asarray(self.counts))

    @functools.cached_property
    def _tagger(self) -> Tagger:
        require(self.inventory is not None, "Only a model with split=True has densities of uses.")
        inventory, logits = jax.tree.map(np.asarray, (self.inventory, self.params.logits))
        encoder = functools.cache(lambda: self.use_encoder or bert.remembered(self.encoder_name))
        return Tagger(self.words, inventory, self._lexicon, logits, encoder)

    @functools.cached_property
    def _split_sizes(self) -> dict[str, int]:
        """For each word of several senses, one more than its highest sense's number."""
        table = self._table
        counts = table.sizes if table.is_split else np.ptp(table.sense_of, axis=1) + 1
        return {self.words[row]: int(table.sizes[row]) for row in np.flatnonzero(counts > 1)}

    @functools.cached_property
    def _first_examples(self) -> np.ndarray:
        return first_rows(self._table.sizes)


def load(path: archive.PathLike, use_encoder: UseEncoder | None = None) -> Model:
    """Opens a `model.npz` written by this or any earlier release.

    A model that was trained with a `use_encoder` function needs it again, to tag its words.
    """
    return Model(**storage.read(path), use_encoder=use_encoder)


# MERGED from mixtures/editing.py
# Merging and naming a trained model's senses. Each gives a new Model.


def name(model: Any, word: str, names: Mapping[int, str]) -> Any:
    word = model.words[model.index(word)]
    _require_senses(model, word, names)
    require(all(isinstance(each, str) for each in names.values()), "A sense's name is a string.")
    own = {**model.sense_names.get(word, {}), **{int(sense): text for sense, text in names.items()}}
    own = {sense: text.strip() for sense, text in sorted(own.items()) if text.strip()}
    require(len(set(own.values())) == len(own), f"Two senses of {word!r} would share a name.")
    edits = noted(model.edits, "named senses", word)
    return dataclasses.replace(model, sense_names=_with(model.sense_names, word, own), edits=edits)


def merge(model: Any, word: str, senses: Collection[int]) -> Any:
    row, inventory = model.index(word), model.inventory
    word, senses = model.words[row], sorted(set(senses))
    require(inventory is not None, "Only the senses of a model with split=True can be merged.")
    _require_senses(model, word, senses)
    require(len(senses) > 1, "Give two senses or more to merge.")
    size, shares = inventory.sizes[row], np.array([*model.senses(word).values()], np.float32)
    groups = [senses, *([sense] for sense in range(size) if sense not in senses)]
    groups.sort(key=lambda group: -shares[group].sum())

    def averaged(table: np.ndarray) -> np.ndarray:
        return np.stack([shares[own] @ table[own] / shares[own].sum() for own in groups])

    def spliced(table: np.ndarray, first: int, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([table[:first], rows, table[first + size :]])

    def examples(group: list[int]) -> np.ndarray:
        """Taken from each sense in turn."""
        mixed = inventory.examples[first + np.array(group)].swapaxes(0, 1).reshape(-1, width)
        return mixed[np.argsort(np.all(mixed == BLANK, axis=1), kind="stable")][
            : len(mixed) // len(group)
        ]

    first, centre = first_rows(inventory.sizes)[row], inventory.first_centres[row]
    width, logits = inventory.examples.shape[-1], np.log([shares[own].sum() for own in groups])
    gaussians = Mixture(logits, *(averaged(field[row]) for field in model.params[1:]))
    new = padded(gaussians, np.array([len(groups)]), model.params.logits.shape[1])
    params, sizes = Mixture(*map(np.array, model.params)), inventory.sizes.copy()
    for field, own in zip(params, new, strict=True):
        field[row] = own[0]
    sizes[row] = len(groups)
    centres = unit_rows(averaged(inventory.centres[centre:][:size]))
    inventory = inventory._replace(
        sizes=sizes,
        examples=spliced(inventory.examples, first, np.stack([*map(examples, groups)])),
        centres=spliced(inventory.centres, centre, centres),
    )
    old = model.sense_names.get(word, {})
    joined = {n: ", ".join(old[s] for s in own if s in old) for n, own in enumerate(groups)}
    names = _with(model.sense_names, word, {sense: own for sense, own in joined.items() if own})
    merged = tuple(dict.fromkeys([*model.merged, word]))
    edits = noted(model.edits, "merged senses", word)
    return dataclasses.replace(
        model, params=params, inventory=inventory, sense_names=names, merged=merged, edits=edits
    )


def _with(names: Mapping[str, Any], word: str, own: Mapping[int, str]) -> dict[str, Any]:
    return {each: named for each, named in {**names, word: own}.items() if named}


def _require_senses(model: Any, word: str, senses: Collection[int]) -> None:
    known = list(model.senses(word))
    for sense in senses:
        require(sense in known, f"{word!r} has no sense {sense!r}. Its senses are {known}.")
