"""Finds passages by their words (BM25), by their vectors and by the turns that they stand beside, in Postgres."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from dreamd.models.embedder import Vectors
from dreamd.recall.question import Question
from dreamd.scopes import lineage, person_of
from dreamd.store.records import Source

# People tell of a day in the week after it.
DAYS_BEFORE, DAYS_AFTER = 3, 8

_DISTANCE = "embedding <=> CAST(:vector AS vector)"
_COLUMNS = f"""p.id, p.message_id, p.memory_id, p.text, coalesce(1 - ({_DISTANCE}), 0),
    m.scope, m.session, m.speaker, m.origin, m.given_id, m.role, m.kind, m.time, m.seen_at"""
_IN_TIME = "(CAST(:as_of AS timestamptz) IS NULL OR coalesce(m.time, m.seen_at) <= :as_of)"
# The scan is exact: an approximate index filters afterwards, and can lose every row of a small scope.
_MATCHES = text(f"""
WITH visible AS NOT MATERIALIZED (
    SELECT p.* FROM passages p
    WHERE p.person = :person AND p.scope = ANY(:scopes) AND (
        CAST(:as_of AS timestamptz) IS NULL OR p.message_id IS NULL
        OR EXISTS (SELECT FROM messages m WHERE (m.person, m.id) = (p.person, p.message_id) AND {_IN_TIME}))
), corpus AS (
    SELECT CAST(count(*) AS float) AS size, CAST(greatest(avg(cardinality(terms)), 1) AS float) AS mean_length
    FROM visible
), occurrences AS (
    SELECT id, min(cardinality(terms)) AS length, sum(cardinality(array_positions(terms, form))) AS frequency,
           count(*) OVER (PARTITION BY term) AS holders
    FROM unnest(CAST(:forms AS text[]), CAST(:terms AS text[])) AS wanted(form, term)
    JOIN visible ON terms @> ARRAY[form] GROUP BY term, id
), by_words AS (
    SELECT id, sum(ln(1 + (size - holders + 0.5) / (holders + 0.5))
                   * frequency * 2.2 / (frequency + 1.2 * (0.5 + 0.5 * length / mean_length))) AS bm25
    FROM occurrences, corpus GROUP BY id
), candidates AS (
    (SELECT id FROM by_words ORDER BY bm25 DESC, id LIMIT :depth)
    UNION (SELECT id FROM visible WHERE message_id IS NOT NULL ORDER BY {_DISTANCE}, id LIMIT :depth)
    UNION (SELECT id FROM visible WHERE memory_id IS NOT NULL ORDER BY {_DISTANCE}, id LIMIT :depth / 4)
    UNION (
        SELECT p.id FROM visible p JOIN messages m ON (m.person, m.id) = (p.person, p.message_id)
        WHERE CAST(:since AS timestamptz) IS NOT NULL AND m.time BETWEEN :since AND :until
        ORDER BY {_DISTANCE}, p.id LIMIT :depth / 2)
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
    def source(self) -> Source:
        place = (self.message_id or 0, self.session, self.given_id, self.speaker or self.role)
        return Source(*place, self.time, self.seen_at, self.kind, self.text, self.origin)


@dataclass(frozen=True)
class Search:
    connection: Connection
    scope: str
    vector: Vectors
    as_of: datetime | None

    def matches(self, question: Question, depth: int) -> list[Hit]:
        values = {"forms": list(question.terms), "terms": list(question.terms.values()), "depth": depth}
        since = until = None
        if period := question.period:
            since = datetime.combine(period.first, time(), UTC) - timedelta(days=DAYS_BEFORE)
            until = datetime.combine(period.last, time(), UTC) + timedelta(days=DAYS_AFTER + 1)
        rows = self.connection.execute(_MATCHES, self._values | values | {"since": since, "until": until})
        return list(map(Hit._make, rows.all()))

    def beside(self, message_ids: Collection[int]) -> list[tuple[int, int, Hit]]:
        """For each message, the two turns before and after it, each with how many turns away it is."""
        rows = self.connection.execute(_BESIDE, self._values | {"ids": list(message_ids)})
        return [(row[0], row[1], Hit(*row[2:])) for row in rows.all()]

    @cached_property
    def _values(self) -> dict[str, Any]:
        return {
            "person": person_of(self.scope),
            "scopes": lineage(self.scope),
            "vector": str(self.vector.astype(float).round(6).tolist()),
            "as_of": self.as_of,
        }
