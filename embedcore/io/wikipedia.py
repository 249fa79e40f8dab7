"""Reading Wikipedia: articles from a MediaWiki dump, and their labels from a Wikidata dump.

A MediaWiki dump is one XML file, or several, which we call its parts. It is streamed through
gensim's reader. Begin at `articles`. gensim is slow to import, so only the functions that need it
import it.
"""

import collections
import heapq
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from embedcore.errors import InputError, require
from embedcore.io.entities import Entities
from embedcore.io.files import File, open_files
from embedcore.tokenizer import Tokenizer

_ENGLISH_SITE = "enwiki"
_HEADER_BYTES = 20_000  # Enough for the <siteinfo> with which a dump begins.
_ARTICLE_NAMESPACE = "0"
# The numbers and English names of the namespaces whose links gensim removes.
_LINK_NAMESPACES = {"6": "File", "14": "Category"}
_PICTURE_LINK = re.compile(r"\[\[\w+:(?=[^][|]{1,240}\.(jpe?g|png|svg|gif)\b)", re.IGNORECASE)
_DUMP_LIKE_NAME = re.compile(r"\.xml|wiki")
# What Wikimedia serves beside a dump: indexes, checksums and the like.
_COMPANION_NAME = re.compile(
    r"\w+wiki\w*-(latest|\d{8})-.*|dumpstatus\.json|readme.*", re.IGNORECASE
)


class Article(NamedTuple):
    title: str
    markup: str


def articles(path: Path, translate_links: bool = True) -> Iterator[Article]:
    """Streams the articles of the dump at `path`, as `articles_in_part` does for each part."""
    with open_files(path) as files:
        for file in files:
            if is_dump_part(file):
                yield from articles_in_part(file, translate_links)


def articles_in_part(file: File, translate_links: bool) -> Iterator[Article]:
    """Streams the articles of one XML file, without the redirects.

    With `translate_links`, links to files and categories get their English prefixes, which are
    the only ones that `plain_text` removes.
    """
    from gensim.corpora.wikicorpus import extract_pages

    def is_not_redirect(page: Element, namespace: str, **_: object) -> bool:
        return page.find(f"{{{namespace}}}redirect") is None

    translations = _link_translations(file) if translate_links else []
    with file.open_bytes() as stream:
        try:
            for title, markup, _ in extract_pages(stream, (_ARTICLE_NAMESPACE,), is_not_redirect):
                if not markup:
                    continue
                for local_prefix, english_prefix in translations:
                    markup = local_prefix.sub(english_prefix, markup)
                yield Article(title, markup)
        except (ParseError, ValueError, AttributeError, LookupError) as error:
            raise InputError(
                f"{file} is not a whole MediaWiki dump ({error}). Download it again."
            ) from error


def _link_translations(file: File) -> list[tuple[re.Pattern[str], str]]:
    """Pairs each local prefix of a link, such as "[[Kategorie:", with its English form."""
    local_names = dict(re.findall(r'<namespace key="(6|14)"[^>/]*>([^<]+)<', _read_header(file)))
    translations = []
    for number, english_name in _LINK_NAMESPACES.items():
        local_name = local_names.get(number, english_name)
        if local_name != english_name:
            local_prefix = re.compile(rf"\[\[\s*{re.escape(local_name)}\s*:", re.IGNORECASE)
            translations.append((local_prefix, f"[[{english_name}:"))
    # A dump does not list a namespace's other names, such as Bild for Datei. So a link to a
    # picture is also recognised by the suffix of its file.
    if translations:
        translations.append((_PICTURE_LINK, "[[File:"))
    return translations


def plain_text(markup: str) -> str:
    """Removes the templates, tables and link syntax from an article's markup."""
    from gensim.corpora.wikicorpus import filter_wiki

    return filter_wiki(markup)


class _PackedArticle(NamedTuple):
    """An article that is compressed to save memory. Such articles sort by their length."""

    length: int
    title: str
    compressed_markup: bytes


def count_longest(all_articles: Iterable[Article], how_many: int, tokenizer: Tokenizer) -> Entities:
    """Counts the words of the `how_many` articles that have the longest markup.

    The other articles are never parsed. The entities are in order of title.
    """
    longest: list[_PackedArticle] = []  # A heap, with its shortest article first.
    for title, markup in all_articles:
        is_full = len(longest) >= how_many
        if is_full and len(markup) <= longest[0].length:
            continue
        packed = _PackedArticle(len(markup), title, zlib.compress(markup.encode(), level=1))
        if is_full:
            heapq.heappushpop(longest, packed)
        else:
            heapq.heappush(longest, packed)
    require(longest, "The dump has no articles.")

    by_title = {packed.title: packed for packed in longest}
    titles = sorted(by_title)

    def count_words(title: str) -> Iterable[tuple[str, float]]:
        markup = zlib.decompress(by_title[title].compressed_markup).decode()
        return collections.Counter(tokenizer(plain_text(markup))).items()

    return Entities.from_bags(titles, (count_words(title) for title in titles))


def is_mediawiki_dump(path: Path) -> bool:
    """Whether `path` is a dump, or a folder or archive of only its parts and their companions."""
    # Listing a tar means reading all of it, so a tar is opened only if its name suggests a dump.
    is_tar = re.search(r"\.(tar|tgz)", path.name)
    if is_tar and not _DUMP_LIKE_NAME.search(path.name):
        return False
    with open_files(path) as files:
        for file in files:
            if not _COMPANION_NAME.fullmatch(file.name.name) and not is_dump_part(file):
                return False
        return any(is_dump_part(file) for file in files)


def is_dump_part(file: File) -> bool:
    """Whether `file` is the XML of a MediaWiki dump, by its name and its opening tag."""
    if not _DUMP_LIKE_NAME.search(file.name.name.lower()):
        return False
    return "<mediawiki" in _read_header(file)[:2000]


def site_name(path: Path) -> str:
    """Returns the name by which Wikidata links to the wiki of a dump, such as "dewiki".

    Entities that come from anything but a dump are taken to be articles of English Wikipedia.
    """
    if not is_mediawiki_dump(path):
        return _ENGLISH_SITE
    with open_files(path) as files:
        first_part = next(file for file in files if is_dump_part(file))
        match = re.search(r"<dbname>(\w+)</dbname>", _read_header(first_part))
    return match[1] if match else _ENGLISH_SITE


def _read_header(file: File) -> str:
    with file.open_bytes() as stream:
        return stream.read(_HEADER_BYTES).decode(errors="replace")


# The MoE-GloVe paper's attributes of articles, from a Wikidata JSON dump

_INSTANCE_OF = "P31"
_FILM = {"Q11424"}
_HUMAN = {"Q5"}
_MUSIC = {"Q482994", "Q134556", "Q215380"}  # Album, single and musical group.
# Business, enterprise, public company and company.
_BUSINESS = {"Q4830453", "Q6881511", "Q891723", "Q783794"}

_WIKIDATA_START = re.compile(rb'\[?\s*\{("id": ?"[QP]\d+", ?)?"type": ?"(item|property)", ?"')


class _Attribute(NamedTuple):
    item_types: set[str] | None  # Only instances of these have the attribute. None means any item.
    property_id: str
    classes: int  # How many classes the attribute had in the paper.


_ATTRIBUTES = {
    "semantic_type": _Attribute(None, _INSTANCE_OF, classes=13),
    "film_language": _Attribute(_FILM, "P364", classes=3),
    "film_colour": _Attribute(_FILM, "P462", classes=2),
    "film_country": _Attribute(_FILM, "P495", classes=8),
    "music_country": _Attribute(_MUSIC, "P495", classes=9),
    "music_genre": _Attribute(_MUSIC, "P136", classes=13),
    "business_country": _Attribute(_BUSINESS, "P17", classes=3),
    "business_legal_form": _Attribute(_BUSINESS, "P1454", classes=7),
    "gender": _Attribute(_HUMAN, "P21", classes=2),
    "citizenship": _Attribute(_HUMAN, "P27", classes=2),
}


def is_wikidata_dump(file: File) -> bool:
    with file.open_bytes() as stream:
        return _WIKIDATA_START.match(stream.read(100)) is not None


def with_wikidata_labels(
    entities: Entities, file: File, site: str, progress: Callable[[Iterable], Iterable]
) -> Entities:
    """Labels `entities`, which are articles of the wiki `site`, from the Wikidata dump `file`.

    Each attribute keeps its commonest classes, which are item ids. `progress` wraps the lines of
    the dump, to show a progress bar.
    """
    titles = set(entities.names)
    # For each attribute, the classes of each article that has any.
    all_labels: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
    for number, line in progress(file.lines("utf-8")):
        # Most items have no article, and parsing them would take most of the time.
        if f'"{site}"' not in line:
            continue
        try:
            item = json.loads(line.rstrip(","))
            sitelinks = item.get("sitelinks") or {}
            title = sitelinks.get(site, {}).get("title")
            if title in titles:
                for name, classes in _attributes_of(item).items():
                    all_labels[name][title] = classes
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file}, line {number}: this is not a whole Wikidata item. Download it again."
            ) from error
    require(all_labels, f"No item in {file} links to one of these articles on {site}.")

    labels = {}
    for name, attribute in _ATTRIBUTES.items():
        if name in all_labels:
            labels[name] = _keep_commonest_classes(all_labels[name], attribute.classes)
    return entities.labelled(labels)


def _attributes_of(item: dict[str, Any]) -> dict[str, set[str]]:
    """Returns a Wikidata item's classes under each attribute for which it has a value."""
    item_types = _property_values(item, _INSTANCE_OF)
    attributes = {}
    for name, attribute in _ATTRIBUTES.items():
        applies = attribute.item_types is None or not item_types.isdisjoint(attribute.item_types)
        if not applies:
            continue
        if classes := _property_values(item, attribute.property_id):
            attributes[name] = classes
    return attributes


def _property_values(item: dict[str, Any], property_id: str) -> set[str]:
    """Returns the ids of the items that a property of `item` points to."""
    claims = item.get("claims") or {}
    ids = set()
    for claim in claims.get(property_id, []):
        if claim.get("rank") == "deprecated" or "datavalue" not in claim["mainsnak"]:
            continue
        value = claim["mainsnak"]["datavalue"]["value"]
        ids.add(value.get("id") or f"Q{value['numeric-id']}")  # Older dumps have only the number.
    return ids


def _keep_commonest_classes(
    classes_by_title: dict[str, set[str]], how_many: int
) -> dict[str, set[str]]:
    class_sizes: collections.Counter[str] = collections.Counter()
    for classes in classes_by_title.values():
        class_sizes.update(sorted(classes))  # Sorted, so that ties break alike in every process.
    commonest = {name for name, _ in class_sizes.most_common(how_many)}
    return {title: classes & commonest for title, classes in classes_by_title.items()}
