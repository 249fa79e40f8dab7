"""The default's equations. training/test_anchored.py checks a whole round against dense algebra."""

import jax
import numpy as np
import pytest
from scipy import linalg, sparse

import facets
from embedcore.device_arrays import device_mesh
from facets import anchored
from facets.fast.sparse_matmul import Matrix


def test_the_initial_fit_reaches_the_truncated_svd():
    rng = np.random.default_rng(0)
    logs = np.log(np.maximum(rng.integers(1, 30, (24, 17)) * (rng.random((24, 17)) < 0.55), 1))
    targets = Matrix.of(sparse.csr_array(np.float32(logs)), device_mesh(1))
    ones = np.ones(24, np.float32)
    options = facets.Options(reweight_entities=False, regularization=1e-6)
    fit = anchored.InitialFit(
        entity_vectors=rng.standard_normal((24, 3), np.float32),
        word_vectors=rng.standard_normal((17, 3), np.float32),
    )
    epoch = jax.jit(anchored.initial_fit_epoch, static_argnames="options")
    for _ in range(100):
        fit, explained = jax.device_get(epoch(fit, targets, ones, options))

    left, singular_values, right = linalg.svd(logs)
    assert explained == pytest.approx(np.sum(singular_values[:3] ** 2), rel=1e-4)
    svd = jax.jit(anchored.weighted_svd)(fit.entity_vectors, fit.word_vectors, ones)
    np.testing.assert_allclose(svd.singular_values, singular_values[:3], rtol=1e-3)
    roots = singular_values[:3] ** 0.5
    entities = fit.entity_vectors @ svd.entity_map
    np.testing.assert_allclose(abs(entities), abs(left[:, :3]) * roots, atol=0.01)
    np.testing.assert_allclose(abs(svd.word_vectors), abs(right[:3].T) * roots, atol=0.01)


def test_vectors_get_unit_mass_or_vanish_if_their_words_describe_no_entity():
    mass = np.array([4, 0, 0], np.float32)
    used, unused, rounding = [[3, 4], [1, 0], [0, 0]], [[0, 0], [1, 2], [3, 0]], [1e-8, 0]
    vectors = np.array([used, unused, [rounding, *unused[1:]]], np.float32)
    scaled = jax.vmap(anchored.to_unit_mass, (0, None))(vectors, mass)
    np.testing.assert_allclose(scaled[0], np.array(used) / 10, rtol=1e-6)
    np.testing.assert_array_equal(scaled[1:], 0)
