"""A text corpus as an array of token ids. Begin with `Corpus.from_texts`.

`encode_corpus` turns text into ids in bounded memory, and `without_repeats` removes boilerplate.

A *piece* is a part of a document that ends between two tokens. Readers give long documents in
pieces, so that no document needs to fit in memory. A *gap* is a position in the tokens just before
which words were left out, such as rare words. Quotations from the corpus mark the gaps.
"""

import collections
import dataclasses
import io
import itertools
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from embedcore.errors import require
from embedcore.tokenizer import Text, Tokenizer, as_tokenizer, checked_texts, require_short_tokens

PHRASE_THRESHOLD = 0.5  # This lies halfway from chance to two words that only occur together.
GAP = -2  # In a quotation, this id stands for the words that a Corpus left out.

# A piece's text, and whether the piece is the last of its document.
Piece = tuple[str, bool]
# The same, where the text may also be a list of tokens.
_TextPiece = tuple[Text, bool]


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """A vocabulary, commonest word first, and a text as indices into that vocabulary.

    Words that occur fewer than `min_count` times are left out, and so are the documents that this
    leaves empty.

    Attributes:
        words: The vocabulary of V words.
        counts: int64 [V]. How often each word occurs.
        tokens: int32 [T]. The ids of all documents' tokens, in order. It may be a memory map.
        ends: int64 [documents]. The position in `tokens` just after each document.
        tokenizer: The tokeniser that made the tokens, and that splits new text in the same way.
        gaps: int64, sorted. The positions in `tokens` before which words were left out.
        read_with: The keywords with which `read_corpus` would read other text in the same way.
    """

    words: tuple[str, ...]
    counts: np.ndarray
    tokens: np.ndarray
    ends: np.ndarray
    tokenizer: Tokenizer = Tokenizer()
    gaps: np.ndarray | tuple[int, ...] = ()
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[Text],
        min_count: int = 5,
        *,
        tokenizer: Tokenizer | str | None = None,
        phrases: bool = False,
        phrase_threshold: float = PHRASE_THRESHOLD,
    ) -> "Corpus":
        """Builds a corpus from `texts`, each of which is one document.

        Args:
            texts: Strings, or lists of tokens, which are taken as they are.
            min_count: Words that occur fewer times are dropped.
            tokenizer: A `Tokenizer` or its name. By default "words", or "whitespace" for lists.
            phrases: Whether to join pairs such as "new york". This holds `texts` in memory.
            phrase_threshold: A number between 0 and 1. A higher threshold finds fewer phrases.

        Example:
            >>> Corpus.from_texts(["The rock band.", "The hard rock!"], min_count=2).words
            ('the', 'rock')
        """
        texts, tokenizer = checked_texts(texts, tokenizer)
        if phrases:
            texts = list(texts)  # The texts are read twice.
            tokenizer = tokenizer.with_phrases(texts, min_count, phrase_threshold)
        whole_documents = ((text, True) for text in texts)
        return cls.from_pieces(whole_documents, min_count, tokenizer=tokenizer)

    @classmethod
    def from_pieces(
        cls,
        pieces: Iterable[_TextPiece],
        min_count: int,
        name: str = "The corpus",
        tokenizer: Tokenizer | str = "words",
    ) -> "Corpus":
        """Builds a corpus from documents that come in pieces.

        Args:
            pieces: Pairs of a text and whether a document ends with that text.
            min_count: Words that occur fewer times are dropped.
            name: What error messages call the corpus.
            tokenizer: A `Tokenizer` or its name.
        """
        tokenizer = as_tokenizer(tokenizer)
        store = io.BytesIO()
        encoded = encode_corpus(pieces, tokenizer, min_count, store, name)
        return cls(
            words=encoded.words,
            counts=encoded.counts,
            tokens=np.frombuffer(store.getbuffer(), np.int32),
            ends=encoded.ends,
            tokenizer=tokenizer,
            gaps=encoded.gaps,
            read_with={"min_count": int(min_count)},
        )

    def mark_gaps(self, windows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Inserts the id GAP into windows of tokens, wherever the corpus left words out.

        A window keeps its width and its middle token, so each GAP pushes an outer token out.

        Args:
            windows: [n, 2 * reach + 1]. The ids around each position. A negative id is padding.
            positions: [n]. The position in `tokens` of each window's middle token.
        """
        reach = windows.shape[1] // 2
        gaps = np.asarray(self.gaps, np.int64)
        token_positions = positions[:, None] + np.arange(-reach, reach + 1)
        # This is np.isin(token_positions, gaps), by binary search in the sorted gaps.
        gaps_before = gaps.searchsorted(token_positions, side="left")
        follows_gap = gaps.searchsorted(token_positions, side="right") > gaps_before
        # A gap is shown only between two tokens, and not beside padding.
        follows_gap[:, 1:] &= (windows[:, 1:] >= 0) & (windows[:, :-1] >= 0)

        # Spread the tokens over a row of GAPs that is twice as wide, skipping a column before each
        # token that follows a gap. Then cut the original width out of the middle.
        columns = np.cumsum(np.where(follows_gap, 2, 1), axis=1)
        columns_from_middle = columns - columns[:, [reach]]
        middle = 2 * reach
        spread = np.full((len(windows), 2 * middle + 1), GAP, np.int32)
        np.put_along_axis(spread, middle + columns_from_middle, windows, axis=1)
        return spread[:, middle - reach : middle + reach + 1]


# Encoding text as ids

_MAX_DISTINCT_WORDS = 30_000_000
_BLOCK = 2**22  # This many characters, or tokens, are held in memory at once.
_PIECE_OVERHEAD = 20  # Each piece counts as this many more characters: even "" takes memory.
_TOKEN_BYTES = 4  # An id is an int32.
_DROPPED = -1  # This is the final id of a word that is too rare to keep.


class _Encoded(NamedTuple):
    """The fields of a Corpus that `encode_corpus` computes, apart from the tokens."""

    words: tuple[str, ...]
    counts: np.ndarray
    ends: np.ndarray
    gaps: np.ndarray


def encode_corpus(
    pieces: Iterable[_TextPiece], tokenizer: Tokenizer, min_count: int, store: BinaryIO, name: str
) -> _Encoded:
    """Writes a Corpus's `tokens` to `store`, and returns its `words`, `counts`, `ends` and `gaps`.

    The first pass writes provisional ids, which number the words in order of first appearance. The
    second pass replaces them in place by ranks of frequency, and drops the rare words. So memory
    grows with the numbers of distinct words, of documents and of gaps, but holds no tokens.
    Error messages call the corpus `name`.
    """
    all_words, counts, ends = _write_provisional_ids(pieces, tokenizer, store, name)
    require(all_words, f"{name} has no words.")
    require_short_tokens(all_words, name)

    vocabulary_size = np.count_nonzero(counts >= min_count)
    require(
        vocabulary_size > 0,
        f"{name} has no word that occurs min_count={min_count} times. "
        f"Lower min_count to {counts.max()} or less, or add text.",
    )
    commonest_first = np.argsort(-counts, kind="stable")[:vocabulary_size]
    final_ids = np.full(len(all_words), _DROPPED, np.int32)
    final_ids[commonest_first] = np.arange(vocabulary_size)

    writer = _FilteringWriter(store, ends)
    for start in range(0, ends[-1], _BLOCK):
        store.seek(_TOKEN_BYTES * start)
        block = final_ids[np.frombuffer(store.read(_TOKEN_BYTES * _BLOCK), np.int32)]
        writer.write(block, is_dropped=block == _DROPPED)
    store.truncate(_TOKEN_BYTES * writer.tokens_written)

    return _Encoded(
        words=tuple(all_words[provisional_id] for provisional_id in commonest_first),
        counts=counts[commonest_first],
        ends=writer.new_ends(),
        gaps=writer.new_gaps(),
    )


def _write_provisional_ids(
    pieces: Iterable[_TextPiece], tokenizer: Tokenizer, store: BinaryIO, name: str
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Writes every token to `store`, as an id that numbers the words in order of appearance.

    Returns:
        The words in that order, their counts, and the position just after each document. The last
        position is the number of tokens.
    """
    # Looking up a new word gives it the next id.
    id_of_word: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    counts = np.zeros(0, np.int64)
    document_ends = []
    tokens_written = 0
    for batch in _group_pieces(pieces):
        texts, ends_document = zip(*batch, strict=True)
        ids, piece_ends = _ids_of_tokens([tokenizer(text) for text in texts], id_of_word)
        require(
            len(id_of_word) <= _MAX_DISTINCT_WORDS,
            f"{name} has more than {_MAX_DISTINCT_WORDS:,} distinct words. Is it all text?",
        )
        new_word_count = len(id_of_word) - len(counts)
        counts = np.pad(counts, (0, new_word_count))
        counts += np.bincount(ids, minlength=len(id_of_word))
        store.write(ids.tobytes())
        ends_in_batch = piece_ends[np.array(ends_document)].astype(np.int64)
        document_ends.append(tokens_written + ends_in_batch)
        tokens_written += len(ids)
    document_ends.append(np.array([tokens_written]))  # The last piece may not end its document.
    return list(id_of_word), counts, np.concatenate(document_ends)


def _group_pieces(pieces: Iterable[_TextPiece]) -> Iterator[list[_TextPiece]]:
    """Yields lists of consecutive pieces whose lengths add up to about `_BLOCK`."""
    group = []
    characters = 0
    for piece in pieces:
        text, _ = piece
        group.append(piece)
        characters += len(text) + _PIECE_OVERHEAD
        if characters >= _BLOCK:
            yield group
            group = []
            characters = 0
    if group:
        yield group


def _ids_of_tokens(
    texts: Sequence[Sequence[str]], id_of_word: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ids of all the tokens in `texts`, and the position just after each text."""
    lengths = np.fromiter(map(len, texts), np.int32)
    tokens = itertools.chain.from_iterable(texts)
    ids = np.fromiter(map(id_of_word.__getitem__, tokens), np.int32)
    return ids, np.cumsum(lengths, dtype=np.int32)


# Dropping tokens


def gaps_after_dropping(dropped: np.ndarray, earlier: ArrayLike = ()) -> np.ndarray:
    """Returns a Corpus's `gaps` after the tokens at the sorted positions `dropped` are removed.

    `earlier` holds the gaps that the corpus had before.
    """
    old_positions = np.concatenate([dropped, np.asarray(earlier, np.int64)])
    dropped_before = dropped.searchsorted(old_positions)
    return np.unique(old_positions - dropped_before)


class _FilteringWriter:
    """Writes a corpus's tokens block by block, leaving some out, and tracks the ends and gaps.

    It writes from the beginning of `store`, and never more than it was given. So the blocks may be
    read from the same store.
    """

    def __init__(self, store: IO[bytes], old_ends: np.ndarray, old_gaps: ArrayLike = ()) -> None:
        self.tokens_written = 0
        self._tokens_read = 0
        self._store = store
        self._old_ends = old_ends
        self._old_gaps = np.asarray(old_gaps, np.int64)
        self._ends_by_block: list[np.ndarray] = []
        self._gaps_by_block: list[np.ndarray] = []

    def write(self, block: np.ndarray, is_dropped: np.ndarray) -> np.ndarray:
        """Writes and returns the tokens of the next block for which `is_dropped` is false."""
        start = self._tokens_read
        stop = start + len(block)
        # These three arrays hold positions relative to the block.
        dropped = np.flatnonzero(is_dropped)
        ends = _values_between(self._old_ends, start + 1, stop + 1) - start
        gaps = _values_between(self._old_gaps, start, stop) - start
        self._ends_by_block.append(self.tokens_written + ends - dropped.searchsorted(ends))
        self._gaps_by_block.append(self.tokens_written + gaps_after_dropping(dropped, gaps))

        kept = block[~is_dropped]
        self._store.seek(_TOKEN_BYTES * self.tokens_written)
        self._store.write(kept.data)
        self.tokens_written += len(kept)
        self._tokens_read = stop
        return kept

    def new_ends(self) -> np.ndarray:
        """Returns the `ends` of the written tokens, without the documents that are now empty."""
        ends = np.concatenate(self._ends_by_block)
        lengths = np.diff(ends, prepend=0)
        return ends[lengths > 0]

    def new_gaps(self) -> np.ndarray:
        """Returns the `gaps` of the written tokens."""
        return np.concatenate(self._gaps_by_block)


def _values_between(sorted_values: np.ndarray, low: int, high: int) -> np.ndarray:
    """Returns the values that are at least `low` and below `high`."""
    return sorted_values[sorted_values.searchsorted(low) : sorted_values.searchsorted(high)]


# Removing boilerplate, such as footers, templates and copied passages

PASSAGE_TOKENS = 8  # A passage is this many tokens in a row, which seldom recur by chance.
# Repeats are counted within blocks of 2**_POSITION_BITS tokens (4M), which bounds the memory.
_POSITION_BITS = 22
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # It is odd, so multiplying loses no bits.

# The results of `_remove_repeats`, by corpus and limit. `train` and `finish` both need the result,
# and a large corpus takes seconds. None stands for the corpus itself, which as a value would
# keep its own weak key alive.
_deduplicated: weakref.WeakKeyDictionary[Corpus, dict[int, Corpus | None]] = (
    weakref.WeakKeyDictionary()
)


def without_repeats(corpus: Corpus, max_repeats: int) -> Corpus:
    """Returns the corpus without the later copies of passages that are repeated too often.

    A passage keeps at most `max_repeats` times as many copies as the median passage has, so a
    corpus that is repeated as a whole loses nothing. With 0 everything is kept. The vocabulary
    stays the same, but the counts fall.
    """
    if max_repeats == 0:
        return corpus
    results = _deduplicated.setdefault(corpus, {})
    if max_repeats not in results:
        results[max_repeats] = _remove_repeats(corpus, max_repeats)
    result = results[max_repeats]
    return corpus if result is None else result


def _remove_repeats(corpus: Corpus, max_repeats: int) -> Corpus | None:
    """Returns a copy of the corpus without its surplus passages, or None if it has none."""
    block_size = 2**_POSITION_BITS
    counts = np.zeros_like(corpus.counts)
    is_on_disk = isinstance(corpus.tokens, np.memmap)
    with tempfile.TemporaryFile() if is_on_disk else io.BytesIO() as store:
        writer = _FilteringWriter(store, corpus.ends, corpus.gaps)
        for start in range(0, len(corpus.tokens), block_size):
            block = np.asarray(corpus.tokens[start : start + block_size], np.int32)
            ends = _values_between(corpus.ends, start + 1, start + len(block) + 1) - start
            kept = writer.write(block, is_dropped=_is_in_surplus_copy(block, ends, max_repeats))
            counts += np.bincount(kept, minlength=len(counts))
        if writer.tokens_written == len(corpus.tokens):
            return None
        store.seek(0)
        tokens: np.ndarray
        if is_on_disk:
            tokens = np.memmap(store, np.int32, mode="r")
        else:
            tokens = np.frombuffer(store.read(), np.int32)
    return dataclasses.replace(
        corpus, counts=counts, tokens=tokens, ends=writer.new_ends(), gaps=writer.new_gaps()
    )


def _is_in_surplus_copy(tokens: np.ndarray, ends: np.ndarray, max_repeats: int) -> np.ndarray:
    """Returns whether each token lies in a passage of which enough copies came before."""
    is_surplus = np.zeros(len(tokens), bool)
    starts = _passage_starts(len(tokens), ends)
    if len(starts) == 0:
        return is_surplus

    # A key is a passage's hash in the high bits, and its start in the low bits. So one sort brings
    # the copies of each passage together, in their order in the text.
    start_bits = np.uint64(_POSITION_BITS)
    keys = np.sort(((_passage_hashes(tokens)[starts] >> start_bits) << start_bits) | starts)
    hashes = keys >> start_bits
    is_boundary = np.concatenate([[True], hashes[1:] != hashes[:-1], [True]])
    copies_per_passage = np.diff(np.flatnonzero(is_boundary))
    allowed_copies = max_repeats * int(np.median(copies_per_passage))

    # A copy is surplus if the key `allowed_copies` places before it is of the same passage.
    is_surplus_key = hashes[allowed_copies:] == hashes[:-allowed_copies]
    surplus_starts = keys[allowed_copies:][is_surplus_key] % np.uint64(2**_POSITION_BITS)
    for offset in range(PASSAGE_TOKENS):
        is_surplus[surplus_starts + offset] = True
    return is_surplus


def _passage_starts(token_count: int, ends: np.ndarray) -> np.ndarray:
    """Returns the positions, as uint64, at which a whole passage fits within one document."""
    fits = np.arange(token_count) <= token_count - PASSAGE_TOKENS
    for distance_to_end in range(1, PASSAGE_TOKENS):
        fits[ends[ends >= distance_to_end] - distance_to_end] = False
    return np.flatnonzero(fits).astype(np.uint64)


def _passage_hashes(tokens: np.ndarray) -> np.ndarray:
    """Returns a 64-bit polynomial hash of the passage that starts at each position."""
    passage_count = len(tokens) - PASSAGE_TOKENS + 1
    hashes = np.ones(passage_count, np.uint64)
    for offset in range(PASSAGE_TOKENS):
        hashes += tokens[offset : offset + passage_count].view(np.uint32)
        hashes *= _HASH_MULTIPLIER
    return hashes
