"""MediaWiki dumps, streamed through gensim's reader."""

import collections
import heapq
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from embedcore.errors import InputError, require
from embedcore.io.described import Entities
from embedcore.io.files import one_file
from embedcore.text import Tokenizer

Page = tuple[str, str]  # A title and its markup.


def _head(path: Path) -> bytes:
    with one_file(path) as file, file.open_bytes() as stream:
        return stream.read(2000)


def is_dump(path: Path) -> bool:
    return path.is_file() and ".xml" in path.name.lower() and b"<mediawiki" in _head(path)


def site_of(path: Path) -> str:
    """The name by which Wikidata links to this wiki, such as "enwiki"."""
    match = re.search(rb"<dbname>(\w+)</dbname>", _head(path))
    return match[1].decode() if match else "enwiki"


def pages(path: Path) -> Iterator[Page]:
    """The title and markup of each article that is not a redirect."""
    from gensim.corpora.wikicorpus import extract_pages

    def is_article(page: Element, namespace: str, **_: object) -> bool:
        return page.find(f"{{{namespace}}}redirect") is None

    with one_file(path) as file, file.open_bytes() as stream:
        try:
            for title, markup, _ in extract_pages(stream, ("0",), is_article):
                if markup:
                    yield title, markup
        except (ParseError, ValueError, AttributeError) as error:
            raise InputError(
                f"{path} is not a whole MediaWiki dump ({error}). Download it again."
            ) from error


def plain(markup: str) -> str:
    from gensim.corpora.wikicorpus import filter_wiki

    return filter_wiki(markup)


def articles(path: Path) -> Iterator[str]:
    return (plain(markup) for _, markup in pages(path))


def read_longest(
    all_pages: Iterable[Page], how_many: int, first_words: int, tokenize: Tokenizer
) -> Entities:
    """The articles with the longest markup, as counts. The others are never parsed or held."""
    longest: list[tuple[int, str, bytes]] = []
    for title, markup in all_pages:
        if len(longest) < how_many or len(markup) > longest[0][0]:
            push = heapq.heappush if len(longest) < how_many else heapq.heappushpop
            push(longest, (len(markup), title, zlib.compress(markup.encode(), 1)))
    require(longest, "The dump has no articles.")
    packed = {title: markup for _, title, markup in sorted(longest, key=lambda page: page[1])}
    tokens = (tokenize(plain(zlib.decompress(markup).decode())) for markup in packed.values())
    bags = (collections.Counter(each[: first_words or None]).items() for each in tokens)
    return Entities.as_written(packed, bags)
