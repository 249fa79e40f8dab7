"""Cache entries are reused until something changes, and digests never change."""

import numpy as np

from experiments.data import cache, corpora
from tests.embedcore.io.conftest import tokens_of

TEXT = "The café opens.\nПривет, the мир!\n"
DOCUMENTS = [["the", "café", "opens"], ["привет", "the", "мир"]]


def test_cache_is_reused_until_something_changes(write, corpus_from, monkeypatch):
    readings = []
    encode = corpora.encode_corpus
    monkeypatch.setattr(corpora, "encode_corpus", lambda *args: readings.append(1) or encode(*args))
    path = write("a.txt", TEXT)
    tokens = corpus_from(path).tokens.filename
    assert tokens_of(corpus_from(path)) == DOCUMENTS
    assert len(readings) == 1

    for spoil in [
        lambda: tokens.write_bytes(b"\0" * 4),
        lambda: tokens.write_bytes(bytes(tokens.stat().st_size)),
        lambda: tokens.with_suffix(".npz").write_bytes(b"PK"),
        lambda: monkeypatch.setattr(cache, "_FORMAT_VERSION", cache._FORMAT_VERSION + 1),
    ]:
        spoil()
        assert tokens_of(corpus_from(path)) == DOCUMENTS
    assert len(readings) == 5
    assert corpus_from(path, min_count=2).words == ("the",)
    assert corpus_from(write("a.txt", "other words")).words == ("other", "words")


def test_digests_have_the_values_that_workdirs_recorded(write):
    assert cache.digest([["café"], None, np.arange(3, dtype=np.int32)]) == "d1e162f3bbcd14f4"
    folder = write("pairs", {"a.txt": "cat dog 1", "b.txt": "cat hat 0"})
    assert cache.file_digest([str(folder)]) == "59f0af9a505a9b46"
