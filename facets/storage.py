"""A Model's fields in `model.npz`.

Format 2 added the tokeniser, the seeds, anchored experts and the key words. Format 3 added the
naming, the edits, the support, given facets, entities' own vectors, the anchors and the thesaurus.
"""

import dataclasses
import functools
from typing import Any

from embedcore import archive
from embedcore.errors import InputError
from embedcore.io.described import Naming
from embedcore.text import Tokenizer
from facets.columns import Column
from facets.encoder import Encoder
from facets.key_words import KeyWords
from facets.thesaurus import Thesaurus

FORMAT_VERSION = 3

_NAMES = ("entities", "words", "facet_names")
_ARRAYS = ("vectors", "word_vectors", "gate", "errors", "_salience")
_LATER_ARRAYS = ("_claims", "_presence", "_anchors")


def write(path: archive.PathLike, model: Any) -> None:
    plain = (*_NAMES, *_ARRAYS, *_LATER_ARRAYS, "seeds", "converged", "naming", "edits", "_named")
    parts = {name.lstrip("_"): getattr(model, name) for name in plain}
    parts["tokenizer"] = model.tokenizer.to_json()
    for field in dataclasses.fields(Encoder):
        parts[f"encoder.{field.name}"] = getattr(model._encoder, field.name)
    groups = {"mentions": model._key_words, "thesaurus": model._thesaurus}
    groups |= {f"given{number}": column for number, column in enumerate(model._given)}
    for name, group in groups.items():
        parts |= {f"{name}.{key}": part for key, part in (group._asdict() if group else {}).items()}
    arrays = {name: part for name, part in parts.items() if hasattr(part, "shape")}
    header = {name: part for name, part in parts.items() if name not in arrays}
    with archive.saving(path):
        archive.write(path, "facets", FORMAT_VERSION, header, arrays)


def read(path: archive.PathLike) -> dict[str, Any]:
    header, arrays = archive.read(path, "facets", FORMAT_VERSION)
    parts: dict[str, Any] = header | arrays

    def group(name: str, kind: Any) -> Any:
        if f"{name}.{kind._fields[0]}" not in parts:
            return None
        own = (parts[f"{name}.{field}"] for field in kind._fields)
        return kind(*(tuple(each) if isinstance(each, list) else each for each in own))

    try:
        encoder = {key[8:]: part for key, part in parts.items() if key.startswith("encoder.")}
        name_column, text_columns, *rest = parts.get("naming", Naming())
        seeds = tuple(map(tuple, parts.get("seeds", ())))
        given = (group(f"given{number}", Column) for number in range(len(parts["facet_names"])))
        return {
            **{name: tuple(parts[name]) for name in _NAMES},
            **{name: parts[name.lstrip("_")] for name in _ARRAYS},
            **{name: parts.get(name.lstrip("_")) for name in _LATER_ARRAYS},
            "_encoder": Encoder(**encoder),
            "tokenizer": Tokenizer.from_json(parts.get("tokenizer")),
            "seeds": seeds,
            "converged": parts.get("converged"),
            "naming": Naming(name_column, tuple(text_columns), *rest),
            "edits": tuple(parts.get("edits", ())),
            "_key_words": group("mentions", KeyWords),
            "_given": tuple(filter(None, given)),
            "_named": parts.get("named", sum(map(bool, seeds))),
            "_thesaurus": group("thesaurus", Thesaurus),
        }
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or train it again.") from error


@functools.cache
def register_pytrees(model: type) -> None:
    """Names and settings are static, and the rest is arrays."""
    from jax.tree_util import register_dataclass, register_pytree_node

    names = [*_NAMES, "tokenizer", "seeds", "converged", "naming", "edits", "_named"]
    settings = ["target", "biases", "zero_weight", "regularization", "normalize"]
    for cls, static in [(model, names), (Encoder, settings)]:
        arrays = [field.name for field in dataclasses.fields(cls) if field.name not in static]
        register_dataclass(cls, arrays, static)
    for pair in (Column, Thesaurus):
        rebuild = functools.partial(lambda cls, names, arrays: cls(names, *arrays), pair)
        register_pytree_node(pair, lambda each: (each[1:], each[0]), rebuild)
