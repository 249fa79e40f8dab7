"""Word vectors from the words' neighbours in the texts, for a gate that has no pre-trained ones.

Counts alone put "red" near the things that are red. Its neighbours in a sentence put it near
"blue", which is what a facet needs.
"""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

from embedcore.search import truncated_svd, unit_rows
from embedcore.text import Text, Tokenizer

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
