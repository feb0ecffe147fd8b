"""The queue and its worker, in this process."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from procrastinate.schema import SchemaManager

from dreamd.errors import DreamdError
from dreamd.service.schedule import queue_orders, queue_scopes
from dreamd.service.worker import MOST_LOST_WORKERS, take_over_stalled
from dreamd.store import queue
from dreamd.store.queue import Job, JobLostError, defer, fenced, install_queue, place_order
from harness import said
from jobs import serve_orders, work_off

NOW = datetime(2026, 6, 1, 3, tzinfo=UTC)


@pytest.fixture
def put(store):
    install_queue(store)

    def put(*jobs):
        with store.transaction() as connection:
            defer(connection, jobs)

    return put


def take(dreamd):
    """Takes the next job as a new worker, and returns its id."""
    query = "SELECT id FROM procrastinate_fetch_job_v2(NULL, (SELECT procrastinate_register_worker_v1()))"
    return dreamd.sql(query)[0][0]


def jobs(dreamd):
    return [arguments for (arguments,) in dreamd.sql("SELECT args FROM procrastinate_jobs ORDER BY id")]


def order(store, scope):
    with store.transaction() as connection:
        place_order(connection, scope, NOW)


def test_a_job_that_kills_its_workers_is_given_up_loudly(dreamd, store, put):
    put(Job("deep", "a"))
    dreamd.configure("[cluster]\nenabled = true")
    findings = {each["check"]: each for each in dreamd.json("doctor", exits=1)}
    assert (findings["queue"]["level"], findings["queue"]["remedy"]) == ("error", "Start `dreamd worker`.")
    for _ in range(MOST_LOST_WORKERS):
        job_id = take(dreamd)
        take_over_stalled(store, dreamd.settings, NOW)
        with fenced(store, job_id).transaction():
            dreamd.sql("UPDATE procrastinate_workers SET last_heartbeat = '2020-01-01'")
        take_over_stalled(store, dreamd.settings, NOW)
        with pytest.raises(JobLostError), fenced(store, job_id).transaction():
            pass
    assert jobs(dreamd) == []
    assert "3 workers died" in dreamd.json("status")["phases"]["deep"]["problem"]


def test_a_worker_that_has_slept_keeps_its_job(dreamd, store, put):
    put(Job("deep", "a"))
    take(dreamd)
    ((worker_id,),) = dreamd.sql("UPDATE procrastinate_workers SET last_heartbeat = '2020-01-01' RETURNING id")
    with store.transaction() as connection:
        assert [queue.check_in(connection, each, 60) for each in (worker_id, worker_id + 1)] == [True, False]
    take_over_stalled(store, dreamd.settings, NOW)
    assert jobs(dreamd) == [{"scope": "a"}]


def test_a_scope_waits_once_however_often_it_is_queued(dreamd, store, put):
    dreamd.sql("INSERT INTO scopes SELECT 'p' || n, 'p' || n FROM generate_series(1, 500) n")
    for _ in range(2):
        with store.transaction() as connection:
            queue_scopes(connection, "deep")
    assert dreamd.sql("SELECT count(*), count(DISTINCT args) FROM procrastinate_jobs") == [(500, 500)]


def test_a_persons_jobs_run_one_at_a_time_and_the_most_urgent_first(dreamd, store, put):
    put(Job("deep", "a"), Job("deep", "a/x"), Job("rem", "b"), Job("light", "b"), Job("lift", "b"), Job("deep", "b"))
    take(dreamd)
    done = work_off(dreamd, store, NOW, lambda *_: None)
    assert [(job.phase, job.scope) for job in done] == [(phase, "b") for phase in ("deep", "lift", "light", "rem")]


def test_a_job_follows_its_scope_through_a_rename(dreamd, store, put):
    dreamd.run("ingest", dreamd.transcript(said("03-02", "Never row alone.", scope="me/old")))
    put(Job("deep", "me/old"))
    dreamd.run("rename", "me/old", "me/new")
    work_off(dreamd, store, NOW)
    assert dreamd.sql("SELECT scope FROM runs WHERE kind = 'dream'") == [("me/new",)]
    assert dreamd.sql("SELECT scope FROM scopes") == [("me/new",)]


def test_a_pause_ends_the_orders_placed_before_it_and_no_others(dreamd, store):
    dreamd.run("ingest", dreamd.transcript(said("03-02", "Never row alone.")))
    for paused_since in (NOW.replace(hour=4), NOW.replace(hour=2)):
        order(store, "me")
        serve_orders(dreamd, store, NOW, paused_since=paused_since)
    assert dreamd.sql("SELECT ended, problem, cardinality(run_ids) FROM orders ORDER BY id") == [
        (True, "it was interrupted; me: it was interrupted", 0),
        (True, None, 1),
    ]


def test_a_restore_empties_the_queue_and_open_orders_come_back(dreamd, store, put):
    dreamd.run("ingest", dreamd.transcript(said("03-02", "Never row alone.")))
    order(store, "me")
    for _ in range(2):
        with store.transaction() as connection:
            queue_orders(connection)
    put(Job("deep", "gone"))
    assert jobs(dreamd) == [{"order": 1}, {"scope": "gone"}]
    assert "procrastinate" not in dreamd.run("export").stdout
    dreamd.run("restore", dreamd.json("backup")["path"], "--replace")
    assert jobs(dreamd) == []
    serve_orders(dreamd, store, NOW)
    assert dreamd.texts() == ["Never row alone."]


def test_an_import_cannot_fill_the_queue(dreamd, put):
    header = dreamd.run("export").stdout.splitlines()[0]
    (path := dreamd.home / "export").write_text(header + '\n{"table": "procrastinate_jobs", "row": {}}\n{"rows": 1}\n')
    assert "names a table" in dreamd.run("import", path, exits=1).stderr


def test_the_queue_is_created_once(dreamd, store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install_queue, [store] * 4))
    assert jobs(dreamd) == []


def test_an_older_queue_is_upgraded_and_a_newer_one_refused(dreamd, store):
    first, *_, last = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    with store.transaction() as connection:
        queue._apply(connection, first.read_text(), first.stem)
    install_queue(store)
    assert dreamd.sql("SELECT obj_description('procrastinate_jobs'::regclass)") == [(last.stem,)]
    assert take(dreamd) is None
    dreamd.sql("COMMENT ON TABLE procrastinate_jobs IS '99'")
    with pytest.raises(DreamdError, match="upgrade procrastinate"):
        install_queue(store)
