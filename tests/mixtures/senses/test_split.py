"""Splitting words into senses, by our context encoder or by the user's."""

import dataclasses

import jax
import numpy as np
import pytest

import mixtures
from embedcore.device_arrays import device_mesh
from mixtures import (
    InputError,
    entailment,
    evaluation,
)
from mixtures.model import text_reader
from mixtures.senses import clusters, context_encoder
from tests import stalls
from tests.mixtures.rock import MUSICAL, STONY, stone_sense, topics_of


@pytest.fixture
def model(split_model):
    return split_model


def test_only_the_word_of_two_topics_is_split(model):
    assert [word for word in model.words if len(model.senses(word)) > 1] == ["rock"]
    stone = stone_sense(model)
    assert model.senses("rock") == pytest.approx({0: 0.5, 1: 0.5}, abs=0.08)
    assert topics_of(model.most_similar("rock", stone, 5)) == {"stone"}
    assert topics_of(model.most_similar("rock", 1 - stone, 5)) == {"music"}
    assert model.disambiguate("rock", MUSICAL)[1 - stone] > 0.95
    assert model.disambiguate("rock", "stone1 stone4 stone5")[stone] > 0.85
    assert model.disambiguate("rock", MUSICAL)[2:].tolist() == [0, 0, 0]
    assert model.disambiguate("food1", STONY).tolist() == [1, 0, 0, 0, 0]
    assert model.disambiguate("rock", "xyzzy rock")[0] == pytest.approx(model.senses("rock")[0])
    assert all("stone" in text and "rock" in text for text in model.examples("rock")[stone])
    assert len(model.examples("food1")[0]) == 3
    assert evaluation.mean_parameters(model) == pytest.approx(8 * 50 / 49)
    assert model.converged


def test_splitting_keeps_each_words_direction(model, finish_again, small):
    whole = finish_again(dataclasses.replace(small, components=1))
    np.testing.assert_allclose(
        model.similarity("rock", model.words), whole.similarity("rock", model.words), atol=1e-5
    )


def by_parity(tokens, positions):
    """It tells a word's uses apart by the next word's last digit, which the network ignores."""
    vectors = np.zeros((len(tokens), 80))
    for vector, own, at in zip(vectors, tokens, positions, strict=True):
        after = [*own, "0"][at + 1][-1]
        vector[(sum(map(ord, own[at])) * 2 + (own[at] == "food1" and after in "13579")) % 80] = 1
    return vectors


def test_any_function_can_read_the_uses_of_some_words(finish_again, topics, small, tmp_path):
    encoding = {"use_encoder": by_parity, "encoded_words": ["Food1", "sport1"]}
    model = finish_again(small, **encoding)
    assert {word for word in model.words if len(model.senses(word)) > 1} == {"rock", "food1"}
    texts = ["food2 food1 food3", "food2 food1 food4", "food6 food1 food5"]
    odd, even, again = (model.tag(text)[1][1] for text in texts)
    assert odd == again != even

    model.save(tmp_path / "model.npz")
    assert mixtures.load(tmp_path / "model.npz", by_parity).tag(texts[0]) == model.tag(texts[0])
    without = mixtures.load(tmp_path / "model.npz")
    assert without.tag("stone1 rock") == model.tag("stone1 rock")
    with pytest.raises(InputError, match=r"by_parity.*use_encoder=f"):
        without.tag(texts[0])
    with pytest.raises(InputError, match="start was trained with the encoder .*by_parity"):
        mixtures.fit(jax.random.key(0), topics, start=model, use_encoder=np.stack)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ({"use_encoder": lambda tokens, _: np.zeros(len(tokens))}, "shape"),
        ({"use_encoder": lambda tokens, _: np.full((len(tokens), 3), np.nan)}, "finite"),
        ({"use_encoder": "bert"}, "must be a function"),
        ({"encoded_words": ["rock"]}, "needs an encoder"),
        ({"use_encoder": by_parity, "encoded_words": ["xyzzy"]}, "Not in the vocabulary: xyzzy"),
    ],
)
def test_bad_encoders_are_explained(finish_again, small, encoding, message):
    with pytest.raises(InputError, match=message):
        finish_again(small, **encoding)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_finishing_lowers_for_accelerators(split_model, small, platform, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    encoder, lexicon = split_model.inventory.encoder, text_reader(split_model).lexicon
    windows, passages = (
        np.zeros((8, 384, 2 * context_encoder.REACH + 1), "i"),
        np.zeros((8, 384), "i"),
    )
    vectors = np.zeros((8, 384, 2 * small.dim), "f")
    encode, fit = clusters._sharded_programs.__wrapped__(small, device_mesh(1))
    params = encoder.network, np.eye(small.dim, dtype="f")
    state = context_encoder._TrainingState(params, context_encoder._adam().init(params))
    batches = np.zeros((2, 512, windows.shape[-1]), "i"), np.zeros(2, "f")
    senses = entailment.Gaussian(vectors[:, 0], vectors[:, 0, :1])
    for program in [
        encode.trace((encoder, lexicon), windows),
        fit.trace(
            1.0,
            clusters._EncodedUses(vectors, vectors, passages, vectors[..., 0], vectors[:, 0, 0]),
        ),
        context_encoder._train_chunk.trace(state, lexicon, encoder.attention, *batches),
        entailment._descend.trace(
            np.zeros(8), senses, passages[:2], passages[0], entailment._adam()
        ),
    ]:
        text = program.lower(lowering_platforms=(platform,)).as_text()
        assert "dot_general" in text and "f64" not in text and "callback" not in text
        assert not stalls.scatter_adds_of_repeated_ids(text)
        assert all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)
