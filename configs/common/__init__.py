"""The settings that every experiment has. docs/data.md and docs/runs.md explain them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from embedcore.cells import LABEL_SEPARATORS
from embedcore.corpus import PHRASE_THRESHOLD
from embedcore.tokenizer import Tokenizer

__all__ = ["corpus_config", "entity_config"]


def _base_config(default_data: str, **data: object) -> ConfigDict:
    return ConfigDict(
        {
            "seed": 0,
            "evaluate": True,
            "overwrite": False,
            "checkpoint_seconds": 60.0,
            "tensorboard": False,
            "report_text": True,
            "data": {
                "default": default_data,  # Unlike a name, this may give way to `sample`.
                "name": "",
                "path": "",
                "encoding": "utf-8",
                "min_count": 5,
                "text_columns": ("text",),
                "tokenizer": "words",
                "strip_markup": True,
                **data,
            },
        }
    )


def corpus_config(default_data: str) -> ConfigDict:
    """The start of a config that trains on running text."""
    return _base_config(
        default_data,
        document="line",
        pairs_encoding="",
        phrases=False,
        phrase_threshold=PHRASE_THRESHOLD,
    )


def entity_config(default_data: str) -> ConfigDict:
    """The start of a config that trains on descriptions of entities."""
    return _base_config(
        default_data,
        name_column="name",
        label_columns=(),
        label_separators=LABEL_SEPARATORS,
        labels="",
        labels_encoding="",
        vectors_encoding="",
        coordinate_columns=(),
        first_words=0,
        longest_articles=100_000,
    )


def read_with(data: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """The settings of `data` that a model records, and that a run with `start` takes from it.

    They are all but those that name this run's own files and labels, or that the tokeniser holds.
    """
    of_files = ("default", "name", "path", "vectors", "vectors_encoding", "pairs_encoding")
    of_labels = ("labels", "labels_encoding", "label_columns", "coordinate_columns")
    of_tokenizer = ("tokenizer", *(field.name for field in dataclasses.fields(Tokenizer)))
    return {key: data[key] for key in data if key not in (*of_files, *of_labels, *of_tokenizer)}


SHARED_KEYS = ("seed", "evaluate", "overwrite", "checkpoint_seconds", "data.path", "data.name")
