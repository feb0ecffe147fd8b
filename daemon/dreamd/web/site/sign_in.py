"""Signs the owner in, by a link from `dreamd web` or by their token, and out again."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from starlette.background import BackgroundTask

from dreamd.errors import DreamdError
from dreamd.models.embedder import embedder_for
from dreamd.service.loop import Service
from dreamd.web.access import SESSION_SECONDS, Signer, is_same_secret, owner_secret
from dreamd.web.site.render import bare_page
from dreamd.web.site.visit import Writer, local

router = APIRouter()


@router.get("/sign-in")
def by_ticket(request: Request, ticket: str = "", scope: str = "") -> Response:
    """Signs in by a ticket, which works once, because other users can read a browser's command line."""
    service: Service = request.app.state.service
    signer, spent = Signer(owner_secret(service.settings, service.home)), request.app.state.site.spent
    back = f"/?{urlencode({'scope': scope})}" if scope else "/"
    if not signer.accepts("ticket", ticket) or spent.setdefault(ticket, mine := object()) is not mine:
        return bare_page("sign_in", 401, problem=ticket and "That link has been used, or has expired.", back=back)
    return _signed_in(request, signer, back)


@router.post("/sign-in")
def by_token(request: Request, token: Annotated[str, Form()] = "", back: Annotated[str, Form()] = "/") -> Response:
    service: Service = request.app.state.service
    if not is_same_secret(token.strip(), secret := owner_secret(service.settings, service.home)):
        return bare_page("sign_in", 401, problem="That is not this installation's token.", back=back)
    return _signed_in(request, Signer(secret), back)


@router.post("/sign-out")
def sign_out(visit: Writer) -> Response:
    name = Signer(owner_secret(visit.service.settings, visit.service.home)).cookie_name
    visit.request.app.state.site.spent[visit.request.cookies[name]] = True
    response = RedirectResponse("/", 303)
    response.delete_cookie(name)
    return response


def _signed_in(request: Request, signer: Signer, back: str) -> Response:
    response = RedirectResponse(local(back), 303)
    response.set_cookie(
        signer.cookie_name,
        signer.issue("session", SESSION_SECONDS),
        SESSION_SECONDS,
        httponly=True,
        samesite="strict",
        secure=request.url.scheme == "https" or request.headers.get("x-forwarded-proto") == "https",
    )
    response.background = BackgroundTask(_load_model, request.app.state.service)
    return response


def _load_model(service: Service) -> None:
    """Loads the embedding model now, so that the first search does not wait for it."""
    with suppress(DreamdError):
        if not service.settings.embedding.base_url:
            embedder_for(service.settings.embedding).embed(["dreamd"])
