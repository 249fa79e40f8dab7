"""MediaWiki dumps, whole or in parts, streamed through gensim's reader."""

import collections
import heapq
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from embedcore.errors import InputError, require
from embedcore.io.described import Entities
from embedcore.io.files import File, files_in
from embedcore.text import Tokenizer

Page = tuple[str, str]  # A title and its markup.

# What Wikimedia serves beside a dump: indexes, checksums and the like.
_COMPANION = re.compile(r"\w+wiki\w*-(latest|\d{8})-.*|dumpstatus\.json|readme.*", re.IGNORECASE)
_PICTURE = re.compile(r"\[\[\w+:(?=[^][|]{1,240}\.(jpe?g|png|svg|gif)\b)", re.IGNORECASE)


def _head(file: File) -> str:
    with file.open_bytes() as stream:
        return stream.read(20_000).decode(errors="replace")


def is_part(file: File) -> bool:
    return bool(re.search(r"\.xml|wiki", file.name.name.lower())) and (
        "<mediawiki" in _head(file)[:2000]
    )


def is_dump(path: Path) -> bool:
    """Whether `path` is a dump, or a folder or archive of its parts and nothing else of note."""
    if re.search(r"\.(tar|tgz)", path.name) and not re.search(r"\.xml|wiki", path.name):
        return False  # Listing a tar means reading all of it.
    with files_in(path) as files:
        is_known = (_COMPANION.fullmatch(file.name.name) or is_part(file) for file in files)
        return all(is_known) and any(map(is_part, files))


def site_of(path: Path) -> str:
    """The name by which Wikidata links to this wiki, such as "enwiki"."""
    with files_in(path) as files:
        match = re.search(r"<dbname>(\w+)</dbname>", _head(next(filter(is_part, files))))
    return match[1] if match else "enwiki"


def pages(path: Path, own_namespaces: bool = True) -> Iterator[Page]:
    """The title and markup of each article that is not a redirect."""
    with files_in(path) as files:
        for file in filter(is_part, files):
            yield from pages_of(file, own_namespaces)


def pages_of(file: File, own_namespaces: bool) -> Iterator[Page]:
    """With `own_namespaces`, links to files and categories get the names that gensim removes."""
    from gensim.corpora.wikicorpus import extract_pages

    def is_article(page: Element, namespace: str, **_: object) -> bool:
        return page.find(f"{{{namespace}}}redirect") is None

    local = dict(re.findall(r'<namespace key="(6|14)"[^>/]*>([^<]+)<', _head(file)))
    renamings = [
        (re.compile(rf"\[\[\s*{re.escape(local[key])}\s*:", re.IGNORECASE), f"[[{english}:")
        for key, english in [("6", "File"), ("14", "Category")]
        if own_namespaces and local.get(key, english) != english
    ]
    if renamings:  # A dump does not list a namespace's other names, such as Bild for Datei.
        renamings.append((_PICTURE, "[[File:"))
    with file.open_bytes() as stream:
        try:
            for title, markup, _ in extract_pages(stream, ("0",), is_article):
                for pattern, english in renamings:
                    markup = pattern.sub(english, markup or "")
                if markup:
                    yield title, markup
        except (ParseError, ValueError, AttributeError, LookupError) as error:
            raise InputError(
                f"{file} is not a whole MediaWiki dump ({error}). Download it again."
            ) from error


def plain(markup: str) -> str:
    from gensim.corpora.wikicorpus import filter_wiki

    return filter_wiki(markup)


def read_longest(all_pages: Iterable[Page], how_many: int, tokenize: Tokenizer) -> Entities:
    """The articles with the longest markup, as counts. The others are never parsed or held."""
    longest: list[tuple[int, str, bytes]] = []
    for title, markup in all_pages:
        if len(longest) < how_many or len(markup) > longest[0][0]:
            push = heapq.heappush if len(longest) < how_many else heapq.heappushpop
            push(longest, (len(markup), title, zlib.compress(markup.encode(), 1)))
    require(longest, "The dump has no articles.")
    packed = {title: markup for _, title, markup in sorted(longest, key=lambda page: page[1])}
    tokens = (tokenize(plain(zlib.decompress(markup).decode())) for markup in packed.values())
    bags = (collections.Counter(each).items() for each in tokens)
    return Entities.from_bags(packed, bags)
