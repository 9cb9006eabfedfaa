"""Tries to rebuild patients from a study's journal, which holds each query and its sum.

All patients are made up. Four attempts each give guesses at whole rows of the model's inputs:

- Lone columns. If one patient alone has a level, its row of a regression's information matrix is
  that patient's inputs, times a number.
- Lone units. The same holds for a first-layer unit that only one patient of a round reaches.
- Inverting the regressions. Dummy patients are fitted until all gradients and information match.
- Inverting a round of the network in the same way (Geiping and others, NeurIPS 2020).

The inversions are also told each input's sorted values, which is more than the histograms give.
A patient is recovered if a guess is within 0.1 deviations in every input. Patients who were not
trained on show what chance does. A study of 12 without the protections is the control.

python benchmarks/reconstruction.py [STUDY...]
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from hepafed_server.transport import federation
from hepafed_shared.analyses.patients.measurements import Histograms
from hepafed_shared.data.loading import from_frame, load_sites
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.models.neural.layers import Pass
from hepafed_shared.models.neural.network import network_of
from hepafed_shared.models.neural.update import Update
from hepafed_shared.models.regression.design import Design
from hepafed_shared.models.regression.sums import TargetRegression
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.preprocessing import Form, NumberSummary, Preprocessing
from hepafed_shared.protocol.query import Query, Sum
from hepafed_shared.study.file import load_study
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts import COHORTS
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.pooled import pool
from hepafed_simulation.simulate import rehearse

FORMS: tuple[Form, ...] = ("linear", "scores")
NEAR = 0.1
STEPS = {20: (3000, 300), 100: (12_000, 300), 5000: (500, 60), 10**7: (100, 60)}
"""Of the inversion of the regressions and of a round, in a study of up to so many patients."""
Sites = dict[str, Patients]


@dataclass
class Journal:
    study: Study
    sums: list[tuple[Query, np.ndarray]]
    trained_on: dict[Form, np.ndarray]
    """The truth, as a regression's inputs and as a network's."""
    others: dict[Form, np.ndarray]

    def of(self, kind: type[Query]) -> list[tuple[Any, np.ndarray]]:
        return [(query, values) for query, values in self.sums if isinstance(query, kind)]

    @property
    def steps(self) -> tuple[int, int]:
        return next(own for most, own in STEPS.items() if len(self.trained_on["linear"]) <= most)

    def regressions(self) -> list[tuple[TargetRegression, np.ndarray]]:
        """The steps of the logistic regressions, with straight lines and with curves."""
        return [
            (query, values)
            for query, values in self.of(TargetRegression)
            if query.target.cause is None and query.wanted in ("first", "gradient", "information")
        ]


def journal_of(study: Study, sites: Sites, outsiders: Patients | None = None) -> Journal:
    consortium, sums, real = Consortium.of(study, sites), [], federation._sum
    study, training = consortium.proposal.study, consortium.proposal.roles.training

    def noted(ask: Any, *rest: Any) -> Sum:
        total = real(ask, *rest)
        if ask.sites == training:
            sums.append((ask.query, total.values))
        return total

    with mock.patch.object(federation, "_sum", noted):
        inputs = rehearse(consortium).bundle.model.encoding.preprocessing
    rows = pool(study, sites)
    groups = rows.of("training"), outsiders or rows.of("internal")
    forms = ({form: inputs.apply(study, own.values, form) for form in FORMS} for own in groups)
    return Journal(study, sums, *forms)


def lone_columns(journal: Journal) -> Iterator[np.ndarray]:
    for query, values in journal.regressions():
        columns = list(query.columns)
        if query.wanted != "gradient" and query.target.form == "linear":
            usual = Design.of(query.target.encoding.preprocessing, "linear").usual
            information = symmetric(values[2 + len(columns) :])
            apart = information[1:] - np.outer(usual[columns], information[0])
            guesses = np.tile(usual, (len(columns), 1))
            guesses[:, columns] = apart[:, 1:] / apart[:, :1]
            yield guesses


def lone_units(journal: Journal) -> Iterator[np.ndarray]:
    for query, values in journal.of(Update):
        for kind, change in query.read(journal.study, values).changes.items():
            network = network_of(journal.study, query.model.encoding, kind)
            parts = Pass(network.layers, torch.tensor(change))
            for layer in network.layers:
                if layer.inputs == network.width:
                    matrix, bias = parts.parameters(layer)
                    yield (matrix / bias).T.numpy()


def _fitted(
    truth: np.ndarray, patients: int, heads: int, steps: int, mismatch: Callable[..., torch.Tensor]
) -> np.ndarray:
    """Dummy inputs, with labels, that lessen `mismatch` and have the true inputs' distributions.

    Noise that dies down shakes the dummies out of false minima.
    """
    shares = (np.arange(patients) + 0.5) / patients
    ordered = np.quantile(truth, shares, axis=0, method="inverted_cdf").astype(np.float32)
    x = torch.tensor(0.3 * np.random.default_rng(0).permuted(ordered, axis=0), requires_grad=True)
    y, ordered = torch.zeros(patients, heads, requires_grad=True), torch.tensor(ordered)
    optimizer = torch.optim.Adam([x, y], betas=(0.9, 0.99))
    for done in np.arange(steps) / steps:
        optimizer.zero_grad()
        (mismatch(x, y.sigmoid()) + 0.03 * ((x.sort(dim=0).values - ordered) ** 2).sum()).backward()
        optimizer.param_groups[0]["lr"] = 0.3 * min(1, 4 * (1 - done))
        optimizer.step()
        with torch.no_grad():
            x += 0.1 * max(0, 1 - 1.15 * done) * torch.randn_like(x)
            x.clamp_(ordered[0], ordered[-1])
    return x.detach().numpy()


def _at_knots(inputs: Preprocessing, x: torch.Tensor) -> torch.Tensor:
    """From the columns of a straight-line model to those of a spline."""
    blocks = []
    for name, own in inputs.slices("linear").items():
        summary, block = inputs.variables[name], x[:, own]
        if isinstance(summary, NumberSummary) and summary.knots:
            knots = (torch.tensor(summary.knots) - summary.mean) / summary.sd
            place = ((block[:, :1] - knots[:-1]) / knots.diff()).clamp(0, 1).sum(1, keepdim=True)
            blocks += [(1 - (place - torch.arange(len(knots))).abs()).relu(), block[:, 1:]]
        else:
            blocks.append(block)
    return torch.cat(blocks, 1)


def inverted_regressions(journal: Journal) -> Iterator[np.ndarray]:
    study, steps = journal.study, []
    # A very large study has time for the regressions of its first outcome only.
    outcomes = study.predicted[: 1 if len(journal.trained_on["linear"]) > 5000 else None]
    for query, values in (
        own for own in journal.regressions() if own[0].target.outcome in outcomes
    ):
        blur = query.blur(study, values) if study.privacy.min_cell > 1 else None
        weights = 1 / (1 + 10 * (np.zeros(len(values)) if blur is None else blur))
        arrays = query.point, values[1:], weights[1:]
        head = study.predicted.index(query.target.outcome)
        steps.append((query, head, *(torch.tensor(a, dtype=torch.float32) for a in arrays)))

    def mismatch(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        total = x.new_tensor(1e-6)
        forms = {"linear": x, "knots": _at_knots(steps[0][0].target.encoding.preprocessing, x)}
        for query, head, point, sums, weights in steps:
            columns = forms[query.target.form]
            design = torch.nn.functional.pad(columns[:, query.columns], (1, 0), value=1)
            risk = (design @ point).sigmoid()
            words = (labels[:, head] - risk) @ design
            if query.wanted != "gradient":
                information = (design.T * risk * (1 - risk)) @ design
                words = torch.cat([words, information[*torch.triu_indices(*information.shape)]])
            total = total + (((words - sums) * weights) ** 2).sum()
        return total

    truth = journal.trained_on["linear"]
    yield _fitted(truth, len(truth), len(study.predicted), journal.steps[0], mismatch)


def inverted_round(journal: Journal) -> Iterator[np.ndarray]:
    """The last round, by which every layer has a gradient."""
    study, (query, values) = journal.study, journal.of(Update)[-1]
    found, kind = query.read(study, values), study.model.kind
    network = network_of(study, query.model.encoding, kind)
    weights = torch.tensor(query.model.fitted[kind].weights, dtype=torch.float32).requires_grad_()
    seen, patients = -torch.tensor(found.changes[kind], dtype=torch.float32), round(found.patients)
    # What a network appends to the inputs, such as its start, is held at a typical patient's.
    typical = {name: [np.mean(getattr(own, "range", 0))] for name, own in study.columns.items()}
    appended = torch.tensor(network.inputs(pd.DataFrame(typical))[:, network.width :]).float()

    def mismatch(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        inputs = torch.cat([x, appended.expand(patients, -1)], 1)
        logits = network.forward(Pass(network.layers, weights), inputs)
        loss = network.losses(logits, labels, network.features_in(inputs)).sum()
        (gradient,) = torch.autograd.grad(loss, weights, create_graph=True)
        return 10 * patients * (1 - torch.cosine_similarity(gradient, seen, dim=0))

    truth = journal.trained_on["scores"]
    yield _fitted(truth, patients, network.heads, journal.steps[1], mismatch)


def made_up(patients: int, min_cell: int) -> Journal:
    """Six numbers and two categories. One patient alone has the cause "fluke"."""
    numbers = {f"x{i}": {"type": "number", "range": [-6, 6]} for i in range(6)}
    document = {
        "name": "small",
        "validation": {"internal_share": 0.0},
        "privacy": {"min_cell": min_cell},
        "variables": numbers
        | {
            "sex": {"type": "category", "levels": ["F", "M"]},
            "cause": {"type": "category", "levels": ["viral", "alcohol", "fluke"]},
        },
        "outcomes": {"y": {"column": "y", "positive": [1], "negative": [0]}},
    }
    study, random, everyone = (
        Study.model_validate(document),
        np.random.default_rng(0),
        patients + 300,
    )
    table = pd.DataFrame(random.normal(size=(everyone, 6)).round(2), columns=list(numbers))
    table["sex"] = random.choice(["F", "M"], everyone)
    table["cause"] = ["fluke", *random.choice(["viral", "alcohol"], everyone - 1)]
    table["y"] = (table.x0 + random.logistic(size=everyone) > 0).astype(int)
    rows = from_frame(study, table)
    sites = {f"site {i}": rows.take(np.arange(i, patients, 3)) for i in range(3)}
    return journal_of(study, sites, rows.take(np.arange(patients, everyone)))


def demo(cohort: str) -> Journal:
    with tempfile.TemporaryDirectory() as folder:
        COHORTS[cohort](Path(folder), 1, 1.0)
        study = load_study(Path(folder, "study.toml"))
        return journal_of(study, load_sites(study, Path(folder, "sites")))


def report(name: str, journal: Journal) -> int:
    """Prints what each attempt recovers, and returns how many patients that is in all."""
    members = journal.trained_on["linear"]
    print(f"{name}: {len(members):,} patients trained on, {members.shape[1]} inputs")
    recovered = np.zeros(len(members), bool)
    attempts = lone_columns, lone_units, inverted_regressions, inverted_round
    for attempt, form in zip(attempts, FORMS * 2, strict=True):
        members, others = journal.trained_on[form], journal.others[form]
        with np.errstate(all="ignore"):
            guesses = np.vstack([np.full(members.shape[1], 1e6), *attempt(journal)])
        guesses = guesses[np.isfinite(guesses).all(axis=1)]
        # A regression has no column for a category's reference level.
        linear = [q.columns for q, _ in journal.regressions() if q.target.form == "linear"]
        seen = list(linear[-1]) if form == "linear" else slice(None)
        members, others, guesses = members[:, seen], others[:, seen], guesses[:, seen]
        gaps = [cdist(own, guesses, "chebyshev").min(axis=1) for own in (members, others)]
        auc = roc_auc_score([0] * len(members) + [1] * len(others), np.concatenate(gaps))
        recovered |= gaps[0] < NEAR
        print(
            f"  {attempt.__name__:21} recovers {(gaps[0] < NEAR).sum():3} "
            f"(and {(gaps[1] < NEAR).sum()} of {len(others):,} others); nearest guess "
            f"{gaps[0].min():.2f} off; AUC for who was trained on {auc:.2f}",
            flush=True,
        )
    last = {query.cohort: (query, values) for query, values in journal.of(Histograms)}
    query, values = last["training"]
    bins = np.concatenate([*query.read(journal.study, values).values()], axis=None)
    print(
        f"  single values that the histograms show, unlinked: {(bins == 1).sum() / bins.sum():.1%}"
    )
    return int(recovered.sum())


STUDIES: dict[str, Callable[[], Journal]] = {
    "avb": lambda: demo("avb"),
    "decompensation": lambda: demo("decompensation"),
    "60": lambda: made_up(60, 5),
    "12-unprotected": lambda: made_up(12, 1),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    counts = {name: report(name, STUDIES[name]()) for name in sys.argv[1:] or STUDIES}
    sys.exit(any(bool(count) != name.endswith("unprotected") for name, count in counts.items()))
