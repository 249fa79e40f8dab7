"""A run knows every input by its content, and later commands read text as training did."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import facets
import mixtures
from experiments import explore
from experiments.data import downloads
from experiments.runs import workdir


def test_start_is_known_by_its_content(train_senses, prose):
    train_senses.cached(prose(), workdir="a")
    more = prose("more.txt", seed=1)
    before = train_senses(more, "start=a")
    shutil.copytree("a", "copy")
    train_senses(prose(), "seed=1", "overwrite", workdir="a")
    with pytest.raises(SystemExit, match="start was 'a model"):
        train_senses(more, "finish.min_uses=60")
    after = train_senses(more, "start=copy", "finish.min_uses=60")
    assert after.counts.tolist() == before.counts.tolist()
    with pytest.raises(SystemExit, match="which this run would replace"):
        train_senses(more, "start=a", "overwrite", workdir="a")


def test_start_keeps_its_phrases_its_rare_words_and_its_tokeniser(train_senses, prose):
    first = train_senses(prose(), "data.phrases", workdir="a")
    Path("short.txt").write_text("river1 New York bank novel\n" + "fresh money2\n" * 5)
    model = train_senses("data.path=short.txt", "start=a")
    assert model.words == (*first.words, "fresh") and model.tag("New York")[0][0] == "new_york"
    for word in ("new_york", "river1"):
        assert model.counts[model.index(word)] == first.counts[first.index(word)] + 1
    with pytest.raises(SystemExit, match="tokeniser 'words'"):
        train_senses("data.path=short.txt", "start=a", "data.tokenizer=whitespace", workdir="b")
    with pytest.raises(ValueError, match="tokenizer=start.tokenizer"):
        mixtures.fit(jax.random.key(0), mixtures.read_corpus("prose.txt"), start=first)


def test_hosts_with_other_data_are_refused(train_facets, shop):
    def with_another_host(sees_lock, data_hash, settings_hash):
        return np.array(
            [[sees_lock, data_hash, settings_hash], [sees_lock, data_hash + 1, settings_hash]]
        )

    with (
        mock.patch.object(workdir, "gather", with_another_host),
        pytest.raises(SystemExit, match="The data of process 1 and of process 0 differ"),
    ):
        train_facets(shop)


def test_labels_that_changed_are_scored_again(train_facets, shop, capsys):
    Path("labels.csv").write_text("name,kind\nred hat,a\nred shoes,b\n")
    train_facets(shop, "data.labels=labels.csv")
    Path("labels.csv").write_text("name,kind\nred hat,b\nred shoes,b\n")
    train_facets(shop, "data.labels=labels.csv")
    assert "already holds" not in capsys.readouterr().out


def test_an_edit_that_keeps_a_files_size_and_date_is_seen(train_senses, prose):
    setting = prose()
    train_senses(setting)  # Not a copy, because the cache of tokens must know this very file.
    path = Path("prose.txt")
    before = path.stat()
    path.write_text(path.read_text().replace("river1", "rover1"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(SystemExit, match="has other content now"):
        train_senses(setting)


def test_finish_refuses_other_data_than_the_state_trained_on(catalogue):
    first_text, *other_texts = catalogue.texts
    data = facets.Data.from_texts(catalogue.texts)
    other = facets.Data.from_texts([first_text, *reversed(other_texts)])
    options = catalogue.options()
    *_, (state, _) = facets.train(facets.init(jax.random.key(0), data, options), data, options)
    with pytest.raises(ValueError, match="other data"):
        facets.finish(state, other, options)


def test_the_sample_never_replaces_a_model_of_other_data(train_senses, prose):
    train_senses.cached(prose())
    with pytest.raises(SystemExit, match="can't be downloaded without a network"):
        train_senses("overwrite")
    assert "river1" in mixtures.load("run/model.npz")


@pytest.mark.parametrize("reason", ["404 Client Error", "its checksum is wrong"])
def test_only_a_missing_network_calls_for_a_stand_in(reason, train_senses, train_facets, shop):
    with mock.patch.object(downloads, "_download", side_effect=downloads.Unavailable(reason)):
        with pytest.raises(SystemExit, match=f"text8.gz: {reason}"):
            train_senses()
        with pytest.raises(SystemExit, match=f"glove.*: {reason}"):
            train_facets(shop, "gate.vectors=")


@pytest.mark.parametrize("setting", ["data.first_words=0", "data.first_words=3"])
def test_a_rows_own_cell_finds_it(setting, train_facets, shop):
    header, *rows = (line.split(",") for line in Path("shop.csv").read_text().splitlines())
    cells = {name: f"<span style='color: black'>{text} green</span>" for name, text, _ in rows}
    Path("shop.csv").write_text("name,text\n" + "".join(f"{n},{c}\n" for n, c in cells.items()))
    model = train_facets(shop, setting)
    assert dict(model.search(cells["red hat"]))["red hat"] == pytest.approx(1, abs=1e-4)
    Path("more.csv").write_text(f"name,text\ncopy,{cells['red hat']}\n")
    Path("run/config.json").write_text("{")
    explore.main(["run", "add", "more.csv"])
    copied = dict(facets.load("run/model.npz").most_similar("copy"))
    assert copied["red hat"] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("added", [["hat/new"], ["hat/new", "hat/newer"], ["hat/new", "cap/new"]])
def test_files_are_added_under_the_names_that_training_gives(added, train_facets):
    known = [f"{kind}/{colour}" for kind in ("hat", "shoes") for colour in ("red", "blue")]
    for folder, names in [("first", known), ("more", added)]:
        for name in names:
            path = Path(folder, f"{name}.txt")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name.replace("/", "\n"))
    train_facets("data.path=first")
    explore.main(["run", "add", "more"])
    assert set(facets.load("run/model.npz").entities) == {*known, *added}


def test_a_run_does_without_a_cache_that_it_cannot_write(train_senses, prose, monkeypatch):
    Path("cache").write_text("Not even root can make a folder in a file.")
    monkeypatch.setenv("FACETMIX_CACHE", "cache")
    assert "bank" in train_senses(prose())
    assert json.loads(Path("run/metrics.json").read_text())["history"]


def test_a_full_temporary_folder_is_named(train_senses, prose):
    with (
        mock.patch("orbax.checkpoint.Checkpointer.save", side_effect=OSError(28, "No space")),
        pytest.raises(SystemExit, match="Set TMPDIR"),
    ):
        train_senses(prose())
