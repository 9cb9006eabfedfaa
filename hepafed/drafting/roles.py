"""Guesses at what a column is for: naming a patient or a site, or telling the outcome."""

import numpy as np
import pandas as pd

from hepafed.drafting.profiles import CODE_WORD, CODED, Profile
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.study.settings import FEWEST_SITES, MOST_SITES

_ID = (
    r"\b(id|pid|patid|patientid|subjid|usubjid|mrn)$|"
    r"\b(patient|subject|record|case) ?(no|nr|num|number)$|编号|住院号|病案号"
)
_PERSONAL = (
    r"\b((sur|first|last)?name|initials|address|street|postcode|zip|(tele)?phone|mobile|e ?mail|"
    r"dob|birth ?(date|day)|of birth|ssn|nhs|passport)\b|姓名|身份证|电话|地址|出生"
)
_SITE = (
    r"^(study |trial |recruiting )?(site|hosp|hospital|centre|center|clinic|unit|inst|institution|"
    rf"facility) ?({CODE_WORD})?$|data access group$|医院|中心$"
)
_OUTCOME = (
    r"death|dead|\bdied|alive|expire|mortal|surviv|outcome|^(vital )?status\b|rebleed|relapse|"
    r"recur|^(event|failure|target|label|icu)\b|treatment failure|"
    r"^(cnsr|cens|censor|censored)$|死亡|结局"
)
_UNIT = r"(time|days?|weeks?|months?|mos?|years?|yrs?|dur|duration)"
_ENDPOINT = (
    r"(os|pfs|dfs|rfs|efs|dss|surv|survival|death|fail|failure|event|relapse|recurrence|censor\w*|"
    r"fu|follow ?(up)?|obs|observation|observed|last \w+|at risk)"
)
_TIME = (
    r"^(time|days|weeks|months|td|tte|aval|lenfol|stop|[a-z] ?time|os|pfs|dfs|rfs|survival)\d?$|"
    rf"futime|follow ?up|\b{_ENDPOINT} ?(in )?{_UNIT}\b|"
    rf"\b({_UNIT}|t) ?(to|2|of|until)? ?{_ENDPOINT}\b|"
    rf"^time (in )?{_UNIT}$|^(fu|tte) ?{_UNIT}?$|overall survival|随访|生存时间"
)
_LATER = (
    r"discharg|\bs?los\b|length of stay|censor|readmi|\bfu\d?\b|^time ?(to|bleed)|"
    r"\b(days|months) to\b|^(adt|evntdesc|cnsdtdsc)$|出院|住院天数"
)
_BOOKKEEPING = r"^(redcap|survey) |^event name$|^repeat inst|(complete|timestamp)$"

_TELLING_AUC = 0.95
_TELLING_SHARE = 0.98
_FEWEST_TELLING = 10


def is_id(profile: Profile) -> bool:
    """Whether the column could be the study's `patient_id`."""
    return (
        profile.is_named(_ID)
        and not profile.is_named(CODED)
        and len(profile.known) == len(profile.values)
    )


def is_identifier(profile: Profile) -> bool:
    if profile.kind == "identifier" or profile.is_named(f"{_ID}|{_PERSONAL}"):
        return True
    known = profile.known
    if profile.distinct < 0.95 * len(known) or len(known) < 20:
        return False
    if profile.kind != "number":
        return profile.kind == "text"
    # Counts of cells differ in every patient too, but are neither consecutive nor of one length.
    serial = np.ptp(known) < 1.5 * len(known) or (
        known.min() >= 1e5
        and np.ptp(known) < 9 * known.min()
        and profile.distinct == len(known) >= 100
    )
    return bool(serial and (known % 1 == 0).all())


def is_site(profile: Profile) -> bool:
    return profile.is_named(_SITE) and FEWEST_SITES <= profile.distinct <= MOST_SITES


def is_outcome(profile: Profile) -> bool:
    return profile.kind == "category" and profile.is_named(_OUTCOME)


def is_follow_up(profile: Profile) -> bool:
    return profile.kind in ("number", "unbounded") and profile.is_named(_TIME)


def is_time(profile: Profile) -> bool:
    return profile.is_named(rf"time|\b{_UNIT}\b|^t\b")


def is_bookkeeping(profile: Profile) -> bool:
    """REDCap's own columns."""
    return profile.is_named(_BOOKKEEPING)


def leak(profile: Profile, outcome: str | None, labels: Floats | None) -> str | None:
    """Why the column may be known only after the outcome, if it may."""
    if profile.is_named(_TIME):
        return "its name suggests follow-up"
    if profile.is_named(_OUTCOME) or profile.is_named(_LATER):
        return "its name suggests an outcome, or something known only later"
    if labels is None or not len(labels):
        return None
    values, labels = profile.values[~np.isnan(labels)], labels[~np.isnan(labels)]
    filled = ~np.isnan(values)
    if _settles(filled, labels) or _settles(~filled, labels):
        return f"whether it is filled in all but tells {outcome!r}"
    if profile.kind == "category":
        if any(_settles(values == at, labels) for at in range(len(profile.levels))):
            return f"one of its levels all but tells {outcome!r}"
        values = pd.Series(labels).groupby(values).transform("mean").to_numpy()
    if (area := 0.5 + abs(auc(values, labels) - 0.5)) >= _TELLING_AUC:
        return f"on its own it predicts {outcome!r} with an AUC of {area:.2f}"
    return None


def _settles(group: Bools, labels: Floats) -> bool:
    """Whether a group has nearly only the rarer label, or none of it though the rest often do."""
    rare = labels == (labels.mean() < 0.5)
    size, hits = np.count_nonzero(group), np.count_nonzero(rare[group])
    if min(size, len(labels) - size) < _FEWEST_TELLING:
        return False
    elsewhere = (rare.sum() - hits) / (len(labels) - size)
    return bool(
        hits >= _TELLING_SHARE * size or (size * elsewhere >= 100 and hits <= size * elsewhere / 50)
    )


def auc(values: Floats, labels: Floats) -> float:
    """The chance that an event has the higher value, over the rows that have both."""
    known = ~np.isnan(values + labels)
    events, others = int(labels[known].sum()), int((1 - labels[known]).sum())
    if min(events, others) < _FEWEST_TELLING:
        return 0.5
    ranks = pd.Series(values[known]).rank().to_numpy()
    return float(ranks[labels[known] == 1].mean() - (events + 1) / 2) / others
