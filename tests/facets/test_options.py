"""The settings of both algorithms, and how bad ones are refused."""

import dataclasses
import re
from pathlib import Path

import optax
import pytest

import facets
from embedcore.errors import InputError


@pytest.mark.parametrize(
    ("make", "changes", "message"),
    [
        (facets.Options, {"experts": 0}, "experts must be"),
        (facets.Options, {"rounds": 1.5}, "whole"),
        (facets.Options, {"word_cost": float("nan")}, "word_cost"),
        (facets.Options, {"gate": "mlp"}, "must be a function"),
        (facets.Options, {"seeds": {"a": "x", "b": "X"}}, "only one facet"),
        (facets.Options, {"seeds": {"2": "x"}}, "index"),
        (facets.Options, {"seeds": {"a": []}}, "no seed words"),
        (
            facets.Options,
            {"seeds": {"a": "x"}, "exclude": {"a": "X"}},
            "both its seeds and its excluded words",
        ),
        (facets.Options, {"gate": len, "gate_hidden": 1}, "no effect"),
        (facets.Options.paper, {"solver": "sgd"}, "adagrad, als"),
        (facets.Options.paper, {"solver": "als"}, "zero_weight must be 1"),
        (facets.Options.paper, {"optimizer": "adam"}, "one of optax's"),
        (facets.Options.paper, {"optimizer": optax.sgd(1), "learning_rate": 1}, "no effect"),
        (facets.Options.paper, {"negatives": 2}, "no effect"),
        (facets.Options.paper, {"independent_starts": True}, "no effect"),
        (facets.Options.notebook, {"negatives": 2}, "no effect"),
    ],
)
def test_options_that_are_bad_or_would_be_ignored_are_refused(make, changes, message):
    with pytest.raises(InputError, match=message):
        make(**changes)


def test_every_option_is_read_somewhere():
    files = [path for path in Path(facets.__file__).parent.rglob("*.py") if path.stem != "options"]
    read = set(re.findall(r"options\.(\w+)", "".join(each.read_text("utf-8") for each in files)))
    assert {*vars(facets.Options()), *vars(facets.Options.paper())} - read == {"rounds"}


def test_the_sizes_need_no_arithmetic():
    assert facets.Options(experts=3).total_dim == 102
    options = facets.Options(seeds={letter: [letter] for letter in "abcdef"})
    assert (options.experts, options.total_dim) == (6, 150)
    assert dataclasses.replace(options) == options


def test_a_whole_float_counts_as_an_int():
    for options in (facets.Options(2.0, rounds=2.0), facets.Options.paper(experts=2.0, rounds=2.0)):
        assert len(range(options.epochs)) and type(options.experts) is int
