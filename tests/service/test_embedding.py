"""The service embeds in short turns, behind all its other work."""

from datetime import UTC, datetime, timedelta

import pytest

from dreamd.recall import vectors
from dreamd.service import jobs
from dreamd.service.jobs import Failure, perform
from dreamd.store.queue import Job, defer, install_queue, place_order
from harness import said
from jobs import serve, serve_orders, work_off

NOW = datetime(2026, 6, 1, 2, tzinfo=UTC)


@pytest.fixture(autouse=True)
def three_turns(store, ingest_only, monkeypatch):
    monkeypatch.setattr(vectors, "_BATCH", 1)
    monkeypatch.setattr(jobs, "_EMBEDDING_TURN_SECONDS", 0)
    install_queue(store)
    ingest_only(*(said(f"03-0{day}", f"note {day}", scope=f"me/{day % 2}") for day in (1, 2, 3)))


def put(store, job):
    with store.transaction() as connection:
        defer(connection, [job])


def order(store):
    with store.transaction() as connection:
        place_order(connection, "me", NOW)


def waiting(dreamd):
    return dreamd.json("status")["unembedded"]


def test_a_dream_that_comes_up_goes_between_two_turns(dreamd, store):
    def with_a_dream_meanwhile(job, app):
        if job.phase == "embed" and waiting(dreamd) == 3:
            put(store, Job("deep", "me/1"))
        return perform(job, app)

    done = serve(dreamd, store, NOW, with_a_dream_meanwhile)
    assert done == ["light", "light me/0", "light me/1", "embed me", "deep me/1", "embed me", "embed me"]
    assert waiting(dreamd) == 0


def test_a_retry_neither_holds_embedding_up_nor_waits_for_it(dreamd, store):
    def failing_dream(job, app):
        if job.phase == "deep":
            return Failure("no")
        if waiting(dreamd) == 2:
            dreamd.sql("UPDATE procrastinate_jobs SET scheduled_at = now() WHERE task_name = 'deep'")
        return perform(job, app)

    put(store, Job("deep", "me/1"))
    done = work_off(dreamd, store, NOW, failing_dream)
    assert [job.phase for job in done] == ["deep", "embed", "embed", "deep", "embed"]


def test_an_order_ends_before_its_messages_are_embedded(dreamd, store):
    def look(job, app):
        if job.phase == "embed":
            ended.extend(dreamd.sql("SELECT ended, problem FROM orders"))
        return perform(job, app)

    ended = []
    order(store)
    serve_orders(dreamd, store, NOW, do=look)
    assert (ended, waiting(dreamd)) == ([(True, None)] * 3, 0)


def test_a_pause_stops_the_embedding_after_an_order_too(dreamd, store):
    def pausing(job, app):
        if job.phase == "embed":
            dreamd.run("pause")
        return perform(job, app)

    order(store)
    serve_orders(dreamd, store, NOW, do=pausing)
    assert waiting(dreamd) == 2
    dreamd.run("pause", "--end")
    work_off(dreamd, store, NOW)
    assert waiting(dreamd) == 0


def test_a_failure_is_told_once_and_tried_again_when_the_sources_are_next_read(dreamd, store, endpoint):
    dreamd.configure(f'{endpoint.config()}[notify]\nwebhook = "http://127.0.0.1:{endpoint.server_port}/hook"')
    endpoint.fault = lambda texts: (401, {}) if "note 2" in texts else None
    serve(dreamd, store, NOW)
    assert serve(dreamd, store, NOW + timedelta(minutes=30)) == ["light", "embed me"]
    assert (waiting(dreamd), len(endpoint.hooks)) == (2, 1)
    assert "answered 401" in dreamd.json("status")["embedding_problem"]
    assert "embedding failed, with 2 passages left" in dreamd.run("doctor", exits=1).stdout
    endpoint.fault = lambda _: None
    serve(dreamd, store, NOW + timedelta(hours=1))
    assert (waiting(dreamd), dreamd.json("status")["embedding_problem"]) == (0, None)
