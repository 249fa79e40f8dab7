"""What both algorithms share: the loop over epochs, devices, resuming, compiling and finishing."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from jax.export import export
from scipy import sparse

import facets
from embedcore.device_arrays import device_mesh
from embedcore.errors import InputError
from facets import fitting, moe_glove
from facets.fast import sparse_matmul
from facets.training import anchored_loop, paper_loop
from tests import stalls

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
    exact = facets.init(KEY, data, options)
    batch = facets.prepare(data, options, mesh=device_mesh(1))
    shapes = jax.tree.map(np.shape, exact)
    step = jax.jit(facets.step, static_argnames="options")
    for padded, progress in facets.train(exact, data, options, mesh=device_mesh()):
        exact, info = step(jax.device_get(exact), batch, options)
        assert progress.loss == pytest.approx(float(info.loss), abs=1e-3)
        assert jax.tree.map(np.shape, padded) == shapes
    assert_alike(*(facets.finish(state, data, options) for state in (padded, exact)))


def test_a_stage_writes_its_tables_over_the_old_ones(planted, options):
    state = fitting.random_state(KEY, planted.data, options)
    state, batch = anchored_loop.pad_onto_devices(state, planted.data, options, device_mesh(1))
    lowered = fitting._run_stage.lower(anchored_loop.begin_em, state, batch, options)
    donated_arrays = re.findall(r"jax\.buffer_donor|tf\.aliasing_output", lowered.as_text())
    assert len(donated_arrays) == len(jax.tree.leaves(state))


def test_resuming_gives_the_same_model_and_like_other_data_compiles_nothing(
    planted, options, model
):
    data = planted.data
    # This compiles the programs again, if another test's edit has made JAX drop them.
    assert not np.allclose(facets.fit(jax.random.key(1), data, options).vectors, model.vectors)
    programs = fitting._run_stage._cache_size()
    shorter = dataclasses.replace(options, rounds=2)
    *_, (state, progress) = facets.train(facets.init(KEY, data, shorter), data, shorter)
    assert progress.done == progress.total == options.start_epochs + 2
    *_, (state, _) = facets.train(state, data, options)
    np.testing.assert_array_equal(facets.finish(state, data, options).vectors, model.vectors)

    vectors = data.words[9:], data.word_vectors[9:]
    fewer = facets.Data.from_texts(planted.texts[:150], word_vectors=vectors, max_words=115)
    assert facets.fit(KEY, fewer, options).vectors.shape == (150, 10)
    assert fitting._run_stage._cache_size() == programs
    with pytest.raises(InputError, match="made for other data"):
        next(facets.train(state, fewer, options))


@pytest.mark.parametrize(
    "options",
    [
        facets.Options(seeds={"first": ["1", "2"]}),
        facets.Options.paper(zero_weight=1.0),
        facets.Options.notebook(),
    ],
    ids=["ours", "paper", "notebook"],
)
@pytest.mark.filterwarnings("ignore:This departs from the paper")
def test_the_programs_that_training_runs_lower_for_accelerators(options, monkeypatch):
    """The commands train by `padded_epochs`, whose only compiled function is `_run_stage`."""
    modules = {}
    export_stage = export(fitting._run_stage, platforms=["tpu", "cuda"])
    shape = sparse_matmul.block_shape("tpu")

    def lower_instead(stage, state, batch, options):
        if stage not in modules:
            modules[stage] = export_stage(stage, state, batch, options).mlir_module()
        return state, 0.0

    monkeypatch.setattr(fitting, "_run_stage", lower_instead)
    monkeypatch.setattr(fitting, "device_mesh", device_mesh)
    monkeypatch.setattr(sparse_matmul, "block_shape", lambda _: shape)
    counts = sparse.random_array((1201, 1009), density=0.01, rng=np.random.default_rng(0))
    data = facets.Data.from_counts(counts)
    *_, (state, _) = fitting.padded_epochs(fitting.random_state(KEY, data, options), data, options)

    phases = fitting._algorithm(options).phases(0, options)
    assert set(modules) == {stage for phase in phases for stage in phase.stages}
    entities, words = state.start.entity_vectors.shape[-2], state.gate.shape[1]
    for module in modules.values():
        assert "f64" not in module and re.search(r"jax\.buffer_donor|tf\.aliasing_output", module)
        assert all("HIGHEST" in each for each in re.findall(r"stablehlo\.dot_general.*", module))
        assert not re.search(f"{entities}x{words}|{words}x{entities}", module)
    if getattr(options, "solver", "") == "adagrad":
        assert not any(map(stalls.loops_of_unknown_length, modules.values()))
        # A step's gradient also scatters, but each cell has a row of its own there.
        assert not stalls.scatter_adds_of_repeated_ids(modules[paper_loop.begin_em])
    else:  # These loop over the few blocks of a sparse product.
        assert not any(map(stalls.scatter_adds_of_repeated_ids, modules.values()))


def test_the_gate_of_a_padded_vocabulary_does_not_stall_an_accelerator(monkeypatch):
    options = facets.Options(batch_size=2, gate_epochs=2)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(64, 3)).astype("f")
    targets = np.float32(rng.dirichlet(np.ones(options.experts), 64).T * (np.arange(64) < 40))
    params = moe_glove.random_gate_params(rng, 3, options)
    optimizer_state = moe_glove.init_gate_optimizer(params, options)

    def gate(word_count):
        arguments = jax.device_put((params, optimizer_state, vectors, targets))
        return moe_glove.train_gate(*arguments, word_count, options)[2]

    module = jax.jit(gate).trace(40).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in module and not stalls.loops_of_unknown_length(module)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    np.testing.assert_allclose(gate(jax.numpy.int32(40)), gate(40), atol=1e-5)


def test_a_fit_says_whether_it_converged(planted, options, states):
    assert facets.finish(states[-1], planted.data, options).converged is True
    unsettled = states[-1]._replace(change=np.float32(0.051))
    assert facets.finish(unsettled, planted.data, options).converged is False


def test_finish_refuses_other_data_other_options_and_an_untrained_state(planted, options, states):
    data, state = planted.data, states[-1]
    for counts in (data.counts[:, ::-1], data.counts[::-1], data.counts[:200]):
        other = dataclasses.replace(data, counts=counts, entities=data.entities[: counts.shape[0]])
        with pytest.raises(InputError, match="other data"):
            facets.finish(state, other, options)
    with pytest.raises(InputError, match="other options"):
        facets.finish(state, data, facets.Options.paper(experts=2, total_dim=10))
    with pytest.raises(InputError, match="no experts yet"):
        facets.finish(states[0], data, options)


@pytest.mark.parametrize("name", ["named_focus", "vector_weight"])
def test_an_option_with_nothing_to_act_on_is_not_silently_ignored(planted, name):
    with pytest.warns(UserWarning, match=f"{name} has no effect"):
        facets.init(KEY, planted.data, facets.Options(experts=2, total_dim=8, **{name: 3.0}))
