"""`load_entities`: the descriptions and labels that a config's `data` section asks for."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict
from tqdm import tqdm

from configs.common import read_with
from embedcore.errors import require
from embedcore.io import entity_files, wikipedia
from embedcore.io.entities import Entities, with_vector_file
from embedcore.io.files import existing
from embedcore.io.tables import Columns, Reading
from embedcore.tokenizer import Tokenizer
from experiments.data import cache, layouts
from experiments.data import sources as preview
from experiments.data.layouts import CATALOGUES, read_catalogue
from experiments.data.sources import Located, Source, locate
from experiments.runs.console import can_redraw, waiting
from facets.data import count_words

__all__ = ["Entities", "load_entities", "word_counts"]

_DATA_SETS = ("sample", *layouts.LAYOUTS, "wikipedia", *CATALOGUES)
# Attributes that are left out unless `label_columns` names them.
_ON_REQUEST = {"wikispeedia": {"category"}}


def load_entities(data: ConfigDict, default: str, start: Any = None) -> tuple[Entities, Source]:
    """Reads `data.path`, or else the data set `data.name`, or else the data set `default`.

    After the model `start`, a folder's files are named as its own were.
    """
    of_columns = {key: data[key] for key in Columns._fields if key in data}
    columns = Columns(**of_columns)
    entity_files.check_settings(columns, data.first_words, data.longest_articles)
    located = locate(data, default, _DATA_SETS)
    path = located.paths[0]
    if name := located.data_set:
        entities = _read_cached(located, data, columns)
        has_texts = entities.texts or name == "wikipedia"
        require(has_texts or not data.first_words, f"data.first_words needs texts, not {name}.")
        entities = entities.with_tokenizer(_tokenizer(data))
        entity_files.require_words(entities, path)
        entities = with_vector_file(entities, columns.vectors)
        if not located.is_stand_in:
            entities = entity_files.with_chosen_labels(
                entities, name, columns, _ON_REQUEST.get(name, ())
            )
    else:
        how = ["labels", "labels_encoding", "strip_markup", "first_words"]
        settings = {"tokenizer": _tokenizer(data), **{key: data[key] for key in how}}
        if start is not None and path.is_dir():
            settings["folders"] = start.provenance.read_with.get("folders")
        with waiting(f"Reading {path.name}"):
            entities = entity_files.read_entities(path, **of_columns, **settings)
    entities = dataclasses.replace(entities, read_with={**read_with(data), **entities.read_with})
    described_by = entities.texts or _as_arrays(entities.counts).values()
    fingerprint = cache.digest([entities.names, entities.words, *described_by])
    source = located.announce(f"{len(entities.names):,} entities", fingerprint)
    preview.show_entities(entities)
    return entities, source


def _tokenizer(data: ConfigDict) -> Tokenizer:
    how = {key: data[key] for key in ("strip_markup", "first_words", "language") if key in data}
    return Tokenizer(data.tokenizer, **how)


def word_counts(entities: Entities, source: Source) -> tuple[Any, Sequence[str] | None]:
    """The count matrix and its columns' words. Texts are tokenised once, until they change."""
    if not (texts := entities.texts):
        return entities.counts, entities.words

    def build() -> cache.Entry:
        counts, words = count_words(texts, tokenizer=entities.tokenizer)
        return {"fingerprint": source.fingerprint, "words": words}, _as_arrays(counts)

    path = cache.entry_path("counts", [], {"name": source.name, **entities.tokenizer.to_json()})
    header, arrays = cache.cached(
        path, [], build, lambda entry: entry[0]["fingerprint"] == source.fingerprint
    )
    return _from_arrays(arrays, len(texts), len(header["words"])), header["words"]


def _read_cached(located: Located, data: ConfigDict, columns: Columns) -> Entities:
    """Reading a Wikipedia dump, and then Wikidata's, takes hours. Each is cached on its own."""
    name, path = str(located.data_set), located.paths[0]
    options: dict[str, Any] = {"data_set": name, "encoding": data.encoding}
    if name == "wikipedia":
        options |= {
            key: data[key]
            for key in ["longest_articles", "first_words", "tokenizer", "strip_markup"]
        }

    def read() -> Entities:
        if name == "wikipedia":
            pages = _with_progress(wikipedia.pages(path, data.strip_markup), path.name)
            return wikipedia.read_longest(pages, data.longest_articles, _tokenizer(data))
        with waiting(f"Reading {name}"):
            if name == "sample":
                return layouts.read_sections(path)
            if name in CATALOGUES:
                return read_catalogue(name, path)
            return layouts.read_layout(name, located.paths, data.encoding)

    entities = _cached(located.paths, options, read)
    if not data.labels or located.is_stand_in:
        return entities

    def labelled() -> Entities:
        return entity_files.with_label_file(
            entities, path, data.labels, data.labels_encoding, columns, _with_progress
        )

    if name != "wikipedia":
        return labelled()
    options |= columns._asdict() | {"labels_encoding": data.labels_encoding}
    return _cached([path, existing(data.labels)], options, labelled)


def _with_progress(items: Iterable[Any], name: str = "Wikidata") -> Iterable[Any]:
    # These take hours, so a log file gets a line now and then.
    seconds = 0.2 if can_redraw() else 60
    return tqdm(items, name, unit_scale=True, leave=False, mininterval=seconds, delay=2)


def _as_arrays(counts: Any) -> dict[str, np.ndarray]:
    indices, indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int64)
    return {"data": counts.data, "indices": indices, "indptr": indptr}


def _from_arrays(arrays: dict[str, np.ndarray], rows: int, columns: int) -> Any:
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return scipy.sparse.csr_array(parts, (rows, columns))


def _cached(sources: list[Path], options: dict[str, Any], read: Callable[[], Entities]) -> Entities:
    def build() -> cache.Entry:
        fields = dict(vars(read()))
        del fields["tokenizer"], fields["read_with"], fields["vectors"], fields["label_places"]
        fields["reading"] = vars(fields["reading"]) | {"files": list(map(str, sources))}
        counts, coordinates = fields.pop("counts"), fields["coordinates"]
        # As JSON, because an archive's arrays may not hold NaN.
        fields["coordinates"] = None if coordinates is None else coordinates.tolist()
        return fields, {} if counts is None else _as_arrays(counts)

    header, arrays = cache.cached(cache.entry_path("entities", sources, options), sources, build)
    names, words, counts = tuple(header["names"]), None, None
    if arrays:
        words = tuple(header["words"])
        counts = _from_arrays(arrays, len(names), len(words))
    attributes = {
        attribute: [None if own is None else tuple(own) for own in classes]
        for attribute, classes in header["labels"].items()
    }
    coordinates = None if header["coordinates"] is None else np.array(header["coordinates"])
    return Entities(
        names,
        header["texts"],
        counts,
        words,
        attributes,
        header["fixed_classes"],
        coordinates,
        reading=Reading(**header["reading"]),
    )
