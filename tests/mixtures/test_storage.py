import pickle

import jax
import numpy as np

import mixtures
from mixtures import Model, baselines

STONY = "Stone1 stone2, ROCK stone3 unheardof"


def test_saving_keeps_everything(split_model, tmp_path):
    model = split_model
    model.save(tmp_path / "model.npz")
    again = mixtures.load(tmp_path / "model.npz")
    assert model.tag(STONY) == pickle.loads(pickle.dumps(model)).tag(STONY)
    assert jax.tree.structure(again) == jax.tree.structure(model)
    np.testing.assert_equal(jax.tree.leaves(again), jax.tree.leaves(model))
    assert np.load(tmp_path / "model.npz")["means"].shape == (50, 8)


def test_a_model_keeps_its_tokeniser(tmp_path):
    tokenizer = mixtures.Tokenizer(phrases=frozenset({("new", "york")}))
    plain = baselines.as_model(["new_york", "in"], np.eye(2, dtype=np.float32))
    Model(plain.words, plain.counts, plain.params, tokenizer=tokenizer).save(tmp_path / "m.npz")
    model = mixtures.load(tmp_path / "m.npz")
    assert "New York" in model and model.tag("In New York") == [("in", 0, 1), ("new_york", 0, 1)]
