"""Each fast form against the plain function that it stands for."""

import jax
import numpy as np
import optax
import pytest
from scipy import linalg, sparse

import facets
from embedcore.device_arrays import device_mesh
from facets import anchored
from facets.fast import als, minibatches, sparse_matmul

KEY = jax.random.key(0)
K, N, V, D, RIDGE = 2, 24, 17, 3, 0.1
RNG = np.random.default_rng(0)
COUNTS = np.float32(RNG.integers(1, 30, (N, V)) * (RNG.random((N, V)) < 0.55))
DATA = facets.Data.from_counts(COUNTS)
LOGS = np.log(np.maximum(COUNTS, 1))
EVERY_CELL = facets.Cells(*np.indices((N, V)).reshape(2, -1), COUNTS.ravel())
GATE = RNG.dirichlet(np.ones(K), V).T.astype(np.float32)
SHAPES = [(K, N, D), (K, V, D), (K, N), (K, V)]
START = facets.Expert(*(RNG.normal(size=shape).astype(np.float32) for shape in SHAPES))


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_the_sparse_products_are_scipys_and_each_device_has_a_share(platform, monkeypatch):
    shape = sparse_matmul.block_shape(platform)
    monkeypatch.setattr(sparse_matmul, "block_shape", lambda _: shape)
    matrix = sparse.random_array((20, 90), density=0.5, format="lil", rng=np.random.default_rng(0))
    matrix[[0, 7, 19]] = 0
    table = np.random.default_rng(1).normal(size=(90, 3)).astype(np.float32)
    ours = sparse_matmul.Matrix.of(matrix.tocsr(), mesh := device_mesh(), block_cells=64)
    np.testing.assert_allclose(ours.times(table), matrix @ table, atol=1e-5)
    np.testing.assert_allclose(ours.transposed_times(table[:20]), matrix.T @ table[:20], atol=1e-5)
    shards = ours.by_row.values.addressable_shards
    assert max(shard.data.size for shard in shards) < matrix.nnz / mesh.size + 40


def test_a_sweep_leaves_no_gradient_of_the_plain_loss_on_the_side_that_it_solved():
    def loss(experts):
        e, w, b, c = (table.reshape(K, table.shape[1], -1) ** 2 for table in experts)
        ridge = e.sum() + b.sum() + (GATE[..., None] * w).sum() + (GATE[..., None] * c).sum()
        return facets.expert_loss(experts, GATE, EVERY_CELL).sum() + RIDGE * ridge

    logs, gradient = (
        sparse_matmul.Matrix.of(sparse.csr_array(LOGS), device_mesh()),
        jax.jit(jax.grad(loss)),
    )
    e, w, b, c = after = jax.jit(als.sweep)(START, GATE, np.ones(N), logs, RIDGE)
    midway = START._replace(word_vectors=w, word_biases=c)
    for flat in (*gradient(midway)[1::2], *gradient(after)[::2]):
        np.testing.assert_allclose(flat, 0, atol=1e-3)
    assert np.abs(gradient(START).word_vectors).mean() > 1


def test_errors_from_gram_matrices_are_the_plain_ones():
    plain = facets.expert_errors(START, EVERY_CELL._replace(counts=np.zeros(N * V)))
    np.testing.assert_allclose(als.errors_of_zeros(START, np.ones(N)), plain, rtol=1e-4)


def test_zero_cells_are_sampled_only_where_the_matrix_is_zero():
    options = facets.Options.paper(zero_weight=0.5, negatives=2, batch_size=4000)
    sample = jax.jit(minibatches.sample, static_argnums=(3, 4))
    cells, weights = jax.device_get(sample(KEY, DATA.cells(), DATA.counts.indptr, V, options))
    actual = COUNTS[cells.entities, cells.words]
    assert len(set(zip(cells.entities[:4000], cells.words[:4000], strict=True))) == DATA.counts.nnz
    np.testing.assert_array_equal(cells.counts, [*actual[:4000], *np.zeros(8000)])
    np.testing.assert_array_equal(weights, [*np.ones(4000), *(0.5 * (actual[4000:] == 0))])


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.1)], ids=["adagrad", "adam"])
def test_an_epoch_on_rows_is_optaxs_on_the_whole_plain_loss(optimizer):
    options = facets.Options.paper(batch_size=100, optimizer=optimizer)
    cells, gate = jax.device_put((DATA.cells(), GATE))
    pointers, plain = jax.device_put(DATA.counts.indptr), optimizer or optax.adagrad(0.05)

    def of_rows(rows, cells, words):
        return facets.expert_loss(rows, gate[:, words], cells).sum()

    @jax.jit
    def plain_step(step, experts, state):
        batch, _ = minibatches.sample(jax.random.fold_in(KEY, step), cells, pointers, V, options)
        gradient = jax.grad(lambda own: facets.expert_loss(own, gate, batch).sum())(experts)
        updates, state = plain.update(gradient, state)
        return optax.apply_updates(experts, updates), state

    expected = START, plain.init(START)
    for step in range(-(-DATA.counts.nnz // 100)):
        expected = plain_step(step, *expected)
    state = minibatches.init_optimizer(START, options)
    epoch = jax.jit(minibatches.epoch, static_argnums=(1, 6))
    found, _ = epoch(KEY, of_rows, START, state, cells, pointers, options)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected[0])


def test_the_starting_fit_reaches_the_truncated_svd():
    options = facets.Options(reweight_entities=False, regularization=1e-6)
    targets, ones = sparse_matmul.Matrix.of(sparse.csr_array(LOGS), device_mesh()), np.ones(N, "f")
    fit = anchored.Factors(START.entity_vectors[0], START.word_vectors[0])
    epoch = jax.jit(anchored.epoch, static_argnums=3)
    for _ in range(100):
        fit, saved = jax.device_get(epoch(fit, targets, ones, options))
    left, spectrum, right = linalg.svd(LOGS)
    assert saved == pytest.approx(np.sum(spectrum[:D] ** 2), rel=1e-4)
    basis = jax.jit(anchored.principal_basis)(*fit, ones)
    np.testing.assert_allclose(basis.spectrum, spectrum[:D], rtol=1e-3)
    found = fit.entity_vectors @ basis.entity_map, basis.word_vectors
    for ours, theirs in zip(found, (left[:, :D], right[:D].T), strict=True):
        np.testing.assert_allclose(abs(ours), abs(theirs) * spectrum[:D] ** 0.5, atol=0.01)
