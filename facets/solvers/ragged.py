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
    used_blocks: Int[Array, " 1"] | None = None  # None if there is no spare block.

    def total(self, term: Callable[..., Array], by_column: Any, by_row: Any = None) -> Array:
        """For each row i, Σ_j term(value[i,j], by_column[j], by_row[i]) over its stored cells.

        `by_column` and `by_row` are trees of tables, and `term` is written for one cell. Only a
        block of gathered rows exists at a time.
        """

        @jax.jit  # So that it is traced once, however often it is unrolled.
        def cell_term(cell: Array, end: Array, own: Any) -> Array:
            value, column = _take((self.values, self.columns), cell)
            return jnp.where(cell < end, term(value, _take(by_column, column), own), 0)

        def chunk_sum(row: Array, start: Array) -> Array:
            own, end = _take(by_row, row), _take(self.pointers, row + 1)
            if self.chunk_length <= _LONGEST_UNROLLED:
                # XLA's CPU back end fuses this into one vector loop: twice a reduction's speed.
                terms = (cell_term(start + offset, end, own) for offset in range(self.chunk_length))
                return functools.reduce(operator.add, terms)
            cells = start + jnp.arange(self.chunk_length, dtype=jnp.int32)
            return jax.vmap(cell_term, (0, None, None))(cells, end, own).sum(axis=0)

        def add_block(block: Array, sums: Array) -> Array:
            rows, starts = _take((self.chunk_rows, self.chunk_starts), block)
            return sums.at[rows].add(jax.vmap(chunk_sum)(rows, starts), indices_are_sorted=True)

        one = jax.eval_shape(cell_term, 0, 0, jax.tree.map(lambda table: table[0], by_row))
        sums = jnp.zeros((len(self.pointers) - 1, *one.shape), one.dtype)
        blocks = len(self.chunk_rows) if self.used_blocks is None else self.used_blocks[0]
        return jax.lax.fori_loop(0, blocks, add_block, sums)


def _take(tables: Any, index: Array) -> Any:
    return jax.tree.map(
        lambda table: table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False),
        tables,
    )


def stack_shards(shards: Sequence[sparse.csr_array], block: tuple[int, int], room: int = 0) -> Rows:
    """Matrices of one shape, padded and joined so that splitting axis 0 gives each back.

    With `room` for so many cells in each, the arrays' shapes do not depend on the cells.
    """
    (chunks, length), last_row = block, shards[0].shape[0] - 1
    chunked = [_chunks(shard.indptr, length) for shard in shards]
    used = np.array([len(rows) for rows, _ in chunked], np.int32)
    most = room // length + last_row + 1 if room else max(1, int(used.max()))
    chunks = min(chunks, most)
    slots = -(-most // chunks) * chunks
    # A chunk may read past its row's end, and a padding chunk starts there.
    cells = (room or max(shard.nnz for shard in shards)) + length
    used_blocks: Any = -(-used // chunks) if room else None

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
        used_blocks=used_blocks,
    )


def _chunks(pointers: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    per_row = -(-np.diff(pointers) // length)
    rows = np.repeat(np.arange(len(per_row)), per_row)
    chunks_before = np.cumsum(per_row) - per_row
    return rows, (pointers[:-1] - length * chunks_before)[rows] + length * np.arange(len(rows))
