"""What all sites' sums, less the training sites', say of the outcomes at one or two held-out sites.

That takes three counts: of everyone, of the training cohort and of the internal one. An ask gives
a count if some combination of its exact words is 1 for each patient who has the event and 0 for
each who has not, whichever of the two a patient is.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.study.settings import FEWEST_SITES

_FATES = (1.0, 0.1), (1.0, 0.9), (0.0, 1.5)
"""Whether the patient has the event, and after how many horizons: early, late and never."""


@cache
def _given(outcome, event, horizons):
    def change(study, patients):
        time = horizons * (study.outcomes[outcome].horizon or np.nan)
        return replace(
            patients,
            labels=patients.labels.assign(**{outcome: event}),
            events=patients.events.assign(**{outcome: event}),
            times=patients.times.assign(**{outcome: time}),
        )

    return change


def held_out_outcomes(terms):
    """A line for each outcome whose times, or whose withheld count, the subtraction gives."""
    if not 0 < len(held_out := terms.plan.roles.held_out) < FEWEST_SITES:
        return
    for name, outcome in terms.study.outcomes.items():
        labels = (terms.sites[site].labels[name] for site in held_out)
        withheld = any(
            Gate.of(terms.study).small(*own.value_counts(dropna=False)) for own in labels
        )
        counts = {"count": (1, 1, 0)} if withheld else {}
        counts |= {"times": (1, 0, 0)} if outcome.horizon else {}
        tables = cache(lambda number, name=name: _tables(terms, number, name))
        for what, wanted in counts.items():
            cohorts = "external", "internal", "training"
            if all(by := _counted_by(terms, tables, own, wanted) for own in cohorts):
                yield f"all sites less {by} gives the held-out sites' {what} of {name}"


def _tables(terms, number, outcome):
    """The ask's exact words, for each fate. None if no site's answer depends on the outcome."""
    changes = [_given(outcome, *fate) for fate in _FATES]
    if len(terms.asks[number].sites) < FEWEST_SITES or not terms.differs(number, changes):
        return None
    tables = np.array([terms.of(number, change) for change in changes])
    exact = np.broadcast_to(terms.blur(terms.asks[number], tables[0]), tables.shape[1]) == 0
    return tables[:, exact & tables.any(axis=(0, 2))]


def _counted_by(terms, tables, cohort, wanted):
    """The releases that count the cohort's patients by their fates, at once or fold by fold."""
    who = np.array([terms.rows(site, (i,), None).mask(cohort)[0] for site, i in terms.patients])
    if not who.any():
        return "nothing"
    sites = defaultdict(set)
    for number, ask in enumerate(terms.asks):
        apart = not set(ask.sites) & set(terms.plan.roles.held_out)
        if apart != (cohort == "external") and (own := tables(number)) is not None:
            asked = who & np.isin(terms.site_of, ask.sites)
            words, target = np.hstack(own[..., asked]).T, np.repeat(wanted, asked.sum())
            if np.allclose(words @ np.linalg.lstsq(words, target, rcond=None)[0], target, 0, 1e-6):
                sites[ask.release] |= set(ask.sites)
    found = [release for release, own in sites.items() if own >= set(terms.site_of[who])]
    return ", ".join(sorted(found))
