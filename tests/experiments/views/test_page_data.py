"""What a report may reveal of the user's data."""

import re
import shutil

from embedcore.io.entities import Entities
from experiments.explore import load_model
from facets.counts import count_words
from tests.experiments.views.browsing import data_of, html_of


def test_files_are_named_without_their_folders(planted_senses, tmp_path):
    files = ["/home/ann/pairs.csv", "C:\\Users\\ann\\more.csv"]
    config = {"data": {"path": "/home/ann/texts/", "label_separators": "/|"}, "start": "~ann/first"}
    tables = [{"title": "Mine", "columns": ["set", f"ARI on {files[1]}"], "rows": [[files[0], 1]]}]
    page = html_of(
        tmp_path, planted_senses, config | {"evaluation": {"files": files}}, tables=tables
    )
    assert not re.search(r"\bann\b", page)
    assert all(text in page for text in [">texts<", ">first<", "pairs.csv, more.csv", ">/|<"])


def test_a_setting_keeps_the_texts_out(shop_run, prose_run, tmp_path):
    shop, words = load_model(shop_run), load_model(prose_run)
    entities = Entities(shop.entities, ["a private remark"] * len(shop.entities))
    for model, text in [(shop, "a private remark"), (words, words.examples("rock")[0][0])]:
        for quotes in [True, False]:
            page = html_of(tmp_path, model, {"report_text": quotes}, entities)
            assert (text in page) == quotes == ("quotes no text" not in page)


def test_the_setting_rewrites_a_finished_runs_report(shop_job, shop_run, tmp_path, capsys):
    folder = shop_job.run(shutil.copytree(shop_run, tmp_path / "run"), "--config.report_text=False")
    assert "Model saved" not in capsys.readouterr().out
    assert '"texts":null' in (folder / "report.html").read_text(encoding="utf-8")


def test_the_setting_keeps_the_texts_words_out_of_the_search(shop, tmp_path):
    texts = ["a private remark " * 99] * len(shop.entities)
    entities = Entities(shop.entities, texts, *count_words(texts))
    assert data_of(html_of(tmp_path, shop, {}, entities))["index"]["words"]
    assert data_of(html_of(tmp_path, shop, {"report_text": False}, entities))["index"] is None
