"""Everything that is wrong with some sites' data, or looks it, in one pass."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from hepafed_shared.data import shift
from hepafed_shared.data.censoring import Censoring, censoring
from hepafed_shared.data.exports import read_sites
from hepafed_shared.data.hints import unmatched_hints
from hepafed_shared.data.readers.problems import Problem, counted, quoted
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.preprocessing import (
    CategorySummary,
    NumberSummary,
    Preprocessing,
    to_model_scale,
)
from hepafed_shared.study.columns import Number, token
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.schema import Study

_FEWEST_POOLED = 30
_SHOWN_ROWS = 20


@dataclass(frozen=True)
class Findings:
    sites: dict[str, Patients]
    """With their faulty cells missing."""
    problems: list[Problem]
    """What stops the data from loading."""
    warnings: list[str]
    """What loads, but may not be what the site meant."""
    follow_up: list[Censoring]

    def lines(self, *, all_rows: bool = False) -> Iterator[str]:
        by_file = sorted(self.problems, key=lambda problem: problem.source)
        for source, problems in groupby(by_file, key=lambda problem: problem.source):
            yield source
            for problem in problems:
                place = problem.place(None if all_rows else _SHOWN_ROWS)
                yield f"  {place}\n    {problem.message}" if place else f"  {problem.message}"
            yield ""
        if any(one.censored or one.untimed for one in self.follow_up):
            yield from ("Follow-up", *(f"  {one}" for one in self.follow_up), "")
        if self.warnings:
            yield from ("Warnings", *(f"  {warning}" for warning in self.warnings), "")
        patients = counted(sum(map(len, self.sites.values())), "patient")
        verdict = (
            f"{counted(len(self.problems), 'problem')}, {counted(len(self.warnings), 'warning')}"
        )
        yield f"{patients} at {counted(len(self.sites), 'site')}: {verdict}."


def check(
    study: Study, path: Path, *, mapping: Path | None = None, outcomes: bool = True
) -> Findings:
    """Reads one site's export, or many as `load_sites` does."""
    sites, problems = read_sites(study, path, several=False, mapping=mapping, outcomes=outcomes)
    faulty = {problem.column for problem in problems}
    pooled = _pooled(study, list(sites.values()))
    warnings = unmatched_hints(sites.values()) if outcomes and not problems else []
    for name, patients in sites.items():
        found = shift.warnings(study, patients, pooled, exact=True)
        found += _gaps(study, patients, faulty, outcomes)
        warnings += [one if one in patients.notes else f"site {name}, {one}" for one in found]
    if len(sites) > 1:
        warnings += _overlaps(sites) + _follow_up_outliers(study, sites)
        known = set(map(token, sites))
        warnings += [
            f"validation.held_out: no site {name!r} was read. {suggestion(name, sites)}"
            for name in study.validation.held_out
            if token(name) not in known
        ]
    follow_up = censoring(study, sites.values()) if outcomes and not problems else []
    alone = " This site can still join others that do reach it." if len(sites) == 1 else ""
    problems += [Problem(str(path), None, (), o.refusal + alone) for o in follow_up if o.refusal]
    return Findings(sites, problems, list(dict.fromkeys(warnings)), follow_up)


def _pooled(study: Study, sites: list[Patients]) -> Preprocessing:
    """The middle site's figures, so that one large site in the wrong unit cannot set the norm."""
    pooled: dict[str, NumberSummary | CategorySummary] = {}
    for name, variable in study.variables.items():
        columns = [values for site in sites if len(values := site.values[name].dropna().to_numpy())]
        if len(columns) < 2 or sum(map(len, columns)) < _FEWEST_POOLED:
            continue
        weights = np.sqrt([len(values) for values in columns])
        middle = partial(np.quantile, q=0.5, axis=0, weights=weights, method="inverted_cdf")
        if isinstance(variable, Number):
            scaled = [to_model_scale(variable, values) for values in columns]
            median, mean, sd = middle([(np.median(one), one.mean(), one.std()) for one in scaled])
            if sd:
                pooled[name] = NumberSummary(missing=0, median=median, mean=mean, sd=sd)
        else:
            size = len(variable.levels)
            shares = middle(
                [np.bincount(one.astype(int), minlength=size) / len(one) for one in columns]
            )
            if shares.any():
                shares = shares / shares.sum()
                pooled[name] = CategorySummary(
                    missing=0, mode=int(shares.argmax()), shares=tuple(shares)
                )
    return Preprocessing.model_construct(variables=pooled)  # There may be none.


def _gaps(study: Study, patients: Patients, faulty: set[str | None], outcomes: bool) -> list[str]:
    variables = [name for name, one in study.variables.items() if outcomes or one.input]
    empty = [
        name for name in variables if patients.values[name].isna().all() and name not in faulty
    ]
    if outcomes and not faulty:
        empty += [name for name in study.outcomes if patients.events[name].isna().all()]
    return [f"{', '.join(empty)}: missing for every patient."] if empty else []


def _overlaps(sites: dict[str, Patients]) -> list[str]:
    """A patient counts once, at one site. Sites that number from 1 share ids and no patients."""
    found = []
    ids = Counter(one for site in sites.values() if site.ids is not None for one in set(site.ids))
    if shared := sorted(one for one, count in ids.items() if count > 1 and one):
        found.append(
            f"{counted(len(shared), 'id')} at more than one site: {quoted(shared)}. That does no "
            "harm if each site numbers its own patients."
        )
    seen: dict[int, str] = {}
    for name, site in sites.items():
        first = seen.setdefault(hash(site.values.to_numpy().tobytes()), name)
        if first != name and len(site) > 1:
            found.append(f"sites {first} and {name} have the same values. Is one a copy?")
    return found


def _follow_up_outliers(study: Study, sites: dict[str, Patients]) -> list[str]:
    """Times have no declared range, so only the other sites can show one in a smaller unit."""
    found = []
    for outcome in study.outcomes:
        times = {name: site.times[outcome] for name, site in sites.items()}
        longest = {name: own.max() for name, own in times.items() if own.count()}
        usual = np.median(list(longest.values())) if longest else 0
        found += [
            f"site {name}, {outcome}: the longest follow-up is {own:.4g}, and {usual:.4g} at the "
            "typical site. Check the unit of the times."
            for name, own in longest.items()
            if own > 6 * usual > 0
        ]
    return found
