"""Who may use a console: whoever has the link that its command printed.

The link's secret becomes a cookie. A browser sends a host's cookies to all of its ports, where
another user could be listening, so the cookie holds only under a random path. No other page knows
that path either, and so none can forge a request.
"""

from hmac import compare_digest
from secrets import token_urlsafe

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

_COOKIE = "hepafed"


class Access:
    def __init__(self, app: ASGIApp, root: str) -> None:
        """All of the app's pages are under `root`, a random path."""
        self.app, self.root, self.secret = app, root, token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._in_place_of_the_app(Request(scope)) or self.app
        await answer(scope, receive, send)

    def _in_place_of_the_app(self, request: Request) -> Response | None:
        if request.method == "GET" and self._is_secret(request.query_params.get("token", "")):
            entered = RedirectResponse(f"{self.root}/", 303)
            entered.set_cookie(_COOKIE, self.secret, path=self.root, httponly=True, samesite="lax")
            return entered
        if not self._is_secret(request.cookies.get(_COOKIE, "")):
            advice = (
                "Open the link that the console printed. Each time it starts, it has a new one."
            )
            return PlainTextResponse(advice, 403)
        own, headers = f"http://{request.headers['host']}", request.headers
        foreign = headers.get("sec-fetch-site", "same-origin") != "same-origin"
        if request.method != "GET" and (foreign or headers.get("origin", own) != own):
            return PlainTextResponse("Another page sent this request, so it was refused.", 403)
        return None

    def _is_secret(self, given: str) -> bool:
        return compare_digest(given.encode(), self.secret.encode())
