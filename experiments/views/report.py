"""Writes report.html: one file that shows a run to a reader who is new to it, without a network.

`write_report` fills a template from `templates/`. This file supplies what every report has: scores,
training curves and settings. `facets_page.py` and `senses_page.py` supply the model's part, and
`page_data.py` decides what a report may reveal of the user's data.
"""

import collections
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

import facets
from configs.common.tracking import flatten
from embedcore.archive import PathLike, atomic_write
from embedcore.io.entities import Entities
from experiments.runs.tables import Estimate, Table
from experiments.scoring import verdicts
from experiments.views import facets_page, page_data

if TYPE_CHECKING:
    import mixtures

__all__ = ["write_report"]

# The run's tables of words and neighbours. The page's scripts show the same and more, so these
# tables appear only without JavaScript.
_LISTING_TITLES = ("Facets", "Neighbours", "Neighbours of each sense")


def write_report(
    workdir_path: PathLike,
    model: "facets.Model | mixtures.Model",
    config: Mapping[str, Any],
    metrics: Mapping[str, Any],
    entities: Entities | None = None,
) -> Path:
    """Writes a model's report.html, and returns its path.

    Args:
        workdir_path: The folder to write in.
        model: A model of facets or of senses.
        config: The content of the run's config.json. The page quotes the data, unless
            `report_text` is off here.
        metrics: The content of the run's metrics.json.
        entities: For a model of facets, the labels, coordinates, texts and word counts to show.
    """
    settings = flatten(config)
    if isinstance(model, facets.Model):
        template = "facets/page.html"
        entities = page_data.quotable_entities(model, entities, settings)
        model_values = facets_page.template_values(model, entities, settings)
    else:
        from experiments.views import senses_page  # It imports JAX, which is slow to load.

        template = "senses/page.html"
        model = page_data.quotable_senses(model, settings)
        model_values = senses_page.template_values(model, settings)

    stored_tables = page_data.without_folders(metrics["tables"], settings)
    tables = [Table.from_json(table) for table in stored_tables]
    summary = next((table for table in tables if table.title == verdicts.VERDICTS_TITLE), None)
    shown_settings = page_data.without_folders(settings | dict(metrics["inputs"]), settings)
    page = _templates().get_template(template)
    html = page.render(
        model=model,
        source=metrics["data"],
        seconds=sum(step["seconds"] for step in metrics["history"]),
        phases=training_phases(metrics["history"], config),
        summary=summary,
        verdict_counts=collections.Counter(row[-1] for row in summary.rows) if summary else None,
        tables=[
            table
            for table in tables
            if table.title not in (*_LISTING_TITLES, verdicts.VERDICTS_TITLE)
        ],
        listings=[table for table in tables if table.title in _LISTING_TITLES],
        settings=_group_by_section(shown_settings),
        **model_values,
    )

    path = Path(workdir_path, "report.html")
    model_file = Path(workdir_path, "model.npz")
    # A new report gets the permissions of its model, which may be private.
    with atomic_write(path, like=model_file if model_file.exists() else None) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="replace")
    return path


def _group_by_section(settings: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Turns {"model.dim": 50} into {"model": {"dim": "50"}}, and leaves out empty settings."""
    sections: dict[str, dict[str, str]] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        if text and key != "format_version":
            sections.setdefault(section or "run", {})[name] = text
    return sections


# Training curves


class Phase(NamedTuple):
    """A stretch of training with one loss. Different phases' losses are not comparable."""

    title: str
    unit: str  # What the settings count this phase in, such as "epoch".
    times: list[float]  # In that unit, from the start of the phase.
    losses: list[float]
    logs: list[Mapping[str, list[float]]]  # For each time, what else was logged, as in a Progress.


def training_phases(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> list[Phase]:
    """Divides the history in a run's metrics.json into phases, by the settings in config.json."""

    def phase(title: str, unit: str, start: int, end: int, steps_per_unit: float) -> Phase:
        steps = [step for step in history if start < step["done"] <= end]
        steps = [step for step in steps if step["loss"] is not None]
        return Phase(
            title=title,
            unit=unit,
            times=[(step["done"] - start) / steps_per_unit for step in steps],
            losses=[step["loss"] for step in steps],
            logs=[step.get("log", {}) for step in steps],
        )

    train = config.get("train", {})
    total = max((step["total"] for step in history), default=1)
    if "start_epochs" in train:  # A run of facets
        start_epochs = train["start_epochs"]
        epochs_per_round = train.get("expert_epochs", 1)
        phases = [
            phase("One space for all words", "epoch", 0, start_epochs, 1),
            phase("Dividing it into facets", "round", start_epochs, total, epochs_per_round),
        ]
    elif "epochs" in train:  # A run of senses
        phases = [phase("Learning the words", "epoch", 0, total, total / train["epochs"])]
    else:
        phases = [phase("Training", "step", 0, total, 1)]
    return [phase for phase in phases if phase.times]


# The templates and their filters


@functools.cache
def _templates() -> jinja2.Environment:
    """Returns the Jinja environment for the report's templates, with our filters."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "alignments": _column_alignments,
        "percentages": _percentages,
        "terms": terms_of,
        "to_json": page_data.to_json,
        "with_commas": "{:,}".format,
    }
    return environment


def _column_alignments(table: Table) -> list[str]:
    """Returns the CSS class of each column, which is "text" or "number"."""

    def is_number(cell: object) -> bool:
        return isinstance(cell, int | float | Estimate) or str(cell).lstrip("-")[:1].isdigit()

    alignments = ["text"]  # The first column names the rows.
    for column in range(1, len(table.columns)):
        has_numbers = any(is_number(row[column]) for row in table.rows)
        alignments.append("number" if has_numbers else "text")
    return alignments


def _percentages(values: Sequence[float], low: float, high: float) -> list[float]:
    """Returns how far each value is along the way from `low` to `high`."""
    return [round(100 * (value - low) / (high - low), 2) if high > low else 50 for value in values]


def terms_of(table: Table) -> dict[str, str]:
    """Returns the terms of terms.tsv that a table uses, with their meanings.

    Give a table's new column its meaning in that file.
    """
    texts = [table.title, *table.columns]
    for row in table.rows:
        texts += [cell for cell in row if isinstance(cell, str)]
    lines = "\n".join(texts)
    return {term: meaning for term, pattern, meaning in _glossary() if pattern.search(lines)}


@functools.cache
def _glossary() -> list[tuple[str, re.Pattern[str], str]]:
    """Reads each term of terms.tsv, with the pattern that finds it and its meaning."""
    lines = Path(__file__).with_name("terms.tsv").read_text(encoding="utf-8").splitlines()
    glossary = []
    for line in lines[1:]:
        term, pattern, meaning = line.split("\t")
        if not pattern:
            pattern = rf"\b{re.escape(term)}\b"
        glossary.append((term, re.compile(pattern, re.MULTILINE), meaning))
    return glossary
