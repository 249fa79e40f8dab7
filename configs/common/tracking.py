"""A config that knows which of its settings the user chose."""

import contextlib
import re
import textwrap
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from embedcore import fingerprints

_VERSIONED = ("data.tokenizer", "data.stop_words")  # Their names have stood for other rules.


class Config(ConfigDict):
    """`unset` holds the keys that still have their defaults, which a resumed run may replace.

    Unlike a plain ConfigDict, it accepts a function or an optimiser in place of a name.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.__dict__["unset"] = set()
        super().__init__(*arguments, **keywords)

    def __setitem__(self, key: str, value: Any) -> None:
        is_function = fingerprints.is_function(value) or fingerprints.is_function(self.get(key))
        with self.ignore_type() if is_function else contextlib.nullcontext():
            super().__setitem__(key, value)
        self.unset.discard(key)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.unset.update(state["unset"])


def tracked(config: ConfigDict, defaults: ConfigDict) -> Config:
    """A copy of `config`, in which only the settings that differ from `defaults` count as set."""
    result = Config()
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            result[key] = tracked(value, defaults[key])
        else:
            result[key] = value
            if type(value) is type(defaults[key]) and value == defaults[key]:
                result.unset.add(key)
    return result


def fill_unset(config: ConfigDict, values: Mapping[str, Any]) -> list[str]:
    """Gives `values`, by their dotted keys, to the settings that are unset. Lists the changes."""
    changed = []
    for key, value in values.items():
        *path, name = key.split(".")
        section = config.get(path[0]) if path else config
        if section is None or name not in section:
            continue
        value = tuple(value) if isinstance(value, list) else value
        is_unset = name in getattr(section, "unset", ())
        # Only the user's config can supply a function.
        takes_it = is_unset and fingerprints.DESCRIPTION_PREFIX not in str(value)
        if takes_it or (key in _VERSIONED and _is_older_form(value, section[name])):
            if value != section[name]:
                changed.append(f"{key}={textwrap.shorten(str(value), 60, placeholder=' ...')}")
            section[name] = value
    return changed


def _is_older_form(recorded: Any, given: Any) -> bool:
    """As "words_v2" is of "words". Given again, a name means what it meant to that run or model."""
    if isinstance(recorded, tuple) and isinstance(given, tuple) and len(recorded) == len(given):
        pairs = [pair for pair in zip(recorded, given, strict=True) if pair[0] != pair[1]]
        return bool(pairs) and all(_is_older_form(*pair) for pair in pairs)
    are_names = isinstance(recorded, str) and isinstance(given, str)
    return are_names and bool(re.fullmatch(rf"{re.escape(given)}_v\d+", recorded))


# MERGED from experiments/runs/flat.py
# Nested settings under the dotted keys that their flags have.


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def by_setting(config: Mapping[str, Any]) -> dict[str, Any]:
    """Like `flatten`, but a setting that is a dict, as `energy_params` may be, stays whole."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_section = isinstance(value, Mapping)
        flat |= (
            {f"{key}.{name}": own for name, own in value.items()} if is_section else {key: value}
        )
    return flat
