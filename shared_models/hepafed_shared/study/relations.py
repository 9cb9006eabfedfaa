"""The study file's [relations]: what holds for every real patient, for whoever scores one.

neutrophils = { at_most = "white_cells" }
age = { at_least = 18 }
hepatitis_c = { ask = "Chronic hepatitis C", implies = ["mild_liver"] }
"""

from collections.abc import Iterator, Mapping

from pydantic import StrictFloat

from hepafed_shared.arrays import Frozen
from hepafed_shared.study import units
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.columns import Name, Number, Outcome, Variable
from hepafed_shared.study.records import Records


class Relation(Frozen):
    at_least: StrictFloat | Name | None = None
    at_most: StrictFloat | Name | None = None
    """Each is a number in the variable's unit, or another variable."""
    ask: Name | None = None
    """The clinical words in which the form asks for a diagnosis."""
    implies: tuple[Name, ...] = ()
    """The conditions that a record of that diagnosis also counts as."""

    def bounds(self) -> Iterator[tuple[str, float | str]]:
        for key in ("at_least", "at_most"):
            if (bound := getattr(self, key)) is not None:
                yield key, bound


def check_relations(
    relations: Mapping[str, Relation],
    columns: Mapping[str, Variable],
    outcomes: Mapping[str, Outcome],
    records: Records,
) -> None:
    """Raises ValueError for one that does not fit the rest of the study."""
    coded = [name for name, own in outcomes.items() if isinstance(own, Codes) and own.listed]
    for name, relation in relations.items():
        key = f"relations.{name}"
        if name not in (*columns, *coded):
            raise ValueError(f"{key}: this is no variable, condition or outcome with codes")
        if (relation.ask or relation.implies) and name not in (*records.conditions, *coded):
            raise ValueError(f"{key}: ask and implies are for a condition or an outcome with codes")
        for other in relation.implies:
            if other not in records.conditions or other == name:
                raise ValueError(f"{key}.implies: {other!r} is not another of [records.conditions]")
        for side, bound in relation.bounds():
            for own in (name, bound) if isinstance(bound, str) else (name,):
                if not isinstance(columns.get(own), Number):
                    raise ValueError(f"{key}.{side}: {own!r} is not a variable of numbers")
            if isinstance(bound, str) and not conversion(columns[bound], columns[name]):
                raise ValueError(f"{key}.{side}: the unit of {bound!r} does not convert to its own")


def conversion(source: Variable, target: Variable) -> float | None:
    """What turns a value of one variable into the other's unit."""
    return units.factor(getattr(source, "unit", None) or "", getattr(target, "unit", None) or "")
