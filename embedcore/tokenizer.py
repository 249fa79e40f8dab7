"""Splits text into tokens. Begin with the class `Tokenizer`.

A model stores its tokeniser, and reads all later text as it read its training text. So the rules of
a named tokeniser must never change.

After the class come the checks on a caller's texts (`checked_texts`), and the character offsets of
tokens (`token_offsets`).
"""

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

Text = str | Sequence[str]  # A text is a string to be split, or a list of its tokens.

MAX_TOKEN_CHARACTERS = 100_000
_TOKENIZER_NAMES = ("words", "words_v2", "words_v1", "whitespace")
# Past this many distinct words and pairs, which take about 1 GB, gensim forgets the rarest.
_MAX_PHRASE_CANDIDATES = 10_000_000


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """The rules for splitting text into tokens. Call it on a text to get the tokens.

    Attributes:
        name: "words" takes runs of letters, digits and combining marks in any script, in lower
            case, with ligatures and full-width letters written plainly. It skips web addresses,
            and rejoins words that were hyphenated at the end of a line. Older models have
            "words_v2", which does neither of those two, or "words_v1", which also leaves ligatures
            as they are. "whitespace" splits at whitespace and changes nothing.
        phrases: Pairs of tokens that become one token, joined by "_", where they are adjacent.
        strip_markup: Whether only the visible text of HTML is read. The default is True, except
            for "whitespace".
        first_words: Only this many tokens at the start of a text are read. 0 reads all.
        stop_words: The words that `bag` leaves out, in upper or lower case. A stop word of several
            tokens is left out only as a whole, so "won't" does not remove "won".
        language: The language whose rules `stem` follows. With "", nothing is stemmed. "turkish"
            also lower-cases I to a dotless ı.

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
        require_choice("tokenizer", self.name, _TOKENIZER_NAMES)
        require_at_least(0, first_words=self.first_words)
        # The dataclass is frozen, so its fields are set through `object`.
        if self.language:
            object.__setattr__(self, "language", self.language.lower())
            require_choice("language", self.language, languages())
        if self.strip_markup is None:
            object.__setattr__(self, "strip_markup", self.name != "whitespace")

    # Whole texts

    def __call__(self, text: Text) -> list[str]:
        """Returns the tokens of `text`, with phrases joined. A list is not split again."""
        tokens = self.split(self.visible(text)) if isinstance(text, str) else list(text)
        if self.phrases:
            tokens = self._join_phrases(tokens)
        if self.first_words:
            tokens = tokens[: self.first_words]
        return tokens

    def visible(self, text: str) -> str:
        """Returns `text` without its markup, if this tokeniser strips markup."""
        return markup.visible_text(text) if self.strip_markup else text

    def split(self, text: str) -> list[str]:
        """Splits plain text into tokens, without stripping markup, joining phrases or a limit."""
        if self.name == "whitespace":
            return text.split()
        return _find_tokens(self._fold_spelling(self._clean_prose(text)))

    @property
    def reads_lists(self) -> bool:
        """Whether a list that a CSV file holds as text, such as "['a', 'b']", is read as a list."""
        return self.name not in ("words_v1", "words_v2")

    def _clean_prose(self, text: str) -> str:
        """Rejoins hyphenated words and blanks web addresses, if this tokeniser does so."""
        if self.name != "words":
            return text
        return markup.blank_web_addresses(markup.rejoin_hyphenated_words(text))

    def _fold_spelling(self, text: str) -> str:
        """Lower-cases `text` and writes its letters plainly, as far as this tokeniser does so."""
        if self.name == "whitespace":
            return text
        if self.name != "words_v1" and not text.isascii():
            text = _with_plain_letters(text)
        if self.language:  # Compose accents first, so that a Turkish I with a dot is not an I.
            text = unicodedata.normalize("NFC", text)
        return self.lower(text)

    # Single words

    def normalize(self, word: str) -> str:
        """Spells a word or phrase as the vocabulary does: "New York" may become "new_york"."""
        folded = self._fold_spelling(word)
        words = tuple(folded.split())
        return "_".join(words) if words in self.phrases else folded

    def lower(self, word: str) -> str:
        """Lower-cases a word by the rules of this tokeniser's language, and composes accents."""
        if self.language == "turkish":
            word = word.replace("I", "ı")
        return lower_and_compose(word)

    def stem(self, token: str) -> str:
        """Returns a token's stem, or the token itself if this tokeniser has no language."""
        return stem(token, self.language) if self.language else token

    def stem_key(self, word: str) -> str:
        """Returns a word's lower-case stem, which its capitalised and inflected forms share."""
        return self.stem(self.lower(word))

    # Stop words

    def with_stop_words(self, words: Collection[str]) -> "Tokenizer":
        """Returns a copy of this tokeniser that also has `words` as stop words."""
        return dataclasses.replace(self, stop_words=self.stop_words.union(words))

    def bag(self, text: Text) -> collections.Counter[str]:
        """Returns the bag of words of `text`: the count of each token, without the stop words."""
        tokens = self(text)
        counts = collections.Counter(tokens)
        for sequence in self._find_stop_sequences(tokens):
            counts.subtract(sequence)

        stop_tokens: Iterable[str]
        if self.name == "whitespace":  # These tokens keep their case, so each is checked.
            stop_tokens = [token for token in counts if self.is_stop_word(token)]
        else:
            stop_tokens = self._stop_tokens & counts.keys()
        for token in stop_tokens:
            del counts[token]

        if min(counts.values(), default=1) < 1:
            return +counts  # A Counter's unary plus drops the counts that fell to 0 or below.
        return counts

    def is_stop_word(self, word: str) -> bool:
        """Returns whether `word` is a stop word, in any case and with either apostrophe."""
        if not self._stop_tokens:
            return False
        return self._stop_spelling(word) in self._stop_tokens

    def _stop_spelling(self, word: str) -> str:
        """Returns `word` in lower case and with straight apostrophes."""
        return self.lower(word).replace("’", "'")

    @functools.cached_property
    def _stop_tokens(self) -> frozenset[str]:
        """Each stop word as it is written, and also as it is tokenised if that gives one token."""
        spellings = list(self.stop_words)
        for word in self.stop_words:
            tokens = self.split(word)
            if len(tokens) == 1:
                spellings.append(tokens[0])
        return frozenset(map(self._stop_spelling, spellings))

    @functools.cached_property
    def _stop_sequences(self) -> dict[str, dict[str, list[list[str]]]]:
        """The stop words that split into several tokens, by last token and then by the one before.

        For example, "won't" gives {"t": {"won": [["won", "t"]]}}.
        """
        sequences: dict[str, dict[str, list[list[str]]]] = {}
        for word in sorted(self.stop_words):
            tokens = self.split(word)
            if len(tokens) > 1:
                by_previous_token = sequences.setdefault(tokens[-1], {})
                by_previous_token.setdefault(tokens[-2], []).append(tokens)
        return sequences

    def _find_stop_sequences(self, tokens: list[str]) -> Iterator[list[str]]:
        """Yields each occurrence in `tokens` of a stop word that consists of several tokens."""
        sequences = self._stop_sequences
        # Few tokens can end a sequence, and this finds their positions without a Python loop.
        can_end_sequence = map(sequences.__contains__, tokens)
        for last in itertools.compress(itertools.count(), can_end_sequence):
            if last == 0:
                continue
            end = last + 1
            for sequence in sequences[tokens[last]].get(tokens[last - 1], ()):
                if tokens[end - len(sequence) : end] == sequence:
                    yield sequence
                    break

    # Phrases

    def with_phrases(self, texts: Iterable[Text], min_count: int, threshold: float) -> "Tokenizer":
        """Returns a copy of this tokeniser that also has the phrases that gensim finds in `texts`.

        Args:
            min_count: A phrase occurs at least this often.
            threshold: A phrase's normalised pointwise mutual information (Bouma 2009) is above
                this. 0 is chance, and 1 means that the two words occur only together.
        """
        require(0 < threshold < 1, f"phrase_threshold must be between 0 and 1, not {threshold}.")
        from gensim.models.phrases import Phrases  # gensim is slow to import.

        without_phrases = dataclasses.replace(self, phrases=frozenset())
        detector = Phrases(
            map(without_phrases, texts),
            min_count=min_count,
            threshold=threshold,
            max_vocab_size=_MAX_PHRASE_CANDIDATES,
            delimiter="\n",
            scoring="npmi",
        )
        known_first_words = {first for first, _ in self.phrases}
        new_phrases = []
        for phrase in detector.export_phrases():
            first, _, second = phrase.partition("\n")
            # Pairs are joined from the left, so "in new" would displace a known "new york".
            if second not in known_first_words:
                new_phrases.append((first, second))
        return dataclasses.replace(self, phrases=self.phrases.union(new_phrases))

    def _join_phrases(self, tokens: list[str]) -> list[str]:
        """Joins each adjacent pair that is a phrase, from the left. A token joins at most once."""
        joined: list[str] = []
        previous = None
        for token in tokens:
            if (previous, token) in self.phrases:
                joined[-1] = f"{previous}_{token}"
                previous = None
            else:
                joined.append(token)
                previous = token
        return joined

    # Storage

    def to_json(self) -> dict[str, Any]:
        """Returns the fields as JSON, with the sets as sorted lists."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        fields["phrases"] = sorted(list(pair) for pair in self.phrases)
        fields["stop_words"] = sorted(self.stop_words)
        return fields

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Tokenizer":
        """Rebuilds a tokeniser from the result of `to_json`. Missing fields get their defaults."""
        fields = dict(stored)
        fields["phrases"] = frozenset(tuple(pair) for pair in stored.get("phrases", ()))
        fields["stop_words"] = frozenset(stored.get("stop_words", ()))
        return cls(**fields)


# This splits text that belongs to no model, such as a benchmark's sentences. It must never change.
tokenize = Tokenizer("words_v2").split


def as_tokenizer(tokenizer: Tokenizer | str) -> Tokenizer:
    """Returns a `Tokenizer`, given one or its name."""
    return tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(tokenizer)


# The characters of a token

# A token begins with a letter or a digit. Marks, zero-width joiners and soft hyphens may continue
# it, so that Devanagari and Persian words stay whole.
_JOINING_CHARACTERS = r"\p{M}\u200c\u200d\xad"
_TOKEN_CHARACTERS = rf"\p{{L}}\p{{N}}{_JOINING_CHARACTERS}"
_TOKEN = regex.compile(rf"[\p{{L}}\p{{N}}][{_TOKEN_CHARACTERS}]*")
_TOKEN_CHARACTER = regex.compile(f"[{_TOKEN_CHARACTERS}]")
_JOINER = regex.compile(f"[{_JOINING_CHARACTERS}]")
_SEPARATOR = regex.compile(f"[^{_TOKEN_CHARACTERS}]")

_ASCII = bytes(range(128))
# This table for `bytes.translate` lower-cases ASCII letters, and turns every ASCII character but
# letters and digits into a space. It leaves the bytes of other characters alone.
_LOWER_AND_BLANK_ASCII = regex.sub(rb"[^a-z0-9\x80-\xff]", b" ", bytes(range(256)).lower())

# These are letters and digits in a typesetter's form, such as ligatures and full-width letters.
# NFKC is applied only to them, since on a whole text it would also turn "Acme™" into "acmetm".
_FORMS = ("compat", "font", "wide", "narrow", "initial", "medial", "final", "isolated")
_ANY_FORM = "".join(rf"\p{{Decomposition_Type={form}}}" for form in _FORMS)
_TYPESET = regex.compile(rf"[[\p{{L}}\p{{Nd}}\p{{Radical}}]&&[{_ANY_FORM}]]+", regex.VERSION1)

# These characters stretch a word or control how it is drawn, and are no part of its spelling.
_DECORATION = regex.compile(
    r"[\u0640\u07fa\u180a\u2060\ufeff\u034f\p{Bidi_Control}\p{Variation_Selector}]"
)


def lower_and_compose(text: str) -> str:
    """Lower-cases `text` and composes its accents."""
    # Soft hyphens are invisible, and Python lower-cases a Turkish İ to an i with a second dot.
    return unicodedata.normalize("NFC", text).replace("\xad", "").replace("İ", "i").lower()


def continues_token(character: str) -> bool:
    """Returns whether one character can stand inside a token."""
    return _TOKEN_CHARACTER.fullmatch(character) is not None


def _with_plain_letters(text: str) -> str:
    """Replaces ligatures and other typeset forms by plain letters, and removes decoration."""
    # Searching only the non-ASCII characters first is faster, and usually finds nothing.
    if _TYPESET.search(_non_ascii_characters(text)):
        text = _TYPESET.sub(lambda letters: unicodedata.normalize("NFKC", letters[0]), text)
    if _DECORATION.search(_non_ascii_characters(text)):
        text = _DECORATION.sub("", text)
    return text


def _find_tokens(text: str) -> list[str]:
    """Returns `_TOKEN.findall(text)` for lower-case text, but is several times faster.

    It replaces each separator by a space, and then splits at the spaces.
    """
    if not text.isascii():
        distinct_non_ascii = "".join(set(_non_ascii_characters(text)))
        # Whether a joiner is part of a token depends on what precedes it, so the pattern is needed.
        if _JOINER.search(distinct_non_ascii):
            return _TOKEN.findall(text)
        for separator in _SEPARATOR.findall(distinct_non_ascii):
            text = text.replace(separator, " ")
    return text.encode(errors="replace").translate(_LOWER_AND_BLANK_ASCII).decode().split()


def _non_ascii_characters(text: str) -> str:
    return text.encode(errors="replace").translate(None, delete=_ASCII).decode()


# Checking a caller's texts

# An item looks like a sentence if it has three words, or two words and a sentence's final mark.
_SENTENCE = regex.compile(r"\S\s+\S+\s+\S|\S\s+\S+[.!?]\s*$")
# If the first text is a list, this many more are sampled to check that the lists hold tokens.
_SAMPLED_LISTS = 100


def checked_texts(
    texts: Iterable[Text], tokenizer: Tokenizer | str | None = None, known: Container[str] = ()
) -> tuple[Iterator[Text], Tokenizer]:
    """Checks a caller's texts, and chooses the tokeniser for them.

    Args:
        texts: Strings or lists of tokens, in any iterable or in a table of one column.
        tokenizer: A `Tokenizer` or its name. By default "words", or "whitespace" for lists.
        known: The vocabulary of the model that will read the texts, if there is one.

    Returns:
        An iterator over the texts, which checks each text as it is reached, and the tokeniser.
    """
    rows = enumerate(_as_iterable_of_texts(texts))
    remaining = (_checked_text(row, text) for row, text in rows)
    sample = list(itertools.islice(remaining, 1))
    are_token_lists = len(sample) > 0 and not isinstance(sample[0], str)
    if are_token_lists:
        sample.extend(itertools.islice(remaining, _SAMPLED_LISTS))
        _require_tokens_not_sentences(sample, known)

    default_name = "whitespace" if are_token_lists else "words"
    tokenizer = as_tokenizer(tokenizer or default_name)
    all_texts = itertools.chain(sample, remaining)
    if tokenizer.reads_lists:
        return map(_without_list_syntax, all_texts), tokenizer
    return all_texts, tokenizer


def require_short_tokens(tokens: Iterable[str], where: object) -> None:
    """Raises an InputError if a token is absurdly long. The message calls the source `where`."""
    longest = max(tokens, key=len, default="")
    require(
        len(longest) <= MAX_TOKEN_CHARACTERS,
        f"{where} has a word of over {MAX_TOKEN_CHARACTERS:,} characters ({longest[:20]}...). "
        "Remove it, or put spaces between the words.",
    )


def _as_iterable_of_texts(texts: Iterable[object]) -> Iterable[object]:
    """Refuses a value that can't be a collection of texts, and unwraps a table of one column."""
    require(not isinstance(texts, str | bytes), "Give a list of texts, not one string.")
    require(not isinstance(texts, Mapping), "Give a list of texts, not a dict: pass its values().")
    if getattr(texts, "ndim", 1) == 2:
        cells = np.asarray(texts, object)
        if cells.shape[1] == 1:
            return cells[:, 0]
        # A wider array is accepted if each row may be a list of tokens.
        is_data_frame = hasattr(texts, "columns")
        if is_data_frame or any(" " in str(cell) for cell in cells.flat):
            raise InputError(
                "Give a list of texts, not a table: pass one column of it, as in table['text']."
            )
        return cells
    require(
        isinstance(texts, Iterable) or hasattr(texts, "__getitem__"),
        f"Give a list of texts, not a {type(texts).__name__}. Use documents(path) to read the "
        "texts of a file.",
    )
    return texts


def _checked_text(row: int, text: object) -> Text:
    """Returns `text` as a string or a list of strings, or raises an InputError that names `row`."""
    if isinstance(text, str):
        return text
    if isinstance(text, Iterable) and not isinstance(text, Mapping | bytes):
        tokens = list(text)
        if all(isinstance(token, str) for token in tokens):
            return list(map(str, tokens))  # NumPy's strings become Python's.
    raise InputError(
        f"Text {row} is a {type(text).__name__} ({text!r:.40}), not a string or a list of tokens. "
        "Drop a missing text, or replace it with ''."
    )


def _require_tokens_not_sentences(texts: Sequence[Text], vocabulary: Container[str]) -> None:
    """Raises an InputError if most items of the lists among `texts` look like sentences.

    A token may be a phrase such as "new york", or anything that is in the `vocabulary`.
    """
    items: list[str] = []
    for text in texts:
        if not isinstance(text, str):
            items.extend(text)
    sentences = [item for item in items if _SENTENCE.search(item) and item not in vocabulary]
    if len(sentences) > len(items) / 2:
        raise InputError(
            f"A text that is a list must hold its tokens, not sentences such as "
            f"{sentences[0][:40]!r}. Join each text's sentences into one string, with ' '.join."
        )


def _without_list_syntax(text: Text) -> Text:
    """Turns the string "['a', 'b']" into "a b". pandas reads a CSV's lists as such strings."""
    if isinstance(text, str) and text.endswith("]"):
        return as_prose(text)
    return text


# The character offsets of tokens

_Span = tuple[int, int]  # A token's first character, and the one after its last.

_HTML_MARKUP = regex.compile(
    r"<(script|style)\b.*?</\1\s*>|<!--.*?-->|</?[a-zA-Z][^<>]*>", regex.DOTALL | regex.IGNORECASE
)
# A raw word is a run of the original text that usually gives one token. It may hold HTML entities.
_RAW_WORD = regex.compile(r"(?:[\p{L}\p{N}\p{M}\p{Cf}]|&#?\w+;)+")
_RAW_WORD_BY_WHITESPACE = regex.compile(r"\S+")
# This matches a run of letters and digits that is not the name of an HTML entity.
_LETTERS_OUTSIDE_ENTITY = regex.compile(r"&#?\w+;(*SKIP)(*F)|[^\W_]+")


def token_offsets(tokenizer: Tokenizer, text: str) -> list[_Span]:
    """Returns the (start, end) offsets in `text` of each token of `tokenizer(text)`.

    Tokenising changes the text's length, so the offsets are found separately, by tokenising each
    raw word of the original text alone. The result is then aligned with the true tokens.
    """
    word_tokenizer = dataclasses.replace(tokenizer, phrases=frozenset(), first_words=0)
    words = word_tokenizer(text)
    guessed_words, word_spans = _guess_words_and_spans(word_tokenizer, text)
    if guessed_words != words:  # This happens where a tag stands within a word, for example.
        word_spans = _align_spans(guessed_words, word_spans, words, len(text))

    token_spans = []
    first_word = 0
    for token in tokenizer(words):
        is_phrase = token != words[first_word]
        last_word = first_word + 1 if is_phrase else first_word
        token_spans.append(_covering_span(word_spans[first_word], word_spans[last_word]))
        first_word = last_word + 1
    return token_spans


def _guess_words_and_spans(tokenizer: Tokenizer, text: str) -> tuple[list[str], list[_Span]]:
    """Tokenises each raw word of `text` alone, and returns the tokens and their spans."""
    # Markup and addresses are replaced by as many spaces, which keeps the offsets.
    has_markup = tokenizer.visible(text) != text
    if has_markup:
        text = _HTML_MARKUP.sub(lambda tag: " " * len(tag[0]), text)
    if tokenizer.name == "words":
        text = markup.blank_web_addresses(text)

    pattern = _RAW_WORD_BY_WHITESPACE if tokenizer.name == "whitespace" else _RAW_WORD
    words = []
    word_spans = []
    for raw_word in pattern.finditer(text):
        tokens = tokenizer.split(html.unescape(raw_word[0]) if has_markup else raw_word[0])
        words.extend(tokens)
        word_spans.extend(_spans_within(raw_word, len(tokens)))
    return words, word_spans


def _spans_within(raw_word: regex.Match[str], token_count: int) -> list[_Span]:
    """Returns a span for each token of one raw word.

    A raw word such as "R&amp;B" gives several tokens. If it has as many runs of letters, each token
    gets its own run. Otherwise every token gets the whole raw word.
    """
    if token_count > 1:
        offset = raw_word.start()
        runs = list(_LETTERS_OUTSIDE_ENTITY.finditer(raw_word[0]))
        if len(runs) == token_count:
            return [(offset + run.start(), offset + run.end()) for run in runs]
    return [raw_word.span()] * token_count


def _align_spans(
    guessed_words: list[str], guessed_spans: list[_Span], words: list[str], text_length: int
) -> list[_Span]:
    """Returns a span for each of `words`, by aligning them with the guessed words.

    Where the two lists differ, each word gets the span of all the guessed words in its place.
    """
    # The extra span is for words that come after the last guessed word.
    candidates = [*guessed_spans, (text_length, text_length)]
    matcher = difflib.SequenceMatcher(a=guessed_words, b=words, autojunk=False)
    word_spans = []
    for operation, guess_start, guess_stop, word_start, word_stop in matcher.get_opcodes():
        if operation == "equal":
            word_spans.extend(candidates[guess_start:guess_stop])
        else:
            last_guess = max(guess_stop - 1, guess_start)
            shared_span = _covering_span(candidates[guess_start], candidates[last_guess])
            word_spans.extend([shared_span] * (word_stop - word_start))
    return word_spans


def _covering_span(first: _Span, last: _Span) -> _Span:
    """Returns the span from the start of `first` to the end of `last`."""
    start, _ = first
    _, end = last
    return start, end
