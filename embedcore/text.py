"""The one definition of a token."""

import unicodedata

import regex

# Marks and zero-width joiners continue a token, so Devanagari and Persian words stay whole.
_INSIDE = r"[\p{L}\p{M}\p{N}\u200c\u200d]"
_TOKEN = regex.compile(rf"[\p{{L}}\p{{N}}]{_INSIDE}*")

continues_token = regex.compile(_INSIDE).fullmatch


def normalize(text: str) -> str:
    """Lower-cases `text` and composes its accents, as `tokenize` does."""
    return unicodedata.normalize("NFC", text).lower()


def tokenize(text: str) -> list[str]:
    """Splits `text` into lower-case runs of letters, digits and combining marks.

    >>> tokenize("Café, 128GB!")
    ['café', '128gb']
    """
    return _TOKEN.findall(normalize(text))
