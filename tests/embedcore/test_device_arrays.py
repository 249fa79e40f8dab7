"""The sums by id and the loops, in their forms for a CPU and for an accelerator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from embedcore.device_arrays import bounded_loop, in_batches, look_up, segment_sum
from tests import stalls

RNG = np.random.default_rng(0)
IDS = np.int32(RNG.zipf(1.5, 500) % 9)
VALUES = RNG.normal(size=(500, 3)).astype("f")
SUMS = np.eye(9)[IDS].T @ VALUES


@pytest.fixture(params=["cpu", "default"])
def each_form(request, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **forms: forms[request.param]())


@pytest.mark.usefixtures("each_form")
def test_a_segment_sum_and_a_look_up_are_each_others_gradients():
    np.testing.assert_allclose(segment_sum(VALUES, IDS, 9), SUMS, atol=1e-4)
    table = VALUES[:9]
    by_values = jax.grad(lambda values: jnp.sum(table * segment_sum(values, IDS, 9)))(VALUES)
    np.testing.assert_allclose(by_values, table[IDS], atol=1e-6)
    last_as_negative = np.where(IDS == 8, -1, IDS)
    by_table = jax.grad(lambda table: jnp.sum(VALUES * look_up(table, last_as_negative)))(table)
    np.testing.assert_allclose(by_table, SUMS, atol=1e-4)


@pytest.mark.usefixtures("each_form")
def test_a_bounded_loop_takes_only_its_steps():
    assert bounded_loop(jnp.int32(4), 9, lambda step, total: total + step, 0) == 0 + 1 + 2 + 3


@pytest.mark.parametrize("count", [1, 64, 65, 300])
def test_batches_of_two_sizes_cover_any_count(count):
    sizes = set()

    def double(rows):
        sizes.add(len(rows))
        return {"doubled": 2 * rows}

    np.testing.assert_equal(
        in_batches(double, VALUES[:count], 128), {"doubled": 2 * VALUES[:count]}
    )
    assert sizes == {16 if count <= 64 else 128}


def test_the_checks_for_stalls_find_the_plain_forms():
    def plain(count):
        sums = jax.ops.segment_sum(VALUES, IDS, 9)
        return jax.lax.fori_loop(0, count, lambda _, sums: 2 * sums, sums)

    module = jax.jit(plain).trace(3).lower(lowering_platforms=("cuda",)).as_text()
    assert stalls.loops_of_unknown_length(module) and stalls.scatter_adds_of_repeated_ids(module)
