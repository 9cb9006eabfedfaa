"""The report's section on privacy: what was released, and where the budget went."""

import math
from collections.abc import Mapping

from scipy.special import expit

from hepafed_server.report.findings import Finding, Table
from hepafed_server.report.wording import listed
from hepafed_shared.analyses.cohorts import in_words
from hepafed_shared.analyses.patients.sizes import COHORTS
from hepafed_shared.privacy.accounting import Charge, epsilon
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.stats.estimate import Z95
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES


def privacy_finding(
    plan: Plan, asked: Mapping[str, Mapping[str, float]], simulated: bool
) -> Finding:
    """`asked` holds how many queries of each release each site was sent."""
    privacy = plan.study.privacy
    always = _always(plan, {name for own in asked.values() for name in own})
    if not plan.study.private:
        limit = "Differential privacy was off, so no formal bound limits what the results reveal."
        return Finding("Privacy", [*always, limit], {"privacy": None})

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
    table = Table(
        "budget",
        "Where the budget went",
        ["Sites", "Release", "Times", "Noise multiplier", "Share"],
        rows,
        "A noise multiplier is the noise's standard deviation, over the most that one patient can "
        "move the sum. Shares are of the budget as Gaussian noise adds up (μ²), not of ε.",
    )
    results = {"epsilon": most, "delta": privacy.delta, "noise": privacy.noise, "budget": budget}
    text = [_meaning(plan.study, most, simulated), _noise(plan), _left_out(plan)]
    return Finding("Privacy", [*always, *text, table], {"privacy": results})


def _always(plan: Plan, asked: set[str]) -> list[str]:
    least = plan.study.privacy.min_cell
    sums = (
        "No patient row left a site. Each site sent totals over its patients, masked so that the "
        "coordinator could read only their sum over the sites."
    )
    releases = (release for name, release in plan.releases.items() if name in asked)
    if few := [own.purpose for own in releases if min(map(len, own.groups)) < FEWEST_SITES]:
        sums += (
            f" These were asked of fewer than {FEWEST_SITES} sites, and so are close to a site's "
            f"own figures: {'; '.join(dict.fromkeys(few))}."
        )
    if least == 1:
        return [sums, "With privacy.min_cell = 1, a count that is shown may be of one patient."]
    counts = (
        f"The report shows no count of 1 to {least - 1} patients. A figure that would show one, or "
        "let a reader work one out from the others, is marked “withheld”."
    )
    return [sums, counts]


def _meaning(study: Study, spent: float, simulated: bool) -> str:
    privacy = study.privacy
    certainty = math.ceil(1000 * expit(spent)) / 1000
    bound = f"at most {certainty:.1%} sure" if certainty < 1 else "all but certain, at this ε"
    holds = (
        f"the coordinator, even with {privacy.colluders} of the sites on its side"
        if privacy.noise == "shared"
        else "everyone outside the patient's own site"
    )
    return (
        "The study used differential privacy: every sum had random noise added. The number ε "
        "limits what all the results together can tell about any one patient, and a smaller ε "
        f"tells less. Here no site spent above ε = {spent:.2f}. Suppose that someone knows every "
        "other patient, and gives even odds that you took part. After seeing all the results they "
        f"can be {bound}. That guarantee may fail with a chance of δ = {privacy.delta:g}. It "
        f"holds against {holds}."
    ) + simulated * (
        " This was a simulation: its noise follows from the study's seed, so it shows what "
        "privacy costs, and protects no real patient from someone who knows the seed."
    )


def _noise(plan: Plan) -> str:
    sizes = [
        f"{math.ceil(Z95 * plan.expected_noise(name)):,} {in_words(plan.study, cohort)}"
        for cohort in COHORTS
        if (name := f"{cohort} count") in plan.releases
    ]
    return (
        "In 19 studies of 20, the noise moves the number of patients by less than "
        f"{listed(sizes)}. Other figures carry noise of their own, which their intervals include. "
        "The noised counts were then made to add up, which costs no privacy."
    )


def _left_out(plan: Plan) -> str:
    study = plan.study
    timed = any(study.outcomes[name].timed for name in study.predicted)
    left = {
        "the reasons for exclusion": study.eligibility,
        "the tables of baseline characteristics": study.modelled,
        "means, tests between groups and numbers at risk": not study.modelled,
        "results by sex, age and site": study.modelled,
        "Harrell's C": timed,
        "cross-validation": study.validation.folds,
        "early stopping": "training" in plan.releases,
        "all of the treatment comparison but its crude ratios": study.comparison,
    }
    return (
        "Each figure takes a part of the budget ε, so these were left out: "
        f"{'; '.join(what for what, applies in left.items() if applies)}."
    )


def _budget(charges: Mapping[str, Charge]) -> dict[str, dict[str, float]]:
    total = sum(charge.strength for charge in charges.values())
    return {
        name: charge._asdict() | {"share": round(charge.strength / total, 4)}
        for name, charge in charges.items()
    }
