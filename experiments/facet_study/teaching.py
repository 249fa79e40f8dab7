"""What the user tells a run about its facets: seeds in a file, and label columns that teach."""

import copy
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from configs.facet_settings import parse_seeds, seeds_setting
from embedcore.errors import InputError, require, require_at_least
from embedcore.io.described import Classes, Entities
from embedcore.io.files import one_file
from embedcore.io.tables import column_key
from facets import Data, Model
from facets.columns import read_column
from facets.data import places_of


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


def show_given(entities: Entities, config: ConfigDict, start: Model | None) -> None:
    """Says how each given column is read, or refuses it."""
    places = places_of(entities.names, entities.label_places)
    for column, cells in _columns(entities, config, "given").items():
        earlier = start._given_by_name.get(start._facet_for(column)) if start else None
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
