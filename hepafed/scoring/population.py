"""Which patients the study would not have admitted, so that their risks are extrapolated."""

from typing import Any

import numpy as np
import pandas as pd

from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed, in_words
from hepafed_shared.study.schema import Study


def amended(study: Study, **sections: Any) -> Study:
    """Unlike `model_copy`, this leaves behind what the study has cached."""
    kept = {name: getattr(study, name) for name in Study.model_fields}
    return Study.model_construct(**kept | sections)


def cautions(study: Study, values: pd.DataFrame) -> dict[int, str]:
    """By position. A criterion that cannot be checked for a missing value raises none."""
    criteria = {
        name: criterion.model_copy(update={"missing": "include"})
        for name, criterion in study.eligibility.items()
    }
    lenient = amended(study, eligibility=criteria)
    texts = [f"outside the study's population ({in_words(lenient, name)})" for name in criteria]
    failed = first_failed(lenient, values)
    return {int(row): texts[failed[row]] for row in np.flatnonzero(failed != ELIGIBLE)}
