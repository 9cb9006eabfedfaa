"""The proposal: a study and its roster, which every site approves under one fingerprint."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distributions, version
from typing import Literal, Self

from pydantic import Field

from hepafed_shared.arrays import Frozen
from hepafed_shared.errors import HepafedError
from hepafed_shared.study import extensions
from hepafed_shared.study.columns import Name, token
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES, MOST_SITES, MOST_SITES_LEFT_OUT, Validation

VERSION = version("hepafed")
PROTOCOL = 2
"""Releases with the same protocol can share a run. Raise it with any change to a study's keys, a
plan, a query, an answer's arithmetic or a message."""
PRIVATE_SAMPLING_RATE = 0.2
"""Under differential privacy the rate cannot follow from a patient count, so it is fixed."""

SIMULATION = "simulation"
"""The run of every simulated study. Its sites' secrets follow from the study's seed."""

Sites = tuple[str, ...]


class Member(Frozen):
    name: Name
    mask_key: str = Field(pattern="^[0-9a-f]{64}$")
    """The site's public X25519 key."""
    min_cell: int = Field(1, ge=1)
    never_left_out: bool = Field(False, exclude_if=lambda forbidden: not forbidden)
    """Without differential privacy, the other sites refuse to go on without this one."""


@dataclass(frozen=True)
class Roles:
    """Which sites train and which only validate. Every tuple is sorted."""

    training: Sites
    held_out: Sites
    folds: tuple[Sites, ...] = ()
    """The training sites that each fold of the cross-validation leaves out. Where each site is
    its own fold, those that prove too small are pooled once the study has begun."""
    empty: int = 0
    """How many of the training sites are known to have no patient to train on."""

    @property
    def everyone(self) -> Sites:
        return tuple(sorted(self.training + self.held_out))

    @property
    def training_sets(self) -> tuple[Sites, ...]:
        """The sets of sites that a model is fitted on: all training sites, then each fold's."""
        rests = (tuple(site for site in self.training if site not in fold) for fold in self.folds)
        return (self.training, *rests)

    def without(self, lost: Collection[str]) -> "Roles":
        def rest(sites: Sites) -> Sites:
            return tuple(site for site in sites if site not in lost)

        folds = tuple(filter(None, map(rest, self.folds)))
        return Roles(rest(self.training), rest(self.held_out), folds)

    @classmethod
    def assign(cls, study: Study, names: Sequence[str]) -> Self:
        if len(names) > MOST_SITES:
            raise HepafedError(f"A study can have {MOST_SITES} sites; this one has {len(names)}.")
        by_token = {token(name): name for name in names}
        if len(by_token) < len(names):
            twice = next(name for name in names if by_token.pop(token(name), None) is None)
            raise HepafedError(f"Two sites are named {twice!r}.")
        formerly = set(map(token, study.given.held_out if study.given else ()))
        for name in study.validation.held_out:
            if token(name) not in by_token.keys() | formerly:
                hint = suggestion(name, names)
                raise HepafedError(f"validation.held_out: there is no site {name!r}. {hint}")
        named = by_token.keys() & map(token, study.validation.held_out)
        held_out = {by_token[own] for own in named}
        if study.finished and names:
            return cls((), tuple(sorted(held_out or names)))
        training = tuple(sorted(set(names) - held_out))
        asked = 0 if study.private else study.validation.folds
        folds = len(training) if asked == "sites" else asked
        for_folds = (
            FEWEST_SITES * folds,
            f'for {folds} folds of {FEWEST_SITES} (or set folds = "sites")',
        )
        if asked == "sites":
            for_folds = FEWEST_SITES + 1, "to leave one out at a time"
        for needed, by in (
            (FEWEST_SITES, "so that the sum hides each site's answer"),
            (study.training.min_sites or 0, "as training.min_sites says"),
            for_folds,
        ):
            if len(training) < needed:
                raise HepafedError(
                    f"{'Training' if study.modelled else 'A study'} needs at least {needed} sites, "
                    f"{by}, and this study has "
                    f"{len(training)} that are not held out."
                )
        if folds > MOST_SITES_LEFT_OUT:
            raise HepafedError(
                f'validation.folds: "sites" takes up to {MOST_SITES_LEFT_OUT} training sites, and '
                f"this study has {folds}. Give a number of folds."
            )
        if folds == 1:
            raise HepafedError("validation.folds: cross-validation needs at least 2 folds.")
        return cls(
            training, tuple(sorted(held_out)), tuple(training[i::folds] for i in range(folds))
        )


class Proposal(Frozen):
    format: Literal[1]
    version: str
    protocol: int = 1
    run: str = Field(min_length=1, max_length=64)
    """A proposal is approved for one run, so running a study again takes a new proposal."""
    study: Study
    roster: tuple[Member, ...]
    packages: dict[str, str] = Field({}, exclude_if=lambda packages: not packages)
    """The version of each package, besides hepafed, whose code the study runs at a site."""

    @classmethod
    def of(cls, study: Study, roster: Sequence[Member], run: str) -> Self:
        """A validation that names its held-out sites leaves the others off the roster."""
        if study.finished:
            sites = Roles.assign(study, [member.name for member in roster]).held_out
            study, roster = _validated_at(study, sites), [m for m in roster if m.name in sites]
        fixed = resolved(study, max((member.min_cell for member in roster), default=1))
        Roles.assign(fixed, [member.name for member in roster])
        if len({member.mask_key for member in roster}) < len(roster):
            raise HepafedError("Two sites of the roster have the same key.")
        return cls(
            format=1,
            version=VERSION,
            protocol=PROTOCOL,
            run=run,
            study=fixed,
            roster=tuple(Member(**dict(own)) for own in sorted(roster, key=lambda own: own.name)),
            packages=extensions.packages_of(study),
        )

    def check(self) -> None:
        """Raises HepafedError for a proposal that `of` would not have made here."""
        require_protocol(self.protocol, self.version)
        for package, needed in self.packages.items():
            found = next((own.version for own in distributions(name=package)), None)
            if found != needed:
                raise HepafedError(
                    f"The study relies on version {needed!r} of the package {package!r}, and "
                    f"{f'{found} is' if found else 'it is not'} installed here. Install that one."
                )
        if not self._unedited:
            raise HepafedError("The proposal has been edited by hand. Ask the lead for a new one.")

    @cached_property
    def _unedited(self) -> bool:
        try:
            again = self.of(self.study, self.roster, self.run)
        except ValueError:
            return False
        return again.model_copy(update={"version": self.version}).fingerprint == self.fingerprint

    def require_dispensable(self, lost: Collection[str]) -> None:
        """Raises HepafedError unless the study may be finished without these sites."""
        members = {member.name: member for member in self.roster}
        for name in lost:
            if name not in members:
                raise HepafedError(f"The roster has no site {name!r}. {suggestion(name, members)}")
            if members[name].never_left_out and not self.study.private:
                raise HepafedError(f"The policy of {name} forbids going on without it.")
        if self.study.finished:
            fewest = FEWEST_SITES if self.study.comparison or self.study.regressions else 1
            if len(self.roles.without(lost).everyone) < fewest:
                raise HepafedError(
                    f"Without {', '.join(sorted(lost))}, the study would have too few sites, as "
                    f"it needs {fewest}. It cannot be finished."
                )
            return
        needed = self.study.training.min_sites or 0
        left, *folds = map(len, self.roles.without(lost).training_sets)
        if left < needed or min([left, *folds]) < FEWEST_SITES:
            raise HepafedError(
                f"Without {', '.join(sorted(lost))}, a model would rest on {min([left, *folds])} "
                f"sites, and it needs {max(needed, FEWEST_SITES)}. The study cannot be finished."
            )

    @property
    def simulated(self) -> bool:
        return self.run == SIMULATION

    @cached_property
    def fingerprint(self) -> str:
        """Of the keys that it was made with, so a key added by a later release changes nothing."""
        return hashlib.sha256(self.model_dump_json(exclude_unset=True).encode()).hexdigest()

    @cached_property
    def roles(self) -> Roles:
        return Roles.assign(self.study, [member.name for member in self.roster])


def require_protocol(protocol: object, release: object) -> None:
    if protocol != PROTOCOL:
        raise HepafedError(
            f"The proposal was made by hepafed {release!r}, of protocol {protocol!r}, and this is "
            f"{VERSION}, of protocol {PROTOCOL}. If its run has begun, nothing is lost: install "
            "that release at the coordinator and at every site, and finish it. Otherwise, revoke "
            "it and have the lead propose again. docs/upgrading.md has the steps."
        )


def _validated_at(study: Study, sites: Sites) -> Study:
    """The study with all of these sites held out. A treatment comparison and regressions need
    sums over three sites, so with fewer they are left out, and the report says so."""
    method = study.validation.recalibrate
    everyone = Validation(held_out=sites, internal_share=0.0, tuning_share=0.0, recalibrate=method)
    study = study.model_copy(update={"validation": everyone})
    if len(sites) >= FEWEST_SITES:
        return study
    return without_comparison(study).model_copy(update={"regressions": {}})


def without_comparison(study: Study) -> Study:
    """Its arms may be what lists the values that `training.include` leaves out."""
    training, include = study.training, study.training.include
    if include and study.comparison and study.comparison.treatment.column == include.column:
        arms = study.comparison.treatment
        levels = {token(own): own for own in (*arms.reference, *arms.treated, *include.others)}
        others = tuple(own for key, own in levels.items() if key not in map(token, include.values))
        training = training.model_copy(
            update={"include": include.model_copy(update={"others": others})}
        )
    return study.model_copy(update={"comparison": None, "training": training})


def resolved(study: Study, min_cell: int = 1) -> Study:
    """The study with every default written out, so that it means the same in any release."""
    if study.validation.recalibrate and not study.finished:
        raise HepafedError(
            "validation.recalibrate is for a finished model. Give its folder with --model, or "
            'write its equation under [model], with kind = "published".'
        )
    kind = extensions.load(extensions.MODELS, study.model.kind).function
    recipe = kind.recipes.get(study.training.recipe, {})
    document = study.model_dump()
    document["training"] |= recipe.get("training", {})
    if study.private or {"rounds", "start"} & study.training.model_fields_set:
        document["training"]["max_epochs"] = study.training.max_epochs
    document["training"] |= study.training.model_dump(include=study.training.model_fields_set)
    own = recipe.get("model", {}) | (study.model.model_extra or {})
    document["model"] |= kind.Settings.model_validate(own).model_dump(mode="json")
    training = document["training"]
    sampled = training["start"] == "scratch" or training["local_epochs"] or training["min_sites"]
    if study.private and sampled and training["sampling_rate"] is None:
        training["sampling_rate"] = PRIVATE_SAMPLING_RATE
    if not study.modelled:  # All eligible patients are then one cohort.
        document["validation"] = Validation(internal_share=0.0, tuning_share=0.0).model_dump()
        training |= {"include": None, "min_sites": None}
    document["privacy"]["min_cell"] = max(study.privacy.min_cell, min_cell)
    study = Study.model_validate(document)
    kind.check(study)
    return study
