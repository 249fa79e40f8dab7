"""Lists every use of some words in a corpus, as it was written, with its sense.

Begin with `concordance`. The corpus streams past once, in pieces, so memory does not grow with it.
"""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator

from embedcore.tokenizer import Tokenizer, token_offsets
from mixtures.senses.tag import Piece, TextReader

_CONTEXT_CHARACTERS = 80  # On either side of the word.

# A stretch of text that cuts no token, whether a document ends there, and the name of its file.
FilePiece = tuple[str, bool, str]


@dataclasses.dataclass
class Line:
    """One use of a word. `left`, `written` and `right` are consecutive text of its document."""

    file: str
    document: int  # The document's number within its file, from 1.
    start: int  # The word is document[start:end].
    end: int
    left: str
    written: str
    right: str
    word: str  # As the model spells it.
    sense: int | None = None
    probability: float = 0.0


def concordance(
    pieces: Iterable[FilePiece], words: Collection[str], tokenizer: Tokenizer, reader: TextReader
) -> Iterator[Line]:
    """Yields a line for each use of `words`, in the corpus's order."""
    # The reader takes tokens well ahead of the tags that it gives. So the lines wait here, and by
    # the time that a line is tagged, the text to its right has been read too.
    untagged: collections.deque[Line] = collections.deque()
    for tags, _ in reader.tags(_find_uses(pieces, words, tokenizer, found=untagged)):
        for token, sense, probability in tags:
            if token in words:
                line = untagged.popleft()
                yield dataclasses.replace(
                    line,
                    left=_whole_words_at_end(line.left),
                    right=_whole_words_at_start(line.right).rstrip("\r\n"),
                    sense=sense,
                    probability=probability,
                )


def _find_uses(
    pieces: Iterable[FilePiece],
    words: Collection[str],
    tokenizer: Tokenizer,
    found: collections.deque[Line],
) -> Iterator[Piece]:
    """Yields the tokens that need tagging, and meanwhile appends each use of `words` to `found`."""
    kept = _CONTEXT_CHARACTERS + 1  # The extra character shows whether the context cuts a word.
    document_numbers: collections.Counter[str] = collections.Counter()
    offset = 0  # Of this piece, in its document.
    earlier_text = ""  # The end of the document so far.
    unfinished: list[Line] = []  # The lines that need more text on their right.

    for text, ends_document, file in pieces:
        for line in unfinished:
            line.right += text[: kept - len(line.right)]

        tokens = tokenizer(text)
        positions = [position for position, token in enumerate(tokens) if token in words]
        spans = token_offsets(tokenizer, text) if positions else []
        for position in positions:
            start, end = spans[position]
            line = Line(
                file=file,
                document=document_numbers[file] + 1,
                start=offset + start,
                end=offset + end,
                left=(earlier_text + text[max(start - kept, 0) : start])[-kept:],
                written=text[start:end],
                right=text[end : end + kept],
                word=tokens[position],
            )
            found.append(line)
            unfinished.append(line)

        is_whole_document = ends_document and offset == 0
        if positions or not is_whole_document:
            yield tokens, ends_document

        if ends_document:
            document_numbers[file] += 1
            offset = 0
            earlier_text = ""
            unfinished = []
        else:
            offset += len(text)
            earlier_text = (earlier_text + text)[-kept:]
            unfinished = [line for line in unfinished if len(line.right) < kept]


def _whole_words_at_start(text: str) -> str:
    """Returns the mirror image of `_whole_words_at_end`."""
    return _whole_words_at_end(text[::-1])[::-1]


def _whole_words_at_end(text: str) -> str:
    """Shortens a text that is over the contexts' length, if possible to the start of a word."""
    if len(text) <= _CONTEXT_CHARACTERS:
        return text
    from_a_word = re.sub(r"^\S*\s+", "", text)
    return from_a_word[-_CONTEXT_CHARACTERS:] if from_a_word.strip() else text[1:]
