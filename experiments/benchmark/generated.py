"""Data of any size whose words follow Zipf's law. It means nothing, and serves only for timing."""

from pathlib import Path

import numpy as np
from scipy import sparse

from mixtures import Corpus

_PIECE = 2**22
_DOCUMENT = 1000


def _zipf(rng: np.random.Generator, words: int, size: int) -> np.ndarray:
    """Ids under `words`, each about as likely as 1 / (id + 1.5)."""
    return np.minimum((words + 1) ** rng.random(size) - 1, words - 1).astype(np.int32)


def corpus(tokens: int, words: int, folder: Path) -> Corpus:
    """Its ids are in a file in `folder`, like those of a cached corpus."""
    rng, path = np.random.default_rng(0), folder / "tokens.int32"
    counts = np.zeros(words, np.int64)
    with path.open("wb") as file:
        for start in range(0, tokens, _PIECE):
            ids = _zipf(rng, words, min(_PIECE, tokens - start))
            counts += np.bincount(ids, minlength=words)
            ids.tofile(file)
    ends = np.append(np.arange(_DOCUMENT, tokens, _DOCUMENT), tokens)
    names = tuple(f"w{row}" for row in range(words))
    return Corpus(names, np.maximum(counts, 1), np.memmap(path, np.int32, "r"), ends)


def counts(entities: int, words: int, cells: int) -> sparse.csr_array:
    """At least `cells` non-zeros, and few more, in rows of log-normal length."""
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 0.8, entities)
    matrix = sparse.csr_array((entities, words), dtype=np.float32)
    while matrix.nnz < cells:
        draws = min(_PIECE, cells - matrix.nnz + cells // 1000)
        ends = np.cumsum([0, *rng.multinomial(draws, shares / shares.sum())], dtype=np.int32)
        more = np.ones(draws, np.float32), _zipf(rng, words, draws), ends
        drawn = sparse.csr_array(more, matrix.shape)
        drawn.sum_duplicates()
        matrix += drawn
    return matrix
