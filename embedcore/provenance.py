"""The record of how a model was trained.

It is stored with the model, and a warm start (`start=`) inherits its settings from it.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Self

from embedcore import fingerprints
from embedcore.errors import require


@dataclasses.dataclass(frozen=True)
class Provenance:
    """How a model's data was read, and the settings and code with which it was trained.

    Every field is plain JSON. Settings are kept by name, so a new option needs no code here.

    Attributes:
        read_with: The keywords with which the readers read the data. The model's tokeniser holds
            the other settings for reading text.
        settings: The fields of the model's Options. A user's function is replaced by the text that
            `fingerprints.describe` gives for it.
        edited_equations: The equations that were edited at the time of training, if any.
        run: A digest of the run that trained the model, if a command trained it.
    """

    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    edited_equations: str = ""
    run: str = ""

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**_lists_to_tuples(stored))

    @property
    def plain_settings(self) -> dict[str, Any]:
        """The settings that can be passed to Options as they are: all but a user's functions."""
        return {
            name: value
            for name, value in self.settings.items()
            if not fingerprints.is_description(value)
        }

    def require_user_functions(self, options: object) -> None:
        """Raises an InputError if `options` lacks a user's function that trained this model.

        A model can't store a function, and a warm start without it would change the objective.
        """
        for name, recorded in self.settings.items():
            if fingerprints.is_description(recorded):
                require(
                    fingerprints.is_function(getattr(options, name, None)),
                    f"start was trained with your own {name}, {recorded}, which a model can't "
                    f"store. Give {name} again, in the Options or in a config file.",
                )


def storable_settings(options: object, *, without: tuple[str, ...]) -> dict[str, Any]:
    """Returns an Options' fields as `Provenance.settings` holds them, except those in `without`."""
    settings = {}
    for name, value in vars(options).items():
        if name in without:
            continue
        settings[name] = fingerprints.describe(value) if fingerprints.is_function(value) else value
    # A round trip through JSON makes the settings equal to those of the model once it is reloaded.
    text = json.dumps(settings, default=lambda numpy_scalar: numpy_scalar.item())
    return _lists_to_tuples(json.loads(text))


def _lists_to_tuples(value: Any) -> Any:
    """Replaces every list in a JSON value by a tuple, since Options holds tuples."""
    if isinstance(value, Mapping):
        return {key: _lists_to_tuples(item) for key, item in value.items()}
    if isinstance(value, list):
        return tuple(_lists_to_tuples(item) for item in value)
    return value
