"""Finds memories for the list and the graph of the web pages. The memories come without their sources."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from dreamd.store.memories import MEMORY_JSON
from dreamd.store.records import Memory
from dreamd.store.tables import among, in_scope, memories, passages, within
from dreamd.text.words import search_terms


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


def filter_memories(
    connection: Connection, scope: str, wanted: MemoryFilter, *, offset: int, limit: int
) -> tuple[list[Memory], int]:
    """Returns one page of the memories that pass, by tier and then newest first, and the number of all that do."""
    query = select(memories, func.count().over().label("total"))
    query = query.where(within(memories, scope, "line"), memories.c.status != "purged")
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
