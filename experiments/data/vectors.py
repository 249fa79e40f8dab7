"""Word vectors for the commands: parsed once and cached, with GloVe as the default."""

import contextlib

from embedcore.archive import PathLike
from embedcore.io import vectors as reader
from embedcore.io.files import existing
from embedcore.io.vectors import WordVectors
from experiments.data import cache
from experiments.data.downloads import GENSIM_DATA, Offline, Unavailable, fetch
from experiments.runs.console import waiting

__all__ = ["default_gate_vectors", "load_word_vectors"]

_GLOVE = "glove-wiki-gigaword-50"
_GLOVE_CHECKSUM = "md5:c289bc5d7f2f02c6dc9f2f9b67641813"


def load_word_vectors(path: PathLike, encoding: str = "utf-8") -> WordVectors:
    """`embedcore.io.load_word_vectors`, through the cache."""
    source = existing(path)
    if reader.is_model(source):
        return reader.load_word_vectors(source)

    def build() -> cache.Entry:
        with waiting(f"Reading {source.name}"):
            words, vectors, skipped = reader.read_word_vectors(source, encoding)
        return {"words": words, "skipped": skipped}, {"vectors": vectors}

    entry = cache.entry_path("vectors", [source], {"encoding": encoding})
    header, arrays = cache.cached(entry, [source], build)
    if header["skipped"]:
        print(header["skipped"])
    return header["words"], arrays["vectors"]


def default_gate_vectors() -> WordVectors | None:
    """GloVe 6B 50d, from the data folder or downloaded. None if there is no network."""
    with contextlib.suppress(Unavailable):
        return load_word_vectors(fetch("vectors/glove.6B.50d.txt"))
    url = f"{GENSIM_DATA}/{_GLOVE}/{_GLOVE}.gz"
    try:
        return load_word_vectors(fetch(f"vectors/{_GLOVE}.gz", url, _GLOVE_CHECKSUM))
    except Offline:
        return None
    except Unavailable as error:
        raise Unavailable(f"{error} --config.gate.vectors=corpus does without it.") from error
