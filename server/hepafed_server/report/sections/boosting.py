"""The report's section on how the boosted model's trees were grown."""

from collections.abc import Mapping
from functools import partial

from hepafed_server.report.drawing import Canvas, fitted, legend, series
from hepafed_server.report.findings import Figure, Finding, Part, Section
from hepafed_server.report.wording import listed
from hepafed_shared.models.boosted.kind import Boosting
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def write(study: Study, roles: Roles, found: Mapping[str, Boosting]) -> list[Finding]:
    counts = listed(f"{own.trees} for “{study.label(name)}”" for name, own in found.items())
    text = f"The model combines the spline model with trees of three questions each: {counts}."
    if not any(own.trees for own in found.values()):
        text = "The model has no trees, so its risks are the spline model's."
        text += " The cohort is too small for trees to repay their privacy budget." * study.private
    elif study.private:
        text += " Their questions were drawn at random, so that only their leaves cost privacy."
    elif shares := [f"{own.spline_share:.0%}" for own in found.values() if own.trees]:
        text += f" The spline model's weight in the mean of the two is {listed(shares)}."
    parts: list[Part] = [text]
    if any(own.losses for own in found.values()):
        note = (
            "From the half of the trees that was grown without the tuning rows. Growth stops once "
            "this loss rises. The other half was grown on all training rows."
        )
        parts.append(
            Figure("training", "Training curve", partial(_draw, study, found), note, (9, 3))
        )
    trees = {name: own.trees for name, own in found.items()}
    return [Finding("Training", parts, {"training": {"trees": trees}}, tripod=("12c",))]


def _draw(study: Study, found: Mapping[str, Boosting], figure: Canvas) -> None:
    axes = figure.subplots()
    for index, (name, own) in enumerate(found.items()):
        axes.plot(own.losses, label=fitted(study.label(name)), **series(index))
    axes.set(xlabel="Trees", ylabel="Mean loss in the tuning rows")
    axes.locator_params("x", integer=True)
    legend(figure)


SECTION = Section(write, 60)
