"""From one Gaussian for each word to one for each of its senses.

The senses' weighted mean keeps the direction of the word's own vector, so that splitting a word
costs nothing in similarity.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.mesh import device_mesh
from embedcore.progress import Stages
from embedcore.search import top_k, unit_rows
from mixtures import uses
from mixtures.bounds import Mixture
from mixtures.inventory import (
    Inventory,
    Senses,
    as_tokens,
    external_vectors,
    first_rows,
    padded,
)
from mixtures.options import Options
from mixtures.tagging import Tagger
from mixtures.training.sense_batches import (
    MOST_WORDS,
    External,
    Fitter,
    Sample,
    draw_uses,
    random_examples,
    tagged_examples,
)
from mixtures.training.use_network import fit_encoder
from mixtures.uses import Lexicon, Projection

_LEAST_WORDS = 8  # With fewer to compare, nothing says what an unrelated use looks like.
_GROUPS, _EXTERNAL_GROUPS = (2000, 50), (150, 10)  # Words and uses, that a projection is fitted to.
_RIDGE = 1e-2  # Of the mean squared feature.
_LEAST_SPREAD = 0.01  # Or else rounding could part senses.


def split_words(
    rng: np.random.Generator,
    params: Mixture,
    corpus: Corpus,
    counts: np.ndarray,
    options: Options,
    stages: Stages,
    external: External | None = None,
    earlier: Inventory | None = None,
    settled: Mapping[int, Senses] | None = None,
) -> tuple[Mixture, Inventory]:
    """Splits the words of `params`, which have one component each.

    `counts` are the model's. An `earlier` model gives its encoders, and the senses that stay.
    """
    vectors, settled, size = params.means[:, 0], settled or {}, len(counts)
    lexicon, sample = Lexicon.of(vectors, counts), draw_uses(rng, corpus, options)
    common = top_k(corpus.counts, MOST_WORDS)
    common = common[(corpus.counts[common] >= options.min_uses) & (sample.sizes[common] > 0)]
    blank: Any = np.zeros(0)
    inventory = earlier or Inventory(blank, blank, blank, blank, np.float32(options.use_variance))
    is_external = np.zeros(size, bool)
    if inventory.is_external is not None:
        is_external[list(settled)] = inventory.is_external[list(settled)]
    require(
        len(common) >= _LEAST_WORDS or not external or settled,
        f"An encoder needs {_LEAST_WORDS} words of {options.min_uses} uses. Give more text.",
    )
    found: dict[int, Senses] = {}
    if len(common) >= _LEAST_WORDS:
        if inventory.encoder is None:
            groups = sample.of(rng.permutation(common)[: _GROUPS[0]], _GROUPS[1])[0]
            encoder = fit_encoder(rng, corpus, lexicon, sample.positions, groups, options, stages)
            inventory = inventory._replace(encoder=encoder)
        if external:
            wanted = common if external.rows is None else np.intersect1d(common, external.rows)
            is_external[np.setdiff1d(wanted, list(settled))] = True
            if inventory.external is None:
                fit = functools.partial(
                    _fit_external, rng, corpus, sample, common, external, options
                )
                *parts, spread = stages.keep("encoder", fit)
                inventory = inventory._replace(external=Projection(*parts), external_spread=spread)
        fitter = Fitter(corpus, sample, lexicon, inventory, external, options, device_mesh())
        found, to_centre = _with_offsets(dict(fitter.senses(common, is_external, stages)), lexicon)
        if not (earlier and earlier.encoder):
            inventory = inventory._replace(to_centre=to_centre)
    inventory = inventory._replace(
        examples=random_examples(corpus, sample, options.examples),
        is_external=is_external if is_external.any() else None,
    )
    params, inventory = _assembled(params, inventory, {**found, **settled}, lexicon, options)

    # The senses that `start` found came without examples, and are quoted from this corpus too.
    can_tag = sample.sizes > 0 if external else (sample.sizes > 0) & ~is_external
    rows = np.array([row for row in settled if inventory.sizes[row] > 1 and can_tag[row]], int)
    if len(rows) and options.examples:
        encode: Any = external and external.encode
        tagger = Tagger(corpus.words, inventory, lexicon, params.logits, lambda: encode)
        examples = tagged_examples(corpus, sample, rows, tagger, options.examples)
        for row, first, own in zip(rows, first_rows(inventory.sizes)[rows], examples, strict=True):
            inventory.examples[first : first + inventory.sizes[row]] = own[: inventory.sizes[row]]
    return params, inventory


def _assembled(
    params: Mixture,
    inventory: Inventory,
    found: Mapping[int, Senses],
    lexicon: Lexicon,
    options: Options,
) -> tuple[Mixture, Inventory]:
    """With a component for each sense that was found. `inventory` has examples for each word."""
    vectors, size, centres = params.means[:, 0], len(params.means), []
    sizes, is_fitted = np.ones(size, np.int32), np.zeros(size, bool)
    for row, own in found.items():
        sizes[row], is_fitted[row] = len(own.shares), len(own.centres) > 0
    first, owner = first_rows(sizes), np.repeat(np.arange(size), sizes)
    senses, examples = Mixture(*(field[owner, 0] for field in params)), inventory.examples[owner]
    for row, own in sorted(found.items()):
        at = slice(first[row], first[row] + sizes[row])
        senses.logits[at] = np.log(own.shares)
        if own.examples is not None:
            examples[at] = own.examples
        elif sizes[row] > 1:  # The word's random examples would be of any sense.
            examples[at] = uses.BLANK
        centres.append(own.centres)
        if sizes[row] > 1:
            means = lexicon.directions[row] + own.offsets
            length = np.sqrt(own.shares @ np.sum(means**2, axis=1))
            senses.means[at] = means * np.linalg.norm(vectors[row]) / length
    inventory = inventory._replace(
        sizes=sizes,
        examples=examples,
        centres=np.vstack([np.zeros((0, 2 * options.dim)), *centres], dtype=np.float32),
        is_fitted=is_fitted,
    )
    return padded(senses, sizes, options.components), inventory


def _fit_external(
    rng: np.random.Generator,
    corpus: Corpus,
    sample: Sample,
    common: np.ndarray,
    external: External,
    options: Options,
) -> tuple[Any, ...]:
    """The projection to the vectors' 2·D principal components, and a word's usual spread there."""
    groups = sample.of(rng.permutation(common)[: _EXTERNAL_GROUPS[0]], _EXTERNAL_GROUPS[1])[0]
    windows = uses.stretches(corpus.tokens, corpus.ends, groups.ravel())
    vectors = external_vectors(external.encode, *as_tokens(windows, corpus.words))
    width, centre = 2 * options.dim, vectors.mean(axis=0)
    axes = np.linalg.svd(vectors - centre, full_matrices=False)[2][:width].T
    reduced = unit_rows((vectors - centre) @ axes).reshape(*groups.shape, -1)
    spread = np.float32(max(reduced.var(axis=1, ddof=1).sum(axis=1).mean(), _LEAST_SPREAD))
    return centre, np.pad(axes, [(0, 0), (0, width - axes.shape[1])]), spread


def _with_offsets(
    found: Mapping[int, Senses], lexicon: Lexicon
) -> tuple[dict[int, Senses], np.ndarray]:
    """A word's vector is nearly linear in its mean use (Arora et al. 2018), and so is a sense's.

    Also gives the map the other way.
    """

    def regression(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        gram = features.T @ features
        gram += (_RIDGE * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
        return np.linalg.solve(gram, features.T @ targets).astype(np.float32)

    means = np.stack([own.shares @ own.offsets for own in found.values()])
    directions, lengths = lexicon.directions[list(found)], np.linalg.norm(means, axis=1) + 1e-6
    to_vector = regression(unit_rows(means), directions)
    placed = {
        row: own._replace(offsets=(own.offsets - mean) / length @ to_vector)
        for (row, own), mean, length in zip(found.items(), means, lengths, strict=True)
    }
    return placed, regression(directions, means)
