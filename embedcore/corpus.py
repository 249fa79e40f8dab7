"""Running text as token ids."""

import collections
import dataclasses
import functools
import io
import itertools
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, BinaryIO

import numpy as np

from embedcore.arrays import ahead
from embedcore.errors import require
from embedcore.tokenizer import Text, Tokenizer, as_tokenizer, checked_texts, require_short

MAX_DISTINCT_WORDS = 30_000_000
PHRASE_THRESHOLD = 0.5  # Halfway from chance to two words that only occur together.
GAP = -2  # In a quotation, stands for the words that a Corpus left out.
_BLOCK = 1 << 24  # Characters, or tokens, in a batch.
_CUTTING_THREADS = 2  # Each holds one more batch in memory.

# A stretch of text that cuts no token, and whether a document ends with it.
Piece = tuple[str, bool]


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """A vocabulary, commonest word first, and the text as indices into it.

    Words under `min_count` are left out of `tokens`, which may be a memory map. So are the
    documents that this leaves empty.
    """

    words: tuple[str, ...]
    counts: np.ndarray  # int64 [V]
    tokens: np.ndarray  # int32 [T]
    ends: np.ndarray  # int64 [documents]: where each document stops in `tokens`
    tokenizer: Tokenizer = Tokenizer()  # What made the tokens, and so splits new text alike.
    gaps: Any = ()  # int64, sorted: the places in `tokens` before which words were left out
    # The keywords of `read_corpus` that would read other text in the same way.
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
        """Tokenises `texts`, one document each.

        Args:
            texts: Strings, or lists of tokens, which are taken as they are.
            min_count: Words that occur fewer times are dropped.
            tokenizer: A `Tokenizer` or its name. By default "words", or "whitespace" for lists.
            phrases: Whether to join pairs such as "new york". This holds `texts` in memory.
            phrase_threshold: Between 0 and 1. A higher one finds fewer phrases.

        Example:
            >>> Corpus.from_texts(["The rock band.", "The hard rock!"], min_count=2).words
            ('the', 'rock')
        """
        texts, tokenizer = checked_texts(texts, tokenizer)
        if phrases:
            texts = list(texts)
            tokenizer = tokenizer.with_phrases(texts, min_count, phrase_threshold)
        return cls.from_pieces(((text, True) for text in texts), min_count, tokenizer=tokenizer)

    @classmethod
    def from_pieces(
        cls,
        pieces: Iterable[tuple[Text, bool]],
        min_count: int,
        name: str = "The corpus",
        tokenizer: Tokenizer | str = "words",
    ) -> "Corpus":
        """Like `from_texts`, for documents that come in pieces. Errors refer to `name`."""
        store, tokenizer = io.BytesIO(), as_tokenizer(tokenizer)
        words, counts, ends, gaps = encode(pieces, tokenizer, min_count, store, name)
        tokens = np.frombuffer(store.getbuffer(), np.int32)
        return cls(words, counts, tokens, ends, tokenizer, gaps, {"min_count": int(min_count)})

    def with_gaps(self, windows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """`windows` [n, 2r + 1] around `positions`, with a GAP wherever words were left out.

        A negative id is no token. The middle keeps its place, so a gap pushes the last token out.
        """
        reach, gaps = windows.shape[1] // 2, np.asarray(self.gaps, np.int64)
        places = positions[:, None] + np.arange(-reach, reach + 1)
        has_gap = gaps.searchsorted(places, side="right") > gaps.searchsorted(places)
        has_gap[:, 1:] &= (windows[:, 1:] >= 0) & (windows[:, :-1] >= 0)
        columns = np.cumsum(1 + has_gap, axis=1)
        wide = np.full((len(windows), 4 * reach + 1), GAP, np.int32)
        np.put_along_axis(wide, columns - columns[:, [reach]] + 2 * reach, windows, axis=1)
        return wide[:, reach : 3 * reach + 1]


def gaps_left(dropped: np.ndarray, earlier: Any = ()) -> np.ndarray:
    """A Corpus's `gaps` once its tokens at the sorted places `dropped` are gone."""
    places = np.concatenate([dropped, np.asarray(earlier, np.int64)])
    return np.unique(places - dropped.searchsorted(places))


def encode(
    pieces: Iterable[tuple[Text, bool]],
    tokenizer: Tokenizer,
    min_count: int,
    store: BinaryIO,
    name: str,
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray, np.ndarray]:
    """Writes a Corpus's `tokens` to `store`, and returns its `words`, `counts`, `ends` and `gaps`.

    Memory follows the number of distinct words and of documents, not of tokens.
    """
    seen, counts, ends = _number_as_seen(pieces, tokenizer, store, name)
    require(seen, f"{name} has no words.")
    require_short(seen, name)
    order = np.argsort(-counts, kind="stable")[: np.sum(counts >= min_count)]
    require(
        len(order),
        f"{name} has no word that occurs min_count={min_count} times. "
        f"Lower min_count to {counts.max()} or less, or add text.",
    )
    rank = np.full(len(counts), -1, np.int32)
    rank[order] = np.arange(len(order))
    return tuple(seen[index] for index in order), counts[order], *_renumber(store, rank, ends)


def _number_as_seen(
    pieces: Iterable[tuple[Text, bool]], tokenizer: Tokenizer, store: BinaryIO, name: str
) -> tuple[list[str], np.ndarray, np.ndarray]:
    number: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    counts, stored = np.zeros(0, np.int64), 0
    all_ends = []
    tokenize = functools.lru_cache(maxsize=1 << 19)(tokenizer.split)
    is_by_token = not (tokenizer.phrases or tokenizer.first_words)

    def cut(batch: list[tuple[Text, bool]]) -> tuple[Any, Any, Any]:
        texts, ends_document = zip(*batch, strict=True)
        can_cut = is_by_token and all(isinstance(text, str) for text in texts)
        stretches = _stretches(list(map(tokenizer.spaced, texts))) if can_cut else None
        return texts, ends_document, stretches

    for texts, ends_document, stretches in ahead(cut, _batches(pieces), _CUTTING_THREADS):
        if stretches:
            ids, ends = _by_stretches(stretches, tokenize, number)
        else:
            ids, ends = _numbered(list(map(tokenizer, texts)), number)
        require(
            len(number) <= MAX_DISTINCT_WORDS,
            f"{name} has more than {MAX_DISTINCT_WORDS:,} distinct words. Is it all text?",
        )
        counts = np.pad(counts, (0, len(number) - len(counts)))
        counts += np.bincount(ids, minlength=len(number))
        store.write(ids.tobytes())
        all_ends.append(stored + ends[np.array(ends_document)].astype(np.int64))
        stored += len(ids)
    return list(number), counts, np.concatenate([*all_ends, [stored]])


def _batches(pieces: Iterable[tuple[Text, bool]]) -> Iterator[list[tuple[Text, bool]]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece[0]) + 20  # Even an empty piece takes memory.
        if size >= _BLOCK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _numbered(
    texts: Sequence[Sequence[str]], number: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The `number` of every token, and where each text's tokens end."""
    ends = np.cumsum(np.fromiter(map(len, texts), np.int32), dtype=np.int32)
    tokens = itertools.chain.from_iterable(texts)
    return np.fromiter(map(number.__getitem__, tokens), np.int32), ends


def _stretches(spaced: list[bytes]) -> tuple[Any, np.ndarray]:
    """What lies between the spaces, as an Arrow dictionary array, and where each text ends."""
    import pyarrow as pa
    import pyarrow.compute as pc

    offsets = np.cumsum([0, *map(len, spaced)], dtype=np.int64)
    # By buffers, because Arrow's other ways in and out import pandas.
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(spaced))]
    cut = pc.ascii_split_whitespace(pa.Array.from_buffers(pa.large_string(), len(spaced), buffers))
    return cut.values.dictionary_encode(), np.from_dlpack(cut.offsets)[1:]


def _by_stretches(
    cut: tuple[Any, np.ndarray],
    tokenize: Callable[[str], list[str]],
    number: dict[str, int],
) -> tuple[np.ndarray, np.ndarray]:
    """`_numbered`, but faster: Python sees each distinct stretch once."""
    import pyarrow as pa

    stretches, text_ends = cut
    # A stretch is a token, unless it has unusual characters or is the empty end of a text.
    distinct = stretches.dictionary.to_pylist()
    tokens = [
        (s,) if s.isascii() and s.isalnum() and s.islower() else tokenize(s) for s in distinct
    ]
    ids, ends = _numbered(tokens, number)
    bounds, values = (
        pa.Array.from_buffers(pa.int32(), len(each), [None, pa.py_buffer(each)])
        for each in (np.pad(ends, (1, 0)), ids)
    )
    found = pa.ListArray.from_arrays(bounds, values).take(stretches.indices)
    return np.from_dlpack(found.values), np.from_dlpack(found.offsets)[text_ends]


def _renumber(store: BinaryIO, rank: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replaces each stored id by its rank, in place, and drops rank -1. Gives the ends and gaps."""
    new_ends, gaps, written = np.zeros_like(ends), [], 0
    for start in range(0, ends[-1], _BLOCK):
        store.seek(4 * start)
        ids = rank[np.frombuffer(store.read(4 * _BLOCK), np.int32)]
        dropped = np.flatnonzero(ids < 0)
        inside = slice(*np.searchsorted(ends, [start, start + len(ids)], side="right"))
        within = ends[inside] - start
        new_ends[inside] = written + within - np.searchsorted(dropped, within)
        gaps.append(written + gaps_left(dropped))
        store.seek(4 * written)
        store.write(ids[ids >= 0].tobytes())
        written += len(ids) - len(dropped)
    store.truncate(4 * written)
    return new_ends[np.diff(new_ends, prepend=0) > 0], np.concatenate(gaps)


# MERGED from embedcore/repeats.py
# A corpus without its boilerplate: footers, templates and copied passages.


PASSAGE = 8  # So many tokens in a row seldom recur by chance.
_PLACE_BITS = 22  # Repeats are counted within each 4M tokens, which bounds the memory.

# `train` and `finish` both ask, and a large corpus takes seconds.
_KNOWN: weakref.WeakKeyDictionary[Corpus, dict[int, Corpus | None]] = weakref.WeakKeyDictionary()


def without_repeats(corpus: Corpus, most: int) -> Corpus:
    """The same vocabulary, with `most` copies of a passage for each copy of the median one.

    So a corpus that is repeated as a whole loses nothing. With `most` 0, all is kept.
    """
    known = _KNOWN.setdefault(corpus, {0: None})
    if most not in known:
        known[most] = _thinned(corpus, most)
    return known[most] or corpus


def _thinned(corpus: Corpus, most: int) -> Corpus | None:
    is_on_disk = isinstance(corpus.tokens, np.memmap)
    store: IO[bytes] = tempfile.TemporaryFile() if is_on_disk else io.BytesIO()  # noqa: SIM115
    counts, ends, gaps, written = np.zeros_like(corpus.counts), [], [], 0
    earlier = np.asarray(corpus.gaps, np.int64)
    with store:
        for start in range(0, len(corpus.tokens), 1 << _PLACE_BITS):
            tokens = np.asarray(corpus.tokens[start : start + (1 << _PLACE_BITS)], np.int32)
            inside = slice(*corpus.ends.searchsorted([start, start + len(tokens)], side="right"))
            own_ends = corpus.ends[inside] - start
            is_repeat = _is_repeat(tokens, own_ends, most)
            dropped = np.flatnonzero(is_repeat)
            ends.append(written + own_ends - dropped.searchsorted(own_ends))
            own_gaps = earlier[slice(*earlier.searchsorted([start, start + len(tokens)]))] - start
            gaps.append(written + gaps_left(dropped, own_gaps))
            written += store.write(tokens[~is_repeat].tobytes()) // 4
            counts += np.bincount(tokens[~is_repeat], minlength=len(counts))
        if written == len(corpus.tokens):
            return None
        store.seek(0)
        kept = np.memmap(store, np.int32, "r") if is_on_disk else np.frombuffer(store.read(), "i4")
    all_ends = np.concatenate(ends)
    all_ends, all_gaps = all_ends[np.diff(all_ends, prepend=0) > 0], np.concatenate(gaps)
    return dataclasses.replace(corpus, counts=counts, tokens=kept, ends=all_ends, gaps=all_gaps)


def _is_repeat(tokens: np.ndarray, ends: np.ndarray, most: int) -> np.ndarray:
    """Whether each token is in a passage of which enough copies came before."""
    is_start = np.arange(len(tokens)) <= len(tokens) - PASSAGE
    for back in range(1, PASSAGE):
        is_start[ends[ends >= back] - back] = False
    is_repeat = np.zeros(len(tokens), bool)
    if not is_start.any():
        return is_repeat
    odd, size = np.uint64(0x9E3779B97F4A7C15), len(tokens) - PASSAGE + 1
    hashes: np.ndarray = np.ones(size, np.uint64)
    for offset in range(PASSAGE):
        hashes += tokens[offset : offset + size].view(np.uint32)
        hashes *= odd
    # One sort of hashes, with their places in the low bits, puts each passage's copies in order.
    places = np.flatnonzero(is_start).astype(np.uint64)
    ordered = np.sort(hashes[places] >> _PLACE_BITS << _PLACE_BITS | places)
    hashes = ordered >> np.uint64(_PLACE_BITS)
    copies = np.diff(np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True]))
    allowed = most * int(np.median(copies))
    late = ordered[allowed:][hashes[allowed:] == hashes[:-allowed]] % np.uint64(1 << _PLACE_BITS)
    for offset in range(PASSAGE):
        is_repeat[late + offset] = True
    return is_repeat
