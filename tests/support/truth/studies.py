"""The studies whose every number is checked, with their patients in one place."""

import tempfile
from functools import cache, cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np

from hepafed.scoring.predictor import Predictor
from hepafed_server.conduct import conduct
from hepafed_server.report.study import findings_of
from hepafed_server.transport.journal import Journal
from hepafed_shared.data.loading import load_sites
from hepafed_shared.models.given import finished_model, validating
from hepafed_shared.models.neural.learner import Learner
from hepafed_shared.study.file import load_study
from hepafed_simulation.cohorts import COHORTS
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.pooled import PooledRows, split
from tests.support.direct import DirectLink
from tests.support.finished import cohort, published_study, trained
from tests.support.studies import sites_of

_SMALL = ["training.rounds=10", "model.widths=[4, 4, 4]", "model.head=4"]
_COX = "outcome='failure_2y',covariates=['sex','alb','bili'],splines={bili=3},missing='complete'"
_LOGISTIC = "outcome='death_6m',covariates=['AGE','SEX','RCONSC'],interactions=[['AGE','SEX']]"
_LINEAR = "outcome='RSBP',covariates=['AGE','RCONSC']"
REAL = {
    "pbc3": [f"regressions.cox={{{_COX}}}"],
    "ist30": [*_SMALL, f"regressions={{logistic={{{_LOGISTIC}}},linear={{{_LINEAR}}}}}"],
}
DEMOS = {"avb": (1.0, _SMALL), "decompensation": (0.2, ["training.rounds=5"])}
"""The scale and the settings."""


def _of_a_bundle():
    given, document = trained("spline"), {"name": "second", "validation": {"recalibrate": "slope"}}
    rows = cohort(1500, 4, intercept=-0.5, slope=0.8, lost=0.1, competing=0.2)
    return validating(document, given, "the study"), given, rows


def _of_an_equation():
    study = published_study({"baseline_survival": 0.8}, validation={"recalibrate": "intercept"})
    return study, None, cohort(800, 1, lost=0.1)


FINISHED = {"validation": _of_a_bundle, "published": _of_an_equation}
"""Each gives its study, the bundle that this pins, and its patients."""


class Pooled:
    """What a statistician would hold. Nothing here comes from a sum over sites."""

    def __init__(self, name, patients, completed, exchanges, stepped=(), checked=(), given=None):
        self.name, self.completed, self.exchanges = name, completed, exchanges
        self.study, self.roles = completed.proposal.study, completed.proposal.roles
        self.model = finished_model(self.study, given) if self.study.finished else completed.model
        """The one that was evaluated, and so the parent of a recalibrated one."""
        self.stepped, self.checked = stepped, checked
        """A network's weights before each step, and by round where its tuning loss was taken."""
        self.sites = split(self.study, patients)
        self.rows = PooledRows(self.sites.values())
        """`rows.screened` is everyone, eligible or not, and `rows.mask(cohort)` chooses."""

    def patients(self, cohort, site=None):
        """As `Patients`: values, labels, events, times and treated."""
        return (self.rows if site is None else self.sites[site]).of(cohort)

    def site_of(self, cohort):
        names = [[name] * int(rows.mask(cohort).sum()) for name, rows in self.sites.items()]
        return np.concatenate(names)

    def log_odds(self, cohort, outcome, kind=None):
        """From the saved model, as `hepafed predict` gives them, for `patients(cohort)`."""
        kind = kind or self.study.model.kind
        return self._log_odds[kind][self.rows.mask(cohort), self.study.predicted.index(outcome)]

    def named(self, label):
        """The variable or outcome with this label, which a figure may have cut short."""
        labels = {self.study.label(n): n for n in (*self.study.columns, *self.study.outcomes)}
        if label.endswith("…"):
            return next(name for own, name in labels.items() if own.startswith(label[:-1]))
        return labels[label]

    @property
    def names(self):
        """The study's words, whose digits are no results."""
        study = self.study
        words = [*map(study.label, (*study.columns, *study.outcomes)), *self.sites, study.name]
        words += [getattr(variable, "unit", None) or "" for variable in study.columns.values()]
        return [w for w in words if any(map(str.isalpha, w)) and any(map(str.isdigit, w))]

    @cached_property
    def findings(self):
        done = self.completed
        return findings_of(done.proposal, done.findings, done.results["exchanges"])

    @cached_property
    def _log_odds(self):
        bundle = self.completed.bundle.model_copy(update={"model": self.model})
        values = self.rows.screened.values
        return {kind: Predictor(bundle, kind).log_odds(values) for kind in self.model.fitted}


class _CountingLink(DirectLink):
    exchanges = 0

    def exchange(self, *arguments):
        self.exchanges += 1
        return super().exchange(*arguments)


@cache
def pooled(name, real_data=None, *settings):
    if name in FINISHED:
        study, given, rows = FINISHED[name]()
        return _conducted(name, study, sites_of(study, rows), given)
    if name in REAL:
        file = Path(__file__).parents[3] / "examples" / f"{name}.toml"
        return _run(name, file, real_data / f"{name}.csv", [*REAL[name], *settings])
    scale, usual = DEMOS[name]
    with tempfile.TemporaryDirectory() as folder:
        COHORTS[name](Path(folder), 1, scale)
        return _run(name, Path(folder, "study.toml"), Path(folder, "sites"), [*usual, *settings])


def _run(name, file, data, settings):
    study = load_study(file, settings)
    return _conducted(name, study, load_sites(study, data))


def _conducted(name, study, patients, given=None):
    consortium = Consortium.of(study, patients, given=given)
    link = _CountingLink(consortium)
    stepped, checked, step, check = [], {}, Learner.step, Learner.check

    def noted_step(learner, *arguments):
        stepped.append(learner.current.weights)
        step(learner, *arguments)

    def noted_check(learner, done, *arguments):
        checked[done] = learner.current.weights
        check(learner, done, *arguments)

    with patch.multiple(Learner, step=noted_step, check=noted_check):
        completed = conduct(consortium.proposal, link, Journal(None, ""), given=given)
    return Pooled(name, patients, completed, link.exchanges, stepped, checked, given)
