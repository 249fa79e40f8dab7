"""The embeddings that facets are compared with."""

import itertools
from collections.abc import Mapping, Sequence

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


# MERGED from facets/baselines/spaces.py
# Baselines with a single space. Each returns vectors [N, dim].


_MDS_ENTITIES = 15_000  # About 3 GB. The paper's largest use is Movies, with 13,978.


def lsa(data: Data, dim: int = 100, seed: int = 0) -> np.ndarray:
    """The truncated SVD of sublinear tf-idf, in rows of length 1."""
    targets = TfidfTransformer(sublinear_tf=True).fit_transform(data.counts)
    axes = truncated_svd(targets, dim, 5, seed)[2]
    return _widened(unit_rows(targets @ axes.T), dim)


def glove(data: Data, dim: int = 100, seed: int = 0, *, solver: str = "als") -> np.ndarray:
    """One expert on log x with biases, in rows of length 1.

    "adagrad" minimises GloVe's loss as printed, over the non-zero cells. "als" fits every cell,
    as the authors' notebook does, and without f. It scores far higher.
    """
    exact = {"zero_weight": 1.0, "start_epochs": Options.start_epochs} if solver == "als" else {}
    options = Options.paper(experts=1, total_dim=dim, solver=solver, **exact)
    state = random_state(jax.random.key(seed), data.words_alone(), options)
    epochs = padded_epochs(state, data, options)
    state, _ = next(itertools.islice(epochs, options.start_epochs - 1, None))
    return unit_rows(np.array(state.start.entity_vectors[0]))


def mds(data: Data, dim: int = 100, seed: int = 0) -> np.ndarray:
    """Classical scaling of the angles (2/π)·arccos(cosine) between PPMI vectors."""
    counts = data.counts
    require(
        counts.shape[0] <= _MDS_ENTITIES,
        f"MDS needs memory for every pair of entities, so it takes up to {_MDS_ENTITIES:,}, "
        f"not {counts.shape[0]:,}.",
    )
    word_shares = counts.sum(axis=0) / counts.sum()
    expected = counts.sum(axis=1).repeat(np.diff(counts.indptr)) * word_shares[counts.indices]
    ppmi = normalize(with_values(counts, np.maximum(np.log(counts.data / expected), 0)))
    kernel = np.empty((counts.shape[0],) * 2, np.float32)
    for first in range(0, len(kernel), 256):
        cosines = (ppmi @ ppmi[first : first + 256].toarray().T).T
        kernel[first : first + 256] = -0.5 * (2 / np.pi * np.arccos(cosines.clip(0, 1))) ** 2
    np.fill_diagonal(kernel, 0)
    components = min(dim, len(kernel) - 1)
    scaling = KernelPCA(components, kernel="precomputed", eigen_solver="arpack", random_state=seed)
    return _widened(scaling.fit_transform(kernel), dim)


def _widened(vectors: np.ndarray, dim: int) -> np.ndarray:
    """Data of a lower rank than `dim` leaves the last dimensions at zero."""
    return np.pad(vectors, [(0, 0), (0, dim - vectors.shape[1])])


# MERGED from facets/baselines/incremental.py
# IncAgg and IncHDB (Alshaikh et al., CoNLL 2019): facets cut one by one from an embedding.


_CANDIDATES = 2000
_FEATURES = 500
_BEST_OF_FACET = 30
_ENTITIES = 10_000  # The word classifiers learn from a sample of a larger set.


@threadpool_limits.wrap(1)  # NumPy's threads and SciPy's would only wait for each other.
def incremental_facets(
    vectors: np.ndarray, data: Data, clustering: str, facets: int = 10, seed: int = 0
) -> np.ndarray:
    """`vectors` [N, D], rotated so that each of `facets` blocks of columns is a facet.

    `clustering` is "agglomerative" (IncAgg) or "hdbscan" (IncHDB). Words are compared by their
    pre-trained vectors, or by their classifiers' weights if `data` has none.
    """
    require_choice("clustering", clustering, ("agglomerative", "hdbscan"))
    rank, left_over = divmod(vectors.shape[1], facets)
    require(not left_over, f"{facets} facets must divide the {vectors.shape[1]} dimensions.")
    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(vectors))[:_ENTITIES]
    usable = data.word_vectors.any(axis=1) if data.coverage else True
    words = top_k(np.where(usable, document_frequency(data.counts), -np.inf), _CANDIDATES)
    occurs = data.counts[sample][:, words].toarray() > 0
    remainder = (vectors - vectors.mean(axis=0)).astype(np.float32)
    remainder /= remainder.std() + 1e-12
    blocks: list[np.ndarray] = []
    while remainder.shape[1] > rank:
        require(len(words) >= 10, f"Too few words are left for facet {len(blocks) + 1}.")
        points = remainder[sample]
        kappa, weights, predicted = _word_classifiers(points, occurs)
        best = top_k(kappa, _FEATURES)
        meanings = data.word_vectors[words[best]] if data.coverage else weights.T[best]
        distances = _word_distances(meanings, predicted[:, best])
        cluster = best[_widest_cluster(distances, occurs[:, best], clustering)]
        axes = linalg.qr(_low_rank_weights(points, occurs[:, cluster], rank, rng))[0]
        blocks.append(remainder @ axes[:, :rank])
        remainder = remainder @ axes[:, rank:]
        in_facet = _word_classifiers(blocks[-1][sample], occurs[:, best])[0]
        used = np.union1d(cluster, best[top_k(in_facet, _BEST_OF_FACET)])
        words, occurs = np.delete(words, used), np.delete(occurs, used, axis=1)
    return np.hstack([*blocks, remainder])


def _balanced_loss(logits: np.ndarray, occurs: np.ndarray) -> tuple[float, np.ndarray]:
    """Logistic loss in which a word's two classes weigh alike, and its gradient."""
    positives = occurs.sum(axis=0, dtype=np.float32)
    weights = np.where(occurs, 0.5 / (positives + 1), 0.5 / (len(occurs) - positives + 1))
    probabilities = special.expit(logits)
    likelihoods = np.where(occurs, probabilities, 1 - probabilities) + 1e-12
    loss = -np.sum(weights * np.log(likelihoods), dtype=np.float64)
    return float(loss), weights * (probabilities - occurs)


def _minimize(objective: object, start: np.ndarray, iterations: int) -> np.ndarray:
    options = {"maxiter": iterations, "maxcor": 5}
    result = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return result.x.astype(np.float32)


def _word_classifiers(points: np.ndarray, occurs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Held-out Cohen's κ, weights and predictions of a logistic regression for every word.

    They are fitted as one problem, since the method needs some 20,000 of them.
    """
    inputs = np.pad(points / (points.std(axis=0) + 1e-6), [(0, 0), (0, 1)], constant_values=1)
    end, shape = 2 * len(inputs) // 3, (inputs.shape[1], occurs.shape[1])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(shape).astype(np.float32)
        loss, slopes = _balanced_loss(inputs[:end] @ weights, occurs[:end])
        return loss + flat @ flat / (2 * end), (inputs[:end].T @ slopes).ravel() + flat / end

    weights = _minimize(objective, np.zeros(np.prod(shape)), 12).reshape(shape)
    predicted = inputs @ weights > 0
    said, actual = predicted[end:].mean(axis=0), occurs[end:].mean(axis=0)
    chance = said * actual + (1 - said) * (1 - actual)
    agreement = (predicted[end:] == occurs[end:]).mean(axis=0)
    return (agreement - chance) / np.maximum(1 - chance, 1e-9), weights[:-1], predicted


def _word_distances(meanings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Cosine distance, but 1 for near-synonyms: a facet's words are alternatives to each other."""
    sets = predicted.astype(np.float32)
    sizes = sets.sum(axis=0) + 1e-9
    overlap = sets.T @ sets / np.maximum.outer(sizes, sizes)
    directions = unit_rows(meanings.astype(np.float64))
    distances = np.where(overlap >= 0.7, 1, (1 - directions @ directions.T).clip(0))
    np.fill_diagonal(distances, 0)
    return distances


def _widest_cluster(distances: np.ndarray, occurs: np.ndarray, clustering: str) -> np.ndarray:
    """The cluster whose words cover the most entities."""
    if clustering == "hdbscan":
        found = HDBSCAN(metric="precomputed", copy=True).fit_predict(distances)
        suitable = np.unique(found[found >= 0])
    else:
        count = len(distances) // 5
        method = AgglomerativeClustering(count, metric="precomputed", linkage="average")
        found = method.fit_predict(distances)
        suitable = np.flatnonzero(np.isin(np.bincount(found), range(11, 21)))
    clusters = [found == label for label in (suitable if len(suitable) else np.unique(found))]
    return max(clusters, key=lambda members: occurs[:, members].any(axis=1).sum())


def _low_rank_weights(
    points: np.ndarray, occurs: np.ndarray, rank: int, rng: np.random.Generator
) -> np.ndarray:
    """A [D, rank], such that points·A·B + b classifies all of a cluster's words."""
    sizes = (points.shape[1] * rank, rank * occurs.shape[1], occurs.shape[1])

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, ...]:
        inner, outer, biases = np.split(flat.astype(np.float32), np.cumsum(sizes[:2]))
        return inner.reshape(-1, rank), outer.reshape(rank, -1), biases

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        inner, outer, biases = unpack(flat)
        hidden = points @ inner
        loss, slopes = _balanced_loss(hidden @ outer + biases, occurs)
        parts = (points.T @ (slopes @ outer.T), hidden.T @ slopes, slopes.sum(axis=0))
        gradient = np.concatenate([part.ravel() for part in parts])
        return loss + flat @ flat / (2 * len(points)), gradient + flat / len(points)

    return unpack(_minimize(objective, 0.1 * rng.standard_normal(sum(sizes)), 100))[0]


# MERGED from facets/baselines/switching.py
# The plain ways to get facets from one space, such as LSA's. Each gives a facet as [N, d].


_CLUSTERS = (3, 6, 6, 12)


def from_seeds(vectors: np.ndarray, data: Data, seeds: Sequence[Sequence[int]]) -> np.ndarray:
    """Each entity's cosine to each seed's word vector there. A seed is a list of columns."""
    centred, targets = (
        _centred(vectors),
        make_targets(data.counts, "tfidf", inverse_frequency(data.counts)),
    )
    products = np.stack([targets[:, list(columns)].sum(axis=1) @ centred for columns in seeds])
    directions = products @ np.linalg.pinv(centred.T @ centred, hermitian=True)
    cosines = centred @ unit_rows(directions).T
    return cosines - cosines.mean(axis=0)


def from_labels(vectors: np.ndarray, labels: Mapping[int, Sequence[str]]) -> np.ndarray:
    """The classes that ridge regression predicts, with its penalty chosen by leaving one out."""
    classes = MultiLabelBinarizer().fit_transform(list(labels.values()))
    ridge = RidgeCV(alphas=np.logspace(-2, 2, 9)).fit(vectors[list(labels)], classes)
    predicted = ridge.predict(vectors).reshape(len(vectors), -1)
    return predicted - predicted.mean(axis=0)


def successive_k_means(vectors: np.ndarray, seed: int = 0) -> list[np.ndarray]:
    """Orthogonal clustering (Cui, Fern and Dy 2007), into 3, 6, 6 and 12 groups.

    A facet is each entity's likeness to the centres. The next clusters what those so far leave.
    """
    residual, facets = _centred(vectors), []
    for clusters in _CLUSTERS:
        points = unit_rows(residual)
        with threadpool_limits(1):  # Threads only wait for each other on so few points.
            k_means = KMeans(min(clusters, len(points)), n_init=3, random_state=seed).fit(points)
        likeness = points @ unit_rows(k_means.cluster_centers_).T
        facets.append(likeness - likeness.mean(axis=0))
        found = np.hstack(facets)
        residual = residual - found @ np.linalg.lstsq(found, residual, rcond=1e-4)[0]
    return facets


def _centred(vectors: np.ndarray) -> np.ndarray:
    return unit_rows(vectors - vectors.mean(axis=0))
