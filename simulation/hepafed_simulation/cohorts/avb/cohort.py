"""The 30 hospitals and their patients."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.data.loading import from_frame
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.columns import Category
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.avb import baseline, truth

# Hospital 1 has 835 and the rest 392, of whom every third hospital, the held-out ones, has 196.
EVL_PT = (
    *(835, 24, 38, 19, 17, 31, 15, 14, 26, 13, 12, 22, 11, 10, 19),
    *(10, 9, 16, 8, 7, 14, 6, 6, 12, 5, 4, 10, 3, 3, 8),
)
P_TIPS = {1: 402, 2: 521, 3: 318, 4: 264, 5: 203, 6: 155}
LARGEST_SCALE = 1000

_CASE_MIX_SD = 0.25
_SICKER_FOR_TIPS = 0.3
_HOSPITAL_EFFECT_SD = 0.15


def preset_text() -> str:
    return files(__package__).joinpath("study.toml").read_text("utf-8")


@cache
def preset() -> Study:
    return Study.model_validate(tomllib.loads(preset_text()))


@dataclass(frozen=True)
class Cohort:
    """Both tables have a row for each patient, under the hospital's name as their index."""

    table: pd.DataFrame
    """As the hospitals export it."""
    risks: pd.DataFrame
    """Each outcome's true risk, under the treatment that the patient had."""

    def exports(self) -> dict[str, pd.DataFrame]:
        return {str(name): rows for name, rows in self.table.groupby(level=0)}

    def patients(self, study: Study | None = None) -> dict[str, Patients]:
        """Each hospital's patients, as loading its file would give them."""
        everyone = from_frame(study or preset(), self.table.reset_index(drop=True))
        return {name: everyone.take(self.table.index == name) for name in self.table.index.unique()}


def draw(
    seed: int = 1, scale: float = 1.0, *, hospital_effects: bool = True, screened: bool = False
) -> Cohort:
    """Without `hospital_effects`, hospitals differ only in their measured case mix.

    The paper's counts are of eligible patients. `screened` adds those whom the preset excludes.
    """
    if not 0 < scale <= LARGEST_SCALE:
        raise HepafedError(f"The scale must be above 0 and at most {LARGEST_SCALE}, not {scale:g}.")
    if not 0 <= seed < 2**32:
        raise HepafedError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    random = np.random.default_rng(seed)
    sizes = np.array([*EVL_PT, *P_TIPS.values()])
    sizes = np.maximum(np.rint(sizes * scale), 1).astype(int)
    hospital = np.repeat([*range(len(EVL_PT)), *(number - 1 for number in P_TIPS)], sizes)
    treated = np.arange(len(hospital)) >= sizes[: len(EVL_PT)].sum()

    def differences(sd: float, columns: int) -> Floats:
        """Between hospitals, centred so that the EVL+PT patients keep the paper's averages."""
        drawn = random.normal(0, sd, (len(EVL_PT), columns))
        return np.asarray(drawn - np.average(drawn, axis=0, weights=EVL_PT))

    case_mix = differences(_CASE_MIX_SD, len(baseline.TRAITS))[hospital]
    case_mix[:, 0] += _SICKER_FOR_TIPS * treated
    effects = differences(_HOSPITAL_EFFECT_SD, 1)[:, 0] * hospital_effects
    table = _admit(random, case_mix)
    table = table if screened else table.iloc[: len(hospital)]
    hospital, treated = hospital[table.index], treated[table.index]
    table = table.reset_index(drop=True)

    values = with_scores(preset(), _values(table))
    recorded, risks = truth.outcomes(random, values, treated, effects[hospital])
    for name, share in baseline.MISSING.items():
        table[name] = table[name].mask(random.random(len(table)) < share)
    table["treatment"] = np.where(treated, "p-TIPS", "EVL+PT")
    table = table.join(recorded)
    order = np.lexsort((random.random(len(table)), hospital))
    names = pd.Index([f"hospital-{index + 1:02}" for index in hospital[order]], name="hospital")
    table = table.iloc[order].set_axis(names)
    table.insert(0, "patient_id", [f"P{number + 1:05}" for number in range(len(table))])
    return Cohort(table, risks.iloc[order].set_axis(names))


def write(out: Path, seed: int = 1, scale: float = 1.0) -> None:
    exports = draw(seed, scale).exports()
    (out / "sites").mkdir(parents=True, exist_ok=True)
    for name, table in exports.items():
        table.to_csv(out / "sites" / f"{name}.csv", index=False, float_format="%g")
    (out / "study.toml").write_text(preset_text(), "utf-8")


def _admit(random: np.random.Generator, case_mix: Floats) -> pd.DataFrame:
    """An eligible patient for each row, in order, then those screened out on the way to them."""
    study, admitted, excluded = preset(), [], []
    places = np.arange(len(case_mix))
    while len(places):
        table = baseline.admissions(random, case_mix[places]).set_axis(places)
        table = table[list(study.variables)]
        for name, variable in study.variables.items():
            if not isinstance(variable, Category):
                table[name] = table[name].clip(*variable.range)
        eligible = first_failed(study, _values(table)) == ELIGIBLE
        admitted.append(table[eligible])
        excluded.append(table[~eligible])
        places = places[~eligible]
    everyone: pd.DataFrame = pd.concat([pd.concat(admitted).sort_index(), *excluded])
    return everyone


def _values(table: pd.DataFrame) -> pd.DataFrame:
    positions = {
        name: pd.Index(variable.levels).get_indexer(pd.Index(table[name]))
        for name, variable in preset().variables.items()
        if isinstance(variable, Category)
    }
    return table.assign(**positions).astype(float)
