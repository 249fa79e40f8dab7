"""A trainer as small as can be, behind the real command line, workdir and checkpoints."""

import dataclasses
from typing import NamedTuple

import numpy as np

from configs.common import corpus_config
from embedcore import archive
from embedcore.errors import DivergenceError
from embedcore.progress import Progress
from embedcore.provenance import Provenance
from experiments.data.sources import Source
from experiments.runs.tables import Table
from experiments.runs.training import train_resumably
from experiments.runs.workdir import Workdir

STEPS_PER_EPOCH = 3
SOURCE = Source("toy", "toy: 3 numbers", "abc", is_stand_in=False)


class State(NamedTuple):
    weights: np.ndarray
    key: np.ndarray
    step: np.ndarray
    extras: dict


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    provenance: Provenance = Provenance()

    def save(self, path):
        header = {"provenance": self.provenance.to_json(), "edits": []}
        with archive.saving_model(path, ()):
            archive.write(path, "toy", 1, header, {"weights": self.weights})


def get_config(**overrides):
    config = corpus_config("sample")
    config.train = {"epochs": 2, "rate": 0.5, "sizes": (4, 5)}
    settings = {key.replace("__", "."): value for key, value in overrides.items()}
    config.update_from_flattened_dict(settings)
    return config


def init():
    extras = {"empty": np.zeros((0, 2), np.float32), "flag": np.array(True)}
    return State(np.zeros(3, np.float32), np.array([1, 2**32 - 1], np.uint32), np.int32(0), extras)


def train(state, config, before_step):
    total = config.train.epochs * STEPS_PER_EPOCH
    for step in range(int(state.step), total):
        before_step(step)
        if config.train.rate > 100:
            raise DivergenceError("Lower train.rate.")
        target = np.random.default_rng([step, *state.key]).normal(size=3).astype(np.float32)
        weights = state.weights + np.float32(config.train.rate) * (target - state.weights)
        state = state._replace(weights=weights, step=np.int32(step + 1))
        yield state, Progress(step + 1, total, 1 / (step + 1), 10)


def run(config, workdir, source=SOURCE, before_step=lambda step: None, inputs=None):
    with Workdir(workdir, config, source, inputs=inputs, may_grow="train.epochs") as folder:
        if not folder.is_trained:
            state, history = train_resumably(
                folder, init(), lambda state: train(state, config, before_step)
            )
            folder.save_model(Model(state.weights), history)
        if not folder.is_finished:
            scores = Table("Scores", ["set", "score"], [["a", np.float32(0.5)], ["b", np.nan]])
            folder.publish([scores] if config.evaluate else [], metrics={})


def expected_weights(**overrides):
    """Returns the weights that training gives with no workdir at all."""
    last_state, _ = list(train(init(), get_config(**overrides), lambda _: None))[-1]
    return last_state.weights.tolist()


def saved_weights(workdir):
    with np.load(workdir / "model.npz") as stored:
        return stored["weights"].tolist()


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
