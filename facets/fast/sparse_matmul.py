"""A sparse matrix T on the devices, whose two products stand for `T @ table` and `T.T @ table`.

Begin with `Matrix`. Each row's stored cells are cut into "chunks" of one length, and the chunks are
grouped into "blocks". A product loops over the blocks, so that only one block's rows of the table
are gathered at a time.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int
from scipy import sparse

from embedcore.device_arrays import AXIS, REPLICATED, SPLIT_BY_ROWS, scatter_add_sorted, to_devices

_LONGEST_UNROLLED = 8  # The sum over a chunk of up to this many cells is written out.


class BlockShape(NamedTuple):
    chunks: int
    chunk_length: int


def block_shape(platform: str) -> BlockShape:
    """Returns the shape of a block that fits a CPU's cache, or that fills an accelerator."""
    if platform == "cpu":
        return BlockShape(chunks=512, chunk_length=_LONGEST_UNROLLED)
    return BlockShape(chunks=16_384, chunk_length=32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Matrix:
    """A matrix [N, V]. Each device holds an equal share of the cells, and all of a product."""

    by_row: "_ChunkedRows"
    by_column: "_ChunkedRows"  # The rows of the transpose.
    mesh: Mesh = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, mesh: Mesh, block_cells: int = 0, capacity: int = 0
    ) -> "Matrix":
        """Copies a SciPy matrix to the devices.

        A block has `block_cells` cells, or by default a number that suits the device. With a
        `capacity`, the arrays are padded to that many cells, so their shapes don't depend on nnz.
        """
        block = block_shape(mesh.devices.flat[0].platform)
        if block_cells > 0:
            block = block._replace(chunks=math.ceil(block_cells / block.chunk_length))
        shards = _split_cells(matrix, mesh.size)
        transposes = [shard.T.tocsr() for shard in shards]
        shard_capacity = math.ceil(capacity / mesh.size)
        return cls(
            by_row=_chunk_onto_devices(shards, block, shard_capacity, mesh),
            by_column=_chunk_onto_devices(transposes, block, shard_capacity, mesh),
            mesh=mesh,
        )

    def times(self, table: Float[Array, "V ..."]) -> Float[Array, "N ..."]:
        return _sharded_product(self.by_row, table, self.mesh)

    def transposed_times(self, table: Float[Array, "N ..."]) -> Float[Array, "V ..."]:
        return _sharded_product(self.by_column, table, self.mesh)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _ChunkedRows:
    """One device's cells as compressed sparse rows, with the row and first cell of every chunk."""

    row_starts: Int[Array, " rows+1"]
    columns: Int[Array, " cells"]
    values: Float[Array, " cells"]
    chunk_rows: Int[Array, "blocks chunks"]
    chunk_starts: Int[Array, "blocks chunks"]
    used_blocks: Int[Array, " 1"]  # The later blocks are only padding.
    chunk_length: int = dataclasses.field(metadata={"static": True})

    def times(self, table: Float[Array, "columns D"]) -> Float[Array, "rows D"]:
        """Returns this sparse matrix times a dense `table`."""

        @jax.jit  # So that it is traced once, however often it is unrolled.
        def cell_term(cell: Array, row_end: Array) -> Float[Array, " D"]:
            value = _take(self.values, cell)
            column = _take(self.columns, cell)
            return jnp.where(cell < row_end, value * _take(table, column), 0)

        def chunk_sum(row: Array, start: Array) -> Float[Array, " D"]:
            row_end = _take(self.row_starts, row + 1)
            if self.chunk_length > _LONGEST_UNROLLED:
                cells = start + jnp.arange(self.chunk_length, dtype=jnp.int32)
                return jax.vmap(cell_term, in_axes=(0, None))(cells, row_end).sum(axis=0)
            # XLA's CPU back end fuses these into one vector loop, at twice a reduction's speed.
            total = cell_term(start, row_end)
            for offset in range(1, self.chunk_length):
                total += cell_term(start + offset, row_end)
            return total

        def add_block(block: Array, sums: Array) -> Array:
            rows = _take(self.chunk_rows, block)
            starts = _take(self.chunk_starts, block)
            return scatter_add_sorted(sums, rows, jax.vmap(chunk_sum)(rows, starts))

        # An accelerator waits for the host after each block, but its blocks are few and large.
        zeros = jnp.zeros((len(self.row_starts) - 1, table.shape[1]), table.dtype)
        return jax.lax.fori_loop(0, self.used_blocks[0], add_block, zeros)


def _take(array: Array, index: Array) -> Array:
    """Returns `array[index]`, without the checks on the index that would slow the loop."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@functools.partial(jax.jit, static_argnames="mesh")
def _sharded_product(rows: _ChunkedRows, table: Array, mesh: Mesh) -> Array:
    """Multiplies each device's cells by the table, and adds up the devices' products."""
    product = jax.shard_map(
        lambda rows, table: jax.lax.psum(rows.times(table), AXIS),
        mesh=mesh,
        in_specs=(SPLIT_BY_ROWS, REPLICATED),
        out_specs=REPLICATED,
        check_vma=False,
    )
    return product(rows, table.reshape(len(table), -1)).reshape(-1, *table.shape[1:])


# Laying the matrix out, on the host


def _split_cells(matrix: sparse.csr_array, count: int) -> list[sparse.csr_array]:
    """Returns `count` matrices that add up to `matrix`, each with an equal run of its cells."""
    shard_size = math.ceil(matrix.nnz / count)
    shards = []
    for shard in range(count):
        first = shard * shard_size
        cells = slice(first, first + shard_size)
        row_starts = np.clip(matrix.indptr - first, 0, shard_size).astype(matrix.indices.dtype)
        arrays = (matrix.data[cells], matrix.indices[cells], row_starts)
        shards.append(sparse.csr_array(arrays, matrix.shape))
    return shards


def _chunk_onto_devices(
    shards: Sequence[sparse.csr_array], block: BlockShape, capacity: int, mesh: Mesh
) -> _ChunkedRows:
    """Cuts the shards into chunks, pads them all to one size, and gives each device one shard."""
    row_count = shards[0].shape[0]
    length = block.chunk_length
    chunk_rows = []
    chunk_starts = []
    for shard in shards:
        rows, starts = _cut_into_chunks(shard.indptr, length)
        chunk_rows.append(rows)
        chunk_starts.append(starts)

    if capacity > 0:
        most_cells = capacity
        most_chunks = capacity // length + row_count  # Each row may end in a partial chunk.
    else:
        most_cells = max(shard.nnz for shard in shards)
        most_chunks = max(1, *(len(rows) for rows in chunk_rows))
    chunks_per_block = min(block.chunks, most_chunks)
    blocks_shape = (math.ceil(most_chunks / chunks_per_block), chunks_per_block)
    used_blocks = [np.array([math.ceil(len(rows) / chunks_per_block)]) for rows in chunk_rows]
    cells_shape = (most_cells + length,)  # A chunk may read past the last cell.

    def pad_and_place(
        arrays: Sequence[np.ndarray], shape: tuple[int, ...], fill: int = 0, dtype: type = np.int32
    ) -> Array:
        """Pads each device's flat array with `fill`, and places it on the device in `shape`."""
        padded: np.ndarray = np.full((len(arrays), math.prod(shape)), fill, dtype)
        for device, array in enumerate(arrays):
            padded[device, : len(array)] = array
        return to_devices(padded.reshape(-1, *shape[1:]), mesh, SPLIT_BY_ROWS)

    return _ChunkedRows(
        row_starts=pad_and_place([shard.indptr for shard in shards], (row_count + 1,)),
        columns=pad_and_place([shard.indices for shard in shards], cells_shape),
        values=pad_and_place([shard.data for shard in shards], cells_shape, dtype=np.float32),
        # A chunk that is only padding belongs to the last row, and starts after every cell.
        chunk_rows=pad_and_place(chunk_rows, blocks_shape, fill=row_count - 1),
        chunk_starts=pad_and_place(chunk_starts, blocks_shape, fill=most_cells),
        used_blocks=pad_and_place(used_blocks, (1,)),
        chunk_length=length,
    )


def _cut_into_chunks(row_starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the row and the first cell of each chunk."""
    chunks_per_row = (np.diff(row_starts) + length - 1) // length
    rows = np.repeat(np.arange(len(chunks_per_row)), chunks_per_row)
    first_chunk_of_row = np.cumsum(chunks_per_row) - chunks_per_row
    place_in_row = np.arange(len(rows)) - first_chunk_of_row[rows]
    return rows, row_starts[rows] + length * place_in_row
