"""The plan: every release that a study calls for, and the noise that each one gets.

The coordinator and each site work it out for themselves from the approved proposal.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hepafed_shared.arrays import Floats, Words
from hepafed_shared.privacy.accounting import Charge
from hepafed_shared.privacy.budget import Claim, calibrate
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.fixed_point import Bits
from hepafed_shared.protocol.lanes import Lanes
from hepafed_shared.protocol.program import Ask, Program
from hepafed_shared.protocol.query import Query, Sum
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

SURE = 10
"""Deviations that a Gaussian value passes with a chance under 10⁻²²."""


@dataclass(frozen=True)
class SumEncoding:
    """How one query's answers are encoded and noised."""

    size: int
    step: float
    """Of the grid that an answer is rounded to."""
    site_noise: float
    """The standard deviation of the noise that each site adds to each value."""
    alone: bool
    """Too few sites to hide an exact answer: each obeys the cell rule, and adds a flag."""
    lanes: Lanes | None = None
    """Of the last values, where the query has `limits`."""
    stride: int = 1
    """The steps in one unit of a word."""

    @property
    def words(self) -> int:
        return self.size + self.alone - (self.lanes.size - self.lanes.words if self.lanes else 0)

    def decode(self, words: Words) -> Floats:
        if not self.lanes:
            return fixed_point.decode(words, self.step * self.stride)
        wide, narrow = np.split(words, [self.size - self.lanes.size])
        return np.concatenate([fixed_point.decode(wide, self.step), self.lanes.decode(narrow)])


class Plan:
    def __init__(self, study: Study, roles: Roles, releases: Iterable[Release]) -> None:
        self.study = study
        self.roles = roles
        self.releases: dict[str, Release] = {}
        for release in releases:
            if release.name in self.releases:
                raise ValueError(f"two releases are named {release.name!r}")
            if release.times and any(release.groups):
                self.releases[release.name] = release

    def ask(
        self, release: str, query: Query, sites: Sites | None = None, share: float = 1.0
    ) -> Program[Sum]:
        """Asks `sites`, or else the release's first group."""
        (total,) = yield [
            Ask(release, query, sites or self.releases[release].groups[0], share=share)
        ]
        return total

    @cached_property
    def multipliers(self) -> dict[str, float]:
        """Each release's noise over its sensitivity. Empty without differential privacy."""
        if (privacy := self.study.privacy).epsilon is None:
            return {}
        pool = [release for release in self.releases.values() if release.pooled]
        claims = (
            tuple(
                Claim(r.name, sum(own.share for own in pool), 1.0, 1)
                if r.pooled
                else Claim(r.name, r.share, r.sampling_rate, r.times * r.local_steps)
                for r in self._budgeted
                if any(map(r.reaches, sites))
            )
            for sites in (self.roles.training, self.roles.held_out)
        )
        found = calibrate(privacy.epsilon, privacy.delta, *claims)
        return found | {release.name: found[pool[0].name] for release in pool}

    @cached_property
    def _budgeted(self) -> list[Release]:
        """The first pooled release stands for all of them."""
        first = next((release for release in self.releases.values() if release.pooled), None)
        return [r for r in self.releases.values() if r is first or not r.pooled]

    def charge(self, name: str, shares: float = 1) -> Charge | None:
        """What queries whose `Ask.share`s add up to this cost a site. None for exact answers.

        Gaussian mechanisms' μ² add up also where each is chosen after the last one's result, as
        long as the total is fixed (Smith and Thakurta, 2022).
        """
        if not self.study.private:
            return None
        if (release := self.releases[name]).pooled:
            return Charge(self.multipliers[name] / math.sqrt(shares))
        steps = release.local_steps * round(shares)
        return Charge(self.multipliers[name], release.sampling_rate, steps)

    def charges_at(self, site: str) -> list[Charge]:
        """The most that the whole study can cost one site."""
        reaching = (release for release in self._budgeted if release.reaches(site))
        return [own for r in reaching if (own := self.charge(r.name, 1 if r.pooled else r.times))]

    def expected_noise(self, name: str) -> float:
        """The noise that a sum will carry for each unit of sensitivity, to choose bins by."""
        sites = len(self.releases[name].groups[0])
        return self._site_multiplier(name, sites) * math.sqrt(sites)

    def encoding(self, ask: Ask, bits: Bits = 64) -> SumEncoding:
        size, sensitivity = ask.query.size(self.study), ask.query.sensitivity(self.study)
        if not self.study.private:
            sites = len(ask.sites)
            limits = ask.query.limits(self.study) if self.blurs(sites) else None
            lanes = None if limits is None else Lanes(limits, sites, self.part_of_noise(sites))
            step = fixed_point.exact_step(sensitivity)
            return SumEncoding(size, step, 0.0, sites < FEWEST_SITES, lanes)
        if not 0 < sensitivity < math.inf:
            raise ValueError("a query without a bound cannot be made private")
        step = fixed_point.private_step(sensitivity)
        # Rounding moves each value of two neighbouring answers apart by at most one step.
        sensitivity += step * math.sqrt(size)
        multiplier = self._site_multiplier(ask.release, len(ask.sites))
        noise = sensitivity * multiplier / math.sqrt(ask.share)
        return SumEncoding(size, step, noise, False, stride=fixed_point.stride(noise / step, bits))

    def bits(self, asks: Collection[Ask]) -> Bits:
        """The narrowest word that is sure to hold each sum."""
        for bits in (16, 32):
            if all(self._most_units(ask, bits) < 2 ** (bits - 1) for ask in asks):
                return bits
        return 64

    def _most_units(self, ask: Ask, bits: Bits) -> float:
        if math.isinf(ask.most_patients) or self.releases[ask.release].local_steps > 1:
            return math.inf  # With local steps the sensitivity bounds each, and not the answer.
        encoding, sites = self.encoding(ask, bits), len(ask.sites)
        answers = ask.most_patients * ask.query.sensitivity(self.study)
        noise = SURE * encoding.site_noise * math.sqrt(sites)
        return (answers + noise) / (encoding.step * encoding.stride) + 2 * sites

    def blurs(self, sites: int) -> bool:
        """Whether a sum over so many sites gets the noise that its query's `blur` asks for."""
        return not self.study.private and sites >= FEWEST_SITES and self.study.privacy.min_cell > 1

    def part_of_noise(self, sites: int) -> float:
        """What each site adds of a deviation, so that the honest sites add all of it."""
        privacy = self.study.privacy
        return max(1, sites - privacy.colluders) ** -0.5 if privacy.noise == "shared" else 1

    def _site_multiplier(self, name: str, sites: int) -> float:
        return self.multipliers.get(name, 0.0) * self.part_of_noise(sites)
