"""Drives dreamd through its command line, as a user does."""

import itertools
import json
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from click.testing import CliRunner
from sqlalchemy import NullPool, create_engine, text

from dreamd.cli import dreamd as command_line
from dreamd.config.home import Home
from dreamd.config.load import load_settings
from dreamd.models.embedder import local_embedder

ROOT = Path(__file__).parents[1]
EXECUTABLE = Path(sys.executable).with_name("dreamd")
_numbers = itertools.count(1)


def said(day, words, **fields):
    """A message on a day of 2026 given as MM-DD, in that day's session."""
    message = {"session": f"s-{day}", "id": f"m{next(_numbers)}", "time": f"2026-{day}T12:00:00Z", "role": "user"}
    return message | {"text": words} | fields


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script if script.startswith("#!") else f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


class Dreamd:
    def __init__(self, home, url):
        self.home, self.url, self.now = home, url, "2026-06-01T03:00:00Z"
        home.mkdir(parents=True)
        self.configure()

    def configure(self, tables="", timezone="UTC"):
        database = f"[database]\nurl = {json.dumps(self.url.render_as_string())}\n" if self.url else ""
        (self.home / "config.toml").write_text(f'timezone = "{timezone}"\n{tables}\n{database}', encoding="utf-8")

    def run(self, *args, exits=0, stdin=None):
        argv = ["--home", self.home, "--now", self.now, *args]
        result = CliRunner().invoke(command_line, list(map(str, argv)), input=stdin, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def transcript(self, *messages):
        return write_lines(self.home.parent / "in" / f"{next(_numbers)}.jsonl", messages)

    def dream(self, *messages, on=None, **options):
        self.now = f"2026-{on}T03:00:00Z" if on else self.now
        return self.json("dream", *([self.transcript(*messages)] if messages else []), **options)

    def texts(self, *args):
        return [memory["text"] for memory in self.json("list", *args)]

    def memory(self, part):
        (found,) = [memory for memory in self.json("list", "--all") if part in memory["text"]]
        return found

    def file(self, name, scope="me"):
        return (self.home / "memory" / scope / name).read_text(encoding="utf-8")

    @property
    def settings(self):
        return load_settings(self.home / "config.toml")

    @property
    def folders(self):
        return Home(self.home)

    @contextmanager
    def transaction(self):
        with create_engine(self.url, poolclass=NullPool).begin() as connection:
            yield connection

    def sql(self, statement):
        with self.transaction() as connection:
            result = connection.execute(text(statement))
            return result.all() if result.returns_rows else None


def completion(content, finish_reason="stop", prompt_tokens=None):
    usage = prompt_tokens and {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    return 200, {"choices": [{"finish_reason": finish_reason, "message": {"content": content}}], "usage": usage}


class ModelServer(ThreadingHTTPServer):
    """An OpenAI-compatible endpoint: the real model's vectors unless `fault` answers, and `chat`'s replies.

    An answer is a status and a body, and may have headers as a third part."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.hooks, self.fault, self.repeat = [], [], lambda _: None, 1
        self.chats, self.chat, self.envelopes = [], None, []

    def config(self, model="served", more=""):
        return f'[embedding]\nbase_url = "http://127.0.0.1:{self.server_port}/v1"\nmodel = "{model}"\n{more}\n'

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return self

    def handle_error(self, *_):
        """A client that was stopped on purpose has hung up."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.envelopes.append((self.path, self.headers))
        if self.path == "/hook":
            self.server.hooks.append(request)
            status, body, *headers = 200, {}
        elif self.path.partition("?")[0].endswith("/chat/completions"):
            self.server.chats.append(request)
            status, body, *headers = self.server.chat(request)
        else:
            self.server.requests.append((str(self.headers), request["input"]))
            status, body, *headers = self.server.fault(request["input"]) or (200, self._vectors(request["input"]))
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in dict(*headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _vectors(self, texts):
        vectors = enumerate(local_embedder().embed(texts).tolist())
        return {"data": [{"index": index, "embedding": vector * self.server.repeat} for index, vector in vectors][::-1]}

    def log_message(self, *_):
        pass
