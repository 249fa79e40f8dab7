"""A Model's fields in `model.npz`.

Format 1 has `counts`, a Mixture's three fields, and perhaps `specificity`. Format 2 adds the
tokeniser, `kinds` and the inventory. With an inventory, the Mixture has a row for each sense.
Format 3 holds no running text: the inventory's examples are in `model.examples.npz`.
"""

import contextlib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from embedcore import archive
from embedcore.errors import InputError, require
from embedcore.text import Tokenizer
from mixtures.bounds import Mixture
from mixtures.inventory import EXAMPLE_REACH, Inventory, in_use, padded
from mixtures.uses import Encoder, Network, Projection

FORMAT_VERSION = 3

_ENCODER_PARTS = {"network": Network, "topic": Projection, "slot": Projection}


def write(path: archive.PathLike, fields: Mapping[str, Any]) -> None:
    params, inventory = fields["params"], fields["inventory"]
    header = {
        "words": fields["words"],
        "settings": dict(fields["settings"]),
        "tokenizer": fields["tokenizer"].to_json(),
        "converged": fields["converged"],
        "components": params.logits.shape[1],
    }
    arrays = {name: fields[name] for name in ("counts", "specificity", "kinds")}
    if inventory is not None:
        is_sense = in_use(np.asarray(inventory.sizes), header["components"])
        params = Mixture(*(np.asarray(field)[is_sense] for field in params))
        arrays |= inventory._asdict()
        for name, part in zip(_ENCODER_PARTS, arrays.pop("encoder") or (), strict=False):
            arrays |= {f"{name}_{field}": array for field, array in part._asdict().items()}
    present = {name: array for name, array in arrays.items() if array is not None}
    examples, beside = present.pop("examples", np.zeros(0)), examples_path(path)
    require(
        not beside.exists() or _is_of_examples(beside),
        f"{beside} is not a model's examples, and saving would replace it. Move it away.",
    )
    with archive.saving(path):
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
        encoder = _encoder(arrays) if "network_hidden" in arrays else None
        inventory = Inventory(arrays["sizes"], examples, arrays["centres"], encoder)
    return {
        "words": tuple(header["words"]),
        "settings": header["settings"],
        "tokenizer": Tokenizer.from_json(header.get("tokenizer")),
        "converged": header.get("converged"),
        "params": params,
        "inventory": inventory,
        **{name: arrays.get(name) for name in ("counts", "specificity", "kinds")},
    }


def _encoder(arrays: Mapping[str, np.ndarray]) -> Encoder:
    def part(name: str, kind: Any) -> Any:
        return kind(*(arrays[f"{name}_{field}"] for field in kind._fields))

    return Encoder(*(part(name, kind) for name, kind in _ENCODER_PARTS.items()))
