"""Decides what each head is trained on, and fits the hazards for censored patients' labels."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.errors import HepafedError
from hepafed_shared.models import aside
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.regression.borrowing import Correlations
from hepafed_shared.models.regression.table import Target
from hepafed_shared.models.state import Encoding, Hazard, Labelling
from hepafed_shared.models.timelines import FEWEST_EVENTS
from hepafed_shared.protocol.held_out import uncounted_share
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Form
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.newton import Fit
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

_FEW_CENSORED = 0.02
"""Below this share, censored patients' labels need not depend on their inputs."""


class LabelCounts(Statistic):
    """Each head's patients with the outcome, then without. Then for each two heads, the patients
    that they differ in, and then those who have both."""

    def size(self, study: Study) -> int:
        return 2 * (len(study.predicted) + math.comb(len(study.predicted), 2))

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.size(study))

    def tally(self, rows: Rows) -> Floats:
        labels = rows.of("counted").labels[rows.study.predicted].fillna(-1).to_numpy().T
        gaps = [np.sum(first != second) for first, second in combinations(labels, 2)]
        shared = [np.sum(first & second) for first, second in combinations(labels == 1, 2)]
        return np.asarray(
            np.r_[(labels == 1).sum(axis=1), (labels == 0).sum(axis=1), gaps, shared].astype(float)
        )


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    sets = roles.training_sets
    purpose = "how many training patients had each outcome, and how far any two overlap"
    yield Release("label counts", purpose, LabelCounts, sets, len(sets) * (not study.private))


class Sources(NamedTuple):
    outcomes: dict[str, str | None]
    """Whose labels each head is trained on: see `Labelling.outcome`."""
    correlations: Correlations
    aside: float


def label_sources(plan: Plan, sites: Sites) -> Program[Sources]:
    """A fit describes the patients with the outcome, and two fits those who differ in the two."""
    names, gate = plan.study.predicted, Gate.of(plan.study)
    sources: dict[str, str | None] = dict(zip(names, names, strict=True))
    if plan.study.private:
        return Sources(sources, {}, 0.0)
    total, withheld = yield from both(
        plan.ask("label counts", LabelCounts(), sites), aside.withheld(plan)
    )
    events, others, pairs = np.split(total.values, [len(names), 2 * len(names)])
    gaps, shared = np.split(pairs, 2)
    for name, *counts in zip(names, events, others, strict=True):
        if not all(counts):
            which = "no patient without it" if counts[0] else "no patient who had it"
            raise HepafedError(
                f"The outcome {name} cannot be learnt: the training rows hold {which}. Check its "
                "values, or set its role to 'report'."
            )
        if gate.small(*counts):
            sources[name] = None
    for (first, second), gap in zip(combinations(names, 2), gaps, strict=True):
        gap = gap or bool(uncounted_share(plan.study))  # The uncounted may still differ.
        if gate.small(gap) and sources[first] and sources[second] == second:
            sources[second] = sources[first]
    i, j = np.triu_indices(len(names), 1)
    known, spreads = events + others, np.sqrt(events * others / (events + others))
    by_chance = events[i] * events[j] / np.maximum(known[i], known[j])
    found = (shared - by_chance) / (spreads[i] * spreads[j])
    return Sources(
        sources,
        dict(zip(map(frozenset, combinations(names, 2)), found.tolist(), strict=True)),
        aside.share(plan.study, np.c_[events, others][np.isin(names, withheld)]),
    )


def fit_hazard(
    fitting: Fitting, name: str, status: int, form: Form, share: float, *, whole: bool = False
) -> Program[tuple[Hazard, Fit | None]]:
    """Up to the horizon, or with `whole` over all follow-up and with a covariance. The hazard is
    the same for every patient where there is no `share`, or where the cause is too rare."""
    study, gate = fitting.plan.study, Gate.of(fitting.plan.study)
    timeline = fitting.timelines[name]
    until = None if whole and not study.private else timeline.horizon
    cause, log_rates, events = timeline.baseline(gate, status, until, 40 if whole else 8)
    width = len(fitting.preprocessing.imputed(form))
    if not share or events.sum() < max(FEWEST_EVENTS, gate.min_cell, 3 * timeline.noise):
        # Rounded, or a rate would give back the count of its events.
        return Hazard(
            cuts=cause.cuts, log_rates=log_rates.round(1), coefficients=np.zeros(width)
        ), None
    encoding = Encoding(preprocessing=fitting.preprocessing, aside=fitting.aside)
    target = Target(encoding=encoding, form=form, outcome=name, cause=cause)
    fit = yield from fitting.regress(
        target, log_rates, events, share, 0.02 if whole else 0.7, whole
    )
    log_rates, coefficients = np.split(fit.coefficients, [len(log_rates)])
    return Hazard(cuts=cause.cuts, log_rates=log_rates, coefficients=coefficients), fit


def fit_labellings(
    fitting: Fitting, sources: Mapping[str, str | None], form: Form, *, by_inputs: bool
) -> Program[dict[str, Labelling]]:
    """Under privacy, the hazards get a part of the budget that grows with the censoring."""
    study = fitting.plan.study
    censored = {n: own.censored for n, own in fitting.timelines.items() if n in sources.values()}
    needs = {
        n: own if by_inputs and own >= _FEW_CENSORED else 0.0 for n, own in censored.items() if own
    }
    if any(needs.values()):
        yield from fitting.prepare(form)
    share = fitting.take(min(0.5, sum(needs.values()) / len(study.predicted)))
    fits = yield from together(
        {
            (name, status): fit_hazard(
                fitting,
                name,
                status,
                form,
                need and share * need / sum(needs.values()) / len(causes),
            )
            for name, need in needs.items()
            for causes in [fitting.timelines[name].causes(study, name)]
            for status in causes
        }
    )
    return {
        head: Labelling(
            outcome=source,
            form=form,
            hazards=tuple(hazard for (name, _), (hazard, _) in fits.items() if name == source),
        )
        for head, source in sources.items()
    }
