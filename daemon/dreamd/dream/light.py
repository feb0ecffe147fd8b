"""Light: takes claims, each with its quote, from the sessions that have gone idle, and joins duplicates."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any

from sqlalchemy import Row, insert, select, update

from dreamd.config.schema import Settings
from dreamd.dream.claims import Claim, load_claims
from dreamd.dream.matching import Neighbours, about_the_same_person
from dreamd.dream.worth import CLAIM_WORTH, first_worth, kind_of
from dreamd.models.embedder import Embedder, local_embedder
from dreamd.models.judge import judge
from dreamd.progress import progress
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.records import can_testify
from dreamd.store.tables import among, backlog, claims, in_scope, messages, said_at
from dreamd.text.compare import says_the_same
from dreamd.text.dates import absolute_dates
from dreamd.text.pasted import own_words, without_quotations
from dreamd.text.statements import statements

_BATCH = 200


def light(store: Store, embedder: Embedder, settings: Settings, scope: str, idle_since: datetime | None) -> None:
    """Leaves alone a session with a message after `idle_since`. None takes every session."""
    waiting = in_scope(backlog, scope) & ~backlog.c.extracted
    query = select(messages.c.id).join(backlog).where(waiting).order_by(messages.c.id)
    if idle_since:
        active = select(messages.c.session).join(backlog).where(waiting, said_at > idle_since).correlate(None)
        query = query.where(messages.c.session.not_in(active))
    with store.transaction() as connection:
        ids = connection.scalars(query).all()

    with progress("Finding claims", len(ids)) as advance:
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            with store.transaction() as connection:
                of_batch = (messages.c.person == person_of(scope)) & messages.c.id.in_(batch)
                rows = connection.execute(select(messages).where(of_batch).order_by(messages.c.id)).all()
            found = _extract(rows, settings.zone)
            with store.transaction() as connection:
                mark = update(backlog).where(waiting, backlog.c.message_id.in_(batch)).values(extracted=True)
                ours = set(connection.scalars(mark.returning(backlog.c.message_id)))
                if found := [claim for claim in found if claim["message_id"] in ours]:
                    connection.execute(insert(claims).values(person=person_of(scope), scope=scope), found)
            advance(len(batch))
    fill_vectors(store, embedder)
    _join_duplicates(store, settings, scope)


def _extract(rows: Sequence[Row[*tuple[Any, ...]]], zone: tzinfo) -> list[dict[str, Any]]:
    said = [
        (row, statement)
        for row in rows
        if can_testify(row.origin, row.kind)
        # In a note, headings and lists are the author's own. In a conversation they mark a paste.
        for statement in statements(own_words(row.text) if row.kind == "conversation" else without_quotations(row.text))
    ]
    if not said:
        return []
    texts = [statement.text for _, statement in said]
    return [
        {
            "message_id": row.id,
            # Without a time, nobody knows which day "yesterday" was.
            "text": absolute_dates(statement.text, row.time.astimezone(zone).date()) if row.time else statement.text,
            "quote": statement.quote,
            "kind": kind_of(statement, judgement),
            "worth": worth,
            "explicit": statement.explicit,
        }
        for (row, statement), judgement in zip(said, judge(texts, local_embedder().embed(texts)), strict=True)
        if (worth := first_worth(statement, judgement)) >= CLAIM_WORTH
    ]


def _join_duplicates(store: Store, settings: Settings, scope: str) -> None:
    with store.transaction() as connection:
        waiting = load_claims(connection, scope)
        neighbours = Neighbours(len(waiting))
        distinct: dict[str, Claim] = {}
        for claim in waiting:
            for key, cosine in neighbours.nearest(claim.vector):
                first, close = distinct[key], cosine >= settings.embedding.same_above
                if about_the_same_person(first, claim) and says_the_same(first.statement, claim.statement, close=close):
                    its_rows = in_scope(claims, scope) & among(claims.c.id, (*first.ids, *claim.ids))
                    connection.execute(update(claims).where(its_rows).values(duplicate_of=first.ids[0]))
                    break
            else:
                distinct[str(claim.ids[0])] = claim
                neighbours.add(str(claim.ids[0]), claim.vector)
