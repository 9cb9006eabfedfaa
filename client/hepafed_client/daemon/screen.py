"""What a proposal would have leave this site, in plain words for its steward."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from hepafed_client.daemon.budget import cost_of
from hepafed_client.daemon.roster import roster_lines
from hepafed_client.daemon.selection import selection
from hepafed_client.daemon.settings import Settings
from hepafed_client.site.site import Site
from hepafed_shared.data import checking
from hepafed_shared.data.parsing.declared import expected_levels
from hepafed_shared.data.parsing.mapping import find_mapping, load_mapping
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.given import pinned_digests
from hepafed_shared.privacy import masks
from hepafed_shared.protocol.consortium.documents import Invitation, printable, spaced
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.given import checksum_of
from hepafed_shared.study.proposal import Proposal
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES


@dataclass(frozen=True)
class Section:
    """Its text comes from the coordinator in part, so nothing in it may reach a terminal raw."""

    title: str
    paragraphs: list[str]

    @classmethod
    def of(cls, title: str, paragraphs: Iterator[str]) -> "Section":
        return cls(title, [printable(paragraph) for paragraph in paragraphs])

    def blocks(self) -> Iterator[tuple[bool, list[str]]]:
        """Each run of paragraphs, or of a list's items, after whether it is a list."""
        for listed, texts in groupby(self.paragraphs, lambda text: text.startswith("- ")):
            yield listed, [text.removeprefix("- ") for text in texts]


def sections(
    site: Site,
    settings: Settings,
    invitation: Invitation,
    proposal: Proposal,
    plan: Plan,
    patients: Patients | None,
) -> list[Section]:
    """Without `patients`, those that do not rest on the data."""
    releases = [release for release in plan.releases.values() if release.reaches(site.name)]
    few = [release for release in releases if _fewest(release, site.name) < FEWEST_SITES]
    shown = [
        Section.of("The study", _study(site.name, invitation, proposal)),
        *(() if patients is None else _of_the_data(settings, plan, patients)),
        Section.of("What leaves", _leaving(site.name, releases)),
        Section.of(f"Asked of fewer than {FEWEST_SITES} sites", _few(site.name, plan, few)),
        Section.of("Protection", _protection(site, proposal, plan)),
        Section.of("The other sites", roster_lines(site.name, site.ledger, proposal)),
        Section("Fingerprint", [spaced(proposal.fingerprint)]),
    ]
    return [section for section in shown if section.paragraphs]


def _of_the_data(settings: Settings, plan: Plan, patients: Patients) -> Iterator[Section]:
    yield Section.of("What is read here", _read(settings, plan))
    yield Section.of("Whose rows count", selection(settings.name, plan, patients))


def _study(name: str, invitation: Invitation, proposal: Proposal) -> Iterator[str]:
    study, roles = proposal.study, proposal.roles
    yield f"{study.name}, for one run. {study.population or ''}"
    outcomes = ", ".join(study.label(outcome) for outcome in study.predicted)
    if study.finished:
        yield from _finished(study, outcomes)
    elif study.modelled:
        yield f"It builds a model ({study.model.kind}) of: {outcomes}."
        role = "only validates the model" if name in roles.held_out else "helps to train the model"
        yield f"This site, {name}, {role}."
    else:
        yield "It counts and describes patients, and builds no risk model."
    if roles.training:
        title = "Training sites" if study.modelled else "Sites"
        yield f"{title} ({len(roles.training)}): {', '.join(roles.training)}."
    if roles.held_out:
        yield f"Validating sites ({len(roles.held_out)}): {', '.join(roles.held_out)}."
    yield (
        f"Answers go to the coordinator at {invitation.address} (invitation "
        f"{invitation.fingerprint}), whose lead receives "
        f"{'the model and ' * study.modelled}the report."
    )


def _finished(study: Study, outcomes: str) -> Iterator[str]:
    yield f"It trains nothing. It validates a finished model ({study.model.kind}) of: {outcomes}."
    origin = f"from the study {study.given.study}" if study.given else "written in the study file"
    yield (
        f"The proposal pins that model, {origin}, and this site answers for no other. Its checksum "
        f"is {checksum_of(pinned_digests(study))}."
    )
    if method := study.validation.recalibrate:
        what = "intercept and slope are" if method == "slope" else "intercept is"
        yield f"Its {what} then refitted from the same sums, which gives the lead a new model."


def _read(settings: Settings, plan: Plan) -> Iterator[str]:
    study = plan.study
    mapping = load_mapping(find_mapping(settings.data, settings.mapping))
    tables = study.records.layout() if study.records else {}
    columns = []
    for name in [*expected_levels(study), *tables.pop("patients", ())]:
        if name == study.data.site_column and name not in study.variables:
            continue
        own = [header for header in mapping.headers(name) if header != name]
        columns.append(f"{name} (here {own[0]})" if own else name)
    yield f"From {settings.data}, these columns: {', '.join(columns)}."
    for table, layout in tables.items():
        yield f"From its {table}: {', '.join(layout)}."
    findings = checking.check(study, settings.data, mapping=settings.mapping)
    if len(findings.sites) > 1:
        raise HepafedError(
            f"{settings.data} holds the patients of {len(findings.sites)} sites. A site's export "
            "must hold its own alone."
        )
    *_, verdict = findings.lines()
    yield f"The data's check: {verdict}"
    yield from (f"- {warning}" for warning in findings.warnings)
    yield (
        "The approval holds for the data as it is now. The site keeps a private copy of these "
        "columns until the run ends or is revoked, so the export may change meanwhile."
    )


def _leaving(name: str, releases: list[Release]) -> Iterator[str]:
    yield "No row or id. Only these, masked so that the coordinator can read only their sums:"
    for release in releases:
        times = "once" if release.times == 1 else f"up to {release.times} times"
        fewest = _fewest(release, name)
        most = max(len(group) for group in release.groups if name in group)
        among = f"{fewest} to {most} sites" if fewest < most else counted(most, "site")
        yield f"- {release.purpose.rstrip('.')} ({times}, over {among})"


def _few(name: str, plan: Plan, releases: list[Release]) -> Iterator[str]:
    if releases:
        guard = (
            "They carry noise, like every answer."
            if plan.study.private
            else f"The site gives them only where no count is from 1 to "
            f"{plan.study.privacy.min_cell - 1}."
        )
        yield f"These sums are this site's own figures, or close to them. {guard}"
    for release in releases:
        few = (group for group in release.groups if name in group and len(group) < FEWEST_SITES)
        company = dict.fromkeys(
            " ".join(f"with {site}" for site in group if site != name) or "alone" for group in few
        )
        yield f"- {release.purpose.rstrip('.')} ({'; '.join(company)})"


def _protection(site: Site, proposal: Proposal, plan: Plan) -> Iterator[str]:
    study, privacy = plan.study, plan.study.privacy
    if privacy.min_cell > 1:
        yield f"No published count of patients is from 1 to {privacy.min_cell - 1}."
    else:
        yield "The study sets min_cell = 1, so a published count may be of one patient."
    if cost := cost_of(site, proposal, plan):
        holds = (
            f"the coordinator, with up to {privacy.colluders} of the other sites on its side"
            if privacy.noise == "shared"
            else "everyone outside this site"
        )
        yield (
            f"Differential privacy: this run costs a patient here at most "
            f"ε = {cost.run:.2f} at δ = {privacy.delta:g}. With "
            f"{privacy.noise} noise, that holds against {holds}."
        )
        limit = f", of {cost.limit:g} allowed" if cost.limit else ""
        yield f"With the site's other private studies, ε comes to {cost.total:.2f}{limit}."
    else:
        others = len(masks.peers(site.name, plan.roles.everyone, privacy.colluders))
        allies = "all other sites" if others == len(proposal.roster) - 1 else f"{others} sites"
        yield (
            "Differential privacy is OFF. The sums are exact, and no ε bounds what they or the "
            "model reveal. The masks hold against a coordinator that follows the study, and not "
            f"against one that crafts its queries or has {allies} on its side."
        )
    if study.private:
        yield "If a site is lost, the lead may finish without it. That costs no site more."
    elif site.policy.never_left_out:
        yield "The other sites will not go on without this one. They may go on without another."
    else:
        yield (
            "If a site is lost, the lead may finish without it, and the others then answer again. "
            "By comparing sums with and without this site, the coordinator could work out this "
            "site's own totals. policy.never_left_out forbids that."
        )
    if study.training.min_sites and site.name in plan.roles.training:
        yield f"A training round may go on with as few as {study.training.min_sites} sites. " + (
            "It is then asked again with new noise, which the ε above covers."
            if study.private
            else "By comparing its sums with and without this site, the coordinator could then "
            "approximate this site's own update."
        )


def _fewest(release: Release, name: str) -> int:
    smallest = min(len(group) for group in release.groups if name in group)
    return min(smallest, release.fewest or smallest)
