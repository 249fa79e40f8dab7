"""What both reports say, and how their addresses, search box and layout work in a browser."""

import dataclasses
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import mixtures
from experiments.explore import load_model
from experiments.runs.run_settings import to_json_types
from experiments.runs.tables import Table
from experiments.scoring import facet_scores
from experiments.scoring.records import Record, mean_over_items
from experiments.scoring.verdicts import verdict_tables
from experiments.views.report import terms_of, training_phases, write_report
from mixtures.senses.inventory import Inventory
from tests.experiments.views.browsing import (
    DESKTOP,
    DOWN,
    ENTER,
    LEFT,
    MARKUP,
    PHONE,
    UP,
    html_of,
    prose_of,
    report_of,
)
from tests.experiments.views.conftest import NAMES
from tests.release import survey


def records(metric, **values):
    """Each method has its value on each of 100 items, give or take its own noise."""
    rng = np.random.default_rng(0)
    return [
        Record(
            method=method.replace("_", " "),
            data="shop",
            task="Scores: kind",
            metric=metric,
            seed=0,
            score=mean_over_items(np.arange(100), value + rng.permutation([0.3, -0.3] * 50)),
            headline=f"{metric}: kind",
        )
        for method, value in values.items()
    ]


def test_a_run_writes_its_report(prose_run):
    page = (prose_run / "report.html").read_text(encoding="utf-8")
    assert json.loads((prose_run / "metrics.json").read_bytes())["data"]["description"] in page
    assert "камень" in page and "was not scored" in page and str(prose_run.parent) not in page


def test_the_page_opens_with_losses_and_ties_against_the_best_baseline(shop_run, tmp_path):
    scores = records("Mean F1", This_model=0.7, LSA=0.65, GloVe=0.1, Always_yes=0.9)
    scores += records("Induction", This_model=0.25, LSA=0.3, GloVe=0.65)
    (table,) = verdict_tables(facet_scores.comparisons(scores))
    noise = pytest.approx(1.98 * 0.3 * 2**0.5 / 10, rel=0.2)
    assert [row[2:] for row in table.rows] == [
        ["LSA", pytest.approx(0.65), noise, "tie"],
        ["GloVe", pytest.approx(0.65), noise, "loss"],
    ]
    prose = prose_of(html_of(tmp_path, load_model(shop_run), tables=[to_json_types(table)]))
    assert "0 wins, 1 tie and 1 loss." in prose and "0.250 against 0.650 for GloVe" in prose
    assert "LSA Latent semantic analysis" in prose


def test_a_table_explains_its_own_terms():
    table = Table("Scores", ["Method", "DT1"], [["LSA", 0.5], ["MoEGloVe, published", 0.4]])
    assert list(terms_of(table)) == ["DT1, DT3", "LSA", "MoEGloVe", "published"]


def test_the_curve_is_in_epochs_and_rounds():
    history = [{"done": n, "total": 6, "loss": 1 / n} for n in range(1, 7)]
    start, rounds = training_phases(history, {"train": {"start_epochs": 2, "expert_epochs": 2}})
    assert (start.unit, start.times, start.losses) == ("epoch", [1, 2], [1, 0.5])
    assert (rounds.unit, rounds.times) == ("round", [0.5, 1, 1.5, 2])
    (words,) = training_phases(history, {"train": {"epochs": 3}})
    assert (words.unit, words.times) == ("epoch", [0.5, 1, 1.5, 2, 2.5, 3])


# In a browser


def test_the_address_holds_the_view(open_page, named_report):
    page = open_page(named_report)

    def view():
        controls = page.each("input:checked, select, #legend [aria-pressed=true]", "e.value")
        return page.chosen, page.texts("#mixed")[0], controls, page.picture

    views = [view()]
    page.search("Café")
    for control in [
        "[name=facet1][value='1']",
        "#colour [value='0']",
        "#legend button",
        ".enlarge",
    ]:
        page.find(control).click()
    views.append(view())
    neighbour = page.find("#lists a")
    address = neighbour.get_attribute("href")
    neighbour.click()
    views.append(view())
    assert len({each[0] for each in views}) == 3 and views[1][2] == views[2][2] != views[0][2]

    page.browser.refresh()
    assert view() == views[2]
    for earlier in views[1::-1]:
        page.browser.back()
        assert view() == earlier
    page = open_page(named_report, address=address[address.index("#") :])
    assert view() == views[2] and page.is_in_view("#chosen")
    page.find("nav a[href*=training]").click()
    assert view() == views[2] and page.is_in_view("#training")

    page = open_page(named_report, address="#name=Oxigen&colour=9&mix=?&only=x&at=x&large=x&zoom=x")
    assert "not in this model" in page.message and view() == views[0]


def test_a_copied_link_opens_in_its_section(open_page, named_report, planted_report):
    page = open_page(named_report, address="#colour=0")
    page.find("nav a[href*=mixing]").click()
    page.find("#legend button").click()
    page = open_page(named_report, address=page.address)
    assert page.is_in_view("#maps") and page.texts("#legend [aria-pressed=true]")
    page.each("#words", "e.scrollIntoView()")
    page.wait_for(lambda: "at=words" in page.address)
    page.script("location.hash = 'mixing'")  # As when a link is pasted into the same tab.
    page.wait_for(lambda: page.is_in_view("#mixing"))

    page = open_page(planted_report, address="#name=music1")
    page.find("#sentence").send_keys("rock")
    page.wait_for(lambda: "text=rock" in page.address)
    page = open_page(planted_report, address=page.address)
    assert page.is_in_view("#tagging") and page.chosen == "music1"


def test_the_address_follows_the_scrolling(open_page, named_report, planted_report):
    for report, size in [(named_report, PHONE), (planted_report, DESKTOP)]:
        page = open_page(report, size, "#name=C&at=training")
        # The heading of Training is still in the window, but near its bottom.
        page.wheel(page.box("#training")["top"] - (size[1] - 80))
        page.wait_for(lambda page=page: "at=training" not in page.address)
        section = page.address.partition("at=")[2]
        assert section in ("following", "maps", "ambiguous", "tagging")
        top = page.box(f"#{section}")["top"]
        assert top < size[1] / 2 and page.box(f"#{section}")["bottom"] > 100
        page.browser.refresh()
        assert page.box(f"#{section}")["top"] == pytest.approx(top, abs=2)
        page = open_page(report, size, page.address)
        assert page.is_in_view(f"#{section}")
    page.script("scrollTo(0, 0)")
    page.wait_for(lambda: "at=top" in page.address)
    assert open_page(report, size, page.address).is_in_view("h1")


def test_back_returns_to_the_place_that_was_left(open_page, named_report):
    page = open_page(named_report, PHONE, "#name=Oxygen&at=mixing")
    page.wheel(150)
    top = page.box("#mixed")["top"]
    page.point("#mixed li:first-child a", 20, 20, click=True)
    assert page.chosen != "Oxygen" and page.is_in_view("#chosen")
    page.browser.back()
    assert page.chosen == "Oxygen" and page.box("#mixed")["top"] == pytest.approx(top, abs=2)


def test_choosing_what_is_shown_clears_the_message(open_page, named_report, planted_report):
    for report, name, typed in [
        (named_report, "Oxygen", "oxigen"),
        (planted_report, "rock", "rok"),
    ]:
        page = open_page(report, address=f"#name={name}")
        page.type(typed, ENTER)
        assert "Did you mean" in page.message and page.texts("#message a")[0] == name
        page.find("#message a").click()
        assert (page.chosen, page.message) == (name, "")
        assert page.find("#query").get_property("value") == name


def test_a_name_with_other_punctuation_is_said_to_be_absent(
    open_page, named_report, planted_report
):
    page = open_page(named_report)
    assert page.search(".Oxygen") == "Oxygen"
    assert page.message == "No entity is named “.Oxygen”. Showing “Oxygen” instead."
    page = open_page(planted_report, address="#name=.rock:1")
    assert page.message == "“.rock” is not in this model. Showing “rock” instead."
    assert page.search("music1!") == "music1" and "“music1!” is not in" in page.message


def test_the_search_boxs_answer_is_scrolled_into_view(open_page, named_report, planted_report):
    def type_at_bottom(*keys):
        page.put_at_bottom("#query")
        page.point("#query", 150, 10, click=True)
        page.each("#query", "e.select()")
        page.keys(*keys)

    for report, size, start in [(planted_report, DESKTOP, "mus"), (named_report, PHONE, "ite")]:
        page = open_page(report, (size[0], 400))
        type_at_bottom("zebra", ENTER)
        assert "zebra" in page.message and page.is_wholly_in_view("#message")
        type_at_bottom(start)
        assert page.is_wholly_in_view("#option-0") and page.is_wholly_in_view("#query")
        for key in [UP, UP, DOWN, DOWN]:
            page.keys(key)
            assert page.is_wholly_in_view("[aria-selected=true]")
    type_at_bottom("reef", ENTER)
    assert page.is_wholly_in_view("#found h4") and page.is_wholly_in_view("#message")
    type_at_bottom("zebra")
    page.point("label[for=query]", -6, 5, click=True)
    page.wait_for(lambda: "zebra" in page.message)
    assert page.is_wholly_in_view("#message")


def test_the_mixs_answer_is_scrolled_into_view(open_page, named_report):
    page = open_page(named_report, PHONE)
    page.put_at_bottom("#mix")
    page.point("[name=facet0][value='0']", 10, 10, click=True)
    assert "at least one" in page.texts("#mixed")[0] and page.is_wholly_in_view("#mixed p")


def test_a_link_finds_a_name_in_another_case(open_page, named_report, planted_report):
    for report, typed, name in [
        (named_report, "albert+EINSTEIN", "Albert Einstein"),
        (planted_report, "Music3", "music3"),
    ]:
        page = open_page(report, address=f"#name={typed}")
        assert (page.chosen, page.message) == (name, "") and page.is_in_view("#chosen")


def test_the_first_click_after_typing_acts(open_page, named_report, planted_report):
    page = open_page(named_report, PHONE, "#name=Oxygen")
    for typed in ["item", "nothing of the kind, at such length that the message takes two lines"]:
        page.find("#query").click()
        page.keys(typed)
        name = page.texts("#lists li:last-child bdi")[0]
        page.find("#lists li:last-child a").click()
        assert page.chosen == name

    page = open_page(planted_report, address="#text=rock+music1&name=music1&at=tagging")
    chain = pytest.importorskip("selenium.webdriver").ActionChains
    chain(page.browser, duration=0).click_and_hold(page.find("#tags a")).perform()
    # The pause in the typing ends while the button is down.
    page.each("#sentence", "(e.value += ' stone1', e.dispatchEvent(new Event('input')))")
    page.wait_for(lambda: page.value("changesAfterRelease.length"))
    chain(page.browser, duration=0).release().perform()
    assert page.chosen == "rock"


def test_a_search_finds_the_entry_or_says_that_it_is_absent(open_page, named_report):
    page = open_page(named_report)
    certain = ["Soren Kierkegaard", "wave-particle duality", " oxygen. ", "CAFE", "c++", "москва"]
    assert [*map(page.search, certain)] == [NAMES[row] for row in (0, 1, 3, 4, 8, 9)]
    assert page.search("Einstein Albert") == "Москва" and page.texts("#found li bdi") == [NAMES[2]]
    offers = {"oxigen": 3, "ramen": 5, "Nice": 6, "Einstien": 2}
    for typed, row in offers.items():
        assert page.search(typed) == "Москва"
        assert page.message.startswith(f"“{typed}” is not in this model.")
        assert NAMES[row] in page.texts("#message a")
    page.find("#message a").click()
    assert (page.chosen, page.message) == ("Albert Einstein", "")
    assert (page.search("cafe"), page.message) == ("Café", "Showing “Café” for “cafe”.")
    assert page.search("Albert Einstein") == page.search("C#") == "Albert Einstein"

    for typed, said in [("zebra", "not in this model"), ("Oxygen", "Still showing")]:
        page.type(typed)
        page.find("#explorer h2").click()
        page.wait_for(lambda said=said: said in page.message)
        assert page.chosen == "Albert Einstein"
    page.find("#query").send_keys(ENTER)
    assert page.chosen == "Oxygen"


def test_the_keyboard_keeps_its_place(open_page, named_report):
    page = open_page(named_report, address="#colour=0")
    box = page.find("#query")
    box.click()
    page.keys("merch", DOWN)
    assert (box.aria_role, box.get_attribute("aria-expanded")) == ("combobox", "true")
    assert page.texts(f"#{box.get_attribute('aria-activedescendant')} bdi") == [NAMES[6]]
    page.keys(ENTER, "Oxygen")
    assert (page.chosen, box.get_property("value")) == (NAMES[6], "Oxygen")

    page.find("#mixed a").send_keys(ENTER)
    assert page.each(":focus", "e.id") == ["chosen"] and page.is_in_view(":focus")
    page.find("#legend button").send_keys(ENTER)
    assert page.each(":focus", "e.ariaPressed") == ["true"] and page.is_in_view(":focus")
    page.find("[name=facet1]:checked").send_keys(LEFT)
    assert page.each(":focus", "e.value") == ["0"] and "unlike" not in page.texts("#mixed h4")[0]


@pytest.mark.parametrize("kind", ["facets", "senses"])
def test_a_phone_can_read_and_tap_everything(open_page, kind, shop_run, planted_senses, tmp_path):
    wide = {"title": "Wide", "columns": ["set", *"abcdefghi"], "rows": [["x", *[100.0] * 9]]}
    senses = report_of(planted_senses, tmp_path, tables=[wide])
    page = open_page(shop_run / "report.html" if kind == "facets" else senses, PHONE)
    assert page.script("return document.documentElement.scrollWidth") <= PHONE[0]
    assert not any(page.each(".scroll", "e.scrollWidth > e.clientWidth"))
    size = "parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1)"
    assert min(page.each("text, td, .axis span, .note, .line", size)) >= 12
    targets = ".ranking a, nav a, a.chip, .enlarge, .choices label, summary"
    assert min(page.each(targets, "e.offsetHeight")) >= 44

    name = page.texts(".ranking bdi")[-1]
    page.each(".ranking a", "e").pop().click()
    assert page.chosen == name.partition(":")[0] and page.is_in_view("#chosen")


def test_settings_scores_and_the_data_are_shown_as_text(open_page, planted_senses, tmp_path):
    rows = [[MARKUP, 58.04], ["RW", None]]
    tables = [{"title": MARKUP, "columns": ["set", MARKUP], "rows": rows, "note": MARKUP}]
    tables.append({"title": "Nothing", "columns": ["set"], "rows": [], "note": ""})
    page = open_page(report_of(planted_senses, tmp_path, tables=tables))
    assert page.texts("#scores td") == [MARKUP, "58.0", "RW", "-"]
    assert page.texts("#settings dd") == [MARKUP]
    assert page.texts("h1") == [f"Senses of {MARKUP}"]
    assert "sample" in page.find("header .warning").text


def test_the_smallest_models_have_a_page(open_page, shop, tmp_path):
    params = mixtures.Mixture(np.zeros((1, 1)), np.ones((1, 1, 1)), np.zeros((1, 1, 1)))
    examples, centres = np.zeros((1, 0, 21), int), np.zeros((0, 2))
    unsplit = Inventory(np.ones(1, int), examples, centres, np.zeros(1, bool), np.float32(1))
    for inventory in [None, unsplit]:
        model = mixtures.Model(("a",), np.ones(1), params, inventory=inventory)
        page = open_page(report_of(model, tmp_path), address="#text=a+b")
        assert (page.texts("#ellipses text"), page.texts("#tags")) == (["a"], ["a b "])
    for count in [1, 30]:
        alike = np.ones((count, 8), np.float32)
        small = dataclasses.replace(shop.remove(shop.entities[count:]), vectors=alike)
        page = open_page(report_of(small, tmp_path))
        assert len(page.texts("#lists li")) == 3 * min(8, count - 1)


@pytest.mark.parametrize(
    ("archive", "run"),
    [
        *[("932394f", "facets-paper"), ("932394f", "senses")],
        *[("b75ce8b-facets", "facets"), ("b75ce8b-senses", "senses")],
    ],
)
def test_the_releases_runs_have_a_page(open_page, archive, run, tmp_path):
    with tarfile.open(Path(survey.__file__).with_name(f"{archive}.tar.xz")) as release:
        release.extractall(tmp_path, filter="data")
    folder = tmp_path / run
    records = (json.loads((folder / f"{name}.json").read_bytes()) for name in ["config", "metrics"])
    model = load_model(folder)
    page = open_page(write_report(folder, model, *records))
    name, *_ = model.most_similar(page.chosen)[0]
    assert name in [label.partition(":")[0] for label in page.texts(".ranking bdi")]
    assert "epochs" in page.texts("#training .axis span")
