"""The loop around a trainer: timed checkpoints, stopping without loss, a progress bar and curves.

A trainer yields its state and a `Progress` after each *step*, which is an epoch for facets and
about a million tokens for senses. A run's *history* has an entry for each step. Begin with
`train_resumably`.
"""

import contextlib
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from tqdm import tqdm

from embedcore.device_arrays import to_host
from embedcore.errors import DivergenceError
from embedcore.fingerprints import edited_functions
from embedcore.progress import STALLED_WARNING, Progress, has_stalled
from experiments.runs.console import (
    SECONDS_BETWEEN_LOG_LINES,
    can_redraw,
    require_temporary_room,
    waiting,
)
from experiments.runs.devices import gather
from experiments.runs.workdir import History, Workdir

__all__ = ["Interrupted", "announce_equations", "train_resumably"]

_State = TypeVar("_State")


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the state was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def train_resumably(
    workdir: Workdir,
    state: _State,
    train: Callable[[_State], Iterable[tuple[_State, Progress]]],
    work_unit: str = "pairs",
    to_saved: Callable[[_State], _State] = lambda state: state,
) -> tuple[_State, History]:
    """Trains to the end, and returns the last state and the history.

    Args:
        workdir: Training resumes from its last checkpoint, and adds more.
        state: The state to begin with, if there is no checkpoint.
        train: Takes a state, and yields after each of the remaining steps.
        work_unit: What `Progress.work` counts, for showing the speed.
        to_saved: Converts a state that `train` yields to one that can be saved or returned.
    """
    history: History = []
    if restored := workdir.restore(like=to_host(state)):
        state, history = restored
    # A checkpoint that would not fit is refused before training, and not a minute into it.
    require_temporary_room(sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state)))
    if history:
        print(f"Resuming {workdir.path} after step {history[-1]['done']:,}.", flush=True)

    with (
        _deferred_signals() as signals,
        contextlib.closing(_Bar(work_unit)) as bar,
        _tensorboard_curves(workdir.tensorboard_folder, history, work_unit) as add_to_curves,
        contextlib.ExitStack() as until_first_step,
    ):
        until_first_step.enter_context(waiting("Compiling, and taking the first steps"))
        last_saved = time.monotonic()
        step_started = last_saved
        for latest_state, progress in train(state):
            until_first_step.close()
            seconds = time.monotonic() - step_started
            _add_to_history(history, progress, seconds)
            add_to_curves(history[-1])
            bar.show(progress, seconds)

            is_final = progress.done == progress.total
            is_due_here = time.monotonic() - last_saved >= workdir.checkpoint_seconds
            # Clocks differ, and a signal may reach one host only, but all must act together.
            is_due, stop_signal = gather(is_due_here, max(signals, default=0)).max(axis=0)
            if is_final:
                bar.close()
            if is_final or is_due or stop_signal:
                with waiting("Saving a checkpoint"):
                    state = to_saved(latest_state)
                    workdir.save_checkpoint(_finite_on_host(state), history, is_final)
                last_saved = time.monotonic()
            if stop_signal:
                raise Interrupted(
                    f"Stopped, and saved at step {progress.done:,} of {progress.total:,}. Run the "
                    "same command to resume.",
                    int(stop_signal),
                )
            step_started = time.monotonic()

        if late_signal := gather(max(signals, default=0)).max():
            raise Interrupted(
                "Stopped after training. Run the same command to resume.", int(late_signal)
            )
    return state, history


def _add_to_history(history: History, progress: Progress, seconds: float) -> None:
    # A run from an earlier release may take some steps again, which replace their entries.
    while history and history[-1]["done"] >= progress.done:
        history.pop()
    history.append(
        {
            "done": int(progress.done),
            "total": int(progress.total),
            "loss": float(progress.loss),
            "work": int(progress.work),
            "seconds": round(seconds, 3),
            "log": dict(progress.log),
        }
    )


def _finite_on_host(state: _State) -> _State:
    """Returns the state as NumPy arrays, or raises a DivergenceError if any is not finite."""
    host_state = to_host(state)
    for path, leaf in jax.tree_util.tree_leaves_with_path(host_state):
        if not np.isfinite(leaf).all():
            raise DivergenceError(
                f"Training diverged: state{jax.tree_util.keystr(path)} is not finite, and was not "
                "saved. Lower the learning rate."
            )
    return host_state


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects the signals that end a run, so that it can save first. A second Ctrl-C is obeyed."""
    received: list[int] = []

    def defer(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    numbers = []
    if threading.current_thread() is threading.main_thread():  # No other may handle signals.
        numbers = [signal.SIGINT, signal.SIGTERM]
        # A closed terminal sends SIGHUP, which nohup asks us to ignore and Windows lacks.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
    previous_handlers = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


# Showing progress

_BAR_FORMAT = "Training {percentage:3.0f}%|{bar:20}| {elapsed}, {remaining} left{postfix}"
_LOGS_ON_BAR = ("gate entropy", "distance between components")


class _Bar:
    """A progress bar. It appears after the first step, as compiling would spoil its estimate."""

    def __init__(self, work_unit: str) -> None:
        self._work_unit = work_unit
        self._bar: tqdm | None = None

    def show(self, progress: Progress, seconds: float) -> None:
        """Updates the progress bar with the loss and the speed."""
        speed = tqdm.format_sizeof(progress.work / max(seconds, 1e-9))
        status = f"loss {progress.loss:.4g}, {speed} {self._work_unit}/s"
        for name in _LOGS_ON_BAR:
            if progress.log.get(name):
                status += f", {name} {progress.log[name][-1]:.3g}"
        if self._bar is None:
            self._bar = tqdm(
                total=progress.total,
                initial=progress.done,
                postfix=status,
                bar_format=_BAR_FORMAT,
                mininterval=0.2 if can_redraw() else SECONDS_BETWEEN_LOG_LINES,
                maxinterval=SECONDS_BETWEEN_LOG_LINES,
                miniters=1,
            )
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextlib.contextmanager
def _tensorboard_curves(
    folder: Path | None, history: History, work_unit: str
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Writes the history so far to `folder`, if any, and yields a function that adds an entry."""
    if folder is None or jax.process_index() > 0:
        yield lambda entry: None
        return
    from tensorboardX import SummaryWriter  # It is slow to import, and few runs need it.

    # purge_step hides what earlier launches wrote, some of which a kill has undone.
    with SummaryWriter(str(folder), purge_step=0, flush_secs=10) as writer:

        def add(entry: Mapping[str, Any]) -> None:
            speed = entry["work"] / max(entry["seconds"], 1e-3)
            writer.add_scalar("loss", entry["loss"], entry["done"])
            writer.add_scalar(f"{work_unit}_per_second", speed, entry["done"])
            for name, values in entry.get("log", {}).items():
                if name != "loss" and values:
                    writer.add_scalar(name.replace(" ", "_"), values[-1], entry["done"])

        for entry in history:
            add(entry)
        yield add


# What a run says before and after training


def announce_equations(
    equations: Sequence[str], all_equations: Sequence[str], fast_form: str, why_plain: str = ""
) -> str:
    """Prints and returns which code trains, and prints which equations the user has edited.

    Args:
        equations: The dotted names of the functions that this run's method trains on.
        all_equations: Those of all the library's methods.
        fast_form: The name of the code that usually trains, such as "the kernel".
        why_plain: The reason why the plain equations train in its place, if they do.
    """
    if why_plain:
        trained_by = f"the plain equations, since {why_plain}"
        print(f"Training by {trained_by}. That is slower than {fast_form}.")
    else:
        trained_by = fast_form
        print(f"Training by {trained_by}.")

    edited = edited_functions(equations)
    if any(name not in why_plain for name in edited):  # Otherwise the reason has listed them.
        print(f"Edited equations: {', '.join(edited)}.")
    edited_but_unused = [name for name in edited_functions(all_equations) if name not in edited]
    if edited_but_unused:
        print(f"Edited, but not used by this method: {', '.join(edited_but_unused)}.")
    return trained_by


def warn_if_stalled(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> None:
    if is_stalled(history, config):
        warnings.warn(STALLED_WARNING, stacklevel=2)


def is_stalled(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> bool:
    """Returns whether a run learned almost nothing, as gradient descent from a random start may."""
    train = config.get("train", {})
    is_of_senses = "epochs" in train
    uses_gradient_descent = is_of_senses or train.get("solver") == "adagrad"
    if not uses_gradient_descent or config.get("start"):
        return False
    losses = []
    for entry in history:
        # A step's log, if it has losses, has them at finer intervals.
        losses += entry.get("log", {}).get("loss", [entry["loss"]])
    return has_stalled(losses)
