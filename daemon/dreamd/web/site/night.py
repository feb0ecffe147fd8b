"""Last night, any earlier run, and a dream on order."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Response
from sqlalchemy import Connection, exists, func, select

from dreamd.api import records
from dreamd.store import tables
from dreamd.store.backlog import is_unread
from dreamd.store.inbox import is_waiting
from dreamd.store.runs import Reflection, Run, find_run, load_reflections, load_refusals, load_runs, of_run
from dreamd.store.schedule import set_paused
from dreamd.store.tables import at_or_below, backlog, in_scope, reflections, runs
from dreamd.web.site.changes import Told, sections_of
from dreamd.web.site.visit import Number, Reader, Visit, Writer
from dreamd.web.v1 import Id

router = APIRouter()
PAGE = 40
_ON_THE_FRONT, _DREAMS_ON_THE_FRONT, _EARLIER, _REFUSALS = 12, 4, 12, 20
_ONE_NIGHT = timedelta(hours=6)


@dataclass(frozen=True)
class Story:
    run: Run
    reflection: Reflection | None
    sections: dict[str, list[Told]]
    total: int
    refusals: list[records.Refusal]
    refused: int
    held: int
    undone_by: int | None


@router.get("/")
def last_night(visit: Reader) -> Response:
    scope = visit.memory.scope
    happened = (at_or_below(runs, scope), runs.c.outcome.not_in(("skipped", "running")))
    with visit.memory.store.transaction() as connection:
        dreams = load_runs(connection, *happened, runs.c.outcome != "done", limit=100)
        night = [run for run in dreams if dreams[0].started_at - run.started_at < _ONE_NIGHT]
        # A failure that a retry has mended is history, and a quiet dream hides nothing that another did.
        latest = {run.scope: run for run in reversed(night)}
        told = [run for run in night if run.outcome in ("dreamed", "partial") or latest[run.scope] is run]
        told = sorted(told, key=lambda run: (run.outcome != "failed", run.outcome == "quiet", -run.id))
        told = [run for run in told if run.outcome != "quiet"][:_DREAMS_ON_THE_FRONT] or told[:1]
        stories = [_story(connection, run, 0, _ON_THE_FRONT) for run in told]
        others = runs.c.id.not_in([run.id for run in told]) & (runs.c.outcome != "quiet")
        earlier = load_runs(connection, *happened, others, limit=_EARLIER)
        unread = connection.scalar(select(func.count()).where(at_or_below(backlog, scope)))
    is_recent = not dreams or visit.memory.clock() - dreams[0].started_at < timedelta(hours=36)
    return visit.page("night", stories=stories, earlier=earlier, unread=unread, is_recent=is_recent)


@router.get("/runs")
def all_runs(visit: Reader, page: Number = 1) -> Response:
    with visit.memory.store.transaction() as connection:
        theirs = (at_or_below(runs, visit.memory.scope), runs.c.outcome != "skipped")
        total = connection.scalar(select(func.count()).where(*theirs))
        found = load_runs(connection, *theirs, limit=PAGE, offset=(page - 1) * PAGE)
    return visit.page("runs", runs=found, page=page, size=PAGE, total=total)


@router.get("/runs/{run_id}")
def one_run(visit: Reader, run_id: Id, page: Number = 1) -> Response:
    with visit.memory.store.transaction() as connection:
        story = _story(connection, find_run(connection, run_id, visit.memory.scope), (page - 1) * PAGE, PAGE)
    return visit.page("run", story=story, page=page, size=PAGE)


@router.post("/runs/{run_id}/undo")
def undo(visit: Writer, run_id: Id) -> Response:
    act = visit.memory.undo(run_id)
    return after(visit, f"/runs/{act.id}", act)


@router.post("/dreams")
def consolidate(visit: Writer) -> Response:
    job = visit.memory.order_dream()
    visit.service.wake()
    return visit.redirect(f"/dreams/{job.id}")


@router.get("/dreams/{job_id}")
def progress(visit: Reader, job_id: Id, still: bool = False) -> Response:
    job = visit.memory.job(job_id)
    if job.state in ("done", "failed"):
        return visit.redirect("/", job=job.id)
    current = next((run for run in job.runs if run.seconds is None), None)
    with visit.memory.store.transaction() as connection:
        counts = select(func.count().filter(~is_unread), func.count())
        read, total = connection.execute(counts.where(in_scope(backlog, current.scope if current else job.scope))).one()
    return visit.page("progress", job=job, current=current, read=read, total=total, still=still)


@router.post("/pause")
def pause(visit: Writer, paused: Annotated[bool, Form()]) -> Response:
    with visit.memory.store.transaction() as connection:
        set_paused(connection, visit.memory.clock() if paused else None)
    visit.service.wake()
    return visit.redirect("/")


def after(visit: Visit, path: str, act: records.Act, **query: object) -> Response:
    return visit.redirect(path, done=act.id, unwritten=int(bool(act.unwritten)), **query)


def _story(connection: Connection, run: Run, offset: int, limit: int) -> Story:
    sections, total = sections_of(connection, run, offset, limit)
    undoing = runs.alias()
    undone_again = exists().where(
        undoing.c.person == run.person, undoing.c.reason == func.concat("undid run ", runs.c.id)
    )
    undone = (in_scope(runs, run.scope), runs.c.id > run.id, runs.c.reason == f"undid run {run.id}", ~undone_again)
    return Story(
        run,
        next(iter(load_reflections(connection, of_run(reflections, run), limit=1)), None),
        sections,
        total,
        list(map(records.Refusal.of, load_refusals(connection, run, limit=_REFUSALS))),
        connection.execute(select(func.count()).where(of_run(tables.refusals, run))).scalar_one(),
        connection.execute(select(func.count()).where(of_run(tables.inbox, run), is_waiting)).scalar_one(),
        connection.scalar(select(func.max(runs.c.id)).where(*undone)),
    )
