"""An epoch on gathered rows, against optax on the whole tables."""

import jax
import numpy as np
import optax
import pytest

import facets
from facets.fast import minibatches

KEY = jax.random.key(0)
K, N, V, D = 2, 24, 17, 3
RNG = np.random.default_rng(0)
COUNTS = np.float32(RNG.integers(1, 30, (N, V)) * (RNG.random((N, V)) < 0.55))
DATA = facets.Data.from_counts(COUNTS)
GATE = RNG.dirichlet(np.ones(K), V).T.astype(np.float32)
SHAPES = [(K, N, D), (K, V, D), (K, N), (K, V)]
START = facets.Expert(*(RNG.normal(size=shape).astype(np.float32) for shape in SHAPES))


def test_zero_cells_are_sampled_only_where_the_matrix_is_zero():
    options = facets.Options.paper(zero_weight=0.5, negatives=2, batch_size=4000)
    sample = jax.jit(minibatches._sample_batch, static_argnums=(3, 4))
    cells, weights = jax.device_get(sample(KEY, DATA.cells(), DATA.counts.indptr, V, options))
    actual = COUNTS[cells.entities, cells.words]
    assert len(set(zip(cells.entities[:4000], cells.words[:4000], strict=True))) == DATA.counts.nnz
    np.testing.assert_array_equal(cells.counts, [*actual[:4000], *np.zeros(8000)])
    np.testing.assert_array_equal(weights, [*np.ones(4000), *(0.5 * (actual[4000:] == 0))])


@pytest.mark.parametrize("use_kernel", [True, False], ids=["kernel", "plain"])
@pytest.mark.parametrize("optimizer", [None, optax.adam(0.1)], ids=["adagrad", "adam"])
def test_an_epoch_on_rows_is_optaxs_on_the_whole_plain_loss(optimizer, use_kernel):
    options = facets.Options.paper(
        batch_size=100, zero_weight=0.5, negatives=2, optimizer=optimizer
    )
    cells, gate = jax.device_put((DATA.cells(), GATE))
    pointers, plain = jax.device_put(DATA.counts.indptr), optimizer or optax.adagrad(0.05)

    def of_rows(rows, cells, words):
        return facets.expert_loss(rows, gate[:, words], cells).sum()

    @jax.jit
    def plain_step(step, experts, state):
        batch, weights = minibatches._sample_batch(
            jax.random.fold_in(KEY, step), cells, pointers, V, options
        )

        def weighted_loss(own):
            def of_cell(cell):
                return facets.expert_loss(own, gate, cell).sum()

            return weights @ jax.vmap(of_cell)(jax.tree.map(lambda field: field[:, None], batch))

        gradient = jax.grad(weighted_loss)(experts)
        updates, state = plain.update(gradient, state)
        return optax.apply_updates(experts, updates), state

    expected = START, plain.init(START)
    for step in range(-(-DATA.counts.nnz // 100)):
        expected = plain_step(step, *expected)
    state = minibatches.init_optimizer(START, options)
    epoch = jax.jit(minibatches.epoch, static_argnums=(1, 6, 7))
    found, _ = epoch(KEY, of_rows, START, state, cells, pointers, options, use_kernel)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected[0])
