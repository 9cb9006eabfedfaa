"""The one sum behind the graphs: each group's patients by pair of conditions and by outcome.

With D the patients' conditions as a matrix of 0 and 1, a site answers for each group with its
patients and DᵀD, and for each target with DᵀD and Dᵀy over the patients whose label is known.
Labels come from the trained-on rows only, so that the tuning rows stay unseen for calibration.

A patient is in one group, and with m conditions adds 1 to a number of cells that grows as m².
Most have few. So under differential privacy a patient with more than `TYPICAL` conditions is
weighted down to the norm of one who has that many. The weight does not depend on the labels, so
the least squares stay unbiased where the linear model holds.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.models.labels import whole_labels
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

TYPICAL = 3


@dataclass(frozen=True)
class Counts:
    """The first axis is the group. Its last entry holds all patients."""

    patients: Floats
    pairs: Floats
    """(groups, nodes, nodes): the patients with both conditions."""
    labelled_pairs: Floats
    """(groups, targets, nodes, nodes): those of them whose label is known."""
    events: Floats
    """(groups, targets, nodes): the patients with the condition who had the outcome."""

    def coarse(self, min_cell: int) -> Self:
        """Rounded so that nothing computed from them can give back a small count."""
        grain = 2 * min_cell if min_cell > 1 else 1
        exact = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(np.round(counts / grain) * grain for counts in exact))


class GroupCounts(Statistic):
    """A row for each group, and a last one for the patients who fit in none."""

    encoding: Encoding

    def size(self, study: Study) -> int:
        layout = Layout.of(study)
        return (layout.overall + 1) * int(_cells(layout, np.array(len(layout.nodes))))

    def sensitivity(self, study: Study) -> float:
        layout = Layout.of(study)
        most = min(len(layout.nodes), TYPICAL) if study.private else len(layout.nodes)
        return float(np.sqrt(_cells(layout, np.array(most))))

    def tally(self, rows: Rows) -> Floats:
        layout, patients = Layout.of(rows.study), rows.of("training")
        present, groups = layout.presence(patients.values), layout.group_of(patients.values)
        heads = [rows.study.predicted.index(name) for name in layout.targets]
        labels = whole_labels(rows, self.encoding, "training")[:, heads].T
        labels = np.where(rows.mask("fit")[rows.mask("training")], labels, np.nan)
        norms = np.sqrt(_cells(layout, present.sum(1)))
        weights = np.minimum(1, self.sensitivity(rows.study) / norms)
        upper, parts = np.triu_indices(len(layout.nodes)), []
        for group in range(layout.overall + 1):
            own = groups == group
            d, w, y = present[own], weights[own], labels[:, own]
            parts.append(w.sum(keepdims=True))
            parts += [((d.T * counted) @ d)[upper] for counted in (w, *(w * ~np.isnan(y)))]
            parts.append(((w * (y == 1)) @ d).ravel())
        return np.concatenate(parts)

    @staticmethod
    def read(layout: Layout, total: Floats) -> Counts:
        nodes, targets = len(layout.nodes), len(layout.targets)
        table = total.reshape(layout.overall + 1, -1)
        table = np.vstack([table[:-1], table.sum(0)])
        patients, triangles, events = np.split(table, [1, -targets * nodes], axis=1)
        first, second = np.triu_indices(nodes)
        pairs = np.zeros((len(table), 1 + targets, nodes, nodes))
        pairs[..., first, second] = pairs[..., second, first] = triangles.reshape(
            len(table), 1 + targets, -1
        )
        return Counts(patients[:, 0], pairs[:, 0], pairs[:, 1:], events.reshape(-1, targets, nodes))


def _cells(layout: Layout, conditions: Floats) -> Floats:
    """How many cells a patient with that many conditions can add to."""
    targets = len(layout.targets)
    return 1 + (1 + targets) * conditions * (conditions + 1) / 2 + targets * conditions
