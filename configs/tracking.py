"""A config that knows which of its settings the user chose."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from embedcore import functions


class Config(ConfigDict):
    """`unset` holds the keys that still have their defaults, which a resumed run may replace.

    Unlike a plain ConfigDict, it accepts a function or an optimiser in place of a name.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.__dict__["unset"] = set()
        super().__init__(*arguments, **keywords)

    def __setitem__(self, key: str, value: Any) -> None:
        is_function = any(
            callable(each) or hasattr(each, "init") for each in (value, self.get(key))
        )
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
        # Only the user's config can supply a function.
        if name in getattr(section, "unset", ()) and not str(value).startswith(functions.PREFIX):
            value = tuple(value) if isinstance(value, list) else value
            changed += [f"{key}={value}"] * (value != section[name])
            section[name] = value
    return changed
