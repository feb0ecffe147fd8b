"""Stores messages for intake, and keeps track of the files that it has read."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, bindparam, delete, exists, select, text, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store.evidence import MessageRow
from dreamd.store.records import Origin
from dreamd.store.scopes import add_scope
from dreamd.store.tables import among, files, hidden, in_scope, insert_many, message_files, messages, scopes
from dreamd.store.withdrawals import Session

_FEWEST_TO_ANALYSE = 200


@dataclass(frozen=True)
class NewMessage:
    """A message as it is to be stored."""

    person: str
    scope: str
    digest: str
    session: str
    given_id: str
    time: datetime | None
    seen_at: datetime
    role: str
    origin: Origin
    speaker: str | None
    kind: str
    tags: list[str]
    text: str
    agent: str | None
    read_by: str
    """The version of dreamd that read it."""

    @property
    def key(self) -> tuple[str, str]:
        return self.scope, self.digest


def insert_messages(connection: Connection, new: Sequence[NewMessage]) -> list[MessageRow]:
    """Stores the messages whose keys are not taken, and returns them."""
    if not new:
        return []
    statement = insert_many(messages, [vars(message) for message in new]).on_conflict_do_nothing()
    rows: list[MessageRow] = list(connection.execute(statement.returning(messages)))
    for scope in sorted({row.scope for row in rows}):
        add_scope(connection, scope)
    return rows


def refresh_plans(connection: Connection, new_messages: int) -> bool:
    """Analyses the messages if these have doubled their number, and tells whether it did.

    A plan made for an empty table checks each foreign key by reading all of a person's messages.
    """
    known = connection.execute(text("SELECT reltuples FROM pg_class WHERE oid = 'messages'::regclass")).scalar_one()
    if has_doubled := bool(new_messages >= max(_FEWEST_TO_ANALYSE, known)):
        keys = "person, id, scope, digest, session, given_id, read_by"
        connection.execute(text(f"ANALYZE (SKIP_LOCKED) messages ({keys}), message_files, backlog"))
    return has_doubled


def revise_messages(connection: Connection, revisions: Sequence[tuple[MessageRow, NewMessage]]) -> None:
    """Gives stored messages the values of a new reading, unless a purge has changed them since they were loaded."""
    is_unchanged = (
        (messages.c.person == bindparam("owner"))
        & (messages.c.id == bindparam("key"))
        & (messages.c.text == bindparam("was"))
    )
    values = [
        {name: getattr(new, name) for name in ("digest", "text", "time", "origin", "agent", "read_by")}
        | {"revised": row.revised or differs(row, new), "owner": row.person, "key": row.id, "was": row.text}
        for row, new in revisions
    ]
    if values:
        connection.execute(update(messages).where(is_unchanged), values)


def differs(row: MessageRow, new: NewMessage) -> bool:
    """Tells whether the new reading changes the message as evidence."""
    return (new.text, new.origin, new.time) != (row.text, row.origin, row.time)


def messages_with_keys(connection: Connection, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], MessageRow]:
    """Returns the stored messages that have one of these scopes and one of these digests."""
    query = select(messages).where(
        among(messages.c.person, {person_of(scope) for scope, _ in keys}),
        among(messages.c.scope, {scope for scope, _ in keys}),
        among(messages.c.digest, {digest for _, digest in keys}),
    )
    return {(row.scope, row.digest): row for row in connection.execute(query)}


def read_by_other_versions(connection: Connection, new: Sequence[NewMessage], version: str) -> list[MessageRow]:
    """Returns the messages that another version has stored under the ids which the input gives to these."""
    query = select(messages).where(
        among(messages.c.person, {message.person for message in new}),
        among(messages.c.given_id, {message.given_id for message in new}),
        messages.c.read_by.is_distinct_from(version),
    )
    return list(connection.execute(query))


def stored_scopes(
    connection: Connection, people: Iterable[str], sessions: Iterable[str], digests: Iterable[str]
) -> dict[tuple[str, str], str]:
    """Returns the scope in which each of these messages is stored, by its session and digest."""
    query = select(messages.c.session, messages.c.digest, messages.c.scope).where(
        among(messages.c.person, people),
        messages.c.scope.in_(select(scopes.c.scope)),
        among(messages.c.session, sessions),
        among(messages.c.digest, digests),
    )
    return {(row.session, row.digest): row.scope for row in connection.execute(query)}


def forgotten_sessions(connection: Connection, people: Iterable[str], names: Iterable[str]) -> dict[Session, bool]:
    """Returns the forgotten sessions that have one of these names, each with whether it was purged too."""
    query = select(hidden).where(among(hidden.c.person, people), among(hidden.c.session, names))
    return {(row.scope, row.session): row.purged for row in connection.execute(query)}


def has_later_undated(connection: Connection, row: MessageRow, besides: Iterable[str], given_id: str | None) -> bool:
    """Tells whether undated words of the person, with none of these digests, were stored after the row."""
    later = [in_scope(messages, row.scope), messages.c.id > row.id, ~among(messages.c.digest, besides)]
    later += [messages.c.origin == "person", messages.c.time.is_(None)]
    if given_id is not None:
        later += [messages.c.given_id == given_id]
    return bool(connection.scalar(select(exists().where(*later))))


def release_digest(connection: Connection, row: MessageRow) -> None:
    """Adds the message's id to its digest, so that the same words can be stored once more."""
    its_row = (messages.c.person == row.person) & (messages.c.id == row.id)
    connection.execute(update(messages).where(its_row).values(digest=f"{row.digest}+{row.id}"))


def session_holds(connection: Connection, session: str, row: MessageRow) -> bool:
    """Tells whether the session has given the message before, or a repeat of it."""
    copies = in_scope(messages, row.scope) & (messages.c.session == row.session)
    held = select(message_files).join(messages).where(copies, messages.c.digest.startswith(row.digest))
    return session == row.session or bool(
        connection.scalar(select(held.where(message_files.c.session == session).exists()))
    )


def link_to_file(connection: Connection, file: str, held: Sequence[tuple[MessageRow, str]]) -> set[int]:
    """Records that the file holds each message, in that session. Returns the ids of those that it did not before."""
    rows = [{"person": row.person, "message_id": row.id, "file": file, "session": session} for row, session in held]
    if not rows:
        return set()
    statement = insert_many(message_files, rows).on_conflict_do_nothing()
    return set(connection.scalars(statement.returning(message_files.c.message_id)))


def file_fingerprints(connection: Connection) -> dict[str, str]:
    """Returns the fingerprint that each file had when it was last read, by the file's key."""
    return {row.path_digest: row.fingerprint for row in connection.execute(select(files))}


def mark_file_read(connection: Connection, file: str, fingerprint: str, note: Path | None) -> None:
    """Records the file's fingerprint. `note` is its path, if its deletion is to withdraw its messages."""
    values = {"fingerprint": fingerprint, "note": bytes(note) if note else None}
    row = insert(files).values(person=DEFAULT_SCOPE, path_digest=file, **values)
    connection.execute(row.on_conflict_do_update(constraint=files.primary_key, set_=values))


def watched_notes(connection: Connection) -> dict[str, Path]:
    """Returns the path of each note whose deletion withdraws its messages, by the file's key."""
    rows = connection.execute(select(files).where(files.c.note.is_not(None)))
    return {row.path_digest: Path(os.fsdecode(row.note)) for row in rows}


def drop_file(connection: Connection, file: str) -> None:
    connection.execute(delete(files).where(files.c.person == DEFAULT_SCOPE, files.c.path_digest == file))
