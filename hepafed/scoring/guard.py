"""What every request to the service passes first, and every answer last."""

import logging
import traceback
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BODY = 256 * 1024
"""In bytes."""
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        # A web page can point a name of its own at this machine, and so read the answers.
        # Starlette reads a host up to its first colon, also that within an IPv6 address's brackets.
        names = [f"[{host}" if host.count(":") > 1 else host for host in (*hosts, *LOOPBACK)]
        self.app = TrustedHostMiddleware(app, [name.lower().split(":")[0] for name in names])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def refuse(status: int, reason: str) -> None:
            answer = JSONResponse({"error": reason}, status, {"Connection": "close"})
            await answer(scope, receive, stamped)

        if (body := await _body(scope, receive)) is None:
            return await refuse(413, f"A request holds one patient, in up to {MOST_BODY} bytes.")
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self.app(scope, replayed, stamped)
        except Exception as error:  # Answered with a 500 already. Its text may quote a value.
            lines = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s at:\n%s", type(error).__name__, lines)


async def _body(scope: Scope, receive: Receive) -> bytes | None:
    """None as soon as it is known to be too long."""
    if int(Headers(scope=scope).get("content-length", 0)) > MOST_BODY:
        return None
    body = bytearray()
    while len(body) <= MOST_BODY:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MOST_BODY:
            return bytes(body)
    return None
