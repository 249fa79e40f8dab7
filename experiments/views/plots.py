"""Matplotlib figures: the training curves of runs, and both libraries' plots under one name."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from embedcore.archive import atomic_write
from embedcore.errors import require
from embedcore.plotting import FAINT, PALETTE, new_panels, set_title
from experiments.scoring.compare_runs import Run, method_names
from experiments.views.report import training_phases
from facets.plots import plot_facet_words, plot_maps
from mixtures.plots import plot_ambiguous, plot_senses

__all__ = ["plot_ambiguous", "plot_facet_words", "plot_history", "plot_maps", "plot_senses"]

# One run


def plot_history(
    history: Sequence[Mapping[str, Any]],
    unit: str = "pairs",
    config: Mapping[str, Any] | None = None,
) -> Figure:
    """Plots the loss and the speed at each step of a run.

    Args:
        history: The entry "history" of the run's metrics.json.
        unit: What the speed is counted in.
        config: The content of the run's config.json. If it is given, the figure instead shows the
            loss in each phase of training, by epoch or by round.
    """
    if config is not None:
        phases = training_phases(history, config)
        figure, panels = new_panels(len(phases), columns=2, size=(5.4, 2.6))
        for axes, phase in zip(panels, phases, strict=True):
            _draw_line(axes, phase.title, phase.unit, phase.times, phase.losses)
            axes.set_ylabel("loss", color=FAINT)
        return figure

    steps = [step["done"] for step in history]
    losses = [step["loss"] for step in history]
    speeds = [step["work"] / max(step["seconds"], 1e-3) for step in history]
    figure, (loss_axes, speed_axes) = new_panels(2, columns=2, size=(5.4, 2.6))
    _draw_line(loss_axes, "Loss", "step", steps, losses)
    _draw_line(speed_axes, f"{unit.capitalize()} a second", "step", steps, speeds)
    for axes in (loss_axes, speed_axes):
        axes.grid(axis="y", color="#e8ebf0")
    speed_axes.set_ylim(bottom=0)
    speed_axes.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return figure


def _draw_line(
    axes: Axes, title: str, unit: str, times: Sequence[float], values: Sequence[float]
) -> None:
    axes.plot(times, values, color=PALETTE[0], marker="o" if len(times) < 40 else "", ms=3.5)
    set_title(axes, title)
    axes.set_xlabel(unit, color=FAINT)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))


# Several runs, for `experiments.score --curves`

_PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
_LINE_STYLES = ("solid", "dashed", "dotted")  # For more methods than there are colours.


def require_picture(path: str) -> None:
    require(
        Path(path).suffix.lower() in _PICTURE_SUFFIXES,
        f"--curves names the picture to write, as in curves.png, not {path}.",
    )


def save_curves(runs: Sequence[Run], path: str) -> None:
    with atomic_write(Path(path).expanduser()) as scratch:
        plot_curves(runs).savefig(scratch, dpi=150, format=Path(path).suffix[1:].lower())
    print(f"Wrote {path}.")


def plot_curves(runs: Sequence[Run]) -> Figure:
    """Overlays the runs' training curves, with a colour for each method and a line for each run."""
    panels = collections.defaultdict(list)
    styles: dict[str, dict[str, Any]] = {}
    for run, method in zip(runs, method_names(runs), strict=True):
        if not run.metrics.get("history"):
            print(f"{run.path} has no training history, so it has no curve.")
        for curve in _curves_of(run):
            panels[curve.title, curve.unit].append((method, curve))
            styles.setdefault(method, _line_style(len(styles)))
    require(panels, "--curves needs a workdir: a model alone has no training history.")

    figure, all_axes = new_panels(len(panels), columns=2, size=(5.4, 3.2))
    for axes, (title, unit) in zip(all_axes, panels, strict=True):
        for method, curve in panels[title, unit]:
            marker = "o" if len(curve.times) < 10 else ""
            axes.plot(curve.times, curve.values, lw=1, marker=marker, ms=3, **styles[method])
        set_title(axes, title)
        axes.set_xlabel(unit, color=FAINT)
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend = figure.legend(handles, list(styles), loc="outside lower center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _line_style(number: int) -> dict[str, Any]:
    palette_passes, colour = divmod(number, len(PALETTE))
    return {"color": PALETTE[colour], "ls": _LINE_STYLES[palette_passes % len(_LINE_STYLES)]}


class _Curve(NamedTuple):
    title: str  # Curves with the same title and unit share a panel.
    unit: str
    times: list[float]
    values: list[float]


def _curves_of(run: Run) -> Iterator[_Curve]:
    """Yields the loss in each phase of a run's training, and whatever else was logged there."""
    for phase in training_phases(run.metrics.get("history", ()), run.config):
        curves: dict[str, _Curve] = {}
        start = 0.0
        for end, loss, log in zip(phase.times, phase.losses, phase.logs, strict=True):
            for name, values in {"loss": [loss], **log}.items():
                # A step may log several values, which are spread evenly over its time.
                for number, value in enumerate(values, start=1):
                    if name not in curves:
                        curves[name] = _Curve(_panel_title(name, phase.title), phase.unit, [], [])
                    curves[name].times.append(start + (end - start) * number / len(values))
                    curves[name].values.append(value)
            start = end
        yield from curves.values()


def _panel_title(logged_name: str, phase_title: str) -> str:
    if logged_name == "loss":
        return f"Loss: {phase_title.lower()}"
    if logged_name.startswith("load of"):
        return "Each expert's load"
    return logged_name.capitalize()
