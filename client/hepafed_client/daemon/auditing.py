"""`site audit`: the log in words, and as files for an auditor."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from itertools import islice

from hepafed_client.site.audit import Entry, Filter
from hepafed_client.site.ledger import Ledger
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.data.spreadsheet import csv_text
from hepafed_shared.protocol.consortium.documents import printable

_BATCH = 2000
_PARTS = {
    "study": "{}",
    "file": "{}",
    "address": "{}",
    "invitation": "invitation {}",
    "by": "by {}",
    "data": "on the data {:.16}",
    "reason": "{}",
}


@dataclass(frozen=True)
class Row:
    number: int
    time: str
    proposal: str
    event: str
    detail: str
    hash: str


def audit_row(entry: Entry) -> Row:
    try:
        own = entry.fields
        return Row(
            entry.number, own["time"], own["proposal"], own["event"], _detail(entry), entry.hash
        )
    except (ValueError, LookupError, TypeError):
        return Row(entry.number, "", "", "altered", "This entry cannot be read.", entry.hash)


def audit_line(entry: Entry) -> str:
    row = audit_row(entry)
    line = f"{row.number:>5} {row.time} {row.proposal[:8]:8} {row.event:8} {row.detail}"
    return printable(line.rstrip())


def audit_json(entries: Iterable[Entry]) -> Iterator[str]:
    """In pieces. A line holds an entry's exact text, so that an auditor can recompute the chain."""
    records = ({"number": own.number, "entry": own.text, "hash": own.hash} for own in entries)
    while batch := list(islice(records, _BATCH)):
        yield "".join(f"{json.dumps(record)}\n" for record in batch)


def audit_csv(entries: Iterable[Entry]) -> Iterator[str]:
    """In pieces."""
    yield csv_text([[field.name for field in fields(Row)]])
    rows = (astuple(audit_row(entry)) for entry in entries)
    while batch := list(islice(rows, _BATCH)):
        yield csv_text(batch).removeprefix("\ufeff")


def every(ledger: Ledger, wanted: Filter) -> Iterator[Entry]:
    """A few at a time, so that a slow reader does not hold up the daemon."""
    after = 0
    while batch := ledger.audit.matching(wanted, _BATCH, after=after):
        yield from batch
        after = batch[-1].number


def verified(ledger: Ledger) -> str:
    """Raises HepafedError if the log or the books were altered."""
    with ledger.writing():
        ledger.verify()
        last = ledger.audit.last()
    return f"The log is intact. Its chain {f'ends in {last.hash}' if last else 'is empty'}."


def _detail(entry: Entry) -> str:
    own = entry.fields
    match own["event"]:
        case "charged" | "released":
            names = ", ".join(dict.fromkeys(query[0] for query in own["queries"]))
            return f"#{own['sequence']} {names}, over {counted(len(own['sites']), 'site')}"
        case "repeated":
            return f"#{own['sequence']}, the same bytes again"
        case "refused":
            return f"{own['code']}: {own['reason']}"
    changed = [f"{key} = {json.dumps(to)}" for key, to in own.get("changed", {}).items()]
    return ", ".join(
        changed + [form.format(own[key]) for key, form in _PARTS.items() if own.get(key)]
    )
