"""A site's folder: its settings, its keys, its ledger, and the coordinator that it trusts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_bytes
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hepafed_client.daemon.inbox import Inbox
from hepafed_client.daemon.settings import Settings
from hepafed_client.daemon.snapshots import Snapshots
from hepafed_client.site.ledger import Ledger
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.keys import SiteSecret, derive
from hepafed_shared.protocol.consortium.documents import Identity, Invitation, node_key_text
from hepafed_shared.protocol.consortium.fleet import Notice
from hepafed_shared.study.file import read_toml, validated

_SETTINGS, _INVITATION, _IDENTITY = "site.toml", "invitation.json", "identity.json"
_SECRET, _NODE_KEY, _SEAL, _LEDGER = "secret.key", "node.key", "seal.key", "ledger.db"


@dataclass(frozen=True)
class SiteFolder:
    path: Path

    def __post_init__(self) -> None:
        if not (self.private / _SECRET).exists():
            raise HepafedError(
                f"{self.path} is not a site's folder. `hepafed site init` makes one."
            )

    @classmethod
    def create(cls, path: Path, settings: Settings, invitation: Invitation) -> Self:
        for given in filter(None, [settings.data, settings.mapping]):
            if not given.exists():
                raise HepafedError(f"{given} does not exist.")
        private = path / "private"
        remedy = f"A site keeps one folder for good; to change it, edit {_SETTINGS}."
        files.make_private(private, [path / _SETTINGS, path / _IDENTITY], remedy)
        files.write(path / _SETTINGS, settings.text(), files.PUBLIC)
        # The audit log has a key of its own, so that it outlives a change of the others.
        seal = SiteSecret(token_bytes(32))
        files.write(private / _SEAL, seal.value)
        with closing(Ledger(private / _LEDGER, seal)) as ledger, ledger.writing():
            ledger.note_policy(settings.policy)
        _new_keys(private)
        folder = cls(path)
        folder.trust(invitation)
        folder.publish_identity()
        return folder

    @property
    def private(self) -> Path:
        return self.path / "private"

    @property
    def settings_file(self) -> Path:
        return self.path / _SETTINGS

    @property
    def identity_file(self) -> Path:
        return self.path / _IDENTITY

    @property
    def ledger_file(self) -> Path:
        return self.private / _LEDGER

    @property
    def daemon_lock(self) -> Path:
        return self.private / "daemon.lock"

    @property
    def log_file(self) -> Path:
        return self.private / "site.log"

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.private / "snapshots")

    @property
    def inbox(self) -> Inbox:
        return Inbox(self.private / "inbox")

    def copy(self) -> str:
        """Differs between copies of the folder, on one machine or on two, and says no more."""
        place = self.private.stat()
        boot = [path.read_text() for path in Path("/proc/sys/kernel/random").glob("boot_id")]
        return derive(
            self.secret().value, "copy", f"{place.st_dev} {place.st_ino} {boot}".encode()
        ).hex()

    def settings(self) -> Settings:
        found = validated(Settings, read_toml(self.settings_file), str(self.settings_file))
        paths = {"data": found.data, "mapping": found.mapping}
        return found.model_copy(
            update={key: self.path / path.expanduser() for key, path in paths.items() if path}
        )

    def invitation(self) -> Invitation:
        return Invitation.read(self.private / _INVITATION)

    def trust(self, invitation: Invitation) -> None:
        invitation.write(self.private / _INVITATION)

    def secret(self) -> SiteSecret:
        return self._secret(_SECRET)

    def node_key(self) -> ec.EllipticCurvePrivateKey:
        key = serialization.load_ssh_private_key(self._key(_NODE_KEY), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        return key

    def open_ledger(self) -> Ledger:
        path = self.ledger_file
        if not (path.exists() and path.stat().st_size):
            raise HepafedError(
                f"{path} is missing or empty. Restore it: a new one would forget what was spent."
            )
        return Ledger(path, self._secret(_SEAL))

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        with closing(self.open_ledger()) as ledger:
            yield ledger

    def publish_identity(self) -> Identity:
        """Brings identity.json up to date with the keys and the settings."""
        (identity := self.identity()).write(self.identity_file)
        return identity

    def identity(self) -> Identity:
        settings = self.settings()
        return Identity(
            name=settings.name,
            node_key=node_key_text(self.node_key().public_key()),
            mask_key=self.secret().public_mask_key,
            min_cell=settings.policy.min_cell,
            never_left_out=settings.policy.never_left_out,
        )

    def rekey(self, by: str = "") -> Identity:
        """New keys. Every approval ends, since its roster lists the old ones."""
        self.settings()
        with files.locked(self.daemon_lock, "Stop the site's daemon first."), self.ledger() as book:
            with book.writing():
                for fingerprint in book.standing():
                    book.end(fingerprint, "revoked", by)
                self.snapshots.sweep(())
            _new_keys(self.private)
            self.inbox.receive(Notice())
            return self.publish_identity()

    def _secret(self, name: str) -> SiteSecret:
        if len(value := self._key(name)) != 32:
            raise HepafedError(f"{self.private / name} is damaged. Restore it from a backup.")
        return SiteSecret(value)

    def _key(self, name: str) -> bytes:
        path = self.private / name
        if path.stat().st_mode & self.private.stat().st_mode & 0o044:
            raise HepafedError(f"Other users can read {path}. Run: chmod -R go= {self.private}")
        return path.read_bytes()


def _new_keys(private: Path) -> None:
    node_key = ec.generate_private_key(ec.SECP384R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    files.write(private / _NODE_KEY, node_key)
    files.write(private / _SECRET, token_bytes(32))
