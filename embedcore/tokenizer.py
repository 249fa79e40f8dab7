"""How text is read. A model keeps its `Tokenizer`, and reads all later text as it trained."""

import collections
import dataclasses
import difflib
import functools
import html
import itertools
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import regex

from embedcore import markup
from embedcore.cells import as_prose
from embedcore.errors import InputError, require, require_at_least, require_choice
from embedcore.languages import languages, stem
from embedcore.markup import visible_text

MAX_TOKEN_CHARACTERS = 100_000
TOKENIZERS = ("words", "words_v2", "words_v1", "whitespace")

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

# These stretch a word, or steer how it is drawn, and are no part of its spelling.
_DECORATION = regex.compile(
    r"[\u0640\u07fa\u180a\u2060\ufeff\u034f\p{Bidi_Control}\p{Variation_Selector}]"
)

# Three words, or two and the end of a sentence.
_SENTENCE = regex.compile(r"\S\s+\S+\s+\S|\S\s+\S+[.!?]\s*$")
_LISTS_LOOKED_AT = 100

continues_token = regex.compile(f"[{_INSIDE}]").fullmatch


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """One way of reading text. Call it on a text for the tokens.

    Attributes:
        name: "words" takes runs of letters, digits and combining marks in any script, in lower
            case, with ligatures and full-width letters written plainly. It skips web addresses,
            and mends words that were broken at a line's end. Stored models have "words_v2", which
            does neither, or "words_v1", which also leaves ligatures as they are. "whitespace"
            splits there and changes nothing.
        phrases: Pairs of tokens that become one, joined by "_", where they stand side by side.
        strip_markup: Whether only the visible text of HTML is read. By default it is, but for
            "whitespace".
        first_words: Only so many tokens of a text are read. 0 reads all.
        stop_words: What `bag` leaves out, in any case. "won't" leaves "won" alone.
        language: Gives `stem` its rules, and Turkish its dotless ı. With "", nothing is stemmed.

    Example:
        >>> Tokenizer(phrases=frozenset({("new", "york")}))("The ﬁrst <b>café</b> in New York!")
        ['the', 'first', 'café', 'in', 'new_york']
        >>> Tokenizer("whitespace")("C++ by e-mail")
        ['C++', 'by', 'e-mail']
    """

    name: str = "words"
    phrases: frozenset[tuple[str, str]] = dataclasses.field(default=frozenset(), repr=False)
    strip_markup: bool | None = None
    first_words: int = 0
    stop_words: frozenset[str] = dataclasses.field(default=frozenset(), repr=False)
    language: str = ""

    def __post_init__(self) -> None:
        require_choice("tokenizer", self.name, TOKENIZERS)
        require_at_least(0, first_words=self.first_words)
        if self.language:
            object.__setattr__(self, "language", self.language.lower())
            require_choice("language", self.language, languages())
        if self.strip_markup is None:
            object.__setattr__(self, "strip_markup", self.name != "whitespace")

    def __call__(self, text: Text) -> list[str]:
        """The tokens of `text`. A list of tokens is not split again."""
        tokens = self.split(self.visible(text)) if isinstance(text, str) else list(text)
        tokens = self._joined(tokens) if self.phrases else tokens
        return tokens[: self.first_words] if self.first_words else tokens

    def visible(self, text: str) -> str:
        return visible_text(text) if self.strip_markup else text

    def split(self, text: str) -> list[str]:
        if self.name == "whitespace":
            return text.split()
        return _runs(self._folded(self._mended(text)))

    @property
    def reads_lists(self) -> bool:
        """Whether a list that a CSV holds as text is read as that list."""
        return self.name not in ("words_v1", "words_v2")

    def bag(self, text: Text) -> collections.Counter[str]:
        """How often each token occurs, but for the stop words."""
        tokens = self(text)
        counts, runs = collections.Counter(tokens), self._stop_runs
        for end in itertools.compress(itertools.count(1), map(runs.__contains__, tokens)):
            for run in runs[tokens[end - 1]].get(tokens[end - 2], ()) if end > 1 else ():
                if tokens[end - len(run) : end] == run:
                    counts.subtract(run)
                    break
        is_cased = self.name == "whitespace"
        for word in [*filter(self.is_stop, counts)] if is_cased else self._stops & counts.keys():
            del counts[word]
        return +counts if min(counts.values(), default=1) < 1 else counts

    def is_stop(self, word: str) -> bool:
        return bool(self._stops) and self.lower(word).replace("’", "'") in self._stops

    def lower(self, word: str) -> str:
        return normalize(word.replace("I", "ı") if self.language == "turkish" else word)

    def stem(self, token: str) -> str:
        return stem(token, self.language) if self.language else token

    def key(self, word: str) -> str:
        """The same for all the spellings and forms of a word."""
        return self.stem(self.lower(word))

    def with_stop_words(self, words: Collection[str]) -> "Tokenizer":
        return dataclasses.replace(self, stop_words=self.stop_words.union(words))

    @functools.cached_property
    def _stops(self) -> frozenset[str]:
        tokens = [own[0] for own in map(self.split, self.stop_words) if len(own) == 1]
        return frozenset(self.lower(word).replace("’", "'") for word in [*self.stop_words, *tokens])

    @functools.cached_property
    def _stop_runs(self) -> dict[str, dict[str, list[list[str]]]]:
        """The stop words that are several tokens, by their last token and the one before it."""
        runs: dict[str, dict[str, list[list[str]]]] = {}
        for run in map(self.split, sorted(self.stop_words)):
            if len(run) > 1:
                runs.setdefault(run[-1], {}).setdefault(run[-2], []).append(run)
        return runs

    def normalize(self, word: str) -> str:
        """One word or phrase as a vocabulary spells it: "New York" may become "new_york"."""
        word = self._folded(word)
        return "_".join(word.split()) if tuple(word.split()) in self.phrases else word

    def spaced(self, text: str) -> bytes:
        """`text` as UTF-8 with the same tokens, which may be cut at any ASCII space."""
        text = self._mended(self.visible(text))
        raw = text.encode(errors="replace")
        # Lower-casing a capital sigma, or a letter before an accent, depends on its neighbours.
        is_delicate = self.language or "Σ" in text or b"\xcc" in raw or b"\xcd" in raw
        return (
            raw if is_delicate or self.name == "whitespace" else raw.translate(_BLANK_PUNCTUATION)
        )

    def to_json(self) -> dict[str, Any]:
        sets = {"phrases": sorted(map(list, self.phrases)), "stop_words": sorted(self.stop_words)}
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)} | sets

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Tokenizer":
        fields = dict(stored)
        fields["phrases"] = frozenset(map(tuple, fields.get("phrases", ())))
        fields["stop_words"] = frozenset(fields.get("stop_words", ()))
        return cls(**fields)

    def with_phrases(self, texts: Iterable[Text], min_count: int, threshold: float) -> "Tokenizer":
        """Adds the pairs of words in `texts` that gensim's `Phrases` finds to be phrases.

        Args:
            min_count: A phrase occurs at least so often.
            threshold: Its normalised pointwise mutual information (Bouma 2009) is above this.
                0 is chance, and 1 means that the two words occur only together.
        """
        require(0 < threshold < 1, f"phrase_threshold must be between 0 and 1, not {threshold}.")
        from gensim.models.phrases import Phrases

        plain = dataclasses.replace(self, phrases=frozenset())
        # Past this many words and pairs, about 1 GB, gensim forgets the rarest.
        found = Phrases(
            map(plain, texts), min_count, threshold, 10_000_000, delimiter="\n", scoring="npmi"
        )
        pairs = (phrase.partition("\n")[::2] for phrase in found.export_phrases())
        # Pairs are joined from the left, so "in new" would take the place of a known "new york".
        openers = {first for first, _ in self.phrases}
        phrases = self.phrases.union(pair for pair in pairs if pair[1] not in openers)
        return dataclasses.replace(self, phrases=phrases)

    def _mended(self, text: str) -> str:
        if self.name != "words":
            return text
        return markup.without_addresses(markup.with_whole_words(text))

    def _folded(self, text: str) -> str:
        if self.name == "whitespace":
            return text
        if self.name != "words_v1" and not text.isascii():
            if _TYPESET.search(_beyond_ascii(text)):
                text = _TYPESET.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
            if _DECORATION.search(_beyond_ascii(text)):
                text = _DECORATION.sub("", text)
        return self.lower(unicodedata.normalize("NFC", text) if self.language else text)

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


# For text that belongs to no model, such as a benchmark's sentences. It must never change.
tokenize = Tokenizer("words_v2").split


def checked_texts(
    texts: Iterable[Text], tokenizer: Tokenizer | str | None = None, known: Container[str] = ()
) -> tuple[Iterator[Text], Tokenizer]:
    """A caller's `texts`, each checked as it is reached, and the tokeniser for them.

    That is `tokenizer` if given, or else "words" for strings and "whitespace" for lists of tokens.
    `known` is the vocabulary of the model that will read them, if there is one.
    """
    require(not isinstance(texts, str | bytes), "Give a list of texts, not one string.")
    require(not isinstance(texts, Mapping), "Give a list of texts, not a dict: pass its values().")
    if getattr(texts, "ndim", 1) == 2:
        cells = np.asarray(texts, object)
        is_tokens = not (hasattr(texts, "columns") or any(" " in str(c) for c in cells.flat))
        require(
            cells.shape[1] == 1 or is_tokens,
            "Give a list of texts, not a table: pass one column of it, as in table['text'].",
        )
        texts = cells[:, 0] if cells.shape[1] == 1 else cells
    require(
        isinstance(texts, Iterable) or hasattr(texts, "__getitem__"),
        f"Give a list of texts, not a {type(texts).__name__}. documents(path) reads a file's.",
    )
    checked: Iterator[Text] = itertools.starmap(_checked_text, enumerate(texts))
    opening = list(itertools.islice(checked, 1))
    are_lists = bool(opening) and not isinstance(opening[0], str)
    if are_lists:
        opening += itertools.islice(checked, _LISTS_LOOKED_AT)
        _require_tokens(opening, known)
    tokenizer = as_tokenizer(tokenizer or ("whitespace" if are_lists else "words"))
    checked = itertools.chain(opening, checked)
    if tokenizer.reads_lists:
        checked = map(_without_list_syntax, checked)
    return checked, tokenizer


def _without_list_syntax(text: Text) -> Text:
    """A column of lists that pandas read from a CSV is a column of strings."""
    return as_prose(text) if isinstance(text, str) and text.endswith("]") else text


def _require_tokens(texts: Sequence[Text], known: Container[str]) -> None:
    """Refuses lists of sentences. A token may be a phrase, such as "new york"."""
    items = [item for text in texts if not isinstance(text, str) for item in text]
    sentences = [item for item in items if _SENTENCE.search(item) and item not in known]
    if 2 * len(sentences) > len(items):
        raise InputError(
            f"A text that is a list must hold its tokens, not sentences such as "
            f"{sentences[0][:40]!r}. Join each text's sentences into one string, with ' '.join."
        )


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


# MERGED from embedcore/spans.py
# Where in a text, as it was given, each of its tokens stands.


_MARKUP = r"<(script|style)\b.*?</\1\s*>|<!--.*?-->|</?[a-zA-Z][^<>]*>"
_RUN = r"(?:[\p{L}\p{N}\p{M}\p{Cf}]|&#?\w+;)+"


def spans(tokenizer: Tokenizer, text: str) -> list[tuple[int, int]]:
    """The first character of each of `tokenizer(text)`, and the one after its last."""
    plain = dataclasses.replace(tokenizer, phrases=frozenset(), first_words=0)
    tokens, has_markup = plain(text), plain.visible(text) != text
    if has_markup:
        text = regex.sub(_MARKUP, lambda tag: " " * len(tag[0]), text, flags=regex.S | regex.I)
    if plain.name == "words":
        text = markup.without_addresses(text)
    found, places = [], []
    for run in regex.finditer(r"\S+" if plain.name == "whitespace" else _RUN, text):
        own = plain.split(html.unescape(run[0]) if has_markup else run[0])
        parts = [part.span() for part in regex.finditer(r"&#?\w+;(*SKIP)(*F)|[^\W_]+", run[0])]
        is_parted = len(own) > 1 and len(parts) == len(own)
        found += own
        places += (
            [(run.start() + first, run.start() + end) for first, end in parts]
            if is_parted
            else [run.span()] * len(own)
        )
    if found != tokens:  # As where a tag stands within a word. That word gets the whole stretch.
        guessed, places = [*places, (len(text), len(text))], []
        for kind, first, end, start, stop in difflib.SequenceMatcher(
            None, found, tokens, False
        ).get_opcodes():
            whole = guessed[first][0], guessed[max(end - 1, first)][1]
            places += guessed[first:end] if kind == "equal" else [whole] * (stop - start)
    joined, at = [], 0
    for token in tokenizer(tokens):
        last = at + (token != tokens[at])  # A phrase is two tokens.
        joined.append((places[at][0], places[last][1]))
        at = last + 1
    return joined
