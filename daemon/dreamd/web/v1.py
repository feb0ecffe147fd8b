"""Defines the routes under /v1. Each is one call of the Python API."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from dreamd.api import Client, Message, records
from dreamd.api.client import MOST_WEEKS
from dreamd.checks import LONGEST_REQUESTED
from dreamd.dream.gates import MOST_BUSY_MINUTES
from dreamd.publish.report import Report
from dreamd.recall import MOST_RESULTS
from dreamd.recall.search import LONGEST_QUERY
from dreamd.scopes import LONGEST_SCOPE
from dreamd.web.access import client_for

MOST_MESSAGES = 500


class Problem(BaseModel):
    detail: str


_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "It cannot be done as asked",
        401: "No token, or an unknown one",
        403: "Another person's scope, or not an agent's to do",
        404: "No such id within the scope's reach",
        409: "A dream is in the way",
        422: "The request has the wrong shape",
        429: "Too many requests; see Retry-After",
        503: "The database or a model is down",
    }.items()
}
# The guard has checked the token by now. This only describes it.
router = APIRouter(prefix="/v1", dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_PROBLEMS)


def _client(
    request: Request,
    scope: Annotated[
        str | None, Query(max_length=LONGEST_SCOPE, description="Such as me/shop. Default: the token's person, or me.")
    ] = None,
) -> Client:
    return client_for(request.app.state.service, request.state.grant, scope)


Memory = Annotated[Client, Depends(_client)]
Id = Annotated[int, Path(ge=1, le=10**15)]
Limit = Annotated[int, Query(ge=1, le=MOST_RESULTS)]
Words = Annotated[str, Field(min_length=1, max_length=LONGEST_REQUESTED)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Messages(Body):
    messages: list[Message] = Field(max_length=MOST_MESSAGES)


class Text(Body):
    text: Words


class Statement(Text):
    core: bool = False


class Suggestion(Body):
    text: Words | None = None


class Destination(Body):
    scope: str = Field(max_length=LONGEST_SCOPE)


class Sharing(Body):
    shared: bool = True


class Purge(Body):
    words: list[Words] = Field([], max_length=50)


class Question(Body):
    query: str = Field(max_length=LONGEST_QUERY)
    limit: int = Field(10, ge=1, le=MOST_RESULTS)
    budget: int | None = Field(None, ge=1)
    as_of: datetime | None = None
    peek: bool = False
    everywhere: bool = False


class Thumb(Body):
    thumb: Literal["up", "down"]
    text: str = Field("", max_length=LONGEST_REQUESTED)


class Affect(Body):
    name: str = Field(min_length=1, max_length=40)
    value: float = Field(ge=0, le=1)


class Wait(Body):
    minutes: int = Field(30, ge=0, le=MOST_BUSY_MINUTES)


@router.post("/messages", description=Client.add_messages.__doc__)
def add_messages(memory: Memory, body: Messages) -> records.Stored:
    return memory.add_messages(body.messages)


@router.post("/notes", description=Client.note.__doc__)
def note(memory: Memory, body: Text) -> records.Stored:
    return memory.note(body.text)


@router.post("/recall", description=Client.recall.__doc__)
def recall(memory: Memory, body: Question) -> list[records.Result]:
    return memory.recall(body.query, **body.model_dump(exclude={"query"}))


@router.get("/context", description=Client.context.__doc__)
def context(memory: Memory) -> records.Context:
    return memory.context()


@router.get("/report", description=Client.report.__doc__)
def report(memory: Memory, weeks: Annotated[int, Query(ge=1, le=MOST_WEEKS)] = 12) -> Report:
    return memory.report(weeks=weeks)


@router.get("/memories", description=Client.memories.__doc__)
def memories(
    memory: Memory, everything: Annotated[bool, Query(alias="all")] = False, as_of: datetime | None = None
) -> list[records.Memory]:
    return memory.memories(everything=everything, as_of=as_of)


@router.post("/memories", description=Client.remember.__doc__)
def remember(memory: Memory, body: Statement) -> records.Act:
    return memory.remember(body.text, core=body.core)


@router.get("/memories/{memory_id}", description=Client.why.__doc__)
def why(memory: Memory, memory_id: str) -> records.Explanation:
    return memory.why(memory_id)


@router.post("/memories/{memory_id}/correct", description=Client.correct.__doc__)
def correct(memory: Memory, memory_id: str, body: Text) -> records.Act:
    return memory.correct(memory_id, body.text)


@router.post("/memories/{memory_id}/core", description=Client.make_core.__doc__)
def make_core(memory: Memory, memory_id: str) -> records.Act:
    return memory.make_core(memory_id)


@router.post("/memories/{memory_id}/dispute", description=Client.dispute.__doc__)
def dispute(memory: Memory, memory_id: str) -> records.Act:
    return memory.dispute(memory_id)


@router.post("/memories/{memory_id}/forget", description=Client.forget.__doc__)
def forget(memory: Memory, memory_id: str) -> records.Act:
    return memory.forget(memory_id)


@router.post("/memories/{memory_id}/purge", description=Client.purge.__doc__)
def purge(memory: Memory, memory_id: str, body: Purge | None = None) -> records.Act:
    return memory.purge(memory_id, words=body.words if body else ())


# It is a POST so that the words stay out of the address, which proxies log.
@router.post("/memories/{memory_id}/purge/preview", description=Client.preview_purge.__doc__)
def preview_purge(memory: Memory, memory_id: str, body: Purge | None = None) -> records.Erasure:
    return memory.preview_purge(memory_id, words=body.words if body else ())


@router.post("/memories/{memory_id}/move", description=Client.move.__doc__)
def move(memory: Memory, memory_id: str, body: Destination) -> records.Act:
    return memory.move(memory_id, body.scope)


@router.post("/memories/{memory_id}/share", description=Client.share.__doc__)
def share(memory: Memory, memory_id: str, body: Sharing | None = None) -> records.Act:
    return memory.share(memory_id, shared=body.shared if body else True)


@router.post("/memories/{memory_id}/suggest", description=Client.suggest.__doc__)
def suggest(memory: Memory, memory_id: str, body: Suggestion) -> records.Item:
    return memory.suggest(memory_id, body.text)


@router.post("/feedback", description=Client.feedback.__doc__)
def feedback(memory: Memory, body: Thumb) -> records.Act:
    return memory.feedback(up=body.thumb == "up", text=body.text)


@router.get("/affect", description="The scope's affect values.")
def affects(memory: Memory) -> dict[str, float]:
    return memory.affect()


@router.post("/affect", description=Client.affect.__doc__)
def report_affect(memory: Memory, body: Affect) -> dict[str, float]:
    return memory.affect(body.name, body.value)


@router.post("/busy", description=Client.busy.__doc__)
def busy(memory: Memory, body: Wait) -> records.Busy:
    return memory.busy(body.minutes)


@router.get("/inbox", description=Client.inbox.__doc__)
def inbox(memory: Memory) -> list[records.Item]:
    return memory.inbox()


@router.post("/inbox/{item_id}/{decision}", description=Client.decide.__doc__)
def decide(memory: Memory, item_id: Id, decision: Literal["apply", "reject"]) -> records.Act:
    return memory.decide(item_id, apply=decision == "apply")


@router.get("/diary", description=Client.diary.__doc__)
def diary(memory: Memory, day: date | None = None, limit: Limit = 50) -> list[records.Reflection | records.DiaryEntry]:
    return memory.diary(day, limit=limit)


@router.get("/runs", description=Client.runs.__doc__)
def runs(memory: Memory, limit: Limit = 50) -> list[records.Run]:
    return memory.runs(limit=limit)


@router.get("/runs/{run_id}", description=Client.diff.__doc__)
def diff(memory: Memory, run_id: Id) -> records.Diff:
    return memory.diff(run_id)


@router.post("/runs/{run_id}/undo", description=Client.undo.__doc__)
def undo(memory: Memory, run_id: Id) -> records.Act:
    return memory.undo(run_id)


@router.post("/dreams", status_code=202, description="Queues a dream over the scope and those below it.")
def order_dream(memory: Memory, request: Request, response: Response) -> records.Job:
    job = memory.order_dream()
    request.app.state.service.wake()
    response.headers["Location"] = f"/v1/dreams/{job.id}?scope={job.scope}"
    return job


@router.get("/dreams/{job_id}", description=Client.job.__doc__)
def job(memory: Memory, job_id: Id) -> records.Job:
    return memory.job(job_id)
