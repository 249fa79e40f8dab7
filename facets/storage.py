"""A Model's fields in `model.npz`.

Format 2 added the tokeniser, the seeds, anchored experts and the key words. Format 3 added the
naming, the edits, the support, given facets, entities' own vectors, the anchors and the thesaurus.
Format 4 has the provenance in the naming's place, and the units of given facets.
"""

import dataclasses
from typing import Any

from embedcore import archive
from embedcore.errors import InputError
from embedcore.tokenizer import Tokenizer
from facets import legacy
from facets.data import Provenance
from facets.query.explain import KeyWords
from facets.query.fold_in import FoldIn
from facets.query.given_columns import Column
from facets.query.thesaurus import Thesaurus

FORMAT_VERSION = 4

_NAMES = ("entities", "words", "facet_names")
_ARRAYS = ("vectors", "word_vectors", "gate", "errors", "_salience")
_LATER_ARRAYS = ("_claims", "_presence", "_anchors")


def write(path: archive.PathLike, model: Any) -> None:
    plain = (*_NAMES, *_ARRAYS, *_LATER_ARRAYS, "seeds", "converged", "edits", "_named")
    parts = {name.lstrip("_"): getattr(model, name) for name in plain}
    parts["tokenizer"] = model.tokenizer.to_json()
    parts["provenance"] = model.provenance.to_json()
    for field in dataclasses.fields(FoldIn):
        parts[f"encoder.{field.name}"] = getattr(model._encoder, field.name)
    groups = {"mentions": model._key_words, "thesaurus": model._thesaurus}
    groups |= {f"given{number}": column for number, column in enumerate(model._given)}
    for name, group in groups.items():
        parts |= {f"{name}.{key}": part for key, part in (group._asdict() if group else {}).items()}
    arrays = {name: part for name, part in parts.items() if hasattr(part, "shape")}
    header = {name: part for name, part in parts.items() if name not in arrays}
    with archive.saving(path, model.edits):
        archive.write(path, "facets", FORMAT_VERSION, header, arrays)


def read(path: archive.PathLike) -> dict[str, Any]:
    header, arrays = archive.read(path, "facets", FORMAT_VERSION)
    parts: dict[str, Any] = header | arrays

    def group(name: str, kind: Any) -> Any:
        if f"{name}.{kind._fields[0]}" not in parts:
            return None
        own = (parts[key] for field in kind._fields if (key := f"{name}.{field}") in parts)
        return kind(*(tuple(each) if isinstance(each, list) else each for each in own))

    try:
        parts = legacy.in_format_4(parts)
        encoder = {key[8:]: part for key, part in parts.items() if key.startswith("encoder.")}
        given = (group(f"given{number}", Column) for number in range(len(parts["facet_names"])))
        return {
            **{name: tuple(parts[name]) for name in _NAMES},
            **{name: parts[name.lstrip("_")] for name in _ARRAYS},
            **{name: parts.get(name.lstrip("_")) for name in _LATER_ARRAYS},
            "_encoder": FoldIn(**encoder),
            "tokenizer": Tokenizer.from_json(parts["tokenizer"]),
            "seeds": tuple(map(tuple, parts["seeds"])),
            "converged": parts.get("converged"),
            "provenance": Provenance.from_json(parts["provenance"]),
            "edits": tuple(parts["edits"]),
            "_key_words": group("mentions", KeyWords),
            "_given": tuple(filter(None, given)),
            "_named": parts["named"],
            "_thesaurus": group("thesaurus", Thesaurus),
        }
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or train it again.") from error


def register_pytrees(model: type) -> None:
    """Names and settings are static, and the rest is arrays."""
    from jax.tree_util import register_dataclass, register_pytree_node

    names = [*_NAMES, "tokenizer", "seeds", "converged", "provenance", "edits", "_named"]
    settings = ["target", "biases", "zero_weight", "regularization", "normalize"]
    settings += ["edited_equations"]
    for cls, static in [(model, names), (FoldIn, settings)]:
        arrays = [field.name for field in dataclasses.fields(cls) if field.name not in static]
        register_dataclass(cls, arrays, static)
    register_pytree_node(
        Column,
        lambda column: ([column.table], (column.classes, *column[2:])),
        lambda static, arrays: Column(static[0], arrays[0], *static[1:]),
    )
    register_pytree_node(
        Thesaurus,
        lambda thesaurus: ([thesaurus.vectors], thesaurus.words),
        lambda words, arrays: Thesaurus(words, *arrays),
    )
