"""A reader who subtracts the published figures from each other finds no small count."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hepafed_shared.analyses.performance.curves import coarse_roc
from hepafed_shared.analyses.performance.histograms import ScoreHistogram
from hepafed_shared.disclosure.gate import Gate
from tests.support.performance import OWN, evaluate, scored_frame, scored_study

Z = 1.959964


def corners(results, kind, outcome):
    """Every (events, others) above some score that the figures give away, however indirectly."""

    def of(key):
        return results[key].get(kind, {}).get("external", {}).get(outcome, {})

    size, counts, rates, drawn = (
        results["cohorts"]["external"]["patients"],
        *map(of, ("metrics", "classification", "curves")),
    )
    events, found = counts["events"], [(0, 0)]
    if events is None:
        assert not drawn
        assert not any(rates[name] for name in ("sensitivity", "specificity", "ppv", "npv", "f1"))
        return found
    patients = counts["patients"] or size
    others = patients - events
    found.append((events, others))
    if rates["true_positives"] is not None:
        found.append((rates["true_positives"], rates["false_positives"]))
    if rates["sensitivity"] is not None:
        found.append((rates["sensitivity"] * events, (1 - rates["specificity"]) * others))
    if rates["ppv"]:
        found.append((hits := rates["sensitivity"] * events, hits / rates["ppv"] - hits))
    if drawn:
        steps = np.array(drawn["roc"])[::-1].T * [events, others]
        found += list(map(tuple, steps))
        # A net benefit is one equation in a corner's two counts. It must tell of no new corner.
        for threshold, benefit in np.array(drawn["net_benefit"]).T:
            weights = np.array([1, -threshold / (1 - threshold)]) / patients
            assert abs(steps @ weights - benefit).min() < 0.002 / (1 - threshold)
        above = np.zeros(2)
        for group in drawn["calibration"][::-1]:
            above = above + np.array([group["observed"], 1 - group["observed"]]) * wilson_size(
                group
            )
            found.append(tuple(above))
    return found


def wilson_size(group):
    """An interval's further end gives away how many patients it rests on."""
    end = max(group["observed_ci"], key=lambda end: abs(end - group["observed"]))
    return round(Z**2 * end * (1 - end) / (end - group["observed"]) ** 2)


def small_counts(results, min_cell, outcomes=("death",)):
    size, found = results["cohorts"]["external"]["patients"], [0]
    for outcome in outcomes:
        for kind in results["metrics"]:
            if (patients := results["metrics"][kind]["external"][outcome]["patients"]) and size:
                found.append(size - patients)
            for first, second in combinations(np.rint(corners(results, kind, outcome)), 2):
                found += list(abs(first - second))
    return [count for count in found if 0 < count < min_cell]


def keys_of(value):
    return (
        {k for key, own in value.items() for k in {key} | keys_of(own)}
        if isinstance(value, dict)
        else set()
    )


cohorts = st.builds(
    scored_frame,
    patients=st.integers(8, 250),
    sites=st.integers(1, 4),
    seed=st.integers(0, 10_000),
    shift=st.floats(-3, 1),
    unknown=st.sampled_from([0, 1, 4, 7]),
    lacking=st.sampled_from([0, 2]),
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=200)
@given(cohorts, st.sampled_from([3, 5, 11]))
def test_no_small_count_can_be_had(frame, min_cell):
    _, results = evaluate(frame, scored_study(min_cell))
    assert not small_counts(results, min_cell)
    for key in ("subgroups", "by_site", "comparators"):
        assert not keys_of(results.get(key)) & {"patients", "events"}


def test_the_search_finds_small_counts_where_the_rule_is_off():
    _, results = evaluate(scored_frame(150, unknown=2), scored_study(min_cell=1))
    assert set(small_counts(results, 5)) == {1, 2, 3, 4}


def test_nothing_tells_how_many_of_a_few_labels_are_unknown():
    frame, shown = scored_frame().assign(logistic=lambda f: f[OWN]), []
    frame.loc[:3, [OWN, "logistic", "death"]] = -9, -9, 0
    for unknown in (1, 4):
        frame.loc[: unknown - 1, "death"] = np.nan
        _, results = evaluate(frame)
        assert results["metrics"][OWN]["external"]["death"]["patients"] is None
        shown.append(results["classification"][OWN]["external"]["death"])
    assert shown[0] == shown[1]
    assert shown[0]["true_negatives"] is None
    assert shown[0]["specificity"]


def test_two_horizons_do_not_give_the_events_between_them():
    frame = scored_frame().assign(later=lambda f: f.death)
    frame.loc[frame.index[frame.death == 0][:2], "later"] = 1.0
    _, results = evaluate(frame, scored_study(outcomes=("death", "later"), one_column=True))
    death, later = results["metrics"][OWN]["external"].values()
    assert death["events"] == frame.death.sum()
    assert later["events"] is None
    assert later["auc"]
    macro = results["macro"][OWN]["external"]
    assert macro["recall"] == results["classification"][OWN]["external"]["death"]["recall"]
    assert macro["averaged_over"] == {key: ["death"] for key in ("precision", "recall", "f1")}


@given(st.integers(0, 10_000))
def test_a_clinical_score_s_curve_does_not_tell_its_classes(seed):
    """Exact corners would differ for each of these. Here several counts share one curve."""
    events, others = np.random.default_rng(seed).integers([10, 100], [30, 300])
    totals = np.array([events + 20.0, others + 50.0])
    tables = [np.array([[20, 50 + moved], [events, others - moved]]) for moved in range(10)]
    curves = [coarse_roc(table, totals, Gate(5)) for table in tables]
    assert len({curve.tobytes() for curve in curves}) <= 3


@given(cohorts)
def test_what_the_coordinator_is_told(frame):
    """Outcomes are counted only in bins of five, and a site in a small sum gives no small cell."""
    answers = []

    def watched(method):
        def respond(query, rows):
            answer = method(query, rows)
            answers.append((query, answer.reshape(len(query.views(rows.study)), -1)[:, :-1]))
            return answer

        return respond

    with pytest.MonkeyPatch.context() as patch:
        for name in ("tally", "alone"):
            patch.setattr(ScoreHistogram, name, watched(getattr(ScoreHistogram, name)))
        evaluate(frame)
    if frame.site.nunique() < 3:
        cells = np.concatenate([answer.ravel() for _, answer in answers])
    else:
        total = sum(answer for query, answer in answers if query.cuts is not None)
        bins = total.reshape(len(total), -1, 2).sum(2)
        cells = bins[bins.sum(1) >= 5]
    assert not ((cells > 0) & (cells < 5)).any()
