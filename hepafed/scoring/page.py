"""The page of explanations and the form. Both are whole in themselves, and run no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup
from scipy.special import expit

from hepafed.scoring.assessment import Assessment
from hepafed.scoring.assessor import Assessor, NotScored
from hepafed.scoring.graph_views import drawn_graphs
from hepafed.scoring.history import overlaps
from hepafed.scoring.intake import Intake
from hepafed.scoring.typed_patient import entries_of, history_entries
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
    refusal: str | None = None
    graphs: Sequence[Markup] = ()


def panel_of(assessor: Assessor, values: pd.DataFrame, title: str) -> Panel:
    try:
        assessment = assessor.assess(values)
    except NotScored as error:
        return Panel(title, refusal=str(error))
    return Panel(title, assessment, graphs=drawn_graphs(assessor.predictor, values, title))


def explanation_page(assessor: Assessor, intake: Intake) -> str:
    if len(intake) > MOST_EXPLAINED:
        raise HepafedError(
            f"One page explains up to {MOST_EXPLAINED} patients, and there are {len(intake):,}. "
            "Choose some with --patient ID or --row NUMBER, or give a shorter table."
        )
    panels = [
        panel_of(assessor, intake.values.iloc[[row]], intake.name(row))
        for row in range(len(intake))
    ]
    if not any(panel.assessment for panel in panels):
        raise HepafedError(f"{panels[0].title}: {panels[0].refusal}")
    return _render("explanation.html", assessor, panels)


def form_page(
    assessor: Assessor,
    fields: Mapping[str, str],
    problems: Mapping[str, str],
    panel: Panel | None,
) -> str:
    """`fields` is what was typed, and `problems` what is wrong with it."""
    return _render(
        "form.html",
        assessor,
        [panel] if panel else [],
        entries=entries_of(assessor.predictor),
        histories=history_entries(assessor.study),
        most=assessor.predictor.most_missing(assessor.predictor.measured),
        overlaps=overlaps(assessor.study),
        fields=fields,
        problems=problems,
    )


def percent(risk: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "<0.1%" if risk < 0.001 else ">99.9%" if risk > 0.999 else f"{risk:.1%}"


def signed(value: float, digits: int = 2) -> str:
    return f"{value:+z.{digits}f}".replace("-", "−")


_TEMPLATES = templates(__package__)
_TEMPLATES.filters |= {"percent": percent, "signed": signed, "expit": expit}
_TEMPLATES.globals["wording"] = card


def _render(template: str, assessor: Assessor, panels: Sequence[Panel], **more: object) -> str:
    shared = {"assessor": assessor, "study": assessor.study, "card": assessor.predictor.card}
    return _TEMPLATES.get_template(template).render(shared, panels=panels, **more)
