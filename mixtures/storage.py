"""Writes a Model's fields to `model.npz`, and reads them back.

The file has a JSON header and named arrays. The Mixture of a split model is stored with one row for
each sense, without its spare components. The file holds no running text: the senses' examples are
beside it, in `model.examples.npz`. `legacy.py` describes the earlier formats.
"""

import contextlib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import jax
import numpy as np

from embedcore import archive
from embedcore.errors import InputError, require
from embedcore.provenance import Provenance
from embedcore.tokenizer import Tokenizer
from mixtures import legacy
from mixtures.gaussians import Mixture
from mixtures.senses.context_encoder import Attention, ContextEncoder, Network, Projection
from mixtures.senses.inventory import (
    EXAMPLE_REACH,
    Inventory,
    ViewScaling,
    pad_components,
    sense_mask,
)

FORMAT_VERSION = 4

_EXAMPLES_VERSION = 1
_HEADER_BYTES = 1000  # Enough of an examples file to hold its header.


class ModelFields(TypedDict):
    """The fields of a `Model` that are stored, which are all but `use_encoder`."""

    words: tuple[str, ...]
    counts: np.ndarray
    params: Mixture
    provenance: Provenance
    specificity: np.ndarray | None
    tokenizer: Tokenizer
    inventory: Inventory | None
    kinds: np.ndarray | None
    converged: bool | None
    energy_params: Any
    sense_names: Mapping[str, Mapping[int, str]]
    merged: tuple[str, ...]
    encoder_name: str
    edits: tuple[str, ...]


# Writing


def write(path: archive.PathLike, fields: ModelFields) -> None:
    """Writes a model atomically, and then any examples beside it."""
    params = fields["params"]
    inventory = fields["inventory"]
    components = params.logits.shape[1]

    arrays: dict[str, Any] = {
        "counts": fields["counts"],
        "specificity": fields["specificity"],
        "kinds": fields["kinds"],
    }
    header = {
        "words": fields["words"],
        "provenance": fields["provenance"].to_json(),
        "edits": fields["edits"],
        "tokenizer": fields["tokenizer"].to_json(),
        "converged": fields["converged"],
        "components": components,
        # As pairs, because JSON would turn a dict's integer keys into strings.
        "sense_names": {word: list(names.items()) for word, names in fields["sense_names"].items()},
        "merged": fields["merged"],
        "encoder_name": fields["encoder_name"],
        "energy_params": _move_leaves(fields["energy_params"], arrays),
    }
    if inventory is not None:
        is_sense = sense_mask(np.asarray(inventory.sizes), components)
        params = Mixture(*(np.asarray(field)[is_sense] for field in params))
        arrays.update(_inventory_arrays(inventory))
    arrays.update(params._asdict())
    arrays = {name: array for name, array in arrays.items() if array is not None}

    examples_path = _examples_path(path)
    require(
        not examples_path.exists() or _holds_examples(examples_path),
        f"{examples_path} is not a model's examples, and saving would replace it. Move it away.",
    )
    with archive.saving_model(path, fields["edits"]):
        archive.write(path, "mixtures", FORMAT_VERSION, header, arrays)
        examples_path.unlink(missing_ok=True)
        if inventory is not None and inventory.examples.size:
            archive.write(
                examples_path,
                "examples",
                _EXAMPLES_VERSION,
                header={"model": _checksum(params.means)},
                arrays={"examples": inventory.examples},
                like=Path(path),
            )


def _inventory_arrays(inventory: Inventory) -> dict[str, Any]:
    """Flattens an inventory, but for its examples. A nested array is named as "network_bias" is."""
    arrays = inventory._asdict()
    del arrays["examples"], arrays["encoder"], arrays["external"], arrays["view_scaling"]
    nested = {} if inventory.encoder is None else inventory.encoder._asdict()
    if inventory.external is not None:
        nested["external"] = inventory.external
    if inventory.view_scaling is not None:
        nested["view"] = inventory.view_scaling
    for prefix, group in nested.items():
        for name, array in group._asdict().items():
            arrays[f"{prefix}_{name}"] = array
    return arrays


def _move_leaves(tree: Any, arrays: dict[str, Any]) -> Any:
    """Adds a tree's leaves to `arrays`, and returns the tree as JSON, with names for its leaves."""
    if tree is None:
        return None
    if hasattr(tree, "_asdict"):
        tree = tree._asdict()
    if isinstance(tree, Mapping):
        return {key: _move_leaves(branch, arrays) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return [_move_leaves(branch, arrays) for branch in tree]
    name = f"energy_{len(arrays)}"
    arrays[name] = tree
    return name


# Reading


def read(path: archive.PathLike) -> ModelFields:
    """Reads the fields of a model of any format."""
    stored_header, stored_arrays = archive.read(path, "mixtures", FORMAT_VERSION)
    header = legacy.upgrade_header(stored_header, stored_arrays["counts"])
    arrays = legacy.upgrade_arrays(stored_arrays)

    params = Mixture(arrays["logits"], arrays["means"], arrays["log_variances"])
    inventory = None
    if "sizes" in arrays:
        if "examples" not in arrays:
            arrays["examples"] = _read_examples(path, params.means)
        inventory = _read_inventory(arrays)
        params = pad_components(params, inventory.sizes, header["components"])

    return ModelFields(
        words=tuple(header["words"]),
        counts=arrays["counts"],
        params=params,
        provenance=Provenance.from_json(header["provenance"]),
        specificity=arrays.get("specificity"),
        tokenizer=Tokenizer.from_json(header["tokenizer"]),
        inventory=inventory,
        kinds=arrays.get("kinds"),
        converged=header["converged"],
        energy_params=jax.tree.map(lambda name: arrays[name], header["energy_params"]),
        sense_names={word: dict(pairs) for word, pairs in header["sense_names"].items()},
        merged=tuple(header["merged"]),
        encoder_name=header["encoder_name"],
        edits=tuple(header["edits"]),
    )


def _read_inventory(arrays: Mapping[str, np.ndarray]) -> Inventory:
    """Rebuilds the inventory of senses, with its encoders, from a model's stored arrays."""

    def group(prefix: str, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {name: arrays[f"{prefix}_{name}"] for name in names}

    encoder = None
    if "network_hidden" in arrays:
        encoder = ContextEncoder(
            network=Network(**group("network", Network._fields)),
            topic=Projection(**group("topic", Projection._fields)),
            slot=Projection(**group("slot", Projection._fields)),
            attention=Attention(**group("attention", Attention._fields)),
        )
    external = None
    if "external_matrix" in arrays:
        external = Projection(**group("external", Projection._fields))
    view_scaling = None
    if "view_whitening" in arrays:
        view_scaling = ViewScaling(**group("view", ViewScaling._fields))
    return Inventory(
        sizes=arrays["sizes"],
        examples=arrays["examples"],
        centres=arrays["centres"],
        is_fitted=arrays["is_fitted"],
        variance=arrays["variance"],
        encoder=encoder,
        to_centre=arrays.get("to_centre"),
        is_external=arrays.get("is_external"),
        external=external,
        external_spread=arrays.get("external_spread"),
        view_scaling=view_scaling,
        substitutes=arrays.get("substitutes"),
    )


# The examples' file


def _read_examples(model_path: archive.PathLike, sense_means: np.ndarray) -> np.ndarray:
    """Reads a model's examples, or returns none if they are missing, damaged or another model's."""
    with contextlib.suppress(InputError, PermissionError):
        header, arrays = archive.read(_examples_path(model_path), "examples", _EXAMPLES_VERSION)
        if header["model"] == _checksum(sense_means):
            return arrays["examples"]
    return np.zeros((len(sense_means), 0, 2 * EXAMPLE_REACH + 1), np.int32)


def _examples_path(model_path: archive.PathLike) -> Path:
    return Path(model_path).resolve().with_suffix(".examples.npz")


def _holds_examples(path: Path) -> bool:
    """Whether a file is some model's examples. The header comes first, so a cut file has it too."""
    with path.open("rb") as file:
        return b'"kind": "examples"' in file.read(_HEADER_BYTES)


def _checksum(sense_means: np.ndarray) -> int:
    """Returns the number by which an examples file names the model that it belongs to."""
    return zlib.crc32(np.asarray(sense_means).tobytes())
