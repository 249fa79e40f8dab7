import dataclasses
import errno
import json
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

from embedcore.errors import DivergenceError, InputError
from embedcore.progress import Progress
from experiments.runs import checkpoints
from experiments.runs.console import Table
from experiments.runs.training import Interrupted, train_resumably
from experiments.runs.workdir import Workdir


class Crash(Exception):
    pass


def crash_at(when):
    def before_step(step):
        if step == when:
            raise Crash

    return before_step


def weights(workdir):
    with np.load(workdir / "model.npz") as stored:
        return stored["weights"].tolist()


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()}


def read(workdir, name):
    return json.loads((workdir / name).read_text())


@pytest.fixture
def expected(toy):
    """The weights that training gives with no workdir at all."""

    def weights_of(**overrides):
        *_, (state, _) = toy.train(toy.init(), toy.get_config(**overrides), lambda _: None)
        return state.weights.tolist()

    return weights_of


@pytest.fixture
def steps_of(toy, tmp_path):
    """Runs in tmp_path, and returns the steps that it trained."""

    def run(**overrides):
        steps = []
        toy.run(toy.get_config(**overrides), tmp_path, before_step=steps.append)
        return steps

    return run


@pytest.fixture
def crash(toy, tmp_path):
    def run(step, **overrides):
        with pytest.raises(Crash):
            config = toy.get_config(checkpoint_seconds=0, **overrides)
            toy.run(config, tmp_path, before_step=crash_at(step))

    return run


def test_a_run_writes_its_results(steps_of, tmp_path, expected, capsys):
    steps_of()
    assert weights(tmp_path) == expected()
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"model.npz", "config.json", "metrics.json", "checkpoints"}
    metrics = read(tmp_path, "metrics.json")
    assert (metrics["format_version"], metrics["data"]["name"]) == (3, "toy")
    assert [entry["loss"] for entry in metrics["history"]] == [1 / n for n in range(1, 7)]
    assert Table(**metrics["tables"][0]).rows == [["a", 0.5], ["b", None]]
    assert read(tmp_path, "config.json")["train"]["epochs"] == 2
    bar = capsys.readouterr().err
    assert all(part in bar for part in ["100%", "left", "loss 0.1667", "pairs/s"])


def test_a_crash_resumes_in_the_middle_of_an_epoch(crash, steps_of, tmp_path, expected):
    crash(4)
    assert steps_of() == [4, 5]
    assert weights(tmp_path) == expected()
    assert [entry["done"] for entry in read(tmp_path, "metrics.json")["history"]] == [*range(1, 7)]
    assert len(list((tmp_path / "checkpoints").iterdir())) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_first(number, toy, steps_of, tmp_path, expected, request):
    # Tests started under nohup inherit an ignored SIGHUP, which a run rightly leaves ignored.
    handler = signal.default_int_handler
    inherited = signal.signal(number, handler)
    request.addfinalizer(lambda: signal.signal(number, inherited))
    with pytest.raises(Interrupted, match="saved at step 3 of 6") as caught:
        toy.run(
            toy.get_config(), tmp_path, before_step=lambda n: n == 2 and signal.raise_signal(number)
        )
    assert caught.value.signal_number == number
    assert signal.getsignal(number) == handler
    assert steps_of() == [3, 4, 5]
    assert weights(tmp_path) == expected()


def test_a_run_works_outside_the_main_thread(steps_of, tmp_path, expected):
    thread = threading.Thread(target=steps_of)
    thread.start()
    thread.join()
    assert weights(tmp_path) == expected()


def test_a_finished_run_is_left_alone(steps_of, tmp_path):
    steps_of()
    before = contents(tmp_path)
    assert steps_of(checkpoint_seconds=5, data__path="moved.txt") == []
    assert contents(tmp_path) == before


def test_more_epochs_continue_a_finished_run(steps_of, tmp_path, expected):
    steps_of()
    assert steps_of(train__epochs=3) == [6, 7, 8]
    assert weights(tmp_path) == expected(train__epochs=3)
    assert len(read(tmp_path, "metrics.json")["history"]) == 9


def test_evaluating_later_or_losing_the_model_needs_no_training(steps_of, tmp_path, expected):
    steps_of(evaluate=False)
    assert steps_of() == []
    assert read(tmp_path, "metrics.json")["tables"]
    (tmp_path / "model.npz").write_bytes(b"PK")
    assert steps_of() == []
    assert weights(tmp_path) == expected()


@pytest.mark.parametrize("is_finished", [True, False])
def test_another_run_is_refused_and_nothing_changes(is_finished, toy, crash, steps_of, tmp_path):
    steps_of() if is_finished else crash(2)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="seed was 0 and is now 1; train.rate was 0.5 and is now"):
        steps_of(train__rate=0.1, seed=1)
    with pytest.raises(InputError, match="train.epochs was 2 and is now 1"):
        steps_of(train__epochs=1)
    with pytest.raises(InputError, match="its data was toy: 3 numbers, and has other content"):
        toy.run(toy.get_config(), tmp_path, dataclasses.replace(toy.SOURCE, fingerprint="x"))
    assert contents(tmp_path) == before


def test_inputs_outside_the_config_must_not_change(toy, tmp_path):
    toy.run(toy.get_config(), tmp_path, inputs={"vectors": "derived"})
    with pytest.raises(InputError, match="vectors was 'derived' and is now 'glove'"):
        toy.run(toy.get_config(), tmp_path, inputs={"vectors": "glove"})


def test_results_with_no_checkpoint_are_not_overwritten(steps_of, tmp_path):
    steps_of()
    shutil.rmtree(tmp_path / "checkpoints")
    assert steps_of() == []
    with pytest.raises(InputError, match="no checkpoint to resume"):
        steps_of(train__epochs=3)
    (tmp_path / "metrics.json").write_text('{\n "format_v')
    with pytest.raises(InputError, match="no checkpoint to resume"):
        steps_of()


def test_overwriting_keeps_the_good_model_until_there_is_a_new_one(
    crash, steps_of, tmp_path, expected
):
    steps_of()
    before = contents(tmp_path)
    with pytest.raises(DivergenceError):
        steps_of(overwrite=True, train__rate=1e9)
    assert contents(tmp_path) == before
    crash(2, overwrite=True, train__rate=0.1)
    assert weights(tmp_path) == expected()
    assert steps_of(overwrite=True, train__rate=0.1) == [2, 3, 4, 5]
    assert weights(tmp_path) == expected(train__rate=0.1)
    assert len(steps_of(overwrite=True, train__rate=0.1)) == 6


def test_a_run_that_failed_at_once_does_not_block_a_mended_one(steps_of):
    with pytest.raises(DivergenceError):
        steps_of(train__rate=1e9)
    assert len(steps_of()) == 6


def test_a_state_that_is_not_finite_is_never_saved(toy, tmp_path):
    def train(state):
        yield state._replace(step=np.int32(1)), Progress(1, 3, 1.0, 1)
        yield state._replace(weights=state.weights + np.inf), Progress(2, 3, 1.0, 1)

    config = toy.get_config(checkpoint_seconds=0)
    with (
        pytest.raises(DivergenceError, match="weights"),
        Workdir(tmp_path, config, toy.SOURCE) as w,
    ):
        train_resumably(w, toy.init(), train)
    with Workdir(tmp_path, config, toy.SOURCE) as workdir:
        state, history = workdir.restore(toy.init())
    assert (state.step, len(history)) == (1, 1)


@pytest.mark.parametrize("pattern", ["run.json", "state/**/d/*", "state/_METADATA"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    pattern, crash, steps_of, tmp_path, expected
):
    crash(4)
    for path in (tmp_path / "checkpoints/4").glob(pattern):
        path.write_bytes(path.read_bytes()[:20])
    assert steps_of() == [3, 4, 5]
    assert weights(tmp_path) == expected()


def test_no_whole_checkpoint_is_a_refusal(crash, steps_of, tmp_path):
    crash(1)
    shutil.rmtree(tmp_path / "checkpoints/1/state")
    with pytest.raises(InputError, match="No checkpoint .* is whole"):
        steps_of()
    assert len(steps_of(overwrite=True)) == 6


def test_a_full_disk_spares_what_was_saved(steps_of, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    steps_of()
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "write_text", full)
    for overrides in [{"train__epochs": 3}, {"evaluate": False}]:
        with pytest.raises(InputError, match="No space left on device|may be full"):
            steps_of(**overrides)
        assert contents(tmp_path) == before


def test_what_a_kill_left_behind_is_cleared(steps_of, tmp_path):
    (tmp_path / "checkpoints/.partial-checkpoint/state").mkdir(parents=True)
    (tmp_path / ".partial-1234abcd-model.npz").touch()
    steps_of()
    assert not list(tmp_path.rglob(".*"))


def test_a_stored_version_1_checkpoint_resumes(steps_of, tmp_path, expected):
    shutil.copytree(Path(__file__).with_name("checkpoint_v1"), tmp_path / "checkpoints/1")
    assert steps_of() == [4, 5]
    assert weights(tmp_path) == expected()


def test_checkpoints_from_other_versions_are_refused(toy, crash, steps_of, tmp_path, monkeypatch):
    crash(1)
    with (
        Workdir(tmp_path, toy.get_config(), toy.SOURCE) as workdir,
        pytest.raises(InputError, match="kept other arrays"),
    ):
        workdir.restore(toy.init()._replace(weights=np.zeros(4)))
    monkeypatch.setattr(checkpoints, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="Upgrade facetmix"):
        steps_of()
