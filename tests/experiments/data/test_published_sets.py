"""The scored sets' loaders, on small files in their published layouts."""

import gzip

import pytest

from configs.common import loading
from embedcore.errors import InputError
from experiments.data import benchmarks
from experiments.data.entities import load_entities


@pytest.fixture
def originals(data_folder):
    (data_folder / "originals").mkdir()
    return data_folder / "originals"


def load(name):
    data = loading.preset("wiki.py").data
    data.name = name
    return load_entities(data, data.default)[0]


def test_clothes_get_a_kind_from_their_titles_and_lose_their_repeats(originals):
    rows = ["Polo T-shirt,Soft, Red,", "Polo T-shirt,Soft, Blue,", "Laptop Bag,Big,,"]
    header = "Product_Name,Description,Primary_Color,"
    (originals / "myntra_products_catalog.csv").write_text("\n".join([header, *rows]))
    clothes = load("clothes")
    assert (clothes.names, clothes.texts) == (("1", "3"), ["Polo T-shirt. Soft", "Laptop Bag. Big"])
    assert clothes.labels == {"colour": [("Red",), None], "kind": [("t-shirt",), None]}


def test_a_site_of_two_regions_or_a_mixed_one_has_no_value(originals):
    rows = ['Mixed,Africa,Hill,"High, old"', 'Natural,"Africa,Arab States",Lake,Deep']
    header = "category,region_en,name_en,short_description_en"
    (originals / "whc-sites-2019.csv").write_text("\n".join([header, *rows]))
    assert load("heritage").labels == {
        "region": [("Africa",), None],
        "category": [None, ("Natural",)],
    }


def test_another_file_of_that_name_is_refused(originals):
    (originals / "PRDECT-ID.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="not the published indonesian"):
        load("indonesian")


def test_a_use_keeps_its_place_when_punctuation_goes(originals, monkeypatch):
    monkeypatch.setattr(benchmarks, "COARSE_WSD_WORDS", ["bank"])
    folder = originals / "CoarseWSD-20/bank"
    folder.mkdir(parents=True)
    (folder / "test.data.txt").write_text("4\twell , 3-fold ( bank ) .\n")
    (folder / "test.gold.txt").write_text("1\n")
    assert benchmarks.read_coarse_wsd().contexts == [(["well", "3", "fold", "bank"], 3)]
    rows = 'target\ttarget_position\tgold_sense_ids\tcontext\nbank\t6,11\t2\t"Two, Banks fell.\n'
    (originals / "Dataset-TWSI-dev.csv.gz").write_bytes(gzip.compress(rows.encode()))
    uses = benchmarks.read_twsi()
    assert (uses.senses, uses.contexts) == (["2"], [(["two", "bank", "fell"], 1)])
