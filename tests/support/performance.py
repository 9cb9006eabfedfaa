"""Patients whose scores are given, the performance analysis on them, and pooled references."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_server.conduct import merged_results
from hepafed_server.report.sections.performance.section import write
from hepafed_shared.analyses.analysis import Context, Trained
from hepafed_shared.analyses.cohorts import cohort_sizes
from hepafed_shared.analyses.performance.analysis import ANALYSIS
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding, Fitted, Head
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.preprocessing import NumberSummary, Preprocessing
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, resolved
from hepafed_shared.study.schema import Study

THRESHOLD = 0.2
OWN = "ai-avb"


@cache
def scored_study(min_cell=5, outcomes=("death",), one_column=False):
    def number(low, high, unit=None):
        return {"type": "number", "range": [low, high], "unit": unit}

    document = {
        "name": "scored",
        "validation": {"internal_share": 0.0},
        "privacy": {"min_cell": min_cell},
        "variables": {
            OWN: number(-99, 99),
            "logistic": number(-99, 99),
            "age": number(18, 100),
            "sex": {"type": "category", "levels": ["F", "M"]},
            "bilirubin": number(1, 1000, "umol/L"),
            "albumin": number(10, 60, "g/L"),
        },
        "scores": {"bilirubin": "bilirubin", "albumin": "albumin"},
        "outcomes": {
            name: {"column": "status" if one_column else name, "positive": [1], "negative": [0]}
            for name in outcomes
        },
    }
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


class ScoredModel(RiskModel):
    def logits(self, rows, kind, cohort):
        column = rows.of(cohort).values[[kind]].to_numpy()
        return np.repeat(column, len(rows.study.predicted), axis=1)


def evaluate(frame, study=None):
    """The findings and their results, with every site of `frame` held out."""
    study, sites = study or scored_study(), {}
    for name, rows in frame.groupby("site"):
        labels, everyone = rows[list(study.outcomes)], np.ones(len(rows), bool)
        patients = Patients(
            None, rows[list(study.columns)], labels, labels, labels, everyone, everyone
        )
        sites[name] = Rows(study, patients, held_out=True)
    plan = plan_of(study, Roles((), tuple(sites)))
    age = NumberSummary(missing=0, median=58.7, mean=58, sd=15)
    fitted = Fitted(weights=np.zeros(1), heads=(Head(threshold=THRESHOLD),) * len(study.predicted))
    encoding = Encoding(preprocessing=Preprocessing(variables={"age": age}))
    model = ScoredModel(encoding=encoding, fitted=dict.fromkeys(study.kinds, fitted))
    sizes = answered(cohort_sizes(plan), plan, sites)
    found = answered(ANALYSIS.run(plan, Context(sizes, Trained(model, {}, {}))), plan, sites)
    findings = write(study, plan.roles, Gate.of(study).publish(found))
    cohorts = {"external": {"patients": sizes.shown("external")}}
    return findings, merged_results(findings) | {"cohorts": cohorts}


def answered(program, plan, sites):
    """As `run_plain`, but a sum of too few sites gets the answers that they would really give."""

    def total(ask):
        respond = ask.query.alone if plan.encoding(ask).alone else ask.query.tally
        answers = [a for site in ask.sites if (a := respond(sites[site])) is not None]
        zeros = np.zeros(ask.query.size(plan.study))
        return Sum(sum(answers, zeros), ask.sites, withheld=len(ask.sites) - len(answers))

    sums = None
    while True:
        try:
            sums = [total(ask) for ask in program.send(sums)]
        except StopIteration as end:
            return end.value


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
