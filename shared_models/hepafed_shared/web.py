"""The limit on a request's body, for every service that hepafed runs."""

from starlette.requests import Request
from starlette.types import Message, Receive


async def read_body(request: Request, most: float) -> bytes | None:
    """None as soon as it is known to be over `most` bytes."""
    if int(request.headers.get("content-length", 0)) > most:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            return None
    return bytes(body)


def replaying(body: bytes, receive: Receive) -> Receive:
    """Lets the next application read a body that has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
