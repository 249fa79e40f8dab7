"""The errors that a user can fix, and the checks that raise them.

The commands print an `InputError` without a traceback.
"""

import math
from collections.abc import Collection
from typing import Any


class InputError(ValueError):
    """Data, a file or a setting can't be used. The message names the cause and the remedy."""


class UnknownNameError(InputError, KeyError):
    """A query named a word, entity or facet that the model doesn't have."""

    def __str__(self) -> str:
        # KeyError would wrap the message in quotes.
        return str(self.args[0])


class DivergenceError(InputError):
    """Training reached a loss or a parameter that is not finite."""


def require(condition: object, message: str) -> None:
    """Raises an InputError with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def require_choice(setting: str, value: object, choices: Collection[str]) -> None:
    """Raises an InputError unless the `value` of the named setting is one of `choices`."""
    require(value in choices, f"{setting} must be one of {', '.join(choices)}, not {value!r}.")


def require_at_least(minimum: float, /, **settings: float) -> None:
    """Raises an InputError unless every setting is finite and at least `minimum`."""
    for setting, value in settings.items():
        require(
            minimum <= value < math.inf,
            f"{setting} must be a finite number, {minimum} or more, not {value}.",
        )


def require_positive(**settings: float) -> None:
    """Raises an InputError unless every setting is finite and above 0."""
    for setting, value in settings.items():
        require(0 < value < math.inf, f"{setting} must be a finite number above 0, not {value}.")


def require_defaults(options: object, names: Collection[str], reason: str) -> None:
    """Raises an InputError if a user changed a field that would have no effect.

    Args:
        options: An instance of a dataclass.
        names: The fields that must have their default values.
        reason: The end of the sentence "This field has no effect", such as "with split=False".
    """
    for name in names:
        default = getattr(type(options), name)
        require(getattr(options, name) == default, f"{name} has no effect {reason}. Leave it out.")


def require_optimizer(optimizer: Any) -> None:
    """Raises an InputError unless a user's value is an optax optimiser that training can use.

    Training passes only the gradients, the state and the parameters to `update`. So an optimiser
    that also needs the loss, such as `optax.lbfgs`, is refused.
    """
    require(
        hasattr(optimizer, "update"),
        f"optimizer must be one of optax's, such as optax.adam(0.01), not {optimizer!r}.",
    )
    import jax  # It is slow to import, and code that only reads files needs this module too.

    def trial_update(params: jax.Array) -> object:
        gradients = params
        return optimizer.update(gradients, optimizer.init(params), params)

    try:
        jax.eval_shape(trial_update, jax.ShapeDtypeStruct((2, 2), "float32"))
    except Exception as error:
        # Any other error is ignored, since its cause may be that these are not the real parameters.
        needs_more_arguments = isinstance(error, TypeError) and "required keyword" in str(error)
        require(
            not needs_more_arguments,
            "This optimizer needs the loss itself, as optax.lbfgs does, and training gives it only "
            "the gradients of batches. Choose another, such as optax.adam(0.01).",
        )
