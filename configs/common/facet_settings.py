"""Between a config's sections and `facets.Options`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from configs import common
from configs.common.tracking import tracked
from embedcore.errors import require
from facets.options import AnyOptions, Options, PaperOptions

_MODEL = ("experts", "total_dim", "denoise", "normalize")
_WORDS = ("seeds", "exclude")
_FUNCTIONS = ("e_step", "cell_loss", "optimizer")  # Only a config file can set them.
_GATE = ("hidden", "epochs", "learning_rate")

# The baselines for the paper's two largest sets, and those that the smaller ones add.
LINEAR_METHODS = ("MoEGloVe", "MoEGloVe notebook", "GloVe", "GloVe Adagrad", "LSA", "LSA blocks")
_QUADRATIC_METHODS = ("MDS", "IncAggGloVe", "IncHDBGloVe", "IncAggMDS", "IncHDBMDS")


def config_for(options: AnyOptions, default_data: str = "wikispeedia") -> ConfigDict:
    """A moe config that trains with `options`, and scores the model beside LSA."""
    defaults = _sections(type(options)(), default_data)
    return tracked(_sections(options, default_data), defaults)


def _sections(options: AnyOptions, default_data: str) -> ConfigDict:
    config, settings = common.entity_config(default_data), dict(vars(options))
    # Together these suit any size: a small set keeps its rarer words, and a large one drops them.
    config.data.update(min_count=2, max_words=20_000, stop_words=("english",), language="")
    config.model = {name: settings.pop(name) for name in _MODEL if name in settings}
    config.model.given = ()
    if isinstance(options, Options):
        config.model.update({name: seeds_setting(settings.pop(name)) for name in _WORDS})
        config.model.update(taught=(), taught_rows=0)
        config.start, config.data.vectors = "", ""
    config.gate = {name: settings.pop(f"gate_{name}") for name in _GATE}
    config.gate.update(module=settings.pop("gate") or "", vectors="", drop_uncovered=False)
    config.train = {name: "" if value is None else value for name, value in settings.items()}
    config.evaluation = {
        "baselines": ("LSA",),
        "classifiers": ("DT1", "DT3", "SVM", "KNN", "Gaussian"),
        "repeats": 1,
        "paper_experts": (),
        "min_members": 10,
        "max_classes": 50,
        "max_train_rows": 10_000,
        "split": "test",
        "entities": (),
    }
    return config


def study_config(
    data_set: str, baselines: Iterable[str] = (*LINEAR_METHODS, *_QUADRATIC_METHODS)
) -> ConfigDict:
    """The paper's whole study of one data set, with our default recipe as the model."""
    config = config_for(Options(), data_set)
    config.data.name = data_set
    config.evaluation.update(baselines=tuple(baselines), repeats=3, min_members=60, max_classes=0)
    config.evaluation.paper_experts = (4, 5, 10)
    return config


def options_of(config: ConfigDict) -> AnyOptions:
    """Only the paper's algorithm has a solver."""
    model = {name: config.model[name] for name in _MODEL if name in config.model}
    model |= {
        name: parse_seeds(config.model[name], name) for name in _WORDS if name in config.model
    }
    gate = {f"gate_{name}": config.gate[name] for name in _GATE}
    train = {name: own or None if name in _FUNCTIONS else own for name, own in config.train.items()}
    kind: Any = PaperOptions if "solver" in train else Options
    return kind(**model, **gate, **train, gate=config.gate.module or None)


def keys_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of `Options`, under the keys that they have in a config."""
    keys = {name: f"model.{name}" for name in _MODEL}
    keys |= {f"gate_{name}": f"gate.{name}" for name in _GATE} | {"gate": "gate.module"}
    return {
        keys.get(name, f"train.{name}"): "" if value is None else value
        for name, value in settings.items()
    }


def seeds_setting(seeds: Mapping[str, str | Iterable[object]]) -> tuple[str, ...]:
    """`seeds` as `model.seeds` spells them."""

    def spelt(seed: object) -> str:
        words = re.findall(r'[^\s,;:"]+', str(seed))
        return " ".join(words).join('""') if len(words) > 1 else "".join(words)

    return tuple(
        f"{name}: {own if isinstance(own, str) else ' '.join(map(spelt, own))}"
        for name, own in seeds.items()
    )


def _requoted(part: str) -> str:
    """The command line drops a quote at either end of a part between commas."""
    if re.match(r'[^"]*[^"\s:;]"(\s|$)', part):
        part = f'"{part}'
    return part + '"' * (part.count('"') % 2)


def parse_seeds(parts: Iterable[object], setting: str = "seeds") -> dict[str, list[str]]:
    """Reads 'place: japan "new zealand", topic: oil'. A name ends in a colon, and seeds follow."""
    text = ",".join(_requoted(str(part)) for part in parts)
    before, *pieces = re.split(r"([^,;:]+):", text)
    names = [name.strip() for name in pieces[::2]]
    words = [
        [seed.strip('"') for seed in re.findall(r'"[^"]+"|[^\s,;"]+', listed)]
        for listed in pieces[1::2]
    ]
    require(
        not before.strip() and all(words) and len(set(names)) == len(names),
        f"model.{setting} gives each facet a name of its own and some words, as in "
        f"'place: japan brazil, topic: oil wheat', not {text!r}.",
    )
    return dict(zip(names, words, strict=True))
