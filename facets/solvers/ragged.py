"""A sparse matrix on a device: ragged rows, cut into chunks of one length."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

_LONGEST_UNROLLED = 8


def block_shape(platform: str) -> tuple[int, int]:
    """Chunks in a block and cells in a chunk: to fit a CPU's cache, or to fill an accelerator."""
    return (512, _LONGEST_UNROLLED) if platform == "cpu" else (16_384, 32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """Compressed sparse rows, with the row and the first cell of every chunk."""

    pointers: Int[Array, " rows+1"]
    columns: Int[Array, " cells"]
    values: Float[Array, " cells"]
    chunk_rows: Int[Array, "blocks chunks"]
    chunk_starts: Int[Array, "blocks chunks"]
    chunk_length: int = dataclasses.field(metadata={"static": True})

    def total(self, term: Callable[..., Array], by_column: Any, by_row: Any = None) -> Array:
        """For each row i, Σ_j term(value[i,j], by_column[j], by_row[i]) over its stored cells.

        `by_column` and `by_row` are trees of tables, and `term` is written for one cell. Only a
        block of gathered rows exists at a time.
        """

        def chunk_sum(row: Array, start: Array) -> Array:
            own, end = _take(by_row, row), _take(self.pointers, row + 1)

            def cell_term(offset: Any) -> Array:
                value, column = _take((self.values, self.columns), start + offset)
                result = term(value, _take(by_column, column), own)
                return jnp.where(start + offset < end, result, 0)

            if self.chunk_length <= _LONGEST_UNROLLED:
                # XLA's CPU back end fuses this into one vector loop: twice a reduction's speed.
                return functools.reduce(operator.add, map(cell_term, range(self.chunk_length)))
            return jax.vmap(cell_term)(jnp.arange(self.chunk_length, dtype=jnp.int32)).sum(axis=0)

        def add_block(sums: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
            return sums.at[block[0]].add(jax.vmap(chunk_sum)(*block), indices_are_sorted=True), None

        one = jax.eval_shape(chunk_sum, self.chunk_rows[0, 0], self.chunk_starts[0, 0])
        sums = jnp.zeros((len(self.pointers) - 1, *one.shape), one.dtype)
        return jax.lax.scan(add_block, sums, (self.chunk_rows, self.chunk_starts))[0]


def _take(tables: Any, index: Array) -> Any:
    return jax.tree.map(
        lambda table: table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False),
        tables,
    )


def stack_shards(shards: Sequence[sparse.csr_array], block: tuple[int, int]) -> Rows:
    """Matrices of one shape, padded and joined so that splitting axis 0 gives each back."""
    chunks, length = block
    chunked = [_chunks(shard.indptr, length) for shard in shards]
    most = max(1, *(len(rows) for rows, _ in chunked))
    chunks = min(chunks, most)
    slots = -(-most // chunks) * chunks
    # A chunk may read past its row's end, and a padding chunk starts there.
    cells = max(shard.nnz for shard in shards) + length
    last_row = shards[0].shape[0] - 1

    def join(parts: Sequence[np.ndarray], size: int, fill: int, dtype: type = np.int32) -> Any:
        joined: np.ndarray = np.full((len(parts), size), fill, dtype)
        for slot, part in zip(joined, parts, strict=True):
            slot[: len(part)] = part
        return joined.ravel()

    return Rows(
        pointers=join([shard.indptr for shard in shards], last_row + 2, 0),
        columns=join([shard.indices for shard in shards], cells, 0),
        values=join([shard.data for shard in shards], cells, 0, np.float32),
        chunk_rows=join([rows for rows, _ in chunked], slots, last_row).reshape(-1, chunks),
        chunk_starts=join([at for _, at in chunked], slots, cells - length).reshape(-1, chunks),
        chunk_length=length,
    )


def _chunks(pointers: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    per_row = -(-np.diff(pointers) // length)
    rows = np.repeat(np.arange(len(per_row)), per_row)
    chunks_before = np.cumsum(per_row) - per_row
    return rows, (pointers[:-1] - length * chunks_before)[rows] + length * np.arange(len(rows))
