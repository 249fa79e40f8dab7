import dataclasses

import numpy as np
import pytest

import facets
import mixtures
from embedcore.io.entities import Entities
from facets.counts import count_words
from tests.experiments.views.browsing import MARKUP, PROGRAMS, Page, opened, report_of

NAMES = (
    *("Søren Kierkegaard", "Wave–particle duality", "Albert Einstein", "Oxygen", "Café"),
    *("Sacraments", "The Merchant of Venice", "C", "C++", "Москва"),
)


@pytest.fixture(scope="session")
def planted_senses(awkward_names):
    """The word rock has a music sense and a stone sense. The other words' components coincide."""
    random = np.random.default_rng(0)
    words = ("rock", *(f"{topic}{n}" for topic in ["music", "stone"] for n in range(10)))
    words += awkward_names
    topics = np.array([[0, 1], *[[0, 0]] * 10, *[[1, 1]] * 10, *[[2, 2]] * len(awkward_names)])
    # Each word is further from its topic than the one before, so that no two neighbours tie.
    distances = np.append(0, 0.4 + 0.15 * (np.arange(len(words) - 1) % 10))
    offsets = random.normal(size=(len(words), 3)) * [3, 1, 1]
    offsets *= (distances / np.linalg.norm(offsets, axis=1))[:, None]
    means = 2 * np.eye(6)[topics] + 0.01 * random.normal(size=(len(words), 2, 6))
    means[..., 3:] += offsets[:, None]
    logits = np.tile([0.0, 0.8], (len(words), 1))
    log_variances = random.uniform(-4, -1.5, (len(words), 1, 6)).repeat(2, axis=1)
    params = mixtures.Mixture(*(each.astype(np.float32) for each in (logits, means, log_variances)))
    return mixtures.Model(words, np.arange(len(words), 0, -1) * 50, params)


@pytest.fixture(scope="session", params=PROGRAMS)
def browser(request):
    with opened(request.param) as driver:
        yield driver


@pytest.fixture
def open_page(browser):
    """Opens a report. It checks that it fetched nothing, and ran none of the user's HTML."""
    browser.errors.clear()
    yield lambda *arguments, **more: Page(browser, *arguments, **more)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.find_elements("css selector", "b, u, i, img") == []
    assert browser.title != "run" and browser.errors == []


@pytest.fixture(scope="session")
def shop(shop_run):
    return facets.load(shop_run / "model.npz")


@pytest.fixture(scope="session")
def named_report(shop, tmp_path_factory):
    """Entities with names to search for, on a grid, in 46 classes that overlap."""
    names = (*NAMES, *(f"item {row}" for row in range(len(NAMES), len(shop.entities))))
    rows = np.arange(len(names))
    labels = [(f"class {row % 45}", *["wide"] * (row % 2)) for row in rows]
    texts = [f"{MARKUP} number {row}" for row in rows]
    texts[20:24] = [
        "A reef, and no barrier.",
        "The Great Barrier Reef.",
        "Barriers. " + "A long text. " * 99 + "It ends on a reef, with a quokka.",
        "A barrier, and nothing to reefer.",
    ]
    entities = Entities(names, texts, labels={"class": labels}, coordinates=np.c_[divmod(rows, 9)])
    counts, words = count_words(texts)
    entities = dataclasses.replace(entities, counts=counts, words=words)
    model = dataclasses.replace(shop, entities=names)
    return report_of(model, tmp_path_factory.mktemp("named"), entities)


@pytest.fixture(scope="session")
def planted_report(planted_senses, tmp_path_factory):
    return report_of(planted_senses, tmp_path_factory.mktemp("planted"))
