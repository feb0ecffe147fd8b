"""Serves the app from a thread, while the service has the main one."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from dreamd.service.loop import Service
from dreamd.web.access import owner_secret
from dreamd.web.app import create_app
from dreamd.web.health import probes


def listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def address_of(listener: socket.socket) -> str:
    """For a browser on this machine."""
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
