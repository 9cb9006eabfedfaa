"""Who gets in."""

import re

import httpx
import psutil
import pytest
from starlette.testclient import TestClient

from hepafed.console.site.console import site_console
from tests.support.consoles import Visitor
from tests.support.processes import until

LOOSER = {"min_cell": "1", "lifetime_delta": "1e-5", "min_colluders": "0"}


@pytest.fixture
def console(folders):
    return site_console(folders.sites["a"])


@pytest.fixture
def loosen(folders, console):
    """Posts a valid change of policy, and gives the status and whether the policy changed."""
    site = folders.sites["a"]

    def post(client, **more):
        fields = LOOSER | {"opened": site.settings().policy.model_dump_json()}
        address = f"{console.root}/policy/save"
        answer = client.post(address, data=fields, follow_redirects=False, **more)
        return answer.status_code, site.settings().policy.min_cell == 1

    return post


def test_without_the_link_nothing_is_shown_or_changed(console, loosen):
    client = TestClient(console.app, "http://127.0.0.1:8700")
    for address in (
        "/",
        "/?token=",
        "/?token=é",
        f"{console.root}/",
        f"{console.root}/audit/export",
    ):
        answer = client.get(address)
        assert answer.status_code == 403
        assert console.root not in answer.text
    assert loosen(client) == (403, False)
    assert loosen(client, headers={"cookie": "hepafed=guess"}) == (403, False)


def test_another_consoles_link_does_not_work(folders, console):
    other = site_console(folders.sites["a"])
    assert TestClient(console.app, "http://127.0.0.1").get(f"/{other.entrance}").status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://127.0.0.1:9999"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_a_request_from_another_page_is_refused(console, loosen, headers):
    client = Visitor(console).client
    assert loosen(client, headers=headers) == (403, False)
    assert loosen(client, headers={"origin": "http://127.0.0.1:8700"}) == (303, True)


def test_another_name_for_this_machine_is_refused_even_with_the_link(console):
    answer = TestClient(console.app, "http://rebound.example").get(f"/{console.entrance}")
    assert answer.status_code == 400
    assert "set-cookie" not in answer.headers


def test_pages_cannot_be_framed_and_the_cookie_goes_to_no_other_path(console):
    visitor = Visitor(console)
    assert "frame-ancestors 'none'" in visitor.open().response.headers["content-security-policy"]
    (cookie,) = visitor.client.cookies.jar
    assert cookie.path == console.root
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert visitor.open("/policy/save").response.status_code == 405


@pytest.mark.slow
@pytest.mark.parametrize("side", ["site", "coordinator"])
def test_the_command_prints_one_link_and_listens_on_loopback_alone(folders, side):
    folder = folders.sites["a"].path if side == "site" else folders.lead
    process = folders.command("console", side, "console", folder)
    (link,) = until(lambda: re.findall(r"http://\S+", folders.log("console")), "the link")
    assert "<h1>Studies" in httpx.get(link, follow_redirects=True, timeout=100).text
    assert httpx.get(link.partition("?")[0]).status_code == 403
    sockets = psutil.Process(process.pid).net_connections()
    assert [own.laddr.ip for own in sockets if own.status == "LISTEN"] == ["127.0.0.1"]
    process.terminate()
    assert process.wait(60) == 0
