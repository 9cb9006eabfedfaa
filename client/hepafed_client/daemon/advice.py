"""What a failure to connect means, and what the steward can do about it."""

import socket
import ssl
import time
from collections.abc import Iterator

import httpx

from hepafed_shared.protocol.consortium.documents import printable
from hepafed_shared.protocol.consortium.fleet import Rejection, Trouble, proxy_limit
from hepafed_shared.study.proposal import VERSION

_NEW_INVITATION = "ask the lead for the current invitation, and load it with `hepafed site trust`"
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's codes.


def unreachable(address: str, error: httpx.HTTPError) -> str:
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            if cause.verify_code in (_NOT_YET_VALID, _EXPIRED):
                return (
                    f"The certificate of {address} was refused: {cause.verify_message}. Check this "
                    "machine's clock. If that is right, the lead must renew the certificate."
                )
            return (
                f"The server at {address} has another certificate than the invitation names "
                f"({cause.verify_message}), so nothing was sent. If the lead has replaced it, "
                f"{_NEW_INVITATION}. If a proxy here inspects TLS, have this address exempted."
            )
        if isinstance(cause, socket.gaierror):
            return (
                f"The name in {address}, or that of the proxy, does not resolve. Set HTTPS_PROXY "
                f"if this network needs a proxy. If the address is wrong, {_NEW_INVITATION}."
            )
        if isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
            return not_a_coordinator(address)
    detail = printable(str(error) or type(error).__name__)
    if isinstance(error, httpx.ProxyError):
        return f"The proxy would not connect to {address} ({detail}). Have it allow that address."
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return (
            f"Nothing answers at {address} ({detail}). Check that the coordinator is running, that "
            "the firewall lets this machine out to that port, and HTTPS_PROXY if it needs a proxy. "
            f"If the address is wrong, {_NEW_INVITATION}."
        )
    return f"The connection to {address} broke ({detail})."


def rejected(address: str, status: int, body: bytes, sent: int) -> str:
    try:
        rejection = Rejection.model_validate_json(body)
    except ValueError:
        if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            return f"Tell the lead that {proxy_limit(sent)}."
        if status == httpx.codes.NOT_FOUND or httpx.codes.is_redirect(status):
            return not_a_coordinator(address)
        return f"{address} answered with HTTP {status}. The lead will find the cause in its log."
    ahead = time.time() - rejection.time
    return {
        Trouble.NOT_ENROLLED: "This site is not enrolled. Send identity.json to the study's lead.",
        Trouble.CLOCK: (
            f"This machine's clock is {abs(ahead) / 60:.0f} minutes "
            f"{'ahead of' if ahead > 0 else 'behind'} the coordinator's. Set both by NTP."
        ),
        Trouble.VERSION: (
            f"The coordinator runs hepafed {printable(rejection.version[:40])}, and this site "
            f"{VERSION}, and their protocols differ. Install the same version on both."
        ),
        Trouble.TOO_LARGE: "An answer was over the coordinator's limit, which the lead can raise.",
        Trouble.COPY: (
            "Another copy of this site's folder is connected, so this one is refused. Keep only "
            "the copy with the newest ledger. After a move or a reboot, this passes in a minute."
        ),
        Trouble.NOT_ALLOWED: "The coordinator no longer knows this site's node.",
    }[rejection.trouble]


def not_a_coordinator(address: str) -> str:
    return f"What answers at {address} is not a hepafed coordinator: {_NEW_INVITATION}."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
