"""The study file's [data] section: how the sites' files are laid out."""

from typing import Literal

from pydantic import Field

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import DetectionLimits, Level, Name

Repeat = Literal["first", "last"]


class Data(Frozen):
    site_column: Name | None = None
    """Used only when one file holds several sites."""
    patient_id: Name | None = None
    missing: tuple[Level, ...] = ()
    """Marks for a missing value, besides empty cells and the usual ones."""
    time_unit: Literal["hours", "days", "weeks", "months", "years"] | None = None
    """Of follow-up times and horizons. A site that keeps another unit needs it to convert."""
    detection_limits: DetectionLimits | None = None
    """For the laboratory values that do not set their own."""
    repeats: Repeat | None = Field(None, exclude_if=lambda which: not which)
    """Which value counts, where a REDCap export has several for a patient."""
