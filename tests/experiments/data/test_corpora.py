"""Loading a corpus for a command. tests/embedcore/io has the tests of the formats."""

import tracemalloc

import numpy as np
import pytest

from embedcore import corpus as corpus_module
from embedcore.errors import InputError
from embedcore.io import files
from tests.embedcore.io.conftest import tokens_of


def test_the_settings_reach_the_reader(write, corpus_from):
    path = write("a.txt", "<b>Café</b> noir\nthé".encode("cp1252"))
    assert tokens_of(corpus_from(path, encoding="cp1252")) == [["café", "noir"], ["thé"]]
    corpus = corpus_from(path, encoding="cp1252", document="file", strip_markup=False)
    assert tokens_of(corpus) == [["b", "café", "b", "noir", "thé"]]
    table = write("a.csv", "id,body\n1,C++ rocks\n")
    assert corpus_from(table, text_columns=("body",), tokenizer="whitespace").words == (
        "C++",
        "rocks",
    )


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "a.txt has no words"),
        ("a b b", {"min_count": 3}, "a.txt has no word that occurs min_count=3"),
        ("a b b", {"min_count": 0}, "data.min_count"),
        ("a b b", {"document": "page"}, "data.document must be one of line, file"),
    ],
)
def test_refusals_name_the_cause(text, settings, message, write, corpus_from):
    with pytest.raises(InputError, match=message):
        corpus_from(write("a.txt", text), **settings)


def test_one_long_line_is_counted_in_bounded_memory(write, corpus_from, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 4000)
    monkeypatch.setattr(corpus_module, "_BLOCK", 4000)
    path = write("line.txt", "alphabetical betatron alphabetical " * 60_000)
    tracemalloc.start()
    corpus = corpus_from(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert corpus.counts.tolist() == [120_000, 60_000]
    assert isinstance(corpus.tokens, np.memmap)
    assert peak < path.stat().st_size / 2


def test_fingerprint_follows_the_content_not_the_file(write, corpus_from):
    def fingerprint(name, text):
        return corpus_from(write(name, text), with_source=True)[1].fingerprint

    assert fingerprint("a.txt", "a b a b") == fingerprint("b.gz", "A B, a b\n")
    assert fingerprint("a.txt", "a b a b") != fingerprint("c.txt", "a b b a")
    assert fingerprint("a.txt", "a b a b") != fingerprint("d.txt", "a b\na b")
