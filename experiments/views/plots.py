"""The plot of a run's history, and those of both libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

from embedcore.colours import FAINT, PALETTE
from embedcore.figures import new_panels, set_title
from experiments.views.phases import Phase, phases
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
