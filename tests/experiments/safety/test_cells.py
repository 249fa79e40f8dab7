"""A number, a name and a list are read in one way, wherever they come from."""

import datetime
import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import facets
import mixtures
from embedcore.cells import CellLocation, parse_label, parse_number_column
from experiments import explore
from experiments.runs import cli
from facets.query.given_columns import read_column

# A cell in a file that commas separate, whose decimal mark must be a point, and in another file.
COMMAS = CellLocation("a.csv, row 2", has_decimal_points=True)
SEMICOLONS = CellLocation("a.csv, row 2")


@pytest.mark.parametrize(
    ("texts", "place", "values"),
    [
        (["1.200", "1,500", "1,234,567.5", "1,00,000"], COMMAS, [1.2, 1500, 1234567.5, 100_000]),
        (["1.250,75", "2,5", "1 250,75", "1.000.000"], SEMICOLONS, [1250.75, 2.5, 1250.75, 1e6]),
        (["51,483", "−3,18"], SEMICOLONS, [51.483, -3.18]),
        (["7.125", "3.5", "1e-3", "1'250.5"], SEMICOLONS, [7.125, 3.5, 0.001, 1250.5]),
    ],
)
def test_numbers(texts, place, values):
    assert list(parse_number_column(dict.fromkeys(texts, place)).values()) == values


@pytest.mark.parametrize(
    ("texts", "place"),
    [(["1.200", "2"], SEMICOLONS), (["1,200"], SEMICOLONS), (["1.200", "1.250,75"], COMMAS)],
)
def test_an_ambiguous_number_is_refused(texts, place):
    with pytest.raises(facets.InputError, match=f"row 2: '{texts[0]}' could be thousands or dec"):
        parse_number_column(dict.fromkeys(texts, place))


def test_dotted_prices_are_refused_before_training_and_in_add(train_facets, inputs, capsys):
    table = Path(shutil.copy(inputs / "dotted-prices.csv", "."))
    with pytest.raises(SystemExit, match=r"dotted-prices.csv, row \d: '1.\d+' could be thousands"):
        train_facets(f"data.path={table}", "model.given=price")
    assert not Path("run").exists()

    table.write_text(table.read_text().replace("1.200", "1.250,75").replace("1.150", "1150"))
    model = train_facets(f"data.path={table}", "model.given=price,added")
    printed = capsys.readouterr().out
    assert "Given: price, as numbers from 2 to 1,250.75." in printed
    assert "Given: added, as dates from 2019 to 2024." in printed
    for facet, nearest in [("price", "CDEB"), ("added", "CEDB")]:
        assert [name for name, _ in model.most_similar("A", facet)] == list(nearest)
    Path("more.csv").write_text("name;text;price;added\nF;red hat;1.200;2024-01-01\n")
    with pytest.raises(SystemExit, match="more.csv, row 2: '1.200' could be thousands"):
        explore.main(["run", "add", "more.csv"])


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["₹500", "₹1,200", None, "-₹3"], [500, 1200, None, -3], "₹"),
        (["12 kg", "0.5kg", "3"], [12, 0.5, 3], "kg"),
        (["1.2k", "3K"], [1.2, 3], "k"),
        (["1 star", "5 Stars"], [1, 5], "star"),
        (["Rs. 20", "Rs 300"], [20, 300], "Rs."),
        (["$1,500", "N/A", "$9.99"], [1500, None, 9.99], "$"),
        ([0, 2.5, np.nan, np.int64(7)], [0, 2.5, None, 7], ""),
        (["2023-01-01", "2024/7/2", "2025-01"], [2023, 2024.5, 2025], "dates"),
        ([datetime.date(2023, 1, 1), pd.Timestamp("2023-07-02 12:00Z")], [2023, 2023.5], "dates"),
        (["7", "acme", "Acme", "zeta"], [("7",), ("acme",), ("acme",), ("zeta",)], None),
        (["1st class", "2nd class"], [("1st class",), ("2nd class",)], None),
    ],
)
def test_a_given_column_is_ordered_values_or_classes(cells, values, unit):
    assert read_column("x", cells, [COMMAS] * len(cells))[:2] == (values, unit)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12 kg", "500 g"], "is in kg, but has '500 g'"),
        (["$5", "€5"], "is in \\$, but has '€5'"),
        (["€1.200", "€990"], "could be thousands"),
        (["1.200 EUR", "950 EUR"], "could be thousands"),
        (["1.2k", "950"], "is in k, but has '950'"),
        (["30%", 0.5], "is in %, but has '0.5'"),
        (["5 Mb", "6 MB"], "is in Mb, but has '6 MB'"),
        (["Jan 2024", "Feb 2024"], "Write a date as in"),
        (["01/02/2024", "03/04/2024"], "Write a date as in 2024-01-31"),
        (["3 March 2024", "Apr 4, 2024"], "Write a date as in"),
        (["2024-01-31", "2024-02-30"], "but has '2024-02-30'"),
        (["3:45", "4:10"], "a time as a number"),
        (["5", "6", "soon"], "holds numbers, but has 'soon'"),
        (["5|6", "7"], "several for one entity"),
        ([f"{n}h {n}m" for n in range(30)], "30 different values"),
    ],
)
def test_or_it_is_refused(cells, message):
    with pytest.raises(facets.InputError, match=f"^a.csv, row 2: .*{message}"):
        read_column("x", cells, [COMMAS] * len(cells))


def test_add_remembers_decimal_commas(catalogue):
    prices = {name: f"1.{row:03},50" for row, name in enumerate(catalogue.names)}
    catalogue.fit(given={"price": prices}).save("model.npz")
    Path("more.csv").write_text("name,text,price\nnew,A red shirt for you,2.500\n")
    with pytest.raises(SystemExit, match="'2.500' could be thousands"):
        explore.main(["model.npz", "add", "more.csv"])


@pytest.mark.parametrize("label", [[{"id": 16}], {"red": 0}, "[{'id': 16}]", '{"red": 0}'])
def test_a_record_is_no_label(label):
    with pytest.raises(facets.InputError, match="has named fields"):
        parse_label(label)


def test_brackets_that_hold_a_range_or_nothing():
    assert (parse_label("[1990-2000]"), parse_label("character(0)")) == (["1990-2000"], [])


def test_add_reads_a_class_and_a_unit_as_training_did(catalogue):
    brands = dict(zip(catalogue.names, ["acme", "zeta"] * 6, strict=True))
    weights = {name: f"{row} kg" for row, name in enumerate(catalogue.names)}
    catalogue.fit(given={"brand": brands, "weight": weights}).save("model.npz")
    Path("more.csv").write_text("name,text,brand,weight\nnew,A red shirt for you,ACME,0kg\n")
    explore.main(["model.npz", "add", "more.csv"])
    model = facets.load("model.npz")
    np.testing.assert_allclose(model.vectors[-1], model.vectors[0], atol=1e-3)
    with pytest.raises(facets.InputError, match="is in kg, but has '3 lb'"):
        model.add(["red hat"], ["x"], given={"weight": {"x": "3 lb"}})


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_an_id_that_became_a_float_is_the_same_id(ending, train_facets, inputs):
    for name in ("labels", "update"):
        table = pd.read_parquet(inputs / f"float-ids-{name}.parquet")
        table.to_parquet(f"{name}.parquet")
        table.to_csv(f"{name}.csv", index=False)
        table.to_json(f"{name}.jsonl", orient="records", lines=True)
    read = facets.read_entities(inputs / "int-ids.csv", labels=f"labels.{ending}")
    assert all(read.labels["colour"]) and len(read.names) == 60

    before = train_facets.cached(f"data.path={inputs / 'int-ids.csv'}")
    explore.main(["run", "add", f"update.{ending}", "--replace"])
    model = explore.load_model("run")
    assert model.entities == before.entities
    assert not np.allclose(model.vectors[3], before.vectors[3])
    assert model.most_similar(5800.0) == model.most_similar("5800.0") == model.most_similar(5800)
    assert len(model.most_similar("5800", among=np.float64([5801, 5802]))) == 2
    explore.main(["run", "export", "out.parquet", f"--columns-of=labels.{ending}"])
    assert pd.read_parquet("out.parquet").colour.notna().all()
    explore.main(["run", "remove", f"--listed-in=update.{ending}"])
    assert len(explore.load_model("run").entities) == 58


def test_a_name_is_the_same_however_its_accents_are_stored(catalogue):
    decomposed = unicodedata.normalize("NFD", "Café")
    for first, later in [(decomposed, "Café"), ("Café", decomposed)]:
        data = facets.Data.from_texts(catalogue.texts, [first, *catalogue.names[1:]])
        model = catalogue.fit(data, given={"size": {later: 1, "red hat": 2}})
        assert model.entities[0] == "Café" and model.most_similar(later)
        assert model.neighbours()[later] and model.explain(later, "red hat")
        assert len(model.add(["A blue hat"], [later], replace=True).entities) == 12
        assert len(model.remove([later]).entities) == 11


@pytest.mark.parametrize("name", ["token-lists.csv", "bullet-lists.csv"])
@pytest.mark.parametrize("tokenizer", ["words", "whitespace"])
def test_a_list_that_went_through_a_csv_is_that_list(name, tokenizer, inputs):
    as_text = pd.read_csv(inputs / name)
    table = as_text.assign(text=[eval(cell) for cell in as_text.text])
    table.to_parquet("lists.parquet")
    pd.read_parquet("lists.parquet").to_csv("numpy.csv", index=False)
    table.assign(text=table.text.map(json.dumps)).to_csv("json.csv", index=False)
    expected = facets.read_entities("lists.parquet", tokenizer=tokenizer).texts
    words = mixtures.read_corpus("lists.parquet", tokenizer=tokenizer).words
    for path in (inputs / name, "numpy.csv", "json.csv"):
        assert facets.read_entities(path, tokenizer=tokenizer).texts == expected
        assert mixtures.read_corpus(path, tokenizer=tokenizer).words == words
    assert mixtures.Corpus.from_texts(as_text.text, tokenizer=tokenizer).words == words


def test_brackets_in_prose_stay_and_a_shortened_list_is_refused():
    Path("a.csv").write_text("name,text\na,[citation needed]\nb,[]\n")
    assert facets.read_entities("a.csv").texts == ["[citation needed]", ""]
    pd.DataFrame({"name": ["a"], "text": [np.array(["red"] * 2000)]}).to_csv("a.csv")
    with pytest.raises(facets.InputError, match="a.csv, row 2: NumPy shortened"):
        facets.read_entities("a.csv")


@pytest.mark.parametrize("key", ["data.text_columns", "model.given", "evaluation.entities"])
@pytest.mark.parametrize(
    ("typed", "items"),
    [
        ("Title,Body (HTML)", ("Title", "Body (HTML)")),
        ("[id] name,Weight [g]", ("[id] name", "Weight [g]")),
        ('Owners\',"Size, cm"', ("Owners'", "Size, cm")),
        ("1.10,2020", ("1.10", "2020")),
        ("('a','b')", ("a", "b")),
        ("[a,b]", ("a", "b")),
    ],
)
def test_a_list_on_the_command_line_keeps_its_items_whole(key, typed, items):
    config, _ = cli.parse(["moe", f"--config.{key}={typed}"], "configs/wiki.py")
    section, name = key.split(".")
    assert config[section][name] == items


def test_a_further_row_of_a_product_only_adds_labels(inputs):
    how = {"name_column": "Handle", "text_columns": ["Title", "Body (HTML)"]}
    shop = facets.read_entities(
        inputs / "shop-variants.csv", label_columns=["Option1 Value"], **how
    )
    assert len(shop.names) == 60 and shop.texts[0] == "Red Shirt A red shirt made of cotton"
    assert shop.labels["Option1 Value"][0] == ("M", "S")
    pd.read_csv(inputs / "shop-variants.csv")[::-1].to_csv("reversed.csv")
    assert facets.read_entities("reversed.csv", **how).texts == shop.texts[::-1]


def test_shards_are_one_table_whatever_their_names(inputs):
    folder = Path(shutil.copytree(inputs / "wikiextractor", "wiki"))
    (folder / "README").write_text("Made by a script.")
    found = facets.read_entities(folder, name_column="title")
    assert len(found.names) == 60 and found.texts[0] == "A red shirt made of cotton."
    Path("parts").mkdir()
    for part in "ab":
        Path(f"parts/part-{part}").write_text(f"name,text\n{part}1,red hat\n{part}2,blue hat\n")
    assert facets.read_entities("parts").names == ("a1", "a2", "b1", "b2")
