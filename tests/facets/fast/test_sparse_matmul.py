"""The sparse products on the devices, against SciPy's."""

import numpy as np
import pytest
from scipy import sparse

from embedcore.device_arrays import device_mesh
from facets.fast import sparse_matmul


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
