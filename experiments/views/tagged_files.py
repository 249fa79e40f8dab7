"""A whole file through a model of senses: its tokens tagged, or its texts as vectors."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from embedcore.archive import replacing
from embedcore.errors import require
from experiments.views import exports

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
    """Writes a line for each text: `rock:1` for a split word, or in .jsonl every field."""
    path = _new_file(target, overwrite)
    is_json = path.suffix.lower() == ".jsonl"
    require(is_json or path.suffix.lower() == ".txt", f"{target} must end in .txt or .jsonl.")
    split = {word for word in model.words if len(model.senses(word)) > 1}
    texts = tokens = 0
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        for tags in model.tag_all(_texts(source, text_column, encoding)):
            if is_json:
                line = json.dumps(
                    [(*tag[:2], round(tag[2], 3)) for tag in tags], ensure_ascii=False
                )
            else:
                line = " ".join(f"{w}:{sense}" if w in split else w for w, sense, _ in tags)
            file.write(line + "\n")
            texts, tokens = texts + 1, tokens + len(tags)
        require(texts, f"{source} has no text.")
    return f"Tagged {tokens:,} tokens of {texts:,} texts, and wrote them to {path}."


def encode_file(
    model: "mixtures.Model",
    source: str,
    target: str,
    text_column: str,
    encoding: str,
    overwrite: bool,
) -> str:
    """Writes a vector for each text that is not blank, numbered from 1."""
    path = _new_file(target, overwrite)
    vectors = model.encode(_texts(source, text_column, encoding))
    require(len(vectors), f"{source} has no text.")
    if path.suffix.lower() == ".npy":
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, vectors)
        return f"Wrote {len(vectors):,} vectors to {path}."
    names = [str(number + 1) for number in range(len(vectors))]
    columns = [f"dim.{column}" for column in range(vectors.shape[1])]
    return exports.export(exports.Vectors(names, columns, vectors), path, overwrite=overwrite)


def _new_file(target: str, overwrite: bool) -> Path:
    path = Path(target).expanduser()
    require(overwrite or not path.exists(), f"{path} exists. Add --overwrite to replace it.")
    return path


def _texts(source: str, text_column: str, encoding: str) -> Iterator[str]:
    from embedcore.io import documents

    with tqdm(desc="Reading", unit=" characters", unit_scale=True, delay=1) as bar:
        for text in documents(source, encoding=encoding, text_columns=[text_column]):
            bar.update(len(text))
            yield text
