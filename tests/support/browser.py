"""Real browsers, driven by Selenium, and what they can tell of a page's layout."""

import base64
import re
import shutil
import subprocess
import unicodedata
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.wait import WebDriverWait

BROWSERS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
SMALLEST_TEXT = 9
"""In pixels."""

_FAULTS = """
const [smallest, tablesFit] = arguments, faults = [], page = document.documentElement;
if (page.scrollWidth > page.clientWidth) faults.push("the page scrolls sideways");
for (const figure of document.querySelectorAll("figure")) {
  const name = figure.querySelector("figcaption").textContent;
  const table = figure.querySelector("table");
  if (tablesFit && table?.offsetWidth > figure.offsetWidth + 1) faults.push(`${name}: too wide`);
  const svg = [...figure.querySelectorAll("svg")].find(own => own.checkVisibility());
  if (!svg) continue;
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].map(text => {
    const turn = text.getScreenCTM(), slanted = Math.abs(turn.a * turn.b) > 0.01;
    const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(turn.a, turn.b);
    if (size < smallest) faults.push(`${name}: has text of ${size.toFixed(1)} px`);
    return [text.textContent, text.getBoundingClientRect(), slanted, size];
  });
  texts.forEach(([text, a, slanted, size], index) => {
    const beyond = [frame.left - a.left, a.right - frame.right];
    if (Math.max(...beyond, frame.top - a.top, a.bottom - frame.bottom) > size / 3)
      faults.push(`${name}: "${text}" is clipped`);
    if (slanted) return;  // Its box is mostly empty.
    for (const [other, b] of texts.slice(0, index)) {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (Math.min(across, down) > size / 2) faults.push(`${name}: "${text}" overlaps "${other}"`);
    }
  });
}
return [...new Set(faults)];"""


class Browser:
    """Elements are found by CSS selector. `driver` is Selenium's own."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, address, size=LAPTOP):
        self.resize(size)
        self.driver.get(address)

    def resize(self, size):
        window = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=window, viewport=size)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector="body"):
        return " ".join(self.find(selector).text.split())

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def until(self, condition):
        return WebDriverWait(self.driver, 120, 0.05).until(lambda _: condition())

    def press(self, selector):
        """Clicks it, and waits for the page that this leads to."""
        self.leave(lambda: self.run("document.querySelector(arguments[0]).click()", selector))

    def leave(self, action):
        self.run("window.left = true")
        action()
        self.until(lambda: self.run("return !window.left && document.readyState == 'complete'"))

    def in_view(self, selector):
        box = self.run("return arguments[0].getBoundingClientRect()", self.find(selector))
        return box["height"] > 0 and -1 <= box["top"] < self.run("return innerHeight")

    def fetched(self):
        """The addresses of all that the page loaded besides itself."""
        return self.run("return performance.getEntriesByType('resource').map(own => own.name)")

    def layout_faults(self):
        """Whatever is too wide, too small, clipped or overlapping, on a laptop and on a phone."""
        faults = []
        for name, size in (("phone", PHONE), ("laptop", LAPTOP)):
            self.resize(size)
            faults += [f"{name}: {f}" for f in self.run(_FAULTS, SMALLEST_TEXT, size == LAPTOP)]
        return faults

    def pdf(self):
        options = PrintOptions()
        options.page_width, options.page_height, options.background = 21.0, 29.7, True
        return base64.b64decode(self.driver.print_page(options))

    def printed(self):
        """Each page of A4: its words, and how far down it they reach, from 0 to 1."""
        if not shutil.which("pdftotext"):
            pytest.skip("pdftotext is not on PATH")
        command = ["pdftotext", "-bbox", "-", "-"]
        boxes = subprocess.run(command, input=self.pdf(), capture_output=True, check=True).stdout
        pages = []
        for page in unicodedata.normalize("NFKC", boxes.decode()).split("<page ")[1:]:
            words = [(float(y) / 842, w) for y, w in re.findall(r'yMax="(.*?)">(.*?)<', page)]
            words = [(y, word) for y, word in words if y < 0.955]  # Not the page's number.
            pages.append((" ".join(w for _, w in words), max((y for y, _ in words), default=0)))
        return pages


@contextmanager
def started(name):
    program, driver = map(shutil.which, BROWSERS[name])
    if not (program and driver):
        pytest.skip(f"{' or '.join(BROWSERS[name])} is not on PATH")
    family = "Chrome" if name == "chromium" else "Firefox"
    options = getattr(webdriver, f"{family}Options")()
    options.binary_location, options.enable_bidi = program, True
    for flag in ["--headless", *(["--no-sandbox"] if name == "chromium" else [])]:
        options.add_argument(flag)
    # Given its driver, Selenium looks for none on the network.
    service = getattr(webdriver, f"{family}Service")(driver)
    with getattr(webdriver, family)(options, service) as running:
        yield Browser(running)
