"""Checks a dream against what it did not write itself. A dream's own report always says that it went well."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection, func, select

from dreamd.dream.deep import Plan
from dreamd.models.budget import Spend
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.edits import Merge, Replace, Retire
from dreamd.store.memories import load_memories
from dreamd.store.records import Memory
from dreamd.store.runs import Run, of_run
from dreamd.store.tables import among, in_scope, memories, messages

_SESSIONS_THAT_SAY_SOMETHING = 25
_LINES_THAT_NEED_NO_CHANGE = 5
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


def audit(connection: Connection, run: Run, plan: Plan, spend: Spend) -> Iterator[str]:
    draft = plan.draft
    written = connection.scalar(select(func.count()).where(of_run(tables.ledger, run)))
    if written != len(draft.changes):
        yield f"{len(draft.changes)} changes were passed, but the ledger has {written}"
    if not replays(connection, run.scope, run):
        yield "replaying the ledger does not give the stored memories"
    edits = [edit for batch in plan.batches for edit in batch.edits]
    read = among(messages.c.id, (key for batch in plan.batches for key in batch.message_ids))
    sessions = connection.scalar(
        select(func.count(messages.c.session.distinct())).where(in_scope(messages, run.scope), read)
    )
    if not edits and (sessions or 0) >= _SESSIONS_THAT_SAY_SOMETHING:
        yield f"hollow: the chat model found nothing usable in {sessions} sessions"
    if spend.seconds < spend.answered * _FASTEST_CALL_SECONDS:
        yield f"hollow: {spend.answered} calls cannot have been answered in {spend.seconds:.3f} s"
    lasting = {memory.id for memory in draft.snapshot.memories if memory.lasting}
    ended = {edit.memory_id for edit in edits if isinstance(edit, Replace | Retire | Merge)}
    if len(lasting) >= _LINES_THAT_NEED_NO_CHANGE and lasting <= ended:
        yield f"REM wanted to change all {len(lasting)} memories that it saw"
