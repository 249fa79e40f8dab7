"""A row's identity comes from its source, and every output carries it."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import facets
from experiments import explore


def export(name="out.parquet"):
    explore.main(["run", "export", name, "--columns-of=shop.csv", "--overwrite"])
    return pd.read_parquet(name) if name.endswith("parquet") else name


def test_numbered_rows_are_joined_to_their_own_cells(train_facets, shop):
    table = pd.read_csv("shop.csv").assign(version="1.10", size=2.5)
    table.iloc[:3].to_csv("shop.csv", index=False)
    with open("shop.csv", "a") as file:
        file.write(",,,,\n" + table.iloc[3:].to_csv(index=False, header=False))
    train_facets(shop, "data.name_column=")
    found = export()
    assert found.name.tolist() == [str(n) for n in range(1, 14) if n != 4]
    assert found.text.tolist() == table.text.tolist()
    assert (found.version[0], found["size"][0]) == ("1.10", 2.5)

    for name, text in [("more.csv", "text\nA black hat\nred shoes\n"), ("more.txt", "\nblue hat")]:
        Path(name).write_text(text)
        explore.main(["run", "add", name])
    assert facets.load("run/model.npz").entities[-4:] == ("13", "14", "15", "17")


def test_a_repeated_name_is_not_joined(train_facets, shop):
    train_facets.cached(shop)
    Path("shop.csv").write_text("name,price\nred hat,1\nred hat,2\n")
    with pytest.raises(SystemExit, match="row 3: 'red hat' also names an earlier row"):
        export()


def test_a_workbook_is_exact_or_refused(train_facets, shop):
    train_facets.cached(shop)
    for cell in ["x" * 32_768, "SKU_x0041_", "a\uffffb", "a\x01b"]:
        Path("shop.csv").write_text(f"name,note\nred hat,{cell}\n")
        with pytest.raises(SystemExit, match="Excel would change the cell"):
            export("out.xlsx")
        assert export().set_index("name").note["red hat"] == cell
    Path("shop.csv").write_text("name,note\nred shirt,=1+1\n")
    assert openpyxl.load_workbook(export("out.xlsx")).active["B2"].value == "=1+1"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text\n1,river1 bank\n2,\n3,money1\n"),
        ("a.csv", "text\nriver1 bank\n\nmoney1"),
        ("a.txt", "river1 bank\n\nmoney1"),
        ("a.jsonl", '{"text": "river1 bank"}\n{"text": null}\n{"text": "money1"}\n'),
    ],
)
def test_rows_after_a_blank_keep_their_numbers(name, content, train_senses, long_prose):
    model = train_senses.cached(long_prose)
    Path(name).write_text(content)
    for command, target in [
        ("tag-file", "t.jsonl"),
        ("encode-file", "e.npy"),
        ("encode-file", "e.csv"),
    ]:
        explore.main(["run", command, name, target])
    lines = map(json.loads, Path("t.jsonl").read_text().splitlines())
    assert [[tag[0] for tag in line] for line in lines] == [["river1", "bank"], [], ["money1"]]
    np.testing.assert_allclose(np.load("e.npy"), model.encode(["river1 bank", "", "money1"]))
    third = pd.read_csv("e.csv", index_col="name").loc[3]
    np.testing.assert_allclose(third, model.encode(["money1"])[0], atol=1e-6)


def test_a_long_text_is_read_in_stretches_with_the_same_result(
    train_senses, long_prose, monkeypatch
):
    model = train_senses.cached(long_prose)
    text = Path("prose.txt").read_text().replace("\n", " ")
    tags, vectors = model.tag(text), model.encode([text, "bank"])
    monkeypatch.setattr("mixtures.senses.tag._BATCH_TOKENS", 100)
    monkeypatch.setattr("mixtures.senses.tag._MARGIN", 30)
    monkeypatch.setattr("embedcore.io.files._PIECE_CHARACTERS", 700)
    np.testing.assert_allclose(model.encode([text, "bank"]), vectors, atol=1e-5)
    Path("line.txt").write_text(text)
    explore.main(["run", "tag-file", "line.txt", "t.jsonl"])
    written = json.loads(Path("t.jsonl").read_text())
    assert [tuple(tag[:2]) for tag in written] == [tag[:2] for tag in tags]


def test_a_series_is_aligned_or_refused(shop, catalogue):
    table = pd.read_csv("shop.csv")
    shuffled = table.sample(frac=1, random_state=0)
    for names in (None, shuffled.name):
        with pytest.raises(ValueError, match="does not show which entity"):
            facets.Data.from_texts(shuffled.text, names).with_taught({"colour": shuffled.colour})
    with pytest.raises(ValueError, match="different indices"):
        facets.Data.from_texts(shuffled.text, table.name)
    data = facets.Data.from_texts(table.text, table.name)
    for labels in (shuffled.set_index("name").colour, table.colour):
        taught = data.with_taught({"colour": labels}).taught["colour"]
        assert [taught[row] for row in range(12)] == [[colour] for colour in table.colour]

    model = catalogue.fit(data)
    hats = {name: name.endswith("hat") for name in sorted(table.name)}
    for mask in (pd.Series(hats), hats, table.name.str.endswith("hat")):
        assert [name[-3:] for name, _ in model.most_similar("red shirt", among=mask)] == ["hat"] * 4
    with pytest.raises(ValueError, match="does not show which entity"):
        model.most_similar("red shirt", among=shuffled.name.str.endswith("hat"))
    column = table[["text"]]
    for texts in (column, column.to_numpy()):
        np.testing.assert_array_equal(model.transform(texts), model.transform(table.text))
    with pytest.raises(ValueError, match="one column"):
        model.transform(table[["name", "text"]].to_numpy())
