"""A sparse matrix on the devices. Its two products stand for `T @ table` and `T.T @ table`."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int
from scipy import sparse

from embedcore.device_arrays import AXIS, REPLICATED, SPLIT_BY_ROWS, scatter_add_sorted, to_devices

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
    used_blocks: Int[Array, " 1"]
    chunk_length: int = dataclasses.field(metadata={"static": True})

    def times(self, table: Float[Array, "columns D"]) -> Float[Array, "rows D"]:
        """Only a block of gathered rows exists at a time."""

        @jax.jit  # So that it is traced once, however often it is unrolled.
        def cell_term(cell: Array, end: Array) -> Array:
            value, column = _take((self.values, self.columns), cell)
            return jnp.where(cell < end, value * _take(table, column), 0)

        def chunk_sum(row: Array, start: Array) -> Array:
            end = _take(self.pointers, row + 1)
            if self.chunk_length <= _LONGEST_UNROLLED:
                # XLA's CPU back end fuses this into one vector loop: twice a reduction's speed.
                terms = (cell_term(start + offset, end) for offset in range(self.chunk_length))
                return functools.reduce(operator.add, terms)
            cells = start + jnp.arange(self.chunk_length, dtype=jnp.int32)
            return jax.vmap(cell_term, (0, None))(cells, end).sum(axis=0)

        def add_block(block: Array, sums: Array) -> Array:
            rows, starts = _take((self.chunk_rows, self.chunk_starts), block)
            return scatter_add_sorted(sums, rows, jax.vmap(chunk_sum)(rows, starts))

        sums = jnp.zeros((len(self.pointers) - 1, table.shape[1]), table.dtype)
        return jax.lax.fori_loop(0, self.used_blocks[0], add_block, sums)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Matrix:
    """[N, V]. Each device holds an equal share of the cells, and the whole of a product."""

    by_row: Rows
    by_column: Rows
    mesh: Mesh = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, mesh: Mesh, block_cells: int = 0, room: int = 0
    ) -> "Matrix":
        """With `room` for so many cells in all, the arrays' shapes do not depend on the cells."""
        chunks, length = block_shape(mesh.devices.flat[0].platform)
        block, share = (-(-block_cells // length) or chunks, length), -(-matrix.nnz // mesh.size)
        shards = []
        for first in share * np.arange(mesh.size):
            own = slice(first, first + share)
            pointers = np.clip(matrix.indptr - first, 0, share).astype(matrix.indices.dtype)
            arrays = matrix.data[own], matrix.indices[own], pointers
            shards.append(sparse.csr_array(arrays, matrix.shape))
        both = (shards, [shard.T.tocsr() for shard in shards])
        stacked = [_stack(each, block, -(-room // mesh.size)) for each in both]
        return cls(*to_devices(stacked, mesh, SPLIT_BY_ROWS), mesh=mesh)  # type: ignore[misc]

    def times(self, table: Float[Array, "V ..."]) -> Float[Array, "N ..."]:
        return _product(self.by_row, table, self.mesh)

    def transposed_times(self, table: Float[Array, "N ..."]) -> Float[Array, "V ..."]:
        return _product(self.by_column, table, self.mesh)


@functools.partial(jax.jit, static_argnums=2)
def _product(rows: Rows, table: Array, mesh: Mesh) -> Array:
    sums = jax.shard_map(
        lambda rows, table: jax.lax.psum(rows.times(table), AXIS),
        mesh=mesh,
        in_specs=(SPLIT_BY_ROWS, REPLICATED),
        out_specs=REPLICATED,
        check_vma=False,
    )(rows, table.reshape(len(table), -1))
    return sums.reshape(-1, *table.shape[1:])


def _take(tables: Any, index: Array) -> Any:
    return jax.tree.map(
        lambda table: table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False),
        tables,
    )


def _stack(shards: Sequence[sparse.csr_array], block: tuple[int, int], room: int) -> Rows:
    """Matrices of one shape, padded and joined so that splitting axis 0 gives each back."""
    (chunks, length), last_row = block, shards[0].shape[0] - 1
    chunked = [_chunks(shard.indptr, length) for shard in shards]
    used = np.array([len(rows) for rows, _ in chunked], np.int32)
    most = room // length + last_row + 1 if room else max(1, int(used.max()))
    chunks = min(chunks, most)
    slots = -(-most // chunks) * chunks
    # A chunk may read past its row's end, and a padding chunk starts there.
    cells = (room or max(shard.nnz for shard in shards)) + length
    used_blocks: Any = -(-used // chunks)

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


# MERGED from facets/padding.py
# Sizes rounded up to a few, so that data of another size needs no compiling.
#
# Spare entities and words have no cells, and change no result but for rounding. Spare cells take
# memory alone, because the loops over cells stop at the last real one.


class Room(NamedTuple):
    entities: int
    words: int
    cells: int = 0


# Padding to the second costs far less than compiling, even for a small set.
_TOY = Room(entities=1024, words=1024, cells=2**16)
_USUAL = Room(entities=8192, words=20_480, cells=2**22)


def room_for(counts: sparse.csr_array) -> Room:
    needed = Room._make([*counts.shape, counts.nnz])
    if all(size <= most for size, most in zip(needed, _TOY, strict=True)):
        return _TOY
    return Room(*map(_rounded_up, needed, _USUAL))


def _rounded_up(size: int, least: int) -> int:
    """Beyond `least`, to 4, 5, 6 or 7 times a power of two, which adds under a quarter."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return least if size <= least else -(-size // step) * step


def resized(tree: Any, like: Any) -> Any:
    """NumPy arrays, cut or padded with zeros to the shapes in `like`."""
    return jax.tree.map(lambda leaf, other: resize(leaf, *np.shape(other)), tree, like)


def resize(array: Any, *shape: int) -> np.ndarray:
    """Cuts or pads the leading axes."""
    array = np.asarray(array)[tuple(map(slice, shape))]
    missing = [(0, size - own) for size, own in zip(shape, np.shape(array), strict=False)]
    missing += [(0, 0)] * (np.ndim(array) - len(shape))
    return np.pad(array, missing) if np.any(missing) else array
