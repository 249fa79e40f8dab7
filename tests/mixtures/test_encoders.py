"""Senses from the user's encoder, and BERT against its equations in NumPy."""

import json

import jax
import numpy as np
import pytest
from scipy.special import erf, softmax

import mixtures
from mixtures import InputError, bert

TOPICS = ["music", "stone", "food", "sport"]
PIECES = ["[UNK]", "[CLS]", "[SEP]", "rock", *TOPICS, *(f"##{digit}" for digit in range(10))]
WIDTH, HEADS = 8, 2


def by_parity(tokens, positions):
    """It tells a word's uses apart by the next word's last digit, which the network ignores."""
    vectors = np.zeros((len(tokens), 80))
    for vector, own, at in zip(vectors, tokens, positions, strict=True):
        after = [*own, "0"][at + 1][-1]
        vector[(sum(map(ord, own[at])) * 2 + (own[at] == "food1" and after in "13579")) % 80] = 1
    return vectors


def test_any_function_can_read_the_uses_of_some_words(trained, topics, small, tmp_path):
    encoding = {"use_encoder": by_parity, "encoded_words": ["Food1", "sport1"]}
    model = mixtures.finish(trained, topics, small, **encoding)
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
    with pytest.raises(InputError, match="start reads uses with .*by_parity"):
        mixtures.fit(jax.random.key(0), topics, start=model, use_encoder=np.stack)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ({"use_encoder": lambda tokens, _: np.zeros(len(tokens))}, "shape"),
        ({"use_encoder": lambda tokens, _: np.full((len(tokens), 3), np.nan)}, "finite"),
        ({"use_encoder": "bert"}, "must be a function"),
        ({"encoded_words": ["rock"]}, "needs an encoder"),
        ({"use_encoder": by_parity, "encoded_words": ["xyzzy"]}, "rarer than min_uses"),
    ],
)
def test_bad_encoders_are_explained(trained, topics, small, encoding, message):
    with pytest.raises(InputError, match=message):
        mixtures.finish(trained, topics, small, **encoding)


def write_bert(folder, kind):
    """One layer of random weights. Returns them, by our names for the parts."""
    save_file = pytest.importorskip("safetensors.numpy").save_file
    rng, is_distilled, stored, parts = np.random.default_rng(0), kind == "distilbert", {}, {}
    stack = "transformer" if is_distilled else "encoder"
    names = {key: f"{stack}.layer.0.{own[is_distilled]}" for key, own in bert._LAYER.items()}
    for key, name in {**names, "norm": "embeddings.LayerNorm"}.items():
        shapes = [(WIDTH,) * (1 if "norm" in key else 2), (WIDTH,)]
        parts[key] = [rng.normal(0, 0.5, shape).astype("f") for shape in shapes]
        stored |= dict(zip([f"{name}.weight", f"{name}.bias"], parts[key], strict=True))
    for name in ["word", "position", "token_type"][: 3 - is_distilled]:
        parts[name] = rng.normal(size=(32, WIDTH)).astype("f")
        stored[f"embeddings.{name}_embeddings.weight"] = parts[name]
    folder.mkdir()
    save_file({f"{kind}.{key}": own for key, own in stored.items()}, folder / "model.safetensors")
    sizes = (
        ("n_layers", "n_heads") if is_distilled else ("num_hidden_layers", "num_attention_heads")
    )
    config = {"model_type": kind, sizes[0]: 1, sizes[1]: HEADS}
    (folder / "config.json").write_text(json.dumps(config))
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 99, "vocab": {p: n for n, p in enumerate(PIECES)}}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": model,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return parts


def hidden_states(parts, ids):
    def dense(key, x):
        return x @ parts[key][0].T + parts[key][1]

    def norm(key, x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * parts[key][0] + parts[
            key
        ][1]

    x = np.float64(parts["word"][ids] + parts["position"][: len(ids)])
    x = norm("norm", x + parts.get("token_type", [0])[0])
    q, k, v = (np.split(dense(key, x), HEADS, axis=1) for key in ("query", "key", "value"))
    heads = [softmax(q[h] @ k[h].T / np.sqrt(WIDTH / HEADS), axis=1) @ v[h] for h in range(HEADS)]
    x = norm("first_norm", x + dense("attended", np.hstack(heads)))
    wide = dense("wide", x)
    return norm("second_norm", x + dense("narrow", wide * (1 + erf(wide / np.sqrt(2))) / 2))


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_bert_gives_the_mean_state_of_a_words_pieces(tmp_path, kind):
    parts = write_bert(tmp_path / "tiny", kind)
    with jax.default_matmul_precision("highest"):
        found = bert.Encoder(str(tmp_path / "tiny"))([["rock", "food3", "xyzzy"], ["rock"]], [1, 0])
    pieces = ["[CLS]", "rock", "food", "##3", "[UNK]", "[SEP]"]
    first = hidden_states(parts, [*map(PIECES.index, pieces)])[2:4].mean(axis=0)
    np.testing.assert_allclose(found, [first, hidden_states(parts, [1, 3, 2])[1]], atol=1e-4)


def test_a_model_finds_its_bert_again_or_names_it(trained, topics, small, tmp_path):
    write_bert(folder := tmp_path / "tiny", "distilbert")
    encoding = {"use_encoder": bert.Encoder(str(folder)), "encoded_words": ["rock"]}
    (model := mixtures.finish(trained, topics, small, **encoding)).save(path := tmp_path / "m.npz")
    assert mixtures.load(path).novelty("rock", "food1 rock") == model.novelty("rock", "food1 rock")
    later = mixtures.fit(jax.random.key(0), ["food1 rock"] * 9, start=mixtures.load(path))
    assert later.novelty("rock", "food1 rock") == model.novelty("rock", "food1 rock")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        bert.Encoder(str(folder))
    folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="tiny is missing"):
        mixtures.load(path).novelty("rock", "food1 rock")
