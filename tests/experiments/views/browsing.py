"""Writes a report, and drives it in Chromium or Firefox as a reader would."""

import contextlib
import html
import json
import os
import re
import shutil

import numpy as np
import pytest

from experiments.views.report import write_report

DESKTOP, PHONE = (1280, 800), (390, 760)
MARKUP = "<img src=x onerror=\"document.title='run'\">"
ENTER, DOWN, UP, LEFT = "\ue007", "\ue015", "\ue013", "\ue012"
SIZES = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])

_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-dev-shm-usage"),
    *("disable-background-networking", "disable-component-update", "disable-sync"),
)
_PREFERENCES = {
    "fission.autostart": False,  # One process for all pages, which starts sooner.
    "network.proxy.type": 1,  # Whatever Firefox fetches for itself goes to a closed port.
    **{f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")},
    **{f"network.proxy.{kind}_port": 9 for kind in ("http", "ssl")},
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
}
# Firefox hides a page's constants from its driver, but not from a script of the page.
_VALUE = """
const script = document.createElement("script");
script.text = `document.currentScript.dataset.value = JSON.stringify(${arguments[0]})`;
return document.head.appendChild(script).dataset.value;
"""
_PASTE = """
const box = document.getElementById("query");
box.value = arguments[0];
box.dispatchEvent(new Event("input"));
box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
return document.getElementById("chosen").textContent;
"""


# Each browser's names on PATH, and its driver's.
PROGRAMS = {
    "chromium": (("chromium", "chromium-browser"), "chromedriver"),
    "firefox": (("firefox", "firefox-esr"), "geckodriver"),
}


@contextlib.contextmanager
def opened(name):
    """The browser. Its `errors` are those that scripts have thrown."""
    names, driver = PROGRAMS[name]
    program = next(filter(None, map(shutil.which, names)), None)
    if not (program and shutil.which(driver)):
        pytest.skip(f"needs {name} and {driver}")
    webdriver = pytest.importorskip("selenium.webdriver")
    if name == "chromium":
        driver_class, service = webdriver.Chrome, webdriver.ChromeService
        options = webdriver.ChromeOptions()
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in _FLAGS:
            options.add_argument(f"--{flag}")
        if is_root:
            options.add_argument("--no-sandbox")
    else:
        driver_class, service = webdriver.Firefox, webdriver.FirefoxService
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        for key, value in _PREFERENCES.items():
            options.set_preference(key, value)
    options.binary_location, options.enable_bidi = program, True
    with driver_class(options, service(shutil.which(driver))) as browser:
        browser.errors = []
        browser.size = None
        browser.path = None
        browser.script.add_javascript_error_handler(lambda error: browser.errors.append(error.text))
        yield browser


class Page:
    def __init__(self, browser, path, size=DESKTOP, address=""):
        self.browser, self.script = browser, browser.execute_script
        if browser.size != size:
            viewport = {"width": size[0], "height": size[1]}
            browser.browsing_context.set_viewport(browser.current_window_handle, viewport)
            browser.size = size
        if browser.path == path:
            browser.get("about:blank")  # Or else a new address in the same file would not load it.
        browser.path = path
        browser.get(path.as_uri() + address)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def value(self, expression):
        return json.loads(self.script(_VALUE, expression))

    def each(self, selector, expression):
        """The value of a JavaScript expression in `e`, for each element."""
        found = "[...document.querySelectorAll(arguments[0])]"
        return self.script(f"return {found}.map((e) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def keys(self, *keys):
        """Presses keys wherever the focus is."""
        self.browser.switch_to.active_element.send_keys(*keys)

    def search(self, text):
        """Pastes `text` and presses Enter. Returns the name that the lists then have."""
        return self.script(_PASTE, text)

    def type(self, text, *keys):
        """Clicks the search box and types over what it has."""
        self.find("#query").click()
        self.each("#query", "e.select()")
        self.keys(text, *keys)

    def box(self, selector):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")[0]

    def _actions(self, kind="mouse"):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder
        from selenium.webdriver.common.actions.pointer_input import PointerInput

        return ActionBuilder(self.browser, mouse=PointerInput(kind, kind), duration=0)

    def point(self, selector, x, y, click=False, drag=None, kind="mouse"):
        """Moves to a place within an element, and returns the pixel that it reached there.

        `drag` is how far to go, pressed. `kind` may be "touch".
        """
        self.each(selector, "e.scrollIntoView({block: 'nearest'})")
        self.browser.execute_async_script("requestAnimationFrame(arguments[0])")
        box, actions = self.box(selector), self._actions(kind)
        across, down = round(box["x"] + x), round(box["y"] + y)
        pointer = actions.pointer_action.move_to_location(across, down)
        if drag:
            pointer.pointer_down().move_by(*drag).pointer_up()
        if click:
            pointer.pointer_down().pointer_up()
        actions.perform()
        return across - box["x"], down - box["y"]

    def click(self):
        """Clicks without moving the mouse."""
        actions = self._actions()
        actions.pointer_action.click()
        actions.perform()

    def wheel(self, distance):
        """Scrolls by the wheel, which must have room to go so far."""
        goal, actions = self.script("return scrollY") + distance, self._actions()
        actions.wheel_action.scroll(x=5, y=5, delta_y=round(distance))
        actions.perform()
        self.wait_for(lambda: abs(self.script("return scrollY") - goal) < 2)

    def put_at_bottom(self, selector):
        self.each(selector, "e.scrollIntoView({block: 'end'})")

    def wait_for(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 20, 0.05).until(lambda _: condition())

    def is_in_view(self, selector):
        return -1 <= self.box(selector)["top"] < self.script("return innerHeight") - 20

    def is_wholly_in_view(self, selector):
        box = self.box(selector)
        return -1 <= box["top"] < box["bottom"] <= self.script("return innerHeight") + 1

    @property
    def address(self):
        return self.script("return location.hash")

    @property
    def chosen(self):
        return self.texts("#chosen")[0]

    @property
    def message(self):
        return self.texts("#message")[0]

    @property
    def picture(self):
        return self.script("return document.querySelector('#panels canvas').toDataURL()")


def report_of(model, folder, entities=None, **more_metrics):
    source = {"name": MARKUP, "description": MARKUP, "fingerprint": "0", "is_stand_in": True}
    step = {"done": 1, "total": 1, "loss": 0.5, "work": 10, "seconds": 0.0}
    metrics = {"data": source, "inputs": {}, "history": [step], "tables": [], **more_metrics}
    return write_report(folder, model, {"data": {"name": MARKUP}}, metrics, entities)


def html_of(folder, model, config=None, entities=None, **more_metrics):
    source = {"name": "mine", "description": "mine", "fingerprint": "0", "is_stand_in": False}
    metrics = {"data": source, "inputs": {}, "history": [], "tables": [], **more_metrics}
    return write_report(folder, model, config or {}, metrics, entities).read_text(encoding="utf-8")


def prose_of(page):
    """Returns the text of a report's HTML, before any script has run."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.split("<script")[0])).split())


def data_of(page):
    """Returns the scripts' DATA from a report's HTML."""
    return json.loads(page.partition('id="data">')[2].partition("</script>")[0])


def assert_ranks_as(page, selector, exact):
    """Rounding may swap near ties."""
    shown, scores = page.texts(f"{selector} li bdi"), page.texts(f"{selector} .score")
    nearest = list(exact.values())[: len(shown)]
    assert len(shown) >= 8
    np.testing.assert_allclose([exact[name] for name in shown], nearest, atol=0.01)
    np.testing.assert_allclose(list(map(float, scores)), nearest, atol=0.01)
