"""The only writer of memories. Each change leaves a row with the memory before and after, and why."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.errors import DreamdError
from dreamd.scopes import person_of
from dreamd.store.memories import MEMORY_JSON, SOURCES_JSON
from dreamd.store.records import Change, Memory, Source
from dreamd.store.tables import among, in_scope, ledger, memories, passages, sources
from dreamd.text.words import index_terms


@dataclass(frozen=True)
class Entry:
    """A committed change. Its memories come without their sources."""

    change: Change
    run_id: int | None
    actor: str
    version: str
    time: datetime
    gained: tuple[int, ...]
    """The messages that the memory began to cite."""
    lost: tuple[Source, ...]


def lock(connection: Connection, person: str) -> None:
    """Until the transaction ends, nobody else who asks for it changes this person's memories."""
    connection.execute(select(func.pg_advisory_xact_lock(1, func.hashtext(person))))


def commit(connection: Connection, changes: Sequence[Change], *, run_id: int | None, actor: str, now: datetime) -> None:
    for change in changes:
        person = person_of(change.new.scope)
        _write_memory(connection, person, change)
        gained, lost = _write_sources(connection, person, change)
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
                "gained": [source.message_id for source in gained],
                "lost": SOURCES_JSON.dump_python(lost, mode="json"),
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
            tuple(row.gained),
            SOURCES_JSON.validate_python(row.lost),
        )
        for row in connection.execute(select(ledger).where(*conditions).order_by(ledger.c.id))
    ]


def rename_scope(connection: Connection, old: str, new: str) -> None:
    """The history moves with the memories, so that it still replays to them."""
    moved = select(memories.c.id).where(in_scope(memories, old))
    for column in (ledger.c.old, ledger.c.new):
        renamed = {column: column.concat(func.jsonb_build_object("scope", new))}
        connection.execute(
            update(ledger).where(ledger.c.person == person_of(old), ledger.c.memory_id.in_(moved)).values(renamed)
        )
    connection.execute(update(memories).where(in_scope(memories, old)).values(scope=new))


def erase(connection: Connection, person: str, scrub: Callable[[Any], Any]) -> None:
    """For a purge, the one thing that rewrites history. `scrub` gives a JSON value without what must go."""
    for row in connection.execute(select(ledger).where(ledger.c.person == person)).all():
        stored = {name: getattr(row, name) for name in ("old", "new", "evidence", "lost")}
        if (scrubbed := scrub(stored)) != stored:
            connection.execute(update(ledger).where(ledger.c.person == person, ledger.c.id == row.id).values(scrubbed))
    for row in connection.execute(select(sources).where(sources.c.person == person)).all():
        if (quote := scrub(row._asdict())["quote"]) != row.quote:
            its_row = [column == getattr(row, column.name) for column in sources.primary_key]
            connection.execute(update(sources).where(*its_row).values(quote=quote))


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
    if old is None or old.text != new.text:
        indexed = {"text": new.text, "terms": index_terms(new.text), "embedding": None}
        passage = insert(passages).values(person=person, scope=new.scope, memory_id=new.id, **indexed)
        connection.execute(passage.on_conflict_do_update(index_elements=["person", "memory_id"], set_=indexed))


def _write_sources(connection: Connection, person: str, change: Change) -> tuple[tuple[Source, ...], ...]:
    before, after = (
        {source.message_id: source for source in memory.sources} if memory else {}
        for memory in (change.old, change.new)
    )
    gained = tuple(source for key, source in after.items() if key not in before)
    lost = tuple(source for key, source in before.items() if key not in after)
    if gained:
        rows = [{"message_id": source.message_id, "quote": source.quote} for source in gained]
        connection.execute(insert(sources).values(person=person, memory_id=change.new.id), rows)
    if lost:
        its_own = (sources.c.person == person) & (sources.c.memory_id == change.new.id)
        connection.execute(delete(sources).where(its_own, among(sources.c.message_id, before.keys() - after.keys())))
    return gained, lost


def _as_json(memory: Memory) -> Any:
    # Sources are left out: a memory said 200 times would repeat them all in each row.
    return MEMORY_JSON.dump_python(memory, mode="json", exclude={"sources"})
