"""Between a config's sections and `facets.Options`."""

import dataclasses
import re
from collections.abc import Iterable, Mapping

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
    "anchored",
    "denoise",
    "separation",
    "normalize",
)
_GATE = ("hidden", "epochs", "learning_rate")

METHODS = (
    *(
        "MoEGloVe",
        "MoEGloVe notebook",
        "GloVe",
        "MDS",
        "IncAggGloVe",
        "IncHDBGloVe",
        "IncAggMDS",
        "IncHDBMDS",
    ),
    *("GloVe Adagrad", "LSA", "LSA blocks"),
)
# For the paper's two largest sets.
LINEAR_METHODS = ("MoEGloVe", "MoEGloVe notebook", "GloVe", "GloVe Adagrad", "LSA", "LSA blocks")


def config_for(options: Options, default_data: str = "wikispeedia") -> ConfigDict:
    """A moe config that trains with `options`, and scores the model beside LSA."""
    return tracked(_sections(options, default_data), defaults=_sections(Options(), default_data))


def _sections(options: Options, default_data: str) -> ConfigDict:
    config, settings = common.entity_config(default_data), dataclasses.asdict(options)
    # Together these suit any size: a small set keeps its rarer words, and a large one drops them.
    config.data.update(min_count=2, max_words=20_000, stop_words=("english",))
    config.model = {name: settings.pop(name) for name in _MODEL}
    config.model.update(seeds=seeds_setting(settings.pop("seeds")), taught=(), taught_rows=0)
    config.gate = {name: settings.pop(f"gate_{name}") for name in _GATE}
    # A config file may set `gate.module` and `train.e_step` to functions.
    module, e_step = (settings.pop(name) or "" for name in ("gate", "e_step"))
    config.gate.update(module=module, vectors="", drop_uncovered=False)
    config.train = settings | {"e_step": e_step}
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
    model = {name: config.model[name] for name in _MODEL}
    model["seeds"] = parse_seeds(config.model.seeds)
    gate = {f"gate_{name}": config.gate[name] for name in _GATE}
    functions = {"gate": config.gate.module or None, "e_step": config.train.e_step or None}
    return Options(**model, **gate, **config.train.to_dict() | functions)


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


def parse_seeds(parts: Iterable[object]) -> dict[str, list[str]]:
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
        "model.seeds gives each facet a name of its own and some words, as in "
        f"'place: japan brazil, topic: oil wheat', not {text!r}.",
    )
    return dict(zip(names, words, strict=True))
