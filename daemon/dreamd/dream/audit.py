"""Checks a dream against what it did not write itself. A dream's own report always says that it went well."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, func, select

from dreamd.dream.deep import Deliberation
from dreamd.models.budget import Spend, spend_of
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.memories import load_memories
from dreamd.store.records import Memory
from dreamd.store.runs import Run, of_run
from dreamd.store.tables import among, calls, in_scope, memories, messages

_SESSIONS_THAT_SAY_SOMETHING = 25
_PAIRS_THAT_NEED_NO_CHANGE = 5
_FASTEST_CALL_SECONDS = 0.001
_SAMPLE = 500


def replays(connection: Connection, scope: str, run: Run | None = None) -> bool:
    """Whether the ledger gives the scope's memories, each with the messages that it cites.

    After a run: those that it changed, and a sample of the others that is different each time.
    """
    person = person_of(scope)
    ledger.lock(connection, person)
    rows = tables.ledger
    of_memories, of_rows = [in_scope(memories, scope)], [rows.c.person == person, rows.c.new["scope"].astext == scope]
    if run:
        shuffled = select(memories.c.id).where(*of_memories).order_by(func.hashtextextended(memories.c.id, run.id))
        ids = set(connection.scalars(shuffled.limit(_SAMPLE)))
        if len(ids) == _SAMPLE:
            ids |= set(connection.scalars(select(rows.c.memory_id).where(of_run(rows, run))))
            of_memories.append(among(memories.c.id, ids))
            of_rows.append(among(rows.c.memory_id, ids))
    replayed: dict[str, tuple[Memory, set[int]]] = {}
    for entry in ledger.entries(connection, *of_rows):
        new = entry.change.new
        cited = replayed[new.id][1] if new.id in replayed else set()
        replayed[new.id] = new, (cited | {*entry.gained}) - {source.message_id for source in entry.lost}
    return replayed == {
        memory.id: (replace(memory, sources=()), {source.message_id for source in memory.sources})
        for memory in load_memories(connection, *of_memories)
    }


def audit(connection: Connection, run: Run, night: Deliberation, spend: Spend | None) -> Iterator[str]:
    snapshot, review = night.snapshot, night.review
    written = connection.scalar(select(func.count()).where(of_run(tables.ledger, run)))
    if written != len(review.changes):
        yield f"{len(review.changes)} changes were passed, but the ledger has {written}"
    if not replays(connection, run.scope, run):
        yield "replaying the ledger does not give the stored memories"
    if spend is None:
        return
    if snapshot.read.get("evidence"):
        first_seen = select(func.min(messages.c.seen_at)).where(
            in_scope(messages, run.scope), among(messages.c.id, snapshot.message_ids)
        )
        since: datetime = connection.execute(first_seen).scalar_one()
        if not spend_of(
            connection, in_scope(calls, run.scope), calls.c.phase == "light", calls.c.time >= min(since, run.started_at)
        ).answered:
            yield "hollow: the chat model read none of the sessions"
        elif snapshot.read["sessions"] >= _SESSIONS_THAT_SAY_SOMETHING and not any(
            claim.distilled for claim in snapshot.claims
        ):
            yield f"hollow: the chat model found nothing usable in {snapshot.read['sessions']} sessions"
    if spend.seconds < spend.answered * _FASTEST_CALL_SECONDS:
        yield f"hollow: {spend.answered} calls cannot have been answered in {spend.seconds:.3f} s"
    if night.pairs_changed == night.pairs_seen >= _PAIRS_THAT_NEED_NO_CHANGE:
        yield f"REM wanted to change all {night.pairs_seen} memories that it saw"
