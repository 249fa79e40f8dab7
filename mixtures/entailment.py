"""Entailment: whether one sense is a kind of another, as tin is a kind of metal.

A narrow sense should lie within a broad one, so that KL(tin ‖ metal) < KL(metal ‖ tin). A context
window is symmetric, and can't teach that. English phrases such as "metals such as tin" can (Hearst
1992). There are three steps, in the order of this file:

1. `find_kinds` collects the *kinds*, the (narrow, broad) pairs of words that such phrases name.
2. `learn_variances` fits each sense's *breadth*, a number that scales its variance, so that the
   kinds have their KLs the right way round (after Athiwaratkun & Wilson 2018).
3. `entailment_scores` and `hypernym_scores` answer a trained model's queries.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import expit

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import Corpus
from embedcore.device_arrays import look_up
from mixtures.gaussians import Gaussian, Mixture, Scalar, gaussian_kl
from mixtures.senses.inventory import first_rows, pad_components, sense_mask
from mixtures.similarity import SIMILARITIES, SenseTable, component_cosines, score_pairs
from mixtures.word_forms import singular_rows

if TYPE_CHECKING:
    import optax

# Each column has the row of a narrow word, the row of a broad word, and how many phrases pair them.
Kinds = Int[np.ndarray, "3 pairs"]


# 1. Finding the kinds

_LEAST_COSINE = 0.3  # Most matches are noise, so only a pair of related words is believed.
_FUNCTION_WORDS = 100  # A phrase catches this many of the commonest words only by accident.

_BROAD_FIRST = ("such as", "including", "especially", "like", "particularly")  # "metals like tin"
_BROAD_LAST = ("and other", "or other", "and many other", "and some other")  # "tin or other metals"
_DEFINITIONS = ("type of", "kind of", "form of", "species of")  # "tin is a kind of metal"
_EXAMPLES_AFTER = 4  # The number of tokens after "such as" that may be narrow words.
_EXAMPLES_BEFORE = 2  # The number of tokens before "and other" that may be narrow words.

_MARGIN = _EXAMPLES_AFTER + 3  # Padding, so that every match can look to either side.
_PADDING_ID = -1
_ABSENT_ID = -2  # The id of a phrase's word that the corpus lacks. It matches no token.
_TOKENS_AT_ONCE = 2**22
_PAIRS_AT_ONCE = 2**13


def find_kinds(means: np.ndarray, corpus: Corpus, counts: np.ndarray) -> Kinds:
    """Returns the (narrow, broad) pairs that the corpus's phrases name, in their singular forms.

    Args:
        means: [words, C, D], which tell whether the two words of a pair are related.
        corpus: The text to search.
        counts: The model's count of each word, which tells the function words.
    """
    singulars = singular_rows(corpus.words)
    is_plural = singulars != np.arange(len(singulars))
    pairs = _candidate_pairs(corpus, is_plural)

    function_words = top_k(counts, min(_FUNCTION_WORDS, len(counts) // 10))
    has_function_word = np.isin(pairs, function_words).any(axis=0)
    pairs = pairs[:, ~has_function_word]
    _, _, cosines = _closest_components(means, pairs[0], pairs[1])
    pairs = pairs[:, cosines > _LEAST_COSINE]

    distinct_pairs, phrase_counts = np.unique(singulars[pairs], axis=1, return_counts=True)
    return np.vstack([distinct_pairs, phrase_counts])


def _candidate_pairs(corpus: Corpus, is_plural: np.ndarray) -> Int[np.ndarray, "2 matches"]:
    """Returns the rows of the narrow and the broad word of every match within one document."""
    rows = {word: row for row, word in enumerate(corpus.words)}
    pairs = [np.empty((2, 0), int)]
    for start in range(0, len(corpus.tokens), _TOKENS_AT_ONCE):
        tokens = np.asarray(corpus.tokens[start : start + _TOKENS_AT_ONCE])
        for positions in _match_phrases(tokens, rows, is_plural):
            documents = corpus.ends.searchsorted(start + positions, side="right")
            is_within_a_document = documents[0] == documents[1]
            pairs.append(tokens[positions[:, is_within_a_document]])
    return np.hstack(pairs)


def _match_phrases(
    tokens: np.ndarray, rows: Mapping[str, int], is_plural: np.ndarray
) -> Iterator[Int[np.ndarray, "2 matches"]]:
    """Yields the positions in `tokens` of narrow words and of their broad words.

    There is no part-of-speech tagger: a plural ending stands in for "is a noun".
    """
    padded_tokens = np.pad(tokens, _MARGIN, constant_values=_PADDING_ID)
    is_plural_at = np.pad(is_plural[tokens], _MARGIN)

    def around(phrase: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions just before and just after each occurrence of `phrase`."""
        ids = [rows.get(word, _ABSENT_ID) for word in phrase.split()]
        starts = np.flatnonzero(padded_tokens == ids[0])
        for offset in range(1, len(ids)):
            starts = starts[padded_tokens[starts + offset] == ids[offset]]
        return starts - 1, starts + len(ids)

    def matches(narrow: np.ndarray, broad: np.ndarray, where: np.ndarray) -> np.ndarray:
        """Keeps the pairs of positions that `where` allows and that are outside the padding."""
        positions = np.stack([narrow, broad])
        are_words = np.all(padded_tokens[positions] != _PADDING_ID, axis=0)
        return positions[:, where & are_words] - _MARGIN

    for phrase in _BROAD_FIRST:
        before, after = around(phrase)
        for offset in range(_EXAMPLES_AFTER):
            yield matches(narrow=after + offset, broad=before, where=is_plural_at[before])

    for phrase in _BROAD_LAST:
        before, after = around(phrase)
        noun = np.where(is_plural_at[after], after, after + 1)  # As in "and other soft metals".
        for offset in range(_EXAMPLES_BEFORE):
            yield matches(narrow=before - offset, broad=noun, where=is_plural_at[noun])

    copulas = [rows.get("is", _ABSENT_ID), rows.get("are", _ABSENT_ID)]
    for phrase in _DEFINITIONS:
        article, after = around(phrase)
        follows_a_copula = np.isin(padded_tokens[article - 1], copulas)
        yield matches(narrow=article - 2, broad=after, where=follows_a_copula)


def _closest_components(
    means: np.ndarray, rows_a: np.ndarray, rows_b: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns, for each pair of words, the closest component of each and the cosine of the two."""
    components = means.shape[1]
    # A spare component repeats an earlier one, which must win despite rounding.
    tie_breakers = 1e-5 * np.arange(components**2)
    closest = np.zeros(len(rows_a), int)
    best_cosines = np.zeros(len(rows_a))
    for start in range(0, len(rows_a), _PAIRS_AT_ONCE):
        batch = slice(start, start + _PAIRS_AT_ONCE)
        cosines = unit_rows(means[rows_a[batch]]) @ unit_rows(means[rows_b[batch]]).swapaxes(1, 2)
        cosines = cosines.reshape(-1, components**2)
        closest[batch] = (cosines - tie_breakers).argmax(axis=1)
        best_cosines[batch] = cosines.max(axis=1)
    components_a, components_b = np.divmod(closest, components)
    return components_a, components_b, best_cosines


# 2. Learning the variances

# The log variance that a sense gains per unit of breadth. With more, the KL would no longer measure
# likeness. A model does not record this, and its `entails` assumes it.
VARIANCE_SPREAD = 0.05
# A typical sense's variance, summed over the dimensions. It suits means of length 1.
_TYPICAL_VARIANCE = 1.0
# The prior breadth per unit of log count: until a phrase says otherwise, commoner is broader.
_FREQUENCY_PRIOR = 0.2
# The prior weighs as much as this many phrases, because most phrases are noise.
_PRIOR_STRENGTH = 4.0

_STEPS = 150
_LEARNING_RATE = 0.2


def containment(a: Gaussian, b: Gaussian) -> Scalar:
    """Returns a number from −1 to 1, which is above 0 if `a` lies within `b`.

    containment = (KL(b ‖ a) − KL(a ‖ b)) / (KL(b ‖ a) + KL(a ‖ b))
    """
    kl_a_b = gaussian_kl(a, b)
    kl_b_a = gaussian_kl(b, a)
    return (kl_b_a - kl_a_b) / (kl_b_a + kl_a_b + 1e-6)


def order_loss(narrow: Gaussian, broad: Gaussian) -> Float[Array, " pairs"]:
    """Returns a logistic loss, which is small where KL(narrow ‖ broad) < KL(broad ‖ narrow)."""
    return jax.nn.softplus(-_logits_per_containment(VARIANCE_SPREAD) * containment(narrow, broad))


def _logits_per_containment(variance_spread: float) -> float:
    """Returns the scale at which a difference of 1 in breadth is worth about one logit."""
    return 2 / variance_spread


def learn_variances(
    params: Mixture,
    sizes: np.ndarray | None,
    words: Sequence[str],
    counts: np.ndarray,
    kinds: Kinds,
) -> Mixture:
    """Returns `params` with variances that say how broad each sense is.

    Each breadth starts from the sense's trained variance and its count, and the kinds then move it.
    A word's means are also scaled to length 1, so that a KL does not reflect how common it is.

    Args:
        params: The trained mixtures, [words, C, ...].
        sizes: Each word's number of senses, or None if every component is a sense.
        words: The vocabulary.
        counts: Each word's count.
        kinds: From `find_kinds`.
    """
    word_count, components, dim = params.means.shape
    sense_counts = np.full(word_count, components) if sizes is None else sizes
    singulars = singular_rows(words)

    # From here on, an array has one row for each sense. `word_rows` gives each sense's word.
    word_rows, sense_numbers = np.nonzero(sense_mask(sense_counts, components))
    logits = params.logits[word_rows, sense_numbers]
    means = params.means[word_rows, sense_numbers]
    trained_log_variances = params.log_variances[word_rows, sense_numbers]
    shares = np.exp(logits) / np.bincount(word_rows, np.exp(logits))[word_rows]
    squared_lengths = np.bincount(word_rows, shares * np.sum(means**2, axis=1))  # [words]
    means /= np.sqrt(squared_lengths + 1e-30)[word_rows, None]

    # A sense of a plural takes the breadth of its singular's closest sense.
    singular_word_rows = singulars[word_rows]
    closest_senses = _closest_senses(means, params.means, singular_word_rows, sense_counts)
    breadth_sources = np.where(
        singular_word_rows == word_rows,
        np.arange(len(word_rows)),
        first_rows(sense_counts)[singular_word_rows] + closest_senses,
    )

    counts_with_plurals = np.bincount(singulars, counts, minlength=word_count)
    sense_uses = counts_with_plurals[word_rows] * shares + 1e-9
    trained_breadths = trained_log_variances.mean(axis=1)
    priors = (_FREQUENCY_PRIOR * np.log(sense_uses) + trained_breadths).astype(np.float32)
    priors -= np.median(priors[breadth_sources])

    # At a breadth of 0, a sense has the typical variance, in the proportions that training gave it.
    proportions = trained_log_variances - trained_breadths[:, None]
    base_log_variances = proportions + np.log(_TYPICAL_VARIANCE / dim)
    sense_pairs = _sense_pairs(kinds, params.means, sense_counts)
    breadths = _fit_breadths(priors, Gaussian(means, base_log_variances), sense_pairs, kinds[2])
    log_variances = base_log_variances + VARIANCE_SPREAD * breadths[breadth_sources, None]

    senses = Mixture(logits, means, log_variances.astype(np.float32))
    if sizes is not None:
        return pad_components(senses, sizes, components)
    return Mixture(
        params.logits,
        senses.means.reshape(word_count, components, -1),
        senses.log_variances.reshape(word_count, components, -1),
    )


def _closest_senses(
    vectors: np.ndarray, means: np.ndarray, rows: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Returns, for each i, the sense of the word in `rows[i]` that is closest to `vectors[i]`."""
    closest = np.zeros(len(rows), int)
    has_a_choice = sizes[rows] > 1
    ambiguous_rows = rows[has_a_choice]
    cosines = np.einsum("nd,ncd->nc", vectors[has_a_choice], unit_rows(means[ambiguous_rows]))
    is_sense = sense_mask(sizes[ambiguous_rows], means.shape[1])
    closest[has_a_choice] = np.where(is_sense, cosines, -np.inf).argmax(axis=1)
    return closest


def _sense_pairs(kinds: Kinds, means: np.ndarray, sizes: np.ndarray) -> Int[np.ndarray, "2 pairs"]:
    """Takes each pair of words to mean their two closest senses, as rows of a flat table."""
    narrow_rows, broad_rows, _ = kinds
    narrow_senses, broad_senses, _ = _closest_components(means, narrow_rows, broad_rows)
    first = first_rows(sizes)
    return np.stack([first[narrow_rows] + narrow_senses, first[broad_rows] + broad_senses])


def _fit_breadths(
    priors: np.ndarray, senses: Gaussian, pairs: np.ndarray, phrase_counts: np.ndarray
) -> np.ndarray:
    """Returns every sense's breadth. A sense that is in none of `pairs` keeps its prior."""
    breadths = priors.copy()
    paired, renumbered_pairs = np.unique(pairs, return_inverse=True)
    if len(paired):
        breadths[paired] = _descend(
            priors[paired],
            Gaussian(senses.mean[paired], senses.log_variance[paired]),
            renumbered_pairs.reshape(2, -1),
            phrase_counts,
            _adam(),
        )
    return breadths


@functools.cache
def _adam() -> "optax.GradientTransformation":
    import optax  # It is slow to import, and no query needs it.

    return optax.adam(optax.linear_schedule(_LEARNING_RATE, 0, _STEPS))


@functools.partial(jax.jit, static_argnames="optimizer")
def _descend(
    priors: Float[Array, " senses"],
    senses: Gaussian,
    pairs: Int[Array, "2 pairs"],
    phrase_counts: Int[Array, " pairs"],
    optimizer: "optax.GradientTransformation",
) -> Float[Array, " senses"]:
    """Finds the breadths b that minimise Σ phrases·order_loss + _PRIOR_STRENGTH/2·|b − prior|²."""
    narrow_rows, broad_rows = pairs
    narrow = Gaussian(senses.mean[narrow_rows], senses.log_variance[narrow_rows])
    broad = Gaussian(senses.mean[broad_rows], senses.log_variance[broad_rows])

    def widen(sense: Gaussian, breadths: Array) -> Gaussian:
        return Gaussian(sense.mean, sense.log_variance + VARIANCE_SPREAD * breadths[:, None])

    def loss(breadths: Array) -> Array:
        narrow_breadths, broad_breadths = look_up(breadths, pairs)
        pair_losses = order_loss(widen(narrow, narrow_breadths), widen(broad, broad_breadths))
        return phrase_counts @ pair_losses + _PRIOR_STRENGTH / 2 * jnp.sum((breadths - priors) ** 2)

    def step(_: Array, carry: tuple[Array, "optax.OptState"]) -> tuple[Array, "optax.OptState"]:
        breadths, optimizer_state = carry
        updates, optimizer_state = optimizer.update(jax.grad(loss)(breadths), optimizer_state)
        return breadths + updates, optimizer_state

    with jax.default_matmul_precision("highest"):
        breadths, _ = jax.lax.fori_loop(0, _STEPS, step, (priors, optimizer.init(priors)))
    return breadths


# 3. Answering queries

# Logits per unit of containment, for a model whose variances were not learned with a set spread.
_SLOPE_IF_TRAINED = 40
_SLOPE_IF_SPLIT = 40 / 3

_LENDING_COSINE = 0.5  # A word this close to the query lends its phrases, as tin may to zinc.
_BASE_EVIDENCE = 0.1  # The evidence for a pair that no phrase names.


def entailment_scores(
    narrow: Mixture, broad: Mixture, variance_spread: float | None, is_split: bool
) -> Any:
    """Scores from 0 to 1 how much `narrow` looks like a kind of `broad`.

    It takes the two closest senses, and multiplies their closeness by a sigmoid of their
    containment. As in `score_pairs`, either side may be a list of words.

    Args:
        narrow: The mixture of a word.
        broad: The mixture of another word.
        variance_spread: What the model's variances were learned with, or None if nothing set it.
        is_split: Whether the model's senses came from splitting.
    """
    if variance_spread is not None:
        slope = _logits_per_containment(variance_spread)
    elif is_split:
        slope = _SLOPE_IF_SPLIT
    else:
        slope = _SLOPE_IF_TRAINED
    closeness = (1 + score_pairs(SIMILARITIES["max_cos"], narrow, broad)) / 2
    return closeness * expit(slope * score_pairs(_containment_of_closest_senses, narrow, broad))


def _containment_of_closest_senses(f: Mixture, g: Mixture) -> Scalar:
    i, j = jnp.divmod(component_cosines(f, g).argmax(), len(g.logits))
    f_sense = Gaussian(f.means[i], f.log_variances[i])
    g_sense = Gaussian(g.means[j], g.log_variances[j])
    return containment(f_sense, g_sense)


def hypernym_scores(
    table: SenseTable, kinds: Kinds | None, query: Mixture, broader: bool
) -> np.ndarray:
    """Scores each entry of `table` as a hypernym of `query`, or with `broader=False` as a hyponym.

    An entry on the wrong side of the query, by the KL, gets −inf. Any other gets its squared
    cosine, times the square root of the evidence from phrases.
    """
    cosines = table.cosines(query)  # [the query's components, entries]
    scores = np.maximum(cosines, 0) ** 2
    if kinds is not None:
        evidence = _phrase_evidence(kinds, table.max_by_word(cosines), broader)
        scores = scores * np.sqrt(_BASE_EVIDENCE + evidence[:, table.entry_rows])
    is_broader = table.kls_from(query) < table.kls_to(query)
    return np.where(is_broader == broader, scores, -np.inf).max(axis=0)


def _phrase_evidence(kinds: Kinds, word_cosines: np.ndarray, broader: bool) -> np.ndarray:
    """Sums the phrases that pair each word with the query, or with a word that is like the query.

    `word_cosines` and the result are both [the query's components, words].
    """
    narrow_rows, broad_rows, phrase_counts = kinds
    query_side = narrow_rows if broader else broad_rows
    answer_side = broad_rows if broader else narrow_rows

    # It rises from 0 at `_LENDING_COSINE` to 1 for the query itself.
    likeness = (word_cosines[:, query_side] - _LENDING_COSINE) / (1 - _LENDING_COSINE)
    pair_evidence = np.log1p(phrase_counts) * np.maximum(0, likeness) ** 2  # [components, pairs]
    word_count = word_cosines.shape[1]
    return np.stack([np.bincount(answer_side, row, minlength=word_count) for row in pair_evidence])
