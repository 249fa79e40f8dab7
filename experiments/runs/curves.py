"""Training curves for TensorBoard."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

Step = Mapping[str, Any]  # An entry of a run's history.


@contextlib.contextmanager
def curves(folder: Path | None, so_far: Sequence[Step], unit: str) -> Iterator[Callable]:
    """Writes the steps `so_far` to `folder`, and yields a function that adds one more."""
    if folder is None:
        yield lambda step: None
        return
    from tensorboardX import SummaryWriter

    # purge_step hides what earlier launches wrote, some of which a kill has undone.
    with SummaryWriter(str(folder), purge_step=0, flush_secs=10) as writer:

        def add(step: Step) -> None:
            speed = step["work"] / max(step["seconds"], 1e-3)
            writer.add_scalar("loss", step["loss"], step["done"])
            writer.add_scalar(f"{unit}_per_second", speed, step["done"])
            for name, values in step.get("log", {}).items():
                if name != "loss" and values:
                    writer.add_scalar(name.replace(" ", "_"), values[-1], step["done"])

        for step in so_far:
            add(step)
        yield add
