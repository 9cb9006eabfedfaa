"""Follow-up in the OMOP CDM, from the tables observation_period and death."""

import numpy as np
import pandas as pd

from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import Problem, counted
from hepafed_shared.data.records.follow_up import Observation
from hepafed_shared.data.records.linking import of_cohort, owners
from hepafed_shared.data.records.names import OMOP
from hepafed_shared.data.records.timeline import Index, Times


def observation(site: Site, persons: Reader, ids: pd.Index, index: Index) -> Observation:
    """Follow-up ends with the observation period that holds the index date."""
    end, death = np.full((2, len(ids)), np.nan)
    first, last = "observation_period_start_date", "observation_period_end_date"
    where = of_cohort(OMOP.id, ids)
    periods = site.table("observation_period", expected=[OMOP.id, first, last], where=where)
    if periods is not None:
        own = owners(periods, OMOP.id, ids)
        starts, ends = Times.read(periods, first), Times.read(periods, last)
        for times in (starts, ends):
            times.require(own >= 0)
        begun = index.since(starts, own) <= 0
        np.fmax.at(end, own[begun], index.since(ends, own)[begun])
    if (deaths := site.table("death", expected=[OMOP.id, "death_date"], where=where)) is not None:
        own, times = owners(deaths, OMOP.id, ids, expected=False), Times.read(deaths, "death_date")
        times.require(own >= 0)
        days = index.since(times, own)
        deaths.report("death_date", days < 0, "this is before the index date.")
        np.fmin.at(death, own[own >= 0], days[own >= 0])
    outside = ~(end >= 0) & ~(death == 0)
    if periods is not None and outside.any():
        message = f"the index date of {counted(int(outside.sum()), 'patient')} lies outside every "
        message += "observation period, so their outcomes are unknown. Check the periods' dates."
        found = Problem(persons.table.source, None, tuple(persons.rows[outside].tolist()), message)
        (site.problems if outside.mean() > 0.5 else site.notes).append(found)
    return Observation(np.where(outside, 0, end), np.where(outside, np.nan, death))
