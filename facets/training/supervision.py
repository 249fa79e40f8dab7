"""Turns what the user knows about the facets into arrays: seeds, labels, exclusions, a warm start.

Begin with `supervise`. F is the number of facets that have names before the fit begins. They are
the seeded and taught facets or, in a warm start, all of the earlier model's. They come first among
the K facets, and `facets.training.discovery` finds the others.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from embedcore.arrays import truncated_svd, unit_rows
from embedcore.cells import NameIndex
from embedcore.errors import UnknownNameError, require
from facets.counts import document_frequency, inverse_frequency, make_targets
from facets.data import Data
from facets.model import origins_of, warm_start_of
from facets.options import Options, WordsByFacet
from facets.training import host_array, warm_start
from facets.training.word_vectors import centred_directions


class Supervision(NamedTuple):
    """What the user knows about the facets."""

    # The columns of each seed's words, the rarest first. Both inner axes are padded with −1.
    seeds: Int[Array, "F seeds words"]
    # Each word's weight in a regression on the labels. It is 0 in a facet that is not taught.
    class_weights: Float[Array, "F V classes"]
    # Each entity's classes, as predicted from its embedding. K is 0 unless `has_estimates`.
    estimates: Float[Array, "K N d"]
    # A warm start's anchors, with the nearness last. F is 0 in a fit from scratch.
    earlier_anchors: Float[Array, "F V d+1"]
    is_excluded: Bool[Array, "K V"]
    is_discovered: Bool[Array, " K"]  # True whether this fit or the earlier model discovered it.


def supervise(data: Data, targets: sparse.csr_array, options: Options) -> Supervision:
    """Gathers the seeds, labels, exclusions and warm start's anchors into arrays."""
    names = facet_names(data, options)
    dim = options.total_dim // options.experts

    weights_by_facet = {name: _class_weights(data, targets, name, dim) for name in data.taught}
    class_count = max((weights.shape[1] for weights in weights_by_facet.values()), default=0)
    class_weights = np.zeros((len(names), len(data.words), class_count), np.float32)
    for name, weights in weights_by_facet.items():
        class_weights[names.index(name), :, : weights.shape[1]] = weights

    estimates = np.zeros((0, len(data.entities), dim))
    if has_estimates(data):
        estimates = data.features @ estimate_maps(data, options)

    earlier_anchors = np.zeros((0, len(data.words), dim + 1))
    if data.start is not None:
        earlier_anchors = warm_start.anchors(data.start, data)
        for name in options.named_facets(data.taught):  # New seeds or labels replace old anchors.
            earlier_anchors[names.index(name)] = 0

    return Supervision(
        seeds=host_array(_seed_table(data, names, options.seeds), np.int32),
        class_weights=host_array(class_weights),
        estimates=host_array(estimates),
        earlier_anchors=host_array(earlier_anchors),
        is_excluded=host_array(exclusion_mask(data, options), bool),
        is_discovered=host_array(discovered_mask(data, options), bool),
    )


def facet_names(data: Data, options: Options) -> list[str]:
    """Returns the names of the F facets, and refuses a new facet in a warm start."""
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


def discovered_mask(data: Data, options: Options) -> np.ndarray:
    """Returns [K]: whether each facet is discovered, as opposed to seeded or taught."""
    named = facet_names(data, options) if data.start is None else origins_of(data.start).named
    return np.arange(options.experts) >= len(named)


# Seeds and excluded words


def seed_columns(data: Data, seeds: WordsByFacet) -> dict[str, dict[str, list[int]]]:
    """Returns, for each seed of each facet, the columns of its words, the rarest first.

    A phrase has several columns. A seed has none if any of its words is unknown, stop words aside.
    """
    if not seeds:
        return {}
    tokenizer = data.tokenizer
    frequency = document_frequency(data.counts)
    # A commoner word overwrites a rarer one, so a seed finds its commonest spelling.
    column_by_key = {}
    for column in np.argsort(frequency, kind="stable").tolist():
        column_by_key[tokenizer.stem_key(data.words[column])] = column

    def columns_of(seed: str) -> list[int]:
        tokens = tokenizer(seed)
        for single_word in (seed, "_".join(tokens)):  # The vocabulary may have the whole phrase.
            if tokenizer.stem_key(single_word) in column_by_key:
                return [column_by_key[tokenizer.stem_key(single_word)]]
        keys = {tokenizer.stem_key(word) for word in tokenizer.bag(tokens)}
        if not keys <= column_by_key.keys():
            return []
        columns = [column_by_key[key] for key in keys]
        return sorted(columns, key=lambda column: (frequency[column], column))

    return {name: {seed: columns_of(seed) for seed in words} for name, words in seeds.items()}


def _seed_table(data: Data, names: Sequence[str], seeds: WordsByFacet) -> np.ndarray:
    """Returns `Supervision.seeds`, without the seeds that the vocabulary lacks."""
    known_seeds = {}
    most_seeds = 1
    longest_seed = 1
    for name, columns_by_seed in seed_columns(data, seeds).items():
        known_seeds[name] = [columns for columns in columns_by_seed.values() if columns]
        most_seeds = max(most_seeds, len(known_seeds[name]))
        longest_seed = max(longest_seed, *(len(columns) for columns in columns_by_seed.values()))

    table = np.full((len(names), most_seeds, longest_seed), -1, np.int32)
    for facet, name in enumerate(names):
        for row, columns in enumerate(known_seeds.get(name, ())):
            table[facet, row, : len(columns)] = columns
    return table


def unknown_words(data: Data, words: WordsByFacet) -> dict[str, list[str]]:
    """Returns the seeds or excluded words that the vocabulary lacks, by facet, if there are any."""
    unknown_by_facet = {}
    for name, columns_by_word in seed_columns(data, words).items():
        unknown = [word for word, columns in columns_by_word.items() if not columns]
        if unknown:
            unknown_by_facet[name] = unknown
    return unknown_by_facet


def explain_unknown(data: Data, words: Iterable[str]) -> str:
    """Returns a sentence about each unknown word, with its close matches in the vocabulary."""
    vocabulary = NameIndex(data.words, "seed word")
    sentences = []
    for word in words:
        try:
            vocabulary[word]
        except UnknownNameError as error:
            sentences.append(str(error))
    sentences.append("Stop words and those under min_count are left out.")
    return " ".join(sentences)


def exclusions(data: Data, options: Options) -> dict[str, tuple[str, ...]]:
    """Returns the words that each facet must not take.

    A warm start keeps the earlier model's exclusions, except for words that now seed the facet.
    """
    names = facet_names(data, options)
    for name in options.exclude:
        require(name in names, f"exclude names {name!r}, which is not a seeded or taught facet.")
    earlier = {}
    if data.start is not None:
        earlier = dict(zip(names, data.start.provenance.excluded, strict=False))

    excluded = {}
    for name in names:
        seeds = {seed.lower() for seed in options.seeds.get(name, ())}
        words = [word for word in earlier.get(name, ()) if word.lower() not in seeds]
        words += options.exclude.get(name, ())
        if words:
            excluded[name] = tuple(dict.fromkeys(words))
    return excluded


def exclusion_mask(data: Data, options: Options) -> np.ndarray:
    """Returns `exclusions` as a mask [K, V]. A phrase excludes its rarest word."""
    names = facet_names(data, options)
    mask = np.zeros((options.experts, len(data.words)), bool)
    for name, columns_by_word in seed_columns(data, exclusions(data, options)).items():
        rarest_columns = [columns[0] for columns in columns_by_word.values() if columns]
        mask[names.index(name), rarest_columns] = True
    return mask


# Labels. scikit-learn is slow to import, so it is loaded only when a facet is taught.

_TAUGHT_RIDGE = 0.25  # The penalty of the regression from a labelled entity's words to its classes.
# In that regression, the weight of the sum of the words' pre-trained vectors, beside the words
# themselves. That sum carries the labels over to words that no labelled entity has.
_TAUGHT_VECTOR_WEIGHT = 1.5


def _class_weights(data: Data, targets: sparse.csr_array, facet: str, dim: int) -> np.ndarray:
    """Returns [V, up to d]: the words' weights in a ridge regression on the labelled entities.

    An entity's features are its targets, and the sum of its words' pre-trained vectors. A second
    regression favours the words that the first found useful.
    """
    from sklearn.linear_model import Ridge

    if not data.has_words:
        return np.zeros((1, 1), np.float32)
    labels = data.taught[facet]
    labelled_targets = targets[list(labels)]
    classes = _class_matrix(labels, dim)
    directions = centred_directions(data.word_vectors)

    def regress(importance: np.ndarray) -> np.ndarray:
        words = labelled_targets @ sparse.diags_array(importance)
        sums = words @ directions
        word_scale = (words.power(2).sum() / len(classes) + 1e-20) ** -0.5
        sum_scale = _TAUGHT_VECTOR_WEIGHT * (sums.var(axis=0).sum() + 1e-12) ** -0.5
        features = sparse.hstack([words * word_scale, sparse.csr_array(sums * sum_scale)], "csr")
        ridge = Ridge(_TAUGHT_RIDGE, solver="sparse_cg").fit(features, classes)
        word_weights, sum_weights = np.split(np.atleast_2d(ridge.coef_).T, [len(data.words)])
        # Both groups of features are linear in the words, so their weights fold into one.
        combined = word_weights * word_scale + directions @ sum_weights * sum_scale
        return importance[:, None] * combined

    usefulness = np.linalg.norm(regress(np.ones(len(data.words), np.float32)), axis=1)
    require(
        usefulness.any() or data.vectors is not None,
        f"No word tells the classes of {facet!r} apart. Label more entities.",
    )
    return regress((usefulness / (usefulness.max() + 1e-30)) ** 2)


_JUDGED_LABELS = 1000  # This many are enough to judge a facet by. The cost is cubic in them.
# A skill must be this many standard errors above chance. It is more than the usual two, because the
# formula for the error takes the classes, and the rows' predictions, to be independent.
_STANDARD_ERRORS = 3.5


def held_out_skill(data: Data, facet: str) -> float:
    """Returns how well the entities' descriptions predict a taught facet's labels, from 0 to 1.

    Each label is left out in turn, and predicted by a ridge regression on the others. The skill is
    2·AUC − 1, averaged over the classes that have two members and two non-members. It is 0 if
    chance could explain it, as it can whenever there are only a few labels.
    """
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import MultiLabelBinarizer

    labels = data.taught[facet]
    rows = np.random.default_rng(0).permutation(sorted(labels))[:_JUDGED_LABELS]
    is_member = MultiLabelBinarizer().fit_transform([labels[row] for row in rows])
    class_sizes = is_member.sum(axis=0)
    is_member = is_member[:, (class_sizes >= 2) & (class_sizes <= len(rows) - 2)]
    if is_member.size == 0:
        return 0.0

    # The features are those that teach: the words, the sum of their vectors, and any embedding.
    targets = make_targets(data.counts[rows], "tfidf", inverse_frequency(data.counts))
    sums = unit_rows(targets @ centred_directions(data.word_vectors))
    dense_features = np.hstack([sums, data.features[rows]], dtype=np.float64)
    kernel = (targets @ targets.T).toarray() + dense_features @ dense_features.T

    # For ridge regression, one inverse gives the residual of every row when it is left out.
    inverse = np.linalg.inv(kernel + _TAUGHT_RIDGE * np.eye(len(rows)))
    classes = is_member - is_member.mean(axis=0)
    predicted = classes - inverse @ classes / np.diag(inverse)[:, None]
    # Rounding errors follow the labels, and must not break ties between rows with no prediction.
    areas = list(map(roc_auc_score, is_member.T, predicted.round(8).T))

    members = is_member.sum(axis=0)
    weights = members / members.sum()
    skill = 2 * float(weights @ areas) - 1
    variances_by_chance = (len(rows) + 1) / (3 * members * (len(rows) - members))  # Mann-Whitney's.
    standard_error = np.sqrt(weights**2 @ variances_by_chance)
    return skill if skill > _STANDARD_ERRORS * standard_error else 0.0


def has_estimates(data: Data) -> bool:
    """Returns whether the entities' embeddings predict any facet's classes."""
    return data.vectors is not None and (len(data.taught) > 0 or data.start is not None)


def estimate_maps(data: Data, options: Options) -> np.ndarray:
    """Returns [K, features, d]: ridge regressions from an embedding to a taught facet's classes."""
    dim = options.total_dim // options.experts
    maps = np.zeros((options.experts, data.features.shape[1], dim), np.float32)
    if data.start is not None:
        earlier_maps = warm_start_of(data.start).fold_in.estimate_maps
        if earlier_maps is not None:
            maps[:] = earlier_maps

    for name, labels in data.taught.items():
        from sklearn.linear_model import RidgeCV

        ridge = RidgeCV(alphas=np.logspace(-3, 1, 9))
        ridge.fit(data.features[list(labels)], _class_matrix(labels, dim))
        weights = np.atleast_2d(ridge.coef_).T
        facet = facet_names(data, options).index(name)
        maps[facet] = np.pad(weights, [(0, 0), (0, dim - weights.shape[1])])
    return maps


def _class_matrix(labels: Mapping[int, Sequence[str]], dim: int) -> np.ndarray:
    """Returns the labelled entities' one-hot classes, cut by an SVD to at most `dim` columns."""
    from sklearn.preprocessing import MultiLabelBinarizer

    one_hot = MultiLabelBinarizer(sparse_output=True).fit_transform(labels.values()).astype(float)
    if one_hot.shape[1] <= dim:
        return one_hot.toarray().astype(np.float32)
    _, _, axes = truncated_svd(one_hot, dim, passes=4)
    return (one_hot @ axes.T).astype(np.float32)
