"""What a token is. A model keeps its `Tokenizer`, so that it finds its words in new text."""

import dataclasses
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import regex

from embedcore.errors import InputError, require, require_choice

MAX_TOKEN_CHARACTERS = 100_000
TOKENIZERS = ("words", "words_v1", "whitespace")

Text = str | Sequence[str]  # Text to split, or its tokens.

# Marks and zero-width joiners continue a token, so Devanagari and Persian words stay whole.
_JOINING = r"\p{M}\u200c\u200d\xad"
_INSIDE = rf"\p{{L}}\p{{N}}{_JOINING}"
_TOKEN = regex.compile(rf"[\p{{L}}\p{{N}}][{_INSIDE}]*")
_JOINER, _SEPARATOR = regex.compile(f"[{_JOINING}]"), regex.compile(f"[^{_INSIDE}]")
_ASCII = bytes(range(128))
_BLANK_PUNCTUATION = bytes(n if n > 127 or chr(n).isalnum() else 32 for n in range(256)).lower()

# Letters and digits in a typesetter's form. Plain NFKC would also turn "Acme™" into "acmetm".
_FORMS = ("compat", "font", "wide", "narrow", "initial", "medial", "final", "isolated")
_ANY_FORM = "".join(rf"\p{{Decomposition_Type={form}}}" for form in _FORMS)
_TYPESET = regex.compile(rf"[[\p{{L}}\p{{Nd}}\p{{Radical}}]&&[{_ANY_FORM}]]+", regex.VERSION1)

continues_token = regex.compile(f"[{_INSIDE}]").fullmatch


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A rule that splits text into tokens. Call it on a text.

    Attributes:
        name: "words" takes runs of letters, digits and combining marks in any script, in lower
            case, with ligatures and full-width letters written plainly. "words_v1", the rule of
            version 0.1, leaves those as they are. "whitespace" splits there and changes nothing.
        phrases: Pairs of tokens that become one, joined by "_", where they stand side by side.

    Example:
        >>> Tokenizer(phrases=frozenset({("new", "york")}))("The ﬁrst café in New York!")
        ['the', 'first', 'café', 'in', 'new_york']
        >>> Tokenizer("whitespace")("C++ by e-mail")
        ['C++', 'by', 'e-mail']
    """

    name: str = "words"
    phrases: frozenset[tuple[str, str]] = dataclasses.field(default=frozenset(), repr=False)

    def __post_init__(self) -> None:
        require_choice("tokenizer", self.name, TOKENIZERS)

    def __call__(self, text: Text) -> list[str]:
        """The tokens of `text`. A list of tokens is taken as it is, but for joining phrases."""
        if not isinstance(text, str):
            tokens = list(text)
        else:
            tokens = text.split() if self.name == "whitespace" else _runs(self._folded(text))
        return self._joined(tokens) if self.phrases else tokens

    def normalize(self, word: str) -> str:
        """One word or phrase as a vocabulary spells it: "New York" may become "new_york"."""
        word = self._folded(word)
        return "_".join(word.split()) if tuple(word.split()) in self.phrases else word

    def spaced(self, text: str) -> bytes:
        """`text` as UTF-8 with the same tokens, which may be cut at any ASCII space."""
        raw = text.encode(errors="replace")
        # Lower-casing a capital sigma, or a letter before an accent, depends on its neighbours.
        is_delicate = "Σ" in text or b"\xcc" in raw or b"\xcd" in raw
        return (
            raw if is_delicate or self.name == "whitespace" else raw.translate(_BLANK_PUNCTUATION)
        )

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "phrases": sorted(map(list, self.phrases))}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Tokenizer":
        """The inverse of `to_json`. What stored no tokeniser was made with "words_v1"."""
        if stored is None:
            return cls("words_v1")
        return cls(stored["name"], frozenset(map(tuple, stored["phrases"])))

    def with_phrases(self, texts: Iterable[Text], min_count: int, threshold: float) -> "Tokenizer":
        """Learns which pairs of words in `texts` are phrases, with gensim's `Phrases`.

        Args:
            min_count: A phrase occurs at least so often.
            threshold: Its normalised pointwise mutual information (Bouma 2009) is above this.
                0 is chance, and 1 means that the two words occur only together.
        """
        require(0 < threshold < 1, f"phrase_threshold must be between 0 and 1, not {threshold}.")
        from gensim.models.phrases import Phrases

        plain = Tokenizer(self.name)
        # Past this many words and pairs, about 1 GB, gensim forgets the rarest.
        found = Phrases(
            map(plain, texts), min_count, threshold, 10_000_000, delimiter="\n", scoring="npmi"
        )
        pairs = (phrase.partition("\n")[::2] for phrase in found.export_phrases())
        return Tokenizer(self.name, frozenset(pairs))

    def _folded(self, text: str) -> str:
        if self.name == "whitespace":
            return text
        if self.name == "words" and not text.isascii():
            text = text.replace("\N{WORD JOINER}", "")
            if _TYPESET.search(_beyond_ascii(text)):
                text = _TYPESET.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        return normalize(text)

    def _joined(self, tokens: list[str]) -> list[str]:
        joined: list[str] = []
        last = None
        for token in tokens:
            if (last, token) in self.phrases:
                joined[-1], last = f"{last}_{token}", None
            else:
                joined.append(last := token)
        return joined


def normalize(text: str) -> str:
    """Lower-cases `text` and composes its accents."""
    # Soft hyphens are invisible, and Python lower-cases a Turkish İ to an i with a second dot.
    return unicodedata.normalize("NFC", text).replace("\xad", "").replace("İ", "i").lower()


def _beyond_ascii(text: str) -> str:
    return text.encode(errors="replace").translate(None, _ASCII).decode()


def _runs(text: str) -> list[str]:
    """`_TOKEN.findall(text)`, several times faster: it blanks the separators and splits."""
    if not text.isascii():
        unusual = "".join(set(_beyond_ascii(text)))
        if _JOINER.search(unusual):  # Whether it separates depends on what precedes it.
            return _TOKEN.findall(text)
        for separator in _SEPARATOR.findall(unusual):
            text = text.replace(separator, " ")
    return text.encode(errors="replace").translate(_BLANK_PUNCTUATION).decode().split()


# For text that belongs to no model, such as a benchmark's sentences.
tokenize = Tokenizer("words_v1")


def checked_texts(
    texts: Iterable[Text], tokenizer: Tokenizer | str | None = None
) -> tuple[Iterator[Text], Tokenizer]:
    """A caller's `texts`, each checked as it is reached, and the tokeniser for them.

    That is `tokenizer` if given, or else "words" for strings and "whitespace" for lists of tokens.
    """
    require(not isinstance(texts, str | bytes), "Give a list of texts, not one string.")
    require(not isinstance(texts, Mapping), "Give a list of texts, not a dict: pass its values().")
    require(
        not hasattr(texts, "columns"),
        "Give a list of texts, not a table: pass one column of it, as in table['text'].",
    )
    require(
        isinstance(texts, Iterable) or hasattr(texts, "__getitem__"),
        f"Give a list of texts, not a {type(texts).__name__}. documents(path) reads a file's.",
    )
    checked = itertools.starmap(_checked_text, enumerate(texts))
    first = list(itertools.islice(checked, 1))
    if tokenizer is None:
        tokenizer = "whitespace" if first and not isinstance(first[0], str) else "words"
    return itertools.chain(first, checked), as_tokenizer(tokenizer)


def as_tokenizer(tokenizer: Tokenizer | str) -> Tokenizer:
    return tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(tokenizer)


def _checked_text(row: int, text: Any) -> Text:
    if isinstance(text, str):
        return text
    if isinstance(text, Iterable) and not isinstance(text, Mapping | bytes):
        tokens = list(text)
        if all(isinstance(token, str) for token in tokens):
            return list(map(str, tokens))
    raise InputError(
        f"Text {row} is a {type(text).__name__} ({text!r:.40}), not a string or a list of tokens. "
        "Drop a missing text, or replace it with ''."
    )


def require_short(tokens: Iterable[str], where: object) -> None:
    longest = max(tokens, key=len, default="")
    require(
        len(longest) <= MAX_TOKEN_CHARACTERS,
        f"{where} has a word of over {MAX_TOKEN_CHARACTERS:,} characters ({longest[:20]}...). "
        "Remove it, or put spaces between the words.",
    )
