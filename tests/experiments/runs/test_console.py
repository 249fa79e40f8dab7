import errno
import io
import os
import subprocess
import sys
import threading
import types

import jax
import pytest

from embedcore.errors import InputError
from experiments.runs import console
from experiments.runs.console import short_errors
from experiments.runs.training import Interrupted

# Failures


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (InputError("Mend it."), "Error: Mend it."),
        (OSError(errno.ENOSPC, "No space left", "a.npz"), "Error: a.npz: No space left."),
        (MemoryError(), "Error: out of memory"),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 9 TB"), "Error: out of memory"),
        (KeyboardInterrupt(), "130"),
        (Interrupted("Saved.", 15), "143"),
    ],
)
def test_failures_become_a_message_and_a_status(error, code):
    with pytest.raises(SystemExit) as caught, short_errors():
        raise error
    assert str(caught.value.code).startswith(code)


def test_output_to_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "experiments.explore", "--help"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


# A TMPDIR that can't be used ends a command with one line that names it.

# A limit on the size of files stands in for a full disk, and binds root too.
LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))\n"
SAVE = """
import pathlib, numpy
from experiments.runs import checkpoints, console
state = {name: numpy.random.default_rng(0).random(250_000) for name in "abc"}
with console.short_errors():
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


@pytest.mark.parametrize(("command", "fault"), [("moe", "full"), ("gmkl", "missing")])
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
from experiments.explore import exports
from experiments.runs import console
with console.short_errors():
    exports._write_workbook({"name": ["a" * 100] * 20_000}, pathlib.Path("out.xlsx"))
"""
    (line,) = errors_of(LIMIT.format(1_500_000) + export, tmp_path, tmp_path)
    assert "Set TMPDIR" in line


# A long wait says what it is, and a short one says nothing.


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.shows_the_share = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def flush(self):
        if "%" in self.getvalue():
            self.shows_the_share.set()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_wait_shows_its_stage_and_a_terminal_is_left_clean(monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(console, "_SECONDS_BEFORE_SHOWING", 0)
    monkeypatch.setattr(console, "SECONDS_BETWEEN_LOG_LINES", 0.01)
    with pytest.raises(KeyboardInterrupt), console.waiting("Scoring") as at_stage:
        at_stage("LSA", 0.5)
        assert screen.shows_the_share.wait(60)
        raise KeyboardInterrupt
    assert "Scoring: LSA, 50%... 00:" in screen.getvalue()
    assert screen.getvalue().endswith(" \r" if is_terminal else "\n")


def test_what_is_printed_during_a_wait_starts_on_a_clean_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal=True))
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setattr(console, "_SECONDS_BEFORE_SHOWING", 0)
    with console.waiting("Scoring") as at_stage:
        at_stage("LSA", 0.5)
        assert screen.shows_the_share.wait(60)
        print("MDS is left out.")
    assert " \rMDS is left out." in screen.getvalue() and sys.stdout is screen


def test_a_long_stage_shows_a_bar_and_the_time_left(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal=True))
    monkeypatch.setattr(console, "_SECONDS_BEFORE_SHOWING", 0)
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(console, "time", clock)
    with console.waiting("Finishing") as at_stage:
        at_stage("reading", 0.4)  # A resumed stage begins part of the way through.
        clock.now = 60
        at_stage("reading", 0.5)
        assert screen.shows_the_share.wait(60)
    assert "reading: 50% |#####     | 05:00 left" in screen.getvalue()


def test_a_short_wait_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(console, "_SECONDS_BEFORE_SHOWING", 600)
    with console.waiting("Scoring") as at_stage:
        at_stage("LSA", 0.5)
    assert capsys.readouterr().err == ""
