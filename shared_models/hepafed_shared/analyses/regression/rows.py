"""A regression's rows at a site, with missing covariates imputed from the pooled models."""

import zlib
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from hepafed_shared.analyses.regression.design import Design
from hepafed_shared.analyses.regression.sample import Observed, Sample, family_of, hiding, jittered
from hepafed_shared.analyses.timeline import cells
from hepafed_shared.arrays import Array, Floats, Frozen, Ints
from hepafed_shared.protocol.patients import MOST_PATIENTS
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.imputation import completed
from hepafed_shared.stats.survival import LifeTable
from hepafed_shared.study.schema import Study


class SampleLifeCounts(Statistic):
    """A sample's events in each cell of time, and then its other patients who leave there."""

    sample: Sample
    cuts: Array

    def size(self, study: Study) -> int:
        self.sample.check(study)
        return 2 * cells(self.cuts)

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        own = self.sample.of(rows)
        cell = np.searchsorted(self.cuts, own.time) + cells(self.cuts) * (own.response == 0)
        return np.bincount(cell, minlength=2 * cells(self.cuts)).astype(float)


class RiskSets(Frozen):
    """The sum of `SampleLifeCounts`, which every site needs for the baseline hazard."""

    cuts: Array
    counts: Array

    @property
    def table(self) -> LifeTable:
        counts = self.counts.reshape(2, cells(self.cuts))
        if not (counts >= 0).all() or not 0 < counts[0].sum() <= MOST_PATIENTS:
            raise ValueError("the life table is malformed")
        return LifeTable(*np.rint(counts))


class Imputations(Frozen):
    """A joint normal model for each imputation, of the design's columns and then the response's."""

    means: Array
    precisions: Array
    step: int = Field(ge=0)
    known_effects: Array
    """For Cox regression, rough coefficients of the columns that no one lacks."""


class Problem(Frozen):
    """All that a site needs to lay out a regression's rows."""

    sample: Sample
    design: Design
    by_site: bool = False
    centre: float = 0.0
    scale: float = Field(1.0, gt=0)
    """Of a linear regression's response."""
    risk_sets: RiskSets | None = None
    lone: tuple[tuple[int, int], ...] = ()
    """The pairs of columns whose products are sent as zero."""
    blurred: tuple[tuple[int, int], ...] = ()
    """Those whose products get noise."""
    blur: float = Field(0.0, ge=0, le=1)
    """Its deviation for each patient, beside a typical patient's term."""
    time_terms: tuple[int, ...] = ()
    """For each column, the terms of the baseline whose products with it are sent."""
    imputations: Imputations | None = None

    def imputed_width(self, study: Study) -> int:
        own = len(self.design.owners) + 1 + 2 * (family_of(study, self.sample.response) == "cox")
        return own * (1 + self.by_site)

    def check(self, study: Study) -> None:
        self.sample.check(study, self.design)
        if models := self.imputations:
            shape = len(models.means), self.imputed_width(study)
            if models.known_effects.shape != self.design.owners.shape:
                raise ValueError("the coefficients do not fit the regression")
            if models.means.shape != shape or models.precisions.shape != (*shape, shape[1]):
                raise ValueError("the imputation's models do not fit the regression")

    def lay_out(self, rows: Rows) -> "Layout":
        own = self.sample.of(rows)
        response, cell = (own.response - self.centre) / self.scale, np.zeros(len(own.time), int)
        columns, models = self.design.columns(own.values), self.imputations
        if self.risk_sets:
            cell = np.searchsorted(self.risk_sets.cuts, own.time)
        if not models:
            return Layout(own, response, cell, columns[None])
        known = np.c_[columns, response]
        if self.risk_sets:
            # White and Royston (2009) impute from the event and the cumulative hazard. The
            # patient's own hazard, as far as it is known, halves the bias that this leaves.
            table = self.risk_sets.table
            hazard = (table.events / np.maximum(table.at_risk, 1)).cumsum()[cell]
            hazard *= table.at_risk[0] / table.events.sum()
            excess = np.expm1((np.nan_to_num(columns) @ models.known_effects).clip(-3, 3))
            known = np.c_[known, hazard, hazard * excess]
        if self.by_site:  # The site's own means stand for its intercept.
            means = np.nansum(known, axis=0) / np.maximum(np.isfinite(known).sum(axis=0), 1)
            known = np.hstack([known, np.broadcast_to(means, known.shape)])
        random = self.steady_random(rows, f"imputation {models.step}")
        return Layout(
            own, response, cell, completed(known, models.means, models.precisions, random)
        )

    def steady_random(self, rows: Rows, purpose: str) -> np.random.Generator:
        """Its draws are the same in each step of a fit, and only the site can know them."""
        secret = int(rows.cached("fingerprint", rows.screened.fingerprint), 16)
        label = purpose + self.sample.model_dump_json(exclude={"model"})
        return np.random.default_rng([secret, rows.study.seed, zlib.crc32(label.encode())])

    def hiding(self, patients: float) -> float:
        """The jitter's spread. In a Cox model it must hide one patient among the events alone."""
        events = self.risk_sets.table.events.sum() if self.risk_sets else np.inf
        return hiding(min(patients, 4 * events))

    def weights(self, rows: Rows, size: int, spread: float) -> Floats:
        """Jitter that is the same in each step and each imputation, so it does not average out."""
        if not spread:
            return np.ones(size)
        return jittered(self.steady_random(rows, "jitter"), size, spread)

    def noise(self, rows: Rows, size: int) -> Floats:
        """For each blurred product, as a share of the site's total weight."""
        if not self.blurred:
            return np.zeros(0)
        deviation = self.blur / max(size, 1) ** 0.5
        return self.steady_random(rows, "blur").normal(0, deviation, len(self.blurred))

    def as_sent(self, products: Floats, first: int, noise: Floats) -> Floats:
        """The upper triangle, where the design's columns start at `first`."""
        for (row, column), own in zip(self.blurred, noise, strict=True):
            products[first + row, first + column] += own * products[0, 0]
        for row, column in self.lone:
            products[first + row, first + column] = 0
        return products[np.triu_indices(len(products))]


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class Layout:
    observed: Observed
    response: Floats
    cell: Ints
    """Of time."""
    tables: Floats
    """For each imputation, the design's columns and then those that the imputation draws on."""
