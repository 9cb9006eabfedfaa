"""Finished models of both presets, and a patient for each."""

import pandas as pd

from hepafed.scoring.predictor import Predictor
from tests.support.truth.studies import pooled

BLEEDING = {
    **{"age": 58, "sex": "male", "etiology": "alcohol", "previous_bleeding": "yes"},
    **{"varices": "esophageal", "encephalopathy": "no", "ascites": "moderate"},
    **{"heart_rate": 104, "systolic_bp": 96, "white_cells": 7.8, "hemoglobin": 72},
    **{"platelets": 71, "neutrophils": 6.1, "ast": 118, "alt": 54, "bilirubin": 54.7},
    **{"albumin": 27, "inr": 1.6, "aptt": 41, "thrombin_time": 20, "prothrombin_time": 17.5},
    **{"creatinine": 124, "active_bleeding": "yes"},
}
IN_US_UNITS = {"bilirubin": 3.2, "albumin": 2.7, "creatinine": 1.4, "hemoglobin": 7.2}
US_UNITS = {"bilirubin": "mg/dL", "albumin": "g/dL", "creatinine": "mg/dL", "hemoglobin": "g/dL"}
CIRRHOSIS = {"age": 62, "sex": "male"}


def predictor_of(preset):
    return Predictor(pooled(preset).completed.bundle)


def records(codes, **patient):
    """One patient's dated records, with each code so many years before the cirrhosis."""
    days = [-365.25 * years for years in codes.values()]
    diagnoses = {"patient_id": "A", "code": ["K74.6", *codes], "date": [0, *days]}
    return {
        "patients": pd.DataFrame([{"patient_id": "A"} | CIRRHOSIS | patient]),
        "diagnoses": pd.DataFrame(diagnoses),
        "prescriptions": pd.DataFrame(columns=["patient_id", "drug", "start", "end", "dose"]),
    }
