"""Training loses nothing when it is stopped, killed or continued."""

import fcntl
import io
import json
import shutil
import signal
import struct
import threading

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import mixtures
from embedcore.errors import DivergenceError
from embedcore.progress import Progress
from experiments.runs import checkpoints
from experiments.runs.training import Interrupted, is_stalled, train_resumably
from experiments.runs.workdir import Workdir
from facets import fitting
from tests.experiments.runs import kills
from tests.experiments.runs import toy_trainer as toy


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_first(number, steps_of, tmp_path, request):
    def signal_in_third_step(step):
        if step == 2:
            signal.raise_signal(number)

    # Tests started under nohup inherit an ignored SIGHUP, which a run rightly leaves ignored.
    handler = signal.default_int_handler
    inherited = signal.signal(number, handler)
    request.addfinalizer(lambda: signal.signal(number, inherited))
    with pytest.raises(Interrupted, match="saved at step 3 of 6") as caught:
        toy.run(toy.get_config(), tmp_path, before_step=signal_in_third_step)
    assert caught.value.signal_number == number
    assert signal.getsignal(number) == handler
    assert steps_of() == [3, 4, 5]
    assert toy.saved_weights(tmp_path) == toy.expected_weights()


def test_under_nohup_a_closed_terminal_stops_nothing(tmp_path):
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        toy.run(
            toy.get_config(), tmp_path, before_step=lambda _: signal.raise_signal(signal.SIGHUP)
        )
    finally:
        signal.signal(signal.SIGHUP, handler)
    assert (tmp_path / "model.npz").exists()


def test_a_run_works_outside_the_main_thread(steps_of, tmp_path):
    thread = threading.Thread(target=steps_of)
    thread.start()
    thread.join()
    assert toy.saved_weights(tmp_path) == toy.expected_weights()


def test_a_state_that_is_not_finite_is_never_saved(tmp_path):
    def train(state):
        yield state._replace(step=np.int32(1)), Progress(1, 3, 1.0, 1)
        yield state._replace(weights=state.weights + np.inf), Progress(2, 3, 1.0, 1)

    config = toy.get_config(checkpoint_seconds=0)
    with (
        pytest.raises(DivergenceError, match="weights"),
        Workdir(tmp_path, config, toy.SOURCE) as workdir,
    ):
        train_resumably(workdir, toy.init(), train)
    with Workdir(tmp_path, config, toy.SOURCE) as workdir:
        state, history = workdir.restore(toy.init())
    assert (state.step, len(history)) == (1, 1)


def test_tensorboard_gets_the_whole_curve_even_if_asked_late(tmp_path):
    toy.run(toy.get_config(), tmp_path)
    toy.run(toy.get_config(train__epochs=3, tensorboard=True), tmp_path)
    (file,) = (tmp_path / "tensorboard").iterdir()
    stream, losses = io.BytesIO(file.read_bytes()), {}
    while head := stream.read(12):  # A length and its checksum; then an event and its checksum.
        event = Event.FromString(stream.read(struct.unpack("<QI", head)[0] + 4)[:-4])
        for value in event.summary.value:
            if value.tag == "loss":
                losses[event.step] = value.simple_value
    assert losses == pytest.approx({step: 1 / step for step in range(1, 10)})


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"train": {"epochs": 1}}, True),
        ({"train": {"epochs": 1}, "start": "runs/earlier"}, False),
        ({"train": {"solver": "adagrad"}}, True),
        ({"train": {"solver": "als"}}, False),
    ],
)
def test_a_flat_loss_is_a_stall_only_for_gradient_descent_from_a_random_start(config, expected):
    assert is_stalled([{"loss": 1.0}, {"loss": 0.99}], config) == expected
    assert not is_stalled([{"loss": 0.7, "log": {"loss": [1.0, 0.7]}}, {"loss": 0.7}], config)


# The real trainers


def history(workdir):
    return json.loads((workdir / "metrics.json").read_bytes())["history"]


def losses(workdir):
    return [entry["loss"] for entry in history(workdir)]


def test_killed_runs_end_with_the_same_model_whatever_the_hash_seed(
    job_and_run, tmp_path, monkeypatch
):
    job, uninterrupted = job_and_run
    workdir = tmp_path / "run"
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert kills.run_and_kill(job.command, workdir, after_saves=1, delay=0.02)
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    kills.run_and_kill(job.command, workdir, after_saves=len(history(uninterrupted)))
    monkeypatch.setenv("PYTHONHASHSEED", "3")
    kills.run_to_the_end(job.command, workdir)
    kills.assert_same_model(uninterrupted, workdir)
    assert losses(workdir) == losses(uninterrupted)
    kills.assert_only_results(workdir)


def test_a_signal_saves_first_within_an_epoch(job_and_run, tmp_path, monkeypatch):
    job, uninterrupted = job_and_run
    module, name, number = {
        "moe": (fitting, "padded_epochs", signal.SIGINT),
        "gmkl": (mixtures, "train", signal.SIGTERM),
    }[job.trainer]
    train = getattr(module, name)

    def train_and_signal(*arguments, **keywords):
        for step in train(*arguments, **keywords):
            signal.raise_signal(number)
            yield step

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(module, name, train_and_signal)
        job.run(tmp_path)
    assert stopped.value.code == 128 + number
    (checkpoint,) = checkpoints.readable(tmp_path / "checkpoints")
    assert len(checkpoint.record["history"]) == 1
    assert not (tmp_path / "model.npz").exists()
    kills.assert_same_model(uninterrupted, job.run(tmp_path))


@pytest.fixture
def drive_without_locks_or_links(monkeypatch):
    def unsupported(*_, **__):
        raise OSError(95, "Operation not supported")

    for name in ["flock", "lockf"]:
        monkeypatch.setattr(fcntl, name, unsupported)
    for name in ["link", "symlink"]:
        monkeypatch.setattr(f"os.{name}", unsupported)


@pytest.mark.usefixtures("drive_without_locks_or_links")
def test_a_finished_run_is_kept_until_more_is_asked(job_and_run, tmp_path):
    def times_written():
        return {path: path.stat().st_mtime_ns for path in workdir.rglob("*") if path.is_file()}

    job, finished = job_and_run
    workdir = shutil.copytree(finished, tmp_path / "run")
    times_before = times_written()
    job.run(workdir)
    with pytest.raises(SystemExit, match="seed was 0 and is now 1"):
        job.run(workdir, "--config.seed=1")
    assert times_written() == times_before

    more = {"moe": "--config.train.rounds=3", "gmkl": "--config.train.epochs=3"}[job.trainer]
    before = history(finished)
    after = history(job.run(workdir, more))
    assert after[: len(before)] == before
    assert after[-1]["done"] == after[-1]["total"] == len(after) > len(before)
