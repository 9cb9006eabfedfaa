"""[regressions] on complete rows, against statsmodels and lifelines on the pooled patients."""

from functools import cache
from itertools import groupby

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import CoxPHFitter
from lifelines.statistics import proportional_hazard_test
from scipy.stats import chi2, norm

from hepafed_shared.study.columns import Category
from tests.support import truth
from tests.truths.treatment import RATIO, p_near, ratio_near


def spline(values, knots, primes):
    def cube(knot):
        return np.maximum(values - knot, 0) ** 3 / (knots[-1] - knots[0]) ** 2

    knot, (before, last) = knots[primes - 1], knots[-2:]
    outer = (cube(before) * (last - knot) - cube(last) * (before - knot)) / (last - before)
    return cube(knot) - outer if primes else values


def column(study, values, term, knots):
    """From the term's name alone."""
    if ":" in term:
        return np.prod([column(study, values, own, knots) for own in term.split(":")], axis=0)
    name, _, level = term.rstrip("'").partition("=")
    if isinstance(variable := study.columns[name], Category):
        return 1.0 * (values[name] == [*map(str, variable.levels)].index(level))
    return spline(values[name], knots[name], term.count("'")) if name in knots else values[name]


class Fit:
    def __init__(self, pooled, name):
        study, patients = pooled.study, pooled.patients("eligible")
        model, shown = study.regressions[name], pooled.completed.results["regressions"][name]
        self.family, self.knots, self.terms = shown["family"], shown["knots"], list(shown["terms"])
        self.values, outcome = patients.values, model.outcome
        x = pd.DataFrame({own: column(study, self.values, own, self.knots) for own in self.terms})
        y = {"cox": patients.events == 1, "logistic": patients.labels, "linear": self.values}
        y = y[self.family][outcome]
        kept = self.values[list(model.covariates)].notna().all(axis=1) & y.notna()
        x, self.y = x[kept], y[kept]
        if self.family == "cox":
            rows = x.assign(time=patients.times[outcome], event=self.y)
            fit = CoxPHFitter().fit(rows, "time", "event", fit_options={"step_size": 0.5})
            self.estimates, self.covariance = fit.params_, fit.variance_matrix_
            self.trends = proportional_hazard_test(fit, rows, "rank").summary.test_statistic ** 0.5
            residuals = fit.compute_residuals(rows, "schoenfeld").to_numpy()
            ranks = np.arange(len(residuals))
            trend = (ranks - ranks.mean()) / ranks.std() @ residuals
            self.trend = norm.isf(
                chi2.sf(trend @ self.covariance.to_numpy() @ trend, x.shape[1]) / 2
            )
        else:
            x = x.assign(Intercept=1.0)
            fit = (
                sm.OLS(self.y, x).fit()
                if self.family == "linear"
                else sm.Logit(self.y, x).fit(disp=0)
            )
            self.estimates, self.covariance = fit.params, fit.cov_params()

    def of(self, term):
        return np.array([self.estimates[term], self.covariance[term][term] ** 0.5])

    def joint_z(self, terms):
        values = self.estimates[terms].to_numpy()
        statistic = values @ np.linalg.solve(self.covariance.loc[terms, terms], values)
        return norm.isf(max(chi2.sf(statistic, len(terms)), 1e-300) / 2)


fitted = cache(Fit)


def whole(term):
    return ":".join(own.rstrip("'").partition("=")[0] for own in term.split(":"))


def estimate_near(numbers, value, error):
    for number, z in zip(numbers, (0, -1.96, 1.96), strict=False):
        number.near(value + z * error, within=RATIO * error)


@truth.results("regressions.*")
def results(pooled, entry, name):
    fit = fitted(pooled, name)
    entry["patients"].near(len(fit.y))
    entry.near({"patients_about": len(fit.y), "events_about": fit.y.sum()}, within=6)
    terms = entry["terms"].parts | (
        {"Intercept": entry["intercept"]} if fit.family != "cox" else {}
    )
    for term, own in terms.items():
        value, error = fit.of(term)
        estimate_near([*own["estimate"].numbers(), *own["ci"].numbers()], value, error)
        own["se"].near(error, relative=0.02)
        p_near(own["p"].numbers(), value / error)
        if "ratio" in own:
            ratio_near([*own["ratio"].numbers(), *own["ratio_ci"].numbers()], value, error)
        if "proportional_hazards_p" in own:
            p_near(own["proportional_hazards_p"].numbers(), fit.trends[term])
    if "proportional_hazards_p" in entry:
        p_near(entry["proportional_hazards_p"].numbers(), fit.trend)
    for key, p in entry["joint_p"].parts.items():
        p_near(p.numbers(), fit.joint_z([term for term in fit.terms if whole(term) == key]))
    for variable, knots in entry["knots"].parts.items():
        values, outside = fit.values[variable].dropna(), 0.1 if len(knots.value) == 3 else 0.05
        for knot, share in zip(
            knots, np.linspace(outside, 1 - outside, len(knots.value)), strict=True
        ):
            ranks = (values < knot.value).mean(), (values <= knot.value).mean()
            knot.holds(ranks[0] - 0.02 <= share <= ranks[1] + 0.02, f"ranks {ranks}")


@truth.table("regression-*")
def table(pooled, shown):
    fit, rows = fitted(pooled, shown.name.partition("-")[2]), iter(shown.rows)
    for _, own in groupby(["Intercept"] * (fit.family != "cox") + fit.terms, whole):
        for term in (terms := list(own)):
            row = next(rows)
            row[0].says(row[0].label)
            steps = [
                float(part.split()[0].rstrip(")")) for part in row[0].label.split(", per ")[1:]
            ]
            value, error = fit.of(term) * np.prod(steps)
            (estimate_near if fit.family == "linear" else ratio_near)(row[1].numbers, value, error)
            row[2].near(value, error, within=RATIO * error)
            p_near(row[3].numbers, value / error)
            if fit.family == "cox":
                p_near(row[4].numbers, fit.trends[term])
        if len(terms) > 1:
            p_near(next(rows)[3].numbers, fit.joint_z(terms))
    for row in rows:
        p_near(row[4].numbers, fit.trend)


@truth.figure("regression-*-splines")
def curves(pooled, figure):
    fit = fitted(pooled, figure.name.split("-")[1])
    for panel in figure.panels:
        name, (line,), (band,) = pooled.named(panel.title), panel.lines, panel.bands
        terms, knots = [term for term in fit.terms if whole(term) == name], fit.knots[name]
        at = np.r_[line.x, fit.values[name].median()]
        x = np.column_stack([spline(at, knots, primes) for primes in range(len(terms))])
        x = x[:-1] - x[-1]
        value = x @ fit.estimates[terms].to_numpy()
        margin = 1.96 * np.sqrt((x @ fit.covariance.loc[terms, terms].to_numpy() * x).sum(axis=1))
        line.near(y=np.exp(value), relative=0.05)
        band.near(low=np.exp(value - margin), high=np.exp(value + margin), relative=0.05)
