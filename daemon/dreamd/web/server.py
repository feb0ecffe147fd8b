"""Serves the app from a thread, while the service has the main one."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from dreamd.service.loop import Service
from dreamd.web.access import owner_secret
from dreamd.web.app import create_app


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
    server = uvicorn.Server(uvicorn.Config(create_app(service), log_config=None, access_log=False, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)
