"""Sessions that a person has had forgotten. Their messages are neither searched nor dreamed about."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, Text, delete, exists, func, literal, select, tuple_, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store.backlog import drop_batches
from dreamd.store.evidence import BY_HAND, MessageRow, index_messages, is_hidden, is_in_a_file, queue_messages
from dreamd.store.tables import at_or_below, backlog, batches, hidden, in_scope, message_files, messages, passages

Session = tuple[str, str]
"""A scope, and a session's name in it."""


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
