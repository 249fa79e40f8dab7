"""The whole gmkl command, and `experiments.score` on what it leaves."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest

import mixtures
from embedcore import archive
from experiments import gmkl, score
from experiments.runs import checkpoints
from experiments.runs.cli import load_config
from experiments.scoring import sense_run
from tests.mixtures.tiny_bert import write_bert


def test_words_stay_text(prose_run):
    assert {"007", "null", "nan", "камень"} < set(mixtures.load(prose_run / "model.npz").words)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.min_count=999999", "Lower min_count"),
        ("model.dim=2000000000", "This job needs about"),
        ("model.epochs=3", "Did you mean --config.train.epochs?"),
    ],
)
def test_a_bad_setting_is_refused_before_training(prose_job, tmp_path, setting, message):
    assert message in prose_job.refusal(tmp_path / "run", f"--config.{setting}")
    assert not (tmp_path / "run").exists()


def test_an_empty_file_is_refused(prose_job, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    message = prose_job.refusal(tmp_path, f"--config.data.path={tmp_path / 'empty.txt'}")
    assert "empty.txt has no words" in message


def test_divergence_stops_at_once_and_names_the_setting(prose_job, tmp_path):
    flags = ["--config.train.learning_rate=1e30", "--config.checkpoint_seconds=0"]
    assert "Lower learning_rate" in prose_job.refusal(tmp_path, *flags)
    for checkpoint in checkpoints.readable(tmp_path / "checkpoints"):
        assert len(checkpoint.record["history"]) <= 1


def test_a_run_goes_on_from_another(prose_run, tmp_path):
    lines = "stone1 granite stone2 stone3 granite stone4\nmusic1 music2 music3 music4\n"
    (tmp_path / "more.txt").write_text(lines * 200)
    first = mixtures.load(prose_run / "model.npz")
    config = load_config("text8")
    config.update(start=str(prose_run), evaluate=False)
    config.data.path = str(tmp_path / "more.txt")
    config.train.update(least_kept=0.5, batch_words=128, epochs=6)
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
        mock.patch("mixtures.entailment.find_kinds", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        gmkl.run(config, workdir)
    assert (workdir / "model.npz").read_bytes() == (prose_run / "model.npz").read_bytes()
    with mock.patch("experiments.runs.checkpoints.archive", wraps=archive) as stages:
        model = gmkl.run(config, workdir)
    assert stages.read.called and not stages.write.called and not [*workdir.glob("*/.finishing*")]
    assert [model.words[row] for row in np.flatnonzero(model.inventory.is_external)] == ["rock"]
    assert "Training" not in capsys.readouterr().err
    assert {row[0] for row in sense_run.neighbours_table(model).rows} == {"rock"}


def test_new_weights_in_an_encoders_folder_finish_the_run_again(prose_job, prose_run, tmp_path):
    workdir = shutil.copytree(prose_run, tmp_path / "run")
    (tmp_path / "words.txt").write_text("rock")
    config = load_config("text8")
    config.data.path, config.evaluate = str(prose_job.data_path), False
    config.finish.encoder, config.finish.words = str(tmp_path / "bert"), str(tmp_path / "words.txt")
    centres = []
    for kind in ["bert", "distilbert"]:
        shutil.rmtree(tmp_path / "bert", ignore_errors=True)
        write_bert(tmp_path / "bert", kind)
        centres.append(gmkl.run(config, workdir).inventory.view_scaling.state_centre)
    assert not np.allclose(*centres)


# Scoring


@pytest.fixture
def ratings(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("music1,music2,9\nmusic1,stone1,2\nstone3,stone4,8\nstone2,music5,1\nx,y,3\n")
    return str(path)


def cells_of(table):
    return {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["rows"]}


def test_a_run_scores_skip_gram_and_chance_beside_its_model(tmp_path, ratings, capsys):
    rng, config = np.random.default_rng(0), load_config("text8_w2g")
    topics = [[f"{topic}{n}" for n in range(9)] for topic in ("music", "stone")]
    lines = (" ".join(rng.choice(topics[line % 2], 50)) for line in range(2000))
    (tmp_path / "text.txt").write_text("\n".join(lines))
    config.data.path, config.evaluation.files = str(tmp_path / "text.txt"), (ratings,)
    config.evaluation.baselines, config.train.subsample = ("skip-gram",), 1e-3
    config.model.update(dim=4, covariance="spherical")
    gmkl.run(config, tmp_path / "run")
    assert "Skipping WS-S" in capsys.readouterr().out

    summary, similarity = score.score([str(tmp_path / "run")])
    methods = ["skip-gram", "skip-gram+"]
    scores = {row[0]: row[similarity.columns.index(ratings)] for row in similarity.rows}
    name = "w2g, model.covariance=spherical, model.dim=4, train.subsample=0.001"
    assert [row[0] for row in summary.rows] == [name, "Random vectors", *methods]
    assert (
        min(scores[each] for each in [name, *methods]) > 59 and f"{ratings} 4/5" in similarity.note
    )


def test_scoring_a_workdir_beside_a_word2vec_file(prose_run, ratings, tmp_path, capsys):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("music1 1 0\nmusic2 1 .1\nstone1 0 1\nstone3 -1 1\nstone4 -1 2\n")
    score.main([str(prose_run), str(vectors), "--pairs", ratings, "--json"])
    table = json.loads(capsys.readouterr().out)[1]
    ours, theirs, *_ = (row[ratings] for row in cells_of(table).values())
    assert theirs == pytest.approx(100) and ours > 59 and "4/5 or 3/5" in table["note"]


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
    tables = {table["title"]: cells_of(table) for table in json.loads(capsys.readouterr().out)}
    ours, chance, wide = (
        row[f"ARI on {uses}"] for row in tables["Agreement with labelled senses"].values()
    )
    assert ours == wide == 1 and abs(chance) < 0.2
    assert [row["% right"] for row in tables["Telling sense from a text's vector"].values()] == [
        100
    ]
