"""The moe command's study, settings and messages. test_inputs.py has its readers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import configs
import facets
from configs.facet_settings import METHODS, config_for, options_of, parse_seeds
from embedcore.errors import InputError
from experiments.facet_study import methods, scoring, tables
from experiments.runs import cli
from facets import baselines
from facets.evaluation import CLASSIFIERS, Embedding, make_task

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
        assert f"{np.mean(each['by_seed']):.3f} ±{np.std(each['by_seed']):.3f}" in printed
    assert scores[2]["mean"] > 0.9
    assert "Top words" in printed and "no known word: 1, such as 'Blank'" in printed
    always = next(line for line in printed.splitlines() if line.startswith("Always yes"))
    assert always.split()[2:8] == ["0.500"] * 6
    assert "\nChance " in printed and "\nIn short\n" in printed


def test_a_stopped_study_keeps_its_scores(shop_job, workdir, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(baselines, "mds", stop)
        shop_job.run(workdir, *SCORED, "--config.evaluation.baselines=LSA,MDS")
    monkeypatch.setattr(baselines, "lsa", stop)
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
        patch.setattr(scoring, "measure", stop)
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


def test_seeded_facets_are_scored_by_group_of_classes(shop_job, tmp_path):
    seeds = "--config.model.seeds=what: kind0w1, kind1w1 kind2w1"
    shop_job.run(tmp_path, *SCORED, seeds, "--config.evaluation.classifiers=")
    assert facets.load(tmp_path / "model.npz").facet_names[0] == "what"
    *_, of_kind, table, _ = metrics_of(tmp_path)["tables"]
    assert of_kind["columns"] == ["Method", "Induction"]
    assert table["columns"][3:] == ["Facet what", "This model", "LSA"]
    groups = dict(tables._class_groups(["uk", "West-Germany", "usa"], {"british", "germany"}))
    assert groups["named by none"].tolist() == [False, False, True]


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
    loaded = (cli.load_config(str(path)) for path in files if "def get_config" in path.read_text())
    ours = [config for config in loaded if "gate" in config]
    assert len(ours) >= 10
    for config in ours:
        scoring.check_settings(config.evaluation, options_of(config))


def test_each_ablation_differs_from_the_default():
    assert facets.Options() not in [facets.Options(**own) for own in methods.ABLATION.values()]


def test_tuning_rows_choose_among_candidates():
    task = make_task(["a", "b"] * 60)
    good_in_tuning, good_in_test = task.labels * 1.0, task.labels * 1.0
    good_in_tuning[task.test], good_in_test[task.train] = 0.5, 0.5
    candidates = [Embedding.from_vectors(each) for each in (good_in_test, good_in_tuning)]
    chosen = scoring.measure(candidates, {"x": task}, ["SVM"])
    assert chosen == scoring.measure(candidates[1:], {"x": task}, ["SVM"])


def test_published_figures_are_found_by_data_set_and_attribute():
    figures = tables.published("buildings", "country")
    assert [figures["MoEGloVe"][name] for name in CLASSIFIERS] == [
        "0.48",
        "0.52",
        "0.68",
        "0.64",
        "0.66",
    ]
    assert set(figures) < set(METHODS) and not tables.published("shop.csv", "country")
