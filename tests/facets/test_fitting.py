"""What both algorithms share: options, padding, devices, resuming and compiling."""

import dataclasses
import re
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from jax.export import export
from scipy import sparse

import facets
from embedcore.device_arrays import device_mesh
from embedcore.errors import InputError
from facets import fitting
from facets.fast import sparse_matmul

KEY = jax.random.key(0)


def assert_alike(ours, theirs):
    assert ours.facet_names == theirs.facet_names
    np.testing.assert_allclose(ours.gate, theirs.gate, atol=0.01)
    np.testing.assert_allclose(
        *(each.vectors @ each.vectors.T for each in (ours, theirs)), atol=0.01
    )


def test_a_padded_fit_on_all_devices_is_the_exact_step_on_one(planted):
    data = facets.Data.from_texts(planted.texts)
    options = facets.Options(2, 10, {"where": ["place0w1", "place1w1"]}, batch_size=50)
    exact, batch = (
        facets.init(KEY, data, options),
        facets.prepare(data, options, mesh=device_mesh(1)),
    )
    shapes, step = jax.tree.map(np.shape, exact), jax.jit(facets.step, static_argnames="options")
    for padded, progress in facets.train(exact, data, options):
        exact, info = step(jax.device_get(exact), batch, options)
        assert progress.loss == pytest.approx(float(info.loss), abs=1e-3)
        assert jax.tree.map(np.shape, padded) == shapes
    assert_alike(*(facets.finish(state, data, options) for state in (padded, exact)))


def test_resuming_gives_the_same_model_and_like_other_data_compiles_nothing(
    planted, options, model
):
    data, programs = planted.data, fitting.apply._cache_size()
    shorter = dataclasses.replace(options, rounds=2)
    *_, (state, progress) = facets.train(facets.init(KEY, data, shorter), data, shorter)
    assert progress.done == progress.total == options.start_epochs + 2
    *_, (state, _) = facets.train(state, data, options)
    np.testing.assert_array_equal(facets.finish(state, data, options).vectors, model.vectors)
    assert not np.allclose(facets.fit(jax.random.key(1), data, options).vectors, model.vectors)

    vectors = data.words[9:], data.word_vectors[9:]
    fewer = facets.Data.from_texts(planted.texts[:150], word_vectors=vectors, max_words=115)
    assert facets.fit(KEY, fewer, options).vectors.shape == (150, 10)
    assert fitting.apply._cache_size() == programs
    with pytest.raises(InputError, match="made for other data"):
        next(facets.train(state, fewer, options))


def test_large_sizes_grow_by_under_a_quarter_to_four_steps_a_doubling():
    sizes = np.arange(2**15 + 1, 2**16 + 1)
    rounded = np.array([sparse_matmul._rounded_up(size, 100) for size in sizes.tolist()])
    assert (rounded >= sizes).all() and (rounded < 1.25 * sizes).all()
    assert len(set(rounded)) == 4


@pytest.mark.parametrize(
    "options",
    [
        facets.Options(seeds={"first": ["1", "2"]}),
        facets.Options.paper(zero_weight=1.0),
        facets.Options.notebook(),
    ],
    ids=["ours", "paper", "notebook"],
)
def test_the_programs_that_training_runs_lower_for_accelerators(options, monkeypatch):
    """The commands train by `padded_epochs`, whose only compiled function is `apply`."""
    modules, apply, shape = {}, fitting.apply, sparse_matmul.block_shape("tpu")

    def lower_instead(part, state, batch, options):
        if part not in modules:
            exported = export(apply, platforms=["tpu", "cuda"])(part, state, batch, options)
            modules[part] = exported.mlir_module()
        return state, 0.0

    monkeypatch.setattr(fitting, "apply", lower_instead)
    monkeypatch.setattr(sparse_matmul, "block_shape", lambda _: shape)
    counts = sparse.random_array((1201, 1009), density=0.01, rng=np.random.default_rng(0))
    data = facets.Data.from_counts(counts)
    *_, (state, _) = fitting.padded_epochs(facets.init(KEY, data, options), data, options)

    assert set(modules) == {
        part for parts in fitting.algorithm_of(options).PHASES for part in parts
    }
    entities, words = state.start.entity_vectors.shape[-2], state.gate.shape[1]
    for module in modules.values():
        assert "f64" not in module and re.search(r"jax\.buffer_donor|tf\.aliasing_output", module)
        assert all("HIGHEST" in each for each in re.findall(r"stablehlo\.dot_general.*", module))
        assert not re.search(f"{entities}x{words}|{words}x{entities}", module)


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
        (facets.Options, {"seeds": {"a": "x"}, "exclude": {"a": "X"}}, "both has and excludes"),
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
