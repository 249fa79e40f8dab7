"""Merging and naming a trained model's senses. Each gives a new Model."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from embedcore.errors import require
from embedcore.search import unit_rows
from mixtures.bounds import Mixture
from mixtures.inventory import first_rows, padded
from mixtures.uses import BLANK


def name(model: Any, word: str, names: Mapping[int, str]) -> Any:
    word = model.words[model.index(word)]
    _require_senses(model, word, names)
    require(all(isinstance(each, str) for each in names.values()), "A sense's name is a string.")
    own = {**model.sense_names.get(word, {}), **{int(sense): text for sense, text in names.items()}}
    own = {sense: text.strip() for sense, text in sorted(own.items()) if text.strip()}
    require(len(set(own.values())) == len(own), f"Two senses of {word!r} would share a name.")
    edits = noted(model.edits, "named senses", word)
    return dataclasses.replace(model, sense_names=_with(model.sense_names, word, own), edits=edits)


def merge(model: Any, word: str, senses: Collection[int]) -> Any:
    row, inventory = model.index(word), model.inventory
    word, senses = model.words[row], sorted(set(senses))
    require(inventory is not None, "Only the senses of a model with split=True can be merged.")
    _require_senses(model, word, senses)
    require(len(senses) > 1, "Give two senses or more to merge.")
    size, shares = inventory.sizes[row], np.array([*model.senses(word).values()], np.float32)
    groups = [senses, *([sense] for sense in range(size) if sense not in senses)]
    groups.sort(key=lambda group: -shares[group].sum())

    def averaged(table: np.ndarray) -> np.ndarray:
        return np.stack([shares[own] @ table[own] / shares[own].sum() for own in groups])

    def spliced(table: np.ndarray, first: int, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([table[:first], rows, table[first + size :]])

    def examples(group: list[int]) -> np.ndarray:
        """Taken from each sense in turn."""
        mixed = inventory.examples[first + np.array(group)].swapaxes(0, 1).reshape(-1, width)
        return mixed[np.argsort(np.all(mixed == BLANK, axis=1), kind="stable")][
            : len(mixed) // len(group)
        ]

    first, centre = first_rows(inventory.sizes)[row], inventory.first_centres[row]
    width, logits = inventory.examples.shape[-1], np.log([shares[own].sum() for own in groups])
    gaussians = Mixture(logits, *(averaged(field[row]) for field in model.params[1:]))
    new = padded(gaussians, np.array([len(groups)]), model.params.logits.shape[1])
    params, sizes = Mixture(*map(np.array, model.params)), inventory.sizes.copy()
    for field, own in zip(params, new, strict=True):
        field[row] = own[0]
    sizes[row] = len(groups)
    centres = unit_rows(averaged(inventory.centres[centre:][:size]))
    inventory = inventory._replace(
        sizes=sizes,
        examples=spliced(inventory.examples, first, np.stack([*map(examples, groups)])),
        centres=spliced(inventory.centres, centre, centres),
    )
    old = model.sense_names.get(word, {})
    joined = {n: ", ".join(old[s] for s in own if s in old) for n, own in enumerate(groups)}
    names = _with(model.sense_names, word, {sense: own for sense, own in joined.items() if own})
    merged = tuple(dict.fromkeys([*model.merged, word]))
    edits = noted(model.edits, "merged senses", word)
    return dataclasses.replace(
        model, params=params, inventory=inventory, sense_names=names, merged=merged, edits=edits
    )


def noted(edits: tuple[str, ...], kind: str, word: str) -> tuple[str, ...]:
    """`edits` with this one, unless they have one of its kind."""
    if any(edit.startswith(kind) for edit in edits):
        return edits
    return (*edits, f"{kind}, as for {word!r}")


def _with(names: Mapping[str, Any], word: str, own: Mapping[int, str]) -> dict[str, Any]:
    return {each: named for each, named in {**names, word: own}.items() if named}


def _require_senses(model: Any, word: str, senses: Collection[int]) -> None:
    known = list(model.senses(word))
    for sense in senses:
        require(sense in known, f"{word!r} has no sense {sense!r}. Its senses are {known}.")
