"""The coordinator's folder: its settings, its certificate, and the sites that it has enrolled."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from hepafed_server.coordinator import certificates
from hepafed_server.coordinator.audit import AuditLog
from hepafed_server.coordinator.certificates import Issued
from hepafed_server.coordinator.runs import Run
from hepafed_shared import files
from hepafed_shared.arrays import Frozen
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.address import Address, AddressText
from hepafed_shared.protocol.consortium.documents import Identity, Invitation
from hepafed_shared.protocol.consortium.fleet import RunState
from hepafed_shared.study.columns import token
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.file import read_toml, toml_value, validated
from hepafed_shared.study.proposal import Proposal
from hepafed_shared.study.schema import Study

if TYPE_CHECKING:
    from hepafed_shared.models.bundle import Bundle

_SETTINGS = """\
# Read when `hepafed coordinator start` starts.
format = 1

# Where to listen, if not on the invitation's port: behind a forwarded port, say.
{listen}

# The largest answer that a site may send.
max_message_mb = {max_message_mb}
"""


class Settings(Frozen):
    format: Literal[1] = 1
    listen: AddressText | None = None
    max_message_mb: float = Field(128, gt=0, le=1000)


class _Enrolled(Frozen):
    format: Literal[1] = 1
    sites: tuple[Identity, ...] = ()


@dataclass(frozen=True)
class Coordinator:
    path: Path

    def __post_init__(self) -> None:
        if not self.enrolled_file.exists():
            raise HepafedError(
                f"{self.path} is not a coordinator's folder. `hepafed coordinator init` makes one."
            )

    @classmethod
    def create(
        cls, path: Path, address: str, listen: str | None = None, issued: Issued | None = None
    ) -> Self:
        settings = validated(Settings, {"listen": listen}, "--listen")
        credentials = _Credentials.of(address, issued)
        public = [path / "coordinator.toml", path / "invitation.json", path / "authority.crt"]
        files.make_private(path / "private", public, "Choose another folder for a new consortium.")
        line = f"listen = {toml_value(settings.listen)}" if listen else '# listen = "0.0.0.0:8443"'
        text = _SETTINGS.format(listen=line, max_message_mb=settings.max_message_mb)
        files.write(public[0], text, files.PUBLIC)
        credentials.write(path)
        files.write(path / "private" / "enrolled.json", _Enrolled().model_dump_json())
        return cls(path)

    @property
    def private(self) -> Path:
        return self.path / "private"

    @property
    def enrolled_file(self) -> Path:
        return self.private / "enrolled.json"

    @property
    def bundle(self) -> Path:
        return self.private / "server.pem"

    @property
    def service_lock(self) -> Path:
        return self.private / "service.lock"

    @property
    def run_lock(self) -> Path:
        return self.private / "run.lock"

    @property
    def audit(self) -> AuditLog:
        return AuditLog(self.private)

    def settings(self) -> Settings:
        path = self.path / "coordinator.toml"
        return validated(Settings, read_toml(path), str(path))

    def invitation(self) -> Invitation:
        return Invitation.read(self.path / "invitation.json")

    def rekey(self, address: str | None = None, issued: Issued | None = None) -> bool:
        """Replaces the certificate and its authority. Says whether the invitation changed."""
        before = self.invitation()
        _Credentials.of(address or before.address, issued).write(self.path)
        self.audit.add("rekeyed", f"invitation {self.invitation().fingerprint}")
        return self.invitation() != before

    def certificate_period(self) -> tuple[datetime, datetime]:
        certificate = certificates.certificate_of(self.bundle.read_bytes())
        return certificate.not_valid_before_utc, certificate.not_valid_after_utc

    def renew(self) -> None:
        """Issues a new certificate, if the coordinator is its own authority and one is due.

        One that was issued while the clock was ahead is due as well, since it is not yet valid.
        """
        authority, (begins, ends) = self.private / "authority.pem", self.certificate_period()
        due = not begins <= datetime.now(UTC) <= ends - certificates.RENEW_WITHIN
        if due and authority.exists():
            address = Address.parse(self.invitation().address)
            files.write(self.bundle, certificates.issue(authority.read_bytes(), address))

    def enrolled(self) -> tuple[Identity, ...]:
        return _Enrolled.model_validate_json(self.enrolled_file.read_bytes()).sites

    def enroll(self, identities: Sequence[Identity], *, replace: bool = False) -> None:
        """All or none. A site that is enrolled under these keys already may be given again."""
        with files.locked(self.private / "enrolled.lock", "Another enrolment is under way."):
            sites = {token(site.name): site for site in self.enrolled()}
            before, given = set(sites.values()), set[str]()
            for new in identities:
                name = token(new.name)
                old = sites.pop(name, new)
                if _keys(old) != _keys(new) and name in given:
                    raise HepafedError(f"Two of these identities are named {new.name!r}.")
                if _keys(old) != _keys(new) and not replace:
                    raise HepafedError(
                        f"{old.name} is enrolled with other keys. If its steward confirms the "
                        f"fingerprint {new.fingerprint}, enrol it with --replace."
                    )
                if twin := next((s for s in sites.values() if _keys(s) & _keys(new)), None):
                    raise HepafedError(f"{new.name} has a key of {twin.name}. Each needs its own.")
                sites[name] = new
                given.add(name)
            self._keep(list(sites.values()))
            changed = (site for site in sites.values() if site not in before)
            self.audit.add("enrolled", *(f"{site.name}, {site.fingerprint}" for site in changed))

    def rekeyed(self, identities: Sequence[Identity]) -> list[Identity]:
        """Those that are enrolled with other keys."""
        sites = {token(site.name): site for site in self.enrolled()}
        return [new for new in identities if _keys(sites.get(token(new.name), new)) != _keys(new)]

    def remove(self, name: str) -> Identity:
        with files.locked(self.private / "enrolled.lock", "Another enrolment is under way."):
            (gone,) = self._named([name])
            self._keep([site for site in self.enrolled() if site != gone])
            self.audit.add("removed", gone.name)
        return gone

    def propose(
        self, study: Study, names: Sequence[str] = (), model: "Bundle | None" = None
    ) -> Proposal:
        """One run of the study, among the named sites or else all that are enrolled.

        It reaches each site when that next connects. `model` is the one that the study pins. It is
        kept with the run, and reaches the sites in its queries.
        """
        from hepafed_shared.analyses.planning import plan_of  # No other method needs so much.

        sites = self._named(names) if names else self.enrolled()
        if not sites:
            raise HepafedError("No site is enrolled. `hepafed coordinator enroll` comes first.")
        proposal = Proposal.of(study, [site.member for site in sites], run=token_hex(16))
        plan_of(proposal.study, proposal.roles).multipliers  # noqa: B018 (it raises as a site would)
        run = self.run(proposal.fingerprint)
        if model:
            model.save(run.given)
        run.offer(proposal)
        run.log("proposed", f"{study.name}, with a roster of {len(sites)}")
        return proposal

    def run(self, fingerprint: str) -> Run:
        return Run(self.private / "runs" / fingerprint)

    def runs(self) -> list[tuple[Run, RunState]]:
        """The one that changed last comes last."""
        found = [
            (run, state) for run in map(Run, self.private.glob("runs/*")) if (state := run.state())
        ]
        return sorted(found, key=lambda pair: pair[0].changed())

    def run_state(self) -> RunState | None:
        """Of the run in progress, or else of the last one."""
        begun = [own for _, own in self.runs() if own.state not in ("proposed", "queued")]
        return max(reversed(begun), key=lambda own: own.state == "running", default=None)

    def _named(self, names: Sequence[str]) -> list[Identity]:
        sites = {token(site.name): site for site in self.enrolled()}
        for name in names:
            if token(name) not in sites:
                hint = suggestion(name, [site.name for site in sites.values()]) if sites else ""
                raise HepafedError(f"No site named {name!r} is enrolled. {hint}")
        return [sites[name] for name in dict.fromkeys(map(token, names))]

    def _keep(self, sites: list[Identity]) -> None:
        enrolled = _Enrolled(sites=tuple(sorted(sites, key=lambda site: site.name)))
        files.write(self.enrolled_file, enrolled.model_dump_json(indent=2))


@dataclass(frozen=True)
class _Credentials:
    invitation: Invitation
    server: bytes
    authority: bytes | None

    @classmethod
    def of(cls, address: str, issued: Issued | None) -> Self:
        own = None if issued else certificates.new_authority()
        trusted = issued.authority if issued else own
        fields = {"address": address, "authority": trusted and certificates.public_part(trusted)}
        invitation = validated(Invitation, fields, "--address")
        where = Address.parse(invitation.address)
        if where.ip and where.ip.is_unspecified:
            raise HepafedError(
                f"--address is what the sites connect to, so it cannot be {where.host}. Give this "
                "machine's public name; it then listens on every interface."
            )
        if issued:
            return cls(invitation, certificates.adopt(issued, invitation), None)
        assert own
        return cls(invitation, certificates.issue(own, where), own)

    def write(self, folder: Path) -> None:
        authority = folder / "private" / "authority.pem"
        if self.authority:
            files.write(authority, self.authority)
        else:
            authority.unlink(missing_ok=True)
        if self.invitation.authority:  # For stock SuperNodes, which cannot read an invitation.
            files.write(folder / "authority.crt", self.invitation.authority, files.PUBLIC)
        self.invitation.write(folder / "invitation.json")
        files.write(folder / "private" / "server.pem", self.server)


def _keys(site: Identity) -> set[str]:
    return {site.node_key, site.mask_key}
