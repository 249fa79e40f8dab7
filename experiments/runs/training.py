"""The loop around a trainer: a progress bar, timed checkpoints, and stopping without loss."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from tqdm import tqdm

from embedcore.device_arrays import to_host
from embedcore.errors import DivergenceError
from embedcore.fingerprints import edited_functions
from embedcore.progress import Progress
from experiments.runs.console import (
    SECONDS_BETWEEN_LOG_LINES,
    can_redraw,
    require_temporary_room,
    waiting,
)
from experiments.runs.devices import gather
from experiments.runs.workdir import History, Workdir

__all__ = ["Interrupted", "announce_equations", "train_resumably"]

State = TypeVar("State")

_BAR = "Training {percentage:3.0f}%|{bar:20}| {elapsed}, {remaining} left{postfix}"
_SHOWN = ("gate entropy", "distance between components")  # Of a Progress's log.


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the state was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def train_resumably(
    workdir: Workdir,
    state: State,
    train: Callable[[State], Iterable[tuple[State, Progress]]],
    unit: str = "pairs",
    to_keep: Callable[[State], State] = lambda state: state,
) -> tuple[State, History]:
    """Trains from the workdir's last checkpoint, or else from `state`, to the end.

    Returns the last state, and each unit's Progress with the seconds that it took. `to_keep` turns
    a state that `train` yields into one to save or return.
    """
    state, history = workdir.restore(to_host(state)) or (state, [])
    # Before training, rather than at the first checkpoint.
    require_temporary_room(sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state)))
    if history:
        print(f"Resuming {workdir.path} after step {history[-1]['done']:,}.", flush=True)
    units_saved = len(history)
    with (
        _deferred_signals() as signals,
        contextlib.closing(_Bar(unit)) as bar,
        curves(None if jax.process_index() else workdir.curves, history, unit) as add_to_curves,
        contextlib.ExitStack() as until_first_unit,
    ):
        until_first_unit.enter_context(waiting("Compiling, and taking the first steps"))
        saved_at = started = time.monotonic()
        for latest, progress in train(state):
            until_first_unit.close()
            done, total, loss, work, log = progress
            seconds = time.monotonic() - started
            entry = {"done": int(done), "total": int(total), "loss": float(loss), "work": int(work)}
            if history and history[-1]["done"] >= done:  # A migrated run takes some steps again.
                history, units_saved = [each for each in history if each["done"] < done], -1
            history.append({**entry, "seconds": round(seconds, 3), "log": dict(log)})
            add_to_curves(history[-1])
            bar.show(progress, seconds)
            is_due = time.monotonic() - saved_at >= workdir.checkpoint_seconds
            # Clocks differ, and a signal may reach one host only, but all must act together.
            is_due, stop = gather(is_due, max(signals, default=0)).max(axis=0)
            if is_due or stop or done == total:
                if done == total:
                    bar.close()
                with waiting("Saving a checkpoint"):
                    state = to_keep(latest)
                    workdir.save(_finite(state), history, is_final=done == total)
                saved_at, units_saved = time.monotonic(), len(history)
            if stop:
                raise Interrupted(
                    f"Stopped, and saved at step {done:,} of {total:,}. The same command resumes.",
                    int(stop),
                )
            started = time.monotonic()
        if len(history) > units_saved:  # The trainer ended early.
            state = to_keep(latest)
            workdir.save(_finite(state), history, is_final=True)
        if stop := gather(max(signals, default=0)).max():
            raise Interrupted("Stopped after training. The same command goes on.", int(stop))
    return state, history


def announce_equations(
    trained_on: Sequence[str], every: Sequence[str], path: str, why_plain: str = ""
) -> str:
    """Prints and returns what trains: a fast `path`, or the plain equations for that reason."""
    edited = edited_functions(trained_on)
    trained_by = f"the plain equations, since {why_plain}" if why_plain else path
    print(f"Training by {trained_by}." + (f" That is slower than {path}." if why_plain else ""))
    if not all(name in why_plain for name in edited):
        print(f"Edited equations: {', '.join(edited)}.")
    if idle := [name for name in edited_functions(every) if name not in edited]:
        print(f"Edited, but not among this method's own equations: {', '.join(idle)}.")
    return trained_by


def _finite(state: Any) -> Any:
    state = to_host(state)
    for path, leaf in jax.tree_util.tree_leaves_with_path(state):
        if not np.isfinite(leaf).all():
            raise DivergenceError(
                f"Training diverged: state{jax.tree_util.keystr(path)} is not finite, and was not "
                "saved. Lower the learning rate."
            )
    return state


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects the signals that end a run, so that it can save first. A second Ctrl-C is obeyed."""
    received: list[int] = []

    def defer(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    # A closed terminal sends SIGHUP, which nohup asks us to ignore and Windows lacks.
    if is_main and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


class _Bar:
    """Appears after the first unit, whose compilation would spoil the estimate of time left."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._bar: Any = None

    def show(self, progress: Progress, seconds: float) -> None:
        rate = tqdm.format_sizeof(progress.work / max(seconds, 1e-9))
        status = f"loss {progress.loss:.4g}, {rate} {self._unit}/s"
        for name in _SHOWN:
            if progress.log.get(name):
                status += f", {name} {progress.log[name][-1]:.3g}"
        if self._bar is None:
            self._bar = tqdm(
                total=progress.total,
                initial=progress.done,
                postfix=status,
                bar_format=_BAR,
                mininterval=0.2 if can_redraw() else SECONDS_BETWEEN_LOG_LINES,
                maxinterval=SECONDS_BETWEEN_LOG_LINES,
                miniters=1,
            )
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


# MERGED from experiments/runs/curves.py
# Training curves for TensorBoard.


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
