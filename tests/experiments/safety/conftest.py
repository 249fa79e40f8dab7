"""Fixtures for the tests that a user's inputs and finished work are safe.

Each test in this folder follows a mistake that a user could meet: a cell that is misread, an edit
that is lost, a stale answer, or text that is quoted against their wish. Such a test runs through
readers, training, the workdir and `explore` together, so it belongs to no one source file.

No test here judges a model's quality, so all train briefly. Use these fixtures' sizes and options
where you can, because JAX compiles again, for some seconds, for any others.
"""

import dataclasses
import shutil
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import facets
from experiments import explore, gmkl, moe
from experiments.runs import devices

COLOURS = ["red", "blue", "green", "black"]
GARMENTS = ["shirt", "shoes", "hat"]

# The same options twice, for Python and for the command, so that they share their compiled code.
FACET_OPTIONS = facets.Options(
    experts=2, total_dim=8, start_epochs=3, rounds=2, gate_epochs=1, batch_size=16
)
FACET_SETTINGS = [
    *("model.experts=2", "model.total_dim=8", "train.start_epochs=3", "train.rounds=2"),
    *("gate.epochs=1", "train.batch_size=16", "gate.vectors=corpus"),
]
SENSE_SETTINGS = ["model.dim=4", "train.epochs=1", "evaluate=False"]


class Command:
    """A training command, which runs in this process. Settings are written without `--config.`."""

    def __init__(self, module, default_settings, tmp_path_factory):
        self._module = module
        self._default_settings = default_settings
        self._tmp_path_factory = tmp_path_factory
        self._finished_runs = {}

    def config_flags(self, *settings):
        return [f"--config.{setting}" for setting in (*self._default_settings, *settings)]

    def __call__(self, *settings, workdir="run", flags=()):
        """Runs the command, and returns its model."""
        argv = ["command", *self.config_flags(*settings), *flags, f"--workdir={workdir}"]
        with mock.patch.object(sys, "argv", argv), mock.patch.object(devices, "start_jax"):
            self._module.main()
        return explore.load_model(workdir)

    def cached(self, data_setting, *settings, workdir="run"):
        """Copies a finished run to `workdir`. Only the first test that asks for it trains it."""
        data = Path(data_setting.removeprefix("data.path=")).read_bytes()
        key = (data, data_setting, settings)
        if key not in self._finished_runs:
            original = self._tmp_path_factory.mktemp("run")
            self(data_setting, *settings, workdir=original)
            self._finished_runs[key] = original
        shutil.copytree(self._finished_runs[key], workdir)
        return explore.load_model(workdir)


class Catalogue:
    """The names and texts of twelve garments, and a way to fit two facets to them in Python."""

    names = [f"{colour} {garment}" for colour in COLOURS for garment in GARMENTS]
    texts = [f"A {name} for you" for name in names]

    def options(self, **changes):
        return dataclasses.replace(FACET_OPTIONS, **changes)

    def fit(self, data=None, options=None, **keywords):
        if data is None:
            data = facets.Data.from_texts(self.texts, self.names)
        if options is None and "start" not in keywords:
            options = FACET_OPTIONS
        return facets.fit(jax.random.key(0), data, options, **keywords)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def train_facets(tmp_path_factory):
    return Command(moe, FACET_SETTINGS, tmp_path_factory)


@pytest.fixture(scope="session")
def train_senses(tmp_path_factory):
    return Command(gmkl, SENSE_SETTINGS, tmp_path_factory)


@pytest.fixture(scope="session")
def catalogue():
    return Catalogue()


@pytest.fixture(scope="session")
def catalogue_model(catalogue):
    return catalogue.fit()


@pytest.fixture
def shop(catalogue):
    """Writes the catalogue, with a column of colours, and returns the setting that names it."""
    rows = [
        f"{name},{text},{name.split()[0]}\n"
        for name, text in zip(catalogue.names, catalogue.texts, strict=True)
    ]
    Path("shop.csv").write_text("name,text,colour\n" + "".join(rows))
    return "data.path=shop.csv"


@pytest.fixture
def prose():
    """Writes lines about two topics, each with "New York" in it, and returns the setting.

    By default the words have too few uses to be split into senses, which saves most of the time.
    """

    def write(name="prose.txt", lines=40, seed=0):
        rng = np.random.default_rng(seed)
        topics = [["bank", *(f"{topic}{n}" for n in range(8))] for topic in ("river", "money")]
        texts = (" ".join(rng.choice(topics[line % 2], 12)) for line in range(lines))
        Path(name).write_text("".join(f"{text} New York\n" for text in texts))
        return f"data.path={name}"

    return write


@pytest.fixture
def long_prose(prose):
    """Writes enough prose for its words to be split, and returns the setting."""
    return prose(lines=120)


@pytest.fixture
def inputs():
    """The folder of small files that are as users' own programs wrote them."""
    return Path(__file__).with_name("inputs")
