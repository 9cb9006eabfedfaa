"""From the unit that a site keeps a column in to the study's."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.data.parsing.column import Column
from hepafed_shared.data.parsing.mapping import ColumnMapping
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.study import units


@dataclass(frozen=True)
class Quantity:
    """A column of numbers, as the study declares it."""

    name: str
    label: str | None
    unit: str | None

    @property
    def analyte(self) -> str | None:
        return units.find_analyte([self.name, self.label])

    @property
    def other_units(self) -> dict[str, float]:
        return units.other_units(self.unit, self.analyte) if self.unit else {}


def stated_unit(header: str) -> str | None:
    """The unit in a header such as "Bilirubin (mg/dL)"."""
    found = re.search(r"[(\[（]([^(\[（]+)[)\]）]$", header)
    return (
        found[1].strip() if found and not found[1].isdecimal() and units.is_unit(found[1]) else None
    )


def in_study_unit(
    column: Column,
    quantity: Quantity,
    mapped: ColumnMapping,
    written: Floats,
    ends: tuple[float, float],
) -> Floats:
    """The converted values. One outside the range `ends` is a problem."""
    try:
        factor = _factor(quantity, mapped, column.header, column.cells.unit)
    except ValueError as error:
        column.report(None, f"{error} in {column.where}.")
        return np.full(len(written), np.nan)
    # Rounding keeps 6.5 g/dL from landing a hair above a range that ends at 65 g/L.
    values = written if factor == 1 else np.round(written * factor, 10)
    outside = (values < ends[0]) | (values > ends[1])
    if not outside.any():
        return values
    examples = [f"{value:.10g}" for value in pd.unique(written[outside])[:4]]
    low, high = (f"{end:g}" if factor == 1 else f"{float(f'{end / factor:.4g}'):g}" for end in ends)
    limits = f"outside the range {low} to {high}" if ends[1] < np.inf else f"below {low}"
    unit = quantity.unit if factor == 1 else "days" if mapped.between else mapped.unit
    message = f"{quoted(examples)}: {limits}{f' {unit}' if unit else ''}."
    if other := _fitting_unit(quantity, written, outside, ends):
        message += (
            f' The column looks like {other}: if so, set its unit = "{other}" in {column.where}.'
        )
    column.report(outside, message)
    return np.where(outside, np.nan, values)


def _factor(quantity: Quantity, column: ColumnMapping, header: str, shown: str | None) -> float:
    """Raises ValueError where the factor for the site's values cannot be known."""
    if column.factor:
        return column.factor
    analyte = units.find_analyte([column.analyte, quantity.name, quantity.label, header])
    own = "days" if column.between else column.unit
    if own is None:
        stated, wanted = shown or stated_unit(header), quantity.unit or ""
        if (
            stated
            and units.is_unit(stated)
            and units.is_unit(wanted)
            and not _is_one(units.factor(stated, wanted, analyte))
        ):
            raise ValueError(
                f"the {'file' if shown else 'header'} says {stated} and the study {wanted}. "
                f'Set its unit = "{stated}"'
            )
        return 1.0
    if quantity.unit is None:
        if units.factor(own, "ratio") == 1:
            return 1.0
        raise ValueError(
            f"the study gives no unit to convert {own} to. It needs the variable's unit, or for "
            "follow-up data.time_unit. Or give a factor in place of the unit"
        )
    if factor := units.factor(own, quantity.unit, analyte):
        return factor
    if units.factor(own, quantity.unit, "bilirubin"):
        raise ValueError(
            f"converting {own} to {quantity.unit} depends on the substance. Name it, as in "
            'analyte = "creatinine", or give a factor in place of the unit'
        )
    raise ValueError(
        f"no conversion from {own} to {quantity.unit} is known. Give a factor in place of the unit"
    )


def _is_one(factor: float | None) -> bool:
    return factor is not None and abs(factor - 1) < 1e-9


def _fitting_unit(
    quantity: Quantity, written: Floats, outside: Bools, ends: tuple[float, float]
) -> str | None:
    """Another usual unit in which the column is in range, where many values are not."""
    known = written[~np.isnan(written)]
    if outside.sum() < 0.1 * len(known) or not np.isfinite(ends).all():
        return None
    strays = {
        unit: np.count_nonzero((known * factor < ends[0]) | (known * factor > ends[1]))
        for unit, factor in quantity.other_units.items()
    }
    best = min(strays, key=lambda unit: strays[unit], default=None)
    return best if best and strays[best] <= 0.02 * len(known) else None
