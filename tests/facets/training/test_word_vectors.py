"""The word vectors that the gate reads, and a gate of the user's own."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import facets
from embedcore.errors import InputError

KEY = jax.random.key(0)


def test_the_gate_reads_real_vectors_from_the_start(planted, options, paper_options):
    for settings in (paper_options, options):
        inputs = facets.init(KEY, planted.data, settings).gate_inputs
        is_colour = np.char.startswith(planted.data.words, "colour")
        assert np.mean((inputs[:, 0] > 0) == is_colour) > 0.98

    with pytest.warns(UserWarning, match="departs from the paper"):
        data = facets.Data.from_texts(planted.texts)
        inputs = facets.init(KEY, data, paper_options).gate_inputs
    word, alike, unlike = inputs[
        [data.words.index(w) for w in ("place0w1", "place0w2", "place1w1")]
    ]
    assert word @ alike > word @ unlike + 0.5 * word @ word


class LinearGate(nn.Module):
    experts: int

    @nn.compact
    def __call__(self, vectors):
        return nn.Dense(self.experts, name="only")(vectors)


def test_a_gate_and_an_e_step_of_ones_own_are_what_trains(train, planted):
    def by_first_letter(errors, gate):
        is_place = np.char.startswith(planted.data.words, "place")
        return jax.nn.one_hot(is_place.astype(int), 2, axis=0)

    own = {"gate": LinearGate, "e_step": by_first_letter}
    options = facets.Options(2, 10, gate_learning_rate=0.5, **own)
    state = train(planted.data, options)[-1]
    assert list(state.gate_params) == ["only"]
    gate = facets.gate_probabilities(state.gate_params, state.gate_inputs, LinearGate(2))
    np.testing.assert_allclose(state.gate, gate, atol=1e-5)
    np.testing.assert_allclose(state.gate, by_first_letter(None, None), atol=0.2)
    with pytest.raises(InputError, match=r"yours maps \[1, 8\] to \[1, 3\]"):
        facets.init(KEY, planted.data, facets.Options(2, 10, gate=lambda _: LinearGate(3)))
