"""A sweep reads its data and scores a baseline once, and its runs are as they would be alone."""

import json
from unittest import mock

import pytest

from experiments.data import entities
from experiments.runs.sharing import shared, sharing_between_runs
from experiments.scoring import facet_run
from facets import baselines

SCORED = ("--config.evaluate=True", "--config.evaluation.classifiers=SVM")


def test_a_value_is_kept_only_within_a_sweep_and_for_equal_inputs():
    counter = iter(range(9)).__next__
    with sharing_between_runs():
        assert [shared("data", counter, inputs) for inputs in "aaba"] == [0, 0, 1, 2]
    assert [shared("data", counter, "a") for _ in range(2)] == [3, 4]


def test_a_sweep_shares_only_what_its_settings_leave_alone(shop_job, tmp_path, monkeypatch):
    job = shop_job._replace(settings=[each for each in shop_job.settings if "rounds" not in each])
    load = mock.Mock(wraps=entities.load_entities)
    lsa = mock.Mock(wraps=baselines.lsa)
    monkeypatch.setattr(entities, "load_entities", load)
    monkeypatch.setitem(facet_run._SPACES, "LSA", lsa)
    sweeps = ["--sweep=data.max_words=0,150", "--sweep=train.rounds=1,2", "--sweep=seed=0,1"]
    sweep = job.run(tmp_path / "sweep", *SCORED, *sweeps)
    assert (load.call_count, lsa.call_count) == (2, 4)

    settings = ["data.max_words=150", "train.rounds=2", "seed=1"]
    alone = job.run(tmp_path / "alone", *SCORED, *(f"--config.{each}" for each in settings))
    in_sweep = sweep / ",".join(settings)
    assert json.loads((alone / "scores.json").read_text()) == json.loads(
        (in_sweep / "scores.json").read_text()
    )


@pytest.mark.parametrize("kept_bytes", [None, 200], ids=["deleted", "cut short"])
def test_a_finished_run_that_lost_its_scores_is_scored_again(shop_job, tmp_path, kept_bytes):
    workdir = shop_job.run(tmp_path / "run", *SCORED)
    scores_file = workdir / "scores.json"
    scores = scores_file.read_bytes()
    saved_at = (workdir / "model.npz").stat().st_mtime_ns
    if kept_bytes is None:
        scores_file.unlink()
    else:
        scores_file.write_bytes(scores[:kept_bytes])

    shop_job.run(workdir, *SCORED)
    assert scores_file.read_bytes() == scores
    assert (workdir / "model.npz").stat().st_mtime_ns == saved_at
