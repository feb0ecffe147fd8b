"""Finds passages by their words (BM25), by their vectors and by the turns that they stand beside, in Postgres."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, any_, bindparam, func, select, text
from sqlalchemy.dialects.postgresql import ARRAY

from dreamd.scopes import lineage, person_of
from dreamd.store.binary_index import Vector, load_indexes, unembedded_by_common_words
from dreamd.store.records import Source
from dreamd.store.tables import as_text, first_name, messages

# People tell of a day in the week after it.
DAYS_BEFORE, DAYS_AFTER = 3, 8

_DISTANCE = "embedding <=> CAST(:vector AS vector)"
_COLUMNS = f"""p.id, p.message_id, p.memory_id, p.text, coalesce(1 - ({_DISTANCE}), 0),
    m.scope, m.session, m.speaker, m.origin, m.given_id, m.role, m.kind, m.time, m.seen_at"""
_IN_TIME = "(CAST(:as_of AS timestamptz) IS NULL OR coalesce(m.time, m.seen_at) <= :as_of)"
_SAID_BY_THEN = f"""(CAST(:as_of AS timestamptz) IS NULL OR p.message_id IS NULL
    OR (SELECT {_IN_TIME} FROM messages m WHERE (m.person, m.id) = (p.person, p.message_id)))"""
# Without a binary index, a scope is all `unindexed`, and the search is exact.
_MATCHES = text(f"""
WITH unindexed AS (
    SELECT p.id, p.message_id, cardinality(terms) AS length, {_DISTANCE} AS distance
    FROM unnest(CAST(:scopes AS text[]), CAST(:through AS bigint[])) AS covered(scope, through), LATERAL (
        -- With one bound the planner would expect a third of all rows, and read the whole table.
        SELECT * FROM passages p WHERE (p.person, p.scope) = (:person, covered.scope)
        AND p.id > covered.through AND p.id < covered.through + (CAST(1 AS bigint) << 62) OFFSET 0
    ) AS p
    WHERE {_SAID_BY_THEN}
), measured AS (
    SELECT id, message_id, distance FROM unindexed
    UNION ALL SELECT id, message_id, {_DISTANCE} FROM passages
    WHERE person = :person AND id = ANY(CAST(:near AS bigint[]))
), corpus AS MATERIALIZED (
    SELECT CAST(count(*) + :size AS float) AS size,
        greatest(CAST(coalesce(sum(length), 0) + :length AS float) / greatest(count(*) + :size, 1), 1) AS mean_length
    FROM unindexed
), by_vector AS (
    (SELECT id FROM measured WHERE message_id IS NOT NULL ORDER BY distance, id LIMIT :depth)
    UNION (SELECT id FROM measured WHERE message_id IS NULL ORDER BY distance, id LIMIT :depth / 4)
    UNION (
        SELECT id FROM measured p WHERE CAST(:since AS timestamptz) IS NOT NULL AND (
            SELECT m.time BETWEEN :since AND :until FROM messages m WHERE (m.person, m.id) = (:person, p.message_id))
        ORDER BY distance, id LIMIT :depth / 2)
), holding AS (
    SELECT id, terms FROM passages p
    WHERE p.person = :person AND p.scope = ANY(:scopes) AND terms && CAST(:rare AS text[]) AND {_SAID_BY_THEN}
    UNION SELECT id, terms FROM passages
    WHERE :has_common AND person = :person AND id = ANY(ARRAY(SELECT id FROM measured))
), occurrences AS (
    SELECT id, min(cardinality(terms)) AS length, sum(cardinality(array_positions(terms, form))) AS frequency,
           greatest(count(*) OVER (PARTITION BY term), max(holders)) AS holders
    FROM unnest(CAST(:forms AS text[]), CAST(:terms AS text[]), CAST(:holders AS int[])) AS wanted(form, term, holders)
    JOIN holding ON form = ANY(terms) GROUP BY term, id
), by_words AS (
    SELECT id, sum(ln(1 + (greatest(size - holders, 0) + 0.5) / (holders + 0.5))
                   * frequency * 2.2 / (frequency + 1.2 * (0.5 + 0.5 * length / mean_length))) AS bm25
    FROM occurrences, corpus GROUP BY id
), candidates AS (
    (SELECT id FROM by_words ORDER BY bm25 DESC, id LIMIT :depth) UNION SELECT id FROM by_vector
)
SELECT {_COLUMNS}, coalesce(bm25, 0)
FROM candidates JOIN passages p ON (p.person, p.id) = (:person, candidates.id)
LEFT JOIN by_words ON by_words.id = p.id LEFT JOIN messages m ON (m.person, m.id) = (p.person, p.message_id)
ORDER BY p.id
""")
_SPOKEN = f"""SELECT m.* FROM messages m
    WHERE (m.person, m.scope, m.session) = (hit.person, hit.scope, hit.session)
    AND m.origin IN ('person', 'agent') AND {_IN_TIME}"""
_BESIDE = text(f"""
SELECT hit.id, m.away, {_COLUMNS}, 0
FROM messages hit, LATERAL (
    SELECT *, row_number() OVER (ORDER BY id) AS away FROM ({_SPOKEN} AND m.id > hit.id ORDER BY m.id LIMIT 2) AS later
    UNION ALL SELECT *, -row_number() OVER (ORDER BY id DESC)
    FROM ({_SPOKEN} AND m.id < hit.id ORDER BY m.id DESC LIMIT 2) AS earlier
) AS m, LATERAL (
    SELECT * FROM passages p WHERE (p.person, p.message_id) = (m.person, m.id) ORDER BY {_DISTANCE} LIMIT 1
) AS p
WHERE hit.person = :person AND hit.id = ANY(:ids)
""")
_NEAREST_MEMORIES = text(f"""
SELECT m.id, 1 - ({_DISTANCE}) AS cosine
FROM memories m JOIN passages p ON (p.person, p.memory_id) = (m.person, m.id)
WHERE m.person = :person AND m.scope = ANY(:scopes) AND m.status = 'current' AND embedding IS NOT NULL
ORDER BY cosine DESC, m.id LIMIT :most
""")
_GIVEN = func.unnest(bindparam("names", type_=ARRAY(Text))).table_valued("name").render_derived()
_SPEAKERS = select(_GIVEN.c.name).where(
    select(messages.c.id)
    .where(messages.c.person == bindparam("person"), messages.c.scope == any_(bindparam("scopes")))
    .where(messages.c.speaker.is_not(None), first_name == _GIVEN.c.name)
    .limit(1)
    .scalar_subquery()
    .is_not(None)
)


class Hit(NamedTuple):
    """A passage of a message, or a memory, for which a message's fields are null."""

    id: int
    message_id: int | None
    memory_id: str | None
    text: str
    cosine: float
    scope: str
    session: str
    speaker: str | None
    origin: str
    given_id: str
    role: str
    kind: str
    time: datetime | None
    seen_at: datetime
    bm25: float

    @property
    def has_vector(self) -> bool:
        """Tells whether it has been embedded. Until then the search gives its cosine as exactly 0."""
        return self.cosine != 0

    @property
    def source(self) -> Source:
        place = (self.message_id or 0, self.session, self.given_id, self.speaker or self.role)
        return Source(*place, self.time, self.seen_at, self.kind, self.text, self.origin)


@dataclass(frozen=True)
class Search:
    connection: Connection
    scopes: list[str]
    """They are all one person's."""
    vector: Vector
    as_of: datetime | None

    def matches(self, terms: Mapping[str, str], days: tuple[date, date] | None, depth: int) -> list[Hit]:
        """Returns the best by words, by vector and within the days. `terms` maps each form to its word."""
        values = {"forms": list(terms), "terms": list(terms.values()), "depth": depth}
        since = until = None
        if days:
            since = datetime.combine(days[0], time(), UTC) - timedelta(days=DAYS_BEFORE)
            until = datetime.combine(days[1], time(), UTC) + timedelta(days=DAYS_AFTER + 1)
        values |= {"since": since, "until": until} | self._from_indexes(terms, depth, since, until)
        rows = self.connection.execute(_MATCHES, self._values | values)
        return list(map(Hit._make, rows.all()))

    def beside(self, message_ids: Collection[int]) -> list[tuple[int, int, Hit]]:
        """Returns the two turns before and after each message, each with that message's id and its distance."""
        rows = self.connection.execute(_BESIDE, self._values | {"ids": list(message_ids)})
        return [(row[0], row[1], Hit(*row[2:])) for row in rows.all()]

    def _from_indexes(
        self, forms: Mapping[str, str], depth: int, since: datetime | None, until: datetime | None
    ) -> dict[str, Any]:
        """Chooses candidates in large scopes.

        There a common word finds nothing by itself, but counts for what the vector or a rarer word has found.
        """
        indexes = load_indexes(self.connection, self.scopes)
        near = set()
        for scope, index in indexes.items():
            found = index.memories_near(self.vector, depth // 4)
            found += unembedded_by_common_words(self.connection, scope, index, forms.values(), self.as_of)
            found += index.messages_near(self.vector, depth, None, self.as_of)
            if until:
                found += index.messages_near(self.vector, depth // 2, since, min(until, self.as_of or until))
            near |= {key for key in found if key <= index.through}
        holders = [sum(index.holders_of(form) for index in indexes.values()) for form in forms]
        return {
            "through": [indexes[scope].through if scope in indexes else 0 for scope in self.scopes],
            "near": sorted(near),
            "holders": holders,
            "rare": [form for form, count in zip(forms, holders, strict=True) if not count],
            "has_common": any(holders),
            "size": sum(index.size for index in indexes.values()),
            "length": sum(index.size * index.mean_length for index in indexes.values()),
        }

    @cached_property
    def _values(self) -> dict[str, Any]:
        return {
            "person": person_of(self.scopes[0]),
            "scopes": self.scopes,
            "vector": as_text(self.vector),
            "as_of": self.as_of,
        }


def speakers_among(connection: Connection, scopes: list[str], first_names: Sequence[str]) -> set[str]:
    """Returns those of the lower-case names under which somebody has spoken in the scopes."""
    values = {"person": person_of(scopes[0]), "scopes": scopes, "names": first_names}
    return set(connection.scalars(_SPEAKERS, values))


def nearest_memories(connection: Connection, scope: str, vector: Vector, most: int) -> dict[str, float]:
    """Returns the cosines of the nearest current memories that the scope sees, by their ids."""
    values = {"person": person_of(scope), "scopes": lineage(scope), "vector": as_text(vector), "most": most}
    return {row.id: row.cosine for row in connection.execute(_NEAREST_MEMORIES, values)}
