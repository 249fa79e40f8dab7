"""Which data a run uses: the user's path, a named set, the config's default, or the sample."""

import collections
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
from embedcore.io.entities import Entities
from embedcore.io.files import existing
from embedcore.io.tables import Reading
from embedcore.tokenizer import Tokenizer
from experiments.data.downloads import GENSIM_DATA, Offline, Unavailable, data_folder, fetch
from experiments.data.layouts import (
    CATALOGUES,
    LAYOUTS,
    layout_of,
    layout_within,
    sample_path,
    with_companions,
)

_SNAP = "https://snap.stanford.edu/data/wikispeedia"
_BUILDINGS = (
    "https://raw.githubusercontent.com/rana-alshaikh/Disentangled-Facets/"
    "4dfa19e685ca23a79633cb90a787ab8b5fdf9e56"
)

# The address and checksum of each file that a data set downloads.
_DOWNLOADS: dict[str, list[tuple[str, str]]] = {
    "text8": [(f"{GENSIM_DATA}/text8/text8.gz", "md5:68799af40b6bda07dfa47a32612e5364")],
    "wikispeedia": [
        (
            f"{_SNAP}/wikispeedia_articles_plaintext.tar.gz",
            "8e43d12822d05746a59f7de8987ffd6eafa57d248303d1c02cfe85b519359dc1",
        ),
        (
            f"{_SNAP}/wikispeedia_paths-and-graph.tar.gz",
            "97697096f5d2dcb77aa69e3992305c6c561de89edb9fb10b5ad9feaf8ba534d5",
        ),
    ],
    "buildings": [
        (
            f"{_BUILDINGS}/building.tar.gz",
            "efab5c571d18f477397377b15d3eff4b7b832d155815a80ff5cde1a35f7c27cf",
        )
    ],
}


@dataclasses.dataclass(frozen=True)
class Source:
    """The data that a run really used. Every output is stamped with it."""

    name: str  # A data set's name, or that of the user's file.
    description: str
    fingerprint: str  # Of what is trained on, wherever its files are.
    is_stand_in: bool  # Whether this is the sample, in place of a default that couldn't be had.


class Located(NamedTuple):
    data_set: str | None  # None for the user's own files.
    paths: list[Path]
    is_stand_in: bool = False

    def announce(self, size: str, fingerprint: str) -> Source:
        name = self.data_set or self.paths[0].resolve().name
        note = ", a demonstration too small for conclusions" if self.data_set == "sample" else ""
        source = Source(name, f"{name}: {size}{note}", fingerprint, self.is_stand_in)
        print(f"Data: {source.description}", flush=True)
        return source


def locate(data: ConfigDict, default: str, names: Collection[str]) -> Located:
    """Only `default` may give way to the sample: what the user named is never replaced."""
    if data.path:
        path = existing(data.path)
        data_set = layout_of(path) or ("wikipedia" if wikipedia.is_mediawiki_dump(path) else None)
        supplied_by_users = [name for name in names if name in LAYOUTS and name not in _DOWNLOADS]
        data_set = data_set or layout_within(path, supplied_by_users)
        return Located(data_set, with_companions(data_set, path))
    name = data.name or default
    require(
        name in names or not Path(name).exists(),
        f"{name} is a path, not the name of a data set. Give it as --config.data.path.",
    )
    require_choice("data.name", name, names)
    try:
        return Located(name, _paths_of(name))
    except Offline as error:
        if data.name:
            raise
        rule = "!" * 79
        print(
            f"{rule}\nThe data set {name} is not available. Training on the small `sample` instead."
            f"\n{error}\nFor your own data, give --config.data.path=PATH.\n{rule}",
            file=sys.stderr,
            flush=True,
        )
        return Located("sample", _paths_of("sample"), is_stand_in=True)


def _paths_of(name: str) -> list[Path]:
    folder = data_folder() / name
    if name == "sample":
        return [sample_path()]
    if catalogue := CATALOGUES.get(name):
        return [fetch(f"originals/{catalogue.file}", catalogue.url, catalogue.sha256)]
    if name == "wikipedia":
        if dumps := sorted(filter(wikipedia.is_mediawiki_dump, folder.glob("*.xml*"))):
            is_in_parts = re.search(r"articles[a-z-]*\d+\.xml", dumps[-1].name)
            return [folder] if is_in_parts and wikipedia.is_mediawiki_dump(folder) else dumps[-1:]
        raise Unavailable(
            f"{folder} has no MediaWiki dump. Put a pages-articles.xml.bz2 from "
            "https://dumps.wikimedia.org there, or give its path as --config.data.path."
        )
    is_unpacked = layout_of(folder) == name and not any(
        (folder / Path(url).name).exists() for url, _ in _DOWNLOADS.get(name, [])
    )
    if is_unpacked:
        return [folder]
    if name not in _DOWNLOADS:
        if folder.is_dir() and layout_within(folder, [name]):
            return [folder]
        raise Unavailable(
            f"{name} has no download. Put its files in {folder}, or give their folder as "
            "--config.data.path. docs/data.md gives the layout."
        )
    return [fetch(f"{name}/{Path(url).name}", url, checksum) for url, checksum in _DOWNLOADS[name]]


# MERGED from experiments/data/preview.py
# Shows what was read before any long work, so that a misread is plain at a glance.


SAMPLE_TEXTS, SAMPLE_CHARACTERS = 100, 500

# Longer than most words, in a script that puts no spaces between them.
_CLAUSE = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{7,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{20,}"
)


def show_reading(reading: Reading) -> None:
    if reading.files:
        print(f"  Files: {_some(reading.files, 3)}")
    if reading.columns:
        print(f"  Columns: {', '.join(reading.columns)}")
    for reason, count in reading.dropped.items():
        print(f"  Dropped: {count:,} {reason}")


def show_texts(texts: Iterable[str], tokenizer: Tokenizer) -> None:
    """The start of the first text as tokens, and a warning if they look like clauses."""
    tokenised = [tokens for text in texts if (tokens := tokenizer(text[:SAMPLE_CHARACTERS]))]
    if not tokenised:
        return
    print(f"  First text: {' | '.join(token[:30] for token in tokenised[0][:14])}", flush=True)
    if tokenizer.phrases:
        phrases = sorted(map("_".join, tokenizer.phrases))
        print(f"  Phrases: {_some(phrases[:: len(phrases) // 5 + 1], 5, len(phrases))}")
    warn_if_unspaced(" ".join(token for tokens in tokenised for token in tokens))


def warn_if_unspaced(text: str) -> None:
    clauses = _CLAUSE.findall(text)
    if sum(map(len, clauses)) > 0.25 * len(text):
        print(
            f"Warning: this text needs segmenting. Whole clauses such as {clauses[0][:20]!r} count "
            "as words. Put spaces between the words first, with jieba, MeCab or PyThaiNLP, say.",
            file=sys.stderr,
        )


def show_entities(entities: Entities) -> None:
    show_reading(entities.reading)
    first_names = [repr(name[:40]) for name in entities.names[:3]]
    print(f"  Names: {_some(first_names, 3, len(entities.names))}")
    if entities.counts is None:
        show_texts((entities.texts or ())[:SAMPLE_TEXTS], entities.tokenizer)
    else:
        first, words = entities.counts[[0]], entities.words or ()
        pairs = zip(first.indices[:10], first.data, strict=False)
        print(f"  First counts: {', '.join(f'{words[word]}:{n:g}' for word, n in pairs)}")
    for attribute, classes in entities.labels.items():
        sizes = collections.Counter(each for own in classes for each in own or ())
        commonest = [f"{textwrap.shorten(name, 40)} {n:,}" for name, n in sizes.most_common(5)]
        valued = sum(own is not None for own in classes)
        print(f"  Labels: {attribute} ({valued:,} have a value): {_some(commonest, 5, len(sizes))}")


def _some(items: Sequence[str], shown: int, total: int = 0) -> str:
    more = (total or len(items)) - len(items[:shown])
    return ", ".join(items[:shown]) + (f" and {more:,} more" if more > 0 else "")
