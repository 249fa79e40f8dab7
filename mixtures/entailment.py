"""(narrow, broad) pairs of words from English phrases such as "metals such as tin" (Hearst 1992).

They are matched on token ids, with no tagger: a plural ending stands in for "is a noun".
"""

import functools
from collections.abc import Iterator, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import Corpus
from mixtures.gaussians import Gaussian, Mixture
from mixtures.options import Options
from mixtures.senses.inventory import first_rows, in_use, padded
from mixtures.similarity import containment

_BROAD_FIRST = ("such as", "including", "especially", "like", "particularly")
_BROAD_LAST = ("and other", "or other", "and many other", "and some other")
_DEFINITIONS = ("type of", "kind of", "form of", "species of")  # After "tin is a".
_EXAMPLES_AFTER, _EXAMPLES_BEFORE = 4, 2  # How many tokens beside a phrase may be examples.
_PLURAL_ENDINGS = (("ies", "y"), ("s", ""), ("es", ""))
_PIECE = 2**22

_Pairs = tuple[np.ndarray, np.ndarray]


def singulars(words: Sequence[str]) -> np.ndarray:
    """For each word, the row of its singular if it looks like a plural, or else its own."""
    rows = {word: row for row, word in enumerate(words)}

    def singular(word: str) -> str:
        if len(word) <= 3 or word.endswith("ss"):
            return word
        forms = (word[: -len(end)] + new for end, new in _PLURAL_ENDINGS if word.endswith(end))
        return next((form for form in forms if form in rows), word)

    return np.array([rows[singular(word)] for word in words])


def candidate_pairs(corpus: Corpus, is_plural: np.ndarray) -> _Pairs:
    """The narrow and the broad word of every match. Most are noise, for the caller to filter."""
    rows = {word: row for row, word in enumerate(corpus.words)}
    found = [np.empty((2, 0), int)]
    for start in range(0, len(corpus.tokens), _PIECE):
        tokens = np.asarray(corpus.tokens[start : start + _PIECE])
        for narrow, broad in _matches(tokens, rows, is_plural):
            places = np.stack([narrow, broad])
            documents = corpus.ends.searchsorted(start + places, side="right")
            found.append(tokens[places[:, documents[0] == documents[1]]])
    narrow, broad = np.hstack(found)
    return narrow, broad


def _matches(
    tokens: np.ndarray, rows: Mapping[str, int], is_plural: np.ndarray
) -> Iterator[_Pairs]:
    """Positions of narrow words, and of their broad ones."""
    # Padding lets every match look to either side. No word is -1, and none of it is plural.
    margin = _EXAMPLES_AFTER + 3
    padded, plural = np.pad(tokens, margin, constant_values=-1), np.pad(is_plural[tokens], margin)

    def find(phrase: str) -> _Pairs:
        """The positions just before and just after each occurrence."""
        ids = [rows.get(word, -2) for word in phrase.split()]
        starts = np.flatnonzero(padded == ids[0])
        for offset, word in enumerate(ids[1:], 1):
            starts = starts[padded[starts + offset] == word]
        return starts - 1, starts + len(ids)

    def where(ok: np.ndarray, narrow: np.ndarray, broad: np.ndarray) -> _Pairs:
        ok = ok & (padded[narrow] >= 0) & (padded[broad] >= 0)
        return narrow[ok] - margin, broad[ok] - margin

    for before, after in map(find, _BROAD_FIRST):
        for offset in range(_EXAMPLES_AFTER):
            yield where(plural[before], after + offset, before)
    for before, after in map(find, _BROAD_LAST):
        head = np.where(plural[after], after, after + 1)  # "and other soft metals"
        for offset in range(_EXAMPLES_BEFORE):
            yield where(plural[head], before - offset, head)
    for before, after in map(find, _DEFINITIONS):
        is_defined = np.isin(padded[before - 1], [rows.get("is", -2), rows.get("are", -2)])
        yield where(is_defined, before - 2, after)


# MERGED from mixtures/training/variances.py
# Variances that say how broad each sense is, learned by gradient through the KL.
#
# A window is symmetric, so it can't tell which of two words is the broader. A phrase such as "metals
# such as tin" can. It is a training pair, whose loss asks that KL(tin ‖ metal) be the smaller
# direction (after Athiwaratkun & Wilson 2018). Each variance starts from its trained value.


_FUNCTION_WORDS = 100  # The commonest words, which a phrase's slots catch by accident.
_STEPS, _LEARNING_RATE = 150, 0.2


def find_kinds(means: np.ndarray, corpus: Corpus, counts: np.ndarray, related: float) -> np.ndarray:
    """[3, pairs]: the rows of a narrow and a broad word, singular, and how many phrases say so."""
    singular = singulars(corpus.words)
    pairs = np.stack(candidate_pairs(corpus, singular != np.arange(len(singular))))
    function_words = top_k(counts, min(_FUNCTION_WORDS, len(counts) // 10))
    pairs = pairs[:, ~np.isin(pairs, function_words).any(axis=0)]
    is_related = _closest_senses(means, *pairs)[2] > related
    return np.vstack(np.unique(singular[pairs[:, is_related]], axis=1, return_counts=True))


def order_loss(narrow: Gaussian, broad: Gaussian, spread: float) -> Float[Array, " pairs"]:
    """Small where KL(narrow ‖ broad) is below KL(broad ‖ narrow), by a margin set by `spread`."""
    return jax.nn.softplus(-2 / spread * containment(narrow, broad))


def learn_variances(
    params: Mixture,
    sizes: np.ndarray | None,
    words: Sequence[str],
    counts: np.ndarray,
    kinds: np.ndarray,
    options: Options,
) -> Mixture:
    """`sizes` is each word's number of senses, or None if every component is one.

    A word's means are scaled together to length 1, so that a KL does not reflect how common it is.
    """
    components, dim = params.means.shape[1:]
    own_sizes = np.full(len(words), components) if sizes is None else sizes
    singular, first = singulars(words), first_rows(own_sizes)
    owner, component = np.nonzero(in_use(own_sizes, components))
    logits, means, trained = (field[owner, component] for field in params)
    shares = np.exp(logits) / np.bincount(owner, np.exp(logits))[owner]
    means /= np.sqrt(np.bincount(owner, shares * np.sum(means**2, axis=1)) + 1e-30)[owner, None]

    # A sense of a plural has the breadth of its singular's closest sense.
    closest = first[singular[owner]] + _closest_to(means, params.means, singular[owner], own_sizes)
    tied = np.where(singular[owner] == owner, np.arange(len(owner)), closest)
    own, other, _ = _closest_senses(params.means, *kinds[:2])
    pairs = np.stack([first[kinds[0]] + own, first[kinds[1]] + other])

    uses = np.bincount(singular, counts, len(singular))[owner] * shares + 1e-9
    prior = (options.frequency_prior * np.log(uses) + trained.mean(axis=1)).astype(np.float32)
    prior -= np.median(prior[tied])
    shapes = trained - trained.mean(axis=1, keepdims=True) + np.log(options.typical_variance / dim)
    rows, pairs = np.unique(pairs, return_inverse=True)
    senses = Gaussian(means[rows], shapes[rows])
    breadths = np.array(prior)
    if len(rows):
        breadths[rows] = _descend(prior[rows], senses, pairs.reshape(2, -1), kinds[2], options)
    log_variances = np.float32(shapes + options.variance_spread * breadths[tied, None])
    if sizes is None:
        return Mixture(
            params.logits, *(x.reshape(len(words), components, -1) for x in (means, log_variances))
        )
    return padded(Mixture(logits, means, log_variances), sizes, components)


@functools.partial(jax.jit, static_argnums=4)
def _descend(
    prior: Array, senses: Gaussian, pairs: Array, phrases: Array, options: Options
) -> Array:
    """The breadths b that lower Σ order_loss + λ/2·|b − prior|². A log variance gains spread·b."""
    (narrow, broad), spread = (
        (jax.tree.map(lambda x, at=at: x[at], senses) for at in pairs),
        options.variance_spread,
    )
    optimizer = optax.adam(optax.linear_schedule(_LEARNING_RATE, 0, _STEPS))

    def loss(breadths: Array) -> Array:
        widened = (
            each._replace(log_variance=each.log_variance + spread * breadths[at, None])
            for each, at in zip((narrow, broad), pairs, strict=True)
        )
        of_pairs = phrases @ order_loss(*widened, spread)  # type: ignore[call-arg, arg-type]
        return of_pairs + options.prior_strength / 2 * jnp.sum((breadths - prior) ** 2)

    def step(_: Array, carry: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1])
        return carry[0] + updates, state

    return jax.lax.fori_loop(0, _STEPS, step, (prior, optimizer.init(prior)))[0]


def _closest_to(
    senses: np.ndarray, means: np.ndarray, rows: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """For each of `senses` [S, D], the closest sense of the word in `rows`."""
    closest, split = np.zeros(len(rows), int), np.flatnonzero(sizes[rows] > 1)
    cosines = np.einsum("sd,scd->sc", senses[split], unit_rows(means[rows[split]]))
    closest[split] = np.where(in_use(sizes[rows[split]], means.shape[1]), cosines, -2).argmax(
        axis=1
    )
    return closest


def _closest_senses(means: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each pair of words: the closest component of each, and the cosine between the two."""
    components, best, cosine = means.shape[1], np.zeros(len(a), int), np.zeros(len(a))
    for start in range(0, len(a), 2**13):
        part = slice(start, start + 2**13)
        cosines = unit_rows(means[a[part]]) @ unit_rows(means[b[part]]).swapaxes(1, 2)
        cosines = cosines.reshape(-1, components**2)
        # A spare component repeats an earlier one, which must win despite rounding.
        best[part] = (cosines - 1e-5 * np.arange(components**2)).argmax(axis=1)
        cosine[part] = cosines.max(axis=1)
    return *np.divmod(best, components), cosine
