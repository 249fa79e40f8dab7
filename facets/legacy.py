"""Reads what earlier versions stored: models of formats 1 to 3, and options that are now fixed.

Begin with `in_format_4`. Each format of `model.npz` added to the one before:

    2   The tokeniser, the seeds, the anchored experts and the key words.
    3   How the data was read, the edits, the claims and presence, given facets, the entities' own
        vectors, the anchors and the thesaurus.
    4   The provenance, which includes how the data was read, and the units of given facets.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.languages import stop_list
from embedcore.legacy import stored_tokenizer
from facets.labels import name_marks

# Format 3 stored these keywords of `read_entities` as a list, "naming", in this order.
_NAMING_KEYWORDS = ("name_column", "text_columns", "encoding", "folders", "vectors")


def in_format_4(entries: dict[str, Any]) -> dict[str, Any]:
    """Returns a stored model's header and arrays as format 4 would have them."""
    if entries["format_version"] >= 4:
        return entries

    tokenizer = stored_tokenizer(entries)
    if entries["format_version"] < 3:
        # These formats stored no stop words. By default they had dropped scikit-learn's.
        vocabulary = {word.lower() for word in entries["words"]}
        tokenizer = tokenizer.with_stop_words(set(stop_list("scikit-learn")) - vocabulary)

    upgraded = dict(entries)
    upgraded.setdefault("seeds", ())
    upgraded.setdefault("edits", ())
    upgraded.setdefault("named", _seeded_count(upgraded))
    upgraded["tokenizer"] = tokenizer.to_json()
    upgraded["provenance"] = _inferred_provenance(upgraded)
    return upgraded


def _inferred_provenance(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of a `Provenance`, as far as an earlier format reveals them.

    The file shows whether some entities taught the model or were replaced, but not which ones. In
    either case, all of the entities count.
    """
    entities = entries["entities"]
    has_taught_facet = entries["named"] > _seeded_count(entries)
    has_replaced_entity = any(re.match(r"[\d,]+ replaced", edit) for edit in entries["edits"])
    return {
        "read_with": dict(zip(_NAMING_KEYWORDS, entries.get("naming", ()), strict=False)),
        "columns": _source_columns(entries),
        "excluded": _excluded_words(entries),
        "teachers": name_marks(entities).tolist() if has_taught_facet else [],
        "changed": entities if has_replaced_entity else [],
    }


def _seeded_count(entries: Mapping[str, Any]) -> int:
    return len([words for words in entries["seeds"] if words])


def _source_columns(entries: Mapping[str, Any]) -> list[str]:
    """Returns the column that taught or gave each facet, which was its first name, or else ""."""
    facet_names = entries["facet_names"]
    given_count = len([key for key in entries if re.fullmatch(r"given\d+\.table", key)])
    # The facets are in the order seeded, taught, discovered, given.
    taught_facets = range(_seeded_count(entries), entries["named"])
    given_facets = range(len(facet_names) - given_count, len(facet_names))
    columns = []
    for facet, name in enumerate(facet_names):
        if facet in taught_facets or facet in given_facets:
            columns.append(_name_before_renaming(name, entries["edits"]))
        else:
            columns.append("")
    return columns


def _name_before_renaming(name: str, edits: Sequence[str]) -> str:
    """Follows a facet's name back through edits such as "'old' renamed 'new'"."""
    for edit in reversed(edits):
        ending = f" renamed {name!r}"
        if edit.startswith(("'", '"')) and edit.endswith(ending):
            name = ast.literal_eval(edit.removesuffix(ending))
    return name


def _excluded_words(entries: Mapping[str, Any]) -> list[list[str]]:
    """Returns each learned facet's excluded words: in format 3, those with a probability of 0."""
    is_default_of_format_3 = entries.get("anchors") is not None
    has_words = len(entries["words"]) > 1  # A model of vectors alone has one placeholder word.
    if not (is_default_of_format_3 and has_words):
        return []
    learned_count = len(entries["anchors"])
    excluded = []
    for probabilities in entries["gate"][:learned_count]:
        excluded.append([entries["words"][column] for column in np.flatnonzero(probabilities == 0)])
    return excluded


def inferred_anchors(
    expert_words: np.ndarray | None, word_vectors: np.ndarray, gate: np.ndarray
) -> np.ndarray:
    """Returns anchors [K, V, d + 1] for a warm start from format 1 or 2, which stored none.

    The finished word vectors stand in for the anchors, and their relative lengths for the words'
    nearness, which is the last of the d + 1 numbers.

    Args:
        expert_words: [K, V, d]: the experts' word vectors. Format 1 has none.
        word_vectors: [V, K·d]: the model's word vectors, for format 1.
        gate: [K, V]: the model's gate, for format 1.
    """
    if expert_words is None:
        by_facet = np.stack(np.split(word_vectors, len(gate), axis=1))
        expert_words = by_facet * gate[..., None]
    lengths = np.linalg.norm(expert_words, axis=-1, keepdims=True)
    longest = lengths.max(axis=1, keepdims=True)
    # A named facet's anchors are about twice as long as its words are near.
    return np.dstack([2 * expert_words, lengths]) / (longest + 1e-30)


# Options that are now fixed
#
# Models and workdirs may record these former fields of `Options`. Each is now a constant beside its
# use, named as here but in capitals, and has the value given here. No query reads any of them, so a
# stored model gives the same answers whatever values trained it.
REMOVED_OPTIONS: dict[str, float] = {
    "weight_floor": 0.2,
    "noise_level": 2.0,
    "inertia": 0.9,
    "reach": 400,
    "value_sharpness": 10.0,
    "facet_sharpness": 20.0,
    "inferred_trust": 0.7,
    "count_weight": 0.6,
    "anchor_weight": 2.0,
    "taught_ridge": 0.25,
    "taught_vector_weight": 1.5,
    "candidates": 3000,
    "family_size": 150,
    "smallest_family": 6,
    "family_growth": 1.3,
    "evenness_power": 2.0,
    "discovery_cost": 0.2,
    "prior_cells": 30.0,
    "context_ridge": 1.0,
    "tolerance": 0.05,
    "named_residual": 0.25,
    "evening": 0.3,
    "least_claim": 0.125,
}
# The options of rules that discovery no longer has. No value of theirs gives today's search.
REMOVED_RULES = ("complete", "topic_weight", "topic_yield", "discovered_seeds")
# The same as `REMOVED_OPTIONS`, for `PaperOptions`.
REMOVED_PAPER_OPTIONS: dict[str, float] = {"tolerance": 0.05, "evening": 1.0}
