"""The comparison in sentences: what was found, how, and how far it can be trusted."""

from typing import Any

from hepafed_server.report.findings import Finding, Part, Section
from hepafed_server.report.sections.treatment import figures, tables
from hepafed_server.report.sections.treatment.tables import ratio, with_ends
from hepafed_shared.analyses.patients.strata import GROUPS, arm_names
from hepafed_shared.analyses.treatment.analysis import TreatmentEffects
from hepafed_shared.analyses.treatment.balance import HEAVIEST
from hepafed_shared.analyses.treatment.effects import Effect, Effects, interaction
from hepafed_shared.analyses.treatment.population import comparison_of
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

CAUTION = (
    "This comparison is observational. Unless the treatment was randomized, whatever decided it "
    "and was not adjusted for can bias every ratio. Patients are compared across hospitals, since "
    "a hospital may give only one treatment, and the intervals ignore hospital effects: where "
    "hospitals differ in more than their measured case mix, they are too narrow."
)


def write(study: Study, roles: Roles, found: TreatmentEffects) -> list[Finding]:
    effects, comparison = found.effects, comparison_of(study)
    parts: list[Part] = [CAUTION]
    if study.private:
        parts.append(
            "Under differential privacy only a crude comparison of all patients is kept, the "
            "training cohort among them. The risk groups, Kaplan-Meier curves, log-rank tests, Cox "
            "models, weighting and adverse events are left out, as the budget cannot support them."
        )
        parts += [tables.rate_ratios(study, effects)] if effects else []
    else:
        parts.append(overlap(found.trained_on, found.untrained_arms))
        if effects:
            parts += [method(study, found.incomplete), tables.hazard_ratios(study, effects)]
        parts += [figures.kaplan_meier(study, outcome, own) for outcome, own in effects.items()]
        if comparison.adjust_for:
            parts += [tables.cox_models(study, name, own) for name, own in effects.items()]
    if found.balance:
        parts += [figures.balance(study, found.balance), tables.balance(study, found.balance)]
    if found.proportions:
        parts.append(tables.other_outcomes(study, found))
    untimed = dict.fromkeys(
        GROUPS, Effect.absent(Absent.because("the outcome has no follow-up time"))
    )
    results = {
        outcome: {group: _entries(own) for group, own in effects.get(outcome, untimed).items()}
        for outcome in comparison.outcomes
    }
    opening = headline(study, effects) if effects else ""
    return [Finding("Treatment comparison", parts, {"comparison": results}, opening, ("6c",))]


def _entries(effect: Effect) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for key, found in effect.ratios.items():
        own = [float(f"{x:.4g}") for x in with_ends(found)] if isinstance(found, Estimate) else None
        results |= {key: own and own[0], f"{key}_ci": own and own[1:]}
    p = effect.log_rank
    results["log_rank_p"] = None if isinstance(p, Absent) else float(f"{p:.4g}")
    shown = {**effect.ratios, "log_rank_p": p}
    if reasons := {key: own.reason for key, own in shown.items() if isinstance(own, Absent)}:
        results |= {"reason": next(iter(reasons.values())), "reasons": reasons}
    return results


def headline(study: Study, effects: Effects) -> str:
    reference, treated = arm_names(study)
    sentences = []
    for outcome, groups in effects.items():
        overall = groups["all"]
        kind = "crude" if isinstance(overall.adjusted, Absent) else "adjusted"
        if not isinstance(found := getattr(overall, kind), Estimate):
            continue
        _, low, high = with_ends(found)
        verdict = f"not clearly different between {treated} and"
        if high < 1 or low > 1:
            verdict = f"{'lower' if high < 1 else 'higher'} with {treated} than with"
        text = f"The hazard of “{study.label(outcome)}”{_period(study, outcome)} was {verdict} "
        text += reference + (", without" if kind == "crude" else " after")
        text += f" adjustment: hazard ratio {ratio(found)}"
        both = kind == "adjusted" and isinstance(overall.crude, Estimate)
        text += f", and {ratio(overall.crude)} unadjusted." if both else "."
        p = interaction(getattr(groups["high_risk"], kind), getattr(groups["low_risk"], kind))
        if p is not None:
            differs = "differed" if p < 0.05 else "did not clearly differ"
            text += f" The treatment's effect {differs} between the high-risk and low-risk groups."
        sentences.append(text)
    if not sentences:
        return f"No hazard ratio of {treated} against {reference} could be given."
    return " ".join([*sentences, "The comparison is observational."])


def _period(study: Study, outcome: str) -> str:
    """The follow-up, where an outcome's name may speak of a shorter horizon."""
    end, horizon = comparison_of(study).follow_up, study.outcomes[outcome].horizon
    return "" if study.private or horizon in (None, end) else " over the whole follow-up"


def overlap(count: int | None, untrained_arms: list[str]) -> str:
    """Which of the compared patients the model had seen."""
    who = "The patients" if count is None else f"The {count:,} patients"
    text = (
        f"{who} of the training cohort are compared too, where their treatment is known. The "
        "model was trained on their outcomes, so its risk groups separate them better than they "
        "would new patients"
    )
    if len(untrained_arms) == 1:
        return (
            f"{text}. No {untrained_arms[0]} patient was trained on, which can exaggerate the "
            "difference between the treatments in one risk group and hide it in the other."
        )
    return f"{text}."


def method(study: Study, incomplete: float | None) -> str:
    comparison, known = comparison_of(study), characteristics(study)
    unit = f" {study.data.time_unit}" if study.data.time_unit else ""
    text = (
        f"All eligible patients count, at held-out sites too, with follow-up censored at "
        f"{comparison.follow_up:g}{unit}. Times are grouped into intervals of at least "
        f"{study.privacy.min_cell} events, and Cox regression handles the ties by Efron's method."
    )
    if incomplete is None:
        return text
    names = ", ".join(known[name].label or name for name in comparison.adjust_for)
    return (
        f"{text} The adjusted ratios and the propensity model use: {names}. Patients who lack "
        f"any of these (at most {incomplete:.0%}) are left out of both. "
        "Weights are stabilized inverse "
        f"probabilities of treatment, with the probabilities held between {1 / HEAVIEST:g} and "
        f"{1 - 1 / HEAVIEST:g}. A weighted ratio is the population's and an adjusted one compares "
        "like patients, so the weighted one tends to lie nearer 1."
    )


SECTION = Section(write, 30)
