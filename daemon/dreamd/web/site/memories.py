"""The list of memories, a memory's own page, and what a person does there."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Form, Query, Response
from sqlalchemy import ColumnElement, Connection, func, select

from dreamd.api import UsageError, records
from dreamd.checks import LONGEST_REQUESTED
from dreamd.dream import scores
from dreamd.recall.search import load_forgotten, without_mentions
from dreamd.scopes import person_of
from dreamd.store.evidence import turns_around
from dreamd.store.memories import find_memory
from dreamd.store.records import SURE_WORTH, Kind, Memory, Source, Status, Tier
from dreamd.store.tables import among, in_scope, memories, passages, within_reach
from dreamd.text.clean import clean, one_line
from dreamd.text.words import search_terms
from dreamd.web.site.night import PAGE, after
from dreamd.web.site.visit import Number, Reader, Visit, Writer

router = APIRouter()
_CONVERSATIONS, _HISTORY, _AROUND = 5, 50, 300
_CHOICES = {
    "tier": ("lasting", *get_args(Tier), "any"),
    "status": (*(each for each in get_args(Status) if each != "purged"), "any"),
    "kind": ("any", *get_args(Kind)),
}
Choice = Annotated[str, Query(max_length=200)]


@dataclass(frozen=True)
class Turn:
    speaker: str
    before: str
    quote: str = ""
    after: str = ""


@router.get("/memories")
def listing(
    visit: Reader,
    q: Choice = "",
    only: Choice = "",
    tier: Choice = "any",
    status: Choice = "current",
    kind: Choice = "any",
    page: Number = 1,
) -> Response:
    memory, q, only = visit.memory, one_line(clean(q)), clean(only)
    chosen = {"tier": tier, "status": status, "kind": kind}
    if wrong := [name for name, value in chosen.items() if value not in _CHOICES[name]]:
        raise UsageError(f"there is no such {wrong[0]}")
    filters = [within_reach(memories, memory.scope), memories.c.status != "purged"]
    filters += [in_scope(memories, only)] if only else []
    filters += [
        memories.c.tier != "episodic" if value == "lasting" else memories.c[name] == value
        for name, value in chosen.items()
        if value != "any"
    ]
    shown = select(memories, func.count().over().label("total")).where(*filters)
    shown = shown.order_by(memories.c.tier != "core", memories.c.tier == "episodic", memories.c.said_at.desc())
    with memory.store.transaction() as connection:
        matching = shown.where(_matches(q, memory.scope)) if q else shown
        rows = connection.execute(matching.order_by(memories.c.id).offset((page - 1) * PAGE).limit(PAGE)).all()
    if by_meaning := bool(q and not rows and page == 1):
        found = (memory.within(only) if only else memory).recall(q, limit=PAGE, peek=True)
        ids = [result.id for result in found if result.id]
        with memory.store.transaction() as connection:
            rows = sorted(connection.execute(shown.where(among(memories.c.id, ids))), key=lambda row: ids.index(row.id))
    return visit.page(
        "memories",
        rows=rows,
        query=chosen | {"q": q, "only": only},
        choices=_CHOICES,
        by_meaning=by_meaning,
        page=page,
        size=PAGE,
        longest=LONGEST_REQUESTED,
    )


@router.post("/memories")
def remember(visit: Writer, text: Annotated[str, Form()] = "") -> Response:
    act = visit.memory.remember(text)
    return after(visit, f"/memories/{act.changes[0].memory}", act)


@router.get("/memories/{memory_id}")
def one_memory(visit: Reader, memory_id: str) -> Response:
    return _page(visit, memory_id)


@router.post("/memories/{memory_id}/correct")
def correct(visit: Writer, memory_id: str, text: Annotated[str, Form()] = "") -> Response:
    try:
        act = visit.memory.correct(memory_id, text)
    except UsageError as error:
        return _page(visit, memory_id, problem=str(error), typed=text)
    return after(visit, f"/memories/{act.changes[0].memory}", act)


@router.post("/memories/{memory_id}/{deed}")
def decide(visit: Writer, memory_id: str, deed: Literal["core", "dispute", "forget"]) -> Response:
    memory = visit.memory
    act = {"core": memory.make_core, "dispute": memory.dispute, "forget": memory.forget}[deed](memory_id)
    return after(visit, "/memories" if deed == "forget" else f"/memories/{act.changes[0].memory}", act)


def _matches(words: str, scope: str) -> ColumnElement[bool]:
    matches = memories.c.text.icontains(words, autoescape=True) | (memories.c.id == words.lower())
    if terms := search_terms(words):
        holders = select(passages.c.memory_id).where(passages.c.person == person_of(scope))
        matches |= memories.c.id.in_(holders.where(passages.c.memory_id.is_not(None), passages.c.terms.contains(terms)))
    return matches


def _page(visit: Visit, memory_id: str, problem: str = "", typed: str | None = None) -> Response:
    found = visit.memory.why(memory_id)
    with visit.memory.store.transaction() as connection:
        stored = find_memory(connection, found.id, found.scope)
        forgotten = [each for each in load_forgotten(connection, found.scope) if each.id != found.id]
        conversations = [
            (records.Source.of(source), _conversation(connection, stored, source, forgotten))
            for source in stored.sources[:_CONVERSATIONS]
        ]
        linked = among(memories.c.id, [*found.related[:_HISTORY], found.superseded_by or ""])
        related = connection.execute(
            select(memories).where(
                in_scope(memories, found.scope),
                linked | (memories.c.superseded_by == found.id),
                memories.c.status.not_in(("forgotten", "purged")),
            )
        ).all()
    gauges = [
        ("Worth", found.scores.worth, SURE_WORTH, 1),
        ("Use", found.scores.use, scores.USE_SCORE, 1),
        ("Recalls", found.scores.recalls, scores.USE_RECALLS, 2 * scores.USE_RECALLS),
        ("Distinct queries", found.scores.queries, scores.USE_QUERIES, 2 * scores.USE_QUERIES),
    ]
    return visit.page(
        "memory",
        400 if problem else 200,
        memory=found,
        conversations=conversations,
        history=found.history[::-1][:_HISTORY],
        related=related,
        gauges=gauges,
        problem=problem,
        typed=stored.statement if typed is None else clean(typed),
        longest=LONGEST_REQUESTED,
    )


def _conversation(connection: Connection, memory: Memory, source: Source, forgotten: list[Memory]) -> list[Turn]:
    """Without what would give a forgotten memory away."""

    def shown(text: str, *, its_end: bool) -> str:
        part = text[-_AROUND:] if its_end else text[:_AROUND]
        part = without_mentions(part, forgotten) if forgotten else part
        return part if len(text) <= _AROUND else f"…{part}" if its_end else f"{part}…"

    turns = []
    for row in turns_around(connection, person_of(memory.scope), source.message_id):
        speaker, text = row.speaker or row.role, one_line(row.text)
        if row.id == source.message_id:
            before, quote, rest = text.partition(one_line(source.quote))
            turns.append(Turn(speaker, shown(before, its_end=True), quote or source.quote, shown(rest, its_end=False)))
        else:
            turns.append(Turn(speaker, shown(text, its_end=row.id < source.message_id)))
    return turns
