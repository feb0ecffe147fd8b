"""An OpenAI-compatible chat endpoint on loopback, whose replies come from a function."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Lines = list[list[Any]]
Reply = dict[str, list[dict[str, Any]]]
# Gets the title of the reply's schema and the JSON lines of the material.
Script = Callable[[str, Lines], Reply]

_EMPTY: Reply = {name: [] for name in ("claims", "verdicts", "themes", "entities", "insights", "sentences")}


def claim(number: int, quote: str, text: str) -> dict[str, Any]:
    return {"message": number, "quote": quote, "text": text, "kind": "fact", "confidence": "high"}


@contextmanager
def serving(script: Script) -> Iterator[str]:
    """Yields the [chat] table that points at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # The caller may be killed in the middle of its request.
            with suppress(OSError, json.JSONDecodeError):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)))
                lines = [json.loads(line) for line in request["messages"][1]["content"].split("\n")]
                reply = _EMPTY | script(request["response_format"]["json_schema"]["schema"]["title"], lines)
                choice = {"finish_reason": "stop", "message": {"content": json.dumps(reply)}}
                body = json.dumps({"choices": [choice]}).encode()
                time.sleep(0.002)  # the audit calls a faster answer hollow
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f'[chat]\nbase_url = "http://127.0.0.1:{server.server_port}/v1"\nmodel = "scripted"\n'
        finally:
            server.shutdown()
