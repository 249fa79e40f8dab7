"""The maps of the facets' report, when they are crowded, under a real pointer."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

from embedcore.io.entities import Entities
from embedcore.plotting import named_colours
from experiments.views.facets_page import _marks
from facets import maps
from tests.experiments.views.browsing import DESKTOP, PHONE, SIZES, report_of

CANVAS = "#panels > :first-child > canvas"
COUNT, FEW = 3000, 18
COLOURS = ("Blue", "Black", "Red", "Green")
# The colour that the first map has at a place, as [red, green, blue, alpha]. An edge has none.
PAINT = """
const canvas = document.querySelector("#panels canvas");
const scale = canvas.width / canvas.getBoundingClientRect().width;
const [x, y] = [...arguments].map((at) => scale * at);
const patch = [...canvas.getContext("2d").getImageData(x - 1, y - 1, 3, 3).data];
return patch.every((value, index) => value === patch[index % 4]) ? patch.slice(0, 4) : [];
"""


def class_of(row):
    return "Purple" if row < FEW else COLOURS[row % len(COLOURS)]


def channels(colour):
    return list(bytes.fromhex(colour[1:]))


@pytest.fixture(scope="module")
def crowded_report(shop, tmp_path_factory):
    """Entities whose names are ids, in heaps that hide most of their dots."""
    random = np.random.default_rng(0)
    names = tuple(f"e{row}" for row in range(COUNT))
    heaps = random.uniform(-1, 1, (40, 8))
    vectors = heaps[np.arange(COUNT) // 4 % 40] + random.normal(0, 0.012, (COUNT, 8))
    model = dataclasses.replace(
        shop, entities=names, vectors=vectors.astype(np.float32), _presence=None, _key_words=None
    )
    texts = [f"The text of number {row}" for row in range(COUNT)]
    entities = Entities(names, texts, labels={"colour": [(class_of(r),) for r in range(COUNT)]})
    with mock.patch.object(maps, "layout", lambda own: own[:, :2]):  # t-SNE would take seconds.
        return report_of(model, tmp_path_factory.mktemp("crowded"), entities)


def pixels_of(page):
    return np.reshape(page.value("[...PANELS[0].pixels]"), (-1, 2))


@pytest.mark.parametrize(
    ("size", "view"),
    [
        (DESKTOP, ""),
        (DESKTOP, "&large=0&zoom=4"),
        (PHONE, "&large=0&zoom=2"),
    ],
)
def test_pointing_and_clicking_give_the_dot_that_shows(open_page, crowded_report, size, view):
    page = open_page(crowded_report, size, f"#at=maps{view}")
    class_painted = {(*channels(c), 255): name for name, c in named_colours(COLOURS).items()}
    pixels, width = pixels_of(page), page.box(CANVAS)["width"]
    inside = pixels[np.all((pixels > 5) & (pixels < width - 5), axis=1)]
    seen = 0
    for place in np.random.default_rng(0).choice(inside, 40):
        x, y = page.point(CANVAS, *place)
        name = page.texts("#tooltip:not([hidden]) bdi")[0].split()[0]
        if painted := class_painted.get(tuple(page.script(PAINT, x, y))):
            assert class_of(int(name[1:])) == painted
            seen += 1
        top = page.box(CANVAS)["top"]
        page.click()
        assert page.chosen == name and page.box(CANVAS)["top"] == pytest.approx(top, abs=1)
        if seen == 4:
            return
    pytest.fail("Too few places had one plain colour.")


@SIZES
def test_a_dragged_map_stays_where_it_was_put(open_page, crowded_report, size):
    page = open_page(crowded_report, size, "#name=e40&at=maps&large=0&zoom=4")
    middle = page.box(CANVAS)["width"] / 2
    towards_middle = np.sign(pixels_of(page)[40] - pixels_of(page).mean(axis=0))
    for _ in range(3):
        page.point(CANVAS, middle, middle, drag=[int(0.9 * middle * way) for way in towards_middle])
    dragged = pixels_of(page) - middle
    assert np.abs(dragged[40]).max() > middle and page.chosen == "e40", "the ring is out of sight"

    def assert_stays(scale=1):
        # The margin does not grow with the zoom.
        np.testing.assert_allclose(pixels_of(page) - middle, scale * dragged, rtol=0.02, atol=1)

    page.browser.refresh()
    assert_stays()
    page.find("#legend button").click()
    assert_stays()
    zoom_in, zoom_out = page.each(".large .zoom", "e")
    zoom_in.click()
    assert_stays(scale=2)
    zoom_out.click()
    page = open_page(crowded_report, size, page.address)
    assert_stays()
    page.search("e41")
    assert np.abs(pixels_of(page)[41] - middle).max() < middle, "a new ring is brought into sight"


def test_a_small_class_alone_has_large_dots(open_page, crowded_report):
    page = open_page(crowded_report, address="#name=e100&at=maps")
    page.find("#legend button:last-of-type").click()
    assert page.texts("#legend [aria-pressed=true]") == [f"Purple{FEW}"]
    x, y = pixels_of(page)[0]
    purple = [*channels(named_colours(["Purple"])["Purple"]), 255]
    assert [page.script(PAINT, x + step, y) for step in (-2.5, 0, 2.5)] == [purple] * 3
    assert not page.find(".empty").is_displayed()
    page = open_page(crowded_report, PHONE, "#name=e100&only=Purple&large=0&zoom=32")
    assert page.find(".large .empty").is_displayed()


@pytest.mark.parametrize("kind", ["touch", "mouse"])
def test_a_tapped_dot_shows_its_text(open_page, crowded_report, kind):
    page = open_page(crowded_report, PHONE, "#name=e100&at=maps")
    page.point(CANVAS, *pixels_of(page)[0], click=True, kind=kind)
    page.wait_for(lambda: page.chosen != "e100")
    text = f"The text of number {page.chosen[1:]}"
    for place in ["#tooltip .text", ".caption .text"]:
        assert page.texts(place)[0] == text and page.is_wholly_in_view(place)


def test_a_class_named_for_a_colour_is_drawn_in_it(open_page, crowded_report):
    page = open_page(crowded_report)
    middles = page.each(
        "#legend .swatch", "[...e.getContext('2d').getImageData(16, 16, 1, 1).data]"
    )
    drawn = dict(zip(page.texts("#legend bdi"), middles, strict=True))
    assert [np.argmax(drawn[name][:3]) for name in ["Red", "Green", "Blue"]] == [0, 1, 2]
    assert drawn["Black"] == [0, 0, 0, 255]


def test_colour_words_are_known_in_their_many_forms():
    alike = {"GRAY": "grey", "Navy-Blue": "navy blue", "Matte black": "black", "Grün": "green"}
    colours = named_colours([*alike, *alike.values(), "Mustard", "#AA0011", "Multi"])
    assert all(colours[name] == colours[other] for name, other in alike.items())
    assert (colours["Mustard"], colours["#AA0011"]) == ("#ceb301", "#aa0011")
    assert "Multi" not in colours
    places = ["Red", "Forest", "Black Sea", "City", "Coast", "Town", "Harbour"]
    assert list(named_colours(places)) == ["Red"]


def test_classes_of_like_colours_differ_in_shape_and_white_has_an_outline():
    maroon, burgundy, white, multi = _marks(["Maroon", "Burgundy", "White", "Multi"])
    assert (maroon["shape"], burgundy["shape"], multi["shape"]) == (0, 1, 0)
    assert white == {"colour": "#ffffff", "shape": 0, "isPale": True} and not maroon["isPale"]
    marks = _marks([f"class {number}" for number in range(200)])
    assert len({(mark["colour"], mark["shape"]) for mark in marks}) == 200
