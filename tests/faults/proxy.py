"""A loopback proxy in front of a Postgres socket, which drops the connection at a chosen byte."""

import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

_COMMIT = b"COMMIT\0"


@dataclass(frozen=True)
class Cut:
    where: Literal["at a random byte", "before COMMIT", "inside COMMIT", "after COMMIT, with its reply lost"]
    place: int
    """This many bytes, in both directions, or COMMITs pass before the cut."""
    stays_down: bool


class Proxy:
    def __init__(self, server_socket: str, cut: Cut | None) -> None:
        self._server_socket, self._cut = server_socket, cut
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.passed, self.has_cut = 0, False
        self.commits, self._drops_reply = 0, False
        # How many came before the last write to the ledger, and so before the dream's own.
        self.commits_before_the_ledger = 0
        self._peers: dict[socket.socket, socket.socket] = {}
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        for each in (self._listener, *self._peers):
            each.close()

    def _serve(self) -> None:
        while not self._ended.is_set():
            for ready in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if ready is self._listener:
                    self._accept()
                elif ready in self._peers:
                    self._forward(ready)

    def _accept(self) -> None:
        client = self._listener.accept()[0]
        if self.has_cut and self._cut and self._cut.stays_down:
            client.close()
            return
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = socket.socket(socket.AF_UNIX)
        server.connect(self._server_socket)
        self._peers |= {client: server, server: client}

    def _forward(self, source: socket.socket) -> None:
        with suppress(OSError):
            data = source.recv(65536)
            allowed = self._allowed(data, from_client=source.family == socket.AF_INET)
            self._peers[source].sendall(data[:allowed])
            self.passed += allowed
            self.has_cut |= allowed < len(data)
            if data and allowed == len(data):
                return
        other = self._peers.pop(source)
        del self._peers[other]
        source.close()
        other.close()

    def _allowed(self, data: bytes, *, from_client: bool) -> int:
        cut, commits = self._cut, from_client and _COMMIT in data
        if from_client and b"INSERT INTO ledger" in data:
            self.commits_before_the_ledger = self.commits
        self.commits += commits
        if cut is None or self.has_cut:
            return len(data)
        if cut.where == "at a random byte":
            return min(len(data), cut.place - self.passed)
        if self._drops_reply:
            return 0
        if commits and self.commits == cut.place + 1:
            self._drops_reply = True
            return {"before COMMIT": 0, "inside COMMIT": data.index(_COMMIT) + 3}.get(cut.where, len(data))
        return len(data)
