"""The report's section on privacy: what was released, and where the budget went."""

import math
from collections.abc import Mapping

from hepafed_server.report.findings import Finding, Table
from hepafed_shared.privacy.accounting import Charge, epsilon
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.study.settings import FEWEST_SITES


def privacy_finding(
    plan: Plan, asked: Mapping[str, Mapping[str, float]], simulated: bool
) -> Finding:
    """`asked` holds how many queries of each release each site was sent."""
    privacy = plan.study.privacy
    counts = f"and no count of 1 to {privacy.min_cell - 1} patients is shown"
    if privacy.min_cell == 1:
        counts = "but with privacy.min_cell = 1 a count that is shown may be of one patient"
    always = (
        f"No patient row left a site, {counts}. "
        "Answers were masked, so that the coordinator could read only their sums."
    )
    if few := [r.purpose for r in plan.releases.values() if min(map(len, r.groups)) < FEWEST_SITES]:
        always += (
            f" The exceptions were asked of fewer than {FEWEST_SITES} sites, and so are close to "
            f"a site's own figures: {'; '.join(dict.fromkeys(few))}."
        )
    if not plan.study.private:
        limit = "Differential privacy was off, so nothing bounds what the model reveals."
        return Finding("Privacy", [f"{always} {limit}"], {"privacy": None})

    charges = {
        site: {name: charge for name, times in own.items() if (charge := plan.charge(name, times))}
        for site, own in asked.items()
    }
    spent = {site: epsilon(own.values(), privacy.delta) for site, own in charges.items()}
    most = math.ceil(max(spent.values()) * 1e4) / 1e4
    roles = {"training": plan.roles.training, "held-out": plan.roles.held_out}
    budget = {
        role: _budget(charges[max(sites, key=spent.__getitem__)])
        for role, sites in roles.items()
        if sites
    }
    rows = [
        [
            role,
            plan.releases[name].purpose,
            f"{entry['steps']}",
            f"{entry['noise_multiplier']:g}",
            f"{entry['share']:.1%}",
        ]
        for role, entries in budget.items()
        for name, entry in entries.items()
    ]
    holds = (
        f"against the coordinator with up to {privacy.colluders} of the sites on its side"
        if privacy.noise == "shared"
        else "against everyone outside the patient's own site"
    )
    summary = (
        f"All releases were noised. No site spent above ε = {most:.2f} at δ = {privacy.delta:g} "
        f"on the whole study, for any one patient. With {privacy.noise} noise this holds {holds}. "
        "Intervals include the noise. Early stopping was left out, to spare the budget."
    )
    if simulated:
        summary += (
            " This was a simulation: its noise follows from the study's seed, so it shows what "
            "privacy costs, and protects no real patient from someone who knows the seed."
        )
    table = Table(
        "budget",
        "Where the budget went",
        ["Sites", "Release", "Times", "Noise multiplier", "Share"],
        rows,
        "Shares are of μ², in which Gaussian mechanisms add up; their ε do not.",
    )
    results = {"epsilon": most, "delta": privacy.delta, "noise": privacy.noise, "budget": budget}
    return Finding("Privacy", [always, summary, table], {"privacy": results})


def _budget(charges: Mapping[str, Charge]) -> dict[str, dict[str, float]]:
    total = sum(charge.strength for charge in charges.values())
    return {
        name: charge._asdict() | {"share": round(charge.strength / total, 4)}
        for name, charge in charges.items()
    }
