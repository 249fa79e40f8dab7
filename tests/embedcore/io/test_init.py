"""What holds for all of the readers: damaged bytes raise nothing but an InputError."""

import contextlib
import functools
import io
import random
import zipfile

import pandas as pd
import pytest
import scipy.sparse

from embedcore.errors import InputError
from embedcore.io import load_word_vectors, read_corpus, read_entities, read_pairs


def written(write):
    stream = io.BytesIO()
    write(stream)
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


def damaged(content, rng):
    """Inserts a few bytes, overwrites a few, or cuts the content short."""
    alphabet = rng.choice([range(256), b'"\n\t,[]{}:0-\x00'])
    patch = bytes(rng.choices(alphabet, k=rng.randint(0, 3)))
    start = rng.randint(0, len(content))
    end = start + rng.choice([0, len(patch), len(content)])
    return content[:start] + patch + content[end:]


@pytest.mark.filterwarnings("ignore:Skipped", "ignore:.*left out")
@pytest.mark.parametrize("name", WHOLE)
def test_damaged_bytes_are_read_or_refused(name, tmp_path):
    read, whole = WHOLE[name]
    rng = random.Random(0)
    for content in [b"", *(damaged(whole, rng) for _ in range(60))]:
        (tmp_path / name).write_bytes(content)
        with contextlib.suppress(InputError):
            assert read(tmp_path / name) is not None
