"""Light: takes claims, each with its quote, from the sessions that have gone idle, and joins duplicates."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from dreamd.config.schema import Settings
from dreamd.dream.claims import Claim, load_claims
from dreamd.dream.extraction import MessageRow, extract, model_works
from dreamd.dream.matching import Neighbours, about_the_same_person
from dreamd.dream.setbacks import forgive, load_tries, record_tries, set_aside
from dreamd.dream.worth import CLAIM_WORTH, first_worth, kind_of
from dreamd.models.backends import ModelError
from dreamd.models.budget import CapReachedError
from dreamd.models.chat import ChatModel
from dreamd.models.embedder import Embedder, local_embedder
from dreamd.models.entailment import entailment
from dreamd.models.judge import judge
from dreamd.progress import progress
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.records import can_testify
from dreamd.store.tables import active_at, among, backlog, claims, in_scope, messages, said_at, setbacks
from dreamd.text.clean import one_line
from dreamd.text.compare import says_the_same
from dreamd.text.dates import absolute_dates
from dreamd.text.pasted import own_words, without_quotations
from dreamd.text.statements import statements

_BATCH = 200
_FAILURES_IN_A_ROW = 3


def light(
    store: Store,
    embedder: Embedder,
    settings: Settings,
    scope: str,
    idle_since: datetime | None,
    chat: ChatModel | None = None,
) -> str | None:
    """Leaves alone a session with a message after `idle_since`. Returns the cap that ended it early, if one did."""
    with store.transaction() as connection:
        sessions = waiting_sessions(connection, scope, idle_since, skip_set_aside=chat is not None)
    cap = None
    if chat:
        try:
            _with_model(store, chat, settings, scope, sessions)
        except CapReachedError as error:
            cap = str(error)
    else:
        ids = sorted(message_id for session in sessions.values() for message_id in session)
        with progress("Finding claims", len(ids)) as advance:
            for start in range(0, len(ids), _BATCH):
                rows = load_messages(store, scope, ids[start : start + _BATCH])
                _save(store, scope, rows, _extract(rows, settings.zone))
                advance(len(rows))
    fill_vectors(store, embedder)
    _join_duplicates(store, settings, scope)
    return cap


def waiting_sessions(
    connection: Connection, scope: str, idle_since: datetime | None, *, skip_set_aside: bool
) -> dict[str, list[int]]:
    """The ids of their unread messages, oldest session first."""
    query = select(messages.c.session, func.array_agg(messages.c.id)).join(backlog)
    query = query.where(in_scope(backlog, scope), ~backlog.c.extracted).group_by(messages.c.session)
    if idle_since:
        query = query.having(func.max(active_at) <= idle_since)
    if skip_set_aside:
        query = query.where(messages.c.session.not_in(set_aside(scope)))
    rows = connection.execute(query.order_by(func.min(said_at), messages.c.session))
    return {session: list(ids) for session, ids in rows}


def load_messages(store: Store, scope: str, ids: Sequence[int]) -> Sequence[MessageRow]:
    with store.transaction() as connection:
        query = select(messages).where(in_scope(messages, scope), among(messages.c.id, ids))
        return connection.execute(query.order_by(messages.c.id)).all()


def _with_model(store: Store, chat: ChatModel, settings: Settings, scope: str, sessions: dict[str, list[int]]) -> None:
    """A failure counts against a session only if the model works on something else afterwards."""
    with store.transaction() as connection:
        tries = load_tries(connection, scope)

    def note(session: str, further: int, reason: str = "") -> None:
        with store.transaction() as connection:
            record_tries(connection, scope, session, tries.get(session, 0) + further, reason)

    failures: list[str] = []
    unproven: list[str] = []
    try:
        with progress("Reading with the chat model", len(sessions)) as advance:
            for session in sorted(sessions, key=lambda session: tries.get(session, 0)):
                rows, answered = load_messages(store, scope, sessions[session]), chat.meter.spend.answered
                note(session, 1, "dreamd was killed while reading it")
                unproven.append(session)
                try:
                    found = extract(chat, rows, settings.zone, entailment if settings.skeptic.nli else None)
                except ModelError as error:
                    note(session, 1, str(error))
                    failures.append(f"{error} (session {session})")
                    if len(unproven) == _FAILURES_IN_A_ROW:
                        break
                else:
                    _save(store, scope, rows, _with_requests(found, rows, settings.zone))
                    unproven = [] if chat.meter.spend.answered > answered else unproven[:-1]
                advance(1)
        if unproven and model_works(chat):
            unproven = []
    finally:
        for session in unproven:
            note(session, 0)
    if failures:
        raise ModelError(failures[0] + (f", and on {len(failures) - 1} more" if len(failures) > 1 else ""))


def _with_requests(found: list[dict[str, Any]], rows: Sequence[MessageRow], zone: tzinfo) -> list[dict[str, Any]]:
    """What a person asked to have remembered is kept in their own words, whatever the model made of it."""
    requests = _extract(rows, zone, only_requests=True)

    def repeats(claim: dict[str, Any], request: dict[str, Any]) -> bool:
        quote = one_line(request["quote"])
        return claim["message_id"] == request["message_id"] and (claim["quote"] in quote or quote in claim["quote"])

    return requests + [claim for claim in found if claim["doubt"] or not any(repeats(claim, each) for each in requests)]


def _save(store: Store, scope: str, rows: Sequence[MessageRow], found: list[dict[str, Any]]) -> None:
    """Another process may have read some of the same messages meanwhile."""
    unread = in_scope(backlog, scope) & ~backlog.c.extracted & among(backlog.c.message_id, (row.id for row in rows))
    with store.transaction() as connection:
        ours = set(
            connection.scalars(update(backlog).where(unread).values(extracted=True).returning(backlog.c.message_id))
        )
        if found := [claim for claim in found if claim["message_id"] in ours]:
            connection.execute(insert(claims).values(person=person_of(scope), scope=scope), found)
        forgive(connection, in_scope(setbacks, scope), setbacks.c.session.in_({row.session for row in rows}))


def _extract(rows: Sequence[MessageRow], zone: tzinfo, *, only_requests: bool = False) -> list[dict[str, Any]]:
    said = [
        (row, statement)
        for row in rows
        if can_testify(row.origin, row.kind)
        # In a note, headings and lists are the author's own. In a conversation they mark a paste.
        for statement in statements(own_words(row.text) if row.kind == "conversation" else without_quotations(row.text))
        if statement.explicit or not only_requests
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
            "distilled": False,
            "doubt": None,
        }
        for (row, statement), judgement in zip(said, judge(texts, local_embedder().embed(texts)), strict=True)
        if (worth := first_worth(statement, judgement)) >= CLAIM_WORTH
    ]


def _join_duplicates(store: Store, settings: Settings, scope: str) -> None:
    with store.transaction() as connection:
        waiting = [claim for claim in load_claims(connection, scope) if not claim.doubt]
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
