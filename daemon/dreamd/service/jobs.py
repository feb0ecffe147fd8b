"""Does the service's jobs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import structlog
from sqlalchemy import func, select, union

from dreamd.actions.inbox import refresh
from dreamd.app import App
from dreamd.config.schema import Settings, Source
from dreamd.dream.notify import notify
from dreamd.dream.run import run_dream, run_lift, run_light, run_rem
from dreamd.errors import describe
from dreamd.intake.ingest import Intake, ingest, read_sources
from dreamd.interrupts import DeadlinePassed, deadline
from dreamd.publish.files import was_edited
from dreamd.service.agenda import Job, finish_job, take_job
from dreamd.store.database import Store
from dreamd.store.runs import Run
from dreamd.store.scopes import known_scopes
from dreamd.store.tables import affects, backlog, focus, scopes
from dreamd.tidy.in_place import EditedMeanwhileError, tidy_in_place
from dreamd.tidy.sessions import Sessions


@dataclass(frozen=True)
class Failure:
    reason: str
    already_notified: bool = False
    """Whether [notify] has had it already."""


def work_next(
    store: Store, settings: Settings, clock: Callable[[], datetime], do: Callable[[Job, datetime], Failure | None]
) -> bool:
    """Takes the next job that is due, has it done and records how it went. False if none was due."""
    now = clock()
    with store.transaction() as connection:
        job = take_job(connection, settings, now) if settings.enabled else None
    if job is None:
        return False
    record_end(store, settings, job, do(job, now), clock())
    return True


def record_end(store: Store, settings: Settings, job: Job, failure: Failure | None, now: datetime) -> None:
    if failure:
        structlog.get_logger().error(f"{job.phase} failed", scope=job.scope, reason=failure.reason)
    with store.transaction() as connection:
        is_new = finish_job(connection, job, failure.reason if failure else None, now)
    if failure and is_new and not failure.already_notified:
        notify(settings.notify, outcome="failed", reason=f"{job.phase}: {failure.reason}", scope=job.scope)


def perform(job: Job, app: App) -> Failure | None:
    try:
        if job.scope:
            run = run_dream(app, job.scope, gated=True, scheduled=True)
            return Failure(run.reason, already_notified=True) if run.outcome in ("failed", "partial") else None
        if job.phase == "lift":
            problems = _for_each(_people_with_projects(app.store), partial(run_lift, app))
        else:
            with deadline(app.settings.budget.deadline_seconds):
                problems = {"light": _light, "rem": _rem, "tidy": _tidy}[job.phase](app)
    except (Exception, DeadlinePassed) as error:
        problems = [describe(error)]
    return Failure("; ".join(problems[:10])) if problems else None


def _light(app: App) -> list[str]:
    intake = ingest(app.store, app.settings.source, app.settings, app.home, app.now)
    for problem in intake.problems:
        structlog.get_logger().warning("skipped", place=problem.place, reason=problem.reason)
    # In a cluster that part is the workers'.
    problems = [] if app.settings.cluster.enabled else _for_each(_waiting(app.store), partial(run_light, app))
    if app.settings.keeps_files:
        with app.store.transaction() as connection:
            edited = [scope for scope in known_scopes(connection) if was_edited(app.home, scope)]
        problems += _for_each(edited, lambda scope: refresh(app, scope))
    return [f"could not read {failure}" for failure in intake.failures] + problems


def _rem(app: App) -> list[str]:
    with app.store.transaction() as connection:
        due = sorted(connection.scalars(union(*(select(each.c.scope) for each in (backlog, affects, focus)))))
    return _for_each(due, partial(run_rem, app))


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


def _for_each(names: Iterable[str], work: Callable[[str], Run | list[str] | None]) -> list[str]:
    """One failing scope does not stop the rest."""
    problems = []
    for scope in names:
        try:
            result = work(scope)
            if isinstance(result, Run):
                result = [f"{scope}: {result.reason}"] if result.outcome == "failed" else []
            problems += result or []
        except Exception as error:
            problems.append(f"{scope}: {describe(error)}")
    return problems


def _waiting(store: Store) -> list[str]:
    with store.transaction() as connection:
        return sorted(connection.scalars(select(backlog.c.scope).distinct()))


def _people_with_projects(store: Store) -> list[str]:
    query = select(scopes.c.person).where(scopes.c.scope != scopes.c.person).group_by(scopes.c.person)
    with store.transaction() as connection:
        return sorted(connection.scalars(query.having(func.count() > 1)))
