import dataclasses
import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from embedcore import archive
from embedcore.errors import DivergenceError, InputError
from experiments.runs.tables import Table
from tests.experiments.runs import toy_trainer as toy


def read(workdir, name):
    return json.loads((workdir / name).read_text())


def test_a_run_writes_its_results(steps_of, tmp_path, capsys):
    steps_of()
    assert toy.saved_weights(tmp_path) == toy.expected_weights()
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"model.npz", "config.json", "metrics.json", "checkpoints"}
    metrics = read(tmp_path, "metrics.json")
    assert (metrics["format_version"], metrics["data"]["name"]) == (3, "toy")
    assert [entry["loss"] for entry in metrics["history"]] == [1 / n for n in range(1, 7)]
    assert Table(**metrics["tables"][0]).rows == [["a", 0.5], ["b", None]]
    assert read(tmp_path, "config.json")["train"]["epochs"] == 2
    bar = capsys.readouterr().err
    assert all(part in bar for part in ["100%", "left", "loss 0.1667", "pairs/s"])


def test_a_crash_resumes_in_the_middle_of_an_epoch(crash, steps_of, tmp_path):
    crash(4)
    assert steps_of() == [4, 5]
    assert toy.saved_weights(tmp_path) == toy.expected_weights()
    assert [entry["done"] for entry in read(tmp_path, "metrics.json")["history"]] == [*range(1, 7)]
    assert len(list((tmp_path / "checkpoints").iterdir())) == 1


def test_a_finished_run_is_left_alone(steps_of, tmp_path):
    steps_of()
    before = toy.files_in(tmp_path)
    assert steps_of(checkpoint_seconds=5, data__path="moved.txt") == []
    assert toy.files_in(tmp_path) == before


def test_more_epochs_continue_a_finished_run(steps_of, tmp_path):
    steps_of()
    assert steps_of(train__epochs=3) == [6, 7, 8]
    assert toy.saved_weights(tmp_path) == toy.expected_weights(train__epochs=3)
    assert len(read(tmp_path, "metrics.json")["history"]) == 9


def test_evaluating_later_or_losing_the_model_needs_no_training(steps_of, tmp_path):
    steps_of(evaluate=False)
    assert steps_of() == []
    assert read(tmp_path, "metrics.json")["tables"]
    (tmp_path / "model.npz").write_bytes(b"PK")
    assert steps_of() == []
    assert toy.saved_weights(tmp_path) == toy.expected_weights()


def test_a_model_with_a_changed_byte_is_written_again(tmp_path):
    toy.run(toy.get_config(), tmp_path)
    path = tmp_path / "model.npz"
    whole, weights = path.read_bytes(), archive.read(path, "toy", 1)[1]["weights"]
    path.write_bytes(whole.replace(weights.tobytes(), (-weights).tobytes()))
    toy.run(toy.get_config(), tmp_path, before_step=pytest.fail)
    np.testing.assert_array_equal(archive.read(path, "toy", 1)[1]["weights"], weights)


def test_any_changed_byte_of_a_model_is_noticed_or_harmless(tmp_path):
    path, arrays = tmp_path / "model.npz", {"a": np.arange(3.0), "b": np.ones(2)}
    archive.write(path, "toy", 1, {}, arrays)
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(archive.read(path, "toy", 1)[1], arrays)
        except InputError as error:
            assert "repeat the command" in str(error)


@pytest.mark.parametrize("is_finished", [True, False])
def test_another_run_is_refused_and_nothing_changes(is_finished, crash, steps_of, tmp_path):
    if is_finished:
        steps_of()
    else:
        crash(2)
    before = toy.files_in(tmp_path)
    with pytest.raises(InputError, match="seed was 0 and is now 1; train.rate was 0.5 and is now"):
        steps_of(train__rate=0.1, seed=1)
    with pytest.raises(InputError, match="train.epochs was 2 and is now 1"):
        steps_of(train__epochs=1)
    with pytest.raises(InputError, match="its data was toy: 3 numbers, and has other content"):
        toy.run(toy.get_config(), tmp_path, dataclasses.replace(toy.SOURCE, fingerprint="x"))
    assert toy.files_in(tmp_path) == before


def test_inputs_outside_the_config_must_not_change(tmp_path):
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


def test_overwriting_keeps_the_good_model_until_there_is_a_new_one(crash, steps_of, tmp_path):
    steps_of()
    before = toy.files_in(tmp_path)
    with pytest.raises(DivergenceError):
        steps_of(overwrite=True, train__rate=1e9)
    assert toy.files_in(tmp_path) == before
    crash(2, overwrite=True, train__rate=0.1)
    assert toy.saved_weights(tmp_path) == toy.expected_weights()
    assert steps_of(overwrite=True, train__rate=0.1) == [2, 3, 4, 5]
    assert toy.saved_weights(tmp_path) == toy.expected_weights(train__rate=0.1)
    assert len(steps_of(overwrite=True, train__rate=0.1)) == 6


def test_a_run_that_failed_at_once_does_not_block_a_mended_one(steps_of):
    with pytest.raises(DivergenceError):
        steps_of(train__rate=1e9)
    assert len(steps_of()) == 6


def test_a_full_disk_spares_what_was_saved(steps_of, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    steps_of()
    before = toy.files_in(tmp_path)
    monkeypatch.setattr(Path, "write_text", full)
    for overrides in [{"train__epochs": 3}, {"evaluate": False}]:
        with pytest.raises(InputError, match="No space left on device|may be full"):
            steps_of(**overrides)
        assert toy.files_in(tmp_path) == before


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(OSError, match="a.int32"), archive.atomic_write(tmp_path / "a.int32"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_two_runs_cannot_share_a_workdir(tmp_path):
    def second_run(_):
        with pytest.raises(InputError, match=f"in use by process {os.getpid()}"):
            toy.run(toy.get_config(), tmp_path)

    toy.run(toy.get_config(), tmp_path, before_step=second_run)
    assert (tmp_path / "model.npz").exists()


def test_a_run_that_lost_its_lock_writes_nothing(tmp_path):
    def take_over(_):
        for path in tmp_path.glob(".lock-*"):
            path.unlink()

    with pytest.raises(InputError, match="taken over"):
        toy.run(toy.get_config(), tmp_path, before_step=take_over)
    assert not any(tmp_path.iterdir())


def test_a_bucket_is_not_mistaken_for_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="is an address. Mount it"):
        toy.run(toy.get_config(), "gs://bucket/run")
    assert not any(tmp_path.iterdir())
