"""What others write reads back the same, and damaged bytes raise nothing but InputError."""

import contextlib
import functools
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from gensim.models import KeyedVectors
from hypothesis import given, settings
from hypothesis import strategies as st

from embedcore.errors import InputError
from embedcore.io import load_word_vectors, read_corpus, read_entities, read_pairs
from experiments.explore import exports

seeded = functools.partial(settings, derandomize=True, database=None, deadline=None)

WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "semicolons.csv.gz": functools.partial(pd.DataFrame.to_csv, sep=";", index=False),
    "a.tsv": functools.partial(pd.DataFrame.to_csv, sep="\t"),
    "a.jsonl": functools.partial(pd.DataFrame.to_json, orient="records", lines=True),
    "a.parquet": pd.DataFrame.to_parquet,
    "a.xlsx": pd.DataFrame.to_excel,
    **{
        f"{orient}.json": functools.partial(pd.DataFrame.to_json, orient=orient)
        for orient in ["columns", "index", "records", "split", "table"]
    },
}
names = st.sampled_from(["NA", "null", "007", "1.50"]) | st.text("aé中,;\"'/<|#", min_size=1)
texts = st.text("ab é,;\"'|\n\\{}").map(lambda text: f"a{text}z")
labels = st.lists(st.text("xyü", min_size=1), max_size=2, unique=True).map(sorted)
rows = st.lists(st.tuples(names, texts, labels), min_size=1, max_size=4, unique_by=lambda r: r[0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@pytest.mark.parametrize("name", WRITERS)
@seeded(max_examples=15)
@given(rows=rows)
def test_whatever_table_pandas_writes_reads_back(name, folder, rows):
    table = pd.DataFrame(rows, columns=["name", "text", "kind"])
    WRITERS[name](table, folder / name)
    entities = read_entities(folder / name, label_columns=["kind"])
    assert (list(entities.names), entities.texts) == (list(table["name"]), list(table["text"]))
    assert entities.labels["kind"] == [tuple(own) or None for own in table["kind"]]


@pytest.mark.parametrize("binary", [False, True])
@seeded(max_examples=15)
@given(words=st.lists(st.text('aé中"#.7', min_size=1), min_size=2, unique=True))
def test_whatever_vectors_gensim_writes_read_back(binary, folder, words):
    stored = KeyedVectors(8)
    stored.add_vectors(words, np.random.default_rng(len(words)).normal(size=(len(words), 8)))
    stored.save_word2vec_format(folder / "vectors", binary=binary)
    np.testing.assert_equal(load_word_vectors(folder / "vectors"), (words, stored.vectors))


@pytest.mark.parametrize("name", ["out.txt", "out.bin"])
@seeded(max_examples=15)
@given(names=st.lists(st.text("aé中 \t\n_=7", min_size=1), min_size=2, unique=True))
def test_what_we_export_we_and_gensim_read_back(name, folder, names):
    values = np.random.default_rng(len(names)).normal(size=(len(names), 8)).astype(np.float32)
    exports.export(exports.Vectors(names, "abcdefgh", values), folder / name, overwrite=True)
    theirs = KeyedVectors.load_word2vec_format(folder / name, binary=name.endswith("bin"))
    np.testing.assert_array_equal(theirs.vectors, values)
    np.testing.assert_equal(load_word_vectors(folder / name), (theirs.index_to_key, values))


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(stream):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a.txt"), "some words")


SHOP = pd.DataFrame({"name": ["A", "B"], "text": ["<p>a, b</p>", "c"], "kind": [["x"], ["y", "z"]]})
read_labelled = functools.partial(read_entities, label_columns=["kind"])
WHOLE = {
    "a.csv": (read_labelled, SHOP.to_csv().encode()),
    "a.tsv": (read_labelled, SHOP.to_csv(sep="\t").encode()),
    "a.json": (read_labelled, SHOP.to_json().encode()),
    "a.jsonl": (read_labelled, SHOP.to_json(orient="records", lines=True).encode()),
    "a.parquet": (read_labelled, SHOP.to_parquet()),
    "counts.csv": (read_entities, b"entity,word,count\nA,b,2\n"),
    "a.npz": (read_entities, written(lambda to: scipy.sparse.save_npz(to, scipy.sparse.eye(2)))),
    "a.zip": (functools.partial(read_corpus, min_count=1), written(zipped)),
    "pairs.csv": (read_pairs, b"id,word1,word2,score\n1,a,b,2\n2,c,d,3\n"),
    "a.vec": (load_word_vectors, b"2 2\na 1 2\nb 3 4\n"),
    "a.bin": (load_word_vectors, b"2 1\na \0\0\x80?b \0\0\0@"),
}


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("name", WHOLE)
@seeded(max_examples=60)
@given(data=st.data())
def test_damaged_bytes_are_read_or_refused(name, folder, data):
    read, whole = WHOLE[name]
    start = data.draw(st.integers(0, len(whole)))
    patch = data.draw(st.binary(max_size=3) | st.text('"\n\t,[]{}:0-', max_size=3).map(str.encode))
    end = start + data.draw(st.sampled_from([0, len(patch), len(whole)]))
    (folder / name).write_bytes(whole[:start] + patch + whole[end:])
    with contextlib.suppress(InputError):
        assert read(folder / name) is not None
