"""Does each job, and records what its end means for its order, the queue and `dreamd status`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import structlog
from sqlalchemy import Connection

from dreamd.actions.inbox import refresh
from dreamd.app import App
from dreamd.config.schema import Source
from dreamd.dream.run import run_dream, run_lift, run_light, run_rem
from dreamd.errors import LockedError, describe
from dreamd.intake.ingest import Intake, ingest, read_sources
from dreamd.interrupts import DeadlinePassed, deadline
from dreamd.publish.files import was_edited
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.service.schedule import queue_embedding, queue_scopes, tick_name
from dreamd.store.locks import hold_lease
from dreamd.store.passages import count_unembedded
from dreamd.store.queue import Job, add_run, advance_order, count_waiting_for_order, defer, open_order, set_unread
from dreamd.store.runs import Run
from dreamd.store.schedule import paused_since, set_scope_problem, set_tick_problem
from dreamd.store.scopes import busy_until, known_scopes, scopes_from
from dreamd.tidy.in_place import EditedMeanwhileError, tidy_in_place
from dreamd.tidy.sessions import Sessions

MOST_PROBLEMS = 10
# After this long, embedding gives way to any other job that is due.
_EMBEDDING_TURN_SECONDS = 30.0


@dataclass(frozen=True)
class Failure:
    reason: str
    has_run: bool = False
    """A run records the failure, and has told [notify] of it."""


def perform(job: Job, app: App) -> Failure | None:
    """Does the job, and returns what went wrong."""
    try:
        if job.scope and job.phase == "deep":
            return _dream(app, job.scope, job.order)
        if job.scope and job.phase == "lift":
            run = run_lift(app, job.scope)
            return Failure(run.reason, has_run=True) if run.outcome == "failed" else None
        with deadline(app.settings.budget.deadline_seconds):
            if job.scope and job.phase == "embed":
                _embed(app, job.scope)
                return None
            if job.scope:
                # A dream that holds the scope does this work itself.
                with suppress(LockedError), hold_lease(app.store, job.scope, light=True):
                    (run_light if job.phase == "light" else run_rem)(app, job.scope)
                return None
            problems = _tidy(app) if job.phase == "tidy" else _read(app, job.order)
    except (Exception, DeadlinePassed) as error:
        return Failure(describe(error))
    if problems and job.order:
        # The paths may be another person's.
        return Failure("a source could not be read; see `dreamd doctor`")
    return Failure("; ".join(problems[:MOST_PROBLEMS])) if problems else None


def record_end(connection: Connection, job: Job, failure: Failure | None, now: datetime) -> bool:
    """Records how the job went and queues what follows it. Tells whether [notify] should hear of the failure."""
    problem = failure.reason if failure else None
    # A turn of embedding that failed is tried again after the next job, or when the sources are next read.
    if job.scope and not (job.phase == "embed" and failure):
        queue_embedding(connection, person_of(job.scope), after_order=bool(job.order) or job.after_order)
    if job.order:
        _advance_order(connection, job, job.order, problem)
        return False
    if job.scope:
        has_run = bool(failure and failure.has_run)
        # The status shows a failed dream by its run.
        shown = None if has_run and job.phase == "deep" else problem
        return set_scope_problem(connection, job.phase, job.scope, shown, now) and not has_run
    if job.phase == "tidy":
        return set_tick_problem(connection, tick_name("tidy", job.host), problem)
    # One source that cannot be read must not hold up what the others gave.
    queue_scopes(connection, job.phase)
    queue_scopes(connection, "embed")
    return set_tick_problem(connection, tick_name("light", job.host), problem)


def _advance_order(connection: Connection, job: Job, order_id: int, problem: str | None) -> None:
    if not (order := open_order(connection, order_id)):
        return
    if job.scope:
        problem = problem and f"{job.scope}: {problem}"
    elif not count_waiting_for_order(connection, order_id):
        defer(connection, [Job("deep", scope, order=order_id) for scope in scopes_from(connection, order.scope)])
    advance_order(connection, order, problem, ended=not count_waiting_for_order(connection, order_id))


def _dream(app: App, scope: str, order_id: int | None) -> Failure | None:
    """Dreams behind the gates, unless the dream was ordered."""

    def note(run: Run) -> None:
        if order_id:
            with app.store.transaction() as connection:
                add_run(connection, scope, order_id, run.id)

    run = run_dream(app, scope, gated=not order_id, scheduled=not order_id, on_start=note)
    unfinished = run.outcome == "failed" or (run.outcome == "partial" and not order_id)
    if run.outcome == "skipped":
        # If either began just after the job was taken, the scope must not lose its night.
        with app.store.transaction() as connection:
            unfinished = bool(paused_since(connection) or busy_until(connection, scope, app.now))
    return Failure(run.reason, has_run=True) if unfinished else None


def _embed(app: App, person: str) -> None:
    """Embeds for one turn, which ends well within the job's deadline."""
    seconds = min(_EMBEDDING_TURN_SECONDS, app.settings.budget.deadline_seconds / 4)
    count = fill_vectors(app.store, app.embedder, person, seconds=seconds)
    with app.store.transaction() as connection:
        left = count_unembedded(connection, person)
    structlog.get_logger().info("embedded", person=person, passages=count, left=left)


def _read(app: App, order_id: int | None) -> list[str]:
    """Reads this host's sources, and takes in edits of its MEMORY.md files."""
    intake = ingest(app.store, app.settings.source, app.settings, app.home, app.now)
    for problem in intake.problems:
        structlog.get_logger().warning("skipped", place=problem.place, reason=problem.reason)
    with app.store.transaction() as connection:
        if order_id:
            set_unread(connection, order_id, list(map(str, [*intake.failures, *intake.problems])))
        scopes = known_scopes(connection) if app.settings.keeps_files else []
    edited = [scope for scope in scopes if was_edited(app.home, scope)]
    return [f"could not read {failure}" for failure in intake.failures] + _for_each(edited, partial(refresh, app))


def _tidy(app: App) -> list[str]:
    settings, log, intake = app.settings, structlog.get_logger(), Intake()
    tables = {str(table.path): table for table in settings.tidy}

    def tidy(name: str) -> None:
        table = tables[name]
        sources = [Source.model_construct(path=path) for path in table.sessions]
        sessions = Sessions(read_sources(sources, settings, app.home, intake), settings.zone)
        try:
            plan, backup = tidy_in_place(app.home, table.path, sessions, table.max_removals, scheduled=True)
        except EditedMeanwhileError as error:
            log.warning("tidy waits for its next time", folder=name, reason=str(error))
            return
        log.info("tidied", folder=name, edits=len(plan.edits), left=len(plan.refusals), backup=backup and str(backup))

    return _for_each(tables, tidy) + [f"could not read {failure}" for failure in intake.failures]


def _for_each(names: Iterable[str], work: Callable[[str], list[str] | None]) -> list[str]:
    """Does the work for every name, even if some fail, and returns the problems."""
    problems = []
    for name in names:
        try:
            problems += work(name) or []
        except Exception as error:
            problems.append(f"{name}: {describe(error)}")
    return problems
