"""The comparison in sentences: what was found, how, and how far it can be trusted."""

from collections.abc import Iterator, Mapping

from hepafed_server.report.findings import Finding, Part, Section
from hepafed_server.report.ratios import duration, ratio, with_ends
from hepafed_server.report.sections.treatment import figures, results, tables
from hepafed_server.report.wording import listed
from hepafed_shared.analyses.patients.strata import Group, arm_names
from hepafed_shared.analyses.regression.likelihoods import HEAVIEST
from hepafed_shared.analyses.treatment.analysis import TreatmentEffects
from hepafed_shared.analyses.treatment.effects import Ratios, interaction
from hepafed_shared.analyses.treatment.population import comparison_of, groups_of, horizon_of
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_OBSERVATIONAL = (
    "This comparison is observational: whatever decided the treatment and was not adjusted for can "
    "bias every ratio. Patients are compared across hospitals, since a hospital may give only one "
    "treatment, and the intervals ignore hospital effects. Where hospitals differ in more than "
    "their measured case mix, they are too narrow."
)
_RANDOMISED = (
    "The study declares that the treatment was assigned at random. So the crude ratio estimates "
    "its effect, and adjustment allows for chance differences between the arms. Patients are "
    "compared across hospitals, by the arm that is recorded for them."
)
_PRIVATE = (
    "Under differential privacy only a crude comparison of all patients is kept. The risk groups, "
    "curves, log-rank tests, adjustment, weighting and adverse events are left out, as the budget "
    "cannot support them."
)


def write(study: Study, roles: Roles, found: TreatmentEffects) -> list[Finding]:
    comparison = comparison_of(study)
    ratios = {name: _ratios(found, name) for name in comparison.outcomes}
    parts: list[Part | None] = [_RANDOMISED if comparison.randomised else _OBSERVATIONAL]
    if study.private:
        parts += [
            _PRIVATE,
            *tables.private_ratios(study, {n: own["all"].crude for n, own in ratios.items()}),
        ]
    else:
        untimed = {name: own for name, own in found.risks.items() if name in ratios}
        others = {name: own for name, own in found.risks.items() if name not in ratios}
        parts += [_overlap(found) if len(groups_of(study)) > 1 else None, _method(study, found)]
        parts.append(tables.hazard_ratios(study, found.effects) if found.effects else None)
        parts.append(tables.odds_ratios(study, found.counted_as, untimed) if untimed else None)
        parts += [figures.curves(study, name, own) for name, own in found.effects.items()]
        parts.append(tables.proportional_hazards(study, found.effects))
        if comparison.adjust_for:
            parts += [tables.regressions(study, name, own) for name, own in ratios.items()]
        parts += (
            [figures.balance(found.balance), tables.balance(found.balance)] if found.balance else []
        )
        parts.append(tables.other_outcomes(study, found.counted_as, others) if others else None)
    entries = {
        name: {group: results.of_effect(own) for group, own in found.effects[name].items()}
        if name in found.effects
        else {group: results.of_risks(own) for group, own in found.risks[name].items()}
        for name in comparison.outcomes
    }
    opening = _headline(study, found, ratios)
    return [
        Finding(
            "Treatment comparison",
            list(filter(None, parts)),
            {"comparison": entries},
            opening,
            ("6c",),
        )
    ]


def _ratios(found: TreatmentEffects, outcome: str) -> dict[Group, Ratios]:
    if outcome in found.effects:
        return {group: own.ratios for group, own in found.effects[outcome].items()}
    return {group: own.ratios for group, own in found.risks[outcome].items() if own.ratios}


def _headline(
    study: Study, found: TreatmentEffects, ratios: Mapping[str, Mapping[Group, Ratios]]
) -> str:
    reference, treated = arm_names(study)
    sentences = [text for name, own in ratios.items() for text in _verdict(study, found, name, own)]
    if not sentences:
        return f"No ratio of {treated} against {reference} could be given."
    if comparison_of(study).randomised:
        return " ".join([*sentences, "The treatment was randomised."])
    return " ".join([*sentences, "The comparison is observational."])


def _verdict(
    study: Study, found: TreatmentEffects, name: str, groups: Mapping[Group, Ratios]
) -> Iterator[str]:
    """A trial leads with its crude ratio, and any other study with its adjusted one."""
    (reference, treated), outcome = arm_names(study), study.outcomes[name]
    randomised, overall = comparison_of(study).randomised, groups["all"].each
    order = ("crude", "adjusted") if randomised else ("adjusted", "crude")
    given = {kind: own for kind in order if isinstance(own := overall[kind], Estimate)}
    if not given:
        return
    kind, *other = given
    _, low, high = with_ends(given[kind])
    verdict = f"not clearly different between {treated} and {reference}"
    if high < 1 or low > 1:
        verdict = f"{'lower' if high < 1 else 'higher'} with {treated} than with {reference}"
    verdict += {
        "adjusted": " after adjustment",
        "crude": ", without adjustment" * (not randomised),
    }[kind]
    text = f"The odds of “{study.label(name)}” were {verdict}: odds ratio"
    if outcome.timed:
        text = f"Over {_period(study, found, name)}, the {'cause-specific ' * outcome.competes}"
        text += f"hazard of “{study.label(name)}” was {verdict}: hazard ratio"
    also = (f", and {ratio(given[own])} {own.replace('crude', 'unadjusted')}" for own in other)
    yield f"{text} {ratio(given[kind])}{''.join(also)}."
    p = found.effects[name]["all"].proportional[kind == "adjusted"] if outcome.timed else None
    if p is not None and p < 0.05:
        yield "The ratio changed with time, so it is an average."
    if len(groups) > 1:
        p = interaction(groups["high_risk"].each[kind], groups["low_risk"].each[kind])
        if p is not None:
            differs = "differed" if p < 0.05 else "did not clearly differ"
            yield f"The treatment's effect {differs} between the high-risk and low-risk groups."


def _period(study: Study, found: TreatmentEffects, outcome: str) -> str:
    """An outcome's name may speak of a shorter horizon than the ratio covers."""
    end, horizon = (
        found.followed.get(outcome) or horizon_of(study, outcome),
        study.outcomes[outcome].horizon,
    )
    beyond = f" (not only the first {horizon:,.10g})" if horizon and horizon < end else ""
    return f"up to {duration(study, end)} of follow-up{beyond}"


def _overlap(found: TreatmentEffects) -> str:
    """Which of the compared patients the model had seen."""
    who = "The patients" if found.trained_on is None else f"The {found.trained_on:,} patients"
    text = (
        f"{who} of the training cohort are compared too, where their treatment is known. The "
        "model was trained on their outcomes, so its risk groups separate them better than they "
        "would new patients."
    )
    if len(found.untrained_arms) == 1:
        text += (
            f" No {found.untrained_arms[0]} patient was trained on, which can exaggerate the "
            "difference between the treatments in one risk group and hide it in the other."
        )
    return text


def _method(study: Study, found: TreatmentEffects) -> str:
    comparison, known = comparison_of(study), characteristics(study)
    text = "All eligible patients with a known treatment count, at every site."
    if found.effects:
        text += (
            f" Follow-up is censored at {duration(study, comparison.follow_up)}, and Cox "
            "regression handles ties by Efron's method."
        )
    if found.incomplete is None:
        return text
    names = listed(known[name].label or name for name in comparison.adjust_for)
    return (
        f"{text} The adjusted ratios and the propensity model use {names}. Patients who lack any "
        f"of these (at most {found.incomplete:.0%}) are left out of both. Weights are stabilized "
        f"inverse probabilities of treatment, with the probabilities held between {1 / HEAVIEST:g} "
        f"and {1 - 1 / HEAVIEST:g}. A weighted ratio is the population's and an adjusted one "
        "compares like patients, so the weighted one tends to lie nearer 1."
    )


SECTION = Section(write, 30)
