"""Labels, coordinates and vectors, from an entity's own rows or from a separate file."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from embedcore.errors import InputError
from embedcore.io import read_entities
from facets.labels import as_array


def kinds(write, *cells):
    """Returns the labels that are read from a CSV whose column "kind" has `cells`."""
    table = pd.DataFrame({"name": range(len(cells)), "text": "x", "kind": cells})
    entities = read_entities(write("a.csv", table.to_csv()), label_columns=["kind"])
    return entities.labels["kind"]


def test_a_list_in_a_cell_has_its_classes_however_it_was_printed(write):
    both = ["drama", "it's odd"]
    printed = [both, tuple(both), set(both), np.array(both), list(np.array(both))]
    cells = [*map(str, printed), repr(np.array(both)), "[drama, it's odd]", '{drama,"it\'s odd"}']
    assert kinds(write, *cells) == [tuple(both)] * len(cells)
    assert kinds(write, "[1 2]", "[1, 2]", "(other)") == [("1", "2"), ("1", "2"), ("(other)",)]


def test_words_for_no_value_are_no_class(write):
    missing = ["#N/A", "null", "NULL", "NaN", "n/a", "NA", "None", "<NA>", "#REF!", "\\N", "[]"]
    assert kinds(write, "home", *missing) == [("home",)] + [None] * len(missing)
    assert kinds(write, "EU", "NA") == [("EU",), ("NA",)]


def test_an_escaped_ampersand_parts_no_classes(write):
    path = write(
        "a.csv", "name,text,kind\na,pan,Home &amp; Kitchen\nb,pot,Home & Kitchen;Gift&#39;s\n"
    )
    labels = read_entities(path, label_columns=["kind"]).labels["kind"]
    assert labels == [("Home & Kitchen",), ("Gift's", "Home & Kitchen")]


def test_label_values(write):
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
    assert read_entities(path, label_columns=("kind",)).labels["kind"] == [
        *[None, ("Food",), ("Food",), ("Food",), None, None, None, None],
        *[("3",), ("true",), ("a, b",), ("NA",)],
    ]
    split = read_entities(path, label_columns=("kind",), label_separators=",")
    assert split.labels["kind"][-2] == ("a", "b")
    assert read_entities(path).labels == {}


def test_coordinates(write):
    path = write("a.csv", "name;text;lat;lon\nA;x;51,483;−3,18\nB;y;;NA\n")
    entities = read_entities(path, coordinate_columns=("lon", "lat"))
    np.testing.assert_equal(entities.coordinates, [[-3.18, 51.483], [np.nan, np.nan]])


def test_a_separate_table_of_labels_is_joined_by_name(write):
    shops = write("a.csv", "name,text\nCafé,cakes\nMill,corn\n")
    table = write("labels.csv", "Name,colour,x,y\nMill,red,1,2\nMill,blue,1,2\nGone,red,0,0\n")
    entities = read_entities(shops, labels=table, coordinate_columns=("x", "y"))
    assert entities.labels == {"colour": [None, ("blue", "red")]}
    np.testing.assert_equal(entities.coordinates, [[np.nan, np.nan], [1, 2]])
    with pytest.raises(InputError, match="such as 'mill.txt'.*such as 'Café'"):
        read_entities(shops, labels=write("b.csv", "name,c\nmill.txt,red"))


def test_labels_may_have_their_own_encoding(write):
    items = write("a.csv", "name,text\nCafé,cake\n".encode("cp1252"))
    how = {"encoding": "cp1252", "labels": write("b.csv", "name,kind\nCafé,drink\n")}
    with pytest.raises(InputError, match="labels_encoding"):
        read_entities(items, **how)
    assert read_entities(items, **how, labels_encoding="utf-8").labels == {"kind": [("drink",)]}


def test_vectors_come_from_a_column_or_a_file(write, tmp_path):
    path = write("a.csv", 'name,text,v\nA,x,"[0.5, 1]"\nB,y,\n')
    assert read_entities(path, vectors="v").vectors.tolist() == [[0.5, 1], [0, 0]]
    np.save(tmp_path / "v.npy", np.eye(2))
    assert read_entities(path, vectors=tmp_path / "v.npy").vectors.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="no file or folder .*absent.npy"):
        read_entities(path, vectors=tmp_path / "absent.npy")


def test_one_long_name_does_not_widen_the_others():
    names = ["x" * 2400, *map(str, range(10_000))]
    tracemalloc.start()
    as_array(names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
