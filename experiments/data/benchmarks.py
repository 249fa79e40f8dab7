"""The benchmarks on which word senses are scored: where each comes from, and loading them all.

Begin at `load_benchmarks`. A benchmark that is not in the data folder is downloaded, and is
skipped if that fails.
"""

import contextlib
import csv
import dataclasses
import gzip
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from embedcore.io.benchmarks import (
    LabelledUses,
    Pairs,
    read_pairs,
    read_scws,
    read_uses,
    read_wic,
    read_words,
)
from experiments.data import cache
from experiments.data.downloads import Offline, Unavailable, data_folder, fetch
from experiments.data.layouts import shipped_by_gensim


@dataclasses.dataclass
class Benchmarks:
    """The benchmarks that are available. Each dict has its benchmarks by name.

    Attributes:
        similarity: Pairs of words with ratings of their similarity.
        entailment: Pairs of words, labelled by whether the first entails the second.
        scws: Pairs of words in context, with ratings of their similarity.
        wic: The train and dev splits of Word-in-Context.
        senses: Uses of words, labelled with their senses.
        word_lists: Lists of homonyms, and of unambiguous words.
        own: The names of the user's own benchmarks, which are their paths.
    """

    similarity: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    entailment: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    scws: Pairs | None = None
    wic: tuple[Pairs, Pairs] | None = None
    senses: dict[str, LabelledUses] = dataclasses.field(default_factory=dict)
    word_lists: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    own: Sequence[str] = ()

    @property
    def unambiguous_words(self) -> list[str]:
        """The words that have only one meaning: the user's list if there is one, or else ours."""
        return self.word_lists.get("your plain words") or self.word_lists.get("plain nouns", [])

    def sense_words(self) -> set[str]:
        """Returns the words whose senses are scored: those with labelled uses, or in a list."""
        words = set()
        for uses in self.senses.values():
            words.update(uses.words)
        for word_list in self.word_lists.values():
            words.update(word_list)
        return words

    def digest(self) -> str:
        """Returns a short hash of the content, which tells a run whether its scores still hold."""
        return cache.digest([json.dumps(vars(self), default=_as_json)])


def _as_json(value: Pairs | LabelledUses | np.ndarray) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else vars(value)


def benchmarks_for_config(config: ConfigDict) -> Benchmarks:
    """Loads the published benchmarks, and the user's files that `config.evaluation` names."""
    return load_benchmarks(
        own_files=config.evaluation.files,
        encoding=config.data.pairs_encoding or config.data.encoding,
        own_senses=config.evaluation.get("senses", ()),
    )


def load_benchmarks(
    own_files: Sequence[str] = (), encoding: str = "utf-8", own_senses: Sequence[str] = ()
) -> Benchmarks:
    """Loads the published benchmarks and the user's, and prints the names of any that are skipped.

    Args:
        own_files: The user's files of word pairs, with ratings or with labels of entailment.
        encoding: The encoding of the user's files.
        own_senses: The user's files of uses that are labelled with their senses.
    """
    # These are read first, so that a fault in them is reported before any download.
    user_pairs = {path: read_pairs(path, encoding) for path in own_files}

    benchmarks, skipped = _load_published()
    benchmarks.word_lists = _load_word_lists()
    benchmarks.own = [*own_files, *own_senses]
    for path in own_senses:
        benchmarks.senses[path] = read_uses(path, encoding)
    for path, pairs in user_pairs.items():
        if pairs.gold.dtype == bool:
            benchmarks.entailment[path] = pairs
        else:
            benchmarks.similarity[path] = pairs
    if skipped:
        print(f"Skipping {', '.join(skipped)}: not in {data_folder()}, and not downloaded.")
    return benchmarks


def _load_published() -> tuple[Benchmarks, list[str]]:
    """Returns the published benchmarks that are available, and the names of those that are not."""
    benchmarks = Benchmarks()
    skipped = []

    @contextlib.contextmanager
    def skipping_if_unavailable(name: str) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            # An error with no cause is for a file that has no download.
            is_fault_of_server = error.__cause__ is not None and not isinstance(error, Offline)
            if is_fault_of_server:
                print(error)
            skipped.append(name)

    for name, file_name in _SIMILARITY_IN_GENSIM.items():
        if path := shipped_by_gensim(file_name):
            benchmarks.similarity[name] = read_pairs(path)
        else:
            skipped.append(name)
    for name, file in _SIMILARITY_FILES.items():
        with skipping_if_unavailable(name):
            benchmarks.similarity[name] = _load_pairs(file, f"{_WORD2GM}/multiple_datasets")
    for name, file in _ENTAILMENT_FILES.items():
        with skipping_if_unavailable(name):
            benchmarks.entailment[name] = _load_pairs(file, _ROLLER)
    with skipping_if_unavailable("SCWS"):
        benchmarks.scws = read_scws(fetch("benchmarks/SCWS-ratings.txt", _SCWS, _SCWS_SHA256))
    with skipping_if_unavailable("WiC"):
        benchmarks.wic = (_load_wic("train"), _load_wic("dev"))
    with skipping_if_unavailable("CoarseWSD-20"):
        benchmarks.senses["CoarseWSD-20"] = _load_coarse_wsd()
    with skipping_if_unavailable("TWSI"):
        benchmarks.senses["TWSI"] = _load_twsi()
    return benchmarks, skipped


# Lists of words

_UNAMBIGUOUS_NOUNS = Path(__file__).with_name("plain_nouns.txt")  # The list is model-labelled.
# The lists that a user may put in the data folder, under senses/.
_USER_WORD_LISTS = {"your homonyms": "homonyms.txt", "your plain words": "plain.txt"}


def _load_word_lists() -> dict[str, list[str]]:
    word_lists = {
        "CoarseWSD-20's words": list(_COARSE_WSD_WORDS),
        "plain nouns": read_words(_UNAMBIGUOUS_NOUNS),
    }
    for name, file_name in _USER_WORD_LISTS.items():
        path = data_folder() / "senses" / file_name
        if path.exists():
            word_lists[name] = read_words(path)
    return word_lists


# Pairs of words


class _PairFile(NamedTuple):
    name: str
    sha256: str


_WORD2GM = (
    "https://raw.githubusercontent.com/benathi/word2gm/"
    "56bda7d964b2eede9b0280e7b9a3b9cdbb06fa38/evaluation_data"
)
_ROLLER = (
    "https://raw.githubusercontent.com/stephenroller/emnlp2016/"
    "520232d295836a53b7129e1a0b5759fd4c5ed6a6/data/binary"
)
_SCWS = f"{_WORD2GM}/ehuang_sim_wcontext/SCWS/ratings.txt"
_SCWS_SHA256 = "b371cee6142e6be9fad9129a2b6cc7e3b945b7bc931b355051043fb438c16000"

_SIMILARITY_IN_GENSIM = {"SL": "simlex999.txt", "WS": "wordsim353.tsv"}
_SIMILARITY_FILES = {
    "WS-S": _PairFile(
        "EN-WS-353-SIM.txt", "f1da938998863c94e53f72f984a5c6e215f0b46c323aae8f0f4930703a339107"
    ),
    "WS-R": _PairFile(
        "EN-WS-353-REL.txt", "66a7c88100624d0a391605ff61ce84e11d11ee620d51ec0298da49592838f8fa"
    ),
    "MEN": _PairFile(
        "EN-MEN-TR-3k.txt", "3df21751d8f69d51619ec62251c045da70815f3fad27736db7c1fc99ff3bfacf"
    ),
    "MC": _PairFile(
        "EN-MC-30.txt", "ac193564204b0c4b762055507378a1e65775d8e2050967fc52af9a9a6bcc874c"
    ),
    "RG": _PairFile(
        "EN-RG-65.txt", "24b6856dbd54357ac7a14ab00c86073dcdf88be2a0914bcf30500845f9e4c147"
    ),
    "YP": _PairFile(
        "EN-YP-130.txt", "4b963f0771ba8cf1d378de8cd43387c31eae34a5e57e2de3685c53fc2cdd9a73"
    ),
    "MT-287": _PairFile(
        "EN-MTurk-287.txt", "a9ae3a9decb75a9700fe0cf18b048c1344774d9f40e0196baf8e34d4cd9d1ce5"
    ),
    "MT-771": _PairFile(
        "EN-MTurk-771.txt", "a8cc04ed7b45a95a4b8915814c75c30ef99ab6001b534205529b07273022f569"
    ),
    "RW": _PairFile(
        "EN-RW-STANFORD.txt", "5108d54dfc746f44f9c3d7e31d2857c37cf71430bc1594175a61a3b89bb0ae1f"
    ),
}
_ENTAILMENT_FILES = {
    "Baroni": _PairFile(
        "baroni2012.tsv", "7db47ffe7152898003f9c982853da4a3868d4ee384ca29d62b58321b0cc9d820"
    ),
    "Turney": _PairFile(
        "turney2014.tsv", "5394d1dfdc4f44132ee051a0eced4cb7c0d1e1827ac6348fcbc883a8273100c1"
    ),
    "Kotlerman": _PairFile(
        "kotlerman2010.tsv", "d7e439a502e1b3a42592a4a7fb052a1fecd2c2665872a4442259a4c5b5c7a0e4"
    ),
    "BLESS": _PairFile(
        "bless2011.tsv", "d8e6f51e2d8c001b9c57ffbf92f9db72f737e1fa30b9719ce553cea655a2abb8"
    ),
}


def _load_pairs(file: _PairFile, base_url: str) -> Pairs:
    return read_pairs(fetch(f"benchmarks/{file.name}", f"{base_url}/{file.name}", file.sha256))


def _load_wic(split: str) -> Pairs:
    """Loads a split of Word-in-Context. It has no download, so the user must supply its files."""
    return read_wic(fetch(f"benchmarks/{split}.data.txt"), fetch(f"benchmarks/{split}.gold.txt"))


# Uses that are labelled with their senses, from the files that their authors publish

_COARSE_WSD = (
    "https://raw.githubusercontent.com/danlou/bert-disambiguation/"
    "d8728bc5f0bbd2a14cdeb19aa71844fb89a31cb6/data/CoarseWSD-20"
)
_COARSE_WSD_WORDS = (
    *("apple", "arm", "bank", "bass", "bow", "chair", "club", "crane", "deck", "digit", "hood"),
    *("java", "mole", "pitcher", "pound", "seal", "spring", "square", "trunk", "yard"),
)
_TWSI = (
    "https://raw.githubusercontent.com/uhh-lt/context-eval/"
    "2f200427bf82645e1cedb39fd02b6fafd8eb47c9/data/Dataset-TWSI-dev.csv.gz"
)
_TWSI_SHA256 = "5ee0baa5fa018eba6ce9668394c0c2ff36ab0bd6576eb98b4512e49aaafe3e1c"
_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")


def _load_coarse_wsd() -> LabelledUses:
    """Loads the test rows of CoarseWSD-20 (Loureiro et al. 2021)."""
    uses = LabelledUses(words=[], senses=[], contexts=[], source="CoarseWSD-20")
    for word in _COARSE_WSD_WORDS:
        data_lines = _coarse_wsd_lines(f"{word}/test.data.txt")
        senses = _coarse_wsd_lines(f"{word}/test.gold.txt")
        for line, sense in zip(data_lines, senses, strict=True):
            position_field, text = line.split("\t")
            position = int(position_field)
            tokens = text.split()
            before = " ".join(tokens[:position])
            after = " ".join(tokens[position + 1 :])
            _append_use(uses, word, sense, before, after)
    return uses


def _coarse_wsd_lines(relative_path: str) -> list[str]:
    path = fetch(f"originals/CoarseWSD-20/{relative_path}", f"{_COARSE_WSD}/{relative_path}")
    return path.read_text(encoding="utf-8").strip().split("\n")


def _load_twsi() -> LabelledUses:
    """Loads the development rows of TWSI (Biemann 2012), from Panchenko et al. (2016)."""
    uses = LabelledUses(words=[], senses=[], contexts=[], source="TWSI")
    path = fetch("originals/Dataset-TWSI-dev.csv.gz", _TWSI, _TWSI_SHA256)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            start, end = row["target_position"].split(",")  # These count characters.
            before = row["context"][: int(start)]
            after = row["context"][int(end) :]
            _append_use(uses, row["target"], row["gold_sense_ids"], before, after)
    return uses


def _append_use(uses: LabelledUses, word: str, sense: str, before: str, after: str) -> None:
    """Appends a use of `word`, which stands between the texts `before` and `after`.

    The context has the word in its dictionary form, whatever form the sentence had.
    """
    tokens_before = _LETTERS_AND_DIGITS.findall(before.lower())
    tokens_after = _LETTERS_AND_DIGITS.findall(after.lower())
    uses.words.append(word)
    uses.senses.append(sense)
    uses.contexts.append(([*tokens_before, word.lower(), *tokens_after], len(tokens_before)))
