"""The command `concordance` of `experiments.explore`, which lists words' uses with their senses."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from embedcore.errors import require
from embedcore.io.corpora import read_pieces
from embedcore.io.tables import ReadingSummary
from experiments.explore import exports
from experiments.runs.tables import Table

if TYPE_CHECKING:
    from mixtures.model import Model
    from mixtures.senses.concordance import FilePiece, Line

_PRINTED_CHARACTERS = 30  # Of the context on either side, so that a line fits 100 columns.
_DESCRIBING_WORDS = 4  # A sense that has no name is described by this many words.


def concordance(
    model: "Model",
    source: str,
    words: Sequence[str],
    output: str = "",
    text_column: str = "",
    document: str = "",
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> str | dict[str, Table]:
    """Lists every use of some words in a corpus, with its context as written and its sense.

    It prints the uses grouped by sense. With --output it writes a row for each use instead, in the
    corpus's order. A row's document is a line's or a row's number in its file. Its start and end
    count the characters of that document, without any markup that the model strips.

    The corpus is read as the model's own was, unless --text-column or --document says otherwise.
    """
    from mixtures.model import text_reader
    from mixtures.senses import concordance as finder

    path = exports.sheet_path(output, overwrite) if output else None
    require(output or not overwrite, "--overwrite has no effect without --output.")
    spellings = list(dict.fromkeys(model.words[model.index(word)] for word in words))
    read_with = model.provenance.read_with
    pieces = file_pieces(
        model,
        source,
        encoding,
        text_columns=[text_column] if text_column else read_with.get("text_columns", ["text"]),
        document=document or read_with.get("document", "line"),
    )
    lines = list(finder.concordance(pieces, set(spellings), model.tokenizer, text_reader(model)))
    require(lines, f"{source} has no use of {' or '.join(spellings)}.")
    if path is None:
        return _tables_by_sense(model, spellings, lines)

    remark = exports.write_sheet(_as_sheet(model, lines), path)
    uses = collections.Counter(line.word for line in lines)
    counts = ", ".join(f"{uses[word]:,} of {word}" for word in spellings)
    return f"Wrote {len(lines):,} uses to {path}: {counts}. {remark}".strip()


def file_pieces(
    model: "Model", source: str, encoding: str, text_columns: Sequence[str], document: str
) -> Iterator["FilePiece"]:
    """Streams a corpus in pieces, each with the name of its file, and shows progress."""
    reading = ReadingSummary()
    pieces = read_pieces(source, encoding, text_columns, document, model.tokenizer, reading)
    with tqdm(desc="Reading", unit=" characters", unit_scale=True, delay=1) as bar:
        for text, ends_document in pieces:
            bar.update(len(text))
            yield text, ends_document, reading.files[-1]


def _as_sheet(model: "Model", lines: Sequence["Line"]) -> exports.Sheet:
    return {
        "file": [line.file for line in lines],
        "document": [line.document for line in lines],
        "start": [line.start for line in lines],
        "end": [line.end for line in lines],
        "left": [line.left for line in lines],
        "word": [line.written for line in lines],
        "right": [line.right for line in lines],
        "token": [line.word for line in lines],
        "sense": [line.sense for line in lines],
        "sense name": [_sense_name(model, line.word, line.sense) for line in lines],
        "probability": [round(line.probability, 3) for line in lines],
    }


def _sense_name(model: "Model", word: str, sense: int | None) -> str:
    return "" if sense is None else model.sense_names.get(word, {}).get(sense, "")


def _tables_by_sense(
    model: "Model", words: Sequence[str], lines: Sequence["Line"]
) -> dict[str, Table]:
    """Returns a table for each sense of each word, with the surest uses first."""
    from mixtures.model import known_substitutes

    has_several_files = len({line.file for line in lines}) > 1
    rows_by_sense = collections.defaultdict(list)
    for line in sorted(lines, key=lambda line: -line.probability):
        left = _on_one_line(line.left)[-_PRINTED_CHARACTERS:].rjust(_PRINTED_CHARACTERS)
        right = _on_one_line(line.right)[:_PRINTED_CHARACTERS]
        where = f"{Path(line.file).name}:{line.document}" if has_several_files else line.document
        row = [where, left, _on_one_line(line.written), right, line.probability]
        rows_by_sense[line.word, line.sense].append(row)

    tables = {}
    columns = ["document", "left", "word", "right", "probability"]
    for word in words:
        substitutes = known_substitutes(model, model.index(word))
        for sense in model.senses(word):
            rows = rows_by_sense[word, sense]
            neighbours = [match[0] for match in model.most_similar(word, sense, _DESCRIBING_WORDS)]
            like_words = substitutes.get(sense, [])[:_DESCRIBING_WORDS] or neighbours
            description = _sense_name(model, word, sense) or ", ".join(like_words)
            title = f"{word}:{sense} ({description}). Uses: {len(rows):,}"
            tables[f"{word}:{sense}"] = Table(title, columns, rows)
    return tables


def _on_one_line(text: str) -> str:
    """Returns `text` with single spaces in place of line breaks and other control characters."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split())
