from typing import Literal

from fastapi import APIRouter, Response

from dreamd.web.site.changes import tell_proposal
from dreamd.web.site.night import PAGE, after
from dreamd.web.site.visit import Number, Reader, Writer
from dreamd.web.v1 import Id

router = APIRouter()


@router.get("/inbox")
def listing(visit: Reader, page: Number = 1) -> Response:
    items = visit.memory.inbox(limit=PAGE, offset=(page - 1) * PAGE)
    return visit.page("inbox", items=[(item, tell_proposal(item.changes)) for item in items], page=page, size=PAGE)


@router.post("/inbox/{item_id}/{decision}")
def decide(visit: Writer, item_id: Id, decision: Literal["apply", "reject"]) -> Response:
    return after(visit, "/inbox", visit.memory.decide(item_id, apply=decision == "apply"))
