"""The model: its outcomes, predictors, equation and training curve."""

import numpy as np
import torch
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.neural.network import network_of
from hepafed_shared.models.neural.update import LOSS_CAP, TuningLoss
from hepafed_shared.protocol.preprocessing import from_model_scale, log_shift, to_model_scale
from hepafed_shared.study.columns import Number
from tests.support import truth

OF_AN_ERROR = 0.1
"""A coefficient and its limits are within this share of its standard error."""


def training_sites(pooled):
    return [pooled.sites[name] for name in pooled.sites if name in pooled.roles.training]


def labels_of(pooled, outcome, cohort="training"):
    """0 or 1, or for a censored patient the chance that the model's hazards give."""
    own = (soft_labels(rows, pooled.model.encoding, cohort) for rows in training_sites(pooled))
    return np.concatenate(list(own))[:, pooled.study.predicted.index(outcome)]


def logistic(x, y, ridge):
    """scikit-learn's fit, with the intercept last, and its covariance by Louis's formula."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    fit = LogisticRegression(C=1 / ridge, tol=1e-10, solver="newton-cholesky")
    fit.fit(np.vstack([x, x]), np.repeat([1, 0], len(y)), np.r_[y, 1 - y])
    x, weights = np.column_stack([x, np.ones(len(x))]), np.r_[fit.coef_[0], fit.intercept_]
    risks = expit(x @ weights)
    information = x.T * (risks * (1 - risks) - y * (1 - y)) @ x
    return weights, np.linalg.inv(information + np.diag([ridge] * (x.shape[1] - 1) + [0]))


class Equation:
    """Each term is the difference in log odds between two patients of the pooled fit."""

    def __init__(self, pooled, outcome):
        self.study, self.preprocessing = pooled.study, pooled.model.encoding.preprocessing
        self.values = pooled.patients("training").values
        columns = self.preprocessing.apply(self.study, self.values, "linear")
        self.weights, self.covariance = logistic(
            columns, labels_of(pooled, outcome), self.study.training.ridge
        )
        self.reference = {
            name: from_model_scale(self.study.inputs[name], np.array(own.median))
            if isinstance(self.study.inputs[name], Number)
            else own.mode
            for name, own in self.preprocessing.variables.items()
        }

    def row(self, **changes):
        patient = self.values[:1].assign(**self.reference | changes)
        return np.r_[self.preprocessing.apply(self.study, patient, "linear")[0], 1]

    def term(self, name=None, level=None):
        """The estimate and its error. A level of NaN is missing, and no name is the intercept."""
        contrast, variable = self.row(), self.study.inputs.get(name)
        if name and level is None:
            step = 1e-4 + to_model_scale(variable, self.reference[name])
            contrast = (self.row(**{name: from_model_scale(variable, step)}) - contrast) / 1e-4
        elif name:
            contrast = self.row(**{name: level}) - contrast
        return contrast @ self.weights, (contrast @ self.covariance @ contrast) ** 0.5

    def check_median(self, shown, name):
        own = to_model_scale(self.study.inputs[name], self.values[name].dropna().to_numpy())
        below, reached = np.mean(own < shown.value - 1e-4), np.mean(own <= shown.value + 1e-4)
        shown.holds(below <= 0.52 and reached >= 0.48, f"its rank is {below} to {reached}")

    def position(self, name, text):
        levels = [str(level) for level in getattr(self.study.inputs[name], "levels", ())]
        return np.nan if text == "missing" else levels.index(text) if levels else None


def ratios(value, error):
    return np.exp([value, value - 1.96 * error, value + 1.96 * error])


@truth.results("equation.*")
def equation(pooled, entry, outcome):
    fit = Equation(pooled, outcome)
    value, error = fit.term()
    entry["intercept"].near(value, OF_AN_ERROR * error)
    for key, term in entry["terms"].parts.items():
        name, _, level = key.replace(" missing", "=missing").partition("=")
        value, error = fit.term(name, fit.position(name, level))
        term.near({"estimate": value, "se": error}, OF_AN_ERROR * error)
        ratio, *limits = ratios(value, error)
        term.near({"ratio": ratio, "ratio_ci": limits}, relative=np.expm1(OF_AN_ERROR * error))
        if "from" in term:
            fit.check_median(term["from"].number, name)


@truth.table("equation-*")
def equation_table(pooled, table):
    fit = Equation(pooled, table.name.removeprefix("equation-"))
    (intercept, *rows), summaries = table.rows, fit.preprocessing.variables
    value, error = fit.term()
    intercept["Coefficient"].near(value, within=OF_AN_ERROR * error)
    for row in rows:
        name, words = pooled.named(row["Predictor"].label), row["Term"]
        value, error = fit.term(name, fit.position(name, words.label))
        row["Coefficient"].near(value, within=OF_AN_ERROR * error)
        row["Odds ratio"].near(*ratios(value, error), relative=np.expm1(OF_AN_ERROR * error))
        for shown in row[-1].numbers:
            shown.near(2 * norm.sf(abs(value / error)), 0.8 * OF_AN_ERROR)
        if not words.label.startswith("per 1"):
            words.says(words.label)  # `position` found it among the study's levels.
            continue
        unit, *rest = words.numbers
        unit.near(1)
        if (variable := fit.study.inputs[name]).log and log_shift(variable):
            rest.pop(0).near(log_shift(variable))
        fit.check_median(rest.pop(0), name)
        for shown, side in zip(rest, (-1, 1), strict=False):
            own = summaries[name]
            shown.near(own.mean + side * own.widest * own.sd)


@truth.table("outcomes")
def outcomes(pooled, table):
    for row in table.rows:
        outcome = pooled.study.outcomes[pooled.named(row["Outcome"].label)]
        levels = [level for level in getattr(outcome, "positive", ()) if not isinstance(level, str)]
        row["Definition"].near(*levels, outcome.horizon)


@truth.table("predictors")
def predictors(pooled, table):
    for row in table.rows:
        variable = pooled.study.inputs[pooled.named(row["Predictor"].label)]
        if isinstance(variable, Number):
            row["Allowed"].near(*variable.range)
        else:
            row["Allowed"].says(", ".join(map(str, variable.levels)))


def losses_of(pooled, weights, cohort):
    network, losses = network_of(pooled.study, pooled.model.encoding, pooled.study.model.kind), []
    for rows in training_sites(pooled):
        features, labels = network.tensors(rows, cohort)
        logits = network.evaluate(weights, features)
        each = network.losses(logits, labels.nan_to_num(), network.features_in(features))
        losses.append(each.masked_fill(labels.isnan(), 0).mean(1).clamp(max=LOSS_CAP))
    return torch.cat(losses).numpy()


def blur_of_tuning(pooled):
    """The deviation of the noise that the sites add to the mean tuning loss."""
    query, sizes = (
        TuningLoss(model=pooled.model),
        [len(own.of("tuning")) for own in training_sites(pooled)],
    )
    each = np.array([query.blur(pooled.study, np.array([size, 0]))[1] for size in sizes])
    return LOSS_CAP * np.sqrt(np.sum(each**2) / (len(sizes) - 1)) / sum(sizes)


@truth.figure("training")
def training_curve(pooled, figure):
    """Against each round's weights on all pooled rows. A round sees a sample of them, so its
    loss is within four of that sample's standard errors."""
    for line in figure.panels[0].lines:
        if line.label.startswith("Tuning"):
            losses = [losses_of(pooled, pooled.checked[done], "tuning").mean() for done in line.x]
            line.near(y=losses, within=0.001 + 3.5 * blur_of_tuning(pooled))
        else:
            losses = np.array([losses_of(pooled, own, "fit") for own in pooled.stepped])
            sample = losses.shape[1] * pooled.study.training.sampled_share(losses.shape[1])
            line.near(y=losses.mean(axis=1), within=4 * losses.std(axis=1) / sample**0.5)


@truth.results("training.kept_round.*")
def kept_round(pooled, entry, kind):
    room = 0.05 + 5 * blur_of_tuning(pooled)
    losses = {done: losses_of(pooled, own, "tuning").mean() for done, own in pooled.checked.items()}
    kept = losses.get(entry.value, np.inf)
    entry.holds(kept <= min(losses.values()) + room, f"the tuning losses are {losses}")
