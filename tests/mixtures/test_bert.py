"""BERT against its equations in NumPy."""

import json

import jax
import numpy as np
import pytest
from scipy.special import erf, softmax

import mixtures
from mixtures import (
    InputError,
    bert,
)

TOPICS = ["music", "stone", "food", "sport"]
PIECES = ["[UNK]", "[CLS]", "[SEP]", "rock", *TOPICS, *(f"##{digit}" for digit in range(10))]
WIDTH = 8
HEADS = 2


def write_bert(folder, kind):
    """One layer of random weights. Returns them, by our names for the parts."""
    save_file = pytest.importorskip("safetensors.numpy").save_file
    rng, is_distilled, stored, parts = np.random.default_rng(0), kind == "distilbert", {}, {}
    stack = "transformer" if is_distilled else "encoder"
    names = {key: f"{stack}.layer.0.{name[kind]}" for key, name in bert._MODULE_NAMES.items()}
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
        scale, bias = parts[key]
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * scale + bias

    x = np.float64(parts["word"][ids] + parts["position"][: len(ids)])
    x = norm("norm", x + parts.get("token_type", [0])[0])
    q, k, v = (np.split(dense(key, x), HEADS, axis=1) for key in ("query", "key", "value"))
    heads = [softmax(q[h] @ k[h].T / np.sqrt(WIDTH / HEADS), axis=1) @ v[h] for h in range(HEADS)]
    x = norm("attention_norm", x + dense("attention_output", np.hstack(heads)))
    wide = dense("mlp_hidden", x)
    return norm("mlp_norm", x + dense("mlp_output", wide * (1 + erf(wide / np.sqrt(2))) / 2))


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_bert_gives_the_mean_state_of_a_words_pieces(tmp_path, kind):
    parts = write_bert(tmp_path / "tiny", kind)
    with jax.default_matmul_precision("highest"):
        found = bert.Encoder(str(tmp_path / "tiny"))([["rock", "food3", "xyzzy"], ["rock"]], [1, 0])
    pieces = ["[CLS]", "rock", "food", "##3", "[UNK]", "[SEP]"]
    first = hidden_states(parts, [*map(PIECES.index, pieces)])[2:4].mean(axis=0)
    np.testing.assert_allclose(found, [first, hidden_states(parts, [1, 3, 2])[1]], atol=1e-4)


@pytest.mark.parametrize(
    ("position", "kept"), [(0, slice(0, 5)), (4, slice(2, 7)), (8, slice(4, 9))]
)
def test_a_long_use_keeps_the_pieces_nearest_to_its_word(tmp_path, position, kept):
    write_bert(tmp_path / "tiny", "distilbert")
    name = bert.Encoder(str(tmp_path / "tiny"), pieces=7).name
    encoder = bert.load_encoder(name)
    tokens = [*TOPICS, "rock", *TOPICS]
    whole, cut = encoder([tokens, tokens[kept]], [position, position - kept.start])
    assert encoder.name == name and name.endswith("#0,10,7")
    np.testing.assert_allclose(whole, cut, atol=1e-6)


@pytest.mark.usefixtures("train_on_one_device")
def test_a_model_finds_its_bert_again_or_names_it(finish_again, small, tmp_path):
    folder = tmp_path / "tiny"
    path = tmp_path / "model.npz"
    write_bert(folder, "distilbert")
    model = finish_again(small, use_encoder=bert.Encoder(str(folder)), encoded_words=["rock"])
    model.save(path)
    assert mixtures.load(path).novelty("rock", "food1 rock") == model.novelty("rock", "food1 rock")
    later = mixtures.fit(jax.random.key(0), ["food1 rock"] * 9, start=mixtures.load(path))
    assert later.novelty("rock", "food1 rock") == model.novelty("rock", "food1 rock")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        bert.Encoder(str(folder))
    folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="tiny is missing"):
        mixtures.load(path).novelty("rock", "food1 rock")
