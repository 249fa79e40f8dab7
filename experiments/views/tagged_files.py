"""Whole files through a model of senses: tagged, encoded or compared."""

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from embedcore.archive import replacing
from embedcore.errors import require
from embedcore.io.corpora import pieces
from embedcore.io.senses import read_uses
from experiments.runs.tables import Table
from experiments.views import exports, sheets
from experiments.views.answers import Answer

if TYPE_CHECKING:
    import mixtures


def tag_file(
    model: "mixtures.Model",
    source: str,
    target: str,
    text_column: str,
    encoding: str,
    overwrite: bool,
) -> str:
    """Writes a line for each row or line: `rock:1` for a split word, or in .jsonl every field."""
    path = sheets.writable(target, overwrite)
    is_json = path.suffix.lower() == ".jsonl"
    require(is_json or path.suffix.lower() == ".txt", f"{target} must end in .txt or .jsonl.")
    split = model._split_sizes
    opening, separator, closing = ("[", ", ", "]\n") if is_json else ("", " ", "\n")

    def written(token: str, sense: int | None, probability: float) -> str:
        if is_json:
            return json.dumps([token, sense, round(probability, 3)], ensure_ascii=False)
        return f"{token}:{sense}" if token in split else token

    texts, tokens, is_open = 0, 0, False
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        for tags, ends_text in model._reader.tags(_pieces(model, source, text_column, encoding)):
            file.write(separator if is_open else opening)
            file.write(separator.join(itertools.starmap(written, tags)) + closing * ends_text)
            texts, tokens, is_open = texts + ends_text, tokens + len(tags), not ends_text
        require(tokens, f"{source} has no text.")
    return f"Tagged {tokens:,} tokens of {texts:,} texts, and wrote them to {path}."


def encode_file(
    model: "mixtures.Model",
    source: str,
    target: str,
    text_column: str,
    encoding: str,
    overwrite: bool,
) -> str:
    """Writes a vector for each row or line, under its number. A blank one has zeros."""
    path = sheets.writable(target, overwrite)
    vectors = model._reader.vectors(_pieces(model, source, text_column, encoding))
    require(vectors.any(), f"{source} has no word that the model knows.")
    if path.suffix.lower() == ".npy":
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, vectors)
        return f"Wrote {len(vectors):,} vectors to {path}."
    names = [str(number + 1) for number in range(len(vectors))]
    columns = [f"dim.{column}" for column in range(vectors.shape[1])]
    return exports.export(exports.Vectors(names, columns, vectors), path, overwrite=overwrite)


def compare(
    model: "mixtures.Model", source: str, other: str, text_column: str, encoding: str, topn: int
) -> Answer:
    sides = (_pieces(model, path, text_column, encoding) for path in (source, other))
    shifts = model._compare(*sides, topn=topn)
    rows = [
        [
            word,
            score,
            path,
            uses[side],
            [f"{s}: {p:.0%}" for s, p in shares[side].items()],
            texts[side],
        ]
        for word, score, shares, uses, texts in shifts
        for side, path in enumerate((source, other))
    ]
    columns = ["word", "shift", "corpus", "uses", "shares", "example"]
    note = "A shift of 0 or less is within chance, and 1 is a complete change of sense."
    return {"shifts": Table("Words whose senses differ most", columns, rows, note)}


def key_file(
    model: "mixtures.Model", uses: str, target: str, encoding: str, overwrite: bool
) -> str:
    from mixtures.evaluation import semeval_key

    path = sheets.writable(target, overwrite)
    lines = [f"{line}\n" for line in semeval_key(model, read_uses(uses, encoding))]
    with replacing(path) as scratch:
        scratch.write_text("".join(lines), encoding="utf-8")
    return f"Wrote the senses of {len(lines):,} uses to {path}."


def _pieces(
    model: "mixtures.Model", source: str, text_column: str, encoding: str
) -> Iterator[tuple[list[str], bool]]:
    read = model.tokenizer
    with tqdm(desc="Reading", unit=" characters", unit_scale=True, delay=1) as bar:
        for text, ends in pieces(source, encoding, [text_column], "line", read):
            bar.update(len(text))
            yield read(text), ends
