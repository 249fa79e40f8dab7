"""The whole data set on the devices, each of which holds some entities and their cells."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh
from jaxtyping import Array, Bool, Float
from scipy import sparse

from embedcore.mesh import AXIS, REPLICATED, SPLIT, device_mesh, place
from facets.data import Data, document_frequency
from facets.hints import Hints, make_hints
from facets.options import Options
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
    mesh: Mesh = dataclasses.field(metadata={"static": True})


def batch_specs(mesh: Mesh) -> Batch:
    specs: list[Any] = [SPLIT, SPLIT, SPLIT, *[REPLICATED] * 6, mesh]
    return Batch(*specs)


def training_mesh(options: Options) -> Mesh:
    """Every device for ALS. Adagrad's steps are too small to share, so each host uses one."""
    if options.solver == "als":
        return device_mesh()
    return Mesh(np.array(jax.local_devices()[:1]), (AXIS,), axis_types=(AxisType.Auto,))


def prepare(data: Data, options: Options, *, mesh: Mesh | None = None) -> Batch:
    """The `batch` that `step` takes: all of the data, split over the devices of `mesh`."""
    options, mesh = options.with_room_for(data.taught), mesh or training_mesh(options)
    targets = make_targets(data.counts, options.target, inverse_frequency(data.counts))
    size = -(-len(data.entities) // mesh.size)
    pointers = np.pad(targets.indptr, (0, size * mesh.size - len(data.entities)), "edge")
    shards = []
    for first in range(0, size * mesh.size, size):
        own = pointers[first : first + size + 1]
        cells = slice(own[0], own[-1])
        arrays = (targets.data[cells], targets.indices[cells], own - own[0])
        shards.append(sparse.csr_array(arrays, (size, len(data.words))))
    block = block_shape(mesh.devices.flat[0].platform)
    split = (
        stack_shards(shards, block),
        stack_shards([shard.T.tocsr() for shard in shards], block),
        (np.diff(pointers) > 0).astype(np.float32),
    )
    mass = np.ones(len(data.entities), np.float32) @ with_values(targets, targets.data**2)
    totals = np.ones(len(data.entities), np.float32) @ targets
    frequency = document_frequency(data.counts).astype(np.float32)
    hints = make_hints(data, targets, options)
    whole = (mass, data.word_vectors, totals, frequency, _seed_mask(hints, data, options), hints)
    return Batch(*place(split, mesh, SPLIT), *place(whole, mesh, REPLICATED), mesh=mesh)  # type: ignore[misc]


def _seed_mask(hints: Hints, data: Data, options: Options) -> np.ndarray:
    """[K, V]: whether word j is a seed of facet k."""
    mask = np.zeros((options.experts, len(data.words)), bool)
    for facet, words in enumerate(hints.seeds[..., 0]):
        mask[facet, words[words >= 0]] = True
    return mask
