"""The policy, the budget and the audit log."""

from collections.abc import Hashable, Iterator
from dataclasses import fields
from typing import get_args

from starlette.responses import Response

from hepafed.console.app import Done, Page, Visit, download
from hepafed.console.background import Background
from hepafed.console.charts import budget_chart
from hepafed_client.daemon import auditing, books, changes
from hepafed_client.daemon.budget import Budget, budget
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.site.audit import Event, Filter
from hepafed_client.site.policy import Policy
from hepafed_shared import files
from hepafed_shared.errors import HepafedError

_A_PAGE = 50


def state(folder: SiteFolder) -> Hashable:
    """Changes whenever the ledger or the policy does."""
    return files.stamp(folder.ledger_file), files.stamp(folder.settings_file)


def verdict(folder: SiteFolder) -> tuple[bool, str]:
    with folder.ledger() as ledger:
        try:
            return True, auditing.verified(ledger)
        except HepafedError as error:
            return False, str(error)


def spending(folder: SiteFolder) -> Budget:
    with folder.ledger() as ledger:
        return budget(ledger, folder.settings().policy)


def show_policy(folder: SiteFolder, visit: Visit) -> Page:
    return Page("site/policy.html", {"policy": folder.settings().policy})


def save_policy(folder: SiteFolder, visit: Visit) -> Done:
    if visit["opened"] != folder.settings().policy.model_dump_json():
        raise HepafedError(
            "Not saved: the policy has changed since you opened it. Saving again replaces it with "
            "what you see here."
        )
    typed = {key: visit[key] for key in Policy.model_fields}
    if changes.change_policy(folder, typed, by=visit.by):
        return Done(
            "Saved. The lead must know of this change: send them the new identity file.", "/keys"
        )
    return Done("Saved. The policy holds from the next query, for approved studies too.")


def show_budget(worked_out: Background[Budget], visit: Visit) -> Page:
    found = worked_out.result()
    chart = found and found.history and budget_chart(found.history, found.policy.lifetime_epsilon)
    return Page("site/budget.html", {"budget": found, "chart": chart})


def show_audit(folder: SiteFolder, checked: Background[tuple[bool, str]], visit: Visit) -> Page:
    wanted, before = _filter(visit), visit.number("before")
    with folder.ledger() as ledger:
        entries = ledger.audit.matching(wanted, _A_PAGE + 1, before=before, newest=True)
        studies = {own: run.study for own, run in folder.inbox.runs().items()}
        studies |= {own.fingerprint: own.study for own in books.accounts(ledger)}
        last = ledger.audit.last()
    values = {
        "verdict": checked.result(),
        "rows": [auditing.audit_row(entry) for entry in entries[:_A_PAGE]],
        "older": len(entries) > _A_PAGE,
        "before": before,
        "wanted": vars(wanted),
        "events": get_args(Event),
        "studies": studies,
        "total": last.number if last else 0,
    }
    return Page("site/audit.html", values)


def export(folder: SiteFolder, visit: Visit) -> Response:
    as_csv = visit["format"] == "csv"

    def content() -> Iterator[str]:
        with folder.ledger() as ledger:
            entries = auditing.every(ledger, _filter(visit))
            yield from auditing.audit_csv(entries) if as_csv else auditing.audit_json(entries)

    return download(f"audit.{'csv' if as_csv else 'jsonl'}", content())


def _filter(visit: Visit) -> Filter:
    return Filter(*(visit[field.name] for field in fields(Filter)))
