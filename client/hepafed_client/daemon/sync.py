"""Brings the site and its coordinator up to date with each other. No patient's data is involved."""

from contextlib import closing

from hepafed_client.daemon.connection import Connection
from hepafed_client.daemon.folder import SiteFolder
from hepafed_shared.protocol.consortium.fleet import Notice, SiteReport


def connect(folder: SiteFolder) -> closing[Connection]:
    return closing(Connection(folder.invitation(), folder.node_key(), folder.copy()))


def sync(folder: SiteFolder, connection: Connection, oversize: int = 0) -> Notice:
    """Reports the steward's decisions, takes in proposals, and ends what has ended."""
    inbox, reported = folder.inbox, None
    with folder.ledger() as ledger:
        for _ in range(2):  # What the first notice brings about is reported at once.
            if (decisions := inbox.decisions(ledger)) == reported:
                break
            reported = decisions
            notice = connection.sync(SiteReport(decisions=decisions, oversize=oversize))
            inbox.receive(notice)
            with ledger.writing():
                # What a forgotten run reserved is all that is known of its cost, so it stays.
                standing, forgotten = ledger.standing(), inbox.forgotten(ledger)
                for run in notice.runs:
                    if (
                        run.ended
                        and run.fingerprint in standing
                        and run not in forgotten
                        and ledger.current
                    ):
                        if run.state == "cancelled":
                            ledger.end(run.fingerprint, "revoked", "the lead, who cancelled it")
                        else:
                            ledger.end(run.fingerprint, "finished")
                folder.snapshots.sweep(ledger.standing())
    return notice
