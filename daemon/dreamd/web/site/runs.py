"""Shows last night, any earlier run, a dream in progress and the inbox."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from dreamd.api import browse
from dreamd.web.access import admin_for
from dreamd.web.site.visit import PAGE_SIZE, PageNumber, Reader, Writer
from dreamd.web.v1 import Id

router = APIRouter()


@router.get("/")
def last_night(visit: Reader) -> Response:
    return visit.page("night", night=browse.last_night(visit.memory))


@router.get("/runs")
def all_runs(visit: Reader, page: PageNumber = 1) -> Response:
    runs, total = browse.run_list(visit.memory, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.page("runs", runs=runs, page=page, size=PAGE_SIZE, total=total)


@router.get("/runs/{run_id}")
def one_run(visit: Reader, run_id: Id, page: PageNumber = 1) -> Response:
    report = browse.run_report(visit.memory, run_id, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.page("run", report=report, page=page, size=PAGE_SIZE)


@router.post("/runs/{run_id}/undo")
def undo(visit: Writer, run_id: Id) -> Response:
    act = visit.memory.undo(run_id)
    return visit.redirect_after(act, f"/runs/{act.id}")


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
    read, total = browse.reading_progress(visit.memory, current.scope if current else job.scope)
    return visit.page("progress", job=job, current=current, read=read, total=total, still=still)


@router.post("/pause")
def pause(visit: Writer, paused: Annotated[bool, Form()]) -> Response:
    admin_for(visit.service).set_paused(paused)
    visit.service.wake()
    return visit.redirect("/")


@router.get("/inbox")
def inbox(visit: Reader, page: PageNumber = 1) -> Response:
    items = browse.inbox(visit.memory, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.page("inbox", items=items, page=page, size=PAGE_SIZE)


@router.post("/inbox/{item_id}/{decision}")
def decide(visit: Writer, item_id: Id, decision: Literal["apply", "reject"]) -> Response:
    return visit.redirect_after(visit.memory.decide(item_id, apply=decision == "apply"), "/inbox")
