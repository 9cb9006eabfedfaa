"""One patient's clinical scores. Nothing is imputed or assumed for them."""

from itertools import product

import numpy as np
import pandas as pd

from hepafed.scoring.asked import GRADES, amended, grade_of, ungraded
from hepafed.scoring.assessment import ClinicalValue
from hepafed_shared.models.card import shown
from hepafed_shared.study.clinical.catalogue import score_variables, scores_of
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.clinical_sections import Graded
from hepafed_shared.study.schema import Study


def clinical_values(study: Study, values: pd.DataFrame) -> dict[str, ClinicalValue]:
    """`values` has one row. Where a sign's grade is not known, each grade is tried."""
    patient, signs, variables = values.iloc[0], ungraded(study), score_variables(study)
    unknown = [key for key, sign in signs.items() if np.isnan(patient[grade_of(sign)])]
    grades = [
        GRADES if key in unknown else [GRADES[int(patient[grade_of(signs[key])])]] for key in signs
    ]
    tried = pd.concat(
        with_scores(_graded(study, dict(zip(signs, own, strict=True))), values)
        for own in product(*grades)
    )

    def either(name: str) -> str:
        return " or ".join(shown(variables[name], own) for own in np.unique(tried[name].round(2)))

    found = {}
    for name, score in scores_of(study).items():
        value, needed = None, [getattr(study.scores, need) for need in score.needs]
        if tried[name].isna().any():
            names = (getattr(given, "variable", given) for given in needed)
            text = f"needs {', '.join(study.label(own) for own in names if np.isnan(patient[own]))}"
        else:
            text = either(name)
            text += f", class {either(grade)}" if (grade := f"{name}_class") in variables else ""
            if tried[name].nunique() == 1:
                value = round(tried[name].iloc[0], 2)
            else:
                text += f": needs the grade of {' or '.join(unknown)}"
        found[name] = ClinicalValue(
            label=score.title, version=score.version, value=value, text=text
        )
    return found


def _graded(study: Study, grades: dict[str, str]) -> Study:
    """The study with each of these signs, if present, taken to be of that grade."""
    signs = {}
    for key, grade in grades.items():
        sign = getattr(study.scores, key)
        present = {grade: sign.mild + sign.severe}
        signs[key] = Graded(variable=sign.variable, absent=sign.absent, **present)
    return amended(study, scores=study.scores.model_copy(update=signs))
