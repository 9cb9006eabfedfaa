"""The consoles, served from this process: to a browser, or to a client that fills in forms."""

import html
import re
import threading
from contextlib import contextmanager
from html.parser import HTMLParser

import uvicorn
from starlette.testclient import TestClient

from hepafed.web import serving
from hepafed_server.coordinator.nodes import Node
from hepafed_server.coordinator.notices import notice_for
from hepafed_shared.protocol.consortium.fleet import SiteReport
from tests.support.studies import small_frame

LONG_NAME = "中国人民解放军空军军医大学第一附属医院（西京医院）消化病医院肝病与消化介入科" * 2
HOSTILE = "<img src=x onerror=document.title='run'>\"'&{{7*7}}"


def awkward_export(path):
    """It fits the small study once a column, a unit's column and two levels are mapped."""
    rows = small_frame((60,), seed=3).drop(columns="site")
    rows["sex"] = rows["sex"].map({"F": "女", "M": "男"})
    rows["bilirubin"] = (rows["bilirubin"] / 17.104).round(3)
    rows.rename(columns={"bilirubin": "总胆红素"}).to_csv(path, index=False)
    return path


def deliver(coordinator, site):
    """What a connection would carry, both ways, with no process running."""
    own = site.identity()
    for _ in range(2):
        with site.ledger() as ledger:
            report = SiteReport(decisions=site.inbox.decisions(ledger))
        site.inbox.receive(notice_for(coordinator, Node(0, own.name, b"", own.mask_key), report))


@contextmanager
def served(console):
    """Yields the link."""
    server = uvicorn.Server(
        uvicorn.Config(console.app, log_level="error", lifespan="off", ws="none")
    )
    with serving.listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield serving.address(listener) + console.entrance
        finally:
            server.should_exit = True
            thread.join()


class _Forms(HTMLParser):
    """What each form would send as it stands, by the address of each of its buttons."""

    def __init__(self, text):
        super().__init__()
        self.found, self._fields, self._area = {}, [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        own = dict(attributes)
        if tag == "form":
            self._fields, self._action = [], own["action"]
        elif tag == "button":
            self.found.setdefault(own.get("formaction", self._action), self._fields)
        elif tag == "input" and "name" in own:
            if own.get("type") not in ("checkbox", "radio", "file") or "checked" in own:
                self._fields.append([own["name"], own.get("value", "on" if "type" in own else "")])
        elif tag in ("select", "textarea"):
            self._fields.append([own["name"], None if tag == "select" else ""])
            self._area = tag == "textarea"
        elif tag == "option" and (self._fields[-1][1] is None or "selected" in own):
            self._fields[-1][1] = own.get("value")

    def handle_data(self, data):
        if self._area:
            self._fields[-1][1], self._area = data.removeprefix("\n"), False

    def handle_endtag(self, tag):
        self._area = False


class Tab:
    """One page as it was shown, whose forms can be sent at any later time."""

    def __init__(self, client, response):
        self.client, self.response, self.html = client, response, response.text
        main = self.html.partition("<main")[2].partition(">")[2]
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", " ", main)).split())

    def send(self, verb, files=None, **changes):
        forms = _Forms(self.html).found
        (address,) = (own for own in forms if own.endswith(f"/{verb}"))
        fields = {}
        for name, value in forms[address]:
            fields.setdefault(name, []).append(value)
        return Tab(self.client, self.client.post(address, data=fields | changes, files=files))


class Visitor:
    def __init__(self, console):
        self.root, self.client = console.root, TestClient(console.app, "http://127.0.0.1:8700")
        self.client.get("/" + console.entrance, follow_redirects=False)

    def open(self, address="/", **query):
        return Tab(self.client, self.client.get(self.root + address, params=query or None))
