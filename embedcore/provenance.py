"""What a model knew when it was trained. It is stored with the model, and `start=` inherits it."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Self

from embedcore import fingerprints
from embedcore.errors import require


@dataclasses.dataclass(frozen=True)
class Provenance:
    """All of it is plain JSON. Settings are kept by name, so a new one needs no code here."""

    # How the data was read, as keywords of the readers. The model's tokeniser has the rest.
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    # The fields of its Options. A function of the user's is there as `functions.describe` has it.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    edited_equations: str = ""  # As `equations.edits` gave them when it was trained.
    run: str = ""  # A digest of the run that trained it, if a command did.

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**_with_tuples(stored))

    def require_functions_in(self, options: object) -> None:
        """A function can't be stored, so training on without it would change the objective."""
        for name, recorded in self.settings.items():
            given = getattr(options, name, None)
            require(
                not fingerprints.is_description(recorded) or fingerprints.is_function(given),
                f"start was trained with your own {name}, {recorded}, which a model can't store. "
                f"Give {name} again, in the Options or in a config file.",
            )

    @property
    def plain_settings(self) -> dict[str, Any]:
        """Those that can be given to Options as they are."""
        items = self.settings.items()
        return {name: value for name, value in items if not fingerprints.is_description(value)}


def settings_of(options: object, *, without: tuple[str, ...]) -> dict[str, Any]:
    """The fields of an Options, as a Provenance holds them."""
    described = {
        name: fingerprints.describe(value) if fingerprints.is_function(value) else value
        for name, value in vars(options).items()
        if name not in without
    }
    return _with_tuples(json.loads(json.dumps(described, default=lambda number: number.item())))


def _with_tuples(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
