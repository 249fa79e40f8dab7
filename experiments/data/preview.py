"""Shows what was read before any long work, so that a misread is plain at a glance."""

import collections
import sys
import textwrap
from collections.abc import Iterable, Sequence

import regex

from embedcore.io.described import Entities
from embedcore.io.records import Reading
from embedcore.text import Tokenizer

SAMPLE_TEXTS, SAMPLE_CHARACTERS = 100, 500

# Longer than most words, in a script that puts no spaces between them.
_CLAUSE = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{7,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{20,}"
)


def show_reading(reading: Reading) -> None:
    if reading.files:
        print(f"  Files: {_some(reading.files, 3)}")
    if reading.columns:
        print(f"  Columns: {', '.join(reading.columns)}")
    for reason, count in reading.dropped.items():
        print(f"  Dropped: {count:,} {reason}")


def show_texts(texts: Iterable[str], tokenizer: Tokenizer) -> None:
    """The start of the first text as tokens, and a warning if they look like clauses."""
    tokenised = [tokens for text in texts if (tokens := tokenizer(text[:SAMPLE_CHARACTERS]))]
    if not tokenised:
        return
    print(f"  First text: {' | '.join(token[:30] for token in tokenised[0][:14])}", flush=True)
    if tokenizer.phrases:
        phrases = sorted(map("_".join, tokenizer.phrases))
        print(f"  Phrases: {_some(phrases[:: len(phrases) // 5 + 1], 5, len(phrases))}")
    warn_if_unspaced(" ".join(token for tokens in tokenised for token in tokens))


def warn_if_unspaced(text: str) -> None:
    clauses = _CLAUSE.findall(text)
    if sum(map(len, clauses)) > 0.25 * len(text):
        print(
            f"Warning: this text needs segmenting. Whole clauses such as {clauses[0][:20]!r} count "
            "as words. Put spaces between the words first, with jieba, MeCab or PyThaiNLP, say.",
            file=sys.stderr,
        )


def show_entities(entities: Entities) -> None:
    show_reading(entities.reading)
    first_names = [repr(name[:40]) for name in entities.names[:3]]
    print(f"  Names: {_some(first_names, 3, len(entities.names))}")
    if entities.counts is None:
        show_texts((entities.texts or ())[:SAMPLE_TEXTS], entities.tokenizer)
    else:
        first, words = entities.counts[[0]], entities.words or ()
        pairs = zip(first.indices[:10], first.data, strict=False)
        print(f"  First counts: {', '.join(f'{words[word]}:{n:g}' for word, n in pairs)}")
    for attribute, classes in entities.labels.items():
        sizes = collections.Counter(each for own in classes for each in own or ())
        commonest = [f"{textwrap.shorten(name, 40)} {n:,}" for name, n in sizes.most_common(5)]
        valued = sum(own is not None for own in classes)
        print(f"  Labels: {attribute} ({valued:,} have a value): {_some(commonest, 5, len(sizes))}")


def _some(items: Sequence[str], shown: int, total: int = 0) -> str:
    more = (total or len(items)) - len(items[:shown])
    return ", ".join(items[:shown]) + (f" and {more:,} more" if more > 0 else "")
