"""The text that a reader sees, without HTML, escaped line breaks or a terminal's colours."""

import html
import re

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
