"""What a report says and holds, which needs no browser."""

import dataclasses
import html
import json
import re
import shutil

import numpy as np
import pytest

import facets
import mixtures
from embedcore.io.entities import Entities
from experiments.explore import load_model
from experiments.runs.console import Table
from experiments.runs.recorded import plain
from experiments.scoring import facet_scores
from experiments.scoring.records import Record, mean
from experiments.scoring.verdicts import verdict_tables
from experiments.views import page_data
from experiments.views.facets_page import facet_data, following_tables
from experiments.views.page_data import cost, excerpt, phases, quotable_entities
from experiments.views.report import terms_of, write_report
from facets.counts import count_words

SOURCE = {"name": "mine", "description": "mine", "fingerprint": "0", "is_stand_in": False}


def written(folder, model, config=None, entities=None, **more):
    metrics = {"data": SOURCE, "inputs": {}, "history": [], "tables": [], **more}
    return write_report(folder, model, config or {}, metrics, entities).read_text(encoding="utf-8")


def prose_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.split("<script")[0])).split())


def records(metric, **values):
    """Each method has its value on each of 100 items, give or take its own noise."""
    rng = np.random.default_rng(0)
    return [
        Record(
            method=method.replace("_", " "),
            data="shop",
            task="Scores: kind",
            metric=metric,
            seed=0,
            score=mean(np.arange(100), value + rng.permutation([0.3, -0.3] * 50)),
            headline=f"{metric}: kind",
        )
        for method, value in values.items()
    ]


def test_a_run_writes_its_report(prose_run):
    page = (prose_run / "report.html").read_text(encoding="utf-8")
    assert json.loads((prose_run / "metrics.json").read_bytes())["data"]["description"] in page
    assert "камень" in page and "was not scored" in page and str(prose_run.parent) not in page


def test_the_page_opens_with_losses_and_ties_against_the_best_baseline(shop_run, tmp_path):
    scores = records("Mean F1", This_model=0.7, LSA=0.65, GloVe=0.1, Always_yes=0.9)
    scores += records("Induction", This_model=0.25, LSA=0.3, GloVe=0.65)
    (table,) = verdict_tables(facet_scores.comparisons(scores))
    noise = pytest.approx(1.98 * 0.3 * 2**0.5 / 10, rel=0.2)
    assert [row[2:] for row in table.rows] == [
        ["LSA", pytest.approx(0.65), noise, "tie"],
        ["GloVe", pytest.approx(0.65), noise, "loss"],
    ]
    prose = prose_of(written(tmp_path, load_model(shop_run), tables=[plain(table)]))
    assert "0 wins, 1 tie and 1 loss." in prose and "0.250 against 0.650 for GloVe" in prose
    assert "LSA Latent semantic analysis" in prose


def test_a_table_explains_its_own_terms():
    table = Table("Scores", ["Method", "DT1"], [["LSA", 0.5], ["MoEGloVe, published", 0.4]])
    assert list(terms_of(table)) == ["DT1, DT3", "LSA", "MoEGloVe", "published"]


def test_each_label_goes_to_the_facet_that_holds_it(shop_run):
    rows = np.arange(73)
    vectors = np.hstack([np.eye(4)[rows % 3], np.eye(4)[rows % 4]])
    model = dataclasses.replace(facets.load(shop_run / "model.npz"), vectors=vectors)
    labels = {"kind": rows % 3, "town": rows % 4, "id": rows}
    overview, kinds, _ = following_tables(
        model, {name: [(str(code),) for code in codes] for name, codes in labels.items()}
    )
    first, second = model.facet_names
    assert [row[:2] for row in overview.rows] == [["kind", first], ["town", second]]
    assert overview.rows[0][2] == overview.rows[1][3] == 100
    assert [row[-1] for row in kinds.rows] == pytest.approx([100 * n / 72 for n in (24, 23, 23)])


def test_the_curve_is_in_epochs_and_rounds():
    history = [{"done": n, "total": 6, "loss": 1 / n} for n in range(1, 7)]
    start, rounds = phases(history, {"train": {"start_epochs": 2, "expert_epochs": 2}})
    assert (start.unit, start.times, start.losses) == ("epoch", [1, 2], [1, 0.5])
    assert (rounds.unit, rounds.times) == ("round", [0.5, 1, 1.5, 2])
    (words,) = phases(history, {"train": {"epochs": 3}})
    assert (words.unit, words.times) == ("epoch", [0.5, 1, 1.5, 2, 2.5, 3])


def test_files_are_named_without_their_folders(planted_senses, tmp_path):
    files = ["/home/ann/pairs.csv", "C:\\Users\\ann\\more.csv"]
    config = {"data": {"path": "/home/ann/texts/", "label_separators": "/|"}, "start": "~ann/first"}
    tables = [{"title": "Mine", "columns": ["set", f"ARI on {files[1]}"], "rows": [[files[0], 1]]}]
    page = written(
        tmp_path, planted_senses, config | {"evaluation": {"files": files}}, tables=tables
    )
    assert not re.search(r"\bann\b", page)
    assert all(text in page for text in [">texts<", ">first<", "pairs.csv, more.csv", ">/|<"])


def test_a_setting_keeps_the_texts_out(shop_run, prose_run, tmp_path):
    shop, words = load_model(shop_run), load_model(prose_run)
    entities = Entities(shop.entities, ["a private remark"] * len(shop.entities))
    for model, text in [(shop, "a private remark"), (words, words.examples("rock")[0][0])]:
        for quotes in [True, False]:
            page = written(tmp_path, model, {"report_text": quotes}, entities)
            assert (text in page) == quotes == ("quotes no text" not in page)


def test_the_setting_rewrites_a_finished_runs_report(shop_job, shop_run, tmp_path, capsys):
    folder = shop_job.run(shutil.copytree(shop_run, tmp_path / "run"), "--config.report_text=False")
    assert "Model saved" not in capsys.readouterr().out
    assert '"texts":null' in (folder / "report.html").read_text(encoding="utf-8")


def test_an_excerpt_fits_and_starts_with_the_prose():
    prose = "Paris is a city <by> the Seine, said Éloïse. " * 9
    assert excerpt(" A  short\ntext", 100) == "A short text"
    assert excerpt(f"Flag\nMayor: X\n\n{prose}\n\nMore", 100).startswith("… Paris is a city <by>")
    for text in [prose, "字" * 500, "<" * 500, ""]:
        assert all(cost(excerpt(text, room)) <= room for room in range(3, 300, 7))
        assert len(excerpt(text, 100)) >= min(len(text), 10)


def test_a_large_vocabulary_keeps_its_commonest_words_under_10_mb(tmp_path):
    count = 9000
    means = np.random.default_rng(0).standard_normal((count, 2, 300), np.float32)
    params = mixtures.Mixture(np.zeros((count, 2)), means, means / 10)
    model = mixtures.Model(tuple(f"<{n}>" for n in range(count)), np.arange(count) + 1, params)
    page = written(tmp_path, model)
    assert 9e6 < len(page.encode()) < 10e6
    assert "commonest words" in page
    assert r'"\u003c8999\u003e"' in page and r'"\u003c0\u003e"' not in page


def test_many_entities_are_sampled_to_fit(shop_run, monkeypatch):
    model = facets.load(shop_run / "model.npz")
    entities = Entities(model.entities, ["long <text> " * 99] * 73, labels={"a": [("b",)] * 73})
    monkeypatch.setattr(page_data, "MAX_BYTES", 12_000)
    data = facet_data(model, entities, ["item 70"])
    assert 10 < len(data["names"]) == 72 - data["omitted"] < 50
    assert data["names"][data["first"]] == "item 70"
    assert cost(data) < 12_000 + 1500  # The keys, and each array's scale, are not counted.


def test_the_search_keeps_the_most_distinctive_words_that_fit(shop_run, monkeypatch):
    model = facets.load(shop_run / "model.npz")
    common = " ".join(f"common{n}" for n in range(300))
    texts = [f"{common} own{row}" for row in range(73)]
    entities = Entities(model.entities, texts, *count_words(texts))
    monkeypatch.setattr(page_data, "MAX_BYTES", 60_000)
    data = facet_data(model, entities, [])
    assert not data["omitted"] and not data["index"]["isWhole"] and cost(data) < 60_000 + 1500
    assert {f"own{row}" for row in range(72)} < set(data["index"]["words"])
    unquoted = quotable_entities(model, entities, {"report_text": False})
    assert facet_data(model, unquoted, [])["index"] is None


def test_word_counts_are_searched_like_texts(shop):
    entities = Entities.from_bags(shop.entities, ([(f"tag{row}", 2)] for row in range(73)))
    index = facet_data(shop, entities, [])["index"]
    assert index["isWhole"] and index["words"] == [f"tag{row}" for row in range(72)]
