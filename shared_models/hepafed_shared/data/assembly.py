"""`Patients` from the patients' table and the dated records. Faults go to the site's problems."""

from collections.abc import Collection
from functools import reduce

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.data.parsing import declared
from hepafed_shared.data.parsing.bounds import settle
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.limits import require_at_most
from hepafed_shared.data.readers.problems import quoted, table_error
from hepafed_shared.data.records import reading as records
from hepafed_shared.protocol.outcomes import EVENT, FollowUp
from hepafed_shared.protocol.patients import MOST_PATIENTS, Patients
from hepafed_shared.study.columns import Outcome
from hepafed_shared.study.records import RecordOutcome
from hepafed_shared.study.schema import Study


def patients_table(study: Study, site: Site) -> Reader:
    expected = list(declared.expected_levels(study))
    if study.records:
        return records.patients_table(study, site, expected)
    return site.patients(expected)


def read_patients(
    study: Study, site: Site, reader: Reader, *, outcomes: bool, sites: Ints | None = None
) -> Patients:
    """`sites` numbers each row's site, where the table holds several."""
    size = len(reader)
    largest = size if sites is None else int(np.bincount(sites + 1).max(initial=0))
    require_at_most(MOST_PATIENTS, largest, "patients at one site", reader.table.source)
    if not size and not site.problems:
        raise table_error(reader.table.source, "the table has a header but no patients.")
    ids, id_column = None, study.data.patient_id
    if id_column and (outcomes or study.records):
        ids = reader.ids(id_column)
        # Sites number their own patients, but records are joined by the id alone.
        _report_repeats(reader, id_column, ids, None if study.records else sites)
    elif id_column and reader.has(id_column):
        ids = reader.ids(id_column, required=False)
    parsed = declared.read_columns(study, reader, outcomes=outcomes)
    included = declared.read_included(study, reader) if outcomes else np.ones(size, bool)
    treated = declared.read_treated(study, reader) if outcomes else np.full(size, np.nan)
    if study.records and ids is not None:
        parsed.add(records.read_records(study, site, reader, ids, outcomes=outcomes))
    values, events, times = parsed.values, parsed.events, parsed.times
    settle(study, values, parsed.bounds)
    _add_competing(study, events, times)
    labels = {name: _labels(study.outcomes[name], times[name], events[name]) for name in events}
    return Patients(
        ids=ids,
        values=_frame(study.columns, values, size),
        labels=_frame(study.outcomes, labels, size),
        events=_frame(study.outcomes, events, size),
        times=_frame(study.outcomes, times, size),
        included=included,
        treated=treated,
        notes=tuple(map(str, dict.fromkeys(site.notes))),
        unmatched=frozenset(study.code_lists().keys() - parsed.matched),
    )


def without_blanks(study: Study, patients: Patients) -> Patients:
    """A row with text only in columns that the study ignores, such as a subheading, is empty."""
    if patients.ids is not None or study.records:
        return patients
    blank = np.isnan(patients.events.to_numpy()).all(axis=1) & np.isnan(patients.treated)
    if blank.any():
        blank &= np.isnan(patients.values.to_numpy()).all(axis=1)
    return patients.take(~blank) if blank.any() and not blank.all() else patients


def _add_competing(study: Study, events: dict[str, Floats], times: dict[str, Floats]) -> None:
    """Ends an outcome's follow-up at the event of each other outcome that it names."""
    alone = {name: FollowUp.recorded(times[name], events[name]) for name in events}
    for name, follow_up in alone.items():
        outcome = study.outcomes[name]
        if isinstance(outcome, RecordOutcome) and isinstance(outcome.competing, tuple):
            others = (alone[other] for other in outcome.competing if other in alone)
            ended = reduce(FollowUp.ended_by, others, follow_up)
            times[name], events[name] = ended.time, ended.status


def _labels(outcome: Outcome, time: Floats, status: Floats) -> Floats:
    if outcome.horizon is None:
        return np.where(np.isnan(status), np.nan, status == EVENT)
    return FollowUp.recorded(time, status).labels(outcome.horizon)


def _report_repeats(reader: Reader, name: str, ids: pd.Index, sites: Ints | None) -> None:
    if not ids.is_unique:
        keys = pd.DataFrame({"id": ids, "site": 0 if sites is None else sites})
        repeated = keys.duplicated(keep=False).to_numpy() & (ids != "")
        shown = quoted(ids[repeated].unique()[:4].tolist())
        reader.report(name, repeated, f"{shown}: a repeated id. Each patient must have one row.")


def _frame(names: Collection[str], columns: dict[str, Floats], size: int) -> pd.DataFrame:
    block = np.empty((len(names), size))
    for position, name in enumerate(names):
        block[position] = columns.get(name, np.nan)
    return pd.DataFrame(block.T, columns=list(names), copy=False)
