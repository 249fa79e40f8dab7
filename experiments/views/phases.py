"""A run's history in the units that its settings use: epochs, and rounds of EM."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Phase(NamedTuple):
    """A stretch of training with one loss. Different phases' losses are not comparable."""

    title: str
    unit: str
    times: list[float]  # In that unit, from the start of the phase.
    losses: list[float]
    logs: Sequence[Mapping[str, list[float]]] = ()  # For each time, as in a Progress.


def phases(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> list[Phase]:
    """`history` is from a workdir's metrics.json, and `config` is its config.json."""
    train = config.get("train", {})

    def phase(title: str, unit: str, after: int, until: float, steps_a_unit: float) -> Phase:
        steps = [s for s in history if after < s["done"] <= until and s["loss"] is not None]
        times = [(step["done"] - after) / steps_a_unit for step in steps]
        losses, logs = [step["loss"] for step in steps], [step.get("log", {}) for step in steps]
        return Phase(title, unit, times, losses, logs)

    end = max((step["total"] for step in history), default=1)
    if "start_epochs" in train:
        start = train["start_epochs"]
        found = [
            phase("One space for all words", "epoch", 0, start, 1),
            phase("Dividing it into facets", "round", start, end, train.get("expert_epochs", 1)),
        ]
    elif "epochs" in train:
        found = [phase("Learning the words", "epoch", 0, end, end / train["epochs"])]
    else:
        found = [phase("Training", "step", 0, end, 1)]
    return [each for each in found if each.times]
