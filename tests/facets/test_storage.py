"""A model answers the same after it is saved and loaded."""

import numpy as np

import facets


def test_a_saved_model_answers_the_same(planted, model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = facets.load(tmp_path / "model.npz")
    assert loaded.induce(["e1", "e2"]) == model.induce(["e1", "e2"])
    assert loaded.top_words(0) == model.top_words(0)
    np.testing.assert_array_equal(loaded.transform(planted.texts), model.transform(planted.texts))
