"""Between a config's sections and `facets.Options`."""

import dataclasses
import re
from collections.abc import Iterable

from ml_collections import ConfigDict

from configs import common
from configs.tracking import tracked
from embedcore.errors import require
from facets import Options

_MODEL = (
    "experts",
    "total_dim",
    "target",
    "biases",
    "shared",
    "denoise",
    "separation",
    "normalize",
)
_GATE = ("hidden", "epochs", "learning_rate")

METHODS = (
    *("MoEGloVe", "GloVe", "MDS", "IncAggGloVe", "IncHDBGloVe", "IncAggMDS", "IncHDBMDS"),
    *("GloVe Adagrad", "LSA", "LSA blocks"),
)
# For the paper's two largest sets.
LINEAR_METHODS = ("MoEGloVe", "GloVe", "GloVe Adagrad", "LSA", "LSA blocks")

# For each setting added since the first release, the value that behaves as that release did.
BEFORE: dict[str, object] = {**common.BEFORE}


def config_for(options: Options, default_data: str = "wikispeedia") -> ConfigDict:
    """A moe config that trains with `options`, and scores the model beside LSA."""
    return tracked(_sections(options, default_data), defaults=_sections(Options(), default_data))


def _sections(options: Options, default_data: str) -> ConfigDict:
    config, settings = common.entity_config(default_data), dataclasses.asdict(options)
    # Together these suit any size: a small set keeps its rarer words, and a large one drops them.
    config.data.update(min_count=2, max_words=20_000, stop_words=("english",))
    seeds = tuple(f"{name}: {' '.join(words)}" for name, words in settings.pop("seeds").items())
    config.model = {name: settings.pop(name) for name in _MODEL} | {"seeds": seeds}
    config.gate = {name: settings.pop(f"gate_{name}") for name in _GATE}
    config.gate.update(vectors="", drop_uncovered=False)
    config.train = settings
    config.evaluation = {
        "baselines": ("LSA",),
        "classifiers": ("DT1", "DT3", "SVM", "KNN", "Gaussian"),
        "ablation": False,
        "repeats": 1,
        "paper_experts": (4, 5, 10),
        "min_members": 10,
        "max_classes": 50,
        "max_train_rows": 10_000,
        "split": "test",
        "entities": (),
    }
    return config


def study_config(data_set: str, baselines: Iterable[str] = METHODS) -> ConfigDict:
    """The paper's whole study of one data set, with our default recipe as the model."""
    config = config_for(Options(), data_set)
    config.data.name = data_set
    config.evaluation.update(baselines=tuple(baselines), repeats=3, min_members=60, max_classes=0)
    return config


def options_of(config: ConfigDict) -> Options:
    model = config.model.to_dict() | {"seeds": parse_seeds(config.model.seeds)}
    gate = {f"gate_{name}": config.gate[name] for name in _GATE}
    return Options(**model, **gate, **config.train)


def parse_seeds(parts: Iterable[object]) -> dict[str, list[str]]:
    """Reads "place: japan brazil, topic: oil". A name ends in a colon, and its words follow."""
    text = ",".join(map(str, parts))
    before, *pieces = re.split(r"([^,;:]+):", text)
    names = [name.strip() for name in pieces[::2]]
    words = [re.findall(r"[^\s,;]+", listed) for listed in pieces[1::2]]
    require(
        not before.strip() and all(words) and len(set(names)) == len(names),
        "model.seeds gives each facet a name of its own and some words, as in "
        f"'place: japan brazil, topic: oil wheat', not {text!r}.",
    )
    return dict(zip(names, words, strict=True))
