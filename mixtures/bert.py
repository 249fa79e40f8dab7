"""A pre-trained BERT or DistilBERT as a `use_encoder`. It needs the extra `encoders`."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from embedcore import fingerprints
from embedcore.errors import InputError, require

_FILES = ["config.json", "model.safetensors", "tokenizer.json"]
_LAYER = {  # Each part's name in BERT's weights, and in DistilBERT's.
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attended": ("attention.output.dense", "attention.out_lin"),
    "first_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "wide": ("intermediate.dense", "ffn.lin1"),
    "narrow": ("output.dense", "ffn.lin2"),
    "second_norm": ("output.LayerNorm", "output_layer_norm"),
}
_BATCH = 32


class Encoder:
    """Gives the mean hidden state of a word's pieces, [uses, width].

    Args:
        name: A model's name on the Hugging Face hub, or its folder.
        layers: How many to run. By default five sixths of them, as the last serve the masked task.
        reach: Words that are read on either side.
        pieces: The most that a use has. The words furthest from it are left out to fit.
        download: Whether to fetch a model that is not on this machine.
    """

    def __init__(
        self, name: str, layers: int = 0, reach: int = 10, pieces: int = 32, download: bool = True
    ) -> None:
        folder = _folder(name, download)
        with _needing_the_extra():
            from safetensors.flax import load_file
            from tokenizers import Tokenizer
        own = str(folder.resolve()) if Path(name).expanduser().is_dir() else name
        self.name = (
            own if (layers, reach, pieces) == (0, 10, 32) else f"{own}#{layers},{reach},{pieces}"
        )
        self._reach, self._length = reach, pieces
        try:
            config = json.loads((folder / _FILES[0]).read_bytes())
            kind = config.get("model_type")
            require(
                kind in ("bert", "distilbert"), f"{name} is a {kind}, not a BERT or DistilBERT."
            )
            total = config.get("num_hidden_layers") or config["n_layers"]
            require(0 <= layers <= total, f"{name} has {total} layers, not {layers}.")
            stored = load_file(folder / _FILES[1])
            self._params = _arranged(stored, kind, layers or max(round(total * 5 / 6), 1))
            tokenizer = _tokenizer(Tokenizer, folder / _FILES[2])
        except InputError:
            raise
        except Exception as error:  # These libraries raise plain Exceptions.
            raise InputError(
                f"The encoder in {folder} is damaged or incomplete: {error}"
            ) from error
        self._pieces = functools.lru_cache(2**18)(tokenizer)
        self._ends = tokenizer("", with_ends=True)
        self._run = _compiled(config.get("num_attention_heads") or config["n_heads"])

    def __call__(self, tokens: Sequence[Sequence[str]], positions: Sequence[int]) -> np.ndarray:
        ids = np.zeros((-(-len(tokens) // _BATCH) * _BATCH, self._length), np.int32)
        is_real, is_word = np.zeros_like(ids, bool), np.zeros_like(ids, bool)
        is_real[:, 0] = True
        for row, (own, at) in enumerate(zip(tokens, positions, strict=True)):
            word = self._pieces(own[at].replace("_", " "))[: self._length // 2]
            before, after = (
                [piece for token in side for piece in self._pieces(token.replace("_", " "))]
                for side in (own[max(at - self._reach, 0) : at], own[at + 1 : at + 1 + self._reach])
            )
            room = self._length - 2 - len(word)
            before = before[len(before) - min(len(before), max(room // 2, room - len(after))) :]
            whole = [self._ends[0], *before, *word, *after[: room - len(before)], self._ends[1]]
            ids[row, : len(whole)], is_real[row, : len(whole)] = whole, True
            is_word[row, 1 + len(before) :][: len(word)] = True
        batches = zip(
            *(x.reshape(-1, _BATCH, self._length) for x in (ids, is_real, is_word)), strict=True
        )
        return np.vstack([self._run(self._params, *batch) for batch in batches])[: len(tokens)]


def remembered(name: str) -> Encoder:
    """The encoder that a model names, if it is on this machine."""
    require(
        not name.startswith(fingerprints.DESCRIPTION_PREFIX),
        f"This model reads uses with {name}. Give it again: mixtures.load(path, use_encoder=f).",
    )
    name, numbers = re.fullmatch(r"(.*?)(?:#(\d+,\d+,\d+))?", name).groups("0,10,32")  # type: ignore[union-attr]
    layers, reach, pieces = map(int, numbers.split(","))
    return Encoder(name, layers, reach, pieces, download=False)


@functools.cache
def _compiled(heads: int) -> Any:
    import flax.linen as nn

    def dense(params: Any, x: jax.Array) -> jax.Array:
        return nn.Dense(len(params["bias"])).apply({"params": params}, x)  # type: ignore[return-value]

    def norm(params: Any, x: jax.Array) -> jax.Array:
        return nn.LayerNorm(1e-12, use_fast_variance=False).apply({"params": params}, x)  # type: ignore[return-value]

    @jax.jit
    def run(params: Any, ids: jax.Array, is_real: jax.Array, is_word: jax.Array) -> jax.Array:
        x = norm(params["norm"], params["words"][ids] + params["places"][: ids.shape[1]])
        for layer in params["layers"]:
            q, k, v = (dense(layer[key], x).reshape(*ids.shape, heads, -1) for key in [*_LAYER][:3])
            attended = nn.dot_product_attention(q, k, v, mask=is_real[:, None, None])
            x = norm(layer["first_norm"], x + dense(layer["attended"], attended.reshape(x.shape)))
            wide = nn.gelu(dense(layer["wide"], x), approximate=False)
            x = norm(layer["second_norm"], x + dense(layer["narrow"], wide))
        return jnp.sum(x * is_word[..., None], axis=1) / is_word.sum(axis=1, keepdims=True).clip(1)

    return run


def _arranged(stored: Mapping[str, Any], kind: str, layers: int) -> dict[str, Any]:
    weights = {
        key.removeprefix(f"{kind}.").replace(".gamma", ".weight").replace(".beta", ".bias"): own
        for key, own in stored.items()
    }

    def part(name: str) -> dict[str, Any]:
        weight, bias = (jnp.float32(weights[f"{name}.{each}"]) for each in ("weight", "bias"))
        return {"bias": bias, **({"kernel": weight.T} if weight.ndim == 2 else {"scale": weight})}

    def table(name: str) -> jax.Array:
        return jnp.float32(weights[f"embeddings.{name}_embeddings.weight"])

    is_distilled = kind == "distilbert"
    stack = "transformer" if is_distilled else "encoder"
    return {
        "words": table("word"),
        "places": table("position") + (0 if is_distilled else table("token_type")[0]),
        "norm": part("embeddings.LayerNorm"),
        "layers": [
            {
                key: part(f"{stack}.layer.{number}.{own[is_distilled]}")
                for key, own in _LAYER.items()
            }
            for number in range(layers)
        ],
    }


def _tokenizer(kind: Any, path: Path) -> Any:
    """A function from a text to its pieces' ids."""
    stored = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer = kind.from_str(json.dumps(stored))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From 1.0.
    return lambda text, with_ends=False: list(
        tokenizer.encode(text, add_special_tokens=with_ends).ids
    )


def _folder(name: str, download: bool) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        with _needing_the_extra():
            from huggingface_hub import snapshot_download
        for only_local in (True, False)[: 1 + download]:
            with contextlib.suppress(Exception):  # The hub's client raises many kinds.
                folder = Path(
                    snapshot_download(name, allow_patterns=_FILES, local_files_only=only_local)
                )
            if all((folder / file).is_file() for file in _FILES):
                break
    require(
        all((folder / file).is_file() for file in _FILES),
        f"The encoder {name} is missing. It is a folder with {', '.join(_FILES)}, or such a model "
        "on the Hugging Face hub, which mixtures.bert.Encoder(name) downloads.",
    )
    return folder


@contextlib.contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"An encoder needs {error.name}. In a clone: pip install '.[encoders]'"
        ) from error
