"""One request of a signed-in person, and the frame that every page shares."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import func, select
from starlette.exceptions import HTTPException

from dreamd.api import Client
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.service.loop import Service
from dreamd.store.inbox import is_waiting
from dreamd.store.schedule import paused_since
from dreamd.store.tables import inbox, scopes, within_reach
from dreamd.text.clean import counted
from dreamd.web.access import OWNER, client_for, owner_secret
from dreamd.web.site import wording
from dreamd.web.site.notices import notice_for
from dreamd.web.site.session import Signer, same

_SCOPES_OFFERED = 60
_TEMPLATES = Environment(
    loader=PackageLoader("dreamd.web.site"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"counted": counted, "sentence": wording.sentence, "ticked": wording.ticked}
_TEMPLATES.globals |= {"word_diff": wording.word_diff}

Number = Annotated[int, Query(ge=1, le=10**9)]


@dataclass(frozen=True)
class Visit:
    request: Request
    service: Service
    memory: Client
    form_token: str

    def link(self, path: str, **query: object) -> str:
        """It stays in the scope."""
        query = {"scope": None if self.memory.scope == DEFAULT_SCOPE else self.memory.scope} | query
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".removesuffix("?")

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    def day(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.memory.settings.zone):%Y-%m-%d}" if time else "undated"

    def minute(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.memory.settings.zone):%Y-%m-%d %H:%M}" if time else "undated"

    def page(self, name: str, http_status: int = 200, /, **values: Any) -> Response:
        scope = self.memory.scope
        with self.memory.store.transaction() as connection:
            own_first = (scopes.c.person != person_of(scope), scopes.c.scope)
            known = connection.scalars(select(scopes.c.scope).order_by(*own_first).limit(_SCOPES_OFFERED)).all()
            frame = {
                "scopes": sorted({scope, *known, *map(person_of, known)}),
                "waiting": connection.scalar(select(func.count()).where(within_reach(inbox, scope), is_waiting)),
                "paused": bool(paused_since(connection)),
            }
        notice = notice_for(self.memory, self.request.query_params)
        return bare_page(name, http_status, visit=self, notice=notice, **frame, **values)


def bare_page(name: str, http_status: int, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(values), http_status)


def _visit(request: Request, scope: str | None = None) -> Visit:
    service: Service = request.app.state.service
    signer = Signer(owner_secret(service.settings, service.home))
    if not signer.accepts("session", cookie := request.cookies.get(signer.cookie_name, "")):
        raise HTTPException(401)
    return Visit(request, service, client_for(service, OWNER, scope), signer.sign(f"form {cookie}"))


Reader = Annotated[Visit, Depends(_visit)]


def _submission(visit: Reader, form_token: Annotated[str, Form()] = "") -> Visit:
    if not same(form_token, visit.form_token):
        raise HTTPException(403, "this form is not from your present session; load the page again")
    return visit


Writer = Annotated[Visit, Depends(_submission)]
