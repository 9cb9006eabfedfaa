import json

import pytest

from hepafed.console.lead.console import lead_console
from hepafed_shared.protocol.consortium.documents import read_proposal
from tests.support.consoles import Visitor
from tests.support.processes import until

pytestmark = pytest.mark.slow


def test_the_lead_finishes_without_a_lost_site_from_the_console(live, study):
    proposal, lead = live.propose(study()), Visitor(lead_console(live.coordinator))
    page = f"/studies/{read_proposal(proposal).fingerprint}"
    live.kill("d")
    (first := lead.open(page)).send("start")
    until(lambda: "/without?site=d" in lead.open(page).html, "the loss", every=0.5)
    assert "It goes on without d" in lead.open(f"{page}/without", site="d").send("without").text
    first.send("start")  # An old tab does not take that back.
    until(lambda: live.state_of(proposal).ended, "the end", 600)
    assert '"d"' in json.dumps(json.loads(lead.open(f"{page}/results/results.json").html)["lost"])
    assert "Whose patients are missing" in lead.open(f"{page}/results/report.html").html
