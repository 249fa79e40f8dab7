"""Between a config's sections and `mixtures.Options`."""

import dataclasses

from ml_collections import ConfigDict

from configs import common
from configs.tracking import tracked
from mixtures import Options

_MODEL = ("components", "dim", "covariance", "energy", "separate_contexts")
_FINISH = ("whitening", "word_forms", "breadth")

# For each setting added since the first release, the value that behaves as that release did.
BEFORE: dict[str, object] = {**common.BEFORE}


def config_for(options: Options) -> ConfigDict:
    """A gmkl config that trains on text8 with `options`."""
    return tracked(_sections(options), defaults=_sections(Options()))


def _sections(options: Options) -> ConfigDict:
    config, settings = common.corpus_config("text8"), dataclasses.asdict(options)
    config.model = {name: settings.pop(name) for name in _MODEL}
    config.finish = {name: settings.pop(name) for name in _FINISH}
    config.train = settings
    config.evaluation = {"files": (), "unknown": "drop", "words": ()}
    return config


def options_of(config: ConfigDict) -> Options:
    return Options(**config.model, **config.train, **config.finish)
