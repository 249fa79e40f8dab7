"""MediaWiki dumps. tests/experiments/data/test_entities.py has those with Wikidata's labels."""

from embedcore.io import read_corpus, read_entities


def test_a_dump_in_parts_without_its_own_namespaces(tmp_path, write):
    for number, title in enumerate(["Rhein", "Harz"], 1):
        dump = (
            '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo><namespaces>'
            '<namespace key="6">Datei</namespace><namespace key="14">Kategorie</namespace>'
            f"</namespaces></siteinfo><page><title>{title}</title><ns>0</ns><id>1</id><revision>"
            f"<text>[[Datei:A.jpg|mini|Foto]] Der {title}. [[Bild:B.png]] [[Kategorie:Geographie]]"
            "</text></revision></page></mediawiki>"
        )
        write(f"dewiki-latest-pages-articles{number}.xml-p1p2", dump)
    write("dewiki-latest-md5sums.txt", "abc")
    entities = read_entities(tmp_path)
    assert entities.names == ("Harz", "Rhein")
    assert set(entities.words) == set(read_corpus(tmp_path, min_count=1).words)
    assert not {"kategorie", "geographie", "datei", "mini", "page"} & set(entities.words)
