"""The gate that every published count passes.

An analysis asks the gate about each count, and about what a reader could subtract from it. Its
whole result then passes `Gate.publish`, so forgetting to ask shows nothing: a small `Count` is
withheld, and a number whose type does not say whether it is a count is an error.

>>> @dataclass(frozen=True)
... class Deaths:
...     early: Count | Absent
...     late: Count | Absent
>>> Gate(min_cell=5).publish(Deaths(early=3, late=40))
Deaths(early=Absent(reason='withheld: it would reveal a count of fewer than 5 patients'), late=40)
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.stats.contrasts import Contrast
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.declarations import Declarations

T = TypeVar("T")

Count = Annotated[int, "count"]
"""A number of patients. Declare it as `Count | Absent`, since the gate may withhold it."""
Measure = Annotated[float, "no count"]
"""A number that is no count of patients and gives none back: a threshold, a time, a P value."""
Measures = Annotated[Floats, "no count"]
Label = Annotated[str, "label"]
"""A name that may hold digits, such as a level's or a site's."""


@dataclass(frozen=True)
class Gate:
    """The cell rule: no count from 1 to `min_cell - 1` is shown, or left to subtraction."""

    min_cell: int

    @classmethod
    def of(cls, study: Declarations) -> Self:
        return cls(study.privacy.min_cell)

    @property
    def withheld(self) -> Absent:
        return Absent(f"withheld: it would reveal a count of fewer than {self.min_cell} patients")

    def small(self, *counts: float) -> bool:
        """Whether any of the counts may not be shown. Pass a count's complements along with it."""
        return any(0 < count < self.min_cell for count in counts)

    def count(self, count: float, *complements: float) -> Count | Absent:
        """The count, unless it or one of the counts that it would give back is small."""
        return self.withheld if self.small(round(count), *complements) else round(count)

    def merge(self, counts: Floats) -> Ints:
        """Where runs of neighbouring bins start, such that in each run no column is a small count.

        `counts` has a row for each bin, and may have several columns. Every run holds someone, and
        what is left at the end joins the run before it. [3, 2, 0, 6, 1] gives [0, 2] at 5.
        """
        table = counts.reshape(len(counts), -1)
        starts = [0]
        held = np.zeros(table.shape[1])
        for index in np.flatnonzero(table.any(axis=1)):
            held += table[index]
            if not self.small(*held):
                starts.append(int(index) + 1)
                held[:] = 0
        starts = starts[:-1] or [0]
        while len(starts) > 1 and self.small(*table[starts[-1] :].sum(axis=0)):
            starts.pop()
        return np.array(starts)

    def gathered(self, counts: Floats) -> Floats | None:
        """One site's histogram with each merged run's patients moved to the run's mean bin.

        None where the whole histogram is a small count.
        """
        if self.small(counts.sum()):
            return None
        result = np.zeros(len(counts))
        if counts.any():
            starts = self.merge(counts)
            totals = np.add.reduceat(counts, starts)
            means = np.add.reduceat(counts * np.arange(len(counts)), starts) / totals
            result[np.rint(means).astype(int)] = totals
        return result

    def in_blocks(self, values: Floats) -> Floats:
        """Each run of at least `min_cell` neighbouring values at its middle one.

        However the result is binned, no bin holds a small count, unless all the values are one.
        """
        result = values.copy()
        for block in np.array_split(np.argsort(values), max(1, len(values) // self.min_cell)):
            result[block] = values[block[len(block) // 2 :][:1]]
        return result

    def coarse_share(self, count: float, total: float, grain: int | None = None) -> float:
        """A share too coarse to give back the count or the total.

        Each is rounded to a multiple of `grain` patients, which is twice `min_cell` by default.
        """
        grain = grain or 2 * self.min_cell
        return round(min(1.0, max(0.0, round(count / grain) / max(round(total / grain), 1))), 3)

    def publish(self, result: T) -> T:
        """The result with each small count withheld. Raises TypeError for an undeclared number."""
        checked: T = self._checked(result, frozenset(), "the result")
        return checked

    def _checked(self, value: Any, marks: frozenset[object], place: str) -> Any:
        if value is None or isinstance(value, bool | Estimate | Contrast | Absent):
            return value
        if declared := _declared(kind := value.__class__):
            parts = {
                name: self._checked(getattr(value, name), own, f"{kind.__name__}.{name}")
                for name, own in declared.items()
            }
            return replace(value, **parts) if is_dataclass(kind) else kind(**parts)
        if isinstance(value, Mapping):
            return {key: self._checked(own, marks, place) for key, own in value.items()}
        if isinstance(value, list | tuple):
            return kind(self._checked(own, marks, place) for own in value)
        if isinstance(value, str):
            if "label" in marks or not any(map(str.isdigit, value)):
                return value
        elif "bare" not in marks and marks & {"count", "no count"}:
            return self.count(value) if "count" in marks else value
        raise TypeError(
            f"{place} could hold a count that has not passed the disclosure gate. Declare it as a "
            "Count, or as a Measure, Measures or Label if it is none."
        )


@cache
def _declared(kind: type) -> dict[str, frozenset[object]]:
    """The fields of a dataclass, a named tuple or a pydantic model, each with its types' marks."""
    if issubclass(kind, BaseModel):
        hints = {name: own.rebuild_annotation() for name, own in kind.model_fields.items()}
    else:
        names = (
            [f.name for f in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", ())
        )
        hints = {name: get_type_hints(kind, include_extras=True)[name] for name in names}
    return {name: frozenset(_marks(hint)) for name, hint in hints.items()}


def _marks(hint: object) -> Iterator[object]:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated and isinstance(arguments[1], str):
        yield arguments[1]
    elif origin in (int, float, np.ndarray, Any):
        yield "bare"
    else:
        keyed = isinstance(origin, type) and issubclass(origin, Mapping)
        for argument in arguments[keyed:]:
            yield from _marks(argument)
