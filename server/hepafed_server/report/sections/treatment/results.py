"""The comparison's part of results.json."""

from collections.abc import Mapping
from typing import Any

from hepafed_server.report.ratios import significant, with_ends
from hepafed_server.report.sections.treatment.tables import OF_ALL
from hepafed_shared.analyses.treatment.curves import Panel
from hepafed_shared.analyses.treatment.effects import Effect, Ratios
from hepafed_shared.analyses.treatment.risks import Risks
from hepafed_shared.stats.estimate import Absent, Estimate

_NO_TIME = Absent.because("the outcome has no follow-up time")
_UNTESTED = Absent.because("there is no hazard ratio to test")


def of_effect(effect: Effect) -> dict[str, Any]:
    crude, adjusted = (_UNTESTED if p is None else p for p in effect.proportional)
    tests = {"log_rank_p": effect.log_rank, "proportional_hazards_p": crude}
    tests["adjusted_proportional_hazards_p"] = adjusted
    return _entries(_named(effect.ratios, "hazard_ratio"), tests) | {
        "curves": _curves(effect.panel)
    }


def of_risks(risks: Risks) -> dict[str, Any]:
    assert risks.ratios and risks.weighted_difference
    figures = _named(risks.ratios, "odds_ratio") | {
        "reference_risk": risks.risks[0],
        "treated_risk": risks.risks[1],
        "risk_difference": risks.difference,
        "weighted_risk_difference": risks.weighted_difference,
    }
    hazards = _named(Ratios(_NO_TIME, _NO_TIME, _NO_TIME), "hazard_ratio")
    found = _entries(figures | hazards, {"log_rank_p": _NO_TIME})
    return found | ({"note": OF_ALL} if risks.of_all else {})


def _named(ratios: Ratios, name: str) -> dict[str, Estimate | Absent]:
    return {f"{kind}_{name}".removeprefix("crude_"): own for kind, own in ratios.each.items()}


def _entries(
    figures: Mapping[str, Estimate | Absent], tests: Mapping[str, float | Absent]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, own in figures.items():
        found |= dict.fromkeys([key, f"{key}_ci"])
        if isinstance(own, Estimate):
            value, *ends = (
                with_ends(own) if key.endswith("ratio") else (own.value, *(own.interval or ()))
            )
            found |= {key: significant(value), f"{key}_ci": [significant(end) for end in ends]}
    found |= {key: None if isinstance(p, Absent) else significant(p) for key, p in tests.items()}
    shown = {**figures, **tests}
    if reasons := {
        key: own.reason
        for key, own in shown.items()
        if isinstance(own, Absent) and own != _UNTESTED
    }:
        found |= {"reason": next(iter(reasons.values())), "reasons": reasons}
    return found


def _curves(panel: Panel) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(("reference", "treated"))
    for arm, (name, curve) in enumerate(zip(list(found), panel.curves, strict=True)):
        if curve is None:
            found["reason"] = "withheld: the curve has too few events or patients to be shown"
            continue
        at_risk = {time: own[arm] for time, own in panel.at_risk.items() if own[arm] is not None}
        found[name] = {key: values.tolist() for key, values in vars(curve).items()}
        found[name]["at_risk"] = {"times": list(at_risk), "patients": list(at_risk.values())}
    return found
