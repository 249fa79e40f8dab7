"""No match is claimed unchecked, and unfinished work never replaces finished work."""

import functools
import os
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import configs.text8
import facets
import mixtures
from experiments import explore, gmkl
from experiments.runs import cli
from tests.release import survey


def senses_config():
    config = configs.text8.get_config()
    config.data.path = "prose.txt"
    config.evaluate = False
    config.model.dim = 4
    config.train.epochs = 1
    return config


def test_another_optimiser_is_another_run(prose, capsys):
    def run(rate):
        config = senses_config()
        if rate:
            config.train.optimizer = optax.adam(rate)
        gmkl.run(config, "run")

    prose()
    run(1e-3)
    run(1e-3)
    assert "already holds" in capsys.readouterr().out
    for rate in (0.5, None):
        with pytest.raises(mixtures.InputError, match="another run: train.optimizer was"):
            run(rate)


def test_a_function_that_cannot_be_read_is_never_taken_for_the_same(prose):
    lock, config = threading.Lock(), senses_config()
    config.train.loss = lambda true, false: lock and false.mean() - true
    prose()
    gmkl.run(config, "run")
    with pytest.raises(mixtures.InputError, match="train.loss can't be compared"):
        gmkl.run(config, "run")


def test_jit_tells_the_energys_parameters_apart():
    def scaled(params, word, context):
        return -params["scale"] * mixtures.kl_approx(word, context)

    corpus, key = mixtures.Corpus.from_texts(["red wine and blue cheese"] * 9), jax.random.key(0)
    first, second, again = (
        mixtures.Options(dim=2, subsample=0.0, energy=scaled, energy_params={"scale": scale})
        for scale in (np.ones(()), np.full((), 50.0), np.ones(()))
    )
    assert first == again and hash(first) == hash(again)
    state = mixtures.init(key, corpus, first)
    inputs = (state.params, state.contexts, next(mixtures.batches(key, corpus, first)))
    loss = jax.jit(mixtures.batch_loss, static_argnums=3)
    assert loss(*inputs, first) != loss(*inputs, second)
    # This is a new function, so JAX has nothing compiled for it that could be stale.
    expected = jax.jit(functools.partial(mixtures.batch_loss, options=second))(*inputs)
    np.testing.assert_allclose(loss(*inputs, second), expected, 1e-4)


@pytest.mark.parametrize(
    ("abandoned", "step"),
    [(["seed=3", "overwrite"], 2), (["overwrite"], 2), (["train.rounds=9"], 6)],
)
def test_an_abandoned_run_never_replaces_a_finished_one(
    abandoned, step, train_facets, shop, capsys
):
    finished = train_facets.cached(shop, "evaluate=False")
    survey.run(["moe", *train_facets.config_flags(shop, *abandoned)], "run", stop_after=step)
    assert f"saved at step {step} " in capsys.readouterr().err
    train_facets(shop, "evaluate=False")
    assert "already holds this run" in capsys.readouterr().out
    Path("run/model.npz").write_bytes(b"PK")
    np.testing.assert_array_equal(train_facets(shop, "evaluate=False").vectors, finished.vectors)


def test_a_damaged_model_is_not_rebuilt_without_its_edits(train_facets, shop):
    train_facets.cached(shop)
    explore.main(["run", "remove", "red hat"])
    train_facets(shop)
    explore.main(["run", "rename", "0=mine"])
    for damage in (lambda model: model.write_bytes(model.read_bytes()[:-50]), Path.unlink):
        damage(Path("run/model.npz"))
        with pytest.raises(SystemExit, match="damaged or gone.*1 removed; .* renamed 'mine'"):
            train_facets(shop)
    assert "red hat" in train_facets(shop, "overwrite").entities


def test_another_model_in_the_workdir_is_not_taken_for_the_runs(
    train_facets, shop, catalogue_model
):
    train_facets.cached(shop)
    catalogue_model.save("run/model.npz")
    with pytest.raises(SystemExit, match="was not trained by the run"):
        train_facets(shop)


def test_replacing_keeps_what_is_left_out_and_refuses_to_wipe(catalogue):
    prices = {name: row for row, name in enumerate(catalogue.names)}
    model, names = catalogue.fit(given={"price": prices}), ["red hat", "blue hat"]
    changed = model.add(["green hat"] * 2, names, replace=True, given={"price": {"red hat": 0}})
    np.testing.assert_array_equal(changed.facet("price")[[2, 5]], model.facet("price")[[0, 5]])
    for text in ("", "unheard of"):
        with pytest.raises(facets.InputError, match="'blue hat' has no word that the model knows"):
            model.add(["green hat", text], names, replace=True)


def test_a_renamed_facet_remembers_its_column(train_facets, shop, catalogue):
    table = pd.read_csv("shop.csv").assign(price=range(12), colour=["warm"] * 3 + ["cool"] * 9)
    table.to_csv("shop.csv", index=False)
    first = train_facets(shop, "model.given=price", "model.taught=colour", workdir="a")
    explore.main(["a", "rename", "price=cost", "colour=hue"])
    Path("more.csv").write_text("name,text,price\nnew,A red shirt for you,0\n")
    explore.main(["a", "add", "more.csv"])
    renamed = explore.load_model("a")
    np.testing.assert_allclose(renamed.vectors[-1], first.vectors[0], atol=1e-3)
    later = train_facets(shop, "start=a", "model.taught=colour")
    assert later.facet_names == renamed.facet_names
    np.testing.assert_array_equal(later.facet("cost"), first.facet("price"))
    for name in ("price", "cost"):
        fitted = catalogue.fit(start=later, given={name: {"red shirt": 0}})
        np.testing.assert_array_equal(fitted.facet("cost")[0], first.facet("price")[0])


def test_a_number_is_never_used_again(train_facets, shop):
    train_facets(shop, "data.name_column=")
    Path("more.txt").write_text("a red hat\n")
    for gone, new in [("12", "13"), ("13", "14")]:
        explore.main(["run", "remove", gone])
        explore.main(["run", "add", "more.txt"])
        assert explore.load_model("run").entities[-2:] == ("11", new)


def test_an_entity_with_no_text_is_in_no_ranking(train_facets, inputs):
    Path("a.csv").write_text((inputs / "empty-text.csv").read_text().strip() + "\nE,,10\n")
    model = train_facets("data.path=a.csv", "model.given=price")
    model = model.add([""], ["F"], given={"price": {"F": 10}})
    empty = {name for name in model.entities if name not in "ABCD"}
    assert {"E", "F"} <= empty and not model.index_vectors()[4:].any()
    for facet in (None, "price"):
        assert {name for name, _ in model.most_similar("A", facet)} == set("BCD")
        assert empty.isdisjoint(model.neighbours(facet).columns()["neighbour"])


def test_a_model_that_was_loaded_before_jax_is_a_pytree(catalogue):
    catalogue.fit(given={"price": {"red hat": "1 kg"}}).save("model.npz")
    program = """if True:
        import sys, facets
        model = facets.load("model.npz")
        assert "jax" not in sys.modules
        import jax
        print(jax.jit(lambda model: model.vectors)(model).shape)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "(12, 12)\n"


def test_a_query_keeps_to_the_cpu_unless_told(train_senses, long_prose):
    train_senses.cached(long_prose)
    program = """if True:
        from experiments import explore
        explore.main()
        import jax
        print(jax.config.jax_platforms)
    """
    unset = {key: value for key, value in os.environ.items() if key != "JAX_PLATFORMS"}
    for environment, platforms in [(unset, "cpu"), (unset | {"JAX_PLATFORMS": ""}, "")]:
        command = [sys.executable, "-c", program, "run", "senses", "bank"]
        printed = subprocess.check_output(command, env=environment, text=True)
        assert printed.splitlines()[-1] == platforms


def test_only_configs_are_offered_for_a_missing_one():
    with pytest.raises(facets.InputError, match="wiki.py") as caught:
        cli.load_config("configs/absent.py")
    offered = str(caught.value).split("has: ")[1].rstrip(".").split(", ")
    assert all(cli.load_config(f"configs/{name}").data for name in offered)
