"""Both consoles in a real browser, over real daemons."""

from contextlib import ExitStack

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from hepafed.console.lead.console import lead_console
from hepafed.console.site.console import site_console
from tests.support.consoles import HOSTILE, LONG_NAME, served
from tests.support.live import rounds
from tests.support.processes import until

pytestmark = pytest.mark.slow

_UNNAMED = """
const controls = [...document.querySelectorAll("input:not([type=hidden]), select, textarea")];
return controls.filter(own => !own.labels.length && !own.ariaLabel).map(own => own.name);"""


def look(browser):
    """What must hold on every screen."""
    assert browser.layout_faults() == []
    assert browser.run(_UNNAMED) == []
    origin = browser.run("return location.origin")
    assert all(address.startswith(origin) for address in browser.fetched())


def sees(browser, text):
    """Without a reload."""
    browser.until(lambda: text in browser.text())
    look(browser)


def keys(browser, *typed):
    ActionChains(browser.driver).send_keys(*typed).perform()


def tab_to(browser, selector):
    for _ in range(60):
        if browser.run("return document.activeElement.matches(arguments[0])", selector):
            return
        keys(browser, Keys.TAB)
    pytest.fail(f"Tab never reaches {selector}")


def test_a_steward_approves_by_keyboard_alone(folders, offer, browser):
    offer(name=HOSTILE + LONG_NAME)
    with served(site_console(site := folders.sites["a"])) as link:
        browser.open(link)
        tab_to(browser, "a.main")
        offer(name="A second")
        browser.until(lambda: "A second" in browser.text())  # The focus outlasts an update.
        browser.leave(lambda: keys(browser, Keys.ENTER))
        assert browser.text("h1") == HOSTILE + LONG_NAME
        tab_to(browser, "[name=confirmed]")
        browser.leave(lambda: keys(browser, " ", Keys.TAB, "Li Na", Keys.ENTER))
        browser.driver.refresh()
        sees(browser, "The study has not begun")
        assert "token" not in browser.driver.current_url
        assert browser.driver.title != "run"
    sees(browser, "This page is not being updated")
    with site.ledger() as ledger:
        (entry,) = ledger.audit.entries("approved")
    assert entry.fields["by"].startswith("Li Na")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_three_sites_and_a_lead_go_from_enrolment_to_a_report(folders, study, browser):
    for name in folders.sites:
        folders.coordinator.remove(name)
    folders.start_coordinator()
    for name in folders.sites:
        folders.start_site(name)

    def go(side, *links):
        browser.open(link[side])
        for selector in links:
            browser.press(selector)

    def open_proposal(name):
        go(name)
        browser.until(lambda: browser.all("a.main"))
        browser.press("a.main")

    def propose():
        go("lead", "[href$='/drafts/study']", "[href$='/proposal']")
        look(browser)
        browser.press("#propose")
        return browser.driver.current_url.partition("?")[0]

    with ExitStack() as stack:
        consoles = {name: site_console(site) for name, site in folders.sites.items()}
        consoles["lead"] = lead_console(folders.coordinator)
        link = {side: stack.enter_context(served(own)) for side, own in consoles.items()}

        go("a")
        sees(browser, "This site is not enrolled")
        browser.press("[href$='/keys']")
        fingerprint = browser.text("#identity")
        go("lead")
        sees(browser, "No site is enrolled yet")
        browser.press("[href$='/sites']")
        identities = "\n".join(str(site.identity_file) for site in folders.sites.values())
        browser.find("[type=file]").send_keys(identities)
        browser.press("#read")
        sees(browser, fingerprint)
        browser.find("[name=confirmed]").click()
        browser.press("#enrol")
        sees(browser, "3 of 3 sites connected")

        go("lead", "#new")
        file = rounds(study, 40, {"start": "scratch"}, validation={"tuning_share": 0.0})
        browser.find("[type=file]").send_keys(str(file))
        look(browser)
        browser.press("#upload")
        page = propose()

        open_proposal("b")
        browser.find("[name=reason]").send_keys("Our ethics committee wants the population named.")
        browser.press("#decline")
        browser.open(page)
        sees(browser, "wants the population named")
        browser.press("#cancel")
        go("lead", "[href$='/drafts/study']")
        browser.find("#key-population").send_keys("Adults with cirrhosis.")
        browser.find("[id='key-privacy.epsilon']").send_keys("none")
        browser.press("#next")
        sees(browser, "The study has errors")
        browser.find("[id='key-privacy.epsilon']").clear()
        browser.press("#next")
        look(browser)
        page = propose()

        open_proposal(LONG_NAME)
        sees(browser, "Needs mending")
        browser.press(".banner a.main")
        look(browser)
        Select(browser.find("[name=source-2]")).select_by_visible_text("总胆红素")
        Select(browser.find("[name=unit-2]")).select_by_visible_text("mg/dL")
        for choice, level in zip(browser.all("[name=level-3]"), "FM", strict=True):
            Select(choice).select_by_visible_text(level)
        browser.press("#choices [name=save]")
        sees(browser, "The data fits the study")
        for name in folders.sites:
            open_proposal(name)
            assert "Adults with cirrhosis." in browser.text()
            browser.find("[name=confirmed]").click()
            browser.press("#approve")

        browser.open(page)
        sees(browser, "3 of 3 sites approved")
        browser.press("#start")
        run = folders.coordinator.run(page[-64:])
        until(lambda: any(len(own) > 8 for own in run.trail().losses.values()), "a curve", 600)
        folders.kill("b")
        sees(browser, "Waiting for b: not connected")
        assert browser.all("figure svg")
        go("b")
        sees(browser, "is not running")
        folders.start_site("b")
        browser.open(page)
        until(lambda: run.state().ended, "the end", 600)
        sees(browser, "Read the report")
        browser.press("#report")
        assert "Adults with cirrhosis." in browser.text()
        for side, last in (("lead", "started"), ("b", "released")):
            go(side, "[href$='/audit']")
            sees(browser, last)
