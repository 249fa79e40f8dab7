"""Nested settings under the dotted keys that their flags have."""

from collections.abc import Mapping
from typing import Any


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
