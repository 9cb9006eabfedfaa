"""Which patients the study would not have admitted, so that their risks are extrapolated."""

import numpy as np
import pandas as pd

from hepafed.scoring.asked import amended
from hepafed.scoring.units import Units, inwards
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed, in_words


def cautions(units: Units, values: pd.DataFrame) -> dict[int, str]:
    """By position. A criterion that cannot be checked for a missing value raises none."""
    study, failed = units.study, dict[int, list[str]]()
    for name, strict in study.eligibility.items():
        criterion = strict.model_copy(update={"missing": "include"})
        lenient = worded = amended(study, eligibility={name: criterion})
        if name in units.chosen and name in study.variables and criterion.range:
            ends = inwards(criterion.range, units.per_model_unit(name) or 1)
            worded = amended(
                study,
                variables=study.variables | {name: units.variable(name)},
                eligibility={name: criterion.model_copy(update={"range": ends})},
            )
        text = in_words(worded, name)
        for row in np.flatnonzero(first_failed(lenient, values) != ELIGIBLE).tolist():
            failed.setdefault(row, []).append(text)
    return {
        row: f"outside the study's population ({'; '.join(texts)})"
        for row, texts in sorted(failed.items())
    }
