"""Stop words and stems, by the name of their language."""

import functools
from collections.abc import Collection, Mapping
from importlib import resources

from embedcore.errors import require

# A file of function words for each language but English.
_OWN_LISTS = resources.files("embedcore") / "stop_lists"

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
    return sorted([*_own_names(), "english", "scikit-learn"])


def is_list_name(name: str) -> bool:
    """Whether `stop_list` knows `name`: one of `list_names()`, or one such as "spanish_v1"."""
    name = name.lower()
    return name in list_names() or name.removesuffix("_v1") in _own_names()


def _own_names() -> list[str]:
    names = (file.name for file in _OWN_LISTS.iterdir())
    return [name.removesuffix(".txt") for name in names if name.endswith(".txt")]


def likeliest_list(frequency: Mapping[str, int]) -> set[str]:
    """The language's list that covers the most uses. The English one has filler, such as "got"."""
    import stop_words

    lists = (set(stop_words.get_stop_words(name)) for name in stop_words.AVAILABLE_LANGUAGES)
    return max(lists, key=lambda words: sum(frequency.get(word, 0) for word in words))


def stop_list(given: str | Collection[str]) -> Collection[str]:
    """The words of a named list, or `given` if it is a list already.

    "spanish_v1" and the like are the lists that earlier runs began with, content words included.
    """
    if not isinstance(given, str):
        return list(map(str, given))
    if not (name := given.lower()):
        return ()
    require(
        is_list_name(name),
        f"stop_words is a list of words, or one of {', '.join(list_names())}, not {given!r}.",
    )
    if name in _own_names():
        lines = (_OWN_LISTS / f"{name}.txt").read_text(encoding="utf-8").splitlines()
        return [word for line in lines if not line.startswith("#") for word in line.split()]
    import stop_words

    if name.endswith("_v1"):
        return stop_words.get_stop_words(name.removesuffix("_v1"))
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    if name == "scikit-learn":
        return ENGLISH_STOP_WORDS
    contractions = {word for word in stop_words.get_stop_words(name) if "'" in word}
    return ENGLISH_STOP_WORDS.difference(_CONTENT_WORDS.split()) | contractions
