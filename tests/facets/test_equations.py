"""The paper's equations against loops in float64."""

import math

import jax
import numpy as np
import pytest
from facets.training import balancing
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfTransformer

import facets
from facets import gate
from facets.solvers import adagrad
from facets.solvers.ragged import stack_shards
from facets.targets import inverse_frequency, make_targets

K, N, V, D = 3, 6, 7, 2
RNG = np.random.default_rng(0)
COUNTS = RNG.choice([0, 0, 1, 3, 40, 250], (N, V)).astype(np.float32)
CELLS = facets.Cells(*COUNTS.nonzero(), COUNTS[COUNTS > 0])
SHAPES = [(K, N, D), (K, V, D), (K, N), (K, V)]
EXPERTS = facets.Expert(*(RNG.normal(size=shape).astype(np.float32) for shape in SHAPES))
GATE = RNG.dirichlet(np.ones(K), V).T


def residual(k, i, j):
    e, w, b, c = (field[k].astype(np.float64) for field in EXPERTS)
    return e[i] @ w[j] + b[i] + c[j] - math.log(COUNTS[i, j])


ERRORS = np.array(
    [
        [sum(residual(k, i, j) ** 2 for i in range(N) if COUNTS[i, j]) for j in range(V)]
        for k in range(K)
    ]
)


def test_glove_loss_caps_its_weights():
    expected = [
        sum(
            min(1, (x / 100) ** 0.75) * residual(k, i, j) ** 2
            for i, j, x in zip(*CELLS, strict=True)
        )
        for k in range(K)
    ]
    losses = jax.jit(jax.vmap(facets.glove_loss, (0, None)))(EXPERTS, CELLS)
    np.testing.assert_allclose(losses, expected, rtol=1e-5)


def test_errors_responsibilities_and_expert_losses():
    errors = jax.jit(facets.expert_errors)(EXPERTS, CELLS)
    np.testing.assert_allclose(errors, ERRORS, rtol=1e-5)
    np.testing.assert_allclose(facets.e_step(errors), special.softmax(-ERRORS, axis=0), atol=1e-5)
    losses = jax.jit(facets.expert_loss)(EXPERTS, GATE, CELLS)
    np.testing.assert_allclose(losses, (GATE * ERRORS).sum(axis=1), rtol=1e-5)


def test_the_e_step_survives_huge_errors():
    np.testing.assert_allclose(facets.e_step(np.array([[1e9], [2e9]])), [[1], [0]])


def test_adagrads_batch_has_the_gradient_of_the_plain_loss():
    def batched(experts):
        entities, words = adagrad._pack(experts)
        rows = entities[CELLS.entities], words[CELLS.words]
        return adagrad.batch_loss(*rows, np.log(CELLS.counts), GATE.T[CELLS.words])

    def plain(experts):
        return facets.expert_loss(experts, GATE, CELLS).sum()

    found, expected = (jax.jit(jax.value_and_grad(loss))(EXPERTS) for loss in (batched, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), found, expected)


def test_sampled_zero_cells_count_only_where_the_matrix_is_zero():
    options = facets.Options.paper(zero_weight=0.5, negatives=2, batch_size=400)
    rows = stack_shards([sparse.csr_array(COUNTS)], (4, 8))
    sample = jax.jit(adagrad.sample_cells, static_argnums=(2, 3))
    entities, words, targets, weights = map(np.asarray, sample(jax.random.key(0), rows, V, options))
    actual = COUNTS[entities, words]
    assert len(set(zip(entities[:400], words[:400], strict=True))) == len(CELLS.counts)
    np.testing.assert_array_equal(targets, [*actual[:400], *np.zeros(800)])
    np.testing.assert_array_equal(weights, [*np.ones(400), *(0.5 * (actual[400:] == 0))])


def test_the_gate_is_a_relu_network_with_a_softmax():
    params, _ = gate.init_gate(np.random.default_rng(1), 4, facets.Options(experts=5))
    vectors = np.random.default_rng(2).normal(size=(V, 4))
    logits = np.maximum(vectors @ params["hidden"]["kernel"], 0) @ params["output"]["kernel"]
    found = jax.jit(facets.gate_probabilities)(params, vectors)
    np.testing.assert_allclose(found, special.softmax(logits, axis=1).T, atol=1e-6)


def test_balancing_gives_every_expert_the_same_load():
    rng = np.random.default_rng(1)
    logits, weights = rng.normal(size=(3, 50)) + [[5], [0], [-5]], rng.dirichlet(np.ones(50))
    shares = np.asarray(jax.jit(balancing.even_loads)(logits, weights, np.ones(3, bool)))
    np.testing.assert_allclose(shares.sum(axis=0), 1, rtol=1e-5)
    np.testing.assert_allclose(shares @ weights, 1 / 3, atol=1e-3)


@pytest.mark.parametrize("kind", ["log", "tfidf"])
def test_targets(kind):
    counts = sparse.csr_array(COUNTS)
    expected = np.log1p(COUNTS) * TfidfTransformer().fit(COUNTS).idf_ ** 2
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    if kind == "log":
        expected = np.log(np.maximum(COUNTS, 1))
    targets = make_targets(counts, kind, inverse_frequency(counts))
    np.testing.assert_allclose(targets.toarray(), expected, rtol=1e-5)
    assert targets.nnz == counts.nnz
