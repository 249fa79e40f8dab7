"""Running text from a user's files."""

import functools
from collections.abc import Iterator, Sequence

from embedcore.archive import PathLike
from embedcore.corpus import PHRASE_THRESHOLD, Corpus, Piece
from embedcore.errors import require, require_choice
from embedcore.io import mediawiki, records
from embedcore.io.files import File, existing, files_in
from embedcore.text import Tokenizer, as_tokenizer


def read_corpus(
    path: PathLike,
    *,
    min_count: int = 5,
    encoding: str = "utf-8",
    text_columns: Sequence[str] = ("text",),
    document: str = "line",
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
    read = functools.partial(pieces, path, encoding, text_columns, document)
    tokenizer = as_tokenizer(tokenizer)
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
    for text, ends_document in pieces(path, encoding, text_columns, document):
        parts.append(text)
        if ends_document:
            if whole := "".join(parts).strip():
                yield whole
            parts.clear()


def pieces(
    path: PathLike, encoding: str, text_columns: Sequence[str], document: str
) -> Iterator[Piece]:
    """The text at `path` in pieces of bounded size, however long a line is."""
    require_choice("document", document, ("line", "file"))
    require(text_columns, "text_columns must name at least one column.")
    path = existing(path)
    if mediawiki.is_dump(path):
        yield from ((text, True) for text in mediawiki.articles(path))
        return
    with files_in(path) as files:
        for file in files:
            yield from _pieces_of_file(file, encoding, text_columns, document)


def _pieces_of_file(
    file: File, encoding: str, text_columns: Sequence[str], document: str
) -> Iterator[Piece]:
    if file.suffix in records.TABLE_SUFFIXES or records.is_json(file, encoding):
        for row in records.read_rows(file, encoding, text_columns):
            yield row.text(*text_columns), True
    elif document == "line":
        yield from file.pieces(encoding)
    else:
        yield from ((text, False) for text, _ in file.pieces(encoding))
        yield "", True
