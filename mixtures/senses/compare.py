"""Finds the words whose senses are used in different proportions in two corpora."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from embedcore.errors import require
from mixtures.senses.inventory import EXAMPLE_REACH
from mixtures.senses.tag import TaggedPiece

# A score is the divergence less this many times what sampling alone gives on average, so that a
# word with few uses does not come first by luck.
_CHANCE_MULTIPLE = 4


class Shift(NamedTuple):
    """How one word's senses differ between two corpora. Each pair has an item for each corpus."""

    word: str
    score: float  # The Jensen-Shannon divergence of the shares in bits, less what chance gives.
    shares: tuple[dict[int, float], dict[int, float]]  # Each sense's share of the word's uses.
    uses: tuple[int, int]  # How often the word occurs.
    examples: tuple[str, str]  # A quotation of the sense that this corpus has more of.


@dataclasses.dataclass
class _Tally:
    """One word's tags in one corpus. Each list has an item for each sense."""

    counts: list[int]
    examples: list[str]  # The text around the use whose tag was surest.
    example_probabilities: list[float]


def compare_corpora(
    tags_a: Iterable[TaggedPiece],
    tags_b: Iterable[TaggedPiece],
    sense_counts: Mapping[str, int],
    topn: int,
) -> list[Shift]:
    """Returns the `topn` largest shifts between two tagged corpora, the largest first.

    `sense_counts` has the words to compare, each with its number of senses.
    """
    tallies_a = _tally_senses(tags_a, sense_counts)
    tallies_b = _tally_senses(tags_b, sense_counts)
    shifts = []
    for word in tallies_a:
        if word in tallies_b:
            shifts.append(_shift_between(word, tallies_a[word], tallies_b[word]))
    return sorted(shifts, key=lambda shift: -shift.score)[:topn]


def _tally_senses(
    pieces: Iterable[TaggedPiece], sense_counts: Mapping[str, int]
) -> dict[str, _Tally]:
    """Counts the uses of each sense of the words in `sense_counts`, and keeps one example each."""
    tallies: dict[str, _Tally] = {}
    has_known_word = False
    for tags, _ in pieces:
        for position, (word, sense, probability) in enumerate(tags):
            if sense is None:
                continue
            has_known_word = True
            if word not in sense_counts:
                continue
            if word not in tallies:
                size = sense_counts[word]
                tallies[word] = _Tally(
                    counts=[0] * size, examples=[""] * size, example_probabilities=[0.0] * size
                )
            tally = tallies[word]
            tally.counts[sense] += 1
            if probability > tally.example_probabilities[sense]:
                around = tags[max(0, position - EXAMPLE_REACH) : position + EXAMPLE_REACH + 1]
                tally.examples[sense] = " ".join(token for token, _, _ in around)
                tally.example_probabilities[sense] = probability
    require(has_known_word, "One of the two corpora has no word that the model knows.")
    return tallies


def _shift_between(word: str, tally_a: _Tally, tally_b: _Tally) -> Shift:
    """Scores the Jensen-Shannon divergence of a word's sense shares in bits, less chance."""
    uses_a = sum(tally_a.counts)
    uses_b = sum(tally_b.counts)
    shares_a = np.array(tally_a.counts) / uses_a
    shares_b = np.array(tally_b.counts) / uses_b

    mean_shares = (shares_a + shares_b) / 2
    divergence = rel_entr([shares_a, shares_b], mean_shares).sum() / 2  # Jensen-Shannon, in nats.
    # This is the expected divergence between two samples of one distribution.
    chance_divergence = (len(mean_shares) - 1) / 8 * (1 / uses_a + 1 / uses_b)
    score = (divergence - _CHANCE_MULTIPLE * chance_divergence) / np.log(2)

    return Shift(
        word=word,
        score=float(score),
        shares=(dict(enumerate(shares_a.tolist())), dict(enumerate(shares_b.tolist()))),
        uses=(uses_a, uses_b),
        examples=(
            tally_a.examples[_most_favoured_sense(shares_a, shares_b)],
            tally_b.examples[_most_favoured_sense(shares_b, shares_a)],
        ),
    )


def _most_favoured_sense(shares: np.ndarray, other_shares: np.ndarray) -> int:
    """Returns the sense in use whose share most exceeds its share in the other corpus."""
    return int(np.where(shares > 0, shares - other_shares, -np.inf).argmax())
