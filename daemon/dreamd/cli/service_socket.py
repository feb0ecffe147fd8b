"""Carries a command's request to the running service, as one line of JSON each way. It imports nothing heavy.

The socket lies in a folder that only its owner can enter, so it needs no token.
"""

import json
import socket
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

LONGEST_LINE = 4 * 2**20
Call = Literal["context", "recall", "prompt", "end", "mcp"]


@dataclass(frozen=True)
class Request:
    call: Call
    directory: str
    scope: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    fingerprint: str | None = None
    """The service answers only if its settings have this fingerprint."""


@dataclass(frozen=True)
class Reply:
    """What the command is to print, and its exit status."""

    out: str = ""
    err: str = ""
    status: int = 0


def as_line(message: Request | Reply) -> bytes:
    return json.dumps(asdict(message)).encode() + b"\n"


def ask_service(path: Path, request: Request, seconds: float) -> Reply | None:
    """Returns None if the service is down, declines, or does not answer in time."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(seconds)
            connection.connect(str(path))
            connection.sendall(as_line(request))
            with connection.makefile("rb") as replies:
                return Reply(**json.loads(replies.readline()))
    except (OSError, ValueError):
        return None
