"""Converts between `facets.Options` and the config of `experiments.moe`.

`config_for` builds a config from options, and `options_of` reads the options back. A config keeps
them in three sections: `model` has those in `_MODEL_OPTIONS` and `_WORD_OPTIONS`, `gate` has those
in `_GATE_OPTIONS`, and `train` has all the others. A command line can't override None, so a config
has "" for an option that is None.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from configs import common
from configs.common.tracking import tracked
from embedcore.errors import require
from facets.options import AnyOptions, Options, PaperOptions

_MODEL_OPTIONS = ("experts", "total_dim", "denoise", "normalize")
_WORD_OPTIONS = ("seeds", "exclude")  # A config has these as text. See `parse_seeds`.
# For each option of the gate, its key within the section `gate`.
_GATE_OPTIONS = {
    "gate_hidden": "hidden",
    "gate_epochs": "epochs",
    "gate_learning_rate": "learning_rate",
    "gate": "module",
}
_FUNCTION_OPTIONS = ("gate", "e_step", "cell_loss", "optimizer")  # Only a config file can set them.

# The baselines for the paper's two largest data sets, and the slower ones that the others add.
LINEAR_METHODS = ("MoEGloVe", "MoEGloVe notebook", "GloVe", "GloVe Adagrad", "LSA", "LSA blocks")
_QUADRATIC_METHODS = ("MDS", "IncAggGloVe", "IncHDBGloVe", "IncAggMDS", "IncHDBMDS")


def config_for(options: AnyOptions, default_data: str = "wikispeedia") -> ConfigDict:
    """Returns a config that trains with `options`, and scores the model beside LSA."""
    default_options = type(options)()
    return tracked(
        _sections(options, default_data), defaults=_sections(default_options, default_data)
    )


def study_config(
    data_set: str, baselines: Iterable[str] = (*LINEAR_METHODS, *_QUADRATIC_METHODS)
) -> ConfigDict:
    """Returns the paper's whole study of one data set, with our default method as the model."""
    config = config_for(Options(), data_set)
    config.data.name = data_set
    config.evaluation.update(
        baselines=tuple(baselines),
        repeats=3,
        min_members=60,
        max_classes=0,
        paper_experts=(4, 5, 10),
    )
    return config


def _sections(options: AnyOptions, default_data: str) -> ConfigDict:
    """Returns every setting of a run with `options`, as a plain config."""
    config = common.entity_config(default_data)
    # These suit any size: a small data set keeps its rarer words, and a large one does not.
    config.data.update(min_count=2, max_words=20_000, stop_words=("english",), language="")
    config.model = {"given": ()}
    config.gate = {"vectors": "", "drop_uncovered": False}
    config.train = {}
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
    if isinstance(options, Options):  # The paper's method takes none of these.
        config.model.update(taught=(), taught_rows=0)
        config.data.vectors = ""
        config.start = ""
    for key, value in keys_of(vars(options)).items():
        section, name = key.split(".")
        config[section][name] = value
    return config


def keys_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns fields of the options as a config has them, under dotted keys like "gate.hidden"."""
    values = {}
    for name, value in settings.items():
        if value is None:
            value = ""
        if name in _MODEL_OPTIONS:
            values[f"model.{name}"] = value
        elif name in _WORD_OPTIONS:
            values[f"model.{name}"] = seeds_setting(value)
        elif name in _GATE_OPTIONS:
            values[f"gate.{_GATE_OPTIONS[name]}"] = value
        else:
            values[f"train.{name}"] = value
    return values


def options_of(config: ConfigDict) -> AnyOptions:
    """Returns the options that a config describes. Those with a solver are the paper's."""
    model: dict[str, Any] = {}
    for name, value in config.model.items():
        if name in _MODEL_OPTIONS:
            model[name] = value
        elif name in _WORD_OPTIONS:
            model[name] = parse_seeds(value, setting=name)
    gate = {name: _option_value(name, config.gate[key]) for name, key in _GATE_OPTIONS.items()}
    # Every key of `train` is passed on, so that an unknown one is an error and is not ignored.
    train = {name: _option_value(name, value) for name, value in config.train.items()}
    if "solver" in train:
        return PaperOptions(**model, **gate, **train)
    return Options(**model, **gate, **train)


def _option_value(name: str, value: Any) -> Any:
    """Returns a config's value as the options take it: None for a function that is not set."""
    if name in _FUNCTION_OPTIONS and not value:
        return None
    return value


# Seeds as text, such as 'place: japan "new zealand", topic: oil'. The command line splits that at
# its commas, so a config holds a tuple of such parts.


def parse_seeds(parts: Iterable[object], setting: str = "seeds") -> dict[str, list[str]]:
    """Returns each facet's words. A facet's name ends in a colon, and its words follow.

    `setting` names the config's key in the error message.
    """
    text = ",".join(_with_quotes_restored(str(part)) for part in parts)
    # Splitting at the names gives any text before the first name, and then name, words, name, ...
    pieces = re.split(r"([^,;:]+):", text)
    text_before_names = pieces[0].strip()
    names = [name.strip() for name in pieces[1::2]]
    word_lists = [_split_seeds(words) for words in pieces[2::2]]
    require(
        not text_before_names and all(word_lists) and len(set(names)) == len(names),
        f"model.{setting} gives each facet a name of its own and some words, as in "
        f"'place: japan brazil, topic: oil wheat', not {text!r}.",
    )
    return dict(zip(names, word_lists, strict=True))


def _with_quotes_restored(part: str) -> str:
    """Puts back a quote that the command line dropped from either end of a part."""
    first_quote_is_closing = re.match(r'[^"]*[^"\s:;]"(\s|$)', part)
    if first_quote_is_closing:
        part = '"' + part
    if part.count('"') % 2 == 1:
        part += '"'
    return part


def _split_seeds(text: str) -> list[str]:
    """Splits a facet's seeds at spaces, commas and semicolons. A quoted phrase is one seed."""
    return [seed.strip('"') for seed in re.findall(r'"[^"]+"|[^\s,;"]+', text)]


def seeds_setting(seeds: Mapping[str, str | Iterable[object]]) -> tuple[str, ...]:
    """Returns each facet's seeds as the text that `model.seeds` holds. `parse_seeds` reads it."""
    parts = []
    for facet, words in seeds.items():
        text = words if isinstance(words, str) else " ".join(_seed_text(word) for word in words)
        parts.append(f"{facet}: {text}")
    return tuple(parts)


def _seed_text(seed: object) -> str:
    """Returns a seed without the punctuation that separates seeds, and in quotes if a phrase."""
    words = re.findall(r'[^\s,;:"]+', str(seed))
    phrase = " ".join(words)
    return f'"{phrase}"' if len(words) > 1 else phrase
