"""The plot of a run's history, and those of both libraries."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from embedcore.archive import atomic_write
from embedcore.errors import require
from embedcore.plotting import FAINT, PALETTE, new_panels, set_title
from experiments.scoring.runs import Run, method_names
from experiments.views.page_data import Phase, phases
from facets.plots import plot_facet_words, plot_maps
from mixtures.plots import plot_ambiguous, plot_senses

__all__ = ["plot_ambiguous", "plot_facet_words", "plot_history", "plot_maps", "plot_senses"]


def plot_history(
    history: Sequence[Mapping[str, Any]],
    unit: str = "pairs",
    config: Mapping[str, Any] | None = None,
) -> Figure:
    """The loss and the speed of each step, from `history` in a run's metrics.json.

    Given the run's config.json, it draws each phase's loss instead, by epoch or by round.
    """
    if config is not None:
        return _plot_phases(phases(history, config))
    figure, (losses, speeds) = new_panels(2, columns=2, size=(5.4, 2.6))
    done = [step["done"] for step in history]
    curves = {
        "Loss": (losses, [step["loss"] for step in history]),
        f"{unit.capitalize()} a second": (
            speeds,
            [step["work"] / max(step["seconds"], 1e-3) for step in history],
        ),
    }
    for title, (axes, values) in curves.items():
        axes.plot(done, values, color=PALETTE[0], marker="o" if len(done) < 40 else "", ms=3.5)
        set_title(axes, title)
        axes.set_xlabel("step", color=FAINT)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.grid(axis="y", color="#e8ebf0")
    speeds.set_ylim(bottom=0)
    speeds.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return figure


def _plot_phases(found: Sequence[Phase]) -> Figure:
    figure, panels = new_panels(len(found), columns=2, size=(5.4, 2.6))
    for axes, phase in zip(panels, found, strict=True):
        marker = "o" if len(phase.times) < 40 else ""
        axes.plot(phase.times, phase.losses, color=PALETTE[0], marker=marker, ms=3.5)
        set_title(axes, phase.title)
        axes.set_xlabel(phase.unit, color=FAINT)
        axes.set_ylabel("loss", color=FAINT)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return figure


# MERGED from experiments/views/curves.py
# Several runs' training curves, overlaid: a colour for each method, and a line for each seed.


_PICTURES = (".png", ".pdf", ".svg")
_STYLES = ("solid", "dashed", "dotted")  # For more methods than there are colours.


def require_picture(path: str) -> None:
    require(
        Path(path).suffix.lower() in _PICTURES,
        f"--curves names the picture to write, as in curves.png, not {path}.",
    )


def save_curves(runs: Sequence[Run], path: str) -> None:
    with atomic_write(Path(path).expanduser()) as scratch:
        plot_curves(runs).savefig(scratch, dpi=150, format=Path(path).suffix[1:].lower())
    print(f"Wrote {path}.")


def plot_curves(runs: Sequence[Run]) -> Figure:
    named = list(zip(runs, method_names(runs), strict=True))
    panels = collections.defaultdict(list)
    for run, method in named:
        if not run.metrics.get("history"):
            print(f"{run.path} has no training history, so it has no curve.")
        for curve in _curves_of(run):
            panels[curve.title, curve.unit].append((method, curve))
    require(panels, "--curves needs a workdir: a model alone has no training history.")

    methods = dict.fromkeys(method for curves in panels.values() for method, _ in curves)
    styles: dict[str, dict[str, Any]] = {
        method: {
            "color": PALETTE[at % len(PALETTE)],
            "ls": _STYLES[at // len(PALETTE) % len(_STYLES)],
        }
        for at, method in enumerate(methods)
    }
    figure, all_axes = new_panels(len(panels), columns=2, size=(5.4, 3.2))
    for axes, ((title, unit), curves) in zip(all_axes, panels.items(), strict=True):
        for method, curve in curves:
            marker = "o" if len(curve.times) < 10 else ""
            axes.plot(curve.times, curve.losses, lw=1, marker=marker, ms=3, **styles[method])
        set_title(axes, title)
        axes.set_xlabel(unit, color=FAINT)
    handles = [Line2D([], [], **style) for style in styles.values()]
    legend = figure.legend(handles, list(styles), loc="outside lower center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _curves_of(run: Run) -> Iterator[Phase]:
    """The loss in each phase of training, and whatever else was logged there."""
    for phase in phases(run.metrics.get("history", ()), run.config):
        logged = collections.defaultdict(list)
        starts = [0, *phase.times[:-1]]
        for start, end, loss, log in zip(
            starts, phase.times, phase.losses, phase.logs, strict=True
        ):
            for name, values in {"loss": [loss], **log}.items():
                for done, value in enumerate(values, 1):
                    logged[name].append((start + (end - start) * done / len(values), value))
        for name, points in logged.items():
            title = "Each expert's load" if name.startswith("load of") else name.capitalize()
            times, values = map(list, zip(*points, strict=True))
            yield Phase(
                f"Loss: {phase.title.lower()}" if name == "loss" else title,
                phase.unit,
                times,
                values,
            )
