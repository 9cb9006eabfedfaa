"""The inputs' distributions in the training rows, from which the preprocessing is fitted.

A site counts each input's values in fixed bins of its declared range, or by level, with one more
cell for missing. A patient is in one cell of each input. Without differential privacy it also
sums each number and its square, scaled to the range; under it, the noise would swamp those, so
the moments come from coarser bins.
"""

import math
from collections.abc import Iterator

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import (
    CategorySummary,
    NumberSummary,
    Preprocessing,
    to_model_scale,
)
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

EXACT_EDGES = np.linspace(0, 1, 129)
PRIVATE_EDGES = np.r_[0, 0.002, 0.02, 0.04, np.arange(1, 13) / 12]
"""As shares of the range. Finer at the bottom, where doses of zero and skewed values gather."""


def _edges(study: Study) -> Floats:
    return PRIVATE_EDGES if study.private else EXACT_EDGES


def _cells(study: Study, variable: Number | Category) -> int:
    """A variable's stretch of the answer: missing, its bins or levels, and any moments."""
    if isinstance(variable, Category):
        return 1 + len(variable.levels)
    return len(_edges(study)) + (0 if study.private else 2)


def _span(variable: Number) -> tuple[float, float]:
    low, high = to_model_scale(variable, np.array(variable.range))
    return float(low), float(high - low)


class Distributions(Statistic):
    def size(self, study: Study) -> int:
        return sum(_cells(study, variable) for variable in study.inputs.values())

    def sensitivity(self, study: Study) -> float:
        numbers = sum(isinstance(variable, Number) for variable in study.inputs.values())
        return math.sqrt(len(study.inputs) + (0 if study.private else 2 * numbers))

    def tally(self, rows: Rows) -> Floats:
        study, parts = rows.study, []
        table = rows.of("training").values[list(study.inputs)].to_numpy()
        for column, variable in zip(table.T, study.inputs.values(), strict=True):
            seen = column[~np.isnan(column)]
            parts.append(np.array([len(column) - len(seen)]))
            if isinstance(variable, Category):
                parts.append(np.bincount(seen.astype(int), minlength=len(variable.levels)))
                continue
            low, width = _span(variable)
            unit = np.clip((to_model_scale(variable, seen) - low) / width, 0, 1)
            parts.append(np.histogram(unit, _edges(study))[0])
            if not study.private:
                parts.append(np.array([unit.sum(), (unit**2).sum()]))
        return np.concatenate(parts, dtype=float)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "distributions",
        "each input's histogram and missing count in the training rows, for imputing and scaling",
        Distributions,
        roles.training_sets,
        times=len(roles.training_sets),
        share=10,
    )


def fit_preprocessing(plan: Plan, sites: Sites) -> Program[Preprocessing]:
    study, gate = plan.study, Gate.of(plan.study)
    total = yield from plan.ask("distributions", Distributions(), sites)
    ends = np.cumsum([_cells(study, variable) for variable in study.inputs.values()])
    parts = dict(zip(study.inputs, np.split(total.values, ends[:-1]), strict=True))
    exact_numbers = {
        name for name, v in study.inputs.items() if isinstance(v, Number) and not study.private
    }
    counts = {name: part[1 : -2 if name in exact_numbers else None] for name, part in parts.items()}
    patients = max(1.0, float(np.mean([parts[name][0] + counts[name].sum() for name in parts])))

    kept: dict[str, NumberSummary | CategorySummary] = {}
    for name, variable in study.inputs.items():
        missing = parts[name][0]
        # Noise alone must not drop a variable.
        if missing - 2 * total.noise > study.training.max_missing * patients or (
            not total.noise and counts[name].sum() < gate.min_cell
        ):
            continue
        share = gate.coarse_share(missing, patients)
        if isinstance(variable, Category):
            kept[name] = _category(counts[name], share, total.noise, gate)
        else:
            moments = parts[name][-2:] if name in exact_numbers else None
            if not total.noise and gate.small(counts[name].sum() - counts[name].max()):
                # The moments would give away the few patients who differ from all the others.
                counts[name], moments = np.eye(len(counts[name]))[counts[name].argmax()], None
            kept[name] = _number(study, variable, counts[name], moments, share, total.noise)
    if not kept:
        raise HepafedError(
            f"Every input is missing in more than {study.training.max_missing:.0%} of the training "
            "rows (training.max_missing), so there is nothing to train on."
        )
    return Preprocessing(variables=kept, dropped=tuple(n for n in study.inputs if n not in kept))


def _category(counts: Floats, missing: float, noise: float, gate: Gate) -> CategorySummary:
    counts = np.maximum(counts, noise / 4)
    shares = tuple(gate.coarse_share(count, counts.sum()) for count in counts)
    return CategorySummary(missing=missing, mode=int(counts.argmax()), shares=shares)


def _number(
    study: Study,
    variable: Number,
    counts: Floats,
    moments: Floats | None,
    missing: float,
    noise: float,
) -> NumberSummary:
    edges = _edges(study)
    if moments is None:
        # Cells that could be noise alone are dropped, and a weak bell over the range stands in.
        centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        bell = 12 * widths * np.exp(-(((centres - 0.5) / 0.2) ** 2) / 2)
        counts = np.where(counts > 2 * noise, counts, 0) + 0.1 * noise * bell
        moments = np.array([counts @ centres, counts @ (centres**2 + widths**2 / 12)])
    mean, square = moments / counts.sum()
    sd = math.sqrt(max(square - mean**2, 0))
    median = np.interp(counts.sum() / 2, np.r_[0, counts.cumsum()], edges)
    # No median is further than one deviation from the mean, however wide its bin is.
    median = np.clip(median, mean - sd, mean + sd)
    low, width = _span(variable)
    return NumberSummary(
        missing=missing,
        median=_rounded(low + width * median, width * sd),
        mean=_rounded(low + width * mean, width * sd),
        sd=_rounded(width * sd, width * sd) if sd > 1e-5 else width,
    )


def _rounded(value: float, sd: float) -> float:
    """To about a thousandth of the deviation: further digits would give back exact totals."""
    return round(float(value), 2 - math.floor(math.log10(max(sd, 1e-9))))
