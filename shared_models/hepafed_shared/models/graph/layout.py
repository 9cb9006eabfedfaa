"""What a study's graphs are made of: its nodes, its groups of patients and its targets."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.graph.settings import MOST_NODES, GraphSettings
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.schema import Study

MOST_GROUPS = 48
_USUAL_GROUPS = ("sex", "age", "prior_liver")


@dataclass(frozen=True)
class Split:
    """One input that patients are grouped by."""

    variable: str
    cuts: tuple[float, ...]
    """A value up to and including a cut is in the band below it."""
    bands: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """Groups are numbered from 0. The number after the last stands for all patients together."""

    settings: GraphSettings
    nodes: tuple[str, ...]
    labels: tuple[str, ...]
    durations: tuple[str | None, ...]
    """Each node's variable of years since onset, where it has one."""
    splits: tuple[Split, ...]
    targets: tuple[str, ...]

    @classmethod
    def of(cls, study: Study) -> Self:
        settings = GraphSettings.model_validate(study.model.model_extra)
        usual = [name for name in _USUAL_GROUPS if name in study.inputs]
        groups = dict.fromkeys(usual if settings.groups is None else settings.groups)
        nodes = _nodes(study, settings)
        years = [f"{node}_years" for node in nodes]
        layout = cls(
            settings,
            nodes,
            tuple(map(study.label, nodes)),
            tuple(name if isinstance(study.inputs.get(name), Number) else None for name in years),
            tuple(_split(study, settings, name) for name in groups),
            tuple(study.targets),
        )
        if layout.overall > MOST_GROUPS:
            raise HepafedError(
                f"model.groups makes {layout.overall} groups, and {MOST_GROUPS} is the most."
            )
        return layout

    @property
    def overall(self) -> int:
        return math.prod(len(split.bands) for split in self.splits)

    def group_of(self, values: pd.DataFrame) -> Ints:
        """Each patient's group; `overall` for one who lacks a value that the groups need."""
        group, placed = np.zeros(len(values), np.int64), np.ones(len(values), bool)
        for split in self.splits:
            column = values[split.variable].to_numpy()
            group = group * len(split.bands) + np.searchsorted(split.cuts, column)
            placed &= ~np.isnan(column)
        return np.where(placed, group, self.overall)

    def group_label(self, group: int) -> str:
        if group == self.overall or not self.splits:
            return "All patients"
        bands = np.unravel_index(group, [len(split.bands) for split in self.splits])
        text = ", ".join(split.bands[band] for split, band in zip(self.splits, bands, strict=True))
        return text[:1].upper() + text[1:]

    def presence(self, values: pd.DataFrame) -> Floats:
        """1 or 0 for each patient and node. A condition that is not recorded is absent."""
        return np.asarray(values[list(self.nodes)].to_numpy() == 1, float)

    def without(self, values: pd.DataFrame, node: str) -> pd.DataFrame:
        """The same patients with one comorbidity removed, as in the paper's equation 13."""
        changed = values.copy()
        changed[list(filter(None, [node, self.durations[self.nodes.index(node)]]))] = 0.0
        return changed


def _nodes(study: Study, settings: GraphSettings) -> tuple[str, ...]:
    conditions = study.records.conditions if study.records else {}
    nodes = tuple(dict.fromkeys(conditions if settings.nodes is None else settings.nodes))
    if not 2 <= len(nodes) <= MOST_NODES:
        raise HepafedError(
            f"The graph model needs 2 to {MOST_NODES} conditions as its nodes, and this study has "
            f"{len(nodes)}. Declare them under [records.conditions], or list in model.nodes the "
            "variables of two levels (absent, then present) that stand for them."
        )
    usable = [n for n, v in study.inputs.items() if isinstance(v, Category) and len(v.levels) == 2]
    for node in nodes:
        if node not in usable:
            raise HepafedError(
                f"model.nodes: {node!r} is neither a condition nor an input of two levels. "
                + suggestion(node, usable)
            )
    return nodes


def _split(study: Study, settings: GraphSettings, name: str) -> Split:
    if name not in study.inputs:
        hint = suggestion(name, study.inputs)
        raise HepafedError(f"model.groups: {name!r} is not an input. {hint}")
    variable, label = study.inputs[name], study.label(name)
    if isinstance(variable, Category):
        positions = tuple(map(float, range(len(variable.levels) - 1)))
        prefix = "" if name == "sex" and "female" in variable.levels else f"{label}: "
        return Split(name, positions, tuple(f"{prefix}{level}" for level in variable.levels))
    cuts = tuple(sorted(set(settings.cuts.get(name, ()))))
    if not cuts:
        raise HepafedError(
            f"model.groups: {name!r} is a number, so it needs bands. Write them as "
            f"cuts = {{ {name} = [40, 60] }} under [model]."
        )
    between = [f">{low:g} to {high:g}" for low, high in pairwise(cuts)]
    bands = [f"≤{cuts[0]:g}", *between, f">{cuts[-1]:g}"]
    return Split(name, cuts, tuple(f"{label} {band}" for band in bands))
