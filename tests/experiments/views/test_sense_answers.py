import json
import shutil

import numpy as np
import pytest

import mixtures
from experiments import explore


@pytest.fixture
def ask(prose_run, capsys):
    def answer(*arguments):
        explore.main([str(prose_run), *map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return answer


@pytest.fixture
def model(prose_run):
    return mixtures.load(prose_run / "model.npz")


def test_each_command_gives_the_librarys_answer(ask, model):
    def column(answer, table, name):
        return [row[name] for row in answer[table]]

    def words(matches):
        return [word for word, *_ in matches]

    text = "stone1 rock stone2 xyzzy"
    assert column(ask("tag", text), "tokens", "sense") == [s for _, s, _ in model.tag(text)]
    assert column(ask("encode", text), "vector", "value") == model.encode([text])[0].tolist()
    examples = [text for texts in model.examples("rock").values() for text in texts]
    assert column(ask("senses", "rock"), "examples", "example") == examples
    question = "music1", "stone1", "music2"
    assert column(ask("analogy", *question), "analogy", "word") == words(model.analogy(*question))
    for command in ("hypernyms", "hyponyms"):
        found = column(ask(command, "music1", "--sense=0"), command, "word")
        assert found == words(getattr(model, command)("music1", 0))
    numbers = [f"{number:.6f}" for number in model.vector("stone1")]
    assert column(ask("near", *numbers), "neighbours", "word")[0] == "stone1"


def test_a_guess_is_marked(prose_run, capsys):
    explore.main([str(prose_run), "neighbours", "stones", "--guess"])
    assert "as the corpus lacked it: stones." in capsys.readouterr().out


def test_whole_files(ask, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = ["Stone1, rock! Xyzzy", "music1 rock"]
    (tmp_path / "in.csv").write_text('id,body\n1,"{}"\n2,{}\n'.format(*texts))
    for command, target in [("tag", "out.txt"), ("tag", "out.jsonl"), ("encode", "out.npy")]:
        ask(f"{command}-file", "in.csv", target, "--text-column=body")
    first, second = (model.tag(text)[1][1] for text in texts)
    assert first != second
    assert (
        tmp_path / "out.txt"
    ).read_text() == f"stone1 rock:{first} xyzzy\nmusic1 rock:{second}\n"
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])[2] == ["xyzzy", None, 0]
    np.testing.assert_equal(np.load("out.npy"), model.encode(texts))
    with pytest.raises(SystemExit, match="--overwrite"):
        ask("tag-file", "in.csv", "out.txt")


def test_comparing_two_files_and_writing_a_key(ask, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {topic: f"{topic}1 rock {topic}2" for topic in ("music", "stone")}
    for topic, text in texts.items():
        (tmp_path / f"{topic}.txt").write_text(f"{text}\n" * 50)
    (shift,) = model.compare(*([text] * 50 for text in texts.values()))
    rows = ask("compare", "music.txt", "stone.txt")["shifts"]
    assert [(row["shift"], row["example"]) for row in rows] == [
        (shift.score, t) for t in texts.values()
    ]
    rows = "".join(f"rock,{topic},{text},1\n" for topic, text in texts.items())
    (tmp_path / "uses.csv").write_text(f"word,sense,text,position\n{rows}")
    ask("key", "uses.csv", "answers.key")
    first, second = (model.tag(text)[1][1] for text in texts.values())
    expected = f"rock rock.1 rock.sense{first}\nrock rock.2 rock.sense{second}\n"
    assert (tmp_path / "answers.key").read_text() == expected


def test_names_and_merges_survive_later_runs(prose_job, prose_run, tmp_path):
    workdir = shutil.copytree(prose_run, tmp_path / "run")
    for edit in (["name", "rock", "0=a=b"], ["merge", "rock", "0", "1"]):
        explore.main([str(workdir), *edit])
    with pytest.raises(SystemExit, match="SENSE=NAME"):
        explore.main([str(workdir), "name", "rock", "money"])
    prose_job.run(workdir, "--config.report_text=False")
    with pytest.raises(SystemExit, match="named senses.*merged senses"):
        prose_job.run(workdir, "--config.finish.sense_likeness=0.7")
    model = mixtures.load(workdir / "model.npz")
    assert (model.sense_names, len(model.senses("rock"))) == ({"rock": {0: "a=b"}}, 1)
