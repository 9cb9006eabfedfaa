"""The whole study: train, and only then ask anything of the held-out sites."""

from typing import Any

from hepafed_server.programs.training import Announce, fit
from hepafed_shared.analyses.analysis import Context, Trained
from hepafed_shared.analyses.cohorts import cohort_sizes
from hepafed_shared.analyses.planning import analyses_of
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together


def study_program(
    plan: Plan, announce: Announce | None = None
) -> Program[tuple[RiskModel, dict[str, Any]]]:
    """The model, and the result of each trainer and each analysis by its name."""
    study, roles = plan.study, plan.roles
    fits = yield from together({sites: fit(plan, sites, announce) for sites in roles.training_sets})
    main, *others = fits.values()
    trained = Trained(
        main.model,
        dict(zip(study.predicted, map(float, main.rates.shares), strict=True)),
        {fold: other.model for fold, other in zip(roles.folds, others, strict=True)},
    )
    sizes = yield from cohort_sizes(plan)
    results = yield from together(
        {
            name: own.run(plan, Context(sizes, trained if own.needs_predictions(study) else None))
            for name, own in analyses_of(study).items()
        }
    )
    return main.model, Gate.of(study).publish(main.results | results)
