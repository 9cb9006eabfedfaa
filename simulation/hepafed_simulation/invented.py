"""Made-up patients for any study, drawn from the ranges and levels that it declares.

They show that the study runs, and what its report looks like. Dated records are those of the
synthetic cirrhosis cohort.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared import files
from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.declared import expected_levels
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.columns import ColumnOutcome, Number, token
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES
from hepafed_simulation import cohorts

PATIENTS = 300
"""At each site."""
_RISK_FACTORS = 4


def invent(study: Study, out: Path, seed: int = 1) -> None:
    """Writes an export for each site into a new folder. The held-out sites keep their names."""
    if out.exists():
        raise HepafedError(f"{out} exists, and may hold real patients. Choose another --out.")
    names, random = _site_names(study), np.random.default_rng(seed)
    with files.drafted(out) as draft:
        if study.records:
            cohorts.COHORTS["decompensation"](cohort := draft / ".cohort", seed, 0.5)
            for name, site in zip(names, sorted((cohort / "sites").iterdir()), strict=False):
                site.rename(draft / name)
            shutil.rmtree(cohort)
            return
        for name in names:
            _patients(study, name, random).to_csv(draft / f"{name}.csv", index=False)


def _site_names(study: Study) -> list[str]:
    held_out, folds = study.validation.held_out, study.validation.folds
    if unfit := [name for name in held_out if name != Path(name).name or name.startswith(".")]:
        raise HepafedError(f"validation.held_out: {unfit[0]!r} cannot be the name of a file.")
    needed = max(6, study.training.min_sites or 0, 0 if folds == "sites" else FEWEST_SITES * folds)
    others = (f"made-up-{number:02}" for number in range(1, needed + len(held_out) + 1))
    return [*held_out, *[own for own in others if own not in map(token, held_out)][:needed]]


def _patients(study: Study, site: str, random: np.random.Generator) -> pd.DataFrame:
    table, scores = pd.DataFrame(index=range(PATIENTS)), []
    for name, levels in expected_levels(study).items():
        place = random.beta(5, 5, PATIENTS)
        if name == study.data.patient_id:
            table[name] = [f"made-up-{site}-{number}" for number in table.index]
        elif isinstance(variable := study.variables.get(name), Number):
            table[name] = _numbers(variable, place)
        elif name == study.data.site_column:
            continue
        elif levels:
            at = random.integers(len(levels), size=PATIENTS)
            table[name], place = np.array(levels, object)[at], (at + 0.5) / len(levels)
        if name in study.inputs:
            scores.append((place - place.mean()) / place.std())
    risk = expit(0.5 * np.sum(scores[:_RISK_FACTORS], axis=0) - 1)
    outcomes = [own for own in study.outcomes.values() if isinstance(own, ColumnOutcome)]
    longest = max((own.horizon for own in outcomes if own.horizon), default=365.0)
    for outcome in reversed(outcomes):  # Of those that share a column, the first decides.
        event = random.random(PATIENTS) < risk
        competing = bool(outcome.competing) & (random.random(PATIENTS) < 0.08)
        status = np.empty(PATIENTS, object)
        groups = (
            (outcome.negative, ~event),
            (outcome.positive, event),
            (outcome.competing, competing),
        )
        for levels, rows in groups:
            status[rows] = random.choice(np.array(levels, object), rows.sum())
        table[outcome.column] = status
        early = random.uniform(0.02, 1.2, PATIENTS) * (outcome.horizon or longest)
        late = random.uniform(0.8, 2, PATIENTS) * longest
        for column in outcome.time_columns:
            table[column] = np.where(event | competing, early, late).round(3)
    return table


def _numbers(variable: Number, place: Floats) -> Floats:
    """At each `place` from 0 to 1 in the range, on the scale that the model sees."""
    low, high = variable.range
    if variable.log:
        low = max(low, high / 1e4)
    values = low * (high / low) ** place if variable.log else low + (high - low) * place
    return np.clip([float(f"{value:.4g}") for value in values], low, high)
