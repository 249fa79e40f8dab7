"""The whole moe command: its results, its study of baselines, and its refusals."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import facets
from configs.common.facet_settings import config_for
from experiments.scoring import facet_run
from experiments.scoring.facet_scores import FacetScorer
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


def stop(*_):
    raise KeyboardInterrupt


def test_names_stay_text(shop_run, awkward_names):
    assert facets.load(shop_run / "model.npz").entities[: len(awkward_names)] == awkward_names


def test_descriptions_of_10_to_30_words_give_neighbours_as_good_as_lsas(shop_job, shop_run):
    """Six items share each pair of kind and town, and every count is 1."""

    def precision(vectors):
        nearest = (-cosine_similarity(vectors)).argsort(axis=1)[:, 1:6]
        return np.mean(nearest % 12 == np.arange(72)[:, None] % 12)

    texts = pd.read_csv(shop_job.data_path)["text"][:72]
    lsa = TruncatedSVD(8, random_state=0).fit_transform(TfidfVectorizer().fit_transform(texts))
    ours = precision(facets.load(shop_run / "model.npz").vectors[:72])
    assert ours > max(0.8, precision(lsa) - 0.05)


def test_an_entity_with_no_known_word_is_never_offered(shop_run):
    model = facets.load(shop_run / "model.npz")
    assert np.isfinite(model.vectors).all()
    for facet in [None, 0, 1]:
        offered = dict(model.most_similar("NA", facet, topn=100))
        assert len(offered) == 71 and "Blank" not in offered


def test_experts_need_not_divide_the_dimensions(shop_job, tmp_path):
    model = facets.load(shop_job.run(tmp_path, "--config.model.total_dim=7") / "model.npz")
    assert len(model.facet_names) == 2 and model.vectors.shape == (73, 8)
    assert np.isfinite(model.vectors).all()


def test_a_truncated_model_is_named_and_then_written_again(shop_job, shop_run, tmp_path):
    file = shutil.copytree(shop_run, tmp_path / "run") / "model.npz"
    file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(ValueError, match="model.npz is cut short"):
        facets.load(file)
    shop_job.run(file.parent)
    np.testing.assert_array_equal(*(facets.load(f).vectors for f in [file, shop_run / file.name]))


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
        ("model.total_dim=2000000", "This job needs about"),
        ("model.expert=3", "Did you mean --config.model.experts?"),
        ("rounds=3", "Did you mean --config.train.rounds?"),
    ],
)
def test_a_bad_setting_is_refused_before_training(shop_job, tmp_path, setting, message):
    assert message in shop_job.refusal(
        tmp_path / "run",
        "--config.evaluation.baselines=MoEGloVe",
        "--config.evaluation.paper_experts=2",
        f"--config.{setting}",
    )
    assert not (tmp_path / "run").exists()


def test_an_empty_file_is_refused(shop_job, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    message = shop_job.refusal(tmp_path, f"--config.data.path={tmp_path / 'empty.txt'}")
    assert "empty.txt has no entities" in message


def test_a_model_of_senses_is_refused_as_start(shop_job, prose_run, tmp_path):
    message = shop_job.refusal(tmp_path, f"--config.start={prose_run}")
    assert "is a model of senses, not of facets" in message


# Scoring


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
    before = facets.load(workdir / "model.npz")
    flags = ["--config.train.rounds=3"] if is_retrained else []
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(FacetScorer, "score_models", stop)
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
    monkeypatch.setattr(baselines, "_MDS_ENTITIES", 10)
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


def test_tuning_rows_choose_among_candidates():
    entities = facets.Entities(tuple(map(str, range(120))), labels={"x": [("a",), ("b",)] * 60})
    evaluation = config_for(facets.Options()).evaluation
    evaluation.classifiers = ("SVM",)
    scorer = FacetScorer(entities, "", evaluation)
    task = scorer.tasks["x"]
    good_in_tuning, good_in_test = task.labels * 1.0, task.labels * 1.0
    good_in_tuning[task.test], good_in_test[task.train] = 0.5, 0.5
    candidates = [Embedding.from_vectors(each) for each in (good_in_test, good_in_tuning)]
    chosen, second = (scorer.score_embeddings("", 0, own) for own in (candidates, candidates[1:]))
    assert [each.score.value for each in chosen] == [each.score.value for each in second]


def test_tuning_sees_no_test_row_in_switch_accuracy_either():
    labels = {
        name: [(str(row % size),) for row in range(600)] for name, size in [("a", 2), ("b", 3)]
    }
    entities = facets.Entities(tuple(map(str, range(600))), labels=labels)
    evaluation = config_for(facets.Options()).evaluation
    tested = [task.rows[task.test] for task in FacetScorer(entities, "", evaluation).tasks.values()]
    evaluation.split = "tuning"
    assert not np.isin(
        FacetScorer(entities, "", evaluation).triples["a", "b"], np.hstack(tested)
    ).any()
