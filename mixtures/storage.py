"""A Model's fields in `model.npz`.

Format 1 has `counts`, a Mixture's three fields, and perhaps `specificity`. Format 2 adds the
tokeniser, `kinds` and the inventory. With an inventory, the Mixture has a row for each sense.
Format 3 holds no running text: the inventory's examples are in `model.examples.npz`. It adds
the densities of unsplit words, the attention, the user's edits and any energy's parameters.
Format 4 has the settings within a provenance, and lists the edits that were made since training.
"""

import contextlib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from embedcore import archive
from embedcore.errors import InputError, require
from embedcore.legacy import stored_tokenizer
from embedcore.provenance import Provenance
from mixtures.gaussians import Mixture
from mixtures.senses.context_encoder import OFFSETS, Attention, ContextEncoder, Network, Projection
from mixtures.senses.inventory import EXAMPLE_REACH, Inventory, in_use, padded

FORMAT_VERSION = 4

_ENCODER_PARTS = {
    "network": Network,
    "topic": Projection,
    "slot": Projection,
    "attention": Attention,
}
# How format 2 read a use, and the variance at which Bayes' rule gives its tags.
_FORMAT_2 = {
    "attention_nearness": np.maximum(np.abs(OFFSETS), 1).astype(np.float32) ** -0.5,
    "attention_beyond": np.float32(1),
    "attention_half_trusted": np.float32(2),
    "variance": np.float32(1 / 28),
}


def write(path: archive.PathLike, fields: Mapping[str, Any]) -> None:
    params, inventory = fields["params"], fields["inventory"]
    header = {
        "words": fields["words"],
        "provenance": fields["provenance"].to_json(),
        "edits": fields["edits"],
        "tokenizer": fields["tokenizer"].to_json(),
        "converged": fields["converged"],
        "components": params.logits.shape[1],
        "sense_names": {word: list(own.items()) for word, own in fields["sense_names"].items()},
        "merged": fields["merged"],
        "encoder_name": fields["encoder_name"],
    }
    arrays = {name: fields[name] for name in ("counts", "specificity", "kinds")}
    header["energy_params"] = _named(fields["energy_params"], arrays)
    if inventory is not None:
        is_sense = in_use(np.asarray(inventory.sizes), header["components"])
        params = Mixture(*(np.asarray(field)[is_sense] for field in params))
        arrays |= inventory._asdict()
        parts = dict(zip(_ENCODER_PARTS, arrays.pop("encoder") or (), strict=False))
        for name, part in (parts | {"external": arrays.pop("external")}).items():
            arrays |= {
                f"{name}_{key}": own for key, own in (part._asdict() if part else {}).items()
            }
    present = {name: array for name, array in arrays.items() if array is not None}
    examples, beside = present.pop("examples", np.zeros(0)), examples_path(path)
    require(
        not beside.exists() or _is_of_examples(beside),
        f"{beside} is not a model's examples, and saving would replace it. Move it away.",
    )
    with archive.saving(path, fields["edits"]):
        archive.write(path, "mixtures", FORMAT_VERSION, header, present | params._asdict())
        beside.unlink(missing_ok=True)
        if examples.size:
            stamp = {"model": _stamp(params.means)}
            archive.write(beside, "examples", 1, stamp, {"examples": examples}, like=Path(path))


def examples_path(model: archive.PathLike) -> Path:
    return Path(model).resolve().with_suffix(".examples.npz")


def _is_of_examples(path: Path) -> bool:
    with path.open("rb") as file:  # The header comes first, so a file that is cut short has it.
        return b'"kind": "examples"' in file.read(1000)


def _stamp(means: np.ndarray) -> int:
    return zlib.crc32(np.asarray(means).tobytes())


def _examples(path: archive.PathLike, means: np.ndarray) -> np.ndarray:
    """Those beside the model, unless they are missing, damaged or another model's."""
    with contextlib.suppress(InputError, PermissionError):
        header, arrays = archive.read(examples_path(path), "examples", 1)
        if header["model"] == _stamp(means):
            return arrays["examples"]
    return np.zeros((len(means), 0, 2 * EXAMPLE_REACH + 1), np.int32)


def read(path: archive.PathLike) -> dict[str, Any]:
    header, arrays = archive.read(path, "mixtures", FORMAT_VERSION)
    params, inventory = Mixture(*(arrays[field] for field in Mixture._fields)), None
    if "sizes" in arrays:
        examples = arrays["examples"] if "examples" in arrays else _examples(path, params.means)
        params = padded(params, arrays["sizes"], header["components"])
        arrays = _FORMAT_2 | {"is_fitted": arrays["sizes"] > 1} | arrays  # type: ignore[assignment]
        parts = [_part(arrays, name, kind) for name, kind in _ENCODER_PARTS.items()]
        fields: dict[str, Any] = {name: arrays.get(name) for name in Inventory._fields}
        fields |= {"examples": examples, "external": _part(arrays, "external", Projection)}
        fields["encoder"] = parts[0] and ContextEncoder(*parts)
        inventory = Inventory(**fields)
    return {
        "words": tuple(header["words"]),
        "provenance": Provenance.from_json(
            header.get("provenance") or {"settings": header["settings"]}
        ),
        "edits": tuple(header["edits"]) if "edits" in header else _edits_shown(header, arrays),
        "tokenizer": stored_tokenizer(header),
        "converged": header.get("converged"),
        "params": params,
        "energy_params": _filled(header.get("energy_params"), arrays),
        "sense_names": {word: dict(own) for word, own in header.get("sense_names", {}).items()},
        "merged": tuple(header.get("merged", ())),
        "encoder_name": header.get("encoder_name", ""),
        "inventory": inventory,
        **{name: arrays.get(name) for name in ("counts", "specificity", "kinds")},
    }


def _edits_shown(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> tuple[str, ...]:
    """Before format 4, edits that came with `start` can't be told from the model's own."""
    edited = {
        "guessed words": [header["words"][row] for row in np.flatnonzero(arrays["counts"] == 0)],
        "merged senses": header.get("merged", ()),
        "named senses": list(header.get("sense_names", ())),
    }
    edits: tuple[str, ...] = ()
    for kind, words in edited.items():
        edits = noted(edits, kind, words[0]) if words else edits
    return edits


def _part(arrays: Mapping[str, np.ndarray], name: str, kind: Any) -> Any:
    keys = [f"{name}_{field}" for field in kind._fields]
    return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None


def _named(tree: Any, arrays: dict[str, Any]) -> Any:
    """`tree` as dicts and lists, with its leaves put in `arrays` and their names in their place."""
    tree = tree._asdict() if hasattr(tree, "_asdict") else tree
    if isinstance(tree, Mapping):
        return {key: _named(own, arrays) for key, own in tree.items()}
    if isinstance(tree, list | tuple):
        return [_named(own, arrays) for own in tree]
    if tree is not None:
        arrays[name := f"energy_{len(arrays)}"] = tree
        return name
    return None


def _filled(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    return jax.tree.map(arrays.__getitem__, tree)


# MERGED from mixtures/model.py


def noted(edits: tuple[str, ...], kind: str, word: str) -> tuple[str, ...]:
    """`edits` with this one, unless they have one of its kind."""
    if any(edit.startswith(kind) for edit in edits):
        return edits
    return (*edits, f"{kind}, as for {word!r}")
