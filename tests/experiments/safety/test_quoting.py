"""A report quotes only what it may, and no result outlives the model that it describes."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import facets
import mixtures
from experiments import explore
from experiments.views import page_data


def written():
    """Returns the text of the workdir's HTML and JSON files."""
    return "".join(path.read_text() for path in Path("run").glob("*.[hj]*"))


def test_the_text_is_not_taken_for_a_label(train_facets, inputs):
    table = inputs / "labels-with-text.csv"
    train_facets(f"data.path={table}", f"data.labels={table}", "report_text=False")
    assert "4417" not in written()


@pytest.mark.parametrize(
    ("cells", "is_label"),
    [
        ([f"A note on order {row}, by phone" for row in range(30)], False),
        (["none"] * 27 + [f"She asked for a refund {row}" for row in range(3)], False),
        ([f"customer{row}@example.org" for row in range(30)], False),
        (["Home and Kitchen Storage", "Garden"] * 15, True),
        ([f"common|rare{row}" for row in range(30)], True),
    ],
)
def test_only_classes_are_labels_unasked(cells, is_label):
    pd.DataFrame({"name": range(30), "text": "red hat"}).to_csv("a.csv", index=False)
    pd.DataFrame({"name": range(30), "note": cells}).to_csv("labels.csv", index=False)
    assert ("note" in facets.read_entities("a.csv", labels="labels.csv").labels) == is_label
    assert (
        "note" in facets.read_entities("a.csv", labels="labels.csv", label_columns=["note"]).labels
    )


def test_only_this_corpus_is_quoted_and_each_sense_by_its_own_uses():
    def corpus(seed, lines):
        rng = np.random.default_rng(seed)
        topics = [["bank", *(f"{topic}{n}" for n in range(8))] for topic in ("river", "money")]
        return [" ".join(rng.choice(topics[line % 2], 12)) for line in range(lines)]

    key, more = jax.random.key(0), corpus(1, 40)
    first = mixtures.fit(key, [*corpus(0, 400), *["old secret words"] * 5], mixtures.Options(dim=8))
    later = mixtures.fit(key, more, start=first)
    assert first.examples("secret")[0] and not later.examples("secret")[0]
    quoted = []
    for word in later.words:
        for texts in later.examples(word).values():
            quoted += texts
    assert len(quoted) > 40 and all(text in "\n".join(more) for text in quoted)
    assert len(later.senses("bank")) == 2
    for sense, texts in later.examples("bank").items():
        assert texts and all(later.disambiguate("bank", text).argmax() == sense for text in texts)


EDITS = {
    "remove": (["remove", "red hat"], "red hat", None),
    "rename": (["rename", "colour=hue"], None, '"hue"'),
    "add": (["add", "more.csv"], None, "a new cap"),
    "replace": (["add", "other.csv", "--replace"], "A red hat for you", "red hat"),
}


@pytest.mark.parametrize(("edit", "gone", "new"), EDITS.values(), ids=EDITS)
def test_an_edit_leaves_no_stale_report(edit, gone, new, train_facets, shop):
    Path("more.csv").write_text("name,text\na new cap,blue hat\n")
    Path("other.csv").write_text("name,text\nred hat,blue shoes\n")
    settings = shop, "model.seeds=colour: red blue", "data.label_columns=colour"
    train_facets.cached(*settings)
    assert (not gone or gone in written()) and "Neighbours" in written()
    explore.main(["run", *edit])
    assert not Path("run/report.html").exists() and not Path("run/scores.json").exists()
    assert json.loads(Path("run/metrics.json").read_text())["tables"] == []

    edited = Path("run/model.npz").read_bytes()
    train_facets(*settings)
    page = Path("run/report.html").read_text()
    assert "A blue hat for you" in page and Path("run/model.npz").read_bytes() == edited
    assert (not gone or gone not in written()) and (not new or new in page)


def test_an_edit_from_python_or_of_senses_leaves_none_either(train_senses, long_prose):
    train_senses.cached(long_prose).name("bank", {0: "usual"}).save("run/model.npz")
    assert not Path("run/report.html").exists()
    train_senses(long_prose)
    assert "usual" in Path("run/report.html").read_text()


def test_an_edit_that_is_written_elsewhere_leaves_the_run_alone(train_facets, shop):
    train_facets.cached(shop)
    before = written()
    Path("mine").mkdir()
    Path("mine/report.html").write_text("My own")
    explore.main(["run", "remove", "red hat", "--output=mine/model.npz"])
    assert written() == before and Path("mine/report.html").read_text() == "My own"


def test_a_model_that_is_replaced_takes_its_scores_and_curves_with_it(train_facets, shop):
    train_facets(shop, "tensorboard")
    Path("run/scores.json").write_text('{\n "format_version": 1, "done": {}}')
    assert list(Path("run/tensorboard").iterdir())
    train_facets(shop, "seed=1", "overwrite")
    assert not Path("run/scores.json").exists() and not list(Path("run/tensorboard").iterdir())


def test_a_file_is_named_without_its_folders(train_facets, shop, tmp_path):
    (tmp_path / "stop.txt").write_text("you\n")
    train_facets(shop, f"data.stop_words=english,{tmp_path}/stop.txt")
    page = Path("run/report.html").read_text()
    assert "english, stop.txt" in page and str(tmp_path) not in page
    assert str(tmp_path).encode() not in Path("run/model.npz").read_bytes()


def test_so_is_one_in_a_setting_that_is_yet_to_come():
    settings = {"new.file": r"C:\private\a.txt", "evaluation.entities": ["AC/DC"]}
    shown = page_data.without_folders(settings, settings)
    assert shown == {"new.file": "a.txt", "evaluation.entities": ["AC/DC"]}
