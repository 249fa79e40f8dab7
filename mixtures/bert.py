"""A pre-trained BERT or DistilBERT as a `use_encoder`. Begin with `Encoder.read`.

It says two things about a use of a word. Its *state* is the word's hidden state in a late layer.
Its *substitutes* are the words that the masked language model finds likeliest in its place. The
word is not masked, so one pass over a passage serves all of the passage's uses.

BERT cuts each of our tokens into one or more *pieces*. `transformer.py` has the network.
"""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from embedcore import fingerprints
from embedcore.arrays import prefetch_map
from embedcore.device_arrays import in_batches
from embedcore.errors import require
from mixtures import transformer
from mixtures.transformer import Checkpoint, Head, Network

_SHARE_OF_LAYERS = 5 / 6  # The state is taken here, since the last layers specialise in guessing.
_SUBSTITUTES = 48  # For each use. A few of them will be the word's own forms.
_CACHED_TOKENS = 2**18


class Passage(NamedTuple):
    """Consecutive tokens, and the positions among them of the uses to read."""

    tokens: Sequence[str]
    positions: Sequence[int]


class Reading(NamedTuple):
    """What an encoder says about some uses. One with no head gives no substitutes."""

    states: Float[np.ndarray, "uses width"]
    substitutes: Int[np.ndarray, "uses K"] | None  # Piece ids, the likeliest first.
    logits: Float[np.ndarray, "uses K"] | None


class _Row(NamedTuple):
    """One input of the network."""

    ids: list[int]
    words: list[slice]  # The pieces of each use's word.


class Encoder:
    """A BERT or DistilBERT, to give to `fit` as its `use_encoder`.

    Args:
        name: A model's name on the Hugging Face hub, or its folder.
        download: Whether to fetch a model that is not on this machine.
    """

    def __init__(self, name: str, download: bool = True) -> None:
        checkpoint = Checkpoint(name, download)
        checkpoint.require_supported()
        self.name = checkpoint.name
        self._checkpoint = checkpoint
        self._pieces_of = functools.lru_cache(_CACHED_TOKENS)(checkpoint.pieces_of)
        self._network = checkpoint.read_network(_quickest_kernel_type())

    def __call__(self, tokens: Sequence[Sequence[str]], positions: Sequence[int]) -> np.ndarray:
        """Returns [uses, width]: the state of the word at each position in its own tokens."""
        return self._single_use_encoder(tokens, positions)

    @functools.cached_property
    def _single_use_encoder(self) -> "_SingleUseEncoder":
        return _SingleUseEncoder(self.name)

    def require_suited_to(self, words: Sequence[str]) -> None:
        """Refuses a cased model if the corpus with this vocabulary was put in lower case."""
        is_cased = any(
            piece != piece.lower() and not piece.startswith("[")  # [CLS] is no word.
            for piece in self._checkpoint.piece_ids
        )
        is_lower_case = all(word == word.lower() for word in words)
        mostly_has_case = sum(map(str.islower, words)) > len(words) / 2
        require(
            not (is_cased and is_lower_case and mostly_has_case),
            f"The encoder {self.name} is cased, but the corpus is in lower case, so it would "
            "misread every name. Choose an uncased one, such as google-bert/bert-base-uncased.",
        )

    def rows_of_pieces(self, words: Sequence[str]) -> Int[np.ndarray, " vocabulary"]:
        """Returns the row in `words` of each piece that is one of them, and −1 for the others."""
        piece_rows = np.full(len(self._network.embeddings.pieces), -1)
        for row, word in enumerate(words):
            if word in self._checkpoint.piece_ids:
                piece_rows[self._checkpoint.piece_ids[word]] = row
        return piece_rows

    def read(
        self, passages: Sequence[Passage], is_candidate: Bool[np.ndarray, " vocabulary"]
    ) -> Reading:
        """Reads each passage once. Only the pieces that `is_candidate` marks can be substitutes."""
        network = self._network
        rows = [self._row(passage) for passage in passages]
        layers = [_state_layer(len(network.layers)), len(network.layers)]
        states, last_states = _word_states(network, rows, layers)
        if network.head is None:
            return Reading(states, substitutes=None, logits=None)
        guess = functools.partial(_likeliest_pieces, network.head, jnp.asarray(is_candidate))
        logits, substitutes = in_batches(guess, last_states, _GUESSES_AT_ONCE)
        return Reading(states, substitutes, logits)

    def _row(self, passage: Passage) -> _Row:
        """Cuts a passage into pieces. If they are too many, the longest tokens lose their ends."""
        by_token = [self._pieces_of(token) for token in passage.tokens]
        if sum(map(len, by_token)) > self.most_tokens:
            by_token = [pieces[: self.most_tokens // len(by_token)] for pieces in by_token]
        starts = list(itertools.accumulate(map(len, by_token), initial=1))
        return _Row(
            ids=[self._checkpoint.first_id, *itertools.chain(*by_token), self._checkpoint.last_id],
            words=[slice(starts[position], starts[position + 1]) for position in passage.positions],
        )

    @property
    def most_tokens(self) -> int:
        """The length of the longest passage that can be read. [CLS] and [SEP] take two places."""
        return len(self._network.embeddings.positions) - 2


def load_encoder(name: str, reads_passages: bool) -> "Encoder | _SingleUseEncoder":
    """Loads the encoder whose `name` a model has stored, without downloading it."""
    require(
        not fingerprints.is_description(name),
        f"This model was trained with the encoder {name}. Pass the same encoder: "
        "mixtures.load(path, use_encoder=f).",
    )
    return Encoder(name, download=False) if reads_passages else _SingleUseEncoder(name)


def _quickest_kernel_type() -> type:
    """Returns bfloat16 where the hardware multiplies it, which moves a state by under 1%.

    There it is several times as fast as float32. On any other CPU it takes 1.6 times as long.
    """
    cpu_features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    has_matrix_units = jax.default_backend() != "cpu" or "AVX512_SPR" in cpu_features
    return jnp.bfloat16 if has_matrix_units else jnp.float32


def _state_layer(layer_count: int) -> int:
    return max(round(layer_count * _SHARE_OF_LAYERS), 1)


_GUESSES_AT_ONCE = 256


@jax.jit
def _likeliest_pieces(head: Head, is_candidate: Array, states: Array) -> tuple[Array, Array]:
    logits = jnp.where(is_candidate, head(states), -jnp.inf)
    return jax.lax.top_k(logits, min(_SUBSTITUTES, len(is_candidate)))


# Batches

_CPU_BATCH_PIECES = 1024
_ACCELERATOR_BATCH_PIECES = 2**15
_LENGTHS_PER_OCTAVE = 4  # Rows are padded to 16, 20, 24, 28, 32, 40, 48 ... pieces.
_SHORTEST_ROW = 16
_THREADS = 2  # One batch at a time leaves a CPU's cores partly idle.
_FEW_ROWS = 4  # These are quicker one by one than in a padded batch.


def _word_states(network: Network, rows: Sequence[_Row], layers: Sequence[int]) -> np.ndarray:
    """Returns [layers, uses, width]: the mean state of each word's pieces. Layers count from 1."""
    most_pieces, width = network.embeddings.positions.shape
    first_uses = list(itertools.accumulate((len(row.words) for row in rows), initial=0))
    word_states = np.empty((len(layers), first_uses[-1], width), np.float32)
    network = network._replace(layers=network.layers[: max(layers)])

    def read_batch(batch: tuple[list[int], tuple[int, int]]) -> None:
        numbers, shape = batch
        ids = np.zeros(shape, np.int32)
        is_piece = np.zeros(shape, bool)
        is_piece[:, 0] = True  # Even a row of padding needs something to attend to.
        for place, number in enumerate(numbers):
            ids[place, : len(rows[number].ids)] = rows[number].ids
            is_piece[place, : len(rows[number].ids)] = True

        by_layer = list(transformer.hidden_states(network, ids, is_piece))
        states = np.stack([by_layer[layer - 1] for layer in layers])
        for place, number in enumerate(numbers):
            for use, word in enumerate(rows[number].words, start=first_uses[number]):
                piece_count = max(word.stop - word.start, 1)
                word_states[:, use] = states[:, place, word].sum(axis=1) / piece_count

    batches = _batches([len(row.ids) for row in rows], most_pieces)
    list(prefetch_map(read_batch, batches, _THREADS))
    return word_states


def _batches(
    lengths: Sequence[int], most_pieces: int
) -> Iterator[tuple[list[int], tuple[int, int]]]:
    """Groups rows of like length. It yields their numbers, and one of a few padded shapes."""
    is_cpu = jax.default_backend() == "cpu"
    batch_pieces = _CPU_BATCH_PIECES if is_cpu else _ACCELERATOR_BATCH_PIECES
    longest_first = np.argsort(lengths, kind="stable")[::-1].tolist()
    while longest_first:
        length = min(_padded_length(lengths[longest_first[0]]), most_pieces)
        size = 1 if len(longest_first) <= _FEW_ROWS else batch_pieces // length
        yield longest_first[:size], (size, length)
        del longest_first[:size]


def _padded_length(length: int) -> int:
    step = 2 ** math.floor(math.log2(length)) / _LENGTHS_PER_OCTAVE
    return max(int(math.ceil(length / step) * step), _SHORTEST_ROW)


# Reading each use alone


class _SingleUseEncoder:
    """Gives each use's state from its own few tokens, in float32, and no substitutes.

    A model that facetmix 0.2 stored was fitted to exactly these states, and gets them also when it
    calls an `Encoder` as a function. Such a model's name for its encoder may end in its settings,
    as "#layers,reach,pieces".
    """

    def __init__(self, name: str) -> None:
        self.name = name
        match = re.fullmatch(r"(.*)#(\d+),(\d+),(\d+)", name)
        source, layer, reach, pieces = match.groups() if match else (name, "0", "10", "32")
        self._checkpoint = Checkpoint(source, download=False)
        self._network = self._checkpoint.read_network(jnp.float32)
        self._layer = int(layer) or _state_layer(self._checkpoint.layer_count)
        self._reach = int(reach)
        self._most_pieces = int(pieces)

    def __call__(self, tokens: Sequence[Sequence[str]], positions: Sequence[int]) -> np.ndarray:
        rows = list(itertools.starmap(self._row, zip(tokens, positions, strict=True)))
        (states,) = _word_states(self._network, rows, [self._layer])
        return states

    def _row(self, tokens: Sequence[str], position: int) -> _Row:
        """Cuts one use into pieces, and leaves out those furthest from the word to fit."""

        def pieces_of(some_tokens: Sequence[str]) -> list[int]:
            return [piece for token in some_tokens for piece in self._checkpoint.pieces_of(token)]

        word = pieces_of([tokens[position]])[: self._most_pieces // 2]
        before = pieces_of(tokens[max(position - self._reach, 0) : position])
        after = pieces_of(tokens[position + 1 : position + 1 + self._reach])

        # Each side gets half of the room, and whatever the other side leaves unused.
        room = self._most_pieces - len(word) - 2
        room_before = max(room // 2, room - len(after))
        before = before[max(len(before) - room_before, 0) :]
        after = after[: room - len(before)]

        ids = [self._checkpoint.first_id, *before, *word, *after, self._checkpoint.last_id]
        return _Row(ids, words=[slice(1 + len(before), 1 + len(before) + len(word))])
