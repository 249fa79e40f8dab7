"""MediaWiki dumps, whole or in parts, streamed through gensim's reader."""

import collections
import heapq
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from embedcore.errors import InputError, require
from embedcore.io.entities import Entities
from embedcore.io.files import File, files_in
from embedcore.tokenizer import Tokenizer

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


def is_mediawiki_dump(path: Path) -> bool:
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


# MERGED from embedcore/io/wikidata.py
# The MoE-GloVe paper's attributes of Wikipedia articles, from a Wikidata JSON dump.


_INSTANCE_OF = "P31"
_FILM, _HUMAN = {"Q11424"}, {"Q5"}
# business, enterprise, public company, company
_BUSINESS = {"Q4830453", "Q6881511", "Q891723", "Q783794"}
_MUSIC = {"Q482994", "Q134556", "Q215380"}  # album, single, musical group

# The types of item that have each attribute (None: all), its property, and its number of classes.
_ATTRIBUTES: dict[str, tuple[set[str] | None, str, int]] = {
    "semantic_type": (None, _INSTANCE_OF, 13),
    "film_language": (_FILM, "P364", 3),
    "film_colour": (_FILM, "P462", 2),
    "film_country": (_FILM, "P495", 8),
    "music_country": (_MUSIC, "P495", 9),
    "music_genre": (_MUSIC, "P136", 13),
    "business_country": (_BUSINESS, "P17", 3),
    "business_legal_form": (_BUSINESS, "P1454", 7),
    "gender": (_HUMAN, "P21", 2),
    "citizenship": (_HUMAN, "P27", 2),
}


def is_wikidata_dump(file: File) -> bool:
    with file.open_bytes() as stream:
        return bool(
            re.match(
                rb'\[?\s*\{("id": ?"[QP]\d+", ?)?"type": ?"(item|property)", ?"', stream.read(100)
            )
        )


def _values(item: dict[str, Any], property_id: str) -> set[str]:
    claims = (item.get("claims") or {}).get(property_id, [])
    snaks = (claim["mainsnak"] for claim in claims if claim.get("rank") != "deprecated")
    values = (snak["datavalue"]["value"] for snak in snaks if "datavalue" in snak)
    return {value.get("id") or f"Q{value['numeric-id']}" for value in values}  # Older dumps.


def with_attributes(
    entities: Entities, file: File, site: str, progress: Callable[[Iterable], Iterable]
) -> Entities:
    """Labels the articles of `site`. Each attribute keeps its commonest classes, as item ids."""
    titles = set(entities.names)
    values: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
    for number, line in progress(file.lines("utf-8")):
        # Most items have no article, and parsing them would take most of the time.
        if f'"{site}"' not in line:
            continue
        try:
            item = json.loads(line.rstrip(","))
            title = (item.get("sitelinks") or {}).get(site, {}).get("title")
            if title not in titles:
                continue
            for attribute, (types, property_id, _) in _ATTRIBUTES.items():
                applies = types is None or types & _values(item, _INSTANCE_OF)
                if applies and (found := _values(item, property_id)):
                    values[attribute][title] = found
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file}, line {number}: this is not a whole Wikidata item. Download it again."
            ) from error
    require(values, f"No item in {file} links to one of these articles on {site}.")
    labels = {}
    for attribute, (_, _, classes) in _ATTRIBUTES.items():
        if by_title := values.get(attribute):
            sizes = collections.Counter(each for own in by_title.values() for each in sorted(own))
            kept = {name for name, _ in sizes.most_common(classes)}
            labels[attribute] = {title: own & kept for title, own in by_title.items()}
    return entities.labelled(labels)
