"""Loading the entities, with their descriptions and labels, that a config's `data` asks for.

Begin at `load_entities`. A user's files go straight to `read_entities`. A named data set is parsed
once, and is then read from the cache.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import scipy.sparse
from ml_collections import ConfigDict
from tqdm import tqdm

from configs.common import reading_settings
from embedcore.errors import require
from embedcore.io import entity_files, wikipedia
from embedcore.io.entities import Entities, TableSettings, with_vector_file
from embedcore.io.files import existing_path
from embedcore.io.tables import ReadingSummary
from embedcore.tokenizer import Tokenizer
from experiments.data import cache, layouts, sources
from experiments.data.sources import Location, Source
from experiments.runs.console import can_redraw, waiting
from facets.counts import count_words

if TYPE_CHECKING:  # The model loads JAX, which is slow.
    from facets.model import Model


_DATA_SETS = ("sample", *layouts.LAYOUTS, "wikipedia", *layouts.CATALOGUES)
# Each data set's attributes that are left out unless `label_columns` names them.
_ONLY_ON_REQUEST = {"wikispeedia": {"category"}}

_Item = TypeVar("_Item")


def load_entities(
    data: ConfigDict, default: str, start: "Model | None" = None
) -> tuple[Entities, Source]:
    """Reads `data.path`, or else the data set `data.name`, or else the data set `default`.

    `start` is the model that the run is warm-started from, if any. The files of a folder are then
    named as that model's were. A preview is printed.
    """
    entity_files.check_settings(_table_settings(data), data.first_words, data.longest_articles)
    location = sources.locate_data(data, default, _DATA_SETS)
    if location.data_set:
        entities = _load_data_set(location.data_set, location, data)
    else:
        entities = _read_user_files(location.paths[0], data, start)
    # What a reader found, such as another name column, overrides the config.
    entities = dataclasses.replace(
        entities, read_with={**reading_settings(data), **entities.read_with}
    )

    size = f"{len(entities.names):,} entities"
    source = sources.announce(location, size, _fingerprint(entities))
    sources.show_entities(entities)
    return entities, source


def cached_word_counts(
    entities: Entities, source: Source
) -> tuple[scipy.sparse.csr_array, Sequence[str] | None]:
    """Returns the matrix of counts, [entities, words], and the word of each column.

    Texts are counted once, and their counts are cached until the texts change.
    """
    texts = entities.texts
    if not texts:
        return entities.counts, entities.words

    def build() -> cache.Entry:
        counts, words = count_words(texts, tokenizer=entities.tokenizer)
        header = {"fingerprint": source.fingerprint, "words": words}
        return cache.Entry(header, _csr_to_arrays(counts))

    def is_of_these_texts(entry: cache.Entry) -> bool:
        return entry.header["fingerprint"] == source.fingerprint

    options = {"name": source.name, **entities.tokenizer.to_json()}
    path = cache.entry_path("counts", sources=[], options=options)
    entry = cache.load_or_build(path, sources=[], build=build, is_valid=is_of_these_texts)
    words = entry.header["words"]
    return _csr_from_arrays(entry.arrays, shape=(len(texts), len(words))), words


def _table_settings(data: ConfigDict) -> TableSettings:
    return TableSettings(
        name_column=data.name_column,
        text_columns=data.text_columns,
        label_columns=data.label_columns,
        label_separators=data.label_separators,
        coordinate_columns=data.coordinate_columns,
        encoding=data.encoding,
        vectors=data.get("vectors", ""),  # Not every config has this setting.
    )


def _tokenizer(data: ConfigDict) -> Tokenizer:
    return Tokenizer(
        data.tokenizer,
        strip_markup=data.strip_markup,
        first_words=data.first_words,
        language=data.get("language", ""),  # Not every config has this setting.
    )


def _fingerprint(entities: Entities) -> str:
    """Returns a digest of the names and descriptions. Labels make no difference to it."""
    if entities.texts:
        return cache.digest([entities.names, entities.words, *entities.texts])
    return cache.digest([entities.names, entities.words, *_csr_to_arrays(entities.counts).values()])


def _read_user_files(path: Path, data: ConfigDict, start: "Model | None") -> Entities:
    folders = None
    if start is not None and path.is_dir():
        folders = start.provenance.read_with.get("folders")
    with waiting(f"Reading {path.name}"):
        return entity_files.read_entities(
            path,
            name_column=data.name_column,
            text_columns=data.text_columns,
            label_columns=data.label_columns,
            label_separators=data.label_separators,
            coordinate_columns=data.coordinate_columns,
            labels=data.labels,
            encoding=data.encoding,
            labels_encoding=data.labels_encoding,
            strip_markup=data.strip_markup,
            tokenizer=_tokenizer(data),
            first_words=data.first_words,
            folders=folders,
            vectors=data.get("vectors", ""),
        )


# Named data sets


def _load_data_set(name: str, location: Location, data: ConfigDict) -> Entities:
    """Loads a named data set, and applies the settings as `read_entities` would."""
    settings = _table_settings(data)
    path = location.paths[0]
    if name == "wikipedia":
        entities = _load_wikipedia(path, data)
    else:
        options = {"data_set": name, "encoding": data.encoding}
        entities = _cached(
            location.paths, options, lambda: _read_data_set(name, location.paths, data.encoding)
        )
        # A config's labels don't apply to the sample, if that only stands in for its data.
        if data.labels and not location.is_stand_in:
            entities = _with_label_file(entities, path, data)
        require(
            entities.texts or not data.first_words, f"data.first_words needs texts, not {name}."
        )

    entities = entities.with_tokenizer(_tokenizer(data))
    entity_files.require_words(entities, path)
    entities = with_vector_file(entities, settings.vectors)
    if location.is_stand_in:
        return entities
    return entity_files.select_labels(entities, name, settings, _ONLY_ON_REQUEST.get(name, ()))


def _read_data_set(name: str, paths: Sequence[Path], encoding: str) -> Entities:
    with waiting(f"Reading {name}"):
        if name == "sample":
            return layouts.read_sample_sections(paths[0])
        if name in layouts.CATALOGUES:
            return layouts.read_catalogue(name, paths[0])
        return layouts.read_layout(name, paths, encoding)


def _load_wikipedia(path: Path, data: ConfigDict) -> Entities:
    """Loads a dump and its labels. Reading either takes hours, so each has its own cache entry."""
    tokenizer = _tokenizer(data)

    def count_articles() -> Entities:
        articles = wikipedia.articles(path, translate_links=data.strip_markup)
        articles_with_bar = _with_progress_bar(articles, path.name)
        return wikipedia.count_longest(articles_with_bar, data.longest_articles, tokenizer)

    options = {
        "data_set": "wikipedia",
        "longest_articles": data.longest_articles,
        "tokenizer": tokenizer.to_json(),
    }
    entities = _cached([path], options, count_articles)
    if not data.labels:
        return entities
    label_options = {
        **options,
        **_table_settings(data)._asdict(),
        "labels_encoding": data.labels_encoding,
    }
    return _cached(
        [path, existing_path(data.labels)],
        label_options,
        lambda: _with_label_file(entities, path, data),
    )


def _with_label_file(entities: Entities, path: Path, data: ConfigDict) -> Entities:
    return entity_files.with_label_file(
        entities,
        entities_path=path,
        labels_path=data.labels,
        labels_encoding=data.labels_encoding,
        settings=_table_settings(data),
        progress=lambda lines: _with_progress_bar(lines, "Wikidata"),
    )


def _with_progress_bar(items: Iterable[_Item], title: str) -> Iterable[_Item]:
    # A dump takes hours, so even a log file, which can't be redrawn, gets a line now and then.
    interval_seconds = 0.2 if can_redraw() else 60
    return tqdm(items, title, unit_scale=True, leave=False, mininterval=interval_seconds, delay=2)


# Entities in the cache


def _cached(
    paths: list[Path], options: dict[str, object], read: Callable[[], Entities]
) -> Entities:
    """Returns what `read` gives, from the cache unless the files at `paths` have changed."""
    entry_path = cache.entry_path("entities", paths, options)
    entry = cache.load_or_build(entry_path, paths, build=lambda: _to_entry(read(), paths))
    return _from_entry(entry)


def _to_entry(entities: Entities, paths: Sequence[Path]) -> cache.Entry:
    """Converts entities to an entry of the cache."""
    reading = dataclasses.replace(entities.reading, files=[str(path) for path in paths])
    header = {
        "names": entities.names,
        "texts": entities.texts,
        "words": entities.words,
        "labels": entities.labels,
        "fixed_classes": entities.fixed_classes,
        # These are in the header, because an entry's arrays may not hold NaN.
        "coordinates": None if entities.coordinates is None else entities.coordinates.tolist(),
        "reading": vars(reading),
    }
    arrays = {} if entities.counts is None else _csr_to_arrays(entities.counts)
    return cache.Entry(header, arrays)


def _from_entry(entry: cache.Entry) -> Entities:
    """Rebuilds entities from an entry of the cache."""
    header = entry.header
    names = tuple(header["names"])
    words = None
    counts = None
    if entry.arrays:
        words = tuple(header["words"])
        counts = _csr_from_arrays(entry.arrays, shape=(len(names), len(words)))
    labels = {}
    for attribute, column in header["labels"].items():
        labels[attribute] = [None if classes is None else tuple(classes) for classes in column]
    return Entities(
        names=names,
        texts=header["texts"],
        counts=counts,
        words=words,
        labels=labels,
        fixed_classes=header["fixed_classes"],
        coordinates=None if header["coordinates"] is None else np.array(header["coordinates"]),
        reading=ReadingSummary(**header["reading"]),
    )


def _csr_to_arrays(counts: scipy.sparse.csr_array) -> dict[str, np.ndarray]:
    """Returns the arrays of a CSR matrix. Their order and dtypes are part of the fingerprint."""
    return {
        "data": counts.data,
        "indices": counts.indices.astype(np.int32),
        "indptr": counts.indptr.astype(np.int64),
    }


def _csr_from_arrays(
    arrays: dict[str, np.ndarray], shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
