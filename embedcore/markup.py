"""The text that a reader sees, without HTML, escaped line breaks or a terminal's colours."""

import functools
import html
import re

import regex

# What prose does not have: a closing tag, a quoted attribute, or a tag that parts paragraphs.
_SIGN_OF_HTML = re.compile(
    r"""<(/[a-z][\w:]{0,20}>|[a-z]\w{0,20} +[\w:-]{1,30}=["']|[bh]r ?/?>|(p|li|ul|div)>[\w<]|"""
    r"!--|!doc)",
    re.IGNORECASE,
)
# A "<", with the tag that it opens if that is well formed. Attributes have at least one value.
_OPENING = re.compile(r"<(?:(/?)([a-z][\w:-]*)(?:\s*/?|\s[^<>=]*=[^<>]*)>|(!--)|[!?])?", re.I)
# A parser takes all that follows these for their content, up to a closing tag.
_RAW = {"script", "style", "template", "title", "textarea", "iframe", "xmp", "plaintext"}
_UNSEEN = {"script", "style", "template"}
_WITHIN_A_WORD = {"a", "b", "i", "u", "em", "strong", "span", "font", "mark", "sub", "wbr"}
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
_PATH_OR_TEX = re.compile(r"\\[^\Wnrtux]|\b[A-Z]:\\|[$({]\\|(^|\s)\\[nrt][a-z]")
_MOST_LAYERS = 3  # HTML is often escaped inside HTML or JSON.


def visible_text(text: str) -> str:
    """`text` without its markup. Prose such as `a < b` or `List<String>` is left as it is."""
    for _ in range(_MOST_LAYERS):
        before = text
        if "\\" in text and not _PATH_OR_TEX.search(text):
            text = re.sub(r"\\+[nrt]", " ", text)
        if "<" in text and _SIGN_OF_HTML.search(text):
            text = _parsed(text)
        if (text := unescaped(text)) == before:
            break
    return without_colours(text)


def unescaped(text: str) -> str:
    """Decodes `&amp;` and the like, but not `&copy=1` in an address, as a browser would."""
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text) if "&" in text else text


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text) if "\x1b" in text else text


def _parsed(text: str) -> str:
    from lxml import etree
    from lxml.html.defs import tags

    closed, last_comment = set(re.findall(r"</([\w:-]+)", text.lower())), text.rfind("-->")

    def escaped_unless_tag(found: re.Match[str]) -> str:
        name = (found[2] or "").lower()
        is_tag = name in closed or (name not in _RAW and (name in tags or "=" in found[0]))
        is_other = found[0] in ("<!", "<?") or (found[3] and found.start() < last_comment)
        return found[0] if is_tag or is_other else f"&lt;{found[0][1:]}"

    source = _OPENING.sub(escaped_unless_tag, text.replace("\x00", " ")).encode(errors="replace")
    parser = etree.HTMLParser(target=_Collector(), encoding="utf-8", huge_tree=True)
    return etree.fromstring(b"<body>" + source, parser)


class _Collector:
    """Receives lxml's events, so that no tree is built, however deep the tags go."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._unseen = 0

    def start(self, tag: str, _: object) -> None:
        self._unseen += tag in _UNSEEN
        self.data(" " * (tag not in _WITHIN_A_WORD))

    def end(self, tag: str) -> None:
        self._unseen -= tag in _UNSEEN
        self.data(" " * (tag not in _WITHIN_A_WORD))

    def data(self, text: str) -> None:
        if not self._unseen:
            self._parts.append(text)

    def close(self) -> str:
        return " ".join("".join(self._parts).split())


# MERGED from embedcore/prose.py
# Two things in running text that would give false words: web addresses, and broken words.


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
