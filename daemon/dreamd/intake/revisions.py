"""Brings stored messages into line with what their files now show. The next dream sees to the memories."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.intake.blocks import without_foreign_blocks
from dreamd.intake.message import Message
from dreamd.intake.records import EVERY_TURN
from dreamd.store.backlog import drop_batches
from dreamd.store.evidence import MessageRow, index_messages, is_hidden, is_in_a_file, queue_messages
from dreamd.store.records import AUTHORED_KINDS, PURGED
from dreamd.store.tables import among, backlog, batches, erasures, message_files, messages, passages, scopes, sources
from dreamd.text.redact import REDACTED, redact
from dreamd.text.words import words

# A purge may have changed the text since it was loaded.
_UPDATE_UNCHANGED = update(messages).where(
    messages.c.person == bindparam("owner"), messages.c.id == bindparam("key"), messages.c.text == bindparam("was")
)


def is_earlier_reading(row: MessageRow, message: Message, is_purged: bool) -> bool:
    """The two have the same id. An id may be only a line's number, so more has to agree."""
    if (row.role, row.kind, row.time) != (message.role, message.kind, message.time):
        return False
    is_the_turn = row.time and row.session == message.session and row.kind == "conversation"
    if row.session != message.session and not message.agent:
        return False
    old, new = _words(row.text), _words(message.text)
    return bool(is_the_turn or is_purged or old <= new or new <= old)


def revise(
    connection: Connection,
    pairs: Sequence[tuple[MessageRow, Mapping[str, Any]]],
    erased: dict[str, dict[str, datetime]],
) -> None:
    """Gives what another version stored the values that this one reads."""
    updates, changed, fuller = [], [], []
    for row, values in pairs:
        if row.read_by == __version__ and (row.agent or not values["agent"]):
            continue
        new = {name: values[name] for name in ("digest", "text", "time", "origin", "read_by")}
        if (when := erased[row.person].get(row.digest)) and values["digest"] not in erased[row.person]:
            erasure = insert(erasures).values(person=row.person, digest=values["digest"], time=when)
            connection.execute(erasure.on_conflict_do_nothing())
        if when or PURGED in row.text:
            # The file still has what was purged, so the stored text is brought up to date instead.
            is_prompt = (row.origin, row.kind) == ("person", "conversation")
            new["text"] = redact(without_foreign_blocks(row.text) if is_prompt else row.text) or PURGED
        if row.origin in ("untrusted", "withdrawn"):
            new["origin"] = row.origin
        # A fork's copy may have another time.
        new["time"] = new["time"] if row.session == values["session"] else row.time
        differs = (new["text"], new["origin"], new["time"]) != (row.text, row.origin, row.time)
        new |= {"agent": row.agent or values["agent"], "revised": row.revised or differs}
        updates.append(new | {"owner": row.person, "key": row.id, "was": row.text})
        changed += [row] if differs else []
        fuller += [row] if differs and not _words(new["text"]) <= _words(row.text) else []
    if updates:
        connection.execute(_UPDATE_UNCHANGED, updates)
    _index_anew(connection, changed)
    _queue(connection, fuller)


def withdraw_left_out(
    connection: Connection, file: str, left_out: Collection[tuple[str, str]], given: Collection[int]
) -> int:
    """Takes back the stored turns that the file holds but no longer gives. Returns how many."""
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
    return _withdraw(connection, file, [row for row in rows if row.id not in given and row.origin != "withdrawn"])


def withdraw_file(connection: Connection, file: str) -> int:
    return _withdraw(connection, file, _held_by(connection, file))


def restore(connection: Connection, pairs: Sequence[tuple[MessageRow, str]]) -> None:
    """Gives withdrawn messages their origin back. A memory that cites one returns without its being read again."""
    for row, origin in pairs:
        connection.execute(update(messages).where(_are([row])).values(origin=origin))
    rows = [row for row, _ in pairs]
    _index_anew(connection, rows)
    is_cited = exists().where(sources.c.person == messages.c.person, sources.c.message_id == messages.c.id)
    _queue(connection, rows, ~is_cited)


def _held_by(connection: Connection, file: str) -> list[MessageRow]:
    return list(connection.execute(select(messages).join(message_files).where(message_files.c.file == file)))


def _withdraw(connection: Connection, file: str, rows: Sequence[MessageRow]) -> int:
    """A message stays while another session holds it, such as a fork, or the note under a new name."""
    if not rows:
        return 0
    theirs = among(message_files.c.person, {row.person for row in rows}) & among(message_files.c.message_id, _ids(rows))
    dropped = connection.execute(
        delete(message_files).where(theirs, message_files.c.file == file).returning(message_files)
    )
    by_id = {row.id: row for row in rows}
    sessions = {row.id: row.session for row in rows} | {each.message_id: each.session for each in dropped}
    for other in connection.execute(select(message_files).where(theirs)):
        if (row := by_id.get(other.message_id)) and _name(row, other.session) != _name(row, sessions[row.id]):
            del by_id[row.id]
    withdraw(connection, list(by_id.values()))
    return len(by_id)


def withdraw(connection: Connection, rows: Sequence[MessageRow]) -> None:
    """They stay stored, but are neither evidence nor searchable."""
    connection.execute(update(messages).where(_are(rows)).values(origin="withdrawn", revised=True))
    _index_anew(connection, rows)


def _name(row: MessageRow, session: str) -> str:
    """A note's session ends in a digest of its path. The same name in a folder that has moved is the same note."""
    return session.rpartition("-")[0] if row.kind in AUTHORED_KINDS else session


def _index_anew(connection: Connection, rows: Sequence[MessageRow]) -> None:
    """This also drops the edits that a chat model has drawn from them, and those that build on these."""
    for person, scope in {(row.person, row.scope) for row in rows}:
        own = [row for row in rows if row.scope == scope]
        waiting = (backlog.c.person == person) & among(backlog.c.message_id, _ids(own))
        first = select(func.min(backlog.c.batch_id)).where(waiting).scalar_subquery()
        drop_batches(connection, person, batches.c.scope == scope, batches.c.id >= first)
        connection.execute(delete(passages).where(passages.c.person == person, among(passages.c.message_id, _ids(own))))
        index_messages(connection, connection.execute(select(messages).where(_are(own), ~is_hidden)).all())


def _queue(connection: Connection, rows: Sequence[MessageRow], *conditions: ColumnElement[bool]) -> None:
    if rows:
        waits = exists().where(backlog.c.person == messages.c.person, backlog.c.message_id == messages.c.id)
        query = select(messages).where(_are(rows), ~is_hidden, ~waits, *conditions)
        queue_messages(connection, connection.execute(query).all())


def _are(rows: Sequence[MessageRow]) -> ColumnElement[bool]:
    return among(messages.c.person, {row.person for row in rows}) & among(messages.c.id, _ids(rows))


def _ids(rows: Sequence[MessageRow]) -> list[int]:
    return [row.id for row in rows]


def _words(text: str) -> set[str]:
    return set(words(text.replace(REDACTED, " ").replace(PURGED, " ")))
