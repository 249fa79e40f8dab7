"""The paper's equations against loops in float64."""

import math

import jax
import numpy as np
import optax
import pytest
from scipy import special, stats

import facets

KEY = jax.random.key(0)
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


def test_a_cell_loss_takes_the_place_of_the_square():
    found = facets.expert_errors(EXPERTS, CELLS, cell_loss=lambda _, count: count)
    np.testing.assert_allclose(found, [COUNTS.sum(axis=0)] * K)


def test_the_plain_equations_train_and_each_step_lowers_the_free_energy(planted):
    cells = planted.data.cells()
    experts = facets.init_experts(KEY, planted.data.counts.shape, count=2, dim=3)
    gate, energies = np.full((2, len(planted.data.words)), 0.5), []
    errors_of, m_step = jax.jit(facets.expert_errors), jax.jit(facets.m_step)
    for _ in range(3):
        energies.append(facets.free_energy(errors_of(experts, cells), gate))
        gate = facets.e_step(errors_of(experts, cells))
        energies.append(facets.free_energy(errors_of(experts, cells), gate))
        experts = m_step(experts, gate, cells)
    assert (np.diff(energies) < 0).all()
    errors = errors_of(experts, cells)
    least = -special.logsumexp(-np.asarray(errors), axis=0).sum()
    assert facets.free_energy(errors, facets.e_step(errors)) == pytest.approx(least, rel=1e-4)


def test_the_mixture_loss_is_the_likelihood_and_trains_with_optax(planted):
    cells = facets.Cells(*(field[:200] for field in planted.data.cells()))
    cells = cells._replace(counts=np.r_[0, cells.counts[1:]])
    experts = facets.init_experts(KEY, planted.data.counts.shape, count=2, dim=3)
    params = experts, jax.random.normal(KEY, (2, len(planted.data.words)))

    @jax.jit
    @jax.value_and_grad
    def loss(params):
        return facets.mixture_loss(params[0], jax.nn.softmax(params[1], axis=0), cells, 0.5)

    products = np.sum(
        experts.entity_vectors[:, cells.entities] * experts.word_vectors[:, cells.words], axis=-1
    )
    densities = stats.norm.pdf(np.log(np.maximum(cells.counts, 1)), products, 0.5)
    likelihoods = np.sum(special.softmax(params[1], axis=0)[:, cells.words] * densities, axis=0)
    before, gradient = loss(params)
    assert before == pytest.approx(-np.log(likelihoods).mean(), rel=1e-4)
    optimizer = optax.sgd(1.0)
    updates, _ = optimizer.update(gradient, optimizer.init(params))
    assert gradient[1].any() and loss(optax.apply_updates(params, updates))[0] < before


def test_the_gate_is_a_relu_network_with_a_softmax():
    params = facets.init_gate(jax.random.key(1), 4, facets.Options(experts=K))
    vectors = np.random.default_rng(2).normal(size=(V, 4))
    logits = np.maximum(vectors @ params["hidden"]["kernel"], 0) @ params["output"]["kernel"]
    found = jax.jit(facets.gate_probabilities)(params, vectors)
    np.testing.assert_allclose(found, special.softmax(logits, axis=1).T, atol=1e-6)
    expected = -np.sum(GATE * special.log_softmax(logits, axis=1).T)
    assert facets.gate_loss(params, vectors, GATE) == pytest.approx(expected, rel=1e-5)
