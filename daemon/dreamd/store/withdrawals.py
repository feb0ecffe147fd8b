"""Takes messages out of search and dreams, and puts them back: forgotten sessions, and what files no longer give."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, Text, delete, exists, func, literal, select, tuple_, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store.backlog import drop_batches
from dreamd.store.evidence import BY_HAND, MessageRow, index_messages, is_hidden, is_in_a_file, queue_messages
from dreamd.store.records import AUTHORED_KINDS, EVERY_TURN, Origin
from dreamd.store.tables import (
    among,
    at_or_below,
    backlog,
    batches,
    hidden,
    in_scope,
    message_files,
    messages,
    passages,
    scopes,
    sources,
)

Session = tuple[str, str]
"""A scope, and a session's name in it."""


def withdraw_left_out(
    connection: Connection, file: str, left_out: Collection[tuple[str, str]], given: Collection[int]
) -> int:
    """Withdraws the stored turns that the file holds but no longer gives, and returns how many.

    `left_out` has the session and id of each such turn. `given` has the ids of the stored messages that it did give.
    """
    if not left_out:
        return 0
    in_any_file = exists().where(is_in_a_file)
    in_file = exists().where(is_in_a_file, message_files.c.file == file)
    named = select(messages, in_file.label("in_file"), in_any_file.label("in_any_file"))
    rows: list[MessageRow] = [
        row
        for row in connection.execute(named.where(among(messages.c.given_id, {turn for _, turn in left_out})))
        # What format 0003 stored is known by its session alone.
        if row.in_file or (not row.in_any_file and (row.session, row.given_id) in left_out)
    ]
    if whole := [session for session, turn in left_out if turn == EVERY_TURN]:
        everywhere = tuple_(messages.c.person, messages.c.scope).in_(select(scopes.c.person, scopes.c.scope))
        rows += connection.execute(named.where(everywhere, among(messages.c.session, whole), ~in_any_file)).all()
        rows += _held_by(connection, file)
    return _release(connection, file, [row for row in rows if row.id not in given and row.origin != "withdrawn"])


def withdraw_file(connection: Connection, file: str) -> int:
    """Withdraws what a deleted file held, and returns how many messages that was."""
    return _release(connection, file, _held_by(connection, file))


def restore(connection: Connection, pairs: Sequence[tuple[MessageRow, Origin]]) -> None:
    """Gives withdrawn messages their origin back. A memory that cites one returns without its being read again."""
    for row, origin in pairs:
        connection.execute(update(messages).where(_is_one_of([row])).values(origin=origin))
    rows = [row for row, _ in pairs]
    reindex(connection, rows)
    is_cited = exists().where(sources.c.person == messages.c.person, sources.c.message_id == messages.c.id)
    requeue(connection, rows, ~is_cited)


def _held_by(connection: Connection, file: str) -> list[MessageRow]:
    return list(connection.execute(select(messages).join(message_files).where(message_files.c.file == file)))


def _release(connection: Connection, file: str, rows: Sequence[MessageRow]) -> int:
    """Withdraws the file's messages, except those that another session holds, such as a fork or a renamed note."""
    if not rows:
        return 0
    theirs = among(message_files.c.person, {row.person for row in rows}) & among(message_files.c.message_id, _ids(rows))
    dropped = connection.execute(
        delete(message_files).where(theirs, message_files.c.file == file).returning(message_files)
    )
    by_id = {row.id: row for row in rows}
    sessions = {row.id: row.session for row in rows} | {each.message_id: each.session for each in dropped}
    for other in connection.execute(select(message_files).where(theirs)):
        if (row := by_id.get(other.message_id)) and _holder_name(row, other.session) != _holder_name(
            row, sessions[row.id]
        ):
            del by_id[row.id]
    withdraw(connection, list(by_id.values()))
    return len(by_id)


def withdraw(connection: Connection, rows: Sequence[MessageRow]) -> None:
    connection.execute(update(messages).where(_is_one_of(rows)).values(origin="withdrawn", revised=True))
    reindex(connection, rows)


def _holder_name(row: MessageRow, session: str) -> str:
    """Returns a session's name. A note's goes without the digest of its path, which a move changes."""
    return session.rpartition("-")[0] if row.kind in AUTHORED_KINDS else session


def reindex(connection: Connection, rows: Sequence[MessageRow]) -> None:
    """Indexes the messages anew, and drops the edits drawn from them and the later ones that build on these."""
    for person, scope in {(row.person, row.scope) for row in rows}:
        own = [row for row in rows if row.scope == scope]
        waiting = (backlog.c.person == person) & among(backlog.c.message_id, _ids(own))
        first = select(func.min(backlog.c.batch_id)).where(waiting).scalar_subquery()
        drop_batches(connection, person, batches.c.scope == scope, batches.c.id >= first)
        connection.execute(delete(passages).where(passages.c.person == person, among(passages.c.message_id, _ids(own))))
        index_messages(connection, connection.execute(select(messages).where(_is_one_of(own), ~is_hidden)).all())


def requeue(connection: Connection, rows: Sequence[MessageRow], *conditions: ColumnElement[bool]) -> None:
    """Queues the messages for the next dream, unless they are forgotten or wait already."""
    if rows:
        waits = exists().where(backlog.c.person == messages.c.person, backlog.c.message_id == messages.c.id)
        query = select(messages).where(_is_one_of(rows), ~is_hidden, ~waits, *conditions)
        queue_messages(connection, connection.execute(query).all())


def _is_one_of(rows: Sequence[MessageRow]) -> ColumnElement[bool]:
    return among(messages.c.person, {row.person for row in rows}) & among(messages.c.id, _ids(rows))


def _ids(rows: Sequence[MessageRow]) -> list[int]:
    return [row.id for row in rows]


def find_sessions(connection: Connection, scope: str, name: str | None) -> list[Session]:
    """Returns the session of that name, or else all, in the scope and those below it."""
    query = select(messages.c.scope, messages.c.session).where(at_or_below(messages, scope)).distinct()
    if name is not None:
        named = (messages.c.session == name) | exists().where(is_in_a_file, message_files.c.session == name)
        query = query.with_only_columns(messages.c.scope, literal(name).label("session")).where(named)
    if found := sorted((row.scope, row.session) for row in connection.execute(query)):
        return found
    raise UsageError(
        f"{scope} holds nothing" if name is None else f"{scope} has no session {name!r}; `dreamd why ID` names sessions"
    )


def in_sessions(sessions: Collection[Session]) -> ColumnElement[bool]:
    person = person_of(next(iter(sessions))[0])
    scopes, names = (list(column) for column in zip(*sessions, strict=True))
    listed = (
        func.unnest(literal(scopes, ARRAY(Text)), literal(names, ARRAY(Text)))
        .table_valued("scope", "name")
        .render_derived()
    )
    # A fork and its original hold the same messages, which are stored under one of the two.
    in_a_copy = exists().where(is_in_a_file, tuple_(messages.c.scope, message_files.c.session).in_(select(listed)))
    in_its_own = tuple_(messages.c.scope, messages.c.session).in_(select(listed))
    return (messages.c.person == person) & (in_its_own | in_a_copy.correlate(messages))


def messages_of(connection: Connection, sessions: Collection[Session]) -> list[MessageRow]:
    return list(connection.execute(select(messages).where(in_sessions(sessions)).order_by(messages.c.id)))


def hidden_sessions(connection: Connection, person: str) -> set[Session]:
    return {(row.scope, row.session) for row in connection.execute(select(hidden).where(hidden.c.person == person))}


def hide_sessions(connection: Connection, person: str, sessions: Collection[Session]) -> list[Session]:
    """Returns those that were not hidden already."""
    rows = [{"person": person, "scope": scope, "session": name, "purged": False} for scope, name in sessions]
    new = connection.execute(insert(hidden).on_conflict_do_nothing().returning(hidden), rows).all()
    # Anything that a chat model has proposed in those scopes may rest on these sessions.
    drop_batches(connection, person, batches.c.scope.in_({scope for scope, _ in sessions}))
    for table in (passages, backlog):
        theirs = table.c.message_id.in_(select(messages.c.id).where(in_sessions(sessions)))
        connection.execute(delete(table).where(table.c.person == person, theirs))
    return [(row.scope, row.session) for row in new]


def show_session(connection: Connection, scope: str, name: str) -> bool:
    """Lets the next dream read the session again, and tells whether it was hidden. A purged one stays hidden."""
    its_row = in_scope(hidden, scope) & (hidden.c.session == name) & ~hidden.c.purged
    if not connection.execute(delete(hidden).where(its_row)).rowcount:
        return False
    said = in_sessions([(scope, name)]) & ~is_hidden & ~messages.c.tags.contains([BY_HAND])
    rows = connection.execute(select(messages).where(said)).all()
    index_messages(connection, rows)
    queue_messages(connection, rows)
    return True


def mark_purged(connection: Connection, sessions: Collection[Session]) -> None:
    for scope, name in sessions:
        connection.execute(update(hidden).where(in_scope(hidden, scope), hidden.c.session == name).values(purged=True))
