"""A site's patients, parsed and checked against the study."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.util import hash_array, hash_pandas_object

from hepafed_shared.arrays import Bools, Floats, Ints, Words

MOST_PATIENTS = 2**22
"""At one site. The headroom of the fixed-point sums follows from it."""


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class Patients:
    """One row a patient, in the file's order. NaN is missing or unknown everywhere."""

    ids: pd.Index | None
    """As written in the file; None where the study has no `patient_id`."""
    values: pd.DataFrame
    """A float column for each of `Study.columns`: a number in the study's unit and within its
    range, or the position of a category's level."""
    labels: pd.DataFrame
    """A float column for each outcome: 1 for the event by its horizon, 0 for a competing event
    by then or follow-up to it, and NaN for a patient who is censored before it."""
    events: pd.DataFrame
    """A float column for each outcome: over the whole follow-up, 1 for the event, 2 for a
    competing event and 0 for neither. `outcomes.FollowUp` reads it together with `times`."""
    times: pd.DataFrame
    """A float column for each outcome: the time of either event, or the end of follow-up."""
    included: Bools
    """Whether `training.include` selects the patient."""
    treated: Floats
    """1 for the comparison's treatment and 0 for its reference."""
    notes: tuple[str, ...] = ()
    """What was read but may not be what the site meant, for its own steward."""
    unmatched: frozenset[str] = frozenset()
    """The keys of the study's lists of codes that none of the export's records is on."""

    def __len__(self) -> int:
        return len(self.values)

    def row_hashes(self) -> Words:
        """A hash of each patient's values, in single precision, so that the last digit of a
        converted unit changes nothing."""
        columns: list[ArrayLike] = [
            self.values,
            self.labels,
            self.events,
            self.times,
            self.included,
            self.treated,
        ]
        table = np.column_stack(columns).astype(np.float64)
        canonical = np.where(np.isnan(table), -np.inf, table + 0.0).astype(np.float32)
        return np.asarray(hash_pandas_object(pd.DataFrame(canonical), index=False), np.uint64)

    def id_hashes(self) -> Words | None:
        return None if self.ids is None else hash_array(self.ids.to_numpy(object))

    def fingerprint(self) -> str:
        """Of all that a study reads. Saving the file again, in any order, does not change it."""
        ids, rows = self.id_hashes(), self.row_hashes()
        hashes = rows if ids is None else hash_array(rows ^ ids)
        return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()

    def take(self, rows: Ints | Bools) -> Self:
        def rows_of(frame: pd.DataFrame) -> pd.DataFrame:
            return pd.DataFrame(frame.to_numpy()[rows], columns=frame.columns)

        return replace(
            self,
            ids=None if self.ids is None else self.ids[rows],
            values=rows_of(self.values),
            labels=rows_of(self.labels),
            events=rows_of(self.events),
            times=rows_of(self.times),
            included=self.included[rows],
            treated=self.treated[rows],
        )

    @classmethod
    def pooled(cls, sites: "list[Patients]") -> Self:
        """Several sites' patients as one table."""
        ids = [site.ids for site in sites if site.ids is not None]
        return cls(
            ids=ids[0].append(ids[1:]) if ids else None,
            values=pd.concat([site.values for site in sites], ignore_index=True),
            labels=pd.concat([site.labels for site in sites], ignore_index=True),
            events=pd.concat([site.events for site in sites], ignore_index=True),
            times=pd.concat([site.times for site in sites], ignore_index=True),
            included=np.concatenate([site.included for site in sites]),
            treated=np.concatenate([site.treated for site in sites]),
        )
