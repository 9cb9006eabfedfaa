"""Estimates as text in a table, and as entries of results.json."""

from collections.abc import Iterable, Mapping
from typing import Any

from hepafed_shared.models.kind import title_of
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.clinical.catalogue import SCORES

Shown = Estimate | Absent | int
WITHHELD = "withheld"
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def title(scorer: str) -> str:
    return SCORES[scorer].title if scorer in SCORES else title_of(scorer)


def in_a_sentence(scorer: str) -> str:
    """As in "AI-AVB", "logistic regression" or "the comorbidity graph model"."""
    text = title(scorer)
    text = text.lower() if scorer not in SCORES and text == text.capitalize() else text
    return f"the {text}" if text.endswith((" model", " equation")) else text


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def number(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f}".replace("-", "−")


def with_interval(estimate: Estimate, digits: int = 3) -> str:
    if estimate.interval is None:
        return number(estimate.value, digits)
    value, low, high = (number(each, digits) for each in (estimate.value, *estimate.interval))
    return f"{value} ({low} to {high})"


def share(count: float, total: float) -> str:
    return f"{count:,.0f} ({count / total:.1%})" if total else "0"


def p_value(tested: Estimate | Absent | float | None) -> str:
    """Empty where there is no test."""
    p = tested.p if isinstance(tested, Estimate) else tested
    if p is None or isinstance(p, Absent):
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


class Footnotes:
    """Writes one table's cells, and gathers the reasons for those that have no figure."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}

    def mark(self, remark: str) -> str:
        if not remark:
            return ""
        return self._marks.setdefault(remark, f"{len(self._marks) + 1}".translate(_RAISED))

    def cell(self, shown: Shown, digits: int = 3) -> str:
        if isinstance(shown, Absent):
            return shown.verdict + self.mark(shown.reason)
        if isinstance(shown, int):
            return f"{shown:,}"
        bare = "" if shown.interval else "no interval: the scores separate the outcomes fully"
        return with_interval(shown, digits) + self.mark(bare)

    def under(self, note: str) -> str:
        remarks = (
            f"{mark}\N{NO-BREAK SPACE}{text[0].upper()}{text[1:]}."
            for text, mark in self._marks.items()
        )
        return " ".join([note, *remarks])


def entries(figures: Mapping[str, Shown], caveat: str = "") -> dict[str, Any]:
    """Each figure and its interval. One that is absent is null, and `reason` says why."""
    found: dict[str, Any] = {}
    absent: dict[str, list[str]] = {}
    for name, shown in figures.items():
        if isinstance(shown, Estimate):
            found[name] = round(shown.value, 4)
            found[f"{name}_ci"] = shown.interval and [round(end, 4) for end in shown.interval]
            found |= {} if shown.p is None else {f"{name}_p": float(f"{shown.p:.3g}")}
            if shown.interval is None:
                absent.setdefault("the scores separate the outcomes fully", []).append(f"{name}_ci")
        elif isinstance(shown, Absent):
            found[name] = None
            found |= {} if name.endswith(("patients", "events", "tives")) else {f"{name}_ci": None}
            absent.setdefault(shown.reason, []).append(name)
        else:
            found[name] = shown
    reasons = [f"{reason} ({', '.join(names)})" for reason, names in absent.items()]
    reasons = [caveat, *reasons] if caveat else reasons
    return found | ({"reason": "; ".join(reasons)} if reasons else {})
