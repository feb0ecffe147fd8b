"""What a page says of the act that led to it. The address names only a number, so no link can put words there."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlalchemy import func, select

from dreamd.api import Client, NotFoundError
from dreamd.store.runs import find_run, of_run
from dreamd.store.tables import ledger

_DONE = {
    "correct": "Corrected. No dream will rewrite it.",
    "remember": "Kept.",
    "dispute": "Disputed. It has left the prompt, and returns only if you say it again.",
    "forget": "Forgotten. It has left the prompt and recall.",
    "apply": "Applied.",
    "reject": "Rejected. It will not be proposed again.",
}


@dataclass(frozen=True)
class Notice:
    heading: str
    lines: list[str] = field(default_factory=list)
    undo: int | None = None
    bad: bool = False


def notice_for(memory: Client, query: Mapping[str, str]) -> Notice | None:
    try:
        if done := _number(query.get("done", "")):
            return _of_act(memory, done, unwritten="unwritten" in query)
        if job := _number(query.get("job", "")):
            return _of_job(memory, job)
    except NotFoundError:
        pass
    return None


def _of_act(memory: Client, run_id: int, *, unwritten: bool) -> Notice:
    with memory.store.transaction() as connection:
        run = find_run(connection, run_id, memory.scope)
        changed = connection.scalar(select(func.count()).where(of_run(ledger, run)))
    lines = [f"Left as it is: {conflict}." for conflict in run.read.get("conflicts", ())]
    lines += ["A file could not be written. The full check under Health says why."] if unwritten else []
    return Notice(_DONE.get(run.kind, run.reason), lines, run.id if changed and run.kind != "reject" else None)


def _of_job(memory: Client, job_id: int) -> Notice | None:
    job = memory.job(job_id)
    lines = [f"{run.scope}: {run.reason}" for run in job.runs if run.outcome in ("dreamed", "partial")]
    if job.problem:
        return Notice("The dream did not finish.", [job.problem, *lines], bad=True)
    return Notice("Consolidated." if lines else "There was nothing to change.", lines) if job.state == "done" else None


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 16 else 0
