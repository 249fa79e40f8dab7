"""The facets' report in a real browser, against the Python model's own answers."""

import dataclasses

import numpy as np
import pytest

import facets
from facets.query.explain import KeyWords
from tests.experiments.views.browsing import assert_ranks_as, report_of

CANVAS = "#panels :first-child > canvas"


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


def test_given_columns_are_facets_with_their_values(open_page, given_run):
    model = facets.load(given_run / "model.npz")
    page = open_page(given_run / "report.html", address="#name=item+30&mix=iiau&colour=1")
    numbers, classes = page.texts("#words .card")[2:]
    assert "from 0 to 8" in numbers and "3 classes" in classes
    assert page.texts("#labels .chip") == ["kind<i>food</i>", "x3"]
    assert_ranks_as(page, "#mixed", dict(model.most_similar("item 30", {"x": 1, "kind": -1}, 100)))
    assert page.texts(".scale")[0] == "08" and not page.texts("#legend button")
    shades = page.value("ROWS.slice(0, 9).map((r) => RAMP.indexOf(PANELS[0].mark(r).colour))")
    assert shades == sorted(set(shades))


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


def test_a_neighbour_has_a_line_of_its_text_and_its_labels(open_page, named_report):
    page = open_page(named_report)
    lines = page.each("#lists a, #mixed a", "[...e.children].map((each) => each.textContent)")
    items = [(int(own[0][5:]), *own[2:4]) for own in lines if own[0].startswith("item")]
    assert len(items) > 12
    for row, text, labels in items:
        assert text.endswith(f"number {row}") or row in range(20, 24)
        assert labels == f"class {row % 45}" + ", wide" * (row % 2)


def test_each_class_has_its_own_mark_and_only_dots_in_sight_are_picked(open_page, named_report):
    page = open_page(named_report, address="#colour=0&name=Oxygen")
    pixels = np.reshape(page.value("[...PANELS[0].pixels]"), (-1, 2))
    across, up = divmod(np.arange(72), 9)
    assert np.corrcoef(pixels[:, 0], across)[0, 1] > 0.9999
    assert np.corrcoef(pixels[:, 1], up)[0, 1] < -0.9999, "north is up"
    assert len(set(page.each("#legend button .swatch", "e.toDataURL()"))) == 46
    assert len(set(page.value("ROWS.map((r) => JSON.stringify(PANELS[0].mark(r)))"))) == 45

    page.find("#legend button").click()
    assert page.texts("#legend [aria-pressed=true]") == ["wide36"]
    assert page.value("PANELS[0].rows") == list(range(1, 72, 2))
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
    page.point(CANVAS, *page.value("[...PANELS[0].pixels.slice(60, 62)]"))
    assert page.texts("#tooltip bdi") == ["item 30"]


def test_a_map_is_enlarged_zoomed_and_dragged(open_page, named_report):
    page = open_page(named_report, address="#name=item+40")

    def pixels():
        return np.reshape(page.value("[...PANELS[0].pixels]"), (-1, 2))

    spans = [np.ptp(pixels())]
    for button in [".enlarge", ".large .zoom"]:
        page.find(button).click()
        spans.append(np.ptp(pixels()[:, 1]))
    assert spans[1] > 1.5 * spans[0] and spans[2] == pytest.approx(2 * spans[1], rel=0.05)
    before = pixels()
    page.point(CANVAS, *before[41], drag=(60, 30))
    np.testing.assert_allclose(pixels(), before + np.array([60, 30]), atol=1)
    assert page.chosen == "item 40"
    page.point(CANVAS, *pixels()[41], click=True)
    assert page.chosen == "item 41" and len(page.texts(".large")) == 1
