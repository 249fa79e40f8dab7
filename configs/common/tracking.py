"""A config that tracks which of its settings the user chose.

A setting is *unset* while it has its default, and no flag or config file has assigned to it. A run
that resumes, or that starts from a model, fills in its unset settings from the earlier run. A
*dotted key*, such as "train.epochs", names a setting as its flag does.
"""

import contextlib
import textwrap
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from embedcore import fingerprints


class Config(ConfigDict):
    """A ConfigDict whose attribute `unset` holds the names of its unset settings.

    Unlike a plain ConfigDict, it accepts a function or an optimiser in place of a name.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.__dict__["unset"] = set()  # Plain assignment would make it a setting.
        super().__init__(*arguments, **keywords)

    def __setitem__(self, key: str, value: Any) -> None:
        is_function = fingerprints.is_function(value) or fingerprints.is_function(self.get(key))
        with self.ignore_type() if is_function else contextlib.nullcontext():
            super().__setitem__(key, value)
        self.unset.discard(key)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Carries `unset` over to a copy, whose settings ConfigDict assigns one by one."""
        super().__setstate__(state)
        self.unset.update(state["unset"])


def tracked(config: ConfigDict, defaults: ConfigDict) -> Config:
    """Returns a copy of `config`, in which the settings that equal `defaults` count as unset."""
    result = Config()
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            result[key] = tracked(value, defaults[key])
        else:
            result[key] = value
            if type(value) is type(defaults[key]) and value == defaults[key]:
                result.unset.add(key)
    return result


def fill_unset(
    config: ConfigDict, values: Mapping[str, Any], even_if_set: Collection[str] = ()
) -> list[str]:
    """Assigns `values`, by dotted keys, to the unset settings, and to those in `even_if_set`.

    Returns "key=value" for each setting whose value changed.
    """
    changes = []
    for key, stored_value in values.items():
        section_name, _, name = key.rpartition(".")
        section = config.get(section_name) if section_name else config
        if section is None or name not in section:
            continue
        value = tuple(stored_value) if isinstance(stored_value, list) else stored_value
        is_unset = isinstance(section, Config) and name in section.unset
        # A stored function is only a description. The user's config must supply the function.
        describes_function = fingerprints.DESCRIPTION_PREFIX in str(value)
        if (is_unset and not describes_function) or key in even_if_set:
            if value != section[name]:
                changes.append(f"{key}={textwrap.shorten(str(value), 60, placeholder=' ...')}")
            section[name] = value
    return changes


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns nested dicts as one, under dotted keys: {"a": {"b": 1}} becomes {"a.b": 1}."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, prefix=f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def flatten_sections(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flattens only a config's sections, so that a dict such as `energy_params` stays one value."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{name}": setting for name, setting in value.items()})
        else:
            flat[key] = value
    return flat
