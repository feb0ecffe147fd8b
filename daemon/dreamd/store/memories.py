"""Reads memories. Only the ledger writes them."""

import dataclasses
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, func, insert, select
from sqlalchemy.dialects.postgresql import distinct_on

from dreamd.errors import NotFoundError, UsageError
from dreamd.scopes import person_of
from dreamd.store.records import OUT_OF_DATE, REMOVED, Memory, Reach, Source, Status, Use
from dreamd.store.tables import (
    among,
    in_scope,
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
from dreamd.text.words import search_terms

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
ARRAY_FIELDS = ("related", "entities", "ignored_in")
_WITH_SOURCES = (
    select(*(memories.c[name] for name in _FIELDS), *SOURCE_COLUMNS[:-1], sources.c.quote, SOURCE_COLUMNS[-1])
    .select_from(memories.join(sources).join(messages))
    .order_by(memories.c.said_at, memories.c.id, memories.c.person)
)
# No vowels and no digits, so that an id never spells a word or looks like a value.
_ID_LETTERS = "bcdfghjklmnpqrstvwxz"
ID_PATTERN = f"[{_ID_LETTERS}]{{10}}"


def new_memory_id(scope: str, message_id: int, text: str) -> str:
    number = int.from_bytes(hashlib.sha256(f"{scope} {message_id} {text}".encode()).digest())
    return "".join(_ID_LETTERS[number // 20**place % 20] for place in range(10))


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
        values |= {name: tuple(values[name]) for name in ARRAY_FIELDS}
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


def replaced_by(connection: Connection, scope: str, ids: Iterable[str]) -> list[Memory]:
    """Returns the memories that these have replaced, oldest first."""
    replaced = (memories.c.status == "superseded") & among(memories.c.superseded_by, ids)
    return load_memories(connection, within(memories, scope, "person"), replaced)


def quotes_from(connection: Connection, scope: str, message_id: int) -> list[str]:
    """Returns the passages of a message that memories cite."""
    cited = (sources.c.person == person_of(scope)) & (sources.c.message_id == message_id)
    return list(connection.scalars(select(sources.c.quote).where(cited).distinct()))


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


@dataclass(frozen=True)
class MemoryFilter:
    """A field that is empty lets every memory through."""

    scope: str = ""
    tier: str = ""
    """Besides a tier it may be `lasting`, which stands for long-term and core."""
    status: str = ""
    kind: str = ""
    words: str = ""
    """A memory must hold these words, in any of their forms, or have them as its id."""
    ids: Collection[str] | None = None
    without: Collection[str] = ()
    reach: Reach = "line"


def filter_memories(
    connection: Connection, scope: str, wanted: MemoryFilter, *, offset: int, limit: int
) -> tuple[list[Memory], int]:
    """Returns one page of the memories that pass, by tier and then newest first, and the number of all that do."""
    query = select(memories, func.count().over().label("total"))
    query = query.where(within(memories, scope, wanted.reach), memories.c.status != "purged")
    if wanted.without:
        query = query.where(~among(memories.c.id, wanted.without))
    if wanted.scope:
        query = query.where(in_scope(memories, wanted.scope))
    if wanted.tier:
        query = query.where(memories.c.tier.in_(("long-term", "core") if wanted.tier == "lasting" else [wanted.tier]))
    if wanted.status:
        query = query.where(memories.c.status == wanted.status)
    if wanted.kind:
        query = query.where(memories.c.kind == wanted.kind)
    if wanted.words:
        literally = memories.c.text.icontains(wanted.words, autoescape=True) | (memories.c.id == wanted.words.lower())
        terms = search_terms(wanted.words)
        query = query.where(literally | _holds_terms(scope, terms) if terms else literally)
    if wanted.ids is not None:
        query = query.where(among(memories.c.id, wanted.ids))
    order = (memories.c.tier != "core", memories.c.tier == "episodic", memories.c.said_at.desc(), memories.c.id)
    rows = connection.execute(query.order_by(*order).offset(offset).limit(limit)).all()
    return [MEMORY_JSON.validate_python(row._asdict()) for row in rows], rows[0].total if rows else 0


def _holds_terms(scope: str, terms: Sequence[str]) -> ColumnElement[bool]:
    holders = select(passages.c.memory_id).where(within(passages, scope, "line"), passages.c.memory_id.is_not(None))
    return memories.c.id.in_(holders.where(passages.c.terms.contains(terms)))


class MemoryGraph:
    """Follows the links between a scope's memories. Each query gives those in the prompt and the best linked first."""

    def __init__(self, connection: Connection, scope: str) -> None:
        self._connection, self._scope = connection, scope
        shown = memories.c.status.in_(("current", "superseded", "expired", "disputed"))
        self._is_visible = within(memories, scope, "line") & shown

    def count(self) -> int:
        return self._connection.execute(select(func.count()).where(self._is_visible)).scalar_one()

    def by_id(self, ids: Collection[str]) -> list[Memory]:
        return self._load(among(memories.c.id, ids), limit=len(ids))

    def best_linked(self, limit: int, without: Iterable[Memory] = ()) -> list[Memory]:
        return self._load(~among(memories.c.id, (each.id for each in without)), limit=limit)

    def mentioning(self, name: str, limit: int) -> list[Memory]:
        terms = search_terms(name)
        return self._load(_holds_terms(self._scope, terms), limit=limit) if terms else []

    def near_in_meaning(self, memory: Memory, limit: int) -> list[Memory]:
        its_own = within(passages, memory.scope, "person") & (passages.c.memory_id == memory.id)
        if (vector := self._connection.scalar(select(passages.c.embedding).where(its_own))) is None:
            return []
        others = select(passages.c.memory_id).where(
            within(passages, self._scope, "line"), passages.c.memory_id != memory.id
        )
        nearest = others.order_by(passages.c.embedding.cosine_distance(vector)).limit(limit)
        return self.by_id(self._connection.scalars(nearest).all())

    def with_links(self, found: Iterable[Memory], limit: int) -> list[Memory]:
        """Returns the memories given, and then those that they replaced, are related to or were replaced by."""
        known = dict(list({each.id: each for each in found}.items())[:limit])
        ids = list(known)
        named = {key for each in known.values() for key in (*each.related, each.superseded_by) if key}
        related = among(memories.c.id, named) | memories.c.related.overlap(ids)
        for is_linked in (among(memories.c.superseded_by, ids), related):
            more = self._load(is_linked, ~among(memories.c.id, known), limit=limit - len(known))
            known |= {each.id: each for each in more}
        return list(known.values())

    def _load(self, *conditions: ColumnElement[bool], limit: int) -> list[Memory]:
        order = (
            memories.c.status != "current",
            memories.c.tier == "episodic",
            (func.cardinality(memories.c.related) + func.cardinality(memories.c.entities)).desc(),
            memories.c.said_at.desc(),
            memories.c.id,
        )
        query = select(memories).where(self._is_visible, *conditions).order_by(*order).limit(limit)
        return [MEMORY_JSON.validate_python(row._asdict()) for row in self._connection.execute(query)]


def retired_since(connection: Connection, scope: str, since: datetime) -> list[Memory]:
    """Returns the memories that the scope sees and that have been replaced or removed since then."""
    lately = func.greatest(memories.c.ruled_at, memories.c.true_until) >= since
    retired = (memories.c.status == "forgotten") | (memories.c.status.in_((*OUT_OF_DATE, *REMOVED)) & lately)
    return load_memories(connection, within(memories, scope, "seen"), retired, memories.c.status != "purged")
