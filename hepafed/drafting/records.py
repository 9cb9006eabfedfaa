"""A draft's sections for an OMOP or a FHIR export: its commonest conditions, drugs and tests."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepafed.drafting.ranges import outward
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import require_none
from hepafed_shared.data.records.coded import kinds_of
from hepafed_shared.data.records.cohort import cohort, cohort_entries
from hepafed_shared.data.records.linking import of_cohort, owners
from hepafed_shared.data.records.measurements import stated_units
from hepafed_shared.data.records.names import OMOP, CodedTable, Names
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.study.file import toml_value
from hepafed_shared.study.schema import Study

_FEWEST_PATIENTS = 5
"""A code that fewer have is not written into the draft."""
_SAMPLE = 10_000
_DEMOGRAPHICS: dict[str, dict[str, object]] = {
    "age": {"type": "number", "range": [0, 120], "unit": "years"},
    "sex": {"type": "category", "levels": ["female", "male"]},
}


@dataclass(frozen=True)
class _Common:
    """A code, and its rows."""

    name: str
    label: str
    listing: str
    rows: Reader


def record_sections(
    site: Site, names: Names, outcome: str | None, index: str | None
) -> Iterator[str]:
    """From [variables] to [outcomes]. `index` is a code, and `outcome` a code or death."""
    ids, taken = _patients(site, names, index), {"age", "sex", "death", "outcome"}
    chosen = {_inline(_listing(names, code)) for code in (outcome, index) if code}
    conditions, drugs, tests = (
        [
            one
            for one in _commonest(site, names, table, ids, most, taken)
            if one.listing not in chosen
        ]
        for table, most in (
            (names.diagnoses, 12),
            (names.prescriptions, 6),
            (names.measurements[0], 8),
        )
    )
    yield from ("", "# Ranges are rounded outward from this data: set them to what is possible.")
    yield "[variables]"
    yield from (f"{name} = {{ {_inline(keys)} }}" for name, keys in _DEMOGRAPHICS.items())
    for test in tests:
        units = pd.Series(stated_units(test.rows, names, Vocabulary(site)))
        values, unit = test.rows.numbers(names.value), units.mode()[0]
        low, high = outward(values[(units == unit).to_numpy() & ~np.isnan(values)])
        keys = {"type": "number", "range": [low, high], "label": test.label}
        yield f"{test.name} = {{ {_inline(keys | ({'unit': unit} if unit else {}))} }}"
    yield from ("", "[records]")
    if index:
        yield f"index = {{ {_inline(_listing(names, index))} }}"
    else:
        yield "# Without a cohort table, name the diagnosis that starts each patient's follow-up."
        yield f"# index = {{ {'concepts' if names is OMOP else 'codes'} = […] }}"
    yield from ("", "# These are only the commonest. Keep what matters, and add what is missing.")
    for section, found in (("conditions", conditions), ("drugs", drugs)):
        yield f"[records.{section}]"
        yield from (
            f"{one.name} = {{ {one.listing}, label = {toml_value(one.label)} }}" for one in found
        )
        yield ""
    yield from (
        "# The latest value in so many days up to the index date.",
        "[records.measurements]",
    )
    yield from (f"{test.name} = {{ {test.listing}, window = 365 }}" for test in tests)
    yield from ("", "# Set the horizon, in days, to when the risk is wanted.", "[outcomes]")
    if outcome and outcome.lower() != "death":
        yield f"outcome = {{ {_inline(_listing(names, outcome))}, horizon = 365 }}"
    else:
        yield "death = { death = true, horizon = 365 }"


def _listing(names: Names, code: str) -> dict[str, object]:
    if re.fullmatch(r"(?i)[a-z]\d\d(\.\w+)?", code):
        return {"icd10": [code]}
    if re.fullmatch(r"\d{3}\.\d\d?", code):
        return {"icd9": [code]}
    return {"concepts": [int(code)]} if names is OMOP and code.isdecimal() else {"codes": [code]}


def _inline(keys: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {toml_value(value)}" for key, value in keys.items())


def _patients(site: Site, names: Names, index: str | None) -> pd.Index:
    """The cohort's if it is known, and else everyone's. Of very many, the first."""
    if index or cohort_entries(site):
        records = {"index": _listing(names, index)} if index else {}
        keys = {"name": "draft", "data": {"patient_id": names.id}, "variables": _DEMOGRAPHICS}
        outcomes = {"death": {"death": True, "horizon": 365}}
        persons = cohort(
            Study.model_validate(keys | {"records": records, "outcomes": outcomes}), site, names
        )
    else:
        found = site.table(names.persons, expected=[names.id])
        require_none(site.problems)
        assert found is not None
        persons = found
    return persons.ids(names.id)[:_SAMPLE]


def _commonest(
    site: Site, names: Names, table: CodedTable, ids: pd.Index, most: int, taken: set[str]
) -> Iterator[_Common]:
    columns = [names.id, *table.coding, names.value, names.unit, "unit_concept_id"]
    reader = site.table(
        *table.names, expected=columns, required=False, where=of_cohort(names.id, ids)
    )
    if not reader:
        return
    reader = reader.silenced()
    own = owners(reader, names.id, ids)
    usable = own >= 0
    if table in names.measurements:
        usable &= ~np.isnan(reader.numbers(names.value))
    kinds = kinds_of(reader, table, Vocabulary(site), usable)
    codes = [
        str(concept or code) for concept, code in zip(kinds.concepts, kinds.codes, strict=True)
    ]
    if names is OMOP:  # Another site's source values would differ.
        codes = [
            code if concept else "" for code, concept in zip(codes, kinds.concepts, strict=True)
        ]
    elif table is names.prescriptions:  # The others are the same drugs' names.
        codes = [code if re.fullmatch(r"[A-Z\d]*\d", code) else "" for code in codes]
    rows = pd.DataFrame({"code": np.array([*codes, ""])[kinds.rows], "owner": own})
    counts = (
        rows[rows["code"] != ""]
        .groupby("code")["owner"]
        .nunique()
        .sort_values(ascending=False, kind="stable")
    )
    for code in map(str, counts[counts >= _FEWEST_PATIENTS].index[:most]):
        part = reader.part((rows["code"] == code).to_numpy())
        label = kinds.standard["concept_name"].iloc[codes.index(code)]
        label = (label or (part.cells("display").text(0) if part.has("display") else "") or code)[
            :200
        ]
        name = "_".join(re.findall("[a-z0-9]+", re.split(r"[(\[]", label.lower())[0])[:4])
        name = (
            f"{name or 'code'}_{re.sub(r'[^A-Za-z0-9]', '_', code)}"
            if name in taken or not name[:1].isalpha()
            else name
        )
        taken |= {name, f"{name}_years", f"{name}_days"}
        listing = (
            _listing(names, code)
            if table is names.diagnoses or names is OMOP
            else {"codes": [code]}
        )
        yield _Common(name, label, _inline(listing), part)
