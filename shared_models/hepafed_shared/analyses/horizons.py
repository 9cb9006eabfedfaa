"""Outcomes that are read from one column, such as death at two horizons.

Their counts differ by the patients in between, who may be few. Then one of the two gives way, and
it must be the same one in every table, or each table would publish one half of the subtraction.
"""

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.study.columns import ColumnOutcome
from hepafed_shared.study.schema import Study


def sharing_a_column(study: Study, outcome: str) -> list[str]:
    """The outcome and the others of its column: predicted ones first, then shorter horizons."""
    read = {name: own for name, own in study.outcomes.items() if isinstance(own, ColumnOutcome)}
    if outcome not in read:
        return [outcome]
    return sorted(
        (name for name, own in read.items() if own.column == read[outcome].column),
        key=lambda name: (name not in study.predicted, read[name].horizon or np.inf),
    )


def ahead_of(study: Study, outcome: str) -> list[str]:
    """The outcomes that this one gives way to. A predicted one gives way to no other kind."""
    names = sharing_a_column(study, outcome)
    return names[: names.index(outcome)]


def too_close(gate: Gate, gaps: Floats) -> bool:
    """For the differences between two outcomes' counts. NaN, which a site withheld, may be few."""
    return bool(np.isnan(gaps).any()) or gate.small(*np.abs(gaps).ravel())
