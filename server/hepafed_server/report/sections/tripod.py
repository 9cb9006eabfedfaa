"""Where a reviewer finds the items of TRIPOD+AI (Collins and others, BMJ 2024;385:e078378)."""

from collections.abc import Sequence

from hepafed_server.report.findings import Finding, Table

TOPICS = {
    "6a": "Setting and number of centres",
    "6b": "Eligibility",
    "6c": "Treatments received",
    "7": "Preprocessing",
    "8a": "Outcomes and their horizons",
    "9b": "Predictors",
    "11": "Missing data",
    "12a": "How the data were partitioned",
    "12b": "Scaling and transformation of predictors",
    "12c": "The model, and how it was built",
    "12d": "How differences between centres were quantified",
    "12e": "Measures of performance",
    "12g": "How predictions were calculated",
    "14": "Fairness",
    "15": "The model's output and its threshold",
    "18c": "Protocol",
    "18f": "Code",
    "20a": "Flow of participants",
    "20b": "Participants' characteristics",
    "20c": "Evaluation data beside development data",
    "21": "Participants and events in each analysis",
    "22": "The full model",
    "23a": "Performance, with intervals and subgroups",
    "23b": "Performance across centres",
}
"""The items that a report can bear on."""


def checklist(findings: Sequence[Finding]) -> Finding:
    rows = [
        [
            item,
            topic,
            "; ".join(f.title for f in findings if item in f.tripod and f.parts)
            or "Not in this report",
        ]
        for item, topic in TOPICS.items()
    ]
    text = (
        "The report supplies material for these items of the TRIPOD+AI checklist (Collins and "
        "others, BMJ 2024;385:e078378). The others are for the authors: among them the background, "
        "the sources and dates of the data, how outcomes and predictors were measured, sample "
        "size, ethics, funding, registration, patient involvement and the discussion."
    )
    table = Table("tripod", "Where each item is", ["Item", "Topic", "Section"], rows)
    return Finding("For the reviewer: TRIPOD+AI", [text, table])
