"""Which of a study's code lists each diagnosis belongs to.

Both revisions of the ICD have codes that start with E and V: V42.7 is a liver transplant in ICD-9
and a car crash in ICD-10. A row's revision is the one that it states, else the only one that its
code can be of, else the one revision that the table uses. Where doubt remains and matters, the
row is a problem.
"""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from hepafed_shared.arrays import Bools, Ints
from hepafed_shared.data.parsing.mapping import LastLetter
from hepafed_shared.data.records.code_cells import affirmed, names_in
from hepafed_shared.study.codes import Codes, System, rank
from hepafed_shared.study.columns import token

NINE, TEN, OTHER, UNSTATED, FOREIGN = range(5)
"""OTHER is said to be of no interest to ICD lists. FOREIGN may be a diagnosis that they miss."""
Texts = NDArray[np.str_]

_SHAPES: dict[System, re.Pattern[str]] = {
    "icd9": re.compile(r"(\d{3}|V\d\d)(\.?\d\d?)?|E(0[0-3]|[89]\d)\d(\.?\d)?"),
    # National versions go on for several more characters, as in K74.600X002.
    "icd10": re.compile(r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,8})?"),
}
_CATEGORY = 3
_NOT_ICD = {"other": OTHER} | dict.fromkeys(("not icd", "snomed", "snomed ct", "sct"), FOREIGN)
# A last A or V, but not on the stems that ICD-10-CM itself ends with an A.
_MAY_NEGATE = re.compile(
    r"(?!(C8\d\.?\d|C96|D46|D75|E11|E88|F32|F68|G90|H0[12]\.?\d\d|M0[568]\.?\d|M35\.?0|N0\d|N85)A)"
    r"[A-Z]\d\d(\.?\d\d?)?[LRB]?[AV][LRB]?"
)
_LAST_LETTER = (
    "in German records a last A means ruled out, and V suspected. Elsewhere it is part of the "
    'code. Set this column\'s last_letter = "certainty" or "code" in the mapping file.'
)
STRAY = (
    "this is not one code or a list of codes of ICD-9 or ICD-10, or not of the revision stated. If "
    "it is no diagnosis, list it under the column's missing in the mapping file."
)


@dataclass(frozen=True)
class Matched:
    """For each distinct pair of a code and its stated revision."""

    lists: Bools
    """(pairs, lists)"""
    problems: dict[str, Bools]


def stated_system(text: str) -> int | None:
    """None for a name that is neither revision's and is not "other"."""
    found = re.fullmatch(r"(icd)?(9|10)(cm|gm|am|ca|cn|who)?", re.sub(r"[\W_]", "", token(text)))
    return (NINE if found[2] == "9" else TEN) if found else _NOT_ICD.get(token(text))


def match(
    written: Sequence[str],
    stated: Ints,
    lists: Sequence[Codes],
    *,
    numeric: bool = False,
    last_letter: LastLetter | None = None,
) -> Matched:
    """`numeric` says that the codes were stored as numbers, which keep no leading zero."""
    named, doubts = _match_names(written, lists)
    if not any(codes.icd9 or codes.icd10 for codes in lists):
        return Matched(named, doubts)
    parts = [affirmed(text, attached_marks=last_letter == "certainty") for text in written]
    whole = np.repeat(np.arange(len(parts)), np.array(list(map(len, parts)), int))
    codes = np.array([one for own in parts for one in own], str)
    found = _match_icd(codes, stated[whole], lists, numeric)
    if last_letter is None:
        found.problems[_LAST_LETTER] = found.lists.any(1) & _fits(_MAY_NEGATE, codes)
    unnamed = ~named.any(1)
    np.logical_or.at(named, whole, found.lists)
    problems = {
        message: unnamed & (np.bincount(whole, marked, len(parts)) > 0)
        for message, marked in found.problems.items()
    }
    return Matched(named, problems | doubts)


def _match_names(written: Sequence[str], lists: Sequence[Codes]) -> tuple[Bools, dict[str, Bools]]:
    """A comma may also qualify a name, as in "diabetes, gestational". It separates two names only
    if each is a number, or is on a list, or stands alone in another row."""
    named, doubtful = np.zeros((len(written), len(lists)), bool), np.zeros(len(written), bool)
    if wanted := {name for codes in lists for name in codes.names}:
        pieces = [set(map(token, names_in(text))) for text in written]
        known = wanted.union(*pieces)
        for at, own in enumerate(pieces):
            for parts in [set(map(token, re.split("[,，、]", piece))) for piece in own - wanted]:
                if all(part in known or not part or re.search(r"\d", part) for part in parts):
                    own |= parts
                else:
                    doubtful[at] |= bool(parts & wanted)
        named.T[:] = [[not codes.names.isdisjoint(own) for own in pieces] for codes in lists]
    message = "this may be one name or several. Separate names with a semicolon, or respell it "
    return named, {message + "under the column's levels in the mapping file.": doubtful}


def _match_icd(codes: Texts, stated: Ints, lists: Sequence[Codes], numeric: bool) -> Matched:
    nine, ten = (
        _fits(shape, codes) & np.isin(stated, (own, UNSTATED))
        for own, shape in enumerate(_SHAPES.values())
    )
    only_nine, only_ten = nine & ~ten, ten & ~nine
    if only_nine.any() != only_ten.any():
        nine, ten = (nine, only_ten) if only_nine.any() else (only_nine, ten)
    bare = np.array([code.replace(".", "") for code in codes], str)
    as_nine = _on(lists, "icd9", bare) & nine[:, None]
    as_ten = _on(lists, "icd10", bare) & ten[:, None]
    found = as_nine | as_ten
    # A spreadsheet turns 250.40 into 250.4.
    short = _on(lists, "icd9", np.strings.add(bare, "0")) & nine[:, None]
    for at, own in enumerate(lists):
        short[:, at] |= (nine & _divided(bare, own, "icd9")) | (ten & _divided(bare, own, "icd10"))
    shortened = _fits(re.compile(r"\d\d?(\.\d+)?"), codes)
    shortened |= nine & _lost_zero(codes, lists, as_nine, numeric)
    shortened &= stated != FOREIGN
    unused = found.any(1) & np.isin(bare.astype("U3"), _icd9()["unused"])
    problems = {
        "this ICD-9 code seems to have lost a leading zero. Export the codes as text, with their "
        "dots.": shortened & (stated != OTHER),
        STRAY: ((~nine & ~ten) | unused) & ~shortened & (stated != OTHER),
        "this is a code of both ICD-9 and ICD-10, with different meanings. Add a column named "
        "system that says 9 or 10.": nine & ten & (as_nine != as_ten).any(1),
        "the study needs this code's next character. Export whole codes, or say in the mapping "
        "file, under the column's levels, which code it stands for.": (short & ~found).any(1),
    }
    return Matched(found, problems)


def _fits(shape: re.Pattern[str], codes: Texts) -> Bools:
    return np.array([bool(shape.fullmatch(code)) for code in codes], bool)


def _on(lists: Sequence[Codes], system: System, bare: Texts) -> Bools:
    """(codes, lists). A code is in a range if all that it could stand for is."""
    ranks = [rank(code) for code in bare]
    lowest, highest = (np.array([one.ljust(9, pad) for one in ranks], str) for pad in "!~")
    found = np.zeros((len(bare), len(lists)), bool)
    for at, codes in enumerate(lists):
        for first, last in codes.spans[system]:
            found[:, at] |= (lowest >= rank(first)) & (highest <= rank(last).ljust(99, "~"))
    return found


def _divided(bare: Texts, codes: Codes, system: System) -> Bools:
    """Whether the code is a bare category, such as E11, of which the list takes only a part."""
    ends = [end for span in codes.spans[system] for end in span]
    return np.isin(bare, [end[:_CATEGORY] for end in ends if len(end) > _CATEGORY])


def _lost_zero(codes: Texts, lists: Sequence[Codes], as_written: Bools, numeric: bool) -> Bools:
    """1672 is no code, so it was 016.72. 7032 may be 070.32, unless the table keeps zeros."""
    lengths, left = np.strings.str_len(codes), _icd9()
    impossible = np.isin(codes, left["no_code"])
    if np.strings.startswith(codes, "0").any():
        return np.asarray(impossible & as_written.any(1))
    padded = _on(lists, "icd9", np.strings.add("0", codes))
    another, incomplete = (np.isin(codes, left[kind]) for kind in ("another_code", "incomplete"))
    # Among dotted codes, or in a table of categories, three digits are a category.
    whole = (lengths > _CATEGORY) | (np.strings.isdigit(codes) & (lengths > _CATEGORY)).any()
    doubtful = (another & numeric) | (incomplete & whole) | ((another | incomplete) & padded.any(1))
    return np.asarray(impossible | (doubtful & (padded != as_written).any(1)))


@cache
def _icd9() -> dict[str, list[str]]:
    lists = tomllib.loads(files(__package__).joinpath("icd9.toml").read_text("utf-8"))
    return {name: codes.split() for name, codes in lists.items()}
