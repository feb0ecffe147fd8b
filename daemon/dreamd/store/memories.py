"""Reads memories. Only the ledger writes them."""

import dataclasses
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Row, func, insert, select
from sqlalchemy.dialects.postgresql import distinct_on

from dreamd.errors import NotFoundError, UsageError
from dreamd.scopes import person_of
from dreamd.store.records import OUT_OF_DATE, Memory, Reach, Source, Status, Use
from dreamd.store.tables import (
    among,
    is_lasting,
    ledger,
    memories,
    messages,
    passages,
    recalls,
    sources,
    within,
    within_reach,
)
from dreamd.text.clean import clean

MEMORY_JSON = TypeAdapter(Memory)
SOURCES_JSON = TypeAdapter(tuple[Source, ...])
SOURCE_COLUMNS = (
    messages.c.id.label("message_id"),
    messages.c.session,
    messages.c.given_id,
    func.coalesce(messages.c.speaker, messages.c.role).label("said_by"),
    messages.c.time,
    messages.c.seen_at,
    messages.c.kind.label("document_kind"),
    messages.c.origin,
)
_FIELDS = [field.name for field in dataclasses.fields(Memory) if field.name != "sources"]
_WITH_SOURCES = (
    select(*(memories.c[name] for name in _FIELDS), *SOURCE_COLUMNS[:-1], sources.c.quote, SOURCE_COLUMNS[-1])
    .select_from(memories.join(sources).join(messages))
    .order_by(memories.c.said_at, memories.c.id, memories.c.person)
)
# No vowels and no digits, so that an id never spells a word or looks like a value.
_ID_LETTERS = "bcdfghjklmnpqrstvwxz"


def new_memory_id(scope: str, message_id: int, text: str) -> str:
    number = int.from_bytes(hashlib.sha256(f"{scope} {message_id} {text}".encode()).digest())
    return "".join(_ID_LETTERS[number // 20**place % 20] for place in range(10))


def source_from(row: Row[*tuple[Any, ...]], quote: str) -> Source:
    """Builds a source from a row that has SOURCE_COLUMNS."""
    return Source(
        row.message_id,
        row.session,
        row.given_id,
        row.said_by,
        row.time,
        row.seen_at,
        row.document_kind,
        quote,
        row.origin,
    )


def newest_first(cited: Iterable[Source]) -> tuple[Source, ...]:
    return tuple(sorted(cited, key=lambda source: (source.said_at, source.message_id), reverse=True))


def one_for_each_message(cited: Iterable[Source]) -> tuple[Source, ...]:
    """Keeps the last quote of each message, and returns them newest first."""
    return newest_first({source.message_id: source for source in cited}.values())


def load_memories(connection: Connection, *conditions: ColumnElement[bool]) -> list[Memory]:
    """Returns memories with their sources, oldest first. It is one query, so no commit can fall between the two."""
    found = []
    rows = connection.execute(_WITH_SOURCES.where(*conditions)).all()
    for fields, group in itertools.groupby(rows, lambda row: row[: len(_FIELDS)]):
        values = dict(zip(_FIELDS, fields, strict=True))
        values |= {"related": tuple(values["related"]), "entities": tuple(values["entities"])}
        found.append(Memory(**values, sources=newest_first(Source(*row[len(_FIELDS) :]) for row in group)))
    return found


def memories_as_of(connection: Connection, person: str, ids: Collection[str], time: datetime) -> list[Memory]:
    """Returns the memories as the ledger had them at that time, without those that were added later."""
    query = (
        select(ledger.c.memory_id, ledger.c.new)
        .where(ledger.c.person == person, among(ledger.c.memory_id, ids), ledger.c.time <= time)
        .ext(distinct_on(ledger.c.memory_id))
        .order_by(ledger.c.memory_id, ledger.c.id.desc())
    )
    then = {row.memory_id: row.new for row in connection.execute(query)}
    return [
        MEMORY_JSON.validate_python(
            then[memory.id] | {"sources": [each for each in memory.sources if each.said_at <= time] or memory.sources}
        )
        for memory in load_memories(connection, memories.c.person == person, among(memories.c.id, then))
    ]


def find_memory(connection: Connection, id_or_start: str, scope: str | None) -> Memory:
    """Looks an id up within the scope's reach, or in the whole store if no scope is given."""
    start = clean(id_or_start).lower()
    visible = [within_reach(memories, scope)] if scope else []
    named = memories.c.id.startswith(start, autoescape=True) & (memories.c.status != "purged")
    found = load_memories(connection, named, *visible) if start else []
    if len(found) > 1:
        raise UsageError(f"{len(found)} memories have an id that starts with {start!r}; give more of it")
    if not found:
        raise NotFoundError(f"no memory has the id {start!r}; `dreamd list --all` shows the ids")
    return found[0]


def memories_in(
    connection: Connection, scope: str, reach: Reach = "own", *, status: Status | None = None, lasting: bool = False
) -> list[Memory]:
    chosen = [*([memories.c.status == status] if status else []), *([is_lasting] if lasting else [])]
    return load_memories(connection, within(memories, scope, reach), *chosen)


def memories_by_id(connection: Connection, scope: str, ids: Iterable[str]) -> list[Memory]:
    """Looks in all scopes of the scope's person."""
    return load_memories(connection, within(memories, scope, "person"), among(memories.c.id, ids))


def linked_memories(connection: Connection, memory: Memory) -> list[Memory]:
    """Returns the memories that are related to this one, that it replaced, or that replaced it."""
    named = among(memories.c.id, filter(None, (*memory.related, memory.superseded_by)))
    naming = memories.c.related.contains([memory.id]) | (memories.c.superseded_by == memory.id)
    return load_memories(connection, within(memories, memory.scope, "own"), named | naming)


def count_episodic(connection: Connection, scope: str) -> int:
    episodic = (memories.c.status == "current") & (memories.c.tier == "episodic")
    return connection.execute(select(func.count()).where(within(memories, scope, "seen"), episodic)).scalar_one()


def any_retired(connection: Connection, scope: str, texts: Iterable[str]) -> bool:
    retired = (memories.c.status != "current") & among(memories.c.text, texts)
    return bool(connection.scalar(select(memories.c.id).where(within(memories, scope, "seen"), retired).limit(1)))


def shadowed(connection: Connection, scope: str, inherited: Collection[Memory]) -> set[str]:
    """Returns the ids of those that were lifted out of the scope, which has its own version of them, current or not."""
    cited = among(sources.c.message_id, (source.message_id for memory in inherited for source in memory.sources))
    moved_up = func.coalesce(among(memories.c.superseded_by, (memory.id for memory in inherited)), False)
    query = select(sources.c.message_id, sources.c.quote).join(memories).where(within(memories, scope, "own"), cited)
    own = {tuple(row) for row in connection.execute(query.where(~moved_up, memories.c.status != "undone"))}
    return {each.id for each in inherited if any((source.message_id, source.quote) in own for source in each.sources)}


def memory_vectors(connection: Connection, scope: str) -> dict[str, NDArray[np.float32]]:
    embedded = passages.c.memory_id.is_not(None) & passages.c.embedding.is_not(None)
    query = select(passages.c.memory_id, passages.c.embedding).where(within(passages, scope, "own"), embedded)
    return {row.memory_id: row.embedding for row in connection.execute(query.order_by(passages.c.id))}


def uses_in(connection: Connection, scope: str, memory_id: str | None = None) -> dict[str, list[Use]]:
    """Returns the recalls of each of the scope's memories, or of the one named."""
    query = select(recalls).join(memories).where(within(memories, scope, "own"))
    uses = defaultdict(list)
    for row in connection.execute(query.where(memories.c.id == memory_id) if memory_id else query):
        uses[row.memory_id].append(Use(row.query_digest, row.relevance, row.time))
    return uses


def linked_ids(connection: Connection, scope: str, best_first: Sequence[str]) -> set[str]:
    """Returns the ids of what has replaced these memories, and of what the first one is related to."""
    query = select(memories.c.id, memories.c.related, memories.c.superseded_by)
    rows = connection.execute(query.where(within(memories, scope, "person"), among(memories.c.id, best_first))).all()
    related = {key for row in rows if row.id == best_first[0] for key in row.related}
    return related | {row.superseded_by for row in rows if row.superseded_by}


def outdated_quotes(connection: Connection, scope: str, message_ids: Iterable[int]) -> list[tuple[int, str]]:
    """Returns the quotes from these messages on which a superseded or disputed memory rests, each after its id."""
    query = select(sources.c.message_id, sources.c.quote).join(memories).where(memories.c.status.in_(OUT_OF_DATE))
    cited = (sources.c.person == person_of(scope)) & among(sources.c.message_id, message_ids)
    return [(row.message_id, row.quote) for row in connection.execute(query.where(cited))]


def record_recall(
    connection: Connection, scope: str, query_digest: str, relevances: Mapping[str, float], now: datetime
) -> None:
    """Counts one use of each of the memories."""
    if uses := [{"memory_id": key, "relevance": relevance} for key, relevance in relevances.items()]:
        connection.execute(insert(recalls).values(person=person_of(scope), query_digest=query_digest, time=now), uses)
