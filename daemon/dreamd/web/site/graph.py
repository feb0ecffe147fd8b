"""Chooses what the graph shows: never more than can be read."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import ColumnElement, Connection, Row, false, func, or_, select

from dreamd.store.memories import find_memory
from dreamd.store.tables import among, memories, passages, within_reach
from dreamd.text.clean import clean, one_line
from dreamd.text.compare import names_in
from dreamd.text.themes import find_themes
from dreamd.text.words import search_terms, stem
from dreamd.web.site.layout import Edge, Node, lay_out
from dreamd.web.site.memories import Choice
from dreamd.web.site.visit import Reader

router = APIRouter()
_OVERVIEW, _NEIGHBOURHOOD, _OF_ONE_NAME, _NEAR = 36, 24, 8, 5
# From here on a sample of the whole says nothing.
_TOO_MANY = 1000
_SHOWN = ("current", "superseded", "expired", "disputed")
MemoryRow = Row[*tuple[Any, ...]]


@router.get("/graph")
def graph(visit: Reader, around: Choice = "", name: Choice = "") -> Response:
    scope, name = visit.memory.scope, one_line(clean(name))
    with visit.memory.store.transaction() as connection:
        search = _Search(connection, scope)
        total = connection.execute(select(func.count()).where(search.visible)).scalar_one()
        if around:
            centre = search.rows(memories.c.id == find_memory(connection, around, scope).id, limit=1)
        else:
            centre = search.rows(limit=1) if total > _TOO_MANY and not name else []
        near = search.nearest(centre[0]) if centre else []
        if name:
            rows = search.widened(search.naming(name, _NEIGHBOURHOOD), _NEIGHBOURHOOD + _OF_ONE_NAME)
        elif centre:
            rows = centre + [row for each in _names(centre[0])[:4] for row in search.naming(each, _OF_ONE_NAME)]
            rows = search.widened(search.widened(centre, _NEIGHBOURHOOD) + near + rows, _NEIGHBOURHOOD)
        else:
            rows = search.widened(search.rows(limit=2 * _OVERVIEW // 3), _OVERVIEW)
            rows += search.rows(~among(memories.c.id, (row.id for row in rows)), limit=_OVERVIEW - len(rows))
    nodes, edges = _parts(rows, name, centre[0].id if centre else None)
    linked = {
        key for edge in edges if centre and centre[0].id in (edge.start, edge.end) for key in (edge.start, edge.end)
    }
    edges += [Edge(centre[0].id, row.id, "near") for row in near if row in rows and row.id not in linked]
    drawing = lay_out(nodes, edges)
    return visit.page("graph", drawing=drawing, shown=len(rows), total=total, centre=centre and centre[0], name=name)


class _Search:
    def __init__(self, connection: Connection, scope: str) -> None:
        self._connection, self._scope = connection, scope
        self.visible = within_reach(memories, scope) & memories.c.status.in_(_SHOWN)

    def rows(self, *conditions: ColumnElement[bool], limit: int) -> list[MemoryRow]:
        """Those in the prompt first, and of them the best connected."""
        order = (
            memories.c.status != "current",
            memories.c.tier == "episodic",
            (func.cardinality(memories.c.related) + func.cardinality(memories.c.entities)).desc(),
            memories.c.said_at.desc(),
            memories.c.id,
        )
        return list(
            self._connection.execute(select(memories).where(self.visible, *conditions).order_by(*order).limit(limit))
        )

    def naming(self, name: str, limit: int) -> list[MemoryRow]:
        terms = search_terms(name)
        holders = select(passages.c.memory_id).where(
            within_reach(passages, self._scope), passages.c.terms.contains(terms)
        )
        return self.rows(memories.c.id.in_(holders) if terms else false(), limit=limit)

    def nearest(self, row: MemoryRow) -> list[MemoryRow]:
        """In meaning, so that a memory without relations has neighbours too."""
        its_own = (passages.c.person == row.person) & (passages.c.memory_id == row.id)
        if (vector := self._connection.scalar(select(passages.c.embedding).where(its_own))) is None:
            return []
        others = select(passages.c.memory_id).where(within_reach(passages, self._scope), passages.c.memory_id != row.id)
        ids = self._connection.scalars(others.order_by(passages.c.embedding.cosine_distance(vector)).limit(_NEAR))
        return self.rows(among(memories.c.id, ids), limit=_NEAR)

    def widened(self, rows: Sequence[MemoryRow], most: int) -> list[MemoryRow]:
        """With the memories that they are related to, replace or were replaced by."""
        known = dict(list({row.id: row for row in rows}.items())[:most])
        ids = list(known)
        named = {key for row in known.values() for key in (*row.related, row.superseded_by) if key}
        linked = or_(among(memories.c.id, named), memories.c.related.overlap(ids))
        for condition in (among(memories.c.superseded_by, ids), linked):
            known |= {
                row.id: row for row in self.rows(condition, ~among(memories.c.id, known), limit=most - len(known))
            }
        return list(known.values())


def _names(row: MemoryRow) -> list[str]:
    """Without a chat model nothing names entities, so the capitals must do."""
    return list(row.entities) or names_in(row.text.removeprefix(f"{row.speaker}: "))


def _parts(rows: Sequence[MemoryRow], sought: str, centre: str | None) -> tuple[list[Node], list[Edge]]:
    nodes = [Node(row.id, row.text, row.kind, row.status, row.id == centre) for row in rows]
    ids = {row.id for row in rows}
    edges = [Edge(row.id, row.superseded_by, "replaced") for row in rows if row.superseded_by in ids]
    pairs = {frozenset((row.id, other)) for row in rows for other in row.related if other in ids and other != row.id}
    pairs -= {frozenset((edge.start, edge.end)) for edge in edges}
    edges += [Edge(first, second, "related") for first, second in sorted(map(sorted, pairs))]
    holders: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        is_sought = sought and set(search_terms(sought)) <= set(search_terms(row.text))
        for each in [*_names(row), *([sought] if is_sought else [])]:
            holders[each.casefold()].setdefault(row.id, each)
    for theme in find_themes(((row.id, row.text.removeprefix(f"{row.speaker}: ")) for row in rows), fewest=2):
        for row in rows:
            if stem(theme["name"]) in search_terms(row.text):
                holders[theme["name"].casefold()].setdefault(row.id, theme["name"])
    for key, spellings in sorted(holders.items(), key=lambda each: -len(each[1]))[: _OVERVIEW // 3]:
        if len(spellings) > 1 or centre in spellings or key == sought.casefold() or len(rows) < _OVERVIEW // 2:
            nodes.append(
                Node(f"name {key}", next(iter(spellings.values())), "name", "current", key == sought.casefold())
            )
            edges += [Edge(memory_id, nodes[-1].key, "names") for memory_id in spellings]
    return nodes, edges
