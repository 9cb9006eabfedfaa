"""The units that a patient's values came in, which are those that they are shown in."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from hepafed_shared.models.card import allowed, shown
from hepafed_shared.study.columns import Number, Variable
from hepafed_shared.study.schema import Study
from hepafed_shared.study.units import factor, find_analyte

SYSTEMS = ("SI", "US")
_BY_SYSTEM = {
    **dict.fromkeys(("bilirubin", "creatinine"), ("umol/L", "mg/dL")),
    **dict.fromkeys(("albumin", "haemoglobin"), ("g/L", "g/dL")),
    **dict.fromkeys(("glucose", "cholesterol", "triglycerides", "bun"), ("mmol/L", "mg/dL")),
}
"""Urea is not here: what a US laboratory reports is its nitrogen, which is another quantity."""


class Units:
    """A variable that is not among the `chosen`, or cannot be converted, keeps the model's unit."""

    def __init__(self, study: Study, chosen: Mapping[str, str] | None = None) -> None:
        self.study = study
        self.chosen = {n: own for n, own in (chosen or {}).items() if self.per_model_unit(n, own)}

    def per_model_unit(self, name: str, unit: str | None = None) -> float | None:
        """What turns the model's value into one in that unit, or else in the chosen one."""
        if (unit := unit or self.chosen.get(name)) is None:
            return 1.0
        own = getattr(self.study.columns.get(name), "unit", None)
        return factor(own, unit, self.analyte(name)) if own else None

    def analyte(self, name: str) -> str | None:
        return find_analyte([name, self.study.columns[name].label])

    def by_system(self, name: str) -> dict[str, str]:
        """A laboratory value's SI and US units, if they differ."""
        pair = _BY_SYSTEM.get(self.analyte(name) or "", ())
        return {s: u for s, u in zip(SYSTEMS, pair, strict=False) if self.per_model_unit(name, u)}

    def system(self, name: str, unit: str | None = None) -> str | None:
        by = self.per_model_unit(name, unit) or 0
        usual = {s: self.per_model_unit(name, own) or 1 for s, own in self.by_system(name).items()}
        return next((system for system, own in usual.items() if abs(by / own - 1) < 1e-9), None)

    def variable(self, name: str, unit: str | None = None) -> Variable:
        """In that unit, or else the chosen one. Both ends of its range are rounded inwards."""
        variable, unit = self.study.columns[name], unit or self.chosen.get(name)
        if not isinstance(variable, Number) or unit in (None, variable.unit):
            return variable
        ends = inwards(variable.range, self.per_model_unit(name, unit) or 1)
        return variable.model_copy(update={"unit": unit, "range": ends})

    def allowed(self, name: str, unit: str | None = None) -> str:
        return allowed(self.variable(name, unit))

    def text(self, name: str, value: float, digits: int = 10) -> str:
        """A value of the model's, such as "3.2 mg/dL"."""
        converted = value * (self.per_model_unit(name) or 1)
        return shown(self.variable(name), float(f"{converted:.{digits}g}"))


def inwards(ends: tuple[float, float], by: float) -> tuple[float, float]:
    """Multiplied, to three digits."""
    low, high = (
        float(Context(3, rounding).create_decimal(f"{end * by:.9g}"))
        for end, rounding in zip(ends, (ROUND_CEILING, ROUND_FLOOR), strict=True)
    )
    return low, high
