"""The page of explanations, which runs no script, and the form."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from markupsafe import Markup
from scipy.special import expit

from hepafed.scoring.assessment import Assessment, Doubt
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.entries import Questions
from hepafed.scoring.graph_views import drawn_graphs
from hepafed.scoring.intake import Intake
from hepafed.scoring.typed_patient import NotScored, Patient, TypedPatient, read_typed
from hepafed_server.report.look import templates
from hepafed_shared.errors import HepafedError
from hepafed_shared.models import card

MOST_EXPLAINED = 50
"""Patients on one page."""


@dataclass(frozen=True)
class Panel:
    """One patient's part of a page."""

    title: str
    assessment: Assessment | None = None
    graphs: Sequence[Markup] = ()
    refusal: str | None = None
    problems: Mapping[str, str] = field(default_factory=dict)
    """By field."""
    queries: Sequence[Doubt] = ()
    """What the typist must confirm."""

    @property
    def confirmation(self) -> str:
        """What confirms these queries, and no others."""
        return hashlib.sha256(repr([own.text for own in self.queries]).encode()).hexdigest()[:16]


def explanation_page(assessor: Assessor, intake: Intake) -> str:
    if len(intake) > MOST_EXPLAINED:
        raise HepafedError(
            f"One page explains up to {MOST_EXPLAINED} patients, and there are {len(intake):,}. "
            "Choose some with --patient ID or --row NUMBER, or give a shorter table."
        )
    panels = []
    for row in range(len(intake)):
        patient, title = Patient(intake.values.iloc[[row]], intake.units), intake.name(row)
        try:
            panels.append(_explained(assessor, patient, title))
        except NotScored as error:
            panels.append(Panel(title, refusal=str(error)))
    if not any(panel.assessment for panel in panels):
        raise HepafedError(f"{panels[0].title}: {panels[0].refusal}")
    return _render("explanation.html", assessor, panels)


def answer_to(assessor: Assessor, fields: Mapping[str, str]) -> Panel:
    """The form gives no risk until its queries are confirmed."""
    try:
        patient = read_typed(assessor.predictor, TypedPatient.posted(fields))
        queries = assessor.assess(patient, explain=False).queries
    except NotScored as error:
        return Panel("Result", refusal=str(error), problems=error.problems)
    problems = {name: f"{own.text}." for own in queries for name in own.fields}
    held = Panel("Result", refusal="No risk is given yet.", problems=problems, queries=queries)
    if queries and fields.get("confirmed") != held.confirmation:
        return held
    return replace(_explained(assessor, patient, "Result"), queries=queries)


def form_page(assessor: Assessor, fields: Mapping[str, str], panel: Panel | None = None) -> str:
    """`fields` is what was typed."""
    panels = [panel] if panel and panel.assessment else []
    questions, answer = Questions(assessor.predictor), panel or Panel("")
    return _render("form.html", assessor, panels, questions=questions, fields=fields, answer=answer)


def _explained(assessor: Assessor, patient: Patient, title: str) -> Panel:
    assessment = assessor.assess(patient)
    return Panel(title, assessment, drawn_graphs(assessor.predictor, patient.values, title))


def percent(risk: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "<0.1%" if risk < 0.001 else ">99.9%" if risk > 0.999 else f"{risk:.1%}"


def per_hundred(share: float) -> str:
    return f"{100 * share:.{int(share < 0.0095)}f}"


def signed(value: float, digits: int = 2) -> str:
    return f"{value:+z.{digits}f}".replace("-", "−")


_TEMPLATES = templates(__package__)
_TEMPLATES.filters |= {
    "percent": percent,
    "per_hundred": per_hundred,
    "signed": signed,
    "expit": expit,
}
_TEMPLATES.globals["wording"] = card


def _render(template: str, assessor: Assessor, panels: Sequence[Panel], **more: object) -> str:
    shared = {
        "assessor": assessor,
        "study": assessor.predictor.asked,
        "card": assessor.predictor.card,
    }
    return _TEMPLATES.get_template(template).render(
        shared, panels=panels, now=datetime.now(), **more
    )
