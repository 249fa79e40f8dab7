"""The commands' loaders, as functions of a path and some settings."""

import pytest

from configs.common import corpus_config, entity_config
from experiments.data.corpora import load_corpus
from experiments.data.entities import load_entities
from tests.embedcore.io.conftest import write  # noqa: F401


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
