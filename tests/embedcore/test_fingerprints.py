import functools
import logging
import runpy
import sys
import threading
import types

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from embedcore.fingerprints import UNCHECKED_SUFFIX, describe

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
    """A function that runs a program as a user's file, and describes its `energy`."""

    def described(program):
        (tmp_path / "mine.py").write_text(program)
        return describe(runpy.run_path(str(tmp_path / "mine.py"))["energy"])

    return described


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2.5"),
        ("zeros", "ones"),
        ("x + 1", "x + 2"),
        ("make(3)", "make(4)"),
        ("0.5", "0.1"),
        ("max(", "min("),
        ("by = 4", "by = 5"),
        ("x - self", "x * self"),
    ],
)
def test_a_change_to_anything_that_a_function_uses_shows(old, new, described):
    assert described(PROGRAM.replace(old, new)) != described(PROGRAM)


def test_comments_and_other_code_do_not_count(described):
    assert described(f"# A note.\nunused = 1\n{PROGRAM}") == described(PROGRAM)
    assert described(PROGRAM).startswith("<function energy, ")


def test_bound_arguments_count_and_an_unreadable_one_is_admitted():
    assert describe(functools.partial(pow, 2)) != describe(functools.partial(pow, 3))
    assert describe(functools.partial(print, threading.Lock())).endswith(UNCHECKED_SUFFIX)


class Scaled:
    power = 2

    def __init__(self, scale):
        self._scale = scale

    def __call__(self, x):
        return self._scale * x**self.power


class Slotted:
    __slots__ = ("scale",)

    def __init__(self, scale):
        self.scale = scale

    def __call__(self, x):
        return self.scale * x


class Gate(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.width)(nn.relu(x))


def using(value):
    return lambda x: (value, x)


@pytest.mark.parametrize(
    "make",
    [
        optax.adam,
        lambda x: optax.adam(0.1, b1=x / 10),
        lambda x: optax.chain(optax.clip(x), optax.sgd(0.1)),
        lambda x: optax.adam(optax.cosine_decay_schedule(0.1, x)),
        lambda x: optax.inject_hyperparams(optax.adam)(learning_rate=x),
        lambda x: optax.MultiSteps(optax.adam(0.1), x),
        Scaled,
        Slotted,
        Gate,
        lambda x: type("Scaled", (Scaled,), {"power": x, "other": lambda self: 0})(1),
        lambda x: jax.vmap(pow, in_axes=(0, x)),
        lambda x: jax.jit(using(x)),
        lambda x: using(jax.random.key(x)),
        lambda x: using([jax.nn.relu, jax.numpy.tanh][x - 1]),
        lambda x: using(logging.getLogger(f"log{x}")),
        lambda x: using(types.SimpleNamespace(_hidden=np.array([x, None]))),
    ],
)
def test_values_within_libraries_and_objects_count(make):
    assert describe(make(1)) == describe(make(1)) != describe(make(2))
    assert not describe(make(1)).endswith(UNCHECKED_SUFFIX)


@pytest.mark.parametrize(
    "folder, is_library",
    [(".local/lib/python3/site-packages", True), ("lib/dist-packages", True), ("mine", False)],
)
def test_upgrading_a_library_is_no_edit_wherever_it_is_installed(
    tmp_path, monkeypatch, folder, is_library
):
    def described_with(version):
        library = types.ModuleType("library")
        library.__file__ = str(tmp_path / folder / "library.py")
        exec(compile(f"def f(x): return x + {version}", library.__file__, "exec"), vars(library))
        monkeypatch.setitem(sys.modules, "library", library)
        return describe(lambda x, helper=library.f: helper(x))

    assert (described_with(1) == described_with(2)) == is_library
