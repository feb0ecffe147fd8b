"""A worker's only routes. It serves no memory, so it needs neither the web app nor a token."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dreamd.errors import DreamdError
from dreamd.service.loop import Service


@contextmanager
def answering_probes(service: Service, port: int) -> Iterator[None]:
    host = service.settings.http.host

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    class Probe(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            answers = {"/healthz": service.healthy, "/readyz": service.healthy and not service.problem}
            self.send_response(404 if self.path not in answers else 200 if answers[self.path] else 503)
            self.end_headers()

        def log_message(self, *_: object, **__: object) -> None:
            pass

    try:
        server = Server((host, port), Probe)
    except OSError as error:
        raise DreamdError(f"cannot listen on port {port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
