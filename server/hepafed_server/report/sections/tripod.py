"""Where a reviewer finds the items of TRIPOD+AI (Collins and others, BMJ 2024;385:e078378)."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hepafed_server.report.findings import Figure, Finding, Part, Table


class Item(NamedTuple):
    given: str
    """What a section must hold to claim the item."""
    rest: str = ""
    """What else the item asks for, which no study file tells."""


ITEMS = {
    "6a": Item("The number of centres", "The setting, and where the centres are"),
    "6b": Item("The eligibility criteria that were applied", "How the sites chose their patients"),
    "6c": Item("The treatments that were compared", "Other treatments, and how they were handled"),
    "7": Item("Preprocessing", "The sites' own checks of their data"),
    "8a": Item("Outcomes and their horizons", "How they were assessed, and why they were chosen"),
    "9b": Item("The predictors", "How and when they were measured"),
    "11": Item("How missing values were handled"),
    "12a": Item("How the data were partitioned"),
    "12b": Item("Scaling and transformation of predictors"),
    "12c": Item("The model, and how it was built", "Why it was chosen"),
    "12d": Item("How differences between centres were quantified"),
    "12e": Item("The measures of performance", "Why they were chosen"),
    "12f": Item("How the model was updated"),
    "12g": Item("How predictions were calculated"),
    "15": Item("The model's output and its threshold", "The clinical reason for the threshold"),
    "20a": Item("The flow of participants"),
    "20b": Item("Participants' characteristics", "Key dates"),
    "20c": Item("Evaluation data beside development data"),
    "21": Item("Participants and events in each analysis"),
    "22": Item("Where the full model is", "How others can obtain it"),
    "23a": Item("Performance, with intervals"),
    "23b": Item("Performance across centres"),
    "24": Item("The updated model", "Its performance in other patients"),
}
"""The items that a report can bear on."""
_RESULTS = ("12d", "20a", "20b", "20c", "21", "23a", "23b")
"""A section whose figures were all withheld does not supply these."""
_FIGURE = re.compile(r"[-−]?\d")


def checklist(findings: Sequence[Finding]) -> Finding:
    rows = []
    for name, item in ITEMS.items():
        where = "; ".join(finding.title for finding in findings if _supplies(finding, name))
        rest = item.rest if where else "All of it, if it applies"
        rows.append([name, item.given, where or "Not in this report", rest])
    text = (
        "The report supplies material for the items below of the TRIPOD+AI checklist (Collins and "
        "others, BMJ 2024;385:e078378). All other items are for the authors: among them the "
        "background, the sources and dates of the data, sample size, fairness, ethics, funding, "
        "the protocol, registration, sharing of data and code, patient involvement and the "
        "discussion."
    )
    columns = ["Item", "Topic", "Section", "Left to the authors"]
    table = Table("tripod", "Where each item of TRIPOD+AI is", columns, rows)
    return Finding("For the reviewer: TRIPOD+AI", [text, table])


def _supplies(finding: Finding, item: str) -> bool:
    held = filter(_shows_figures, finding.parts) if item in _RESULTS else finding.parts
    return item in finding.tripod and any(held)


def _shows_figures(part: Part) -> bool:
    if isinstance(part, Table):
        return any(_FIGURE.match(cell) for row in part.rows for cell in row[max(1, part.keys) :])
    return isinstance(part, Figure)
