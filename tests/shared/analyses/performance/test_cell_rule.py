"""A reader who subtracts the published figures from each other finds no small count."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

from hepafed_shared.analyses.performance.censoring import ExitCounts
from hepafed_shared.analyses.performance.histograms import OutcomeHistograms, ScoreHistograms
from hepafed_shared.analyses.performance.sizes import GroupSizes
from tests.support.performance import (
    OWN,
    THRESHOLD,
    evaluate,
    followed_frame,
    scored_frame,
    scored_study,
)


def corners(results, kind, outcome):
    """Every (events, others) above some score that the figures give away, however indirectly."""

    def of(key):
        return results[key].get(kind, {}).get("external", {}).get(outcome, {})

    counts, rates, fitted, drawn = map(of, ("metrics", "classification", "calibration", "curves"))
    events, found = counts["events"], [(0, 0)]
    if events is None:
        assert not drawn
        assert not fitted["observed"]
        assert not any(rates[name] for name in ("sensitivity", "specificity", "ppv", "npv", "f1"))
        return found
    if counts["patients"] is None:
        return [*found, (events, 0), (rates["true_positives"] or 0, 0)]
    others = counts["patients"] - events
    found.append((events, others))
    if rates["true_positives"] is not None:
        found.append((rates["true_positives"], rates["false_positives"]))
    if rates["sensitivity"] is not None:
        found.append((rates["sensitivity"] * events, (1 - rates["specificity"]) * others))
    if rates["ppv"]:
        found.append((hits := rates["sensitivity"] * events, hits / rates["ppv"] - hits))
    if fitted["observed"]:
        found.append((events, events / fitted["observed"] - events))
    return found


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
@settings(max_examples=100)
@given(cohorts, st.sampled_from([3, 5, 11]))
def test_no_small_count_can_be_had(frame, min_cell):
    _, results = evaluate(frame, scored_study(min_cell))
    assert not small_counts(results, min_cell)
    for key in ("subgroups", "by_site", "comparators"):
        assert not keys_of(results.get(key)) & {"patients", "events"}


def test_the_search_finds_small_counts_where_the_rule_is_off():
    _, results = evaluate(scored_frame(150, unknown=2), scored_study(min_cell=1))
    assert set(small_counts(results, 5)) == {2}


def test_nothing_tells_how_many_of_a_few_labels_are_unknown():
    frame, shown = scored_frame().assign(logistic=lambda f: f[OWN]), []
    frame.loc[:3, [OWN, "logistic", "death"]] = -9, -9, 0
    for unknown in (1, 4):
        frame.loc[: unknown - 1, "death"] = np.nan
        _, results = evaluate(frame)
        assert results["metrics"][OWN]["external"]["death"]["patients"] is None
        shown.append(results["classification"][OWN]["external"]["death"])
        fitted = results["calibration"][OWN]["external"]["death"]
        shown[-1] |= {name: fitted[name] for name in ("observed", "observed_ci")}
        known = frame.dropna(subset="death")
        low = (known[OWN] < logit(THRESHOLD))[known.death == 0]
        assert shown[-1]["specificity"] == pytest.approx(low.mean(), abs=0.005)
        assert shown[-1]["observed"] == pytest.approx(known.death.mean(), abs=0.005)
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


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.integers(8, 200), st.integers(1, 2))
def test_a_site_in_a_small_sum_gives_no_small_count(seed, patients, sites):
    answers = []

    def watched(method):
        def respond(query, rows):
            answers.append(answer := method(query, rows))
            if isinstance(query, GroupSizes):  # Its ones are flags.
                answers[-1] = answer[answer > 1]
            return answer

        return respond

    with pytest.MonkeyPatch.context() as patch:
        for kind in (GroupSizes, ExitCounts, ScoreHistograms, OutcomeHistograms):
            patch.setattr(kind, "alone", watched(kind.alone))
        evaluate(
            followed_frame(patients, sites, seed, competing=0.05), scored_study(timed="competing")
        )
    cells = np.concatenate(answers)
    assert not ((cells > 0) & (cells < 5)).any()
