"""Running text from a user's files."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

from embedcore.archive import PathLike
from embedcore.corpus import PHRASE_THRESHOLD, Corpus, Piece
from embedcore.errors import require, require_choice
from embedcore.io import mediawiki, tables
from embedcore.io.files import existing, files_in
from embedcore.io.records import Reading, read_rows
from embedcore.markup import visible_text
from embedcore.text import Tokenizer, as_tokenizer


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
    read = functools.partial(pieces, path, encoding, text_columns, document, strip_markup)
    tokenizer = dataclasses.replace(as_tokenizer(tokenizer), strip_markup=strip_markup)
    if phrases:
        tokenizer = tokenizer.with_phrases(
            (text for text, _ in read()), min_count, phrase_threshold
        )
    return Corpus.from_pieces(read(), min_count, str(path), tokenizer)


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
    for text, ends_document in pieces(path, encoding, text_columns, document, strip_markup):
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
    strip_markup: bool,
    reading: Reading | None = None,
) -> Iterator[Piece]:
    """The text at `path` in pieces of bounded size. Blank rows and lines are documents too."""
    require_choice("document", document, ("line", "file"))
    require(text_columns, "text_columns must name at least one column.")
    path, reading = existing(path), reading or Reading()
    clean: Callable[[str], str] = visible_text if strip_markup else str
    is_dump = mediawiki.is_dump(path)
    with files_in(path) as files:
        for file in filter(mediawiki.is_part, files) if is_dump else files:
            reading.files.append(str(file))
            if mediawiki.is_part(file):
                pages = mediawiki.pages_of(file, strip_markup)
                yield from ((mediawiki.plain(markup), True) for _, markup in pages)
            elif tables.is_table(file, encoding):
                table = tables.open_table(file, encoding, text_columns)
                last = 0
                for row in read_rows([table], text_columns, reading):
                    yield from [("", True)] * (row.number - last - 1)
                    yield clean(row.description(*text_columns)), True
                    last = row.number
            elif strip_markup and file.suffix in (".html", ".htm", ".xhtml"):  # Tags span lines.
                yield clean(file.read_text(encoding)), True
            else:
                for text, ends_line in file.pieces(encoding):
                    # Stripping markup drops the space that parts a piece from the next.
                    own = clean(text)
                    own += "\n" * (own[-1:] != text[-1:])
                    yield own, ends_line and document == "line"
                yield from [("", True)] * (document == "file")
