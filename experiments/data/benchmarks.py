"""CoarseWSD-20 and TWSI, from the files that their authors publish."""

import csv
import dataclasses
import gzip
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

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

_COARSE_WSD = (
    "https://raw.githubusercontent.com/danlou/bert-disambiguation/"
    "d8728bc5f0bbd2a14cdeb19aa71844fb89a31cb6/data/CoarseWSD-20"
)
COARSE_WSD_WORDS = (
    *("apple", "arm", "bank", "bass", "bow", "chair", "club", "crane", "deck", "digit", "hood"),
    *("java", "mole", "pitcher", "pound", "seal", "spring", "square", "trunk", "yard"),
)
_TWSI = (
    "https://raw.githubusercontent.com/uhh-lt/context-eval/"
    "2f200427bf82645e1cedb39fd02b6fafd8eb47c9/data/Dataset-TWSI-dev.csv.gz"
)
_TWSI_SHA256 = "5ee0baa5fa018eba6ce9668394c0c2ff36ab0bd6576eb98b4512e49aaafe3e1c"
_TOKEN = re.compile(r"[^\W_]+")


def read_coarse_wsd() -> LabelledUses:
    """The test rows of Loureiro et al. (2021)."""

    def lines(word: str, name: str) -> list[str]:
        path = fetch(f"originals/CoarseWSD-20/{word}/{name}", f"{_COARSE_WSD}/{word}/{name}")
        return path.read_text(encoding="utf-8").strip().split("\n")

    uses = LabelledUses([], [], [], "CoarseWSD-20")
    for word in COARSE_WSD_WORDS:
        rows = zip(lines(word, "test.data.txt"), lines(word, "test.gold.txt"), strict=True)
        for line, sense in rows:
            position, text = line.split("\t")
            tokens, at = text.split(), int(position)
            _add(uses, word, sense, " ".join(tokens[:at]), " ".join(tokens[at + 1 :]))
    return uses


def read_twsi() -> LabelledUses:
    """The development rows of Biemann (2012), as Panchenko et al. (2016) publish them."""
    uses = LabelledUses([], [], [], "TWSI")
    path = fetch("originals/Dataset-TWSI-dev.csv.gz", _TWSI, _TWSI_SHA256)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            start, end = map(int, row["target_position"].split(","))
            text = row["context"]
            _add(uses, row["target"], row["gold_sense_ids"], text[:start], text[end:])
    return uses


def _add(uses: LabelledUses, word: str, sense: str, before: str, after: str) -> None:
    """The word stands in its dictionary form, whatever form the sentence had."""
    left, right = _TOKEN.findall(before.lower()), _TOKEN.findall(after.lower())
    uses.words.append(word)
    uses.senses.append(sense)
    uses.contexts.append(([*left, word.lower(), *right], len(left)))


# MERGED from experiments/data/benchmarks.py
# The word benchmarks: where each comes from, and reading those that can be had.


_WORD2GM = (
    "https://raw.githubusercontent.com/benathi/word2gm/"
    "56bda7d964b2eede9b0280e7b9a3b9cdbb06fa38/evaluation_data"
)
_ROLLER = (
    "https://raw.githubusercontent.com/stephenroller/emnlp2016/"
    "520232d295836a53b7129e1a0b5759fd4c5ed6a6/data/binary"
)
_SHIPPED_BY_GENSIM = {"SL": "simlex999.txt", "WS": "wordsim353.tsv"}
_SIMILARITY = {
    "WS-S": (
        "EN-WS-353-SIM.txt",
        "f1da938998863c94e53f72f984a5c6e215f0b46c323aae8f0f4930703a339107",
    ),
    "WS-R": (
        "EN-WS-353-REL.txt",
        "66a7c88100624d0a391605ff61ce84e11d11ee620d51ec0298da49592838f8fa",
    ),
    "MEN": ("EN-MEN-TR-3k.txt", "3df21751d8f69d51619ec62251c045da70815f3fad27736db7c1fc99ff3bfacf"),
    "MC": ("EN-MC-30.txt", "ac193564204b0c4b762055507378a1e65775d8e2050967fc52af9a9a6bcc874c"),
    "RG": ("EN-RG-65.txt", "24b6856dbd54357ac7a14ab00c86073dcdf88be2a0914bcf30500845f9e4c147"),
    "YP": ("EN-YP-130.txt", "4b963f0771ba8cf1d378de8cd43387c31eae34a5e57e2de3685c53fc2cdd9a73"),
    "MT-287": (
        "EN-MTurk-287.txt",
        "a9ae3a9decb75a9700fe0cf18b048c1344774d9f40e0196baf8e34d4cd9d1ce5",
    ),
    "MT-771": (
        "EN-MTurk-771.txt",
        "a8cc04ed7b45a95a4b8915814c75c30ef99ab6001b534205529b07273022f569",
    ),
    "RW": (
        "EN-RW-STANFORD.txt",
        "5108d54dfc746f44f9c3d7e31d2857c37cf71430bc1594175a61a3b89bb0ae1f",
    ),
}
_ENTAILMENT = {
    "Baroni": (
        "baroni2012.tsv",
        "7db47ffe7152898003f9c982853da4a3868d4ee384ca29d62b58321b0cc9d820",
    ),
    "Turney": (
        "turney2014.tsv",
        "5394d1dfdc4f44132ee051a0eced4cb7c0d1e1827ac6348fcbc883a8273100c1",
    ),
    "Kotlerman": (
        "kotlerman2010.tsv",
        "d7e439a502e1b3a42592a4a7fb052a1fecd2c2665872a4442259a4c5b5c7a0e4",
    ),
    "BLESS": ("bless2011.tsv", "d8e6f51e2d8c001b9c57ffbf92f9db72f737e1fa30b9719ce553cea655a2abb8"),
}
_SCWS_SHA256 = "b371cee6142e6be9fad9129a2b6cc7e3b945b7bc931b355051043fb438c16000"

_SENSES = {"CoarseWSD-20": read_coarse_wsd, "TWSI": read_twsi}
_PLAIN_NOUNS = Path(__file__).with_name("plain_nouns.txt")  # Model-labelled: each has one meaning.
_WORD_LISTS = {"homonyms": "homonyms.txt", "plain words": "plain.txt"}  # A user may put these.

_Read = TypeVar("_Read")


@dataclasses.dataclass
class Benchmarks:
    similarity: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    entailment: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    scws: Pairs | None = None
    wic: tuple[Pairs, Pairs] | None = None  # Its train and dev splits.
    senses: dict[str, LabelledUses] = dataclasses.field(default_factory=dict)
    word_lists: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    own: Sequence[str] = ()  # The names of the user's own sets, which are their paths.

    @property
    def plain_words(self) -> list[str]:
        return self.word_lists.get("your plain words") or self.word_lists.get("plain nouns", [])

    def digest(self) -> str:
        return cache.digest([json.dumps(vars(self), default=_as_json)])

    def sense_words(self) -> set[str]:
        return set().union(
            *(uses.words for uses in self.senses.values()), *self.word_lists.values()
        )


def _as_json(value: Any) -> Any:
    return vars(value) if dataclasses.is_dataclass(value) else value.tolist()


def benchmarks_of(config: ConfigDict) -> Benchmarks:
    encoding, evaluation = config.data.pairs_encoding or config.data.encoding, config.evaluation
    return load_benchmarks(evaluation.files, encoding, evaluation.get("senses", ()))


def load_benchmarks(
    own_files: Sequence[str] = (), encoding: str = "utf-8", own_senses: Sequence[str] = ()
) -> Benchmarks:
    """The benchmarks that can be had, and the user's own. It names those that can't."""
    own = {path: read_pairs(path, encoding) for path in own_files}
    found, missing = Benchmarks(own=[*own_files, *own_senses]), []

    def attempt(name: str, read: Callable[[], _Read]) -> _Read | None:
        try:
            return read()
        except Unavailable as error:
            if error.__cause__ and not isinstance(error, Offline):  # A server was at fault.
                print(error)
            missing.append(name)
            return None

    def add(name: str, file: str, checksum: str, site: str, sets: dict[str, Pairs]) -> None:
        if pairs := attempt(name, lambda: read_pairs(_fetch(file, f"{site}/{file}", checksum))):
            sets[name] = pairs

    for name, file in _SHIPPED_BY_GENSIM.items():
        if shipped := shipped_by_gensim(file):
            found.similarity[name] = read_pairs(shipped)
        else:
            missing.append(name)
    for name, source in _SIMILARITY.items():
        add(name, *source, f"{_WORD2GM}/multiple_datasets", found.similarity)
    for name, source in _ENTAILMENT.items():
        add(name, *source, _ROLLER, found.entailment)
    scws = "SCWS-ratings.txt", f"{_WORD2GM}/ehuang_sim_wcontext/SCWS/ratings.txt", _SCWS_SHA256
    found.scws = attempt("SCWS", lambda: read_scws(_fetch(*scws)))
    found.wic = attempt("WiC", lambda: (_wic("train"), _wic("dev")))
    for name, read in _SENSES.items():
        if uses := attempt(name, read):
            found.senses[name] = uses
    found.word_lists["CoarseWSD-20's words"] = list(COARSE_WSD_WORDS)
    found.word_lists["plain nouns"] = read_words(_PLAIN_NOUNS)
    for name, file in _WORD_LISTS.items():
        if (listed := data_folder() / "senses" / file).exists():
            found.word_lists[f"your {name}"] = read_words(listed)
    found.senses |= {path: read_uses(path, encoding) for path in own_senses}
    for path, pairs in own.items():
        (found.entailment if pairs.gold.dtype == bool else found.similarity)[path] = pairs

    if missing:
        print(f"Skipping {', '.join(missing)}: not in {data_folder()}, and not downloaded.")
    return found


def _fetch(file: str, url: str | None = None, checksum: str | None = None) -> Path:
    return fetch(f"benchmarks/{file}", url, checksum)


def _wic(split: str) -> Pairs:
    return read_wic(_fetch(f"{split}.data.txt"), _fetch(f"{split}.gold.txt"))
