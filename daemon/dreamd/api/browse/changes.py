"""Tells changes, proposals and memory ids in the words of the memories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dreamd.api.browse.quotes import Quote, quotes_of
from dreamd.api.client import Client
from dreamd.publish.diary import Effect, weightiest_changes
from dreamd.store.database import Connection
from dreamd.store.inbox import Item
from dreamd.store.memories import ID_PATTERN, memories_by_id
from dreamd.store.records import HIDDEN, Change, Kind

_FORGOTTEN = "A memory that is now forgotten"
Prose = list[tuple[str, str | None]]
"""Each piece of text comes with the id of the memory whose words it is, if any."""


@dataclass(frozen=True)
class TextChange:
    """A change as the words before and after it. They are equal if only the memory's standing changed."""

    effect: Effect | Literal["rejected"]
    memory_id: str | None
    old: str | None
    new: str | None
    kind: Kind | None
    reason: str
    evidence: list[Quote]


def one_for_each_memory(changes: Sequence[Change]) -> list[tuple[Effect, Change]]:
    """Returns the weightiest changes, and then sharing, which the diary leaves out."""
    return [*weightiest_changes(changes), *(("reworded", each) for each in changes if each.operation == "share")]


def text_changes(
    connection: Connection, scope: str, changes: Sequence[tuple[Effect, Change]], *, masked: bool
) -> list[TextChange]:
    """Words committed changes. If `masked`, the words of memories that are now forgotten are left out."""
    ids = {key for _, change in changes for key in (change.new.id, change.new.superseded_by) if key}
    current = memories_by_id(connection, scope, ids)
    hidden = {memory.id for memory in current if masked and memory.status in HIDDEN}
    texts = {memory.id: _FORGOTTEN if memory.id in hidden else memory.text for memory in current}
    shown = []
    for effect, change in changes:
        each = _text_change(effect, change, texts)
        if change.new.id in hidden:
            each = replace(each, memory_id=change.new.id, old=_FORGOTTEN, new=_FORGOTTEN)
        shown.append(replace(each, evidence=[]) if each.memory_id in hidden else each)
    return shown


def proposed_changes(item: Item) -> list[TextChange]:
    """Words what an item of the inbox proposes. Only a memory that exists already is given by its id."""
    if skill := item.skill:
        steps = " ".join(f"({number}) {step}" for number, step in enumerate(skill.steps, 1))
        text = f"The skill {skill.name}: {skill.description} {steps}"
        return [TextChange("added", None, None, text, None, "", quotes_of(skill.sources))]
    if edit := item.edit:
        return [TextChange("reworded", edit.memory_id, edit.old, edit.new, None, "", [])]
    texts = {change.new.id: change.new.text for change in item.changes}
    return [
        replace(_text_change(effect, change, texts), memory_id=change.old.id if change.old else None)
        for effect, change in weightiest_changes(item.changes)
    ]


def _text_change(effect: Effect, change: Change, texts: Mapping[str, str]) -> TextChange:
    """Looks up the words of a successor in `texts`."""
    old, new, evidence = change.old, change.new, quotes_of(change.evidence)
    if new.status == "rejected":
        return TextChange("rejected", new.id, new.text, None, new.kind, change.reason, evidence)
    if new.superseded_by and new.superseded_by in texts and not (old and old.superseded_by):
        return TextChange(
            effect, new.superseded_by, new.text, texts[new.superseded_by], new.kind, change.reason, evidence
        )
    is_new = old is None or (new.status == "current" and (old.status != "current" or effect == "promoted"))
    ended = new.status != "current" and (old is None or old.status != new.status)
    before = None if is_new and not ended else (old or new).text
    return TextChange(effect, new.id, before, None if ended else new.text, new.kind, change.reason, evidence)


def with_memory_texts(client: Client, text: str) -> Prose:
    """Splits a message at the memory ids in it, and puts each memory's words in the place of its id."""
    # A command keeps its ids. Words that are quoted after an id would otherwise stand twice.
    parts = re.split(rf"(`[^`]*`)|\b({ID_PATTERN})\b(?: “.*”$)?", text)
    with client.store.transaction() as connection:
        named = memories_by_id(connection, client.scope, filter(None, parts[2::3]))
    texts = {memory.id: _FORGOTTEN if memory.status in HIDDEN else memory.text for memory in named}
    return [(texts[part], part) if part in texts else (part, None) for part in parts if part]
