"""Forgetting hides a memory, a session or a scope. It can be undone; a purge cannot."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, Text, delete, exists, func, literal, select, tuple_
from sqlalchemy.dialects.postgresql import ARRAY, insert

from dreamd.actions.act import Act
from dreamd.actions.correct import remove
from dreamd.checks import insights_on
from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.backlog import drop_batches
from dreamd.store.evidence import BY_HAND, index_messages, is_hidden, is_in_a_file, queue_messages
from dreamd.store.inbox import drop_item, load_items
from dreamd.store.records import Memory, attributed, removed_as
from dreamd.store.tables import at_or_below, backlog, batches, hidden, in_scope, inbox, memories, messages, passages
from dreamd.text.clean import counted, one_line
from dreamd.text.compare import content_terms
from dreamd.text.dates import dated_if_known
from dreamd.text.statements import without_request

Session = tuple[str, str]
"""A scope, and a session's name in it."""


def forget(act: Act, memory: Memory) -> None:
    if memory.status == "forgotten":
        raise UsageError(f"memory {memory.id} is already forgotten; --purge would erase it")
    remove(act, memory, "forgotten", "a person forgot it")


def find_sessions(connection: Connection, scope: str, name: str | None) -> list[Session]:
    """In the scope and those below it: the one of that name, or else all."""
    query = select(messages.c.scope, messages.c.session).where(at_or_below(messages, scope)).distinct()
    if name is not None:
        named = (messages.c.session == name) | exists().where(is_in_a_file, tables.message_files.c.session == name)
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
    in_a_copy = exists().where(
        is_in_a_file, tuple_(messages.c.scope, tables.message_files.c.session).in_(select(listed))
    )
    in_its_own = tuple_(messages.c.scope, messages.c.session).in_(select(listed))
    return (messages.c.person == person) & (in_its_own | in_a_copy.correlate(messages))


def forget_sessions(act: Act, sessions: Collection[Session]) -> set[int]:
    """What rests on them alone is forgotten, and the rest ceases to cite them. Returns their messages' ids."""
    ids = set(act.connection.scalars(select(messages.c.id).where(in_sessions(sessions))))
    hide(act, sessions)
    citing = [
        each
        for each in act.memories(memories.c.status != "purged")
        if ids & {source.message_id for source in each.sources}
    ]
    gone = [
        each for each in citing if each.kind == "insight" or all(source.message_id in ids for source in each.sources)
    ]
    gone += insights_on(gone, act.memories(memories.c.kind == "insight"))
    for memory in gone:
        if memory.status != "forgotten":
            act.change("forget", memory, "its session was forgotten", **removed_as("forgotten", act.now))
    for memory in (each for each in citing if each not in gone):
        kept = tuple(source for source in memory.sources if source.message_id not in ids)
        text = _wording_without(act, memory, ids)
        act.change(
            "revise", memory, "one of its sessions was forgotten", text=text, sources=kept, said_at=kept[0].said_at
        )
    for item in load_items(act.connection, inbox.c.person == act.run.person):
        cited = [
            *(source for change in item.changes for source in change.evidence),
            *(item.skill.sources if item.skill else ()),
        ]
        if any(source.message_id in ids for source in cited):
            drop_item(act.connection, item)
    act.describe(f"forgot {counted(len(sessions), 'session')}")
    return ids


def _wording_without(act: Act, memory: Memory, message_ids: set[int]) -> str:
    """As it was before those messages reworded it. If it began with them, in the words of a source that remains."""
    for entry in ledger.entries(
        act.connection, tables.ledger.c.person == act.run.person, tables.ledger.c.memory_id == memory.id
    ):
        old, new = entry.change.old, entry.change.new
        if (not old or old.text != new.text) and message_ids & {source.message_id for source in entry.change.evidence}:
            if old:
                return old.text
            source = next(each for each in memory.sources if each.message_id not in message_ids)
            if not content_terms(memory.statement) <= content_terms(source.quote):
                words = dated_if_known(without_request(one_line(source.quote)), source.time, act.settings.zone)
                return attributed(words, memory.speaker)
    return memory.text


def hide(act: Act, sessions: Collection[Session]) -> None:
    rows = [{"person": act.run.person, "scope": scope, "session": name, "purged": False} for scope, name in sessions]
    new = act.connection.execute(insert(hidden).on_conflict_do_nothing().returning(hidden), rows)
    act.record(hid=[[row.scope, row.session] for row in new])
    # Anything that a chat model has proposed in those scopes may rest on these sessions.
    drop_batches(act.connection, act.run.person, batches.c.scope.in_({scope for scope, _ in sessions}))
    for table in (passages, backlog):
        theirs = table.c.message_id.in_(select(messages.c.id).where(in_sessions(sessions)))
        act.connection.execute(delete(table).where(table.c.person == act.run.person, theirs))


def show(act: Act, sessions: Collection[Session]) -> None:
    """The next dream reads them again, in case none had before they were hidden."""
    shown = []
    for scope, name in sessions:
        its_row = in_scope(hidden, scope) & (hidden.c.session == name) & ~hidden.c.purged
        if act.connection.execute(delete(hidden).where(its_row)).rowcount:
            shown.append([scope, name])
            said = select(messages).where(
                in_sessions([(scope, name)]), ~is_hidden, ~messages.c.tags.contains([BY_HAND])
            )
            rows = act.connection.execute(said).all()
            index_messages(act.connection, rows)
            queue_messages(act.connection, rows)
    act.record(showed=shown)
