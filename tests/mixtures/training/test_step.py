"""One step, and the loop over a corpus."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import mixtures
from embedcore.device_arrays import scatter_add_sorted, to_host
from embedcore.sparse_adagrad import sum_by_id, take_rows
from mixtures import (
    PAPER,
    InputError,
    Options,
)
from mixtures.training import step
from mixtures.training.batches import ACCELERATOR_BATCH, Sampler
from tests import stalls
from tests.mixtures.compiling import compile_quickly, compiled

KEY = jax.random.key(0)
# Components that train from the start, in 5 runs a batch on 4 devices.
SMALL = Options(
    components=2, split=False, dim=8, window=4, subsample=0.0, epochs=4, batch_words=160
)
SMALL_PAPER = Options.paper(dim=8, window=1, subsample=0.0, batch_words=128)


def last_state(state, corpus, options):
    return [to_host(state) for state, _ in mixtures.train(state, corpus, options)][-1]


def nearest_topics(state, corpus, word):
    model = mixtures.Model(corpus.words, corpus.counts, state.params)
    return {other.rstrip("0123456789") for other, *_ in model.most_similar(word, topn=5)} - {"rock"}


@pytest.fixture(scope="module")
def epoch_states(topics):
    training = mixtures.train(mixtures.init(KEY, topics, SMALL), topics, SMALL)
    return [to_host(state) for state, _ in training]


def test_our_recipe_learns_topics(topics, epoch_states):
    for topic in ("food", "sport", "music", "stone"):
        assert nearest_topics(epoch_states[-1], topics, f"{topic}0") == {topic}


@pytest.mark.usefixtures("train_on_one_device")
def test_the_paper_s_method_learns_topics_within_its_variance_bounds(topics):
    options = dataclasses.replace(SMALL_PAPER, min_variance=0.049, max_variance=0.051)
    state = last_state(mixtures.init(KEY, topics, options), topics, options)
    assert nearest_topics(state, topics, "food0") == {"food"}
    variances = np.exp(state.params.log_variances)
    assert (variances.min(), variances.max()) == pytest.approx((0.049, 0.051), rel=2e-3)


def test_resuming_changes_nothing_and_compiles_nothing(topics, epoch_states):
    programs = step._train_kernel_chunk._cache_size()
    np.testing.assert_equal(last_state(epoch_states[1], topics, SMALL), epoch_states[-1])
    assert step._train_kernel_chunk._cache_size() == programs


def test_several_devices_agree_with_a_plain_loop_of_steps_on_one(topics):
    start = mixtures.init(KEY, topics, SMALL)
    sharded, _ = next(mixtures.train(start, topics, SMALL))
    assert len(sharded.params.means.devices()) == 4

    chunk = Sampler(np.asarray(start.key), topics, SMALL).chunk(0)
    state, first = start, jax.tree.map(lambda field: field[0], chunk)
    lowered = jax.jit(mixtures.step, static_argnums=2).lower(start, first, SMALL, rate_scale=1.0)
    take_step = compile_quickly(lowered)
    for number, batch in enumerate(map(mixtures.Batch._make, zip(*chunk, strict=True))):
        scale = 1 - number / len(chunk.tokens) / SMALL.epochs
        state, _ = take_step(state, batch, rate_scale=scale)
    for one, several in zip(state.params, sharded.params, strict=True):
        np.testing.assert_allclose(one, several, atol=2e-3)


def test_an_optimizer_steps_on_the_gradient_of_the_batch_loss(topics, small):
    options = dataclasses.replace(small, optimizer=optax.sgd(0.5))
    state, batch = mixtures.init(KEY, topics, options), next(mixtures.batches(KEY, topics, options))

    def both(state):
        differentiated = jax.value_and_grad(mixtures.batch_loss, (0, 1))
        return differentiated(*state[:2], batch, options), mixtures.step(state, batch, options)[0]

    (loss, gradients), stepped = compile_quickly(jax.jit(both).lower(state))(state)
    assert loss == pytest.approx(np.log(1 + small.negatives), abs=0.02)
    for before, gradient, after in zip(state[:2], gradients, stepped[:2], strict=True):
        assert np.abs(gradient.means).max() > 1e-3
        np.testing.assert_allclose(after.means, before.means - 0.5 * gradient.means, atol=1e-6)


def weighted_distance(params, word, context):
    return params["scale"]["of"] @ (word.means.mean(0) - context.means.mean(0)) ** 2


def logistic(true, false):
    return jax.nn.softplus(-true - 3) + jax.nn.softplus(false + 3).mean()


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.02)], ids=["adagrad", "optax"])
def test_functions_and_their_parameters_train_and_are_saved(topics, small, tmp_path, optimizer):
    first = np.full(small.dim, -10, np.float32)
    options = dataclasses.replace(
        small,
        split=False,
        components=1,
        breadth=False,
        word_forms=0.0,
        energy=weighted_distance,
        energy_params={"scale": {"of": first}},
        loss=logistic,
        optimizer=optimizer,
    )
    trained = mixtures.fit(KEY, topics, options)
    trained.save(tmp_path / "model.npz")
    model = mixtures.load(tmp_path / "model.npz")

    assert all(word.startswith("food") for word, *_ in model.most_similar("food0", topn=5))
    assert "weighted_distance" in model.settings["energy"]
    np.testing.assert_equal(model.energy_params, trained.energy_params)
    assert np.abs(model.energy_params["scale"]["of"] - first).min() > 0.01


def arguments_of_train(corpus, options, words, monkeypatch):
    """Those that `train` gives its jitted loop, for a vocabulary too large to allocate."""

    def interrupt(*arguments):
        raise InterruptedError(arguments)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError) as caught:
        patch.setattr(step, "_train_kernel_chunk", interrupt)
        next(mixtures.train(mixtures.init(KEY, corpus, options), corpus, options))

    def grown(leaf):
        shape = (words, *leaf.shape[1:]) if leaf.ndim > 1 else leaf.shape
        return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=leaf.sharding)

    state, *rest = caught.value.args[0]
    return jax.tree.map(grown, state), *rest


@pytest.mark.parametrize(
    "options", [Options(), Options(covariance="diagonal"), PAPER], ids=["ours", "diagonal", "paper"]
)
def test_lowering_for_accelerators(topics, options, monkeypatch):
    options = dataclasses.replace(options, batch_words=ACCELERATOR_BATCH)
    traced = step._train_kernel_chunk.trace(
        *arguments_of_train(topics, options, 999_983, monkeypatch)
    )
    for platform in ("tpu", "cuda"):
        module = traced.lower(lowering_platforms=(platform,)).as_text()

        assert "f64" not in module
        assert not stalls.scatter_adds_of_repeated_ids(module)
        assert not stalls.loops_of_unknown_length(module)
        products = re.findall(r"stablehlo\.dot_general.*", module)
        assert products and all("HIGHEST" in product for product in products)
        exchanges = re.findall(r"stablehlo\.all_gather.*", module)
        assert exchanges and not any("999983" in exchange for exchange in exchanges)
        assert not re.search(r"stablehlo\.reshape.*999983", module)
        # The loops over steps and over a window's shifts. The plain equations have only the first.
        loops = {"spherical": 1, "diagonal": 2 + (options.loss == "max_margin")}
        assert module.count("stablehlo.while") == loops[options.covariance]


@pytest.mark.parametrize(
    "options",
    [Options(dim=8, window=1), SMALL_PAPER],
    ids=["ours", "paper"],
)
def test_a_step_copies_no_table(topics, options, monkeypatch):
    lowered = step._train_kernel_chunk.lower(
        *arguments_of_train(topics, options, 4_000_000, monkeypatch)
    )
    memory = compile_quickly(lowered).memory_analysis()
    assert memory.temp_size_in_bytes < 4_000_000  # Under a byte a word.
    assert memory.alias_size_in_bytes > 0.99 * memory.output_size_in_bytes


def test_the_accelerators_forms_of_the_row_updates_agree(as_on_an_accelerator):
    rng = np.random.default_rng(0)
    # One id fills several groups of rows, and the highest is beyond the table.
    ids = np.sort(np.int32([*rng.integers(0, 41, 300), *[7] * 400]))
    values, expected = rng.normal(size=(700, 2, 3)).astype(np.float32), np.zeros((41, 2, 3))
    np.add.at(expected, ids, values)

    def ours(values):
        summed = sum_by_id(jnp.array(ids[::-1]), values[::-1], 41)[1]
        return scatter_add_sorted(jnp.ones((40, 2, 3)), ids, values), summed, take_rows(values, ids)

    added, summed, rows = compiled(ours, values)(values)
    np.testing.assert_allclose(added, 1 + expected[:40], atol=1e-4)
    np.testing.assert_allclose(summed[: len(set(ids))], expected[np.unique(ids)], atol=1e-4)
    np.testing.assert_array_equal(rows, values[ids])


def test_a_loss_that_is_not_finite_stops_training(topics):
    state = to_host(mixtures.init(KEY, topics, SMALL))
    state.params.means[0] = np.nan
    with pytest.raises(InputError, match="Lower learning_rate"):
        last_state(state, topics, SMALL)


@pytest.mark.parametrize(
    ("texts", "message"), [(["a"] * 5, "one word"), (["a", "b"] * 5, "one word a line")]
)
def test_text_without_contexts_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        mixtures.fit(KEY, texts)


@pytest.mark.usefixtures("train_on_one_device")
def test_the_log_follows_the_components_within_an_epoch_and_a_stalled_fit_says_so(topics):
    options = Options.paper(dim=8, window=1, subsample=0.0, epochs=1, initial_accumulator=1e12)
    key = jax.random.key(0)
    ((state, progress),) = mixtures.train(mixtures.init(key, topics, options), topics, options)
    distances = np.linalg.norm(np.diff(state.params.means, axis=1)[:, 0], axis=-1)
    expected = np.average(distances, weights=topics.counts)
    assert progress.log["distance between components"] == pytest.approx([expected] * 8, rel=0.2)
    assert np.mean(progress.log["loss"]) == pytest.approx(progress.loss, rel=0.05)
    with pytest.warns(UserWarning, match="barely changed during training"):
        model = mixtures.fit(key, topics, options)
    assert model.converged is False
    np.testing.assert_equal(model.params, to_host(state.params))
