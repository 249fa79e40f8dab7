"""The moe command's study, settings and messages. test_inputs.py has its readers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import configs
import facets
from configs.common.facet_settings import config_for, options_of, parse_seeds
from embedcore.errors import InputError
from experiments.runs import cli
from experiments.scoring import facet_run
from experiments.scoring.facet_scores import Scorer
from facets import baselines
from facets.evaluation import CLASSIFIERS, Embedding

SCORED = ("--config.evaluate",)
STUDY = (
    *SCORED,
    "--config.evaluation.baselines=LSA,LSA blocks,MDS",
    f"--config.evaluation.classifiers={','.join(CLASSIFIERS)}",
    "--config.evaluation.repeats=2",
)


@pytest.fixture
def workdir(shop_run, tmp_path):
    return shutil.copytree(shop_run, tmp_path / "run")


def metrics_of(workdir):
    return json.loads((workdir / "metrics.json").read_text())


def test_a_study_scores_every_method_with_every_seed(shop_job, workdir, capsys):
    scores = metrics_of(shop_job.run(workdir, *STUDY))["scores"]
    assert [(each["method"], each["attribute"], each["measure"]) for each in scores] == [
        (method, "kind", measure)
        for method in ["This model", "LSA", "LSA blocks", "MDS"]
        for measure in [*CLASSIFIERS, "Induction"]
    ]
    printed = capsys.readouterr().out
    for each in scores:
        assert len(each["by_seed"]) == 2 and len(each["by_class"]) == 3
        assert f"{np.mean(each['by_seed']):.3f} ± {np.std(each['by_seed'], ddof=1):.3f}" in printed
    assert scores[2]["mean"] > 0.9
    assert "Top words" in printed and "no known word: 1, such as 'Blank'" in printed
    always = next(line for line in printed.splitlines() if line.startswith("Always yes"))
    assert always.split()[2:20:3] == ["0.500"] * 6
    assert "\nRandom vectors " in printed and "\nIn short\n" in printed


def test_a_stopped_study_keeps_its_scores(shop_job, workdir, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setitem(facet_run._SPACES, "MDS", stop)
        shop_job.run(workdir, *SCORED, "--config.evaluation.baselines=LSA,MDS")
    monkeypatch.setitem(facet_run._SPACES, "LSA", stop)
    shop_job.run(workdir, *SCORED, "--config.evaluation.baselines=LSA,MDS")
    assert {each["method"] for each in metrics_of(workdir)["scores"]} == {
        "This model",
        "LSA",
        "MDS",
    }
    with pytest.raises(SystemExit):  # Another split may not use them.
        shop_job.run(workdir, *SCORED, "--config.evaluation.split=tuning")


@pytest.mark.parametrize("is_retrained", [False, True])
def test_the_model_is_saved_before_it_is_scored_and_no_result_describes_another(
    shop_job, workdir, monkeypatch, capsys, is_retrained
):
    def stop(*_):
        raise KeyboardInterrupt

    before, flags = facets.load(workdir / "model.npz"), ["--config.train.rounds=3"] * is_retrained
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Scorer, "of_models", stop)
        shop_job.run(workdir, *SCORED, *flags)
    assert ("Model saved to" in capsys.readouterr().out) == is_retrained
    saved = facets.load(workdir / "model.npz")
    assert np.array_equal(saved.vectors, before.vectors) != is_retrained
    for name in ("metrics.json", "report.html"):
        assert (workdir / name).exists() != is_retrained
    assert metrics_of(shop_job.run(workdir, *SCORED, *flags))["scores"]
    np.testing.assert_array_equal(facets.load(workdir / "model.npz").vectors, saved.vectors)


def test_what_cannot_be_scored_is_named_and_left_out(shop_job, workdir, monkeypatch, capsys):
    shop_job.run(workdir, *SCORED, "--config.evaluation.min_members=60")
    assert metrics_of(workdir)["scores"] == []
    assert "kind is not scored. No class has min_members=60" in capsys.readouterr().out
    monkeypatch.setattr(baselines.spaces, "_MDS_ENTITIES", 10)
    shop_job.run(workdir, *SCORED, "--config.evaluation.baselines=MDS")
    assert "MDS is left out" in capsys.readouterr().out
    assert {each["method"] for each in metrics_of(workdir)["scores"]} == {"This model"}


def test_named_facets_are_scored_beside_lsa_with_the_same_help(shop_job, tmp_path):
    table = pd.read_csv(shop_job.data_path, keep_default_na=False)
    table.assign(town=table.index % 4).to_csv(tmp_path / "shop.csv", index=False)
    job = shop_job._replace(data_path=tmp_path / "shop.csv")
    seeds = "model.seeds=kind: kind0w1, kind1w1 kind2w1, town: town0w1 town1w1 town2w1 town3w1"
    for help_given, rival in [
        ([seeds], "LSA with the seeds"),
        (["model.taught=kind,town", "model.taught_rows=10"], "LSA with the labels"),
        ([], "Successive k-means"),
    ]:
        settings = [*help_given, "evaluation.classifiers=", "data.label_columns=kind,town"]
        run = job.run(tmp_path / rival, *SCORED, *(f"--config.{each}" for each in settings))
        *_, of_town, switching, _ = metrics_of(run)["tables"]
        assert ("Induction in town" in of_town["columns"]) == bool(help_given)
        scores = {row[0]: row[1] for row in switching["rows"]}
        assert list(scores) == ["This model", rival, "Random vectors"] and scores[rival] > 0.75


def test_the_papers_baseline_is_its_config(shop_job, tmp_path):
    table = pd.read_csv(shop_job.data_path, keep_default_na=False)
    table.assign(text=table.text + " " + table.text.str[:30]).to_csv(tmp_path / "shop.csv")
    settings = "model.total_dim=8", "data.label_columns=kind", "data.min_count=3"
    job = shop_job._replace(data_path=tmp_path / "shop.csv", settings=settings)
    flags = *SCORED, "--config.evaluation.classifiers=SVM,Gaussian"
    alone = job.run(tmp_path / "alone", "--config=configs/wiki_paper.py", *flags)
    names = "--config.evaluation.baselines=MoEGloVe,configs/wiki_paper.py"
    beside = job.run(tmp_path / "beside", *flags, names)

    def means(run, method):
        return [each["mean"] for each in metrics_of(run)["scores"] if each["method"] == method]

    assert len(means(alone, "This model")) == 3
    for name in ("MoEGloVe", "configs/wiki_paper.py"):
        assert means(beside, name) == means(alone, "This model")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("evaluation.baselines=PCA", "not 'PCA'"),
        ("evaluation.classifiers=forest", "not 'forest'"),
        ("evaluation.repeats=0", "evaluation.repeats"),
        ("evaluation.paper_experts=3", "paper_experts"),
        ("evaluation.entities=cafe", "Close matches: 'Café'"),
        ("model.seeds=kind0w1", "as in 'place: japan"),
        ("model.seeds=what: kind9w1", "Unknown seed word"),
        ("model.taught=colour", "colour"),
        ("model.seeds=missing.txt", "missing.txt"),
        ("data.min_count=1000", "Lower min_count"),
    ],
)
def test_a_bad_setting_is_refused_before_training(shop_job, tmp_path, setting, message):
    with pytest.raises(SystemExit, match=message):
        shop_job.run(
            tmp_path / "run",
            "--config.evaluation.baselines=MoEGloVe",
            "--config.evaluation.paper_experts=2",
            f"--config.{setting}",
        )
    assert not (tmp_path / "run").exists()


def test_seeds_are_read_as_people_type_them():
    expected = {"my place": ["japan", "brazil"], "topic": ["oil", "1987"]}
    assert parse_seeds(["my place: japan brazil", "topic: oil", 1987]) == expected
    assert parse_seeds(["my place:japan", "brazil; topic : oil 1987"]) == expected
    for bad in (["a: x", "a: y"], ["a:"], ["a: x b: y"]):
        with pytest.raises(InputError, match="model.seeds"):
            parse_seeds(bad)


def test_options_survive_a_config():
    for options in (facets.Options(seeds={"place": ["japan", "peru"]}), facets.Options.paper()):
        assert options_of(config_for(options)) == options


def test_every_config_has_valid_settings():
    files = Path(configs.__file__).parent.glob("*.py")
    loaded = (
        cli.load_config(str(path)) for path in files if "\ndef get_config" in path.read_text()
    )
    ours = [config for config in loaded if "gate" in config]
    assert len(ours) >= 10
    for config in ours:
        facet_run.check_settings(config)


def test_tuning_rows_choose_among_candidates():
    entities = facets.Entities(tuple(map(str, range(120))), labels={"x": [("a",), ("b",)] * 60})
    evaluation = config_for(facets.Options()).evaluation
    evaluation.classifiers = ("SVM",)
    scorer = Scorer(entities, "", evaluation)
    task = scorer.tasks["x"]
    good_in_tuning, good_in_test = task.labels * 1.0, task.labels * 1.0
    good_in_tuning[task.test], good_in_test[task.train] = 0.5, 0.5
    candidates = [Embedding.from_vectors(each) for each in (good_in_test, good_in_tuning)]
    chosen, second = (scorer.of_embeddings("", 0, own) for own in (candidates, candidates[1:]))
    assert [each.score.value for each in chosen] == [each.score.value for each in second]


def test_tuning_sees_no_test_row_in_switch_accuracy_either():
    labels = {
        name: [(str(row % size),) for row in range(600)] for name, size in [("a", 2), ("b", 3)]
    }
    entities = facets.Entities(tuple(map(str, range(600))), labels=labels)
    evaluation = config_for(facets.Options()).evaluation
    tested = [task.rows[task.test] for task in Scorer(entities, "", evaluation).tasks.values()]
    evaluation.split = "tuning"
    assert not np.isin(Scorer(entities, "", evaluation).triples["a", "b"], np.hstack(tested)).any()
