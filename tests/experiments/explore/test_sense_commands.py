"""Each command for senses gives the library's answer."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mixtures
from experiments import explore


def column(records, heading):
    return [record[heading] for record in records]


def words(matches):
    return [word for word, _, _ in matches]


def sense_of_rock(model, text):
    return next(sense for token, sense, _ in model.tag(text) if token == "rock")


def test_neighbours_and_ambiguous_words(ask, senses_file, senses):
    neighbours = ask(senses_file, "neighbours", "Rock", "--topn=2")["neighbours"]
    assert column(neighbours, "sense") == [1, 1, 0, 0]
    assert [word[:-1] for word in column(neighbours, "word")] == ["stone"] * 2 + ["music"] * 2
    neighbours = ask(senses_file, "neighbours", "rock", "--sense=0", "--metric=kl")["neighbours"]
    matches = [(row["word"], row["its_sense"], row["minus_KL"]) for row in neighbours]
    assert matches == senses.most_similar("rock", 0, metric="kl")
    assert set(column(ask(senses_file)["words"], "word")) == {"rock"}


@pytest.mark.parametrize(("topic", "sense"), [("music", 0), ("stone", 1)])
def test_a_sentence_decides_the_sense(topic, sense, ask, senses_file):
    likeliest, _ = ask(senses_file, "sense", "rock", "Rock,", *[f"{topic}1"] * 20)["senses"]
    assert likeliest["sense"] == sense
    assert likeliest["neighbours"][0].startswith(topic)


def test_scores_of_a_pair(ask, senses_file, senses):
    _, backwards = ask(senses_file, "entails", "rock", "stone1")["entailment"]
    score = senses.entails("stone1", "rock")
    assert backwards == {"word": "stone1", "entails": "rock", "score": score}
    scores = ask(senses_file, "similarity", "rock", "stone1")["similarity"]
    assert {"metric": "max_cos", "score": senses.similarity("rock", "stone1", "max_cos")} in scores


# These need a trained model, which has examples and can tag a text.


@pytest.fixture(scope="module")
def model(prose_run):
    return mixtures.load(prose_run / "model.npz")


def test_queries_about_a_text(ask, prose_run, model):
    text = "stone1 rock stone2 xyzzy"
    expected_senses = [sense for _, sense, _ in model.tag(text)]
    assert column(ask(prose_run, "tag", text)["tokens"], "sense") == expected_senses
    expected_vector = model.encode([text])[0].tolist()
    assert column(ask(prose_run, "encode", text)["vector"], "value") == expected_vector


def test_queries_about_words(ask, prose_run, model):
    examples = sum(model.examples("rock").values(), start=[])
    assert column(ask(prose_run, "senses", "rock")["examples"], "example") == examples
    question = ["music1", "stone1", "music2"]
    answers = ask(prose_run, "analogy", *question)["analogy"]
    assert column(answers, "word") == words(model.analogy(*question))
    for command, query in [("hypernyms", model.hypernyms), ("hyponyms", model.hyponyms)]:
        answers = ask(prose_run, command, "music1", "--sense=0")[command]
        assert column(answers, "word") == words(query("music1", 0))
    numbers = [f"{number:.6f}" for number in model.vector("stone1")]
    assert ask(prose_run, "near", *numbers)["neighbours"][0]["word"] == "stone1"


def test_a_guess_is_marked(prose_run, capsys):
    explore.main([str(prose_run), "neighbours", "stones", "--guess"])
    assert "guessed from the spelling: stones." in capsys.readouterr().out


def test_tagging_and_encoding_a_file(ask, prose_run, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = ["Stone1, rock! Xyzzy", "music1 rock"]
    Path("in.csv").write_text(f'id,body\n1,"{texts[0]}"\n2,{texts[1]}\n')
    for command, target in [("tag", "out.txt"), ("tag", "out.jsonl"), ("encode", "out.npy")]:
        ask(prose_run, f"{command}-file", "in.csv", target, "--text-column=body")
    stone, music = (sense_of_rock(model, text) for text in texts)
    assert stone != music
    assert Path("out.txt").read_text() == f"stone1 rock:{stone} xyzzy\nmusic1 rock:{music}\n"
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])[2] == ["xyzzy", None, 0]
    np.testing.assert_equal(np.load("out.npy"), model.encode(texts))
    with pytest.raises(SystemExit, match="--overwrite"):
        ask(prose_run, "tag-file", "in.csv", "out.txt")


def test_comparing_two_files(ask, prose_run, model, tmp_path):
    music, stone = "music1 rock music2", "stone1 rock stone2"
    (tmp_path / "music.txt").write_text(f"{music}\n" * 50)
    (tmp_path / "stone.txt").write_text(f"{stone}\n" * 50)
    (shift,) = model.compare([music] * 50, [stone] * 50)
    answer = ask(prose_run, "compare", tmp_path / "music.txt", tmp_path / "stone.txt")
    assert column(answer["shifts"], "shift") == [shift.score, shift.score]
    assert column(answer["shifts"], "example") == ["music1 [rock] music2", "stone1 [rock] stone2"]
    assert sorted(column(answer["shifts"], "shares")) == ["0/100", "100/0"]
    assert sorted(row["neighbours"][0][:5] for row in answer["senses"]) == ["music", "stone"]


def test_a_comparison_fits_100_columns(prose_run, tmp_path, capsys):
    for topic in ("music", "stone"):
        (tmp_path / f"{topic}.txt").write_text(f"{f'{topic}1 ' * 20}rock{f' {topic}2' * 20}\n" * 10)
    explore.main([str(prose_run), "compare", f"{tmp_path}/music.txt", f"{tmp_path}/stone.txt"])
    printed = capsys.readouterr().out
    assert "music1 [rock] music2" in printed and max(map(len, printed.splitlines())) <= 100


def test_substitutes_are_shown_where_a_model_has_them(ask, prose_run, model, tmp_path, capsys):
    assert "substitutes" not in ask(prose_run, "senses", "rock")
    substitutes = np.full((model.inventory.sizes.sum(), 8), -1)
    first = model.inventory.sizes[: model.index("rock")].sum()
    substitutes[first : first + 2, 0] = model.index("music3"), model.index("stone3")
    path = tmp_path / "model.npz"
    dataclasses.replace(model, inventory=model.inventory._replace(substitutes=substitutes)).save(
        path
    )
    answer = ask(path, "senses", "rock")
    assert column(answer["substitutes"], "substitutes") == [["music3"], ["stone3"]]
    (tmp_path / "text.txt").write_text("stone1 rock stone2\n" * 10)
    assert len(ask(path, "compare", *[tmp_path / "text.txt"] * 2)["substitutes"]) == 2
    explore.main([str(path), "concordance", str(tmp_path / "text.txt"), "rock"])
    assert "rock:1 (stone3)" in capsys.readouterr().out


def test_writing_a_key(ask, prose_run, model, tmp_path):
    music, stone = "music1 rock music2", "stone1 rock stone2"
    uses = f"word,sense,text,position\nrock,music,{music},1\nrock,stone,{stone},1\n"
    (tmp_path / "uses.csv").write_text(uses)
    ask(prose_run, "key", tmp_path / "uses.csv", tmp_path / "answers.key")
    assert (tmp_path / "answers.key").read_text() == (
        f"rock rock.1 rock.sense{sense_of_rock(model, music)}\n"
        f"rock rock.2 rock.sense{sense_of_rock(model, stone)}\n"
    )


def test_names_and_merges_survive_later_runs(ask, prose_job, prose_run, tmp_path):
    workdir = shutil.copytree(prose_run, tmp_path / "run")
    ask(workdir, "name", "rock", "0=a=b")
    ask(workdir, "merge", "rock", "0", "1")
    with pytest.raises(SystemExit, match="SENSE=NAME"):
        ask(workdir, "name", "rock", "money")
    prose_job.run(workdir, "--config.report_text=False")
    with pytest.raises(SystemExit, match="named senses.*merged senses"):
        prose_job.run(workdir, "--config.finish.sense_likeness=0.7")
    model = mixtures.load(workdir / "model.npz")
    assert model.sense_names == {"rock": {0: "a=b"}}
    assert len(model.senses("rock")) == 1
