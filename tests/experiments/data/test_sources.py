"""Which data a run uses, and when the sample stands in for it."""

import pytest

from configs.common import corpus_config, entity_config
from embedcore.errors import InputError
from embedcore.tokenizer import tokenize
from experiments.data.corpora import load_corpus
from experiments.data.downloads import Unavailable
from experiments.data.entities import load_entities


def test_text8_is_read_from_the_data_folder(data_folder, write, corpus_from):
    write("data/text8/text8.gz", " anarchism originated as a term")
    corpus, source = corpus_from(default="text8", with_source=True)
    assert (source.name, source.is_stand_in, len(corpus.tokens)) == ("text8", False, 5)


def test_only_a_default_gives_way_to_the_sample(data_folder, corpus_from, entities_from, capsys):
    # These are the settings of the next test, so the cache spares it from reading the sample.
    corpus, source = corpus_from(
        default="text8", min_count=5, tokenizer="words_v2", with_source=True
    )
    assert (source.name, source.is_stand_in, len(corpus.ends)) == ("sample", True, 106)
    notice = capsys.readouterr().err
    assert "text8 is not available" in notice
    assert str(data_folder / "text8" / "text8.gz") in notice

    entities = entities_from(default="wikispeedia", label_columns=("genre",))
    assert 700 < len(entities.names) < 850
    assert "Anarchism: History" in entities.names
    assert not any(name.endswith(("External links", "See also")) for name in entities.names)
    assert min(len(tokenize(text)) for text in entities.texts) >= 50

    with pytest.raises(Unavailable, match="text8.gz: no connection"):
        corpus_from(name="text8", default="text8")
    with pytest.raises(Unavailable, match="movies has no download"):
        entities_from(default="movies")
    assert not any(data_folder.iterdir())


def test_the_sample_has_the_content_that_stored_runs_recorded():
    """A run knows its data by content, so a change to the sample would strand every run on it."""
    _, source = load_entities(entity_config("sample").data, "sample")
    assert (source.description[:20], source.fingerprint) == (
        "sample: 734 entities",
        "93e72350dbb9181d",
    )
    settings = corpus_config("sample").data
    settings.tokenizer = "words_v2"
    assert load_corpus(settings, "sample")[1].fingerprint == "158afd516ac8be04"


def test_a_wrong_name_lists_the_right_ones(write, corpus_from):
    with pytest.raises(InputError, match="one of sample, text8, wikispeedia, wikipedia"):
        corpus_from(name="text9")
    with pytest.raises(InputError, match="Give it as --config.data.path"):
        corpus_from(name=str(write("a.txt", "a")))
