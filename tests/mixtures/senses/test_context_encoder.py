"""Windows of tokens, and the network that guesses a word from its window."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

from embedcore.arrays import unit_rows
from mixtures.senses import context_encoder


def test_windows_stop_at_a_documents_end_and_hide_their_word():
    windows = context_encoder.windows_at(
        np.array([5, 6, 7, 6, 8]), np.array([1, 4, 5]), np.array([1, 4])
    )
    middle = np.s_[:, context_encoder.REACH - 1 : context_encoder.REACH + 4]
    assert windows[middle].tolist() == [[-1, 6, 7, 6, -1], [-1, 8, -1, -1, -1]]
    assert context_encoder.without_the_word(windows)[middle][0].tolist() == [-1, -1, 7, -1, -1]


def test_the_guessing_loss_is_a_cross_entropy():
    rng = np.random.default_rng(0)
    network = context_encoder._random_network(rng, word_count=9, dim=3)
    lexicon = context_encoder.Lexicon.of(rng.normal(size=(9, 3)), np.ones(9))
    windows = rng.integers(9, size=(4, 2 * context_encoder.REACH + 1))
    topic = lexicon.directions[:4]
    guesses = unit_rows(np.array(jax.jit(context_encoder._slots)(network, lexicon, windows, topic)))
    answers = lexicon.directions[windows[:, context_encoder.REACH]]
    scores = 10 * guesses @ answers.T
    chances = softmax(np.hstack([scores.diagonal()[:, None], scores]), axis=1)[:, 0]
    found = jax.jit(context_encoder.guessing_loss)((network, np.eye(3)), lexicon, windows, topic)
    assert found == pytest.approx(-np.log(chances).mean(), rel=1e-4)
