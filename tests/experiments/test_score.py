"""Sweeps, and `experiments.score` on what they and a researcher's own loop leave."""

import csv
import io
import json
import shutil
from pathlib import Path
from unittest import mock

import jax
import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import facets
from embedcore.errors import DivergenceError
from experiments import moe, score
from experiments.runs import sweeps
from experiments.scoring import compare_runs
from experiments.scoring.compare_runs import Run
from experiments.views.plots import plot_curves

SCORED = ("--config.evaluate", "--config.evaluation.classifiers=SVM")
SWEEP = (*SCORED, "--sweep", "seed=0,1", "--sweep=model.normalize=True,False")
IDEA = """
import jax
from configs import wiki

def get_config(sharpness="1"):
    config = wiki.get_config()
    def tempered(errors, gate):
        return jax.nn.softmax(-float(sharpness) * errors, axis=0)
    config.train.e_step = tempered
    return config
"""


@pytest.fixture(scope="module")
def sweep(shop_job, tmp_path_factory):
    return shop_job.run(tmp_path_factory.mktemp("sweep"), *SWEEP)


def rows_of(capsys, *arguments):
    capsys.readouterr()
    score.main([*map(str, arguments), "--format=csv"])
    return {row["Method"]: row for row in csv.DictReader(io.StringIO(capsys.readouterr().out))}


def test_a_sweep_resumes_and_ends_with_one_table_of_its_cells(sweep, shop_job, capsys):
    shop_job.run(sweep, *SWEEP)
    printed = capsys.readouterr().out
    assert printed.count("already holds this run") == 4 and printed.count("\nMethod ") == 1
    assert not list(sweep.glob("*/report.html"))
    cells = [json.loads(file.read_text()) for file in sweep.glob("*=False,seed=?/metrics.json")]
    values = [cell["scores"][1]["mean"] for cell in cells]
    (row,) = [line for line in printed.splitlines() if line.startswith("model.normalize=False  ")]
    assert len(values) == 2 and f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}" in row


def test_a_cell_is_an_ordinary_run_which_then_gains_its_report(sweep, shop_job, tmp_path, capsys):
    cell = shutil.copytree(sweep / "model.normalize=True,seed=1", tmp_path / "cell")
    model = (cell / "model.npz").read_bytes()
    shop_job.run(cell, *SCORED, "--config.seed=1")
    assert (cell / "report.html").exists() and (cell / "model.npz").read_bytes() == model


def test_score_names_the_methods_once(sweep):
    with mock.patch.object(
        compare_runs, "_name_by_settings", wraps=compare_runs._name_by_settings
    ) as naming:
        score.main([str(sweep)])
    assert naming.call_count == 4  # The sweep has four runs.


def test_score_gives_each_format_and_the_curves(sweep, tmp_path, capsys):
    assert list(rows_of(capsys, sweep))[:3] == [
        "model.normalize=True",
        "model.normalize=False",
        "LSA",
    ]
    score.main([str(sweep), "--format=latex", f"--curves={tmp_path / 'c.png'}"])
    assert capsys.readouterr().out.startswith("\\begin{table}")
    assert matplotlib.image.imread(tmp_path / "c.png").std() > 0
    figure = plot_curves([Run.open(str(cell)) for cell in sweep.glob("*seed*")])
    lines = {axes.get_title("left"): axes.lines for axes in figure.axes}
    assert len(lines["Gate entropy"]) == 4 and len(lines["Each expert's load"]) == 8
    assert len({line.get_color() for line in lines["Gate entropy"]}) == 2


@pytest.mark.parametrize("has_names", [True, False])
def test_a_model_of_ones_own_is_scored_as_a_run_is(sweep, shop_job, has_names, tmp_path, capsys):
    cell, path = sweep / "model.normalize=True,seed=0", str(tmp_path / "mine.npz")
    model = facets.load(cell / "model.npz")
    numbers = tuple(map(str, range(len(model.entities))))
    facets.Model(**vars(model) | {"entities": model.entities if has_names else numbers}).save(path)
    beside = rows_of(capsys, cell, path)
    data = f"--config.data.path={shop_job.data_path}", "--config.data.label_columns=kind"
    alone = rows_of(capsys, path, *data, "--config.evaluation.classifiers=SVM")
    for column in ("Scores: kind, SVM", "Scores: kind, Induction"):
        assert beside[path][column] == alone[path][column] == next(iter(beside.values()))[column]
    with pytest.raises(SystemExit, match="no labels to be scored on"):
        score.main([path])


def test_rows_that_taught_a_model_of_ones_own_are_not_scored(shop_job, tmp_path, capsys):
    table = pd.read_csv(shop_job.data_path, keep_default_na=False)
    taught = {"kind": dict(zip(table.name[20:50], table.kind[20:50], strict=True))}
    data = facets.Data.from_texts(table.text, table.name)
    options = facets.Options(experts=2, total_dim=8, start_epochs=2, rounds=0)
    facets.fit(jax.random.key(0), data, options, taught=taught).save(tmp_path / "m.npz")
    flags = [f"--config.data.path={shop_job.data_path}", "--config.data.label_columns=kind"]
    score.main([str(tmp_path / "m.npz"), *flags, "--config.evaluation.classifiers=SVM"])
    assert "after training on 27" in " ".join(capsys.readouterr().out.split())  # Two thirds of 42.


def test_a_config_takes_an_argument_and_can_be_swept(shop_job, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("idea.py").write_text(IDEA)
    shop_job.run("out", "--sweep", "config=idea.py:0.1,10")
    rows = rows_of(capsys, "out")
    assert list(rows)[:2] == ["train.e_step=tempered(0.1)", "train.e_step=tempered(10)"]
    first, second = (facets.load(file).gate for file in Path("out").glob("*/model.npz"))
    assert np.abs(first - second).max() > 0.1
    with pytest.raises(SystemExit, match="wiki.py:3 failed with TypeError"):
        shop_job.run("other", "--config=configs/wiki.py:3")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sweep", "seed"], "has no values"),
        (["--sweep", "seed=0,0"], "repeats a value"),
        (["--sweep", "seed=0", "--sweep", "seed=1"], "seed twice"),
        (["--sweep", "model.experts=2,4"], "both swept and set"),
        (["--sweep", "model.denose=True"], "Did you mean --config.model.denoise"),
        (["--sweep", "seed=0,x"], "seed"),
        (["--sweep", "gate.hidden=8,0"], "gate_hidden"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_cell_trains(shop_job, tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        shop_job.run(tmp_path / "sweep", *flags)
    assert not (tmp_path / "sweep").exists()


def test_a_list_is_one_value_and_the_order_of_flags_names_no_other_folder():
    cells = sweeps.combinations_of(["seed=1", "model.taught=[a,b],c/d"], [])
    assert list(map(sweeps.folder_name, cells)) == [
        "model.taught=%5Ba%2Cb%5D,seed=1",
        "model.taught=c%2Fd,seed=1",
    ]


def test_a_cell_that_diverges_is_named_and_stops_no_other(shop_job, tmp_path, monkeypatch, capsys):
    def run_in_sweep(config, workdir, usual=moe.run_in_sweep):
        if config.seed == 0:
            raise DivergenceError("Diverged.")
        usual(config, workdir)

    monkeypatch.setattr(moe, "run_in_sweep", run_in_sweep)
    with pytest.raises(SystemExit, match="not in the table: seed=0"):
        shop_job.run(tmp_path, "--sweep", "seed=0,1")
    assert "Final loss" in capsys.readouterr().out
    score.main([str(tmp_path)])
    assert "seed=0 is not in the tables" in capsys.readouterr().err


def test_facets_and_senses_are_not_one_table(sweep, tmp_path):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("rock 1 0\nstone 0 1\n")
    with pytest.raises(SystemExit, match="Score the two kinds separately"):
        score.main([str(sweep), str(vectors)])
