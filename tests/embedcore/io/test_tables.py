"""Tables as pandas, spreadsheets, scripts and people write them."""

import csv
import functools
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embedcore.errors import InputError
from embedcore.io import files, read_entities, read_pairs, tables
from embedcore.tokenizer import tokenize

SHOP = pd.DataFrame({"name": ["Kettle", "Tent"], "text": ["steel", "light"], "kind": ["a", "b"]})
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
def test_every_form_gives_the_clean_result(name, write):
    entities = read_entities(write(name, SAME_TABLE[name]), label_columns=("kind",))
    assert entities.names == ("Café", "Mill")
    assert list(map(tokenize, entities.texts)) == [["cakes", "tea"], ["a", "water", "mill"]]
    assert entities.labels == {"kind": [("food",), ("old", "work")]}


def test_names_stay_text(write):
    names = ("NA", "null", "007", "1.50", "a b/c", "<b>", "=1+1", "None", "#1")
    table = "name,text\n" + "".join(f"{name},{name} x\n" for name in names)
    assert read_entities(write("a.csv", table)).names == names
    lines = '{"name": 7, "text": "a"}\n{"name": 1.50, "text": "b"}\n{"name": "\\ud83d", "text": ""}'
    assert read_entities(write("a.jsonl", lines)).names == ("7", "1.50", "?")


@pytest.mark.parametrize("cell", ["NA", "N/A", "nan", "None", "#N/A", "-", "NULL"])
def test_a_missing_text_is_no_text(cell, write):
    entities = read_entities(write("a.csv", f"name,text\nNA,red hat\nb,{cell}\n"))
    assert (entities.names, entities.texts) == (("NA", "b"), ["red hat", ""])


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
    ],
)
def test_refusals_name_the_place(name, content, settings, message, write):
    with pytest.raises(InputError, match=message):
        read_entities(write(name, content), **settings)


def test_long_records_are_read_up_to_the_limit(write, monkeypatch):
    text = "word " * 40_000
    assert read_entities(write("a.csv", f"name,text\nA,{text}")).texts == [text.strip()]
    with pytest.raises(InputError, match="a word of over"):
        read_entities(write("b.csv", "name,text\nA," + "a" * 200_000))
    monkeypatch.setattr(files, "MAX_RECORD_CHARACTERS", 1000)
    with pytest.raises(InputError, match="line 1: a record may have at most 1,000"):
        read_entities(write("a.jsonl", json.dumps({"name": "A", "text": text})))
    monkeypatch.undo()
    monkeypatch.setattr(tables, "MAX_RECORD_CHARACTERS", 150_000)
    csv.field_size_limit(150_000)  # Each read raises it again.
    with pytest.raises(InputError, match="row 2: a cell may have at most 150,000"):
        read_entities(write("c.csv", f"name,text\nA,{text}"))


def test_rows_are_checked_across_chunks(write):
    rows = "name,text\n" + "".join(f"{n},x\n" for n in range(9_999))
    assert len(read_entities(write("a.csv", rows + "\nlast\n")).names) == 10_000
    with pytest.raises(InputError, match="row 10001"):
        read_entities(write("b.csv", rows + "last,cakes, tea\n"))


def test_a_table_that_was_cut_short_is_refused(write):
    with pytest.raises(ValueError, match="ends in the middle of row 3"):
        read_entities(write("a.csv", "name,text,kind\na,red hat,hat\nb,red sh"))
    assert read_entities(write("a.csv", "name,text,kind\na,red hat\nb,red shoes")).names == (
        "a",
        "b",
    )


def test_inch_marks_swallow_no_row(write):
    table = 'name\ttext\nShelf\t"Oak shelf\nScreen\tA screen, 27"\nLamp\tA lamp\n'
    with pytest.raises(InputError, match="line 2: a cell opens with a quote"):
        read_entities(write("a.tsv", table))


@pytest.mark.parametrize(
    "document", [SHOP.to_dict("list"), {"count": 2, "items": SHOP.to_dict("records")}]
)
def test_json_as_programs_wrap_it(document, write):
    for indent in [None, 1]:
        path = write("a.json", json.dumps(document, indent=indent))
        assert read_entities(path).names == ("Kettle", "Tent")


@pytest.mark.parametrize("depth", [600, 100_000])
def test_deeply_nested_json_is_refused(depth, write):
    nested = '{"name": "A", "text": ' + "[" * depth + "]" * depth + "}"
    with pytest.raises(InputError, match="nested over 100 deep"):
        read_entities(write("a.jsonl", nested))


def test_partitioned_parquet_has_all_of_its_columns(tmp_path):
    table = pd.DataFrame({"name": list("abc"), "text": "x", "Kind": ["a/b c", "hat", None]})
    table.to_parquet(tmp_path / "shop", partition_cols=["Kind"])
    entities = read_entities(tmp_path / "shop", label_columns=["kind"])
    labels = dict(zip(entities.names, entities.labels["kind"], strict=True))
    assert labels == {"a": ("a/b c",), "b": ("hat",), "c": None}


def test_merged_cells_are_filled_and_a_formula_needs_its_value(tmp_path):
    book = openpyxl.Workbook()
    rows = [["name", "text", "kind"], ["a", "x", "hat"], ["b", "y"], ["SKU_x0041_", "z"]]
    for row in rows:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.active["D2"] = "=1+1"
    book.save(path := tmp_path / "a.xlsx")
    entities = read_entities(path, label_columns=["kind"])
    assert (entities.names[2], entities.labels["kind"]) == (
        "SKU_x0041_",
        [("hat",), ("hat",), None],
    )
    book.active["B3"] = "=B2"
    book.save(path)
    with pytest.raises(ValueError, match="row 3: the formula under 'text' has no stored value"):
        read_entities(path)


def test_an_empty_merged_cell_beyond_the_end_of_its_row_is_no_value(tmp_path):
    book = openpyxl.Workbook()
    for row in [["name", "text", "size", "kind"], ["a", "x"], ["b", "y", 1, "hat"]]:
        book.active.append(row)
    book.active.append([])
    book.active["A5"], book.active["B5"] = "c", "z"
    book.active.merge_cells("D4:D5")
    book.save(tmp_path / "a.xlsx")
    entities = read_entities(tmp_path / "a.xlsx", label_columns=["kind"])
    assert entities.labels["kind"] == [None, ("hat",), None]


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


WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "semicolons.csv.gz": functools.partial(pd.DataFrame.to_csv, sep=";", index=False),
    "a.tsv": functools.partial(pd.DataFrame.to_csv, sep="\t"),
    "a.jsonl": functools.partial(pd.DataFrame.to_json, orient="records", lines=True),
    "a.parquet": pd.DataFrame.to_parquet,
    "a.xlsx": pd.DataFrame.to_excel,
    **{
        f"{orient}.json": functools.partial(pd.DataFrame.to_json, orient=orient)
        for orient in ["columns", "index", "records", "split", "table"]
    },
}
names = st.sampled_from(["NA", "null", "007", "1.50"]) | st.text("aé中,;\"'/<|#", min_size=1)
texts = st.text("ab é,;\"'|\n\\{}").map(lambda text: f"a{text}z")
labels = st.lists(st.text("xyü", min_size=1), max_size=2, unique=True).map(sorted)
rows = st.lists(st.tuples(names, texts, labels), min_size=1, max_size=4, unique_by=lambda r: r[0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder for hypothesis's tests, which can't use a fixture of function scope."""
    return tmp_path_factory.mktemp("properties")


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(rows=rows)
def test_whatever_table_pandas_writes_reads_back(name, folder, rows):
    table = pd.DataFrame(rows, columns=["name", "text", "kind"])
    WRITERS[name](table, folder / name)
    entities = read_entities(folder / name, label_columns=["kind"])
    assert (list(entities.names), entities.texts) == (list(table["name"]), list(table["text"]))
    assert entities.labels["kind"] == [tuple(classes) or None for classes in table["kind"]]
