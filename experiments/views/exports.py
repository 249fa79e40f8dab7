"""A model's vectors in other programs' formats."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from embedcore.archive import PathLike, replacing
from embedcore.errors import require, require_choice
from experiments.views import sheets

if TYPE_CHECKING:
    import facets
    import mixtures

__all__ = ["SENSE_ROWS", "Vectors", "entity_vectors", "export", "word_vectors"]

SENSE_ROWS = ("senses", "joined", "mean")


class Vectors(NamedTuple):
    names: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray  # [names, columns]
    others: sheets.Sheet | None = None  # More columns, for the formats that are tables.


def entity_vectors(model: "facets.Model", facet: int | str | None = None) -> Vectors:
    """One facet, or all of them joined. Entities with no known word are left out."""
    indices = range(len(model.facet_names)) if facet is None else [model.facet_index(facet)]
    rows = np.flatnonzero(model.vectors.any(axis=1))
    dim = model.facet(0).shape[1]
    return Vectors(
        [model.entities[row] for row in rows],
        [f"{model.facet_names[index]}.{column}" for index in indices for column in range(dim)],
        np.hstack([model.facet(index)[rows] for index in indices]),
    )


def word_vectors(model: "mixtures.Model", rows: str = "senses") -> Vectors:
    """The means, as one of SENSE_ROWS.

    "senses" has a row `word:sense` for each distinct sense. "joined" puts a word's components side
    by side, heaviest first, and "mean" is the mean of its mixture.
    """
    require_choice("rows", rows, SENSE_ROWS)
    logits, means = np.asarray(model.params.logits), np.asarray(model.params.means)
    names: Sequence[str] = model.words
    if rows == "senses":
        cells = [(row, sense) for row, word in enumerate(names) for sense in model.senses(word)]
        names = [f"{model.words[row]}:{sense}" for row, sense in cells]
        values = means[tuple(np.transpose(cells))]
    elif rows == "joined":
        order = np.argsort(-logits, axis=1, kind="stable")
        values = np.take_along_axis(means, order[..., None], axis=1).reshape(len(names), -1)
    else:
        weights = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        values = np.einsum("vc,vcd->vd", weights, means)
    return Vectors(names, [f"dim.{column}" for column in range(values.shape[1])], values)


def export(vectors: Vectors, path: PathLike, *, overwrite: bool = False) -> str:
    """Writes the format that the ending of `path` names. Returns what a user should be told."""
    path = Path(path).expanduser()
    require(
        path.suffix.lower() in _WRITERS,
        f"The ending of {path} must name a format: .txt or .vec (word2vec text), .bin (word2vec "
        "binary), .csv, .xlsx, .parquet, or .tsv (TensorBoard's projector).",
    )
    is_projector = path.suffix.lower() == ".tsv"
    targets = [path, path.with_suffix(".metadata.tsv")] if is_projector else [path]
    for target in targets:
        sheets.writable(target, overwrite)
    require(
        vectors.others is None or path.suffix.lower() in sheets.WRITERS,
        f"{path} has no room for other columns. Export one of {', '.join(sheets.WRITERS)}.",
    )
    with replacing(path) as scratch:
        remark = _WRITERS[path.suffix.lower()](vectors, scratch)
        if is_projector:
            with replacing(targets[1]) as listing:
                lines = (re.sub(r"[\t\r\n]", " ", name) + "\n" for name in vectors.names)
                listing.write_text("".join(lines), encoding="utf-8", newline="")
    rows, columns = vectors.values.shape
    written = " and ".join(map(str, targets))
    return f"Wrote {rows:,} vectors of {columns:,} numbers to {written}. {remark}".strip()


def _write_word2vec(vectors: Vectors, path: Path) -> str:
    from gensim.models import KeyedVectors

    keys = list(_word2vec_keys(vectors.names))
    keyed = KeyedVectors(len(vectors.columns))
    keyed.add_vectors(keys, vectors.values)
    # gensim writes in order of count, and complains if there is none.
    keyed.expandos["count"] = np.arange(len(keys), 0, -1)
    keyed.save_word2vec_format(str(path.absolute()), binary=path.suffix.lower() == ".bin")
    return _changes(vectors.names, keys, "This format has no room for a space in a name")


def _word2vec_keys(names: Sequence[str]) -> Iterator[str]:
    """Spaces become underscores, with more added wherever that would give another's name."""
    taken = set(names)
    for name in names:
        key = re.sub(r"\s", "_", name)
        while key != name and key in taken:
            key += "_"
        taken.add(key)
        yield key


def _sheet(vectors: Vectors) -> sheets.Sheet:
    own = dict(zip(vectors.columns, vectors.values.T, strict=True))
    others = {
        f"{heading} (table)" if heading in (*own, "name") else heading: cells
        for heading, cells in (vectors.others or {}).items()
    }
    return {"name": list(vectors.names), **others, **own}


def _write_sheet(vectors: Vectors, path: Path) -> str:
    return sheets.WRITERS[path.suffix.lower()](_sheet(vectors), path)


def _write_projector(vectors: Vectors, path: Path) -> str:
    np.savetxt(path, vectors.values, fmt="%.9g", delimiter="\t")
    return ""


def _changes(names: Sequence[str], written: Sequence[str], reason: str) -> str:
    changed = [pair for pair in zip(names, written, strict=True) if pair[0] != pair[1]]
    if not changed:
        return ""
    before, after = changed[0]
    return f"{reason}, so {len(changed):,} changed: {before} is {after}. An .xlsx keeps them all."


_WRITERS: dict[str, Callable[[Vectors, Path], str]] = {
    ".txt": _write_word2vec,
    ".vec": _write_word2vec,
    ".bin": _write_word2vec,
    **dict.fromkeys(sheets.WRITERS, _write_sheet),
    ".tsv": _write_projector,
}
