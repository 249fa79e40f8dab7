"""Reading running text from a user's files, for models of word senses.

Begin at `read_corpus`. Text is streamed as pieces: a piece is a stretch of text that cuts no
token, paired with whether a document ends there. So a document of any length takes little memory.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from embedcore import markup
from embedcore.archive import PathLike
from embedcore.corpus import PHRASE_THRESHOLD, Corpus, Piece
from embedcore.errors import require, require_choice
from embedcore.io import tables, wikipedia
from embedcore.io.files import File, existing_path, open_files
from embedcore.io.tables import ReadingSummary
from embedcore.tokenizer import Tokenizer, as_tokenizer

_HTML_SUFFIXES = (".html", ".htm", ".xhtml")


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
        encoding: The encoding of the text files.
        text_columns: The columns of a table that hold the text. Each row is a document.
        document: Whether a document of a text file is a "line" or the whole "file". Use "file"
            for hard-wrapped prose, whose hyphenated words it rejoins.
        strip_markup: Whether to keep only the visible text of HTML.
        tokenizer: A `Tokenizer` or its name: "whitespace" suits text that is already tokenised.
        phrases: Whether to join pairs such as "new york", which takes a second pass.
        phrase_threshold: A number between 0 and 1. A higher threshold finds fewer phrases.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "corpus.txt")
        ...     _ = path.write_text("The rock band.\\nThe hard rock!")
        ...     read_corpus(path, min_count=2).words
        ('the', 'rock')
    """
    tokenizer = dataclasses.replace(as_tokenizer(tokenizer), strip_markup=strip_markup)
    if phrases:
        first_pass = read_pieces(path, encoding, text_columns, document, tokenizer)
        texts = (text for text, _ in first_pass)
        tokenizer = tokenizer.with_phrases(texts, min_count, phrase_threshold)
    text_pieces = read_pieces(path, encoding, text_columns, document, tokenizer)
    corpus = Corpus.from_pieces(text_pieces, min_count, str(path), tokenizer)
    read_with = dict(corpus.read_with)
    read_with.update(encoding=encoding, text_columns=tuple(text_columns), document=document)
    return dataclasses.replace(corpus, read_with=read_with)


def documents(
    path: PathLike,
    *,
    encoding: str = "utf-8",
    text_columns: Sequence[str] = ("text",),
    document: str = "line",
    strip_markup: bool = True,
) -> Iterator[str]:
    """Streams the text of each document that is not blank, holding one document at a time.

    The arguments mean what they do in `read_corpus`.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "news.csv")
        ...     _ = path.write_text("id,body\\n1,Oil rose.\\n2,Wheat fell.")
        ...     list(documents(path, text_columns=["body"]))
        ['Oil rose.', 'Wheat fell.']
    """
    tokenizer = Tokenizer(strip_markup=strip_markup)
    texts: list[str] = []
    for text, ends_document in read_pieces(path, encoding, text_columns, document, tokenizer):
        texts.append(text)
        if ends_document:
            document_text = "".join(texts).strip()
            if document_text:
                yield document_text
            texts.clear()


def read_pieces(
    path: PathLike,
    encoding: str,
    text_columns: Sequence[str],
    document: str,
    tokenizer: Tokenizer,
    reading: ReadingSummary | None = None,
) -> Iterator[Piece]:
    """Streams the text at `path` in pieces, each with whether a document ends there.

    Blank rows and lines are documents too, so the documents are numbered as the rows and lines are.
    `tokenizer` only says how to read markup and lists. `reading` is told which files were read.
    """
    require_choice("document", document, ("line", "file"))
    require(text_columns, "text_columns must name at least one column.")
    path = existing_path(path)
    if reading is None:
        reading = ReadingSummary()
    strip_markup = bool(tokenizer.strip_markup)
    is_dump = wikipedia.is_mediawiki_dump(path)
    with open_files(path) as files:
        for file in files:
            is_dump_part = wikipedia.is_dump_part(file)
            if is_dump and not is_dump_part:  # An index or a checksum that came with the dump.
                continue
            reading.files.append(str(file))
            if is_dump_part:
                for article in wikipedia.articles_in_part(file, translate_links=strip_markup):
                    yield wikipedia.plain_text(article.markup), True
            elif tables.is_table(file, encoding):
                yield from _table_pieces(file, encoding, text_columns, tokenizer, reading)
            elif strip_markup and file.suffix in _HTML_SUFFIXES:
                # A page is read whole, because its tags span lines.
                yield tokenizer.visible(file.read_text(encoding)), True
            elif document == "line":
                yield from _line_pieces(file, encoding, tokenizer)
            else:
                yield from _as_one_document(_line_pieces(file, encoding, tokenizer))


def _table_pieces(
    file: File,
    encoding: str,
    text_columns: Sequence[str],
    tokenizer: Tokenizer,
    reading: ReadingSummary,
) -> Iterator[Piece]:
    """Yields each row of a table as a document."""
    table = tables.open_table(file, encoding, text_columns)
    previous_number = 0
    for row in tables.read_rows([table], text_columns, reading):
        for _blank_row in range(previous_number + 1, row.number):
            yield "", True
        text = row.description(*text_columns, reads_lists=tokenizer.reads_lists)
        yield tokenizer.visible(text), True
        previous_number = row.number


def _line_pieces(file: File, encoding: str, tokenizer: Tokenizer) -> Iterator[Piece]:
    """Yields each line of a text file as a document, without its markup."""
    for text, ends_line in file.line_pieces(encoding):
        visible = tokenizer.visible(text)
        # Stripping markup can drop the white space that separates this piece from the next.
        if visible[-1:] != text[-1:]:
            visible += "\n"
        yield visible, ends_line


def _as_one_document(line_pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Joins lines into one document.

    A line that ends in a hyphen shares a piece with the next line, so that the tokeniser can
    rejoin a word that was broken there.
    """
    pending = ""
    for text, _ in line_pieces:
        pending += text
        if not markup.ends_in_a_hyphen(text):
            yield pending, False
            pending = ""
    yield pending, True
