"""Tables of records, their formats, and the published figures."""

import csv
import io

import numpy as np
import pytest

from experiments.runs import run_settings
from experiments.runs.tables import Estimate, Table
from experiments.scoring import records
from experiments.scoring.pivots import pivot, published_records, task_tables
from experiments.scoring.records import Record, Score


def record(method, value, seed=0, **fields):
    score = records.mean_over_items(np.arange(20), np.full(20, value))
    fields = {"data": "", "task": "t", "metric": "F1"} | fields
    return Record(method=method, seed=seed, score=score, **fields)


@pytest.fixture
def table():
    values = {"=a_b|c": [0.5, 0.52, 0.54], "50%": [0.9, 0.91, 0.92]}
    scored = []
    for method, by_seed in values.items():
        scored += [record(method, value, seed) for seed, value in enumerate(by_seed)]
    return pivot(scored, "Title", with_verdicts=True)


def test_seeds_are_one_row_of_mean_and_sample_sd(table):
    assert table.formatted_rows() == [("=a_b|c", "0.520 ± 0.020"), ("50%", "0.910 ± 0.010 ↑")]
    assert Table.from_json(run_settings.to_json_types(table)).rows[1][1] == table.rows[1][1]


def test_each_format_keeps_a_name_as_text(table):
    assert "| =a_b\\|c | 0.520 ± 0.020 |" in table.to_markdown()
    assert r"=a\_b$|$c & 0.520 $\pm$ 0.020 \\" in table.to_latex()
    assert (
        r"50\% & 0.910 $\pm$ 0.010 $\uparrow$ \\" in table.to_latex() and table.to_latex().isascii()
    )
    heading, first, second = csv.reader(io.StringIO(table.to_csv()))
    assert heading == ["Method", "F1", "F1 (sd)", "F1 (verdict)"]
    assert (first[0], float(first[2]), second[3]) == ("'=a_b|c", pytest.approx(0.02), "win")
    assert Table("", ["x"], [[Estimate(np.nan, None)]]).to_csv().split("\n")[1] == ",,"


def test_the_note_names_a_method_that_lacks_a_seed():
    scored = [
        record(name, 0.5, seed) for name, count in [("a", 3), ("b", 2)] for seed in range(count)
    ]
    assert "over 3 seeds, but b has 2." in pivot(scored, "").note


def test_published_figures_come_only_for_the_columns_at_hand():
    ours = record("m", 0.5, data="buildings", task="Scores: country", metric="SVM")
    figures = {figure.method: figure.score for figure in published_records([ours])}
    assert figures["MoEGloVe, published"].value == 0.68 and len(figures) == 7
    assert not published_records([record("m", 0.5, data="shop.csv", task=ours.task, metric="SVM")])
    (mean,) = published_records([record("m", 1, task="Word similarity", metric="Mean")])
    assert isinstance(mean.score, Score) and mean.score.value == pytest.approx(45.5, abs=0.05)


def test_a_task_is_named_with_its_data_set_only_if_there_are_several():
    scored = [record("m", 0.5, data="wines"), record("m", 0.5, data="clothes")]
    assert [table.title for table in task_tables(scored)] == ["wines, t", "clothes, t"]
    assert [table.title for table in task_tables(scored[:1])] == ["t"]
