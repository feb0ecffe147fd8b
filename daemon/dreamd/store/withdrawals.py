"""Withdraws stored messages that their files no longer give, and restores those that come back.

A withdrawn message stays stored, but is neither evidence nor searchable. The next dream sees to the memories.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, tuple_, update

from dreamd.store.backlog import drop_batches
from dreamd.store.evidence import MessageRow, index_messages, is_hidden, is_in_a_file, queue_messages
from dreamd.store.records import AUTHORED_KINDS, EVERY_TURN, Origin
from dreamd.store.tables import among, backlog, batches, message_files, messages, passages, scopes, sources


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
