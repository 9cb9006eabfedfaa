"""Sums over all sites, less those over the training sites, are the held-out sites' own.

A treatment comparison or a regression counts an outcome at every site, and the validation counts it
in the internal cohort. Where only one or two sites are held out, the training cohort's events are
therefore counted in four fifths of it, the cohort "counted". What a subtraction leaves is then
pooled over all sites. The model itself is fitted to the uncounted too, but for any that `aside`
leaves out. A fold of the cross-validation is judged without its uncounted patients.
"""

import math

from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

_UNCOUNTED = 0.2


def subtractable(study: Study) -> list[str]:
    """The outcomes that are counted over all sites, of which one or two are held out."""
    hiding = not study.private and study.privacy.min_cell > 1
    if not (hiding and 0 < len(study.validation.held_out) < FEWEST_SITES):
        return []
    columns = {name: getattr(own, "column", name) for name, own in study.outcomes.items()}
    regressed = {columns.get(model.outcome) for model in study.regressions.values()}
    return [name for name, column in columns.items() if study.comparison or column in regressed]


def uncounted_share(study: Study) -> float:
    """Of the training cohort."""
    return _UNCOUNTED if set(subtractable(study)) & set(study.predicted) else 0.0


def count_blur(study: Study) -> float:
    """The deviation of the noise in a count of events that takes in the uncounted patients.

    A guess at the count is then right one time in `min_cell`, as if it were rounded to that many.
    """
    return study.privacy.min_cell / math.sqrt(2 * math.pi)
