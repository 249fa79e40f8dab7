"""A TMPDIR that can't be used ends a command with one line that names it."""

import errno
import os
import subprocess
import sys

import pytest

from experiments.runs.console import short_errors

# A limit on the size of files stands in for a full disk, and binds root too.
LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))\n"
SAVE = """
import pathlib, numpy
from experiments.runs import checkpoints, failures
state = {name: numpy.random.default_rng(0).random(250_000) for name in "abc"}
with failures.short_errors():
    checkpoints.save(pathlib.Path("checkpoints"), state, {})
"""


def errors_of(program, folder, tmp_path):
    result = subprocess.run(
        [sys.executable, "-B", "-c", program],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(folder)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr.splitlines()


@pytest.mark.parametrize("command", ["moe", "gmkl"])
@pytest.mark.parametrize("fault", ["full", "missing"])
def test_a_command_stops_before_any_work(command, fault, tmp_path):
    program = f"from experiments import {command}; {command}.main()"
    if fault == "full":
        lines = errors_of(LIMIT.format(0) + program, tmp_path, tmp_path)
        reason = f"({tmp_path}): File too large"
    else:
        lines = errors_of(program, tmp_path / "gone", tmp_path)
        reason = f"({tmp_path / 'gone'}): No such file or directory"
    assert lines == [
        f"Error: Could not write 1 MB in TMPDIR {reason}. "
        "Set TMPDIR to a folder that has room, and run the same command again."
    ]
    assert not any(tmp_path.iterdir())


def test_a_checkpoint_that_does_not_fit_is_not_begun(tmp_path):
    (line,) = errors_of(LIMIT.format(1_500_000) + SAVE, tmp_path, tmp_path)
    assert line.startswith(f"Error: Could not write 8 MB in TMPDIR ({tmp_path})")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "is_named"), [(None, True), ("temporary/corpus.txt", True), ("run/model.npz", False)]
)
def test_a_later_write_names_tmpdir_if_it_may_be_there(file, is_named, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    with pytest.raises(SystemExit, match="No space left") as caught, short_errors():
        raise OSError(errno.ENOSPC, "No space left", file and str(tmp_path / file))
    assert ("TMPDIR" in caught.value.code) == is_named


def test_a_sheet_that_does_not_fit_leaves_no_traceback(tmp_path):
    export = """
import pathlib
from experiments.runs import failures
from experiments.views import sheets
with failures.short_errors():
    sheets._write_workbook({"name": ["a" * 100] * 20_000}, pathlib.Path("out.xlsx"))
"""
    (line,) = errors_of(LIMIT.format(1_500_000) + export, tmp_path, tmp_path)
    assert "Set TMPDIR" in line
