"""The comparison in sentences: what was found, how, and how far it can be trusted."""

import math

from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.strata import arm_names
from hepafed_shared.analyses.treatment.balance import HEAVIEST
from hepafed_shared.analyses.treatment.effects import Effects, interaction
from hepafed_shared.analyses.treatment.population import comparison_of
from hepafed_shared.analyses.treatment.ratios import LogRatio
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.schema import Study

CAUTION = (
    "This comparison is observational. Unless the treatment was randomized, whatever decided it "
    "and was not adjusted for can bias every ratio. Patients are compared across hospitals, since "
    "a hospital may give only one treatment, and the intervals ignore hospital effects: where "
    "hospitals differ in more than their measured case mix, they are too narrow."
)


def headline(study: Study, effects: Effects) -> str:
    reference, treated = arm_names(study)
    sentences = []
    for outcome, groups in effects.items():
        overall = groups["all"]
        kind = "crude" if isinstance(overall.adjusted, str) else "adjusted"
        if not isinstance(found := getattr(overall, kind), LogRatio):
            continue
        low, high = found.interval
        verdict = "lower" if high < 1 else "higher" if low > 1 else "not clearly different"
        text = f"The hazard of “{study.label(outcome)}”{_period(study, outcome)} was {verdict}"
        text += f" with {treated} than with" if high < 1 or low > 1 else f" between {treated} and"
        text += f" {reference}"
        if kind == "crude":
            text += f", without adjustment: hazard ratio {found}."
        elif isinstance(overall.crude, LogRatio):
            text += f" after adjustment: hazard ratio {found}, and {overall.crude} unadjusted."
        else:
            text += f" after adjustment: hazard ratio {found}."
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


def overlap(sizes: CohortSizes, untrained_arms: list[str]) -> str:
    """Which of the compared patients the model had seen."""
    count = sizes.shown("training")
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


def upper_share(count: float, total: float, min_cell: int) -> float:
    """A bound only: Table 1's missing values nearly add up to the count."""
    grain = 2 * min_cell
    return min(1.0, math.ceil(100 * (count // grain + 1) * grain / max(total, 1)) / 100)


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
