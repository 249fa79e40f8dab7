"""Cleans raw text before it is tokenised, so that it gives no false words.

`visible_text` removes HTML, escaped line breaks and a terminal's colour codes.
`blank_web_addresses` removes web addresses. `rejoin_hyphenated_words` rejoins words that were
hyphenated at the end of a line.

Most texts need none of this, so each step first makes a quick search for a sign that it is needed.
"""

import functools
import html
import re

import regex

# HTML and escapes

_MAX_LAYERS = 3  # HTML is often escaped inside HTML or JSON, so the cleaning is repeated.

_SIGN_OF_HTML = re.compile(
    r"""<( /[a-z][\w:]{0,20}>                     # A closing tag
         | [a-z]\w{0,20}[ ]+[\w:-]{1,30}=["']     # A tag with a quoted attribute
         | [bh]r[ ]?/?> | (p|li|ul|div)>[\w<]     # A tag that separates paragraphs
         | !-- | !doc                             # A comment or a doctype
         )""",
    re.IGNORECASE | re.VERBOSE,
)
# This matches every "<", together with the markup that it opens if that is well formed.
_ANGLE_BRACKET = re.compile(
    r"""<(?: /? (?P<tag>[a-z][\w:-]*)
             (?: \s*/? | \s[^<>=]*=[^<>]* ) >     # If there are attributes, one has a value.
           | (?P<comment>!--)
           | [!?]                                 # A declaration, such as <!DOCTYPE or <?xml
         )?""",
    re.IGNORECASE | re.VERBOSE,
)
# A parser takes all that follows one of these tags as its content, up to the closing tag.
_RAW_TEXT_TAGS = {"script", "style", "template", "title", "textarea", "iframe", "xmp", "plaintext"}
# A browser doesn't show the content of these tags.
_HIDDEN_TAGS = {"script", "style", "template"}
# These tags can stand within a word. Every other tag separates words.
_INLINE_TAGS = {"a", "b", "i", "u", "em", "strong", "span", "font", "mark", "sub", "wbr"}

# This matches an HTML entity, even one that was escaped repeatedly, as in "&amp;amp;lt;".
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
# In a Windows path or in TeX, as in C:\new or $\theta$, a "\n" or "\t" is not an escape.
_SIGN_OF_PATH_OR_TEX = re.compile(r"\\[^\Wnrtux]|\b[A-Z]:\\|[$({]\\|(^|\s)\\[nrt][a-z]")


def visible_text(text: str) -> str:
    """Returns the text that a reader would see, without HTML, escaped line breaks or colour codes.

    Prose such as `a < b` or `List<String>` is left as it is.
    """
    for _ in range(_MAX_LAYERS):
        previous = text
        if "\\" in text and not _SIGN_OF_PATH_OR_TEX.search(text):
            text = re.sub(r"\\+[nrt]", " ", text)
        if "<" in text and _SIGN_OF_HTML.search(text):
            text = _strip_html(text)
        text = decode_html_entities(text)
        if text == previous:
            break
    return without_ansi_colours(text)


def decode_html_entities(text: str) -> str:
    """Decodes HTML entities such as `&amp;`.

    Unlike a browser, this needs the semicolon, so `&copy=1` in a web address stays as it is.
    """
    if "&" not in text:
        return text
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)


def without_ansi_colours(text: str) -> str:
    """Removes the ANSI escape codes that colour text in a terminal."""
    if "\x1b" not in text:
        return text
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def _strip_html(text: str) -> str:
    """Parses `text` as HTML, and returns the visible words with single spaces between them."""
    from lxml import etree  # Only text with HTML needs to load lxml.

    source = _escape_stray_brackets(text).encode(errors="replace")
    parser = etree.HTMLParser(target=_TextCollector(), encoding="utf-8", huge_tree=True)
    return etree.fromstring(b"<body>" + source, parser)


def _escape_stray_brackets(text: str) -> str:
    """Escapes each "<" that opens no markup, so that the parser keeps the text after it."""
    from lxml.html.defs import tags as standard_tags  # Only text with HTML needs to load lxml.

    closed_tags = set(re.findall(r"</([\w:-]+)", text.lower()))
    last_comment_end = text.rfind("-->")

    def opens_markup(bracket: re.Match[str]) -> bool:
        if bracket["comment"]:
            return bracket.start() < last_comment_end
        if not bracket["tag"]:
            return bracket[0] in ("<!", "<?")
        tag = bracket["tag"].lower()
        if tag in closed_tags:
            return True
        if tag in _RAW_TEXT_TAGS:  # It is never closed, so it would swallow the rest of the text.
            return False
        has_attribute = "=" in bracket[0]
        return tag in standard_tags or has_attribute

    def escape_if_stray(bracket: re.Match[str]) -> str:
        if opens_markup(bracket):
            return bracket[0]
        return "&lt;" + bracket[0].removeprefix("<")

    return _ANGLE_BRACKET.sub(escape_if_stray, text.replace("\x00", " "))


class _TextCollector:
    """Collects the visible text from the events of lxml's parser, which calls these methods.

    No tree is built, so the tags may nest to any depth.
    """

    def __init__(self) -> None:
        self._strings: list[str] = []
        self._open_hidden_tags = 0

    def start(self, tag: str, attributes: object) -> None:
        if tag in _HIDDEN_TAGS:
            self._open_hidden_tags += 1
        if tag not in _INLINE_TAGS:
            self.data(" ")

    def end(self, tag: str) -> None:
        if tag in _HIDDEN_TAGS:
            self._open_hidden_tags -= 1
        if tag not in _INLINE_TAGS:
            self.data(" ")

    def data(self, text: str) -> None:
        if self._open_hidden_tags == 0:
            self._strings.append(text)

    def close(self) -> str:
        text = "".join(self._strings)
        return " ".join(text.split())


# Web addresses

_DOMAINS = (
    "com|org|net|edu|gov|info|io|co|ly|be|me|tv|gl|app|dev|COM|ORG|EDU|GOV|"
    "de|fr|es|it|nl|ru|uk|ca|au|in|jp|cn|br|ch|at|eu|pl|se|dk|fi|pt|id|kr|mx|nz|za"
)
# This finds "www." or the like of ".com/". It is fast because it starts with one plain character,
# and only then looks behind.
_SIGN_OF_HOST = re.compile(rf"\.(?:(?<=[wW]{{3}}\.)|(?:{_DOMAINS})/)")
# A host alone, as in "amazon.com", is a name. With a scheme, a www or a path it is an address.
_ADDRESS = regex.compile(
    rf"""(?: (?i:https?|ftps?|s3|gs)://
           | (?<![\w.-]) (?: (?i:www)\.(?=\w) | (?:[a-zA-Z\d-]++\.)+ (?:{_DOMAINS})/ ) )
         (?: [^\s<>"()\[\]|] | \( [^\s<>"()]*+ \) )*+    # The rest may have paired brackets.""",
    regex.VERBOSE,
)


def blank_web_addresses(text: str) -> str:
    """Replaces each web address by as many spaces, so that the other words keep their offsets.

    >>> blank_web_addresses("See https://example.org/a?utm_source=b, or amazon.com").split()
    ['See', 'or', 'amazon.com']
    """
    if "://" not in text and not _SIGN_OF_HOST.search(text):
        return text
    return _ADDRESS.sub(lambda address: " " * len(address[0]), text)


# Words that were hyphenated at the end of a line

_SOFT_HYPHEN = "\xad"
_HYPHEN = r"[-\u2010\xad]"
_LINE_BREAK = r"[ \t]*\r?\n"
_LETTERS = r"[\p{L}\p{M}]{2,}+"
# This finds a hyphen at most two spaces before a newline. It is fast because it starts with one
# plain character, and only then looks behind.
_SIGN_OF_BREAK = re.compile(rf"\n(?:(?<={_HYPHEN}\n)|(?<={_HYPHEN}\s\n)|(?<={_HYPHEN}\s\s\n))")
# The groups are the first half, the hyphen and the second half, which is only looked ahead at.
_BROKEN_WORD = regex.compile(rf"\b({_LETTERS})({_HYPHEN}){_LINE_BREAK}[ \t]*(?=({_LETTERS}))")
# The flag (?r) matches backwards from the end of the text.
_FINAL_HYPHEN = regex.compile(rf"(?r)\p{{L}}{_HYPHEN}{_LINE_BREAK}\Z")
# Further down wordninja's list stand other languages' syllables, such as "ver".
_COMMON_WORDS = 10_000


def rejoin_hyphenated_words(text: str) -> str:
    """Rejoins the words that were hyphenated at the end of a line. A compound keeps its hyphen.

    >>> rejoin_hyphenated_words("a well-\\nknown com-\\nmittee").split()
    ['a', 'well-', 'known', 'committee']
    """
    if not _SIGN_OF_BREAK.search(text):
        return text

    def remove_break(broken: regex.Match[str]) -> str:
        first_half, hyphen, second_half = broken.groups()
        follows_hyphen = text.endswith("-", 0, broken.start())  # As in "state-of-the-art".
        is_compound = follows_hyphen or _is_compound(first_half, second_half)
        if is_compound and hyphen != _SOFT_HYPHEN:
            return broken[0]
        return first_half

    return _BROKEN_WORD.sub(remove_break, text)


def ends_in_a_hyphen(text: str) -> bool:
    """Returns whether `text` ends with a letter, a hyphen and a line break."""
    return _FINAL_HYPHEN.match(text) is not None


def _is_compound(first_half: str, second_half: str) -> bool:
    """Returns whether the hyphen between two halves belongs to the spelling.

    It does in a name such as "Anglo-Saxon", and between two English words that together make no
    English word.
    """
    if second_half[0].isupper() and not first_half.isupper():
        return True
    all_words, common_words = _english_words()
    first = first_half.lower()
    second = second_half.lower()
    return first in common_words and second in all_words and first + second not in all_words


@functools.cache
def _english_words() -> tuple[frozenset[str], frozenset[str]]:
    """Returns all of the words in wordninja's English list, and the commonest of them."""
    import wordninja  # Importing it loads the list, which few texts need.

    # wordninja has no public way to list its words.
    commonest_first = list(wordninja.DEFAULT_LANGUAGE_MODEL._wordcost)  # noqa: SLF001
    return frozenset(commonest_first), frozenset(commonest_first[:_COMMON_WORDS])
