"""The embeddings with which facets are compared.

`lsa`, `glove` and `mds` each give one space, as vectors [N, dim]. `incremental_facets` is the
paper's faceted baseline. The last section has simple ways to derive a facet from one space.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy import linalg, optimize, special
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.decomposition import KernelPCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from threadpoolctl import threadpool_limits

from embedcore.arrays import top_k, truncated_svd, unit_rows
from embedcore.errors import require, require_choice
from facets.counts import document_frequency, inverse_frequency, make_targets, with_values
from facets.data import Data
from facets.fitting import padded_epochs, random_state
from facets.options import Options

__all__ = ["glove", "incremental_facets", "lsa", "mds"]

# Single spaces

_MDS_ENTITIES = 15_000  # This takes about 3 GB. The paper's largest use is Movies, with 13,978.
_MDS_BLOCK_ROWS = 256  # Only this many rows of PPMI are made dense at a time.


def lsa(data: Data, dim: int = 100, seed: int = 0) -> np.ndarray:
    """Returns the truncated SVD of sublinear tf-idf, in rows of length 1."""
    targets = TfidfTransformer(sublinear_tf=True).fit_transform(data.counts)
    _, _, axes = truncated_svd(targets, dim, passes=5, seed=seed)
    return _pad_columns(unit_rows(targets @ axes.T), dim)


def glove(data: Data, dim: int = 100, seed: int = 0, *, solver: str = "als") -> np.ndarray:
    """Returns GloVe's entity vectors, in rows of length 1. This is the paper's initial fit.

    The solver "adagrad" minimises GloVe's loss as printed, over the non-zero cells. "als" fits
    every cell without the weight f, as the authors' notebook does, and scores far higher.
    """
    settings = {"zero_weight": 1.0, "start_epochs": Options.start_epochs} if solver == "als" else {}
    options = Options.paper(experts=1, total_dim=dim, solver=solver, **settings)
    initial_state = random_state(jax.random.key(seed), data.words_alone(), options)
    epochs = padded_epochs(initial_state, data, options)
    state = next(state for state, progress in epochs if progress.done == options.start_epochs)
    return unit_rows(np.array(state.start.entity_vectors[0]))


def mds(data: Data, dim: int = 100, seed: int = 0) -> np.ndarray:
    """Returns the classical scaling of the angles, (2/π)·arccos(cosine), between PPMI vectors."""
    counts = data.counts
    entity_count = counts.shape[0]
    require(
        entity_count <= _MDS_ENTITIES,
        f"MDS needs memory for every pair of entities, so it takes up to {_MDS_ENTITIES:,} "
        f"entities, not {entity_count:,}.",
    )
    word_shares = counts.sum(axis=0) / counts.sum()
    expected = counts.sum(axis=1).repeat(np.diff(counts.indptr)) * word_shares[counts.indices]
    ppmi = normalize(with_values(counts, np.maximum(np.log(counts.data / expected), 0)))

    # Classical scaling is kernel PCA of −distance²/2.
    kernel = np.empty((entity_count, entity_count), np.float32)
    for first in range(0, entity_count, _MDS_BLOCK_ROWS):
        rows = slice(first, first + _MDS_BLOCK_ROWS)
        cosines = (ppmi @ ppmi[rows].toarray().T).T
        distances = 2 / np.pi * np.arccos(cosines.clip(0, 1))
        kernel[rows] = -0.5 * distances**2
    np.fill_diagonal(kernel, 0)
    components = min(dim, entity_count - 1)
    pca = KernelPCA(components, kernel="precomputed", eigen_solver="arpack", random_state=seed)
    return _pad_columns(pca.fit_transform(kernel), dim)


def _pad_columns(vectors: np.ndarray, dim: int) -> np.ndarray:
    """Appends columns of zeros, for data whose rank is below `dim`."""
    return np.pad(vectors, [(0, 0), (0, dim - vectors.shape[1])])


# IncAgg and IncHDB (Alshaikh et al., CoNLL 2019), which cut facets one by one from an embedding

# These numbers are the method's own.
_COMMONEST_WORDS = 2000
_PREDICTABLE_WORDS = 500
_DROPPED_WORDS = 30  # Each facet uses up this many of the words that it predicts best.
_SYNONYM_OVERLAP = 0.7
_WORDS_PER_CLUSTER = 5  # So average linkage makes 100 clusters of the 500 words.
_CLUSTER_SIZES = range(11, 21)

_SAMPLED_ENTITIES = 10_000  # The word classifiers learn from a sample of a larger set.
_FEWEST_WORDS = 10


@threadpool_limits.wrap(1)  # NumPy's threads and SciPy's would only wait for each other.
def incremental_facets(
    vectors: np.ndarray, data: Data, clustering: str, facets: int = 10, seed: int = 0
) -> np.ndarray:
    """Rotates `vectors` [N, D] so that each of `facets` blocks of columns is a facet.

    Each step finds the words whose occurrence the vectors predict, clusters those words, and takes
    the subspace that predicts one cluster. The next step works in the orthogonal complement.

    `clustering` is "agglomerative" (IncAgg) or "hdbscan" (IncHDB). Words are compared by their
    pre-trained vectors, or by their classifiers' weights if `data` has none.
    """
    require_choice("clustering", clustering, ("agglomerative", "hdbscan"))
    total_dim = vectors.shape[1]
    require(total_dim % facets == 0, f"{facets} facets must divide the {total_dim} dimensions.")
    dim = total_dim // facets

    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(vectors))[:_SAMPLED_ENTITIES]
    has_pretrained = data.coverage > 0
    frequency = document_frequency(data.counts).astype(np.float64)
    if has_pretrained:
        frequency[~data.word_vectors.any(axis=1)] = -np.inf
    words = top_k(frequency, _COMMONEST_WORDS)
    occurs = data.counts[sample][:, words].toarray() > 0  # [sample, words]

    remainder = (vectors - vectors.mean(axis=0)).astype(np.float32)
    remainder /= remainder.std() + 1e-12
    blocks = []
    for facet in range(1, facets):  # The last facet is whatever remains.
        require(len(words) >= _FEWEST_WORDS, f"Too few words are left for facet {facet}.")
        points = remainder[sample]
        classifiers = _fit_word_classifiers(points, occurs)
        best = top_k(classifiers.kappa, _PREDICTABLE_WORDS)
        meanings = data.word_vectors[words[best]] if has_pretrained else classifiers.weights.T[best]
        distances = _word_distances(meanings, classifiers.predicted[:, best])
        cluster = best[_widest_cluster(distances, occurs[:, best], clustering)]

        axes, _ = linalg.qr(_low_rank_projection(points, occurs[:, cluster], dim, rng))
        block = remainder @ axes[:, :dim]
        blocks.append(block)
        remainder = remainder @ axes[:, dim:]

        kappa_in_facet = _fit_word_classifiers(block[sample], occurs[:, best]).kappa
        used = np.union1d(cluster, best[top_k(kappa_in_facet, _DROPPED_WORDS)])
        words = np.delete(words, used)
        occurs = np.delete(occurs, used, axis=1)
    return np.hstack([*blocks, remainder])


class _WordClassifiers(NamedTuple):
    kappa: np.ndarray  # [words]: Cohen's κ on held-out entities.
    weights: np.ndarray  # [D, words]
    predicted: np.ndarray  # bool [entities, words]


def _fit_word_classifiers(points: np.ndarray, occurs: np.ndarray) -> _WordClassifiers:
    """Fits a logistic regression for each word's occurrence, on two thirds of the entities.

    All the words are fitted as one problem, since the method needs some 20,000 classifiers.
    """
    standardised = points / (points.std(axis=0) + 1e-6)
    inputs = np.pad(standardised, [(0, 0), (0, 1)], constant_values=1)  # The 1 is for the bias.
    train_count = 2 * len(inputs) // 3
    train_inputs = inputs[:train_count]
    shape = (inputs.shape[1], occurs.shape[1])

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = train_inputs @ flat.reshape(shape).astype(np.float32)
        loss, logit_gradient = _balanced_logistic_loss(logits, occurs[:train_count])
        return loss, (train_inputs.T @ logit_gradient).ravel()

    start = np.zeros(np.prod(shape))
    weights = _minimise(loss_and_gradient, start, train_count, iterations=12).reshape(shape)
    predicted = inputs @ weights > 0

    predicted_rate = predicted[train_count:].mean(axis=0)
    actual_rate = occurs[train_count:].mean(axis=0)
    chance = predicted_rate * actual_rate + (1 - predicted_rate) * (1 - actual_rate)
    agreement = (predicted[train_count:] == occurs[train_count:]).mean(axis=0)
    kappa = (agreement - chance) / np.maximum(1 - chance, 1e-9)
    return _WordClassifiers(kappa=kappa, weights=weights[:-1], predicted=predicted)


def _word_distances(meanings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Returns cosine distances, but 1 for near-synonyms, since a facet's words are alternatives."""
    entity_sets = predicted.astype(np.float32)
    sizes = entity_sets.sum(axis=0) + 1e-9
    overlaps = entity_sets.T @ entity_sets / np.maximum.outer(sizes, sizes)
    directions = unit_rows(meanings.astype(np.float64))
    distances = np.where(overlaps >= _SYNONYM_OVERLAP, 1, (1 - directions @ directions.T).clip(0))
    np.fill_diagonal(distances, 0)
    return distances


def _widest_cluster(distances: np.ndarray, occurs: np.ndarray, clustering: str) -> np.ndarray:
    """Clusters the words, and returns the mask of the cluster that covers the most entities."""
    if clustering == "hdbscan":
        labels = HDBSCAN(metric="precomputed", copy=True).fit_predict(distances)
        eligible = np.unique(labels[labels >= 0])  # HDBSCAN labels noise as −1.
    else:
        cluster_count = len(distances) // _WORDS_PER_CLUSTER
        method = AgglomerativeClustering(cluster_count, metric="precomputed", linkage="average")
        labels = method.fit_predict(distances)
        eligible = np.flatnonzero(np.isin(np.bincount(labels), _CLUSTER_SIZES))
    if len(eligible) == 0:
        eligible = np.unique(labels)
    masks = [labels == label for label in eligible]
    return max(masks, key=lambda mask: occurs[:, mask].any(axis=1).sum())


def _low_rank_projection(
    points: np.ndarray, occurs: np.ndarray, rank: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns A [D, rank], fitted so that points·A·B + b classifies all of a cluster's words."""
    word_count = occurs.shape[1]
    end_of_a = points.shape[1] * rank
    end_of_b = end_of_a + rank * word_count

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        flat_a, flat_b, biases = np.split(flat.astype(np.float32), [end_of_a, end_of_b])
        b = flat_b.reshape(rank, -1)
        hidden = points @ flat_a.reshape(-1, rank)
        loss, logit_gradient = _balanced_logistic_loss(hidden @ b + biases, occurs)
        a_gradient = points.T @ (logit_gradient @ b.T)
        b_gradient = hidden.T @ logit_gradient
        bias_gradient = logit_gradient.sum(axis=0)
        return loss, np.concatenate([a_gradient.ravel(), b_gradient.ravel(), bias_gradient])

    start = 0.1 * rng.standard_normal(end_of_b + word_count)
    solution = _minimise(loss_and_gradient, start, len(points), iterations=100)
    return solution[:end_of_a].reshape(-1, rank)


def _balanced_logistic_loss(logits: np.ndarray, occurs: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns a logistic loss in which a word's two classes weigh alike, and its gradient."""
    positives = occurs.sum(axis=0, dtype=np.float32)
    weights = np.where(occurs, 0.5 / (positives + 1), 0.5 / (len(occurs) - positives + 1))
    probabilities = special.expit(logits)
    likelihoods = np.where(occurs, probabilities, 1 - probabilities) + 1e-12
    loss = -np.sum(weights * np.log(likelihoods), dtype=np.float64)
    return float(loss), weights * (probabilities - occurs)


def _minimise(
    loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    example_count: int,
    iterations: int,
) -> np.ndarray:
    """Minimises a mean loss plus an L2 penalty of 1 / `example_count`, by L-BFGS."""

    def penalised(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = loss_and_gradient(flat)
        return loss + flat @ flat / (2 * example_count), gradient + flat / example_count

    options = {"maxiter": iterations, "maxcor": 5}
    result = optimize.minimize(penalised, start, jac=True, method="L-BFGS-B", options=options)
    return result.x.astype(np.float32)


# Simple ways to derive facets from one space, such as LSA's. Each facet is an array [N, d].

_CLUSTER_COUNTS = (3, 6, 6, 12)


def from_seeds(vectors: np.ndarray, data: Data, seeds: Sequence[Sequence[int]]) -> np.ndarray:
    """Returns each entity's centred cosine to each seed, which is a list of columns of `data`.

    A seed's direction in the space is the regression of its tf-idf on `vectors`.
    """
    points = _centred_directions(vectors)
    targets = make_targets(data.counts, "tfidf", inverse_frequency(data.counts))
    products = np.stack([targets[:, list(columns)].sum(axis=1) @ points for columns in seeds])
    directions = products @ np.linalg.pinv(points.T @ points, hermitian=True)
    cosines = points @ unit_rows(directions).T
    return cosines - cosines.mean(axis=0)


def from_labels(vectors: np.ndarray, labels: Mapping[int, Sequence[str]]) -> np.ndarray:
    """Returns the centred classes that ridge regression predicts, tuned by leaving one out."""
    classes = MultiLabelBinarizer().fit_transform(list(labels.values()))
    ridge = RidgeCV(alphas=np.logspace(-2, 2, 9)).fit(vectors[list(labels)], classes)
    predicted = ridge.predict(vectors).reshape(len(vectors), -1)
    return predicted - predicted.mean(axis=0)


def successive_k_means(vectors: np.ndarray, seed: int = 0) -> list[np.ndarray]:
    """Returns four facets by orthogonal clustering (Cui, Fern and Dy 2007).

    A facet is each entity's cosines to the centres of k-means. The facets so far are regressed out
    of the vectors before the next clustering.
    """
    residual = _centred_directions(vectors)
    facets = []
    for cluster_count in _CLUSTER_COUNTS:
        points = unit_rows(residual)
        k_means = KMeans(min(cluster_count, len(points)), n_init=3, random_state=seed)
        with threadpool_limits(1):  # Threads only wait for each other on so few points.
            k_means.fit(points)
        cosines = points @ unit_rows(k_means.cluster_centers_).T
        facets.append(cosines - cosines.mean(axis=0))
        features = np.hstack(facets)
        weights = np.linalg.lstsq(features, residual, rcond=1e-4)[0]
        residual = residual - features @ weights
    return facets


def _centred_directions(vectors: np.ndarray) -> np.ndarray:
    return unit_rows(vectors - vectors.mean(axis=0))
