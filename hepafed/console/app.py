"""What both consoles are made of: pages that only read, and actions that lead back to a page.

An action is posted to its page's address and a verb. Actions run one at a time. Each ends in a
redirect, so a reload repeats nothing, and a refused one shows its page with what was typed.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from secrets import token_urlsafe
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.types import ASGIApp

from hepafed.console.access import Access
from hepafed.web.guard import Guard
from hepafed_server.report.look import templates
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.errors import FAILURES, explained
from hepafed_shared.protocol.consortium.actor import actor
from hepafed_shared.protocol.consortium.documents import printable, spaced
from hepafed_shared.study.file import MOST_BYTES

_MOST_NOTICES, _MOST_FIELDS = 50, 100_000
_COMMAND = re.compile("`([^`\n]+)`|(?<=: )(hepafed (?:site|coordinator) .*)")
Fields = ImmutableMultiDict[str, str]


@dataclass(frozen=True)
class Visit:
    path: Mapping[str, str]
    fields: Fields
    """Of the query, or of the form that was posted."""
    uploads: list[tuple[str, bytes]] = field(default_factory=list)

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def text(self, name: str) -> str:
        """A text area's, with the line ends that it had."""
        return self.fields.get(name, "").replace("\r\n", "\n")

    def number(self, name: str) -> int:
        return int(self[name]) if re.fullmatch("[0-9]{1,18}", self[name]) else 0

    @property
    def by(self) -> str:
        return actor(self["by"][:200])


@dataclass(frozen=True)
class Page:
    template: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Done:
    message: str
    page: str | None = None
    """Where to go on, if not on the action's own page."""


@dataclass(frozen=True)
class _Notice:
    message: str = ""
    failed: bool = False
    typed: Fields = field(default_factory=Fields)


Handler = Callable[[Visit], Page | Done | Response]
FolderT = TypeVar("FolderT")
Handlers = Mapping[str, Callable[[FolderT, Visit], Page | Done | Response]]
"""By address. Each takes the site's or the coordinator's folder first."""


class Console:
    def __init__(self, role: str, name: Callable[[], str], tabs: Mapping[str, str]) -> None:
        """`tabs` gives the address of each page in the menu."""
        self.root = f"/{token_urlsafe(12)}"
        self._app = Starlette(exception_handlers={HTTPException: self._not_found})
        self._access = Access(self._app, self.root)
        self._frame = {"role": role, "tabs": tabs, "root": self.root}
        self._name, self._by, self._acting = name, "", Lock()
        self._notices: dict[str, _Notice] = {}
        script = files(__package__).joinpath("templates/console.js").read_bytes()
        self.page("/console.js", lambda _: Response(script, media_type="text/javascript"))

    @property
    def entrance(self) -> str:
        """What follows the server's address in the link."""
        return f"?token={self._access.secret}"

    @property
    def app(self) -> ASGIApp:
        return Guard(self._access, (), 4 * MOST_BYTES)

    def page(self, address: str, handler: Handler) -> None:
        def show(request: Request) -> Response:
            notice = self._notices.get(request.query_params.get("notice", ""), _Notice())
            try:
                found = handler(Visit(request.path_params, request.query_params))
            except FAILURES as error:
                return self._failed(request, explained(error), 409)
            assert not isinstance(found, Done)
            return self._render(request, found, notice) if isinstance(found, Page) else found

        self._app.add_route(self.root + address, show)

    def action(self, address: str, handler: Handler) -> None:
        def act(request: Request, visit: Visit) -> Response:
            page = quote(request.scope["path"].removeprefix(self.root).rpartition("/")[0]) or "/"
            with self._acting:
                self._by = visit.fields.get("by", self._by)
                try:
                    found = handler(visit)
                except FAILURES as error:
                    return self._go(page, _Notice(explained(error), True, visit.fields))
                if isinstance(found, Done):
                    return self._go(found.page or page, _Notice(found.message))
            return self._render(request, found, _Notice()) if isinstance(found, Page) else found

        async def posted(request: Request) -> Response:
            fields, uploads = [], []
            async with request.form(max_fields=_MOST_FIELDS, max_part_size=4 * MOST_BYTES) as form:
                for name, value in form.multi_items():
                    if isinstance(value, str):
                        fields.append((name, value))
                    elif value.filename:
                        uploads.append((printable(value.filename), await value.read()))
            visit = Visit(request.path_params, Fields(fields), uploads)
            return await run_in_threadpool(act, request, visit)

        self._app.add_route(self.root + address, posted, ["POST"])

    def _go(self, page: str, notice: _Notice) -> Response:
        self._notices[key := token_urlsafe(6)] = notice
        self._notices = dict(list(self._notices.items())[-_MOST_NOTICES:])
        return RedirectResponse(f"{self.root}{page}?notice={key}", 303)

    def _render(self, request: Request, page: Page, notice: _Notice, status: int = 200) -> Response:
        try:
            name = self._name()
        except FAILURES:  # The page itself says what cannot be read.
            name = ""
        here = request.scope["path"].removeprefix(self.root)
        frame = {
            "name": name,
            "here": here,
            "notice": notice,
            "typed": notice.typed,
            "by": self._by,
        }
        template = templates(__package__).get_template(page.template)
        return HTMLResponse(template.render(self._frame | frame | dict(page.values)), status)

    def _failed(self, request: Request, message: str, status: int) -> Response:
        return self._render(request, Page("failed.html", {"message": message}), _Notice(), status)

    def _not_found(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return self._failed(request, f"{error.detail}.", error.status_code)


def download(name: str, content: Iterable[str | bytes]) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return StreamingResponse(content, headers=headers, media_type="application/octet-stream")


def _prose(text: str) -> Markup:
    """A message of the commands', with its `commands` set as code."""
    lines = (printable(line) for line in str(text).splitlines())
    return Markup(_COMMAND.sub(r"<code>\1\2</code>", str(escape("\n".join(lines)))))


templates(__package__).filters.update(
    prose=_prose,
    plain=printable,
    spaced=spaced,
    counted=counted,
    query=lambda fields: urlencode({key: value for key, value in fields.items() if value}),
)
