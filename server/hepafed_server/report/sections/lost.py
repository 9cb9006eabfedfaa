"""The report's section on sites that were lost: who is missing from which figure."""

from typing import Any

from hepafed_server.report.findings import Finding, Table
from hepafed_server.transport.federation import Stage
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.study.proposal import Sites

_PARTS = {"model": "the model", "analyses": "the other figures and tables"}


def lost_findings(approved: Plan, lost: Sites, *stages: Stage[Any]) -> list[Finding]:
    """`stages` are the training, and then the analyses."""
    if not lost:
        return []
    missing = {
        site: {
            part: _missing(approved, site, own) for part, own in zip(_PARTS, stages, strict=True)
        }
        for site in lost
    }
    rows, sentences = [], []
    for site, parts in missing.items():
        role = "Held out" if site in approved.roles.held_out else "Training"
        rows.append([site, role, *map(_cell, parts.values())])
        wholly = [_PARTS[part] for part, own in parts.items() if own == "all"]
        # A held-out site was never meant to be in the model, and some studies have none.
        wholly = [
            own
            for own in wholly
            if own != _PARTS["model"] or (role != "Held out" and approved.study.modelled)
        ]
        partly = [f"part of {_PARTS[part]}" for part, own in parts.items() if own and own != "all"]
        where = " and from ".join(partly + wholly)
        sentences.append(
            f"The site {site} was lost{f', and is missing from {where}' * bool(where)}."
        )
    forgone = sorted({approved.releases[name].purpose for own in stages for name in own.forgone})
    notes = ["The lead decided to finish the study without these sites."]
    if forgone:
        sentences.append(
            "Some sums were lost with it. A figure that needs them is not given, and its note "
            "puts that down to the privacy noise."
        )
        notes.append(
            "These sums were under way when a site was lost, and the privacy budget could not pay "
            f"for them again, so the study did without them: {'; '.join(forgone)}."
        )
    columns = ["Site", "Role", "In the model", "In the other figures and tables"]
    return [
        Finding(
            "Sites that were lost",
            [*notes, Table("lost", "Whose patients are missing from what", columns, rows)],
            {"lost": {"sites": missing, "forgone": forgone}},
            headline=" ".join(sentences),
        )
    ]


def _missing(approved: Plan, site: str, stage: Stage[Any]) -> str | list[str]:
    """Either "all", or what each sum that lacks the site's patients holds."""
    if not any(site in sites for _, sites in stage.summed):
        return "all"
    lacking = {
        release.purpose
        for name, sites in stage.summed
        if (release := approved.releases.get(name))
        and sites not in release.groups
        and site not in sites
        and any({site, *sites} <= set(group) for group in release.groups)
    }
    return sorted(lacking)


def _cell(missing: str | list[str]) -> str:
    if missing == "all":
        return "No"
    return f"Yes, but missing from some or all sums of: {'; '.join(missing)}" if missing else "Yes"
