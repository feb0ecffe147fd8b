"""Forgetting hides a memory, a session or a scope. It can be undone; a purge cannot."""

from collections.abc import Collection

from dreamd.actions.act import Act
from dreamd.actions.correct import remove
from dreamd.checks import insights_on
from dreamd.errors import UsageError
from dreamd.store import ledger
from dreamd.store.inbox import drop_item, items_in
from dreamd.store.records import Memory, attributed, removed_as
from dreamd.store.withdrawals import Session, hide_sessions, messages_of
from dreamd.text.analysis import content_terms
from dreamd.text.clean import counted, one_line
from dreamd.text.dates import dated_if_known
from dreamd.text.statements import without_request


def forget(act: Act, memory: Memory) -> None:
    if memory.status == "forgotten":
        raise UsageError(f"memory {memory.id} is already forgotten; --purge would erase it")
    remove(act, memory, "forgotten", "a person forgot it")


def forget_sessions(act: Act, sessions: Collection[Session]) -> set[int]:
    """Hides the sessions, forgets what rests on them alone, and returns the ids of their messages."""
    ids = {row.id for row in messages_of(act.connection, sessions)}
    act.record(hid=hide_sessions(act.connection, act.run.person, sessions))
    known = [each for each in act.memories(act.run.scope, "person") if each.status != "purged"]
    citing = [each for each in known if ids & {source.message_id for source in each.sources}]
    gone = [
        each for each in citing if each.kind == "insight" or all(source.message_id in ids for source in each.sources)
    ]
    gone += insights_on(gone, known)
    for memory in gone:
        if memory.status != "forgotten":
            act.change("forget", memory, "its session was forgotten", **removed_as("forgotten", act.now))
    for memory in (each for each in citing if each not in gone):
        kept = tuple(source for source in memory.sources if source.message_id not in ids)
        text = _wording_without(act, memory, ids)
        act.change(
            "revise", memory, "one of its sessions was forgotten", text=text, sources=kept, said_at=kept[0].said_at
        )
    for item in items_in(act.connection, act.run.scope, "person"):
        cited = [
            *(source for change in item.changes for source in change.evidence),
            *(item.skill.sources if item.skill else ()),
        ]
        if any(source.message_id in ids for source in cited):
            drop_item(act.connection, item)
    act.describe(f"forgot {counted(len(sessions), 'session')}")
    return ids


def _wording_without(act: Act, memory: Memory, message_ids: set[int]) -> str:
    """Returns its text from before those messages reworded it, or else the words of a source that remains."""
    for entry in ledger.history_of(act.connection, memory.scope, [memory.id]):
        old, new = entry.change.old, entry.change.new
        if (not old or old.text != new.text) and message_ids & {source.message_id for source in entry.change.evidence}:
            if old:
                return old.text
            source = next(each for each in memory.sources if each.message_id not in message_ids)
            if not content_terms(memory.statement) <= content_terms(source.quote):
                words = dated_if_known(without_request(one_line(source.quote)), source.time, act.settings.zone)
                return attributed(words, memory.speaker)
    return memory.text
