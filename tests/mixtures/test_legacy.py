"""Models of earlier formats, and models that record options which have since been removed."""

import dataclasses
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import logit

import mixtures
from embedcore.provenance import Provenance
from mixtures import Options, entailment, legacy
from mixtures.training import warm_start

KEY = jax.random.key(0)


def with_settings(model, **changes):
    return dataclasses.replace(model, provenance=Provenance(settings={**model.settings, **changes}))


def test_format_1_opens_whole_and_survives_saving(format_1_model, tmp_path):
    model = format_1_model
    model.save(tmp_path / "new" / "again.npz")
    for each in (model, mixtures.load(tmp_path / "new" / "again.npz")):
        assert each.words == ("rock", "jazz", "granite", "камень")
        assert (each.counts.tolist(), each.settings) == ([9, 7, 5, 5], {"dim": 3})
        assert each.params.means[2].tolist() == [[0, 4, 3], [0, 3, 4]]
        assert each.specificity[0].tolist() == [2, 3]
        np.testing.assert_allclose(each.params.log_variances.ravel(), np.arange(8) / 10, rtol=1e-6)
        np.testing.assert_allclose(np.exp(each.params.logits[0]), [0.75, 0.25], rtol=1e-6)


def test_format_2_opens_whole():
    model = mixtures.load(Path(__file__).with_name("model_v2.npz"))
    assert model.words == ("rock", "jazz", "new_york") and "New York" in model
    assert model.senses("rock") == pytest.approx({0: 0.75, 1: 0.25})
    assert model.params.means[0].tolist() == [[1, 0], [0, 1], [1, 0]]
    assert model.examples("rock") == {0: ["jazz rock"], 1: ["rock new_york"]}
    _, vectors = mixtures.load_word_vectors(Path(__file__).with_name("model_v2.npz"))
    np.testing.assert_allclose(vectors, [[0.75, 0.25], [1, 0], [0, 1]], rtol=1e-6)
    assert (model.kinds.tolist(), model.converged) == ([[1], [0], [4]], True)
    # Both views are the topic, so the use is at cosine 1 to one centre and 0 to the other.
    odds = 0.25 / 0.75 * np.exp(28 / 3)
    assert model.tag("Rock, New York")[0] == ("rock", 1, pytest.approx(odds / (1 + odds), 1e-5))


def test_the_removed_options_have_the_values_that_the_code_uses():
    assert legacy.REMOVED_OPTIONS == {
        "related": entailment._LEAST_COSINE,
        "frequency_prior": entailment._FREQUENCY_PRIOR,
        "prior_strength": entailment._PRIOR_STRENGTH,
        "typical_variance": entailment._TYPICAL_VARIANCE,
        "variance_spread": entailment.VARIANCE_SPREAD,
    }
    assert not legacy.REMOVED_OPTIONS.keys() & vars(Options()).keys()


@pytest.mark.parametrize(
    ("stored", "slope"),
    [
        ({}, 40),
        (legacy.REMOVED_OPTIONS, 40),
        ({"variance_spread": 0.2}, 10),
        ({"variance_spread": 0.05, "breadth": False}, 40 / 3),
        ({"sense_sharpness": 1.0}, 40 / 3),
    ],
    ids=["today", "the fixed values", "another spread", "no breadth", "format 2"],
)
def test_entails_has_the_slope_that_the_model_was_trained_for(split_model, stored, slope, tmp_path):
    with_settings(split_model, **stored).save(tmp_path / "model.npz")
    model = mixtures.load(tmp_path / "model.npz")
    kl_forward = -model.similarity("food1", "sport1", "kl_comp")
    kl_backward = -model.similarity("sport1", "food1", "kl_comp")
    containment = (kl_backward - kl_forward) / (kl_backward + kl_forward)
    closeness = (1 + model.similarity("food1", "sport1", "max_cos")) / 2
    found = logit(model.entails("food1", "sport1") / closeness)
    assert found == pytest.approx(slope * containment, rel=0.01)


@pytest.mark.parametrize(
    "stored",
    [legacy.REMOVED_OPTIONS, {"context_share": 0.25, "nearness_power": 0.5}],
    ids=["the fixed values", "removed steps"],
)
def test_a_warm_start_drops_removed_options_without_a_warning(split_model, topics, small, stored):
    start = with_settings(split_model, **stored)
    assert Options(**warm_start.inherited_settings(start)) == small
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mixtures.init(KEY, topics, small, start=start)


def test_a_warm_start_keeps_the_nearness_that_its_model_stored(split_model, topics, small, trained):
    encoder = split_model.inventory.encoder
    assert np.all(encoder.attention.nearness == 1)
    nearness = legacy._FORMAT_2_ARRAYS["attention_nearness"]
    encoder = encoder._replace(attention=encoder.attention._replace(nearness=nearness))
    start = dataclasses.replace(
        with_settings(split_model, context_share=0.25, nearness_power=0.5),
        inventory=split_model.inventory._replace(encoder=encoder),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        later = mixtures.finish(trained, topics, small, start=start)
    np.testing.assert_equal(later.inventory.encoder.attention.nearness, nearness)
    assert not later.settings.keys() & legacy.REMOVED_STEPS.keys()


@pytest.mark.parametrize("name", legacy.REMOVED_OPTIONS)
def test_a_warm_start_warns_of_a_removed_option_at_another_value(split_model, topics, small, name):
    start = with_settings(split_model, **{name: 0.7})
    assert Options(**warm_start.inherited_settings(start)) == small
    message = f"trained with {name}=0.7.*uses {name}={legacy.REMOVED_OPTIONS[name]}"
    with pytest.warns(UserWarning, match=message):
        mixtures.init(KEY, topics, small, start=start)


def test_a_warm_start_inherits_sense_likeness_only_from_format_3_on(split_model):
    recent = with_settings(split_model, sense_likeness=0.37)
    assert warm_start.inherited_settings(recent)["sense_likeness"] == 0.37
    assert "sense_likeness" not in warm_start.inherited_settings(
        with_settings(recent, sense_sharpness=1)
    )
