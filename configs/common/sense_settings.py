"""Between a config's sections and `mixtures.Options`."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from configs import common
from configs.common.tracking import tracked
from mixtures.options import OF_BREADTH, OF_SPLIT, Options

_MODEL = ("components", "split", "dim", "covariance", "energy", "separate_contexts")
_FINISH = ("whitening", "word_forms", *OF_SPLIT, "breadth", *OF_BREADTH)


def config_for(options: Options) -> ConfigDict:
    """A gmkl config that trains on text8 with `options`."""
    return tracked(_sections(options), defaults=_sections(Options()))


def _sections(options: Options) -> ConfigDict:
    config, settings = common.corpus_config("text8"), dict(vars(options))
    config.model = {name: settings.pop(name) for name in _MODEL}
    config.finish = {name: settings.pop(name) for name in _FINISH}
    config.finish.update(encoder="", words="")
    config.train = settings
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


def keys_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of `Options`, under the keys that they have in a config."""
    section = dict.fromkeys(_MODEL, "model") | dict.fromkeys(_FINISH, "finish")
    return {f"{section.get(name, 'train')}.{name}": value for name, value in settings.items()}


def options_of(config: ConfigDict) -> Options:
    finish = {name: config.finish[name] for name in _FINISH}
    return Options(**config.model, **config.train, **finish)
