"""What the user tells a run about its facets: seeds in a file, and label columns that teach."""

import copy
import dataclasses
import json
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from configs.facet_settings import parse_seeds, seeds_setting
from embedcore.errors import InputError, require, require_at_least
from embedcore.io.described import Classes, Entities
from embedcore.io.files import one_file
from embedcore.io.tables import column_key
from facets import Data
from facets.columns import from_table


def resolved(config: ConfigDict) -> ConfigDict:
    """A copy with a seeds file's content in place of its name, and the taught columns as labels."""
    config = copy.deepcopy(config)
    seeds = ",".join(map(str, config.model.get("seeds", ())))
    if Path(seeds).suffix.lower() in (".txt", ".json") and ": " not in seeds:
        config.model.seeds = _read_seeds(seeds, config.data.encoding)
    require_at_least(0, **{"model.taught_rows": config.model.get("taught_rows", 0)})
    named = [*config.model.get("taught", ()), *config.model.given]
    if named and (config.data.path or config.data.label_columns):
        columns = map(str, [*config.data.label_columns, *named])
        config.data.label_columns = tuple({column_key(each): each for each in columns}.values())
    return config


def _read_seeds(path: str, encoding: str) -> tuple[str, ...]:
    with one_file(path) as file:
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


def teach(data: Data, entities: Entities, config: ConfigDict) -> tuple[Data, Entities]:
    """`data` with the columns that teach or are given, and `entities` with those left to score."""
    given, columns = (_columns(entities, config, setting) for setting in ("given", "taught"))
    data = dataclasses.replace(data, given={name: from_table(own) for name, own in given.items()})
    is_given = set(map(column_key, given)).__contains__
    others = {name: own for name, own in entities.labels.items() if not is_given(column_key(name))}
    entities = dataclasses.replace(entities, labels=others)
    if not columns:
        return data, entities
    filled = np.array([[bool(own) for own in labels] for labels in columns.values()])
    # The same rows teach every facet, as far as they can, which leaves the most to score.
    order = np.lexsort((np.random.default_rng(config.seed).random(filled.shape[1]), -filled.sum(0)))
    taught, teachers = {}, set()
    for (name, labels), has_value in zip(columns.items(), filled, strict=True):
        rows = order[has_value[order]][: config.model.taught_rows or None].tolist()
        taught[name] = {entities.names[row]: labels[row] for row in rows}
        teachers.update(rows)
        left = has_value.sum() - len(rows)
        advice = "" if left else " To score it, hold some back with --config.model.taught_rows."
        print(f"Taught: {name}, by {len(rows):,} rows, which are left out of the scores.{advice}")
    unseen = {
        attribute: [None if row in teachers else own for row, own in enumerate(labels)]
        for attribute, labels in entities.labels.items()
    }
    unseen = {attribute: labels for attribute, labels in unseen.items() if any(labels)}
    return data.with_taught(taught), dataclasses.replace(entities, labels=unseen)
