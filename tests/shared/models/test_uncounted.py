"""With one site held out and a regression at all sites, a fifth of the events is not counted."""

from types import SimpleNamespace

import numpy as np
import pytest
from lifelines import CoxPHFitter

from hepafed_shared.models.base_rates import base_rates
from hepafed_shared.protocol.held_out import count_blur
from hepafed_shared.protocol.program import known
from tests.support.fitting import NUMBER, TIMED, Trained, frame_of, study_of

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


def test_a_blurred_base_rate_is_not_rounded_as_well():
    """The rate is no further off than the blur, which leaves a guess right one time in five."""
    study = study_of("logistic", {"x": NUMBER}, **SECTIONS)
    plan, random, misses = SimpleNamespace(study=study), np.random.default_rng(0), []
    plan.roles = SimpleNamespace(training=("a", "b", "c"))
    encoding = Trained(study, patients(0, 200)).model.encoding
    for events in random.integers(15, 60, 1000):
        blurred = events + random.normal(0, count_blur(study))
        total = SimpleNamespace(values=np.array([180, blurred, 180]), noise=0.0)
        plan.ask = lambda *_, total=total: known(total)
        with pytest.raises(StopIteration) as done:
            next(base_rates(plan, plan.roles.training, encoding))
        misses.append(180 * done.value.value.shares[0] - events)
    assert np.std(misses) < 2.1
    assert np.mean(np.abs(misses) < 0.5) == pytest.approx(1 / 5, abs=0.03)
