"""A finished model: its inputs, a published equation, and its recalibration."""

import numpy as np
import statsmodels.api as sm
from lifelines import KaplanMeierFitter

from hepafed_shared.protocol.preprocessing import from_model_scale
from hepafed_shared.study.columns import Number
from tests.support import truth

OF_AN_ERROR = 0.15
"""A coefficient and its limits are within this share of its standard error."""


def line(pooled, kind, outcome):
    """Each coefficient with its limits, and its error: statsmodels' weighted regression, where a
    patient's weight is one over lifelines' chance of not yet having been censored."""
    patients, horizon = pooled.patients("external"), pooled.study.outcomes[outcome].horizon
    labels, times = patients.labels[outcome].to_numpy(), patients.times[outcome].to_numpy()
    known = ~np.isnan(labels)
    uncensored = KaplanMeierFitter().fit(times, ~known)
    weights = 1 / uncensored.survival_function_at_times(np.minimum(times, horizon)).to_numpy()
    scores = pooled.log_odds("external", outcome, kind)[known]
    design, offset = sm.add_constant(scores), None
    if pooled.study.validation.recalibrate == "intercept":
        design, offset = design[:, :1], scores
    model = sm.GLM(labels[known], design, sm.families.Binomial(), offset, None, weights[known])
    coefficients = model.fit().params
    bread = np.linalg.inv(-model.hessian(coefficients))
    meat = (gradients := model.score_obs(coefficients)).T @ gradients
    errors = np.sqrt(np.diag(bread @ meat @ bread))
    return {
        name: (value + error * np.array([0, -1.96, 1.96]), OF_AN_ERROR * error)
        for name, value, error in zip(("intercept", "slope"), coefficients, errors, strict=False)
    }


@truth.results("recalibration.models.*.*")
def recalibration(pooled, entry, kind, outcome):
    for name, ((value, *ends), within) in line(pooled, kind, outcome).items():
        entry.near({name: value, f"{name}_ci": ends}, within)


@truth.table("recalibration")
def recalibration_table(pooled, table):
    kinds = pooled.study.kinds
    for index, row in enumerate(table.rows):
        found = line(pooled, kinds[index % len(kinds)], pooled.named(row["Outcome"].label))
        for name, (figures, within) in found.items():
            row[name.capitalize()].near(*figures, within=within)


@truth.table("inputs")
def inputs(pooled, table):
    for row in table.rows:
        name = pooled.named(row["Predictor"].label)
        variable = pooled.study.inputs[name]
        summary = pooled.model.encoding.preprocessing.variables[name]
        if isinstance(variable, Number):
            row["Allowed"].near(*variable.range)
            row["If"].near(from_model_scale(variable, np.array(summary.median)), relative=0.005)
        else:
            row["Allowed"].says(", ".join(map(str, variable.levels)))
            row["If"].says(str(variable.levels[summary.mode]))


@truth.table("published-*")
def published_equation(pooled, table):
    written = pooled.study.model.equations[table.name.removeprefix("published-")]
    intercept = [] if written["intercept"] is None else [{"coefficient": written["intercept"]}]
    for row, term in zip(table.rows, intercept + written["terms"], strict=True):
        row["Coefficient"].near(term["coefficient"])
        sizes = [
            abs(own) for key, own in term.items() if key != "coefficient" and type(own) is float
        ]
        row["Term"].near(*sizes)
