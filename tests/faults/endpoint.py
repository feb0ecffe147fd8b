"""An OpenAI-compatible chat endpoint on loopback, whose replies come from a function."""

import json
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Shown:
    """This is what REM's prompt shows the model."""

    turns: dict[str, str]
    """This holds the person's words by the turn's id."""
    lines: dict[str, str]
    """This holds the id of each line of memory by its text."""

    def cite(self, quote: str) -> list[Json]:
        return [{"turn": key, "quote": quote} for key, said in self.turns.items() if quote in said]

    def add(self, text: str, quote: str) -> Json:
        return {"op": "add", "sources": self.cite(quote), "text": text, "kind": "fact", "weight": "likely"}

    def edit(self, op: str, line: str, quote: str, **fields: object) -> Json:
        return {"op": op, "id": self.lines[line], "sources": self.cite(quote)} | fields


@dataclass
class Call:
    reading: str
    about: list[str]
    """These are the turns or the edits that it pays for."""
    answered: bool = False


@dataclass
class Endpoint:
    address: str = ""
    calls: list[Call] = field(default_factory=list)
    interruption: Callable[[], object] | None = None

    @property
    def chat_table(self) -> str:
        return f'[chat]\nbase_url = "{self.address}/v1"\nmodel = "scripted"\n'

    @contextmanager
    def instead_of_answering(self, interruption: Callable[[], object]) -> Iterator[None]:
        """Has the endpoint call the function once a request has arrived."""
        self.interruption = interruption
        yield
        self.interruption = None

    def take_calls(self) -> list[Call]:
        """Returns the calls since it was last asked, once the server has dealt with all that have been sent."""
        urllib.request.urlopen(self.address).close()
        calls, self.calls = self.calls, []
        return calls


@contextmanager
def serving(read: Callable[[Shown], Json], stands: Callable[[Json], bool]) -> Iterator[Endpoint]:
    """Runs the endpoint. `read` answers REM, and `stands` judges in the second reading."""

    endpoint = Endpoint()

    def answer(title: str, rows: list[Any]) -> tuple[Call, Json]:
        if title == "Verdicts":
            verdicts = [{"n": row["n"], "verdict": "stands" if stands(row) else "wrong"} for row in rows]
            edits = [f"{row['change']} {row.get('was', '')!r} {row.get('line', '')!r}" for row in rows]
            return Call("the second reading", edits), {"verdicts": verdicts}
        turns = {row[0]: row[-1] for row in rows if row[0].startswith("T")}
        # A waiting line may repeat the text of one in memory.
        lines = {row[-1]: row[0] for row in rows if row[0].startswith("L") and row[1] != "waiting"}
        return Call("REM", list(turns.values())), read(Shown(turns, lines))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(204)
            self.end_headers()

        def do_POST(self) -> None:
            # The caller may be killed in the middle of its request.
            with suppress(OSError, json.JSONDecodeError):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)))
                rows = [json.loads(line) for line in request["messages"][1]["content"].split("\n")]
                call, reply = answer(request["response_format"]["json_schema"]["schema"]["title"], rows)
                endpoint.calls.append(call)
                if endpoint.interruption:
                    endpoint.interruption()
                    return
                choice = {"finish_reason": "stop", "message": {"content": json.dumps(reply)}}
                body = json.dumps({"choices": [choice]}).encode()
                time.sleep(0.002)  # the audit calls a faster answer hollow
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)
                call.answered = True

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield endpoint
        finally:
            server.shutdown()
