"""From texts and counts to a vocabulary, in any language."""

import numpy as np
import pytest

import facets
from embedcore.errors import InputError


def test_the_vocabulary_keeps_the_commonest_words_that_are_not_stop_words():
    texts = ["The red red wine", "the red car", "the wine, the car", "red rare"]
    assert facets.Data.from_texts(texts).words == ("red", "wine", "car")
    data = facets.Data.from_texts(texts, max_words=1)
    np.testing.assert_array_equal(data.counts.toarray(), [[2], [1], [0], [1]])
    vectors = (["car"], np.ones((1, 2)))
    assert facets.Data.from_texts(texts, word_vectors=vectors).coverage == pytest.approx(1 / 3)
    covered = facets.Data.from_texts(texts, word_vectors=vectors, drop_uncovered=True)
    assert covered.words == ("car",)
    with pytest.raises(InputError, match="Lower min_count"):
        facets.Data.from_texts(texts, min_count=9)


def test_a_language_gives_its_stop_words_and_joins_the_forms_of_a_word():
    texts = ["Die roten Schuhe", "Der rote Schuh", "Ein roter Hut und Schuhe", "Die Hüte"]
    data = facets.Data.from_texts(texts, language="German")
    assert sorted(data.words) == ["hut", "roten", "schuhe"]
    assert data.counts.sum(axis=1).tolist() == [2, 2, 3, 1]
    with pytest.raises(InputError, match="language must be one of .*german"):
        facets.Data.from_texts(texts, language="deutsch")


def test_turkish_keeps_its_two_letters_i_apart():
    data = facets.Data.from_texts(["IŞIK İNCE", "ışık ince"], language="turkish")
    assert sorted(data.words) == ["ince", "ışık"]
