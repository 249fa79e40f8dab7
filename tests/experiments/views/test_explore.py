import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from experiments import explore


@pytest.fixture
def ask(capsys):
    def ask(*arguments):
        capsys.readouterr()
        explore.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return ask


@pytest.fixture
def shop(shop_run):
    return explore.load_model(shop_run)


@pytest.fixture
def senses_file(planted_senses, tmp_path):
    planted_senses.save(tmp_path / "senses.npz")
    return tmp_path / "senses.npz"


def rows(records):
    return [tuple(record.values()) for record in records]


def test_questions_about_entities(ask, shop_run, shop):
    assert rows(ask(shop_run, "neighbours", "007", "--topn=3")["neighbours"]) == [
        (facet or "full space", *match)
        for facet in [None, *shop.facet_names]
        for match in shop.most_similar("007", facet, 3)
    ]
    one = ask(shop_run, "neighbors", "=1+1", "--facet=1")["neighbours"]
    assert [row[1:] for row in rows(one)] == shop.most_similar("=1+1", 1)
    found = ask(shop_run, "induce", "NA", "AC/DC live")
    assert tuple(map(rows, found.values())) == shop.induce(["NA", "AC/DC live"])
    found = ask(shop_run, "search", "kind1w3", "town2w5", "--facet", "facet 0")
    assert rows(found["matches"]) == shop.search("kind1w3 town2w5", 0)
    assert rows(ask(shop_run, "rank", "kind1w3")["matches"]) == shop.rank_by_word("kind1w3")
    assert ask(shop_run)["facets"][1]["words"] == [*dict(shop.top_words(1))]
    (best,) = ask(shop_run, "words", "--best-modelled", "--facet=0")["facets"]
    assert best["words"] == [*dict(shop.best_modelled_words(0))]


def test_questions_about_words(ask, senses_file, planted_senses):
    model = planted_senses
    found = ask(senses_file, "neighbours", "Rock", "--topn=2")["neighbours"]
    assert [(each["sense"], each["word"][:5]) for each in found[1:3]] == [
        (1, "stone"),
        (0, "music"),
    ]
    found = ask(senses_file, "neighbours", "rock", "--sense=0", "--metric=kl")["neighbours"]
    assert [row[1:] for row in rows(found)] == model.most_similar("rock", 0, metric="kl")
    for topic, sense in [("music", 0), ("stone", 1)]:
        first, _ = ask(senses_file, "sense", "rock", "Rock,", *[f"{topic}1"] * 20)["senses"]
        assert first["sense"] == sense and first["neighbours"][0].startswith(topic)
    _, back = rows(ask(senses_file, "entails", "rock", "stone1")["entailment"])
    assert back == ("stone1", "rock", model.entails("stone1", "rock"))
    scores = dict(rows(ask(senses_file, "similarity", "rock", "stone1")["similarity"]))
    assert scores["max_cos"] == model.similarity("rock", "stone1", "max_cos")
    assert {each["word"] for each in ask(senses_file)["words"]} == {"rock"}


def test_a_question_about_entities_prints_a_table_and_imports_nothing_heavy(shop_run, shop):
    command = [sys.executable, "-Ximporttime", "-m", "experiments.explore", shop_run]
    done = subprocess.run(
        [*command, "neighbours", "NA"], capture_output=True, text=True, check=True
    )
    title, headings, _, first, *_ = done.stdout.splitlines()
    assert (title, headings.split()) == ("Neighbours of NA", ["facet", "entity", "cosine"])
    assert first.endswith(f"{shop.most_similar('NA')[0][1]:.3f}")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"jax", "gensim", "sklearn", "pandas", "matplotlib"}


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("shop", "neighbours cafe", "Close matches: 'Café'.*case"),
        ("shop", "neighbours Blank", "no known word"),
        ("shop", "neighbours NA --facet=9", "The facets are 0"),
        ("shop", "neighbours NA --sense=0", "--sense does not apply"),
        ("shop", "neighbours NA --topn=0", "--topn must be"),
        ("shop", "entails a b", "commands are: words, neighbours"),
        ("shop", "export out.npz", "must name a format"),
        ("senses", "neighbours rokc", "Close matches: 'rock'.*min_count"),
        ("senses", "neighbours rock --sense=2", "from 0 to 1"),
        ("senses", "sense rock rock on", "no other word"),
        ("nowhere", "words", "There is no model at"),
        ("unfinished", "words", "has not finished"),
        ("truncated", "words", "cut short"),
    ],
)
def test_a_mistake_is_one_line(kind, arguments, message, ask, shop_run, senses_file, tmp_path):
    (tmp_path / "unfinished/checkpoints").mkdir(parents=True)
    (tmp_path / "truncated").write_bytes(senses_file.read_bytes()[:-100])
    path = {"shop": shop_run, "senses": senses_file}.get(kind, tmp_path / kind)
    with pytest.raises(SystemExit, match=f"^Error: .*{message}.*$"):
        ask(path, *arguments.split())


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_gensim_loads_the_entities_back(name, ask, shop_run, shop, tmp_path):
    for flags, expected in [([], shop.vectors), (["--facet=1", "--overwrite"], shop.facet(1))]:
        message = ask(shop_run, "export", tmp_path / name, *flags)["message"]
        loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "v.bin")
        np.testing.assert_array_equal(loaded.vectors, expected[:-1])
    assert loaded.index_to_key[:6] == ["NA", "null", "007", "AC/DC_live", "<b>bold</b>", "=1+1"]
    assert loaded.index_to_key[12:16] == ["Москва", "Café", "New_York_", "New_York"]
    assert "AC/DC live is AC/DC_live" in message


@pytest.mark.parametrize("name", ["v.vec", "v.bin"])
def test_gensim_loads_the_senses_back(name, ask, senses_file, planted_senses, tmp_path):
    def exported(*flags):
        ask(senses_file, "export", tmp_path / name, "--overwrite", *flags)
        return KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "v.bin")

    light, heavy = planted_senses.params.means[0]
    senses = exported()
    assert senses.index_to_key[:4] == ["rock:1", "rock:0", "music0:1", "music1:1"]
    np.testing.assert_array_equal(senses["rock:0"], light)
    np.testing.assert_array_equal(exported("--rows=joined")["rock"], [*heavy, *light])
    mean = np.average([light, heavy], axis=0, weights=np.exp([0, 0.8]))
    np.testing.assert_allclose(exported("--rows=mean")["rock"], mean, atol=1e-6)


def test_spreadsheets_keep_text_as_text(ask, shop_run, shop, tmp_path):
    names = list(shop.entities[:-1])
    ask(shop_run, "export", tmp_path / "v.xlsx")
    _, *cells = openpyxl.load_workbook(tmp_path / "v.xlsx").active.rows
    assert [(row[0].value, row[0].data_type) for row in cells] == [(name, "s") for name in names]
    np.testing.assert_array_equal(np.float32([c.value for c in cells[3][1:]]), shop.vectors[3])

    message = ask(shop_run, "export", tmp_path / "v.csv")["message"]
    table = pd.read_csv(tmp_path / "v.csv", dtype={"name": str}, keep_default_na=False)
    assert table["name"].tolist() == [*names[:5], "'=1+1", "'-5", *names[7:]]
    assert "=1+1 is '=1+1" in message
    np.testing.assert_array_equal(table.iloc[:, 1:].to_numpy(np.float32), shop.vectors[:-1])


def test_the_projector_gets_two_aligned_files(ask, shop_run, shop, tmp_path):
    ask(shop_run, "export", tmp_path / "v.tsv", "--facet=0")
    values = np.loadtxt(tmp_path / "v.tsv", np.float32, delimiter="\t")
    np.testing.assert_array_equal(values, shop.facet(0)[:-1])
    names = (tmp_path / "v.metadata.tsv").read_text(encoding="utf-8").splitlines()
    assert tuple(names) == shop.entities[:-1]


def test_an_export_replaces_nothing_unasked(ask, shop_run, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        ask(shop_run, "export", tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_text() == "mine"
