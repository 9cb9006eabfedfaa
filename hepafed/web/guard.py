"""What every request to a service passes first, and every answer last."""

import logging
import traceback
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hepafed_shared.web import read_body, replaying

MOST_BODY = 256 * 1024
"""In bytes. It holds one patient."""
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], most: int = MOST_BODY) -> None:
        self.most = most
        # A web page can point a name of its own at this machine, and so read the answers.
        # Starlette reads a host up to its first colon, also that within an IPv6 address's brackets.
        names = [f"[{host}" if host.count(":") > 1 else host for host in (*hosts, *LOOPBACK)]
        self.app = TrustedHostMiddleware(app, [name.lower().split(":")[0] for name in names])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            if (body := await read_body(Request(scope, receive), self.most)) is None:
                reason = f"A request holds up to {self.most} bytes."
                refusal = JSONResponse({"error": reason}, 413, {"Connection": "close"})
                return await refusal(scope, receive, stamped)
            await self.app(scope, replaying(body, receive), stamped)
        except Exception as error:  # Answered with a 500 already. Its text may quote a value.
            lines = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s at:\n%s", type(error).__name__, lines)
