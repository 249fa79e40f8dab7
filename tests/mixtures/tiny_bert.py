"""Writes a BERT of one layer with random weights, as the Hugging Face hub lays one out."""

import json

import numpy as np
import pytest

from mixtures import transformer

TOPICS = ["music", "stone", "food", "sport"]
WHOLE_WORDS = ["music0", "stone0", "food0", "sport0"]  # The topics' other words have two pieces.
PIECES = ["[UNK]", "[CLS]", "[SEP]", "rock", "rocks", *TOPICS, *WHOLE_WORDS]
PIECES += [f"##{digit}" for digit in range(10)]
WIDTH = 8
HEADS = 2
_POSITIONS = 64
_HEAD_NAMES = {
    "bert": ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"),
    "distilbert": ("vocab_transform", "vocab_layer_norm"),
}
_HEAD_BIASES = {"bert": "cls.predictions.bias", "distilbert": "vocab_projector.bias"}


def write_bert(folder, kind, has_head=True, **settings):
    """Returns the weights, by our names for the parts. `settings` go in the config."""
    save_file = pytest.importorskip("safetensors.numpy").save_file
    rng = np.random.default_rng(0)
    is_distilled = kind == "distilbert"
    layer = f"{kind}.{'transformer' if is_distilled else 'encoder'}.layer.0"
    names = {key: f"{layer}.{name[kind]}" for key, name in transformer._LAYER_MODULES.items()}
    names["norm"] = f"{kind}.embeddings.LayerNorm"
    stored = {}
    parts = {}
    if has_head:
        names["head_hidden"], names["head_norm"] = _HEAD_NAMES[kind]
        parts["head_bias"] = stored[_HEAD_BIASES[kind]] = rng.normal(size=len(PIECES)).astype("f")
    for key, name in names.items():
        shapes = [(WIDTH,) * (1 if "norm" in key else 2), (WIDTH,)]
        parts[key] = [rng.normal(0, 0.5, shape).astype("f") for shape in shapes]
        stored[f"{name}.weight"], stored[f"{name}.bias"] = parts[key]
    tables = {"word": len(PIECES), "position": _POSITIONS}
    if not is_distilled:
        tables["token_type"] = 2
    for name, rows in tables.items():
        parts[name] = rng.normal(size=(rows, WIDTH)).astype("f")
        stored[f"{kind}.embeddings.{name}_embeddings.weight"] = parts[name]
    folder.mkdir()
    save_file(stored, folder / "model.safetensors")

    if is_distilled:
        sizes = {"n_layers": 1, "n_heads": HEADS}
    else:
        sizes = {"num_hidden_layers": 1, "num_attention_heads": HEADS}
    (folder / "config.json").write_text(json.dumps({"model_type": kind, **sizes, **settings}))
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
