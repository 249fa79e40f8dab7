"""The report in a real browser, against the Python model's own answers."""

import dataclasses
import json
import tarfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest

import facets
import mixtures
from embedcore.io.described import Entities
from embedcore.search import unit_rows
from embedcore.text import Tokenizer
from experiments.explore import load_model
from experiments.views import packing, sense_data
from experiments.views.packing import cost
from experiments.views.report import write_report
from mixtures.ellipses import sense_ellipses
from mixtures.inventory import Inventory, padded
from mixtures.uses import NEAR, Encoder, Network, Projection
from tests.experiments.views.browsing import PHONE, Page, chromium
from tests.release import survey

MARKUP = "<img src=x onerror=\"document.title='run'\">"
ENTER, DOWN, LEFT = "\ue007", "\ue015", "\ue012"
NAMES = (
    *("Søren Kierkegaard", "Wave–particle duality", "Albert Einstein", "Oxygen", "Café"),
    *("Sacraments", "The Merchant of Venice", "C", "C++", "Москва"),
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def open_page(browser):
    yield lambda *arguments, **more: Page(browser, *arguments, **more)
    # A script's error, or a load that the page's policy blocked, would be logged.
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.find_elements("css selector", "b, u, i, img") == []
    assert browser.title != "run"


def report_of(model, folder, entities=None, **more_metrics):
    source = {"name": MARKUP, "description": MARKUP, "fingerprint": "0", "is_stand_in": True}
    step = {"done": 1, "total": 1, "loss": 0.5, "work": 10, "seconds": 0.0}
    metrics = {"data": source, "inputs": {}, "history": [step], "tables": [], **more_metrics}
    return write_report(folder, model, {"data": {"name": MARKUP}}, metrics, entities)


@pytest.fixture(scope="module")
def shop(shop_run):
    return facets.load(shop_run / "model.npz")


@pytest.fixture(scope="module")
def named_report(shop, tmp_path_factory):
    """Entities with names to search for, on a grid, in 15 classes that overlap."""
    names = (*NAMES, *(f"item {row}" for row in range(len(NAMES), len(shop.entities))))
    rows = np.arange(len(names))
    labels = [(f"class {row % 14}", *["wide"] * (row % 2)) for row in rows]
    texts = [f"{MARKUP} number {row}" for row in rows]
    entities = Entities(names, texts, labels={"class": labels}, coordinates=np.c_[divmod(rows, 9)])
    model = dataclasses.replace(shop, entities=names)
    return report_of(model, tmp_path_factory.mktemp("named"), entities)


@pytest.fixture(scope="module")
def planted_report(planted_senses, tmp_path_factory):
    return report_of(planted_senses, tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="module")
def split_model():
    """Random, and with senses so alike that every part of the network moves their odds."""
    random = np.random.default_rng(0)

    def normal(*shape, scale=1.0):
        return scale * random.standard_normal(shape, np.float32)

    words = ("rock", "café", "new_york", "<b>", *(f"w{n}" for n in range(36)))
    sizes = np.array([3, 2, 2, 1] + [1, 2] * 18)
    shares = np.concatenate([np.sort(random.dirichlet([9] * size))[::-1] for size in sizes])
    senses = mixtures.Mixture(np.log(shares), normal(len(shares), 8), normal(len(shares), 1) - 4)
    inputs = len(NEAR) * (8 + 3) + 8
    network = Network(normal(13, 3), normal(inputs, 9), normal(9), normal(9, 8), normal(inputs, 8))
    encoder = Encoder(network, *(Projection(normal(8, scale=0.2), normal(8, 8)) for _ in "12"))
    centres = unit_rows(normal(16) + normal(sizes[sizes > 1].sum(), 16, scale=0.2))
    examples = random.integers(0, len(words), (len(shares), 2, 21))
    return mixtures.Model(
        words,
        random.integers(50, 5000, len(words)) * np.where(np.arange(len(words)) == 9, 9000, 1),
        padded(senses, sizes, 5),
        tokenizer=Tokenizer(phrases=frozenset({("new", "york")})),
        inventory=Inventory(sizes, examples, centres, encoder),
    )


def assert_ranks_as(page, selector, exact):
    """Rounding may swap near ties."""
    shown, scores = page.texts(f"{selector} li bdi"), page.texts(f"{selector} .score")
    nearest = list(exact.values())[: len(shown)]
    assert len(shown) >= 8
    np.testing.assert_allclose([exact[name] for name in shown], nearest, atol=0.01)
    np.testing.assert_allclose(list(map(float, scores)), nearest, atol=0.01)


def test_an_entity_has_the_models_neighbours_and_reasons(open_page, shop_run, shop, awkward_names):
    page = open_page(shop_run / "report.html")
    assert page.texts("#lists h4") == ["All facets", *shop.facet_names]
    assert [page.search(name) for name in awkward_names] == list(awkward_names)
    name = page.search("<b>bold</b>")
    assert page.texts("#text")[0].startswith("kind1w")
    for place, facet in enumerate([None, *shop.facet_names], 1):
        card = f"#lists .card:nth-child({place})"
        assert_ranks_as(page, card, dict(shop.most_similar(name, facet, topn=100)))
        if facet:
            others, reasons = page.texts(f"{card} a bdi"), page.texts(f"{card} .reason")
            for other, reason in zip(others, reasons, strict=True):
                shared = shop.explain(name, other, 999)[facet].words
                shown = [] if reason == "no main word in common" else reason.split(", ")
                assert set(shown) <= set(shared) and len(shown) == min(3, len(shared))
            top = page.texts(f"#words .card:nth-child({place - 1}) .chip")
            assert top[:10] == [word for word, _ in shop.top_words(facet)]
    for weight in [1, -1]:
        page.find(f"[name=facet1][value='{weight}']").click()
        assert_ranks_as(page, "#mixed", dict(shop.most_similar(name, {0: 1, 1: weight}, topn=100)))
    page.search("blank")
    assert "no known word" in page.message


def test_the_address_holds_the_view(open_page, named_report):
    page = open_page(named_report)

    def view():
        controls = page.each("input:checked, select, #legend [aria-pressed=true]", "e.value")
        return page.chosen, page.texts("#mixed")[0], controls, page.picture

    views = [view()]
    page.search("Café")
    for control in ["[name=facet1][value='1']", "#colour [value='0']", "#legend button", "#large"]:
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

    page = open_page(named_report, address="#name=Oxigen&colour=9&mix=?&only=x&at=x")
    assert "not in this model" in page.message and view() == views[0]


def test_a_search_finds_the_entry_or_says_that_it_is_absent(open_page, named_report):
    page = open_page(named_report)
    certain = ["Soren Kierkegaard", "wave-particle duality", " oxygen. ", "CAFE", "c++", "москва"]
    assert [*map(page.search, certain)] == [NAMES[row] for row in (0, 1, 3, 4, 8, 9)]
    offers = {"Einstein Albert": 2, "oxigen": 3, "ramen": 5, "Nice": 6, "Einstien": 2}
    for typed, row in offers.items():
        assert page.search(typed) == "Москва"
        assert page.message.startswith(f"“{typed}” is not in this model.")
        assert NAMES[row] in page.texts("#message a")
    page.find("#message a").click()
    assert (page.chosen, page.message) == ("Albert Einstein", "")
    assert page.search("C#") == "Albert Einstein"

    for typed, said in [("ramen", "not in this model"), ("Oxygen", "Still showing")]:
        page.find("#query").click()
        page.keys(typed)
        page.find("#explorer h2").click()
        assert said in page.message and page.chosen == "Albert Einstein"
    page.find("#query").send_keys(ENTER)
    assert page.chosen == "Oxygen"


def test_the_keyboard_keeps_its_place(open_page, named_report):
    page = open_page(named_report, address="#colour=0")
    box = page.find("#query")
    box.click()
    page.keys("merch", DOWN)
    assert (box.aria_role, box.get_attribute("aria-expanded")) == ("combobox", "true")
    assert page.texts(f"#{box.get_attribute('aria-activedescendant')}") == [NAMES[6]]
    page.keys(ENTER, "Oxygen")
    assert (page.chosen, box.get_property("value")) == (NAMES[6], "Oxygen")

    page.find("#mixed a").send_keys(ENTER)
    assert page.each(":focus", "e.id") == ["chosen"] and page.is_in_view(":focus")
    page.find("#legend button").send_keys(ENTER)
    assert page.each(":focus", "e.ariaPressed") == ["true"] and page.is_in_view(":focus")
    page.find("[name=facet1]:checked").send_keys(LEFT)
    assert page.each(":focus", "e.value") == ["0"] and "unlike" not in page.texts("#mixed h4")[0]


def test_only_the_dots_in_sight_are_picked(open_page, named_report):
    page, canvas = open_page(named_report, address="#colour=0"), "#panels :first-child > canvas"
    pixels = np.reshape(page.script("return [...PANELS[0].pixels]"), (-1, 2))
    across, up = divmod(np.arange(72), 9)
    assert np.corrcoef(pixels[:, 0], across)[0, 1] > 0.9999
    assert np.corrcoef(pixels[:, 1], up)[0, 1] < -0.9999, "north is up"
    assert len(set(page.each("#legend .swatch", "e.style.background"))) == 15

    page.find("#legend button").click()
    assert page.texts("#legend [aria-pressed=true]") == ["wide36"]
    assert page.script("return PANELS[0].rows") == list(range(1, 72, 2))
    page.point(canvas, *pixels[40], click=True)
    assert not page.find("#tooltip").is_displayed() and page.chosen != "item 40"
    page.point(canvas, *pixels[41], click=True)
    assert (page.chosen, page.find("#tooltip").text) == ("item 41", "item 41 (wide, class 13)")
    assert page.texts(".ringed")[0] == "Ringed: item 41" and page.is_in_view(canvas)
    page.script("scrollTo(0, 0)")
    page.wait_for(lambda: not page.find("#tooltip").is_displayed())


@pytest.mark.parametrize("kind", ["facets", "senses"])
def test_a_phone_can_read_and_tap_everything(open_page, kind, shop_run, planted_senses, tmp_path):
    wide = {"title": "Wide", "columns": ["set", *"abcdefghi"], "rows": [["x", *[100.0] * 9]]}
    senses = report_of(planted_senses, tmp_path, tables=[wide])
    page = open_page(shop_run / "report.html" if kind == "facets" else senses, PHONE)
    assert page.script("return document.documentElement.scrollWidth") == PHONE[0]
    assert not any(page.each(".scroll", "e.scrollWidth > e.clientWidth"))
    size = "parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1)"
    assert min(page.each("text, td, .axis span, .note, .reason", size)) >= 12
    targets = ".ranking a, nav a, a.chip, .choices label, summary"
    assert min(page.each(targets, "e.offsetHeight")) >= 44

    name = page.texts(".ranking bdi")[-1]
    page.each(".ranking a", "e").pop().click()
    assert page.chosen == name.partition(":")[0] and page.is_in_view("#chosen")


def test_a_words_senses_are_drawn_as_python_draws_them(open_page, planted_senses, planted_report):
    page = open_page(planted_report)
    assert page.texts("#senses h4") == ["rock:169% of its uses", "rock:031% of its uses"]
    expected = sense_ellipses(planted_senses, "rock")
    # These neighbours have one sense each, so none is named by a component that it hides.
    assert page.texts("#senses li bdi") == [each.word for each in expected[2:]]

    drawn = np.array(page.each("ellipse", "[e.cx, e.cy, e.rx, e.ry].map((v) => v.baseVal.value)"))
    centres = np.array([each.centre for each in expected])
    radii = 2 * np.sqrt([np.linalg.eigvalsh(each.covariance)[::-1] for each in expected])
    scale = np.ptp(centres[:, 0]) / np.ptp(drawn[:, 0])
    # A principal axis has no sign.
    from_middle = np.abs(drawn[:, :2] - drawn[:, :2].mean(axis=0))
    np.testing.assert_allclose(scale * from_middle, np.abs(centres), atol=0.04)
    np.testing.assert_allclose(scale * drawn[:, 2:], radii, atol=0.04)


def test_any_word_can_be_searched(open_page, planted_report, awkward_names):
    page = open_page(planted_report)
    assert [page.search(word) for word in awkward_names] == list(awkward_names)
    assert page.texts("#senses h4") == [f"{awkward_names[-1]}one sense"]
    page.find("#ambiguous a").click()
    assert page.chosen == "rock" and page.is_in_view("#chosen")
    assert [page.search("music1"), page.search("Rock.")] == ["music1", "rock"]


def test_senses_have_the_models_shares_examples_and_neighbours(open_page, split_model, tmp_path):
    model, page = split_model, open_page(report_of(split_model, tmp_path))

    def label(word, sense):
        return f"{word}:{sense}" if len(model.senses(word)) > 1 else word

    for sense, share in model.senses("rock").items():
        card = f"#sense-{sense}"
        assert page.texts(f"{card} h4") == [f"rock:{sense}{share:.0%} of its uses"]
        quotes = [f"… {text} …" for text in model.examples("rock")[sense]]
        assert page.texts(f"{card} .quotes li") == quotes
        matches = model.most_similar("rock", sense, 40)
        assert_ranks_as(page, card, {label(word, its): score for word, its, score in matches})
    second = next(name for name in page.texts("#senses li bdi") if name.endswith(":1"))
    page.each("#senses li a", "e")[page.texts("#senses li bdi").index(second)].click()
    assert page.texts("#senses .asked h4 bdi") == [second]
    page.browser.back()
    assert page.chosen == "rock"


@pytest.mark.parametrize("kind", ["split", "cut", "trained"])
def test_a_sentence_is_tagged_as_the_library_tags_it(
    open_page, kind, split_model, planted_senses, tmp_path, monkeypatch
):
    model = planted_senses if kind == "trained" else split_model
    words, tolerance = model.words, 0.005
    if kind == "cut":  # Too small for all the words, so the vectors are also rounded more.
        network = cost(sense_data.sense_data(model, [], True)["tagger"] | {"centres": "", "rows": ""})
        monkeypatch.setattr(packing, "MAX_BYTES", network + 1800)
        monkeypatch.setattr(sense_data, "_MOST_FOR_TAGGER", 1)
        words, tolerance = sense_data.sense_data(model, [], True)["names"], 0.15
        assert 10 < len(words) < len(model.words)
    random = np.random.default_rng(0)
    spelt = [*(word for word in words if word.isalnum()), *["rock"] * 4 * ("rock" in words), "zzz"]
    texts = [" ".join(random.choice(spelt, size)) for size in (1, 3, 12, 70)]
    if kind != "cut":
        texts += ["ROCK, in New York: ｗ５ (cafe\u0301) music1’s ro\xadck!", "rock", ""]
    page = open_page(report_of(model, tmp_path), address="#" + urlencode({"text": texts[2]}))
    assert page.find("#sentence").get_property("value") == texts[2]

    expected = [tag for text in texts for tag in model.tag(text)]
    tags = page.script("return arguments[0].flatMap(tag)", texts)
    assert sum(0.1 < probability < 0.9 for *_, probability in expected) >= 5
    errors = []
    for tag, (token, sense, probability) in zip(tags, expected, strict=True):
        assert tag["token"] == token and (tag["sense"] == sense or probability < 0.5 + tolerance)
        errors.append(abs(tag["probability"] - probability))
    assert max(errors) < tolerance and np.mean(errors) < tolerance / 8


def test_a_tagger_that_is_too_large_is_left_out(open_page, split_model, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 3000)
    page = open_page(report_of(split_model, tmp_path))
    assert "too large" in page.find("#tagging").text and len(page.texts("#senses .card")) == 3


def test_a_typed_sentence_is_tagged_by_a_trained_model(open_page, prose_run):
    model, page = mixtures.load(prose_run / "model.npz"), open_page(prose_run / "report.html")
    text = "stone1 камень rock stone2 unheard"
    assert page.find("#sentence").get_property("value") == model.examples("rock")[1][0]
    page.find("#sentence").clear()
    page.find("#sentence").send_keys(text)
    page.wait_for(lambda: page.texts("#tags .unknown") == ["unheard"])
    assert page.texts("#tags a") == [f"rock:{model.tag(text)[2][1]}"]
    assert "stone" in page.texts("#readings .reason")[0]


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
    unsplit = Inventory(np.ones(1, int), np.zeros((1, 0, 21), int), np.zeros((0, 0)), None)
    for inventory in [None, unsplit]:
        model = mixtures.Model(("a",), np.ones(1), params, inventory=inventory)
        page = open_page(report_of(model, tmp_path), address="#text=a+b")
        assert (page.texts("#ellipses text"), page.texts("#tags")) == (["a"], ["a b "])
    for count in [1, 30]:
        alike = np.ones((count, 8), np.float32)
        small = dataclasses.replace(shop, entities=shop.entities[:count], vectors=alike)
        page = open_page(report_of(small, tmp_path))
        assert len(page.texts("#lists li")) == 3 * min(8, count - 1)


@pytest.mark.parametrize("run", survey.RUNS)
def test_the_releases_runs_have_a_page(open_page, run, tmp_path):
    with tarfile.open(Path(survey.__file__).with_name("932394f.tar.xz")) as release:
        release.extractall(tmp_path, filter="data")
    folder = tmp_path / run
    records = (json.loads((folder / f"{name}.json").read_bytes()) for name in ["config", "metrics"])
    model = load_model(folder)
    page = open_page(write_report(folder, model, *records))
    name, *_ = model.most_similar(page.chosen)[0]
    assert name in [label.partition(":")[0] for label in page.texts(".ranking bdi")]
    assert "epochs" in page.texts("#training .axis span")
