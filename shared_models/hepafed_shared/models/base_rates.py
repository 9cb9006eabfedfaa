"""How many of the training patients had each outcome."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.labels import whole_labels
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study


class OutcomeCounts(Statistic):
    """The training patients, then for each head those with the outcome, then those without."""

    encoding: Encoding

    def size(self, study: Study) -> int:
        return 1 + 2 * len(study.predicted)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(1 + len(study.predicted))

    def tally(self, rows: Rows) -> Floats:
        labels = whole_labels(rows, self.encoding, "training")
        for head, name in enumerate(rows.study.predicted):
            # A head that is too rare to train on predicts its rate, which it therefore needs.
            if (own := self.encoding.labellings.get(name)) and own.outcome is None:
                fitted = rows.fitted("training", self.encoding.aside)
                labels[:, head] = rows.of("training").labels[name].where(fitted)
        return np.concatenate(
            [[len(labels)], (labels == 1).sum(0), (labels == 0).sum(0)], dtype=float
        )


@dataclass(frozen=True)
class BaseRates:
    """Of the training rows. The counts are confidential; `shares` may be published."""

    patients: float
    known: Floats
    events: Floats
    shares: Floats
    noise: float = 0.0
    """The deviation of the noise in each count."""


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "outcome counts",
        "how many of the training patients had each outcome",
        OutcomeCounts,
        roles.training_sets,
        times=len(roles.training_sets),
        share=2,
    )


def base_rates(plan: Plan, sites: Sites, encoding: Encoding) -> Program[BaseRates]:
    total = yield from plan.ask("outcome counts", OutcomeCounts(encoding=encoding), sites)
    gate, min_cell = Gate.of(plan.study), plan.study.privacy.min_cell
    events, others = np.split(total.values[1:], 2)
    floor = max(total.noise, 1.0)
    events, others = np.maximum(events, floor), np.maximum(others, floor)
    known = events + others
    rounded = [gate.coarse_share(e, n, min_cell) for e, n in zip(events, known, strict=True)]
    # Every small count, of events or of the others, is raised to `min_cell`.
    edge = np.clip([gate.coarse_share(min_cell, n, min_cell) for n in known], 0.001, 0.5)
    patients = max(float(total.values[0]), 3 * total.noise, 1.0)
    return BaseRates(patients, known, events, np.clip(rounded, edge, 1 - edge), total.noise)
