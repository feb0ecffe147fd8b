"""What an agent may do to memory: leave notes, and put changes to the person."""

from datetime import datetime

from sqlalchemy import Connection

from dreamd.checks.wording import LONGEST_REQUESTED
from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.inbox import Edit, Item, add_edit, drop_item, is_waiting, load_items
from dreamd.store.records import Memory
from dreamd.store.tables import in_scope, inbox
from dreamd.text.redact import safe_line
from dreamd.text.statements import without_request
from dreamd.text.words import words


def checked_note(text: str) -> str:
    """Without any "remember that", which only from a person is a reason to keep it."""
    if len(text) > LONGEST_REQUESTED:
        raise UsageError(f"the text may have at most {LONGEST_REQUESTED:,} characters")
    if not words(said := without_request(safe_line(text))):
        raise UsageError("the text has no words")
    return said


def suggest(connection: Connection, memory: Memory, text: str | None, agent: str, now: datetime) -> Item:
    """It takes the place of the agent's earlier suggestion, so that no agent can flood the inbox."""
    if memory.status != "current":
        raise UsageError(f"memory {memory.id} is {memory.status} already")
    ledger.lock(connection, person_of(memory.scope))
    edit = Edit(memory.id, memory.text, None if text is None else checked_note(text))
    reason = f"the agent {agent} suggests it"
    theirs = (in_scope(inbox, memory.scope), inbox.c.reason == reason, inbox.c.edit["memory_id"].astext == memory.id)
    for earlier in load_items(connection, *theirs):
        if earlier.edit == edit and earlier.status == "rejected":
            raise UsageError("the person has already rejected that")
        if earlier.status == "waiting":
            drop_item(connection, earlier)
    add_edit(connection, memory.scope, edit, reason, now)
    return load_items(connection, *theirs, is_waiting)[-1]
