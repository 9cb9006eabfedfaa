"""From one patient's values to their risks, the reasons and the clinical scores."""

from itertools import compress

import numpy as np
import pandas as pd

from hepafed.scoring.asked import prior_outcomes
from hepafed.scoring.assessment import Assessment, Reason, Reasons, Risk
from hepafed.scoring.attribution import attribute
from hepafed.scoring.background import own_background, pooled_background
from hepafed.scoring.clinical_values import clinical_values
from hepafed.scoring.factors import Factor, described, factors_of, value_text
from hepafed.scoring.graph_views import graph_views
from hepafed.scoring.history import as_in_training, histories
from hepafed.scoring.predictor import NOT_AT_RISK, Predictions, Predictor
from hepafed.scoring.typed_patient import NotScored, Patient
from hepafed.scoring.units import Units
from hepafed_shared.arrays import Floats
from hepafed_shared.models.card import notices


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

    def assess(self, patient: Patient, *, explain: bool = True) -> Assessment:
        predictor, units = self.predictor, patient.units
        found = predictor.predict(patient.values, units)
        if found.faults:
            problems = {
                name: f"{own.advice or own.text}." for own in found.faults[0] for name in own.fields
            }
            raise NotScored(found.refusals[0], problems)
        values = as_in_training(self.study, patient.values)
        row, imputed = values.iloc[0], list(compress(predictor.inputs, found.imputed[0]))
        reasons = self._reasons(row, units, set(imputed)) if explain else {}
        limits = predictor.intervals(values)
        queries = (*patient.doubts, *found.queries.get(0, ()))
        return Assessment(
            outcomes={
                name: self._risk(found, limits, position, reasons.get(name))
                for position, name in enumerate(predictor.outcomes)
            },
            inputs=self._inputs(row, units),
            imputed={name: value_text(predictor, units, name, row[name]) for name in imputed},
            scores=clinical_values(predictor.asked, values),
            caution=found.cautions.get(0),
            queries=queries,
            notices=(*notices(self.study), *(f"Check: {own.text}." for own in queries)),
            checksum=predictor.checksum,
            graph=graph_views(predictor, values, found.prior[0]) if explain else None,
        )

    def _risk(
        self, found: Predictions, limits: Floats | None, position: int, reasons: Reasons | None
    ) -> Risk:
        predictor, risk = self.predictor, found.risks[0, position]
        outcome = predictor.card.outcomes[position]
        known = Risk(label=outcome.label, horizon=outcome.horizon, threshold=outcome.high_risk_from)
        if np.isnan(risk):
            return known.model_copy(update={"note": NOT_AT_RISK})
        observed = predictor.observed(outcome.name, found.risks[:, position])[0]
        return known.model_copy(
            update={
                "risk": float(risk),
                "group": "high" if found.high[0, position] else "low",
                "interval": None if limits is None else tuple(limits[:, 0, position].tolist()),
                "observed": None if np.isnan(observed) else round(float(observed), 3),
                "reasons": reasons,
            }
        )

    def _inputs(self, patient: pd.Series, units: Units) -> dict[str, str]:
        """All that was given, and of a history only what the patient has."""
        asked, prior = self.predictor.asked, prior_outcomes(self.study).values()
        factors = [Factor(n, "", (n,)) for n in asked.variables if not np.isnan(patient[n])]
        had = [name for name in histories(asked) if patient[name] == 1]
        factors += [Factor(n, "", tuple(histories(asked)[n])) for n in had if n not in prior]
        texts = {own.name: described(self.predictor, units, own, patient) for own in factors}
        return texts | {name: "has had it" for name in had if name in prior}

    def _reasons(self, patient: pd.Series, units: Units, imputed: set[str]) -> dict[str, Reasons]:
        found = attribute(self.predictor, self.factors, patient, self.background.values)
        texts = [described(self.predictor, units, factor, patient) for factor in self.factors]
        reasons = {}
        for (outcome, base), row in zip(self.base.items(), found, strict=True):
            factors = [
                Reason(
                    name=factor.name,
                    label=factor.label,
                    value=text,
                    imputed=not imputed.isdisjoint(factor.columns),
                    shap=shap,
                )
                for factor, text, shap in zip(self.factors, texts, row, strict=True)
            ]
            factors.sort(key=lambda reason: -abs(reason.shap))
            reasons[outcome] = Reasons(base=base, factors=tuple(factors))
        return reasons
