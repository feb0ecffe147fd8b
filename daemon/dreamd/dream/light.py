"""Light: takes claims, each with its quote, from the sessions that have gone idle, and joins duplicates."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, func, insert, select, true, update

from dreamd.config.schema import Settings
from dreamd.curate.affect import BY_A_CORRECTION, frustrate
from dreamd.dream.claims import Claim, load_claims
from dreamd.dream.extraction import extract, model_works
from dreamd.dream.selection import ClaimRow, select_claims
from dreamd.dream.setbacks import forgive, load_tries, record_tries, set_aside
from dreamd.models.backends import ModelError
from dreamd.models.budget import CapReachedError
from dreamd.models.chat import ChatModel
from dreamd.models.embedder import Embedder
from dreamd.models.entailment import entailment
from dreamd.progress import progress
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.skeptic.matching import Neighbours, about_the_same_person
from dreamd.store.database import Store
from dreamd.store.evidence import MessageRow
from dreamd.store.tables import active_at, among, backlog, claims, in_scope, messages, said_at, setbacks
from dreamd.text.clean import one_line
from dreamd.text.compare import says_the_same
from dreamd.text.objections import objects

_BATCH = 1000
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
                _save(
                    store, settings, scope, rows, select_claims(rows, _turns_before(store, scope, rows), settings.zone)
                )
                advance(len(rows))
    fill_vectors(store, embedder, person_of(scope))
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
                    direct = select_claims(rows, _turns_before(store, scope, rows), settings.zone, only_direct=True)
                    _save(store, settings, scope, rows, _with_direct(found, direct))
                    unproven = [] if chat.meter.spend.answered > answered else unproven[:-1]
                advance(1)
        if unproven and model_works(chat):
            unproven = []
    finally:
        for session in unproven:
            note(session, 0)
    if failures:
        raise ModelError(failures[0] + (f", and on {len(failures) - 1} more" if len(failures) > 1 else ""))


def _with_direct(found: list[ClaimRow], direct: list[ClaimRow]) -> list[ClaimRow]:
    """A person's requests and corrections are kept in their own words, whatever the model made of them."""

    def repeats(claim: ClaimRow, own: ClaimRow) -> bool:
        quote = one_line(own["quote"])
        return claim["message_id"] == own["message_id"] and (claim["quote"] in quote or quote in claim["quote"])

    spoken_for = [own for own in direct if own["intent"] != "dispute"]
    return direct + [each for each in found if each["doubt"] or not any(repeats(each, own) for own in spoken_for)]


def _save(store: Store, settings: Settings, scope: str, rows: Sequence[MessageRow], found: list[ClaimRow]) -> None:
    """Another process may have read some of the same messages meanwhile."""
    unread = in_scope(backlog, scope) & ~backlog.c.extracted & among(backlog.c.message_id, (row.id for row in rows))
    with store.transaction() as connection:
        ours = set(
            connection.scalars(update(backlog).where(unread).values(extracted=True).returning(backlog.c.message_id))
        )
        if found := [claim for claim in found if claim["message_id"] in ours]:
            connection.execute(insert(claims).values(person=person_of(scope), scope=scope), found)
        for row in rows:
            if row.id in ours and row.time and row.origin == "person" and objects(row.text):
                frustrate(connection, settings, scope, BY_A_CORRECTION, row.time, row.seen_at)
        forgive(connection, in_scope(setbacks, scope), setbacks.c.session.in_({row.session for row in rows}))


def _turns_before(store: Store, scope: str, rows: Sequence[MessageRow]) -> dict[int, MessageRow]:
    """For each message of a person, the turn before it, which an earlier dream may have read."""
    turn = messages.alias()
    spoken = turn.c.origin.in_(("person", "agent")) & (turn.c.session == messages.c.session) & in_scope(turn, scope)
    last = select(turn).where(spoken, turn.c.id < messages.c.id).order_by(turn.c.id.desc()).limit(1).lateral()
    query = select(messages.c.id.label("next"), last).join(last, true())
    wanted = among(messages.c.id, (row.id for row in rows if row.origin == "person"))
    with store.transaction() as connection:
        return {row.next: row for row in connection.execute(query.where(in_scope(messages, scope), wanted))}


def _join_duplicates(store: Store, settings: Settings, scope: str) -> None:
    with store.transaction() as connection:
        waiting = [claim for claim in load_claims(connection, scope) if claim.states and not claim.doubt]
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
