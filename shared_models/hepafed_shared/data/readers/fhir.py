"""A FHIR R4 bulk export, as plain tables of patients, diagnoses, prescriptions and measurements."""

import calendar
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from hepafed_shared.data.readers.cells import Table, name_key
from hepafed_shared.data.readers.entries import Entry, content, suffix
from hepafed_shared.data.readers.files import NDJSON, Files
from hepafed_shared.data.readers.frames import mixed_cells
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.problems import table_error
from hepafed_shared.data.readers.source import Opener
from hepafed_shared.study import units

Resource = dict[str, Any]
Row = tuple[object, ...]

_HEADERS = {
    "Patient": (
        *("patient", "administrative_gender", "year_of_birth", "month_of_birth", "day_of_birth"),
        *("follow_up_end", "death_date"),
    ),
    "Condition": ("patient", "date", "code", "system", "certainty", "display"),
    "MedicationRequest": (
        *("patient", "drug", "display", "start", "end"),
        *("days_supply", "stopped", "dose", "dose_unit"),
    ),
    "Observation": ("patient", "date", "test", "value", "operator", "unit", "display"),
}
_VOID = ("entered-in-error", "cancelled", "draft", "registered", "planned")


class BulkExport(Files):
    """Other tables in its folder, such as a cohort's, are found as in any folder."""

    def __init__(self, root: Entry) -> None:
        super().__init__(root)
        self._resources = [file for file in self.files if suffix(file) == NDJSON]
        self.files = [file for file in self.files if suffix(file) != NDJSON]
        self._contacts: dict[str, str] = {}
        self._medications: dict[str, Resource] = {}

    def find(self, name: str) -> Opener | None:
        kind = next((one for one in _HEADERS if name_key(one) == name_key(name)), None)
        if kind is None:
            return super().find(name)
        return (lambda _: self._tables[kind]) if kind in self._files_by_kind else None

    @property
    def has_encounters(self) -> bool:
        return "Encounter" in self._files_by_kind

    @cached_property
    def _files_by_kind(self) -> dict[str, list[Entry]]:
        """The specification gives each file one type of resource. Its name need not tell which."""
        found = defaultdict(list)
        for file in self._resources:
            kind = str(next(_resources(file), (0, {}))[1].get("resourceType"))
            named = file.name.partition(".")[0]
            found[named if named in _HEADERS and kind != "OperationOutcome" else kind].append(file)
        return dict(found)

    @cached_property
    def _tables(self) -> dict[str, Table]:
        """Patients come last, since everything else tells when each was last seen."""
        makers: dict[str, Callable[[Resource], Iterator[Row]]] = {
            "Medication": self._medication,
            "Encounter": self._encounter,
            "Condition": self._condition,
            "MedicationRequest": self._request,
            "Observation": self._observation,
            "Patient": self._patient,
        }
        tables = {}
        for kind, make in makers.items():
            files, rows, passed = self._files_by_kind.get(kind, []), list[Row](), 0
            for file in files:
                line = 0
                for line, resource in _resources(file):
                    rows += [
                        (passed + line, *row) for row in _rows(make, kind, resource, file, line)
                    ]
                require_size(file, len(rows), 1)
                passed += line
            if files and kind in _HEADERS:
                numbers, *columns = list(zip(*rows, strict=True)) or [()] * (
                    1 + len(_HEADERS[kind])
                )
                source = f"{files[0]}{' and the files after it' * (len(files) > 1)}"
                tables[kind] = Table(
                    source, _HEADERS[kind], list(map(mixed_cells, columns)), np.array(numbers, int)
                )
        return tables

    def _seen(self, resource: Resource, *moments: str | None) -> str | None:
        """The resource's patient, who was in contact at these moments. None for other subjects."""
        reference = resource.get("subject", {}).get("reference", "")
        found = re.search(r"(?:(?:^|/)Patient/|^urn:uuid:)([^/]+)", reference)
        if found:
            days = (moment[:10] for moment in map(_checked, moments) if len(moment) >= 10)
            self._contacts[found[1]] = max([self._contacts.get(found[1], ""), *days])
        elif not re.search(r"(^|/)(Group|Device|Location)/", reference) and resource.get("subject"):
            raise ValueError("its subject is not given as Patient/ID")
        return found[1] if found else None

    def _medication(self, medication: Resource) -> Iterator[Row]:
        self._medications[medication["id"]] = medication.get("code", {})
        yield from ()

    def _encounter(self, encounter: Resource) -> Iterator[Row]:
        period = encounter.get("period", {})
        self._seen(encounter, period.get("start"), period.get("end"))
        yield from ()

    def _condition(self, condition: Resource) -> Iterator[Row]:
        recorded = condition.get("recordedDate")
        onset = condition.get("onsetDateTime") or condition.get("onsetPeriod", {}).get("start")
        if onset and len(onset) < 10:
            onset = min(filter(None, map(_latest_day, (onset, recorded))))
        patient, code = self._seen(condition, onset, recorded), condition.get("code", {})
        certainty = (condition.get("verificationStatus", {}).get("coding") or [{}])[0]
        codings = code.get("coding") or [{"code": code.get("text")}]
        systems = [_revision(coding.get("system", "")) for coding in codings]
        for coding, system in zip(codings, systems, strict=True) if patient else ():
            stated = system or ("other" if any(systems) else "not ICD")
            name = coding.get("display") or code.get("text")
            yield (
                patient,
                onset or _latest_day(recorded),
                coding.get("code"),
                stated,
                certainty.get("code"),
                name,
            )

    def _request(self, request: Resource) -> Iterator[Row]:
        if request.get("doNotPerform") or request.get("intent") in ("proposal", "plan", "option"):
            return
        dosages = request.get("dosageInstruction") or [{}]
        dispense = request.get("dispenseRequest", {})
        patient = self._seen(request, request.get("authoredOn"))
        drug = request.get("medicationCodeableConcept") or self._referred(request)
        for dosage in dosages if patient else ():
            repeat = dosage.get("timing", {}).get("repeat", {})
            period, valid = repeat.get("boundsPeriod", {}), dispense.get("validityPeriod", {})
            start = period.get("start") or request.get("authoredOn") or valid.get("start")
            fills = 1 + dispense.get("numberOfRepeatsAllowed", 0)
            supply = (
                _days(repeat.get("boundsDuration"))
                or _days(dispense.get("expectedSupplyDuration")) * fills
            )
            end = period.get("end") or (None if supply else valid.get("end"))
            stopped = int(request.get("status") != "active")
            dose = _daily_dose(dosage) if len(dosages) == 1 else (None, None)
            course = _latest_day(start), _latest_day(end), supply or None, stopped, *dose
            for name in (names := _spellings(drug)):
                yield patient, name, names[0], *course

    def _referred(self, request: Resource) -> Resource:
        reference = request["medicationReference"]
        key = re.sub(
            r"^#|.*Medication/|^urn:uuid:|/_history/.*", "", reference.get("reference", "")
        )
        contained = {one.get("id"): one.get("code", {}) for one in request.get("contained", [])}
        found: Resource = (
            contained.get(key) or self._medications.get(key) or {"text": reference.get("display")}
        )
        if not _spellings(found):
            raise ValueError("its drug is a reference. Export the Medication resources too")
        return found

    def _observation(self, observation: Resource) -> Iterator[Row]:
        moment = next(
            filter(None, map(observation.get, ("effectiveDateTime", "effectiveInstant"))), None
        )
        moment = (
            moment
            or observation.get("effectivePeriod", {}).get("start")
            or observation.get("issued")
        )
        patient = self._seen(observation, moment)
        for result in (observation, *observation.get("component", [])) if patient else ():
            quantity, code = result.get("valueQuantity", {}), result.get("code", {})
            value = quantity.get("value", result.get("valueInteger", result.get("valueString")))
            unit = quantity.get("code") if "unitsofmeasure" in quantity.get("system", "") else None
            unit = unit or quantity.get("unit") or quantity.get("code")
            for coding in (
                code.get("coding") or [{"code": code.get("text")}] if value is not None else ()
            ):
                name = coding.get("display") or code.get("text")
                yield (
                    patient,
                    _latest_day(moment),
                    coding.get("code"),
                    value,
                    quantity.get("comparator"),
                    unit,
                    name,
                )

    def _patient(self, patient: Resource) -> Iterator[Row]:
        if any(link.get("type") == "replaced-by" for link in patient.get("link", [])):
            return
        born = [*_checked(patient.get("birthDate")).split("-"), None, None][:3]
        last, death = self._contacts.get(patient["id"]), _checked(patient.get("deceasedDateTime"))
        if len(death) < 10 and (death or patient.get("deceasedBoolean")):  # As early as it can be.
            death = max(last or "", f"{death}-01-01"[:10] if death else "")
        yield patient["id"], patient.get("gender"), *born, last, death


def _resources(file: Entry) -> Iterator[tuple[int, Resource]]:
    for line, text in enumerate(io.BytesIO(content(file)), 1):
        try:
            resource = json.loads(text) if text.strip() else None
        except (ValueError, RecursionError):
            resource = ""
        if isinstance(resource, dict):
            yield line, resource
        elif resource is not None:
            raise table_error(file, "this is not one resource in JSON, on one line.", [line])


def _rows(
    make: Callable[[Resource], Iterator[Row]], kind: str, resource: Resource, file: Entry, line: int
) -> list[Row]:
    try:
        if resource.get("resourceType") != kind:
            raise ValueError("its resourceType is another, and a file holds one type of resource")
        if resource.get("modifierExtension"):
            raise ValueError("a modifierExtension may change its meaning")
        return [] if resource.get("status") in _VOID else list(make(resource))
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        cause = error if type(error) is ValueError else "an element is missing or has another type"
        raise table_error(file, f"this {kind} cannot be read: {cause}.", [line]) from None


def _checked(moment: str | None) -> str:
    if moment and not re.fullmatch(r"\d{4}(-\d\d(-\d\d([T ].*)?)?)?", moment):
        raise ValueError("a date is not written as in 2024-01-31")
    return moment or ""


def _latest_day(moment: str | None) -> str | None:
    """FHIR may give only a year or a month. Its last day is never before the truth."""
    if not (found := re.fullmatch(r"(\d{4})(?:-(\d\d))?", moment or "")):
        return moment
    year, month = int(found[1]), int(found[2] or 12)
    return f"{year}-{month:02}-{calendar.monthrange(year, month)[1]}"


def _revision(system: str) -> str | None:
    found = re.search(r"icd-?(9|10)(?!.*(pcs|proc))", system.lower())
    return found[1] if found else None


def _spellings(concept: Resource) -> list[str]:
    codings = concept.get("coding", [])
    texts = [concept.get("text"), *(one.get(key) for one in codings for key in ("display", "code"))]
    return list(dict.fromkeys(filter(None, texts)))


def _days(duration: Resource | None) -> float:
    if not duration or "value" not in duration:
        return 0
    unit = duration.get("code") or duration["unit"]
    if (factor := units.factor("years" if unit == "a" else unit, "days")) is None:
        raise ValueError(f"{unit!r} is no unit of time")
    return float(duration["value"] * factor)


def _daily_dose(dosage: Resource) -> tuple[float | None, str | None]:
    repeat = dosage.get("timing", {}).get("repeat", {})
    dose = (dosage.get("doseAndRate") or [{}])[0].get("doseQuantity", {})
    period = _days({"value": repeat.get("period", 0), "code": repeat.get("periodUnit", "d")})
    if dosage.get("asNeededBoolean") or not period or "value" not in dose:
        return None, None
    return dose["value"] * repeat.get("frequency", 1) / period, dose.get("code") or dose.get("unit")
