"""Finds each outcome's censoring weights from sums, in up to four exchanges.

The first gives the life table. One or two ask whether censoring differs by an input or by site.
Where it does, the last gives each stratum's life table. `follow_up` has the method.
"""

from collections.abc import Sequence

import numpy as np

from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.follow_up import (
    FEWEST_CENSORED,
    LIFE_TABLE,
    MOST_FACTORS,
    Censoring,
    Factor,
    factors_of,
    index_of,
    stratum_weights,
    with_clearest,
)
from hepafed_shared.analyses.performance.views import Evaluated, Evaluation
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.preprocessing import NumberSummary, from_model_scale
from hepafed_shared.protocol.program import Program
from hepafed_shared.stats import censoring
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

_BLUR = 2.0
"""The most that one patient adds to a group's excess of censoring, or to what is expected."""
_FIFTHS = np.array([-0.84, -0.25, 0.25, 0.84])


def censorable(study: Study) -> list[str]:
    return [o for o in study.predicted if study.outcomes[o].timed and study.outcomes[o].horizon]


class ExitCounts(Evaluation):
    """For each outcome with a horizon: the patients by when and why they leave. Given `censoring`,
    the same for each of its outcomes, by stratum."""

    def size(self, study: Study) -> int:
        tables = len(self.censoring) * censoring.STRATA or len(censorable(study))
        return tables * int(np.prod(LIFE_TABLE))

    def of(self, site: Evaluated) -> Sequence[Floats]:
        outcomes = [(site.outcomes[name], own) for name, own in self.censoring.items()]
        by_stratum = [
            o.exits.stratified(o.strata(site.patients.values, own)) for o, own in outcomes
        ]
        return by_stratum or [site.outcomes[name].life_table() for name in censorable(site.study)]


class CensoringByFactor(Evaluation):
    """For each outcome: the site's `surprise`. Then, for each group of each factor, the patients
    censored beyond those expected, and those expected. A group may be small, so they are blurred.
    """

    def size(self, study: Study) -> int:
        return len(self.blur(study))

    def blur(self, study: Study, answer: Floats | None = None) -> Floats:
        widths = (sum(f.width for f in own.factors.values()) for own in self.censoring.values())
        return np.concatenate([np.r_[0, 0, [_BLUR] * 2 * width] for width in widths])

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found = []
        for name, own in self.censoring.items():
            values, exits = site.patients.values, site.outcomes[name].exits
            observed, expected = each = exits.against(own.life_table, index_of(own.factors, values))
            found.append(censoring.surprise(*each.sum(1, keepdims=True)))
            expected *= np.exp(censoring.log_ratios(*each.sum(1)))
            terms = np.clip([observed - expected, expected], -_BLUR, _BLUR)
            found += [f.totals(values[key].to_numpy(), terms) for key, f in own.factors.items()]
        return found


def life_tables(asking: Asking) -> Program[dict[str, Censoring]]:
    """Of the outcomes for which a patient may have been censored."""
    if not (names := censorable(asking.study)):
        return {}
    total = yield from asking.ask("exits", ExitCounts)
    return {
        name: Censoring(
            life_table=table, weights=censoring.weights(table[None]).repeat(censoring.STRATA, 0)
        )
        for name, table in zip(names, total.reshape(-1, *LIFE_TABLE), strict=True)
        if table[:-1, 0].any()
    }


def stratified(asking: Asking, found: dict[str, Censoring]) -> Program[dict[str, Censoring]]:
    """With strata where censoring differs. Sites that answer alone look for that themselves."""
    factors, differing = _factors(asking), {}
    tried = {
        name: Censoring(life_table=own.life_table, factors=factors)
        for name, own in found.items()
        if own.life_table[:-1, 0].sum() >= max(FEWEST_CENSORED, asking.gate.min_cell)
    }
    for _ in range(MOST_FACTORS):
        if asking.alone or not tried:
            break
        total = yield from asking.ask("censoring", CensoringByFactor, censoring=tried)
        for (name, own), words in zip(
            list(tried.items()), total.reshape(len(tried), -1), strict=True
        ):
            blocks = np.split(words, 2 + 2 * np.cumsum([0, *(f.width for f in factors.values())]))
            pairs = (block.reshape(2, -1) for block in blocks[1:-1])
            totals = {key: np.array([a + b, b]) for key, (a, b) in zip(factors, pairs, strict=True)}
            better = with_clearest(own.factors, totals, _BLUR**2)
            by_site = censoring.differs(blocks[0], len(factors) + 1)
            tried[name] = Censoring(life_table=own.life_table, factors=better or own.factors)
            chosen = {k: f for k, f in tried[name].factors.items() if f.log_ratios is not None}
            if chosen or by_site:
                differing[name] = Censoring(
                    life_table=own.life_table, factors=chosen, by_site=by_site
                )
            if not better:
                del tried[name]
    if not differing:
        return found
    total = yield from asking.ask("exits", ExitCounts, censoring=differing)
    tables = total.reshape(-1, censoring.STRATA, *LIFE_TABLE)
    return found | {
        name: own.model_copy(update={"weights": stratum_weights(table)})
        for (name, own), table in zip(differing.items(), tables, strict=True)
    }


def _factors(asking: Asking) -> dict[str, Factor]:
    """A number is cut into about fifths of the training rows."""
    cuts = {
        name: from_model_scale(variable, _fifths(summary))
        for name, summary in asking.model.encoding.preprocessing.variables.items()
        if isinstance(summary, NumberSummary)
        and isinstance(variable := asking.study.inputs[name], Number)
    }
    return factors_of(asking.study, cuts)


def _fifths(summary: NumberSummary) -> Floats:
    if len(summary.knots) > 2:
        return np.asarray(np.interp(_FIFTHS, summary.scores, summary.knots))
    return np.asarray(summary.mean + summary.sd * _FIFTHS)
