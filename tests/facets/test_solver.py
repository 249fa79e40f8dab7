"""Alternating least squares and shared experts, against dense algebra in float64."""

import jax
import numpy as np
import pytest
from facets.batch import batch_specs
from scipy import linalg, sparse

import facets
from embedcore.mesh import AXIS, REPLICATED, device_mesh
from facets.solvers import als, projection
from facets.solvers.ragged import stack_shards

K, N, V, D, RIDGE = 2, 24, 17, 3, 0.1
RNG = np.random.default_rng(0)
COUNTS = RNG.integers(1, 30, (N, V)) * (RNG.random((N, V)) < 0.55)
TARGETS = np.log(np.maximum(COUNTS, 1))
GATE = RNG.dirichlet(np.ones(K), V).T.astype(np.float32)
WEIGHTS = RNG.uniform(0.5, 2, N).astype(np.float32)
SHAPES = [(K, N, D), (K, V, D), (K, N), (K, V)]
START = facets.Expert(*(RNG.normal(size=shape).astype(np.float32) for shape in SHAPES))


def dense_errors(experts, alpha, weights=1):
    e, w, b, c = (np.asarray(field, np.float64) for field in experts)
    residuals = e @ w.swapaxes(1, 2) + b[..., None] + c[:, None] - TARGETS
    return (weights * np.where(COUNTS, 1, alpha) * residuals**2).sum(axis=1)


def objective(experts, alpha):
    e, w, b, c = (np.asarray(field, np.float64) for field in experts)
    ridge = np.sum(WEIGHTS * ((e**2).sum(axis=2) + b**2)) + np.sum(
        GATE * ((w**2).sum(axis=2) + c**2)
    )
    return np.sum(GATE * dense_errors(experts, alpha, WEIGHTS[:, None])) + RIDGE * ridge


def ridge_rows(vectors, biases, targets, weights):
    features = np.c_[vectors, np.ones(len(vectors))]
    solved = [
        np.linalg.solve(
            features.T * own @ features + RIDGE * np.eye(D + 1), features.T * own @ (row - biases)
        )
        for row, own in zip(targets, weights, strict=True)
    ]
    return np.array(solved)[:, :D], np.array(solved)[:, D]


@pytest.fixture(scope="module", params=[0.0, 0.3, 1.0])
def sweeps(request):
    """α, and the experts and their ε after each of four sweeps on three devices."""
    alpha, mesh = request.param, device_mesh(3)
    options = facets.Options(target="log", biases=True, zero_weight=alpha, regularization=RIDGE)
    batch = facets.prepare(facets.Data.from_counts(COUNTS), options, mesh=mesh)
    split = jax.sharding.PartitionSpec(None, AXIS)
    specs = facets.Expert(split, REPLICATED, split, REPLICATED)

    def sweep(experts, weights, batch):
        experts, _ = als.sweep(experts, GATE, weights, batch, options)
        return experts, als.word_errors(experts, batch, alpha)

    inputs = (specs, jax.sharding.PartitionSpec(AXIS), batch_specs(mesh))
    layout = {"mesh": mesh, "in_specs": inputs, "out_specs": (specs, REPLICATED)}
    compiled, results = jax.jit(jax.shard_map(sweep, **layout, check_vma=False)), [(START, None)]
    for _ in range(4):
        results.append(jax.device_get(compiled(results[-1][0], WEIGHTS, batch)))
    return alpha, results[1:]


def test_a_sweep_is_the_dense_solution(sweeps):
    alpha, results = sweeps
    cells = np.where(COUNTS, 1, alpha)
    for k in range(K):
        fixed = START.entity_vectors[k], START.entity_biases[k]
        w, c = ridge_rows(*fixed, TARGETS.T, cells.T * WEIGHTS)
        e, b = ridge_rows(w, c, TARGETS, cells * GATE[k])
        for found, expected in zip(results[0][0], (e, w, b, c), strict=True):
            np.testing.assert_allclose(found[k], expected, atol=1e-3)


def test_no_sweep_raises_the_objective(sweeps):
    alpha, results = sweeps
    values = [objective(experts, alpha) for experts in [START, *(each for each, _ in results)]]
    assert (np.diff(values) < 0).all()


def test_errors_from_gram_matrices_are_the_dense_ones(sweeps):
    alpha, results = sweeps
    experts, errors = results[-1]
    np.testing.assert_allclose(errors, dense_errors(experts, alpha), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("block", [(5, 8), (16_384, 32)], ids=["cpu", "accelerator"])
def test_chunked_rows_multiply_like_scipy(block):
    matrix = sparse.random_array((20, 90), density=0.5, format="lil", rng=np.random.default_rng(0))
    matrix[[0, 7, 19]] = 0
    table = np.random.default_rng(1).normal(size=(90, 3)).astype(np.float32)
    product = jax.jit(lambda rows, table: rows.total(lambda value, row, _: value * row, table))
    found = product(stack_shards([matrix.tocsr()], block), table)
    np.testing.assert_allclose(found, matrix @ table, atol=1e-5)


def test_shared_experts_keep_the_best_subspace_of_their_words():
    left, spectrum, right = (part[:4] for part in linalg.svd(TARGETS, full_matrices=False))
    left = TARGETS @ right.T
    mixing = np.random.default_rng(1).normal(size=(4, 4)) + 3 * np.eye(4)
    vectors = (left @ mixing)[None], (right.T @ np.linalg.inv(mixing).T)[None]
    single = facets.Expert(*vectors, np.zeros((1, N)), np.zeros((1, V)))

    def fit(single):
        basis = projection.principal_basis(single, np.ones(N))
        projected = projection.project(single, basis, GATE, (TARGETS**2).sum(axis=0))
        return basis, projection.denoised(basis, 1.5), *projected

    lifted = jax.jit(jax.vmap(fit, axis_name=AXIS))(jax.tree.map(lambda x: x[None], single))
    basis, denoised, experts, _, errors = jax.tree.map(lambda x: np.asarray(x)[0], lifted)
    np.testing.assert_allclose(basis.spectrum, spectrum, rtol=1e-3)
    np.testing.assert_allclose(denoised.spectrum**2, spectrum**2 - 2 * 1.5, rtol=1e-3)
    np.testing.assert_allclose(errors, dense_errors(experts, 1), rtol=1e-3)
    for share, kept in zip(GATE, experts.word_vectors, strict=True):
        most = linalg.svdvals(np.sqrt(share[:, None] * spectrum) * right.T)[:2]
        np.testing.assert_allclose(share @ kept**2, most**2, rtol=1e-3)


def test_full_separation_makes_the_experts_orthogonal():
    axes = np.random.default_rng(1).normal(size=(6, 6))
    parted = axes @ projection.separating_map(axes, 1)
    np.testing.assert_allclose(parted, linalg.polar(axes)[0], atol=1e-4)
    np.testing.assert_allclose(projection.separating_map(axes, 0), np.eye(6), atol=1e-6)
