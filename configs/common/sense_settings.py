"""Converts between `mixtures.Options` and a config for `experiments.gmkl`.

A config holds the options in three sections. `model` has the model's shape and its energy. `finish`
has the options that apply after training, so changing one does not retrain. `train` has the rest.
"""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from configs import common
from configs.common.tracking import tracked
from mixtures.options import OF_SPLIT, Options

_MODEL_OPTIONS = ("components", "split", "dim", "covariance", "energy", "separate_contexts")
_FINISH_OPTIONS = ("whitening", "word_forms", "breadth", *OF_SPLIT)


def config_for(options: Options) -> ConfigDict:
    """Returns a config that trains on text8 with `options`."""
    return tracked(_sections(options), defaults=_sections(Options()))


def options_of(config: ConfigDict) -> Options:
    """Gathers the Options from a config's three sections."""
    # `finish` also holds the encoder and its words, which are arguments of `fit` and not options.
    finish = {name: config.finish[name] for name in _FINISH_OPTIONS}
    return Options(**config.model, **config.train, **finish)


def keys_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Renames fields of `Options` to their keys in a config, as "dim" to "model.dim"."""
    return {f"{_section_of(name)}.{name}": value for name, value in settings.items()}


def _sections(options: Options) -> ConfigDict:
    """Builds the whole config, without tracking which of its settings the user chose."""
    config = common.corpus_config("text8")
    config.model = {}
    config.train = {}
    config.finish = {"encoder": "", "words": ""}
    for name, value in vars(options).items():
        config[_section_of(name)][name] = value
    config.evaluation = {
        "baselines": (),
        "files": (),
        "senses": (),
        "pseudo_words": False,
        "unknown": "drop",
        "words": (),
    }
    config.start = ""
    return config


def _section_of(option: str) -> str:
    if option in _MODEL_OPTIONS:
        return "model"
    if option in _FINISH_OPTIONS:
        return "finish"
    return "train"
