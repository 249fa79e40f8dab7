"""Helpers for the readers' tests, which tests/experiments/data shares."""

import bz2
import functools
import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pytest

from embedcore.io import read_corpus

COMPRESS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}

read_all_words = functools.partial(read_corpus, min_count=1)


def to_bytes(name, content):
    """Text or bytes, compressed as `name` says. For an archive, a dict of its files."""
    suffix = name[name.rfind(".") :]
    if isinstance(content, dict):
        members = {member: to_bytes(member, data) for member, data in content.items()}
        packed = io.BytesIO()
        if suffix == ".zip":
            with zipfile.ZipFile(packed, "w") as archive:
                for member, data in members.items():
                    archive.writestr(member, data)
        else:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for member, data in members.items():
                    info = tarfile.TarInfo(member)
                    info.size = len(data)
                    archive.addfile(info, io.BytesIO(data))
        content = packed.getvalue()
    return COMPRESS.get(suffix, bytes)(content.encode() if isinstance(content, str) else content)


@pytest.fixture
def write(tmp_path):
    """Writes a file, an archive, or (from a dict, under a name with no dot) a folder."""

    def write(name, content):
        path = tmp_path / name
        if isinstance(content, dict) and not path.suffix:
            path.mkdir(parents=True, exist_ok=True)
            for member, data in content.items():
                write(f"{name}/{member}", data)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(to_bytes(name, content))
        return path

    return write


def bags_of(entities):
    """Returns entities' counts as {name: {word: count}}."""
    bags = {}
    for name, row in zip(entities.names, entities.counts.toarray(), strict=True):
        bags[name] = {word: count for word, count in zip(entities.words, row, strict=True) if count}
    return bags


def tokens_of(corpus):
    """Returns the tokens of each document of a corpus."""
    documents = np.split(corpus.tokens, corpus.ends[:-1])
    return [[corpus.words[index] for index in document] for document in documents]
