"""What earlier releases recorded of a run, in today's terms."""

import copy
from typing import Any


def migrated(record: dict[str, Any], version: int) -> dict[str, Any]:
    """A record of format `version`, with the settings that say today what it did then."""
    if version > 1:
        return record
    record = copy.deepcopy(record)
    config, data = record["config"], record["config"]["data"]
    if "gate" in config or "finish" in config:  # The first release had neither setting.
        data.setdefault("tokenizer", "words_v1")
        data.setdefault("strip_markup", False)
    if "gate" in config:
        _migrate_facets(config)
    elif "finish" in config:
        _migrate_senses(config)
    return record


def _migrate_facets(config: dict[str, Any]) -> None:
    if config["data"]["stop_words"] == ["english"]:
        config["data"]["stop_words"] = ["scikit-learn"]
    config["model"].setdefault("anchored", False)


def _migrate_senses(config: dict[str, Any]) -> None:
    config["model"].setdefault("split", False)
    config["train"]["max_repeats"] = 0
