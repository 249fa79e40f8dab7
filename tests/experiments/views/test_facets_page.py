"""The facets' report: its caps, and in a browser its neighbours, its search and its maps."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import facets
from embedcore.io.entities import Entities
from embedcore.plotting import named_colours
from experiments.scoring import facet_run
from experiments.views import facets_page, page_data
from facets import maps
from facets.counts import count_words
from facets.query.explain import KeyWords
from tests.experiments.views.browsing import (
    DESKTOP,
    ENTER,
    PHONE,
    SIZES,
    assert_ranks_as,
    data_of,
    html_of,
    prose_of,
    report_of,
)

CANVAS = "#panels > :first-child > canvas"


def without_tsne():
    """Places the dots by their first two coordinates, since t-SNE would take seconds."""
    return mock.patch.object(maps, "layout", lambda vectors: vectors[:, :2])


def pixels_of(page):
    return np.reshape(page.value("[...MAPS[0].pixels]"), (-1, 2))


# What the page holds


def test_each_label_goes_to_the_facet_that_holds_it(shop):
    rows = np.arange(73)
    vectors = np.hstack([np.eye(4)[rows % 3], np.eye(4)[rows % 4]])
    model = dataclasses.replace(shop, vectors=vectors)
    labels = {"kind": rows % 3, "town": rows % 4, "id": rows}
    overview, kinds, _ = facets_page._agreement_tables(
        model, {name: [(str(code),) for code in codes] for name, codes in labels.items()}
    )
    first, second = model.facet_names
    assert [row[:2] for row in overview.rows] == [["kind", first], ["town", second]]
    assert overview.rows[0][2] == overview.rows[1][3] == 100
    assert [row[-1] for row in kinds.rows] == pytest.approx([100 * n / 72 for n in (24, 23, 23)])


def test_an_excerpt_fits_and_starts_with_the_prose():
    excerpt = facets_page._excerpt
    prose = "Paris is a city <by> the Seine, said Éloïse. " * 9
    assert excerpt(" A  short\ntext", 100) == "A short text"
    assert excerpt(f"Flag\nMayor: X\n\n{prose}\n\nMore", 100).startswith("… Paris is a city <by>")
    for text in [prose, "字" * 500, "<" * 500, ""]:
        assert all(page_data.page_bytes(excerpt(text, room)) <= room for room in range(3, 300, 7))
        assert len(excerpt(text, 100)) >= min(len(text), 10)


def test_long_names_and_texts_many_labels_and_wide_vectors_stay_under_10_mb(shop, tmp_path):
    count, facet_count, word_count = 3000, 16, 40_000
    random = np.random.default_rng(0)
    names = tuple(f"{row} {'<字>' * 30}" for row in range(count))
    model = dataclasses.replace(
        shop,
        entities=names,
        facet_names=tuple(f"a-long-name-for-facet-{number}" for number in range(facet_count)),
        vectors=random.standard_normal((count, 128 * facet_count), np.float32),
        gate=np.tile(shop.gate, (facet_count // 2, 1)),
        seeds=(),
        _presence=None,
        _key_words=KeyWords(np.arange(80), np.zeros((count, 10), np.uint8)),
    )
    labels = [(f"{row % 300} {'класс' * 8}",) for row in range(count)]
    entities = Entities(
        names,
        texts=['"Длинный" <текст>. ' * 200] * count,
        counts=sparse.random_array(
            (count, word_count), density=0.003, format="csr", random_state=random
        ),
        words=tuple(f"{'слово' * 6}{number}" for number in range(word_count)),
        labels={f"label {number}": labels for number in range(30)},
    )
    config = {"evaluation": {"entities": [names[70]]}}
    # The agreements take no more room for being right.
    with without_tsne(), mock.patch.object(facets_page, "_neighbour_share", lambda *_: 1.0):
        page = html_of(tmp_path, model, config, entities)
    data = data_of(page)
    assert 9e6 < len(page.encode()) < 10e6
    assert 1000 < len(data["names"]) == count - data["omitted"] < count
    assert data["names"][data["first"]] == names[70] and len(data["attributes"]) == 20
    for remark in ["holds a random", "most distinctive words", "only 10 labels class by class"]:
        assert remark in prose_of(page)


def test_the_search_keeps_the_most_distinctive_words_that_fit():
    common = " ".join(f"common{number}" for number in range(300))
    counts, words = count_words([f"{common} own{row}" for row in range(72)])
    index = facets_page._search_index(counts, words, most_bytes=5000)
    assert not index["isWhole"] and page_data.page_bytes(index) < 5000 + 200  # Keys are extra.
    assert {f"own{row}" for row in range(72)} < set(index["words"])


def test_word_counts_are_searched_like_texts(shop, tmp_path):
    entities = Entities.from_bags(shop.entities, ([(f"tag{row}", 2)] for row in range(73)))
    data = data_of(html_of(tmp_path, shop, entities=entities))
    assert data["index"]["words"] == [f"tag{row}" for row in range(72)]
    assert data["index"]["isWhole"] and data["omitted"] == 0 and data["vectors"]["digits"] == 2


# Neighbours and their reasons


@pytest.fixture(scope="module")
def given_run(shop_job, tmp_path_factory):
    return shop_job.run(tmp_path_factory.mktemp("given"), "--config.model.given=x,kind")


def reasons_in(page, card):
    """For each neighbour, its reasons."""
    reasons = page.each(f"{card} a", "e.querySelector('.reason')?.textContent.split(', ') ?? []")
    return dict(zip(page.texts(f"{card} a bdi"), reasons, strict=True))


def test_an_entity_has_the_models_neighbours_and_reasons(open_page, shop_run, shop, awkward_names):
    page = open_page(shop_run / "report.html")
    assert page.texts("#lists h4 bdi") == ["All facets", *shop.facet_names]
    assert [page.search(name) for name in awkward_names] == list(awkward_names)
    name = page.search("<b>bold</b>")
    assert page.texts("#text")[0].startswith("kind1w")
    assert_ranks_as(page, "#lists > :first-child", dict(shop.most_similar(name, topn=100)))
    for place, facet in enumerate(shop.facet_names, 1):
        card = f"#lists .card:nth-child({place + 1})"
        assert_ranks_as(page, card, dict(shop.most_similar(name, facet, topn=100)))
        reasons = reasons_in(page, card)
        assert any(reasons.values())
        for other, own in reasons.items():
            assert set(own) <= set(shop.explain(name, other, 999)[facet].words)
        top = page.texts(f"#words .card:nth-child({place}) .chip")
        assert top[:10] == [word for word, _ in shop.top_words(facet)]
    for weight in [1, -1]:
        page.find(f"[name=facet1][value='{weight}']").click()
        assert_ranks_as(page, "#mixed", dict(shop.most_similar(name, {0: 1, 1: weight}, topn=100)))
    page.search("blank")
    assert "no known word" in page.message


def test_a_word_that_all_have_is_no_reason(open_page, shop, tmp_path):
    name, columns = shop.entities[0], np.flatnonzero(shop.gate.argmax(axis=0) == 0)[:2]
    near = [name, *(other for other, _ in shop.most_similar(name, 0, topn=12))]
    has = np.c_[np.ones(len(shop.entities), bool), np.isin(shop.entities, near)]
    model = dataclasses.replace(shop, _key_words=KeyWords(columns, np.packbits(has, axis=1)))
    assert len(model.explain(name, near[1])[model.facet_names[0]].words) == 2
    page = open_page(report_of(model, tmp_path), address=f"#name={name}")
    assert [*reasons_in(page, "#lists .card:nth-child(2)").values()] == [
        [shop.words[columns[1]]]
    ] * 8


def test_a_weak_facet_and_a_silent_entity_show(open_page, shop, tmp_path):
    presence = np.c_[np.ones(73), np.arange(73) >= 60].astype(np.float32)
    model, name = dataclasses.replace(shop, _presence=presence), "item 30"
    page = open_page(report_of(model, tmp_path), address="#name=item+30&mix=aa")
    shown = [text.strip() for text in page.texts(".support")]
    assert shown == [f"Support {share:.0%}" for share in model.support().values()]
    for cards, expected in [("#words", [False, True]), ("#lists", [False, False, True])]:
        assert page.each(f"{cards} .card", "e.contains(e.querySelector('.weak'))") == expected
    assert "little or nothing" in page.texts("#lists > :nth-child(3) .doubt")[0]
    assert_ranks_as(page, "#lists .card:nth-child(3)", dict(model.most_similar(name, 1, 100)))
    assert_ranks_as(page, "#mixed", dict(model.most_similar(name, {0: 1, 1: 1}, 100)))


def test_a_facet_whose_labels_are_unpredictable_is_called_weak_for_that(open_page, shop, tmp_path):
    provenance = dataclasses.replace(shop.provenance, skills=(0.9, 0.1))
    model = dataclasses.replace(shop, provenance=provenance)
    page = open_page(report_of(model, tmp_path))
    assert page.each("#words .card", "e.contains(e.querySelector('.weak'))") == [False, True]
    assert "not shown to predict labels" in page.texts("#words .doubt")[0]
    note = facet_run.words_table(model).note
    assert f"{model.facet_names[1]} is weak: the descriptions are not shown to predict" in note


def test_given_columns_are_facets_with_their_values(open_page, given_run):
    model = facets.load(given_run / "model.npz")
    page = open_page(given_run / "report.html", address="#name=item+30&mix=iiau&colour=1")
    numbers, classes = page.texts("#words .card")[2:]
    assert "from 0 to 8" in numbers and "3 classes" in classes
    assert page.texts("#labels .chip") == ["kind<i>food</i>", "x3"]
    assert_ranks_as(page, "#mixed", dict(model.most_similar("item 30", {"x": 1, "kind": -1}, 100)))
    assert page.texts(".scale")[0] == "08" and not page.texts("#legend button")
    shades = page.value(
        "range(9).map((row) => SHADES.indexOf(MAPS[0].colouring.markOf(row).colour))"
    )
    assert shades == sorted(set(shades))


def test_a_neighbour_has_a_line_of_its_text_and_its_labels(open_page, named_report):
    page = open_page(named_report)
    lines = page.each("#lists a, #mixed a", "[...e.children].map((each) => each.textContent)")
    items = [(int(own[0][5:]), *own[2:4]) for own in lines if own[0].startswith("item")]
    assert len(items) > 12
    for row, text, labels in items:
        assert text.endswith(f"number {row}") or row in range(20, 24)
        assert labels == f"class {row % 45}" + ", wide" * (row % 2)


# Searching by words


def test_entities_are_found_by_their_words(open_page, named_report):
    page = open_page(named_report, address="#name=Oxygen")
    assert page.search("barrier REEF") == "Oxygen"
    assert page.texts("#found li bdi") == ["item 21", "item 20", "item 22"]
    page.find("#found a").click()
    assert page.chosen == "item 21" and not page.find("#found").is_displayed()
    page.browser.back()
    assert page.texts("#found h4") == ["3 entities have the words “barrier” and “reef”"]
    page.search("the quokka")  # Far beyond the lines that the page quotes.
    assert page.texts("#found li bdi") == ["item 22"]
    page.search("wide")
    page.find("#found button").click()
    assert len(page.texts("#found li")) == 36

    page.find("#query").click()
    page.keys("great barr")
    assert page.texts("#suggestions .text") == ["The Great Barrier Reef."]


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


# Maps


def test_each_class_has_its_own_mark_and_only_dots_in_sight_are_picked(open_page, named_report):
    page = open_page(named_report, address="#colour=0&name=Oxygen")
    pixels = pixels_of(page)
    across, up = divmod(np.arange(72), 9)
    assert np.corrcoef(pixels[:, 0], across)[0, 1] > 0.9999
    assert np.corrcoef(pixels[:, 1], up)[0, 1] < -0.9999, "north is up"
    assert len(set(page.each("#legend button .swatch", "e.toDataURL()"))) == 46
    assert (
        len(set(page.value("ROWS.map((r) => JSON.stringify(MAPS[0].colouring.markOf(r)))"))) == 45
    )

    page.find("#legend button").click()
    assert page.texts("#legend [aria-pressed=true]") == ["wide36"]
    assert page.value("MAPS[0].colouring.rows") == list(range(1, 72, 2))
    page.point(CANVAS, *pixels[40], click=True)
    assert not page.find("#tooltip").is_displayed() and page.chosen != "item 40"
    page.point(CANVAS, *pixels[41], click=True)
    assert page.texts("#chosen, #tooltip bdi") == ["item 41", "item 41 (class 41, wide)"]
    assert page.texts(".ringed")[0] == "Ringed: item 41" and page.is_in_view(CANVAS)
    page.script("scrollTo(0, 0)")
    page.wait_for(lambda: not page.find("#tooltip").is_displayed())


def test_the_ringed_dot_is_named_among_others_in_its_place(open_page, shop, tmp_path):
    alike = dataclasses.replace(shop, vectors=np.ones_like(shop.vectors))
    page = open_page(report_of(alike, tmp_path), address="#name=item+30")
    page.point(CANVAS, *pixels_of(page)[30])
    assert page.texts("#tooltip bdi") == ["item 30"]


def test_a_map_is_enlarged_zoomed_and_dragged(open_page, named_report):
    page = open_page(named_report, address="#name=item+40")
    spans = [np.ptp(pixels_of(page))]
    for button in [".enlarge", ".large .zoom"]:
        page.find(button).click()
        spans.append(np.ptp(pixels_of(page)[:, 1]))
    assert spans[1] > 1.5 * spans[0] and spans[2] == pytest.approx(2 * spans[1], rel=0.05)
    before = pixels_of(page)
    page.point(CANVAS, *before[41], drag=(60, 30))
    np.testing.assert_allclose(pixels_of(page), before + np.array([60, 30]), atol=1)
    assert page.chosen == "item 40"
    page.point(CANVAS, *pixels_of(page)[41], click=True)
    assert page.chosen == "item 41" and len(page.texts(".large")) == 1


# Crowded maps, under a real pointer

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
    with without_tsne():
        return report_of(model, tmp_path_factory.mktemp("crowded"), entities)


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
    maroon, burgundy, white, multi = facets_page._class_marks(
        ["Maroon", "Burgundy", "White", "Multi"]
    )
    assert (maroon["shape"], burgundy["shape"], multi["shape"]) == (0, 1, 0)
    assert white == {"colour": "#ffffff", "shape": 0, "isPale": True} and not maroon["isPale"]
    marks = facets_page._class_marks([f"class {number}" for number in range(200)])
    assert len({(mark["colour"], mark["shape"]) for mark in marks}) == 200
