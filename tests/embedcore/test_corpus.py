import collections
import json

import numpy as np
import pandas as pd
import pytest
from gensim.models.phrases import Phrases

from embedcore import corpus as corpus_module
from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.tokenizer import Tokenizer, tokenize


def decode(corpus):
    """Returns each document of a corpus as a list of words."""
    documents = np.split(corpus.tokens, corpus.ends[:-1])
    return [[corpus.words[token] for token in document] for document in documents]


@pytest.mark.parametrize("block", [1, 7, 1000])
def test_encoding_agrees_with_plain_counting_whatever_the_block_size(block, monkeypatch):
    monkeypatch.setattr(corpus_module, "_BLOCK", block)
    rng = np.random.default_rng(0)
    documents = [[f"w{n}" for n in rng.zipf(1.3, size)] for size in rng.integers(0, 9, 60)]
    counts = collections.Counter(word for document in documents for word in document)
    kept = ([word for word in document if counts[word] >= 3] for document in documents)

    corpus = Corpus.from_texts(map(" ".join, documents), min_count=3)

    assert decode(corpus) == [document for document in kept if document]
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
    monkeypatch.setattr(corpus_module, "_MAX_DISTINCT_WORDS", 2)
    with pytest.raises(InputError, match="more than 2 distinct words"):
        Corpus.from_texts(["a b c"], min_count=1)


@pytest.mark.parametrize("name", ["words", "words_v1", "whitespace"])
def test_a_corpus_has_the_tokens_that_its_tokeniser_gives(name):
    random = np.random.default_rng(0)
    alphabet = list("aBI7 _.'<\n\x00\x1fé—ΣΟ’ﬁ中\xa0\xad😀\u0307\u0338\u200d\u2060")
    texts = ["".join(alphabet[i] for i in random.choice(len(alphabet), n % 9)) for n in range(3000)]
    corpus = Corpus.from_texts(texts, min_count=1, tokenizer=name)
    assert decode(corpus) == list(filter(None, map(Tokenizer(name), texts)))


def test_lists_of_tokens_are_taken_as_they_are():
    corpus = Corpus.from_texts(iter([["C++", "new york"], np.array(["C++", "c#"])]), min_count=1)
    assert corpus.words == ("C++", "new york", "c#")
    assert corpus.tokenizer("C++ or c#") == ["C++", "or", "c#"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (pd.DataFrame({"text": ["a"], "more": ["b"]}), "one column"),
        ({"a": "b"}, "values"),
        (["a", float("nan")], r"Text 1 is a float \(nan\)"),
        (pd.Series(["a", "b", None], dtype=object), "Text 2 is a NoneType"),
        ([["a", 1]], "Text 0"),
        (3, "not a int"),
    ],
)
def test_what_is_not_texts_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_texts(texts, min_count=1)


def test_phrases_are_gensims_and_travel_with_the_tokeniser():
    random = np.random.default_rng(0)
    items = [*(f"w{n}" for n in range(20)), "New York", "york minster", "hot dog"]
    texts = [" ".join(random.choice(items, 30)) for _ in range(60)] + ["new york minster"]
    corpus = Corpus.from_texts(iter(texts), phrases=True)
    oracle = Phrases(map(tokenize, texts), threshold=0.5, scoring="npmi")
    assert decode(corpus)[:-1] == [oracle[tokenize(text)] for text in texts[:-1]]

    stored = Tokenizer.from_json(json.loads(json.dumps(corpus.tokenizer.to_json())))
    assert stored == corpus.tokenizer
    assert stored("A hot dog in New York minster") == ["a", "hot_dog", "in", "new_york", "minster"]
    assert stored.normalize("New York") == "new_york"
