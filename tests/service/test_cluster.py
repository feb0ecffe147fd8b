"""Schedulers and workers as real processes, each with a home of its own, behind PgBouncer in transaction mode."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from sqlalchemy import create_engine, text

from dreamd.cli import dreamd as command_line
from dreamd.store import ledger
from dreamd.store import locks as lease
from dreamd.store.embedded import _unprivileged
from dreamd.store.queue import Job, defer, place_order
from harness import EXECUTABLE, Dreamd, ModelServer, said, wait_for
from scripted import Model

JOBS, WORKERS = "procrastinate_jobs", "procrastinate_workers"
# Nothing comes due or goes stale by itself. The tests move the times in the store.
SETTINGS = """
[cluster]
enabled = true
poll_seconds = 0.2
stalled_seconds = 3600
[schedule]
light = "0 0 1 1 *"
rem = "0 0 1 1 *"
deep = "0 0 1 1 *"
lift = "0 0 1 1 *"
[gates]
min_sessions = 1
idle_minutes = 0
[http]
enabled = false
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def pgbouncer(url):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        assert not os.environ.get("CI"), "CI must install pgbouncer"
        pytest.skip("pgbouncer is not installed")
    port, (wrapper, owner) = free_port(), _unprivileged()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, owner, -1)
        # Each transaction's session is wiped after it, so anything that relies on one fails every time.
        (config := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={url.query['host']} port=5432 user=dreamd\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\nserver_reset_query_always = 1\n"
        )
        with subprocess.Popen([*wrapper, program, "-q", config]) as process:
            try:
                wait_for(lambda: answers(port) or process.poll() is not None, "PgBouncer")
                yield url.set(host="127.0.0.1", port=port, query={})
            finally:
                process.kill()


class Host(Dreamd):
    def start(self, stack, *command):
        self.log = self.home.with_suffix(".log")
        with self.log.open("w") as log:
            argv = [EXECUTABLE, "--home", self.home, *map(str, command)]
            self.process = stack.enter_context(subprocess.Popen(argv, stderr=log, start_new_session=True))
        stack.callback(self.signal, signal.SIGKILL)
        return self

    def signal(self, number):
        """To the process and its children, as when a whole machine freezes or dies."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def shows(self, words, scope):
        path = self.home / "memory" / scope / "MEMORY.md"
        return path.exists() and words in path.read_text()


class Cluster:
    def __init__(self, dreamd, endpoint, url, stack):
        self.dreamd, self.model, self.stack = dreamd, Model(dreamd, endpoint), stack
        self.engine = create_engine(dreamd.url, isolation_level="AUTOCOMMIT")
        stack.callback(self.engine.dispose)
        self.url, self.hosts, self.thinking = url, [], threading.Event()
        self.thinking.set()
        stack.callback(self.thinking.set)
        endpoint.chat = lambda request: self.thinking.wait(120) and self.model.answer(request)
        self.tables = f'{SETTINGS}[chat]\nbase_url = "http://127.0.0.1:{endpoint.server_port}/v1"\nmodel = "small"'
        dreamd.configure(self.tables)
        dreamd.now = datetime.now(UTC).isoformat()

    def workers(self):
        return [host for host in self.hosts if "worker" in host.process.args and host.process.poll() is None]

    def count_workers(self):
        return self.dreamd.json("status")["queue"]["workers"]

    def start(self, *command):
        self.hosts.append(host := Host(self.dreamd.home.with_name(f"host{len(self.hosts)}"), self.url))
        host.configure(self.tables)
        return host.start(self.stack, *command)

    def sql(self, statement):
        """On a connection that stays open, since a new one for each poll would slow the cluster down."""
        with self.engine.connect() as connection:
            result = connection.execute(text(statement))
            return result.all() if result.returns_rows else None

    def hear(self, scope, words):
        self.dreamd.run("ingest", self.dreamd.transcript(said("03-02", words, scope=scope)))

    def tick(self, name):
        self.sql(f"UPDATE ticks SET time = time - interval '2 years' WHERE name LIKE '{name}%'")

    def make_due(self, scope):
        with self.dreamd.transaction() as connection:
            defer(connection, [Job("deep", scope)])

    def dreams(self, scope):
        query = f"SELECT outcome FROM runs WHERE kind = 'dream' AND scope = '{scope}' AND seconds >= 0 ORDER BY id"
        return [outcome for (outcome,) in self.sql(query)]

    def asked_about(self, words):
        return sum(words in request["messages"][1]["content"] for request in self.model.requests())

    def begin_slow(self, scope, words, start=None):
        """Returns the worker that waits for the model."""
        self.thinking.clear()
        self.hear(scope, words)
        (start or self.make_due)(scope)
        wait_for(lambda: self.asked_about(words), "the job to reach the model")
        return self.holder_of(scope)

    def holder_of(self, scope):
        ((holder,),) = self.sql(f"SELECT holder FROM leases WHERE scope = '{scope}'")
        return next(host for host in self.hosts if host.process.pid == psutil.Process(holder["pid"]).ppid())

    def let_an_hour_pass_for_the_busy_worker(self):
        self.sql(f"UPDATE {WORKERS} SET last_heartbeat = '2020-01-01' WHERE id IN (SELECT worker_id FROM {JOBS})")

    def settle(self, scope, dreams):
        wait_for(lambda: len(self.dreams(scope)) >= len(dreams) and not self.sql(f"SELECT 1 FROM {JOBS}"), scope)
        assert self.dreams(scope) == dreams


@pytest.fixture(scope="module")
def started(tmp_path_factory, new_database):
    """The tests share the processes, since starting them takes most of the time. Each has people of its own."""
    dreamd = Dreamd(tmp_path_factory.mktemp("cluster") / "home", new_database())
    with (
        pytest.MonkeyPatch.context() as patch,
        ModelServer() as endpoint,
        pgbouncer(dreamd.url) as url,
        ExitStack() as stack,
    ):
        patch.setenv("HOME", str(dreamd.home.with_name("user")))
        for name in [name for name in os.environ if name.startswith(("DREAMD_", "XDG_", "OPENAI_"))]:
            patch.delenv(name)
        cluster = Cluster(dreamd, endpoint, url, stack)
        cluster.schedulers, cluster.port = [cluster.start("run"), cluster.start("run")], free_port()
        cluster.start("worker", "--health-port", cluster.port)
        cluster.start("worker")
        wait_for(lambda: any("light queued" in each.log.read_text() for each in cluster.schedulers), "the first light")
        wait_for(lambda: ready(cluster.port), "readiness")
        yield cluster


@pytest.fixture
def cluster(started):
    """Yields two schedulers and two idle workers, and then checks what holds after any test."""
    started.thinking.set()
    for _ in range(2 - len(started.workers())):
        started.start("worker")
    wait_for(lambda: started.count_workers() == 2 and not started.sql(f"SELECT 1 FROM {JOBS}"), "two idle workers")
    yield started
    assert {path.name for each in started.workers() for path in each.home.rglob("*")} == {"config.toml"}
    logs = "".join(each.log.read_text() for each in started.hosts)
    assert [word for word in ("keep bees", "quince", "Traceback", "internal error") if word in logs] == []


def ready(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz") as reply:
        return reply.status == 200


def test_each_tick_dreams_once_and_reaches_every_hosts_files(cluster):
    facts = {"ana": "I keep bees.", "ana/shop": "We deploy with Nomad.", "abe": "I grow figs."}
    for scope, words in facts.items():
        cluster.hear(scope, f"{words}")
        cluster.dreamd.run("affect", "surprise", 1, "--scope", scope)
    cluster.tick("rem")
    wait_for(lambda: len(cluster.sql("SELECT 1 FROM scopes WHERE outlook IS NOT NULL")) >= 3, "REM")
    cluster.tick("deep")
    for scope, words in facts.items():
        cluster.settle(scope, ["dreamed"])
        assert cluster.asked_about(words) == 1
        wait_for(lambda: all(each.shows(words, scope) for each in cluster.schedulers), "the files")  # noqa: B023


def test_the_runs_table_is_the_time_gate_but_not_for_an_order(cluster):
    cluster.hear("cy/shop", "We ship on Mondays.")
    cluster.hear("cy", "I sail.")
    cluster.make_due("cy")
    cluster.settle("cy", ["dreamed"])
    cluster.hear("cy", "I row.")
    cluster.sql("UPDATE runs SET scheduled_at = started_at")
    cluster.make_due("cy")
    cluster.settle("cy", ["dreamed", "skipped"])
    with cluster.dreamd.transaction() as connection:
        place_order(connection, "cy", datetime.now(UTC))
    cluster.settle("cy/shop", ["dreamed"])
    assert cluster.dreams("cy")[-1] == "dreamed"
    assert cluster.sql("SELECT ended, problem, cardinality(run_ids) FROM orders") == [(True, None, 2)]


def test_a_purge_waits_for_rem_and_reaches_every_hosts_files(cluster):
    cluster.hear("ben", "I grow quince.")
    cluster.make_due("ben")
    wait_for(lambda: all(each.shows("quince", "ben") for each in cluster.schedulers), "the files")
    (memory,) = cluster.dreamd.json("list", "--scope", "ben")

    def start_rem(scope):
        cluster.dreamd.run("affect", "curiosity", 1, "--scope", scope)
        cluster.tick("rem")

    cluster.begin_slow("ben", "I play chess.", start=start_rem)
    assert not cluster.dreamd.json("status")["dreaming"]
    purge = ["forget", memory["id"], "--scope", "ben", "--purge", "--yes"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lease, "_WAIT_FOR_LIGHT_SECONDS", 0.1)
        assert "light over ben" in cluster.dreamd.run(*purge, exits=75).stderr
    cluster.thinking.set()
    cluster.dreamd.run(*purge)

    def is_on_disk():
        files = [path for each in cluster.schedulers for path in each.home.rglob("*") if path.is_file()]
        with suppress(FileNotFoundError):
            return any(b"quince" in path.read_bytes() for path in files)
        return True

    wait_for(lambda: not is_on_disk(), "the purge to reach the files")


def test_a_worker_frozen_in_its_commit_is_replaced_and_writes_nothing(cluster):
    cluster.hear("dee", "I ski.")
    with cluster.dreamd.transaction() as connection:
        ledger.lock(connection, "dee")
        cluster.make_due("dee")
        wait_for(lambda: cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND classid = 1"), "the commit")
        (frozen := cluster.holder_of("dee")).signal(signal.SIGSTOP)
    # It now holds the ledger's lock and the lease's row, in a transaction that will not end by itself.
    cluster.let_an_hour_pass_for_the_busy_worker()
    cluster.settle("dee", ["failed", "dreamed"])
    cluster.hear("dee", "I skate.")
    tables = ("runs", "ledger", "backlog", "scopes", "leases", "batches")
    before = [cluster.sql(f"SELECT * FROM {table} WHERE person = 'dee'") for table in tables]
    frozen.signal(signal.SIGCONT)
    wait_for(lambda: "was not recorded" in frozen.log.read_text(), "the woken worker to be refused")
    wait_for(lambda: cluster.count_workers() == 2, "the woken worker to start afresh")
    assert [cluster.sql(f"SELECT * FROM {table} WHERE person = 'dee'") for table in tables] == before
    assert cluster.asked_about("I ski.") == 1


def test_a_killed_workers_job_is_done_exactly_once(cluster):
    killed = cluster.begin_slow("fay", "I swim.")
    killed.signal(signal.SIGKILL)
    killed.process.wait()
    cluster.thinking.set()
    # As if it were on another machine, where nobody can see that its process is gone.
    cluster.sql("""UPDATE leases SET holder = holder || '{"host": "other"}' WHERE scope = 'fay'""")
    cluster.let_an_hour_pass_for_the_busy_worker()
    cluster.settle("fay", ["failed", "dreamed"])
    assert cluster.dreamd.texts("--scope", "fay", "--all") == ["I swim."]
    assert cluster.sql("SELECT count(*) FROM ledger WHERE person = 'fay' AND operation = 'add'") == [(1,)]


def test_a_pause_puts_the_job_back_until_it_ends(cluster):
    cluster.begin_slow("gus", "I knit.")
    cluster.dreamd.run("pause")
    wait_for(lambda: cluster.sql(f"SELECT status FROM {JOBS}") == [("todo",)], "the pause")
    cluster.thinking.set()
    cluster.dreamd.run("pause", "--end")
    cluster.settle("gus", ["failed", "dreamed"])


def test_a_worker_that_is_switched_off_leaves_its_job_to_another(cluster):
    worker = cluster.begin_slow("hal", "I fence.")
    worker.configure(f"enabled = false\n{cluster.tables}")
    worker.process.send_signal(signal.SIGHUP)
    wait_for(lambda: cluster.asked_about("I fence.") == 2, "the other worker")
    assert cluster.holder_of("hal") is not worker
    cluster.thinking.set()
    cluster.settle("hal", ["failed", "dreamed"])
    worker.configure(cluster.tables)
    worker.process.send_signal(signal.SIGHUP)


def test_a_crash_of_the_jobs_process_spares_the_worker_and_is_retried_later(cluster):
    worker = cluster.begin_slow("ida", "I box.")
    ((holder,),) = cluster.sql("SELECT holder FROM leases WHERE scope = 'ida'")
    psutil.Process(holder["pid"]).kill()
    waiting = f"SELECT attempts FROM {JOBS} WHERE status = 'todo' AND scheduled_at > now()"
    wait_for(lambda: cluster.sql(waiting) == [(1,)], "the retry to be booked")
    cluster.thinking.set()
    cluster.sql(f"UPDATE {JOBS} SET scheduled_at = now()")
    cluster.settle("ida", ["failed", "dreamed"])
    assert worker in cluster.workers()


def test_sigterm_rolls_the_job_back_and_leaves_it_to_another(cluster):
    worker = cluster.begin_slow("jo", "I surf.")
    worker.process.terminate()
    assert worker.process.wait(120) == 0
    cluster.thinking.set()
    cluster.settle("jo", ["failed", "dreamed"])
    assert cluster.sql("SELECT reason FROM runs WHERE scope = 'jo' ORDER BY id")[0] == ("it was interrupted",)
    assert "0 jobs waiting, 0 running; 1 worker" in cluster.dreamd.run("status").stdout


@pytest.mark.parametrize("command", ["worker", "run"])
def test_a_cluster_needs_an_external_database(without_database, command):
    without_database.configure("[cluster]\nenabled = true" if command == "run" else "")
    result = CliRunner().invoke(command_line, ["--home", str(without_database.home), command])
    assert (result.exit_code, "external Postgres" in result.stderr) == (2, True)
