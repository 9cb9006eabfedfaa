"""The bedside form, served in this process and filled in through a browser."""

import threading
from contextlib import contextmanager

import uvicorn
from selenium.webdriver.support.select import Select

from hepafed.scoring.assessor import Assessor
from hepafed.scoring.service import service
from hepafed.web import serving
from tests.support.browser import LAPTOP

_FILL = """for (const [name, value] of Object.entries(arguments[0])) {
  const field = document.getElementsByName(`values:${name}`)[0];
  field.value = value;
  field.dispatchEvent(new Event("input", {bubbles: true}));
}"""


@contextmanager
def serving_form(predictor):
    """Yields its address. The socket listens at once, so no request has to wait for the start."""
    config = uvicorn.Config(
        service(Assessor(predictor)), log_level="error", lifespan="off", ws="none"
    )
    server = uvicorn.Server(config)
    with serving.listen("127.0.0.1", 0) as listener:
        address, thread = (
            serving.address(listener),
            threading.Thread(target=server.run, args=([listener],)),
        )
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


class Form:
    def __init__(self, browser, address, size=LAPTOP):
        self.browser = browser
        browser.open(address, size)

    def field(self, name, section="values"):
        return self.browser.find(f"[name='{section}:{name}']")

    def unit(self, name):
        return Select(self.field(name, "units"))

    def press(self, selector):
        self.browser.find(selector).click()

    def submit(self, values=(), button=".actions button"):
        self.browser.run(_FILL, {name: str(value) for name, value in dict(values).items()})
        self._replaced_by(button)

    def new_patient(self):
        self._replaced_by("a.new")

    def risks(self):
        tiles = self.browser.all("[data-risk]")
        return {t.get_attribute("data-outcome"): float(t.get_attribute("data-risk")) for t in tiles}

    def marked(self):
        entries = self.browser.all(".faulty")
        return {entry.get_attribute("id").removeprefix("entry-") for entry in entries}

    def _replaced_by(self, selector):
        self.browser.run("window.before = document.querySelector('main')")
        self.press(selector)
        changed = "return document.querySelector('main') !== window.before"
        self.browser.until(lambda: self.browser.run(changed))
