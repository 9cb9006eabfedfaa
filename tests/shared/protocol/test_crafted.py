"""Crafted queries whose failure would tell of a site's patients, or that would break a bound.

A failure's code is neither masked nor noised, so such a query must be refused unread or answered.
"""

import numpy as np
import pytest

from hepafed_shared.analyses.regression.design import Design, Factor, Numeric
from hepafed_shared.analyses.regression.private import BoundedStep
from hepafed_shared.analyses.regression.rows import Problem
from hepafed_shared.analyses.regression.sample import Sample
from hepafed_shared.data.loading import from_frame
from hepafed_shared.protocol.preprocessing import NumberSummary
from hepafed_shared.protocol.rows import Rows
from tests.support.regressions import regression_study, regression_table

STUDY = regression_study("death", privacy={"epsilon": 1.0})
CLOCK = np.array([np.linspace(0, 2000, 24), np.linspace(0, 1, 24)])


def step(covariate, clock=CLOCK):
    return BoundedStep(
        problem=Problem(sample=Sample(response="death"), design=Design(covariates=(covariate,))),
        ends=np.array([0.2, 0.4, 0.7, 1]),
        clock=clock,
        whitening=np.eye(2)[:, 1:],
        point=np.zeros(5),
    )


def test_a_value_beyond_a_factors_levels_does_not_fail_the_answer():
    table = regression_table(size=40).assign(age=np.r_[[50.0] * 39, 95])
    query = step(Factor(variable="age", codes=(0,) * 89 + (1,), leads=(0, 1)))
    without, with_oldest = (
        query.tally(Rows(STUDY, from_frame(STUDY, own))) for own in (table[:-1], table)
    )
    assert 0 < np.linalg.norm(with_oldest - without) <= query.sensitivity(STUDY)


def test_a_matrix_that_would_fit_only_one_number_of_patients_is_refused():
    with pytest.raises(ValueError, match="mixing"):
        Numeric(variable="age", centre=60, mixing=np.ones((200, 1, 1)))


def test_a_clock_in_which_one_patients_search_would_mislead_the_next_is_refused():
    age = Numeric(variable="age", centre=60, mixing=np.ones((1, 1)))
    assert step(age).size(STUDY)
    with pytest.raises(ValueError, match="clock"):
        step(age, np.where(np.arange(24) < 10, CLOCK, np.nan)).size(STUDY)


def test_knots_so_close_that_a_value_between_them_would_overflow_are_refused():
    with pytest.raises(ValueError, match="knots"):
        NumberSummary(missing=0, median=1, mean=0, sd=1, knots=(-1e-320, 1e-320), scores=(0, 1))
