import json
import shutil
from unittest import mock

import numpy as np
import pytest

import mixtures
from embedcore import archive
from experiments import gmkl, gmkl_study, score
from experiments.runs.cli import load_config


@pytest.fixture
def ratings(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("music1,music2,9\nmusic1,stone1,2\nstone3,stone4,8\nstone2,music5,1\nx,y,3\n")
    return str(path)


def test_the_study_s_methods_are_the_presets():
    study = load_config("text8_study")
    for method, name in [("GM_KL", "text8_paper"), ("w2gm", "text8_w2gm"), ("ours", "text8")]:
        preset = load_config(name)
        preset.evaluate = False
        assert gmkl_study._config_of(method, study).to_dict() == preset.to_dict()


def test_the_study_trains_once_and_tabulates(tmp_path, ratings, capsys):
    rng, config = np.random.default_rng(0), load_config("text8_study")
    topics = [[f"{topic}{n}" for n in range(9)] for topic in ("music", "stone")]
    lines = (" ".join(rng.choice(topics[line % 2], 50)) for line in range(2000))
    (tmp_path / "text.txt").write_text("\n".join(lines))
    config.data.path, config.evaluation.files = str(tmp_path / "text.txt"), (ratings,)
    config.study.methods, config.train.subsample = ("w2g", "skip-gram"), 1e-3
    config.model.update(dim=4, covariance="spherical")

    (table,) = gmkl_study.run(config, tmp_path / "study")

    assert table.columns[2:] == ["w2g", "skip-gram", "skip-gram+", "noise", "paper's w2g"]
    name, coverage, *scores, _, _ = table.rows[-1]
    assert (name, coverage) == (ratings, "4/5") and min(scores) > 59
    assert mixtures.load(tmp_path / "study/w2g/model.npz").params.means.shape == (18, 1, 4)
    assert "Skipping WS-S" in capsys.readouterr().out
    gmkl_study.run(config, tmp_path / "study")
    assert capsys.readouterr().out.count("already holds this run") == 2
    stored = json.loads((tmp_path / "study/metrics.json").read_text())
    assert stored["tables"][0]["rows"][-1][2:5] == scores


def test_scoring_a_workdir_beside_a_word2vec_file(prose_run, ratings, tmp_path, capsys):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("music1 1 0\nmusic2 1 .1\nstone1 0 1\nstone3 -1 1\nstone4 -1 2\n")
    score.main([str(prose_run), str(vectors), "--pairs", ratings, "--json"])
    _, coverage, ours, theirs, *_ = json.loads(capsys.readouterr().out)[0]["rows"][-1]
    assert (coverage, theirs) == ("4, 3/5", pytest.approx(100))
    assert ours > 59


def test_scoring_what_is_not_there():
    with pytest.raises(SystemExit, match=r"no model at absent\.npz"):
        score.main(["absent.npz"])


def test_scoring_senses_and_topics_beside_the_baseline(prose_run, tmp_path, capsys):
    texts = {topic: f"{topic}1 rock {topic}2 {topic}3" for topic in ("music", "stone")}
    rows = [f"rock,{topic},{text},1,test" for topic, text in texts.items()] * 20
    uses = tmp_path / "uses.csv"
    uses.write_text("\n".join(["word,sense,text,position,split", *rows, "rock,x,a rock,1,train"]))
    (tmp_path / "text.txt").write_text("\n".join([*texts.values()] * 20))
    flags = ["--senses", uses, "--corpus", tmp_path / "text.txt", "--topics", uses, "text", "sense"]
    score.main([str(prose_run), *map(str, flags), "--json"])
    *_, senses, _, topics = json.loads(capsys.readouterr().out)
    assert [row[:2] for row in senses["rows"]] == [[str(prose_run), 1], ["wide window", 1]]
    assert topics["rows"] == [[str(prose_run), 100]]


def test_a_run_goes_on_from_another(prose_run, tmp_path):
    lines = "stone1 granite stone2 stone3 granite stone4\nmusic1 music2 music3 music4\n"
    (tmp_path / "more.txt").write_text(lines * 200)
    first, config = mixtures.load(prose_run / "model.npz"), load_config("text8")
    config.data.path, config.start, config.evaluate = (
        str(tmp_path / "more.txt"),
        str(prose_run),
        False,
    )
    config.train.least_kept, config.train.batch_words, config.train.epochs = 0.5, 128, 6
    model = gmkl.run(config, tmp_path / "more")
    assert model.words == (*first.words, "granite")
    assert model.similarity("granite", "stone5") > model.similarity("granite", "music5")


def by_topic(tokens, positions):
    return np.float32([[token[0] == "m" for token in (own * 9)[:9]] for own in tokens])


def test_an_encoder_finishes_a_run_again_and_resumes(prose_job, prose_run, tmp_path, capsys):
    workdir = shutil.copytree(prose_run, tmp_path / "run")
    (tmp_path / "words.txt").write_text("\ufeffRock\r\n")
    config = load_config("text8")
    config.data.path, config.evaluate = str(prose_job.data_path), False
    config.finish.encoder, config.finish.words = by_topic, str(tmp_path / "words.txt")
    with (
        mock.patch("mixtures.training.variances.find_kinds", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        gmkl.run(config, workdir)
    assert (workdir / "model.npz").read_bytes() == (prose_run / "model.npz").read_bytes()
    with mock.patch("experiments.runs.stages.archive", wraps=archive) as stages:
        model = gmkl.run(config, workdir)
    assert stages.read.called and not stages.write.called and not [*workdir.glob("*/.finishing*")]
    assert [model.words[row] for row in np.flatnonzero(model.inventory.is_external)] == ["rock"]
    assert "Training" not in capsys.readouterr().err
