"""The failures that a user can mend. Commands print them without a traceback."""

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
    if not condition:
        raise InputError(message)


def require_choice(setting: str, value: object, choices: Collection[str]) -> None:
    require(value in choices, f"{setting} must be one of {', '.join(choices)}, not {value!r}.")


def require_at_least(minimum: float, /, **settings: float) -> None:
    for setting, value in settings.items():
        require(
            minimum <= value < float("inf"),
            f"{setting} must be a finite number, {minimum} or more, not {value}.",
        )


def require_positive(**settings: float) -> None:
    for setting, value in settings.items():
        require(
            0 < value < float("inf"), f"{setting} must be a finite number above 0, not {value}."
        )


def require_defaults(options: object, names: Collection[str], reason: str) -> None:
    """Refuses fields of a dataclass that were changed, though they would have no effect."""
    for name in names:
        is_default = getattr(options, name) == getattr(type(options), name)
        require(is_default, f"{name} has no effect {reason}. Leave it out.")


def require_optimizer(optimizer: Any) -> None:
    """Training gives an optimiser the gradients and the parameters, and nothing else."""
    require(
        hasattr(optimizer, "update"),
        f"optimizer must be one of optax's, such as optax.adam(0.01), not {optimizer!r}.",
    )
    import jax

    def update(params: Any) -> Any:
        return optimizer.update(params, optimizer.init(params), params)

    try:
        jax.eval_shape(update, jax.ShapeDtypeStruct((2, 2), "float32"))
    except Exception as error:  # Any other fault may be that these are not the real parameters.
        require(
            not (isinstance(error, TypeError) and "required keyword" in str(error)),
            "This optimizer needs the loss itself, as optax.lbfgs does, and training gives it only "
            "the gradients of batches. Choose another, such as optax.adam(0.01).",
        )
