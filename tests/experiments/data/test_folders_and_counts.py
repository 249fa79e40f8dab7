from unittest import mock

import numpy as np
import pytest
import scipy.sparse

from embedcore.errors import InputError
from experiments.data.entities import word_counts

BAGS = {"Inn": {"ale": 4, "high-rise": 1}, "NA": {"ale": 0.5, "null": 2}}
SAME_COUNTS = {
    "colons": {"Inn.txt": "Ale:3\nhigh-rise:1\nale:1\n", "NA.txt": "\ufeffale: 0.5\r\n\r\nnull:2"},
    "tabs": {"Inn": "ale\t4\nhigh-rise\t1\n", "NA": "ale\t.5\nnull\t2e0\n"},
    "one-line.zip": {"all/Inn.txt": "ale:4 high-rise:1", "all/NA.txt": "ale:0.5 null:2"},
    "rows.csv": "entity,word,count\nInn,ale,3\nNA,null,2\nInn,high-rise,1\nNA,ale,.5\nInn,ALE,1\n",
    "rows.tsv": "Count\tName\tWord\n4\tInn\tale\n1\tInn\thigh-rise\n2\tNA\tnull\n0.5\tNA\tale\n",
}


@pytest.mark.parametrize("name", ["texts", "texts.zip", "texts.tar.gz"])
def test_each_text_file_is_an_entity_and_its_subfolder_a_class(name, write, entities_from):
    texts = {"inns/St. Paul.txt": "Price: 10\nGood ale", "mills/no.12": "corn", "top.md.gz": ""}
    entities = entities_from(write(name, {**texts, "inns/.DS_Store": b"\xff"}))
    assert entities.names == ("inns/St. Paul", "mills/no.12", "top")
    assert entities.texts == list(texts.values())
    assert entities.labels == {"folder": [("inns",), ("mills",), None]}


@pytest.mark.parametrize("name", SAME_COUNTS)
def test_every_form_of_counts_gives_the_same(name, write, entities_from, bags_of):
    entities = entities_from(write(name, SAME_COUNTS[name]))
    assert bags_of(entities) == BAGS
    assert entities.texts is None


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_a_sparse_matrix_with_and_without_names(form, tmp_path, write, entities_from, bags_of):
    path = tmp_path / "m.npz"
    scipy.sparse.save_npz(path, form([[1, 4, 0], [0, 0.5, 2]]))
    assert bags_of(entities_from(path))["1"] == {"column1": 0.5, "column2": 2}
    write("m.entities.txt", "Inn\nNA\n")
    write("m.words.txt", "high-rise\nale\nnull\n")
    assert bags_of(entities_from(path)) == BAGS
    write("m.entities.txt", "Inn\nInn\n")
    with pytest.raises(InputError, match="2 entities named 'Inn'"):
        entities_from(path)
    write("m.words.txt", "ale\n")
    with pytest.raises(InputError, match="m.words.txt has 1 lines.* 3 words"):
        entities_from(path)


@pytest.mark.parametrize("count", ["-1", "inf", "1e99"])
def test_bad_counts_are_refused_in_every_form(count, tmp_path, write, entities_from):
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csr_array([[1, 0], [2, float(count)]]))
    for path, place in [
        (write("bags", {"a.txt": "x:1", "b.txt": f"x:2\ny:{count}"}), "b.txt, line 2"),
        (write("rows.csv", f"name,word,count\na,x,1\nb,y,{count}"), "rows.csv, row 3"),
        (tmp_path / "m.npz", r"m.npz, cell \[1, 1\]"),
    ]:
        with pytest.raises(InputError, match=f"{place}: .* is not a count"):
            entities_from(path)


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
def test_refusals_name_the_place(name, content, settings, message, write, entities_from):
    with pytest.raises(InputError, match=message):
        entities_from(write(name, content), **settings)


def test_a_dense_npz_is_refused(tmp_path, entities_from):
    np.savez(tmp_path / "dense.npz", counts=np.eye(2))
    with pytest.raises(InputError, match="scipy.sparse.save_npz"):
        entities_from(tmp_path / "dense.npz")


def test_a_table_with_semicolons_has_decimal_commas(write, entities_from, bags_of):
    table = "entity;word;count\nMill;corn;2,5\nMill;water;0,125\nMill;wheel;"
    read = entities_from(write("counts.csv", f"{table}1200"))
    assert bags_of(read) == {"Mill": {"corn": 2.5, "water": 0.125, "wheel": 1200}}
    with pytest.raises(InputError, match="row 4: '1.200' could be thousands or decimals"):
        entities_from(write("counts.csv", f"{table}1.200"))


def test_texts_are_counted_once_until_they_change(write, entities_from):
    def counted(text):
        path = write("bags.csv", f"name,text\nInn,{text}\nMill,corn\n")
        counts, words = word_counts(*entities_from(path, with_source=True))
        return words, counts.toarray().tolist()

    assert counted("ale corn ale") == (["ale", "corn"], [[2, 1], [0, 1]])
    with mock.patch("experiments.data.entities.count_words", side_effect=AssertionError):
        assert counted("ale corn ale") == (["ale", "corn"], [[2, 1], [0, 1]])
    assert counted("rye corn rye") == (["rye", "corn"], [[2, 1], [0, 1]])
