"""Word vectors in every format, whole and broken."""

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors, fasttext
from hypothesis import given, settings
from hypothesis import strategies as st

from embedcore.errors import InputError
from embedcore.io import load_word_vectors
from experiments.explore import exports

WORDS = ["the", "café", '"', "null", "007"]
VECTORS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
GLOVE = "".join(f"{w} {' '.join(map(str, v))}\n" for w, v in zip(WORDS, VECTORS, strict=True))


def binary(count=5, end=b""):
    rows = (f"{w} ".encode() + v.tobytes() + end for w, v in zip(WORDS, VECTORS, strict=True))
    return f"{count} 3\n".encode() + b"".join(rows)


GOOD = {
    "glove.txt": GLOVE,
    "glove.txt.gz": GLOVE,
    "glove.zip": {"glove.txt": GLOVE},
    "word2vec.txt": "5 3\n" + GLOVE,
    "fasttext.vec": "5 3\n" + GLOVE.replace("\n", " \n"),
    "windows.txt": "\ufeff5 3\r\n" + GLOVE.replace("\n", "\r\n\r\n"),
    "tabs.tsv": GLOVE.replace(" ", "\t").rstrip(),
    "gensim.bin": binary(),
    "c-tool.bin.gz": binary(end=b"\n"),
    "unnamed": binary(),
}
BAD = {
    "too-many.txt": ("6 3\n" + GLOVE, "6 words of 3 numbers, but has 5 words"),
    "too-few.txt": ("4 3\n" + GLOVE, "4 words of 3 numbers, but has 5 words"),
    "too-wide.txt": ("5 4\n" + GLOVE, "but has 5 words of 3 numbers"),
    "too-many.bin": (binary(6), "6 words of 3 numbers, but has fewer"),
    "too-few.bin": (binary(4), "4 words of 3 numbers, but has more"),
    "absurd.bin": (binary(10**12), "words of 3 numbers, but has another number"),
    "cut.bin": (binary()[:-3], "but has fewer"),
    "short-row.txt": (GLOVE + "odd 1\n", "line 6: expected a word and 3 numbers"),
    "long-row.txt": (GLOVE + "odd 1 2 3 4\n", "line 6"),
    "long-float-row.txt": (GLOVE + "odd 0.5 0.2 0.3 0.4\n", "line 6"),
    "infinite.txt": ("odd 1 inf 3\n", "no word whose numbers are all finite"),
    "vectors.kv": (b"\x80\x04\x95", "is a pickle.*save_word2vec_format"),
    "page.txt": ("<!DOCTYPE html>\n<html>404</html>", "is a web page"),
    "prose.txt": ("Not found on this server", "is not word vectors"),
    "words.txt": ("a\nb\n", "has no numbers"),
    "empty.txt": ("", "is empty"),
    "latin.txt": (GLOVE.encode("cp1252"), "is not utf-8.*vectors_encoding"),
    "several.zip": ({"50d.txt": GLOVE, "100d.txt": GLOVE}, "holds 2 files"),
}


@pytest.mark.parametrize("name", GOOD)
def test_every_format_loads(name, write):
    words, vectors = load_word_vectors(write(name, GOOD[name]))
    assert words == WORDS
    np.testing.assert_allclose(vectors, VECTORS, rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", BAD)
def test_broken_files_are_refused(name, write):
    content, message = BAD[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load_word_vectors(write(name, content))


def test_words_are_lower_cased_and_the_lower_case_one_wins(write):
    words, vectors = load_word_vectors(write("a.txt", "Apple 1 1\nParis 2 2\napple 3 3\nPARIS 4 4"))
    assert dict(zip(words, vectors[:, 0], strict=True)) == {"paris": 2, "apple": 3}


def test_a_file_of_many_chunks(write):
    lines = (f"w{n}" + " 1" * 50 for n in range(20_000))
    assert load_word_vectors(write("a.txt", "\n".join(lines)))[1].shape == (20_000, 50)


@pytest.mark.parametrize("key", ["new york", ". . .", "route 66", "1\xa01/2", "at a@b.c"])
def test_a_word_in_a_text_file_may_have_spaces(key, write):
    words, vectors = load_word_vectors(write("a.txt", f"{key} 0.5 0.25\nb 1 2\nc 3 4\n"))
    assert (words, vectors[0].tolist()) == ([key, "b", "c"], [0.5, 0.25])


@pytest.mark.parametrize("key", ["new york", "a b", "foo bar", "el niño", "route 66", "a b c d e"])
@pytest.mark.parametrize("place", [0, 2])
def test_a_word_with_a_space_in_a_binary_file_is_refused(key, place, tmp_path):
    stored = KeyedVectors(3)
    stored.add_vectors([*WORDS[:place], key, *WORDS[place + 1 :]], VECTORS)
    stored.save_word2vec_format(tmp_path / "a.bin", binary=True)
    with pytest.raises(InputError, match="a word has a space"):
        load_word_vectors(tmp_path / "a.bin")


def test_broken_rows_are_skipped_and_counted(write):
    path = write("a.vec", b"5 2\nsteel 0 1\nstove nan nan\ncaf\xc3 1 2\n  1 1\ntent 2 3\n")
    with pytest.warns(UserWarning, match="Skipped 3 rows"):
        words, vectors = load_word_vectors(path)
    assert (words, vectors.tolist()) == (["steel", "tent"], [[0, 1], [2, 3]])


def test_a_fasttext_model(tmp_path):
    model = FastText([WORDS] * 3, vector_size=4, min_count=1, bucket=50, epochs=1, workers=1)
    fasttext.save_facebook_model(model, str(tmp_path / "a.bin"))
    words, vectors = load_word_vectors(tmp_path / "a.bin")
    np.testing.assert_allclose(vectors, model.wv[words], atol=1e-6)
    assert sorted(words) == sorted(WORDS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder for hypothesis's tests, which can't use a fixture of function scope."""
    return tmp_path_factory.mktemp("properties")


@pytest.mark.parametrize("binary", [False, True])
@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(words=st.lists(st.text('aé中"#.7', min_size=1), min_size=2, unique=True))
def test_whatever_vectors_gensim_writes_read_back(binary, folder, words):
    stored = KeyedVectors(8)
    stored.add_vectors(words, np.random.default_rng(len(words)).normal(size=(len(words), 8)))
    stored.save_word2vec_format(folder / "vectors", binary=binary)
    np.testing.assert_equal(load_word_vectors(folder / "vectors"), (words, stored.vectors))


@pytest.mark.parametrize("name", ["out.txt", "out.bin"])
@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(names=st.lists(st.text("aé中 \t\n_=7", min_size=1), min_size=2, unique=True))
def test_what_we_export_we_and_gensim_read_back(name, folder, names):
    values = np.random.default_rng(len(names)).normal(size=(len(names), 8)).astype(np.float32)
    exports.export(exports.Vectors(names, "abcdefgh", values), folder / name, overwrite=True)
    theirs = KeyedVectors.load_word2vec_format(folder / name, binary=name.endswith("bin"))
    np.testing.assert_array_equal(theirs.vectors, values)
    np.testing.assert_equal(load_word_vectors(folder / name), (theirs.index_to_key, values))
