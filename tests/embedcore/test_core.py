import os

import jax
import numpy as np
import pytest

from embedcore import archive
from embedcore.arrays import ahead, top_k, unit_rows
from embedcore.cells import NameIndex
from embedcore.errors import InputError
from embedcore.sparse_adagrad import sum_repeats, update_rows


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


@pytest.mark.parametrize("rows", [2**28 - 1, 2**28, 2**31 - 1])
def test_repeats_are_summed_for_ids_too_large_to_pack(rows):
    ids = np.array([rows - 1, 3, rows, rows - 1, 3], np.int32)
    distinct, summed = sum_repeats(ids, np.array([1.0, 2, 0, 4, 8]), rows)
    assert distinct.tolist() == [3, rows - 1, rows, rows, rows]
    assert summed.tolist() == [10, 5, 0, 0, 0]


def test_work_on_threads_keeps_its_order_reads_little_ahead_and_passes_errors_on():
    numbers = iter(range(-5, 100))
    results = ahead(lambda number: 60 // number, numbers, threads=2)
    assert [next(results) for _ in range(5)] == [-12, -15, -20, -30, -60]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert next(numbers) == 3


@pytest.mark.parametrize("k", [-1, 0, 3, 50])
def test_top_k_is_a_sort_without_the_excluded(k):
    scores = np.random.default_rng(0).normal(size=20)
    scores[[2, 7]] = -np.inf
    assert top_k(scores, k).tolist() == np.argsort(-scores)[: np.clip(k, 0, 18)].tolist()


def test_zero_vectors_stay_zero():
    np.testing.assert_allclose(unit_rows(np.array([[3.0, 4], [0, 0]])), [[0.6, 0.8], [0, 0]])


@pytest.fixture
def stored(tmp_path):
    archive.write(tmp_path / "model.npz", "facets", 2, {"names": ["é", "\0"]}, {"x": [1.0, 2.0]})
    return tmp_path / "model.npz"


def test_an_archive_opens_in_later_versions(stored):
    header, arrays = archive.read(stored, "facets", 3)
    assert (header["names"], header["format_version"]) == (["é", "\0"], 2)
    assert arrays["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("kind", "version", "message"), [("facets", 1, "Upgrade"), ("mixtures", 2, "facets.load")]
)
def test_a_newer_or_foreign_archive_is_refused(stored, kind, version, message):
    with pytest.raises(InputError, match=message):
        archive.read(stored, kind, version)


@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_an_archive_cut_short_is_named(stored, share):
    os.truncate(stored, int(share * stored.stat().st_size))
    with pytest.raises(InputError, match="cut short"):
        archive.read(stored, "facets", 2)


def test_a_failed_write_leaves_the_good_archive_alone(stored):
    before = stored.read_bytes()
    with pytest.raises(InputError, match="not finite"):
        archive.write(stored, "facets", 2, {}, {"x": [np.nan]})
    with pytest.raises(OSError, match="full"), archive.replacing(stored) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert stored.read_bytes() == before
    assert os.listdir(stored.parent) == ["model.npz"]


def test_a_whole_number_finds_the_name_that_spells_it():
    assert NameIndex(["007", "7"], "entity")[np.int64(7)] == 1
