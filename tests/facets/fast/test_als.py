"""ALS against the plain loss. test_digests.py checks its plain forms, which edits bring in."""

import jax
import numpy as np
from scipy import sparse

import facets
from embedcore.device_arrays import device_mesh
from facets.fast import als, sparse_matmul

K, N, V, D, RIDGE = 2, 24, 17, 3, 0.1
RNG = np.random.default_rng(0)
COUNTS = np.float32(RNG.integers(1, 30, (N, V)) * (RNG.random((N, V)) < 0.55))
LOGS = np.log(np.maximum(COUNTS, 1))
EVERY_CELL = facets.Cells(*np.indices((N, V)).reshape(2, -1), COUNTS.ravel())
GATE = RNG.dirichlet(np.ones(K), V).T.astype(np.float32)
SHAPES = [(K, N, D), (K, V, D), (K, N), (K, V)]
START = facets.Expert(*(RNG.normal(size=shape).astype(np.float32) for shape in SHAPES))


def test_a_sweep_leaves_no_gradient_of_the_plain_loss_on_the_side_that_it_solved():
    def loss(experts):
        e, w, b, c = (table.reshape(K, table.shape[1], -1) ** 2 for table in experts)
        ridge = e.sum() + b.sum() + (GATE[..., None] * w).sum() + (GATE[..., None] * c).sum()
        return facets.expert_loss(experts, GATE, EVERY_CELL).sum() + RIDGE * ridge

    logs = sparse_matmul.Matrix.of(sparse.csr_array(LOGS), device_mesh(1))
    gradient = jax.jit(jax.grad(loss))
    e, w, b, c = after = jax.jit(als.sweep)(START, GATE, np.ones(N), logs, RIDGE)
    midway = START._replace(word_vectors=w, word_biases=c)
    for flat in (*gradient(midway)[1::2], *gradient(after)[::2]):
        np.testing.assert_allclose(flat, 0, atol=1e-3)
    assert np.abs(gradient(START).word_vectors).mean() > 1


def test_errors_from_gram_matrices_are_the_plain_ones():
    plain = jax.jit(facets.expert_errors)(START, EVERY_CELL._replace(counts=np.zeros(N * V)))
    np.testing.assert_allclose(jax.jit(als.errors_of_zeros)(START, np.ones(N)), plain, rtol=1e-4)
