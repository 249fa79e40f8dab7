"""Other programs read back what `export` writes."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from gensim.models import KeyedVectors


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_gensim_loads_the_entities_back(name, ask, shop_folder, shop, tmp_path):
    for flags, expected in [([], shop.vectors), (["--facet=1", "--overwrite"], shop.facet(1))]:
        message = ask(shop_folder, "export", tmp_path / name, *flags)["message"]
        loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "v.bin")
        np.testing.assert_array_equal(loaded.vectors, expected[:-1])
    assert loaded.index_to_key[:6] == ["NA", "null", "007", "AC/DC_live", "<b>bold</b>", "=1+1"]
    assert loaded.index_to_key[12:16] == ["Москва", "Café", "New_York_", "New_York"]
    assert "AC/DC live is AC/DC_live" in message


@pytest.mark.parametrize("name", ["v.vec", "v.bin"])
def test_gensim_loads_the_senses_back(name, ask, senses_file, senses, tmp_path):
    def exported(*flags):
        ask(senses_file, "export", tmp_path / name, "--overwrite", *flags)
        return KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "v.bin")

    light, heavy = senses.params.means[0]
    by_sense = exported()
    assert by_sense.index_to_key[:4] == ["rock:1", "rock:0", "music0:1", "music1:1"]
    np.testing.assert_array_equal(by_sense["rock:0"], light)
    np.testing.assert_array_equal(exported("--rows=joined")["rock"], [*heavy, *light])
    mean = np.average([light, heavy], axis=0, weights=np.exp([0, 0.8]))
    np.testing.assert_allclose(exported("--rows=mean")["rock"], mean, atol=1e-6)


def test_a_workbook_keeps_text_as_text(ask, shop_folder, shop, tmp_path):
    ask(shop_folder, "export", tmp_path / "v.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "v.xlsx").active.rows)[1:]
    assert tuple(row[0].value for row in rows) == shop.entities[:-1]
    assert {row[0].data_type for row in rows} == {"s"}
    np.testing.assert_array_equal(np.float32([cell.value for cell in rows[3][1:]]), shop.vectors[3])


def test_a_csv_escapes_formulas(ask, shop_folder, shop, tmp_path):
    message = ask(shop_folder, "export", tmp_path / "v.csv")["message"]
    table = pd.read_csv(tmp_path / "v.csv", dtype={"name": str}, keep_default_na=False)
    assert table["name"].tolist() == [*shop.entities[:5], "'=1+1", "'-5", *shop.entities[7:-1]]
    assert "such as '=1+1'" in message and "apostrophe: 2." in message
    np.testing.assert_array_equal(table.iloc[:, 1:].to_numpy(np.float32), shop.vectors[:-1])


def test_the_projector_gets_two_aligned_files(ask, shop_folder, shop, tmp_path):
    ask(shop_folder, "export", tmp_path / "v.tsv", "--facet=0")
    values = np.loadtxt(tmp_path / "v.tsv", np.float32, delimiter="\t")
    np.testing.assert_array_equal(values, shop.facet(0)[:-1])
    names = (tmp_path / "v.metadata.tsv").read_text(encoding="utf-8").splitlines()
    assert tuple(names) == shop.entities[:-1]


@pytest.mark.parametrize(("existing", "name"), [("v.csv", "v.csv"), ("v.metadata.tsv", "v.tsv")])
def test_an_export_replaces_nothing_unasked(existing, name, ask, shop_folder, tmp_path):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        ask(shop_folder, "export", tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "mine"}
