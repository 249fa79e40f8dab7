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


def test_the_gate_learns_to_place_rare_words_by_their_vectors(train, planted, seeded_options):
    # Each is in two random entities, so only its vector says whether it is a colour or a place.
    rng = np.random.default_rng(0)
    words, is_colour = [f"rare{number}" for number in range(300)], np.arange(300) % 2 == 0
    vectors = rng.normal(size=(300, 8))
    vectors[:, 0] = np.where(is_colour, 0.7, -0.7)
    texts = [
        " ".join(parts) for parts in zip(planted.texts, words, rng.permutation(words), strict=False)
    ]
    all_vectors = [*words, *planted.data.words], np.vstack([vectors, planted.data.word_vectors])
    data = facets.Data.from_texts(texts, word_vectors=all_vectors, min_count=1)
    state = train(data, seeded_options)[-1]
    columns = [data.words.index(word) for word in words]
    has_no_anchor = ~state.constants.anchors.nearness[:, columns].any(axis=0)
    assert has_no_anchor.sum() > 10
    is_right = (facets.finish(state, data, seeded_options).gate[0, columns] > 0.5) == is_colour
    assert is_right[has_no_anchor].mean() > 0.9


def test_a_seeded_facet_takes_a_value_that_stands_where_its_seeds_do():
    rng = np.random.default_rng(0)
    colours = ["red", "blue", "green", "black", "khaki"]
    kinds = ["shirt", "jeans", "dress", "coat"]
    colour_of = rng.choice(colours, 400)
    texts = [f"sold in {colour} colour, a fine {rng.choice(kinds)} today" for colour in colour_of]
    # By its pre-trained vector, khaki is more of a garment than a colour.
    vectors = np.hstack([[[1, 0]] * 4 + [[0.5, 0.7]] + [[0, 1]] * 4, 0.4 * rng.normal(size=(9, 6))])
    data = facets.Data.from_texts(texts, word_vectors=(colours + kinds, vectors))
    options = facets.Options(2, 10, {"colour": colours[:4], "kind": kinds})
    model = facets.fit(KEY, data, options)
    khaki = np.flatnonzero(colour_of == "khaki")
    neighbours = model.neighbours({"colour": 1, "kind": -1}).indices[khaki]
    assert np.mean(colour_of[neighbours] == "khaki") > 0.9
    assert model.gate[0, model.words.index("khaki")] > 0.5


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
    np.testing.assert_array_equal(state.responsibilities > 0, by_first_letter(None, None))
    with pytest.raises(InputError, match=r"yours maps \[1, 8\] to \[1, 3\]"):
        facets.init(KEY, planted.data, facets.Options(2, 10, gate=lambda _: LinearGate(3)))
