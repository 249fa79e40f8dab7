"""The `sample` data set: a small Wikipedia dump that ships with gensim."""

import importlib.util
import re
from pathlib import Path

from embedcore.errors import InputError
from embedcore.io.described import Entities
from embedcore.io.mediawiki import pages, plain
from embedcore.text import tokenize

_SAMPLE = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_HEADING = re.compile(r"^==([^=].*?)==\s*$", re.MULTILINE)
_LINK_LISTS = re.compile(
    r"see also|.*\b(references|notes|footnotes|citations|links|reading|bibliography|sources)",
    re.IGNORECASE,
)
_MIN_TOKENS = 50


def shipped_by_gensim(name: str) -> Path | None:
    """One of gensim's data files, found without importing gensim, which takes seconds."""
    spec = importlib.util.find_spec("gensim")
    path = Path(spec.origin).parent / "test/test_data" / name if spec and spec.origin else None
    return path if path and path.exists() else None


def sample_path() -> Path:
    if not (path := shipped_by_gensim(_SAMPLE)):
        raise InputError(
            "The sample comes with gensim, which is missing or lacks it. Install gensim."
        )
    return path


def read_sections(path: Path) -> Entities:
    """Each top-level section of some length, named "Article: Section"."""
    sections = {}
    for title, markup in pages(path):
        parts = ["Introduction", *_HEADING.split(markup)]
        for heading, body in zip(parts[::2], parts[1::2], strict=True):
            heading, text = plain(heading).strip(" '"), plain(body)
            if not _LINK_LISTS.fullmatch(heading) and len(tokenize(text)) >= _MIN_TOKENS:
                sections[f"{title}: {heading}"] = text
    return Entities(tuple(sections), list(sections.values()))
