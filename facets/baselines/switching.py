"""The plain ways to get facets from one space, such as LSA's. Each gives a facet as [N, d]."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import MultiLabelBinarizer
from threadpoolctl import threadpool_limits

from embedcore.search import unit_rows
from facets.data import Data
from facets.targets import inverse_frequency, make_targets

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
