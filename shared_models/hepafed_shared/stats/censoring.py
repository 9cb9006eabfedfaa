"""Inverse probability of censoring weights, from life tables.

A table has a row for each interval up to the horizon, and a last row for the patients who reach
it. Its first column counts the censored, and its others those who leave for any other reason.

A censored patient's weight passes to the patients who are still followed (Efron, 1967). The
weighted share of events is then the Kaplan-Meier or the Aalen-Johansen estimate. Here one of four
is censored, so the two who are followed for longer stand for three:

>>> weights(np.array([[[1.0, 1], [0, 1], [1, 0]]]))
array([[1. , 1.5, 1.5]])
"""

import numpy as np
import scipy

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.stats.survival import LifeTable, at_risk

STRATA = 15
_STEP = 0.35
"""From one stratum to the next, in the log of the hazard of censoring."""
_LARGEST_SHARE = 0.025
"""Of all weight, what one patient may carry, unless twice the unstratified weight is more."""


def expected(table: Floats, intervals: Ints, censored: Floats) -> Floats:
    """Each patient's cumulative hazard of censoring, over their own follow-up."""
    lost = np.r_[table[:-1, 0], 0]
    hazard = lost / np.maximum(at_risk(table.sum(1)) - table.sum(1) + lost, 1)
    return np.asarray(hazard.cumsum()[intervals] - (1 - censored) * hazard[intervals])


def surprise(observed: Floats, wanted: Floats, noise: float = 0.0) -> Floats:
    """For the groups of one factor: χ² of the numbers censored against those expected, and its
    mean by chance. Both add over groups. `noise` is the variance of any in the difference."""
    variance = np.maximum(wanted, 0) + noise
    return np.array([(observed - wanted) ** 2, variance]) @ (1 / (variance + 1))


def differs(found: Floats, factors: int) -> bool:
    """Whether a `surprise` is too great for chance, among so many factors tried."""
    return bool(scipy.stats.chi2.sf(found[0], max(found[1], 1)) < 0.002 / factors)


def log_ratios(observed: Floats, wanted: Floats) -> Floats:
    """Each group's log hazard ratio of censoring, drawn towards zero where the group is small."""
    return np.asarray(np.log((np.maximum(observed, 0) + 2) / (np.maximum(wanted, 0) + 2)))


def stratum(log_ratio: Floats) -> Ints:
    """Patients with about the same hazard of censoring share a stratum."""
    return np.asarray(np.clip(np.rint(log_ratio / _STEP) + STRATA // 2, 0, STRATA - 1), int)


def weights(tables: Floats) -> Floats:
    """For each stratum, the weight of a patient who leaves each interval uncensored.

    Where a stratum's follow-up runs out, the weight that its last patients cannot carry passes to
    the next stratum with less censoring, and what is left then to everyone.
    """
    leaving = tables.sum(2)
    staying = (at_risk(leaving.T).T - leaving).T.tolist()
    found, now = np.ones(leaving.shape), [1.0] * len(tables)
    held, patients = np.flatnonzero(leaving.any(1))[::-1].tolist(), float(leaving.sum())
    unstratified = 1.0
    for interval in np.flatnonzero(tables[:, :-1, 0].any(0)):
        lost, left = tables[:, interval, 0].tolist(), staying[interval]
        if not any(left):
            break
        unstratified *= 1 + sum(lost) / sum(left)
        most, passed = max(2 * unstratified, _LARGEST_SHARE * patients), 0.0
        for own in held:
            passed += now[own] * lost[own]
            if left[own]:
                taken = min(passed, max(most - now[own], 0) * left[own])
                now[own], passed = now[own] + taken / left[own], passed - taken
        now = [weight + passed / sum(left) for weight in now]
        found[:, interval + 1 :] = np.array(now)[:, None]
    return found


def risk_variance(risk: float, squares: Floats, table: Floats) -> Floats:
    """Of a weighted share of events. `squares` sums the squared shares of all weight, over those
    with the event and over those without. `table` has the censored, events and competing events.

    Weights that are estimated from the same patients vary less than known ones would. That gain
    is taken from the unstratified table, so without strata this is Aalen and Johansen's variance.
    """
    lost, events, competing = table.T
    others = competing + np.r_[np.zeros(len(table) - 1), lost[-1]]
    plain = np.array([events, others]) @ (weights(table[None])[0] / table.sum()) ** 2
    errors = np.array([1 - risk, risk]) ** 2
    gain = np.clip(plain @ errors - LifeTable(events, lost, competing).incidence()[1][-1], 0, None)
    return np.asarray(np.maximum(squares @ errors - gain, squares @ errors / 4))
