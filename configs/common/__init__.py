"""The settings that every experiment has. docs/data.md and docs/runs.md explain them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from embedcore.cells import LABEL_SEPARATORS
from embedcore.corpus import PHRASE_THRESHOLD
from embedcore.tokenizer import Tokenizer

__all__ = ["corpus_config", "entity_config"]

# The command line reads these settings, so it refuses a config that lacks one.
SHARED_KEYS = ("seed", "evaluate", "overwrite", "checkpoint_seconds", "data.path", "data.name")


def corpus_config(default_data: str) -> ConfigDict:
    """Returns the settings that every config for training on running text begins with."""
    config = _base_config(default_data)
    config.data.update(
        document="line",
        pairs_encoding="",
        phrases=False,
        phrase_threshold=PHRASE_THRESHOLD,
    )
    return config


def entity_config(default_data: str) -> ConfigDict:
    """Returns the settings that every config for training on entities' texts begins with."""
    config = _base_config(default_data)
    config.data.update(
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
    return config


def _base_config(default_data: str) -> ConfigDict:
    """Returns the settings that both commands have."""
    return ConfigDict(
        {
            "seed": 0,
            "evaluate": True,
            "overwrite": False,
            "checkpoint_seconds": 60.0,
            "tensorboard": False,
            "report_text": True,
            "data": {
                # This data set is used if neither a name nor a path is set. Unlike a named one, it
                # is replaced by `sample` if there is no network.
                "default": default_data,
                "name": "",
                "path": "",
                "encoding": "utf-8",
                "min_count": 5,
                "text_columns": ("text",),
                "tokenizer": "words",
                "strip_markup": True,
            },
        }
    )


def reading_settings(data: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """Returns the settings in the section `data` that a model records, and a warm start inherits.

    Those that name this run's own files and labels are left out, as are the tokeniser's.
    """
    file_keys = ("default", "name", "path", "vectors", "vectors_encoding", "pairs_encoding")
    label_keys = ("labels", "labels_encoding", "label_columns", "coordinate_columns")
    tokenizer_keys = ("tokenizer", *(field.name for field in dataclasses.fields(Tokenizer)))
    left_out = {*file_keys, *label_keys, *tokenizer_keys}
    return {key: value for key, value in data.items() if key not in left_out}
