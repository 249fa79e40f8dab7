"""A run knows its data by content, so a change to the sample would strand every run on it."""

from configs.common import corpus_config, entity_config
from experiments.data.corpora import load_corpus
from experiments.data.entities import load_entities


def test_the_sample_has_the_content_that_stored_runs_recorded():
    _, source = load_entities(entity_config("sample").data, "sample")
    assert (source.description[:20], source.fingerprint) == (
        "sample: 734 entities",
        "93e72350dbb9181d",
    )
    settings = corpus_config("sample").data
    settings.tokenizer = "words_v2"
    assert load_corpus(settings, "sample")[1].fingerprint == "158afd516ac8be04"
