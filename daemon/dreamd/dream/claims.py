"""Claims: what light found in the evidence, waiting for a dream to settle it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from dreamd.models.embedder import Vectors
from dreamd.store.memories import SOURCE_COLUMNS, newest_first, source_from
from dreamd.store.records import Intent, Kind, Source, attributed
from dreamd.store.tables import claims, in_scope, messages
from dreamd.text.compare import content_terms


@dataclass(frozen=True)
class Claim:
    ids: tuple[int, ...]
    """Its own row and those of the duplicates joined to it."""
    statement: str
    speaker: str | None
    kind: Kind
    worth: float
    explicit: bool
    sources: tuple[Source, ...]
    vector: Vectors
    distilled: bool = True
    """Its words are not simply its quote's, and were checked against the conversation when it was made."""
    doubt: str | None = None
    intent: Intent = "state"

    @property
    def states(self) -> bool:
        """Otherwise its text names what is to be removed."""
        return self.intent in ("state", "correct")

    @property
    def text(self) -> str:
        return attributed(self.statement, self.speaker)

    @property
    def said_at(self) -> datetime:
        return self.sources[0].said_at


def load_claims(connection: Connection, scope: str) -> list[Claim]:
    """Duplicates joined, in the order in which each was last said."""
    query = (
        select(claims, messages.c.speaker, *SOURCE_COLUMNS[1:])
        .join(messages)
        .where(in_scope(claims, scope), claims.c.embedding.is_not(None))
        .order_by(claims.c.id)
    )
    groups = defaultdict(list)
    for row in connection.execute(query):
        groups[row.duplicate_of or row.id].append(row)
    found = []
    for rows in groups.values():
        fullest = max(rows, key=lambda row: len(content_terms(row.text)))
        found.append(
            Claim(
                ids=tuple(row.id for row in rows),
                statement=fullest.text,
                speaker=fullest.speaker,
                kind=fullest.kind,
                worth=max(row.worth for row in rows),
                explicit=any(row.explicit for row in rows),
                sources=newest_first(source_from(row, row.quote) for row in rows),
                vector=fullest.embedding,
                distilled=fullest.distilled,
                doubt=fullest.doubt,
                intent="correct" if any(row.intent == "correct" for row in rows) else fullest.intent,
            )
        )
    return sorted(found, key=lambda claim: (claim.said_at, claim.sources[0].message_id, claim.ids[-1]))
