"""The report's section on how the networks' training rounds went."""

from collections.abc import Mapping
from functools import partial

from hepafed_server.report.drawing import Canvas
from hepafed_server.report.findings import Figure, Finding, Section
from hepafed_shared.models.kind import title_of
from hepafed_shared.models.neural.learner import Curve
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def write(study: Study, roles: Roles, curves: Mapping[str, Curve]) -> list[Finding]:
    kept = {kind: curve.kept for kind, curve in curves.items()}
    text = " ".join(f"{title_of(k)} keeps the weights of round {at}." for k, at in kept.items())
    note = "A network may weight its loss in its own way, so compare shapes and not heights."
    note += " The losses carry privacy noise." if study.private else ""
    figure = Figure("training", "Training curve", partial(_draw, curves), note, (9, 3))
    return [
        Finding("Training", [text, figure], {"training": {"kept_round": kept}}, tripod=("12c",))
    ]


def _draw(curves: Mapping[str, Curve], figure: Canvas) -> None:
    axes = figure.subplots()
    for index, (kind, curve) in enumerate(curves.items()):
        title, colour = title_of(kind), f"C{index}"
        for losses, rows, style in (
            (curve.training, "trained-on", "-"),
            (curve.tuning, "tuning", "o--"),
        ):
            if losses:
                x, y = list(losses), [round(loss, 3) for loss in losses.values()]
                label = f"{title}, {rows} rows"
                axes.plot(x, y, style, color=colour, markersize=3, linewidth=1, label=label)
    axes.set(xlabel="Round", ylabel="Mean loss")
    axes.locator_params("x", integer=True)
    figure.legend(loc="outside upper center", ncols=2)


SECTION = Section(write, 60)
