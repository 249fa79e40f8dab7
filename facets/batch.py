"""The whole data set on the devices, each of which holds some entities and their cells."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from embedcore.mesh import AXIS, REPLICATED, SPLIT, device_mesh, place
from facets.data import Data, document_frequency
from facets.hints import Hints, make_hints, with_spare_words
from facets.options import Options
from facets.room import Room, room_for
from facets.solvers.ragged import Rows, block_shape, stack_shards
from facets.targets import inverse_frequency, make_targets, with_values


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    by_entity: Rows  # The targets of a device's entities.
    by_word: Rows  # The same cells, transposed.
    described: Float[Array, " N"]  # 1 for an entity with a word, 0 for the rest and for padding.
    word_mass: Float[Array, " V"]  # Σ_i target[i,j]²: the error of predicting nothing.
    word_vectors: Float[Array, "V P"]
    word_totals: Float[Array, " V"]  # Σ_i target[i,j]
    word_frequency: Float[Array, " V"]  # The number of entities that have the word.
    seeds: Bool[Array, "K V"]
    hints: Hints
    real_words: Int[Array, ""] | None  # How many come before the spare ones, if there are any.
    mesh: Mesh = dataclasses.field(metadata={"static": True})

    @property
    def word_count(self) -> Any:
        return len(self.word_mass) if self.real_words is None else self.real_words

    @property
    def is_word(self) -> Bool[Array, " V"]:
        return jnp.arange(len(self.word_mass)) < self.word_count


def batch_specs(mesh: Mesh) -> Batch:
    specs: list[Any] = [SPLIT, SPLIT, SPLIT, *[REPLICATED] * 7, mesh]
    return Batch(*specs)


def training_mesh(options: Options) -> Mesh:
    """Every device for ALS. Adagrad's steps are too small to share, so each host uses one."""
    if options.solver == "als":
        return device_mesh()
    return Mesh(np.array(jax.local_devices()[:1]), (AXIS,), axis_types=(AxisType.Auto,))


def chosen_block(options: Options, mesh: Mesh) -> tuple[int, int]:
    chunks, length = block_shape(mesh.devices.flat[0].platform)
    return -(-options.block_cells // length) or chunks, length


def prepare(data: Data, options: Options, *, mesh: Mesh | None = None) -> Batch:
    """The `batch` that `step` takes: all of the data, split over the devices of `mesh`."""
    return make_batch(data, options, mesh or training_mesh(options), is_padded=False)


def make_batch(data: Data, options: Options, mesh: Mesh, is_padded: bool) -> Batch:
    """If it `is_padded` to a `Room`, each device's spare entities follow its real ones."""
    options, words = options.with_room_for(data.taught), len(data.words)
    targets = make_targets(data.counts, options.target, inverse_frequency(data.counts))
    size = -(-len(data.entities) // mesh.size)
    pointers = np.pad(targets.indptr, (0, size * mesh.size - len(data.entities)), "edge")
    fullest = int(np.diff(pointers[::size]).max())
    room = room_for(data, mesh.size, fullest) if is_padded else Room(size, words, cells=0)
    shards = []
    for first in range(0, size * mesh.size, size):
        own = np.pad(pointers[first : first + size + 1], (0, room.entities - size), "edge")
        cells = slice(own[0], own[-1])
        arrays = (targets.data[cells], targets.indices[cells], own - own[0])
        shards.append(sparse.csr_array(arrays, (room.entities, room.words)))
    block = chosen_block(options, mesh)
    split = (
        stack_shards(shards, block, room.cells),
        stack_shards([shard.T.tocsr() for shard in shards], block, room.cells),
        np.concatenate([np.diff(shard.indptr) > 0 for shard in shards], dtype=np.float32),
    )
    mass = np.ones(len(data.entities), np.float32) @ with_values(targets, targets.data**2)
    totals = np.ones(len(data.entities), np.float32) @ targets
    frequency = document_frequency(data.counts).astype(np.float32)
    hints = with_spare_words(make_hints(data, targets, options), room.words, options)
    by_word = [
        np.pad(table, [(0, room.words - words), (0, 0)][: table.ndim])
        for table in (mass, data.word_vectors, totals, frequency)
    ]
    seeds = _seed_mask(hints, room.words, options)
    whole = (*by_word, seeds, hints, np.int32(words) if is_padded else None)
    return Batch(*place(split, mesh, SPLIT), *place(whole, mesh, REPLICATED), mesh=mesh)  # type: ignore[misc]


def _seed_mask(hints: Hints, words: int, options: Options) -> np.ndarray:
    """[K, V]: whether word j is a seed of facet k."""
    mask = np.zeros((options.experts, words), bool)
    for facet, own in enumerate(hints.seeds[..., 0]):
        mask[facet, own[own >= 0]] = True
    return mask
