import collections
import unicodedata

import numpy as np
import pytest

from embedcore import corpus as corpus_module
from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.text import tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The Café's 128GB, naïve!", ["the", "café", "s", "128gb", "naïve"]),
        (unicodedata.normalize("NFD", "Café"), ["café"]),
        ("Привет, МИР", ["привет", "мир"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
        ("İstanbul hy\xadphen a_b", ["istanbul", "hyphen", "a", "b"]),
    ],
)
def test_tokens_keep_every_script_whole(text, tokens):
    assert tokenize(text) == tokens


@pytest.mark.parametrize("block", [1, 7, 1000])
def test_encoding_agrees_with_plain_counting_whatever_the_block_size(block, monkeypatch):
    monkeypatch.setattr(corpus_module, "_BLOCK", block)
    rng = np.random.default_rng(0)
    documents = [[f"w{n}" for n in rng.zipf(1.3, size)] for size in rng.integers(0, 9, 60)]
    counts = collections.Counter(word for document in documents for word in document)
    kept = ([word for word in document if counts[word] >= 3] for document in documents)

    corpus = Corpus.from_texts(map(" ".join, documents), min_count=3)

    decoded = [[corpus.words[i] for i in ids] for ids in np.split(corpus.tokens, corpus.ends[:-1])]
    assert decoded == [document for document in kept if document]
    assert corpus.ends[-1] == len(corpus.tokens)
    vocabulary = list(zip(corpus.words, corpus.counts, strict=True))
    assert vocabulary == [pair for pair in counts.most_common() if pair[1] >= 3]


@pytest.mark.parametrize(
    ("texts", "message"),
    [([], "no words"), (["?!"], "no words"), (["a a b"], "min_count to 2"), ("a b", "a list")],
)
def test_nothing_to_train_on_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_texts(texts)


def test_vocabulary_limit(monkeypatch):
    monkeypatch.setattr(corpus_module, "MAX_DISTINCT_WORDS", 2)
    with pytest.raises(InputError, match="more than 2 distinct words"):
        Corpus.from_texts(["a b c"], min_count=1)
