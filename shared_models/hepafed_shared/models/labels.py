"""The labels that every model kind is trained on, with censoring allowed for.

A patient who is followed to the horizon, or has an event before it, has a label of 0 or 1. One who
is censored earlier gets the chance of the event between the last contact and the horizon, from
cause-specific hazards given the inputs. Suppose that a fifth of such patients who are well at one
year go on to die by three. One who is last seen at one year then has the label 0.2.

Labels stay within 0 and 1 and no patient is weighted, so no sensitivity grows. Unlike weights for
censoring, this also works where a hospital or a group has nobody followed to the horizon.
"""

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.models.columns import columns_of
from hepafed_shared.models.hazards import cumulative, factors, incidence
from hepafed_shared.models.state import Encoding, Labelling
from hepafed_shared.protocol.outcomes import COMPETING, EVENT, FollowUp
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.protocol.split import draws

FRAILTY_EVENTS = 8.0
"""A site's own hazard over the pooled one counts half when so many events are expected there."""


def soft_labels(rows: Rows, encoding: Encoding, cohort: Cohort) -> Floats:
    """A column for each head, for a cohort within the training rows. NaN is not trained on.

    Without differential privacy each site's hazards are scaled to its own events, as sites with
    short follow-up may also differ in risk. Under it, no label may depend on other patients.
    """
    return _labels(rows, encoding, not rows.study.private)[rows.mask(cohort)[rows.mask("training")]]


def whole_labels(rows: Rows, encoding: Encoding, cohort: Cohort) -> Floats:
    """Rounded to 0 or 1 at random, by the patient's own hash, so that their sums are counts."""
    labels = _labels(rows, encoding, False)
    chances = draws(rows.of("training"), rows.study.seed + 1)[:, None]
    return np.floor(labels + chances)[rows.mask(cohort)[rows.mask("training")]]


def _labels(rows: Rows, encoding: Encoding, own_frailty: bool) -> Floats:
    def compute() -> Floats:
        heads = (encoding.labellings.get(n, Labelling(outcome=n)) for n in rows.study.predicted)
        labels = np.column_stack([_head(rows, encoding, own, own_frailty) for own in heads])
        return np.where(rows.fitted("training", encoding.aside)[:, None], labels, np.nan)

    return rows.cached((encoding.digest, "labels", own_frailty), compute)


def _head(rows: Rows, encoding: Encoding, labelling: Labelling, own_frailty: bool) -> Floats:
    patients, hazards = rows.of("training"), labelling.hazards
    if labelling.outcome is None:
        return np.full(len(patients), np.nan)
    labels: Floats = patients.labels[labelling.outcome].to_numpy()
    if not hazards or (horizon := rows.study.outcomes[labelling.outcome].horizon) is None:
        return labels
    seen = FollowUp.of(patients, labelling.outcome).until(horizon)
    own = factors(hazards, columns_of(rows, encoding.preprocessing, labelling.form, "training"))
    for cause, hazard, factor in zip((EVENT, COMPETING), hazards, own, strict=False):
        if own_frailty:
            expected = np.nansum(factor * cumulative(hazard, seen.time))
            factor *= (np.sum(seen.status == cause) + FRAILTY_EVENTS) / (expected + FRAILTY_EVENTS)
    with np.errstate(all="ignore"):
        chances = incidence(hazards, own, seen.time, horizon).clip(0, 1)
    return np.where(seen.censored_before(horizon), chances, labels)
