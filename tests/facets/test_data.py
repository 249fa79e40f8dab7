"""From texts and counts to a vocabulary, in any language."""

import jax
import numpy as np
import pytest

import facets
from embedcore.errors import InputError
from facets import counts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, -1]],), "row 0, column 1"),
        (([[0, 0], [np.inf, 1]],), "row 1, column 0"),
        (([[0, 0]],), "no words"),
        (([1, 2],), "matrix"),
        (([[1], [2]], ["a", "a"]), "named 'a'"),
        (([[1], [2]], ["a"]), "1 names of entities for 2 rows"),
    ],
)
def test_bad_counts_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        facets.Data.from_counts(*arguments)


def test_the_vocabulary_keeps_the_commonest_words_that_are_not_stop_words():
    texts = ["The red red wine", "the red car", "the wine, the car", "red rare"]
    assert facets.Data.from_texts(texts).words == ("red", "wine", "car")
    data = facets.Data.from_texts(texts, max_words=1)
    np.testing.assert_array_equal(data.counts.toarray(), [[2], [1], [0], [1]])
    vectors = (["car"], np.ones((1, 2)))
    assert facets.Data.from_texts(texts, word_vectors=vectors).coverage == pytest.approx(1 / 3)
    assert facets.Data.from_texts(texts, word_vectors=vectors, drop_uncovered=True).words == (
        "car",
    )
    with pytest.raises(InputError, match="Lower min_count"):
        facets.Data.from_texts(texts, min_count=9)


def test_word_order_puts_the_values_of_a_facet_together(monkeypatch):
    texts = [f"a {c} {k} for you" for c in ("red", "blue", "green") for k in ("hat", "shoe", "bag")]
    data = facets.Data.from_texts(texts)
    red, blue, hat = (data.contexts[data.words.index(word)] for word in ("red", "blue", "hat"))
    assert red @ blue > 0.99 and abs(red @ hat) < 0.01 and not data.coverage

    monkeypatch.setattr(counts, "_SAMPLE_CHARACTERS", 100)
    sample, numbers = [], [f"{n:03}" for n in range(200)]
    assert list(counts.sampling(numbers, sample)) == numbers and sample == numbers[::8]


@pytest.mark.parametrize(
    ("taught", "message"),
    [
        ({"colour": {"e1": "red", "e2": "red"}}, "two classes"),
        ({"colour": {"E1": "red"}}, "Close matches: 'e1'"),
        ({"colour": ["red", "blue"]}, "a dict"),
        ({"0": {"e1": "red", "e2": "blue"}}, "index"),
    ],
)
def test_bad_lessons_are_refused(planted, taught, message):
    with pytest.raises(InputError, match=message):
        planted.data.with_taught(taught)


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


def test_a_model_reads_seeds_queries_and_new_texts_in_its_language(tmp_path):
    colours, kinds = ["rot", "blau", "grün"], ["Schuh", "Tisch", "Schirm"]
    texts = [f"Die {colour}en {kind}e" for colour in colours for kind in kinds]
    forms = [f"{colour}en" for colour in colours] + [f"{kind.lower()}e" for kind in kinds]
    vectors = forms, np.eye(8)[:6] + 3 * np.eye(8)[[6] * 3 + [7] * 3]
    data = facets.Data.from_texts(texts, texts, language="german", word_vectors=vectors)
    seeds = {"Farbe": [*colours, "rote", "blaue"], "Art": kinds}
    facets.fit(jax.random.key(0), data, facets.Options(2, 10, seeds)).save(tmp_path / "m.npz")
    model = facets.load(tmp_path / "m.npz")
    assert model.search("ein roter Tisch")[0][0] == "Die roten Tische"
    assert "blauen" in model.rank_by_word("Blaues")[0][0]
    np.testing.assert_allclose(model.transform(["der rote Schuh"])[0], model.vectors[0], atol=1e-3)
