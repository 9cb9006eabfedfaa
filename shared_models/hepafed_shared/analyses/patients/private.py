"""The baseline tables under differential privacy, in a study that has no model to spend it on.

Every column is asked, whatever its size. The counts are then made to fit one total for each column,
which costs nothing. Means and tests are left out, and so is a figure that would be mostly noise.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from hepafed_shared.analyses.patients.curves import Curve
from hepafed_shared.analyses.patients.levels import Counts, LevelCounts, among
from hepafed_shared.analyses.patients.measurements import QUARTILES, Histograms, numbers
from hepafed_shared.analyses.patients.risks import LifeTables, marks_up_to
from hepafed_shared.analyses.patients.sizes import by_arm
from hepafed_shared.analyses.patients.strata import ByVariable, divided, group_names
from hepafed_shared.analyses.patients.tables import Baseline, Cell, Column, Quartiles, Row, Share
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.outcomes import CENSORED, COMPETING, EVENT
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Z95, Absent, Estimate
from hepafed_shared.stats.quantiles import Histogram, first_noised_cuts
from hepafed_shared.stats.survival import LifeTable
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

NOISY = Absent("withheld: too few patients for the privacy noise")
_PATIENTS_FOR_A_DEVIATION = 100
"""The fewest for quartiles. Their ranks are then off by about 2%."""
_WIDEST_INTERVAL = 0.3
_DRAWS = 400


def _horizons(study: Study) -> dict[str, float]:
    return {n: own.horizon for n, own in study.outcomes.items() if own.timed and own.horizon}


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    whom, sites = (
        f"in the eligible cohort{f', {by_arm(study)}' * divided(study)}",
        (roles.everyone,),
    )
    for name, what, kind, times, share in (
        ("levels", "counts of each category, outcome and missing value", LevelCounts, 1, 20),
        ("histograms", "each number's histogram", Histograms, 2 * bool(numbers(study)), 40),
        (
            "life tables",
            "events and censoring over time",
            LifeTables,
            int(any(_horizons(study))),
            10,
        ),
    ):
        yield Release(name, f"{what} {whom}", kind, sites, times, {"cohort": "eligible"}, share)


def describe(plan: Plan, patients: int) -> Program[tuple[Baseline, dict[str, list[Curve]]]]:
    """One table: a column for all patients, and then one for each arm."""
    study = plan.study
    arms = [*group_names(study), "unknown"] if divided(study) else []
    fields = {"cohort": "eligible", "by_arm": bool(arms), "merged": tuple(range(len(arms) or 2))}
    marks = {name: marks_up_to(horizon) for name, horizon in _horizons(study).items()}
    counting = LevelCounts.model_validate(
        fields | {"names": (*characteristics(study), *study.outcomes)}
    )
    following = LifeTables.model_validate(fields | {"names": tuple(marks), "cuts": marks})
    ((levels, noise), (lives, life_noise)), (histograms, bin_noise) = yield from both(
        both(_asked(plan, "levels", counting), _asked(plan, "life tables", following)),
        _distributions(plan, fields),
    )
    # Every variable counts each arm's patients once, with noise from each of its cells.
    weights = [1 / own.shape[1] for own in levels.values()]
    sizes = _fitted(np.average([own.sum(axis=1) for own in levels.values()], 0, weights), patients)
    spread = np.r_[math.sqrt(len(sizes)), np.ones(len(arms))]
    totals = np.r_[patients, sizes[: len(arms)]]
    shown = [
        i
        for i, total in enumerate(totals)
        if total > max(3 * noise, study.privacy.min_cell) or not i
    ]

    rows, curves = {}, dict[str, list[Curve]]()
    for name, noised in levels.items():
        counts = np.array([_fitted(own, size) for own, size in zip(noised, sizes, strict=True)])
        counts = np.vstack([counts.sum(axis=0), counts[: len(arms)]])
        cells = [
            [_share(study, own, totals[i], noise * spread[i]) for own in counts[i]] for i in shown
        ]
        missing, *each = ([*own] for own in zip(*cells, strict=True))
        if name in histograms:
            enough = counts[:, 1] >= _PATIENTS_FOR_A_DEVIATION * bin_noise * spread
            found = [
                Quartiles(*histograms[name][i].quantiles(QUARTILES)) if enough[i] else NOISY
                for i in shown
            ]
            rows[name] = [Row("quartiles", [*found])]
        elif name in marks:
            titles = ["All patients", *arms]
            drawn = [_curve(titles[i], marks[name], lives[name], i, life_noise) for i in shown]
            rows[name] = [Row("risk", [_last(own) for own in drawn])]
            curves[name] = [own for own in drawn[bool(arms) :] if own] or [
                own for own in drawn[:1] if own
            ]
            continue
        elif name in study.outcomes and study.outcomes[name].timed:
            rows[name] = [
                Row(
                    "events",
                    [
                        Share(own.patients, None) if isinstance(own, Share) else own
                        for own in each[1]
                    ],
                )
            ]
        elif len(each) == 2:
            rows[name] = [Row("level", each[1], {}, (1,))]
        else:
            rows[name] = [
                Row("heading", []),
                *(Row("level", own, {}, (i,)) for i, own in enumerate(each)),
            ]
        if not among(study, name) and any(isinstance(own, Share) for own in missing):
            rows[name].append(Row("missing", missing))
    if not study.description.cuts:
        rows.pop(study.description.group_by or "", None)  # Its levels are the columns.
    columns = [Column(["All patients", *arms][i], round(totals[i])) for i in shown]
    return Baseline(columns, rows), {name: own for name, own in curves.items() if own}


def _asked(plan: Plan, release: str, query: ByVariable) -> Program[tuple[Counts, float]]:
    """Each variable's cells by arm, and the deviation of their noise."""
    if not query.names:
        return {}, 0.0
    total = yield from plan.ask(release, query)
    found = query.read(plan.study, total.values)
    return {name: own[:, 0] for name, own in found.items()}, total.noise


def _distributions(
    plan: Plan, fields: dict[str, object]
) -> Program[tuple[dict[str, list[Histogram]], float]]:
    """Each number's among all patients, and then in each arm."""
    ranges = {name: own.range for name, own in numbers(plan.study).items()}
    passes: dict[str, list[tuple[Floats, Floats]]] = {name: [] for name in ranges}
    cuts, found = {name: first_noised_cuts(*ends) for name, ends in ranges.items()}, {}
    for _ in range(2):
        query = Histograms.model_validate(fields | {"names": tuple(cuts), "cuts": cuts})
        counts, noise = yield from _asked(plan, "histograms", query)
        for name, (low, high) in ranges.items():
            passes[name].append((cuts[name], counts[name]))
            arms = range(len(counts[name]))
            found[name] = [
                Histogram.from_noised(
                    low,
                    high,
                    [(at, own[who].sum(axis=0)) for at, own in passes[name]],
                    noise * len(who) ** 0.5,
                )
                for who in (list(arms), *([arm] for arm in arms))
            ]
        cuts = {name: own[0].noised_cuts() for name, own in found.items()}
    return found, noise


def _fitted(counts: Floats, total: float) -> Floats:
    """The nearest whole counts that are not negative and have this total."""
    ordered = np.sort(counts)[::-1]
    shift = ((ordered.cumsum() - total) / np.arange(1, len(counts) + 1)).max()
    return np.asarray(np.diff(np.maximum(counts - shift, 0).cumsum().round(), prepend=0))


def _share(study: Study, count: float, total: float, noise: float) -> Cell:
    if count < 2 * noise or Gate.of(study).small(count, total - count) or not count:
        return NOISY
    return Share(round(count), count / total)


def _curve(title: str, marks: Floats, cells: Floats, column: int, noise: float) -> Curve | None:
    """Its interval adds the variance over fresh draws of the noise to the sampling variance."""
    own = cells.sum(axis=0) if column == 0 else cells[column - 1]
    noise *= len(cells) ** 0.5 if column == 0 else 1
    draws = np.random.default_rng(0).normal(0, noise, (len(own), _DRAWS))
    draws[:, 0] = 0
    events, censored, competing = (own[:, None] + draws).reshape(3, -1, _DRAWS)[
        [EVENT, CENSORED, COMPETING]
    ]
    events[-1], competing[-1] = 0, 0
    # Half of those who are censored within an interval are at risk of its events.
    early = np.pad(censored[1:-1] / 2, [(0, 2), (0, 0)]) - np.pad(
        censored[:-1] / 2, [(0, 1), (0, 0)]
    )
    life = LifeTable(events, censored + early, competing)
    if life.at_risk[-1, 0] < 3 * noise:
        return None
    with np.errstate(all="ignore"):
        risks, variances = life.incidence()
    risk = scipy.optimize.isotonic_regression(risks[:-1, 0]).x.clip(0, 1)
    margin = Z95 * np.sqrt(variances[:-1, 0] + risks[:-1].var(axis=1))
    if not 2 * margin[-1] < _WIDEST_INTERVAL:
        return None
    ends = np.clip([risk, risk - margin, risk + margin], 0, 1)
    return Curve(title, np.r_[0, marks], np.pad(ends, [(0, 0), (1, 0)]), {})


def _last(curve: Curve | None) -> Cell:
    if curve is None:
        return NOISY
    risk, low, high = curve.risks[:, -1].tolist()
    return Estimate(risk, (low, high))
