"""What a bundle holds does not give away a few patients."""

import numpy as np
import pytest

from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.summaries import Summarizer
from hepafed_shared.models.timelines import Timeline
from hepafed_shared.protocol.outcomes import COMPETING
from hepafed_shared.stats.quantiles import Histogram
from tests.support.fitting import NUMBER, Trained, frame_of, study_of
from tests.support.studies import small_study


def test_the_commonest_value_is_the_median_unless_enough_patients_have_it():
    study, ages = small_study(), np.arange(20.0, 61)

    def commonest(youngest):
        found = Histogram(ages, np.r_[youngest, np.ones(40)])
        summarizer = Summarizer(study, found.counts.sum(), 0, 1)
        return summarizer.number(study.inputs["age"], 0, found).commonest

    assert [commonest(youngest) for youngest in (1, 3, 5)] == [40, 39, 20]


def test_a_rare_causes_rate_is_the_same_for_every_small_count():
    def rate(events):
        counts = np.array([[10, 10, 200 - events], [20, 20, 0], [events, 0, 0]], float)
        timeline = Timeline(2, np.array([1.0, 2]), counts, 0)
        return timeline.baseline(Gate(5), COMPETING, 2, 8)[1].round(1).item()

    assert rate(1) == rate(2) == rate(3) == rate(4) < rate(5)


@pytest.mark.parametrize("kind", ["logistic", "spline", "boosted", "ai-avb"])
@pytest.mark.parametrize(("events", "risk"), [(1, 0.01), (4, 0.01), (498, 0.99)])
def test_an_outcome_too_rare_to_learn_has_the_risk_of_the_smallest_cell(kind, events, risk):
    x = np.random.default_rng(0).normal(size=500)
    frame = frame_of(x=x, status=1 * (np.arange(500) < events))
    study = study_of(kind, {"x": NUMBER}, training={"rounds": 4})
    assert Trained(study, frame).risks(frame) == pytest.approx(risk)
