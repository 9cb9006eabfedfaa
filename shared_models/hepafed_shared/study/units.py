"""Conversions between the units that laboratories and records use."""

import re
import unicodedata
from collections.abc import Iterable

_PREFIXES = {"k": 1e3, "": 1.0, "d": 1e-1, "c": 1e-2, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_LITRES = {"l": 1.0, "dl": 1e-1, "100ml": 1e-1, "ml": 1e-3, "ul": 1e-6, "mm3": 1e-6, "nl": 1e-9}
_DAY = 86_400.0
_YEAR = 365.25 * _DAY

_SIMPLE = {
    spelling: (dimension, size)
    for dimension, spellings, size in [
        ("time", "s sec secs second seconds 秒", 1.0),
        ("time", "min minute minutes", 60.0),
        ("time", "h hr hrs hour hours 小时", 3600.0),
        ("time", "d day days 天 日", _DAY),
        ("time", "wk week weeks 周", 7 * _DAY),
        ("time", "mo month months 月", _YEAR / 12),
        ("time", "y yr yrs year years 岁 年", _YEAR),
        ("pressure", "mmhg torr", 1.0),
        ("pressure", "kpa", 7.50062),
        # Apart from shares, since a prothrombin activity in % is no multiple of the INR.
        ("ratio", "1 ratio inr", 1.0),
        ("share", "fraction l/l", 1.0),
        ("share", "% percent", 0.01),
        ("mass", "kg", 1e3),
        ("mass", "g", 1.0),
        ("mass", "mg", 1e-3),
        ("mass", "ug", 1e-6),
        ("mass", "lb lbs", 453.59237),
        ("length", "m", 1.0),
        ("length", "cm", 1e-2),
        ("length", "mm", 1e-3),
        ("length", "in inch inches", 0.0254),
        ("rate", "bpm /min beats/min 次/分", 1.0),
        ("mass/volume", "mg%", 1e-2),
    ]
    for spelling in spellings.split()
}

# Grams a mole, and the words that name the analyte. Haemoglobin is counted by its monomer.
ANALYTES: dict[str, tuple[float | None, str]] = {
    "bilirubin": (584.66, "bili tbil tbili dbil"),
    "creatinine": (113.12, "creat crea cr scr"),
    "albumin": (66_500.0, "alb"),
    "haemoglobin": (16_114.5, "hemoglobin hb hgb"),
    "glucose": (180.16, "glu"),
    "cholesterol": (386.65, "chol hdl ldl"),
    "triglycerides": (885.7, "triglyceride trig"),
    "urea": (60.06, ""),
    "bun": (28.014, ""),
    "sodium": (22.99, "na"),
    "potassium": (39.098, ""),
    "aminotransferase": (None, "ast alt sgot sgpt"),
    "white cells": (None, "wbc leukocytes leucocytes"),
    "platelets": (None, "platelet plt"),
}
_MONOVALENT = ("sodium", "potassium")

# G/L is giga a litre where g/L is grams, and mM is molar where mm is a length.
_BY_CASE = {"G/L": "10^9/l", "G/l": "10^9/l", "T/L": "10^12/l"}
_BY_CASE |= {f"{prefix}M": f"{prefix}mol/l" for prefix in "mμun"}

_USUAL = (
    *("umol/L", "mmol/L", "mg/dL", "g/dL", "g/L", "mg/L", "10^9/L", "/uL", "U/L", "ukat/L"),
    *("mmHg", "kPa", "days", "months", "years", "%", "fraction", "cm", "m", "kg", "lb"),
)


def find_analyte(names: Iterable[str | None]) -> str | None:
    """The analyte that the first telling name speaks of: "total_bili" is bilirubin."""
    for name in names:
        words = set(re.findall("[a-z]+", (name or "").lower()))
        found = [
            one
            for one, (_, more) in ANALYTES.items()
            if words & {one, *more.split()} or one == name
        ]
        if found:
            return found[0] if len(found) == 1 or found == ["urea", "bun"] else None
    return None


def is_unit(text: str) -> bool:
    return _measure(text, None) is not None


def is_time(text: str) -> bool:
    return _SIMPLE.get(_spelling(text), ("",))[0] == "time"


def is_laboratory(text: str) -> bool:
    """Whether the unit is a concentration, or the seconds of a clotting time."""
    return (_measure(text, None) or ("",))[0].endswith("/volume") or factor(text, "s") == 1


def factor(source: str, target: str, analyte: str | None = None) -> float | None:
    """What turns a value in `source` into one in `target`; None if nothing does."""
    if _spelling(source) == _spelling(target):
        return 1.0
    have, want = _measure(source, analyte), _measure(target, analyte)
    return have[1] / want[1] if have and want and have[0] == want[0] else None


def other_units(unit: str, analyte: str | None) -> dict[str, float]:
    """The other units that such a value is usually kept in, each with its factor to `unit`."""
    usual = {
        "bilirubin": ("umol/L", "mg/dL", "mg/L"),
        "creatinine": ("umol/L", "mg/dL", "mmol/L", "mg/L"),
        "albumin": ("g/L", "g/dL", "umol/L", "mg/dL"),
        "haemoglobin": ("g/L", "g/dL", "mmol/L"),
    }.get(analyte or "", _USUAL)
    factors = {other: factor(other, unit, analyte) for other in usual}
    return {other: by for other, by in factors.items() if by and abs(by - 1) > 1e-9}


def _spelling(unit: str) -> str:
    raised = re.sub("(?<=10)(?=[⁰¹²³⁴-⁹])", "^", unit)
    text = "".join(unicodedata.normalize("NFKC", raised).split())
    # UCUM, which OMOP and FHIR use, writes mm[Hg], [IU]/L, [lb_av] and {beats}/min.
    text = re.sub(r"\{.*?\}|_av\]|_i\]|[][]", "", text) or ("1" if text else "")
    text = _BY_CASE.get(text, text).lower()
    text = re.sub("^(μ|mc|micro)", "u", text).replace("/μ", "/u").replace("/mc", "/u")
    return re.sub(r"^[x×*]?10(\^|\*\*?|e)?(?=\d+/)", "10^", text.replace("mm^3", "mm3"))


def _measure(unit: str, analyte: str | None) -> tuple[str, float] | None:
    """The unit's dimension, and its size in that dimension's base unit."""
    text = _spelling(unit)
    if text in _SIMPLE:
        return _SIMPLE[text]
    amount, slash, volume = text.partition("/")
    if not slash or volume not in _LITRES:
        return None
    litres = _LITRES[volume]
    if count := re.fullmatch(r"(?:10\^(\d\d?)|(k))?(?:cells)?", amount):
        return "count/volume", 10.0 ** int(count[1] or (3 if count[2] else 0)) / litres
    if not (parts := re.fullmatch("([kdcmunp]?)(g|mol|eq|i?u|kat)", amount)):
        return None
    size = _PREFIXES[parts[1]] / litres
    base = "mol" if parts[2] == "eq" and analyte in _MONOVALENT else parts[2]
    if base == "g":
        return "mass/volume", size
    if base == "mol" and analyte and (molar_mass := ANALYTES[analyte][0]):
        return "mass/volume", size * molar_mass
    if base in ("u", "iu", "kat"):
        return "activity/volume", size * (6e7 if base == "kat" else 1)
    return f"{base}/volume", size
