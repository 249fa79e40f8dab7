"""A long stage says what it is, and a short one says nothing."""

import io
import sys
import threading

import pytest

from experiments.runs import console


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
    monkeypatch.setattr(console, "_PATIENCE", 0)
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
    monkeypatch.setattr(console, "_PATIENCE", 0)
    with console.waiting("Scoring") as at_stage:
        at_stage("LSA", 0.5)
        assert screen.shows_the_share.wait(60)
        print("MDS is left out.")
    assert " \rMDS is left out." in screen.getvalue() and sys.stdout is screen


def test_a_short_wait_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(console, "_PATIENCE", 600)
    with console.waiting("Scoring") as at_stage:
        at_stage("LSA", 0.5)
    assert capsys.readouterr().err == ""
