"""Which of a study's levels a cell stands for."""

import re
from collections.abc import Sequence

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.column import DASHES, SAYS_MISSING, USUAL_MARKS, Column
from hepafed_shared.data.parsing.mapping import ColumnMapping
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.study.columns import Level, token

NEGATIVES = {
    "0",
    "no",
    "n",
    "false",
    "absent",
    "negative",
    "neg",
    "never",
    "unchecked",
    "无",
    "否",
    "阴性",
}
_SAME_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}
_CHECKBOXES = {"checked": "1", "unchecked": "0"}


def level_key(text: str) -> str:
    """A cell's token, with a decimal comma read as a point."""
    return token(text.replace(",", ".") if re.fullmatch(r"-?\d+,(\d\d?|0+)", text) else text)


def read_levels(column: Column, levels: Sequence[Level], mapping: ColumnMapping) -> Floats:
    """Each row's position in `levels`.

    The mapping's spellings replace the study's: a site that writes 1/2 for 0/1 has no valid 0.
    """
    declared = {level_key(str(level)): float(at) for at, level in enumerate(levels)}
    if mapping.levels is None:
        known = {_SAME_TRUTH[key]: at for key, at in declared.items() if key in _SAME_TRUTH}
        known |= {word: declared[key] for word, key in _CHECKBOXES.items() if key in declared}
        known |= declared
    else:
        targets = {level_key(own): level_key(str(to)) for own, to in mapping.levels.items()}
        known = {own: declared.get(to, np.nan) for own, to in targets.items()}
        if strange := sorted(set(targets.values()) - {"", *declared, *column.marks}):
            message = f"{column.where} maps it to {quoted(strange)}, but the study's levels are "
            column.report(None, f"{message}{quoted(levels, 12)}.")
    # The site's own mark for this column wins over a level of the study that is spelt the same.
    known |= {token(mark): np.nan for mark in mapping.missing}
    # The study may list a labelled column's codes or its labels. The labels are what a user sees.
    labels = {code: to for code, to in column.cells.labels.items() if token(to) not in SAYS_MISSING}
    fitting = [level_key(label) in known for label in labels.values()]
    if all(fitting) or (any(fitting) and not labels.keys() <= known.keys()):
        column = column.labelled() if labels else column
    column = column.coded(known)
    keys = [level_key(text) for text in column.cells.texts.to_pylist()]
    positions = np.array([known.get(key, np.nan) for key in keys], float)
    usual = USUAL_MARKS
    # "None" or "-" may be how this site writes "no", if it never writes that in another way.
    if any(declared[key] not in positions for key in NEGATIVES & declared.keys()):
        usual = usual - {"none", *DASHES}
    accepted = known.keys() | usual | column.marks
    column.refuse(
        np.array([key not in accepted for key in keys], bool),
        f"not one of {quoted(list(mapping.levels or levels), 12)}. Correct it, or list it under "
        f"this column's levels or missing in {column.where}.",
    )
    return positions[column.cells.codes]
