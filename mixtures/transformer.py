"""BERT's network (Devlin et al. 2019), which DistilBERT shares, and the files of a checkpoint.

BERT cuts each of our tokens into one or more *pieces*. Begin with `hidden_states`. Reading a
checkpoint needs the extra `encoders`, whose libraries are imported only then.
"""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from embedcore.errors import InputError, require


class Dense(NamedTuple):
    """A linear layer. It multiplies in its kernel's type, and sums in float32."""

    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, inputs: Array) -> Array:
        precision = "highest" if self.kernel.dtype == jnp.float32 else None
        products = jnp.matmul(
            inputs.astype(self.kernel.dtype),
            self.kernel,
            precision=precision,
            preferred_element_type=jnp.float32,
        )
        return products + self.bias


class LayerNorm(NamedTuple):
    scale: Float[Array, " width"]
    bias: Float[Array, " width"]
    epsilon: float

    def __call__(self, inputs: Array) -> Array:
        centred = inputs - inputs.mean(axis=-1, keepdims=True)
        variance = jnp.mean(centred**2, axis=-1, keepdims=True)
        return centred * jax.lax.rsqrt(variance + self.epsilon) * self.scale + self.bias


class Embeddings(NamedTuple):
    pieces: Float[Array, "vocabulary width"]
    positions: Float[Array, "most_pieces width"]
    norm: LayerNorm


class Layer(NamedTuple):
    query: Dense
    key: Dense
    value: Dense
    attention_output: Dense
    attention_norm: LayerNorm
    mlp_hidden: Dense
    mlp_output: Dense
    mlp_norm: LayerNorm


class Head(NamedTuple):
    """The masked language model's head, which scores every piece as the filler of a place."""

    hidden: Dense
    norm: LayerNorm
    output: Dense

    def __call__(self, states: Array) -> Array:
        return self.output(self.norm(_gelu(self.hidden(states))))


class Network(NamedTuple):
    embeddings: Embeddings
    layers: list[Layer]
    attention_heads: int
    head: Head | None  # A checkpoint that was tuned for another task has none.


def hidden_states(
    network: Network, ids: Int[Any, "passages pieces"], is_piece: Bool[Any, "passages pieces"]
) -> Iterator[Float[Array, "passages pieces width"]]:
    """Yields the states after each layer. All layers run one program, so that little compiles."""
    states = _embed(network.embeddings, ids)
    for layer in network.layers:
        states = _apply_layer(layer, states, is_piece, network.attention_heads)
        yield states


@jax.jit
def _embed(embeddings: Embeddings, ids: Array) -> Array:
    return embeddings.norm(embeddings.pieces[ids] + embeddings.positions[: ids.shape[1]])


@functools.partial(jax.jit, static_argnames="heads")
def _apply_layer(layer: Layer, states: Array, is_piece: Array, heads: int) -> Array:
    by_head = (*is_piece.shape, heads, -1)
    with jax.default_matmul_precision("highest"):
        attended = jax.nn.dot_product_attention(
            query=layer.query(states).reshape(by_head),
            key=layer.key(states).reshape(by_head),
            value=layer.value(states).reshape(by_head),
            mask=is_piece[:, None, None],
        )
    states = layer.attention_norm(states + layer.attention_output(attended.reshape(states.shape)))
    return layer.mlp_norm(states + layer.mlp_output(_gelu(layer.mlp_hidden(states))))


def _gelu(x: Array) -> Array:
    """The exact GELU. JAX's own takes three times as long on a CPU."""
    return x * (1 + jax.lax.erf(x / 2**0.5)) / 2


# A checkpoint's files

_REQUIRED_FILES = ["config.json", "model.safetensors"]
_TOKENIZER_FILES = ["tokenizer.json", "vocab.txt"]  # Either will do.

# `hidden_states` is exact only if the config has these values, or lacks the setting.
_SUPPORTED_SETTINGS = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}

# Our name for each module, and its name in each model's weights.
_LAYER_PREFIXES = {"bert": "encoder.layer", "distilbert": "transformer.layer"}
_LAYER_MODULES = {
    "query": {"bert": "attention.self.query", "distilbert": "attention.q_lin"},
    "key": {"bert": "attention.self.key", "distilbert": "attention.k_lin"},
    "value": {"bert": "attention.self.value", "distilbert": "attention.v_lin"},
    "attention_output": {"bert": "attention.output.dense", "distilbert": "attention.out_lin"},
    "attention_norm": {"bert": "attention.output.LayerNorm", "distilbert": "sa_layer_norm"},
    "mlp_hidden": {"bert": "intermediate.dense", "distilbert": "ffn.lin1"},
    "mlp_output": {"bert": "output.dense", "distilbert": "ffn.lin2"},
    "mlp_norm": {"bert": "output.LayerNorm", "distilbert": "output_layer_norm"},
}
_HEAD_MODULES = {
    "hidden": {"bert": "cls.predictions.transform.dense", "distilbert": "vocab_transform"},
    "norm": {"bert": "cls.predictions.transform.LayerNorm", "distilbert": "vocab_layer_norm"},
    "output": {"bert": "cls.predictions.decoder", "distilbert": "vocab_projector"},
}


class Checkpoint:
    """The files of a pre-trained BERT or DistilBERT.

    Args:
        name: A model's name on the Hugging Face hub, or its folder.
        download: Whether to fetch a model that is not on this machine.

    Attributes:
        name: The name on the hub, or the folder's absolute path.
        piece_ids: The id of each piece of the vocabulary.
    """

    def __init__(self, name: str, download: bool) -> None:
        self._folder = _find_folder(name, download)
        self.name = str(self._folder.resolve()) if Path(name).expanduser().is_dir() else name
        with self._explain_damage():
            self.config = json.loads((self._folder / "config.json").read_bytes())
            self._kind = self.config.get("model_type")
            require(
                self._kind in _LAYER_PREFIXES,
                f"{name} is a {self._kind}, not a BERT or DistilBERT.",
            )
            self.layer_count = self.config.get("num_hidden_layers") or self.config["n_layers"]
            self._tokenizer, self.piece_ids = _build_tokenizer(_describe_tokenizer(self._folder))
            self.first_id, self.last_id = self._tokenizer.encode("", add_special_tokens=True).ids

    def require_supported(self) -> None:
        """Refuses a variant of BERT that our network would compute wrongly."""
        for setting, supported in _SUPPORTED_SETTINGS.items():
            value = self.config.get(setting, supported)
            require(
                value == supported,
                f"The encoder {self.name} has {setting}={value!r}, but only {supported!r} can be "
                "run here. Choose another, such as google-bert/bert-base-uncased.",
            )

    def pieces_of(self, token: str) -> list[int]:
        """Returns the ids of a token's pieces. A token such as "_" has none."""
        text = token.replace("_", " ")  # A phrase's words are joined by underscores.
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def read_network(self, kernel_type: Any) -> Network:
        """Reads the weights, with the linear layers' kernels as `kernel_type`."""
        with self._explain_damage():
            arrays = _read_arrays(self._folder / "model.safetensors", self._kind)
            epsilon = self.config.get("layer_norm_eps", 1e-12)

            def module(name: str) -> Any:
                weight = arrays[f"{name}.weight"]
                bias = jnp.float32(arrays[f"{name}.bias"])
                if weight.ndim == 2:
                    return Dense(weight.T.astype(kernel_type), bias)
                return LayerNorm(jnp.float32(weight), bias, epsilon)

            def modules(names: Mapping[str, Mapping[str, str]], prefix: str) -> dict[str, Any]:
                return {ours: module(prefix + theirs[self._kind]) for ours, theirs in names.items()}

            pieces = jnp.float32(arrays["embeddings.word_embeddings.weight"])
            positions = jnp.float32(arrays["embeddings.position_embeddings.weight"])
            if self._kind == "bert":  # Every piece is in the first of BERT's two segments.
                positions += jnp.float32(arrays["embeddings.token_type_embeddings.weight"])[0]
            layers = [
                Layer(**modules(_LAYER_MODULES, f"{_LAYER_PREFIXES[self._kind]}.{number}."))
                for number in range(self.layer_count)
            ]
            has_head = f"{_HEAD_MODULES['hidden'][self._kind]}.weight" in arrays
            return Network(
                embeddings=Embeddings(pieces, positions, module("embeddings.LayerNorm")),
                layers=layers,
                attention_heads=self.config.get("num_attention_heads") or self.config["n_heads"],
                head=Head(**modules(_HEAD_MODULES, "")) if has_head else None,
            )

    @contextlib.contextmanager
    def _explain_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # These libraries raise plain Exceptions.
            raise InputError(
                f"The encoder in {self._folder} is damaged or incomplete: {error}"
            ) from error


def _find_folder(name: str, download: bool) -> Path:
    """Returns the folder of a model's files: `name` itself, or else the hub's cached copy."""

    def is_complete(folder: Path) -> bool:
        has_tokenizer = any((folder / file).is_file() for file in _TOKENIZER_FILES)
        return has_tokenizer and all((folder / file).is_file() for file in _REQUIRED_FILES)

    folder = Path(name).expanduser()
    hubs_answer = ""
    if not folder.is_dir():
        with _explain_missing_extra():
            from huggingface_hub import hf_hub_download

        for local_files_only in [True, False] if download else [True]:
            for file in [*_REQUIRED_FILES, *_TOKENIZER_FILES, "tokenizer_config.json"]:
                try:
                    path = hf_hub_download(name, file, local_files_only=local_files_only)
                    folder = Path(path).parent
                except Exception as error:  # The hub's client raises many types of error.
                    if file in _REQUIRED_FILES and not local_files_only:
                        hubs_answer = f" Fetching {file} failed: {error}"
            if is_complete(folder):
                break
    remedy = hubs_answer if download else " In Python, mixtures.bert.Encoder(name) downloads one."
    require(
        is_complete(folder),
        f"The encoder {name} is missing. It must be a folder with config.json, model.safetensors "
        f"and tokenizer.json or vocab.txt, or such a model on the Hugging Face hub.{remedy}",
    )
    return folder


def _read_arrays(path: Path, kind: str) -> dict[str, Array]:
    """Reads a checkpoint's arrays, under one spelling of their names."""
    with _explain_missing_extra():
        from safetensors.flax import load_file

    arrays = {}
    for stored_name, array in load_file(path).items():
        name = stored_name.removeprefix(f"{kind}.")
        # Some checkpoints call a layer norm's parameters gamma and beta.
        arrays[name.replace(".gamma", ".weight").replace(".beta", ".bias")] = array

    # The head's output layer usually shares its arrays, and they are stored only once.
    output = _HEAD_MODULES["output"][kind]
    arrays.setdefault(f"{output}.weight", arrays["embeddings.word_embeddings.weight"])
    if "cls.predictions.bias" in arrays:
        arrays.setdefault(f"{output}.bias", arrays["cls.predictions.bias"])
    return arrays


def _describe_tokenizer(folder: Path) -> dict[str, Any]:
    """Returns the content of tokenizer.json, or makes it from the older vocab.txt."""
    if (folder / "tokenizer.json").is_file():
        description = json.loads((folder / "tokenizer.json").read_bytes())
        return description | {"padding": None, "truncation": None}

    settings_file = folder / "tokenizer_config.json"
    settings = json.loads(settings_file.read_bytes()) if settings_file.is_file() else {}
    pieces = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    ids = {piece: number for number, piece in enumerate(pieces)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", ids["[CLS]"]],
            "sep": ["[SEP]", ids["[SEP]"]],
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }


def _build_tokenizer(description: Mapping[str, Any]) -> tuple[Any, dict[str, int]]:
    """Returns a tokeniser, whose type depends on the library's version, and each piece's id."""
    with _explain_missing_extra():
        from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_str(json.dumps(description))
    if hasattr(tokenizer, "compile"):  # tokenizers needs this step from its version 1.0.
        tokenizer = tokenizer.compile()
    vocabulary = description["model"]["vocab"]
    if isinstance(vocabulary, list):  # A unigram model lists its pieces, each with a score.
        return tokenizer, {piece: number for number, (piece, _) in enumerate(vocabulary)}
    return tokenizer, vocabulary


@contextlib.contextmanager
def _explain_missing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"An encoder needs {error.name}. In a clone: pip install '.[encoders]'"
        ) from error
