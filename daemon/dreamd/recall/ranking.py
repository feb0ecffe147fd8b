"""Scores passages by their words (BM25) and by their vectors, in Postgres."""

from dataclasses import dataclass
from datetime import datetime

from pgvector.sqlalchemy import VECTOR
from sqlalchemy import Connection, bindparam, text

from dreamd.models.embedder import Vectors
from dreamd.scopes import lineage, person_of

# The scan is exact: an approximate index filters afterwards, and can lose every row of a small scope.
_QUERY = text("""
WITH visible AS NOT MATERIALIZED (
    SELECT p.* FROM passages p
    WHERE p.person = :person AND p.scope = ANY(:scopes) AND (
        CAST(:as_of AS timestamptz) IS NULL OR p.message_id IS NULL OR EXISTS (
            SELECT FROM messages m
            WHERE (m.person, m.id) = (p.person, p.message_id) AND coalesce(m.time, m.seen_at) <= :as_of))
), corpus AS (
    SELECT CAST(count(*) AS float) AS size, CAST(greatest(avg(cardinality(terms)), 1) AS float) AS mean_length
    FROM visible
), occurrences AS (
    SELECT id, cardinality(terms) AS length, cardinality(array_positions(terms, term)) AS frequency,
           count(*) OVER (PARTITION BY term) AS holders
    FROM unnest(CAST(:terms AS text[])) AS term JOIN visible ON terms @> ARRAY[term]
), by_words AS (
    SELECT id, sum(ln(1 + (size - holders + 0.5) / (holders + 0.5))
                   * frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * length / mean_length))) AS bm25
    FROM occurrences, corpus GROUP BY id
), candidates AS (
    (SELECT id FROM by_words ORDER BY bm25 DESC, id LIMIT :depth)
    UNION (SELECT id FROM visible WHERE message_id IS NOT NULL ORDER BY embedding <=> :vector LIMIT :depth)
    UNION (SELECT id FROM visible WHERE memory_id IS NOT NULL ORDER BY embedding <=> :vector LIMIT :depth)
)
SELECT message_id, memory_id, text, coalesce(bm25, 0) AS bm25, coalesce(1 - (embedding <=> :vector), 0) AS cosine
FROM candidates JOIN visible USING (id) LEFT JOIN by_words USING (id) ORDER BY id
""").bindparams(bindparam("vector", type_=VECTOR()))
# The BM25 score that counts as half a perfect match.
_HALF_MATCH = 6.0


@dataclass(frozen=True)
class Hit:
    message_id: int | None
    memory_id: str | None
    text: str
    bm25: float
    cosine: float

    @property
    def score(self) -> float:
        """Between 0 and 1, and comparable between queries."""
        return (max(self.cosine, 0) + self.bm25 / (self.bm25 + _HALF_MATCH)) / 2


def find_hits(
    connection: Connection, scope: str, terms: set[str], vector: Vectors, depth: int, as_of: datetime | None
) -> list[Hit]:
    values = {"person": person_of(scope), "scopes": lineage(scope), "terms": sorted(terms), "vector": vector}
    return [Hit(*row) for row in connection.execute(_QUERY, values | {"depth": depth, "as_of": as_of})]
