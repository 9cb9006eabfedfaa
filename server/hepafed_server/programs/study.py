"""The whole study: train, and only then ask anything of the held-out sites."""

from dataclasses import dataclass, replace
from typing import Any

from hepafed_server.programs.training import Announce, fit
from hepafed_shared.analyses.analysis import Context, Trained
from hepafed_shared.analyses.cohorts import cohort_sizes
from hepafed_shared.analyses.contributors import empty_sites
from hepafed_shared.analyses.folds import chosen_folds
from hepafed_shared.analyses.planning import analyses_of
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.models.given import finished_model, usual_risks
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.study.given import PUBLISHED


@dataclass(frozen=True)
class Modelled:
    trained: Trained | None
    """None in a study without a model."""
    results: dict[str, Any]
    """Each trainer's, by its name."""
    empty: int
    """How many training sites had no patient to train on."""


def model_program(
    plan: Plan, announce: Announce | None = None, given: Bundle | None = None
) -> Program[Modelled]:
    """Fits the model, or takes the finished one. `given` is the bundle that the study pins."""
    study = plan.study
    if study.finished:
        model = finished_model(study, given)
        if announce and study.model.kind != PUBLISHED:
            announce(model.encoding.preprocessing)
        return Modelled(Trained(model, usual_risks(study, model), {}), {}, 0)
    empty, folds = yield from both(empty_sites(plan), chosen_folds(plan))
    roles = replace(plan.roles, folds=folds)
    if not study.modelled:
        return Modelled(None, {}, empty)
    fits = yield from together({sites: fit(plan, sites, announce) for sites in roles.training_sets})
    main, *others = fits.values()
    trained = Trained(
        main.model,
        dict(zip(study.predicted, map(float, main.rates.shares), strict=True)),
        {fold: other.model for fold, other in zip(roles.folds, others, strict=True)},
    )
    return Modelled(trained, Gate.of(study).publish(main.results), empty)


def analysis_program(plan: Plan, trained: Trained | None) -> Program[dict[str, Any]]:
    """Each analysis's result, by its name. The plan may have fewer sites than trained the model."""
    study, here = plan.study, plan.roles.training
    if trained:
        folds = {tuple(s for s in fold if s in here): own for fold, own in trained.folds.items()}
        trained = replace(trained, folds={fold: model for fold, model in folds.items() if fold})
    sizes = yield from cohort_sizes(plan)
    results = yield from together(
        {
            name: own.run(plan, Context(sizes, trained if own.needs_predictions(study) else None))
            for name, own in analyses_of(study).items()
        }
    )
    return Gate.of(study).publish(results)


def study_program(
    plan: Plan, given: Bundle | None = None
) -> Program[tuple[RiskModel | None, dict[str, Any]]]:
    """Both as one, where no site can be lost."""
    modelled = yield from model_program(plan, given=given)
    found = yield from analysis_program(plan, modelled.trained)
    return modelled.trained.model if modelled.trained else None, modelled.results | found
