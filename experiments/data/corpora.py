"""`load_corpus`: running text as token ids, streamed to the cache once and memory-mapped."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from embedcore.archive import replacing
from embedcore.corpus import Corpus, Piece, encode
from embedcore.errors import require, require_at_least, require_choice
from embedcore.io.corpora import pieces
from embedcore.text import Tokenizer
from experiments.data import cache, layouts
from experiments.data.sources import Located, Source, locate

__all__ = ["load_corpus"]

_DATA_SETS = ("sample", "text8", "wikispeedia", "wikipedia")
_READING = (
    *("min_count", "encoding", "text_columns", "document"),
    *("tokenizer", "phrases", "phrase_threshold"),
)


def load_corpus(data: ConfigDict, default: str) -> tuple[Corpus, Source]:
    """Reads `data.path`, or else the data set `data.name`, or else the data set `default`."""
    require_at_least(1, **{"data.min_count": data.min_count})
    require_choice("data.document", data.document, ("line", "file"))
    require(data.text_columns, "data.text_columns must name at least one column.")
    located = locate(data, default, _DATA_SETS)
    name = located.data_set or str(located.paths[0])
    options = {key: data[key] for key in _READING}
    entry = cache.entry_path("corpora", located.paths, {**options, "data_set": located.data_set})
    tokens_path = entry.with_suffix(".int32")

    def build() -> cache.Entry:
        tokenizer = Tokenizer(data.tokenizer)
        if data.phrases:
            texts = (text for text, _ in _with_progress(_pieces(located, data)))
            tokenizer = tokenizer.with_phrases(texts, data.min_count, data.phrase_threshold)
        with replacing(tokens_path) as scratch, scratch.open("w+b") as store:
            text = _with_progress(_pieces(located, data))
            words, counts, ends = encode(text, tokenizer, data.min_count, store, name)
        tokens_hash = _hash_of(tokens_path)
        header = {
            "words": words,
            "sha256": tokens_hash,
            "fingerprint": cache.digest([words, ends, tokens_hash]),
        }
        return header | {"tokenizer": tokenizer.to_json()}, {"counts": counts, "ends": ends}

    def is_whole(found: cache.Entry) -> bool:
        return tokens_path.exists() and _hash_of(tokens_path) == found[0].get("sha256")

    header, arrays = cache.cached(entry, located.paths, build, is_whole)
    tokens = np.memmap(tokens_path, np.int32, "r")
    tokenizer = Tokenizer.from_json(header["tokenizer"])
    corpus = Corpus(tuple(header["words"]), arrays["counts"], tokens, arrays["ends"], tokenizer)
    size = f"{len(tokens):,} tokens, {len(corpus.words):,} words, {len(corpus.ends):,} documents"
    return corpus, located.announce(size, header["fingerprint"])


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pieces(located: Located, data: ConfigDict) -> Iterator[Piece]:
    path = located.paths[0]
    if located.data_set in layouts.LAYOUTS:
        texts = layouts.read_layout(located.data_set, located.paths, data.encoding).texts
        require(texts, f"{path} holds the word counts of {located.data_set}, not running text.")
        yield from ((text, True) for text in texts or ())
    else:
        yield from pieces(path, data.encoding, data.text_columns, data.document)


def _with_progress(pieces: Iterable[Piece]) -> Iterator[Piece]:
    with tqdm(
        desc="Reading", unit=" characters", unit_scale=True, leave=False, disable=None
    ) as bar:
        for piece in pieces:
            bar.update(len(piece[0]))
            yield piece
