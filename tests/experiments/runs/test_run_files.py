"""A run removes and replaces only what a run wrote."""

import io
import shutil

import numpy as np
import pytest

from embedcore.errors import InputError
from embedcore.io import documents
from tests.experiments.runs import toy_trainer as toy


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def other_arrays():
    np.savez(stream := io.BytesIO(), weights=np.eye(2))
    return stream.getvalue()


USERS_FILES = {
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
def test_a_users_file_is_refused_and_kept(overwrite, after_a_run, tmp_path):
    if after_a_run:
        toy.run(toy.get_config(), tmp_path / "finished")
    for number, (name, content) in enumerate(USERS_FILES.items()):
        workdir = tmp_path / str(number)
        if after_a_run:
            shutil.copytree(tmp_path / "finished", workdir)
        put(workdir / name, content)
        before = toy.files_in(workdir)
        with pytest.raises(InputError, match=f"has {name[:16]}, which no facetmix run"):
            toy.run(toy.get_config(overwrite=overwrite, train__epochs=3), workdir)
        assert toy.files_in(workdir) == before


def test_files_with_other_names_are_left_alone(tmp_path):
    names = [".partial-x", ".partial-y/z", ".lock-a-b-c", "run.json", "checkpoints/best/x"]
    for name in [*names, "checkpoints/.partial-download/x", "checkpoints/.partial-7/x"]:
        put(tmp_path / name, b"mine")
    before = toy.files_in(tmp_path)
    toy.run(toy.get_config(overwrite=True, checkpoint_seconds=0), tmp_path)
    assert before.items() < toy.files_in(tmp_path).items()


def test_a_file_that_appears_during_training_is_kept(tmp_path):
    def arrive(_):
        put(tmp_path / "metrics.json", b"mine")
        put(tmp_path / "checkpoints/9/weights.pt", b"mine")

    with pytest.raises(InputError, match="metrics.json, checkpoints/9"):
        toy.run(toy.get_config(), tmp_path, before_step=arrive)
    assert list(toy.files_in(tmp_path).values()).count(b"mine") == 2


def test_what_a_kill_left_behind_is_cleared(steps_of, tmp_path):
    (tmp_path / "checkpoints/.partial-checkpoint/state").mkdir(parents=True)
    (tmp_path / ".partial-1234abcd-model.npz").touch()
    steps_of()
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("workdir", ["runs/first", "."])
def test_a_run_is_not_read_as_data(workdir, tmp_path):
    put(tmp_path / "a.txt", b"my text")
    (tmp_path / "loop").symlink_to(tmp_path)
    toy.run(toy.get_config(tensorboard=True), tmp_path / workdir)
    assert list(documents(tmp_path)) == ["my text"]
