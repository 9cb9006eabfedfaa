"""One patient moves no answer by more than its declared sensitivity.

The queries are those that whole studies really ask, and every `Query` class in the package must
be among them. So a new kind of query fails here until a study below asks it.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from hepafed_server.programs.study import study_program
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import load_sites
from hepafed_shared.models.boosted import private as private_trees
from hepafed_shared.models.neural.update import Update
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.query import RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.file import load_study
from hepafed_simulation.cohorts import COHORTS
from hepafed_simulation.consortium import Consortium
from tests.support.direct import DirectLink
from tests.support.queries import query_kinds

# An update's randomness is drawn by position. test_random_sensitivity.py has it switched on.
STILL = [
    "training.rounds=2",
    "training.augmentation=0",
    "model.dropout=0",
    "training.sampling_rate=1",
]
AVB = [
    "model.widths=[4,4,8]",
    "model.head=8",
    *(
        f"regressions.{outcome}={{outcome='{outcome}',covariates=['age','sex','albi'],"
        "splines={age=3},interactions=[['sex','albi']],imputations=5}"
        for outcome in ("death_1y", "icu", "meld")
    ),
]
STUDIES = {
    "avb": ("avb", 1.0, [*AVB, "validation.folds=2"]),
    "private avb": ("avb", 1.0, [*AVB, "privacy.epsilon=30"]),
    "graph": (
        "decompensation",
        0.05,
        ["training.start=scratch", 'validation.held_out=["hospital-03"]'],
    ),
    "private graph": ("decompensation", 0.05, ["privacy.epsilon=30", "training.start=scratch"]),
    "by site": ("avb", 0.3, ["model={kind='logistic'}", "validation.folds=sites"]),
    "cox": (
        "avb",
        0.1,
        ["model={kind='cox'}", "outcomes.icu.role=report", 'validation.held_out=["hospital-03"]'],
    ),
    "private count": ("avb", 0.1, ["model={kind='none'}", "privacy.epsilon=30"]),
    "boosted": ("avb", 0.5, ["model={kind='boosted',trees=2}"]),
    "private boosted": (
        "decompensation",
        0.2,
        ["model={kind='boosted',trees=2}", "privacy.epsilon=50"],
    ),
}


class _Unprinted(dict):
    def __repr__(self):
        return "..."


def _recorded(program, asked):
    sums = None
    while True:
        try:
            asks = program.send(sums)
        except StopIteration:
            return
        asked.update({(ask.release, type(ask.query)): ask for ask in asks})
        sums = yield asks


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """For each study: itself, some patients, and the last query of each of its releases."""
    found = _Unprinted()
    for name, (cohort, scale, changes) in STUDIES.items():
        folder = tmp_path_factory.mktemp(cohort)
        COHORTS[cohort](folder, 1, scale)
        study = load_study(folder / "study.toml", STILL + changes)
        consortium = Consortium.of(study, load_sites(study, folder / "sites"))
        proposal, asked = consortium.proposal, {}
        plan = plan_of(proposal.study, proposal.roles)
        federation = Federation(
            proposal.fingerprint, plan, DirectLink(consortium), Journal(None, "")
        )
        with patch.object(private_trees, "SIGNAL", 0):  # So few patients would get no trees.
            federation.run(_recorded(study_program(plan), asked))
        patients = Patients.pooled(list(consortium.patients.values()))
        some = patients.take(np.random.default_rng(0).permutation(len(patients))[:40])
        found[name] = proposal, some, list(asked.values())
    return found


def test_every_kind_of_query_is_asked_by_a_study_here(studies):
    assert query_kinds() == {type(ask.query) for *_, asks in studies.values() for ask in asks}


def _extreme_patient(study, like, random):
    def value(variable):
        ends = variable.range if variable.type == "number" else (0, len(variable.levels) - 1)
        return random.choice([*ends, np.nan], p=[0.45, 0.45, 0.1])

    def outcomes(*choices):
        return pd.DataFrame({name: [float(random.choice(choices))] for name in study.outcomes})

    values = like.values.iloc[:1].copy()
    for name, variable in study.columns.items():
        # Most patients that are extreme in everything are not eligible, and so move nothing.
        if random.random() < random.choice([0.15, 1.0]):
            values[name] = float(value(variable))
    return replace(
        like.take(np.array([0])),
        ids=pd.Index([f"new {random.integers(10**9)}"]),
        values=values,
        labels=outcomes(0, 1, 1, np.nan),
        events=outcomes(0, 1, 1, np.nan),
        times=outcomes(0, 1, 30, 300, 1e9, np.nan),
        included=np.array([random.random() < 0.9]),
        treated=np.array([random.choice([0.0, 1.0])]),
    )


def _crafted(value, random, factor):
    """The query as a dishonest coordinator might send it: its numbers and weights replaced."""
    if isinstance(value, BaseModel):
        fields = {
            name: _crafted(getattr(value, name), random, factor)
            for name in type(value).model_fields
        }
        try:
            return type(value)(**fields)
        except ValueError:
            return value  # A site would refuse it unread.
    if isinstance(value, dict):
        return {key: _crafted(each, random, factor) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(_crafted(each, random, factor) for each in value)
    if isinstance(value, np.ndarray) and random.random() < 0.7:
        return ((value + random.normal(0, 0.1, value.shape)) * factor).astype(value.dtype)
    if isinstance(value, float) and random.random() < 0.2:
        return value * factor
    return value


def _answer(query, rows):
    try:
        with np.errstate(all="ignore"):
            query.size(rows.study)  # A site refuses here what is malformed, before it reads a row.
            return query.answer(rows, RandomSource(np.random.default_rng(0), lambda values: values))
    except ValueError:
        return None


@pytest.mark.parametrize("name", STUDIES)
@settings(max_examples=30, phases=[Phase.explicit, Phase.generate])
@example(seed=7051, factor=-30.0)  # Magnifies any rounding that depends on a patient's place.
@given(
    seed=st.integers(0, 2**32 - 1), factor=st.sampled_from([None, None, -30.0, 1e6, 1e25, np.nan])
)
def test_one_patient_moves_an_answer_by_at_most_its_sensitivity(studies, name, seed, factor):
    proposal, patients, asks = studies[name]
    study, random = proposal.study, np.random.default_rng(seed)
    others = patients.take(np.arange(random.choice([0, 1, 40])))
    more = Patients.pooled([others, _extreme_patient(study, patients, random)])
    rows = {
        role: [Rows(study, each, held_out=role) for each in (others, more)]
        for role in (True, False)
    }
    for ask in asks:
        # Only differential privacy is promised against a coordinator that crafts its queries.
        query = _crafted(ask.query, random, factor) if factor and study.private else ask.query
        if isinstance(query, Update):
            query = Update(model=query.model, sampling_rate=1.0)
        for role in {site in proposal.roles.held_out for site in ask.sites}:
            before, after = (_answer(query, each) for each in rows[role])
            assert (before is None) == (after is None), f"{ask.release}: failure reveals a patient"
            assert before is not None or query is not ask.query
            if before is not None:
                assert before.shape == after.shape == (query.size(study),)
                moved = np.linalg.norm(after - before)
                assert moved <= query.sensitivity(study) * (1 + 1e-6), ask.release
