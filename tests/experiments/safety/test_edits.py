"""A finished model is the user's, and text goes only where they expect it."""

import os
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import facets
import mixtures
from embedcore import lock
from experiments import explore
from experiments.runs import devices


def add(name, model="run"):
    """Writes a table of one entity, and returns the arguments with which `explore` adds it."""
    Path(f"{name}.csv").write_text(f"name,text\n{name},a red hat\n")
    return [str(model), "add", f"{name}.csv"]


@pytest.mark.parametrize(
    "setting", ["data.label_columns=colour", "report_text=False", "evaluation.repeats=2"]
)
def test_edits_outlast_another_scoring(setting, train_facets, shop):
    train_facets.cached(shop)
    explore.main(add("new"))
    explore.main(["run", "rename", "0=mine"])
    before = Path("run/model.npz").read_bytes()
    model = train_facets(shop, setting)
    assert (model.entities[-1], model.facet_names[0]) == ("new", "mine")
    assert Path("run/model.npz").read_bytes() == before


def test_edits_made_before_the_scores_stay(train_facets, shop):
    train_facets.cached(shop)
    Path("run/metrics.json").unlink()
    explore.main(["run", "rename", "0=mine"])
    assert train_facets(shop).facet_names[0] == "mine" and Path("run/metrics.json").exists()


def test_more_training_names_the_edits_and_only_overwrite_drops_them(train_facets, shop):
    train_facets.cached(shop).add(["a red hat"], ["new"]).rename({0: "mine"}).save("run/model.npz")
    with pytest.raises(SystemExit, match="1 added, such as 'new'; .* renamed 'mine'"):
        train_facets(shop, "train.rounds=3")
    assert "new" in facets.load("run/model.npz").entities
    assert "new" not in train_facets(shop, "overwrite").entities


def test_adds_at_once_are_all_kept(train_facets, shop):
    train_facets.cached(shop)
    command = [sys.executable, "-m", "experiments.explore"]
    processes = [subprocess.Popen([*command, *add(name)]) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(facets.load("run/model.npz").entities[-3:]) == ["a", "b", "c"]


def test_nothing_writes_a_model_while_a_run_holds_it(train_facets, shop, monkeypatch):
    model = train_facets.cached(shop)
    monkeypatch.setattr(lock, "_EDIT_SECONDS", 0)
    Path("run/.lock-01234567-1-another-host").touch()
    with pytest.raises(SystemExit, match="in use by process 1 on another-host"):
        explore.main(add("new"))
    with pytest.raises(ValueError, match="in use"):
        model.save("run/model.npz")


def test_a_files_mode_and_a_link_stay(train_facets, shop):
    train_facets.cached(shop)
    for name in ("model.npz", "report.html"):
        os.chmod(f"run/{name}", 0o600)
    train_facets(shop, "train.rounds=3")
    Path("link.npz").symlink_to("run/model.npz")
    explore.main(add("new", "link.npz"))
    assert Path("link.npz").is_symlink() and "new" in facets.load("run/model.npz").entities
    train_facets(shop, "train.rounds=3")  # It writes the report again.
    for name in ("model.npz", "report.html"):
        assert stat.S_IMODE(os.stat(f"run/{name}").st_mode) == 0o600


def test_a_model_of_senses_holds_no_text(train_senses, prose, long_prose):
    model = train_senses.cached(long_prose)
    example = model.examples("bank")[0][0]
    assert example in Path("prose.txt").read_text().lower()
    ids = np.int32([model.index(word) for word in example.split()]).tobytes()
    assert ids in Path("run/model.examples.npz").read_bytes()
    assert ids not in Path("run/model.npz").read_bytes()

    Path("alone.npz").write_bytes(Path("run/model.npz").read_bytes())
    alone = mixtures.load("alone.npz")
    assert not any(alone.examples("bank").values())
    assert alone.tag("bank river1") == model.tag("bank river1")

    train_senses(prose("other.txt", lines=120, seed=1), workdir="other")
    Path("other/model.examples.npz").rename("alone.examples.npz")
    assert not any(mixtures.load("alone.npz").examples("bank").values())
    train_senses(long_prose, "finish.examples=0")
    assert not Path("run/model.examples.npz").exists()


@pytest.mark.parametrize("later", [(), ("train.rounds=3",), ("overwrite",)])
def test_a_run_remembers_to_quote_nothing(later, train_facets, shop):
    train_facets.cached(shop, "report_text=False")
    train_facets(shop, *later)
    assert "A red hat for you" not in Path("run/report.html").read_text()
    same_training = [setting for setting in later if setting != "overwrite"]
    train_facets(shop, "report_text=True", *same_training)
    assert "A red hat for you" in Path("run/report.html").read_text()


def test_a_run_that_starts_from_a_private_one_is_private(train_senses, prose):
    train_senses(prose(), "report_text=False", workdir="first")
    train_senses(prose("more.txt", seed=1), "start=first")
    assert '"report_text": false' in Path("run/config.json").read_text()


def test_the_coordinator_listens_only_on_its_own_address():
    with mock.patch.object(devices, "jax") as jax:
        devices.start_jax("host0:8476", 2, 0)
    assert jax.distributed.initialize.call_args.kwargs["coordinator_bind_address"] == "host0:8476"
