"""Loading pre-trained word vectors for the commands.

A file of vectors is parsed once, and is then read from the cache. GloVe is the gate's default.
"""

import contextlib

from embedcore import io
from embedcore.archive import PathLike
from embedcore.io.files import existing_path
from embedcore.io.vectors import WordVectors, is_stored_model, read_vector_file
from experiments.data import cache
from experiments.data.downloads import GENSIM_DATA, Offline, Unavailable, fetch
from experiments.runs.console import waiting

__all__ = ["default_gate_vectors", "load_word_vectors"]

_STANFORD_GLOVE = "glove.6B.50d.txt"
_GENSIM_GLOVE = "glove-wiki-gigaword-50"  # The same vectors, as gensim publishes them.
_GENSIM_GLOVE_CHECKSUM = "md5:c289bc5d7f2f02c6dc9f2f9b67641813"


def load_word_vectors(path: PathLike, encoding: str = "utf-8") -> WordVectors:
    """Does what `embedcore.io.load_word_vectors` does, but caches, and prints any warning."""
    source = existing_path(path)
    if is_stored_model(source):  # A model loads as fast as a cache entry would.
        return io.load_word_vectors(source)

    def build() -> cache.Entry:
        with waiting(f"Reading {source.name}"):
            words, vectors, warning = read_vector_file(source, encoding)
        return cache.Entry(header={"words": words, "skipped": warning}, arrays={"vectors": vectors})

    entry_path = cache.entry_path("vectors", [source], {"encoding": encoding})
    entry = cache.load_or_build(entry_path, [source], build)
    if warning := entry.header["skipped"]:
        print(warning)
    return entry.header["words"], entry.arrays["vectors"]


def default_gate_vectors() -> WordVectors | None:
    """Returns GloVe 6B 50d, from the data folder or downloaded, or None if there is no network."""
    with contextlib.suppress(Unavailable):  # Stanford's file is used only if the user put it there.
        return load_word_vectors(fetch(f"vectors/{_STANFORD_GLOVE}"))
    url = f"{GENSIM_DATA}/{_GENSIM_GLOVE}/{_GENSIM_GLOVE}.gz"
    try:
        return load_word_vectors(fetch(f"vectors/{_GENSIM_GLOVE}.gz", url, _GENSIM_GLOVE_CHECKSUM))
    except Offline:
        return None
    except Unavailable as error:
        raise Unavailable(f"{error} --config.gate.vectors=corpus does without it.") from error
