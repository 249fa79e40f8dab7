"""From loaded entities and a config to the `facets.Data` that a fit reads."""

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
from embedcore.archive import PathLike
from embedcore.errors import InputError, require, require_at_least
from embedcore.fingerprints import describe_edits
from embedcore.io.entities import Classes, Entities
from embedcore.io.files import open_one_file
from embedcore.io.tables import column_key
from embedcore.languages import is_stop_list_name, stop_list, stop_list_names
from experiments.data.cache import digest
from experiments.data.entities import cached_word_counts
from experiments.data.sources import Source
from experiments.data.vectors import default_gate_vectors, load_word_vectors
from experiments.runs.console import waiting
from experiments.runs.recorded import equations_input, open_start
from facets import Data, Model
from facets.data import NoWordCovered, WordVectors
from facets.labels import places_of
from facets.model import origins_of
from facets.query.given_columns import read_column

DERIVED = "corpus"  # The value of `gate.vectors` that asks for no pre-trained vectors.

_LOW_COVERAGE = 0.2
_OTHER_VECTORS = (
    "Give vectors in the data's language as --config.gate.vectors, such as a model.npz from "
    f"experiments.gmkl, or derive them with --config.gate.vectors={DERIVED}."
)


def with_start(config: ConfigDict, workdir: PathLike) -> tuple[ConfigDict, Model | None]:
    """Opens `config.start`, from which the settings that are still unset then come."""
    start = open_start(config, workdir) if config.get("start") else None
    if language := config.data.language.lower():
        fill_unset(config, {"data.stop_words": [language] if language in stop_list_names() else []})
    return config, start


def build_data(
    entities: Entities, source: Source, config: ConfigDict, start: Model | None = None
) -> Data:
    """Counts the words and joins them to the gate's vectors, saying how that went."""
    settings = config.data
    require_at_least(1, **{"data.min_count": settings.min_count})
    require_at_least(0, **{"data.max_words": settings.max_words})
    if settings.text_columns:
        data = _counted(entities, source, config, start)
    else:
        data = Data.from_vectors(entities.vectors, entities.names)
    read_with = {**data.read_with, **entities.read_with}
    read_with["word_vectors"] = Path(config.gate.vectors).name  # A model may be passed on.
    # The config has said how to count, so nothing is left for `start` to fill in.
    data = dataclasses.replace(data, read_with=read_with, places=entities.label_places, call=None)
    return data if start is None else data.with_start(start)


def _counted(entities: Entities, source: Source, config: ConfigDict, start: Model | None) -> Data:
    settings, (vectors, origin) = config.data, _gate_vectors(config)
    with waiting("Counting the words"):
        given = [*map(str, settings.stop_words)]
        if start is not None and given == sorted(start.tokenizer.stop_words):
            tokenizer = entities.tokenizer.with_stop_words(given)  # Even "french" is a word here.
            entities = dataclasses.replace(entities, tokenizer=tokenizer)
        else:
            entities = _with_stop_words(entities, given, settings.encoding)
        counts, words = cached_word_counts(entities, source)
        build = functools.partial(
            Data.from_counts,
            counts,
            entities.names,
            words,
            min_count=settings.min_count,
            max_words=settings.max_words,
            drop_uncovered=config.gate.drop_uncovered,
            tokenizer=entities.tokenizer,
            vectors=entities.vectors,
        )
        try:
            data = build(word_vectors=vectors)
        except NoWordCovered as error:
            if config.gate.vectors:
                raise InputError(f"{origin} has none of the words. {_OTHER_VECTORS}") from error
            print(f"{origin} has none of the words, so it is not used, and no word is dropped.")
            data = build()
        if entities.texts and "solver" not in config.train:
            data = data.with_contexts(entities.texts)
    is_capped = len(data.words) == settings.max_words
    cap = " (the commonest; raise data.max_words for more)" if is_capped else ""
    print(f"Words: {len(data.words):,}{cap}, in {data.counts.nnz:,} non-zero cells")
    print(f"Gate vectors: {origin}" + (f", for {data.coverage:.0%} of the words" * bool(vectors)))
    if vectors and data.coverage < _LOW_COVERAGE:
        print(f"That is very low, so most vectors are inferred from the corpus. {_OTHER_VECTORS}")
    if len(empty := np.flatnonzero(~data.described)):
        print(
            f"Entities with no known word: {len(empty):,}, such as {data.entities[empty[0]]!r}. "
            "They get vectors of zeros, and are nobody's neighbours."
        )
    return data


def inputs_of(
    data: Data, entities: Entities, config: ConfigDict
) -> tuple[dict[str, str], list[str]]:
    """Digests of what a run reads besides the descriptions, and which of them are stand-ins."""
    vectors = f"pre-trained ({digest([data.word_vectors])})" if data.coverage else "from the corpus"
    given = {name: values.cells for name, values in data.given_values.items()}
    inputs = {
        "the algorithm": "the paper's" if "solver" in config.train else "the default",
        "gate vectors": vectors,
        "entities' vectors": "none" if data.vectors is None else digest([data.vectors]),
        "the given columns": digest([repr(given)]),
        "start": f"a model ({digest([data.start.vectors])})" if data.start else "",
        "the vocabulary": f"{len(data.words):,} words ({digest([data.words])})",
        "evaluation.labels": digest([entities.labels, entities.coordinates]),
        **equations_input(describe_edits(options_of(config).equations)),
    }
    if data.taught:
        inputs["the labels that teach"] = digest([repr(data.taught)])
    is_stand_in = data.has_words and not (config.gate.vectors or data.coverage)
    return inputs, ["gate vectors"] * is_stand_in


def _with_stop_words(entities: Entities, given: Sequence[str], encoding: str) -> Entities:
    """Each of `given` is a list's name, a file with a word on each line, or a word."""
    words: list[str] = []
    for each in given:
        if is_stop_list_name(each.lower()):
            words += stop_list(each)
        elif Path(each).suffix.lower() in (".txt", ".csv") or "/" in each.strip("/"):
            with open_one_file(each) as file:
                lines = (line for _, line in file.lines(encoding) if not line.startswith("#"))
                words += (word.strip('"') for line in lines for word in re.split(r"[\s,;]+", line))
        else:
            words.append(each)
    plain, tokenizer = entities.tokenizer, entities.tokenizer.with_stop_words(words)
    is_one_word = len(given) == 1 and words == list(given)
    if is_one_word:  # It may be a mistyped language.
        texts = entities.texts or map(list, zip(entities.words or ()))
        require(
            any(tokenizer.bag(text) != plain.bag(text) for text in texts),
            f"data.stop_words is {words[0]!r}, which is no word of the data, and none of the lists "
            f"{', '.join(stop_list_names())}.",
        )
    return dataclasses.replace(entities, tokenizer=tokenizer)


def _gate_vectors(config: ConfigDict) -> tuple[WordVectors | None, str]:
    path = config.gate.vectors
    if path == DERIVED:
        return None, "derived from the corpus"
    if path:
        return load_word_vectors(path, config.data.vectors_encoding or config.data.encoding), path
    if vectors := default_gate_vectors():
        return vectors, "GloVe 6B 50d"
    return None, "derived from the corpus, with no network for GloVe. See --config.gate.vectors"


# MERGED from experiments/facet_study/teaching.py
# What the user tells a run about its facets: seeds in a file, and label columns that teach.


def resolved(config: ConfigDict) -> ConfigDict:
    """A copy with a seeds file's content in place of its name, and the taught columns as labels."""
    config = copy.deepcopy(config)
    seeds = ",".join(map(str, config.model.get("seeds", ())))
    if Path(seeds).suffix.lower() in (".txt", ".json") and ": " not in seeds:
        config.model.seeds = _read_seeds(seeds, config.data.encoding)
    require_at_least(0, **{"model.taught_rows": config.model.get("taught_rows", 0)})
    named = [*config.model.get("taught", ()), *config.model.given]
    if named and (config.data.path or config.data.labels or config.data.label_columns):
        columns = map(str, [*config.data.label_columns, *named])
        config.data.label_columns = tuple({column_key(each): each for each in columns}.values())
    return config


def _read_seeds(path: str, encoding: str) -> tuple[str, ...]:
    with open_one_file(path) as file:
        text = file.read_text(encoding)
    if Path(path).suffix.lower() == ".txt":
        return seeds_setting(parse_seeds(line for line in text.splitlines() if line.strip()))
    form = 'It should be like {"place": ["japan", "new zealand"], "topic": ["oil"]}.'
    try:
        seeds = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}. {form}") from error
    require(
        isinstance(seeds, dict) and all(isinstance(own, str | list) for own in seeds.values()),
        f"{path} does not list each facet's seeds. {form}",
    )
    return seeds_setting(seeds)


def _columns(entities: Entities, config: ConfigDict, setting: str) -> dict[str, list[Classes]]:
    known = {column_key(attribute): own for attribute, own in entities.labels.items()}
    for column in (named := config.model.get(setting, ())):
        require(
            column_key(column) in known,
            f"model.{setting} names {column!r}, but the labels are: {', '.join(known) or 'none'}.",
        )
    return {str(each): known[column_key(each)] for each in named}


def show_given(entities: Entities, config: ConfigDict, start: Model | None) -> None:
    """Says how each given column is read, or refuses it."""
    places = places_of(entities.names, entities.label_places)
    for column, cells in _columns(entities, config, "given").items():
        earlier = None
        if start is not None:
            origins = origins_of(start)
            earlier = origins.given.get(origins.facet_for(column))
        print(f"Given: {column}, {read_column(column, cells, places, earlier).summary()}.")


def teach(data: Data, entities: Entities, config: ConfigDict) -> tuple[Data, Entities]:
    """`data` with the columns that teach or are given, and `entities` with those left to score."""
    given, columns = (_columns(entities, config, setting) for setting in ("given", "taught"))
    data = dataclasses.replace(data, given=given)
    show_given(entities, config, data.start)
    taught = _lessons(columns, entities.names, config)
    is_teacher = data.taught_before
    if is_teacher.any():
        print(f"Taught before: {is_teacher.sum():,} rows taught start, so they are not scored.")
    for lesson in taught.values():
        is_teacher |= [name in lesson for name in entities.names]

    of_given = set(map(column_key, given))
    others = {
        name: own for name, own in entities.labels.items() if column_key(name) not in of_given
    }
    unseen = without_rows(dataclasses.replace(entities, labels=others), is_teacher)
    return data.with_taught(taught), unseen


def without_rows(entities: Entities, is_left_out: np.ndarray) -> Entities:
    """With no labels in those rows, and without a column that has none left."""
    if not is_left_out.any():
        return entities
    labels = {
        attribute: [
            None if left_out else own for own, left_out in zip(column, is_left_out, strict=True)
        ]
        for attribute, column in entities.labels.items()
    }
    return dataclasses.replace(
        entities, labels={key: own for key, own in labels.items() if any(own)}
    )


def _lessons(
    columns: dict[str, list[Classes]], names: Sequence[str], config: ConfigDict
) -> dict[str, dict[str, Classes]]:
    """For each taught column, the labels that teach."""
    if not columns:
        return {}
    filled = np.array([[bool(own) for own in labels] for labels in columns.values()])
    # The same rows teach every facet, as far as they can, which leaves the most to score.
    order = np.lexsort((np.random.default_rng(config.seed).random(filled.shape[1]), -filled.sum(0)))
    taught = {}
    for (name, labels), has_value in zip(columns.items(), filled, strict=True):
        rows = order[has_value[order]][: config.model.taught_rows or None].tolist()
        taught[name] = {names[row]: labels[row] for row in rows}
        left = has_value.sum() - len(rows)
        advice = "" if left else " To score it, hold some back with --config.model.taught_rows."
        print(f"Taught: {name}, by {len(rows):,} rows, which are left out of the scores.{advice}")
    return taught
