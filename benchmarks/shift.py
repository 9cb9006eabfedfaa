"""How often the comparison with the pooled distributions warns, rightly and wrongly.

Each site is compared as it is, then with one variable spoilt: a number in each other usual unit,
or the two codes of a category swapped. The spoilt site is part of the pool, and values are not
checked against their ranges first, which in use catches most wrong units on its own.

    HEPAFED_DATA=FOLDER python benchmarks/shift.py
"""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hepafed_shared.data.hints import FEWEST_VALUES
from hepafed_shared.data.loading import load_sites
from hepafed_shared.data.parsing.conversion import Quantity
from hepafed_shared.data.shift import warnings
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.preprocessing import (
    CategorySummary,
    NumberSummary,
    Preprocessing,
    to_model_scale,
)
from hepafed_shared.study.columns import Number, Variable
from hepafed_shared.study.file import load_study
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.avb.cohort import draw, preset


def pooled(name: str, variable: Variable, columns: list[pd.Series]) -> Preprocessing:
    values = pd.concat(columns).dropna().to_numpy()
    if isinstance(variable, Number):
        values = to_model_scale(variable, values)
        summary = NumberSummary(
            missing=0, median=np.median(values), mean=values.mean(), sd=values.std()
        )
    else:
        shares = np.bincount(values.astype(int), minlength=len(variable.levels)) / len(values)
        summary = CategorySummary(missing=0, mode=int(shares.argmax()), shares=tuple(shares))
    return Preprocessing(variables={name: summary})


def versions(
    name: str, variable: Variable, own: pd.Series, usual: float
) -> Iterator[tuple[str, pd.Series]]:
    yield "as it is", own
    if isinstance(variable, Number):
        for factor in Quantity(name, variable.label, variable.unit).other_units.values():
            yield "wrong unit", own / factor
    elif len(variable.levels) == 2:
        yield f"swapped, rarer level {'under' if abs(usual - 0.5) > 0.3 else 'over'} 20%", 1 - own


def measure(title: str, study: Study, sites: list[Patients]) -> None:
    tried, warned = Counter[str](), Counter[str]()
    for name, variable in study.inputs.items():
        alone = study.model_copy(update={"variables": {name: variable}, "outcomes": {}})
        columns = [site.values[name] for site in sites]
        for at, site in enumerate(sites):
            if columns[at].count() < FEWEST_VALUES:
                continue
            for kind, own in versions(name, variable, columns[at], pd.concat(columns).mean()):
                pool = pooled(name, variable, [*columns[:at], own, *columns[at + 1 :]])
                tried[kind] += 1
                warned[kind] += bool(warnings(alone, replace(site, values=own.to_frame()), pool))
    for kind in sorted(tried):
        print(f"{title:14}{kind:34}{warned[kind]:5} of {tried[kind]:4}")


def main() -> None:
    data = Path(os.environ["HEPAFED_DATA"])
    for name in ("ist30", "pbc3", "heart"):
        study = load_study(data / f"{name}.toml")
        measure(name, study, list(load_sites(study, data / f"{name}.csv").values()))
    measure("synthetic AVB", preset(), list(draw(1, 1.0).patients().values()))


if __name__ == "__main__":
    main()
