"""The public files that the lead and the stewards send each other. None holds a secret."""

import hashlib
import json
import ssl
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import AfterValidator, Field, field_validator

from hepafed_shared import files
from hepafed_shared.arrays import Frozen
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.address import AddressText
from hepafed_shared.study.file import MOST_BYTES, validated
from hepafed_shared.study.proposal import Member, Proposal, require_protocol


def printable(text: str) -> str:
    """Another party's text, with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def spaced(fingerprint: str) -> str:
    """In groups, to be read aloud."""
    return " ".join(textwrap.wrap(fingerprint, 8))


def _plain(name: str) -> str:
    if not name.isprintable() or name != name.strip():
        raise ValueError("a site's name has no control characters, and no space at either end")
    return name


SiteName = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_plain)]


class _Document(Frozen):
    format: Literal[1] = 1

    @property
    def fingerprint(self) -> str:
        return spaced(hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:32])

    @classmethod
    def read(cls, path: Path) -> Self:
        return validated(cls, _read(path, cls.__name__.lower()), str(path))

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        return validated(cls, _parse(content, source, cls.__name__.lower()), source)

    def text(self) -> str:
        return _text(type(self).__name__.lower(), self.model_dump(mode="json"))

    def write(self, path: Path) -> None:
        files.write(path, self.text(), files.PUBLIC)


class Invitation(_Document):
    """Where the coordinator is, and how a site knows that it is the coordinator."""

    address: AddressText
    authority: str | None
    """The only certificates that a site trusts, in PEM. Without any, it trusts its system's."""

    @field_validator("authority")
    @classmethod
    def _is_a_certificate(cls, authority: str | None) -> str | None:
        if authority is not None:
            try:
                x509.load_pem_x509_certificates(authority.encode("ascii"))
            except ValueError:
                raise ValueError("this is not a certificate in PEM format") from None
        return authority

    def trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.authority)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # It need not be a root.
        return context


class Identity(_Document):
    """A site's name and public keys."""

    name: SiteName
    node_key: str
    """What Flower authenticates its node by: ECDSA P-384, in OpenSSH format."""
    mask_key: str = Field(pattern="^[0-9a-f]{64}$")
    min_cell: int = Field(1, ge=1)
    never_left_out: bool = Field(False, exclude_if=lambda forbidden: not forbidden)

    @field_validator("node_key")
    @classmethod
    def _is_a_node_key(cls, text: str) -> str:
        if not text.startswith("ecdsa-sha2-nistp384 "):
            raise ValueError("this is not an ECDSA P-384 key in OpenSSH format")
        return node_key_text(serialization.load_ssh_public_key(text.encode()))

    @property
    def member(self) -> Member:
        return Member(**self.model_dump(include=set(Member.model_fields)))

    @property
    def node_key_pem(self) -> bytes:
        """As a SuperLink knows it."""
        return serialization.load_ssh_public_key(self.node_key.encode()).public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )


def node_key_text(key: ec.EllipticCurvePublicKey | serialization.SSHPublicKeyTypes) -> str:
    ssh = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_bytes(*ssh).decode()


def write_proposal(proposal: Proposal, path: Path) -> None:
    fields = {"fingerprint": proposal.fingerprint, **proposal.model_dump(mode="json")}
    files.write(path, _text("proposal", fields), files.PUBLIC)


def read_proposal(path: Path) -> Proposal:
    fields = _read(path, "proposal")
    stated = fields.pop("fingerprint", None)
    require_protocol(fields.get("protocol", 1), fields.get("version"))
    proposal = validated(Proposal, fields, str(path))
    if proposal.fingerprint != stated:
        raise HepafedError(
            f"{path} was changed after it was proposed: it no longer has its own fingerprint. "
            "A changed study or roster needs `hepafed coordinator propose` again."
        )
    return proposal


def chosen(given: str | None, titles: Mapping[str, str]) -> str:
    """The one of the fingerprints in `titles` that is meant, by its start or by its file.

    The file may be of any release. With one to choose from, nothing need be given.
    """
    start = "".join((given or "").lower().split())
    if given and Path(given).is_file():
        start = str(_read(Path(given), "proposal").get("fingerprint"))
    if len(found := [own for own in titles if own.startswith(start)]) != 1:
        listed = "".join(f"\n  {own[:8]} {printable(title)}" for own, title in titles.items())
        raise HepafedError(
            f"Name one of these by its file or the start of its fingerprint:{listed}"
            if titles
            else f"There is no proposal to choose from{f', and no file {given}' * bool(given)}."
        )
    return found[0]


def _text(kind: str, fields: dict[str, Any]) -> str:
    # In ASCII, which no mail program or editor can garble.
    return json.dumps({"hepafed": kind, **fields}, indent=2) + "\n"


def _read(path: Path, kind: str) -> dict[str, Any]:
    with path.open("rb") as file:
        return _parse(file.read(MOST_BYTES), path, kind)


def _parse(content: bytes, path: Path | str, kind: str) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise HepafedError(f"{path} is not a hepafed {kind}, or is damaged: {error}") from None
    found = fields.pop("hepafed", None) if isinstance(fields, dict) else None
    if found != kind:
        what = f"a hepafed {found}, and not" if isinstance(found, str) else "not"
        raise HepafedError(printable(f"{path} is {what} the {kind} that is needed here."))
    if fields.get("format") != 1:
        raise HepafedError(f"{path} was written by another version of hepafed.")
    return dict(fields)
