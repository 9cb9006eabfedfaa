import math
from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.boosted import private
from hepafed_shared.models.boosted.forest import binned
from hepafed_shared.models.boosted.queries import NodeHistograms
from hepafed_shared.models.boosted.settings import BoostedSettings
from hepafed_shared.protocol.rows import Rows
from tests.support.fitting import NUMBER, Trained, frame_of, study_of
from tests.support.studies import sites_of
from tests.support.terms import recorded

VARIABLES = dict.fromkeys("wxyz", NUMBER)


def patients(size, seed):
    w, x, y, z = (random := np.random.default_rng(seed)).normal(size=(4, size))
    truth = 0.5 * w + np.where(y > 0, 1.5, -0.5) * x + 1.5 * ((z > 0.5) & (w < 0)) - 1
    status = (random.random(size) < expit(truth)).astype(int)
    return frame_of(w=w, x=x, y=y, z=np.where(random.random(size) < 0.1, np.nan, z), status=status)


@pytest.fixture(scope="module")
def trained():
    return Trained(study_of("boosted", VARIABLES), patients(4000, 0))


def test_it_finds_interactions_as_well_as_scikit_learns_pooled_trees(trained):
    frame, fresh = patients(4000, 0), patients(10_000, 1)
    theirs = HistGradientBoostingClassifier(max_leaf_nodes=8, random_state=0)
    theirs.fit(frame[list(VARIABLES)], frame.status)
    ours, pooled, linear = (
        roc_auc_score(fresh.status, scores)
        for scores in (
            trained.log_odds(fresh),
            theirs.decision_function(fresh[list(VARIABLES)]),
            trained.log_odds(fresh, "logistic"),
        )
    )
    assert ours > pooled - 0.01 > linear + 0.05
    assert trained.risks(fresh).mean() == pytest.approx(fresh.status.mean(), abs=0.02)


def test_no_leaf_holds_only_a_few_patients(trained):
    bins = binned(trained.study, trained.preprocessing, trained.values(patients(4000, 0)))
    (forest,) = trained.function.forests(trained.fitted)
    sizes = np.concatenate([np.bincount(forest.places(tree, bins)) for tree in range(len(forest))])
    assert len(forest) > 10
    assert sizes[sizes > 0].min() >= trained.study.privacy.min_cell


def test_no_patient_is_alone_in_a_bin_that_the_trees_follow():
    study, frame = study_of("boosted", VARIABLES, model={"trees": 6}), patients(200, 0)
    plan, seen = recorded(study, sites_of(study, frame))
    rows = Rows(plan.study, from_frame(plan.study, frame))
    counts = [
        table.sum(axis=0)[:, 0]
        for ask, _ in seen
        if isinstance(ask.query, NodeHistograms)
        for table in ask.query.read(ask.query.tally(rows))
    ]
    assert len(counts) > 20
    assert min(own[own > 0].min() for own in counts) >= study.privacy.min_cell


def test_trees_stop_early_where_there_is_nothing_to_learn():
    frame = patients(1500, 0).assign(status=np.random.default_rng(3).integers(2, size=1500))
    trained = Trained(study_of("boosted", VARIABLES), frame)
    assert (
        trained.results["boosting"]["event"].trees < BoostedSettings().trees
    )  # Half of the two forests' most.
    assert trained.log_odds(patients(2000, 1)).std() < 0.2


def test_shapley_values_are_the_sum_over_all_coalitions(trained):
    values, players = trained.values(patients(40, 2)), {"w": 0, "x": 1, "y": 2, "z": 0}
    background = values.iloc[1:]

    def worth(taken):
        own = {name: values[name].iloc[0] for name, player in players.items() if taken[player]}
        return trained.function.predict(trained.fitted, background.assign(**own)).mean()

    expected = np.zeros(3)
    for taken, player in product(product([0, 1], repeat=3), range(3)):
        if not taken[player]:
            gain = worth(np.eye(3)[player] + taken) - worth(taken)
            expected[player] += gain / (3 * math.comb(2, sum(taken)))
    assert trained.function.shapley(trained.fitted, values, players)[0] == pytest.approx(expected)


def test_a_private_study_has_trees_only_where_they_repay_their_budget():
    study, fresh = study_of("boosted", VARIABLES, privacy={"epsilon": 3}), patients(10_000, 1)
    few, many = (Trained(study, patients(size, 0)) for size in (2000, 2 * private.SIGNAL))
    assert few.results["boosting"]["event"].trees == 0 < many.results["boosting"]["event"].trees
    spline = Trained(study_of("spline", VARIABLES), patients(2 * private.SIGNAL, 0))
    with_trees, without = (
        roc_auc_score(fresh.status, own.log_odds(fresh)) for own in (many, spline)
    )
    assert with_trees > without + 0.02
