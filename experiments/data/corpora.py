"""Loading the running text that a config's `data` section asks for.

Begin at `load_corpus`. The text is streamed once into a file of token ids in the cache, which every
later run memory-maps.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

import mixtures
from configs.common import reading_settings
from embedcore.archive import atomic_write
from embedcore.corpus import Corpus, Piece, encode_corpus
from embedcore.errors import InputError, require, require_at_least, require_choice
from embedcore.io.corpora import read_pieces
from embedcore.io.tables import ReadingSummary
from embedcore.tokenizer import Tokenizer
from experiments.data import cache, layouts, sources
from experiments.data.sources import Location, Source

if TYPE_CHECKING:  # That module loads JAX, which is slow.
    from mixtures.training.warm_start import Start

__all__ = ["load_corpus"]

_DATA_SETS = ("sample", "text8", "wikispeedia", "wikipedia")
# With the tokeniser, these settings of `data` decide which tokens a file gives.
_READING_SETTINGS = (
    "min_count",
    "encoding",
    "text_columns",
    "document",
    "phrases",
    "phrase_threshold",
)


def load_corpus(
    data: ConfigDict, default: str, start: "Start | None" = None
) -> tuple[Corpus, Source]:
    """Reads `data.path`, or else the data set `data.name`, or else the data set `default`.

    `start` is what the run is warm-started from. If that is a model, the text is tokenised as the
    model's was, and the model's words come first in the vocabulary. A preview is printed.
    """
    require_at_least(1, **{"data.min_count": data.min_count})
    require_choice("data.document", data.document, ("line", "file"))
    require(data.text_columns, "data.text_columns must name at least one column.")
    location = sources.locate_data(data, default, _DATA_SETS)
    tokenizer = Tokenizer(data.tokenizer, strip_markup=data.strip_markup)

    # Naming mixtures.Model loads JAX, as does the import below, so None is ruled out first.
    if start is not None and isinstance(start, mixtures.Model):
        from mixtures.training.warm_start import extend_vocabulary

        require(
            tokenizer.name == start.tokenizer.name,
            f"start was trained with the tokeniser {start.tokenizer.name!r}, and this run must "
            "use the same one. Leave out data.tokenizer.",
        )
        tokenizer = dataclasses.replace(tokenizer, phrases=start.tokenizer.phrases)
        # No word is dropped yet, because the model's words stay however rare they are here.
        corpus, entry = _load_cached(location, data, tokenizer, min_count=1)
        corpus = extend_vocabulary(start, corpus, data.min_count)
    else:
        corpus, entry = _load_cached(location, data, tokenizer, min_count=data.min_count)

    size = (
        f"{len(corpus.tokens):,} tokens, {len(corpus.words):,} words, "
        f"{len(corpus.ends):,} documents"
    )
    source = sources.announce(location, size, entry.header["fingerprint"])
    sources.show_reading(ReadingSummary(**entry.header["reading"]))
    sources.show_texts(entry.header["sample"], corpus.tokenizer)
    return corpus, source


def _load_cached(
    location: Location, data: ConfigDict, tokenizer: Tokenizer, min_count: int
) -> tuple[Corpus, cache.Entry]:
    """Returns a corpus whose tokens are memory-mapped, and the cache entry that describes it."""
    options = {key: data[key] for key in _READING_SETTINGS}
    options.update(tokenizer=tokenizer.to_json(), least=min_count, data_set=location.data_set)
    entry_path = cache.entry_path("corpora", location.paths, options)
    tokens_path = entry_path.with_suffix(".int32")

    def build() -> cache.Entry:
        return _write_tokens(location, data, tokenizer, min_count, tokens_path)

    def has_intact_tokens(entry: cache.Entry) -> bool:
        return tokens_path.exists() and cache.sha256(tokens_path) == entry.header["sha256"]

    entry = cache.load_or_build(entry_path, location.paths, build, is_valid=has_intact_tokens)
    corpus = Corpus(
        words=tuple(entry.header["words"]),
        counts=entry.arrays["counts"],
        tokens=np.memmap(tokens_path, np.int32, mode="r"),
        ends=entry.arrays["ends"],
        tokenizer=Tokenizer.from_json(entry.header["tokenizer"]),
        gaps=entry.arrays["gaps"],
        read_with=reading_settings(data),
    )
    return corpus, entry


def _write_tokens(
    location: Location, data: ConfigDict, tokenizer: Tokenizer, min_count: int, tokens_path: Path
) -> cache.Entry:
    """Writes the text's token ids to `tokens_path`, and returns an entry with all else about it."""
    if data.phrases:
        texts = (text for text, _ in _TextPass(location, data))
        tokenizer = tokenizer.with_phrases(texts, data.min_count, data.phrase_threshold)

    text_pass = _TextPass(location, data)
    name = location.data_set or str(location.paths[0])
    with atomic_write(tokens_path) as scratch, scratch.open("w+b") as store:
        try:
            words, counts, ends, gaps = encode_corpus(text_pass, tokenizer, min_count, store, name)
        except InputError:
            # In text with no spaces each clause is a word, so no word may reach min_count.
            sources.warn_if_unspaced(" ".join(text_pass.sample))
            raise
    text_pass.reading.drop("documents with no word that is kept", text_pass.documents - len(ends))

    tokens_hash = cache.sha256(tokens_path)
    header = {
        "words": words,
        "tokenizer": tokenizer.to_json(),
        "sha256": tokens_hash,
        "fingerprint": cache.digest([words, ends, tokens_hash]),
        "reading": vars(text_pass.reading),
        "sample": text_pass.sample,
    }
    return cache.Entry(header, arrays={"counts": counts, "ends": ends, "gaps": gaps})


class _TextPass:
    """One pass over the text, in pieces. It draws a progress bar, and gathers the preview."""

    def __init__(self, location: Location, data: ConfigDict) -> None:
        self.location = location
        self.data = data
        self.reading = ReadingSummary()
        self.documents = 0  # How many documents so far were not blank.
        self.sample: list[str] = []  # The beginnings of the first pieces that were not blank.

    def __iter__(self) -> Iterator[Piece]:
        """Yields the pieces of text, while it counts the documents and keeps a sample."""
        document_has_text = False
        with tqdm(
            desc="Reading", unit=" characters", unit_scale=True, leave=False, disable=None
        ) as bar:
            for text, ends_document in self._pieces():
                bar.update(len(text))
                if text and not text.isspace():
                    document_has_text = True
                    if len(self.sample) < sources.SAMPLE_TEXTS:
                        self.sample.append(text[: sources.SAMPLE_CHARACTERS])
                if ends_document and document_has_text:
                    self.documents += 1
                    document_has_text = False
                yield text, ends_document

    def _pieces(self) -> Iterable[Piece]:
        """Returns (text, whether it ends a document) pairs, from a user's files or a data set."""
        data = self.data
        data_set = self.location.data_set
        paths = self.location.paths
        if data_set not in layouts.LAYOUTS:
            tokenizer = Tokenizer(data.tokenizer, strip_markup=data.strip_markup)
            return read_pieces(
                paths[0], data.encoding, data.text_columns, data.document, tokenizer, self.reading
            )
        self.reading.files += [str(path) for path in paths]
        texts = layouts.read_layout(data_set, paths, data.encoding).texts
        if not texts:
            raise InputError(f"{paths[0]} holds the word counts of {data_set}, not running text.")
        return ((text, True) for text in texts)
