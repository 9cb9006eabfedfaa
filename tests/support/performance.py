"""Patients whose scores are given, the performance analysis on them, and pooled references."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from hepafed_server.conduct import merged_results
from hepafed_server.report.sections.performance.section import write
from hepafed_shared.analyses.analysis import Context, Trained
from hepafed_shared.analyses.cohorts import cohort_sizes
from hepafed_shared.analyses.performance.analysis import ANALYSIS
from hepafed_shared.analyses.performance.censoring import CensoringByFactor
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding, Fitted, Head
from hepafed_shared.protocol.outcomes import FollowUp
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.preprocessing import NumberSummary, Preprocessing
from hepafed_shared.protocol.program import drive
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, resolved
from hepafed_shared.study.schema import Study

THRESHOLD = 0.2
OWN = "ai-avb"
HORIZON = 3.0


@cache
def scored_study(
    min_cell=5, outcomes=("death",), one_column=False, timed=False, epsilon=None, held=()
):
    def number(low, high, unit=None):
        return {"type": "number", "range": [low, high], "unit": unit}

    document = {
        "name": "scored",
        "validation": {"internal_share": 0.0},
        "privacy": {"min_cell": min_cell, "epsilon": epsilon},
        "variables": {
            OWN: number(-99, 99),
            "logistic": number(-99, 99),
            "age": number(18, 100),
            "sex": {"type": "category", "levels": ["F", "M"]},
            "bilirubin": number(1, 1000, "umol/L"),
            "albumin": number(10, 60, "g/L"),
        },
        "comparators": {name: {"variable": name, "higher": higher} for name, higher in held},
        "scores": {"bilirubin": "bilirubin", "albumin": "albumin"},
        "outcomes": {
            name: {"column": "status" if one_column else name, "positive": [1], "negative": [0]}
            for name in outcomes
        },
    }
    for outcome in document["outcomes"].values() if timed else ():
        outcome |= {"time": "time", "horizon": HORIZON, "competing": [2] * (timed == "competing")}
    return resolved(Study.model_validate(document))


def scored_frame(patients=400, sites=3, seed=0, shift=-1.8, unknown=0, lacking=0):
    """Each model's column is its log odds. `unknown` have no label, and `lacking` no albumin."""
    random = np.random.default_rng(seed)
    truth = random.normal(shift, 1.3, patients)
    frame = pd.DataFrame(
        {
            "site": [f"s{index}" for index in random.integers(sites, size=patients)],
            OWN: truth + random.normal(0, 0.4, patients),
            "logistic": 0.3 + 1.2 * truth + random.normal(0, 0.8, patients),
            "age": random.integers(30, 85, patients).astype(float),
            "sex": (random.random(patients) < 0.7).astype(float),
            "bilirubin": np.exp(4 + 0.3 * truth + random.normal(0, 0.5, patients)).clip(1, 1000),
            "albumin": (30 - 2 * truth + random.normal(0, 4, patients)).clip(10, 60),
            "death": (random.random(patients) < expit(truth)).astype(float),
        }
    )
    frame.loc[frame.index[:unknown], "death"] = np.nan
    frame.loc[random.permutation(patients)[:lacking], "albumin"] = np.nan
    return frame


def followed_frame(patients=400, sites=3, seed=0, lost=0.2, competing=0.0, uneven=False, step=None):
    """As `scored_frame`, with a time. `death` is the status, and `truth` what follow-up to the
    horizon would have shown. `lost` and `competing` are hazards, and times are multiples of `step`.

    Where `uneven`, men and the first site are at higher risk, and are censored much sooner.
    """
    frame, random = scored_frame(patients, sites, seed), np.random.default_rng([seed, 1])
    men, first = (frame.sex == 1).to_numpy() & uneven, (frame.site == "s0").to_numpy() & uneven
    for kind in (OWN, "logistic"):
        frame[kind] += 1.2 * men
    hazard = np.logaddexp(0, frame[OWN] + 0.5 * first + random.normal(0, 0.5, patients)) / HORIZON
    rates = [
        lost * 5.0 ** (men - 0.7 * uneven) * 2.5 ** (first - 0.3 * uneven),
        hazard,
        competing + 1e-9,
    ]
    times = np.array([random.exponential(size=patients) / rate for rate in rates])
    truth = 1.0 * (times[1] <= np.minimum(times[2], HORIZON))
    time = np.ceil(times.min(0) / step) * step if step else times.min(0)
    return frame.assign(death=1.0 * times.argmin(0), time=time, truth=truth)


class ScoredModel(RiskModel):
    def logits(self, rows, kind, cohort):
        column = rows.of(cohort).values[[kind]].to_numpy()
        return np.repeat(column, len(rows.study.predicted), axis=1)


def patients_of(study, rows):
    labels = events = times = rows[list(study.outcomes)]
    if "time" in rows:
        times = events.apply(lambda _: rows.time)
        labels = events.apply(lambda own: FollowUp.recorded(rows.time, own).labels(HORIZON))
    everyone = np.ones(len(rows), bool)
    return Patients(None, rows[list(study.columns)], labels, events, times, everyone, everyone)


def evaluate(frame, study=None, seed=0):
    """The findings and their results, with every site of `frame` held out."""
    study = study or scored_study()
    sites = {
        n: Rows(study, patients_of(study, own), held_out=True) for n, own in frame.groupby("site")
    }
    plan, random = plan_of(study, Roles((), tuple(sites))), np.random.default_rng(seed)
    age = NumberSummary(missing=0, median=58.7, mean=58, sd=15)
    fitted = Fitted(weights=np.zeros(1), heads=(Head(threshold=THRESHOLD),) * len(study.predicted))
    encoding = Encoding(preprocessing=Preprocessing(variables={"age": age}))
    model = ScoredModel(encoding=encoding, fitted=dict.fromkeys(study.kinds, fitted))
    sizes = answered(cohort_sizes(plan), plan, sites, random)
    trained = Trained(model, dict.fromkeys(study.predicted, THRESHOLD), {})
    found = answered(ANALYSIS.run(plan, Context(sizes, trained)), plan, sites, random)
    findings = write(study, plan.roles, Gate.of(study).publish(found))
    cohorts = {"external": {"patients": sizes.shown("external")}}
    return findings, merged_results(findings) | {"cohorts": cohorts}


def answered(program, plan, sites, random):
    """As `run_plain`, but with the noise, and a sum of too few sites gets the answers that they
    would really give."""

    def total(ask):
        encoding = plan.encoding(ask)
        respond = ask.query.alone if encoding.alone else ask.query.tally
        answers = [a for site in ask.sites if (a := respond(sites[site])) is not None]
        values, noise = (
            sum(answers, np.zeros(encoding.size)),
            encoding.site_noise * len(ask.sites) ** 0.5,
        )
        blur = ask.query.blur(plan.study, values) if isinstance(ask.query, CensoringByFactor) else 0
        values = values + random.normal(0, noise + blur, len(values))
        return Sum(values, ask.sites, noise, withheld=len(ask.sites) - len(answers))

    return drive(program, lambda asks: list(map(total, asks)))


def exact_delong(labels, *scores):
    """Each score's AUC and their covariance, from every pair of patients."""
    labels = np.asarray(labels) == 1
    wins = np.array(
        [(1 + np.sign(s[labels, None] - s[None, ~labels])) / 2 for s in map(np.asarray, scores)]
    )
    covariance = np.cov(wins.mean(2)) / labels.sum() + np.cov(wins.mean(1)) / (~labels).sum()
    return wins.mean((1, 2)), np.atleast_2d(covariance)


def exact_interval(labels, scores):
    """The AUC, and its interval's ends."""
    (auc,), ((variance,),) = exact_delong(labels, scores)
    return np.clip(auc + np.array([0, -1, 1]) * 1.959964 * variance**0.5, 0, 1)


def published(entry, name="auc"):
    return np.array([entry[name], *entry[f"{name}_ci"]])


def survival_reference(frame, scores, horizon=HORIZON):
    """scikit-survival's and lifelines' figures for the pooled rows, where no event competes."""
    from lifelines import KaplanMeierFitter
    from lifelines.utils import concordance_index
    from sksurv import metrics
    from sksurv.util import Surv

    rows = Surv.from_arrays(frame.death == 1, frame.time)
    # It takes the weights at every time, and there are none past the last censoring.
    ended = Surv.from_arrays((frame.death == 1) & (frame.time <= horizon), frame.time)
    return {
        "auc": metrics.cumulative_dynamic_auc(rows, ended, scores, horizon)[0][0],
        "brier": metrics.brier_score(rows, ended, expit(-scores), horizon)[1][0],
        "observed": 1 - KaplanMeierFitter().fit(frame.time, frame.death == 1).predict(horizon),
        "c_index": concordance_index(frame.time, -scores, frame.death == 1),
    }


def figures_of(results, kind=OWN):
    """The cohort's figures from every part of the results, under their own names."""
    parts = (
        results[key][kind]["external"]["death"]
        for key in ("metrics", "classification", "calibration")
    )
    return {name: value for part in parts for name, value in part.items()}


def coverage(trials, study, patients, sites, **follow_up):
    """For each figure: its mean error, and the share of its intervals that hold the truth."""
    world = followed_frame(400_000, sites, trials, **follow_up)
    had, risks, high = world.truth == 1, expit(world[OWN]), expit(world[OWN]) >= THRESHOLD
    truth = {
        "auc": roc_auc_score(had, risks),
        "observed": had.mean(),
        "expected": risks.mean(),
        "brier": brier_score_loss(had, risks),
        "slope": LogisticRegression(C=1e9).fit(world[[OWN]], had).coef_.item(),
        "sensitivity": high[had].mean(),
        "specificity": 1 - high[~had].mean(),
        "ppv": had[high].mean(),
        "npv": 1 - had[~high].mean(),
    }
    found = {name: [] for name in truth}
    for seed in range(trials):
        frame = followed_frame(patients, sites, seed, **follow_up)
        figures = figures_of(evaluate(frame, study, seed)[1])
        for name, value in truth.items():
            if ends := figures[f"{name}_ci"]:
                found[name].append((figures[name] - value, ends[0] <= value <= ends[1]))
    return {name: np.mean(own, axis=0) for name, own in found.items() if own}
