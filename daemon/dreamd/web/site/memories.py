"""Shows the list of memories and a memory's own page, and takes what a person does there."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from dreamd.api import UsageError, browse
from dreamd.checks import LONGEST_REQUESTED
from dreamd.text.clean import clean, one_line
from dreamd.web.site.visit import PAGE_SIZE, Choice, PageNumber, Reader, Visit, Writer

router = APIRouter()
_MOST_ROWS = 50


@router.get("/memories")
def listing(
    visit: Reader,
    q: Choice = "",
    only: Choice = "",
    tier: Choice = "any",
    status: Choice = "current",
    kind: Choice = "any",
    page: PageNumber = 1,
) -> Response:
    q, only, chosen = one_line(clean(q)), clean(only), {"tier": tier, "status": status, "kind": kind}
    return visit.page(
        "memories",
        found=browse.memory_list(visit.memory, q, only, chosen, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE),
        query=chosen | {"q": q, "only": only},
        choices=browse.FILTER_CHOICES,
        page=page,
        size=PAGE_SIZE,
        longest=LONGEST_REQUESTED,
    )


@router.post("/memories")
def remember(visit: Writer, text: Annotated[str, Form()] = "") -> Response:
    act = visit.memory.remember(text)
    return visit.redirect_after(act, f"/memories/{act.changes[0].memory}")


@router.get("/memories/{memory_id}")
def one_memory(visit: Reader, memory_id: str) -> Response:
    return _page(visit, memory_id)


@router.post("/memories/{memory_id}/correct")
def correct(visit: Writer, memory_id: str, text: Annotated[str, Form()] = "") -> Response:
    try:
        act = visit.memory.correct(memory_id, text)
    except UsageError as error:
        return _page(visit, memory_id, problem=str(error), typed=text)
    return visit.redirect_after(act, f"/memories/{act.changes[0].memory}")


@router.post("/memories/{memory_id}/{action}")
def decide(visit: Writer, memory_id: str, action: Literal["core", "dispute", "forget"]) -> Response:
    memory = visit.memory
    act = {"core": memory.make_core, "dispute": memory.dispute, "forget": memory.forget}[action](memory_id)
    return visit.redirect_after(act, "/memories" if action == "forget" else f"/memories/{act.changes[0].memory}")


def _page(visit: Visit, memory_id: str, problem: str = "", typed: str | None = None) -> Response:
    memory = visit.memory.why(memory_id)
    return visit.page(
        "memory",
        400 if problem else 200,
        memory=memory,
        conversations=browse.conversations(visit.memory, memory.id),
        history=memory.history[::-1][:_MOST_ROWS],
        related=sorted(memory.linked, key=lambda other: other.id in memory.related)[:_MOST_ROWS],
        gauges=browse.gauges(memory.scores),
        problem=problem,
        typed=memory.statement if typed is None else clean(typed),
        longest=LONGEST_REQUESTED,
    )
