"""Each score of a word model comes with its coverage, a measured chance level and a fair rival."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from embedcore.io.benchmarks import Pairs
from experiments.data.benchmarks import Benchmarks
from experiments.scoring import pivots, sense_scores
from experiments.scoring.pivots import task_tables
from experiments.scoring.records import THIS_MODEL, select
from experiments.scoring.sense_scores import SenseScorer
from experiments.scoring.verdicts import verdict_tables
from experiments.views.report import terms_of
from mixtures import Mixture, Model

ANGLES = np.linspace(0, 3, 201)


@pytest.fixture(scope="module")
def model():
    """Words along an arc, each rarer and broader than the one before."""
    means = np.stack([np.cos(ANGLES), np.sin(ANGLES)], -1)[:, None]
    params = Mixture(np.zeros((201, 1)), means, ANGLES[:, None, None] - 6)
    return Model(tuple(f"w{n}" for n in range(201)), np.arange(201, 0, -1) * 710, params)


def pairs_of(first, second, gold):
    contexts = [(([a], 0), ([b], 0)) for a, b in zip(first, second, strict=True)]
    return Pairs(first, second, np.asarray(gold), contexts)


def with_first_word(gold):
    """Of 200 pairs with a known word, and 100 with an unknown one."""
    return pairs_of(["w0"] * 300, [f"w{n}" for n in range(1, 301)], gold)


def test_every_score_has_its_coverage_its_rival_and_its_terms(model):
    rated = with_first_word(np.random.default_rng(0).normal(-np.arange(300), 45))
    labelled = with_first_word(np.arange(300) < 50)
    similarity = dict.fromkeys(pivots.SIMILARITY_SETS, rated)
    benchmarks = Benchmarks(similarity, {"BLESS": labelled}, rated, (labelled, labelled))
    records = SenseScorer(THIS_MODEL, 0, benchmarks).score_model(model)

    ours = pytest.approx(100 * spearmanr(-ANGLES[1:], rated.gold[:200]).statistic)
    (rare,), (mean,) = select(records, metric="RW"), select(records, metric="Mean")
    assert (rare.score.value, rare.known, mean.score.value) == (ours, "200/300", ours)
    (shared,) = select(SenseScorer("", 0, benchmarks, "unk").score_model(model), metric="RW")
    assert shared.score.value != ours and len(shared.score.items) == 300

    # No verdict is against chance, or against figures that were recorded elsewhere.
    (summary,) = verdict_tables(sense_scores.comparisons(records))
    assert [row[2:4] for row in summary.rows] == [
        ["one vector a word", ours],
        ["likeness alone", pytest.approx(100)],
        ["the frequency rule", 0],
    ]
    for table in task_tables(records):
        assert terms_of(table) and ("Known to the model" in table.note or "word2gm" in table.note)


def test_chance_is_over_zero_where_a_word_is_paired_with_itself(model):
    words = list(model.words[:200])
    scws = pairs_of(words, words[:60] + words[:59:-1], np.float64(np.arange(200) < 60))
    chance = SenseScorer("", 0, Benchmarks(scws=scws)).score_chance(model)
    assert select(chance, metric="AvgCos")[0].score.value > 50
