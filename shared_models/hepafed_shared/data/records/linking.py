"""Which patient each record belongs to."""

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import Problem, quoted
from hepafed_shared.data.readers.source import Among, Filter
from hepafed_shared.data.records.names import CodedTable
from hepafed_shared.data.records.vocabulary import concept_ids

_SURE_TO_HAVE_RECORDS = 50


def of_cohort(column: str, ids: pd.Index) -> Filter:
    return [[Among(column, ids.tolist())]]


def records_table(
    site: Site, names: tuple[str, ...], expected: list[str], ids: pd.Index, where: Filter
) -> Reader | None:
    """For more than a few patients, an empty table is a failed export, not a healthy cohort."""
    reader = site.table(*names, expected=expected, where=where)
    if reader is not None and not len(reader) and len(ids) >= _SURE_TO_HAVE_RECORDS:
        message = "the table has no rows. If the site keeps none, remove it and write "
        message += f'absent = ["{names[0]}"] at the top of {site.mapping_name}.'
        site.problems.append(Problem(reader.table.source, None, (), message))
    return reader


def owners(reader: Reader, column: str, ids: pd.Index, *, expected: bool = True) -> Ints:
    """Each row's position in `ids`, or -1: a hospital's tables may cover more than the cohort.

    An id that is only spelt differently is a problem, since its records would be lost. So is a
    table that matches no one, where a match is `expected`.
    """
    written = reader.ids(column)
    rows, distinct = pd.factorize(written)
    first = np.flatnonzero(~ids.duplicated())  # A repeated id is reported with its own table.
    found = np.append(first, -1)[ids[first].get_indexer(distinct)]
    strangers = np.flatnonzero((found < 0) & (distinct != ""))
    if len(strangers):
        near = strangers[_loosely(distinct[strangers]).isin(_loosely(ids))]
        message = "the patients' table spells this id differently. Export both as text."
        reader.report(column, np.isin(rows, near), f"{quoted(list(distinct[near[:4]]))}: {message}")
        if expected and len(ids) and not len(near) and (found < 0).all():
            examples = f"{quoted(list(distinct[:4]))} here, {quoted(list(ids[:4]))} there"
            reader.report(column, None, f"no id is in the patients' table: {examples}.")
    return np.asarray(found[rows])


def require_mostly(reader: Reader, table: CodedTable, owners: Ints) -> None:
    """A record without a code or a name is skipped, but not most of a table's."""
    if reader.has(table.code):
        filled = (reader.texts(table.code).codes >= 0) | (concept_ids(reader, table.concept) > 0)
        empty = (owners >= 0) & ~filled
        if 2 * empty.sum() > (owners >= 0).sum():
            reader.report(table.code, empty, "most of the rows are empty here.")


def _loosely(ids: pd.Index) -> pd.Index:
    plain = ids.astype(str).str.casefold().str.replace(r"[.,]0+$|[\s,']", "", regex=True)
    return plain.str.lstrip("0")
