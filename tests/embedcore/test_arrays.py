import numpy as np
import pytest

from embedcore.arrays import prefetch_map, top_k, top_k_of_rows, unit_rows


def test_zero_vectors_stay_zero():
    np.testing.assert_allclose(unit_rows(np.array([[3.0, 4], [0, 0]])), [[0.6, 0.8], [0, 0]])


@pytest.mark.parametrize("k", [-1, 0, 3, 50])
def test_top_k_is_a_sort_without_the_excluded(k):
    scores = np.random.default_rng(0).normal(size=20)
    scores[[2, 7]] = -np.inf
    assert top_k(scores, k).tolist() == np.argsort(-scores)[: np.clip(k, 0, 18)].tolist()


@pytest.mark.parametrize("k", [1, 300, 1500, 4990, 5000])
def test_top_k_gives_a_tie_to_the_lower_index_and_leaves_out_nan(k):
    scores = np.random.default_rng(0).integers(10, size=5000).astype(float)
    scores[::100] = np.nan
    expected = sorted(np.flatnonzero(~np.isnan(scores)), key=lambda index: -scores[index])
    assert top_k(scores, k).tolist() == expected[:k]


@pytest.mark.parametrize("k", [1, 7, 300])
@pytest.mark.parametrize("row_count", [0, 40])
def test_top_k_of_rows_is_a_stable_sort_of_each_row(row_count, k):
    scores = np.random.default_rng(0).integers(50, size=(row_count, 300)).astype(float)
    scores[::3, ::2] = -np.inf
    scores[::7] = 0
    expected = [sorted(range(300), key=lambda column: -row[column])[:k] for row in scores]
    assert top_k_of_rows(scores, k).tolist() == expected


def test_work_on_threads_keeps_its_order_reads_little_ahead_and_passes_errors_on():
    numbers = iter(range(-5, 100))
    results = prefetch_map(lambda number: 60 // number, numbers, threads=2)
    assert [next(results) for _ in range(5)] == [-12, -15, -20, -30, -60]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert next(numbers) == 3
