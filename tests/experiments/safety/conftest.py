import sys
import types
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import facets
from experiments import explore, gmkl, moe
from experiments.runs import devices

COLOURS, KINDS = ["red", "blue", "green", "black"], ["shirt", "shoes", "hat"]


def _command(module, *defaults):
    def run(*settings, workdir="run", flags=()):
        overrides = [f"--config.{setting}" for setting in (*defaults, *settings)]
        argv = ["command", *overrides, *flags, f"--workdir={workdir}"]
        with mock.patch.object(sys, "argv", argv), mock.patch.object(devices, "start_jax"):
            module.main()
        return explore.load_model(workdir)

    return run


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train_facets():
    return _command(moe, "model.experts=2", "model.total_dim=8", "gate.vectors=corpus")


@pytest.fixture
def train_senses():
    return _command(gmkl, "model.dim=4", "train.epochs=1", "evaluate=False")


@pytest.fixture
def shop():
    rows = [f"{c} {k},A {c} {k} for you,{c}" for c in COLOURS for k in KINDS]
    Path("shop.csv").write_text("\n".join(["name,text,colour", *rows, ""]))
    return "data.path=shop.csv"


@pytest.fixture
def prose():
    """Writes lines about two topics, each with "New York" in it, and returns the setting."""

    def write(name="prose.txt", lines=120, seed=0):
        rng = np.random.default_rng(seed)
        topics = [["bank", *(f"{topic}{n}" for n in range(8))] for topic in ("river", "money")]
        texts = (" ".join(rng.choice(topics[line % 2], 12)) for line in range(lines))
        Path(name).write_text("".join(f"{text} New York\n" for text in texts))
        return f"data.path={name}"

    return write


@pytest.fixture
def inputs():
    """Small files, as users' own programs wrote them."""
    return Path(__file__).with_name("inputs")


@pytest.fixture
def catalogue():
    """The texts and names of twelve things, and a way to fit two facets to them."""
    names = [f"{colour} {kind}" for colour in COLOURS for kind in KINDS]
    texts = [f"A {name} for you" for name in names]

    def fit(data=None, options=None, **more):
        data = facets.Data.from_texts(texts, names) if data is None else data
        options = options or (None if "start" in more else facets.Options(2, 8))
        return facets.fit(jax.random.key(0), data, options, **more)

    return types.SimpleNamespace(names=names, texts=texts, fit=fit)
