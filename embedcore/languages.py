"""Stop words and stems, by the name of their language."""

import functools
from collections.abc import Collection, Mapping

from embedcore.errors import require

# scikit-learn's English list has these, though they can say what a thing is.
_CONTENT_WORDS = """
    amount back bill bottom call co con cry describe detail down due empty fill find fire former
    found front full get give go inc interest keep last ltd made mill mine move name part put see
    serious show side sincere system take thick thin top un whole first third two three four five
    six eight nine ten eleven twelve fifteen twenty forty fifty sixty hundred
"""


def languages() -> list[str]:
    """Those that have stop words, stems or both."""
    import snowballstemmer

    stemmed = (name for name in snowballstemmer.algorithms() if "porter" not in name)
    return sorted({*list_names(), *stemmed} - {"scikit-learn"})


@functools.lru_cache(maxsize=2**18)
def stem(token: str, language: str) -> str:
    import snowballstemmer

    if language not in snowballstemmer.algorithms():
        return token
    return snowballstemmer.stemmer(language).stemWord(token)


def list_names() -> list[str]:
    import stop_words

    return sorted([*stop_words.AVAILABLE_LANGUAGES, "scikit-learn"])


def likeliest_list(frequency: Mapping[str, int]) -> set[str]:
    """The language's list that covers the most uses. The English one has filler, such as "got"."""
    import stop_words

    lists = (set(stop_words.get_stop_words(name)) for name in stop_words.AVAILABLE_LANGUAGES)
    return max(lists, key=lambda words: sum(frequency.get(word, 0) for word in words))


def stop_list(given: str | Collection[str]) -> Collection[str]:
    """The words of a named list, or `given` if it is a list already."""
    if not isinstance(given, str):
        return list(map(str, given))
    if not (name := given.lower()):
        return ()
    import stop_words

    require(
        name in list_names(),
        f"stop_words is a list of words, or one of {', '.join(list_names())}, not {given!r}.",
    )
    if name not in ("english", "scikit-learn"):
        return stop_words.get_stop_words(name)
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    if name == "scikit-learn":
        return ENGLISH_STOP_WORDS
    contractions = {word for word in stop_words.get_stop_words(name) if "'" in word}
    return ENGLISH_STOP_WORDS.difference(_CONTENT_WORDS.split()) | contractions
