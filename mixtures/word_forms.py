"""What the spelling of words tells about their meaning. All rules about endings are here.

Two words are *forms* of each other if they share a stem and differ in a short ending, as "giraffe"
and "giraffes" do. There are four uses for that:

- `pool_word_forms` lets a rare form learn from a common one, after training.
- `guess_directions` makes a vector for a word that the corpus lacked.
- `rows_of_forms` and `are_forms` find the forms that would be trivial answers or substitutes.
- `singular_rows` finds English plurals, for the entailment phrases.
"""

import bisect
import collections
import os
from collections.abc import Container, Iterator, Sequence

import numpy as np

from embedcore.arrays import unit_rows

_SHORTEST_STEM = 4  # Or one letter fewer if the stem is a whole word, as in "dog" and "dogs".
_LONGEST_ENDING = 4
_LARGEST_FAMILY = 64  # A beginning that more words share is a prefix or a code, not a stem.
_AMPLE_COUNT = 1000  # More uses than this make a word's vector no more reliable.


def _reliability(counts: np.ndarray) -> np.ndarray:
    """Returns the weight of each word's vector when it is averaged with those of its forms."""
    return np.minimum(counts, _AMPLE_COUNT) ** 0.25


def _has_digit(word: str) -> bool:
    """Whether a word is a number or a code, in which a shared beginning is no stem."""
    return any(map(str.isdigit, word))


# Pooling the evidence of a word's forms

_SHORT_ENDING = 2  # Of two forms that are pooled, one must have an ending no longer than this.
_RULE_COSINE = 0.2  # The mean cosine that a change of ending must keep, to count as a rule.
_RULE_PRIOR_PAIRS = 100  # That mean includes this many pairs of cosine 0, so rare changes fail.
_CHANCE_COSINE = 0.15  # Unrelated words reach this cosine, so only the excess is agreement.
_PAIRS_AT_ONCE = 2**16


def pool_word_forms(
    means: np.ndarray, words: Sequence[str], counts: np.ndarray, strength: float
) -> np.ndarray:
    """Turns each of `means` [words, C, D] towards the word's other forms, keeping its length.

    A form pulls on a component as far as the two already agree. Which changes of ending keep a
    word's meaning is learned from the means, so this works in any language that has such endings
    (after Soricut & Och 2015).
    """
    components = means.shape[1]
    directions = unit_rows(means)
    reliability = _reliability(counts.astype(means.dtype))[:, None, None]
    pairs = _pairs_that_follow_a_rule(_pairs_with_one_stem(words), words, directions)

    pooled = directions * reliability
    for rows, form_rows, cosines in _batches_with_cosines(pairs, directions):
        agreement = np.maximum(cosines - _CHANCE_COSINE, 0) / components  # [pairs, C, C]
        pull = strength * reliability[form_rows] * (agreement @ directions[form_rows])
        np.add.at(pooled, rows, pull)
    return unit_rows(pooled) * np.linalg.norm(means, axis=-1, keepdims=True)


def _pairs_with_one_stem(words: Sequence[str]) -> np.ndarray:
    """Returns [2, pairs]: the rows of words that differ only in their endings, both ways round."""
    shortest_whole_word = _SHORTEST_STEM - 1
    families = collections.defaultdict(list)  # From a stem to the rows of the words that have it.
    for row, word in enumerate(words):
        if _has_digit(word):
            continue
        shortest = max(shortest_whole_word, len(word) - _LONGEST_ENDING)
        for stem_length in range(shortest, len(word) + 1):
            families[word[:stem_length]].append(row)

    pairs = set()
    for stem, family in families.items():
        if len(family) > _LARGEST_FAMILY:
            continue
        # A stem that is shorter than usual must itself be one of the two words.
        short_ending = _SHORT_ENDING if len(stem) >= _SHORTEST_STEM else 0
        for row in family:
            if len(words[row]) - len(stem) > short_ending:
                continue
            for other_row in family:
                if other_row != row:
                    pairs.add((row, other_row))
                    pairs.add((other_row, row))
    return np.array(sorted(pairs), int).reshape(-1, 2).T


def _pairs_that_follow_a_rule(
    pairs: np.ndarray, words: Sequence[str], directions: np.ndarray
) -> np.ndarray:
    """Keeps those of `pairs` [2, pairs] whose change of ending usually keeps the meaning."""
    change_ids: dict[frozenset[str], int] = {}
    changes = np.empty(pairs.shape[1], int)  # The id of each pair's change of ending.
    for number, (row, form_row) in enumerate(pairs.T.tolist()):
        endings = _differing_endings(words[row], words[form_row])
        changes[number] = change_ids.setdefault(endings, len(change_ids))

    pair_cosines = [np.empty(0)]
    for _, _, cosines in _batches_with_cosines(pairs, directions):
        pair_cosines.append(cosines.mean(axis=(1, 2)))
    summed_cosines = np.bincount(changes, weights=np.concatenate(pair_cosines))
    is_rule = summed_cosines / (np.bincount(changes) + _RULE_PRIOR_PAIRS) > _RULE_COSINE
    return pairs[:, is_rule[changes]]


def _differing_endings(word: str, form: str) -> frozenset[str]:
    """Returns what follows the common beginning: {"y", "ies"} for "city" and "cities"."""
    stem_length = len(os.path.commonprefix([word, form]))
    return frozenset([word[stem_length:], form[stem_length:]])


def _batches_with_cosines(
    pairs: np.ndarray, directions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields both rows of a batch of pairs, and the cosines of their components, [pairs, C, C]."""
    for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
        rows, form_rows = pairs[:, start : start + _PAIRS_AT_ONCE]
        yield rows, form_rows, directions[rows] @ directions[form_rows].swapaxes(1, 2)


# Guessing the vector of an unknown word

_LONGEST_GUESSED_ENDING = _LONGEST_ENDING + 1
_LONGEST_HEAD = 63  # Letters of a known word that ends an unknown one. This bounds the search.
_OVERLAP_POWER = 6  # It is high, so that the relative with the closest spelling counts most.
_LAST_CHARACTER = chr(0x10FFFF)  # It sorts after every other.


def guess_directions(
    unknown_words: Sequence[str], words: Sequence[str], counts: np.ndarray, vectors: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns a direction for each unknown word that has relatives: the average of their vectors.

    A word that is itself a guess, with a count of 0, is nobody's relative.
    """
    rows = {word: row for row, word in enumerate(words) if counts[row]}
    sorted_words = sorted(rows)
    directions = {}
    for word in unknown_words:
        overlaps = _spelling_relatives(word, sorted_words, rows)
        if overlaps:
            relative_rows = [rows[relative] for relative in overlaps]
            closeness = np.array(list(overlaps.values())) ** _OVERLAP_POWER
            weights = closeness * _reliability(counts[relative_rows])
            directions[word] = unit_rows(weights @ vectors[relative_rows])
    return directions


def _spelling_relatives(
    word: str, sorted_words: Sequence[str], known_words: Container[str]
) -> dict[str, float]:
    """Finds the known words that share a stem with `word`, or end it as "happy" ends "unhappy".

    Each comes with its overlap, the share of the two words' letters that they have in common. The
    rules are looser than those of pooling, which can test a change of ending on the two words'
    vectors. An unknown word has no vector, so the common part must be over half of it instead.
    """
    overlaps: dict[str, float] = {}
    if _has_digit(word):
        return overlaps
    fewest_shared = max(_SHORTEST_STEM, len(word) // 2 + 1)

    shortest_stem = max(fewest_shared, len(word) - _LONGEST_GUESSED_ENDING)
    for length in range(shortest_stem, len(word) + 1):  # A longer stem replaces a shorter one.
        stem = word[:length]
        first = bisect.bisect_left(sorted_words, stem)
        end = bisect.bisect_left(sorted_words, stem + _LAST_CHARACTER, first)
        if end - first > _LARGEST_FAMILY:
            continue
        for relative in sorted_words[first:end]:
            if len(relative) - length <= _LONGEST_GUESSED_ENDING:
                overlaps[relative] = 2 * length / (len(word) + len(relative))

    longest_head = min(len(word) - 1, _LONGEST_HEAD)
    for length in range(fewest_shared, longest_head + 1):
        head = word[-length:]
        if head in known_words:
            overlaps[head] = 2 * length / (len(word) + length)
    return overlaps


# Leaving a query's own forms out of its answers


def rows_of_forms(query_words: Sequence[str], words: Sequence[str]) -> list[int]:
    """Returns the rows in `words` of the query's words and of their forms."""
    beginnings = tuple(word[: _SHORTEST_STEM - 1] for word in query_words)
    rows = []
    for row, word in enumerate(words):
        if word.startswith(beginnings) and any(_are_forms(word, query) for query in query_words):
            rows.append(row)
    return rows


def are_forms(rows: np.ndarray, other_rows: np.ndarray, words: Sequence[str]) -> np.ndarray:
    """Returns whether the words in each two rows are forms of each other. The arrays broadcast."""
    rows, other_rows = np.broadcast_arrays(np.int64(rows), other_rows)
    pairs, pair_numbers = np.unique(
        rows * len(words) + other_rows % len(words), return_inverse=True
    )
    firsts, seconds = np.divmod(pairs, len(words))
    answers = [
        _are_forms(words[first], words[second])
        for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True)
    ]
    return np.array(answers)[pair_numbers].reshape(rows.shape)


def _are_forms(a: str, b: str) -> bool:
    """Whether one word is the other with an ending, as "kings" and "kingship" are "king"."""
    stem, word = sorted((a, b), key=len)
    longest_ending = _LONGEST_ENDING if len(stem) >= _SHORTEST_STEM else 1
    return word.startswith(stem) and len(word) - len(stem) <= longest_ending


# English plurals

_PLURAL_TO_SINGULAR_ENDING = {"ies": "y", "s": "", "es": ""}  # They are tried in this order.
_SHORTEST_PLURAL = 4  # "has" and "its" are not plurals.


def singular_rows(words: Sequence[str]) -> np.ndarray:
    """Returns, for each word, the row of its singular if it looks like a plural, or else its own.

    The rules above find any related form in any language, and don't say which is the base. The
    entailment phrases are English, and need to know that a word is a plural noun in particular.
    """
    rows = {word: row for row, word in enumerate(words)}
    return np.array([rows[_singular(word, rows)] for word in words])


def _singular(word: str, known_words: Container[str]) -> str:
    if len(word) < _SHORTEST_PLURAL or word.endswith("ss"):
        return word
    for plural_ending, singular_ending in _PLURAL_TO_SINGULAR_ENDING.items():
        if word.endswith(plural_ending):
            singular = word.removesuffix(plural_ending) + singular_ending
            if singular in known_words:
                return singular
    return word
