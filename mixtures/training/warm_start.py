"""Going on from a trained model, or from someone's word vectors."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from embedcore.arrays import to_safe_float32, unit_rows
from embedcore.corpus import Corpus, gaps_after_dropping
from embedcore.errors import require
from mixtures import legacy
from mixtures.gaussians import Mixture
from mixtures.model import Model
from mixtures.options import OF_SPLIT, Options
from mixtures.senses.context_encoder import BLANK
from mixtures.senses.inventory import Senses
from mixtures.similarity import component_weights
from mixtures.training.step import State

Start = Model | tuple[Sequence[str], np.ndarray]

_SQUARED_LENGTH = 12.0  # Of a trained mean, in units of its variance, roughly.
_ACCUMULATED_A_USE = 50.0  # Adagrad then moves a word about as far as its new uses warrant.
_ASSUMED_USES = 20  # Behind a word's pre-trained vector.


def settings_of(start: Start) -> dict[str, Any]:
    """The options to go on with: a model's own, or the vectors' dimensions."""
    if not isinstance(start, Model):
        return {"dim": _checked(start)[1].shape[1]}
    _, components, dim = start.params.means.shape
    names = {field.name for field in dataclasses.fields(Options)}
    stored = legacy.upgrade_settings(start.provenance.plain_settings)
    settings = {name: value for name, value in stored.items() if name in names}
    if start.inventory is None:
        settings = {name: value for name, value in settings.items() if name not in OF_SPLIT}
    return settings | {"components": components, "dim": dim, "split": start.inventory is not None}


def with_words_of(start: Model, corpus: Corpus, min_count: int = 1) -> Corpus:
    """The corpus in the model's vocabulary, followed by its new words of `min_count` uses."""
    theirs, ours = start.tokenizer, corpus.tokenizer
    require(
        (theirs.name == "whitespace") == (ours.name == "whitespace")
        and theirs.phrases <= ours.phrases,
        f"start reads text by the tokeniser {theirs.name!r} with {len(theirs.phrases):,} phrases, "
        "and the corpus was read in another way. Read it with tokenizer=start.tokenizer.",
    )
    rows = {word: row for row, word in enumerate(start.words)}
    for word, count in zip(corpus.words, corpus.counts.tolist(), strict=True):
        if count >= min_count:
            rows.setdefault(word, len(rows))
    if tuple(rows) == corpus.words:
        return corpus
    tokens = np.array([rows.get(word, BLANK) for word in corpus.words], np.int32)[corpus.tokens]
    dropped = np.flatnonzero(tokens == BLANK)
    ends, gaps = (
        corpus.ends - dropped.searchsorted(corpus.ends),
        gaps_after_dropping(dropped, corpus.gaps),
    )
    tokens = tokens[tokens != BLANK]
    require(len(tokens), "The new text has no word of the model, and no new one that is common.")
    counts = np.bincount(tokens, minlength=len(rows))
    ends = np.unique(ends[ends > 0])
    return dataclasses.replace(
        corpus, words=tuple(rows), counts=counts, tokens=tokens, ends=ends, gaps=gaps
    )


def started(state: State, corpus: Corpus, options: Options, start: Start) -> State:
    """Known words begin at their vectors, and move the less the more text lies behind them."""
    words: Sequence[str]
    if isinstance(start, Model):
        start.provenance.require_user_functions(options)
        legacy.warn_of_removed_options(start.settings)
        words, means, uses = start.words, start.params.means, start.counts
        if options.split or means.shape[1] != options.components:
            means = np.einsum("wc,wcd->wd", component_weights(start.params), means)[:, None]
    else:
        words, vectors = _checked(start)
        means, uses = (vectors - vectors.mean(axis=0))[:, None], np.full(len(words), _ASSUMED_USES)
    require(
        means.shape[-1] == options.dim,
        f"start has {means.shape[-1]} dimensions, so dim must be that, not {options.dim}.",
    )
    theirs: dict[str, int] = {}
    for row, word in enumerate(words):
        theirs.setdefault(corpus.tokenizer.normalize(word), row)
    theirs |= {word: row for row, word in enumerate(words)}
    rows = [row for row, word in enumerate(corpus.words) if word in theirs]
    require(rows, "start has no word of the corpus. Do the two spell words alike?")
    sources = [theirs[corpus.words[row]] for row in rows]
    means = np.sqrt(_SQUARED_LENGTH * options.initial_variance) * unit_rows(means[sources])

    state = jax.tree.map(np.array, state)
    if means.shape[1] == options.trained_components:
        state.params.means[rows] = 0  # Otherwise the noise stays, and lets the components part.
    state.params.means[rows] += means
    if options.optimizer is None:
        state.accumulators[0].means[rows] += _ACCUMULATED_A_USE * uses[sources, None, None]
    if state.contexts is not None:
        state.contexts.means[rows] = means.mean(axis=1, keepdims=True)
    if isinstance(start, Model) and start.energy_params is not None:
        trained, first = jax.tree.leaves(start.energy_params), jax.tree.leaves(state.energy_params)
        require(
            list(map(np.shape, trained)) == list(map(np.shape, first)),
            "start has the parameters of its energy. Give energy_params of the same shapes again.",
        )
        structure = jax.tree.structure(state.energy_params)
        state = state._replace(energy_params=jax.tree.unflatten(structure, trained))
    if isinstance(start, Model) and means.shape[1] > 1:
        state.params.logits[rows] = start.params.logits[sources]
    return state


def settled_senses(start: Model, corpus: Corpus, options: Options) -> dict[int, Senses]:
    """The model's senses, but for unedited words that the new text uses more.

    They come without their examples, which are another corpus's text.
    """
    inventory, shares = start.inventory, component_weights(start.params)
    if inventory is None or not options.split:
        return {}
    sizes, known = inventory.sizes, len(start.words)
    is_settled = corpus.counts[:known] < np.maximum(options.min_uses, start.counts + 1)
    is_settled[[*map(start.index, [*start.sense_names, *start.merged])]] = True
    centres = inventory.first_centres
    require(
        sizes.max() <= options.components,
        f"start has words of {sizes.max()} senses, so components must be at least that.",
    )

    def senses(row: int) -> Senses:
        size, own = sizes[row], Mixture(*(field[row, : sizes[row]] for field in start.params))
        mean = shares[row, :size] @ own.means
        return Senses(
            shares[row, :size],
            inventory.centres[centres[row] :][: size * inventory.is_fitted[row]].reshape(
                -1, 2 * options.dim
            ),
            None,
            (own.means - mean) / np.linalg.norm(mean),
        )

    return {row: senses(row) for row in np.flatnonzero(is_settled & (start.counts > 0)).tolist()}


def _checked(start: object) -> tuple[Sequence[str], np.ndarray]:
    is_pair = isinstance(start, tuple | list) and len(start) == 2
    require(is_pair, "start is a Model, or (words, vectors) as from load_word_vectors.")
    assert isinstance(start, tuple | list)
    words, vectors = list(start[0]), np.asarray(start[1], np.float32)
    require(
        vectors.ndim == 2 and len(vectors) == len(words) and np.isfinite(vectors).all(),
        f"start needs a finite vector for each of its {len(words)} words, not {vectors.shape}.",
    )
    return words, to_safe_float32(vectors.ravel()).reshape(vectors.shape)
