"""Admits a signed-in person's request, renders pages in their shared frame, and carries out each form once."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode, urlsplit

from fastapi import Depends, Query, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import URL
from starlette.exceptions import HTTPException

from dreamd.api import Client
from dreamd.api.browse.changes import Prose
from dreamd.api.browse.overview import overview
from dreamd.api.browse.runs import RunReport
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.service.loop import Service
from dreamd.web.access import OWNER, Signer, client_for, is_same_secret, owner_secret
from dreamd.web.site.render import bare_page

PAGE_SIZE = 40
_MOST_KEPT, _NOTICE_SECONDS = 200, 300
_Value = TypeVar("_Value")
PageNumber = Annotated[int, Query(ge=1, le=10**9)]
Choice = Annotated[str, Query(max_length=200)]


@dataclass
class Notice:
    """Tells on the next page what a form did. The address holds only a random key, so no link can put words there."""

    heading: str = ""
    reports: list[RunReport] = field(default_factory=list)
    named: list[Prose] = field(default_factory=list)
    """These name the memories that were kept, or put back into the review."""
    notes: list[Prose] = field(default_factory=list)
    problems: list[Prose] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Undo puts these memories back into the review."""
    paused: bool | None = None
    """Undo sets the switch back from this."""
    typed: dict[str, str] = field(default_factory=dict)
    """This holds the text of a refused form, by the name of its field."""
    made_at: float = field(default_factory=time.monotonic)


@dataclass
class SiteState:
    """Holds what the pages keep between requests."""

    spent: dict[str, object] = field(default_factory=dict)
    """These are the tickets that were used and the sessions that were ended."""
    notices: dict[str, Notice] = field(default_factory=dict)
    answers: dict[bytes, asyncio.Task[Response]] = field(default_factory=dict)


def _keep(recent: dict[Any, _Value], key: object, value: _Value) -> None:
    recent[key] = value
    for old in list(recent)[:-_MOST_KEPT]:
        recent.pop(old, None)


class OnceRoute(APIRoute):
    """Gives a form that is sent again its first answer. A nonce makes each rendering of a form a new one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_once(request: Request) -> Response:
            if request.method != "POST":
                return await handle(request)
            answers: dict[bytes, asyncio.Task[Response]] = request.app.state.site.answers
            key = hashlib.sha256(repr((str(request.url), request.cookies, await request.body())).encode()).digest()
            if key not in answers:
                _keep(answers, key, asyncio.create_task(handle(request)))
            try:
                return await asyncio.shield(answers[key])
            except Exception:
                answers.pop(key, None)  # What failed may be tried again.
                raise

        return handle_once


def local(address: str) -> URL:
    """Returns the address without any host, so that a redirect to it stays on this site."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return URL("/")
    return URL("/" + parts.path.lstrip("/\\")).replace(query=parts.query, fragment=parts.fragment)


@dataclass(frozen=True)
class Visit:
    request: Request
    service: Service
    memory: Client
    form_token: str

    @property
    def here(self) -> URL:
        """Returns this page's address, with its filters and page number."""
        return local(str(self.request.url)).remove_query_params("notice")

    def link(self, path: str, **query: object) -> str:
        """Returns an address that stays in the scope."""
        query = {"scope": None if self.memory.scope == DEFAULT_SCOPE else self.memory.scope} | query
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".removesuffix("?")

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    def tell(self, notice: Notice, back: str) -> Response:
        """Returns to the page that sent the form, which then shows the notice."""
        _keep(self.request.app.state.site.notices, key := secrets.token_hex(8), notice)
        return RedirectResponse(local(back).include_query_params(notice=key), 303)

    def day(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.memory.settings.zone):%Y-%m-%d}" if time else "undated"

    def minute(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.memory.settings.zone):%Y-%m-%d %H:%M}" if time else "undated"

    def page(self, name: str, /, **values: Any) -> Response:
        notice = self.request.app.state.site.notices.get(self.request.query_params.get("notice"))
        if notice and time.monotonic() - notice.made_at > _NOTICE_SECONDS:
            notice = None
        return bare_page(name, 200, visit=self, notice=notice, **vars(overview(self.memory)), **values)

    def paged(self, name: str, page: int, total: int, /, size: int = PAGE_SIZE, **values: Any) -> Response:
        """Renders one page of a list. A page past the end leads to the last one."""
        if page > (pages := max(1, -(-total // size))):
            return RedirectResponse(local(str(self.request.url)).include_query_params(page=pages), 303)
        return self.page(name, page=page, pages=pages, **values)


def _visit(request: Request, scope: str | None = None) -> Visit:
    service: Service = request.app.state.service
    signer = Signer(owner_secret(service.settings, service.home))
    cookie = request.cookies.get(signer.cookie_name, "")
    if not signer.accepts("session", cookie) or cookie in request.app.state.site.spent:
        raise HTTPException(401)
    return Visit(request, service, client_for(service, OWNER, scope), signer.sign(f"form {cookie}"))


Reader = Annotated[Visit, Depends(_visit)]


async def _submission(visit: Reader) -> Visit:
    form = await visit.request.form()
    if not is_same_secret(str(form.get("form_token", "")), visit.form_token):
        raise HTTPException(403, "this form is not from your present session; load the page again")
    return visit


Writer = Annotated[Visit, Depends(_submission)]
