"""Puts the probes, the API, MCP and the pages together, and serves them from a thread."""

import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import anyio.to_thread
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from mcp.server.transport_security import TransportSecuritySettings
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from dreamd import __version__
from dreamd.api import Client, DreamdError
from dreamd.mcp import tools
from dreamd.service.loop import Service
from dreamd.text.clean import clean
from dreamd.web import health, v1
from dreamd.web.access import OPENAPI, Guard, as_http, client_for, is_for_programs, json_error, owner_secret
from dreamd.web.health import probes
from dreamd.web.site import acts, graph, memories, runs, sign_in
from dreamd.web.site import health as health_page
from dreamd.web.site.render import bare_page
from dreamd.web.site.visit import SiteState

LARGEST_BODY = 4 * 2**20
# The database's pool has more connections than this, so no request waits for one.
_THREADS = 12


def create_app(service: Service) -> FastAPI:
    @contextmanager
    def as_an_agent(call: tools.Request) -> Iterator[Client]:
        request = call.request_context.request
        assert request is not None
        grant = request.state.grant
        client = client_for(service, grant, request.query_params.get("scope"))
        yield replace(client, agent=client.agent or "agent")

    mcp = tools.mcp_server(as_an_agent)
    # The guard checks Host and Origin, on every interface.
    unguarded = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    mcp_routes = mcp.streamable_http_app(json_response=True, stateless_http=True, transport_security=unguarded).routes

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
        async with mcp.session_manager.run():
            yield

    app = FastAPI(
        title="dreamd",
        version=__version__,
        openapi_url=OPENAPI,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
        routes=mcp_routes,
    )
    app.state.service = service
    app.include_router(health.router, include_in_schema=False)
    app.include_router(v1.router)
    app.state.site = SiteState()
    for pages in (sign_in, acts, runs, memories, graph, health_page):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("dreamd.web.site", "static")]))
    for kind in (DreamdError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=LARGEST_BODY)
    app.add_middleware(Guard, service=service)
    return app


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # The usual answer repeats the input, which may be a secret or not even text.
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        error = HTTPException(422, clean("; ".join(faults))[:2000])
    if is_for_programs(request.scope["path"]):
        return json_error(error)
    problem = as_http(error)
    came_from = request.headers.get("referer", "")
    came_from = came_from if came_from.startswith(str(request.base_url)) else "/"
    if problem.status_code == 401 and request.method == "GET":
        return bare_page("sign_in", 401, problem=None, back=request.url)
    if problem.status_code == 401:
        return bare_page("sign_in", 401, problem="Your session has ended, so nothing was changed.", back=came_from)
    return bare_page(
        "problem",
        problem.status_code,
        heading="There is no such page" if problem.status_code == 404 else "That did not work",
        detail=problem.detail,
        back=came_from,
    )


def listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def address_of(listener: socket.socket) -> str:
    """Returns the address for a browser on this machine."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(service: Service, listener: socket.socket) -> Iterator[None]:
    owner_secret(service.settings, service.home)  # so that its file is there before the first request
    with _serving(create_app(service), listener):
        yield


@contextmanager
def serving_probes(service: Service, listener: socket.socket) -> Iterator[None]:
    """Answers only /healthz and /readyz, which need no token."""
    app = FastAPI(openapi_url=None)
    app.state.service = service
    app.include_router(probes)
    with _serving(app, listener):
        yield


@contextmanager
def _serving(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)
