"""Entities from the rows of tables, from lines, from folders, and from counts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from embedcore.errors import InputError
from embedcore.io import read_entities
from tests.embedcore.io.conftest import bags_of

SHOP = pd.DataFrame({"name": ["Kettle", "Tent"], "text": ["steel", "light"], "kind": ["a", "b"]})
BAGS = {"Inn": {"ale": 4, "high-rise": 1}, "NA": {"ale": 0.5, "null": 2}}
SAME_COUNTS = {
    "colons": {"Inn.txt": "Ale:3\nhigh-rise:1\nale:1\n", "NA.txt": "\ufeffale: 0.5\r\n\r\nnull:2"},
    "tabs": {"Inn": "ale\t4\nhigh-rise\t1\n", "NA": "ale\t.5\nnull\t2e0\n"},
    "one-line.zip": {"all/Inn.txt": "ale:4 high-rise:1", "all/NA.txt": "ale:0.5 null:2"},
    "rows.csv": "entity,word,count\nInn,ale,3\nNA,null,2\nInn,high-rise,1\nNA,ale,.5\nInn,ALE,1\n",
    "rows.tsv": "Count\tName\tWord\n4\tInn\tale\n1\tInn\thigh-rise\n2\tNA\tnull\n0.5\tNA\tale\n",
}


def test_a_repeated_name_offers_two_remedies_that_work(write):
    path = write("a.csv", "sku,name,text\nx1,Mill,a\n\nx2,Mill,b\n")
    with pytest.raises(InputError, match="row 4: 'Mill' is also the name in row 2.*name_column=''"):
        read_entities(path)
    assert read_entities(path, name_column="sku").names == ("x1", "x2")
    assert read_entities(path, name_column="").names == ("1", "3")


def test_text_columns_are_joined_and_cut(write):
    path = write("a.csv", "name,Short title,body\nA,Old mill,on the river\nB,,\nC,Inn\n")
    columns = ("short_title", "body")
    assert read_entities(path, text_columns=columns).texts == ["Old mill\non the river", "", "Inn"]
    assert read_entities(path, text_columns=columns, first_words=3).texts[0] == "old mill on"


def test_a_plain_text_file_has_an_entity_on_each_line(write):
    entities = read_entities(write("a.txt", "cakes, tea\n\na mill\n"))
    assert (entities.names, entities.texts) == (("1", "3"), ["cakes, tea", "a mill"])


def test_a_folder_of_shards_is_one_table(tmp_path, write):
    SHOP[:1].to_parquet(write("part-0.parquet", ""))
    SHOP[1:].to_json(tmp_path / "part-1.jsonl.gz", orient="records", lines=True)
    write("README.md", "About")
    write("_SUCCESS", "")
    assert read_entities(tmp_path, label_columns=["kind"]).labels == {"kind": [("a",), ("b",)]}
    SHOP[1:].assign(text="heavy").to_csv(tmp_path / "part-2.csv")
    with pytest.raises(InputError, match="part-2.csv, row 2: 'Tent' is also .*part-1"):
        read_entities(tmp_path)


@pytest.mark.parametrize("name", ["texts", "texts.zip", "texts.tar.gz"])
def test_each_text_file_is_an_entity_and_its_subfolder_a_class(name, write):
    texts = {"inns/St. Paul.txt": "Price: 10\nGood ale", "mills/no.12": "corn", "top.md.gz": ""}
    entities = read_entities(write(name, {**texts, "inns/.DS_Store": b"\xff"}))
    assert entities.names == ("inns/St. Paul", "mills/no.12", "top")
    assert entities.texts == list(texts.values())
    assert entities.labels == {"folder": [("inns",), ("mills",), None]}


@pytest.mark.parametrize("name", SAME_COUNTS)
def test_every_form_of_counts_gives_the_same(name, write):
    entities = read_entities(write(name, SAME_COUNTS[name]))
    assert bags_of(entities) == BAGS
    assert entities.texts is None


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_a_sparse_matrix_with_and_without_names(form, tmp_path, write):
    path = tmp_path / "m.npz"
    scipy.sparse.save_npz(path, form([[1, 4, 0], [0, 0.5, 2]]))
    assert bags_of(read_entities(path))["1"] == {"column1": 0.5, "column2": 2}
    write("m.entities.txt", "Inn\nNA\n")
    write("m.words.txt", "high-rise\nale\nnull\n")
    assert bags_of(read_entities(path)) == BAGS
    write("m.entities.txt", "Inn\nInn\n")
    with pytest.raises(InputError, match="2 entities named 'Inn'"):
        read_entities(path)
    write("m.words.txt", "ale\n")
    with pytest.raises(InputError, match="m.words.txt has 1 lines.* 3 words"):
        read_entities(path)


@pytest.mark.parametrize("count", ["-1", "inf", "1e99"])
def test_bad_counts_are_refused_in_every_form(count, tmp_path, write):
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array([[1, 0], [2, float(count)]]))
    for path, place in [
        (write("bags", {"a.txt": "x:1", "b.txt": f"x:2\ny:{count}"}), "b.txt, line 2"),
        (write("rows.csv", f"name,word,count\na,x,1\nb,y,{count}"), "rows.csv, row 3"),
        (tmp_path / "m.npz", r"m.npz, cell \[1, 1\]"),
    ]:
        with pytest.raises(InputError, match=f"{place}: .* is not a count"):
            read_entities(path)


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("f", {"a.txt": "x", "a.md": "y"}, {}, "2 entities named 'a'"),
        ("f", {"a.txt": "x", "labels.csv": "y"}, {}, "labels.csv is a table"),
        ("f", {"a.txt": "x", "b.txt": b"caf\xe9"}, {}, "b.txt is not utf-8"),
        ("f", {"a.txt": "x", "b.txt": "y"}, {"label_columns": ("kind",)}, "no labels named 'kind'"),
        (
            "f",
            {"a.txt": "x:1\n" * 9, "b.txt": "y:1\noops"},
            {},
            "b.txt, line 2: expected word:count",
        ),
        ("f", {"a.txt": "x:0", "b.txt": "y:0"}, {}, "Every count"),
        ("f", {"a.txt": "x:1", "b.txt": "y:1"}, {"first_words": 3}, "first_words needs texts"),
        ("a.csv", 'name,word,count\na,x,"1,2,0"', {}, "'1,2,0' is not a count"),
        ("a.csv", "entity,count\na,1", {}, "no column 'word'"),
        ("a.npz", b"PK\x03\x04", {}, "not a matrix of numbers"),
    ],
)
def test_refusals_name_the_place(name, content, settings, message, write):
    with pytest.raises(InputError, match=message):
        read_entities(write(name, content), **settings)


def test_a_dense_npz_is_refused(tmp_path):
    np.savez(tmp_path / "dense.npz", counts=np.eye(2))
    with pytest.raises(InputError, match="scipy.sparse.save_npz"):
        read_entities(tmp_path / "dense.npz")


def test_a_table_with_semicolons_has_decimal_commas(write):
    table = "entity;word;count\nMill;corn;2,5\nMill;water;0,125\nMill;wheel;"
    read = read_entities(write("counts.csv", f"{table}1200"))
    assert bags_of(read) == {"Mill": {"corn": 2.5, "water": 0.125, "wheel": 1200}}
    with pytest.raises(InputError, match="row 4: '1.200' could be thousands or decimals"):
        read_entities(write("counts.csv", f"{table}1.200"))


def test_counts_may_have_a_total_thousands_and_a_blank(write):
    path = write(
        "a.csv", 'entity,word,count\nKettle,steel,"1,500"\nKettle,hot,\nKETTLE,hot,2\nTotal,,1502\n'
    )
    with pytest.warns(UserWarning, match="'Kettle' and 'KETTLE' are read as two"):
        entities = read_entities(path)
    assert (entities.words, entities.counts.toarray().tolist()) == (
        ("hot", "steel"),
        [[0, 1500], [2, 0]],
    )
    assert entities.reading.dropped == {"rows with no count": 1, "rows of totals": 1}


def test_a_matrix_with_too_many_columns_is_refused(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.coo_array((2, 10**12)))
    with pytest.raises(InputError, match="more than 20,000,000 rows or columns"):
        read_entities(tmp_path / "a.npz")
