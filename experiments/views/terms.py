"""The terms that a table uses, with their meanings from terms.tsv."""

import functools
import re
from pathlib import Path

from experiments.runs.tables import Table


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
