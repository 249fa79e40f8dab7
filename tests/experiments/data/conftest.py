import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from configs.common import corpus_config, entity_config
from experiments.data.corpora import load_corpus
from experiments.data.entities import load_entities

COMPRESS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def to_bytes(name, content):
    """Text or bytes, compressed as `name` says. For an archive, a dict of its files."""
    suffix = name[name.rfind(".") :]
    if isinstance(content, dict):
        members = {member: to_bytes(member, each) for member, each in content.items()}
        packed = io.BytesIO()
        if suffix == ".zip":
            with zipfile.ZipFile(packed, "w") as archive:
                for member, each in members.items():
                    archive.writestr(member, each)
        else:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for member, each in members.items():
                    info = tarfile.TarInfo(member)
                    info.size = len(each)
                    archive.addfile(info, io.BytesIO(each))
        content = packed.getvalue()
    return COMPRESS.get(suffix, bytes)(content.encode() if isinstance(content, str) else content)


@pytest.fixture
def write(tmp_path):
    """Writes a file, an archive, or (from a dict, under a name with no dot) a folder."""

    def write(name, content):
        path = tmp_path / name
        if isinstance(content, dict) and not path.suffix:
            path.mkdir(parents=True, exist_ok=True)
            for member, each in content.items():
                write(f"{name}/{member}", each)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(to_bytes(name, content))
        return path

    return write


def loader(load, make_config):
    def load_with(path="", default="sample", with_source=False, **settings):
        data = make_config(default).data
        data.update({"path": str(path), "min_count": 1, **settings})
        loaded = load(data, default)
        return loaded if with_source else loaded[0]

    return load_with


@pytest.fixture
def corpus_from():
    return loader(load_corpus, corpus_config)


@pytest.fixture
def entities_from():
    return loader(load_entities, entity_config)


@pytest.fixture
def bags_of():
    """Entities' counts as {name: {word: count}}."""
    return lambda entities: {
        name: {word: count for word, count in zip(entities.words, row, strict=True) if count}
        for name, row in zip(entities.names, entities.counts.toarray(), strict=True)
    }
