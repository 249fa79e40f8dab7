"""The runs that each release recorded, and the questions that their models answer.

`record.py` takes this survey of a release, and the tests take it of today's code.
"""

import argparse
import contextlib
import importlib
import signal
import sys
from unittest import mock

import numpy as np

import facets
import mixtures
from experiments.runs import devices, training

RELEASES = ("932394f", "b75ce8b", "adbc681")
SHOP = ["--config.data.path=shop.csv", "--config.model.experts=2", "--config.model.total_dim=8"]
PROSE = ["--config.data.path=prose.txt"]
# By the name of each recorded run: its command, and the step at which its copy was stopped.
RUNS = {
    "facets": (["moe", *SHOP, "--config.model.seeds=town: town0w1 town1w1 town2w1"], 9),
    "facets-paper": (["moe", "--config=configs/wiki_paper.py", *SHOP], 35),
    "senses": (["gmkl", *PROSE], 4),
    "senses-paper": (
        ["gmkl", "--config=configs/text8_paper.py", *PROSE, "--config.model.dim=4"],
        4,
    ),
    "facets-taught": (["moe", *SHOP, "--config.model.taught=kind"], 3),
    "senses-phrases": (["gmkl", *PROSE, "--config.data.phrases", "--config.model.split=False"], 2),
    # Its texts have addresses, lists and words of the old Spanish stop list.
    "facets-spanish": (
        [
            *("moe", *SHOP[1:], "--config.data.path=tienda.csv", "--config.model.given=price,kind"),
            *("--config.data.stop_words=spanish", "--config.data.tokenizer=words"),
            *("--config.model.seeds=town: town0w1 town1w1", "--config.model.exclude=town: town2w1"),
        ],
        9,
    ),
}


def run(command, workdir, stop_after=None):
    """Runs a command in this process. With `stop_after`, Ctrl-C comes after that step."""
    trainer, *flags = command
    show = training._Bar.show

    def show_and_stop(bar, progress, seconds):
        show(bar, progress, seconds)
        if progress.done == stop_after:
            signal.raise_signal(signal.SIGINT)

    if trainer == "moe":
        flags.append("--config.gate.vectors=corpus")
    argv = [trainer, *flags, "--config.evaluate=False", f"--workdir={workdir}"]
    with (
        mock.patch.object(sys, "argv", argv),
        mock.patch.object(devices, "start_jax"),
        mock.patch.object(training._Bar, "show", show_and_stop),
        contextlib.suppress(SystemExit) if stop_after else contextlib.nullcontext(),
    ):
        importlib.import_module(f"experiments.{trainer}").main()


def flags(module):
    """Lists the options of an argparse command, including those of each subcommand."""

    def options_of(parser):
        for action in parser._actions:
            yield from action.option_strings
            if isinstance(action, argparse._SubParsersAction):
                for name, subparser in action.choices.items():
                    yield from (f"{name} {flag}" for flag in options_of(subparser))

    options = []

    def note_and_stop(parser, *_):
        options.extend(options_of(parser))
        raise SystemExit

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", note_and_stop),
        contextlib.suppress(SystemExit),
    ):
        importlib.import_module(module).main([])
    return options


def answers(path):
    """Returns a flat list of the names and numbers with which a stored model answers."""
    if "facets" in path.parent.name:
        model = facets.load(path)
        results = [
            model.facet_names,
            [model.most_similar("item 3", facet, 4) for facet in (None, 0, 1)],
            [model.top_words(1, 4), model.best_modelled_words(1, 4)],
            model.search("kind1w3 town2w4", topn=4),
            model.induce(["item 1", "item 4"], 4),
            model.rank_by_word("kind0w2", topn=4),
            model.transform(["kind2w1 town0w5 town0w2"]),
        ]
        if "spanish" in path.parent.name:
            given = {"price": [7.5], "kind": ["kind1"]}
            results += [model.transform(["largo https://tienda.org/a"], given=given)]
    else:
        model = mixtures.load(path)
        metrics = ("avg_cos", "max_cos", "kl_approx", "kl_comp")
        results = [
            [[*model.senses(word).items()] for word in ("rock", "music3")],
            [model.most_similar("rock", sense, 4) for sense in (None, 0, 1)],
            model.most_similar("rock", 0, 4, metric="kl"),
            model.most_ambiguous(3),
            model.disambiguate("rock", "Music1 rock music2 music7"),
            model.disambiguate("music3", ["stone1", "music3", "music2"], position=1),
            [model.similarity("rock", "stone2", metric) for metric in metrics],
            model.entails(["rock", "music1"], ["stone2", "rock"]),
        ]
    return list(_flat(results))


def _flat(tree):
    if isinstance(tree, list | tuple | np.ndarray):
        for branch in tree:
            yield from _flat(branch)
    else:
        yield tree if isinstance(tree, str) else float(tree)
