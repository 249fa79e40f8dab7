"""Stop words and stemming, by the name of a language. Begin with `stop_list` and `stem`.

A stop list has one of these names:

- "english" is scikit-learn's list without its content words, and with contractions.
- "scikit-learn" is scikit-learn's English list, unchanged.
- Another language, such as "spanish", is our own file of function words in `stop_lists/`.
- Such a language with "_v1", as in "spanish_v1", is the longer list of the package `stop_words`,
  which includes content words. Runs of earlier releases began with these lists.

scikit-learn, snowballstemmer and stop_words are imported on first use, to keep start-up quick.
"""

import functools
from collections.abc import Collection, Mapping
from importlib import resources

from embedcore.errors import require

_BUNDLED_LISTS = resources.files("embedcore") / "stop_lists"

# scikit-learn's English list has these words, though they can describe an entity.
_ENGLISH_CONTENT_WORDS = """
    amount back bill bottom call co con cry describe detail down due empty fill find fire former
    found front full get give go inc interest keep last ltd made mill mine move name part put see
    serious show side sincere system take thick thin top un whole first third two three four five
    six eight nine ten eleven twelve fifteen twenty forty fifty sixty hundred
"""


def stop_list(name_or_words: str | Collection[str]) -> Collection[str]:
    """Returns the words of the stop list with the given name, or a user's own list of words.

    The name "" gives no words.
    """
    if not isinstance(name_or_words, str):
        return [str(word) for word in name_or_words]
    name = name_or_words.lower()
    if not name:
        return ()
    require(
        is_stop_list_name(name),
        f"stop_words is a list of words, or one of {', '.join(stop_list_names())}, "
        f"not {name_or_words!r}.",
    )
    if name in _bundled_languages():
        return _read_bundled_list(name)

    import stop_words

    if name.endswith("_v1"):
        return stop_words.get_stop_words(name.removesuffix("_v1"))

    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    if name == "scikit-learn":
        return ENGLISH_STOP_WORDS
    contractions = {word for word in stop_words.get_stop_words("english") if "'" in word}
    return ENGLISH_STOP_WORDS.difference(_ENGLISH_CONTENT_WORDS.split()) | contractions


def stop_list_names() -> list[str]:
    """Returns the names of the stop lists, without the old ones that end in "_v1"."""
    return sorted([*_bundled_languages(), "english", "scikit-learn"])


def is_stop_list_name(name: str) -> bool:
    """Returns whether `name` is that of a stop list, including an old one such as "spanish_v1"."""
    lowered = name.lower()
    return lowered in stop_list_names() or lowered.removesuffix("_v1") in _bundled_languages()


def guess_stop_words(frequency: Mapping[str, int]) -> set[str]:
    """Guesses a corpus's language from its words' counts, and returns that language's stop words.

    The result is the list of the package `stop_words` that covers the most tokens. These lists are
    long: the English one includes filler, such as "got".
    """
    import stop_words

    def tokens_covered(words: set[str]) -> int:
        return sum(frequency.get(word, 0) for word in words)

    lists = (set(stop_words.get_stop_words(name)) for name in stop_words.AVAILABLE_LANGUAGES)
    return max(lists, key=tokens_covered)


@functools.lru_cache(maxsize=2**18)
def stem(token: str, language: str) -> str:
    """Returns a token's Snowball stem, or the token itself if the language has no stemmer."""
    import snowballstemmer

    if language not in snowballstemmer.algorithms():
        return token
    return snowballstemmer.stemmer(language).stemWord(token)


def languages() -> list[str]:
    """Returns the languages that have a stop list, a stemmer or both."""
    import snowballstemmer

    # Porter's stemmers are alternative algorithms, and not languages.
    with_stemmer = {name for name in snowballstemmer.algorithms() if "porter" not in name}
    with_stop_list = {"english", *_bundled_languages()}
    return sorted(with_stemmer | with_stop_list)


def _bundled_languages() -> list[str]:
    """Returns the languages that have a file in `stop_lists/`."""
    file_names = (file.name for file in _BUNDLED_LISTS.iterdir())
    return [name.removesuffix(".txt") for name in file_names if name.endswith(".txt")]


def _read_bundled_list(language: str) -> list[str]:
    text = (_BUNDLED_LISTS / f"{language}.txt").read_text(encoding="utf-8")
    words = []
    for line in text.splitlines():
        if not line.startswith("#"):
            words.extend(line.split())
    return words
