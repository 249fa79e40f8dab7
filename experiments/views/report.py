"""report.html: one file that shows a run to a reader who is new to it, and needs no network."""

import collections
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

import facets
from configs.common.tracking import flatten
from embedcore.archive import PathLike, atomic_write
from embedcore.io.entities import Entities
from embedcore.plotting import PALETTE
from experiments.runs.console import Estimate, Table
from experiments.scoring import verdicts
from experiments.views import page_data
from experiments.views.facets_page import facet_data, following_tables, given_of, labels_of
from experiments.views.page_data import phases
from facets.model import WEAK_SUPPORT, evidence_of, origins_of

if TYPE_CHECKING:
    import mixtures

__all__ = ["write_report"]

_TOP_WORDS, _HINTS = 20, 3
_AMBIGUOUS_WORDS = 40
_FAMILIAR_ENTITIES = ("Paris", "Alaska: Geography")
_FAMILIAR_WORDS = ("rock", "star", "bank", "plane")
# Tables of words and neighbours. The page has its own, so these show only without JavaScript.
_LISTINGS = ("Facets", "Neighbours", "Neighbours of each sense")


def write_report(
    workdir_path: PathLike,
    model: "facets.Model | mixtures.Model",
    config: Mapping[str, Any],
    metrics: Mapping[str, Any],
    entities: Entities | None = None,
) -> Path:
    """Writes the report of a facets or mixtures model, and returns its path.

    `config` and `metrics` are as in the workdir's JSON files. `entities` gives the labels,
    coordinates, texts and the counts to search. Unless `config` has `report_text` off, the page
    quotes the data.
    """
    settings, history = flatten(config), metrics["history"]
    tables = [
        Table.from_json(table) for table in page_data.without_folders(metrics["tables"], settings)
    ]
    if isinstance(model, facets.Model):
        entities = page_data.quotable_entities(model, entities, settings)
        template, own = "facets/page.html", _about_facets(model, settings, entities)
    else:
        model = page_data.quotable_senses(model, settings)
        template, own = "senses/page.html", _about_senses(model, settings)
    summary = next((table for table in tables if table.title == verdicts.TITLE), None)
    page = _templates().get_template(template)
    html = page.render(
        source=metrics["data"],
        seconds=sum(step["seconds"] for step in history),
        phases=phases(history, config),
        converged=model.converged,
        summary=summary,
        tally=collections.Counter(row[-1] for row in summary.rows) if summary else None,
        tables=[table for table in tables if table.title not in (*_LISTINGS, verdicts.TITLE)],
        listings=[table for table in tables if table.title in _LISTINGS],
        settings=_by_section(
            page_data.without_folders(settings | dict(metrics["inputs"]), settings)
        ),
        palette=PALETTE,
        **own,
    )
    path, model_file = Path(workdir_path, "report.html"), Path(workdir_path, "model.npz")
    # A new report is as private as its model.
    with atomic_write(path, like=model_file if model_file.exists() else None) as scratch:
        scratch.write_text(html, encoding="utf-8", errors="replace")
    return path


def _about_facets(
    model: facets.Model, settings: Mapping[str, Any], entities: Entities | None
) -> dict[str, Any]:
    support = evidence_of(model).support
    given_facets = origins_of(model).given
    cards = [
        {
            "name": name,
            "seeds": seeds,
            "top": [word for word, _ in model.top_words(name, _TOP_WORDS)],
            "column": given_facets.get(name),
            "support": support.get(name),
            "is_weak": support.get(name, 1) < WEAK_SUPPORT,
        }
        for name, seeds in itertools.zip_longest(model.facet_names, model.seeds)
    ]
    # A given facet follows its own column by construction.
    labels = {n: own for n, own in labels_of(model, entities).items() if not given_of(model, n)}
    examples = [*map(str, settings.get("evaluation.entities", ())), *_FAMILIAR_ENTITIES]
    data = facet_data(model, entities, examples)
    return {
        "model": model,
        "cards": cards,
        "undescribed": int((~model.vectors.any(axis=1)).sum()),
        "following": following_tables(model, labels),
        "quotes": bool(data["texts"]),
        "data": data,
    }


def _about_senses(model: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    from experiments.views.senses_page import sense_data
    from mixtures.ellipses import ambiguous_words
    from mixtures.model import sense_table

    ambiguous = [word for word, _ in ambiguous_words(model, _AMBIGUOUS_WORDS)]
    examples = [*map(str, settings.get("evaluation.words", ())), *_FAMILIAR_WORDS, *ambiguous]
    data = sense_data(model, examples)
    word = data["names"][data["first"]]
    hints = {s: [m[0] for m in model.most_similar(word, s, _HINTS)] for s in model.senses(word)}
    return {
        "model": model,
        "ambiguous": ambiguous,
        "split_words": len(sense_table(model).ambiguous_sizes),
        "example": {"word": word, "shares": model.senses(word), "hints": hints},
        "quotes": bool(data["examples"]),
        "data": data,
    }


def _by_section(settings: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        shown = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        if shown and key != "format_version":
            sections.setdefault(section or "run", {})[name] = shown
    return sections


def _alignments(table: Table) -> list[str]:
    def is_number(cell: Any) -> bool:
        return isinstance(cell, int | float | Estimate) or str(cell).lstrip("-")[:1].isdigit()

    columns = list(zip(table.columns, *table.rows, strict=True))
    return ["text"] + ["number" if any(map(is_number, own[1:])) else "text" for own in columns[1:]]


def _percentages(values: Sequence[float], low: float, high: float) -> list[float]:
    """Where each value lies between two ends."""
    return [round(100 * (value - low) / (high - low), 2) if high > low else 50 for value in values]


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = page_data.JSON_STYLE
    environment.filters |= {
        "alignments": _alignments,
        "formatted_rows": Table.formatted_rows,
        "grouped": "{:,}".format,
        "percentages": _percentages,
        "terms": terms_of,
    }
    return environment


# MERGED from experiments/views/terms.py
# The terms that a table uses, with their meanings from terms.tsv.


def terms_of(table: Table) -> dict[str, str]:
    """In the glossary's order. A term is looked for in the title, headings and cells."""
    cells = [cell for row in table.rows for cell in row if isinstance(cell, str)]
    text = "\n".join([table.title, *table.columns, *cells])
    return {term: meaning for term, pattern, meaning in _glossary() if pattern.search(text)}


@functools.cache
def _glossary() -> list[tuple[str, re.Pattern[str], str]]:
    lines = Path(__file__).with_name("terms.tsv").read_text(encoding="utf-8").splitlines()
    return [
        (term, re.compile(pattern or rf"\b{re.escape(term)}\b", re.MULTILINE), meaning)
        for term, pattern, meaning in (line.split("\t") for line in lines[1:])
    ]
