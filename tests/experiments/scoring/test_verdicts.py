"""The paired bootstrap, by simulation."""

import numpy as np
import pytest

from experiments.scoring import records, verdicts
from experiments.scoring.records import Score, average
from experiments.scoring.verdicts import gap

ITEMS = np.arange(300)
TRIALS = 400


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(verdicts, "_RESAMPLES", 100)


def f1_of(truth, signal):
    return records.f1(ITEMS, signal > 0.5, truth > 0.5)


def precision_of(truth, signal):
    return records.average_precision(ITEMS, signal.round(1), truth > 0.5)


def correlation_of(truth, signal):
    return records.spearman(ITEMS, signal, truth)


def accuracy_of(truth, signal):
    return records.mean_over_items(ITEMS, np.float64((signal > 0) == (truth > 0)))


@pytest.mark.parametrize(
    ("metric", "seeds", "seed_effect"),
    [
        *((metric, 1, 0) for metric in (f1_of, precision_of, correlation_of, accuracy_of)),
        (f1_of, 3, 0),
        (correlation_of, 3, 0.1),
        (accuracy_of, 3, 0.5),
    ],
)
def test_equal_methods_are_called_different_about_one_time_in_twenty(metric, seeds, seed_effect):
    rng = np.random.default_rng(0)

    def method(truth):
        its_errors = rng.normal(size=300)
        levels = np.exp(seed_effect * rng.normal(size=seeds))
        return [
            metric(truth, truth + level * (its_errors + rng.normal(size=300)) / 2)
            for level in levels
        ]

    truths = rng.normal(size=(TRIALS, 300))
    different = [gap(method(truth), method(truth)).verdict != "tie" for truth in truths]
    assert 0.02 <= np.mean(different) <= 0.08


def test_a_wide_gap_over_two_classes_is_a_loss():
    """One class is much harder than the other, which says nothing of the noise."""
    rng, is_first = np.random.default_rng(0), ITEMS < 60

    def method(wrong):
        answers = is_first ^ (rng.random(300) < wrong)
        return average(
            [records.f1(ITEMS, answers == side, is_first == side) for side in (True, False)]
        )

    ours, theirs = [method(0.18) for _ in range(3)], [method(0.004)] * 3
    assert average(ours).value == pytest.approx(0.757, abs=0.03) and theirs[0].value > 0.98
    assert (gap(ours, theirs).verdict, gap(theirs, ours).verdict) == ("loss", "win")


def test_pairing_finds_a_small_steady_gain_whatever_the_order_of_the_items():
    values = np.random.default_rng(0).normal(size=300)
    better = records.mean_over_items(ITEMS[::-1], (values + 0.01 + 0.001 * np.sin(ITEMS))[::-1])
    assert gap([better], [records.mean_over_items(ITEMS, values)]).verdict == "win"
    assert gap([better], [better]).verdict == "tie"


def test_without_shared_items_there_is_no_verdict():
    ours = records.mean_over_items(ITEMS, np.ones(300))
    assert gap([ours], [Score(0.5)]).verdict is None
    assert gap([ours], [records.mean_over_items(ITEMS + 100, np.zeros(300))]).verdict is None
