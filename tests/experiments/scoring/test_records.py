"""Each metric against scikit-learn's or SciPy's, and records in JSON."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from experiments.scoring import records
from experiments.scoring.records import Record


def test_values_and_influences_are_those_of_weighted_items():
    rng = np.random.default_rng(0)
    items = np.arange(300)
    truth = rng.normal(size=300)
    signal = truth + rng.normal(size=300)
    nudge = 1e-4 * rng.normal(size=300)
    with_ties = signal.round(1)
    for metric, oracle, predictions in [
        (records.f1, metrics.f1_score, signal > 0.5),
        (records.average_precision, metrics.average_precision_score, with_ties),
    ]:
        score = metric(items, predictions, truth > 0.5)
        assert score.value == pytest.approx(oracle(truth > 0.5, predictions))
        moved = oracle(truth > 0.5, predictions, sample_weight=1 + nudge) - score.value
        assert score.influence @ nudge == pytest.approx(moved, rel=1e-2)
    expected = stats.spearmanr(with_ties, truth).statistic
    assert records.spearman(items, with_ties, truth).value == pytest.approx(expected)


def test_a_record_survives_json():
    score = records.mean_over_items(records.item_ids(["a", "b"]), np.array([0.25, 1.0]))
    record = Record(method="m", data="d", task="t", metric="x", seed=1, score=score)
    np.testing.assert_equal(vars(Record.from_json(record.to_json())), vars(record))
