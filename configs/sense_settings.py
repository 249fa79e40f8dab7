"""Between a config's sections and `mixtures.Options`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from configs import common
from configs.tracking import tracked
from mixtures import Options

_MODEL = ("components", "split", "dim", "covariance", "energy", "separate_contexts")
_FINISH = (
    *("context_share", "whitening", "substitutes", "word_forms"),
    *("min_uses", "sense_likeness", "examples", "breadth"),
)


def config_for(options: Options) -> ConfigDict:
    """A gmkl config that trains on text8 with `options`."""
    return tracked(_sections(options), defaults=_sections(Options()))


def _sections(options: Options) -> ConfigDict:
    config, settings = common.corpus_config("text8"), dataclasses.asdict(options)
    config.model = {name: settings.pop(name) for name in _MODEL}
    config.finish = {name: settings.pop(name) for name in _FINISH}
    config.train = settings
    config.evaluation = {
        "files": (),
        "senses": (),
        "pseudo_words": False,
        "unknown": "drop",
        "words": (),
    }
    config.start = ""
    return config


def keys_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of `Options`, under the keys that they have in a config."""
    section = dict.fromkeys(_MODEL, "model") | dict.fromkeys(_FINISH, "finish")
    return {f"{section.get(name, 'train')}.{name}": value for name, value in settings.items()}


def options_of(config: ConfigDict) -> Options:
    return Options(**config.model, **config.train, **config.finish)
