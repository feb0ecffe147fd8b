"""Which changes stand or fall together, and which a person has already been asked about."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from dreamd.store.inbox import Item
from dreamd.store.records import Change
from dreamd.text.changes import text_key


def in_groups(changes: Sequence[Change]) -> list[list[Change]]:
    """All changes to one memory belong together, and with those to whatever replaces it."""
    leaders: dict[str, str] = {}

    def leader(memory_id: str) -> str:
        while (above := leaders.setdefault(memory_id, memory_id)) != memory_id:
            memory_id = above
        return memory_id

    for change in changes:
        for memory in (change.old, change.new):
            if memory and memory.superseded_by:
                leaders[leader(memory.id)] = leader(memory.superseded_by)
    groups = defaultdict(list)
    for change in changes:
        groups[leader(change.new.id)].append(change)
    return list(groups.values())


def is_bookkeeping(change: Change) -> bool:
    """It alters nothing that an agent is told."""
    old, new = change.old, change.new
    return old is not None and (old.text, old.tier, old.status) == (new.text, new.tier, new.status)


class Question(NamedTuple):
    """Equal for two changes that would ask a person the same."""

    operation: str
    about: Hashable
    memory_id: str = ""
    successor_id: str | None = None
    vouched: bool = False
    """A rejection settles an agent's note for good, but not what the person may then say themselves."""


def question_of(change: Change) -> Question:
    new = change.new
    if change.operation == "add":
        return Question("add", (new.speaker, text_key(new.statement), new.explicit))
    vouched = any(source.origin == "person" and source.time for source in change.evidence)
    about = new.said_at if change.operation == "promote" else new.text
    return Question(change.operation, about, new.id, new.superseded_by, vouched)


def questions_asked(items: Iterable[Item]) -> set[Question]:
    """A rejected addition is left out: it has become a memory that bars its paraphrases."""
    return {
        question_of(change)
        for item in items
        for change in item.changes
        if not is_bookkeeping(change) and (item.status == "waiting" or (change.old and item.status != "applied"))
    }
