"""Where in a text, as it was given, each of its tokens stands."""

import dataclasses
import difflib
import html

import regex

from embedcore import prose
from embedcore.text import Tokenizer

_MARKUP = r"<(script|style)\b.*?</\1\s*>|<!--.*?-->|</?[a-zA-Z][^<>]*>"
_RUN = r"(?:[\p{L}\p{N}\p{M}\p{Cf}]|&#?\w+;)+"


def spans(tokenizer: Tokenizer, text: str) -> list[tuple[int, int]]:
    """The first character of each of `tokenizer(text)`, and the one after its last."""
    plain = dataclasses.replace(tokenizer, phrases=frozenset(), first_words=0)
    tokens, has_markup = plain(text), plain.visible(text) != text
    if has_markup:
        text = regex.sub(_MARKUP, lambda tag: " " * len(tag[0]), text, flags=regex.S | regex.I)
    if plain.name == "words":
        text = prose.without_addresses(text)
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
