"""From counts to the values that the experts predict."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from embedcore.arrays import truncated_svd, unit_rows
from embedcore.tokenizer import Text, Tokenizer


def document_frequency(counts: sparse.csr_array) -> np.ndarray:
    """The number of entities in which each word occurs."""
    # In pieces, because bincount first copies its input to 64 bits.
    pieces = np.array_split(counts.indices, 1 + counts.nnz // 2**20)
    return np.sum([np.bincount(part, minlength=counts.shape[1]) for part in pieces], axis=0)


def inverse_frequency(counts: sparse.csr_array) -> np.ndarray:
    """Each word's smoothed inverse document frequency, as scikit-learn defines it."""
    return (1 + np.log((1 + counts.shape[0]) / (1 + document_frequency(counts)))).astype(np.float32)


def make_targets(counts: sparse.csr_array, kind: str, idf: Any = None) -> sparse.csr_array:
    """log x for "log"; for "tfidf", log(1 + x)·idf² in rows of length 1.

    The result stores the cells of `counts`, those whose target is 0 included.
    """
    if kind == "log":
        return with_values(counts, np.log(counts.data))
    # Squaring idf spends the dimensions on words that tell entities apart.
    values = np.log1p(counts.data) * (idf**2)[counts.indices]
    squares = with_values(counts, values**2) @ np.ones(counts.shape[1], np.float32)
    values /= np.repeat(np.sqrt(np.maximum(squares, 1e-30)), np.diff(counts.indptr))
    return with_values(counts, values)


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def fingerprint(counts: sparse.csr_array) -> np.ndarray:
    """A few sums that change if the counts do, or only the order of their rows or columns."""
    targets = with_values(counts, np.log1p(counts.data))
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((size, 4), np.float32) for size in targets.shape)
    return np.asarray(np.sum(left * (targets @ right), axis=0, dtype=np.float64), np.float32)


# MERGED from facets/word_order.py
# Word vectors from the words' neighbours in the texts, for a gate that has no pre-trained ones.
#
# Counts alone put "red" near the things that are red. Its neighbours in a sentence put it near
# "blue", which is what a facet needs.


DIMENSIONS = 50
_OFFSETS = (-2, -1, 1, 2)
_NEIGHBOURS = 2000  # Only the commonest tokens, stop words included, count as neighbours.
_SAMPLE_CHARACTERS = 10_000_000


def sampling(texts: Iterable[Text], sample: list[Text]) -> Iterator[Text]:
    """Yields `texts`, and leaves an evenly spaced sample of them, of bounded size, in `sample`."""

    def characters(text: Text) -> int:
        return len(text) if isinstance(text, str) else sum(map(len, text)) + len(text)

    spacing, size = 1, 0
    for row, text in enumerate(texts):
        if row % spacing == 0:
            sample.append(text)
            size += characters(text)
        if size > _SAMPLE_CHARACTERS and len(sample) > 1:
            sample[:], spacing = sample[::2], 2 * spacing
            size = sum(map(characters, sample))
        yield text


def context_vectors(
    texts: Iterable[Text], words: Sequence[str], tokenizer: Tokenizer
) -> np.ndarray:
    """[V, 50]: the SVD of each word's positive PMI with the tokens up to two places from it.

    The rows have length 1, or are zero for a word that `texts` lack.
    """
    from sklearn.preprocessing import normalize

    edge = [""] * max(_OFFSETS)
    stream = itertools.chain.from_iterable(tokenizer(text) + edge for text in texts)
    number: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    tokens = np.fromiter(map(number.__getitem__, stream), np.int32)
    common = np.argsort(-np.bincount(tokens), kind="stable")[:_NEIGHBOURS]
    row_of = {tokenizer.stem(word): row for row, word in enumerate(words)}
    rows = np.array([row_of.get(tokenizer.stem(token), -1) for token in number], np.int32)[tokens]
    ranks = np.full(len(number), -1, np.int32)
    ranks[common] = np.arange(len(common))
    columns = ranks[tokens]
    is_word, blocks = rows >= 0, []
    for offset in _OFFSETS:
        neighbours = np.roll(columns, -offset)
        kept = is_word & (neighbours >= 0)
        cells = np.ones(kept.sum(), np.float32), (rows[kept], neighbours[kept])
        blocks.append(sparse.csr_array(cells, (len(words), len(common))))
    pairs = sparse.hstack(blocks, "coo")
    if not pairs.nnz:
        return np.zeros((len(words), DIMENSIONS), np.float32)
    # The power, from Levy et al. (2015), keeps rare neighbours from dominating.
    of_words, of_neighbours = pairs.sum(axis=1), pairs.sum(axis=0) ** 0.75
    expected = of_words[pairs.row] * of_neighbours[pairs.col] / of_neighbours.sum()
    pairs.data = np.maximum(np.log(pairs.data / expected), 0)
    left, spectrum, _ = truncated_svd(normalize(pairs.tocsr()), DIMENSIONS, passes=4)
    vectors = unit_rows(left * np.sqrt(spectrum)) * (of_words > 0)[:, None]
    return np.pad(vectors, [(0, 0), (0, DIMENSIONS - len(spectrum))]).astype(np.float32)


# MERGED from facets/encoder.py


def features_of(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Entities' own vectors as directions from their `centre`. Zeros stand for no vector."""
    return unit_rows(unit_rows(vectors) - centre) * vectors.any(axis=1, keepdims=True)
