"""(narrow, broad) pairs of words from English phrases such as "metals such as tin" (Hearst 1992).

They are matched on token ids, with no tagger: a plural ending stands in for "is a noun".
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from embedcore.corpus import Corpus

_BROAD_FIRST = ("such as", "including", "especially", "like", "particularly")
_BROAD_LAST = ("and other", "or other", "and many other", "and some other")
_DEFINITIONS = ("type of", "kind of", "form of", "species of")  # After "tin is a".
_EXAMPLES_AFTER, _EXAMPLES_BEFORE = 4, 2  # How many tokens beside a phrase may be examples.
_PLURAL_ENDINGS = (("ies", "y"), ("s", ""), ("es", ""))
_PIECE = 2**22

_Pairs = tuple[np.ndarray, np.ndarray]


def singulars(words: Sequence[str]) -> np.ndarray:
    """For each word, the row of its singular if it looks like a plural, or else its own."""
    rows = {word: row for row, word in enumerate(words)}

    def singular(word: str) -> str:
        if len(word) <= 3 or word.endswith("ss"):
            return word
        forms = (word[: -len(end)] + new for end, new in _PLURAL_ENDINGS if word.endswith(end))
        return next((form for form in forms if form in rows), word)

    return np.array([rows[singular(word)] for word in words])


def candidate_pairs(corpus: Corpus, is_plural: np.ndarray) -> _Pairs:
    """The narrow and the broad word of every match. Most are noise, for the caller to filter."""
    rows = {word: row for row, word in enumerate(corpus.words)}
    found = [np.empty((2, 0), int)]
    for start in range(0, len(corpus.tokens), _PIECE):
        tokens = np.asarray(corpus.tokens[start : start + _PIECE])
        for narrow, broad in _matches(tokens, rows, is_plural):
            places = np.stack([narrow, broad])
            documents = corpus.ends.searchsorted(start + places, side="right")
            found.append(tokens[places[:, documents[0] == documents[1]]])
    narrow, broad = np.hstack(found)
    return narrow, broad


def _matches(
    tokens: np.ndarray, rows: Mapping[str, int], is_plural: np.ndarray
) -> Iterator[_Pairs]:
    """Positions of narrow words, and of their broad ones."""
    # Padding lets every match look to either side. No word is -1, and none of it is plural.
    margin = _EXAMPLES_AFTER + 3
    padded, plural = np.pad(tokens, margin, constant_values=-1), np.pad(is_plural[tokens], margin)

    def find(phrase: str) -> _Pairs:
        """The positions just before and just after each occurrence."""
        ids = [rows.get(word, -2) for word in phrase.split()]
        starts = np.flatnonzero(padded == ids[0])
        for offset, word in enumerate(ids[1:], 1):
            starts = starts[padded[starts + offset] == word]
        return starts - 1, starts + len(ids)

    def where(ok: np.ndarray, narrow: np.ndarray, broad: np.ndarray) -> _Pairs:
        ok = ok & (padded[narrow] >= 0) & (padded[broad] >= 0)
        return narrow[ok] - margin, broad[ok] - margin

    for before, after in map(find, _BROAD_FIRST):
        for offset in range(_EXAMPLES_AFTER):
            yield where(plural[before], after + offset, before)
    for before, after in map(find, _BROAD_LAST):
        head = np.where(plural[after], after, after + 1)  # "and other soft metals"
        for offset in range(_EXAMPLES_BEFORE):
            yield where(plural[head], before - offset, head)
    for before, after in map(find, _DEFINITIONS):
        is_defined = np.isin(padded[before - 1], [rows.get("is", -2), rows.get("are", -2)])
        yield where(is_defined, before - 2, after)
