"""A small analysis: the share of inputs that the training patients have recorded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_server.report.findings import Finding, Section
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Measure
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


class Recorded(Statistic):
    """The patients, and the sum of each one's share of recorded inputs."""

    def size(self, study: Study) -> int:
        return 2

    def sensitivity(self, study: Study) -> float:
        return 2**0.5  # A patient adds 1 to the first value, and at most 1 to the second.

    def tally(self, rows: Rows) -> Floats:
        shares = rows.of("training").values[list(rows.study.inputs)].notna().mean(axis=1)
        return np.array([len(shares), shares.sum()])


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release("completeness", "how complete the records are", Recorded, (roles.training,))


@dataclass(frozen=True)
class Completeness:
    patients: Count | Absent
    share: Measure


def run(plan: Plan, context: Context) -> Program[Completeness]:
    total = yield from plan.ask("completeness", Recorded())
    patients, recorded = total.values
    # In steps of 5%, which is too coarse to give back a count of patients.
    share = round(20 * float(np.clip(recorded / max(patients, 1), 0, 1))) / 20
    return Completeness(round(patients), share)


def write(study: Study, roles: Roles, found: Completeness) -> list[Finding]:
    whom = "the" if isinstance(found.patients, Absent) else f"{found.patients:,}"
    text = f"About {found.share:.0%} of the inputs of {whom} training patients are recorded."
    return [Finding("Completeness", [text], {"completeness": found.share})]


ANALYSIS = Analysis(releases, run)
SECTION = Section(write)
