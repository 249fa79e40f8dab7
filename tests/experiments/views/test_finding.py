"""Searching the facets' report by words: plurals, and what the page says that it matched."""

import dataclasses

import pytest

from embedcore.io.entities import Entities
from facets.counts import count_words
from tests.experiments.views.browsing import ENTER, PHONE, SIZES, report_of

PLURALS = {
    "dress": "dresses",
    "watch": "watches",
    "box": "boxes",
    "brush": "brushes",
    "tv": "tvs",
    "accessory": "accessories",
    "hoodie": "hoodies",
    "tomato": "tomatoes",
    "bus": "buses",
    "scarf": "scarves",
    "knife": "knives",
    "woman": "women",
    "child": "children",
}
TEXTS = {
    "gown": "A red dress",
    "trainers": "Red running shoes",
    "boots": "Blue shoes",
    "letter": "Vitamin C, on the net",
    "language": "A book about programs in C# and .NET",
    "hall": "A hall that Albert built",
    "grotto": "Caves of the princes",
    **{f"one {number}": f"Just {word}" for number, word in enumerate(PLURALS)},
    **{f"many {number}": f"Just {word}" for number, word in enumerate(PLURALS.values())},
}


@pytest.fixture(scope="module")
def catalogue(shop, tmp_path_factory):
    fillers = {f"item {row}": "filler" for row in range(len(TEXTS), len(shop.entities))}
    names, texts = zip(*(TEXTS | fillers).items(), strict=True)
    model = dataclasses.replace(shop, entities=names)
    entities = Entities(names, texts, *count_words(texts))
    return report_of(model, tmp_path_factory.mktemp("catalogue"), entities)


def test_a_singular_and_its_plural_find_each_other(open_page, catalogue):
    page = open_page(catalogue)
    for number, forms in enumerate(PLURALS.items()):
        for form in forms:
            page.search(f"just {form}")
            assert sorted(page.texts("#found li bdi")) == [f"many {number}", f"one {number}"]
    page.search("red dresses")
    assert page.texts("#found li bdi") == ["gown"]
    assert "Also matched: “dress”." in page.texts("#found .note")[0]
    for unrelated in ["cafe", "princess"]:
        page.search(unrelated)
        assert page.texts("#found li") == []


def test_the_word_that_found_nothing_is_named(open_page, catalogue):
    page = open_page(catalogue, PHONE)
    page.type("red runing shoes", ENTER)
    said = "No entity is named “red runing shoes”. None has the word “runing”."
    assert page.message.startswith(said) and page.is_wholly_in_view("#message")
    page.find("#message a").click()
    assert page.texts("#found li bdi") == ["trainers"] and page.is_wholly_in_view("#found h4")
    page.search("blue dresses")
    assert "None has “blue” (in 1) and “dresses” (in 3) together." in page.message


@SIZES
def test_an_absent_name_is_said_to_be_absent_with_what_matched(open_page, catalogue, size):
    page = open_page(catalogue, size)
    for typed, heading, names in [
        ("Albert Hall", "1 entity has the words “albert” and “hall”", ["hall"]),
        ("C#", "2 entities have the word “c”", ["language", "letter"]),
        (".NET", "2 entities have the word “net”", ["language", "letter"]),
    ]:
        page.type(typed, ENTER)
        assert page.message.startswith(f"No entity is named “{typed}”.")
        assert (page.texts("#found h4"), page.texts("#found li bdi")) == ([heading], names)
        assert page.is_wholly_in_view("#message") and page.is_wholly_in_view("#found h4")
    page = open_page(catalogue, size, page.address)
    assert page.message.startswith("No entity is named “.NET”.")
    assert "Ignored: “.”." in page.texts("#found .note")[0] and page.is_wholly_in_view("#found h4")
