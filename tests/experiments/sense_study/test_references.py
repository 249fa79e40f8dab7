"""Each score of a word model has a fair reference, and a verdict that allows for noise."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from embedcore.io.pairs import Pairs
from experiments.runs.tables import Table
from experiments.runs.verdicts import with_verdicts
from experiments.sense_study import catalog, noise
from experiments.sense_study.tables import score_tables
from experiments.views.terms import terms_of
from mixtures import Mixture, Model

ANGLES = np.linspace(0, 3, 201)


@pytest.fixture(scope="module")
def model():
    """Words along an arc, each rarer and broader than the one before."""
    means = np.stack([np.cos(ANGLES), np.sin(ANGLES)], -1)[:, None]
    params = Mixture(np.zeros((201, 1)), means, ANGLES[:, None, None] - 6)
    return Model(tuple(f"w{n}" for n in range(201)), np.arange(201, 0, -1) * 710, params)


def pairs_with_first_word(gold):
    """Of 200 pairs with a known word, and 100 with an unknown one."""
    others = [f"w{n}" for n in range(1, 301)]
    contexts = [((["w0"], 0), ([word], 0)) for word in others]
    return Pairs(["w0"] * 300, others, np.asarray(gold), contexts)


def named(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def test_the_noise_is_two_standard_errors():
    random = np.random.default_rng(0)
    samples = random.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (400, 300))
    scores = [100 * spearmanr(*sample.T).statistic for sample in samples]
    assert noise.correlation_noise(np.mean(scores), 300) == pytest.approx(
        2 * np.std(scores), rel=0.12
    )
    shares = random.binomial(500, 0.8, 4000) / 5
    assert noise.share_noise(80, 500) == pytest.approx(2 * shares.std(), rel=0.05)
    assert noise.share_noise(100, 3) > 30


def test_every_score_has_its_reference_and_its_terms(model):
    rated = pairs_with_first_word(np.random.default_rng(0).normal(-np.arange(300), 45))
    labelled = pairs_with_first_word(np.arange(300) < 50)
    similarity = dict.fromkeys(catalog.PUBLISHED_SETS, rated) | {"mine.csv": rated}
    benchmarks = catalog.Benchmarks(similarity, {"BLESS": labelled}, rated, (labelled, labelled))
    ours = 100 * spearmanr(-ANGLES[1:], rated.gold[:200]).statistic
    *tables, summary = with_verdicts([*score_tables({"this model": model}, benchmarks)], "")

    rows = {row["set"]: row for row in named(tables[0])}
    assert rows["RW"]["all pairs"] != rows["RW"]["this model"] == pytest.approx(ours)
    assert rows["mean"]["noise"] == pytest.approx(rows["RW"]["noise"] / 3)
    (detection,) = named(tables[3])
    assert [detection[key] for key in ("always false", "always true", "AP chance")] == [75, 40, 25]

    # No verdict is against chance, or against figures that were recorded elsewhere.
    assert [(row["Baseline"], row["Its score"]) for row in named(summary)] == [
        ("one vector a word", pytest.approx(ours)),
        ("likeness alone", pytest.approx(100)),
        ("the frequency rule", 0),
    ]
    for table in tables:
        for column in {*table.columns} - {"set", "model", "this model", "accuracy"}:
            assert terms_of(Table("", [column], [])), column
