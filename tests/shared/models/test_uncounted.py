"""With one site held out and a regression at all sites, a fifth of the events is not counted."""

import numpy as np
import pytest
from lifelines import CoxPHFitter

from hepafed_shared.models.regression.uncounted import UncountedRegression
from hepafed_shared.protocol.rows import Rows
from tests.support.fitting import BINARY, NUMBER, TIMED, Trained, frame_of, study_of
from tests.support.studies import from_frame, sites_of
from tests.support.terms import recorded

VARIABLES = {
    "x": NUMBER,
    "marker": {"type": "number", "range": [0, 100]},
    "level": {"type": "category", "levels": [0, 1]},
}
SECTIONS = {
    "validation": {"held_out": ["d"]},
    "regressions": {"r": {"outcome": "event", "covariates": ["x"]}},
}


def patients(seed, size):
    random = np.random.default_rng(seed)
    x, marker = random.normal(size=size), random.lognormal(0, 1, size).clip(0, 100)
    level = 1 * (random.random(size) < 0.3)
    time = random.exponential(12 * np.exp(-x - 0.5 * np.log(marker) - 0.7 * level))
    last = random.uniform(1, 6, size)
    return frame_of(
        site=list("abcd") * (size // 4),
        x=x,
        marker=marker,
        level=level,
        time=np.minimum(time, last),
        status=1 * (time <= last),
    )


def effects(trained):
    terms = trained.function.equations(trained.fitted)[0].terms
    own = [terms[place].effect for place in (0, 1, 3)]  # The third is the reference level.
    return np.array([[effect.value, effect.error] for effect in own]).T


@pytest.mark.parametrize("seed", range(5))
def test_a_cox_model_is_still_that_of_the_whole_training_cohort(seed):
    frame = patients(seed, 1200)
    trained = Trained(study_of("cox", VARIABLES, TIMED, **SECTIONS), frame)
    counted = Trained(study_of("cox", VARIABLES, TIMED, validation={"held_out": ["d"]}), frame)
    (values, errors), (true_values, true_errors) = effects(trained), effects(counted)
    # An outlier who is most of the hazard in a risk set is left out of that set's mean.
    assert errors == pytest.approx(true_errors, rel=0.11 if frame.marker.max() > 40 else 0.05)
    own = frame.query("site != 'd'")
    theirs = CoxPHFitter().fit(
        own[[*VARIABLES, "time", "status"]], "time", "status", fit_options={"step_size": 0.3}
    )
    assert (abs(values - true_values) < 0.1 * theirs.standard_errors_).all()
    risk = 1 - theirs.predict_survival_function(own, [3]).mean(axis=None)
    assert trained.risks(own).mean() == pytest.approx(risk, abs=0.006)


def with_held_out_events(seed, events):
    frame = patients(seed, 800).assign(time=3.0)
    frame.loc[frame.query("site == 'd' and status == 1").index[events:], "status"] = 0
    return frame


def events_by_the_fit(seed, held_out):
    """The share that is set aside, and the training events that the model's risks leave out."""
    frame = with_held_out_events(seed, held_out)
    trained = Trained(study_of("logistic", VARIABLES, BINARY, **SECTIONS), frame)
    own = frame.query("site != 'd'")
    aside = trained.model.encoding.aside
    rows = Rows(trained.study, from_frame(trained.study, own))
    fitted = own[own.id.isin(rows.of("training").ids[rows.fitted("training", aside)])]
    assert trained.risks(fitted).sum() == pytest.approx(fitted.status.sum(), abs=0.01)
    return aside, own.status.sum() - fitted.status.sum()


def test_a_fit_leaves_some_events_out_where_a_held_out_site_withholds_its_own():
    """A model's risks add up to its patients' events, and its sums nearly give that total."""
    shares, left_out = np.array([events_by_the_fit(seed, 1 + seed % 4) for seed in range(20)]).T
    assert 0 < shares.min() <= shares.max() <= 0.05
    assert left_out.mean() >= 5 and left_out.std() > 1.5


@pytest.mark.parametrize("held_out", [0, 5, 40])
def test_no_one_is_left_out_where_it_has_none_to_withhold(held_out):
    assert events_by_the_fit(0, held_out) == (0, 0)


@pytest.mark.parametrize(("size", "described"), [(160, False), (1200, True)])
def test_the_uncounted_give_no_gradient_where_their_events_may_be_few(size, described):
    study = study_of("cox", VARIABLES, TIMED, **SECTIONS)
    queries = [ask.query for ask, _ in recorded(study, sites_of(study, patients(0, size)))[1]]
    own = [query.centres is not None for query in queries if isinstance(query, UncountedRegression)]
    assert own and any(own) == described
