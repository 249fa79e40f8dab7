"""The one definition of a token."""

import unicodedata
from collections.abc import Iterable

import regex

from embedcore.errors import require

MAX_TOKEN_CHARACTERS = 100_000

# Marks and zero-width joiners continue a token, so Devanagari and Persian words stay whole.
_INSIDE = r"[\p{L}\p{M}\p{N}\u200c\u200d\xad]"
_TOKEN = regex.compile(rf"[\p{{L}}\p{{N}}]{_INSIDE}*")

continues_token = regex.compile(_INSIDE).fullmatch


def normalize(text: str) -> str:
    """Lower-cases `text` and composes its accents, as `tokenize` does."""
    # Soft hyphens are invisible, and Python lower-cases a Turkish İ to an i with a second dot.
    return unicodedata.normalize("NFC", text).replace("\xad", "").replace("İ", "i").lower()


def tokenize(text: str) -> list[str]:
    """Splits `text` into lower-case runs of letters, digits and combining marks.

    >>> tokenize("Café, 128GB!")
    ['café', '128gb']
    """
    return _TOKEN.findall(normalize(text))


def require_short(tokens: Iterable[str], where: object) -> None:
    longest = max(tokens, key=len, default="")
    require(
        len(longest) <= MAX_TOKEN_CHARACTERS,
        f"{where} has a word of over {MAX_TOKEN_CHARACTERS:,} characters ({longest[:20]}...). "
        "Remove it, or put spaces between the words.",
    )
