"""A pre-trained BERT or DistilBERT as a `use_encoder`. Begin with `Encoder`.

BERT cuts each of our tokens into one or more *pieces*. This module needs the extra `encoders`,
whose libraries are imported only when an Encoder is made.
"""

import contextlib
import functools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from embedcore import fingerprints
from embedcore.errors import InputError, require

_DEFAULT_REACH = 10
_DEFAULT_PIECES = 32
_DEFAULT_SHARE_OF_LAYERS = 5 / 6
_BATCH_USES = 32
_CACHED_TOKENS = 2**18


class Encoder:
    """Encodes each use as the mean hidden state of its word's pieces, which gives [uses, width].

    Args:
        name: A model's name on the Hugging Face hub, or its folder.
        layers: The number of layers to run. By default it is five sixths of them, since the last
            ones specialise in predicting masked words.
        reach: The number of tokens that are read on either side of the word.
        pieces: The most pieces in a use. Those furthest from the word are left out to fit.
        download: Whether to fetch a model that is not on this machine.
    """

    def __init__(
        self,
        name: str,
        layers: int = 0,
        reach: int = _DEFAULT_REACH,
        pieces: int = _DEFAULT_PIECES,
        download: bool = True,
    ) -> None:
        folder = _find_folder(name, download)
        # A model stores this name, and `load_encoder` parses it.
        self.name = str(folder.resolve()) if Path(name).expanduser().is_dir() else name
        if (layers, reach, pieces) != (0, _DEFAULT_REACH, _DEFAULT_PIECES):
            self.name += f"#{layers},{reach},{pieces}"
        self._reach = reach
        self._length = pieces

        try:
            config = json.loads((folder / "config.json").read_bytes())
            model_type = config.get("model_type")
            require(
                model_type in ("bert", "distilbert"),
                f"{name} is a {model_type}, not a BERT or DistilBERT.",
            )
            total_layers = config.get("num_hidden_layers") or config["n_layers"]
            require(0 <= layers <= total_layers, f"{name} has {total_layers} layers, not {layers}.")
            if layers == 0:
                layers = max(round(total_layers * _DEFAULT_SHARE_OF_LAYERS), 1)
            self._heads = config.get("num_attention_heads") or config["n_heads"]
            self._params = _read_weights(folder / "model.safetensors", model_type, layers)
            tokenizer = _read_tokenizer(folder / "tokenizer.json")
        except InputError:
            raise
        except Exception as error:  # These libraries raise plain Exceptions.
            raise InputError(
                f"The encoder in {folder} is damaged or incomplete: {error}"
            ) from error

        @functools.lru_cache(_CACHED_TOKENS)
        def token_pieces(token: str) -> list[int]:
            text = token.replace("_", " ")  # A phrase's words are joined by underscores.
            return list(tokenizer.encode(text, add_special_tokens=False).ids)

        self._token_pieces = token_pieces
        special_ids = list(tokenizer.encode("", add_special_tokens=True).ids)
        self._cls_id = special_ids[0]
        self._sep_id = special_ids[1]

    def __call__(self, tokens: Sequence[Sequence[str]], positions: Sequence[int]) -> np.ndarray:
        """Returns [uses, F]: the hidden state of the word at each position in its tokens."""
        padded_count = math.ceil(len(tokens) / _BATCH_USES) * _BATCH_USES
        ids = np.zeros((padded_count, self._length), np.int32)
        is_piece = np.zeros_like(ids, bool)
        is_piece[:, 0] = True  # Even a row of padding needs something to attend to.
        is_word = np.zeros_like(ids, bool)
        for row, (use_tokens, position) in enumerate(zip(tokens, positions, strict=True)):
            use_ids, word_span = self._use_pieces(use_tokens, position)
            ids[row, : len(use_ids)] = use_ids
            is_piece[row, : len(use_ids)] = True
            is_word[row, word_span] = True

        vectors = []
        for start in range(0, padded_count, _BATCH_USES):
            batch = slice(start, start + _BATCH_USES)
            vectors.append(
                _word_states(self._params, ids[batch], is_piece[batch], is_word[batch], self._heads)
            )
        return np.vstack(vectors)[: len(tokens)]

    def _use_pieces(self, tokens: Sequence[str], position: int) -> tuple[list[int], slice]:
        """Returns the ids of one use's pieces, cut to fit, and where the word is among them."""
        word = self._token_pieces(tokens[position])[: self._length // 2]
        before = self._joined_pieces(tokens[max(position - self._reach, 0) : position])
        after = self._joined_pieces(tokens[position + 1 : position + 1 + self._reach])

        # Each side gets half of the room, and whatever the other side leaves unused.
        room = self._length - len(word) - 2  # [CLS] and [SEP] take two places.
        room_before = max(room // 2, room - len(after))
        before = before[max(len(before) - room_before, 0) :]
        after = after[: room - len(before)]

        word_start = 1 + len(before)
        ids = [self._cls_id, *before, *word, *after, self._sep_id]
        return ids, slice(word_start, word_start + len(word))

    def _joined_pieces(self, tokens: Sequence[str]) -> list[int]:
        return [piece for token in tokens for piece in self._token_pieces(token)]


def load_encoder(name: str) -> Encoder:
    """Loads the Encoder whose `name` a model has stored, without downloading it."""
    require(
        not fingerprints.is_description(name),
        f"This model was trained with the encoder {name}. Pass the same encoder: "
        "mixtures.load(path, use_encoder=f).",
    )
    match = re.fullmatch(r"(.*)#(\d+),(\d+),(\d+)", name)
    if match is None:
        return Encoder(name, download=False)
    source, layers, reach, pieces = match.groups()
    return Encoder(source, int(layers), int(reach), int(pieces), download=False)


# The network

_LAYER_NORM_EPSILON = 1e-12


@functools.partial(jax.jit, static_argnames="heads")
def _word_states(
    params: PyTree,
    ids: Int[Array, "uses pieces"],
    is_piece: Bool[Array, "uses pieces"],
    is_word: Bool[Array, "uses pieces"],
    heads: int,
) -> Float[Array, "uses width"]:
    """Runs the transformer, and averages the last hidden states of each use's word."""
    import flax.linen as nn  # It is slow to import, and only a model with an encoder needs it.

    def dense(weights: PyTree, inputs: Array) -> Array:
        module = nn.Dense(len(weights["bias"]))
        return jnp.asarray(module.apply({"params": weights}, inputs))

    def layer_norm(weights: PyTree, inputs: Array) -> Array:
        module = nn.LayerNorm(_LAYER_NORM_EPSILON, use_fast_variance=False)
        return jnp.asarray(module.apply({"params": weights}, inputs))

    embeddings = params["pieces"][ids] + params["positions"][: ids.shape[1]]
    states = layer_norm(params["norm"], embeddings)
    by_head = (*ids.shape, heads, -1)
    for layer in params["layers"]:
        attended = nn.dot_product_attention(
            query=dense(layer["query"], states).reshape(by_head),
            key=dense(layer["key"], states).reshape(by_head),
            value=dense(layer["value"], states).reshape(by_head),
            mask=is_piece[:, None, None],
        )
        attention_output = dense(layer["attention_output"], attended.reshape(states.shape))
        states = layer_norm(layer["attention_norm"], states + attention_output)
        mlp_hidden = nn.gelu(dense(layer["mlp_hidden"], states), approximate=False)
        states = layer_norm(layer["mlp_norm"], states + dense(layer["mlp_output"], mlp_hidden))

    word_sums = jnp.sum(states * is_word[..., None], axis=1)  # The mask zeroes the other pieces.
    return word_sums / is_word.sum(axis=1, keepdims=True).clip(min=1)


# Reading a pre-trained model's files

_FILES = ["config.json", "model.safetensors", "tokenizer.json"]

# Our name for each module of a layer, and its name in each model's weights.
_MODULE_NAMES = {
    "query": {"bert": "attention.self.query", "distilbert": "attention.q_lin"},
    "key": {"bert": "attention.self.key", "distilbert": "attention.k_lin"},
    "value": {"bert": "attention.self.value", "distilbert": "attention.v_lin"},
    "attention_output": {"bert": "attention.output.dense", "distilbert": "attention.out_lin"},
    "attention_norm": {"bert": "attention.output.LayerNorm", "distilbert": "sa_layer_norm"},
    "mlp_hidden": {"bert": "intermediate.dense", "distilbert": "ffn.lin1"},
    "mlp_output": {"bert": "output.dense", "distilbert": "ffn.lin2"},
    "mlp_norm": {"bert": "output.LayerNorm", "distilbert": "output_layer_norm"},
}
_LAYER_PREFIXES = {"bert": "encoder.layer", "distilbert": "transformer.layer"}


def _find_folder(name: str, download: bool) -> Path:
    """Returns the folder of a model's files: `name` itself, or else the hub's cached copy."""

    def is_complete(folder: Path) -> bool:
        return all((folder / file).is_file() for file in _FILES)

    folder = Path(name).expanduser()
    if not folder.is_dir():
        with _explain_missing_extra():
            from huggingface_hub import snapshot_download
        # The hub's client raises many types of error. The check below reports all of them.
        with contextlib.suppress(Exception):
            folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if download and not is_complete(folder):
            with contextlib.suppress(Exception):
                folder = Path(snapshot_download(name, allow_patterns=_FILES))
    require(
        is_complete(folder),
        f"The encoder {name} is missing. It is a folder with {', '.join(_FILES)}, or such a model "
        "on the Hugging Face hub, which mixtures.bert.Encoder(name) downloads.",
    )
    return folder


def _read_weights(path: Path, model_type: str, layer_count: int) -> PyTree:
    """Reads the embeddings and the first layers, as the float32 tree that `_word_states` takes."""
    with _explain_missing_extra():
        from safetensors.flax import load_file

    arrays = {}
    for stored_name, array in load_file(path).items():
        name = stored_name.removeprefix(f"{model_type}.")
        # Some checkpoints call a layer norm's parameters gamma and beta.
        arrays[name.replace(".gamma", ".weight").replace(".beta", ".bias")] = array

    positions = jnp.float32(arrays["embeddings.position_embeddings.weight"])
    if model_type == "bert":  # Every piece is in the first of BERT's two segments.
        positions += jnp.float32(arrays["embeddings.token_type_embeddings.weight"])[0]

    layers = []
    for number in range(layer_count):
        prefix = f"{_LAYER_PREFIXES[model_type]}.{number}"
        layer = {}
        for our_name, stored_names in _MODULE_NAMES.items():
            layer[our_name] = _flax_params(arrays, f"{prefix}.{stored_names[model_type]}")
        layers.append(layer)

    return {
        "pieces": jnp.float32(arrays["embeddings.word_embeddings.weight"]),
        "positions": positions,
        "norm": _flax_params(arrays, "embeddings.LayerNorm"),
        "layers": layers,
    }


def _flax_params(arrays: Mapping[str, Array], module: str) -> dict[str, Array]:
    """Returns the parameters of a dense layer or a layer norm, as flax lays them out."""
    weight = jnp.float32(arrays[f"{module}.weight"])
    bias = jnp.float32(arrays[f"{module}.bias"])
    if weight.ndim == 2:
        return {"kernel": weight.T, "bias": bias}
    return {"scale": weight, "bias": bias}


def _read_tokenizer(path: Path) -> Any:
    """Reads a tokeniser, without any padding or truncation. Its type depends on the version."""
    with _explain_missing_extra():
        from tokenizers import Tokenizer

    settings = json.loads(path.read_bytes())
    settings.update(padding=None, truncation=None)
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    if hasattr(tokenizer, "compile"):  # tokenizers needs this step from its version 1.0.
        return tokenizer.compile()
    return tokenizer


@contextlib.contextmanager
def _explain_missing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"An encoder needs {error.name}. In a clone: pip install '.[encoders]'"
        ) from error
