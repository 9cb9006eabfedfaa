"""The boosted model: a weighted mean of the spline model's log odds and a forest's.

Smooth terms need few patients but cannot see an interaction, and trees the other way round. The
weights are the spline model's, and each head has the arrays "HEAD inputs", "HEAD right" and
"HEAD leaves" of its `Forest`. Weights and leaves are already scaled by their shares of the mean.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Measure
from hepafed_shared.models.additive import Spline
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.boosted import blending, growing, merging, private, shapley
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

    def shapley(self, fitted: Fitted, values: pd.DataFrame, players: Mapping[str, int]) -> Floats:
        preprocessing = self.encoding.preprocessing
        bins, found = (
            binned(self.study, preprocessing, values),
            self.spline.shapley(fitted, values, players),
        )
        owners = np.array([players[name] for name in preprocessing.variables])
        for head, forest in enumerate(self.forests(fitted)):
            found[head] += shapley.of_forest(forest, bins, owners, found.shape[1])
        return found

    def check_state(self, fitted: Fitted) -> None:
        self.spline.check_state(Fitted(weights=fitted.weights, heads=()))
        for forest in self.forests(fitted):
            forest.check(bin_counts(self.encoding.preprocessing))

    def _trees(self, fitted: Fitted, bins: Ints) -> Floats:
        self.check_state(fitted)
        return np.column_stack([forest.log_odds(bins) for forest in self.forests(fitted)])


@dataclass(frozen=True)
class Boosting:
    """How one head's trees went."""

    trees: Measure
    losses: list[Measure]
    """In the tuning rows, after each number of trees from none."""
    spline_share: Measure | None = None
    """None where the trees add to the whole spline model, or where there are none."""


Fit = tuple[Floats, Forest, Boosting]
"""One head's spline weights and forest, each scaled by its share."""


def _releases(study: Study, roles: Roles) -> Iterator[Release]:
    sets, heads, trees = roles.training_sets, len(study.predicted), _settings(study).trees
    if study.private:
        purpose = "totals of residuals in the leaves of a tree"
        yield Release(
            private.RELEASE,
            purpose,
            LeafSums,
            sets,
            heads * trees,
            share=0,
            pooled=True,
            skippable=True,
        )
    else:
        purpose = "patients by each input's bins, so that the small bins can be merged"
        yield Release(merging.RELEASE, purpose, merging.BinCounts, sets, len(sets) * heads)
        purpose = "patients and their residuals by a tree's node and an input's bin, with noise"
        times = 2 * len(sets) * heads * (trees + DEPTH)
        yield Release(growing.RELEASE, purpose, NodeHistograms, sets, times)
        purpose = "whether the tuning rows favour the spline model or the trees, with noise"
        yield Release(blending.RELEASE, purpose, blending.BlendScore, sets, len(sets) * heads)


def _settings(study: Study) -> BoostedSettings:
    return BoostedSettings.model_validate(study.model.model_extra)


def _fit(
    fitting: Fitting, function: Boosted, rates: BaseRates
) -> Program[Training[dict[str, Boosting]]]:
    names, labellings = function.study.predicted, function.encoding.labellings
    own = {name: head for head, name in enumerate(names) if labellings[name].outcome == name}
    fit = _on_the_spline if function.study.private else _beside_the_spline
    spline, found = yield from fit(fitting, function, rates, own)
    weights, results = spline.weights.reshape(-1, len(names)).copy(), {}
    arrays: dict[str, Floats] = {}
    for head, name in enumerate(names):
        alone = weights[:, head], _empty(function), Boosting(0, [])
        weights[:, head], forest, results[name] = found.get(labellings[name].outcome or "", alone)
        arrays |= {f"{head} {part}": array for part, array in forest}
    fitted = Fitted(weights=weights.ravel(), heads=spline.heads, arrays=arrays)
    return Training(function.encoding, fitted, results)


def _empty(function: Boosted) -> Forest:
    return Forest.unsplit(0, bin_counts(function.encoding.preprocessing).max())


def _start(function: Boosted, name: str, weights: Floats) -> Ensemble:
    encoding, forest = function.encoding, _empty(function)
    return Ensemble(encoding=encoding, outcome=name, start=weights.copy(), forest=forest)


def _on_the_spline(
    fitting: Fitting, function: Boosted, rates: BaseRates, heads: Mapping[str, int]
) -> Program[tuple[Fitted, dict[str, Fit]]]:
    if fitting.signal < private.SIGNAL * len(heads) ** 0.5:
        return (yield from function.spline.fit(fitting, rates)), {}
    spline = yield from function.spline.fit(fitting, rates, 1 - private.PART)
    share, trees = fitting.take(1) / len(heads), _settings(function.study).trees

    def grown(name: str, weights: Floats) -> Program[Fit]:
        forest = yield from private.grow(fitting, _start(function, name, weights), trees, share)
        return weights, forest, Boosting(len(forest), [])

    columns = spline.weights.reshape(-1, function.heads).T
    return spline, (yield from together({n: grown(n, columns[at]) for n, at in heads.items()}))


def _beside_the_spline(
    fitting: Fitting, function: Boosted, rates: BaseRates, heads: Mapping[str, int]
) -> Program[tuple[Fitted, dict[str, Fit]]]:
    width, settings = len(fitting.preprocessing.imputed("knots")), _settings(function.study)
    starts = {
        name: _start(function, name, np.r_[np.zeros(width), logit(rates.shares[head])])
        for name, head in heads.items()
    }
    spline, forests = yield from both(
        function.spline.fit(fitting, rates),
        together({name: growing.grow(fitting, own, settings) for name, own in starts.items()}),
    )

    def blended(start: Ensemble, grown: growing.Grown, weights: Floats) -> Program[Fit]:
        if not grown.forest.right.any():  # Trees that ask nothing would only dilute the splines.
            return weights, start.forest, Boosting(0, grown.losses)
        share = blending.USUAL
        if grown.trial:
            trial = start.model_copy(update={"forest": grown.trial})
            share = yield from blending.spline_share(fitting, trial, weights.copy())
        forest = grown.forest.scaled(1 - share)
        result = Boosting(len(forest), grown.losses, share)
        return share * weights + (1 - share) * start.start, forest, result

    columns = spline.weights.reshape(-1, function.heads).T
    found = yield from together(
        {name: blended(starts[name], forests[name], columns[at]) for name, at in heads.items()}
    )
    return spline, found


KIND = ModelKind(Boosted, Trainer("boosting", _fit, _releases))
