"""What a word model's scores are held against, short of training a rival: records, and noise."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mixtures import Model

Recorded = dict[str, dict[str, float]]  # By method, then by benchmark.

_RECORDED_ON, _ITS_TOKENS = "wikispeedia", 14.4e6


def recorded_skip_gram(data_set: str, model: Model, unknown: str) -> Recorded:
    """Skip-gram's scores, if it was trained on this model's corpus and scored in the same way."""
    is_same_corpus = data_set == _RECORDED_ON and abs(model.counts.sum() / _ITS_TOKENS - 1) < 0.03
    if not is_same_corpus or unknown != "drop":
        return {}
    with Path(__file__).with_name("skip_gram.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader((line for line in file if line[0] != "#"), delimiter="\t"))
    methods = [name for name in rows[0] if name != "set"]
    return {method: {row["set"]: float(row[method]) for row in rows} for method in methods}


def correlation_noise(score: float, pairs: int) -> float:
    """Two standard errors of a correlation × 100, by Fisher's approximation."""
    return 200 * (1 - (score / 100) ** 2) / np.sqrt(pairs - 3) if pairs > 3 else np.nan


def share_noise(score: float, items: int) -> float:
    """Two standard errors of a percentage: the most for any mean of scores from 0 to 100.

    Four items are added at 50 (Agresti & Coull 1998), or else a perfect score would have none.
    """
    share = (items * np.clip(score / 100, 0, 1) + 2) / (items + 4)
    return float(200 * np.sqrt(share * (1 - share) / (items + 4)))


def noise_of_mean(noises: Sequence[float]) -> float:
    return float(np.linalg.norm(noises)) / len(noises)
