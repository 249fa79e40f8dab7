"""The report in a real browser, against the Python model's own answers."""

import dataclasses
import json
import os
import shutil

import numpy as np
import pytest

import facets
import mixtures
from experiments.views import page_data
from experiments.views.report import write_report
from mixtures.ellipses import sense_ellipses

FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-dev-shm-usage"),
    *("disable-background-networking", "disable-component-update", "disable-sync"),
    "window-size=1300,1600",
)
PASTE = """
const box = document.getElementById("query");
box.value = arguments[0];
box.dispatchEvent(new Event("input"));
box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
"""
MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS, *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


class Page:
    def __init__(self, browser, path):
        browser.get(path.as_uri())
        self.browser, self.script = browser, browser.execute_script

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        find = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.script(find, selector)

    def search(self, text):
        self.find("#query").clear()
        self.find("#query").send_keys(text + "\n")
        return self.chosen

    def paste(self, text):
        """As `search`, and far quicker than typing."""
        self.script(PASTE, text)
        return self.chosen

    @property
    def chosen(self):
        return self.find("#query").get_property("value")

    def picture(self):
        return self.script("return document.querySelector('canvas').toDataURL()")


@pytest.fixture
def open_page(browser):
    yield lambda path: Page(browser, path)
    # A script's error, or a load that the page's policy blocked, would be logged.
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.find_elements("css selector", "b, u, img, h3 i, .chip i") == []
    assert browser.title != "run"


def report_of(model, folder, **more_metrics):
    source = {"name": MARKUP, "description": MARKUP, "fingerprint": "0", "is_stand_in": True}
    step = {"done": 1, "total": 1, "loss": 0.5, "work": 10, "seconds": 0.0}
    metrics = {"data": source, "inputs": {}, "history": [step], "tables": [], **more_metrics}
    return write_report(folder, model, {"data": {"path": MARKUP}}, metrics)


def test_an_entity_has_the_models_neighbours_in_every_facet(open_page, shop_run, awkward_names):
    page, model = open_page(shop_run / "report.html"), facets.load(shop_run / "model.npz")
    assert page.texts("#panels h3") == ["full space", *model.facet_names]
    for name in awkward_names:
        assert page.paste(name) == name
        for place, facet in enumerate([None, 0, 1], 1):
            exact = dict(model.most_similar(name, facet, topn=100))
            shown = page.texts(f"#panels .card:nth-child({place}) li button")
            scores = page.texts(f"#panels .card:nth-child({place}) li > span")
            nearest = list(exact.values())[:10]
            np.testing.assert_allclose([exact[other] for other in shown], nearest, atol=0.02)
            np.testing.assert_allclose(list(map(float, scores)), nearest, atol=0.02)
    for index in range(2):
        words = page.texts(f"#words .card:nth-child({index + 1}) .chip")
        assert words[:10] == [word for word, _ in model.top_words(index)]


def test_the_search_box_forgives_case_and_accents(open_page, shop_run):
    page = open_page(shop_run / "report.html")
    assert page.search("cafe") == "Café"
    assert page.search("моск") == "Москва"
    page.search("Blank")
    assert "no known word" in page.find("#suggestions").text
    assert "Blank" in page.find("#explorer > .note").text
    neighbour = page.find("#panels li button")
    name = neighbour.text
    neighbour.click()
    assert page.chosen == name


def test_maps_follow_the_coordinates_and_the_controls(open_page, shop_run):
    from selenium.webdriver import ActionChains

    page = open_page(shop_run / "report.html")
    pixels = np.reshape(page.script("return [...panels[1].pixels]"), (-1, 2))
    rows = np.arange(72)
    assert np.corrcoef(pixels[:, 0], rows % 9)[0, 1] > 0.9999
    assert np.corrcoef(pixels[:, 1], rows // 9)[0, 1] < -0.9999, "north is up"

    canvas = page.find("canvas")
    x, y = np.rint(pixels[40] - canvas.size["width"] / 2).astype(int).tolist()
    ActionChains(page.browser).move_to_element_with_offset(canvas, x, y).click().perform()
    assert page.chosen == page.find("#tooltip").text == "item 40"

    pictures = {page.picture()}
    for control in ["#colour [value='0']", "#legend button", "#place [value=layout]", "#large"]:
        page.find(control).click()
        pictures.add(page.picture())
    assert len(pictures) == 5
    assert page.texts("#legend button") == ["<i>food</i>", "$tool_$", "=toy"]


def test_a_words_senses_are_drawn_as_python_draws_them(open_page, planted_senses, tmp_path):
    model = planted_senses
    page = open_page(report_of(model, tmp_path))
    assert page.chosen == "rock"
    assert page.texts("#senses h3") == ["rock:1weight 0.69", "rock:0weight 0.31"]
    expected = sense_ellipses(model, "rock")
    assert page.texts("#senses li bdi") == [each.word for each in expected[2:]]

    keys = "['cx', 'cy', 'rx', 'ry'].map((key) => e[key].baseVal.value)"
    drawn = np.array(
        page.script(f"return [...document.querySelectorAll('ellipse')].map((e) => {keys})")
    )
    centres = np.array([each.centre for each in expected])
    radii = 2 * np.sqrt([np.linalg.eigvalsh(each.covariance)[::-1] for each in expected])
    scale = np.ptp(centres[:, 0]) / np.ptp(drawn[:, 0])
    # A principal axis has no sign.
    from_middle = np.abs(drawn[:, :2] - drawn[:, :2].mean(axis=0))
    np.testing.assert_allclose(scale * from_middle, np.abs(centres), atol=0.04)
    np.testing.assert_allclose(scale * drawn[:, 2:], radii, atol=0.04)


def test_any_word_can_be_searched(open_page, planted_senses, awkward_names, tmp_path):
    page = open_page(report_of(planted_senses, tmp_path))
    for word in awkward_names:
        assert page.paste(word) == word
        assert page.texts("#senses h3") == [f"{word}:1one sense"]
        assert page.texts("#ellipses text")[0] == f"{word}:1"
    page.find("#ambiguous button").click()
    assert page.chosen == "rock"


def test_settings_scores_and_the_data_are_shown_as_text(open_page, planted_senses, tmp_path):
    rows = [[MARKUP, 58.04], ["RW", None]]
    tables = [{"title": MARKUP, "columns": ["set", MARKUP], "rows": rows, "note": MARKUP}]
    tables.append({"title": "Nothing", "columns": ["set"], "rows": [], "note": ""})
    page = open_page(report_of(planted_senses, tmp_path, tables=tables))
    assert page.texts("#scores td") == [MARKUP, "58.0", "RW", "-"]
    assert page.texts("#settings dd") == [MARKUP]
    assert page.texts("h1") == [f"Senses of {MARKUP}"]
    assert "sample" in page.find("header .warning").text
    assert "Loss" in page.texts("#training text")


def test_the_smallest_models_have_a_page(open_page, shop_run, tmp_path):
    params = mixtures.Mixture(np.zeros((1, 1)), np.ones((1, 1, 1)), np.zeros((1, 1, 1)))
    page = open_page(report_of(mixtures.Model(("a",), np.ones(1), params), tmp_path))
    assert page.texts("#ellipses text") == ["a:0"]
    model = facets.load(shop_run / "model.npz")
    for count in [1, 30]:
        alike = np.ones((count, 8), np.float32)
        small = dataclasses.replace(model, entities=model.entities[:count], vectors=alike)
        page = open_page(report_of(small, tmp_path))
        assert len(page.texts("#panels li")) == 3 * min(10, count - 1)


def test_a_run_writes_its_report(prose_run):
    html = (prose_run / "report.html").read_text(encoding="utf-8")
    assert json.loads((prose_run / "metrics.json").read_bytes())["data"]["description"] in html
    assert "камень" in html


def test_a_large_vocabulary_keeps_its_commonest_words_under_10_mb(tmp_path):
    count = 9000
    means = np.random.default_rng(0).standard_normal((count, 2, 300), np.float32)
    params = mixtures.Mixture(np.zeros((count, 2)), means, means / 10)
    model = mixtures.Model(tuple(f"<{n}>" for n in range(count)), np.arange(count) + 1, params)
    path = report_of(model, tmp_path)
    html = path.read_text(encoding="utf-8")
    assert 9e6 < path.stat().st_size < 10e6
    assert "commonest words" in html
    assert r'"\u003c8999\u003e"' in html and r'"\u003c0\u003e"' not in html


def test_many_entities_are_sampled_to_fit(shop_run, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_BYTES", 900)
    data = page_data.of_facets(facets.load(shop_run / "model.npz"), None)
    assert 10 < len(data["names"]) == 72 - data["omitted"] < 30
