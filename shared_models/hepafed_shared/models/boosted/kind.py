"""The boosted model: a weighted mean of the spline model's log odds and a forest's.

Smooth terms need few patients but cannot see an interaction, and trees the other way round. The
weights are the spline model's, and each head has the arrays "HEAD inputs", "HEAD right" and
"HEAD leaves" of its `Forest`. Weights and leaves are already scaled by their shares of the mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Measure
from hepafed_shared.models.additive import Spline
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.boosted import growing, private
from hepafed_shared.models.boosted.forest import DEPTH, Forest, bin_counts, binned
from hepafed_shared.models.boosted.queries import Ensemble, LeafSums, NodeHistograms, bins_of
from hepafed_shared.models.boosted.settings import BoostedSettings
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.kind import ModelKind, RiskFunction, Trainer, Training
from hepafed_shared.models.state import Encoding, Fitted
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


class Boosted(RiskFunction):
    title = "Boosted model"
    Settings = BoostedSettings

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        self.spline = Spline(study, encoding)

    def forests(self, fitted: Fitted) -> list[Forest]:
        return [
            Forest(**{name: fitted.arrays[f"{head} {name}"] for name in Forest.model_fields})
            for head in range(self.heads)
        ]

    def predict(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        bins = binned(self.study, self.encoding.preprocessing, values)
        return self.spline.predict(fitted, values) + self._trees(fitted, bins)

    def predict_cohort(self, fitted: Fitted, rows: Rows, cohort: Cohort) -> Floats:
        bins = bins_of(rows, self.encoding.preprocessing, cohort)
        return self.spline.predict_cohort(fitted, rows, cohort) + self._trees(fitted, bins)

    def check_state(self, fitted: Fitted) -> None:
        self.spline.check_state(Fitted(weights=fitted.weights, heads=()))
        for forest in self.forests(fitted):
            forest.check(bin_counts(self.encoding.preprocessing))

    def _trees(self, fitted: Fitted, bins: Ints) -> Floats:
        self.check_state(fitted)
        return np.column_stack([forest.log_odds(bins) for forest in self.forests(fitted)])


@dataclass(frozen=True)
class Grown:
    """How one head's trees went."""

    trees: Measure
    losses: list[Measure]
    """In the tuning rows, after each number of trees from none."""


def _releases(study: Study, roles: Roles) -> Iterator[Release]:
    sets, heads = roles.training_sets, len(study.predicted)
    trees = BoostedSettings.model_validate(study.model.model_extra).trees
    if study.private:
        purpose = "totals of residuals in the leaves of a tree"
        yield Release(private.RELEASE, purpose, LeafSums, sets, heads * trees, share=0, pooled=True)
    else:
        purpose = "patients and their residuals by a tree's node and an input's bin, with noise"
        times = 2 * len(sets) * heads * (trees + DEPTH)
        yield Release(growing.RELEASE, purpose, NodeHistograms, sets, times)


def _fit(
    fitting: Fitting, function: Boosted, rates: BaseRates
) -> Program[Training[dict[str, Grown]]]:
    study, encoding, names = function.study, function.encoding, function.study.predicted
    settings = BoostedSettings.model_validate(study.model.model_extra)
    empty = Forest.unsplit(0, bin_counts(fitting.preprocessing).max())
    sources = [encoding.labellings[name].outcome for name in names]

    def ensembles(starts: Floats) -> dict[str, Ensemble]:
        return {
            name: Ensemble(encoding=encoding, outcome=name, start=start.copy(), forest=empty)
            for name, source, start in zip(names, sources, starts.T, strict=True)
            if source == name
        }

    if study.private:
        wanted = fitting.signal >= private.SIGNAL * len(names) ** 0.5
        spline = yield from function.spline.fit(fitting, rates, 1 - private.PART * wanted)
        weights, scale = spline.weights.reshape(-1, len(names)), 1.0
        share, started = fitting.take(1) / len(names), ensembles(weights) if wanted else {}
        found = yield from together(
            {
                name: private.grow(fitting, own, settings.trees, share)
                for name, own in started.items()
            }
        )
    else:
        level = np.zeros((len(fitting.preprocessing.imputed("knots")) + 1, len(names)))
        level[-1], scale = logit(rates.shares), 1 - settings.spline_share
        spline, found = yield from both(
            function.spline.fit(fitting, rates),
            together(
                {
                    name: growing.grow(fitting, own, settings)
                    for name, own in ensembles(level).items()
                }
            ),
        )
        weights = (1 - scale) * spline.weights.reshape(level.shape) + scale * level

    arrays: dict[str, Floats] = {}
    grown = {}
    for head, (name, source) in enumerate(zip(names, sources, strict=True)):
        forest, losses = found.get(source or "", (empty, []))
        if not forest.right.any():  # Trees that ask nothing would only dilute the spline model.
            forest, weights[:, head] = empty, spline.weights[head :: len(names)]
        own = dict(forest) | {"leaves": scale * forest.leaves}
        arrays |= {f"{head} {part}": array for part, array in own.items()}
        grown[name] = Grown(len(forest), losses)
    return Training(
        encoding, Fitted(weights=weights.ravel(), heads=spline.heads, arrays=arrays), grown
    )


KIND = ModelKind(Boosted, Trainer("boosting", _fit, _releases))
