"""Cells such as <0.5 and >89, which say where a value lies and not what it is."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.study import units
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed
from hepafed_shared.study.columns import DetectionLimits, Number
from hepafed_shared.study.schema import Study

SIGNS = {"<": -2, "<=": -1, "=": 0, ">=": 1, ">": 2}
_HAIR = 1e-6


@dataclass(frozen=True)
class Bounds:
    """One column's bounds, row by row."""

    report: Callable[[Bools, str], None]
    """Records a problem with some of the rows."""
    where: str
    limits: Floats
    """In the study's unit. NaN where the cell is no bound."""
    signs: Ints
    shared_rule: bool
    """Whether they were read by a setting for the whole table, and not by their own."""

    def refuse(self, rows: Bools, cause: str, rules: str = '"limit", "half" or "missing"') -> None:
        advice = f"Set detection_limits = {rules} for this variable in the study, or for this "
        self.report(rows, f"{cause} {advice}column in {self.where}.")


def is_duration(name: str, unit: str | None) -> bool:
    """An age or a time has no detection limit: >89 there hides a value on purpose."""
    hours = units.factor(unit or "", "hours") or 0
    return hours >= 1 or bool(re.search(r"(?i)(^|[\W_])age($|[\W_])|年龄", name))


def substitute(written: Floats, signs: Ints, rule: DetectionLimits | None) -> Floats:
    if rule in (None, "missing"):
        return np.where(signs != 0, np.nan, written)
    return np.where((signs < 0) & (rule == "half"), written / 2, written)


def settle(study: Study, values: dict[str, Floats], bounds: dict[str, Bounds]) -> None:
    """Keeps a rule for bounds from deciding anything that it was not set for."""
    for name, own in bounds.items():
        variable = study.variables[name]
        assert isinstance(variable, Number)
        laboratory = units.is_laboratory(variable.unit or "") or units.find_analyte([name])
        if own.shared_rule and len(bounds) > 1 and not laboratory:
            cause = "a bound, and the table's detection_limits may be meant for another column."
            own.refuse(~np.isnan(own.limits), cause)
        elif study.eligibility:
            _keep_eligibility(study, values, name, variable, own)


def _keep_eligibility(
    study: Study, values: dict[str, Floats], name: str, variable: Number, bounds: Bounds
) -> None:
    """With ages 18 to 89 eligible, >89 is read as a hair above 89, and >80 cannot be placed."""
    rows = np.flatnonzero(~np.isnan(bounds.limits))
    table = pd.DataFrame(values).reindex(columns=list(study.columns)).iloc[rows]

    def eligible(value: Floats) -> Bools:
        with np.errstate(all="ignore"):
            met: Bools = first_failed(study, table.assign(**{name: value})) == ELIGIBLE
        return met

    signs, limits, read = bounds.signs[rows], bounds.limits[rows], values[name][rows]
    near = limits + np.trunc(signs / 2) * _HAIR * np.maximum(np.abs(limits), 1e-2)
    far = np.where(signs < 0, np.fmin(variable.range[0], near), np.fmax(variable.range[1], near))
    criterion = study.eligibility.get(name)
    ends = (criterion.range or ()) if criterion else ()
    between = [np.clip(end, np.fmin(near, far), np.fmax(near, far)) for end in ends]
    truth = eligible(near)
    decided = np.all([eligible(value) == truth for value in (far, *between)], axis=0)
    wrong, unknown = decided & (eligible(read) != truth), np.isnan(read)
    movable = wrong & ~unknown & (variable.range[0] <= near) & (near <= variable.range[1])
    values[name][rows[movable]] = near[movable]
    for faulty, cause, rule in (
        (~decided & ~unknown, "this bound does not tell if the patient is eligible.", '"missing"'),
        (wrong & unknown, "read as missing, this would change who is eligible.", '"limit"'),
        (wrong & ~unknown & ~movable, "this lies outside the variable's range.", '"missing"'),
    ):
        bounds.refuse(np.isin(np.arange(len(bounds.limits)), rows[faulty]), cause, rule)
