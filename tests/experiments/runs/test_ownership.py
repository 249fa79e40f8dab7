"""A run removes and replaces only what a run wrote."""

import errno
import io
import os
import signal
import struct

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from embedcore import archive
from embedcore.errors import InputError
from embedcore.io import documents


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def other_arrays():
    np.savez(stream := io.BytesIO(), weights=np.eye(2))
    return stream.getvalue()


STRANGERS = {
    "checkpoints/1000/weights.pt": b"mine",
    "checkpoints/1000/state/_METADATA": b"{}",
    "checkpoints/1000/run.json": b'{"step": 1000}',
    "checkpoints/1000": b"mine",
    "report.html": b"<!doctype html><p>Mine",
    "metrics.json": b'{"accuracy": 0.9}',
    "config.json": b"// mine",
    "scores.json": b"[1, 2]",
    "model.npz": other_arrays(),
}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_is_refused_and_kept(overwrite, after_a_run, toy, tmp_path):
    for number, (name, content) in enumerate(STRANGERS.items()):
        workdir = tmp_path / str(number)
        if after_a_run:
            toy.run(toy.get_config(), workdir)
        put(workdir / name, content)
        before = contents(workdir)
        with pytest.raises(InputError, match=f"has {name[:16]}, which no facetmix run"):
            toy.run(toy.get_config(overwrite=overwrite, train__epochs=3), workdir)
        assert contents(workdir) == before


def test_files_with_other_names_are_left_alone(toy, tmp_path):
    names = [".partial-x", ".partial-y/z", ".lock-a-b-c", "run.json", "checkpoints/best/x"]
    for name in [*names, "checkpoints/.partial-download/x", "checkpoints/.partial-7/x"]:
        put(tmp_path / name, b"mine")
    before = contents(tmp_path)
    toy.run(toy.get_config(overwrite=True, checkpoint_seconds=0), tmp_path)
    assert before.items() < contents(tmp_path).items()


def test_a_file_that_appears_during_training_is_kept(toy, tmp_path):
    def arrive(_):
        put(tmp_path / "metrics.json", b"mine")
        put(tmp_path / "checkpoints/9/weights.pt", b"mine")

    with pytest.raises(InputError, match="metrics.json, checkpoints/9"):
        toy.run(toy.get_config(), tmp_path, before_step=arrive)
    assert list(contents(tmp_path).values()).count(b"mine") == 2


@pytest.mark.parametrize("workdir", ["runs/first", "."])
def test_a_run_is_not_read_as_data(workdir, toy, tmp_path):
    put(tmp_path / "a.txt", b"my text")
    (tmp_path / "loop").symlink_to(tmp_path)
    toy.run(toy.get_config(tensorboard=True), tmp_path / workdir)
    assert list(documents(tmp_path)) == ["my text"]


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


def test_a_model_with_a_changed_byte_is_written_again(toy, tmp_path):
    toy.run(toy.get_config(), tmp_path)
    path = tmp_path / "model.npz"
    whole, weights = path.read_bytes(), archive.read(path, "toy", 1)[1]["weights"]
    path.write_bytes(whole.replace(weights.tobytes(), (-weights).tobytes()))
    toy.run(toy.get_config(), tmp_path, before_step=pytest.fail)
    np.testing.assert_array_equal(archive.read(path, "toy", 1)[1]["weights"], weights)


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(OSError, match="a.int32"), archive.atomic_write(tmp_path / "a.int32"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_under_nohup_a_closed_terminal_stops_nothing(toy, tmp_path):
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        toy.run(
            toy.get_config(), tmp_path, before_step=lambda _: signal.raise_signal(signal.SIGHUP)
        )
    finally:
        signal.signal(signal.SIGHUP, handler)
    assert (tmp_path / "model.npz").exists()


def test_tensorboard_gets_the_whole_curve_even_if_asked_late(toy, tmp_path):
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
