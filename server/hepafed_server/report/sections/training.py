"""The report's section on how the networks' training rounds went."""

from functools import partial

from hepafed_server.report.drawing import Canvas, legend, series
from hepafed_server.report.findings import Figure, Finding, Part, Section
from hepafed_shared.models.kind import title_of
from hepafed_shared.models.neural.learner import Curve
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_BLURRED = "A round's loss is from a sample, and each carries noise to hide single patients."


def write(study: Study, roles: Roles, curve: Curve) -> list[Finding]:
    kind, started = study.model.kind, study.training.start == "spline"
    text = (
        f"{title_of(kind)} starts from the spline model, and learns what that leaves over. "
        * started
    )
    parts: list[Part] = []
    if not curve.training:
        text += (
            "Privacy noise swamps a network's many weights, so the network took no rounds, and the "
            "whole budget went to the spline model. The risks are that model's."
        )
    elif started and not curve.kept:
        text += "No round improved on it in the tuning rows, so the risks are the spline model's."
    else:
        text += f"The network keeps the weights of round {curve.kept}."
        if started and curve.tuning:
            text += " A few closing rounds then trained on the tuning rows too."
    if curve.training:
        note = "The losses carry privacy noise." if study.private else _BLURRED
        parts.append(Figure("training", "Training curve", partial(_draw, curve), note, (9, 3)))
    return [
        Finding(
            "Training",
            [text, *parts],
            {"training": {"kept_round": {kind: curve.kept}}},
            tripod=("12c",),
        )
    ]


def _draw(curve: Curve, figure: Canvas) -> None:
    axes = figure.subplots()
    for index, (name, losses) in enumerate(curve.lines().items()):
        x, y = list(losses), list(losses.values())
        axes.plot(x, y, marker="o" * index, markersize=3, label=name, **series(index))
    axes.set(xlabel="Round", ylabel="Mean loss")
    axes.locator_params("x", integer=True)
    legend(figure)


SECTION = Section(write, 60)
