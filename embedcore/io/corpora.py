"""Running text from a user's files."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from embedcore import markup as prose
from embedcore.archive import PathLike
from embedcore.corpus import PHRASE_THRESHOLD, Corpus, Piece
from embedcore.errors import require, require_choice
from embedcore.io import tables, wikipedia
from embedcore.io.files import File, existing, files_in
from embedcore.io.tables import Reading, read_rows
from embedcore.tokenizer import Tokenizer, as_tokenizer


def read_corpus(
    path: PathLike,
    *,
    min_count: int = 5,
    encoding: str = "utf-8",
    text_columns: Sequence[str] = ("text",),
    document: str = "line",
    strip_markup: bool = True,
    tokenizer: Tokenizer | str = "words",
    phrases: bool = False,
    phrase_threshold: float = PHRASE_THRESHOLD,
) -> Corpus:
    """Reads running text as token ids, which take 4 bytes of memory each.

    Args:
        path: A text file, a table or a MediaWiki dump, or a folder or archive of them.
        min_count: Words that occur fewer times are dropped.
        encoding: Of the text files.
        text_columns: The columns of a table that hold the text. A row is a document.
        document: Whether a document of a text file is a "line" or the whole "file".
        strip_markup: Whether to keep only the text that a reader sees of HTML.
        tokenizer: A `Tokenizer` or its name: "whitespace" suits text that is already tokenised.
        phrases: Whether to join pairs such as "new york", which takes a second pass.
        phrase_threshold: Between 0 and 1. A higher one finds fewer phrases.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "corpus.txt")
        ...     _ = path.write_text("The rock band.\\nThe hard rock!")
        ...     read_corpus(path, min_count=2).words
        ('the', 'rock')
    """
    tokenizer = dataclasses.replace(as_tokenizer(tokenizer), strip_markup=strip_markup)
    read = functools.partial(pieces, path, encoding, text_columns, document, tokenizer)
    if phrases:
        tokenizer = tokenizer.with_phrases(
            (text for text, _ in read()), min_count, phrase_threshold
        )
    corpus = Corpus.from_pieces(read(), min_count, str(path), tokenizer)
    of_files = {"encoding": encoding, "text_columns": tuple(text_columns), "document": document}
    return dataclasses.replace(corpus, read_with={**corpus.read_with, **of_files})


def documents(
    path: PathLike,
    *,
    encoding: str = "utf-8",
    text_columns: Sequence[str] = ("text",),
    document: str = "line",
    strip_markup: bool = True,
) -> Iterator[str]:
    """Streams the text of each document that is not blank, holding one at a time.

    The arguments are those of `read_corpus`.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "news.csv")
        ...     _ = path.write_text("id,body\\n1,Oil rose.\\n2,Wheat fell.")
        ...     list(documents(path, text_columns=["body"]))
        ['Oil rose.', 'Wheat fell.']
    """
    parts: list[str] = []
    tokenizer = Tokenizer(strip_markup=strip_markup)
    for text, ends_document in pieces(path, encoding, text_columns, document, tokenizer):
        parts.append(text)
        if ends_document:
            if whole := "".join(parts).strip():
                yield whole
            parts.clear()


def pieces(
    path: PathLike,
    encoding: str,
    text_columns: Sequence[str],
    document: str,
    tokenizer: Tokenizer,
    reading: Reading | None = None,
) -> Iterator[Piece]:
    """The text at `path` in pieces of bounded size. Blank rows and lines are documents too."""
    require_choice("document", document, ("line", "file"))
    require(text_columns, "text_columns must name at least one column.")
    path, reading = existing(path), reading or Reading()
    strip_markup, clean = bool(tokenizer.strip_markup), tokenizer.visible
    is_dump = wikipedia.is_mediawiki_dump(path)
    with files_in(path) as files:
        for file in filter(wikipedia.is_part, files) if is_dump else files:
            reading.files.append(str(file))
            if wikipedia.is_part(file):
                pages = wikipedia.pages_of(file, strip_markup)
                yield from ((wikipedia.plain(markup), True) for _, markup in pages)
            elif tables.is_table(file, encoding):
                table = tables.open_table(file, encoding, text_columns)
                last = 0
                for row in read_rows([table], text_columns, reading):
                    yield from [("", True)] * (row.number - last - 1)
                    text = row.description(*text_columns, reads_lists=tokenizer.reads_lists)
                    yield clean(text), True
                    last = row.number
            elif strip_markup and file.suffix in (".html", ".htm", ".xhtml"):  # Tags span lines.
                yield clean(file.read_text(encoding)), True
            elif document == "line":
                yield from _lines(file, encoding, tokenizer)
            else:
                yield from _as_one_document(_lines(file, encoding, tokenizer))


def _lines(file: File, encoding: str, tokenizer: Tokenizer) -> Iterator[Piece]:
    for text, ends_line in file.pieces(encoding):
        visible = tokenizer.visible(text)
        if visible[-1:] != text[-1:]:  # Stripping markup drops the space before the next piece.
            visible += "\n"
        yield visible, ends_line


def _as_one_document(lines: Iterator[Piece]) -> Iterator[Piece]:
    """A line that ends in a broken word goes with the next, where the tokeniser can mend it."""
    held = ""
    for text, _ in lines:
        held += text
        if not prose.ends_in_a_hyphen(text):
            yield held, False
            held = ""
    yield held, True
