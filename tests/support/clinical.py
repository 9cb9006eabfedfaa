"""The clinical chapters of a study through real sites, beside the pooled rows to check them by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_server.programs.training import fit
from hepafed_server.report.findings import Table
from hepafed_server.report.sections import patients as patients_section
from hepafed_server.report.sections.treatment import section as treatment_section
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.analysis import Context, Trained
from hepafed_shared.analyses.cohorts import cohort_sizes
from hepafed_shared.analyses.patients import analysis as patients_analysis
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.analyses.treatment import analysis as treatment
from hepafed_shared.data.loading import from_frame
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.schema import Study
from hepafed_simulation.consortium import Consortium
from tests.support.direct import DirectLink


@dataclass
class Run:
    study: Study
    context: Context
    found: object
    pooled: pd.DataFrame
    """Every screened patient: values, labels, `<outcome>_time` and `_event`, cohort, arm, high."""
    exchanges: int

    def table(self, name):
        parts = (part for finding in self.found for part in finding.parts)
        return next((p for p in parts if isinstance(p, Table) and p.name == name), None)

    def results(self, key):
        return next(finding.results[key] for finding in self.found if key in finding.results)


def chapters(plan, context):
    described = Gate.of(plan.study).publish((yield from patients_analysis.run(plan, context)))
    first = patients_section.SECTION.write(plan.study, plan.roles, described)
    if not plan.study.comparison:
        return first
    compared = Gate.of(plan.study).publish((yield from treatment.run(plan, context)))
    return [*first, *treatment_section.write(plan.study, plan.roles, compared)]


def run(study, sites, analysis=chapters):
    consortium = Consortium.of(study, sites)
    proposal = consortium.proposal
    study, plan = proposal.study, plan_of(proposal.study, proposal.roles)
    federation = Federation(
        proposal.fingerprint, plan, DirectLink(consortium), Journal(None, ""), lambda _: None
    )

    def program():
        model = (yield from fit(plan, plan.roles.training)).model
        context = Context((yield from cohort_sizes(plan)), Trained(model, {}, {}))
        before = federation.exchanges
        found = yield from analysis(plan, context)
        return context, found, federation.exchanges - before

    context, found, exchanges = federation.run(program())
    rows = [Rows(study, own, held_out=name in plan.roles.held_out) for name, own in sites.items()]
    pooled = pd.concat([_frame(own, context.trained.model) for own in rows], ignore_index=True)
    return Run(study, context, found, pooled, exchanges)


def _frame(rows, model):
    study, patients = rows.study, rows.screened
    frame = with_scores(study, patients.values).join(patients.labels)
    frame = frame.join(patients.times.add_suffix("_time")).join(
        patients.events.add_suffix("_event")
    )
    cohorts = ["training", "internal", "external", "eligible"]
    frame["cohort"] = np.select([rows.mask(cohort) for cohort in cohorts], cohorts, "excluded")
    frame["arm"], frame["high"] = np.nan_to_num(patients.treated, nan=2), False
    risks = expit(model.logits(rows, study.model.kind, "eligible")[:, 0])
    frame.loc[rows.mask("eligible"), "high"] = (
        risks >= model.fitted[study.model.kind].heads[0].threshold
    )
    return frame


def trial_study(held_out=(), adjust_for=("age", "stage"), **sections):
    document = {
        "name": "trial",
        "validation": {"held_out": held_out},
        "model": {"kind": "logistic"},
        "training": {"rounds": 6, "max_missing": 1.0},
        "variables": {
            "age": {"type": "number", "range": [0, 120]},
            "marker": {"type": "number", "range": [0.1, 2000], "log": True},
            "stage": {"type": "category", "levels": ["I", "II", "III", "IV"]},
            "sex": {"type": "category", "levels": ["F", "M"]},
        },
        "outcomes": {
            "death": {
                "column": "died",
                "positive": [1],
                "negative": [0],
                "time": "days",
                "horizon": 300,
            },
            "rash": {"column": "rash", "positive": [1], "negative": [0], "role": "report"},
        },
        "comparison": {
            "treatment": {"column": "drug", "treated": ["novel"], "reference": ["usual"]},
            "outcomes": ["death"],
            "follow_up": 500,
            "adjust_for": adjust_for,
        },
    }
    return Study.model_validate(document | sections)


def trial_table(seed, size=500, missing=0.02, sites=6):
    """A confounded trial with censoring, a rare stage and a rare adverse event."""
    random = np.random.default_rng(seed)
    age = random.normal(60, 12, size).clip(18, 100).round()
    stage = random.choice(4, size, p=[0.45, 0.3, 0.2, 0.05])
    treated = random.random(size) < expit((age - 60) / 20)
    hazard = np.exp((age - 60) / 20 + 0.3 * stage - 0.4 * treated) / 1100
    death, lost = random.exponential(1 / hazard), random.exponential(1200, size)
    table = pd.DataFrame(
        {
            "site": random.integers(sites, size=size).astype(str),
            "age": age,
            "marker": random.lognormal(3, 1, size).clip(0.1, 2000).round(2),
            "stage": np.array(["I", "II", "III", "IV"])[stage],
            "sex": random.choice(["F", "M"], size),
            "drug": np.where(treated, "novel", "usual"),
            "died": (death <= lost).astype(int),
            "days": np.ceil(np.minimum(death, lost)),
            "rash": (random.random(size) < 0.06).astype(int),
        }
    )
    for name in ("marker", "stage", "sex"):
        table[name] = table[name].mask(random.random(size) < missing)
    return table


def sites_of(study, table):
    patients = from_frame(study, table)
    return {
        name: patients.take((table["site"] == name).to_numpy()) for name in table["site"].unique()
    }


def run_trial(table, analysis=chapters, **study):
    study = trial_study(**study)
    return run(study, sites_of(study, table), analysis)
