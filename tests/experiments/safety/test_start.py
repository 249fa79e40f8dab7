"""A run or a fit that starts from a model knows all that the model knew."""

import dataclasses
import json
import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import configs.text8
import configs.wiki
import facets
import mixtures
from experiments import explore, gmkl, moe
from experiments.scoring import facet_scores

COLOURS = ["red", "blue", "green", "black"]
SCORED = ["evaluation.classifiers=SVM", "evaluation.baselines=", "data.label_columns=brand"]


@pytest.fixture
def brands():
    """120 things with texts of their own, and a brand that the texts do not predict."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.choice(40, 8, replace=False)) for _ in range(120)]
    table = pd.DataFrame({"text": texts, "brand": rng.choice(["acme", "zeta"], 120)})
    table.insert(0, "name", [f"thing {row}" for row in range(120)])
    table.to_csv("brands.csv", index=False)
    return table


@pytest.mark.parametrize("name_column", ["name", ""])
def test_rows_that_taught_any_ancestor_are_not_scored(
    name_column, brands, train_facets, monkeypatch
):
    make_tasks = mock.Mock(return_value={})
    monkeypatch.setattr(facet_scores, "_make_tasks", make_tasks)

    def scored_texts(table):
        labels = make_tasks.call_args.args[0].labels["brand"]
        return {text for text, label in zip(table.text, labels, strict=True) if label}

    teaching = ["model.taught=brand", "model.taught_rows=50", f"data.name_column={name_column}"]
    train_facets("data.path=brands.csv", *teaching, workdir="a")
    held_back = scored_texts(brands)
    assert len(held_back) == 70

    # Through a model that was copied alone, and that lacked half of the entities.
    brands[:60].to_csv("half.csv", index=False)
    train_facets("data.path=half.csv", "start=a", workdir="b")
    shutil.copy("b/model.npz", "alone.npz")
    brands[::-1].to_csv("reversed.csv", index=False)
    train_facets("data.path=reversed.csv", "start=alone.npz", *SCORED)
    assert scored_texts(brands[::-1]) == held_back


def test_a_label_that_every_row_taught_gets_no_verdict(brands, train_facets, capsys):
    train_facets("data.path=brands.csv", "model.taught=brand", workdir="a")
    train_facets("data.path=brands.csv", "start=a", *SCORED)
    assert "120 rows taught the start model" in capsys.readouterr().out
    assert json.loads(Path("run/metrics.json").read_text())["scores"] == []


def test_start_reads_and_trains_as_the_model_did(train_facets, shop, capsys):
    table = pd.read_csv("shop.csv").assign(sku=range(12), title=["süß", "plain"] * 6)
    table.to_csv("shop.csv", index=False, encoding="cp1252")
    Path("stop.txt").write_text("you\nfrench\n")
    chosen = [
        *("data.name_column=sku", "data.text_columns=title,text", "data.encoding=cp1252"),
        *("data.min_count=1", "data.max_words=11", "data.stop_words=stop.txt"),
        *("model.seeds=colour: red blue", "model.exclude=colour: green"),
    ]
    first = train_facets(shop, *chosen, workdir="a")
    shutil.copy("a/model.npz", "alone.npz")
    Path("stop.txt").unlink()

    config = configs.wiki.get_config()  # Its `train` and `gate` differ from the fixture's too.
    config.data.path, config.start = "shop.csv", "alone.npz"
    later = moe.run(config, "b")
    assert (later.entities, later.words) == (first.entities, first.words)
    assert "süß" in later.words and later.tokenizer == first.tokenizer
    assert dataclasses.replace(later.provenance, run="") == dataclasses.replace(
        first.provenance, run=""
    )
    assert later.gate[0, later.words.index("green")] == 0
    assert "Gate vectors: derived from the corpus\n" in capsys.readouterr().out.split("Taking")[1]


def test_a_setting_that_is_given_wins_and_a_dry_run_shows_the_rest(train_facets, shop, capsys):
    train_facets(shop, "data.text_columns=name,colour", workdir="a")
    assert "you" not in train_facets(shop, "start=a", workdir="b").words
    later = train_facets(shop, "start=a", "data.text_columns=text", "data.stop_words=a")
    assert "you" in later.words
    capsys.readouterr()
    with pytest.raises(facets.InputError, match="no model at"):
        train_facets(shop, "start=a", workdir="dry", flags=["--dry_run"])
    assert "Columns: name, colour" in capsys.readouterr().out


@pytest.mark.parametrize("gives_options", [False, True])
def test_excluded_words_and_stop_words_stay_out_in_python(gives_options, catalogue, tmp_path):
    data = facets.Data.from_texts(catalogue.texts, catalogue.names, stop_words=["you", "hat"])
    options = catalogue.options(seeds={"colour": ["red", "blue"]}, exclude={"colour": ["black"]})
    catalogue.fit(data, options).rename({"colour": "hue"}).save("first.npz")
    model = facets.load("first.npz")
    for _ in range(2):
        model = catalogue.fit(options=catalogue.options() if gives_options else None, start=model)
        assert model.words == data.words and "for" in model.words
        assert model.gate[0, model.words.index("black")] == 0
    seeded = catalogue.fit(options=catalogue.options(seeds={"hue": ["red", "black"]}), start=model)
    assert seeded.gate[0, seeded.words.index("black")] > 0.5


def test_python_inherits_the_language_the_sizes_and_the_word_vectors(catalogue):
    texts = [f"{text} once{row}" for row, text in enumerate(catalogue.texts)]
    vectors = [*COLOURS, "crimson"], np.float32([*np.eye(4), [1, 0.1, 0, 0]])
    data = facets.Data.from_texts(texts, min_count=1, language="german", word_vectors=vectors)
    first = catalogue.fit(data)
    later = catalogue.fit(facets.Data.from_texts(texts), start=first)
    assert (later.words, later.tokenizer) == (first.words, first.tokenizer)
    assert later.search("crimson") == later.search("red")
    assert (
        "once0" not in catalogue.fit(facets.Data.from_texts(texts, min_count=2), start=first).words
    )


def test_texts_that_cannot_be_read_again_are_refused(catalogue):
    first = catalogue.fit(facets.Data.from_texts(catalogue.texts, stop_words=["hat"]))
    with pytest.raises(facets.InputError, match="tokenizer=start.tokenizer"):
        catalogue.fit(facets.Data.from_texts(iter(catalogue.texts)), start=first)
    data = facets.Data.from_texts(iter(catalogue.texts), tokenizer=first.tokenizer)
    assert catalogue.fit(data, start=first).words == first.words


def test_a_function_that_trained_the_facets_must_be_given_again(catalogue):
    options = catalogue.options(e_step=facets.e_step)
    first = catalogue.fit(options=options)
    for later in (None, catalogue.options()):
        with pytest.raises(facets.InputError, match="your own e_step"):
            catalogue.fit(options=later, start=first)
    assert catalogue.fit(options=options, start=first).facet_names == first.facet_names


def nearness(word, context):
    return -((word.means - context.means) ** 2).sum()


@pytest.mark.parametrize(
    ("section", "name", "function"),
    [("model", "energy", nearness), ("train", "optimizer", optax.sgd(0.1))],
)
def test_a_function_that_trained_the_senses_must_be_given_again(section, name, function, prose):
    def run(workdir, start="", gives_it=True):
        config = configs.text8.get_config()
        config.data.path = "prose.txt"
        config.start = start
        config.evaluate = False
        config.model.dim = 4
        config.train.epochs = 1
        if gives_it:
            config[section][name] = function
        return gmkl.run(config, workdir)

    prose()
    first = run("a")
    with pytest.raises(mixtures.InputError, match=f"your own {name}"):
        run("b", "a", gives_it=False)
    assert not Path("b").exists()
    with pytest.raises(mixtures.InputError, match=f"your own {name}"):
        mixtures.fit(jax.random.key(0), ["bank river1"], mixtures.Options(dim=4), start=first)
    assert run("b", "a").settings[name] == first.settings[name]


def test_senses_inherit_their_columns(train_senses, prose):
    prose()
    lines = Path("prose.txt").read_text().splitlines()
    pd.DataFrame({"body": lines, "text": "wrong words"}).to_csv("a.csv", index=False)
    first = train_senses("data.path=a.csv", "data.text_columns=body", workdir="a")
    assert train_senses("data.path=a.csv", "start=a").words == first.words


def test_edits_that_came_with_start_do_not_block_more_training(train_senses, prose, long_prose):
    train_senses.cached(long_prose, workdir="a")
    explore.main(["a", "name", "bank", "0=usual"])
    train_senses(prose("more.txt", seed=1), "start=a")
    model = train_senses("data.path=more.txt", "start=a", "train.epochs=2")
    assert model.sense_names == {"bank": {0: "usual"}}
    explore.main(["run", "name", "river1", "0=mine"])
    with pytest.raises(SystemExit, match="named senses, as for 'river1'"):
        train_senses("data.path=more.txt", "start=a", "train.epochs=3")
