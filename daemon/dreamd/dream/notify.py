"""Tells the configured command and webhook. Neither can fail or hold up a dream."""

import http.client
import json
import socket
import subprocess
import urllib.request
from typing import Any

import structlog

from dreamd.config.schema import Notify


def notify(settings: Notify, *, outcome: str, reason: str, scope: str | None = None, run: int | None = None) -> None:
    event: dict[str, Any] = {
        "outcome": outcome,
        "reason": reason,
        "scope": scope,
        "run": run,
        "host": socket.gethostname(),
    }
    # Chat services show this field of a webhook's body.
    event["text"] = f"dreamd: {scope or 'service'}: {outcome}: {reason}"
    body = json.dumps(event).encode() + b"\n"
    log = structlog.get_logger()
    if settings.command:
        try:
            subprocess.run(
                settings.command, input=body, stdout=subprocess.DEVNULL, timeout=settings.timeout_seconds, check=True
            )
        except (OSError, subprocess.SubprocessError) as error:
            log.warning("notify.command failed", cause=type(error).__name__)
    if settings.webhook:
        try:
            request = urllib.request.Request(
                settings.webhook.get_secret_value(), body, {"Content-Type": "application/json"}
            )
            urllib.request.urlopen(request, timeout=settings.timeout_seconds).close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            # The message could hold the address, which is often the secret.
            log.warning("notify.webhook failed", cause=getattr(error, "code", type(error).__name__))
