"""Validation's figures as a statistician would work them out from the pooled patients."""

from functools import cache, cached_property

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from lifelines.utils import concordance_index
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve
from sksurv.nonparametric import CensoringDistributionEstimator
from sksurv.util import Surv
from statsmodels.duration.survfunc import CumIncidenceRight
from statsmodels.stats.proportion import proportion_confint

from hepafed_shared.study.clinical.scores import with_scores

Z = norm.ppf(0.975)
KNOTS = {0: (0.1, 0.5, 0.9), 100: (0.05, 0.35, 0.65, 0.95), 300: (0.05, 0.275, 0.5, 0.725, 0.95)}


def around(value, error, low=-np.inf, high=np.inf):
    return [value, max(value - Z * error, low), min(value + Z * error, high)]


@cache
def cohort_of(pooled, cohort, outcome, site=None):
    """The evaluated patients, with `had`, `weight`, and each score under its own name."""
    study, patients = pooled.study, pooled.patients(cohort)
    frame = with_scores(study, patients.values).assign(
        site=pooled.site_of(cohort),
        had=patients.labels[outcome],
        time=patients.times[outcome],
        status=patients.events[outcome],
        **{kind: pooled.log_odds(cohort, outcome, kind) for kind in study.kinds},
    )
    for name, own in study.comparators.items():
        frame[name] = frame[own.variable] * (1 if own.higher == "worse" else -1)
    timed, horizon = study.outcomes[outcome].timed, study.outcomes[outcome].horizon
    frame = frame[frame.had.notna() | (timed & frame.time.notna() & frame.status.notna())]
    if site:
        frame = frame[frame.site == site]
    elif cohort == "external" and len(pooled.roles.held_out) < 3:
        frame = frame.groupby("site").filter(
            lambda own: min((own.had == 1).sum(), (own.had == 0).sum()) >= study.privacy.min_cell
        )
    weights = 1.0 * frame.had.notna()
    if frame.had.isna().any():
        lost = Surv.from_arrays(frame.had.notna(), frame.time.clip(upper=horizon))
        before = frame.time.clip(upper=horizon) * (1 - 1e-9)
        weights /= CensoringDistributionEstimator().fit(lost).predict_proba(before)
    return frame.assign(weight=weights, had=frame.had.fillna(0), censored=frame.had.isna())


def auc_and_parts(frame, scorer):
    """With each patient's part in DeLong's variance, from every pair."""
    had, weights, scores = (
        frame.had.to_numpy() == 1,
        frame.weight.to_numpy(),
        frame[scorer].to_numpy(),
    )
    wins = (1 + np.sign(scores[had, None] - scores[None, ~had])) / 2
    auc, parts = roc_auc_score(had, scores, sample_weight=weights), np.zeros(len(frame))
    for group, table in ((had, wins), (~had, wins.T)):
        placed, total = np.average(table, axis=1, weights=weights[~group]), weights[group].sum()
        parts[group] = weights[group] * (placed - auc) / np.sqrt(total * (total - 1))
    return auc, parts


def auc(frame, scorer):
    value, parts = auc_and_parts(frame.dropna(subset=scorer), scorer)
    return around(value, np.linalg.norm(parts), 0, 1)


def gain(frame, kind, other):
    """With its P."""
    having = frame.dropna(subset=other)
    (first, own), (second, theirs) = (auc_and_parts(having, name) for name in (kind, other))
    error = np.linalg.norm(own - theirs)
    return [*around(first - second, error), 2 * norm.sf(abs(first - second) / error)]


def share(hits, weights):
    """Wilson's interval, of as many patients as the weights are worth."""
    value = np.average(hits, weights=weights)
    worth = weights.sum() ** 2 / (weights**2).sum()
    return [value, *proportion_confint(value * worth, worth, method="wilson")]


class Validated:
    """One model in one cohort, for one outcome. A figure is its value and its interval's ends."""

    def __init__(self, pooled, kind, cohort, outcome):
        self.frame, self.kind = cohort_of(pooled, cohort, outcome), kind
        self.horizon = pooled.study.outcomes[outcome].horizon
        self.threshold = (
            pooled.model.fitted[kind].heads[pooled.study.predicted.index(outcome)].threshold
        )
        self.had, self.weights = self.frame.had, self.frame.weight
        self.risks, self.censored = expit(self.frame[kind]), self.frame.censored.any()
        self.rarer = min(self.had.sum(), ((1 - self.had) * ~self.frame.censored).sum())

    @cached_property
    def c_index(self):
        time, scores, had = (self.frame[name].to_numpy() for name in ("time", self.kind, "status"))
        had = had == 1
        value = concordance_index(time, -scores, had)
        later = (time[had, None] < time) | ((time[had, None] == time) & ~had)
        gaps = later * ((1 + np.sign(scores[had, None] - scores)) / 2 - value)
        parts = gaps.sum(0)
        parts[had] += gaps.sum(1)
        return around(value, np.linalg.norm(parts) / later.sum(), 0, 1)

    @cached_property
    def classification(self):
        high, had, weights = self.risks >= self.threshold, self.had == 1, self.weights
        cells = [weights[own].sum() for own in (high & had, ~high & had, high & ~had, ~high & ~had)]
        names = ("true_positives", "false_negatives", "false_positives", "true_negatives")
        groups = {
            "sensitivity": had,
            "specificity": ~had,
            "ppv": high,
            "npv": ~high,
            "f1": high | had,
        }
        rates = {
            name: share((high == had)[own], weights[own])
            for name, own in groups.items()
            if own.any()
        }
        rates["f1"] = [2 * own / (1 + own) for own in rates["f1"]]
        return dict(zip(names, cells, strict=True)), rates

    def regressed(self, design, offset=None):
        kept, offset = self.weights > 0, None if offset is None else offset[self.weights > 0]
        model = sm.GLM(
            self.had[kept],
            design[kept],
            sm.families.Binomial(),
            offset,
            var_weights=self.weights[kept],
        )
        return model.fit(cov_type="HC0" if self.censored else "nonrobust")

    @cached_property
    def calibration(self):
        scores, observed = self.frame[self.kind], share(self.had, self.weights)
        if self.censored:
            fit = CumIncidenceRight(self.frame.time, self.frame.status.astype(int))
            last = np.searchsorted(fit.times, self.horizon, "right") - 1
            risk, error = fit.cinc[0][last], fit.cinc_se[0][last]
            spread = Z * error / ((1 - risk) * np.log(1 - risk))
            observed = [1 - (1 - risk) ** np.exp(side * spread) for side in (0, 1, -1)]
        design, errors = sm.add_constant(scores), (self.had - self.risks) ** 2
        line, level = self.regressed(design), self.regressed(design[["const"]], scores)
        brier = np.average(errors, weights=self.weights)
        return {
            "observed": observed,
            "expected": around(self.risks.mean(), self.risks.sem(), 0, 1),
            "ratio": [own / self.risks.mean() for own in observed],
            "slope": around(line.params.iloc[1], line.bse.iloc[1]),
            "intercept": around(level.params.iloc[0], level.bse.iloc[0]),
            "brier": around(
                brier, np.linalg.norm(self.weights * (errors - brier)) / len(errors), 0, 1
            ),
        }

    def calibration_curve(self, predicted):
        """A natural cubic spline with Harrell's knots."""
        scores = self.frame[self.kind].to_numpy()
        knots = np.quantile(scores, KNOTS[max(own for own in KNOTS if own <= self.rarer)])

        def basis(at):
            return patsy.cr(at, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])

        fit = self.regressed(pd.DataFrame(basis(scores), self.frame.index))
        found = fit.get_prediction(basis(logit(predicted))).summary_frame()
        return [found[name].to_numpy() for name in ("mean", "mean_ci_lower", "mean_ci_upper")]

    def roc(self, rates, scorer=None):
        own = self.frame.dropna(subset=scorer or self.kind)
        steps = roc_curve(own.had, own[scorer or self.kind], sample_weight=own.weight)[:2]
        return np.interp(rates, *steps)

    def net_benefit(self, thresholds):
        """With its standard error."""
        treated, at = self.risks.to_numpy() >= thresholds[:, None], thresholds[:, None]
        each = treated * self.weights.to_numpy() * (self.had.to_numpy() - at) / (1 - at)
        return each.mean(1), each.std(1) / np.sqrt(each.shape[1])


validated = cache(Validated)
