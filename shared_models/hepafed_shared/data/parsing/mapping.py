"""A site's mapping file: how its own export spells what the study asks for."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictFloat, model_validator

from hepafed_shared.arrays import Frozen
from hepafed_shared.data.readers.entries import Entry, inside, parent, readable, stem, visible
from hepafed_shared.data.readers.files import table_files
from hepafed_shared.data.readers.problems import table_error
from hepafed_shared.study.columns import DetectionLimits, Level, Name, require_distinct
from hepafed_shared.study.data import Repeat
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.file import read_toml, validated
from hepafed_shared.study.units import ANALYTES, find_analyte

DateOrder = Literal["day-first", "month-first", "year-first", "serial"]
DecimalMark = Literal[".", ","]
LastLetter = Literal["certainty", "code"]


def _known_analyte(name: str) -> str:
    if find_analyte([name]) is None:
        raise ValueError(f"{name!r} is not known. {suggestion(name, ANALYTES)}")
    return name


class ColumnMapping(Frozen):
    """Where one of the study's columns is, and how its values are written."""

    column: Name | None = None
    between: tuple[Name, Name] | None = None
    """Two columns of dates. The value is the time from the first to the second."""
    constant: Level | None = None
    """The value of every patient, for a column that the export leaves out."""
    levels: dict[str, Level] | None = None
    """The site's spelling to the study's. No other spelling is then accepted."""
    missing: tuple[Level, ...] = ()
    unit: Name | None = None
    analyte: Annotated[str, AfterValidator(_known_analyte)] | None = None
    """The substance, where a conversion needs it and the variable's name does not tell."""
    factor: StrictFloat | None = Field(None, gt=0)
    """Multiplies the site's values, for a conversion that is not built in."""
    detection_limits: DetectionLimits | None = None
    event: Name | None = None
    """The REDCap event whose value counts."""
    repeats: Repeat | None = None
    last_letter: LastLetter | None = None
    """What the A is in the diagnosis "I21.9A"."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for keys in (("column", "between", "constant"), ("unit", "factor", "between", "levels")):
            given = [key for key in keys if getattr(self, key) is not None]
            if len(given) > 1:
                raise ValueError(f"give {given[0]} or {given[1]}, not both")
        require_distinct(tuple(self.levels or ()), self.missing)
        return self


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'{name!r} is not an encoding. Try "utf-8" or "gb18030".') from None
    return codecs.lookup(name).name.removesuffix("-sig")


_Column = Annotated[
    ColumnMapping, BeforeValidator(lambda one: {"column": one} if isinstance(one, str) else one)
]


class TableMapping(Frozen):
    name: Name | None = None
    """The site's name for the table: a file in its folder, or a sheet of its workbook."""
    sheet: Name | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    detection_limits: DetectionLimits | None = None
    missing: tuple[Level, ...] = ()
    other_codes: Literal["refuse", "skip"] = "refuse"
    """For diagnoses with no ICD code, where one of the study's lists has nothing else."""
    absent: tuple[Name, ...] = ()
    """Columns that the site does not have. They are missing for every patient."""
    columns: dict[Name, _Column] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _absent_is_not_mapped(self) -> Self:
        if both := sorted(self.columns.keys() & self.absent):
            raise ValueError(f"{both[0]!r} is both absent and in [columns]")
        return self

    def of(self, name: str) -> ColumnMapping:
        return self.columns.get(name, _AS_IN_THE_STUDY)

    def headers(self, name: str) -> tuple[str, ...]:
        """The file's columns that the study's column is read from."""
        column = self.of(name)
        if name in self.absent or column.constant is not None:
            return ()
        return column.between or (column.column or name,)


_AS_IN_THE_STUDY = ColumnMapping()


def _without_password(url: str) -> str:
    if re.search(r"(?i)://[^/@]*:.*@|\b(password|passwd|pwd)(=|%3D)", url):
        raise ValueError(
            "take the password out, and put it in the variable that password_env names"
        )
    return url


class DatabaseMapping(Frozen):
    url: Annotated[str, AfterValidator(_without_password)]
    """SQLAlchemy's, such as postgresql://reader@host/name."""
    password_env: Name = "HEPAFED_DATABASE_PASSWORD"
    schemas: tuple[Name, ...] = ()
    """Where tables are looked for, in this order. The default is the user's own."""


class SiteMapping(TableMapping):
    """The top level describes the patients' table, and gives the other tables their defaults."""

    format: Literal[1] = 1
    database: DatabaseMapping | None = None
    cohort: int | None = None
    """The study's cohort_definition_id, where OMOP's cohort table holds several."""
    dictionary: Name | None = None
    """REDCap's data dictionary, from the export's folder, if its name does not tell."""
    tables: dict[Name, TableMapping] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _patients_are_at_the_top(self) -> Self:
        if "patients" in self.tables:
            raise ValueError("tables.patients: its keys go at the top, and under [columns]")
        return self

    def table(self, name: str) -> TableMapping:
        own = self.tables.get(name, TableMapping())
        shared = {"encoding", "decimal", "dates", "detection_limits", "missing", "other_codes"}
        return own.model_copy(
            update={key: getattr(self, key) for key in shared - own.model_fields_set}
        )


def mapping_path(data: Entry) -> Entry:
    """Where a site's mapping file belongs: beside its file, or in its folder."""
    return data / "mapping.toml" if data.is_dir() else parent(data) / f"{stem(data)}.mapping.toml"


def find_mapping(data: Entry, given: Path | None = None) -> Entry | None:
    """A misplaced one is an error: to go without it could misread the data unseen."""
    usual = mapping_path(data)
    if given or usual.exists():
        return given or usual
    for other in visible(parent(usual)):
        if other.name.lower() == usual.name.lower():
            return other
    root = inside(data)
    if root is not data:  # An archive may hold its own.
        places = map(mapping_path, [root, *table_files(root)[:1]])
        if found := next((place for place in places if place.exists()), None):
            return found
    own = rf"{re.escape(stem(data))}({re.escape(data.name.removeprefix(stem(data)))})?[-_. ]"
    beside = [
        one for one in visible(parent(data)) if re.match(rf"(?i)({own})?mapping\.toml", one.name)
    ]
    within = [one for one in visible(root) if re.search(r"mapping.*\.toml", one.name)]
    for misplaced in within + [one for one in beside if not one.name.endswith(("~", ".bak"))]:
        raise table_error(
            misplaced, f"if this is the mapping file of {data.name}, move it to {usual}."
        )
    return None


def load_mapping(path: Entry | None) -> SiteMapping:
    if path is None:
        return SiteMapping()
    with readable(path):
        return validated(SiteMapping, read_toml(path), str(path))
