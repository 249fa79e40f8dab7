"""Two things in running text that would give false words: web addresses, and broken words."""

import functools
import re

import regex

_DOMAINS = (
    "com|org|net|edu|gov|info|io|co|ly|be|me|tv|gl|app|dev|COM|ORG|EDU|GOV|"
    "de|fr|es|it|nl|ru|uk|ca|au|in|jp|cn|br|ch|at|eu|pl|se|dk|fi|pt|id|kr|mx|nz|za"
)
# Most texts have no address and no broken word. The two _SIGN patterns find that out quickly, since
# each starts with one plain character and only then looks behind it.
_SIGN_OF_A_HOST = re.compile(rf"\.(?:(?<=[wW]{{3}}\.)|(?:{_DOMAINS})/)")
# A host alone, as in "amazon.com", is a name. With a scheme, a www or a path it is an address.
_ADDRESS = regex.compile(
    rf"""(?: (?i:https?|ftps?|s3|gs)://
           | (?<![\w.-]) (?: (?i:www)\.(?=\w) | (?:[a-zA-Z\d-]++\.)+ (?:{_DOMAINS})/ ) )
         (?: [^\s<>"()\[\]|] | \( [^\s<>"()]*+ \) )*+""",
    regex.VERBOSE,
)

_HYPHEN = r"[-\u2010\xad]"
_LINE_BREAK = r"[ \t]*\r?\n"
_SIGN_OF_A_BREAK = re.compile(rf"\n(?:(?<={_HYPHEN}\n)|(?<={_HYPHEN}\s\n)|(?<={_HYPHEN}\s\s\n))")
_LETTERS = r"[\p{L}\p{M}]{2,}+"
_BROKEN = regex.compile(rf"\b({_LETTERS})({_HYPHEN}){_LINE_BREAK}[ \t]*(?=({_LETTERS}))")
_COMMON_WORDS = 10_000  # Further down the list stand other languages' syllables, such as "ver".

ends_in_a_hyphen = regex.compile(rf"(?r)\p{{L}}{_HYPHEN}{_LINE_BREAK}\Z").match


def without_addresses(text: str) -> str:
    """Spaces stand in an address's place, so the other words keep their offsets.

    >>> without_addresses("See https://example.org/a?utm_source=b, or amazon.com").split()
    ['See', 'or', 'amazon.com']
    """
    if "://" not in text and not _SIGN_OF_A_HOST.search(text):
        return text
    return _ADDRESS.sub(lambda address: " " * len(address[0]), text)


def with_whole_words(text: str) -> str:
    """Joins the words that a typesetter broke at a line's end. A compound keeps its hyphen.

    >>> with_whole_words("a well-\\nknown com-\\nmittee").split()
    ['a', 'well-', 'known', 'committee']
    """
    if not _SIGN_OF_A_BREAK.search(text):
        return text

    def mended(broken: regex.Match[str]) -> str:
        first, hyphen, second = broken.groups()
        follows_a_hyphen = text.endswith("-", 0, broken.start())  # As in "state-of-the-art".
        is_compound = follows_a_hyphen or _is_compound(first, second)
        return broken[0] if hyphen != "\xad" and is_compound else first

    return _BROKEN.sub(mended, text)


def _is_compound(first: str, second: str) -> bool:
    """As "Anglo-Saxon", or two English words that make no word together."""
    if second[0].isupper() and not first.isupper():
        return True
    words, common = _english_words()
    first, second = first.lower(), second.lower()
    return first in common and second in words and first + second not in words


@functools.cache
def _english_words() -> tuple[frozenset[str], frozenset[str]]:
    """All of wordninja's, and the commonest of them."""
    import wordninja

    by_rank = list(wordninja.DEFAULT_LANGUAGE_MODEL._wordcost)
    return frozenset(by_rank), frozenset(by_rank[:_COMMON_WORDS])
