"""What the user said about the facets, as arrays: seeds, labels, exclusions, an earlier model."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from embedcore.arrays import truncated_svd, unit_rows
from embedcore.cells import NameIndex
from embedcore.errors import UnknownNameError, require
from facets.counts import document_frequency
from facets.data import Data
from facets.model import origins_of, warm_start_of
from facets.options import Options, WordsByFacet
from facets.training import warm_start

_TAUGHT_RIDGE = 0.25  # The penalty of the regression from a labelled entity's words to its classes.
# In that regression, the weight of the sum of the words' pre-trained vectors, beside the words
# themselves. That sum carries the labels over to words that no labelled entity has.
_TAUGHT_VECTOR_WEIGHT = 1.5


class Supervision(NamedTuple):
    """For the F facets that have names before the fit. They come first among the K."""

    seeds: Int[Array, "F seeds words"]  # Each seed's columns, the rarest first; −1 pads.
    evidence: Float[Array, "F V classes"]  # Of each word for each class; 0 if not taught.
    estimates: Float[Array, "K N d"]  # Of each entity's classes, from its vector; or K = 0.
    inherited: Float[Array, "F V d+1"]  # An earlier model's anchors and nearness; or F = 0.
    is_excluded: Bool[Array, "K V"]
    is_discovered: Bool[Array, " K"]  # By this fit, or by the earlier model.


def facet_names(data: Data, options: Options) -> list[str]:
    """Of those F facets."""
    names = options.named_facets(data.taught)
    if data.start is None:
        return names
    earlier = list(data.start.facet_names[: options.experts])
    for name in names:
        require(
            name in earlier,
            f"start has no facet {name!r}. Its facets, which are kept, are {', '.join(earlier)}.",
        )
    return earlier


def is_discovered(data: Data, options: Options) -> np.ndarray:
    named = facet_names(data, options) if data.start is None else origins_of(data.start).named
    return np.arange(options.experts) >= len(named)


def exclusions(data: Data, options: Options) -> dict[str, tuple[str, ...]]:
    """The words that each facet must not take. Those of `start` stay, unless they now seed it."""
    names = facet_names(data, options)
    for name in options.exclude:
        require(name in names, f"exclude names {name!r}, which is no seeded or taught facet.")
    earlier = (
        {} if data.start is None else dict(zip(names, data.start.provenance.excluded, strict=False))
    )
    excluded = {}
    for name in names:
        seeds = set(map(str.lower, options.seeds.get(name, ())))
        kept = (word for word in earlier.get(name, ()) if word.lower() not in seeds)
        if words := tuple(dict.fromkeys([*kept, *options.exclude.get(name, ())])):
            excluded[name] = words
    return excluded


def is_excluded(data: Data, options: Options) -> np.ndarray:
    mask, names = np.zeros((options.experts, len(data.words)), bool), facet_names(data, options)
    for name, columns in seed_columns(data, exclusions(data, options)).items():
        mask[names.index(name), [each[0] for each in columns.values() if each]] = True
    return mask


def has_estimates(data: Data) -> bool:
    return data.vectors is not None and bool(data.taught or data.start)


def supervise(data: Data, targets: sparse.csr_array, options: Options) -> Supervision:
    names, columns = facet_names(data, options), seed_columns(data, options.seeds)
    known = [[each for each in columns.get(name, {}).values() if each] for name in names]
    most = max([1, *map(len, known)]), max([1, *(len(each) for own in known for each in own)])
    seeds = np.full((len(names), *most), -1, np.int32)
    for facet, own in enumerate(known):
        for place, words in enumerate(own):
            seeds[facet, place, : len(words)] = words

    dim = options.total_dim // options.experts
    lessons = {name: _evidence(data, targets, name, options) for name in data.taught}
    classes = max([0, *(each.shape[1] for each in lessons.values())])
    evidence = np.zeros((len(names), len(data.words), classes), np.float32)
    for name, weights in lessons.items():
        evidence[names.index(name), :, : weights.shape[1]] = weights

    maps = estimate_maps(data, options)
    estimates = data.features @ (maps if has_estimates(data) else maps[:0])
    inherited = np.zeros((0, len(data.words), dim + 1))
    if data.start is not None:
        inherited = warm_start.anchors(data.start, data)
        inherited[[name in options.named_facets(data.taught) for name in names]] = 0
    arrays = seeds, evidence, np.float32(estimates), np.float32(inherited)
    return Supervision._make([*arrays, is_excluded(data, options), is_discovered(data, options)])


def estimate_maps(data: Data, options: Options) -> np.ndarray:
    """[K, features, d]: for each taught facet, a ridge regression from the entities' vectors."""
    features, dim = data.features, options.total_dim // options.experts
    maps = np.zeros((options.experts, features.shape[1], dim), np.float32)
    if data.start is not None:
        earlier_maps = warm_start_of(data.start).fold_in.estimate_maps
        if earlier_maps is not None:
            maps[:] = earlier_maps
    for name, labels in data.taught.items() if features.size else ():
        from sklearn.linear_model import RidgeCV

        ridge = RidgeCV(np.logspace(-3, 1, 9)).fit(
            features[list(labels)], _classes(labels, options)
        )
        weights = np.atleast_2d(ridge.coef_).T
        own = np.pad(weights, [(0, 0), (0, dim - weights.shape[1])])
        maps[facet_names(data, options).index(name)] = own
    return maps


def _classes(labels: Any, options: Options) -> np.ndarray:
    """[labelled entities, up to d]"""
    from sklearn.preprocessing import MultiLabelBinarizer

    dim = options.total_dim // options.experts
    members = MultiLabelBinarizer(sparse_output=True).fit_transform(labels.values()).astype(float)
    if members.shape[1] > dim:
        return np.float32(members @ truncated_svd(members, dim, passes=4)[2].T)  # type: ignore[return-value]
    return members.toarray().astype(np.float32)


def _evidence(data: Data, targets: sparse.csr_array, facet: str, options: Options) -> np.ndarray:
    """[V, up to d]: the words' weights in a ridge regression on the labelled entities.

    An entity's features are its targets and the sum of its words' pre-trained vectors, so a word
    that no labelled entity has still gets a weight. A second fit favours the words that the first
    found useful.
    """
    from sklearn.linear_model import Ridge

    labels, vectors = data.taught[facet], centred_directions(data.word_vectors)
    cells, classes = targets[list(labels)], _classes(labels, options)

    def regress(importance: np.ndarray) -> np.ndarray:
        words = cells @ sparse.diags_array(importance)
        sums = words @ vectors
        word_scale = (words.power(2).sum() / len(classes) + 1e-20) ** -0.5
        sum_scale = _TAUGHT_VECTOR_WEIGHT * (sums.var(axis=0).sum() + 1e-12) ** -0.5
        features = sparse.hstack([words * word_scale, sparse.csr_array(sums * sum_scale)], "csr")
        weights = Ridge(_TAUGHT_RIDGE, solver="sparse_cg").fit(features, classes).coef_
        of_words, of_sums = np.split(np.atleast_2d(weights).T, [len(vectors)])
        return importance[:, None] * (of_words * word_scale + vectors @ of_sums * sum_scale)

    if not data.has_words:
        return np.zeros((1, 1), np.float32)
    usefulness = np.linalg.norm(regress(np.ones(len(vectors), np.float32)), axis=1)
    require(
        usefulness.any() or data.vectors is not None,
        f"No word tells the classes of {facet!r} apart. Label more entities.",
    )
    return regress((usefulness / (usefulness.max() + 1e-30)) ** 2)


def centred_directions(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors about their mean. A word with no vector keeps its zeros."""
    covered = vectors.any(axis=1, keepdims=True)
    directions = unit_rows(vectors)
    return unit_rows(directions - directions.sum(axis=0) / float(covered.sum() + 1)) * covered


# MERGED from facets/seeds.py
# From the seeds that a user typed to columns of the vocabulary.


def seed_columns(data: Data, seeds: WordsByFacet) -> dict[str, dict[str, list[int]]]:
    """For each seed of each facet, the columns of its known words, the rarest first.

    A phrase has several. A seed has none if any of its words is unknown, stop words aside.
    """
    if not seeds:
        return {}
    frequency = document_frequency(data.counts)
    # Where the vocabulary keeps case, a seed finds the commonest spelling.
    key = data.tokenizer.stem_key
    column = {key(data.words[at]): int(at) for at in np.argsort(frequency, kind="stable")}

    def find(seed: str) -> list[int]:
        tokens = data.tokenizer(seed)
        joined = [whole for whole in map(key, (seed, "_".join(tokens))) if whole in column]
        parts = joined[:1] or list(map(key, data.tokenizer.bag(tokens)))
        known = {column[part] for part in parts} if column.keys() >= set(parts) else set()
        return sorted(known, key=lambda at: (frequency[at], at))

    return {name: {seed: find(seed) for seed in own} for name, own in seeds.items()}


def unknown_seeds(data: Data, seeds: WordsByFacet) -> dict[str, list[str]]:
    """The seeds that the vocabulary lacks, for each facet that has any."""
    unknown = {
        name: [seed for seed, columns in own.items() if not columns]
        for name, own in seed_columns(data, seeds).items()
    }
    return {name: own for name, own in unknown.items() if own}


def explain_unknown(data: Data, seeds: Iterable[str]) -> str:
    """A sentence for each of `seeds`, with close matches in the vocabulary."""
    index, sentences = NameIndex(data.words, "seed word"), []
    for seed in seeds:
        try:
            index[seed]
        except UnknownNameError as error:
            sentences.append(str(error))
    return " ".join([*sentences, "Stop words and those under min_count are left out."])
