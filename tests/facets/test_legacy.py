"""Models of an earlier format, and models that record options which are now fixed."""

import dataclasses
import importlib
import pkgutil

import jax
import numpy as np
import pytest

import facets
from facets import legacy
from facets.counts import count_words
from facets.training.warm_start import inherited_settings


def with_settings(model, **settings):
    """Returns the model as if it had been trained with these settings as well."""
    recorded = {**model.provenance.settings, **settings}
    provenance = dataclasses.replace(model.provenance, settings=recorded)
    return dataclasses.replace(model, provenance=provenance)


def test_a_model_of_format_version_1_opens(of_format_1):
    model = of_format_1
    assert model.facet_names == ("place", "facet 1") and model.vectors.shape == (12, 6)
    np.testing.assert_allclose(
        model.transform(["wine grape rome italy"])[0], model.vectors[1], atol=1e-3
    )
    assert model.most_similar("wine of rome", "place", 1)[0][0].endswith("of rome")


def test_a_model_of_format_1_takes_the_new_queries(of_format_1, tmp_path):
    old = of_format_1
    assert old.tokenizer.name == "words_v1" and old.converged is None
    old.add(["wine grape rome italy"], ["copy"]).save(tmp_path / "model.npz")
    likeness = facets.load(tmp_path / "model.npz").explain("copy", "wine of rome")["place"]
    assert likeness.similarity == pytest.approx(1, abs=1e-3) and likeness.words == []


def test_a_model_of_the_first_release_can_be_trained_on(of_format_1):
    kinds = {"wine": "wine grape", "car": "car engine", "cheese": "cheese milk"}
    places = {"paris": "france", "rome": "italy", "kyoto": "japan", "lima": "peru"}
    texts = {f"{k} of {p}": f"{kinds[k]} {p} {places[p]}" for k in kinds for p in places}
    # From counts, the fit shares a compiled program with the transformer's test of counts.
    matrix, words = count_words(texts.values())
    data = facets.Data.from_counts(matrix, list(texts), words)
    later = facets.fit(jax.random.key(1), data, start=of_format_1)
    assert later.facet_names == of_format_1.facet_names
    assert later.most_similar("wine of rome", "place", 1)[0][0].endswith("of rome")


def test_each_removed_option_is_a_constant_with_the_listed_value():
    constants = {}
    for module in pkgutil.walk_packages(facets.__path__, "facets."):
        if module.name.startswith(("facets.anchored", "facets.training")):
            for name, value in vars(importlib.import_module(module.name)).items():
                if name.isupper():
                    constants[name.lstrip("_").lower()] = value
    assert {name: constants[name] for name in legacy.REMOVED_OPTIONS} == legacy.REMOVED_OPTIONS
    of_paper = {"tolerance": constants["tolerance"], "evening": constants["paper_evening"]}
    assert of_paper == legacy.REMOVED_PAPER_OPTIONS
    assert not legacy.REMOVED_OPTIONS.keys() & vars(facets.Options()).keys()
    assert not legacy.REMOVED_PAPER_OPTIONS.keys() & vars(facets.Options.paper()).keys()


def test_a_model_that_records_removed_options_answers_the_same(planted, model, tmp_path):
    with_settings(model, evening=2.0, least_claim=0.5).save(tmp_path / "m.npz")
    loaded = facets.load(tmp_path / "m.npz")
    assert loaded.provenance.settings["evening"] == 2.0
    assert loaded.search("place1w1", 0) == model.search("place1w1", 0)
    np.testing.assert_array_equal(loaded.transform(planted.texts), model.transform(planted.texts))


@pytest.mark.filterwarnings("error")
def test_a_warm_start_drops_removed_options_that_had_todays_values(planted, options, model):
    start = with_settings(model, **legacy.REMOVED_OPTIONS)
    assert facets.Options(**inherited_settings(start)) == options
    facets.init(jax.random.key(0), planted.data.with_start(start), options)


def test_a_warm_start_warns_of_each_removed_option_that_had_another_value(planted, options, model):
    start = with_settings(model, reach=50, inertia=0.9, evening=2.0)
    assert facets.Options(**inherited_settings(start)) == options
    with pytest.warns(UserWarning) as caught:
        facets.init(jax.random.key(0), planted.data.with_start(start), options)
    assert [str(warning.message) for warning in caught] == [
        "start was trained with reach=50, which is no longer an option. This fit uses reach=400.",
        "start was trained with evening=2.0, which is no longer an option. "
        "This fit uses evening=0.3.",
    ]
