"""Stores a batch of messages, each once, however often and by whichever version it is read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, exists, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.intake.message import Message
from dreamd.intake.revisions import is_earlier_reading, restore, revise
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store.erasures import load_erasures, without_erased
from dreamd.store.evidence import MessageRow, index_messages, queue_messages
from dreamd.store.renames import renamed_scopes
from dreamd.store.scopes import add_scope
from dreamd.store.tables import among, hidden, in_scope, message_files, messages

_COPIED = ("session", "role", "origin", "speaker", "kind", "agent")
_CLOCK_ERROR = timedelta(days=1)
# In characters. Two conversations that agree for this long are one.
_LENGTH_OF_A_COPY = 200

_Batch = Sequence[tuple[str, Message]]
_Values = dict[str, Any]


@dataclass
class Reading:
    """One pass over one file."""

    file: str
    modified: datetime
    keeps_scopes: bool
    """Its source names no scope, so a message stays in the one where it was first stored."""
    given: set[int] = field(default_factory=set)
    """The stored messages that it has given so far."""


def store_messages(connection: Connection, batch: _Batch, now: datetime, reading: Reading | None = None) -> int:
    """Returns how many were new. What a person has renamed, forgotten or purged stays so."""
    return sum(_store(connection, part, now, reading) for part in _without_recurrences(batch))


def _store(connection: Connection, batch: _Batch, now: datetime, reading: Reading | None) -> int:
    renamed = renamed_scopes(connection)
    people = {person_of(message.scope or DEFAULT_SCOPE) for _, message in batch}
    erased = {person: load_erasures(connection, person) for person in people}
    named = hidden.c.person.in_(people) & hidden.c.session.in_({message.session for _, message in batch})
    purged = {(row.scope, row.session): row.purged for row in connection.execute(select(hidden).where(named))}
    incoming = []
    for digest, message in batch:
        scope = renamed.get(message.scope or "", message.scope or DEFAULT_SCOPE)
        values = {name: getattr(message, name) for name in _COPIED} | {"person": person_of(scope), "scope": scope}
        values |= {"digest": digest, "given_id": message.id, "tags": list(message.tags)}
        values |= {"seen_at": now, "read_by": __version__}
        values["time"] = time = _possible(message.time, max(now, reading.modified) if reading else now)
        values["text"] = without_erased(message.text, message.speaker, time, erased[person_of(scope)])
        incoming.append((message, values))

    stored = _find_stored(connection, incoming, erased, reading)
    revise(connection, [(stored[_key(values)], values) for _, values in incoming if _key(values) in stored], erased)
    repeats = _make_way_for_repeats(connection, incoming, stored, erased) if reading else {}
    rows = [
        values | repeats.get(_key(values), {})
        for _, values in incoming
        if _key(values) not in stored or _key(values) in repeats
        if values["digest"] not in erased[values["person"]] and not purged.get((values["scope"], values["session"]))
    ]
    new = connection.execute(insert(messages).on_conflict_do_nothing().returning(messages), rows).all() if rows else []
    for scope in sorted({row.scope for row in new}):
        add_scope(connection, scope)
    visible = [row for row in new if (row.scope, row.session) not in purged]
    queue_messages(connection, visible)
    index_messages(connection, visible)
    if reading:
        stored |= {(row.scope, row.digest): row for row in new}
        held = [(stored[_key(values)], values) for _, values in incoming if _key(values) in stored]
        reading.given.update(row.id for row, _ in held)
        _hold(connection, reading, [(row, each) for row, each in held if (row.scope, each["session"]) not in purged])
    return len(new)


def _key(values: _Values) -> tuple[str, str]:
    return values["scope"], values["digest"]


def _possible(time: datetime | None, latest: datetime) -> datetime | None:
    """A date in the future would beat all that is said until then, so it counts as none."""
    return min(time, latest) if time and time <= latest + _CLOCK_ERROR else None


def _find_stored(
    connection: Connection,
    incoming: Sequence[tuple[Message, _Values]],
    erased: dict[str, dict[str, datetime]],
    reading: Reading | None,
) -> dict[tuple[str, str], MessageRow]:
    """A digest is made from the text, which another version may have read otherwise. Then its place tells."""
    keys = {_key(values) for _, values in incoming}
    theirs = select(messages).where(among(messages.c.person, erased))
    same = among(messages.c.scope, {scope for scope, _ in keys}) & among(messages.c.digest, {each for _, each in keys})
    found: dict[tuple[str, str], MessageRow] = {
        (row.scope, row.digest): row for row in connection.execute(theirs.where(same))
    }
    missing = [(message, values) for message, values in incoming if _key(values) not in found]
    placed = among(messages.c.given_id, {message.id for message, _ in missing})
    unclaimed = defaultdict(list)
    for row in connection.execute(theirs.where(placed, messages.c.read_by.is_distinct_from(__version__))):
        if (row.scope, row.digest) not in keys:
            unclaimed[row.person, row.given_id].append(row)
    for message, values in missing:
        any_scope = bool(reading and reading.keeps_scopes and message.directory)
        rows = unclaimed[values["person"], message.id]
        for row in sorted(rows, key=lambda row: (row.scope != values["scope"], row.session != message.session)):
            is_purged = row.digest in erased[row.person]
            if (any_scope or row.scope == values["scope"]) and is_earlier_reading(row, message, is_purged):
                found.setdefault(_key(values), row)
                rows.remove(row)
                break
    return found


def _is_anonymous(message: Message) -> bool:
    """Nothing but its words and those before them tells it from another."""
    return message.origin == "person" and not message.time and not message.identity


def _without_recurrences(batch: _Batch) -> Iterator[_Batch]:
    """Cuts the batch where an anonymous message comes again, so that the first is stored by then."""
    start = 0
    met: set[str] = set()
    for place, (digest, message) in enumerate(batch):
        if digest in met and _is_anonymous(message):
            yield batch[start:place]
            start, met = place, set()
        met.add(digest)
    yield batch[start:]


def _make_way_for_repeats(
    connection: Connection,
    incoming: Sequence[tuple[Message, _Values]],
    stored: dict[tuple[str, str], MessageRow],
    erased: dict[str, dict[str, datetime]],
) -> dict[tuple[str, str], _Values]:
    """A few undated words that come again after others may be a change back, as in 50, 75, 50.

    They may also be a copy. So they are stored as the newest, but in the first one's session, as no second witness.
    """
    known = [(message, stored[_key(values)]) for message, values in incoming if _key(values) in stored]
    shared: Counter[str] = Counter()
    for message, _ in known:
        shared[message.session] += len(message.text) if message.origin != "machine" else 0
    digests = [values["digest"] for _, values in incoming]
    repeats = {}
    for message, row in known:
        if not _is_anonymous(message) or shared[message.session] >= _LENGTH_OF_A_COPY:
            continue
        later = [in_scope(messages, row.scope), messages.c.id > row.id, ~among(messages.c.digest, digests)]
        later += [messages.c.origin == "person", messages.c.time.is_(None)]
        if _has_given(connection, message.session, row):
            # The file is read again. It says something anew only if it said something else there meanwhile.
            later += [messages.c.given_id == message.id]
        if row.digest not in erased[row.person] and connection.scalar(select(exists().where(*later))):
            its_row = (messages.c.person == row.person) & (messages.c.id == row.id)
            connection.execute(update(messages).where(its_row).values(digest=f"{row.digest}+{row.id}"))
            repeats[row.scope, row.digest] = {"session": row.session}
    return repeats


def _has_given(connection: Connection, session: str, row: MessageRow) -> bool:
    tellings = in_scope(messages, row.scope) & (messages.c.session == row.session)
    held = select(message_files).join(messages).where(tellings, messages.c.digest.startswith(row.digest))
    return session == row.session or bool(
        connection.scalar(select(held.where(message_files.c.session == session).exists()))
    )


def _hold(connection: Connection, reading: Reading, held: Sequence[tuple[MessageRow, _Values]]) -> None:
    """What was withdrawn is evidence again once a file that did not hold it does."""
    rows = [
        {"person": row.person, "message_id": row.id, "file": reading.file, "session": values["session"]}
        for row, values in held
    ]
    statement = insert(message_files).on_conflict_do_nothing().returning(message_files.c.message_id)
    added = set(connection.scalars(statement, rows)) if rows else set()
    restore(connection, [(row, each["origin"]) for row, each in held if row.origin == "withdrawn" and row.id in added])
