"""Shows the morning's review, last night, any earlier run and a dream in progress."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from dreamd.api import records
from dreamd.api.browse.review import review
from dreamd.api.browse.runs import failed_dreams, last_night, reading_progress, run_list, run_report, unread_by_job
from dreamd.web.access import admin_for
from dreamd.web.site.visit import PAGE_SIZE, Notice, OnceRoute, PageNumber, Reader, Visit, Writer
from dreamd.web.v1 import Id

router = APIRouter(route_class=OnceRoute)
_ROWS_TO_REVIEW, _ROWS_OF_A_DREAM, _OTHER_RUNS = 20, 12, 8


@router.get("/")
def morning(visit: Reader, page: PageNumber = 1) -> Response:
    found = review(visit.memory, offset=(page - 1) * _ROWS_TO_REVIEW, limit=_ROWS_TO_REVIEW)
    night, failed = last_night(visit.memory), failed_dreams(visit.memory)
    return visit.paged("review", page, found.total, size=_ROWS_TO_REVIEW, review=found, night=night, failed=failed)


@router.get("/inbox")
def inbox(visit: Reader) -> Response:
    return visit.redirect("/")


@router.get("/night")
def night(visit: Reader) -> Response:
    found = last_night(visit.memory)
    return visit.page(
        "night",
        night=found,
        reports=[run_report(visit.memory, run.id, limit=_ROWS_OF_A_DREAM) for run in found.dreams],
        failed=failed_dreams(visit.memory),
        runs=run_list(visit.memory, offset=0, limit=_OTHER_RUNS)[0],
    )


@router.get("/runs")
def all_runs(visit: Reader, page: PageNumber = 1) -> Response:
    runs, total = run_list(visit.memory, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.paged("runs", page, total, runs=runs)


@router.get("/runs/{run_id}")
def one_run(visit: Reader, run_id: Id, page: PageNumber = 1) -> Response:
    report = run_report(visit.memory, run_id, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.paged("run", page, report.total, report=report)


@router.post("/dreams")
def consolidate(visit: Writer) -> Response:
    job = visit.memory.order_dream()
    visit.service.wake()
    return visit.redirect(f"/dreams/{job.id}")


@router.get("/dreams/{job_id}")
def progress(visit: Reader, job_id: Id) -> Response:
    job = visit.memory.job(job_id)
    if job.state in ("done", "failed"):
        return visit.tell(_job_notice(visit, job), visit.link("/"))
    current = next((run for run in job.runs if run.seconds is None), None)
    read, total = reading_progress(visit.memory, current.scope if current else job.scope)
    return visit.page("progress", job=job, current=current, read=read, total=total)


def _job_notice(visit: Visit, job: records.Job) -> Notice:
    dreamed = [run for run in job.runs if run.outcome in ("dreamed", "partial")]
    problems = [f"Not read: {each}" for each in unread_by_job(visit.memory, job.id)]
    if problems:
        problems.append("Correct the file, or the `[[source]]` path in the config, and consolidate again.")
        heading = "Consolidated, but not everything was read."
    else:
        heading = "Consolidated." if dreamed else "There was nothing to change."
    if job.problem and (not problems or any(run.outcome == "failed" for run in job.runs)):
        heading = "The dream did not finish."
        problems.insert(0, f"{job.problem}. The full check under Health says what to change.")
    return Notice(
        heading,
        reports=[run_report(visit.memory, run.id, limit=_ROWS_OF_A_DREAM) for run in dreamed],
        problems=[[(problem, None)] for problem in problems],
    )


@router.post("/pause")
def pause(visit: Writer, paused: Annotated[bool, Form()], back: Annotated[str, Form()] = "/") -> Response:
    admin_for(visit.service).set_paused(paused)
    visit.service.wake()
    return visit.tell(Notice("Dreaming is paused." if paused else "Dreaming is on.", paused=paused), back)
