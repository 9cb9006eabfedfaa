"""Which of a study's code lists each diagnosis belongs to.

Both revisions of the ICD have codes that start with E and V: V42.7 is a liver transplant in ICD-9
and a car crash in ICD-10. A row's revision is the one that it states, else the only one that its
code can be of, else the one revision that the table uses. Where doubt remains and matters, the
row is a problem.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hepafed_shared.arrays import Bools, Ints
from hepafed_shared.study.codes import Codes, System
from hepafed_shared.study.columns import token

NINE, TEN, OTHER, UNSTATED = range(4)
Texts = NDArray[np.str_]

_SHAPES: dict[System, re.Pattern[str]] = {
    "icd9": re.compile(r"(\d{3}|V\d\d)(\.?\d\d?)?|E(0[0-3]|[89]\d)\d(\.?\d)?"),
    # National versions go on for several more characters, as in K74.600X002.
    "icd10": re.compile(r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,8})?"),
}
_CATEGORY = 3


@dataclass(frozen=True)
class Matched:
    """For each distinct pair of a code and its stated revision."""

    lists: Bools
    """(pairs, lists)"""
    problems: dict[str, Bools]


def stated_system(text: str) -> int | None:
    """None for a name that is neither revision's and is not "other"."""
    found = re.fullmatch(r"(icd)?(9|10)(cm|gm|am|ca|cn|who)?", re.sub(r"[\W_]", "", token(text)))
    return (NINE if found[2] == "9" else TEN) if found else {"other": OTHER}.get(token(text))


def match(written: Sequence[str], stated: Ints, lists: Sequence[Codes]) -> Matched:
    tokens = pd.Index(list(map(token, written)), dtype=object)
    named = np.column_stack([tokens.isin(codes.names) for codes in lists])
    if not any(codes.icd9 or codes.icd10 for codes in lists):
        return Matched(named, {})
    # A dagger code and its asterisk code may share a cell. Each counts.
    parts = [_parts(text) for text in written]
    whole = np.repeat(np.arange(len(parts)), np.array(list(map(len, parts)), int))
    found = _match_icd(np.array([one for own in parts for one in own], str), stated[whole], lists)
    unnamed = ~named.any(1)
    np.logical_or.at(named, whole, found.lists)
    problems = {
        message: unnamed & (np.bincount(whole, marked, len(parts)) > 0)
        for message, marked in found.problems.items()
    }
    return Matched(named, problems)


def _parts(text: str) -> list[str]:
    plain = re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", unicodedata.normalize("NFKC", text).upper())
    parts = (one.replace(" ", "").rstrip("*!.-") for one in re.split("[+†]", plain))
    return [one[:40] for one in parts if one] or [""]


def _match_icd(codes: Texts, stated: Ints, lists: Sequence[Codes]) -> Matched:
    nine, ten = (
        np.array([bool(shape.fullmatch(code)) for code in codes], bool)
        & np.isin(stated, (own, UNSTATED))
        for own, shape in enumerate(_SHAPES.values())
    )
    only_nine, only_ten = nine & ~ten, ten & ~nine
    if only_nine.any() != only_ten.any():
        nine, ten = (nine, only_ten) if only_nine.any() else (only_nine, ten)
    bare = np.array([code.replace(".", "") for code in codes], str)
    as_nine, as_ten = (
        np.column_stack([_starts(bare, own.spans[system]) & possible for own in lists])
        for system, possible in zip(_SHAPES, (nine, ten), strict=True)
    )
    found = as_nine | as_ten
    short = np.column_stack(
        [
            (nine & _divided(bare, own, "icd9")) | (ten & _divided(bare, own, "icd10"))
            for own in lists
        ]
    )
    shortened = np.array([bool(re.fullmatch(r"\d\d?(\.\d+)?", code)) for code in codes], bool)
    shortened |= nine & _lost_zero(codes, lists)
    stray = "If it is no diagnosis, list it under the column's missing in the mapping file."
    problems = {
        "this ICD-9 code seems to have lost a leading zero. Export the codes as text, with their "
        "dots.": shortened & (stated != OTHER),
        f"this is not one code of ICD-9 or ICD-10, or not of the revision stated. {stray}": (
            ~nine & ~ten & ~shortened & (stated != OTHER)
        ),
        "this is a code of both ICD-9 and ICD-10, with different meanings. Add a column named "
        "system that says 9 or 10.": nine & ten & (as_nine != as_ten).any(1),
        "the study needs this code's next character. Export whole codes, or say in the mapping "
        "file, under the column's levels, which code it stands for.": (short & ~found).any(1),
    }
    return Matched(found, problems)


def _starts(bare: Texts, spans: Sequence[tuple[str, str]]) -> Bools:
    found, lengths = np.zeros(len(bare), bool), np.strings.str_len(bare)
    for first, last in spans:
        heads = bare.astype(f"U{len(first)}")
        found |= (lengths >= len(first)) & (heads >= first) & (heads <= last)
    return found


def _divided(bare: Texts, codes: Codes, system: System) -> Bools:
    """Whether the code is a bare category, such as E11, of which the list takes only a part."""
    ends = [end for span in codes.spans[system] for end in span]
    return np.isin(bare, [end[:_CATEGORY] for end in ends if len(end) > _CATEGORY])


def _lost_zero(codes: Texts, lists: Sequence[Codes]) -> Bools:
    """7032 may be 070.32 from a spreadsheet, unless the table shows that it keeps zeros."""
    if np.strings.startswith(codes, "0").any():
        return np.zeros(len(codes), bool)
    spans = [span for own in lists for span in own.spans["icd9"] if len(span[0]) > _CATEGORY]
    undotted = np.strings.isdigit(codes) & (np.strings.str_len(codes) < 5)
    return np.asarray(undotted & _starts(np.strings.add("0", codes), spans))
