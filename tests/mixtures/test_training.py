import dataclasses
import re

import jax
import numpy as np
import pytest
from jax.export import export

import mixtures
from embedcore.mesh import REPLICATED, device_mesh, place, to_host
from mixtures import PAPER, InputError, Options
from mixtures.training import loop
from mixtures.training.sampling import Sampler

KEY = jax.random.key(0)
# Components that train from the start, in 5 runs a batch on 4 devices.
SMALL = Options(
    components=2, split=False, dim=8, window=4, subsample=0.0, epochs=6, batch_words=160
)
SMALL_PAPER = dataclasses.replace(PAPER, dim=8, window=4, subsample=0.0, batch_words=128)


def last_state(state, corpus, options):
    return [to_host(state) for state, _ in mixtures.train(state, corpus, options)][-1]


@pytest.fixture(scope="module")
def model(topics):
    return mixtures.fit(KEY, topics, SMALL)


def topic_of(word):
    return word.rstrip("0123456789")


def test_a_word_of_two_topics_gets_a_sense_for_each(model):
    by_sense = [{topic_of(w) for w, *_ in model.most_similar("rock", s, 5)} for s in range(2)]
    assert sorted(by_sense, key=sorted) == [{"music"}, {"stone"}]
    assert len(model.senses("rock")) == 2
    stone = by_sense.index({"stone"})
    assert model.disambiguate("rock", "Stone1 stone2, ROCK stone3 unheardof")[stone] > 0.8
    assert model.disambiguate("rock", "music1 music2 rock music3")[stone] < 0.2
    tokens = ["stone1", "rock", "stone2", "unheardof"]
    probability = model.disambiguate("rock", tokens)[stone]
    assert model.tag(tokens)[1::2] == [
        ("rock", stone, pytest.approx(probability)),
        ("unheardof", None, 0),
    ]


def test_the_defaults_learn_from_a_small_corpus(topics):
    model = mixtures.fit(KEY, topics)
    for word in ("food0", "sport1", "music2", "stone3"):
        assert {topic_of(w) for w, *_ in model.most_similar(word, topn=5)} - {"rock"} == {
            topic_of(word)
        }
    assert [word for word in model.words if len(model.senses(word)) > 1] == ["rock"]


def test_the_paper_s_method_learns_topics_within_its_variance_bounds(topics):
    options = dataclasses.replace(SMALL_PAPER, min_variance=0.049, max_variance=0.051)
    model = mixtures.fit(KEY, topics, options)
    assert {topic_of(word) for word, *_ in model.most_similar("food0", topn=5)} == {"food"}
    variances = np.exp(model.params.log_variances)
    assert (variances.min(), variances.max()) == pytest.approx((0.049, 0.051), rel=2e-3)


def test_resuming_changes_nothing_and_compiles_nothing(topics, model):
    compiled = loop.train_chunk._cache_size()
    states = [
        to_host(s) for s, _ in mixtures.train(mixtures.init(KEY, topics, SMALL), topics, SMALL)
    ]
    resumed = mixtures.finish(last_state(states[1], topics, SMALL), topics, SMALL)
    np.testing.assert_equal(resumed.params, model.params)
    assert loop.train_chunk._cache_size() == compiled


def test_several_devices_agree_with_a_plain_loop_of_steps_on_one(topics):
    start = mixtures.init(KEY, topics, SMALL)
    sharded, _ = next(mixtures.train(start, topics, SMALL))
    assert len(sharded.params.means.devices()) == 4

    chunk = Sampler(np.asarray(start.key), topics, SMALL).chunk(0)
    step, state = jax.jit(mixtures.step, static_argnames="options"), start
    for number, batch in enumerate(map(mixtures.Batch._make, zip(*chunk, strict=True))):
        scale = 1 - number / len(chunk.tokens) / SMALL.epochs
        state, _ = step(state, batch, SMALL, rate_scale=scale)
    for one, several in zip(state.params, sharded.params, strict=True):
        np.testing.assert_allclose(one, several, atol=2e-3)


def abstract_arguments(corpus, options, words):
    """Those of `train_chunk`, for a vocabulary too large to be worth allocating."""
    mesh, state = device_mesh(), mixtures.init(KEY, corpus, options)

    def grown(leaf):
        shape = (words, *leaf.shape[1:]) if leaf.ndim > 1 else leaf.shape
        return jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=leaf.sharding)

    chunk = Sampler(np.asarray(state.key), corpus, options).chunk(0)
    return jax.tree.map(grown, place(state, mesh, REPLICATED)), chunk, 10, options, mesh


each_recipe = pytest.mark.parametrize(
    "options", [dataclasses.replace(SMALL, batch_words=128), SMALL_PAPER], ids=["ours", "paper"]
)


@each_recipe
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_lowering_for_accelerators(topics, options, platform):
    lower = export(loop.train_chunk, platforms=[platform])
    module = lower(*abstract_arguments(topics, options, 999_983)).mlir_module()

    assert "f64" not in module
    products = re.findall(r"stablehlo\.dot_general.*", module)
    assert products and all("HIGHEST" in product for product in products)
    exchanges = re.findall(r"stablehlo\.all_gather.*", module)
    assert exchanges and not any("999983" in exchange for exchange in exchanges)


@each_recipe
def test_a_step_copies_no_table(topics, options):
    lowered = loop.train_chunk.lower(*abstract_arguments(topics, options, 4_000_000))
    memory = lowered.compile({"xla_backend_optimization_level": 0}).memory_analysis()
    assert memory.temp_size_in_bytes < 4_000_000  # Under a byte a word.
    assert memory.alias_size_in_bytes > 0.99 * memory.output_size_in_bytes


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


@pytest.mark.parametrize(
    "setting",
    [
        *(
            {"components": 0},
            {"dim": 2.5},
            {"covariance": "full"},
            {"energy": "w2g", "split": False},
        ),
        *({"learning_rate": float("nan")}, {"min_variance": 0.0}, {"max_variance": 0.01}),
        *({"subsample": -1.0}, {"whitening": 0.6}, {"sense_likeness": 2.0}, {"min_uses": 3}),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Options(**setting)
