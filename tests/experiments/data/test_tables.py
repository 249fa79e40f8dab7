"""Entities, labels and coordinates from CSV, TSV and JSON."""

import csv
import json

import numpy as np
import pytest

from embedcore.errors import InputError
from embedcore.io import files, tables
from embedcore.tokenizer import tokenize

CSV = 'name,text,kind\nCafé,"cakes, tea",food\nMill,"a ""water"" mill",work|old\n'
RECORDS = [
    {"name": "Café", "text": "cakes, tea", "kind": "food"},
    {"name": "Mill", "text": 'a "water" mill', "kind": ["work", "old"]},
]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))
SAME_TABLE = {
    "clean.csv": CSV,
    "bom-crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n").rstrip(),
    "semicolons.csv": 'name;text;kind\nCafé;cakes, tea;food\nMill;a water mill;"work;old"\n',
    "hint.csv": "sep=;\nname;text;kind\nCafé;cakes, tea;food\nMill;a water mill;work | old\n",
    "breaks.csv": CSV.replace("cakes, ", "cakes,\n\n"),
    "case.csv": CSV.replace("name,text,kind", " Name , TEXT,Kind"),
    "spaces.csv": CSV.replace(',"', ', "'),
    "empty-rows.csv": "\n" + CSV.replace("\n", "\n\n,,\n"),
    "title.csv": 'Our "shops", by name\nExported 2024,,\n\n' + CSV,
    "quoted-title.csv": '"Our shops,\nby name",,\n' + CSV,
    "trailing-commas.csv": CSV.replace("\n", ",\n"),
    "pandas.csv": ",name,text,kind\n0,Café,cakes tea,['food']\n"
    "1,Mill,a water mill,\"['work', 'old']\"",
    "decomposed.csv": CSV.replace("é", "e\u0301"),
    "excel.tsv": 'name\ttext\tkind\nCafé\t"cakes,\ntea"\tfood\nMill\ta water mill\twork|old\n',
    "raw.tsv": 'name\ttext\tkind\nCafé\t"cakes, tea\tfood\nMill\t"a water" mill\twork|old\n',
    "excel.txt": "name\ttext\tkind\nCafé\tcakes, tea\tfood\nMill\ta water mill\twork|old\n",
    "packed.csv.gz": CSV,
    "packed.zip": {"shops.csv": CSV},
    "lines.jsonl": JSON_LINES,
    "bom.jsonl": "\ufeff\r\n" + JSON_LINES.replace('"name"', '"Name"').replace("\n", "\r\n\r\n"),
    "lines.txt": JSON_LINES,
    "array.json": json.dumps(RECORDS, indent=1),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_form_gives_the_clean_result(name, write, entities_from):
    entities = entities_from(write(name, SAME_TABLE[name]), label_columns=("kind",))
    assert entities.names == ("Café", "Mill")
    assert list(map(tokenize, entities.texts)) == [["cakes", "tea"], ["a", "water", "mill"]]
    assert entities.labels == {"kind": [("food",), ("old", "work")]}


def test_names_stay_text(write, entities_from):
    names = ("NA", "null", "007", "1.50", "a b/c", "<b>", "=1+1", "None", "#1")
    table = "name,text\n" + "".join(f"{name},{name} x\n" for name in names)
    assert entities_from(write("a.csv", table)).names == names
    lines = '{"name": 7, "text": "a"}\n{"name": 1.50, "text": "b"}\n{"name": "\\ud83d", "text": ""}'
    assert entities_from(write("a.jsonl", lines)).names == ("7", "1.50", "?")


def test_a_repeated_name_offers_two_remedies_that_work(write, entities_from):
    path = write("a.csv", "sku,name,text\nx1,Mill,a\n\nx2,Mill,b\n")
    with pytest.raises(InputError, match="row 4: 'Mill' is also the name in row 2.*name_column=''"):
        entities_from(path)
    assert entities_from(path, name_column="sku").names == ("x1", "x2")
    assert entities_from(path, name_column="").names == ("1", "3")


def test_text_columns_are_joined_and_cut(write, entities_from):
    path = write("a.csv", "name,Short title,body\nA,Old mill,on the river\nB,,\nC,Inn\n")
    columns = ("short_title", "body")
    assert entities_from(path, text_columns=columns).texts == ["Old mill\non the river", "", "Inn"]
    assert entities_from(path, text_columns=columns, first_words=3).texts[0] == "old mill on"


def test_a_plain_text_file_has_an_entity_on_each_line(write, entities_from):
    entities = entities_from(write("a.txt", "cakes, tea\n\na mill\n"))
    assert (entities.names, entities.texts) == (("1", "3"), ["cakes, tea", "a mill"])


def test_label_values(write, entities_from):
    cells = [
        '"Food"',
        '"food"',
        '"food."',
        '""',
        "[]",
        "null",
        "NaN",
        "3",
        "true",
        '"a, b"',
        '"NA"',
    ]
    lines = [f'{{"name": {n}, "text": "x", "kind": {cell}}}' for n, cell in enumerate(cells)]
    path = write("a.jsonl", "\n".join(['{"name": "first", "text": "x"}', *lines]))
    assert entities_from(path, label_columns=("kind",)).labels["kind"] == [
        *[None, ("Food",), ("Food",), ("Food",), None, None, None, None],
        *[("3",), ("true",), ("a, b",), ("NA",)],
    ]
    split = entities_from(path, label_columns=("kind",), label_separators=",")
    assert split.labels["kind"][-2] == ("a", "b")
    assert entities_from(path).labels == {}


def test_coordinates(write, entities_from):
    path = write("a.csv", "name;text;lat;lon\nA;x;51,483;−3,18\nB;y;;NA\n")
    entities = entities_from(path, coordinate_columns=("lon", "lat"))
    np.testing.assert_equal(entities.coordinates, [[-3.18, 51.483], [np.nan, np.nan]])


def test_a_separate_table_of_labels_is_joined_by_name(write, entities_from, capsys):
    table = write("labels.csv", "Name,colour,x,y\nMill,red,1,2\nMill,blue,1,2\nGone,red,0,0\n")
    entities = entities_from(write("a.csv", CSV), labels=str(table), coordinate_columns=("x", "y"))
    assert entities.labels == {"colour": [None, ("blue", "red")]}
    np.testing.assert_equal(entities.coordinates, [[np.nan, np.nan], [1, 2]])
    assert "colour (1 have a value)" in capsys.readouterr().out
    with pytest.raises(InputError, match="such as 'mill.txt'.*such as 'Café'"):
        entities_from(write("a.csv", CSV), labels=str(write("b.csv", "name,c\nmill.txt,red")))


def test_labels_do_not_change_the_fingerprint_and_texts_do(write, entities_from):
    def fingerprint(name, content, **settings):
        return entities_from(write(name, content), with_source=True, **settings)[1].fingerprint

    assert fingerprint("a.csv", CSV) == fingerprint("b.jsonl", JSON_LINES, label_columns=("kind",))
    assert fingerprint("a.csv", CSV) != fingerprint("c.csv", CSV.replace("tea", "ale"))


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.csv", "", {}, "a.csv is empty"),
        ("a.jsonl", "\n", {}, "a.jsonl is empty"),
        ("a.csv", "name,text\n", {}, "has no entities"),
        ("a.csv", "name,text\nA,?\n", {}, "have no words"),
        ("a.csv", "Shops\n\ntitle;about\nA;b, c\n", {}, "Its columns are: title, about"),
        ("a.txt", "title\tabout\nA\tb\n", {}, "Its columns are: title, about"),
        ("a.jsonl", '{"id": 1, "text": "a"}', {}, "no column 'name'. Its columns are: id, text"),
        ("a.csv", CSV, {"label_columns": ("knid",)}, "no column 'knid'.*name, text, kind"),
        ("a.csv", "name,text,Text\nA,b,c\n", {}, "several columns named 'text'"),
        ("a.csv", "name,text\nA,b\n,c\n", {}, "row 3: no name"),
        ("a.csv", "name,text\nA,b\nB,cakes, tea\n", {}, "row 3.*Put double quotes"),
        ("a.csv", "name,text\nA,cakes, tea\nB,b\n", {}, "row 2.*Put double quotes"),
        ("a.csv", 'name,text\nA,a\nB,"open\nC,c\n', {}, "row 3.*Put double quotes"),
        ("a.csv", CSV.encode("cp1252"), {}, "a.csv is not utf-8"),
        ("a.jsonl", JSON_LINES[:-9], {}, "line 2, column .*not JSON"),
        ("a.jsonl", JSON_LINES + "\n3", {}, "line 3: expected an object"),
        ("a.xlsx", b"PK", {}, "not an Excel workbook"),
        ("a.csv", CSV, {"coordinate_columns": ("kind", "kind")}, "row 2: 'food' in column 'kind'"),
        ("a.csv", CSV, {"coordinate_columns": ("kind",)}, "two columns"),
        ("a.csv", CSV, {"first_words": -1}, "data.first_words"),
    ],
)
def test_refusals_name_the_place(name, content, settings, message, write, entities_from):
    with pytest.raises(InputError, match=message):
        entities_from(write(name, content), **settings)


def test_long_records_are_read_up_to_the_limit(write, entities_from, monkeypatch):
    text = "word " * 40_000
    assert entities_from(write("a.csv", f"name,text\nA,{text}")).texts == [text.strip()]
    with pytest.raises(InputError, match="a word of over"):
        entities_from(write("b.csv", "name,text\nA," + "a" * 200_000))
    monkeypatch.setattr(files, "MAX_RECORD_CHARACTERS", 1000)
    with pytest.raises(InputError, match="line 1: a record may have at most 1,000"):
        entities_from(write("a.jsonl", json.dumps({"name": "A", "text": text})))
    monkeypatch.undo()
    monkeypatch.setattr(tables, "MAX_RECORD_CHARACTERS", 150_000)
    csv.field_size_limit(150_000)  # Each read raises it again.
    with pytest.raises(InputError, match="row 2: a cell may have at most 150,000"):
        entities_from(write("c.csv", f"name,text\nA,{text}"))


def test_rows_are_checked_across_chunks(write, entities_from):
    rows = "name,text\n" + "".join(f"{n},x\n" for n in range(9_999))
    assert len(entities_from(write("a.csv", rows + "\nlast\n")).names) == 10_000
    with pytest.raises(InputError, match="row 10001"):
        entities_from(write("b.csv", rows + "last,cakes, tea\n"))
