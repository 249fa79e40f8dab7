"""The maps' t-SNE, against its definition and scikit-learn's."""

import numpy as np
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import TSNE, trustworthiness
from threadpoolctl import threadpool_limits

from embedcore.arrays import unit_rows
from facets import maps

RNG = np.random.default_rng(0)
POINTS = unit_rows(RNG.normal(size=(200, 6))).astype(np.float32)
START = RNG.normal(size=(200, 2))


def divergence(targets, places):
    kernel = squareform(1 / (1 + pdist(places.reshape(-1, 2), "sqeuclidean")))
    kept = targets > 0
    return targets[kept] @ np.log(targets[kept] * kernel.sum() / kernel[kept])


def test_the_gradient_is_that_of_the_divergence():
    targets, places = maps._affinities(POINTS[:30], 5), START[:30]
    dense = targets.toarray().astype(float)
    expected = approx_fprime(places.ravel(), lambda flat: divergence(dense, flat), 1e-6)
    found = maps._kl_gradient(places, targets, 1, np.empty((30, 30)))
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)


def test_points_on_a_ring_have_the_perplexity_asked_for():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    shares = 100 * maps._affinities(np.stack([np.cos(angles), np.sin(angles)], 1), 8).toarray()
    entropy = -np.sum(shares * np.log(shares + 1e-30), axis=1)
    np.testing.assert_allclose(np.exp(entropy), 8, rtol=0.01)


def test_neighbours_stay_together_as_in_scikit_learn_s_map():
    with threadpool_limits(1):
        theirs = TSNE(perplexity=20, init=1e-4 * START, max_iter=350).fit_transform(POINTS)
    ours = maps._tsne(POINTS, START, 20)
    assert trustworthiness(POINTS, ours) > trustworthiness(POINTS, theirs) - 0.02


def test_copies_of_one_point_get_finite_places():
    assert np.isfinite(maps._tsne(POINTS[np.arange(200) // 150], START, 20)).all()
