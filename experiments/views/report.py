"""report.html: one file that shows a run, and needs no network."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import facets
from embedcore.archive import PathLike, replacing
from embedcore.colours import PALETTE
from embedcore.io.described import Entities
from experiments.runs.tables import Table, format_column
from experiments.runs.workdir import flatten
from experiments.views import page_data
from mixtures.ellipses import ambiguous_words

__all__ = ["write_report"]

_TOP_WORDS = 24
_AMBIGUOUS_WORDS = 40
_FAMILIAR_ENTITIES = ("Paris", "Alaska: Geography")
_FAMILIAR_WORDS = ("rock", "star", "bank", "plane")


def write_report(
    workdir_path: PathLike,
    model: Any,
    config: Mapping[str, Any],
    metrics: Mapping[str, Any],
    entities: Entities | None = None,
) -> Path:
    """Writes the report of a facets or mixtures model, and returns its path.

    `config` and `metrics` are as in the workdir's JSON files. The labels and coordinates of
    `entities` serve the maps.
    """
    if isinstance(model, facets.Model):
        template, unit, own = "facets.html", "cells", _about_facets(model, config, entities)
    else:
        template, unit, own = "senses.html", "pairs", _about_senses(model, config)
    history = metrics["history"]
    page = _templates().get_template(template)
    html = page.render(
        source=metrics["data"],
        seconds=sum(step["seconds"] for step in history),
        curves=_curves(history, unit),
        tables=[Table(**table) for table in metrics["tables"]],
        settings=_by_section(config, metrics["inputs"]),
        palette=PALETTE,
        **own,
    )
    path = Path(workdir_path, "report.html")
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="replace")
    return path


def _about_facets(
    model: facets.Model, config: Mapping[str, Any], entities: Entities | None
) -> dict[str, Any]:
    owners = model.gate.argmax(axis=0)
    cards = [
        {
            "name": name,
            "size": int((owners == index).sum()),
            "top": model.top_words(index, _TOP_WORDS),
            "best": model.best_modelled_words(index, _TOP_WORDS // 3),
        }
        for index, name in enumerate(model.facet_names)
    ]
    figures = {
        "entities": len(model.entities),
        "words": len(model.words),
        "facets": len(cards),
        "dimensions": model.vectors.shape[1],
    }
    undescribed = [model.entities[row] for row in np.flatnonzero(~model.vectors.any(axis=1))]
    examples = [*map(str, flatten(config).get("evaluation.entities", ())), *_FAMILIAR_ENTITIES]
    data = page_data.of_facets(model, entities, examples)
    return {"figures": figures, "cards": cards, "undescribed": undescribed, "data": data}


def _about_senses(model: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    words, components, dim = model.params.means.shape
    ambiguous = ambiguous_words(model, _AMBIGUOUS_WORDS)
    asked = flatten(config).get("evaluation.words", ())
    examples = [*asked, *_FAMILIAR_WORDS, *(word for word, _ in ambiguous)]
    return {
        "figures": {"words": words, "components": components, "dimensions": dim},
        "ambiguous": ambiguous,
        "data": page_data.of_senses(model, examples),
    }


def _curves(history: list[dict[str, Any]], unit: str) -> str:
    """An SVG element. It holds only our own text."""
    import matplotlib

    from experiments.views.plots import plot_history

    svg = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "facetmix"}):
        plot_history(history, unit).savefig(svg, format="svg", metadata=no_metadata)
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def _by_section(config: Mapping[str, Any], inputs: Mapping[str, str]) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for key, value in (flatten(config) | dict(inputs)).items():
        section, _, name = key.rpartition(".")
        shown = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if shown and key != "format_version":
            sections.setdefault(section or "run", {})[name] = shown
    return sections


def _formatted_rows(table: Table) -> list[tuple[str, ...]]:
    return list(zip(*map(format_column, zip(*table.rows, strict=True)), strict=True))


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = page_data.JSON_STYLE
    environment.filters |= {"formatted_rows": _formatted_rows, "grouped": "{:,}".format}
    return environment
