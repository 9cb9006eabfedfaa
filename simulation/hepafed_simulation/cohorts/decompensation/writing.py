"""Writes the cohort as its hospitals would export it: patients, diagnoses and prescriptions.

Hospitals differ as real ones do. They code in ICD-9 or ICD-10 or change over in 2011, write codes
with or without dots, name drugs or give ATC codes, and keep dates or days from the diagnosis.
"""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_simulation.cohorts.decompensation.cohort import Cohort, draw
from hepafed_simulation.cohorts.decompensation.history import DRUGS, ILLNESSES

_CIRRHOSIS = ("571.5", "K74.6")
_TRANSPLANT = ("V42.7", "Z94.4")
_COMPLICATIONS = (("789.59", "R18"), ("456.1", "I85.9"), ("572.2", "K72.9"), ("572.4", "K76.7"))
_UNRELATED = (("465.9", "J06.9"), ("724.2", "M54.5"), ("V70.0", "Z00.0"), ("E885.9", "W01"))
_FIRST_DAY, _CHANGEOVER, _LAST_DAY = (np.datetime64(f"{y}-01-01") for y in (2007, 2011, 2014))


def preset_text() -> str:
    return files(__package__).joinpath("study.toml").read_text("utf-8")


def write(out: Path, seed: int = 1, scale: float = 1.0) -> None:
    for site, tables in exports(draw(seed, scale), seed):
        (out / "sites" / site).mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            table.to_csv(out / "sites" / site / f"{name}.csv", index=False, float_format="%g")
    (out / "study.toml").write_text(preset_text(), "utf-8")


def exports(cohort: Cohort, seed: int) -> Iterator[tuple[str, dict[str, pd.DataFrame]]]:
    random, size = np.random.default_rng([seed, 1]), len(cohort.hospital)
    index = _FIRST_DAY + random.integers(0, (_LAST_DAY - _FIRST_DAY).astype(int), size)
    people = pd.DataFrame(
        {
            "patient": np.arange(size),
            "age": np.where(random.random(size) < 0.003, np.nan, cohort.history.age),
            "sex": np.where(cohort.history.male, "male", "female"),
            "index_date": 0.0,
            "follow_up_end": cohort.follow_up_end,
            "death_date": cohort.death,
        }
    )
    tables = [people, _diagnoses(cohort, random), _prescriptions(cohort, random)]
    by_hospital = [dict(iter(t.groupby(cohort.hospital[t["patient"]]))) for t in tables]
    for hospital in by_hospital[0]:
        patients, diagnoses, prescriptions = (
            own.get(hospital, table[:0]).sort_values("patient", kind="stable")
            for own, table in zip(by_hospital, tables, strict=True)
        )
        number = int(str(hospital))
        dates = index[diagnoses["patient"]] + diagnoses["date"].to_numpy("m8[D]")
        ten = dates >= _CHANGEOVER if number % 3 == 2 else np.full(len(dates), number % 3 == 1)
        nine = diagnoses.pop("icd9")
        diagnoses["code"] = diagnoses.pop("icd10").where(ten, nine)
        if number % 3 == 2:
            diagnoses["system"] = np.where(ten, 10, 9)
        if number % 2:
            diagnoses["code"] = diagnoses["code"].str.replace(".", "")
        atc = prescriptions.pop("atc")
        if number % 4 == 3:
            prescriptions["drug"] = atc
        own = {"patients": patients, "diagnoses": diagnoses, "prescriptions": prescriptions}
        for table in own.values():
            patient = table.pop("patient")
            table.insert(0, "patient_id", "P" + (patient + 1).astype(str).str.zfill(6))
            if number % 5 != 4:
                for column in table.filter(regex="date|start|end"):
                    table[column] = index[patient] + pd.to_timedelta(table[column], unit="D")
        yield f"hospital-{number + 1:02}", own


def _diagnoses(cohort: Cohort, random: np.random.Generator) -> pd.DataFrame:
    size, end = len(cohort.hospital), cohort.follow_up_end

    def sometimes(share: float, days: Floats) -> Floats:
        return np.where(random.random(size) < share, np.ceil(days), np.nan)

    columns: list[tuple[tuple[str, str], Floats]] = [(_CIRRHOSIS, np.zeros(size))]
    for name, illness in ILLNESSES.items():
        codes, first = (illness.icd9, illness.icd10), -cohort.history.since[name]
        # It is coded again at later visits, and some first have it after the index date.
        again = [sometimes(0.6, first + random.random(size) * (end - first)) for _ in range(2)]
        new = sometimes(
            illness.share / 5, np.where(end > 0, 1 + random.random(size) * (end - 1), np.nan)
        )
        columns += [(codes, days) for days in (first, *again, new)]
    columns += zip(_COMPLICATIONS, cohort.complications.T, strict=True)
    # A few have a transplant, late enough to leave the 3-year risks as they are.
    columns.append((_TRANSPLANT, np.where((np.arange(size) % 50 == 0) & (end > 2000), end, np.nan)))
    columns += [(codes, sometimes(0.3, end - 3000 * random.random(size))) for codes in _UNRELATED]
    return pd.concat(
        _rows(days, "date", icd9=icd9, icd10=icd10) for (icd9, icd10), days in columns
    ).sort_values("date", kind="stable")


def _prescriptions(cohort: Cohort, random: np.random.Generator) -> pd.DataFrame:
    size, parts = len(cohort.hospital), []
    for name, drug in DRUGS.items():
        start, dose = -cohort.history.since[name], random.choice(drug.doses, size)
        for _ in range(3):
            end = start + np.ceil(random.exponential(150, size))
            rows = _rows(start, "start", drug=drug.name, atc=drug.atc)
            rows["end"] = np.minimum(end, cohort.follow_up_end)[rows["patient"]]
            rows["dose"] = np.where(random.random(size) < 0.03, np.nan, dose)[rows["patient"]]
            parts.append(rows)
            start = np.maximum(start, end + random.integers(-10, 60, size))
            start[(random.random(size) < 0.3) | (start > cohort.follow_up_end)] = np.nan
    return pd.concat(parts)


def _rows(days: Floats, column: str, **constants: str) -> pd.DataFrame:
    patients = np.flatnonzero(~np.isnan(days))
    return pd.DataFrame({"patient": patients, column: days[patients] + 0.0, **constants})
