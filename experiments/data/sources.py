"""Which data a run uses, and the preview of it that a command prints.

The data is at the user's path, or is the data set that the user named, or else is the config's
default set. With no network, the small `sample` stands in for a default that must be downloaded.
Begin at `locate_data`.
"""

import dataclasses
import re
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import regex
from ml_collections import ConfigDict

from embedcore.errors import require, require_choice
from embedcore.io import wikipedia
from embedcore.io.entities import Entities, count_classes
from embedcore.io.files import existing_path
from embedcore.io.tables import ReadingSummary
from embedcore.tokenizer import Tokenizer
from experiments.data import layouts
from experiments.data.downloads import GENSIM_DATA, Offline, Unavailable, data_folder, fetch


class Location(NamedTuple):
    """Where a run's data is, before it has been read."""

    data_set: str | None  # None for a user's files that are in no data set's layout.
    paths: list[Path]  # The main file or folder comes first.
    is_stand_in: bool = False


@dataclasses.dataclass(frozen=True)
class Source:
    """The data that a run really used. Every output is stamped with it."""

    name: str  # The name of a data set, or of the user's file.
    description: str  # The name and the size, as in "shop.csv: 4 entities".
    fingerprint: str  # A digest of what is trained on, wherever its files are.
    is_stand_in: bool  # Whether this is the sample, in place of a default that was not available.


def locate_data(data: ConfigDict, default: str, names: Collection[str]) -> Location:
    """Finds `data.path`, or else the data set `data.name`, or else the data set `default`.

    `names` are the data sets that the caller can read. A data set is downloaded if it is missing.
    Only `default` may be replaced by the sample: what the user named never is.
    """
    if data.path:
        path = existing_path(data.path)
        data_set = _recognise_data_set(path, names)
        return Location(data_set, layouts.with_companions(data_set, path))

    name = data.name or default
    require(
        name in names or not Path(name).exists(),
        f"{name} is a path, not the name of a data set. Give it as --config.data.path.",
    )
    require_choice("data.name", name, names)
    try:
        return Location(name, _data_set_paths(name))
    except Offline as error:
        if data.name:
            raise
        rule = "!" * 79
        notice = [
            rule,
            f"The data set {name} is not available. Training on the small `sample` instead.",
            str(error),
            "For your own data, give --config.data.path=PATH.",
            rule,
        ]
        print("\n".join(notice), file=sys.stderr, flush=True)
        return Location("sample", _data_set_paths("sample"), is_stand_in=True)


def _recognise_data_set(path: Path, names: Collection[str]) -> str | None:
    """Returns the data set whose files are at the user's `path`, if there is one."""
    if data_set := layouts.layout_of(path):
        return data_set
    if wikipedia.is_mediawiki_dump(path):
        return "wikipedia"
    # Users fetch these sets themselves, so the files may be in an archive or a subfolder.
    user_supplied = [name for name in names if name in layouts.LAYOUTS and name not in _DOWNLOADS]
    return layouts.layout_within(path, user_supplied)


class _Download(NamedTuple):
    url: str
    checksum: str

    @property
    def file_name(self) -> str:
        return Path(self.url).name


_SNAP = "https://snap.stanford.edu/data/wikispeedia"
_BUILDINGS = (
    "https://raw.githubusercontent.com/rana-alshaikh/Disentangled-Facets/"
    "4dfa19e685ca23a79633cb90a787ab8b5fdf9e56"
)

# No download has been run against its real server. Wikispeedia's checksums come from other
# projects' loaders, and our reader has met only a repacked copy of its files.
_DOWNLOADS = {
    "text8": [_Download(f"{GENSIM_DATA}/text8/text8.gz", "md5:68799af40b6bda07dfa47a32612e5364")],
    "wikispeedia": [
        _Download(
            f"{_SNAP}/wikispeedia_articles_plaintext.tar.gz",
            "8e43d12822d05746a59f7de8987ffd6eafa57d248303d1c02cfe85b519359dc1",
        ),
        _Download(
            f"{_SNAP}/wikispeedia_paths-and-graph.tar.gz",
            "97697096f5d2dcb77aa69e3992305c6c561de89edb9fb10b5ad9feaf8ba534d5",
        ),
    ],
    "buildings": [
        _Download(
            f"{_BUILDINGS}/building.tar.gz",
            "efab5c571d18f477397377b15d3eff4b7b832d155815a80ff5cde1a35f7c27cf",
        )
    ],
}


def _data_set_paths(name: str) -> list[Path]:
    """Returns the files or the folder of a named data set, after downloading what is missing."""
    if name == "sample":
        return [layouts.sample_path()]
    if name in layouts.CATALOGUES:
        catalogue = layouts.CATALOGUES[name]
        return [fetch(f"originals/{catalogue.file}", catalogue.url, catalogue.sha256)]
    folder = data_folder() / name
    if name == "wikipedia":
        return [_find_dump(folder)]

    downloads = _DOWNLOADS.get(name, [])
    has_download = any((folder / download.file_name).exists() for download in downloads)
    is_unpacked = layouts.layout_of(folder) == name and not has_download
    if is_unpacked:
        return [folder]
    if downloads:
        return [
            fetch(f"{name}/{download.file_name}", download.url, download.checksum)
            for download in downloads
        ]
    if folder.is_dir() and layouts.layout_within(folder, [name]):
        return [folder]
    raise Unavailable(
        f"{name} has no download. Put its files in {folder}, or give their folder as "
        "--config.data.path. docs/data.md gives the layout."
    )


def _find_dump(folder: Path) -> Path:
    """Returns the last MediaWiki dump in `folder` by name, or `folder` for a dump in parts."""
    dumps = [path for path in folder.glob("*.xml*") if wikipedia.is_mediawiki_dump(path)]
    if not dumps:
        raise Unavailable(
            f"{folder} has no MediaWiki dump. Put a pages-articles.xml.bz2 from "
            "https://dumps.wikimedia.org there, or give its path as --config.data.path."
        )
    last_dump = max(dumps)
    is_numbered_part = re.search(r"articles[a-z-]*\d+\.xml", last_dump.name)
    if is_numbered_part and wikipedia.is_mediawiki_dump(folder):
        return folder
    return last_dump


# The preview, which shows what was read before any long work, so that a misreading is plain to see

# The preview looks at the first characters of the first texts.
SAMPLE_TEXTS = 100
SAMPLE_CHARACTERS = 500

_SHOWN_FILES = 3
_SHOWN_NAMES = 3
_SHOWN_TOKENS = 14
_SHOWN_PHRASES = 5
_SHOWN_COUNTS = 10
_SHOWN_CLASSES = 5

# A run of letters that is longer than most words, in a script that puts no spaces between words.
_CLAUSE = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{7,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{20,}"
)
_MAX_SHARE_IN_CLAUSES = 0.25


def announce(location: Location, size: str, fingerprint: str) -> Source:
    """Prints the preview's first line, with the data's name and `size`, and returns its Source."""
    name = location.data_set or location.paths[0].resolve().name
    description = f"{name}: {size}"
    if location.data_set == "sample":
        description += ", a demonstration too small for conclusions"
    print(f"Data: {description}", flush=True)
    return Source(name, description, fingerprint, location.is_stand_in)


def show_entities(entities: Entities) -> None:
    """Prints what was read, the first names, the first description and each attribute's classes."""
    show_reading(entities.reading)
    names = [repr(name[:40]) for name in entities.names[:_SHOWN_NAMES]]
    print(f"  Names: {_partial_list(names, total=len(entities.names))}")
    if entities.counts is None:
        texts = entities.texts or ()
        show_texts(texts[:SAMPLE_TEXTS], entities.tokenizer)
    else:
        words = entities.words or ()
        first_row = entities.counts[[0]]
        cells = zip(first_row.indices[:_SHOWN_COUNTS], first_row.data[:_SHOWN_COUNTS], strict=True)
        counts = [f"{words[column]}:{count:g}" for column, count in cells]
        print(f"  First counts: {', '.join(counts)}")

    for attribute, labels in entities.labels.items():
        class_sizes = count_classes(labels)
        commonest = [
            f"{textwrap.shorten(name, 40)} {size:,}"
            for name, size in class_sizes.most_common(_SHOWN_CLASSES)
        ]
        with_value = len(labels) - labels.count(None)
        listing = _partial_list(commonest, total=len(class_sizes))
        print(f"  Labels: {attribute} ({with_value:,} have a value): {listing}")


def show_reading(reading: ReadingSummary) -> None:
    """Prints the files and columns that were read, and what was dropped."""
    if reading.files:
        print(f"  Files: {_partial_list(reading.files[:_SHOWN_FILES], total=len(reading.files))}")
    if reading.columns:
        print(f"  Columns: {', '.join(reading.columns)}")
    for reason, count in reading.dropped.items():
        print(f"  Dropped: {count:,} {reason}")


def show_texts(texts: Iterable[str], tokenizer: Tokenizer) -> None:
    """Prints the first text's first tokens and some phrases, and warns of text with no spaces."""
    token_lists = []
    for text in texts:
        if tokens := tokenizer(text[:SAMPLE_CHARACTERS]):
            token_lists.append(tokens)
    if not token_lists:
        return
    first_tokens = [token[:30] for token in token_lists[0][:_SHOWN_TOKENS]]
    print(f"  First text: {' | '.join(first_tokens)}", flush=True)
    if tokenizer.phrases:
        phrases = sorted("_".join(pair) for pair in tokenizer.phrases)
        step = len(phrases) // _SHOWN_PHRASES + 1  # Spreads the examples over the alphabet.
        print(f"  Phrases: {_partial_list(phrases[::step], total=len(phrases))}")
    warn_if_unspaced(" ".join(" ".join(tokens) for tokens in token_lists))


def warn_if_unspaced(text: str) -> None:
    """Warns if much of `text` is Chinese, Japanese, Thai or the like with no spaces in it."""
    clauses = _CLAUSE.findall(text)
    characters_in_clauses = sum(len(clause) for clause in clauses)
    if characters_in_clauses > _MAX_SHARE_IN_CLAUSES * len(text):
        print(
            f"Warning: this text needs segmenting. Whole clauses such as {clauses[0][:20]!r} count "
            "as words. Put spaces between the words first, with jieba, MeCab or PyThaiNLP, say.",
            file=sys.stderr,
        )


def _partial_list(shown: Sequence[str], total: int) -> str:
    """Lists the items that are `shown` out of `total`, as in "a, b and 3 more"."""
    listing = ", ".join(shown)
    if total > len(shown):
        listing += f" and {total - len(shown):,} more"
    return listing
