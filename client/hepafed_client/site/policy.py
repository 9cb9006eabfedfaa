"""What a site demands of every study, whatever the study asks for."""

from pydantic import Field

from hepafed_shared.arrays import Frozen
from hepafed_shared.privacy import masks
from hepafed_shared.study.proposal import Member
from hepafed_shared.study.schema import Study


class Policy(Frozen):
    lifetime_epsilon: float | None = Field(None, gt=0)
    """The most that all of the site's studies may spend together. It requires privacy."""
    lifetime_delta: float = Field(1e-5, ge=1e-9, le=1e-2)
    require_dp: bool = False
    require_per_site_noise: bool = False
    min_colluders: int = Field(0, ge=0)
    """Masks and shared noise must hold against this many sites on the coordinator's side."""
    min_cell: int = Field(1, ge=1)
    never_left_out: bool = False
    """Without differential privacy, no sum may go on without this site."""

    def objection(self, study: Study, member: Member) -> str | None:
        if not study.private and (
            self.require_dp or self.require_per_site_noise or self.lifetime_epsilon
        ):
            return "this site requires differential privacy, and the study sets no privacy.epsilon"
        if self.require_per_site_noise and study.privacy.noise != "per-site":
            return 'this site requires privacy.noise = "per-site"'
        own_noise = study.private and study.privacy.noise == "per-site"
        withstood = max(study.privacy.colluders, 0 if study.private else masks.COLLUDERS)
        if withstood < self.min_colluders and not own_noise:
            return f"this site requires privacy.colluders of at least {self.min_colluders}"
        if study.privacy.min_cell < self.min_cell:
            return f"this site requires privacy.min_cell of at least {self.min_cell}"
        if self.never_left_out and not study.private:
            if study.training.min_sites:
                return "this site requires that no round goes on without it, by training.min_sites"
            if not member.never_left_out:
                return "this site requires never_left_out on the roster; send the lead its identity"
        return None
