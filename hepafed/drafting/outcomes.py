"""Which values of a column are the event, and which column holds the time to it."""

import re
from dataclasses import dataclass, replace

import numpy as np

from hepafed.drafting import roles
from hepafed.drafting.profiles import Profile
from hepafed.drafting.ranges import round_down
from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.levels import NEGATIVES
from hepafed_shared.study import units
from hepafed_shared.study.columns import Level
from hepafed_shared.study.file import toml_key, toml_value

_AFFIRMATIVES = {"1", "yes", "y", "true", "checked", "是", "有"}
_NO_EVENT = re.compile(
    r"\b(no|not|non|none|alive|living|censor\w*|surviv(ed|or)|lost|good|free|absent|negative)\b|"
    r"存活|生存|失访"
)
_EVENT = re.compile(r"\b(dead|died|death|deceased|expired|event|relapsed?|recur\w+|bad)\b|死亡")
_SPARED = r"\b(cnsr|censored|alive|living|survived|survivor)\b|\bfree$|存活"
_EITHER_WAY = r"\b(cens|censor|censoring|surv|survival)$"
_GENERIC = {"status", "event", "outcome", "flag", "ind", "time", "days", "months", "years", "to"}
_HORIZONS = {
    "days": (7, 14, 28, 30, 42, 60, 90, 180, 365, 730, 1095, 1825, 3650),
    "weeks": (4, 12, 26, 52, 104, 156, 260),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
    "years": (1, 2, 3, 5, 10),
}


@dataclass(frozen=True)
class DraftOutcome:
    profile: Profile
    positive: tuple[Level, ...] = ()
    """Empty where nothing tells which value is the event."""
    times: tuple[Profile, ...] = ()

    @property
    def labels(self) -> Floats:
        """Where the event is not known, the commonest value stands for its absence."""
        own = self.profile
        events = [at for at, level in enumerate(own.levels) if level in self.positive]
        usual = np.bincount(own.known.astype(int), minlength=1).argmax()
        happened = np.isin(own.values, events) if events else own.values != usual
        return np.where(np.isnan(own.values), np.nan, happened)

    def lines(self) -> list[str]:
        """Comments, and last the outcome itself."""
        own, comments = self.profile, []
        negative = [level for level in own.levels if self.positive and level not in self.positive]
        keys = {"column": own.name, "positive": self.positive, "negative": negative}
        keys |= {"missing": own.missing} if own.missing else {}
        if not self.positive:
            comments.append(f"Nothing tells which value is the event. Share out {own.listed}.")
        elif len(self.positive) > 1:
            comments.append("If one of these only prevents the event, move it to competing = […].")
        if self.times:
            names = [time.name for time in self.times]
            keys |= {"time": names if names[1:] else names[0]}
            comments.append(
                "Set the horizon, in the unit of the times, to when the risk is wanted."
            )
            if not (roles.is_follow_up(self.times[0]) or roles.is_time(self.times[0])):
                comments.append("The time is a guess from its values. Check that it is follow-up.")
        text = ", ".join(f"{key} = {toml_value(value)}" for key, value in keys.items())
        text += f", horizon = {self._horizon():.12g}" if self.times else ""
        return [*(f"# {comment}" for comment in comments), f"{toml_key(own.name)} = {{ {text} }}"]

    def _horizon(self) -> float:
        """A round time that most patients without the event reach, or the outcome's own window."""
        unit = next((one for one in _HORIZONS if self.times[0].is_named(one[:-1])), None)
        time = self.times[0].values
        for other in self.times[1:]:
            time = np.where(np.isnan(time), other.values, time)
        spared, events = (time[(self.labels == label) & (time > 0)] for label in (0, 1))
        if not len(spared):
            return {"weeks": 52, "months": 12, "years": 1}.get(unit or "", 365)
        most = float(np.median(spared))
        usual = _HORIZONS[unit or "days"] if unit or most > 250 else ()
        if len(events) and np.quantile(spared, 0.05) >= events.max():
            window = [one for one in usual or _HORIZONS["days"] if events.max() <= one <= most]
            usual = tuple(window[:1]) or usual
        return max((one for one in usual if one <= most), default=round_down(most))


def draft_outcome(profile: Profile, others: list[Profile]) -> DraftOutcome:
    drafted = DraftOutcome(profile, _events(profile))
    drafted = replace(drafted, times=_times(drafted, others))
    # R's survival package takes 2 for the event, but other tables use 1 for death and 2 for life.
    if profile.meanings == ("1", "2") and drafted.times:
        agrees = roles.auc(-drafted.times[-1].values, drafted.labels) >= 0.42
        return drafted if agrees else replace(drafted, positive=())
    return drafted


def _events(profile: Profile) -> tuple[Level, ...]:
    words = profile.meanings
    if all(word in NEGATIVES or word in _AFFIRMATIVES or word.isdecimal() for word in words):
        denied = [word in NEGATIVES for word in words]
        if words == ("1", "2") and profile.is_named(r"status|^event$"):
            marked = [False, True]
        elif not any(denied) or profile.is_named(_EITHER_WAY):
            return ()
        else:
            marked = [own == profile.is_named(_SPARED) for own in denied]
    elif any(denied := [word in NEGATIVES or bool(_NO_EVENT.search(word)) for word in words]):
        marked = [not own for own in denied]
    else:
        marked = [bool(_EVENT.search(word)) and len(words) == 2 for word in words]
    events = tuple(level for level, own in zip(profile.levels, marked, strict=True) if own)
    return events if len(events) < len(words) else ()


def _times(outcome: DraftOutcome, others: list[Profile]) -> tuple[Profile, ...]:
    """The outcome's own time. If only its events have one, the end of follow-up comes second."""
    labels, stems = outcome.labels, set(outcome.profile.words) - _GENERIC
    numbers = [
        one for one in others if one.kind in ("number", "unbounded") and (one.known >= 0).all()
    ]

    def belongs(time: Profile) -> bool:
        """Such as os_months to os_status, timebleed to bleed, and dtime to death."""
        joined = "".join(time.words)
        return any(
            stem in time.words
            or (len(stem) > 3 and stem in joined)
            or joined[:5] == f"{stem[0]}time"
            for stem in stems
        )

    def is_whole(time: Profile) -> bool:
        return bool(np.isnan(time.values[labels == 0]).sum() <= 0.2 * (labels == 0).sum())

    named = [
        one for one in numbers if roles.is_follow_up(one) or (belongs(one) and roles.is_time(one))
    ]
    named.sort(key=lambda one: (not belongs(one), -roles.auc(-one.values, labels)))
    if not named:
        named = [one for one in numbers if _runs_like_follow_up(one, labels)]
        named.sort(key=lambda one: -roles.auc(-one.values, labels))
    whole = next(filter(is_whole, named), None)
    if whole is None:
        return ()
    return (named[0], whole) if named[0] is not whole and belongs(named[0]) else (whole,)


def _runs_like_follow_up(profile: Profile, labels: Floats) -> bool:
    """Events come from the very start, and end it sooner. It has no long tail, as a marker has."""
    events, spared = (profile.values[(labels == label) & (profile.values >= 0)] for label in (1, 0))
    if min(len(events), len(spared), profile.distinct) < 20 or roles.is_identifier(profile):
        return False
    if units.find_analyte([profile.name]) or not units.is_time(profile.unit or "days"):
        return False
    middle = np.median(spared)
    return bool(
        roles.auc(-profile.values, labels) >= 0.6
        and (profile.known == 0).mean() <= 0.02
        and np.quantile(events, 0.1) < middle / 4
        and profile.known.max() < 4 * middle
    )
