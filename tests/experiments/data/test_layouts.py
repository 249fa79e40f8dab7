"""The published data sets of entities, on small files in their layouts."""

import pytest

from configs import locations
from embedcore.errors import InputError
from embedcore.tokenizer import tokenize
from experiments.data.entities import load_entities
from experiments.data.facet_inputs import build_data
from tests.embedcore.io.conftest import bags_of

ARTICLE = """   #copyright

{0}

2007 Schools Wikipedia Selection. Related subjects: Geography of the Middle
East

   {0} is a place.

   Retrieved from " http://en.wikipedia.org/wiki/{0}"
   This reference article is available under the GNU Free Documentation License.
"""
ARTICLES = {
    "plaintext_articles/%C3%85land.txt": ARTICLE.format("Åland"),
    "plaintext_articles/AC%2FDC_Lane.txt": ARTICLE.format("Lane"),
}
CATEGORIES = {
    "wikispeedia_paths-and-graph/categories.tsv": "# FORMAT: article category\n\n"
    "%C3%85land\tsubject.Countries\n%C3%85land\tsubject.Geography.European_Geography\n"
}
BUILDINGS = {
    "building/final_ent.txt": "St. Paul\nMill\nInn\n",
    "building/sorted_ent_wikiID": "Q1\nQ2\nQ3\n",
    "building/P17_Q30.txt": "Q1 0 \nQ2 1 \nQ2 1 \n",
    "building/P17_Q145.txt": "Q1 1 \nQ2 0 \n",
    "building/P131_Q7.txt": "Q3 0 \n",
    "building/BoWFinalReclean.tar.gz": {
        f"BoWFinalReclean/{name}.txt": f"{word}:2\n"
        for name, word in [("Inn", "ale"), ("Mill", "corn"), ("St. Paul", "dome")]
    },
}


@pytest.mark.parametrize("is_packed", [True, False])
def test_wikispeedia_loses_its_banner_and_footer(
    is_packed, data_folder, write, entities_from, corpus_from
):
    packed = {
        "wikispeedia_articles_plaintext.tar.gz": ARTICLES,
        "wikispeedia_paths-and-graph.tar.gz": CATEGORIES,
    }
    write("data/wikispeedia", packed if is_packed else ARTICLES | CATEGORIES)
    entities = entities_from(name="wikispeedia")
    assert entities.names == ("AC/DC Lane", "Åland")
    assert tokenize(entities.texts[1]) == ["åland", "is", "a", "place"]
    assert entities.labels == {"subject": [None, ("Countries", "Geography")]}
    fine = entities_from(name="wikispeedia", label_columns=("category",)).labels
    assert fine == {"category": [None, ("Countries", "Geography.European Geography")]}
    assert corpus_from(name="wikispeedia").ends.tolist() == [4, 8]


def test_buildings(data_folder, write, entities_from, corpus_from):
    path = write("data/buildings/building.tar.gz", BUILDINGS)
    for entities in [entities_from(name="buildings"), entities_from(path)]:
        assert bags_of(entities) == {
            "St. Paul": {"dome": 2},
            "Mill": {"corn": 2},
            "Inn": {"ale": 2},
        }
        assert entities.labels == {
            "country": [("United Kingdom",), ("United States",), None],
            "administrative_location": [None, None, ()],
        }
        assert entities.fixed_classes
    with pytest.raises(InputError, match="not running text"):
        corpus_from(path)


def test_movies(write, entities_from):
    files = {
        "filmNames.txt": "Up 2009\nLost 1950\nUp 2009\nUp again\nHeat 1995\n",
        "filmIds.txt": "7\n-1\n8\n7\n9\n",
        **{f"Tokens/{n}.film": f"#3 reviews\nfun\t{n}\n" for n in (7, 8, 9)},
        "classesGenres/class-Comedy": "1\n1\n0\n1\n0\n",
        "classesGenres/class-Sci-Fi": "1\n0\n1\n1\n0\n",
        "classesRatings/class-UK-PG": "1\n0\n0\n0\n0\n",
    }
    entities, source = entities_from(write("films", files), with_source=True)
    assert source.name == "movies"
    assert bags_of(entities) == {
        "Up 2009 [7]": {"fun": 7},
        "Up 2009 [8]": {"fun": 8},
        "Heat 1995": {"fun": 9},
    }
    assert entities.labels == {
        "genre": [("Comedy", "Sci-Fi"), ("Sci-Fi",), ()],
        "age_rating": [("UK-PG",), None, None],
    }
    with pytest.raises(InputError, match="class-Short has 1 lines.*lists 5"):
        entities_from(write("films", {"classesGenres/class-Short": "1"}))


def test_movies_as_other_copies_have_them(write, entities_from, capsys):
    files = {
        "filmNames.txt": "Up\nAmélie\nHeat\n".encode("cp1252"),
        **{f"Tokens/{name}.film": "#3 reviews\nfun\t1\n" for name in ["Up", "Amélie", "Heat"]},
        "classesRatings/class-PG": "0\n1\n",
    }
    entities = entities_from(write("films", files), encoding="cp1252")
    assert (entities.names, entities.labels) == (("Up", "Amélie", "Heat"), {})
    assert "Dropped: 1 classes of age rating" in capsys.readouterr().out
    path = write("films", {"classesRatings/available_entities.txt": "Up\nHeat\n"})
    assert entities_from(path, encoding="cp1252").labels == {"age_rating": [None, None, ("PG",)]}


@pytest.mark.parametrize("titles", ["Up\nHeat\n", "300\nHeat\n"])
def test_movies_without_their_ids_are_refused(titles, write, entities_from):
    files = {"filmNames.txt": titles, **{f"Tokens/{n}.film": "#1\nfun\t1\n" for n in (300, 7)}}
    with pytest.raises(InputError, match=r"lacks filmIds.txt, so Tokens/\d+.film .* Add it"):
        entities_from(write("films", files))


FILMS = {
    "filmNames.txt": "Up\nLost\nHeat\n",
    **{f"Tokens/{title}.film": "#1\nfun\t1\n" for title in ["Up", "Heat"]},
    "classesGenres/class-Comedy": "1\n1\n0\n",
}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("films", {name.replace("filmNames", "filmnames"): text for name, text in FILMS.items()}),
        ("films", {name.replace(".txt", ".txt.gz"): text for name, text in FILMS.items()}),
        ("films", {"unpacked": FILMS}),
        ("films", {"films.zip": FILMS}),
        ("films.tar.gz", {f"films/{name}": text for name, text in FILMS.items()}),
    ],
)
def test_a_layout_keeps_its_names_and_labels_however_it_is_packed(
    name, files, data_folder, write, entities_from, capsys
):
    path = write(f"data/movies/{name}", files)
    for entities in [entities_from(path), entities_from(name="movies")]:
        assert entities.names == ("Up", "Heat")
        assert entities.labels == {"genre": [("Comedy",), ()]}
    assert "Dropped: 1 titles with no file" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (FILMS | {"classesGenres/class-War": "0\nyes\n0\n"}, "class-War, line 2: expected 0 or 1"),
        (
            {"placeNames.txt": "bar", "bar.photos": "ale\t1", "GeonamesClasses.txt": "Bar_1\tInn"},
            "labels for geonames are for none of its entities, such as 'bar'",
        ),
        ({"region_terms.txt": "1 5 1", "corine.txt": "r1 312"}, "labels for corine_level_1"),
        ({"region_terms.txt": "1 5 1", "terms.txt": "4 lake"}, "term 5, which terms.txt lacks"),
        (
            {"textual_Features.txt": "1 5 1", "Categorical_Features.txt": "1 2\n1 14\n1 43"},
            "Categorical_Features.txt, region 1: .* not the levels of one CORINE class",
        ),
    ],
)
def test_labels_and_tags_that_would_be_lost_are_refused(files, message, write, entities_from):
    with pytest.raises(InputError, match=message):
        entities_from(write("set", files))


def test_place_types(data_folder, write, entities_from):
    names = ["bar", "ice rink", "lake", "moon"]
    files = {
        "placeNames.txt": "\n".join(names),
        "Foursquareclasses.txt": "bar\tNightlife\nzoo\tArts\n",
        "GeonamesClasses.txt": "lake\tWater\n",
        "CYCClasses.txt": "# a tree\nplace\n\tbuilding *\n\t\t*bar\n\t\tvenue\n\t\t\tice rink\n"
        "\tDELETE\n\t\tlake\n",
        **{f"Tokens/{name}.photos": f"night\t{n}\n" for n, name in enumerate(names, 1)},
    }
    write("data/place_types", files)
    entities = entities_from(name="place_types")
    assert bags_of(entities)["ice rink"] == {"night": 2}
    assert entities.labels == {
        "foursquare": [("Nightlife",), None, None, None],
        "geonames": [None, None, ("Water",), None],
        "opencyc": [("building",), ("building", "venue"), (), None],
    }
    (data_folder / "place_types/Tokens/moon.photos").unlink()
    with pytest.raises(InputError, match="lacks moon.photos"):
        entities_from(name="place_types")


def test_locations(write, entities_from):
    files = {
        "region_terms.txt": "10 1 2\n10 2 0.5\n11 2 1\n",
        "terms.txt": "1 riverbank2\n2 londonbridge\n",
        "corine.txt": "11 312\n",
    }
    places = str(write("places.csv", "name,x,y\n10,-3,51\n11,0,52\n"))
    entities = entities_from(write("uk", files), labels=places, coordinate_columns=("x", "y"))
    assert bags_of(entities)["10"] == {"riverbank2": 2, "london": 0.5, "bridge": 0.5}
    assert [classes[1] for classes in entities.labels.values()] == [("3",), ("31",), ("312",)]
    assert entities.coordinates.tolist() == [[-3, 51], [0, 52]]
    assert entities.fixed_classes


@pytest.mark.parametrize("given", ["", "Data-sample", "Data-sample/textual_Features.txt"])
def test_locations_as_published(given, write, entities_from):
    files = {
        "README.md": "A model of places.",
        "Data-sample/textual_Features.txt": "0 1990 2\r\n0  7  2.5e-1\r\n1\t7\t1.500\r\n2 7 1\r\n",
        "Data-sample/Categorical_Features.txt": "0 3\n0 14\n0 44\n0 120\n2 5\n2 20\n2 64\n",
        "Data-sample/Numerical_Features.txt": "0 1 -3.5\n",
    }
    entities, source = entities_from(write("uk", files) / given, with_source=True)
    assert source.name == "locations"
    assert bags_of(entities) == {
        "0": {"term1990": 2, "term7": 0.25},
        "1": {"term7": 1.5},
        "2": {"term7": 1},
    }
    assert entities.labels == {
        "corine_level_1": [("3",), None, ("5",)],
        "corine_level_2": [("31",), None, ("52",)],
        "corine_level_3": [("312",), None, ("523",)],
    }


def test_the_locations_config_keeps_terms_that_have_no_word_vector(data_folder, write):
    write("data/vectors/glove.6B.50d.txt", "1990 1 0\nlake 0 1\n")
    config = locations.get_config()
    config.data.path = str(write("textual_Features.txt", "0 1990 2\n0 7 1\n1 7 1\n1 1990 1\n"))
    data = build_data(*load_entities(config.data, "locations"), config)
    assert (data.words, data.coverage) == (("term1990", "term7"), 0)


def test_clothes_get_a_kind_from_their_titles_and_lose_their_repeats(
    data_folder, write, entities_from
):
    rows = ["Polo T-shirt,Soft, Red,", "Polo T-shirt,Soft, Blue,", "Laptop Bag,Big,,"]
    header = "Product_Name,Description,Primary_Color,"
    write("data/originals/myntra_products_catalog.csv", "\n".join([header, *rows]))
    clothes = entities_from(name="clothes")
    assert (clothes.names, clothes.texts) == (("1", "3"), ["Polo T-shirt. Soft", "Laptop Bag. Big"])
    assert clothes.labels == {"colour": [("Red",), None], "kind": [("t-shirt",), None]}


def test_a_site_of_two_regions_or_a_mixed_one_has_no_value(data_folder, write, entities_from):
    rows = ['Mixed,Africa,Hill,"High, old"', 'Natural,"Africa,Arab States",Lake,Deep']
    header = "category,region_en,name_en,short_description_en"
    write("data/originals/whc-sites-2019.csv", "\n".join([header, *rows]))
    assert entities_from(name="heritage").labels == {
        "region": [("Africa",), None],
        "category": [None, ("Natural",)],
    }


def test_another_file_of_that_name_is_refused(data_folder, write, entities_from):
    write("data/originals/PRDECT-ID.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match="not the published indonesian"):
        entities_from(name="indonesian")
