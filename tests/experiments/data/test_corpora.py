import tracemalloc

import numpy as np
import pytest

from embedcore import corpus as corpus_module
from embedcore.errors import InputError
from embedcore.io import files
from experiments.data import cache, corpora

TEXT = "The café opens.\nПривет, the мир!\n"
DOCUMENTS = [["the", "café", "opens"], ["привет", "the", "мир"]]


def documents(corpus):
    return [[corpus.words[i] for i in ids] for ids in np.split(corpus.tokens, corpus.ends[:-1])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", TEXT),
        ("bom.txt", "\ufeff" + TEXT),
        ("crlf.txt", TEXT.replace("\n", "\r\n")),
        ("blank.txt", "\n" + TEXT.replace("\n", "\n \n\n")),
        ("unended", TEXT.rstrip()),
        ("a.txt.gz", TEXT),
        ("a.bz2", TEXT),
        ("a.xz", TEXT),
        ("a.zip", {"a.txt": TEXT, "__MACOSX/._a.txt": b"\xff"}),
        ("a.tar.gz", {"./in/a.txt": TEXT}),
        ("folder", {"b/c.gz": "Привет the мир", "a.txt": "the café opens", ".DS_Store": b"\xff"}),
        ("a.jsonl", '{"id": 1, "text": "the café\\nopens"}\n{"text": "привет the мир"}'),
        ("a.csv", 'id,Text\n1,"the café\nopens"\n2,привет the мир\n'),
        ("one-column.csv", "text\nthe café opens\n\nпривет the мир\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_form_gives_the_clean_result(name, content, write, corpus_from):
    assert documents(corpus_from(write(name, content))) == DOCUMENTS


def test_a_file_can_be_one_document(write, corpus_from):
    corpus = corpus_from(write("books", {"a.txt": TEXT, "b.txt": "the end"}), document="file")
    assert documents(corpus) == [DOCUMENTS[0] + DOCUMENTS[1], ["the", "end"]]


@pytest.mark.parametrize("piece", [1, 2, 5])
def test_pieces_cut_no_token_and_no_document(piece, write, corpus_from, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", piece)
    path = write("a.txt", TEXT.replace("é", "e\u0301") + "हिन्दी,भाषा")
    assert documents(corpus_from(path)) == [*DOCUMENTS, ["हिन्दी", "भाषा"]]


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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(encoding, write, corpus_from):
    path = write("old.txt", "café noir".encode(encoding))
    with pytest.raises(InputError, match=r"old\.txt is not utf-8.*--config\.data\.encoding"):
        corpus_from(path)
    assert corpus_from(path, encoding=encoding).words == ("café", "noir")


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("empty.txt", "", {}, "empty.txt has no words"),
        ("nothing", {}, {}, "nothing has no files"),
        ("rare.txt", TEXT, {"min_count": 3}, "rare.txt has no word that occurs min_count=3"),
        ("a.txt", TEXT, {"min_count": 0}, "data.min_count"),
        ("a.txt", TEXT, {"encoding": "utf9"}, "'utf9' is not an encoding"),
        ("a.txt", TEXT, {"document": "page"}, "one of line, file"),
        ("a.docx", b"PK", {}, "a.docx is not a text file"),
        ("a.jsonl", '{"body": "a"}', {}, "no column 'text'. Its columns are: body"),
    ],
)
def test_refusals_name_the_cause(name, content, settings, message, write, corpus_from):
    with pytest.raises(InputError, match=message):
        corpus_from(write(name, content), **settings)


@pytest.mark.parametrize("length", [200_000, 2_000_000])
def test_an_endless_token_is_refused(length, write, corpus_from):
    with pytest.raises(InputError, match="a word of over 100,000 characters"):
        corpus_from(write("dna.txt", "a" * length + " b b"), min_count=2)


def test_missing_files_and_addresses_are_refused(tmp_path, corpus_from):
    with pytest.raises(InputError, match="no file or folder .*absent.txt"):
        corpus_from(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="is an address"):
        corpus_from("http://127.0.0.1:9/a.txt")


@pytest.mark.parametrize("name", ["a.gz", "a.bz2", "a.xz", "a.zip", "a.tar.gz"])
@pytest.mark.parametrize("damage", [lambda old: old[: len(old) // 2], lambda _: b"<html>" * 20])
def test_damaged_compressed_files_are_named(name, damage, write, corpus_from):
    text = " ".join(map(str, range(5000)))
    path = write(name, {"a.txt": text} if name.endswith(("zip", "tar.gz")) else text)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}.* is cut short or damaged"):
        corpus_from(path)


def test_cache_is_reused_until_something_changes(write, corpus_from, monkeypatch):
    readings = []
    encode = corpora.encode
    monkeypatch.setattr(corpora, "encode", lambda *args: readings.append(1) or encode(*args))
    path = write("a.txt", TEXT)
    tokens = corpus_from(path).tokens.filename
    assert documents(corpus_from(path)) == DOCUMENTS
    assert len(readings) == 1

    for spoil in [
        lambda: tokens.write_bytes(b"\0" * 4),
        lambda: tokens.write_bytes(bytes(tokens.stat().st_size)),
        lambda: tokens.with_suffix(".npz").write_bytes(b"PK"),
        lambda: monkeypatch.setattr(cache, "FORMAT_VERSION", cache.FORMAT_VERSION + 1),
    ]:
        spoil()
        assert documents(corpus_from(path)) == DOCUMENTS
    assert len(readings) == 5
    assert corpus_from(path, min_count=2).words == ("the",)
    assert corpus_from(write("a.txt", "other words")).words == ("other", "words")


def test_fingerprint_follows_the_content_not_the_file(write, corpus_from):
    def fingerprint(name, text):
        return corpus_from(write(name, text), with_source=True)[1].fingerprint

    assert fingerprint("a.txt", "a b a b") == fingerprint("b.gz", "A B, a b\n")
    assert fingerprint("a.txt", "a b a b") != fingerprint("c.txt", "a b b a")
    assert fingerprint("a.txt", "a b a b") != fingerprint("d.txt", "a b\na b")
