"""Turns loaded entities and a config into the `facets.Data` that a fit reads.

`build_data` counts the words, and joins them to the gate's word vectors. `with_label_columns` adds
two kinds of column. A *taught* column has labels from which a facet is learned, and the rows whose
labels are used *teach*. A *given* column becomes a facet as it is.
"""

import copy
import dataclasses
import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from configs.common.facet_settings import options_of, parse_seeds, seeds_setting
from configs.common.tracking import fill_unset
from embedcore.errors import InputError, require, require_at_least
from embedcore.fingerprints import describe_edits
from embedcore.io.entities import Classes, Entities
from embedcore.io.files import open_one_file
from embedcore.io.tables import column_key
from embedcore.languages import is_stop_list_name, stop_list, stop_list_names
from embedcore.tokenizer import Text, Tokenizer
from experiments import legacy
from experiments.data.cache import digest
from experiments.data.entities import cached_word_counts
from experiments.data.sources import Source
from experiments.data.vectors import default_gate_vectors, load_word_vectors
from experiments.runs.console import waiting
from experiments.runs.run_settings import equations_input
from facets import Data, Model
from facets.data import NoWordCovered, WordVectors
from facets.labels import places_of
from facets.model import origins_of
from facets.query.given_columns import read_column

_FROM_CORPUS = "corpus"  # The value of `gate.vectors` that asks for no pre-trained vectors.
_LOW_COVERAGE = 0.2  # If fewer words than this have a pre-trained vector, the user is told.
_VECTORS_REMEDY = (
    "Give vectors in the data's language as --config.gate.vectors, such as a model.npz from "
    f"experiments.gmkl, or derive them with --config.gate.vectors={_FROM_CORPUS}."
)


# Settings


def fill_stop_words(config: ConfigDict) -> None:
    """Makes `data.stop_words` those of `data.language`, if that is set and they are not."""
    language = config.data.language.lower()
    if language:
        stop_lists = [language] if language in stop_list_names() else []
        fill_unset(config, {"data.stop_words": stop_lists})


def resolve_seeds_and_columns(config: ConfigDict) -> ConfigDict:
    """Returns a copy of `config` that is ready for reading the data.

    A file of seeds is replaced by its content, and taught and given columns join the label columns.
    """
    legacy.refuse_removed_options(config)
    require_at_least(0, **{"model.taught_rows": config.model.get("taught_rows", 0)})
    result = copy.deepcopy(config)

    seeds = ",".join(map(str, config.model.get("seeds", ())))
    is_seeds_file = Path(seeds).suffix.lower() in (".txt", ".json") and ": " not in seeds
    if is_seeds_file:
        result.model.seeds = _read_seeds(seeds, config.data.encoding)

    facet_columns = [*config.model.get("taught", ()), *config.model.given]
    # Without any of these settings, a named data set loads all of its labels anyway.
    chooses_labels = config.data.path or config.data.labels or config.data.label_columns
    if facet_columns and chooses_labels:
        columns = [str(column) for column in [*config.data.label_columns, *facet_columns]]
        distinct_columns = {column_key(column): column for column in columns}
        result.data.label_columns = tuple(distinct_columns.values())
    return result


def _read_seeds(path: str, encoding: str) -> tuple[str, ...]:
    """Reads a text or JSON file of seeds, as the setting `model.seeds` holds them."""
    with open_one_file(path) as file:
        text = file.read_text(encoding)
    if Path(path).suffix.lower() == ".txt":
        return seeds_setting(parse_seeds(line for line in text.splitlines() if line.strip()))
    example = 'It should be like {"place": ["japan", "new zealand"], "topic": ["oil"]}.'
    try:
        seeds = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}. {example}") from error
    require(
        isinstance(seeds, dict) and all(isinstance(words, str | list) for words in seeds.values()),
        f"{path} does not list each facet's seeds. {example}",
    )
    return seeds_setting(seeds)


# Words


def build_data(
    entities: Entities, source: Source, config: ConfigDict, start: Model | None = None
) -> Data:
    """Counts the entities' words, joins them to the gate's vectors, and prints a summary."""
    require_at_least(1, **{"data.min_count": config.data.min_count})
    require_at_least(0, **{"data.max_words": config.data.max_words})
    if config.data.text_columns:
        data = _data_from_words(entities, source, config, start)
    else:
        data = Data.from_vectors(entities.vectors, entities.names)
    read_with = {**data.read_with, **entities.read_with}
    # A model may be shared with others, so it records the file's name and not its path.
    read_with["word_vectors"] = Path(config.gate.vectors).name
    # The config has said how to count. Without `call`, a warm start does not count again.
    data = dataclasses.replace(data, read_with=read_with, places=entities.label_places, call=None)
    return data if start is None else data.with_start(start)


def settings_of_data(config: ConfigDict) -> list[object]:
    """Returns every setting that `load_entities` and `build_data` read."""
    gate = config.gate
    return [config.data.to_dict(), gate.vectors, gate.drop_uncovered, _is_papers_method(config)]


def _data_from_words(
    entities: Entities, source: Source, config: ConfigDict, start: Model | None
) -> Data:
    """Counts the entities' words, and joins them with the gate's word vectors."""
    word_vectors, vectors_name = _gate_vectors(config)
    with waiting("Counting the words"):
        tokenizer = _tokenizer_with_stop_words(entities, config, start)
        counts, words = cached_word_counts(
            dataclasses.replace(entities, tokenizer=tokenizer), source
        )
        from_counts = functools.partial(
            Data.from_counts,
            counts,
            entities.names,
            words,
            min_count=config.data.min_count,
            max_words=config.data.max_words,
            drop_uncovered=config.gate.drop_uncovered,
            tokenizer=tokenizer,
            vectors=entities.vectors,
        )
        try:
            data = from_counts(word_vectors=word_vectors)
        except NoWordCovered as error:
            problem = f"{vectors_name} has none of the words"
            if config.gate.vectors:
                raise InputError(f"{problem}. {_VECTORS_REMEDY}") from error
            print(f"{problem}, so it is not used, and no word is dropped.")
            data = from_counts()
        if entities.texts and not _is_papers_method(config):
            data = data.with_contexts(entities.texts)
    _print_summary(data, config.data.max_words, vectors_name, is_pretrained=bool(word_vectors))
    return data


def _is_papers_method(config: ConfigDict) -> bool:
    return "solver" in config.train


def _gate_vectors(config: ConfigDict) -> tuple[WordVectors | None, str]:
    """Returns the pre-trained word vectors, if there are any, and a phrase that names them."""
    path = config.gate.vectors
    if path == _FROM_CORPUS:
        return None, "derived from the corpus"
    if path:
        return load_word_vectors(path, config.data.vectors_encoding or config.data.encoding), path
    if glove := default_gate_vectors():
        return glove, "GloVe 6B 50d"
    return None, "derived from the corpus, with no network for GloVe. See --config.gate.vectors"


def _tokenizer_with_stop_words(
    entities: Entities, config: ConfigDict, start: Model | None
) -> Tokenizer:
    """Applies `data.stop_words`, each of which is a stop list's name, a file or a word."""
    entries = [str(entry) for entry in config.data.stop_words]
    if start is not None and entries == sorted(start.tokenizer.stop_words):
        # These are the words that the warm start passed on, so even "french" is only a word.
        return entities.tokenizer.with_stop_words(entries)

    words: list[str] = []
    for entry in entries:
        if is_stop_list_name(entry.lower()):
            words += stop_list(entry)
        elif Path(entry).suffix.lower() in (".txt", ".csv") or "/" in entry.strip("/"):
            words += _read_stop_words(entry, config.data.encoding)
        else:
            words.append(entry)
    tokenizer = entities.tokenizer.with_stop_words(words)

    if len(entries) == 1 and words == entries:  # A single word may be a mistyped language.
        texts: Sequence[Text] = entities.texts or [[word] for word in entities.words or ()]
        require(
            any(tokenizer.bag(text) != entities.tokenizer.bag(text) for text in texts),
            f"data.stop_words is {words[0]!r}, which is neither a word in the data nor one of the "
            f"lists {', '.join(stop_list_names())}.",
        )
    return tokenizer


def _read_stop_words(path: str, encoding: str) -> list[str]:
    words = []
    with open_one_file(path) as file:
        for _, line in file.lines(encoding):
            if not line.startswith("#"):
                words += [word.strip('"') for word in re.split(r"[\s,;]+", line)]
    return words


def _print_summary(data: Data, max_words: int, vectors_name: str, is_pretrained: bool) -> None:
    """Prints the vocabulary's size, the vectors' coverage, and any entities with no known word."""
    is_capped = len(data.words) == max_words
    cap_note = " (the commonest; raise data.max_words for more)" if is_capped else ""
    print(f"Words: {len(data.words):,}{cap_note}, in {data.counts.nnz:,} non-zero cells")
    coverage_note = f", for {data.coverage:.0%} of the words" if is_pretrained else ""
    print(f"Gate vectors: {vectors_name}{coverage_note}")
    if is_pretrained and data.coverage < _LOW_COVERAGE:
        print(f"That is very low, so most vectors are inferred from the corpus. {_VECTORS_REMEDY}")
    empty_rows = np.flatnonzero(~data.described)
    if empty_rows.size:
        print(
            f"Entities with no known word: {empty_rows.size:,}, such as "
            f"{data.entities[empty_rows[0]]!r}. They get vectors of zeros, and are never listed "
            "as neighbours."
        )


# Taught and given columns


def with_label_columns(data: Data, entities: Entities, config: ConfigDict) -> tuple[Data, Entities]:
    """Returns `data` with its taught and given columns, and `entities` with the held-out labels.

    Only the held-out labels are scored. They exclude the given columns, and every row that teaches.
    """
    given = _label_columns(entities, config, "given")
    taught_columns = _label_columns(entities, config, "taught")
    taught = _teaching_labels(taught_columns, entities.names, config)
    labelled_data = dataclasses.replace(data, given=given).with_taught(taught)

    for column in given:
        values = labelled_data.given_values[labelled_data.facet_for(column)]
        print(f"Given: {column}, {values.summary()}.")
    for column, labels in taught.items():
        line = f"Taught: {column}, by {len(labels):,} rows, which are left out of the scores."
        if len(labels) == sum(1 for classes in taught_columns[column] if classes):
            line += " To score it, hold some back with --config.model.taught_rows."
        print(line)
    taught_before = data.taught_before
    if taught_before.any():
        print(
            f"Taught before: {taught_before.sum():,} rows taught the start model, so they are not "
            "scored."
        )

    teachers = set().union(*taught.values())
    teaches_now = np.array([name in teachers for name in entities.names])
    given_keys = {column_key(column) for column in given}
    scored_labels = {
        name: cells for name, cells in entities.labels.items() if column_key(name) not in given_keys
    }
    without_given = dataclasses.replace(entities, labels=scored_labels)
    return labelled_data, without_labels_of_rows(without_given, taught_before | teaches_now)


def preview_given_columns(entities: Entities, config: ConfigDict, start: Model | None) -> None:
    """Prints how a fit would read each given column, or refuses it. A dry run has no `Data`."""
    places = places_of(entities.names, entities.label_places)
    for column, cells in _label_columns(entities, config, "given").items():
        earlier_column = None
        if start is not None:
            origins = origins_of(start)
            earlier_column = origins.given.get(origins.facet_for(column))
        print(f"Given: {column}, {read_column(column, cells, places, earlier_column).summary()}.")


def without_labels_of_rows(entities: Entities, is_left_out: np.ndarray) -> Entities:
    """Removes the labels of the rows that `is_left_out` marks, and any column left empty."""
    if not is_left_out.any():
        return entities
    labels = {}
    for attribute, column in entities.labels.items():
        kept = [None if is_left_out[row] else classes for row, classes in enumerate(column)]
        if any(kept):
            labels[attribute] = kept
    return dataclasses.replace(entities, labels=labels)


def _label_columns(
    entities: Entities, config: ConfigDict, setting: str
) -> dict[str, list[Classes]]:
    """Returns the cells of each label column that the named setting of `config.model` lists."""
    available = {column_key(attribute): cells for attribute, cells in entities.labels.items()}
    columns = {}
    for name in config.model.get(setting, ()):
        require(
            column_key(name) in available,
            f"model.{setting} names {name!r}, but the labels are: "
            f"{', '.join(available) or 'none'}.",
        )
        columns[str(name)] = available[column_key(name)]
    return columns


def _teaching_labels(
    columns: dict[str, list[Classes]], names: Sequence[str], config: ConfigDict
) -> dict[str, dict[str, Classes]]:
    """Picks up to `model.taught_rows` labels from each taught column, by their entities' names."""
    if not columns:
        return {}
    has_label = {
        column: np.array([bool(classes) for classes in cells]) for column, cells in columns.items()
    }
    # The rows with the most labels come first, and ties are broken at random. So the same rows
    # teach every facet as far as they can, which leaves the most rows to score.
    labels_per_row = np.sum(list(has_label.values()), axis=0)
    tie_breaks = np.random.default_rng(config.seed).random(len(names))
    order = np.lexsort((tie_breaks, -labels_per_row))

    taught = {}
    for column, cells in columns.items():
        rows = order[has_label[column][order]]
        if config.model.taught_rows:
            rows = rows[: config.model.taught_rows]
        taught[column] = {names[row]: cells[row] for row in rows.tolist()}
    return taught


# What a workdir records of these inputs

_GATE_VECTORS_INPUT = "gate vectors"


def input_digests(data: Data, entities: Entities, config: ConfigDict) -> dict[str, str]:
    """Describes the content of all that a run reads besides its texts. Workdirs store this."""
    given_cells = {name: values.cells for name, values in data.given_values.items()}
    inputs = {
        "the algorithm": "the paper's" if _is_papers_method(config) else "the default",
        _GATE_VECTORS_INPUT: (
            f"pre-trained ({digest([data.word_vectors])})" if data.coverage else "from the corpus"
        ),
        "entities' vectors": "none" if data.vectors is None else digest([data.vectors]),
        "the given columns": digest([repr(given_cells)]),
        "start": f"a model ({digest([data.start.vectors])})" if data.start else "",
        "the vocabulary": f"{len(data.words):,} words ({digest([data.words])})",
        "evaluation.labels": digest([entities.labels, entities.coordinates]),
        **equations_input(describe_edits(options_of(config).equations)),
    }
    if data.taught:
        inputs["the labels that teach"] = digest([repr(data.taught)])
    return inputs


def stand_in_inputs(data: Data, config: ConfigDict) -> list[str]:
    """Lists the keys of `input_digests` that may stand in for a download that failed."""
    wants_glove = data.has_words and not config.gate.vectors
    return [_GATE_VECTORS_INPUT] if wants_glove and not data.coverage else []
