"""Loading entities for a command. tests/embedcore/io has the tests of the formats."""

import json
from unittest import mock

import pytest

from embedcore.errors import InputError
from experiments.data.entities import cached_word_counts
from tests.embedcore.io.conftest import bags_of


def test_the_settings_reach_the_reader(write, entities_from):
    table = "sku,title,body,kind,x,y\n7,Café,<b>cakes</b> and tea,a+b,1,2\n"
    entities = entities_from(
        write("a.csv", table.encode("cp1252")),
        encoding="cp1252",
        name_column="sku",
        text_columns=("title", "body"),
        label_columns=("kind",),
        label_separators="+",
        coordinate_columns=("x", "y"),
        first_words=2,
    )
    assert (entities.names, entities.texts) == (("7",), ["café cakes"])
    assert entities.labels == {"kind": [("a", "b")]}
    assert entities.coordinates.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="data.first_words"):
        entities_from(write("b.csv", table), first_words=-1)


def test_a_separate_table_of_labels_is_read_and_shown(write, entities_from, capsys):
    shops = write("a.csv", "name,text\nCafé,cakes\nMill,corn\n")
    labels = write("labels.csv", "name,colour\nCafé,red\n".encode("cp1252"))
    entities = entities_from(shops, labels=str(labels), labels_encoding="cp1252")
    assert entities.labels == {"colour": [("red",), None]}
    assert "colour (1 have a value)" in capsys.readouterr().out


def test_labels_do_not_change_the_fingerprint_and_texts_do(write, entities_from):
    def fingerprint(name, content, **settings):
        return entities_from(write(name, content), with_source=True, **settings)[1].fingerprint

    original = fingerprint("a.csv", "name,text\nCafé,tea\n")
    labelled = '{"name": "Café", "text": "tea", "kind": "food"}'
    assert fingerprint("b.jsonl", labelled, label_columns=("kind",)) == original
    assert fingerprint("c.csv", "name,text\nCafé,ale\n") != original


def test_texts_are_counted_once_until_they_change(write, entities_from):
    def counted(text):
        path = write("bags.csv", f"name,text\nInn,{text}\nMill,corn\n")
        counts, words = cached_word_counts(*entities_from(path, with_source=True))
        return words, counts.toarray().tolist()

    assert counted("ale corn ale") == (["ale", "corn"], [[2, 1], [0, 1]])
    with mock.patch("experiments.data.entities.count_words", side_effect=AssertionError):
        assert counted("ale corn ale") == (["ale", "corn"], [[2, 1], [0, 1]])
    assert counted("rye corn rye") == (["rye", "corn"], [[2, 1], [0, 1]])


def dump(*pages):
    body = "".join(
        f"<page><title>{title}</title><ns>{namespace}</ns><id>{n}</id>{extra}"
        f"<revision><text>{text}</text></revision></page>"
        for n, (title, namespace, extra, text) in enumerate(pages)
    )
    return (
        '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">'
        f"<siteinfo><dbname>cywiki</dbname></siteinfo>{body}</mediawiki>"
    )


DUMP = dump(
    ("Ffilm", 0, "", "'''Ffilm''' {{box|x=1}} [[Cymru|gymraeg]] dda dda"),
    ("Byr", 0, "", "byr"),
    ("Ann", 0, "", "Mae Ann yn canu"),
    ("Anne", 0, '<redirect title="Ann"/>', "#AILGYFEIRIO [[Ann]]" + " hir" * 20),
    ("Sgwrs:Ann", 1, "", "sgwrs " * 20),
)


def wikidata_item(title, **claims):
    def claim(item):
        return {"mainsnak": {"datavalue": {"value": {"id": item}}}, "rank": "normal"}

    statements = {key: [*map(claim, items), {"mainsnak": {}}] for key, items in claims.items()}
    sitelinks = {"cywiki": {"title": title}}
    return json.dumps({"type": "item", "id": "Q1", "claims": statements, "sitelinks": sitelinks})


def test_a_dump_gives_its_longest_articles(write, entities_from, corpus_from):
    path = write("cywiki.xml.bz2", DUMP)
    entities, source = entities_from(path, longest_articles=2, with_source=True)
    assert source.name == "wikipedia"
    assert bags_of(entities) == {
        "Ann": {"mae": 1, "ann": 1, "yn": 1, "canu": 1},
        "Ffilm": {"ffilm": 1, "gymraeg": 1, "dda": 2},
    }
    assert bags_of(entities_from(path, first_words=1))["Ann"] == {"mae": 1}
    assert corpus_from(path).ends.tolist() == [4, 5, 9]
    with pytest.raises(InputError, match="not a whole MediaWiki dump"):
        entities_from(write("cut.xml", DUMP[:-40]))


def test_a_dump_takes_attributes_from_wikidata_or_a_table(data_folder, write, entities_from):
    write("data/wikipedia/cywiki-pages-articles.xml.bz2", DUMP)
    items = [
        wikidata_item("Ffilm", P31=["Q11424"], P495=["Q25", "Q145"], P21=["Q9"]),
        wikidata_item("Ann", P31=["Q5"], P21=["Q6581072"]),
        wikidata_item("Elsewhere", P31=["Q5"]),
    ]
    wikidata = write("latest-all.json.gz", "[\n" + ",\n".join(items) + "\n]\n")
    for _ in ["read", "cached"]:
        assert entities_from(name="wikipedia", labels=str(wikidata)).labels == {
            "semantic_type": [("Q5",), None, ("Q11424",)],
            "film_country": [None, None, ("Q145", "Q25")],
            "gender": [("Q6581072",), None, None],
        }
    table = write("labels.tsv", "name\tkind\nByr\tstub\n")
    assert entities_from(name="wikipedia", labels=str(table)).labels == {
        "kind": [None, ("stub",), None]
    }
