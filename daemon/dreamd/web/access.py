"""Works out who is asking and what they may reach, and turns away a request before its body is read."""

import hmac
import ipaddress
import secrets
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

import structlog
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dreamd.api import Client
from dreamd.api.admin import Admin
from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError, ForbiddenError, LockedError, NotFoundError, UsageError, describe
from dreamd.files import write_file
from dreamd.scopes import DEFAULT_SCOPE, checked_scope, person_of
from dreamd.service.loop import Service
from dreamd.store.tokens import new_secret

TICKET_SECONDS, SESSION_SECONDS = 120, 12 * 3600
OPENAPI = "/v1/openapi.json"
# Probes come by any name, and these tell nothing private.
_PROBES = ("/healthz", "/readyz", "/metrics")
_STATUS = {NotFoundError: 404, ForbiddenError: 403, UsageError: 400, LockedError: 409, DreamdError: 503}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


@dataclass(frozen=True)
class Grant:
    name: str
    person: str | None = None
    """It is None for the owner of the installation, who reaches everybody."""
    agent: bool = False


OWNER = Grant("owner")


def owner_secret(settings: Settings, home: Home) -> str:
    """Returns the owner's token. Its file is read each time, so that deleting it ends the old token at once."""
    if settings.http.token:
        return settings.http.token.get_secret_value()
    path = home.private_folder() / "token"
    if not path.exists():
        write_file(path, f"{new_secret()}\n".encode())
    secret = path.read_text(encoding="utf-8-sig").strip()
    if path.stat().st_mode & 0o077 or len(secret) < 32:
        raise DreamdError("the token file is too short, or open to other users; delete it, and dreamd makes a new one")
    return secret


def admin_for(service: Service) -> Admin:
    if (store := service.store) is None:
        raise DreamdError("the store is not open; see the log or `dreamd doctor`")
    return Admin(App(store, service.settings, service.home, datetime.now(UTC)))


def grant_for(service: Service, authorization: str) -> Grant:
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() == "bearer" and (secret := secret.strip()):
        if is_same_secret(secret, owner_secret(service.settings, service.home)):
            return OWNER
        if token := admin_for(service).find_token(secret):
            return Grant(token.name, token.person, token.agent)
    raise HTTPException(401, "send a token, as in Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})


def client_for(service: Service, grant: Grant, scope: str | None) -> Client:
    """Returns a client for a scope that the grant reaches. A client never leaves the person of its scope."""
    scope = checked_scope(scope) if scope else grant.person or DEFAULT_SCOPE
    if grant.person not in (None, person_of(scope)):
        raise ForbiddenError(f"this token reaches only the scopes of {grant.person}")
    agent = grant.name if grant.agent else None
    return Client(admin_for(service).app.store, service.settings, service.home, scope, agent).within(scope)


class RateLimit:
    """Keeps a bucket for each grant, which holds a minute's worth of requests."""

    def __init__(self) -> None:
        self._buckets: dict[Grant, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def count(self, grant: Grant, a_minute: int) -> None:
        with self._lock:
            now = time.monotonic()
            left, then = self._buckets.get(grant, (a_minute, now))
            left = min(a_minute, left + (now - then) * a_minute / 60)
            if left < 1:
                wait = {"Retry-After": str(int((1 - left) * 60 / a_minute) + 1)}
                raise HTTPException(429, f"more than {a_minute:,} requests a minute (http.requests_per_minute)", wait)
            self._buckets[grant] = left - 1, now


class Signer:
    """Signs tickets, cookies and the forms' tokens with the owner's token, so that they all end with it."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    @property
    def cookie_name(self) -> str:
        """Returns a name of this installation's own, since a browser shares cookies between ports."""
        return f"dreamd-{self.sign('name')[:8]}"

    def issue(self, purpose: str, seconds: int) -> str:
        body = f"{int(time.time()) + seconds}.{secrets.token_hex(8)}"
        return f"{body}.{self.sign(f'{purpose} {body}')}"

    def accepts(self, purpose: str, issued: str) -> bool:
        body, _, signature = issued.rpartition(".")
        return is_same_secret(signature, self.sign(f"{purpose} {body}")) and int(body.partition(".")[0]) > time.time()

    def sign(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(errors="replace"), "sha256").hexdigest()


def is_same_secret(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def sign_in_path(secret: str) -> str:
    return f"/sign-in?ticket={Signer(secret).issue('ticket', TICKET_SECONDS)}"


def is_for_programs(path: str) -> bool:
    return path.startswith(("/v1", "/mcp"))


def as_http(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 500)
    if status >= 500:
        structlog.get_logger().error("a request failed", reason=describe(error))
    return HTTPException(status, describe(error))


def json_error(error: Exception) -> Response:
    problem = as_http(error)
    return JSONResponse({"detail": problem.detail}, problem.status_code, problem.headers)


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._rate = app, service, RateLimit()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        is_static = scope["path"].startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
                MutableHeaders(scope=message)["Cache-Control"] = "no-cache" if is_static else "no-store"
            await send(message)

        try:
            await self._admit(Request(scope))
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:  # Left to the server, its text would be logged, and that could quote memory.
            await json_error(error)(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> None:
        path, settings = request.scope["path"], self._service.settings.http
        if path in _PROBES:
            return
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not _is_ours(host, [*settings.names, settings.host]):
            raise HTTPException(421, "unknown Host; add the name to http.names")
        if origin is not None and origin.lower().partition("://")[2] != host:
            raise HTTPException(403, "requests from other sites are refused")
        if is_for_programs(path) and path != OPENAPI:
            grant = await run_in_threadpool(grant_for, self._service, request.headers.get("authorization", ""))
            self._rate.count(grant, settings.requests_per_minute)
            request.state.grant = grant


def _is_ours(host: str, names: Collection[str]) -> bool:
    """Tells whether the host is a known name or an IP address, which no other site can make its own."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", *names) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
