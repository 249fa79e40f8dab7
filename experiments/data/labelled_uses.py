"""CoarseWSD-20 and TWSI, from the files that their authors publish."""

import csv
import gzip
import re

from embedcore.io.senses import LabelledUses
from experiments.data.downloads import fetch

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
