"""Writes a model to `model.npz`, and reads it back.

`StoredModel` lists what the file holds, and `write` and `read` convert between the two. The file is
flat: each entry is a NumPy array or a value in a JSON header. An object with several fields is
stored as several entries, such as "encoder.idf". `facets.legacy` reads the earlier formats.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from embedcore import archive, provenance
from embedcore.errors import InputError
from embedcore.tokenizer import Tokenizer
from facets import legacy
from facets.query.explain import KeyWords
from facets.query.fold_in import FoldIn
from facets.query.given_columns import Column
from facets.query.vocabulary import Thesaurus

FORMAT_VERSION = 4

_Group = TypeVar("_Group", FoldIn, KeyWords, Thesaurus, Column)


@dataclasses.dataclass(frozen=True)
class Provenance(provenance.Provenance):
    """Records what a model of facets was trained with, so that a warm start can inherit it.

    The base class holds the settings. The field names are part of the stored format.
    """

    # These three have an item for each facet, by position, so renaming a facet changes none.
    columns: tuple[str, ...] = ()  # The table's column that taught or gave the facet, or "".
    excluded: tuple[tuple[str, ...], ...] = ()  # The words that the facet must not take.
    # For a taught facet, `facets.training.supervision.held_out_skill`. For any other, None.
    skills: tuple[float | None, ...] = ()
    # The entities whose labels taught this model or an earlier one, as the marks of
    # `facets.labels`. Marks are hashes, so the name of a removed entity is not kept here.
    teachers: tuple[int, ...] = ()

    # These two record changes since training. A warm start reads its entities afresh, and so does
    # not inherit them.
    changed: tuple[str, ...] = ()  # The entities that `Model.add` added or replaced.
    last_number: int = 0  # The highest number that has named an entity, even a removed one.


class StoredModel(NamedTuple):
    """The fields of a `Model`, which describes each of them, with no underscores in their names."""

    entities: tuple[str, ...]
    words: tuple[str, ...]
    facet_names: tuple[str, ...]
    vectors: np.ndarray
    word_vectors: np.ndarray
    gate: np.ndarray
    errors: np.ndarray
    salience: np.ndarray
    fold_in: FoldIn
    tokenizer: Tokenizer
    seeds: tuple[tuple[str, ...], ...]
    converged: bool | None
    provenance: Provenance
    edits: tuple[str, ...]
    key_words: KeyWords | None
    claims: np.ndarray | None
    presence: np.ndarray | None
    given: tuple[Column, ...]
    anchors: np.ndarray | None
    named_count: int
    thesaurus: Thesaurus | None


def write(path: archive.PathLike, model: StoredModel) -> None:
    """Writes a model atomically, in today's format."""
    entries: dict[str, Any] = {
        "entities": model.entities,
        "words": model.words,
        "facet_names": model.facet_names,
        "vectors": model.vectors,
        "word_vectors": model.word_vectors,
        "gate": model.gate,
        "errors": model.errors,
        "salience": model.salience,
        "claims": model.claims,
        "presence": model.presence,
        "anchors": model.anchors,
        "seeds": model.seeds,
        "converged": model.converged,
        "edits": model.edits,
        "named": model.named_count,
        "tokenizer": model.tokenizer.to_json(),
        "provenance": model.provenance.to_json(),
    }
    entries.update(_group_entries("encoder", model.fold_in))
    entries.update(_group_entries("mentions", model.key_words))
    entries.update(_group_entries("thesaurus", model.thesaurus))
    for number, column in enumerate(model.given):
        entries.update(_group_entries(f"given{number}", column))

    arrays = {key: value for key, value in entries.items() if hasattr(value, "shape")}
    header = {key: value for key, value in entries.items() if key not in arrays}
    with archive.saving_model(path, model.edits):
        archive.write(path, "facets", FORMAT_VERSION, header, arrays)


def read(path: archive.PathLike) -> StoredModel:
    """Reads a model of today's format or of any earlier one."""
    header, arrays = archive.read(path, "facets", FORMAT_VERSION)
    try:
        return _model_from(legacy.in_format_4(header | arrays))
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or train it again.") from error


def _model_from(entries: Mapping[str, Any]) -> StoredModel:
    """Builds a model from the entries of its file."""
    fold_in = _read_group(entries, "encoder", FoldIn)
    if fold_in is None:
        raise KeyError("encoder")
    given = []
    for number in range(len(entries["facet_names"])):
        column = _read_group(entries, f"given{number}", Column)
        if column is not None:
            given.append(column)
    return StoredModel(
        entities=tuple(entries["entities"]),
        words=tuple(entries["words"]),
        facet_names=tuple(entries["facet_names"]),
        vectors=entries["vectors"],
        word_vectors=entries["word_vectors"],
        gate=entries["gate"],
        errors=entries["errors"],
        salience=entries["salience"],
        fold_in=fold_in,
        tokenizer=Tokenizer.from_json(entries["tokenizer"]),
        seeds=tuple(tuple(words) for words in entries["seeds"]),
        converged=entries.get("converged"),
        provenance=Provenance.from_json(entries["provenance"]),
        edits=tuple(entries["edits"]),
        key_words=_read_group(entries, "mentions", KeyWords),
        claims=entries.get("claims"),
        presence=entries.get("presence"),
        given=tuple(given),
        anchors=entries.get("anchors"),
        named_count=entries["named"],
        thesaurus=_read_group(entries, "thesaurus", Thesaurus),
    )


def _group_entries(name: str, group: _Group | None) -> dict[str, Any]:
    """Returns each field of a dataclass as an entry "name.field". None gives no entries."""
    if group is None:
        return {}
    fields = dataclasses.fields(group)
    return {f"{name}.{field.name}": getattr(group, field.name) for field in fields}


def _read_group(entries: Mapping[str, Any], name: str, cls: type[_Group]) -> _Group | None:
    """Returns the dataclass that `_group_entries` stored as `name`, or None if there is none.

    A field that an earlier format did not store gets its default.
    """
    fields: dict[str, Any] = {}
    for key, value in entries.items():
        group_name, _, field_name = key.partition(".")
        if group_name == name:
            is_tuple = isinstance(value, list)  # JSON stores a tuple as a list.
            fields[field_name] = tuple(value) if is_tuple else value
    return cls(**fields) if fields else None
