"""The manual's tables take hours, so here their runs are only checked, or are tiny."""

import re
from pathlib import Path
from unittest import mock

import pytest

import facets
from experiments import gmkl, moe, reproduce
from experiments.reproduce import Runner
from experiments.runs import devices

ROOT = Path(__file__).parents[2]


def test_make_and_the_manual_have_every_table():
    listed = re.findall(r"^(?:PAPERS|RESULTS) = (.*)", (ROOT / "Makefile").read_text(), re.M)
    assert " ".join(listed).split() == list(reproduce.TABLES)
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert not [name for name in reproduce.TABLES if f"make {name}" not in manual]


READ_A_CORPUS = ("papers-trees", "results-steadiness")


@pytest.mark.parametrize("name", [name for name in reproduce.TABLES if name not in READ_A_CORPUS])
def test_every_run_has_valid_settings_and_a_workdir_of_its_own(name, tmp_path, monkeypatch):
    settings = {}
    for trainer in (moe, gmkl):

        def check(config, workdir, trainer=trainer):
            trainer._check_config(config)
            assert settings.setdefault(workdir, config.to_dict()) == config.to_dict()

        monkeypatch.setattr(trainer, "run_in_sweep", check)
    monkeypatch.setattr(facets, "load", mock.MagicMock())
    reproduce.TABLES[name](Runner(tmp_path, gate_vectors="glove.txt"))
    assert len(settings) >= 3


def test_a_table_is_printed_and_kept(shop_job, tmp_path, monkeypatch, capsys):
    def run(runner, method, config, data, usual=Runner.run):
        small = [
            *shop_job.settings,
            f"data.path={shop_job.data_path}",
            "evaluation.classifiers=SVM",
        ]
        return usual(runner, method, config, data, *small, seeds=[0]) if data == "heritage" else []

    monkeypatch.setattr(Runner, "run", run)
    monkeypatch.setattr(devices, "start_jax", mock.Mock())
    reproduce.main(["results-classifying", f"--workdir={tmp_path}", "--gate_vectors=corpus"])
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "results-classifying.md").read_text(encoding="utf-8")
    assert re.search(r"^\| Always yes \| 0\.500 ↓ \| 0\.500 ↓ \|$", printed, re.M)


def test_without_glove_no_table_is_made_from_other_vectors(tmp_path):
    with pytest.raises(facets.InputError, match="need GloVe"):
        reproduce.TABLES["results-classifying"](Runner(tmp_path))
