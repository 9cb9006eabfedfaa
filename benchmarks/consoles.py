"""How long each page of the consoles takes with 300 sites and 100,000 audit entries.

python -m benchmarks.consoles [--sites N] [--entries N]

Each entry is a release that names all the sites. No daemon runs. A page is opened twice, and the
second opening is timed, so imports do not count. The log's verification runs behind its page.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from secrets import token_hex

from cryptography.hazmat.primitives.asymmetric import ec

from hepafed.console.lead.console import lead_console
from hepafed.console.site.console import site_console
from hepafed_client.daemon.auditing import verified
from hepafed_client.site.ledger import Answer
from hepafed_shared.protocol.consortium.documents import Identity, node_key_text, read_proposal
from hepafed_shared.protocol.consortium.fleet import Decision
from tests.support.consoles import Visitor, deliver
from tests.support.live import Live, small_exports, small_study_file


def crowd(live: Live, sites: int, entries: int) -> tuple[str, str]:
    """Gives the fingerprints of the study that site a has answered, and of one that waits."""
    keys = (ec.generate_private_key(ec.SECP384R1()).public_key() for _ in range(sites - 1))
    live.coordinator.enroll(
        [
            Identity(name=f"hospital-{at:03}", node_key=node_key_text(key), mask_key=token_hex(32))
            for at, key in enumerate(keys)
        ]
    )
    study, site = small_study_file(live.root / "study.toml"), live.sites["a"]
    old, new = (read_proposal(live.propose(study, approvers=own)) for own in (["a"], []))
    with site.ledger() as ledger, ledger.writing():
        for number in range(entries):
            answer = Answer(old.fingerprint, number, old.roles.everyone, "", [("training", None)])
            ledger.charge(answer)
            ledger.release([(answer, b"")])
    for name in old.roles.everyone:
        live.coordinator.run(old.fingerprint).note(name, Decision(state="approved"))
    deliver(live.coordinator, site)
    return old.fingerprint, new.fingerprint


def measure(live: Live, old: str, new: str) -> None:
    def timed(name: str, work: Callable[[], object]) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        print(f"{name:44} {time.perf_counter() - wall:6.2f} s, {time.process_time() - cpu:.2f} CPU")

    site = live.sites["a"]
    lead, steward = Visitor(lead_console(live.coordinator)), Visitor(site_console(site))
    lead.open("/drafts").send("create", preset="avb")
    with site.ledger() as ledger:
        timed("steward: verifying the log", lambda: verified(ledger))
    while "Verified" not in steward.open("/audit").text:
        pass
    waiting, audit = f"/proposals/{new}", ["/audit", "/audit?event=approved", "/audit?text=nowhere"]
    for side, visitor, pages in (
        ("lead", lead, ["/", "/sites", f"/studies/{old}", "/drafts/avb", "/drafts/avb/proposal"]),
        ("steward", steward, ["/", waiting, f"{waiting}/data", f"/proposals/{old}", *audit]),
    ):
        for page in pages:
            assert visitor.open(page).response.status_code == 200
            name = page.replace(old, "APPROVED").replace(new, "WAITING")
            timed(f"{side}: {name}", lambda visitor=visitor, page=page: visitor.open(page))
    tab = steward.open(waiting)
    timed("steward: approving, which verifies the log", lambda: tab.send("approve"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=300)
    parser.add_argument("--entries", type=int, default=100_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folders = Live(name, small_exports(Path(name, "data"), (60,)))
        measure(folders, *crowd(folders, given.sites, given.entries))
