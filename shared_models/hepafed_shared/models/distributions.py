"""The inputs' distributions in the training rows, from which the preprocessing is fitted.

It takes two exchanges, and both hold counts only. The first counts each category by level, and each
number on a coarse grid. The second counts each number again, where the first found its patients.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hepafed_shared.arrays import Array, Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.summaries import Summarizer
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Preprocessing, Summary
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.quantiles import Histogram, between, first_noised_cuts, first_points
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

MOST_CUTS = 2047


class Distributions(Statistic):
    """For each input in `cuts`: the patients who lack it, and then those in each bin or level.

    Without differential privacy a category is also counted among each outcome's labelled patients,
    since that outcome's fit will describe those alone.
    """

    cuts: dict[str, Array]
    """A number's bins end at these. A category's are empty."""

    def shapes(self, study: Study) -> dict[str, tuple[int, int]]:
        shapes = {}
        for name, cuts in self.cuts.items():
            if name not in study.inputs or cuts.ndim != 1 or len(cuts) > MOST_CUTS:
                raise ValueError("the cut points do not fit the study")
            if isinstance(variable := study.inputs[name], Category):
                sets = 1 if study.private else 1 + len(study.predicted)
                shapes[name] = sets, 1 + len(variable.levels)
            else:
                shapes[name] = 1, 2 + len(cuts)
        return shapes

    def size(self, study: Study) -> int:
        return sum(map(math.prod, self.shapes(study).values()))

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(sum(sets for sets, _ in self.shapes(study).values()))

    def tally(self, rows: Rows) -> Floats:
        study, patients, parts = rows.study, rows.of("training"), []
        labelled = (patients.labels.notna() | patients.times.notna())[study.predicted].to_numpy()
        among = [np.ones(len(patients)), *labelled.T]
        for name, (sets, cells) in self.shapes(study).items():
            cell = column = patients.values[name].to_numpy()
            if isinstance(study.inputs[name], Number):
                cell = np.searchsorted(np.sort(self.cuts[name]), column)
            cell = np.where(np.isnan(column), 0, 1 + cell).astype(int)
            parts += [np.bincount(cell, own, cells) for own in among[:sets]]
        return np.concatenate(parts, dtype=float)

    def read(self, study: Study, total: Floats) -> dict[str, Floats]:
        shapes = self.shapes(study)
        parts = np.split(total, np.cumsum(list(map(math.prod, shapes.values())))[:-1])
        return {name: own.reshape(shapes[name]) for name, own in zip(shapes, parts, strict=True)}


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "distributions",
        "each input's histogram and missing count in the training rows, for imputing and scaling",
        Distributions,
        roles.training_sets,
        times=len(roles.training_sets) * (1 + bool(_numbers(study))),
        share=14,
    )


def fit_preprocessing(plan: Plan, sites: Sites) -> Program[tuple[Preprocessing, float]]:
    """Also the number of training patients, which is confidential."""
    study, numbers = plan.study, _numbers(plan.study)
    points = {name: first_points(*variable.range) for name, variable in numbers.items()}
    cuts = {
        name: first_noised_cuts(*variable.range) if study.private else between(points[name])
        for name, variable in numbers.items()
    }
    query = Distributions(cuts=dict.fromkeys(study.inputs, np.zeros(0)) | cuts)
    total = yield from plan.ask("distributions", query, sites)
    first = query.read(study, total.values)
    # Each input's cells add up to the patients, and fewer cells add up less noise.
    sums, cells = np.array([(own[0].sum(), own.shape[1]) for own in first.values()]).T
    patients = max(float(np.average(sums, weights=1 / cells)), total.noise, 1.0)

    histograms: dict[str, Histogram] = {}
    if numbers and study.private:
        histograms = yield from _noised(plan, sites, cuts, first, total.noise)
    elif numbers:
        finer = {n: Histogram(own, first[n][0, 1:]).finer_points() for n, own in points.items()}
        query = Distributions(cuts={name: between(own) for name, own in finer.items()})
        second = query.read(study, (yield from plan.ask("distributions", query, sites)).values)
        histograms = {name: Histogram(own, second[name][0, 1:]) for name, own in finer.items()}

    summarizer = Summarizer(study, patients, total.noise, len(numbers))
    found: dict[str, Summary | None] = {
        name: summarizer.number(numbers[name], own[0, 0], histograms[name])
        if name in numbers
        else summarizer.category(own)
        for name, own in first.items()
    }
    if not (kept := {name: summary for name, summary in found.items() if summary}):
        raise HepafedError(
            "There is nothing to train on. Every input is missing in too many of the training rows "
            "(training.max_missing), or has one value in all but a few of them."
        )
    dropped = tuple(name for name in found if name not in kept)
    return Preprocessing(variables=kept, dropped=dropped), patients


def _noised(
    plan: Plan, sites: Sites, cuts: Mapping[str, Floats], first: Mapping[str, Floats], noise: float
) -> Program[dict[str, Histogram]]:
    numbers, passes = _numbers(plan.study), {n: [(own, first[n][0, 1:])] for n, own in cuts.items()}

    def so_far() -> dict[str, Histogram]:
        return {
            n: Histogram.from_noised(*numbers[n].range, own, noise) for n, own in passes.items()
        }

    query = Distributions(cuts={name: own.noised_cuts() for name, own in so_far().items()})
    total = yield from plan.ask("distributions", query, sites)
    for name, counts in query.read(plan.study, total.values).items():
        passes[name].append((query.cuts[name], counts[0, 1:]))
    return so_far()


def _numbers(study: Study) -> dict[str, Number]:
    return {name: own for name, own in study.inputs.items() if isinstance(own, Number)}
