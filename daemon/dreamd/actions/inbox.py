"""Carries out a person's decisions on what waits in the inbox."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import structlog
from sqlalchemy import Connection

from dreamd.actions.act import Act, acting
from dreamd.actions.correct import correct
from dreamd.actions.forget import forget
from dreamd.actions.remember import remember, retire_contradicted, supersede
from dreamd.app import App
from dreamd.checks import LONGEST_REQUESTED
from dreamd.errors import UsageError
from dreamd.publish.context import KIND_OF_SECTION
from dreamd.publish.files import publish, was_edited
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.cases import reword_cases
from dreamd.store.inbox import Edit, Item, add_edit, drop_item, find_item, items_in, update_item, waiting_items
from dreamd.store.memories import one_for_each_message
from dreamd.store.records import Change, Memory
from dreamd.store.scopes import known_scopes, scopes_from
from dreamd.text.redact import safe_line
from dreamd.text.statements import without_request
from dreamd.text.words import words

_DECIDED_FIELDS = (
    "text",
    "kind",
    "tier",
    "status",
    "superseded_by",
    "true_until",
    "ruled_at",
    "corrective",
    "by_model",
)


def decide(app: App, item: Item, *, accept: bool) -> Act:
    with acting(app, item.scope, "apply" if accept else "reject") as act:
        (apply if accept else reject)(act, item.id)
        act.describe(f"{'applied' if accept else 'rejected'} item {item.id}")
    return act


def apply(act: Act, item_id: int) -> None:
    item = find_item(act.connection, item_id, None)
    if item.skill:
        act.notes.append(f"The skill {item.skill.name} is in the skills folder of dreamd's home.")
    elif item.edit:
        _apply_edit(act, item, item.edit)
    else:
        _apply_changes(act, item)
    _close(act, item, "applied")


def reject(act: Act, item_id: int) -> None:
    item = find_item(act.connection, item_id, None)
    for change in item.changes:
        known = act.memory(change.new.id)
        if change.old is None and (not known or known.status == "undone"):
            rejected = replace(change.new, status="rejected", tier="episodic", ruled_at=act.now)
            _add(act, Change("add", None, rejected, "a person rejected it", change.evidence))
    _close(act, item, "rejected")


def _close(act: Act, item: Item, decision: str) -> None:
    update_item(act.connection, item, status=decision)
    act.record(item=item.id, decision=decision)


def _add(act: Act, change: Change) -> None:
    """Commits an addition. If the decision was undone before, the memory is there already."""
    known = act.memory(change.new.id)
    act.commit(replace(change, old=known, new=replace(change.new, version=known.version + 1)) if known else change)


def _apply_changes(act: Act, item: Item) -> None:
    for change in sorted(item.changes, key=lambda each: each.operation == "supersede"):
        if change.old is None:
            _add(act, change)
        elif not (change.operation == "supersede" and _supersede_successor(act, change)):
            current = _as_it_was(act, item, change.old)
            act.commit(replace(change, old=current, new=_carried_over(change.old, change.new, current)))
    for memory_id in dict.fromkeys(change.new.superseded_by for change in item.changes if change.new.superseded_by):
        successor = act.memory(memory_id)
        if not successor or successor.status not in ("current", "superseded"):
            raise _stale(item, f"memory {memory_id}, which would take over, is not current")
    for change in item.changes:
        # Another item may have been applied since this one was proposed.
        if change.old is None and (memory := act.memory(change.new.id)) and memory.status == "current":
            retire_contradicted(act, memory)
    _promote_successors(act, item.changes)
    ids = [change.new.id for change in item.changes if change.old and change.old.text != change.new.text]
    for memory in filter(None, map(act.memory, ids)):
        reword_cases(act.connection, memory, act.now)


def _supersede_successor(act: Act, change: Change) -> bool:
    """Lets the later of two successors stand, if another item has replaced the memory meanwhile."""
    head, new = act.memory(change.new.id), act.memory(change.new.superseded_by or "")
    while head and head.status == "superseded":
        head = act.memory(head.superseded_by or "")
    if not (head and new and head.status == "current") or head.id in (change.new.id, new.id):
        return False
    if head.said_at > new.said_at and head.ruled_at:
        return False
    older, newer = sorted((head, new), key=lambda each: each.said_at)
    supersede(act, older, newer, change.reason, newer.sources[:1])
    return True


def _promote_successors(act: Act, changes: Sequence[Change]) -> None:
    for change in changes:
        successor = act.memory(change.new.superseded_by or "")
        if change.old and change.old.lasting and successor and successor.status == "current" and not successor.lasting:
            act.change("promote", successor, "it replaces a long-term memory", successor.sources[:1], tier="long-term")


def _as_it_was(act: Act, item: Item, old: Memory) -> Memory:
    current = act.memory(old.id)
    if not current or (current.text, current.status) != (old.text, old.status):
        raise _stale(item, f"memory {old.id} has changed since")
    return current


def _carried_over(old: Memory, new: Memory, current: Memory) -> Memory:
    """Makes the change from old to new to the memory as it is now."""
    sources = one_for_each_message((*(each for each in new.sources if each not in old.sources), *current.sources))
    return replace(
        current,
        **{name: getattr(new, name) for name in _DECIDED_FIELDS if getattr(new, name) != getattr(old, name)},
        version=current.version + 1,
        sources=sources,
        said_at=sources[0].said_at,
        touched_at=max(new.touched_at, current.touched_at),
        worth=max(new.worth, current.worth),
        explicit=new.explicit or current.explicit,
        related=tuple(dict.fromkeys((*current.related, *new.related))),
        entities=tuple(dict.fromkeys((*current.entities, *new.entities))),
    )


def _apply_edit(act: Act, item: Item, edit: Edit) -> None:
    if edit.memory_id is None:
        remember(
            act, item.scope, edit.new or "", core=edit.section == "core", kind=KIND_OF_SECTION.get(edit.section or "")
        )
        return
    memory = act.memory(edit.memory_id)
    if not memory or (memory.text, memory.status) != (edit.old, "current"):
        raise _stale(item, f"memory {edit.memory_id} has changed since")
    if edit.new:
        correct(act, memory, edit.new)
    else:
        forget(act, memory)


def _stale(item: Item, cause: str) -> UsageError:
    return UsageError(f"item {item.id} no longer applies: {cause}. `dreamd inbox reject {item.id}` clears it")


def read_inbox(app: App, scope: str | None, *, limit: int | None = None, offset: int = 0) -> list[Item]:
    """Returns what waits for the scope, or for everybody, after taking in any edits of MEMORY.md."""
    take_in_edits(app, scope)
    with app.store.transaction() as connection:
        return waiting_items(connection, scope, limit=limit, offset=offset)


def take_in_edits(app: App, scope: str | None) -> None:
    """Takes in the edits of MEMORY.md for the scope's person, or for everybody."""
    if not app.settings.keeps_files:
        return
    with app.store.transaction() as connection:
        scopes = scopes_from(connection, person_of(scope)) if scope else known_scopes(connection)
    for each in scopes:
        if was_edited(app.home, each):
            refresh(app, each)


def refresh(app: App, scope: str) -> list[str]:
    """Brings the scope's files up to date. Edits found in them go to the inbox, or take effect.

    Returns what went wrong with targets.
    """
    unwritten = publish(app, scope)
    if app.settings.trust_edits and app.settings.keeps_files:
        _apply_edits(app, scope)
    return unwritten


def _apply_edits(app: App, scope: str) -> None:
    with app.store.transaction() as connection:
        items = items_in(connection, scope, "below", status="waiting")
    for item in items:
        if not item.edit or item.edit.agent or item.edit.is_suspect:
            continue
        try:
            with acting(app, item.scope, "edit") as act:
                apply(act, item.id)
        except UsageError as error:
            structlog.get_logger().warning("an edit of MEMORY.md waits in the inbox", item=item.id)
            with app.store.transaction() as connection:
                suspect = vars(replace(item.edit, is_suspect=True))
                update_item(connection, item, reason=f"{item.reason}, but {error}", edit=suspect)


def checked_note(text: str) -> str:
    """Returns an agent's text without any "remember that", which only from a person is a reason to keep it."""
    if len(text) > LONGEST_REQUESTED:
        raise UsageError(f"the text may have at most {LONGEST_REQUESTED:,} characters")
    if not words(said := without_request(safe_line(text))):
        raise UsageError("the text has no words")
    return said


def suggest(connection: Connection, memory: Memory, text: str | None, agent: str, now: datetime) -> Item:
    """Puts a suggestion in place of the agent's earlier one, so that no agent can flood the inbox."""
    if memory.status != "current":
        raise UsageError(f"memory {memory.id} is {memory.status} already")
    ledger.lock(connection, person_of(memory.scope))
    edit = Edit(memory.id, memory.text, None if text is None else checked_note(text), agent=agent)
    for earlier in items_in(connection, memory.scope):
        if earlier.edit == edit and earlier.status == "rejected":
            raise UsageError("the person has already rejected that")
        if (
            earlier.status == "waiting"
            and earlier.edit
            and (earlier.edit.agent, earlier.edit.memory_id) == (agent, memory.id)
        ):
            drop_item(connection, earlier)
    add_edit(connection, memory.scope, edit, f"the agent {agent} suggests it", now)
    return items_in(connection, memory.scope, status="waiting")[-1]
