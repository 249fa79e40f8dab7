"""`load_corpus`: running text as token ids, streamed to the cache once and memory-mapped."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

import mixtures
from configs.common import read_with
from embedcore.archive import replacing
from embedcore.corpus import Corpus, Piece, encode
from embedcore.errors import InputError, require, require_at_least, require_choice
from embedcore.io.corpora import pieces
from embedcore.io.tables import Reading
from embedcore.tokenizer import Tokenizer
from experiments.data import cache, layouts, sources
from experiments.data.sources import Located, Source, locate

__all__ = ["load_corpus"]

_DATA_SETS = ("sample", "text8", "wikispeedia", "wikipedia")


def load_corpus(data: ConfigDict, default: str, start: object = None) -> tuple[Corpus, Source]:
    """Reads `data.path`, or else the data set `data.name`, or else the data set `default`.

    If `start` is a model, the text is read as it reads, and its words come first.
    """
    require_at_least(1, **{"data.min_count": data.min_count})
    require_choice("data.document", data.document, ("line", "file"))
    require(data.text_columns, "data.text_columns must name at least one column.")
    located = locate(data, default, _DATA_SETS)
    name = located.data_set or str(located.paths[0])
    model = start if start is not None and isinstance(start, mixtures.Model) else None
    first = Tokenizer(data.tokenizer, strip_markup=data.strip_markup)
    if model:
        require(
            first.name == model.tokenizer.name,
            f"start reads text by the tokeniser {model.tokenizer.name!r}, and so must this run. "
            "Leave out data.tokenizer.",
        )
        first = dataclasses.replace(first, phrases=model.tokenizer.phrases)
    least = 1 if model else data.min_count  # A model's own words stay, however rare they are here.
    keys = ["min_count", "encoding", "text_columns", "document", "phrases", "phrase_threshold"]
    options = {key: data[key] for key in keys} | {"tokenizer": first.to_json(), "least": least}
    entry = cache.entry_path("corpora", located.paths, {**options, "data_set": located.data_set})
    tokens_path = entry.with_suffix(".int32")

    def build() -> cache.Entry:
        tokenizer, seen = first, _Seen()
        if data.phrases:
            texts = (text for text, _ in _Seen().pieces(located, data))
            tokenizer = tokenizer.with_phrases(texts, data.min_count, data.phrase_threshold)
        with replacing(tokens_path) as scratch, scratch.open("w+b") as store:
            try:
                text = seen.pieces(located, data)
                words, counts, ends, gaps = encode(text, tokenizer, least, store, name)
            except InputError:  # No clause occurs min_count times.
                sources.warn_if_unspaced(" ".join(seen.sample))
                raise
        seen.reading.drop("documents with no word that is kept", seen.documents - len(ends))
        tokens_hash = cache.sha256(tokens_path)
        header = {
            "words": words,
            "tokenizer": tokenizer.to_json(),
            "sha256": tokens_hash,
            "fingerprint": cache.digest([words, ends, tokens_hash]),
            "reading": vars(seen.reading),
            "sample": seen.sample,
        }
        return header, {"counts": counts, "ends": ends, "gaps": gaps}

    def is_whole(found: cache.Entry) -> bool:
        has_parts = tokens_path.exists() and "gaps" in found[1]
        return has_parts and cache.sha256(tokens_path) == found[0].get("sha256")

    header, arrays = cache.cached(entry, located.paths, build, is_whole)
    tokens = np.memmap(tokens_path, np.int32, "r")
    tokenizer = Tokenizer.from_json(header["tokenizer"])
    corpus = Corpus(
        tuple(header["words"]),
        tokens=tokens,
        tokenizer=tokenizer,
        read_with=read_with(data),
        **arrays,
    )
    if model:
        from mixtures.training.warm_start import with_words_of  # It loads JAX.

        corpus = with_words_of(model, corpus, data.min_count)
    words, documents = len(corpus.words), len(corpus.ends)
    size = f"{len(corpus.tokens):,} tokens, {words:,} words, {documents:,} documents"
    source = located.announce(size, header["fingerprint"])
    sources.show_reading(Reading(**header["reading"]))
    sources.show_texts(header["sample"], tokenizer)
    return corpus, source


class _Seen:
    """Reads the text with a progress bar, and notes what the preview shows."""

    def __init__(self) -> None:
        self.reading, self.documents = Reading(), 0
        self.sample: list[str] = []

    def pieces(self, located: Located, data: ConfigDict) -> Iterator[Piece]:
        has_text = False
        with tqdm(
            desc="Reading", unit=" characters", unit_scale=True, leave=False, disable=None
        ) as bar:
            for text, ends_document in self._read(located, data):
                bar.update(len(text))
                if text and not text.isspace():
                    has_text = True
                    if len(self.sample) < sources.SAMPLE_TEXTS:
                        self.sample.append(text[: sources.SAMPLE_CHARACTERS])
                if ends_document:
                    self.documents, has_text = self.documents + has_text, False
                yield text, ends_document

    def _read(self, located: Located, data: ConfigDict) -> Iterable[Piece]:
        path = located.paths[0]
        if located.data_set not in layouts.LAYOUTS:
            tokenizer = Tokenizer(data.tokenizer, strip_markup=data.strip_markup)
            how = data.encoding, data.text_columns, data.document, tokenizer
            return pieces(path, *how, self.reading)
        self.reading.files += map(str, located.paths)
        texts = layouts.read_layout(located.data_set, located.paths, data.encoding).texts
        require(texts, f"{path} holds the word counts of {located.data_set}, not running text.")
        return ((text, True) for text in texts or ())
