"""A commented study file drafted from a table. Its ranges give away no patient's value."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hepafed.drafting import roles
from hepafed.drafting.outcomes import DraftOutcome, draft_outcome
from hepafed.drafting.profiles import Profile
from hepafed.drafting.ranges import outward
from hepafed.drafting.records import record_sections
from hepafed.drafting.survey import survey
from hepafed_shared.data.exports import site_exports
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.cells import name_key
from hepafed_shared.data.readers.entries import stem
from hepafed_shared.data.records.names import names_at
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.data import Data
from hepafed_shared.study.declarations import MOST_VARIABLES, suggestion
from hepafed_shared.study.file import toml_key, toml_value

_RARE = 5
_CODES_FOR_MISSING = (0, -1, -9, -99, -999, 99, 999, 9999)
_UNUSABLE = {
    "date": "a date, which can identify a patient",
    "text": "free text, or too many levels",
    "empty": "empty",
    "constant": "the same for every patient",
    "faulty": "numbers mixed with text; declare it, and `hepafed check` names the cells",
    "unbounded": 'a number with no limits; declare it as { type = "number", range = […, …] }',
}
_TREES_FROM = 1000
"""In tables of fewer rows, trees have added nothing to the spline model."""
_KINDS = 'or "logistic", "cox", "spline", "boosted", "ai-avb"; "none" only describes'


def draft_study(
    path: Path,
    outcome: str | None = None,
    site_column: str | None = None,
    dictionary: Path | None = None,
    index: str | None = None,
) -> str:
    """The text of a study file. Without an `outcome`, the likely ones are offered as comments."""
    first = Site.at(site_exports(path)[0], Data())
    if (names := names_at(first)).persons:
        data = [f"site_column = {toml_value(site_column)}"] if site_column else []
        data += [f'patient_id = "{names.id}"  # never leaves the site']
        return _text(path, data, record_sections(first, names, outcome, index))
    if index:
        raise HepafedError("--index is for an OMOP or a FHIR export, and this is neither.")
    found = survey(path, dictionary)
    profiles = found.profiles
    site = _named(profiles, site_column) if site_column else None
    if site is None and found.exports == 1:
        site = next(filter(roles.is_site, profiles), None)
    rest = [one for one in profiles if one is not site]
    # Each site may number its own patients.
    fewest = (
        len(profiles[0].values) / (found.exports * (site.distinct if site else 1)) if rest else 0
    )
    patient = next((one for one in rest if roles.is_id(one) and one.distinct >= fewest), None)
    if found.record_id:
        patient = next((one for one in rest if one.name == found.record_id), patient)
        rest = [one for one in rest if not roles.is_bookkeeping(one)]
    rest = [one for one in rest if one is not patient]
    if outcome:
        outcomes = [_named(rest, outcome)]
        if outcomes[0].kind != "category":
            raise HepafedError(
                f"{outcome!r} cannot be the outcome: it is not a column of a few codes."
            )
    else:
        outcomes = sorted(filter(roles.is_outcome, rest), key=lambda one: -len(one.known))
    drafted = [draft_outcome(one, rest) for one in outcomes]
    sections = [
        *_variables_section(rest, drafted),
        *(f"# {toml_key(name)}: not exactly once in every table" for name in found.partial),
        *_outcomes_section(drafted, named=bool(outcome)),
    ]
    return _text(
        path, _data_section(site, patient, found.exports), sections, len(profiles[0].values)
    )


def _text(path: Path, data: Iterable[str], sections: Iterable[str], rows: int = 0) -> str:
    lines = [
        "# A draft. Read every line, then run: hepafed check STUDY --data DATA",
        f"name = {toml_value(stem(path.resolve())[:200] or 'study')}",
        "seed = 1",
        "",
        "[data]",
        *data,
        "",
        "[validation]",
        "held_out = []  # sites that are never trained on, for external validation",
        "internal_share = 0.2",
        "",
        "[model]",
        f'kind = "{"boosted" if rows >= _TREES_FROM else "spline"}"  # {_KINDS}',
        *sections,
        "",
        "[privacy]",
        "# epsilon = 8  # turns differential privacy on; `hepafed sweep` shows what it costs",
    ]
    return "\n".join(lines) + "\n"


def _named(profiles: list[Profile], name: str) -> Profile:
    for profile in sorted(profiles, key=lambda one: one.name != name):
        if name_key(profile.name) == name_key(name):
            return profile
    raise HepafedError(
        f"There is no column {name!r}. {suggestion(name, [one.name for one in profiles])}"
    )


def _data_section(site: Profile | None, patient: Profile | None, exports: int) -> Iterator[str]:
    if site:
        yield f"site_column = {toml_value(site.name)}  # {site.distinct} sites"
    elif exports == 1:
        yield '# site_column = "…"  # needed unless each site has a file of its own'
    if patient:
        yield f"patient_id = {toml_value(patient.name)}  # never leaves the site"


def _variables_section(profiles: list[Profile], outcomes: list[DraftOutcome]) -> Iterator[str]:
    yield ""
    yield "# Keep only what is known at the moment of prediction. Ranges are rounded outward"
    yield "# from this data: set them to what is clinically possible, and add each unit."
    yield '# label = "…" names a variable in the report, and log = true suits a skewed number.'
    yield "[variables]"
    first, labels = (outcomes[0].profile.name, outcomes[0].labels) if outcomes else (None, None)
    taken = {one.name for outcome in outcomes for one in (outcome.profile, *outcome.times)}
    identifiers, leaks, later, unusable, kept = [], [], [], [], 0
    for one in profiles:
        key = toml_key(one.name)
        if one.name in taken:
            continue
        if roles.is_identifier(one):
            identifiers.append(f"# {key}")
        elif one.kind in _UNUSABLE:
            unusable.append(f"# {key}: {_UNUSABLE[one.kind]}")
        elif roles.is_site(one):
            unusable.append(f"# {key}: names a site")
        elif why := roles.leak(one, first, labels):
            leaks.append(f"# {key} = {_declaration(one)}  # {why}")
        elif one.later:
            later.append(f"# {key} = {_declaration(one)}")
        elif (kept := kept + 1) > MOST_VARIABLES:
            unusable.append(f"# {key}: past the limit of {MOST_VARIABLES} variables")
        else:
            notes = "; ".join(_notes(one))
            yield f"{key} = {_declaration(one)}" + (f"  # {notes}" if notes else "")
    for title, lines in (
        ("these may leak the outcome", leaks),
        ("these repeat, or come from later events. Choose their event or repeats", later),
        ("likely identifiers", identifiers),
        ("not usable as they are", unusable),
    ):
        if lines:
            yield from ("", f"# Left out: {title}.", *lines)


def _declaration(profile: Profile) -> str:
    label = f", label = {toml_value(profile.title[:200])}" if profile.title else ""
    label += f", missing = {toml_value(profile.missing)}" if profile.missing else ""
    if profile.kind == "category":
        return f'{{ type = "category", levels = {toml_value(profile.levels)}{label} }}'
    low, high = profile.range or outward(profile.known)
    unit = f", unit = {toml_value(profile.unit)}" if profile.unit else ""
    return f'{{ type = "number", range = [{low:.12g}, {high:.12g}]{unit}{label} }}'


def _notes(profile: Profile) -> Iterator[str]:
    if profile.labels:
        yield profile.listed
    if not len(profile.known):
        return
    known = profile.known
    if (missing := 1 - len(known) / len(profile.values)) > 0.2:
        yield f"about {min(round(missing, 1), 0.9):.0%} missing"
    if profile.kind == "category":
        if np.bincount(known.astype(int), minlength=len(profile.levels)).min() < _RARE:
            yield f"a level has fewer than {_RARE} patients"
        return
    for code in _CODES_FOR_MISSING:
        others = known[known != code]
        if len(known) - len(others) >= _RARE and len(others) >= 20:
            gap = max(others.min() - code, code - others.max())
            if gap > max(np.ptp(np.quantile(others, [0.25, 0.75])), 1):
                yield f"if {code} means missing, add missing = [{code}]"


def _outcomes_section(outcomes: list[DraftOutcome], *, named: bool) -> Iterator[str]:
    yield from ("", "# Check which values count as the event.", "[outcomes]")
    if not named:
        yield "# Name at least one outcome. Its column must not be among the variables."
    for outcome in outcomes:
        *comments, line = outcome.lines()
        yield from (*comments, line if named else f"# {line}")
    if not outcomes:
        yield '# outcome = { column = "…", positive = [1], negative = [0] }'
    if not any(outcome.times for outcome in outcomes):
        yield '# If follow-up differs between patients, add: time = "…", horizon = 365'
