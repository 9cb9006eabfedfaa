"""From one patient's values to their risks, the reasons and the clinical scores."""

from itertools import compress

import numpy as np
import pandas as pd

from hepafed.scoring.assessment import Assessment, ClinicalValue, Reason, Reasons, Risk
from hepafed.scoring.attribution import attribute
from hepafed.scoring.background import own_background, pooled_background
from hepafed.scoring.factors import described, factors_of, value_text
from hepafed.scoring.graph_views import graph_views
from hepafed.scoring.history import with_usual_doses
from hepafed.scoring.predictor import Predictor
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.card import notices, shown
from hepafed_shared.study.clinical.catalogue import score_variables, scores_of
from hepafed_shared.study.clinical.scores import with_scores


class NotScored(HepafedError):
    """The patient's values are valid, but they do not support a risk."""


class Assessor:
    def __init__(self, predictor: Predictor, own_patients: pd.DataFrame | None = None) -> None:
        """SHAP values compare with `own_patients`, or else with the pooled summaries."""
        self.predictor, self.study = predictor, predictor.study
        self.background = (
            pooled_background(predictor)
            if own_patients is None
            else own_background(predictor, own_patients)
        )
        self.factors = factors_of(predictor)
        means = predictor.log_odds(self.background.values).mean(axis=0)
        self.base = dict(zip(predictor.outcomes, means.tolist(), strict=True))

    def assess(self, values: pd.DataFrame, *, explain: bool = True) -> Assessment:
        """`values` has one row."""
        predictor, patient = self.predictor, with_usual_doses(self.study, values).iloc[0]
        predictions = predictor.predict(values)
        if predictions.refusals:
            raise NotScored(f"No risk is given: {predictions.refusals[0]}.")
        imputed = list(compress(predictor.inputs, predictions.imputed[0]))
        reasons = self._reasons(patient, set(imputed)) if explain else {}
        return Assessment(
            outcomes={
                name: Risk(
                    label=self.study.label(name),
                    horizon=predictor.card.outcomes[position].horizon,
                    risk=predictions.risks[0, position],
                    group="high" if predictions.high[0, position] else "low",
                    threshold=predictor.thresholds[position],
                    reasons=reasons.get(name),
                )
                for position, name in enumerate(predictor.outcomes)
            },
            imputed={name: value_text(predictor, name, patient[name]) for name in imputed},
            scores=self._scores(values),
            caution=predictions.cautions.get(0),
            notices=notices(self.study),
            graph=graph_views(predictor, values) if explain else None,
        )

    def _reasons(self, patient: pd.Series, imputed: set[str]) -> dict[str, Reasons]:
        found = attribute(self.predictor, self.factors, patient, self.background.values)
        reasons = {}
        for (outcome, base), row in zip(self.base.items(), found, strict=True):
            factors = [
                Reason(
                    name=factor.name,
                    label=factor.label,
                    value=described(self.predictor, factor, patient),
                    imputed=not imputed.isdisjoint(factor.columns),
                    shap=shap,
                )
                for factor, shap in zip(self.factors, row, strict=True)
            ]
            factors.sort(key=lambda reason: -abs(reason.shap))
            reasons[outcome] = Reasons(base=base, factors=tuple(factors))
        return reasons

    def _scores(self, values: pd.DataFrame) -> dict[str, ClinicalValue]:
        patient, variables = with_scores(self.study, values).iloc[0], score_variables(self.study)
        scores = {}
        for name, score in scores_of(self.study).items():
            value = None if np.isnan(patient[name]) else round(patient[name], 2)
            text = "needs a missing value" if value is None else shown(variables[name], value)
            if value is not None and (grade := f"{name}_class") in variables:
                text += f", class {shown(variables[grade], patient[grade])}"
            scores[name] = ClinicalValue(label=score.title, value=value, text=text)
        return scores
