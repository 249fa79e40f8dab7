"""Files as programs and people really write them."""

import tracemalloc

import openpyxl
import pandas as pd
import pytest

import facets
from embedcore.io import read_entities, read_pairs
from facets.labels import as_array


@pytest.fixture
def write(tmp_path):
    def write(content, name="a.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


def test_a_table_that_was_cut_short_is_refused(write):
    with pytest.raises(ValueError, match="ends in the middle of row 3"):
        read_entities(write("name,text,kind\na,red hat,hat\nb,red sh"))
    assert read_entities(write("name,text,kind\na,red hat\nb,red shoes")).names == ("a", "b")


@pytest.mark.parametrize("cell", ["NA", "N/A", "nan", "None", "#N/A", "-", "NULL"])
def test_a_missing_text_is_no_text(cell, write):
    entities = read_entities(write(f"name,text\nNA,red hat\nb,{cell}\n"))
    assert (entities.names, entities.texts) == (("NA", "b"), ["red hat", ""])


def test_an_escaped_ampersand_parts_no_classes(write):
    path = write("name,text,kind\na,pan,Home &amp; Kitchen\nb,pot,Home & Kitchen;Gift&#39;s\n")
    labels = read_entities(path, label_columns=["kind"]).labels["kind"]
    assert labels == [("Home & Kitchen",), ("Gift's", "Home & Kitchen")]


def test_partitioned_parquet_has_all_of_its_columns(tmp_path):
    table = pd.DataFrame({"name": list("abc"), "text": "x", "Kind": ["a/b c", "hat", None]})
    table.to_parquet(tmp_path / "shop", partition_cols=["Kind"])
    found = read_entities(tmp_path / "shop", label_columns=["kind"])
    labels = dict(zip(found.names, found.labels["kind"], strict=True))
    assert labels == {"a": ("a/b c",), "b": ("hat",), "c": None}


def test_counts_may_have_a_total_thousands_and_a_blank(write):
    path = write(
        'entity,word,count\nKettle,steel,"1,500"\nKettle,hot,\nKETTLE,hot,2\nTotal,,1502\n'
    )
    with pytest.warns(UserWarning, match="'Kettle' and 'KETTLE' are read as two"):
        found = read_entities(path)
    assert (found.words, found.counts.toarray().tolist()) == (("hot", "steel"), [[0, 1500], [2, 0]])
    assert found.reading.dropped == {"rows with no count": 1, "rows of totals": 1}


def test_pairs_may_have_a_total_thousands_and_a_blank(write):
    path = write('word1,word2,score\na,b,"1,500"\nc,d,\ne,f,900\nTotal,,2400\n')
    with pytest.warns(UserWarning, match="left out 2 totals or unrated pairs, from line 3"):
        assert read_pairs(path).gold.tolist() == [1500, 900]
    assert read_pairs(write("a\tb\t1,500\nc\td\t7,25\n")).gold.tolist() == [1.5, 7.25]


def test_merged_cells_are_filled_and_a_formula_needs_its_value(tmp_path):
    book = openpyxl.Workbook()
    rows = [["name", "text", "kind"], ["a", "x", "hat"], ["b", "y"], ["SKU_x0041_", "z"]]
    for row in rows:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.active["D2"] = "=1+1"
    book.save(path := tmp_path / "a.xlsx")
    found = read_entities(path, label_columns=["kind"])
    assert (found.names[2], found.labels["kind"]) == ("SKU_x0041_", [("hat",), ("hat",), None])
    book.active["B3"] = "=B2"
    book.save(path)
    with pytest.raises(ValueError, match="row 3: the formula under 'text' has no stored value"):
        facets.read_entities(path)


def test_one_long_name_does_not_widen_the_others():
    names = ["x" * 2400, *map(str, range(10_000))]
    tracemalloc.start()
    as_array(names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
