"""Files as pandas, spreadsheets, web shops and Wikimedia write them."""

import json
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from embedcore.errors import InputError
from embedcore.io import documents, files, read_corpus, read_entities, read_pairs, tables
from embedcore.markup import visible_text

SHOP = pd.DataFrame({"name": ["Kettle", "Tent"], "text": ["steel", "light"], "kind": ["a", "b"]})


def saved(folder, name, content):
    (path := folder / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def kinds(tmp_path, *cells):
    table = pd.DataFrame({"name": range(len(cells)), "text": "x", "kind": cells})
    return read_entities(saved(tmp_path, "a.csv", table.to_csv()), label_columns=["kind"]).labels[
        "kind"
    ]


def test_a_list_in_a_cell_has_its_classes_however_it_was_printed(tmp_path):
    both = ["drama", "it's odd"]
    printed = [both, tuple(both), set(both), np.array(both), list(np.array(both))]
    cells = [*map(str, printed), repr(np.array(both)), "[drama, it's odd]", '{drama,"it\'s odd"}']
    assert kinds(tmp_path, *cells) == [tuple(both)] * len(cells)
    assert kinds(tmp_path, "[1 2]", "[1, 2]", "(other)") == [("1", "2"), ("1", "2"), ("(other)",)]


def test_words_for_no_value_are_no_class(tmp_path):
    missing = ["#N/A", "null", "NULL", "NaN", "n/a", "NA", "None", "<NA>", "#REF!", "\\N", "[]"]
    assert kinds(tmp_path, "home", *missing) == [("home",)] + [None] * len(missing)
    assert kinds(tmp_path, "EU", "NA") == [("EU",), ("NA",)]


@pytest.mark.parametrize(
    "document", [SHOP.to_dict("list"), {"count": 2, "items": SHOP.to_dict("records")}]
)
def test_json_as_programs_wrap_it(document, tmp_path):
    for indent in [None, 1]:
        path = saved(tmp_path, "a.json", json.dumps(document, indent=indent))
        assert read_entities(path).names == ("Kettle", "Tent")


def test_inch_marks_swallow_no_row(tmp_path):
    table = 'name\ttext\nShelf\t"Oak shelf\nScreen\tA screen, 27"\nLamp\tA lamp\n'
    with pytest.raises(InputError, match="line 2: a cell opens with a quote"):
        read_entities(saved(tmp_path, "a.tsv", table))


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ('<p class="item">steel&nbsp;&amp; <b>t</b>in</p><br/>pot', "steel & tin pot"),
        ("<style>p {color: red}</style>a<li>b<!-- c --><li>1 < 2", "a b 1 < 2"),
        ("<font>" * 500 + "deep</font>", "deep"),
        ("R&amp;amp;D caf&eacute; it&#39;s", "R&D café it's"),
        *((prose, prose) for prose in ["a < b and c > d", "a<b and c>d", "List<String> <unk>"]),
    ],
    ids=lambda text: text[:20],
)
def test_html_becomes_the_text_that_a_reader_sees(text, seen):
    assert visible_text(text) == seen


def test_every_reader_strips_html_unless_told_not_to(tmp_path):
    path = saved(tmp_path, "a.csv", "name,text\nA,<p>steel</p>\n")
    assert read_entities(path).texts == list(documents(path)) == ["steel"]
    assert read_entities(path, strip_markup=False).texts == ["<p>steel</p>"]
    path = saved(tmp_path, "a.txt", "<p>steel</p>\n<p>pot</p>\n")
    assert read_corpus(path, min_count=1, document="file").words == ("steel", "pot")
    assert next(documents(path, document="file")).split() == ["steel", "pot"]


def test_a_folder_of_shards_is_one_table(tmp_path):
    SHOP[:1].to_parquet(saved(tmp_path, "part-0.parquet", ""))
    SHOP[1:].to_json(tmp_path / "part-1.jsonl.gz", orient="records", lines=True)
    saved(tmp_path, "README.md", "About"), saved(tmp_path, "_SUCCESS", "")
    assert read_entities(tmp_path, label_columns=["kind"]).labels == {"kind": [("a",), ("b",)]}
    SHOP[1:].assign(text="heavy").to_csv(tmp_path / "part-2.csv")
    with pytest.raises(InputError, match="part-2.csv, row 2: 'Tent' is also .*part-1"):
        read_entities(tmp_path)


def test_a_workbooks_table_is_found_among_its_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Our shop"]}).to_excel(book, sheet_name="Notes")
        SHOP.to_excel(book, sheet_name="Items", startrow=3, startcol=1)
    assert read_entities(path).names == ("Kettle", "Tent")
    with pd.ExcelWriter(path, mode="a") as book:
        SHOP.to_excel(book, sheet_name="Old")
    with pytest.raises(InputError, match="sheets 'Items' and 'Old'"):
        read_entities(path)
    pd.DataFrame({"word1": ["cat"], "word2": ["dog"], "score": [2.5]}).to_excel(path)
    assert read_pairs(path).gold.tolist() == [2.5]


def test_labels_may_have_their_own_encoding(tmp_path):
    items = saved(tmp_path, "a.csv", "name,text\nCafé,cake\n".encode("cp1252"))
    how = {"encoding": "cp1252", "labels": saved(tmp_path, "b.csv", "name,kind\nCafé,drink\n")}
    with pytest.raises(InputError, match="labels_encoding"):
        read_entities(items, **how)
    assert read_entities(items, **how, labels_encoding="utf-8").labels == {"kind": [("drink",)]}


def test_tokenised_text_keeps_its_tokens(tmp_path):
    path = saved(tmp_path, "a.txt", "c++ C# new_york e-mail")
    corpus = read_corpus(path, min_count=1, tokenizer="whitespace")
    assert corpus.words == ("c++", "C#", "new_york", "e-mail")


def test_a_dump_in_parts_without_its_own_namespaces(tmp_path):
    for number, title in enumerate(["Rhein", "Harz"], 1):
        dump = (
            '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo><namespaces>'
            '<namespace key="6">Datei</namespace><namespace key="14">Kategorie</namespace>'
            f"</namespaces></siteinfo><page><title>{title}</title><ns>0</ns><id>1</id><revision>"
            f"<text>[[Datei:A.jpg|mini|Foto]] Der {title}. [[Bild:B.png]] [[Kategorie:Geographie]]"
            "</text></revision></page></mediawiki>"
        )
        saved(tmp_path, f"dewiki-latest-pages-articles{number}.xml-p1p2", dump)
    saved(tmp_path, "dewiki-latest-md5sums.txt", "abc")
    entities = read_entities(tmp_path)
    assert entities.names == ("Harz", "Rhein")
    assert set(entities.words) == set(read_corpus(tmp_path, min_count=1).words)
    assert not {"kategorie", "geographie", "datei", "mini", "page"} & set(entities.words)


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", "name,text\nA,"), ("a.tsv", 'name\ttext\nA\t"'), ("a.json", '[{"text": "')]
    + [("a.jsonl", '{"text": "'), ("a.txt", "")],
)
def test_a_huge_cell_is_refused_before_it_is_held(name, start, tmp_path, monkeypatch):
    for module in [files, tables]:
        monkeypatch.setattr(module, "MAX_RECORD_CHARACTERS", 10_000)
    path = saved(tmp_path, name, start + "word " * 4_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="at most 10,000 characters"):
        read_entities(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_other_limits_are_refusals(tmp_path):
    for depth in [600, 100_000]:
        nested = '{"name": "A", "text": ' + "[" * depth + "]" * depth + "}"
        with pytest.raises(InputError, match="nested over 100 deep"):
            read_entities(saved(tmp_path, "a.jsonl", nested))
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.coo_array((2, 10**12)))
    with pytest.raises(InputError, match="more than 20,000,000 rows or columns"):
        read_entities(tmp_path / "a.npz")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "text")
        archive.infolist()[0].compress_type = 9
    with pytest.raises(InputError, match="Deflate64"):
        read_entities(tmp_path / "a.zip")
