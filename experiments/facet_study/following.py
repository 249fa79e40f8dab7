"""Which facet follows which label column, by switch accuracy."""

import itertools
from typing import Any

from embedcore.errors import InputError
from embedcore.io.described import Entities
from embedcore.io.tables import column_key
from experiments.runs.tables import Table
from facets import Model
from facets.evaluation import best_pair, make_triples, preference

_MOST_COLUMNS = 6  # Each pair of them is scored.


def switch_records(model: Model, entities: Entities) -> list[dict[str, Any]]:
    """A record for each pair of label columns that vary independently.

    Facets that the columns taught, or that are named after them, are taken at their word.
    Otherwise the best two are.
    """
    spaces, records = [model.facet(name) for name in model.facet_names], []
    named = {column_key(name): index for index, name in enumerate(model.facet_names)}
    named |= {
        column_key(name): index for index, name in enumerate(model.provenance.columns) if name
    }
    for columns in itertools.combinations(list(entities.labels)[:_MOST_COLUMNS], 2):
        try:
            triples = make_triples(entities.labels[columns[0]], entities.labels[columns[1]])
        except InputError as error:
            print(f"No switch accuracy for {' and '.join(columns)}. {error}")
            continue
        keys = list(map(column_key, columns))
        is_named = all(key in named for key in keys)
        first, second = (named[key] for key in keys) if is_named else best_pair(spaces, triples)
        right = [preference(spaces[first], triples), 1 - preference(spaces[second], triples)]
        facets = [model.facet_names[first], model.facet_names[second]]
        records.append(
            {
                "columns": columns,
                "facets": facets,
                "right": right,
                "switch_accuracy": sum(right) / 2,
            }
        )
    return records


def switch_table(records: list[dict[str, Any]]) -> Table:
    rows = [
        [column, other, facet, right, record["switch_accuracy"]]
        for record in records
        for column, other, facet, right in zip(
            record["columns"],
            record["columns"][::-1],
            record["facets"],
            record["right"],
            strict=True,
        )
    ]
    note = (
        "Right is how often the facet prefers an entity that shares only this column's value "
        "to one that shares only the other's. Switch accuracy is the mean for the two columns: "
        "a single space scores 0.5."
    )
    headings = ["Column", "Against", "Facet", "Right", "Switch accuracy"]
    return Table("Which facet follows which column", headings, rows, note)
