"""Stores a batch of messages, each once, however often and by whichever version it is read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from dreamd import __version__
from dreamd.intake.message import Message
from dreamd.intake.readers.content import without_foreign_blocks
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store import intake as queries
from dreamd.store.erasures import load_erasures, note_erasures, without_erased
from dreamd.store.evidence import MessageRow, index_messages, queue_messages
from dreamd.store.intake import NewMessage
from dreamd.store.records import PURGED
from dreamd.store.renames import renamed_scopes
from dreamd.store.withdrawals import reindex, requeue, restore
from dreamd.text.redact import REDACTED, redact
from dreamd.text.words import words

_CLOCK_ERROR = timedelta(days=1)
# Two conversations that agree for this many characters are one.
_LENGTH_OF_A_COPY = 200

Batch = Sequence[tuple[str, Message]]
"""Messages, each after its digest."""
_Incoming = Sequence[tuple[Message, NewMessage]]
_Stored = dict[tuple[str, str], MessageRow]
_Erasures = dict[str, dict[str, datetime]]
"""For each person, the time at which each digest was purged."""


@dataclass
class Reading:
    """One pass over one file."""

    file: str
    modified: datetime
    keeps_scopes: bool
    """True if its source names no scope, so that a message stays in the one where it was first stored."""
    given: set[int] = field(default_factory=set)
    """The ids of the stored messages that the file has given so far."""


def store_messages(connection: Connection, batch: Batch, now: datetime, reading: Reading | None = None) -> int:
    """Stores the messages and returns how many were new. What a person has renamed, forgotten or purged stays so."""
    if reading and reading.keeps_scopes:
        batch = _in_first_scopes(connection, batch)
    return sum(_store(connection, part, now, reading) for part in _split_at_repeats(batch))


def _store(connection: Connection, batch: Batch, now: datetime, reading: Reading | None) -> int:
    renamed = renamed_scopes(connection)
    people = {person_of(message.scope or DEFAULT_SCOPE) for _, message in batch}
    erased = {person: load_erasures(connection, person) for person in people}
    forgotten = queries.forgotten_sessions(connection, people, {message.session for _, message in batch})
    latest = max(now, reading.modified) if reading else now
    incoming = []
    for digest, message in batch:
        scope = renamed.get(message.scope or "", message.scope or DEFAULT_SCOPE)
        incoming.append((message, _to_store(message, digest, scope, now, latest, erased[person_of(scope)])))

    stored = _find_stored(connection, incoming, erased, reading)
    _revise(connection, [(stored[new.key], new) for _, new in incoming if new.key in stored], erased)
    repeats = _make_way_for_repeats(connection, incoming, stored, erased) if reading else {}
    wanted = [
        replace(new, session=repeats[new.key]) if new.key in repeats else new
        for _, new in incoming
        if new.key not in stored or new.key in repeats
        if new.digest not in erased[new.person] and not forgotten.get((new.scope, new.session))
    ]
    added = queries.insert_messages(connection, wanted)
    visible = [row for row in added if (row.scope, row.session) not in forgotten]
    queue_messages(connection, visible)
    index_messages(connection, visible)
    if reading:
        stored |= {(row.scope, row.digest): row for row in added}
        held = [(stored[new.key], new) for _, new in incoming if new.key in stored]
        reading.given.update(row.id for row, _ in held)
        _link(connection, reading.file, [(row, new) for row, new in held if (row.scope, new.session) not in forgotten])
    return len(added)


def _in_first_scopes(connection: Connection, batch: Batch) -> Batch:
    """Gives a message that is read again the scope that it has, whatever has become of its directory."""
    placed = [message for _, message in batch if message.directory]
    if not placed:
        return batch
    people = {person_of(message.scope or DEFAULT_SCOPE) for message in placed}
    sessions = {message.session for message in placed}
    scopes = queries.stored_scopes(connection, people, sessions, [digest for digest, _ in batch])
    return [(digest, replace(each, scope=scopes.get((each.session, digest), each.scope))) for digest, each in batch]


def _to_store(
    message: Message, digest: str, scope: str, now: datetime, latest: datetime, erased: dict[str, datetime]
) -> NewMessage:
    # A date in the future would beat all that is said until then, so it counts as none.
    time = min(message.time, latest) if message.time and message.time <= latest + _CLOCK_ERROR else None
    return NewMessage(
        person=person_of(scope),
        scope=scope,
        digest=digest,
        session=message.session,
        given_id=message.id,
        time=time,
        seen_at=now,
        role=message.role,
        origin=message.origin,
        speaker=message.speaker,
        kind=message.kind,
        tags=list(message.tags),
        text=without_erased(message.text, message.speaker, time, erased),
        agent=message.agent,
        read_by=__version__,
    )


def _find_stored(connection: Connection, incoming: _Incoming, erased: _Erasures, reading: Reading | None) -> _Stored:
    """Finds the messages by digest, or else by id, since another version may have read their text otherwise."""
    keys = {new.key for _, new in incoming}
    found = queries.messages_with_keys(connection, keys)
    missing = [(message, new) for message, new in incoming if new.key not in found]
    unclaimed = defaultdict(list)
    for row in queries.read_by_other_versions(connection, [new for _, new in missing], __version__):
        if (row.scope, row.digest) not in keys:
            unclaimed[row.person, row.given_id].append(row)
    for message, new in missing:
        any_scope = bool(reading and reading.keeps_scopes and message.directory)
        rows = unclaimed[new.person, message.id]
        for row in sorted(rows, key=lambda row: (row.scope != new.scope, row.session != message.session)):
            is_purged = row.digest in erased[row.person]
            if (any_scope or row.scope == new.scope) and _is_earlier_reading(row, message, is_purged):
                found.setdefault(new.key, row)
                rows.remove(row)
                break
    return found


def _is_earlier_reading(row: MessageRow, message: Message, is_purged: bool) -> bool:
    """Tells whether two with the same id are one message. An id may be only a line's number, so more must agree."""
    if (row.role, row.kind, row.time) != (message.role, message.kind, message.time):
        return False
    if row.session != message.session and not message.agent:
        return False
    is_the_turn = row.time and row.session == message.session and row.kind == "conversation"
    old, new = _words(row.text), _words(message.text)
    return bool(is_the_turn or is_purged or old <= new or new <= old)


def _revise(connection: Connection, pairs: Sequence[tuple[MessageRow, NewMessage]], erased: _Erasures) -> None:
    """Gives what another version stored the values that this one reads."""
    revisions = []
    for row, new in pairs:
        if row.read_by == __version__ and (row.agent or not new.agent):
            continue
        purged_at = erased[row.person].get(row.digest)
        if purged_at and new.digest not in erased[row.person]:
            note_erasures(connection, row.person, [new.digest], purged_at)
        revisions.append((row, _revision(row, new, is_purged=bool(purged_at) or PURGED in row.text)))
    queries.revise_messages(connection, revisions)
    changed = [(row, new) for row, new in revisions if queries.differs(row, new)]
    reindex(connection, [row for row, _ in changed])
    requeue(connection, [row for row, new in changed if not _words(new.text) <= _words(row.text)])


def _revision(row: MessageRow, new: NewMessage, *, is_purged: bool) -> NewMessage:
    """Returns the new reading, with whatever of the stored message has to stay."""
    text = new.text
    if is_purged:
        # The file still has what was purged, so the stored text is brought up to date instead.
        is_prompt = (row.origin, row.kind) == ("person", "conversation")
        text = redact(without_foreign_blocks(row.text) if is_prompt else row.text) or PURGED
    return replace(
        new,
        text=text,
        origin=row.origin if row.origin in ("untrusted", "withdrawn") else new.origin,
        # A fork's copy may have another time.
        time=new.time if row.session == new.session else row.time,
        agent=row.agent or new.agent,
    )


def _words(text: str) -> set[str]:
    return set(words(text.replace(REDACTED, " ").replace(PURGED, " ")))


def _is_anonymous(message: Message) -> bool:
    """Tells whether only its words and those before them tell the message from another."""
    return message.origin == "person" and not message.time and not message.identity


def _split_at_repeats(batch: Batch) -> Iterator[Batch]:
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
    connection: Connection, incoming: _Incoming, stored: _Stored, erased: _Erasures
) -> dict[tuple[str, str], str]:
    """Returns the keys of the anonymous messages that are to be stored again, each with the session for it.

    A few undated words that come again after others may be a change back, as in 50, 75, 50. They may also be a copy.
    So they are stored as the newest, but in the first one's session, where they do not count as said twice.
    """
    known = [(message, stored[new.key]) for message, new in incoming if new.key in stored]
    shared: Counter[str] = Counter()
    for message, _ in known:
        shared[message.session] += len(message.text) if message.origin != "machine" else 0
    digests = [new.digest for _, new in incoming]
    repeats = {}
    for message, row in known:
        if not _is_anonymous(message) or shared[message.session] >= _LENGTH_OF_A_COPY:
            continue
        # A file that is read again says something anew only if it said something else in that place meanwhile.
        place = message.id if queries.session_holds(connection, message.session, row) else None
        if row.digest not in erased[row.person] and queries.has_later_undated(connection, row, digests, place):
            queries.release_digest(connection, row)
            repeats[row.scope, row.digest] = row.session
    return repeats


def _link(connection: Connection, file: str, held: Sequence[tuple[MessageRow, NewMessage]]) -> None:
    """Records that the file holds the messages. A withdrawn one is evidence again once a further file holds it."""
    added = queries.link_to_file(connection, file, [(row, new.session) for row, new in held])
    restore(connection, [(row, new.origin) for row, new in held if row.origin == "withdrawn" and row.id in added])
