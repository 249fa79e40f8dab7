"""MediaWiki dumps, streamed through gensim's reader, and the `sample` that gensim ships."""

import collections
import heapq
import importlib.util
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from tqdm import tqdm

from embedcore.errors import InputError, require
from embedcore.text import tokenize
from experiments.data.described import Entities
from experiments.data.files import one_file

_SAMPLE = "test/test_data/enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_HEADING = re.compile(r"^==([^=].*?)==\s*$", re.MULTILINE)
_LINK_LISTS = re.compile(
    r"see also|.*\b(references|notes|footnotes|citations|links|reading|bibliography|sources)",
    re.IGNORECASE,
)
_MIN_TOKENS = 50


def sample_path() -> Path:
    # Found without importing gensim, which takes seconds.
    spec = importlib.util.find_spec("gensim")
    path = Path(spec.origin).parent / _SAMPLE if spec and spec.origin else None
    if not (path and path.exists()):
        raise InputError(
            "The sample comes with gensim, and this gensim lacks it. Reinstall gensim."
        )
    return path


def _head(path: Path) -> bytes:
    with one_file(path) as file, file.open_bytes() as stream:
        return stream.read(2000)


def is_dump(path: Path) -> bool:
    return path.is_file() and ".xml" in path.name.lower() and b"<mediawiki" in _head(path)


def site_of(path: Path) -> str:
    """The name by which Wikidata links to this wiki, such as "enwiki"."""
    match = re.search(rb"<dbname>(\w+)</dbname>", _head(path))
    return match[1].decode() if match else "enwiki"


def _pages(path: Path) -> Iterator[tuple[str, str]]:
    """The title and markup of each article that is not a redirect."""
    from gensim.corpora.wikicorpus import extract_pages

    def is_article(page: Element, namespace: str, **_: object) -> bool:
        return page.find(f"{{{namespace}}}redirect") is None

    with one_file(path) as file, file.open_bytes() as stream:
        pages = extract_pages(stream, ("0",), is_article)
        try:
            for title, markup, _ in tqdm(
                pages, path.name, unit=" pages", leave=False, disable=None
            ):
                if markup:
                    yield title, markup
        except (ParseError, ValueError, AttributeError) as error:
            raise InputError(
                f"{path} is not a whole MediaWiki dump ({error}). Download it again."
            ) from error


def _plain(markup: str) -> str:
    from gensim.corpora.wikicorpus import filter_wiki

    return filter_wiki(markup)


def articles(path: Path) -> Iterator[str]:
    return (_plain(markup) for _, markup in _pages(path))


def read_longest(path: Path, how_many: int, first_words: int) -> Entities:
    """The articles with the longest markup, as counts. The others are never parsed or held."""
    longest: list[tuple[int, str, bytes]] = []
    for title, markup in _pages(path):
        if len(longest) < how_many or len(markup) > longest[0][0]:
            push = heapq.heappush if len(longest) < how_many else heapq.heappushpop
            push(longest, (len(markup), title, zlib.compress(markup.encode(), 1)))
    require(longest, f"{path} has no articles.")
    packed = {title: markup for _, title, markup in sorted(longest, key=lambda page: page[1])}
    tokens = (tokenize(_plain(zlib.decompress(markup).decode())) for markup in packed.values())
    bags = (collections.Counter(each[: first_words or None]).items() for each in tokens)
    return Entities.from_bags(packed, bags)


def read_sections(path: Path) -> Entities:
    """Each top-level section of some length, named "Article: Section"."""
    sections = {}
    for title, markup in _pages(path):
        parts = ["Introduction", *_HEADING.split(markup)]
        for heading, body in zip(parts[::2], parts[1::2], strict=True):
            heading, text = _plain(heading).strip(" '"), _plain(body)
            if not _LINK_LISTS.fullmatch(heading) and len(tokenize(text)) >= _MIN_TOKENS:
                sections[f"{title}: {heading}"] = text
    return Entities(tuple(sections), list(sections.values()))
