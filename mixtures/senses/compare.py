"""The words whose senses differ most between two corpora."""

import collections
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from embedcore.errors import require
from mixtures.senses.inventory import EXAMPLE_REACH
from mixtures.senses.tag import Tag

_SURE_ENOUGH = 2.0  # So many times the divergence that sampling alone would give is taken off.


class Shift(NamedTuple):
    word: str
    score: float  # The Jensen-Shannon divergence of the shares in bits, less what chance gives.
    shares: tuple[dict[int, float], dict[int, float]]  # Of each sense, in the two corpora.
    uses: tuple[int, int]
    examples: tuple[str, str]  # From each corpus, of the sense that it has more of.


def compare(
    first: Iterable[tuple[list[Tag], bool]],
    second: Iterable[tuple[list[Tag], bool]],
    sizes: Mapping[str, int],
    topn: int,
) -> list[Shift]:
    """From two streams of tags, for the words whose number of senses is in `sizes`."""
    (counts_a, examples_a), (counts_b, examples_b) = _tally(first, sizes), _tally(second, sizes)
    shifts = []
    for word in (word for word in counts_a if word in counts_b):
        counts = np.array([counts_a[word], counts_b[word]])
        totals = counts.sum(axis=1)
        a, b = shares = counts / totals[:, None]
        chance = (sizes[word] - 1) / 8 * np.sum(1 / totals)
        score = (rel_entr(shares, (a + b) / 2).sum() / 2 - _SURE_ENOUGH * 2 * chance) / np.log(2)
        more = np.where(a > 0, a - b, -2).argmax(), np.where(b > 0, b - a, -2).argmax()
        examples = examples_a[word, int(more[0])][1], examples_b[word, int(more[1])][1]
        by_sense = dict(enumerate(a.tolist())), dict(enumerate(b.tolist()))
        shifts.append(Shift(word, float(score), by_sense, tuple(totals.tolist()), examples))
    return sorted(shifts, key=lambda shift: -shift.score)[:topn]


def _tally(
    stretches: Iterable[tuple[list[Tag], bool]], sizes: Mapping[str, int]
) -> tuple[dict[str, list[int]], dict[tuple[str, int], tuple[float, str]]]:
    """The uses of each sense, and the surest of them."""
    counts: dict[str, list[int]] = {}
    surest: dict[tuple[str, int], tuple[float, str]] = collections.defaultdict(lambda: (0, ""))
    has_known = False
    for tags, _ in stretches:
        for at, (word, sense, probability) in enumerate(tags):
            has_known = has_known or sense is not None
            if sense is not None and word in sizes:
                counts.setdefault(word, [0] * sizes[word])[sense] += 1
                if probability > surest[word, sense][0]:
                    around = tags[max(0, at - EXAMPLE_REACH) : at + EXAMPLE_REACH + 1]
                    surest[word, sense] = probability, " ".join(token for token, *_ in around)
    require(has_known, "One of the two corpora has no word that the model knows.")
    return counts, surest
