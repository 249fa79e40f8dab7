"""A sense's examples against the text that they came from."""

import re

import numpy as np

from embedcore import corpus as corpora
from embedcore import corpus as repeats
from embedcore.corpus import GAP, Corpus
from mixtures.senses.context_encoder import stretches


def test_every_gap_in_a_quotation_is_marked_and_nothing_else_is(monkeypatch):
    monkeypatch.setattr(corpora, "_BLOCK", 97)
    monkeypatch.setattr(repeats, "_POSITION_BITS", 9)
    random, footer = np.random.default_rng(0), [f"f{n}" for n in range(9)]

    def words(count):
        ids = random.integers(0, 60, count)
        return [f"w{n}" if n < 50 else f"rare{random.integers(10**9)}" for n in ids]

    texts = [" ".join([*words(12), *footer, *words(9)]) for _ in range(60)]
    whole = Corpus.from_texts(texts, min_count=2)
    corpus = repeats.without_repeats(whole, 3)
    assert len(corpus.tokens) < len(whole.tokens)

    positions = np.arange(len(corpus.tokens))
    quotes = corpus.mark_gaps(stretches(corpus.tokens, corpus.ends, positions), positions)
    np.testing.assert_array_equal(quotes[:, quotes.shape[1] // 2], corpus.tokens)
    for quote, document in zip(quotes, corpus.ends.searchsorted(positions, "right"), strict=True):
        parts = [
            r"((rare|f)\d+ )+" if t == GAP else f"{corpus.words[t]} " for t in quote[quote != -1]
        ]
        assert re.search("".join(parts), f"{texts[document]} ")
