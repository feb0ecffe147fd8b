"""Times one night's dreams with one worker and with two, and measures what a person's night costs.

    python benchmarks/workers.py --people 200
    python benchmarks/workers.py --people 12 --sessions 5 --turns 5 --nights 5 --workers 1
    python benchmarks/workers.py --people 100000 --queue-only

Real `dreamd run` and `dreamd worker` processes, Postgres with fsync on, and the local embedder. Only the chat model is
scripted. Each trial has a fresh store and the same messages. The clock runs from the moment the dreams are due until
the queue is empty, so a first night includes starting the job's process and loading its models.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import URL, create_engine, text

from dreamd.config.home import Home
from dreamd.config.schema import Database, Settings
from dreamd.intake.message import Message
from dreamd.intake.storing import store_messages
from dreamd.logs import configure_logs
from dreamd.service.schedule import queue_scopes
from dreamd.service.worker import Worker
from dreamd.store.database import Store, open_store
from dreamd.store.embedded import EmbeddedServer
from dreamd.store.queue import SCHEDULED, install_queue

ROWS = [line.split("\t") for line in Path(__file__).with_name("sentences.tsv").read_text().splitlines()]
FACTS = sorted({row[-1] for row in ROWS if row[0] in ("fact", "preference", "decision")})
TALK = sorted({row[-1] for row in ROWS if row[0] not in ("fact", "preference", "decision", "rule", "event")})
NEVER = "0 0 29 2 *"
SETTINGS = f"""
timezone = "UTC"
cluster = {{enabled = true, files = false, poll_seconds = 0.25}}
schedule = {{light = "{NEVER}", rem = "{NEVER}", deep = "{NEVER}", lift = "{NEVER}"}}
gates = {{min_hours = 0, min_sessions = 1}}
http = {{enabled = false}}
log = {{level = "warning"}}
"""
STORED = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = CAST('public' AS regnamespace) AND relname NOT LIKE 'procrastinate%'"""


class ScriptedModel(BaseHTTPRequestHandler):
    """Adds the one fact of each session, and lets it stand in the second reading."""

    seconds = 0.2
    facts = frozenset(FACTS)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rows = [json.loads(line) for line in request["messages"][1]["content"].split("\n")]
        reply: dict[str, Any]
        if request["response_format"]["json_schema"]["schema"]["title"] == "Verdicts":
            reply = {"verdicts": [{"n": row["n"], "verdict": "stands"} for row in rows]}
        else:
            reply = {
                "edits": [
                    {
                        "op": "add",
                        "sources": [{"turn": key, "quote": said}],
                        "text": said,
                        "kind": "fact",
                        "weight": "likely",
                    }
                    for key, *_, said in rows
                    if key.startswith("T") and said in self.facts
                ]
            }
        time.sleep(self.seconds)
        body = json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": json.dumps(reply)}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@dataclass(frozen=True)
class Cost:
    seconds: float
    worker_cpu: float
    postgres_cpu: float
    worker_bytes: float
    stored_bytes: float
    calls: int
    tokens: int


def day_of(person: str, night: int, options: argparse.Namespace, day: datetime) -> Iterator[tuple[str, Message]]:
    pick = random.Random(f"{person} {night}")
    for session in (f"{night}-{number}" for number in range(options.sessions)):
        for turn in range(options.turns):
            said = pick.choice(FACTS) if turn == 1 else pick.choice(TALK)
            for role, origin, words in (
                ("user", "person", said),
                ("assistant", "agent", " ".join(pick.sample(TALK, 2))),
            ):
                key = f"{session}-{turn}-{role}"
                yield key, Message(session, key, role, origin, words, time=day + timedelta(minutes=turn), scope=person)


def family(processes: list[psutil.Process]) -> list[psutil.Process]:
    return [each for process in processes for each in (process, *process.children(recursive=True))]


def cpu_of(processes: list[psutil.Process]) -> float:
    """With their children, those that have ended too."""
    total = 0.0
    for process in family(processes):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def wait_until(condition: Callable[[], object], processes: list[psutil.Popen]) -> None:
    while not condition():
        if any(process.poll() is not None for process in processes):
            sys.exit("a scheduler or a worker has ended")
        time.sleep(0.1)


@contextmanager
def running(folder: Path, settings: str, command: str) -> Iterator[psutil.Popen]:
    (home := Path(tempfile.mkdtemp(dir=folder))).joinpath("config.toml").write_text(settings)
    with psutil.Popen([sys.executable, "-m", "dreamd", "--home", home, command], stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def ask(store: Store, query: str) -> Any:
    with store.transaction() as connection:
        result = connection.execute(text(query))
        return result.scalar() if result.returns_rows else None


def is_empty(store: Store) -> bool:
    """Tells whether the queue holds nothing but retries, which would mean that a dream has failed."""
    return not ask(store, "SELECT EXISTS (SELECT FROM procrastinate_jobs WHERE attempts = 0)")


def trial(folder: Path, url: URL, model: str, count: int, options: argparse.Namespace) -> Iterator[Cost]:
    address = url.render_as_string()
    settings = f'{SETTINGS}database = {{url = "{address}"}}\nchat = {{base_url = "{model}", model = "scripted"}}\n'
    postgres = [psutil.Process(int((folder / "data" / "postmaster.pid").read_text().split()[0]))]
    with ExitStack() as stack:
        store = stack.enter_context(open_store(Database(url=address), Home(folder)))
        install_queue(store)
        workers = [stack.enter_context(running(folder, settings, "worker")) for _ in range(count)]
        everyone = [*workers, stack.enter_context(running(folder, settings, "run"))]
        wait_until(lambda: ask(store, "SELECT count(*) FROM standalone_workers") == count, everyone)
        # The first start's light must be over, and find nothing.
        wait_until(lambda: ask(store, "SELECT count(*) FROM ticks") and is_empty(store), everyone)

        def reading() -> list[float]:
            sums = [float(ask(store, f"SELECT coalesce({each}, 0) FROM calls")) for each in ("count(*)", "sum(tokens)")]
            return [cpu_of(workers), cpu_of(postgres), float(ask(store, STORED)), *sums]

        for night in range(options.nights):
            before, day = reading(), datetime.now(UTC) - timedelta(days=options.nights - night)
            for person in range(options.people):
                with store.transaction() as connection:
                    store_messages(connection, list(day_of(f"p{person}", night, options, day)), day)
            started = time.monotonic()
            with store.transaction() as connection:
                queue_scopes(connection, "deep")
            wait_until(lambda: is_empty(store), everyone)
            seconds = time.monotonic() - started
            dreamed = ask(store, "SELECT count(*) FROM runs WHERE outcome IN ('dreamed', 'quiet')")
            if not dreamed == ask(store, "SELECT count(*) FROM runs") == options.people * (night + 1):
                sys.exit("not every person had exactly one good dream")
            cpu, database, stored, calls, tokens = (new - old for new, old in zip(reading(), before, strict=True))
            resident = sum(each.memory_info().rss for each in family(workers)) / count
            yield Cost(seconds, cpu, database, resident, stored, int(calls), int(tokens))


def time_the_queue(people: int) -> None:
    with tempfile.TemporaryDirectory() as folder, open_store(Database(), Home(Path(folder))) as store:
        install_queue(store)
        ask(store, f"INSERT INTO scopes SELECT 'p' || n, 'p' || n FROM generate_series(1, {people}) n")
        started = time.monotonic()
        with store.transaction() as connection:
            queue_scopes(connection, "deep")
        print(f"Queueing {people:,} dreams: {time.monotonic() - started:.1f} s")
        ask(store, "ANALYZE")  # as autovacuum does within a minute
        settings, taken, done = Settings(), min(people, 200), []

        def do_nothing(*job: object) -> None:
            done.append(job)
            if len(done) == taken:
                worker.take_no_more()

        worker = Worker(store, settings, do_nothing)
        worker.follow(settings, [SCHEDULED], None)
        started = time.monotonic()
        worker.run(wait=False)
        print(f"Taking and finishing one: {(time.monotonic() - started) / taken * 1000:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--sessions", type=int, default=1, help="for each person and night")
    parser.add_argument("--turns", type=int, default=3, help="of two messages, in each session")
    parser.add_argument("--call-seconds", type=float, default=ScriptedModel.seconds)
    parser.add_argument("--nights", type=int, default=1)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--queue-only", action="store_true", help="time the queue, and dream nothing")
    options = parser.parse_args()
    configure_logs("error", "text")
    if options.queue_only:
        time_the_queue(options.people)
        return
    ScriptedModel.seconds = options.call_seconds
    model = ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    print(f"{options.people} people. Columns from `worker CPU` to `tokens` are for one person's night.")
    print("workers  night  seconds  worker CPU s  Postgres CPU s  stored kB  calls  tokens  MB a worker")
    totals = []
    with tempfile.TemporaryDirectory() as name, EmbeddedServer(folder := Path(name)) as server:
        admin = create_engine(server.url(), isolation_level="AUTOCOMMIT")
        for number, count in enumerate(options.workers):
            with admin.connect() as connection:
                connection.execute(text(f"CREATE DATABASE trial_{number}"))
            url, people = server.url().set(database=f"trial_{number}"), options.people
            totals.append(0.0)
            for night, cost in enumerate(
                trial(folder, url, f"http://127.0.0.1:{model.server_port}/v1", count, options), 1
            ):
                totals[-1] += cost.seconds
                print(
                    f"{count:7}{night:7}{cost.seconds:9.1f}{cost.worker_cpu / people:14.3f}"
                    f"{cost.postgres_cpu / people:16.3f}{cost.stored_bytes / people / 1e3:11.0f}"
                    f"{cost.calls / people:7.1f}{cost.tokens / people:8.0f}{cost.worker_bytes / 1e6:13.0f}",
                    flush=True,
                )
        admin.dispose()
    for count, seconds in list(zip(options.workers, totals, strict=True))[1:]:
        print(f"{count} workers are {totals[0] / seconds:.2f} times as fast as {options.workers[0]}.")


if __name__ == "__main__":
    main()
