"""A release: one line of what a study may ask, as the steward approves it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hepafed_shared.protocol.query import Query
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.settings import FEWEST_SITES


@dataclass(frozen=True)
class Release:
    name: str
    purpose: str
    """What leaves, in plain words, for the steward and the report."""
    query: type[Query]
    groups: tuple[Sites, ...]
    """The sets of sites that it may be summed over."""
    times: int = 1
    """How many such queries one site answers."""
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Values that the query's fields must have."""
    share: float = 1.0
    """Its weight in the privacy budget, over all of its `times`. Training has 100."""
    fewest: int | None = None
    """Where set, any part of a group with this many sites may answer without the others."""
    any_part: bool = False
    """Any three sites or more of a group may be asked, for folds that follow from the data."""
    pooled: bool = False
    """Under differential privacy, pooled releases have one budget between them, and each query
    says which share of it it spends. So what a small cohort cannot use is not lost."""
    skippable: bool = False
    """A private fit stays sound if one such sum is lost with a site, and is pure noise."""
    sampling_rate: float = 1.0
    local_steps: int = 1
    """Above 1, the query noises each step itself, and each step is charged."""

    def allows(self, sites: Sites) -> bool:
        if sites in self.groups:
            return True
        fewest = FEWEST_SITES if self.any_part else self.fewest
        return (
            fewest is not None
            and len(sites) >= fewest
            and sites == tuple(sorted(set(sites)))
            and any(set(sites) <= set(group) for group in self.groups)
        )

    def reaches(self, site: str) -> bool:
        return any(site in group for group in self.groups)
