"""Splits each word's single Gaussian into one for each of its senses. Begin with `split_words`.

This is our default method, and is not in the paper, which trains all components from the start.

A *use* is one occurrence of a word, and its *use vector* describes the text around it. It comes
from our context encoder, or from that and an *external* encoder such as a BERT.

A sense has two summaries. Its *centre* is the direction of its cluster of use vectors, and tags new
uses. Its *mean use* is its uses' average by our context encoder, and places it among the words.
Only a Gaussian in the space of word vectors has a *mean*.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from embedcore.arrays import unit_rows
from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.progress import StageCallbacks
from mixtures.gaussians import Mixture
from mixtures.options import Options
from mixtures.senses import context_encoder
from mixtures.senses.clusters import Clusterer, WordClusters
from mixtures.senses.context_encoder import BLANK, Lexicon, Projection
from mixtures.senses.examples import (
    LEAST_EXAMPLE_POSTERIOR,
    choose_examples,
    quote_chosen_uses,
    random_examples,
)
from mixtures.senses.external import ExternalReader, fit_projection
from mixtures.senses.inventory import (
    SUBSTITUTES,
    Inventory,
    Senses,
    UseEncoder,
    ViewScaling,
    first_rows,
    pad_components,
)
from mixtures.senses.sample import (
    LEAST_WORDS,
    UseSample,
    draw_uses,
    passages_at,
    rows_to_split,
    windows_at,
)
from mixtures.senses.tag import SplitTagger


class ExternalEncoder(NamedTuple):
    """The user's encoder, and the rows of the words that it encodes, or None for all of them."""

    encode: UseEncoder
    rows: np.ndarray | None


class InheritedSenses(NamedTuple):
    """What splitting keeps of a warm start's model."""

    inventory: Inventory  # The model's inventory, whose encoders serve again.
    senses: Mapping[int, Senses]  # By row, the senses of the words that stay as they were.


def split_words(
    rng: np.random.Generator,
    params: Mixture,
    corpus: Corpus,
    counts: np.ndarray,
    options: Options,
    stages: StageCallbacks,
    external: ExternalEncoder | None,
    inherited: InheritedSenses | None,
) -> tuple[Mixture, Inventory]:
    """Splits the words of `params`, which have one component each, into their senses.

    `counts` are the model's, which include a warm start's. The result has `options.components`
    components for every word, and an inventory that says which of them are senses.
    """
    if inherited is None:
        inherited = InheritedSenses(_empty_inventory(options), senses={})
    inventory = inherited.inventory
    lexicon = Lexicon.of(params.means[:, 0], counts)

    # 1. Draw uses of every word, and choose the words that have enough of them to split.
    sample = draw_uses(rng, corpus, options)
    rows = rows_to_split(sample, options)
    if external is not None and not inherited.senses:
        require(
            len(rows) > 0,
            f"An encoder needs at least {LEAST_WORDS} words that each occur {options.min_uses} "
            "times or more. Give more text.",
        )
    is_external = _mark_external_words(len(counts), rows, external, inherited)

    senses: dict[int, Senses] = {}
    if len(rows) > 0:
        # 2. Learn to encode a use as a vector, unless a warm start has the encoders.
        reader = ExternalReader(external.encode, corpus.words, lexicon) if external else None
        inventory = _fit_encoders(rng, inventory, sample, rows, lexicon, reader, options, stages)

        # 3. Cluster each word's use vectors by EM. Each cluster is a sense.
        frequencies = counts / counts.sum()
        if external is not None and external.rows is not None:
            frequencies[external.rows] = 0  # So a word that the user listed is no function word.
        clusterer = Clusterer(sample, frequencies, lexicon, inventory, reader, options, stages)
        clusters = clusterer.cluster_words(rows, is_external)

        # 4. Place each sense among the words, by a linear map from its mean use.
        senses, to_centre = _place_senses(clusters, lexicon)
        if inherited.inventory.encoder is None:
            inventory = inventory._replace(to_centre=to_centre)
    senses.update(inherited.senses)

    # 5. Give each sense a component, and examples from this corpus.
    inventory = _record_senses(inventory, senses, is_external, sample, options)
    params = _split_components(params, senses, inventory.sizes, lexicon, options.components)
    _quote_inherited_senses(inventory, inherited, params, sample, lexicon, external)
    return params, inventory


def _empty_inventory(options: Options) -> Inventory:
    empty = np.zeros(0)
    variance = np.float32(options.use_variance)
    return Inventory(sizes=empty, examples=empty, centres=empty, is_fitted=empty, variance=variance)


def _mark_external_words(
    word_count: int, rows: np.ndarray, external: ExternalEncoder | None, inherited: InheritedSenses
) -> np.ndarray:
    """Returns, for every word, whether its use vectors come from the external encoder."""
    is_external = np.zeros(word_count, bool)
    if external is not None:
        is_external[rows if external.rows is None else np.intersect1d(rows, external.rows)] = True
    # Inherited senses stay with the encoder that found them.
    inherited_rows = list(inherited.senses)
    was_external = inherited.inventory.is_external
    is_external[inherited_rows] = False if was_external is None else was_external[inherited_rows]
    return is_external


# Fitting the encoders

# The numbers of words, and of each one's uses, to which an encoder's projection is fitted.
_PROJECTION_WORDS = 2000
_PROJECTION_USES = 50
_EXTERNAL_PROJECTION_WORDS = 800
_EXTERNAL_PROJECTION_USES = 2400  # In all.


def _fit_encoders(
    rng: np.random.Generator,
    inventory: Inventory,
    sample: UseSample,
    rows: np.ndarray,
    lexicon: Lexicon,
    reader: ExternalReader | None,
    options: Options,
    stages: StageCallbacks,
) -> Inventory:
    """Adds our context encoder, and an external encoder's projection, if `inventory` lacks them."""

    def draw_positions(word_count: int, use_count: int) -> np.ndarray:
        positions, _ = sample.take(rng.permutation(rows)[:word_count], use_count)
        return positions

    if inventory.encoder is None:
        positions_by_word = draw_positions(_PROJECTION_WORDS, _PROJECTION_USES)
        encoder = context_encoder.fit_encoder(
            rng, sample.corpus, lexicon, sample.positions, positions_by_word, options, stages
        )
        inventory = inventory._replace(encoder=encoder)

    if reader is not None and inventory.external is None:
        word_count = min(_EXTERNAL_PROJECTION_WORDS, len(rows))
        use_count = min(_EXTERNAL_PROJECTION_USES // word_count, options.min_uses)
        windows = windows_at(sample.corpus, draw_positions(word_count, use_count).ravel())

        def fit_external_projection() -> list[np.ndarray]:
            stages.report("trying the encoder on many words", 0)
            context_vectors = context_encoder.encode_all(inventory.encoder, lexicon, windows)
            by_word = context_vectors.reshape(word_count, use_count, -1)
            return jax.tree.leaves(fit_projection(reader.read(windows), by_word))

        *scaling, centre, matrix, spread = stages.keep("encoder", fit_external_projection)
        inventory = inventory._replace(
            view_scaling=ViewScaling(*scaling),
            external=Projection(centre, matrix),
            external_spread=spread,
        )
    return inventory


# Placing the senses among the words

_RIDGE = 1e-2  # As a share of the features' mean sum of squares.


def _place_senses(
    clusters: Mapping[int, WordClusters], lexicon: Lexicon
) -> tuple[dict[int, Senses], np.ndarray]:
    """Finds each sense's offset from its word's direction, in the space of word vectors.

    A word's vector is nearly linear in its mean use (Arora et al. 2018). So that map is fitted on
    whole words, and applied to each sense's difference from its word. The offsets of one word
    average to 0, so a split word keeps its direction, and splitting costs nothing in similarity.

    It also returns the map in the other direction, which is `Inventory.to_centre`.
    """
    word_mean_uses = np.stack([word.shares @ word.mean_uses for word in clusters.values()])
    lengths = np.linalg.norm(word_mean_uses, axis=1) + 1e-6
    directions = lexicon.directions[list(clusters)]
    to_direction = _ridge_regression(features=unit_rows(word_mean_uses), targets=directions)

    senses = {}
    for index, (row, word) in enumerate(clusters.items()):
        differences = (word.mean_uses - word_mean_uses[index]) / lengths[index]
        senses[row] = Senses(
            shares=word.shares,
            centres=word.centres,
            examples=word.examples,
            offsets=differences @ to_direction,
            substitutes=word.substitutes,
        )
    return senses, _ridge_regression(features=directions, targets=word_mean_uses)


def _ridge_regression(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the matrix W for which `features @ W` is close to `targets`."""
    gram = features.T @ features
    gram += (_RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    return np.linalg.solve(gram, features.T @ targets).astype(np.float32)


# Building the inventory and the components


def _record_senses(
    inventory: Inventory,
    senses: Mapping[int, Senses],
    is_external: np.ndarray,
    sample: UseSample,
    options: Options,
) -> Inventory:
    """Returns `inventory` with these senses. Any other word gets one, with random examples."""
    sense_counts = np.ones(len(is_external), np.int32)
    is_fitted = np.zeros(len(is_external), bool)
    for row, word in senses.items():
        sense_counts[row] = len(word.shares)
        is_fitted[row] = len(word.centres) > 0

    first_senses = first_rows(sense_counts)
    examples = np.repeat(random_examples(sample, options.examples), sense_counts, axis=0)
    centres = [np.zeros((0, 2 * options.dim))]
    substitutes = np.full((sense_counts.sum(), SUBSTITUTES), BLANK, np.int32)
    for row, word in sorted(senses.items()):
        centres.append(word.centres)
        word_senses = slice(first_senses[row], first_senses[row] + sense_counts[row])
        if word.examples is not None:
            examples[word_senses] = word.examples
        elif sense_counts[row] > 1:  # The word's random examples could be of any sense.
            examples[word_senses] = BLANK
        if word.substitutes is not None:
            substitutes[word_senses] = word.substitutes

    return inventory._replace(
        sizes=sense_counts,
        examples=examples,
        centres=np.vstack(centres, dtype=np.float32),
        is_fitted=is_fitted,
        is_external=is_external if is_external.any() else None,
        substitutes=substitutes if np.any(substitutes != BLANK) else None,
    )


def _split_components(
    params: Mixture,
    senses: Mapping[int, Senses],
    sense_counts: np.ndarray,
    lexicon: Lexicon,
    components: int,
) -> Mixture:
    """Returns a component for each sense: its word's Gaussian, with its own weight and mean."""
    flat_table = Mixture(*(np.repeat(field[:, 0], sense_counts, axis=0) for field in params))
    first_senses = first_rows(sense_counts)
    for row, word in senses.items():
        word_senses = slice(first_senses[row], first_senses[row] + sense_counts[row])
        flat_table.logits[word_senses] = np.log(word.shares)
        if sense_counts[row] > 1:
            # The senses are scaled so that their root mean square length is the word's length.
            means = lexicon.directions[row] + word.offsets
            rms_length = np.sqrt(word.shares @ np.sum(means**2, axis=1))
            word_length = np.linalg.norm(params.means[row, 0])
            flat_table.means[word_senses] = means * word_length / rms_length
    return pad_components(flat_table, sense_counts, components)


# A warm start's examples

_TAGGED_USES = 60  # Among this many uses of a word, a sense with a 5% share gets a few.


def _quote_inherited_senses(
    inventory: Inventory,
    inherited: InheritedSenses,
    params: Mixture,
    sample: UseSample,
    lexicon: Lexicon,
    external: ExternalEncoder | None,
) -> None:
    """Fills in `inventory.examples` for inherited senses, with their surest uses in this corpus."""
    can_quote = (inventory.sizes > 1) & (sample.use_counts > 0)
    if external is None and inventory.is_external is not None:
        can_quote &= ~inventory.is_external
    rows = np.array([row for row in inherited.senses if can_quote[row]], int)
    example_count = inventory.examples.shape[1]
    if len(rows) == 0 or example_count == 0:
        return

    def load_encoder() -> UseEncoder:
        assert external is not None
        return external.encode

    corpus = sample.corpus
    tagger = SplitTagger(corpus.words, inventory, lexicon, params.logits, load_encoder)
    positions, is_padding = sample.take(rows, _TAGGED_USES)
    flat_posteriors = tagger.probabilities(windows_at(corpus, positions.ravel()))
    posteriors = flat_posteriors.reshape(*positions.shape, -1).swapaxes(1, 2)  # [words, C, uses]
    is_eligible = (posteriors > LEAST_EXAMPLE_POSTERIOR) & ~is_padding[:, None]
    choose_for_words = jax.vmap(functools.partial(choose_examples, count=example_count))
    passages = jnp.asarray(passages_at(corpus, positions))
    chosen_uses = choose_for_words(jnp.asarray(posteriors), is_eligible, passages)
    examples = quote_chosen_uses(corpus, positions, np.asarray(chosen_uses))

    first_senses = first_rows(inventory.sizes)
    for row, word_examples in zip(rows, examples, strict=True):
        sense_count = inventory.sizes[row]
        word_senses = slice(first_senses[row], first_senses[row] + sense_count)
        inventory.examples[word_senses] = word_examples[:sense_count]
