"""`load_entities`: the descriptions and labels that a config's `data` section asks for."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict

from embedcore.errors import require, require_at_least
from embedcore.text import MAX_TOKEN_CHARACTERS, require_short, tokenize
from experiments.data import cache, labels, layouts, mediawiki, wikidata
from experiments.data.described import Entities
from experiments.data.files import existing, one_file
from experiments.data.own_entities import read_own_entities
from experiments.data.records import column_key
from experiments.data.sources import Located, Source, locate
from facets.data import count_words

__all__ = ["Entities", "load_entities", "word_counts"]

_DATA_SETS = ("sample", *layouts.LAYOUTS, "wikipedia")
# Attributes that are left out unless `label_columns` names them.
_ON_REQUEST = {"wikispeedia": {"category"}}


def load_entities(data: ConfigDict, default: str) -> tuple[Entities, Source]:
    """Reads `data.path`, or else the data set `data.name`, or else the data set `default`."""
    _check_settings(data)
    located = locate(data, default, _DATA_SETS)
    path = located.paths[0]
    if located.data_set:
        entities = _read_cached(located, data)
    else:
        entities = read_own_entities(path, data)
        require(entities.names, f"{path} has no entities.")
        entities = _with_label_file(entities, path, data)
    if data.first_words and located.data_set != "wikipedia":
        require(entities.texts, f"data.first_words needs texts, and {path} holds counts.")
        cut = [" ".join(tokenize(text)[: data.first_words]) for text in entities.texts or ()]
        entities = dataclasses.replace(entities, texts=cut)
    _require_words(entities, path)
    if not located.is_stand_in:
        entities = _with_chosen_labels(entities, located, data)
    described_by = entities.texts or _as_arrays(entities.counts).values()
    fingerprint = cache.digest([entities.names, entities.words, *described_by])
    source = located.announce(f"{len(entities.names):,} entities", fingerprint)
    coverage = (
        f"{attribute} ({sum(own is not None for own in classes):,} have a value)"
        for attribute, classes in entities.labels.items()
    )
    if entities.labels:
        print(f"Labels: {', '.join(coverage)}")
    return entities, source


def word_counts(entities: Entities, source: Source) -> tuple[Any, Sequence[str] | None]:
    """The count matrix and its columns' words. Texts are tokenised once, until they change."""
    if not (texts := entities.texts):
        return entities.counts, entities.words

    def build() -> cache.Entry:
        counts, words = count_words(texts)
        return {"fingerprint": source.fingerprint, "words": words}, _as_arrays(counts)

    path = cache.entry_path("counts", [], {"name": source.name})
    header, arrays = cache.cached(
        path, [], build, lambda entry: entry[0]["fingerprint"] == source.fingerprint
    )
    return _from_arrays(arrays, len(texts), len(header["words"])), header["words"]


def _check_settings(data: ConfigDict) -> None:
    require_at_least(0, **{"data.first_words": data.first_words})
    require_at_least(1, **{"data.longest_articles": data.longest_articles})
    require(data.text_columns, "data.text_columns must name at least one column.")
    require(
        len(data.coordinate_columns) in (0, 2),
        "data.coordinate_columns must name two columns, x then y, such as longitude,latitude.",
    )


def _require_words(entities: Entities, path: Path) -> None:
    if entities.counts is not None:
        require(entities.counts.nnz, f"Every count in {path} is 0.")
        return
    texts = entities.texts or ()
    require(any(map(tokenize, texts)), f"The descriptions in {path} have no words.")
    for text in texts:
        if len(text) > MAX_TOKEN_CHARACTERS:
            require_short(tokenize(text), path)


def _with_label_file(entities: Entities, path: Path, data: ConfigDict) -> Entities:
    if not data.labels:
        return entities
    with one_file(data.labels) as file:
        if wikidata.is_dump(file):
            site = mediawiki.site_of(path) if mediawiki.is_dump(path) else "enwiki"
            return wikidata.with_attributes(entities, file, site)
        return labels.with_label_table(entities, file, data)


def _with_chosen_labels(entities: Entities, located: Located, data: ConfigDict) -> Entities:
    name = located.data_set or located.paths[0]
    require(
        entities.coordinates is not None or not data.coordinate_columns,
        f"{name} has no coordinates. Give a table of them as --config.data.labels.",
    )
    known = {column_key(attribute): attribute for attribute in entities.labels}
    for column in data.label_columns:
        require(
            column_key(column) in known,
            f"{name} has no labels named {column!r}. It has: {', '.join(known) or 'none'}. "
            "A table of labels can be given as --config.data.labels.",
        )
    chosen = [known[column_key(column)] for column in data.label_columns] or [
        attribute
        for attribute in entities.labels
        if attribute not in _ON_REQUEST.get(str(name), ())
    ]
    return dataclasses.replace(entities, labels={each: entities.labels[each] for each in chosen})


def _read_cached(located: Located, data: ConfigDict) -> Entities:
    """Reading a Wikipedia dump, and then Wikidata's, takes hours. Each is cached on its own."""
    name, path = str(located.data_set), located.paths[0]
    options: dict[str, Any] = {"data_set": name, "encoding": data.encoding}
    if name == "wikipedia":
        options |= {"longest_articles": data.longest_articles, "first_words": data.first_words}

    def read() -> Entities:
        if name == "wikipedia":
            return mediawiki.read_longest(path, data.longest_articles, data.first_words)
        if name == "sample":
            return mediawiki.read_sections(path)
        return layouts.read_layout(name, located.paths, data.encoding)

    entities = _cached(located.paths, options, read)
    if not data.labels or located.is_stand_in:
        return entities
    if name != "wikipedia":
        return _with_label_file(entities, path, data)
    keys = ["name_column", "label_columns", "label_separators", "coordinate_columns"]
    options |= {key: data[key] for key in keys}
    sources = [path, existing(data.labels)]
    return _cached(sources, options, lambda: _with_label_file(entities, path, data))


def _as_arrays(counts: Any) -> dict[str, np.ndarray]:
    indices, indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int64)
    return {"data": counts.data, "indices": indices, "indptr": indptr}


def _from_arrays(arrays: dict[str, np.ndarray], rows: int, columns: int) -> Any:
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return scipy.sparse.csr_array(parts, (rows, columns))


def _cached(sources: list[Path], options: dict[str, Any], read: Callable[[], Entities]) -> Entities:
    def build() -> cache.Entry:
        fields = dict(vars(read()))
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
        names, header["texts"], counts, words, attributes, header["fixed_classes"], coordinates
    )
