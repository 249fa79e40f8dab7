"""Python reads, or refuses, what the commands do."""

from pathlib import Path

import numpy as np
import optax
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import facets
import mixtures
from experiments import explore, score
from facets.evaluation import make_task


def test_a_dict_of_words_gives_their_columns(catalogue):
    vectorizer = CountVectorizer()
    counts, columns = vectorizer.fit_transform(catalogue.texts), vectorizer.vocabulary_
    for words in (columns, {column: word for word, column in columns.items()}):
        data = facets.Data.from_counts(counts, catalogue.names, words)
        assert data.words == tuple(vectorizer.get_feature_names_out())
    with pytest.raises(facets.InputError, match="pair each with one of the columns"):
        facets.Data.from_counts(counts, catalogue.names, dict.fromkeys(columns, 1))
    with pytest.raises(facets.InputError, match="in order, not as a set"):
        facets.Data.from_counts(counts, catalogue.names, set(columns))


def test_sentences_are_not_taken_for_tokens(catalogue, catalogue_model):
    sentences = [[f"A {name}.", "Made of cotton."] for name in catalogue.names]
    model = catalogue_model
    for read in (facets.Data.from_texts, mixtures.Corpus.from_texts, model.transform):
        with pytest.raises(facets.InputError, match="not sentences such as 'A red shirt.'"):
            read(sentences)
    tags = [[name, "new york", "new york city"] for name in catalogue.names]
    tagged = catalogue.fit(facets.Data.from_texts(tags))
    assert tagged.words == ("new york", "new york city")
    assert tagged.transform([["new york city"]]).any()
    np.testing.assert_array_equal(model.transform([["Red", "HAT"]]), model.transform(["red hat"]))


def test_word_vectors_must_cover_a_word(catalogue, inputs):
    vectors = facets.load_word_vectors(inputs / "pos-tagged.vec")
    with pytest.raises(facets.InputError, match="'red_adj', have none of the descriptions' words"):
        facets.Data.from_texts(catalogue.texts, word_vectors=vectors)
    with pytest.raises(facets.InputError, match="a list of words and a matrix"):
        facets.Data.from_texts(catalogue.texts, word_vectors={"red": [1.0]})
    cased = facets.Data.from_texts(catalogue.texts, word_vectors=(["Red"], np.ones((1, 2))))
    assert cased.word_vectors[cased.words.index("red")].tolist() == [1, 1]


@pytest.mark.parametrize("missing", ["N/A", "nan", " ", "NULL", "<NA>", ["n/a"]])
def test_a_missing_label_is_no_class(missing, catalogue):
    labels = {"red hat": "Warm", "red shoes": "warm", "red shirt": "warm", "blue hat": "cool|dark"}
    data = facets.Data.from_texts(catalogue.texts, catalogue.names)
    taught = data.with_taught({"tone": labels | {"green hat": missing}}).taught["tone"]
    assert taught == {0: ["warm"], 1: ["warm"], 2: ["warm"], 5: ["cool", "dark"]}
    given = data.with_given({"price": {"red hat": 1, "blue hat": missing}}).given_values["price"]
    assert [cell for cell in given.cells if cell] == [1]
    assert make_task(["a", "b", missing] * 10, min_members=1).classes == ("a", "b")


def test_unknown_targets_are_named_and_all_unknown_is_refused(
    train_senses, long_prose, inputs, capsys
):
    train_senses.cached(long_prose)
    uses = inputs / "uses-pos.csv"
    refusal = "uses-pos.csv: the model has none of the words, such as 'bank.n'"
    with pytest.raises(SystemExit, match=refusal):
        explore.main(["run", "key", str(uses), "out.key"])
    with pytest.raises(SystemExit, match=refusal):
        score.main(["run", "--senses", str(uses)])
    with pytest.raises(SystemExit, match=refusal):
        train_senses(long_prose, "evaluate", f"evaluation.senses={uses}", workdir="other")
    assert not Path("out.key").exists() and not Path("other/model.npz").exists()

    Path("some.csv").write_text(uses.read_text().replace("bank.n", "bank", 10))
    capsys.readouterr()
    score.main(["run", "--senses", "some.csv"])
    printed = capsys.readouterr()
    assert "lacks 1 of the words: 'bank.n'" in printed.err
    assert "ARI on some.csv 1/2" in " ".join(printed.out.split())


VECTORS = np.eye(4).repeat(3, axis=0) + np.random.default_rng(0).normal(0, 0.1, (12, 4))


@pytest.fixture(scope="module")
def model_with_vectors(catalogue):
    return catalogue.fit(facets.Data.from_texts(catalogue.texts, vectors=VECTORS))


@pytest.mark.parametrize("scale", [1e25, 1e-25, 1e-60])
def test_the_length_of_a_vector_makes_no_difference(scale, catalogue, model_with_vectors):
    usual = model_with_vectors
    scaled = catalogue.fit(facets.Data.from_texts(catalogue.texts, vectors=scale * VECTORS))
    np.testing.assert_allclose(
        scaled.vectors @ scaled.vectors.T, usual.vectors @ usual.vectors.T, atol=0.01
    )
    found = usual.transform(catalogue.texts, vectors=scale * VECTORS)
    np.testing.assert_allclose(found, usual.vectors, atol=1e-3)
    query = usual.vectors[0].astype(float)
    assert dict(usual.most_similar(scale * query)) == pytest.approx(
        dict(usual.most_similar(query)), abs=1e-5
    )


@pytest.mark.parametrize("options", [mixtures.Options, facets.Options.paper])
def test_an_optimiser_that_needs_the_loss_is_refused(options):
    for optimizer in (optax.lbfgs(), optax.polyak_sgd()):
        with pytest.raises(facets.InputError, match="needs the loss itself"):
            options(optimizer=optimizer)
