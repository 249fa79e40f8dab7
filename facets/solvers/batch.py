"""The whole data set on the devices, each of which holds some entities and their cells."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh
from jaxtyping import Array, Bool, Float
from scipy import sparse

from embedcore.mesh import AXIS, REPLICATED, SPLIT, device_mesh, place
from embedcore.names import NameIndex
from facets.data import Data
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
    seeds: Bool[Array, "K V"]
    mesh: Mesh = dataclasses.field(metadata={"static": True})


def batch_specs(mesh: Mesh) -> Batch:
    specs: list[Any] = [SPLIT, SPLIT, SPLIT, REPLICATED, REPLICATED, REPLICATED, mesh]
    return Batch(*specs)


def training_mesh(options: Options) -> Mesh:
    """Every device for ALS. Adagrad's steps are too small to share, so each host uses one."""
    if options.solver == "als":
        return device_mesh()
    return Mesh(np.array(jax.local_devices()[:1]), (AXIS,), axis_types=(AxisType.Auto,))


def prepare(data: Data, options: Options, *, mesh: Mesh | None = None) -> Batch:
    """The `batch` that `step` takes: all of the data, split over the devices of `mesh`."""
    mesh = mesh or training_mesh(options)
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
    whole = (mass, data.word_vectors, seed_mask(data, options))
    return Batch(*place(split, mesh, SPLIT), *place(whole, mesh, REPLICATED), mesh=mesh)  # type: ignore[misc]


def seed_mask(data: Data, options: Options) -> np.ndarray:
    """[K, V]: whether word j is a seed of facet k."""
    mask = np.zeros((options.experts, len(data.words)), bool)
    if options.seeds:
        columns = NameIndex(data.words, "seed word", "Choose another, or lower min_count.")
        for facet, words in enumerate(options.seeds.values()):
            mask[facet, [columns[word] for word in words]] = True
    return mask
