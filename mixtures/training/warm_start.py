"""The warm start: training from an earlier Model, or from pre-trained word vectors.

In the order that a fit calls them:

1. `inherited_settings` gives the options to inherit.
2. `extend_vocabulary` puts the new corpus in the model's vocabulary.
3. `apply_start` sets the first parameters.
4. `inherited_senses` and `inherit_records` give `finish` what the new model keeps.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from embedcore.arrays import to_safe_float32, unit_rows
from embedcore.corpus import Corpus, gaps_after_dropping
from embedcore.errors import require
from embedcore.legacy import warn_of_removed_options
from mixtures import legacy
from mixtures.model import Model
from mixtures.options import OF_SPLIT, Options
from mixtures.senses.inventory import Senses, first_rows
from mixtures.senses.split import InheritedSenses
from mixtures.similarity import component_weights
from mixtures.training.step import State

Start = Model | tuple[Sequence[str], np.ndarray]

_DROPPED = -1  # The new id of a word that is left out of the vocabulary.
_SQUARED_LENGTH = 12.0  # A trained mean's squared length is about this many times its variance.
# With this in its accumulator for each earlier use, a word moves as far as its new uses warrant.
_ACCUMULATED_PER_USE = 50.0
_ASSUMED_USES = 20  # A pre-trained vector counts as this many earlier uses.


def inherited_settings(start: Start) -> dict[str, Any]:
    """Returns the options to inherit: a model's own, or only the dimensions of word vectors."""
    if not isinstance(start, Model):
        _, vectors = _checked_vectors(start)
        return {"dim": vectors.shape[1]}

    is_split = start.inventory is not None
    names = {field.name for field in dataclasses.fields(Options)}
    if not is_split:
        names -= set(OF_SPLIT)
    stored = legacy.upgrade_settings(start.provenance.plain_settings)
    settings = {name: value for name, value in stored.items() if name in names}
    _, components, dim = start.params.means.shape
    settings.update(components=components, dim=dim, split=is_split)
    return settings


def extend_vocabulary(start: Model, corpus: Corpus, min_count: int = 1) -> Corpus:
    """Renumbers a corpus, so that the model's words come first, and then its own new words.

    A new word with fewer than `min_count` uses is dropped.
    """
    tokenizer = start.tokenizer
    splits_alike = (tokenizer.name == "whitespace") == (corpus.tokenizer.name == "whitespace")
    require(
        splits_alike and tokenizer.phrases <= corpus.tokenizer.phrases,
        f"start was trained with the tokeniser {tokenizer.name!r} and {len(tokenizer.phrases):,} "
        "phrases, and the corpus was read in another way. Read it with tokenizer=start.tokenizer.",
    )
    rows = {word: row for row, word in enumerate(start.words)}
    for word, count in zip(corpus.words, corpus.counts.tolist(), strict=True):
        if count >= min_count and word not in rows:
            rows[word] = len(rows)
    if tuple(rows) == corpus.words:
        return corpus

    new_ids = np.array([rows.get(word, _DROPPED) for word in corpus.words], np.int32)
    tokens = new_ids[corpus.tokens]
    dropped_positions = np.flatnonzero(tokens == _DROPPED)
    tokens = tokens[tokens != _DROPPED]
    require(
        len(tokens),
        "The new text has none of the model's words, and no new word that reaches min_count.",
    )
    ends = corpus.ends - dropped_positions.searchsorted(corpus.ends)
    return dataclasses.replace(
        corpus,
        words=tuple(rows),
        counts=np.bincount(tokens, minlength=len(rows)),
        tokens=tokens,
        ends=np.unique(ends[ends > 0]),  # This drops the documents that are now empty.
        gaps=gaps_after_dropping(dropped_positions, corpus.gaps),
    )


# The first parameters


def apply_start(state: State, corpus: Corpus, options: Options, start: Start) -> State:
    """Returns a copy of a random state, in which the words of `start` begin at their vectors.

    The more text lies behind a word, the less Adagrad will move it.
    """
    if isinstance(start, Model):
        start.provenance.require_user_functions(options)
        warn_of_removed_options(start.settings, legacy.REMOVED_OPTIONS)
    start_words, start_means, start_counts = _words_means_and_counts(start, options)
    require(
        start_means.shape[-1] == options.dim,
        f"start has {start_means.shape[-1]} dimensions, so dim must be that, not {options.dim}.",
    )
    rows, start_rows = _shared_words(corpus, start_words)
    length = np.sqrt(_SQUARED_LENGTH * options.initial_variance)
    means = length * unit_rows(start_means[start_rows])
    components = means.shape[1]

    state = jax.tree.map(np.array, state)  # The copy is changed in place below.
    if components == options.trained_components:
        state.params.means[rows] = means
    else:  # All components begin at one vector, and their random noise lets them separate.
        state.params.means[rows] += means
    if state.contexts is not None:
        state.contexts.means[rows] = means.mean(axis=1, keepdims=True)
    if options.optimizer is None:
        word_accumulators, _, _ = state.accumulators
        word_accumulators.means[rows] += _ACCUMULATED_PER_USE * start_counts[start_rows, None, None]

    if isinstance(start, Model):
        if components > 1:
            state.params.logits[rows] = start.params.logits[start_rows]
        if start.energy_params is not None:
            energy_params = _restore_tree(start.energy_params, like=state.energy_params)
            state = state._replace(energy_params=energy_params)
    return state


def _words_means_and_counts(
    start: Start, options: Options
) -> tuple[Sequence[str], np.ndarray, np.ndarray]:
    """Returns the words of `start`, their means [words, 1 or C, D], and their counts."""
    if not isinstance(start, Model):
        words, vectors = _checked_vectors(start)
        centred = vectors - vectors.mean(axis=0)
        return words, centred[:, None], np.full(len(words), _ASSUMED_USES)
    means = start.params.means
    if options.split or means.shape[1] != options.components:
        means = np.einsum("wc,wcd->wd", component_weights(start.params), means)[:, None]
    return start.words, means, start.counts


def _checked_vectors(start: tuple[Sequence[str], np.ndarray]) -> tuple[list[str], np.ndarray]:
    """Checks a user's `(words, vectors)`, and returns them with the vectors in float32."""
    is_pair = isinstance(start, tuple | list) and len(start) == 2
    require(is_pair, "start is a Model, or (words, vectors) as from load_word_vectors.")
    words = list(start[0])
    vectors = np.asarray(start[1], np.float32)
    require(
        vectors.ndim == 2 and len(vectors) == len(words) and np.isfinite(vectors).all(),
        f"start needs a finite vector for each of its {len(words)} words, not {vectors.shape}.",
    )
    return words, to_safe_float32(vectors.ravel()).reshape(vectors.shape)


def _shared_words(corpus: Corpus, start_words: Sequence[str]) -> tuple[list[int], list[int]]:
    """Returns the rows in the corpus, and in `start_words`, of the words that both have."""
    # A word matches its exact spelling, or else the first that the tokeniser normalises to it.
    start_rows: dict[str, int] = {}
    for row, word in enumerate(start_words):
        start_rows.setdefault(corpus.tokenizer.normalize(word), row)
    for row, word in enumerate(start_words):
        start_rows[word] = row
    rows = [row for row, word in enumerate(corpus.words) if word in start_rows]
    require(rows, "start has none of the corpus's words. Do the two spell words alike?")
    return rows, [start_rows[corpus.words[row]] for row in rows]


def _restore_tree(stored: PyTree, like: PyTree) -> PyTree:
    """Puts an energy's stored parameters in the user's own type of tree, which saving loses."""
    stored_leaves = jax.tree.leaves(stored)
    leaves, structure = jax.tree.flatten(like)
    require(
        [np.shape(leaf) for leaf in stored_leaves] == [np.shape(leaf) for leaf in leaves],
        "start was trained with energy_params. Give energy_params of the same shapes again.",
    )
    return jax.tree.unflatten(structure, stored_leaves)


# What the finished model keeps


def inherited_senses(
    start: Model | None, corpus: Corpus, options: Options
) -> InheritedSenses | None:
    """Returns the encoders and the senses that splitting keeps, or None if `start` has none.

    A word keeps its senses unless the new corpus uses it more often than the old text did, and at
    least `min_uses` times. Senses that were named or merged always stay. The examples are left
    behind, since they quote another corpus.
    """
    if start is None or start.inventory is None:
        return None
    inventory = start.inventory
    most_senses = inventory.sizes.max()
    require(
        most_senses <= options.components,
        f"start has words with {most_senses} senses, so components must be at least that.",
    )

    new_counts = corpus.counts[: len(start.words)]
    keeps_senses = (new_counts <= start.counts) | (new_counts < options.min_uses)
    for word in [*start.sense_names, *start.merged]:
        keeps_senses[start.index(word)] = True
    keeps_senses[start.counts == 0] = False  # A guessed word has no senses to keep.

    all_shares = component_weights(start.params)
    first_centres = inventory.first_centres
    first_senses = first_rows(inventory.sizes)
    substitutes = inventory.substitutes
    senses = {}
    for row in np.flatnonzero(keeps_senses).tolist():
        sense_count = inventory.sizes[row]
        centre_count = sense_count if inventory.is_fitted[row] else 0
        centres = inventory.centres[first_centres[row] : first_centres[row] + centre_count]
        shares = all_shares[row, :sense_count]
        sense_means = start.params.means[row, :sense_count]
        word_mean = shares @ sense_means
        word_senses = slice(first_senses[row], first_senses[row] + sense_count)
        senses[row] = Senses(
            shares=shares,
            centres=centres.reshape(-1, 2 * options.dim),
            examples=None,
            offsets=(sense_means - word_mean) / np.linalg.norm(word_mean),
            substitutes=None if substitutes is None else substitutes[word_senses],
        )
    return InheritedSenses(inventory, senses)


def inherit_records(model: Model, start: Model) -> Model:
    """Gives a new model the way of reading text, names, merges and encoder of its warm start."""
    read_with = {**start.provenance.read_with, **model.provenance.read_with}
    encoder_source = start if model.use_encoder is None else model
    return dataclasses.replace(
        model,
        provenance=dataclasses.replace(model.provenance, read_with=read_with),
        sense_names=start.sense_names,
        merged=start.merged,
        encoder_name=encoder_source.encoder_name,
        use_encoder=encoder_source.use_encoder,
    )
