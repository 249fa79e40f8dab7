"""Small data of a user's own, and one finished run of each trainer on it."""

import csv
import importlib
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from experiments.runs import devices

AWKWARD_NAMES = (
    *("NA", "null", "007", "AC/DC live", "<b>bold</b>", "=1+1", "-5", "$x_$", 'Say "hi", & go'),
    *("</script><script>document.title='run'</script>", "<!--<script>", "{{ 7 * 7 }}"),
    *("Москва", "Café", "New York", "New_York"),
)
KINDS = ("<i>food</i>", "$tool_$", "=toy")


class Job(NamedTuple):
    """A training command, with its data and its small settings."""

    trainer: str
    data_path: Path
    settings: tuple[str, ...]

    @property
    def flags(self):
        settings = [f"data.path={self.data_path}", "evaluate=False", *self.settings]
        return [f"--config.{setting}" for setting in settings]

    def run(self, workdir, *more):
        """Runs the whole command in this process, whose JAX keeps what it has compiled."""
        argv = [self.trainer, *self.flags, f"--workdir={workdir}", *more]
        with mock.patch.object(sys, "argv", argv), mock.patch.object(devices, "start_jax"):
            importlib.import_module(f"experiments.{self.trainer}").main()
        return Path(workdir)

    def refusal(self, workdir, *more):
        """Returns the command's error, after checking that it is short and left no model."""
        with pytest.raises(SystemExit) as stopped:
            self.run(workdir, *more)
        message = stopped.value.code
        assert message.startswith("Error: ") and message.count("\n") <= 1
        assert not (Path(workdir) / "model.npz").exists()
        return message

    @property
    def command(self):
        return [sys.executable, "-m", f"experiments.{self.trainer}", *self.flags]


@pytest.fixture(scope="session")
def awkward_names():
    return AWKWARD_NAMES


@pytest.fixture(scope="session")
def shop_job(tmp_path_factory):
    """72 items of 3 kinds from 4 towns, in 10 to 30 words each, and one with no known word."""
    random = np.random.default_rng(0)
    path = tmp_path_factory.mktemp("shop") / "<u>shop.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", "text", "kind", "x", "y"])
        for row in range(72):
            name = AWKWARD_NAMES[row] if row < len(AWKWARD_NAMES) else f"item {row}"
            words = [
                f"{group}w{word}"
                for group in [f"kind{row % 3}", f"town{row % 4}"]
                for word in random.choice(30, random.integers(5, 16), replace=False)
            ]
            writer.writerow([name, " ".join(words), KINDS[row % 3], row % 9, row // 9])
        writer.writerow(["Blank", "unheardof", "", "", ""])
    sizes = ("model.experts=2", "model.total_dim=8", "train.start_epochs=4", "train.rounds=2")
    return Job("moe", path, (*sizes, "data.label_columns=kind", "data.coordinate_columns=x,y"))


@pytest.fixture(scope="session")
def prose_job(tmp_path_factory):
    """Lines about music or about geology, with "rock" in both. An epoch has two chunks."""
    random = np.random.default_rng(0)
    path = tmp_path_factory.mktemp("prose") / "prose.txt"
    topics = [
        np.array(["rock", *extras, *(f"{topic}{number}" for number in range(20))])
        for topic, extras in [("music", ["007", "null"]), ("stone", ["камень", "nan"])]
    ]
    lines = (" ".join(random.choice(topics[line % 2], 500)) for line in range(2200))
    path.write_text("\n".join(lines), encoding="utf-8")
    sizes = ("model.dim=6", "train.epochs=2", "train.window=3", "train.batch_words=4096")
    return Job("gmkl", path, (*sizes, "train.least_kept=0"))


@pytest.fixture(scope="session")
def shop_run(shop_job, tmp_path_factory):
    return shop_job.run(tmp_path_factory.mktemp("facets"))


@pytest.fixture(scope="session")
def prose_run(prose_job, tmp_path_factory):
    return prose_job.run(tmp_path_factory.mktemp("senses"))
