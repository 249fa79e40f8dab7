"""Whole fits: what they find, on how many devices, and what they refuse."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from facets.training import fitting as training
from facets.training.anchors import of_unit_mass
from jax.export import export
from scipy import sparse

import facets
from embedcore.errors import DivergenceError, InputError
from embedcore.mesh import device_mesh, to_host
from facets import batch as batches
from facets.solvers import ragged

KEY = jax.random.key(0)
PAPER = facets.Options.paper(
    experts=2,
    total_dim=10,
    zero_weight=1.0,
    start_epochs=5,
    rounds=2,
    batch_size=100,
    gate_hidden=8,
)


def purity(model, facet, classes):
    """The share of entities whose ten nearest neighbours in `facet` are of their own class."""
    nearest = (model.most_similar(f"e{row}", facet) for row in range(300))
    rows = np.array([[int(name[1:]) for name, _ in each] for each in nearest])
    return np.mean(classes[rows] == classes[:300, None])


def fitted(state, data, options, mesh=None):
    *_, (state, _) = facets.train(state, data, options, mesh=mesh)
    return facets.finish(state, data, options)


def test_planted_facets_are_recovered(planted, model):
    is_colour = np.char.startswith(model.words, "colour")
    colour = int(model.gate[:, is_colour].mean(axis=1).argmax())
    np.testing.assert_array_equal(model.gate.argmax(axis=0) == colour, is_colour)
    assert model.gate.max(axis=0).mean() > 0.9
    for facet, own, other in [(colour, "colour", "place"), (1 - colour, "place", "colour")]:
        assert purity(model, facet, planted.labels[own]) > 0.98
        assert purity(model, facet, planted.labels[other]) < 0.6


def test_separate_experts_recover_them_too_and_embed_their_own_texts(planted, options):
    options = dataclasses.replace(options, shared=False, expert_epochs=2)
    model = fitted(facets.init(KEY, planted.data, options), planted.data, options, device_mesh(1))
    for classes in planted.labels.values():
        assert max(purity(model, facet, classes) for facet in range(2)) > 0.98
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)


def test_a_seeded_facet_grows_beside_a_discovered_one(planted, options):
    seeds = {"where": ["PLACE0w1", "place1w1", "place2w1"]}
    model = facets.fit(KEY, planted.data, dataclasses.replace(options, seeds=seeds))
    assert model.facet_names[0] == "where" and model.facet_names[1].startswith("colour")
    np.testing.assert_array_equal(model.facet("where"), model.facet(0))
    is_place = np.char.startswith(model.words, "place")
    assert np.mean((model.gate[0] > 0.5) == is_place) > 0.95
    assert purity(model, "where", planted.labels["place"]) > 0.98
    assert purity(model, 1, planted.labels["colour"]) > 0.98


def test_one_device_agrees_with_four(planted, options, model):
    alone = fitted(facets.init(KEY, planted.data, options), planted.data, options, device_mesh(1))
    np.testing.assert_allclose(alone.gate, model.gate, atol=0.01)
    cosines = [each.vectors @ each.vectors.T for each in (alone, model)]
    np.testing.assert_allclose(*cosines, atol=0.01)


def test_each_device_holds_its_share_of_entities_and_cells(planted, options):
    data = planted.data
    cells = facets.prepare(data, options).by_entity.values.addressable_shards
    assert len(cells) == 4 and all(shard.data.size < 0.3 * data.counts.nnz for shard in cells)


def test_a_resumed_fit_is_the_same_and_compiles_nothing(planted, options, model):
    data, programs = planted.data, training._compiled_step._cache_size()
    shorter = dataclasses.replace(options, rounds=2)
    *_, (state, progress) = facets.train(facets.init(KEY, data, shorter), data, shorter)
    assert progress.done == progress.total == options.start_epochs + 2
    np.testing.assert_array_equal(fitted(to_host(state), data, options).vectors, model.vectors)
    assert not np.allclose(facets.fit(jax.random.key(1), data, options).vectors, model.vectors)
    assert training._compiled_step._cache_size() == programs


def test_the_papers_method_lowers_its_loss_and_stops_if_it_diverges(planted):
    data = planted.data
    epochs = facets.train(facets.init(KEY, data, PAPER), data, PAPER)
    states, progress = zip(*((to_host(state), each) for state, each in epochs), strict=True)
    assert progress[-1].loss < 0.95 * progress[0].loss
    assert np.isfinite(facets.finish(states[-1], data, PAPER).transform(planted.texts)).all()

    # Its ε is the paper's, over the non-zero cells alone.
    counts = data.counts.tocoo()
    expected = facets.expert_errors(states[-1].experts, facets.Cells(*counts.coords, counts.data))
    np.testing.assert_allclose(states[-1].errors, expected, rtol=1e-3, atol=1e-3)

    states[0].start.word_vectors[:] = 1e20
    with pytest.raises(DivergenceError, match="epoch 2.*Lower learning_rate"):
        list(facets.train(states[0], data, PAPER))


@pytest.mark.parametrize("kind", ["identical rows", "one huge count", "low rank"])
def test_degenerate_counts_give_a_finite_model(planted, options, kind):
    counts = planted.data.counts.copy()
    if kind == "one huge count":
        counts.data[0] = 3e38
    else:
        # Stored zeros keep the shapes, and so the compiled program, of the planted data.
        counts.data = (counts.indices < (1 if kind == "identical rows" else 3)).astype(np.float32)
    # Rounding and the key choose the anchors here, so one key may pass by luck.
    for seed in range(6 if kind == "identical rows" else 1):
        data = dataclasses.replace(planted.data, counts=counts)
        model = facets.fit(jax.random.key(seed), data, options)
        for array in (model.vectors, model.word_vectors, model.gate, model.errors):
            assert np.isfinite(array).all()
        assert model.vectors[:300].any(axis=1).all()


def test_vectors_get_unit_mass_or_vanish_if_their_words_describe_no_entity():
    mass = np.array([4, 0, 0], np.float32)
    used, unused, rounding = [[3, 4], [1, 0], [0, 0]], [[0, 0], [1, 2], [3, 0]], [1e-8, 0]
    vectors = np.array([used, unused, [rounding, *unused[1:]]], np.float32)
    scaled = of_unit_mass(vectors, mass)
    np.testing.assert_allclose(scaled[0], np.array(used) / 10, rtol=1e-6)
    np.testing.assert_array_equal(scaled[1:], 0)


def test_counts_of_one_are_named_as_the_reason_that_a_log_target_learns_nothing(planted, options):
    data = dataclasses.replace(planted.data, counts=planted.data.counts.sign())
    options = dataclasses.replace(options, target="log")
    with pytest.raises(InputError, match='Every count is 1.*target="tfidf"'):
        facets.finish(facets.init(KEY, data, options), data, options)


@pytest.mark.parametrize("options", [facets.Options(), PAPER], ids=["ours", "paper"])
def test_lowering_for_accelerators(options, monkeypatch):
    monkeypatch.setattr(batches, "block_shape", lambda _: ragged.block_shape("tpu"))
    counts = sparse.random_array((1201, 1009), density=0.01, rng=np.random.default_rng(0))
    data = facets.Data.from_counts(counts)
    state, batch = facets.init(KEY, data, options), facets.prepare(data, options)
    step = jax.jit(facets.step, static_argnames="options")
    module = export(step, platforms=["tpu", "cuda"])(state, batch, options).mlir_module()

    assert "f64" not in module
    products = re.findall(r"stablehlo\.dot_general.*", module)
    assert products and all("HIGHEST" in product for product in products)
    # Nothing is entities × words, and no device gathers the others' entities.
    assert not re.search(r"(1201|1204|301)x1009|1009x(1201|1204|301)|all_gather", module)


def test_a_step_updates_its_tables_in_place(planted, options):
    data = dataclasses.replace(
        planted.data, entities=planted.data.entities[:300], counts=planted.data.counts[:300]
    )
    state, batch = facets.init(KEY, data, options), facets.prepare(data, options)
    module = training._compiled_step.lower(state, batch, options).as_text()
    donated = re.findall(r"jax\.buffer_donor|tf\.aliasing_output", module)
    assert len(donated) == len(jax.tree.leaves(state))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"experts": 0}, "experts must be"),
        ({"solver": "sgd"}, "als, adagrad"),
        ({"zero_weight": float("nan")}, "zero_weight"),
        ({"separation": 2}, "from 0 to 1"),
        ({"seeds": {"a": "x", "b": "X"}}, "only one facet"),
        ({"seeds": {"2": "x"}}, "index"),
        ({"seeds": {"a": []}}, "no seed words"),
    ],
)
def test_bad_options_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        facets.Options(**changes)


def test_an_unknown_seed_is_refused_with_close_matches(planted):
    with pytest.raises(InputError, match="'plac0w1'. Close matches: 'place0w1'"):
        facets.init(KEY, planted.data, facets.Options(seeds={"where": ["plac0w1"]}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, -1]],), "row 0, column 1"),
        (([[0, 0], [np.inf, 1]],), "row 1, column 0"),
        (([[0, 0]],), "no words"),
        (([1, 2],), "matrix"),
        (([[1], [2]], ["a", "a"]), "named 'a'"),
        (([[1], [2]], ["a"]), "1 names of entities for 2 rows"),
    ],
)
def test_bad_counts_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        facets.Data.from_counts(*arguments)


def test_the_vocabulary_keeps_the_commonest_words_that_are_not_stop_words():
    texts = ["The red red wine", "the red car", "the wine, the car", "red rare"]
    assert facets.Data.from_texts(texts).words == ("red", "wine", "car")
    data = facets.Data.from_texts(texts, max_words=1)
    np.testing.assert_array_equal(data.counts.toarray(), [[2], [1], [0], [1]])
    vectors = (["car"], np.ones((1, 2)))
    assert facets.Data.from_texts(texts, word_vectors=vectors).coverage == pytest.approx(1 / 3)
    assert facets.Data.from_texts(texts, word_vectors=vectors, drop_uncovered=True).words == (
        "car",
    )
    with pytest.raises(InputError, match="Lower min_count"):
        facets.Data.from_texts(texts, min_count=9)
