"""Lists of diagnosis codes, as a study file writes them."""

import re
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Level, token

System = Literal["icd9", "icd10"]
SYSTEMS: dict[System, str] = {"icd9": "ICD-9", "icd10": "ICD-10"}
MOST_CODES = 2000
Concepts = Annotated[
    tuple[Annotated[StrictInt, Field(gt=0, lt=2**63)], ...],
    Field(max_length=MOST_CODES, exclude_if=lambda concepts: not concepts),
]
"""OMOP's standard concept ids. Each stands for its descendants too."""

_PREFIXES: dict[System, str] = {
    "icd9": r"\d{3}(\.?\d\d?)?|V\d\d(\.?\d\d?)?|E\d{3}(\.?\d)?",
    "icd10": r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,4})?",
}
# The categories of ICD-10-CM that end in a letter, each by the one that it follows.
_LETTERED = {
    **{"C4A": "C431", "C7A": "C751", "C7B": "C752", "D3A": "D361", "I1A": "I161"},
    **{"I5A": "I521", "J4A": "J441", "M1A": "M091", "O9A": "O991", "Z3A": "Z361"},
}


def _quoted(entry: object) -> object:
    if not isinstance(entry, str):
        raise ValueError(f"write the code {entry} in quotes, so that it keeps its zeros")
    return entry


def span(entry: str) -> tuple[str, str]:
    """The first and last prefix of "C00-C26", or twice the one of "I25.2", without dots."""
    first, _, last = entry.upper().replace(".", "").partition("-")
    return first, last or first


def rank(code: str) -> str:
    """Sorts undotted codes as the classification does: C7A comes after C75, not after C79."""
    return _LETTERED.get(code[:3], f"{code[:3]}0") + code[3:]


def _checked(system: System) -> AfterValidator:
    def check(written: str) -> str:
        entry = re.sub(r"\.X\b", "", "".join(written.upper().replace("–", "-").split()))
        if not all(re.fullmatch(_PREFIXES[system], end) for end in entry.split("-", 1)):
            raise ValueError(f"{written!r} is not an {SYSTEMS[system]} code or a range of two")
        first, last = span(entry)
        if len(first) != len(last) or rank(first) > rank(last):
            raise ValueError(f"the range {written!r} must ascend between codes of equal length")
        return entry

    return AfterValidator(check)


class Codes(Frozen):
    """A diagnosis counts if it starts with one of its own system's prefixes."""

    icd9: tuple[Annotated[str, BeforeValidator(_quoted), _checked("icd9")], ...] = Field(
        (), max_length=MOST_CODES
    )
    icd10: tuple[Annotated[str, BeforeValidator(_quoted), _checked("icd10")], ...] = Field(
        (), max_length=MOST_CODES
    )
    codes: tuple[Level, ...] = Field((), max_length=MOST_CODES)
    """Codes or names of any other kind. They are matched whole."""
    concepts: Concepts = ()

    @property
    def listed(self) -> bool:
        return bool(self.icd9 or self.icd10 or self.codes or self.concepts)

    @cached_property
    def spans(self) -> dict[System, list[tuple[str, str]]]:
        return {"icd9": list(map(span, self.icd9)), "icd10": list(map(span, self.icd10))}

    @cached_property
    def names(self) -> set[str]:
        return set(map(token, self.codes))
