"""What the form asks."""

from dataclasses import dataclass

from hepafed.scoring.asked import grade_of, prior_outcomes, ungraded
from hepafed.scoring.history import histories, is_union, relations_of
from hepafed.scoring.predictor import Predictor
from hepafed.scoring.units import SYSTEMS, Units
from hepafed_shared.study.columns import Category
from hepafed_shared.study.units import ANALYTES, other_units

_GRADES = {
    "ascites": "Mild responds to diuretics. Severe is tense or refractory.",
    "encephalopathy": "Mild is West Haven grade 1 or 2. Severe is grade 3 or 4.",
}


@dataclass(frozen=True)
class Unit:
    name: str
    system: str | None
    allowed: str


@dataclass(frozen=True)
class Entry:
    """Something to type or to choose."""

    name: str
    label: str
    levels: dict[str, str]
    """As they are posted, and as they are shown."""
    units: tuple[Unit, ...]
    """The model's first. Others only where laboratories differ between mass and moles."""
    signed: bool
    hint: str = ""

    def unit(self, name: str | None, system: str | None) -> Unit | None:
        """The one of that name, else of that system, else the model's."""
        named = [unit for unit in self.units if unit.name == name]
        usual = [unit for unit in self.units if system and unit.system == system]
        return next(iter([*named, *usual, *self.units]), None)


@dataclass(frozen=True)
class History:
    """A diagnosis or a drug class. Its details imply its presence."""

    label: str
    details: list[Entry]
    hint: str


class Questions:
    def __init__(self, predictor: Predictor) -> None:
        study = self._study = predictor.asked
        self._units = Units(study)
        grades = {grade_of(sign): _GRADES[key] for key, sign in ungraded(study).items()}
        wanted = {getattr(given, "variable", given) for _, given in study.scores}
        wanted |= {*study.eligibility, *grades}
        self.inputs = [
            self._entry(name, "" if name in predictor.measured else "It may be left empty.")
            for name in study.variables
            if name in predictor.consulted
        ]
        self.others = [
            self._entry(name, grades.get(name, ""))
            for name in study.variables
            if name in wanted - predictor.consulted
        ]
        """For the clinical scores and the study's eligibility."""
        self.most_missing = predictor.most_missing(predictor.measured)
        prior, drugs = prior_outcomes(study).values(), study.records.drugs if study.records else {}
        typed = [name for name in histories(study) if not is_union(study, name)]
        self.prior = [self._history(name) for name in prior]
        self.conditions = [self._history(name) for name in typed if name not in {*prior, *drugs}]
        self.drugs = [self._history(name) for name in drugs]

    @property
    def systems(self) -> tuple[str, ...]:
        """Those to switch between, if any value differs by them."""
        entries = (*self.inputs, *self.others)
        return SYSTEMS if any(unit.system for entry in entries for unit in entry.units) else ()

    def _entry(self, name: str, hint: str = "") -> Entry:
        variable, label, units = self._study.columns[name], self._study.label(name), self._units
        if isinstance(variable, Category):
            levels = {str(level): variable.named(at) for at, level in enumerate(variable.levels)}
            return Entry(name, label, levels, (), False, hint)
        names, analyte = [variable.unit or ""], units.analyte(name)
        if variable.unit and analyte and ANALYTES[analyte][0] and name in self._study.variables:
            names += other_units(variable.unit, analyte)
        own = (Unit(unit, units.system(name, unit), units.allowed(name, unit)) for unit in names)
        return Entry(name, label, {}, tuple(own), variable.range[0] < 0, hint)

    def _history(self, name: str) -> History:
        study, relation = self._study, relations_of(self._study).get(name)
        implied = "; ".join(map(study.label, relation.implies)) if relation else ""
        return History(
            (relation and relation.ask) or study.label(name),
            [self._entry(detail) for detail in histories(study)[name][1:]],
            implied and f"Counted also as: {implied}",
        )
