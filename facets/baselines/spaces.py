"""Baselines with a single space. Each returns vectors [N, dim]."""

import itertools

import jax
import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from embedcore.errors import require
from embedcore.search import truncated_svd, unit_rows
from facets.data import Data
from facets.fitting import padded_epochs, random_state
from facets.options import Options
from facets.targets import with_values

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
