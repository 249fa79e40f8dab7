"""Starting from another model, or from word vectors."""

import dataclasses

import jax
import numpy as np
import pytest

import mixtures
from embedcore.arrays import unit_rows
from mixtures import (
    InputError,
    fitting,
)
from mixtures.training import warm_start
from tests.mixtures.rock import MUSICAL, stone_sense, topics_of

KEY = jax.random.key(0)


@pytest.fixture
def model(split_model):
    return split_model


@pytest.mark.usefixtures("train_on_one_device")
def test_going_on_learns_new_words_and_keeps_the_old(model):
    rng, words = np.random.default_rng(1), ["pizza", *(f"food{n}" for n in range(12))]
    texts = [" ".join(rng.choice(words, 25)) for _ in range(60)] + ["food2 once food1"]
    later = mixtures.fit(KEY, texts, start=model)
    assert later.words == (*model.words, "pizza")
    assert later.counts.sum() == model.counts.sum() + 60 * 25 + 2
    assert fitting._as_corpus(texts, model).gaps.tolist() == [60 * 25 + 1]
    assert topics_of(later.most_similar("pizza", topn=5)) == {"food"}
    assert later.vector("food1") @ model.vector("food1") > 0.95
    np.testing.assert_allclose(later.mixture("rock").means, model.mixture("rock").means, atol=1e-4)
    assert later.examples("rock") == {0: [], 1: []}, "the earlier corpus is not quoted"
    assert stone_sense(later) == stone_sense(model)


def test_starting_from_vectors(topics, small):
    vectors = np.float32([np.eye(8)[0], -np.eye(8)[0]])
    state = mixtures.init(KEY, topics, small, start=(["Food1", "absent"], vectors))
    assert unit_rows(state.params.means[topics.words.index("food1"), 0]) == pytest.approx(
        vectors[0]
    )
    for start, message in [((["absent"], vectors[:1]), "none of"), ((["a"], [[1.0]]), "dim must")]:
        with pytest.raises(InputError, match=message):
            mixtures.fit(KEY, topics, small, start=start)


@pytest.mark.usefixtures("train_on_one_device")
def test_edits_survive_going_on_with_more_text(split_model):
    edited = split_model.merge("rock", [0, 1]).name("rock", {0: "any"})
    later = mixtures.fit(
        jax.random.key(1), ["stone1 stone2 rock stone3", MUSICAL] * 400, start=edited
    )
    assert len(later.senses("rock")) == 1 and later.sense_names == {"rock": {0: "any"}}


def test_a_word_keeps_its_senses_until_the_new_text_uses_it_more(model, topics, small):
    def words_kept(start, corpus):
        return {
            start.words[row] for row in warm_start.inherited_senses(start, corpus, small).senses
        }

    larger = dataclasses.replace(topics, counts=topics.counts + 1)
    assert words_kept(model, topics) == set(model.words)
    assert words_kept(model, larger) == set()
    edited = model.merge("rock", [0, 1]).name("food1", {0: "any"})
    assert words_kept(edited, larger) == {"rock", "food1"}
