"""The text that a reader sees in HTML."""

import html
import re

from embedcore.io.records import without_colours

PAGE_SUFFIXES = (".html", ".htm", ".xhtml")

# What prose does not have: a closing tag, a tag with a quoted attribute, or one that stands alone.
_SIGN_OF_HTML = re.compile(
    r"""<(/[a-z][\w:]{0,20}>|[a-z]\w{0,20} +[\w:-]{1,30}=["']|(br|hr|p|li|ul|div) ?/?>|!--|!doc)""",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
_WITHIN_A_WORD = {"a", "b", "i", "u", "em", "strong", "span", "font", "mark", "sub", "wbr"}
_UNSEEN = {"script", "style", "template"}


def visible_text(text: str) -> str:
    """`text` without its HTML. Prose such as `a < b` or `List<String>` is left as it is."""
    if "<" in text and _SIGN_OF_HTML.search(text):
        from lxml import etree

        parser = etree.HTMLParser(target=_Collector(), encoding="utf-8", huge_tree=True)
        source = text.replace("\x00", " ").encode(errors="replace")
        text = etree.fromstring(b"<body>" + source, parser)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)
    return without_colours(text)


class _Collector:
    """Receives lxml's events, so that no tree is built, however deep the tags go."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._unseen = 0

    def start(self, tag: str, _: object) -> None:
        self._unseen += tag in _UNSEEN
        self._part_words(tag)

    def end(self, tag: str) -> None:
        self._unseen -= tag in _UNSEEN
        self._part_words(tag)

    def data(self, text: str) -> None:
        if not self._unseen:
            self._parts.append(text)

    def close(self) -> str:
        return " ".join("".join(self._parts).split())

    def _part_words(self, tag: str) -> None:
        if tag not in _WITHIN_A_WORD:
            self._parts.append(" ")
