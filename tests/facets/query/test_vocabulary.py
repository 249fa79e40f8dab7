"""A model reads later texts as it read its own, and finds synonyms for the words it lacks."""

import jax
import numpy as np
import pandas as pd
import pytest

import facets
from embedcore.errors import InputError


@pytest.fixture(scope="module")
def of_tokens(planted, options, tmp_path_factory):
    """A stored model of tokens such as "C++place3w4". Its gate had vectors for two more words."""
    data = planted.data
    synonym = data.word_vectors[data.words.index("place3w4")] + 0.05
    words = [*(f"C++{word}" for word in data.words), "overseas", "far"]
    vectors = np.vstack([data.word_vectors, synonym, np.zeros_like(synonym)])
    texts = [as_tokens(text) for text in planted.texts]
    data = facets.Data.from_texts(texts, data.entities, word_vectors=(words, vectors))
    path = tmp_path_factory.mktemp("tokens") / "m.npz"
    facets.fit(jax.random.key(0), data, options).save(path)
    return facets.load(path)


def as_tokens(text):
    return [f"C++{word}" for word in text.split()]


def test_a_model_keeps_its_tokeniser(planted, of_tokens):
    text = " ".join(as_tokens(planted.texts[7]))
    np.testing.assert_allclose(of_tokens.transform([text])[0], of_tokens.vectors[7], atol=1e-3)


def test_search_understands_a_word_that_only_the_gates_vectors_have(planted, of_tokens):
    assert set(planted.labels["place"][planted.rows(of_tokens.search("Overseas"))]) == {3}
    with pytest.raises(InputError, match="knows no word"):
        of_tokens.search("far")


def test_a_table_of_counts_is_read_by_its_headings(planted, model):
    table = pd.DataFrame(planted.data.counts[:5].toarray(), columns=model.words)
    np.testing.assert_allclose(model.transform(table.iloc[:, ::-1]), model.vectors[:5], atol=1e-3)
    with pytest.raises(InputError, match="one column"):
        model.transform(pd.DataFrame({"text": planted.texts, "more": planted.texts}))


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
