"""The folds of `validation.folds = "sites"`: one for each site, with the small ones pooled.

A site is small if it has too few patients with or without the first target to show its own result.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

_NAME = "fold sizes"
_POOLED_EVENTS = 4
"""A fold of small sites is expected to have this many times the fewest events."""


def fewest_events(study: Study) -> int:
    """That a site needs for a result under its own name, with as many non-events."""
    return max(study.privacy.min_cell, 5)


class FoldSize(Statistic):
    """The patients with the first target, and those without. Alone, only whether each is enough."""

    def size(self, study: Study) -> int:
        return 2

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        labels = rows.of("fold").labels[rows.study.targets[0]]
        return np.array([(labels == 1).sum(), (labels == 0).sum()], float)

    def alone(self, rows: Rows) -> Floats:
        return np.full(2, float(self.tally(rows).min() >= fewest_events(rows.study)))


def _by_site(study: Study, roles: Roles) -> bool:
    return study.validation.folds == "sites" and study.modelled and bool(roles.folds)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    purpose = (
        "whether this site has enough events to be a fold by itself. If so, a model is fitted "
        "without it, and its own totals can be had by subtracting that fit's from the main one's"
    )
    yield of_folds(
        study, roles, Release(_NAME, purpose, FoldSize, roles.folds, 2 * _by_site(study, roles))
    )


def of_folds(study: Study, roles: Roles, release: Release) -> Release:
    """For a release that is asked of each fold, so that it may be asked of the pooled ones too."""
    groups = (*release.groups, roles.training)
    return replace(release, groups=groups, any_part=True) if _by_site(study, roles) else release


def without_folds(study: Study, roles: Roles, release: Release) -> Release:
    """The same for any release that fits a model, and so is asked without each fold."""
    fits = _by_site(study, roles) and release.groups == roles.training_sets
    return replace(release, any_part=True) if fits else release


def chosen_folds(plan: Plan) -> Program[tuple[Sites, ...]]:
    """The sites that each fold leaves out. Small sites that no fold can take are in none."""
    training = plan.roles.training
    if not _by_site(plan.study, plan.roles):
        return plan.roles.folds
    asked = yield from together({site: plan.ask(_NAME, FoldSize(), (site,)) for site in training})
    large = [site for site in training if asked[site].values.all()]
    if len(large) == len(training) or len(training) < 2 * FEWEST_SITES:
        return tuple((site,) for site in large)
    # Small sites can answer only in a sum of three.
    large = large[: len(training) - FEWEST_SITES]
    small = tuple(site for site in training if site not in large)
    total = yield from plan.ask(_NAME, FoldSize(), small)
    wanted = int(total.values.min() // (_POOLED_EVENTS * fewest_events(plan.study)))
    count = min(max(wanted, 1 + (len(large) < FEWEST_SITES)), len(small) // FEWEST_SITES)
    pooled = (small[index::count] for index in range(count))
    fitted = (own for own in pooled if len(training) - len(own) >= FEWEST_SITES)
    return (*((site,) for site in large), *fitted)
