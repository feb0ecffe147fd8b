"""Serves a chat endpoint on loopback that counts what it is sent, and answers dreamd and mem0 by one rule."""

import json
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

from job import Json

# On real histories this keeps about one typed message in eight, as a strong model does.
_KEEP_ONE_IN = 6
_SHORTEST, _LONGEST = 30, 150


@dataclass
class Tally:
    """Holds the calls to one model's name, and the characters in them."""

    calls: int = 0
    second_readings: int = 0
    instructions: int = 0
    schemas: int = 0
    material: int = 0
    longest: int = 0

    @property
    def characters(self) -> int:
        return self.instructions + self.schemas + self.material

    def count(self, request: Json) -> None:
        before = self.characters
        self.calls += 1
        self.second_readings += _title(request) == "Verdicts"
        self.instructions += sum(len(each["content"]) for each in request["messages"] if each["role"] == "system")
        self.material += sum(len(each["content"]) for each in request["messages"] if each["role"] != "system")
        shapes = filter(None, (request.get("response_format"), request.get("tools")))
        self.schemas += sum(len(json.dumps(each, ensure_ascii=False, separators=(",", ":"))) for each in shapes)
        self.longest = max(self.longest, self.characters - before)


@contextmanager
def serve() -> Iterator[tuple[str, dict[str, Tally]]]:
    """Yields the endpoint's address, and the tallies by the name of the model that was asked for."""
    tallies: dict[str, Tally] = defaultdict(Tally)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            tallies[request["model"]].count(request)
            message = {"role": "assistant", "content": json.dumps(_reply(request))}
            body = json.dumps({"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Keeps the requests out of the benchmark's output."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", tallies
        finally:
            server.shutdown()


def _title(request: Json) -> str | None:
    """Returns the name of dreamd's schema. mem0 sends none."""
    return request["response_format"].get("json_schema", {}).get("schema", {}).get("title")


def _reply(request: Json) -> Json:
    material, title = request["messages"][-1]["content"], _title(request)
    if title is None:
        _, new = material.split("\n## New Messages\n", 1)
        lines = filter(None, map(_line_to_keep, re.findall(r"^user: (.*)", new, re.M)))
        return {"memory": [{"id": str(n), "text": line, "attributed_to": "user"} for n, line in enumerate(lines)]}
    rows = [json.loads(line) for line in material.split("\n")]
    if title == "Verdicts":
        return {"verdicts": [{"n": row["n"], "verdict": "stands"} for row in rows]}
    if title != "Night":
        raise ValueError(f"the script has no reply of the shape {title}")
    turns = {row[0]: _line_to_keep(row[2]) for row in rows if re.fullmatch(r"T\d+", row[0])}
    add = {"op": "add", "kind": "fact", "weight": "likely"}
    edits = [add | {"text": line, "sources": [{"turn": turn, "quote": line}]} for turn, line in turns.items() if line]
    return {"edits": edits}


def _line_to_keep(typed: str) -> str | None:
    """Returns the start of a person's message if its checksum picks it, so that both systems get the same lines."""
    line = " ".join(typed.partition("\n")[0].split())[:_LONGEST]
    return line if len(line) >= _SHORTEST and zlib.crc32(line.encode()) % _KEEP_ONE_IN == 0 else None
