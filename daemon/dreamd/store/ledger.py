"""The only writer of memories. Each change leaves a row with the memory before and after, and why."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.errors import DreamdError
from dreamd.scopes import person_of
from dreamd.store.memories import MEMORY_JSON, SOURCES_JSON
from dreamd.store.records import Change, Memory
from dreamd.store.tables import ledger, memories, passages, sources
from dreamd.text.words import search_terms


@dataclass(frozen=True)
class Entry:
    """A committed change. Its memories come without their sources."""

    change: Change
    run_id: int | None
    actor: str
    version: str
    time: datetime


def commit(connection: Connection, changes: Sequence[Change], *, run_id: int | None, actor: str, now: datetime) -> None:
    for change in changes:
        person = person_of(change.new.scope)
        _write_memory(connection, person, change)
        connection.execute(
            insert(ledger),
            {
                "person": person,
                "run_id": run_id,
                "memory_id": change.new.id,
                "operation": change.operation,
                "old": change.old and _as_json(change.old),
                "new": _as_json(change.new),
                "reason": change.reason,
                "evidence": SOURCES_JSON.dump_python(change.evidence, mode="json"),
                "actor": actor,
                "version": __version__,
                "time": now,
            },
        )


def entries(connection: Connection, *conditions: ColumnElement[bool]) -> list[Entry]:
    return [
        Entry(
            Change(
                row.operation,
                row.old and MEMORY_JSON.validate_python(row.old),
                MEMORY_JSON.validate_python(row.new),
                row.reason,
                SOURCES_JSON.validate_python(row.evidence),
            ),
            row.run_id,
            row.actor,
            row.version,
            row.time,
        )
        for row in connection.execute(select(ledger).where(*conditions).order_by(ledger.c.id))
    ]


def _write_memory(connection: Connection, person: str, change: Change) -> None:
    old, new = change.old, change.new
    values = {name: value for name, value in asdict(new).items() if name != "sources"} | {
        "related": list(new.related),
        "entities": list(new.entities),
    }
    if old is None:
        connection.execute(insert(memories), values | {"person": person})
    else:
        unchanged = (memories.c.person == person) & (memories.c.id == old.id) & (memories.c.version == old.version)
        if not connection.execute(update(memories).where(unchanged).values(values)).rowcount:
            raise DreamdError(f"memory {old.id} was changed by someone else; nothing was committed")
    cited = {source.message_id for source in old.sources} if old else set()
    if added := [source for source in new.sources if source.message_id not in cited]:
        rows = [{"message_id": source.message_id, "quote": source.quote} for source in added]
        connection.execute(insert(sources).values(person=person, memory_id=new.id), rows)
    if old is None or old.text != new.text:
        indexed = {"text": new.text, "terms": search_terms(new.text), "embedding": None}
        passage = insert(passages).values(person=person, scope=new.scope, memory_id=new.id, **indexed)
        connection.execute(passage.on_conflict_do_update(index_elements=["person", "memory_id"], set_=indexed))


def _as_json(memory: Memory) -> Any:
    # Sources are left out: a memory said 200 times would repeat them all in each row.
    return MEMORY_JSON.dump_python(memory, mode="json", exclude={"sources"})
