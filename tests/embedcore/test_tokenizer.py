import unicodedata

import numpy as np
import pytest
import regex

from embedcore.legacy import stored_tokenizer
from embedcore.tokenizer import Tokenizer, lower_and_compose, tokenize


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


def test_the_fast_split_is_the_plain_pattern():
    pattern = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*")
    random = np.random.default_rng(0)
    alphabet = list("aB7 _-'\n\x00\x1fé—Σ’²中\xa0\xad\ud83d😀\u0301\u200d")
    for _ in range(3000):
        text = "".join(alphabet[n] for n in random.integers(len(alphabet), size=8))
        assert tokenize(text) == pattern.findall(lower_and_compose(text))


def test_typeset_letters_are_plain_ones_except_to_the_first_tokeniser():
    text = "ﬁrst ＴＶ４ 𝐁old ⽇本 ﻣﺮﺣﺒﺎ Acme™ km²"
    assert Tokenizer()(text) == ["first", "tv4", "bold", "日本", "مرحبا", "acme", "km²"]
    assert Tokenizer().normalize("Oﬃce") == "office"
    assert stored_tokenizer({"format_version": 1})("Oﬃce") == ["oﬃce"]
