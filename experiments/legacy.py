"""What earlier releases recorded of a run, in today's terms."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from embedcore.languages import is_stop_list_name
from mixtures.options import OF_SPLIT

EQUATIONS, UNEDITED = "the equations' source", "unedited"  # An input of a run, and its usual value.


def migrated(record: dict[str, Any], version: int) -> dict[str, Any]:
    """A record of format `version`, with the settings that say today what it did then."""
    record = copy.deepcopy(record) | {"format_version": version}
    config, data = record["config"], record["config"]["data"]
    if version < 2 and ("gate" in config or "finish" in config):
        data.setdefault("tokenizer", "words_v1")  # The first release had neither setting.
        data.setdefault("strip_markup", False)
        if "gate" in config:
            _migrate_facets(config, record["inputs"])
        else:
            _migrate_senses(config)
    record.setdefault("inputs", {}).setdefault(EQUATIONS, UNEDITED)
    if version < 3:
        evaluation = config.get("evaluation", {})
        if not any("MoEGloVe" in name for name in evaluation.get("baselines", ())):
            evaluation.pop("paper_experts", None)  # It had no effect, and its default has changed.
        if data.get("tokenizer") == "words" and ("gate" in config or "finish" in config):
            data["tokenizer"] = "words_v2"
        if "stop_words" in data:
            data["stop_words"] = list(map(_as_it_was, data["stop_words"]))
    return record


def _as_it_was(stop_list: Any) -> Any:
    """Up to format 2, a language's name stood for a list that had content words too."""
    return f"{stop_list}_v1" if is_stop_list_name(f"{stop_list}_v1".lower()) else stop_list


def _migrate_senses(config: dict[str, Any]) -> None:
    model, train, finish = config["model"], config["train"], config["finish"]
    train["max_repeats"] = 0
    unused = ["sense_likeness", "negatives" if train["loss"] == "max_margin" else "margin"]
    unused += [] if model.setdefault("split", False) else OF_SPLIT
    for name in unused:  # Today's options would refuse them. The first had another meaning.
        (train if name in train else finish).pop(name, None)
    if model["split"]:  # A setting that a run lacks would not count as changed.
        finish |= {"encoder": "", "words": ""}


def _migrate_facets(config: dict[str, Any], inputs: dict[str, str]) -> None:
    model, train = config["model"], config["train"]
    if config["data"]["stop_words"] == ["english"]:
        config["data"]["stop_words"] = ["scikit-learn"]
    is_papers = not (model["shared"] or train["balanced"]) and model["target"] == "log"
    inputs["the algorithm"] = "the paper's" if is_papers else "the default"
    # A setting that a run lacks would not count as changed.
    config["data"] |= {"language": "", "vectors": ""}
    config["model"] = {"given": [], "exclude": [], "taught": [], **model}
    config["start"] = ""


def migrated_arrays(
    stored: Mapping[str, np.ndarray], fresh: Mapping[str, np.ndarray], record: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """The parameters in a checkpoint of format 1 that today's state has, and `fresh` for the rest.

    The default facets keep their starting fit, and take today's rounds from there.
    """
    arrays = {
        name: stored[name].reshape(own.shape)
        if name in stored and stored[name].squeeze().shape == own.squeeze().shape
        else own
        for name, own in fresh.items()
    }
    if start_epochs := record["config"]["train"].get("start_epochs"):
        is_default = "experts.word_vectors" not in fresh
        if is_default:
            arrays |= {name: fresh[name] for name in fresh if name.startswith("gate")}
        if is_default or arrays["epoch"] == start_epochs:  # Its last epoch now begins the rounds.
            arrays["epoch"] = np.minimum(arrays["epoch"], start_epochs - 1)
    return arrays
