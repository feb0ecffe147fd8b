"""Schedulers and workers as real processes, each with a home of its own, behind PgBouncer in transaction mode."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from procrastinate.schema import SchemaManager
from sqlalchemy import create_engine, event, text

from dreamd.cli import dreamd as command_line
from dreamd.cluster import needs
from dreamd.cluster.dispatch import defer_dreams, defer_phase
from dreamd.cluster.outcomes import finish_task
from dreamd.cluster.queue import Queue
from dreamd.cluster.schema import install_queue, queue_transaction
from dreamd.cluster.takeover import MOST_DEATHS, ReplacedError, fenced, take_over_stalled
from dreamd.errors import DreamdError
from dreamd.store import ledger
from dreamd.store import locks as lease
from dreamd.store.embedded import _unprivileged
from dreamd.store.orders import place_order
from harness import EXECUTABLE, Dreamd, said, wait_for
from scripted import Model

NOW = datetime(2026, 6, 1, 3, tzinfo=UTC)
JOBS, WORKERS = "dreamd_queue.procrastinate_jobs", "dreamd_queue.procrastinate_workers"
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
        self.sql(f"UPDATE scopes SET due_at = '2020-01-01' WHERE scope = '{scope}'")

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


def test_two_schedulers_and_two_workers_behind_pgbouncer(dreamd, endpoint):
    """One story, since starting the processes takes most of its time."""
    with pgbouncer(dreamd.url) as url, ExitStack() as stack:
        cluster, port = Cluster(dreamd, endpoint, url, stack), free_port()
        schedulers = [cluster.start("run"), cluster.start("run")]
        workers = [cluster.start("worker", "--health-port", port), cluster.start("worker")]
        wait_for(lambda: any("light queued" in each.log.read_text() for each in schedulers), "the first light")
        wait_for(lambda: len(cluster.sql(f"SELECT 1 FROM {WORKERS}")) == 2, "both workers")
        assert dreamd.json("status")["queue"]["workers"] == 2
        wait_for(lambda: ready(port), "readiness")
        each_tick_dreams_once(cluster, schedulers)
        the_runs_table_is_the_time_gate_but_not_for_an_order(cluster)
        a_purge_waits_for_rem_and_reaches_every_hosts_files(cluster, schedulers)
        a_worker_frozen_in_its_commit_is_replaced_and_writes_nothing(cluster)
        a_killed_workers_job_is_taken_over(cluster)
        a_pause_a_switch_a_crash_and_sigterm_each_stop_a_job_and_lose_nothing(cluster)
        assert [path.name for each in workers for path in each.home.rglob("*")] == ["config.toml"] * 2
        logs = "".join(each.log.read_text() for each in cluster.hosts)
        assert [word for word in ("keep bees", "quince", "Traceback", "internal error") if word in logs] == []


def ready(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz") as reply:
        return reply.status == 200


def each_tick_dreams_once(cluster, schedulers):
    facts = {"ana": "I keep bees.", "ana/shop": "We deploy with Nomad.", "ben": "I grow quince."}
    for scope, words in facts.items():
        cluster.hear(scope, f"{words}")
        cluster.dreamd.run("affect", "surprise", 1, "--scope", scope)
    cluster.tick("rem")
    wait_for(lambda: len(cluster.sql("SELECT 1 FROM scopes WHERE outlook IS NOT NULL")) == 3, "REM")
    cluster.tick("deep")
    for scope, words in facts.items():
        cluster.settle(scope, ["dreamed"])
        assert cluster.asked_about(words) == 1
        wait_for(lambda: all(each.shows(words, scope) for each in schedulers), "the files")  # noqa: B023


def the_runs_table_is_the_time_gate_but_not_for_an_order(cluster):
    cluster.hear("ana", "I row.")
    cluster.sql("UPDATE runs SET scheduled_at = started_at")  # as if the last dream had not been months late
    cluster.make_due("ana")
    cluster.settle("ana", ["dreamed", "skipped"])
    with cluster.dreamd.transaction() as connection:
        place_order(connection, "ana", datetime.now(UTC))
    cluster.settle("ana/shop", ["dreamed", "quiet"])
    assert cluster.dreams("ana")[-1] == "dreamed"
    assert cluster.sql("SELECT ended, problem, cardinality(run_ids) FROM orders") == [(True, None, 2)]


def a_purge_waits_for_rem_and_reaches_every_hosts_files(cluster, schedulers):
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
        files = [path for each in schedulers for path in each.home.rglob("*") if path.is_file()]
        with suppress(FileNotFoundError):
            return any(b"quince" in path.read_bytes() for path in files)
        return True

    wait_for(lambda: not is_on_disk(), "the purge to reach the files")


def a_worker_frozen_in_its_commit_is_replaced_and_writes_nothing(cluster):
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
    wait_for(lambda: len(cluster.sql(f"SELECT 1 FROM {WORKERS}")) == 2, "the woken worker to start afresh")
    assert [cluster.sql(f"SELECT * FROM {table} WHERE person = 'dee'") for table in tables] == before
    assert cluster.asked_about("I ski.") == 1


def a_killed_workers_job_is_taken_over(cluster):
    killed = cluster.begin_slow("fay", "I swim.")
    killed.signal(signal.SIGKILL)
    cluster.thinking.set()
    # As if it were on another machine, where nobody can see that its process is gone.
    cluster.sql("""UPDATE leases SET holder = holder || '{"host": "other"}' WHERE scope = 'fay'""")
    cluster.let_an_hour_pass_for_the_busy_worker()
    cluster.settle("fay", ["failed", "dreamed"])


def a_pause_a_switch_a_crash_and_sigterm_each_stop_a_job_and_lose_nothing(cluster):
    def is_put_back():
        return cluster.sql(f"SELECT status, attempts, args FROM {JOBS}") == [("todo", 0, {"scope": "gus"})]

    def its_process():
        children = psutil.Process(worker.process.pid).children()
        return next((child for child in children if "spawn_main" in "".join(child.cmdline())), None)

    def switch(setting):
        worker.configure(f"{setting}\n{cluster.tables}")
        worker.process.send_signal(signal.SIGHUP)

    worker = cluster.begin_slow("gus", "I knit.")
    cluster.dreamd.run("pause")
    wait_for(is_put_back, "the pause")
    cluster.dreamd.run("pause", "--end")
    wait_for(its_process, "the job to go on")

    switch("enabled = false")
    wait_for(is_put_back, "the switch")
    switch("enabled = true")
    wait_for(its_process, "the job to go on")

    its_process().kill()
    wait_for(lambda: not cluster.sql(f"SELECT 1 FROM {JOBS}"), "the crash to be booked")
    assert cluster.sql("SELECT attempts, due_at > now() FROM scopes WHERE scope = 'gus'") == [(1, True)]
    asked = cluster.asked_about("I knit.")
    cluster.make_due("gus")
    wait_for(lambda: cluster.asked_about("I knit.") > asked, "the retry")

    worker.process.terminate()
    assert (worker.process.wait(120), is_put_back()) == (0, True)
    assert cluster.sql("SELECT reason FROM runs ORDER BY id DESC LIMIT 1") == [("it was interrupted",)]
    assert "1 job waiting, 0 running; no worker serves it" in cluster.dreamd.run("status").stdout


@pytest.fixture
def queued(dreamd, store):
    """Three scopes that are due, in a store with a queue."""
    install_queue(store)
    dreamd.sql("INSERT INTO scopes SELECT split_part(s, '/', 1), s, '2020-01-01' FROM unnest('{a/x,a,ab}'::text[]) s")


def test_a_job_that_kills_its_workers_is_given_up_loudly(dreamd, store, queued):
    dreamd.sql("DELETE FROM scopes WHERE scope <> 'a'")
    with queue_transaction(store) as connection:
        defer_dreams(connection, NOW)
    dreamd.configure(SETTINGS)
    findings = {each["check"]: each for each in dreamd.json("doctor", exits=1)}
    assert (findings["queue"]["level"], findings["queue"]["remedy"]) == ("error", "Start `dreamd worker`.")
    for deaths in range(MOST_DEATHS):
        with queue_transaction(store) as connection:
            worker = Queue(connection).register_worker()
            assert Queue(connection).fetch(worker, only_orders=False).deaths == deaths
        dreamd.sql(f"UPDATE {WORKERS} SET last_heartbeat = '2020-01-01'")
        take_over_stalled(store, dreamd.settings, NOW)
        with pytest.raises(ReplacedError), fenced(store, worker).transaction():
            pass
    assert (dreamd.sql(f"SELECT 1 FROM {JOBS}"), dreamd.sql("SELECT due_at FROM scopes")) == ([], [(None,)])
    assert "3 workers died" in dreamd.json("status")["phases"]["deep"]["problem"]


def test_scopes_are_queued_in_bulk_once_and_not_while_busy(dreamd, store, queued):
    dreamd.sql("INSERT INTO scopes SELECT 'p' || n, 'p' || n, '2020-01-01' FROM generate_series(1, 500) n")
    dreamd.run("busy", 30, "--scope", "a")
    statements = []
    with queue_transaction(store) as connection:
        event.listen(connection, "before_cursor_execute", lambda *_: statements.append(1))
        assert (defer_dreams(connection, NOW), len(statements)) == (501, 3)
    dreamd.sql("UPDATE scopes SET due_at = '2020-01-01'")
    with queue_transaction(store) as connection:
        defer_dreams(connection, NOW + timedelta(hours=1))
    assert dreamd.sql(f"SELECT count(*), count(DISTINCT args) FROM {JOBS}") == [(503, 503)]


def test_a_persons_jobs_run_one_at_a_time_and_only_orders_during_a_pause(dreamd, store, queued):
    dreamd.sql("INSERT INTO scopes VALUES ('a', 'a/y')")
    with queue_transaction(store) as connection:
        assert (defer_phase(connection, "lift"), defer_dreams(connection, NOW)) == (1, 3)
        worker = (queue := Queue(connection)).register_worker()
        assert queue.fetch(worker, only_orders=True) is None
        first, second, third = (queue.fetch(worker, only_orders=False) for _ in range(3))
        assert (first.scope, second.scope, third) == ("a", "ab", None)
        finish_task(connection, first, None, NOW)
        assert queue.fetch(worker, only_orders=False).scope == "a/x"


def test_the_queue_is_created_once_and_stays_out_of_an_export(dreamd, store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install_queue, [store] * 4))
    export = dreamd.run("export").stdout
    (path := dreamd.home / "export").write_text(export)
    dreamd.run("import", path)
    assert ("procrastinate" in export, dreamd.sql(f"SELECT count(*) FROM {JOBS}")) == (False, [(0,)])


def test_an_older_queue_is_upgraded_and_a_newer_one_refused(dreamd, store):
    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    dreamd.sql("CREATE SCHEMA dreamd_queue; COMMENT ON SCHEMA dreamd_queue IS '00'")
    install_queue(store)
    with queue_transaction(store) as connection:
        assert connection.scalar(text("SELECT obj_description('dreamd_queue'::regnamespace)")) == migrations[-1].stem
        assert Queue(connection).fetch(Queue(connection).register_worker(), only_orders=False) is None
    dreamd.sql("COMMENT ON SCHEMA dreamd_queue IS '99'")
    with pytest.raises(DreamdError, match="upgrade procrastinate"):
        install_queue(store)


@pytest.mark.parametrize("command", ["worker", "run"])
def test_it_says_what_a_cluster_lacks(dreamd, tmp_path, monkeypatch, command):
    def refusal(host):
        host.configure("[cluster]\nenabled = true" if command == "run" else "")
        result = CliRunner().invoke(command_line, ["--home", str(host.home), command])
        assert result.exit_code == 2
        return result.stderr

    assert "external Postgres" in refusal(Dreamd(tmp_path / "embedded", None))
    monkeypatch.setattr(needs, "find_spec", lambda _: None)
    assert ".[cluster]" in refusal(dreamd)
