import functools
import runpy
import threading

import pytest

from embedcore.functions import UNCHECKED, describe

PROGRAM = """
import jax
import numpy as np

SCALE, TABLE = 2.0, np.zeros(3)

@jax.jit
def helper(x):
    return x + 1

class Shift:
    def __call__(self, x):
        return x - self.by

shift = Shift()
shift.by = 4

def make(power):
    def energy(x, floor=0.5):
        return max(floor, SCALE * helper(shift(x)) ** power + TABLE.sum())
    return energy

energy = make(3)
"""


@pytest.fixture
def described(tmp_path):
    def described(program):
        (tmp_path / "mine.py").write_text(program)
        return describe(runpy.run_path(str(tmp_path / "mine.py"))["energy"])

    return described


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("2.0", "2.5"), ("zeros", "ones"), ("x + 1", "x + 2"), ("make(3)", "make(4)")],
        *[("0.5", "0.1"), ("max(", "min("), ("by = 4", "by = 5"), ("x - self", "x * self")],
    ],
)
def test_a_change_to_anything_that_a_function_uses_shows(old, new, described):
    assert described(PROGRAM.replace(old, new)) != described(PROGRAM)


def test_comments_and_other_code_do_not_count(described):
    assert described(f"# A note.\nunused = 1\n{PROGRAM}") == described(PROGRAM)
    assert described(PROGRAM).startswith("<function energy, ")


def test_bound_arguments_count_and_an_unreadable_one_is_admitted():
    assert describe(functools.partial(pow, 2)) != describe(functools.partial(pow, 3))
    assert describe(functools.partial(print, threading.Lock())).endswith(UNCHECKED)
