"""Writes memories, as nothing else may. Each change leaves a row with the memory before and after, and why."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update
from sqlalchemy.dialects.postgresql import Insert, distinct_on, insert

from dreamd import __version__
from dreamd.errors import DreamdError
from dreamd.scopes import person_of
from dreamd.store.memories import ARRAY_FIELDS, MEMORY_JSON, SOURCES_JSON, load_memories
from dreamd.store.records import Change, Memory, Source
from dreamd.store.runs import Run, of_run
from dreamd.store.tables import among, in_scope, ledger, memories, passages, runs, sources
from dreamd.text.words import index_terms

_SAMPLE = 500
_UPDATE_UNCHANGED = update(memories).where(
    memories.c.person == bindparam("owner"), memories.c.id == bindparam("key"), memories.c.version == bindparam("was")
)
_INDEX_ANEW = (_row := insert(passages)).on_conflict_do_update(
    index_elements=["person", "memory_id"],
    set_={"text": _row.excluded.text, "terms": _row.excluded.terms, "embedding": None},
)


@dataclass(frozen=True)
class Entry:
    """A committed change. Its memories come without their sources."""

    change: Change
    run_id: int | None
    actor: str
    version: str
    time: datetime
    gained: tuple[int, ...]
    """These are the messages that the memory began to cite."""
    lost: tuple[Source, ...]


def lock(connection: Connection, person: str) -> None:
    """Keeps other writers from this person's memories until the transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(1, func.hashtext(person))))


def commit(connection: Connection, changes: Sequence[Change], *, run_id: int | None, actor: str, now: datetime) -> None:
    """Writes a ledger row for each change, and each memory once, as the last change leaves it."""
    spans: dict[tuple[str, str], _Span] = {}
    for change in changes:
        key = person_of(change.new.scope), change.new.id
        if key in spans and (not change.old or change.old.version != spans[key].new.version):
            raise DreamdError(f"two changes to memory {change.new.id} do not follow each other; nothing was committed")
        spans[key] = _Span(key[0], spans[key].old if key in spans else change.old, change.new)
    _write_memories(connection, list(spans.values()))
    _write_sources(connection, spans.values())
    shared = {"run_id": run_id, "actor": actor, "version": __version__, "time": now}
    _insert(connection, insert(ledger), [shared | _row_of(change) for change in changes])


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
    """Moves the memories with their history, so that it still replays to them."""
    moved = select(memories.c.id).where(in_scope(memories, old))
    for column in (ledger.c.old, ledger.c.new):
        renamed = {column: column.concat(func.jsonb_build_object("scope", new))}
        connection.execute(
            update(ledger).where(ledger.c.person == person_of(old), ledger.c.memory_id.in_(moved)).values(renamed)
        )
    connection.execute(update(memories).where(in_scope(memories, old)).values(scope=new))


def erase(connection: Connection, person: str, scrub: Callable[[Any], Any]) -> None:
    """Rewrites history for a purge. `scrub` returns a JSON value without what must go."""
    for row in connection.execute(select(ledger).where(ledger.c.person == person)).all():
        stored = {name: getattr(row, name) for name in ("old", "new", "evidence", "lost")}
        if (scrubbed := scrub(stored)) != stored:
            connection.execute(update(ledger).where(ledger.c.person == person, ledger.c.id == row.id).values(scrubbed))
    for row in connection.execute(select(sources).where(sources.c.person == person)).all():
        if (quote := scrub(row._asdict())["quote"]) != row.quote:
            its_row = [column == getattr(row, column.name) for column in sources.primary_key]
            connection.execute(update(sources).where(*its_row).values(quote=quote))


class _Span(NamedTuple):
    person: str
    old: Memory | None
    new: Memory


def _row_of(change: Change) -> dict[str, Any]:
    gained, lost = _exchanged(change.old, change.new)
    return {
        "person": person_of(change.new.scope),
        "memory_id": change.new.id,
        "operation": change.operation,
        "old": change.old and _as_json(change.old),
        "new": _as_json(change.new),
        "reason": change.reason,
        "evidence": SOURCES_JSON.dump_python(change.evidence, mode="json"),
        "gained": [source.message_id for source in gained],
        "lost": SOURCES_JSON.dump_python(lost, mode="json"),
    }


def _write_memories(connection: Connection, spans: Sequence[_Span]) -> None:
    def values(memory: Memory) -> dict[str, Any]:
        stored = {name: value for name, value in vars(memory).items() if name != "sources"}
        return stored | {name: list(stored[name]) for name in ARRAY_FIELDS}

    _insert(connection, insert(memories), [values(new) | {"person": person} for person, old, new in spans if not old])
    changed = [values(new) | {"owner": person, "key": old.id, "was": old.version} for person, old, new in spans if old]
    if changed and connection.execute(_UPDATE_UNCHANGED, changed).rowcount != len(changed):
        raise DreamdError("a memory was changed by someone else; nothing was committed")
    worded = [
        {"person": person, "scope": new.scope, "memory_id": new.id, "text": new.text, "terms": index_terms(new.text)}
        for person, old, new in spans
        if old is None or old.text != new.text
    ]
    _insert(connection, _INDEX_ANEW, worded)


def _write_sources(connection: Connection, spans: Iterable[_Span]) -> None:
    rows = []
    for person, old, new in spans:
        gained, lost = _exchanged(old, new)
        own = {"person": person, "memory_id": new.id}
        rows += [own | {"message_id": source.message_id, "quote": source.quote} for source in gained]
        if lost:
            dropped = among(sources.c.message_id, (source.message_id for source in lost))
            connection.execute(
                delete(sources).where(sources.c.person == person, sources.c.memory_id == new.id, dropped)
            )
    _insert(connection, insert(sources), rows)


def _exchanged(old: Memory | None, new: Memory) -> tuple[tuple[Source, ...], tuple[Source, ...]]:
    """Returns the sources gained, and those lost."""
    before, after = ({each.message_id: each for each in memory.sources} if memory else {} for memory in (old, new))
    gained = tuple(source for key, source in after.items() if key not in before)
    return gained, tuple(source for key, source in before.items() if key not in after)


def _insert(connection: Connection, statement: Insert, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(statement, rows)


def _as_json(memory: Memory) -> Any:
    # Sources are left out: a memory said 200 times would repeat them all in each row.
    return MEMORY_JSON.dump_python(memory, mode="json", exclude={"sources"})


def entries_of_run(connection: Connection, run: Run) -> list[Entry]:
    return entries(connection, of_run(ledger, run))


def history_of(connection: Connection, scope: str, memory_ids: Iterable[str]) -> list[Entry]:
    return entries(connection, ledger.c.person == person_of(scope), among(ledger.c.memory_id, memory_ids))


def lasting_since(connection: Connection, scope: str, memory_ids: Iterable[str]) -> dict[str, datetime]:
    """Returns when each of the memories first became long-term or core."""
    query = select(ledger.c.memory_id, func.min(ledger.c.time).label("since")).group_by(ledger.c.memory_id)
    theirs = (ledger.c.person == person_of(scope)) & among(ledger.c.memory_id, memory_ids)
    rows = connection.execute(query.where(theirs, ledger.c.new["tier"].astext != "episodic"))
    return {row.memory_id: row.since for row in rows}


def taken_back_after_rereading(connection: Connection, scope: str) -> set[str]:
    """Returns what a `dream --again` added or ended before it was undone. That undo was no word on any one line."""
    anew = select(ledger.c.memory_id).join(runs).where(in_scope(runs, scope), runs.c.read.has_key("again"))
    anew = anew.where(ledger.c.operation.in_(("add", "supersede", "expire")))
    latest = select(ledger.c.memory_id, ledger.c.operation).ext(distinct_on(ledger.c.memory_id))
    latest = latest.where(ledger.c.person == person_of(scope), ledger.c.memory_id.in_(anew))
    rows = connection.execute(latest.order_by(ledger.c.memory_id, ledger.c.id.desc()))
    return {row.memory_id for row in rows if row.operation == "undo"}


def replays(connection: Connection, scope: str, run: Run | None = None) -> bool:
    """Tells whether the ledger gives the scope's memories, each with the messages that it cites.

    After a run it tries those that the run changed, and a sample of the others that is different each time.
    """
    person = person_of(scope)
    lock(connection, person)
    of_memories, of_rows = (
        [in_scope(memories, scope)],
        [ledger.c.person == person, ledger.c.new["scope"].astext == scope],
    )
    if run:
        shuffled = select(memories.c.id).where(*of_memories).order_by(func.hashtextextended(memories.c.id, run.id))
        ids = set(connection.scalars(shuffled.limit(_SAMPLE)))
        if len(ids) == _SAMPLE:
            ids |= set(connection.scalars(select(ledger.c.memory_id).where(of_run(ledger, run))))
            of_memories.append(among(memories.c.id, ids))
            of_rows.append(among(ledger.c.memory_id, ids))
    replayed: dict[str, tuple[Memory, set[int]]] = {}
    for entry in entries(connection, *of_rows):
        new = entry.change.new
        cited = replayed[new.id][1] if new.id in replayed else set()
        replayed[new.id] = new, (cited | {*entry.gained}) - {source.message_id for source in entry.lost}
    return replayed == {
        memory.id: (replace(memory, sources=()), {source.message_id for source in memory.sources})
        for memory in load_memories(connection, *of_memories)
    }
