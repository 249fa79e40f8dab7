"""Opening files and archives: their encodings, their damage and the limits on their size."""

import tracemalloc
import zipfile

import pytest

from embedcore.errors import InputError
from embedcore.io import files, read_entities, tables
from tests.embedcore.io.conftest import read_all_words, tokens_of


@pytest.mark.parametrize("piece", [1, 2, 5])
def test_pieces_cut_no_token_and_no_document(piece, write, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", piece)
    path = write("a.txt", "The cafe\u0301 opens.\nПривет, the мир!\nहिन्दी,भाषा")
    expected = [["the", "café", "opens"], ["привет", "the", "мир"], ["हिन्दी", "भाषा"]]
    assert tokens_of(read_all_words(path)) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(encoding, write):
    path = write("old.txt", "café noir".encode(encoding))
    with pytest.raises(InputError, match=r"old\.txt is not utf-8.*--config\.data\.encoding"):
        read_all_words(path)
    assert read_all_words(path, encoding=encoding).words == ("café", "noir")


@pytest.mark.parametrize("length", [200_000, 2_000_000])
def test_an_endless_token_is_refused(length, write):
    with pytest.raises(InputError, match="a word of over 100,000 characters"):
        read_all_words(write("dna.txt", "a" * length + " b b"), min_count=2)


def test_missing_files_and_addresses_are_refused(tmp_path):
    with pytest.raises(InputError, match="no file or folder .*absent.txt"):
        read_all_words(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="is an address"):
        read_all_words("http://127.0.0.1:9/a.txt")


@pytest.mark.parametrize("name", ["a.gz", "a.bz2", "a.xz", "a.zip", "a.tar.gz"])
@pytest.mark.parametrize("damage", [lambda old: old[: len(old) // 2], lambda _: b"<html>" * 20])
def test_damaged_compressed_files_are_named(name, damage, write):
    text = " ".join(map(str, range(5000)))
    path = write(name, {"a.txt": text} if name.endswith(("zip", "tar.gz")) else text)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}.* is cut short or damaged"):
        read_all_words(path)


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", "name,text\nA,"), ("a.tsv", 'name\ttext\nA\t"'), ("a.json", '[{"text": "')]
    + [("a.jsonl", '{"text": "'), ("a.txt", "")],
)
def test_a_huge_cell_is_refused_before_it_is_held(name, start, write, monkeypatch):
    for module in [files, tables]:
        monkeypatch.setattr(module, "MAX_RECORD_CHARACTERS", 10_000)
    path = write(name, start + "word " * 4_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="at most 10,000 characters"):
        read_entities(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_a_zip_that_python_cannot_unpack_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "text")
        archive.infolist()[0].compress_type = 9
    with pytest.raises(InputError, match="Deflate64"):
        read_entities(tmp_path / "a.zip")
