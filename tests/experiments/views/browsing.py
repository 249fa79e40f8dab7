"""A report in Chromium, driven as a reader would."""

import contextlib
import os
import shutil

import pytest

DESKTOP, PHONE = (1300, 900), (390, 760)

_FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-dev-shm-usage"),
    *("disable-background-networking", "disable-component-update", "disable-sync"),
)
_PASTE = """
const box = document.getElementById("query");
box.value = arguments[0];
box.dispatchEvent(new Event("input"));
box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
return document.getElementById("chosen").textContent;
"""


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*_FLAGS, *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


class Page:
    def __init__(self, browser, path, size=DESKTOP, address=""):
        self.browser, self.script = browser, browser.execute_script
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1}
        browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride", screen | {"mobile": size == PHONE}
        )
        browser.get("about:blank")  # Or else a new address in the same file would not load it.
        browser.get(path.as_uri() + address)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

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

    def point(self, selector, x, y, click=False):
        """Moves the mouse to a place within an element."""
        self.each(selector, "e.scrollIntoView()")
        self.browser.execute_async_script("requestAnimationFrame(arguments[0])")
        (box,) = self.each(selector, "e.getBoundingClientRect()")
        place = {"x": box["x"] + x, "y": box["y"] + y}
        events = [{"type": "mouseMoved"}]
        for kind in ["mousePressed", "mouseReleased"] * click:
            events.append({"type": kind, "button": "left", "clickCount": 1})
        for event in events:
            self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", place | event)

    def wait_for(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 20, 0.05).until(lambda _: condition())

    def is_in_view(self, selector):
        box = self.each(selector, "e.getBoundingClientRect()")[0]
        return -1 <= box["top"] < self.script("return innerHeight") - 20

    @property
    def chosen(self):
        return self.texts("#chosen")[0]

    @property
    def message(self):
        return self.texts("#message")[0]

    @property
    def picture(self):
        return self.script("return document.querySelector('canvas').toDataURL()")
