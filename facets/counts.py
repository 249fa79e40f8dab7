"""Turns entities' descriptions into the numbers that a fit reads.

`count_words` makes a sparse matrix of counts, with a row for each of N entities and a column for
each of V words. A "cell" is one entry of it. `make_targets` turns the counts into targets, the
values that the experts predict. The last two sections derive word vectors from word order, and
prepare any embeddings that the entities bring with them.
"""

import array
import collections
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from embedcore.arrays import to_safe_float32, truncated_svd, unit_rows
from embedcore.errors import InputError, require
from embedcore.tokenizer import Text, Tokenizer, checked_texts

# The placeholder vocabulary of entities that have only vectors, and no texts, is this one word.
NO_TEXT = "(no text)"

# Counting


def count_words(
    texts: Iterable[Text], tokenizer: Tokenizer | None = None, known: Container[str] = ()
) -> tuple[sparse.csr_array, list[str]]:
    """Returns a row of counts for each text, and the word of each column.

    `known` is the vocabulary of the model that will read the counts, if there is one.
    """
    texts, tokenizer = checked_texts(texts, tokenizer, known)
    column_by_word = _numbering()
    # The three arrays of a CSR matrix. `array.array` takes four bytes a cell as it grows.
    columns = array.array("i")
    values = array.array("f")
    row_ends = [0]
    for text in texts:
        bag = tokenizer.bag(text)
        columns.extend(map(column_by_word.__getitem__, bag))
        values.extend(bag.values())
        row_ends.append(len(columns))
    shape = (len(row_ends) - 1, len(column_by_word))
    counts = sparse.csr_array((np.asarray(values), np.asarray(columns), row_ends), shape)
    return counts, list(column_by_word)


def _numbering() -> dict[str, int]:
    """Returns a dict that gives each new key the next number, from 0, when it is first read."""
    return collections.defaultdict(itertools.count().__next__)


def is_matrix(table: Any) -> bool:
    """Returns whether a caller's `table` holds counts, as opposed to texts or tokens."""
    if len(getattr(table, "shape", ())) != 2:
        return False
    if sparse.issparse(table):
        return True
    if hasattr(table, "head"):  # Only the first row of a DataFrame need be converted.
        table = table.head(1)
    first_row = np.asarray(table)[:1].ravel()
    return not any(isinstance(cell, str) for cell in first_row)


def checked_counts(matrix: ArrayLike | sparse.sparray) -> sparse.csr_array:
    """Returns a float32 copy of the counts, which stores each non-zero cell once and in order."""
    require(np.ndim(matrix) == 2, "Counts must be a matrix, with a row per entity.")
    with np.errstate(over="ignore"):  # A count too large for float32 is refused just below.
        counts = sparse.csr_array(matrix, dtype=np.float32, copy=True)
    is_valid = np.isfinite(counts.data) & (counts.data >= 0)
    if not is_valid.all():
        cell = is_valid.argmin()
        row = np.searchsorted(counts.indptr, cell, "right") - 1
        raise InputError(
            f"Counts must be finite and not negative, but row {row}, "
            f"column {counts.indices[cell]} holds {counts.data[cell]}."
        )
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def move_columns(counts: sparse.csr_array, destinations: ArrayLike, width: int) -> sparse.csr_array:
    """Returns a matrix of `width` columns, in which column j is added to `destinations[j]`.

    A column whose destination is −1 is dropped.
    """
    cells = counts.tocoo()
    columns = np.array(destinations, np.int32)[cells.col]
    is_kept = columns >= 0
    positions = (cells.row[is_kept], columns[is_kept])
    moved = sparse.csr_array((cells.data[is_kept], positions), (counts.shape[0], width))
    return checked_counts(moved)


def merge_word_forms(
    counts: sparse.csr_array, words: Sequence[str], tokenizer: Tokenizer
) -> tuple[sparse.csr_array, tuple[str, ...]]:
    """Adds up the words that share a stem, under their commonest form, and drops stop words."""
    column_by_stem: dict[str, int] = {}
    commonest_forms: list[str] = []
    destinations = [-1] * len(words)
    for column in np.argsort(-document_frequency(counts), kind="stable"):
        word = words[column]
        if tokenizer.is_stop_word(word):
            continue
        stem = tokenizer.stem(word)
        if stem not in column_by_stem:
            column_by_stem[stem] = len(commonest_forms)
            commonest_forms.append(word)
        destinations[column] = column_by_stem[stem]
    return move_columns(counts, destinations, len(commonest_forms)), tuple(commonest_forms)


# From counts to targets

_CELLS_PER_PIECE = 2**20  # `np.bincount` copies its input to 64 bits, so it gets pieces this big.


def make_targets(
    counts: sparse.csr_array, kind: str, idf: np.ndarray | None = None
) -> sparse.csr_array:
    """Returns the values that the experts predict, one for each stored count x.

    If `kind` is "log", a target is log x. If it is "tfidf", a target is log(1 + x)·idf², and each
    row is then scaled to length 1. The result stores every cell of `counts`, even where the target
    is 0.
    """
    if kind == "log":
        return with_values(counts, np.log(counts.data))
    assert idf is not None
    # Squaring idf spends the dimensions on words that tell entities apart.
    values = np.log1p(counts.data) * (idf**2)[counts.indices]
    squared_lengths = with_values(counts, values**2) @ np.ones(counts.shape[1], np.float32)
    row_lengths = np.sqrt(np.maximum(squared_lengths, 1e-30))
    cells_per_row = np.diff(counts.indptr)
    values /= np.repeat(row_lengths, cells_per_row)
    return with_values(counts, values)


def document_frequency(counts: sparse.csr_array) -> np.ndarray:
    """Returns the number of entities in which each word occurs."""
    pieces = np.array_split(counts.indices, 1 + counts.nnz // _CELLS_PER_PIECE)
    return np.sum([np.bincount(piece, minlength=counts.shape[1]) for piece in pieces], axis=0)


def inverse_frequency(counts: sparse.csr_array) -> np.ndarray:
    """Returns each word's smoothed inverse document frequency, as scikit-learn defines it."""
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + document_frequency(counts)))
    return idf.astype(np.float32)


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Returns a matrix with the same stored cells as `matrix`, which hold `values` instead."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def fingerprint(counts: sparse.csr_array) -> np.ndarray:
    """Returns four randomly weighted sums of the counts, by which a state recognises its data.

    The sums change if a count does, or even if only the order of the rows or columns does.
    """
    log_counts = with_values(counts, np.log1p(counts.data))
    rng = np.random.default_rng(0)
    row_weights = rng.standard_normal((counts.shape[0], 4), np.float32)
    column_weights = rng.standard_normal((counts.shape[1], 4), np.float32)
    sums = np.sum(row_weights * (log_counts @ column_weights), axis=0, dtype=np.float64)
    return np.asarray(sums, np.float32)


# Word vectors from word order
#
# Counts alone put "red" near the things that are red. A word's neighbours in a sentence put it near
# "blue" instead, which is what a facet needs.

_WORD_ORDER_DIM = 50
_OFFSETS = (-2, -1, 1, 2)  # Where a word's neighbours stand, relative to the word.
_MOST_NEIGHBOURS = 2000  # Only the commonest tokens, stop words included, count as neighbours.
_SMOOTHING_POWER = 0.75  # From Levy et al. (2015). It keeps rare neighbours from dominating.
_SAMPLE_CHARACTERS = 10_000_000


def word_order_vectors(
    texts: Iterable[Text], words: Sequence[str], tokenizer: Tokenizer
) -> np.ndarray:
    """Returns [V, 50]: the SVD of each word's positive PMI with the tokens around it.

    The rows have length 1, or are zero for a word that `texts` lack.
    """
    # scikit-learn is slow to import, and asking a trained model does not need it.
    from sklearn.preprocessing import normalize

    pairs = _neighbour_counts(texts, words, tokenizer)
    if pairs.nnz == 0:
        return np.zeros((len(words), _WORD_ORDER_DIM), np.float32)

    word_totals = pairs.sum(axis=1)
    neighbour_totals = pairs.sum(axis=0) ** _SMOOTHING_POWER
    expected = word_totals[pairs.row] * neighbour_totals[pairs.col] / neighbour_totals.sum()
    pairs.data = np.maximum(np.log(pairs.data / expected), 0)  # The counts become positive PMI.

    left, spectrum, _ = truncated_svd(normalize(pairs.tocsr()), _WORD_ORDER_DIM, passes=4)
    vectors = unit_rows(left * np.sqrt(spectrum))
    vectors[word_totals == 0] = 0
    missing_dims = _WORD_ORDER_DIM - len(spectrum)
    return np.pad(vectors, [(0, 0), (0, missing_dims)]).astype(np.float32)


def _neighbour_counts(
    texts: Iterable[Text], words: Sequence[str], tokenizer: Tokenizer
) -> sparse.coo_array:
    """Returns [V, offsets · neighbours]: how often each token stands at each offset from a word."""
    # All the texts become one stream of token ids. Empty tokens keep adjacent texts apart.
    separator = [""] * max(_OFFSETS)
    tokens = itertools.chain.from_iterable(tokenizer(text) + separator for text in texts)
    id_by_token = _numbering()
    stream = np.fromiter(map(id_by_token.__getitem__, tokens), np.int32)

    # For each place in the stream, `rows` has the token's row among `words`, or −1.
    row_by_stem = {tokenizer.stem(word): row for row, word in enumerate(words)}
    row_by_id = [row_by_stem.get(tokenizer.stem(token), -1) for token in id_by_token]
    rows = np.array(row_by_id, np.int32)[stream]

    # Likewise, `columns` has the token's rank among the commonest tokens, or −1.
    common_ids = np.argsort(-np.bincount(stream), kind="stable")[:_MOST_NEIGHBOURS]
    column_by_id = np.full(len(id_by_token), -1, np.int32)
    column_by_id[common_ids] = np.arange(len(common_ids))
    columns = column_by_id[stream]

    is_word = rows >= 0
    blocks = []
    for offset in _OFFSETS:
        neighbours = np.roll(columns, -offset)
        is_pair = is_word & (neighbours >= 0)
        ones = np.ones(is_pair.sum(), np.float32)
        positions = (rows[is_pair], neighbours[is_pair])
        blocks.append(sparse.csr_array((ones, positions), (len(words), len(common_ids))))
    return sparse.hstack(blocks, "coo")


def sample_while_reading(texts: Iterable[Text], sample: list[Text]) -> Iterator[Text]:
    """Yields `texts`, and meanwhile fills `sample` with evenly spaced texts of bounded total size.

    The texts are read only once, so they may come from a generator.
    """
    spacing = 1
    sample_size = 0
    for row, text in enumerate(texts):
        if row % spacing == 0:
            sample.append(text)
            sample_size += _characters(text)
        if sample_size > _SAMPLE_CHARACTERS and len(sample) > 1:
            del sample[1::2]
            spacing *= 2
            sample_size = sum(_characters(kept) for kept in sample)
        yield text


def _characters(text: Text) -> int:
    """Returns the length of a text. A list of tokens counts a space after each token."""
    if isinstance(text, str):
        return len(text)
    return sum(map(len, text)) + len(text)


# The entities' own embeddings. A row of zeros stands for an entity that has none.


def checked_vectors(vectors: Any, rows: int | None = None) -> np.ndarray:
    """Returns the entities' own embeddings as a finite float32 matrix [N, F].

    `rows` is the number of entities. If it is None, the vectors are all that describes the
    entities, so they must not all be zero.
    """
    try:
        # A column of a table, in which each cell is a vector, has only one dimension.
        table = np.array(list(vectors) if np.ndim(vectors) == 1 else vectors)
        if table.dtype.kind != "f":
            table = table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("The vectors must be rows of numbers, all of one length.") from error
    require(table.ndim == 2 and table.size, "The vectors must be a matrix, with a row per entity.")
    if rows is not None:
        require(len(table) == rows, f"There are {len(table):,} vectors for {rows} entities.")

    fits_float32 = (np.abs(table) <= np.finfo(np.float32).max).all(axis=1)  # NaN does not.
    require(
        fits_float32.all(),
        f"Vector {fits_float32.argmin()} has NaN or an infinite number. Give zeros for no vector.",
    )
    if rows is None:
        require(table.any(), "Every vector is zero.")
    return to_safe_float32(table)


def features_of(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Returns the entities' own embeddings as unit directions from `centre`. Zeros stay zeros."""
    has_vector = vectors.any(axis=1, keepdims=True)
    return unit_rows(unit_rows(vectors) - centre) * has_vector
