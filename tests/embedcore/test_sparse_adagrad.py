import jax
import numpy as np
import pytest

from embedcore.sparse_adagrad import sum_by_id, update_rows


def test_row_updates_are_dense_adagrad_with_repeats_and_padding():
    rng = np.random.default_rng(0)
    table, sums = rng.normal(size=(6, 3)), rng.uniform(1, 2, (6, 3))
    ids, gradients = np.array([4, 0, 4, 6, 4, 6]), rng.normal(size=(6, 3))
    dense = np.zeros((7, 3))
    np.add.at(dense, ids, gradients)
    expected_sums = sums + dense[:6] ** 2

    new_table, new_sums = jax.jit(update_rows)(table, sums, ids, gradients, 0.3)

    np.testing.assert_allclose(new_sums, expected_sums, rtol=1e-5)
    np.testing.assert_allclose(new_table, table - 0.3 * dense[:6] / expected_sums**0.5, rtol=1e-5)


@pytest.mark.parametrize("rows", [2**28 - 1, 2**28, 2**30])
def test_repeats_are_summed_for_ids_too_large_to_pack(rows):
    ids = np.array([rows - 1, 3, rows, rows - 1, 3], np.int32)
    distinct, summed = sum_by_id(ids, np.array([1.0, 2, 0, 4, 8]), rows)
    assert distinct.tolist() == [3, rows - 1, rows, rows + 4, rows + 5]
    assert summed.tolist() == [10, 5, 0, 0, 0]
