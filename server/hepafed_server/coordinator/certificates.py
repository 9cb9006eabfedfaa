"""The coordinator's TLS certificate: from an authority of its own, or from its institution."""

import ssl
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from secrets import token_hex

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.address import Address
from hepafed_shared.protocol.consortium.documents import Invitation

AUTHORITY_LIFE, SERVER_LIFE = timedelta(days=3650), timedelta(days=365)
RENEW_WITHIN = timedelta(days=30)
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Issued:
    """The PEM files of a certificate that an institution had issued."""

    certificate: Path
    key: Path
    authority: Path | None


def new_authority() -> bytes:
    """A certificate followed by its key, as every bundle here is."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"hepafed consortium {token_hex(4)}")
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    draft = (
        _draft(name, name, key, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return _bundle(draft.sign(key, hashes.SHA256()), key)


def issue(authority: bytes, address: Address) -> bytes:
    signer = serialization.load_pem_private_key(authority, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    host = x509.IPAddress(address.ip) if address.ip else x509.DNSName(address.host)
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    draft = (
        _draft(_name("hepafed coordinator"), certificate_of(authority).subject, key, SERVER_LIFE)
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(signed_by, critical=False)
    )
    return _bundle(draft.sign(signer, hashes.SHA256()), key)


def certificate_of(bundle: bytes) -> x509.Certificate:
    return x509.load_pem_x509_certificates(bundle)[0]


def public_part(given: Path | bytes) -> str:
    """The certificates alone, whatever else the file holds."""
    try:
        chain = x509.load_pem_x509_certificates(
            given.read_bytes() if isinstance(given, Path) else given
        )
    except ValueError:
        raise HepafedError(f"{given!s} holds no certificate in PEM format.") from None
    return "".join(certificate.public_bytes(_PEM).decode() for certificate in chain)


def adopt(issued: Issued, invitation: Invitation) -> bytes:
    """The institution's files as a bundle, if a site with this invitation would accept it."""
    try:
        key = serialization.load_pem_private_key(issued.key.read_bytes(), None)
    except (ValueError, TypeError):
        raise HepafedError(
            f"{issued.key} is not a private key in PEM format without a passphrase."
        ) from None
    bundle = public_part(issued.certificate).encode() + _key_text(key)
    if certificate_of(bundle).public_key() != key.public_key():
        raise HepafedError(f"{issued.key} is not the key of {issued.certificate}.")
    try:
        _shake_hands(bundle, invitation)
    except ssl.SSLError as error:
        raise HepafedError(
            f"Sites would refuse {issued.certificate} at {invitation.address}: "
            f"{getattr(error, 'verify_message', error)}. It must be current, name that host, and "
            "be followed by its chain. Pass --authority where the issuer is not a public one."
        ) from None
    return bundle


def server_context(bundle: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(bundle)
    return context


def _shake_hands(bundle: bytes, invitation: Invitation) -> None:
    inward, outward = ssl.MemoryBIO(), ssl.MemoryBIO()
    with tempfile.NamedTemporaryFile() as file:  # Of mode 0600. OpenSSL reads keys only by name.
        file.write(bundle)
        file.flush()
        server = server_context(Path(file.name)).wrap_bio(inward, outward, server_side=True)
    host = Address.parse(invitation.address).host
    site = invitation.trust().wrap_bio(outward, inward, server_hostname=host)
    for end in (site, server) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    return x509.CertificateBuilder(
        issuer, subject, public, x509.random_serial_number(), now - timedelta(days=1), now + life
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _bundle(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> bytes:
    return certificate.public_bytes(_PEM) + _key_text(key)


def _key_text(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
