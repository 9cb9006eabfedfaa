"""A simulated consortium: real sites, with scratch ledgers and secrets from the seed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from hepafed_client.site.ledger import Ledger
from hepafed_client.site.site import Site
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.privacy.keys import SiteSecret, derive
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.proposal import SIMULATION, Member, Proposal
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Consortium:
    proposal: Proposal
    patients: Mapping[str, Patients]
    secrets: Mapping[str, SiteSecret]
    device: str = "auto"
    given: Bundle | None = None
    """The finished model that the study pins."""

    @classmethod
    def of(
        cls,
        study: Study,
        patients: Mapping[str, Patients],
        device: str = "auto",
        given: Bundle | None = None,
    ) -> Self:
        seed = study.seed.to_bytes(32)
        secrets = {
            name: SiteSecret(derive(seed, "simulated site", name.encode())) for name in patients
        }
        roster = [Member(name=name, mask_key=own.public_mask_key) for name, own in secrets.items()]
        proposal = Proposal.of(study, roster, run=SIMULATION)
        taking_part = {n: own for n, own in patients.items() if n in proposal.roles.everyone}
        return cls(proposal, taking_part, secrets, device, given)

    def site(self, name: str) -> Site:
        """The site, with the proposal approved."""
        secret, patients = self.secrets[name], self.patients[name]
        ledger = Ledger(None, secret)
        site = Site(name, secret, ledger, lambda _: patients, device=self.device, simulated=True)
        site.approve(self.proposal)
        return site

    @property
    def identity(self) -> str:
        """Names the study and its data, so that a journal is resumed on nothing else."""
        data = [patients.fingerprint() for _, patients in sorted(self.patients.items())]
        return hashlib.sha256("".join([self.proposal.fingerprint, *data]).encode()).hexdigest()
