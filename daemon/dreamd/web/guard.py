"""Checks each request's host, origin, token and rate before its body is read, and turns errors into replies."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

import structlog
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dreamd.errors import DreamdError, ForbiddenError, LockedError, NotFoundError, UsageError, describe
from dreamd.service.loop import Service
from dreamd.web.access import RateLimit, grant_for

OPENAPI = "/v1/openapi.json"
# Probes come by any name, and these tell nothing private.
_PROBES = ("/healthz", "/readyz", "/metrics")
_STATUS = {NotFoundError: 404, ForbiddenError: 403, UsageError: 400, LockedError: 409, DreamdError: 503}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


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
