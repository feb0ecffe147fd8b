"""Holds the checks on memories that dreams and a person's acts share.

Those on a model's words are in dream/skeptic.py.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dreamd.models.vectors import Vectors
from dreamd.store.inbox import Item
from dreamd.store.records import LEFT_NOTES, REMOVED, Change, Memory
from dreamd.text.analysis import content_terms, is_first_person, resembles
from dreamd.text.changes import plain_change, text_key
from dreamd.text.redact import REDACTED
from dreamd.text.words import search_terms

LONGEST_MEMORY = 400
LONGEST_REQUESTED = 1000
_SECRET_WORDS = frozenset(search_terms("secret password passphrase key token pin api access"))


class Said(Protocol):
    @property
    def statement(self) -> str: ...
    @property
    def speaker(self) -> str | None: ...


def about_the_same_person(first: Said, second: Said) -> bool:
    """Tells whether the two can bear on each other.

    Ana's "I live in Turku" says nothing of Ben, but anyone may correct "the port is 7010".
    """
    same_speaker = (first.speaker or "").casefold() == (second.speaker or "").casefold()
    return same_speaker or not (is_first_person(first.statement) or is_first_person(second.statement))


class Neighbours:
    """An exact search: an approximate index can miss the one duplicate."""

    _NEAREST = 25

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._vectors: Vectors | None = None

    def add(self, key: str, vector: Vectors) -> None:
        if self._vectors is None or len(self._vectors) == len(self._keys):
            room = np.empty((max(64, len(self._keys)), len(vector)), dtype=np.float32)
            self._vectors = room if self._vectors is None else np.concatenate([self._vectors, room])
        self._vectors[len(self._keys)] = vector
        self._keys.append(key)

    def nearest(self, vector: Vectors) -> list[tuple[str, float]]:
        """Returns keys with their cosines, nearest first."""
        if self._vectors is None:
            return []
        cosines = self._vectors[: len(self._keys)] @ vector
        least = np.partition(cosines, -self._NEAREST)[-self._NEAREST] if len(cosines) > self._NEAREST else -np.inf
        near = np.flatnonzero(cosines >= least)
        near = near[np.argsort(-cosines[near], kind="stable")[: self._NEAREST]]
        return [(self._keys[place], float(cosines[place])) for place in near]


def fault_of_statement(statement: str, *, explicit: bool) -> str | None:
    longest = LONGEST_REQUESTED if explicit else LONGEST_MEMORY
    if len(statement) > longest:
        return f"it is longer than the {longest:,} characters that one memory may have"
    if re.search(rf"{re.escape(REDACTED)}\W*$", statement) and len(set(search_terms(statement)) - _SECRET_WORDS) < 3:
        return "it says nothing but a secret"
    if not explicit and all(term.isdigit() for term in content_terms(statement)):
        return "it does not stand alone"
    return None


def overruled_by_agent(memory: Memory, successor: Memory) -> str | None:
    meant_to_last = memory.lasting or memory.explicit or memory.kind == "rule"
    if meant_to_last and _is_a_persons(memory) and not _is_a_persons(successor):
        return "an agent's note contradicts what a person said"
    return None


def planted_by_agent(memory: Memory, inherited: Iterable[Memory]) -> str | None:
    """Returns why a note left through MCP or the API must wait for the person, who never chose it as a source."""
    if not all(source.origin == "agent" and source.session.startswith(LEFT_NOTES) for source in memory.sources):
        return None
    if memory.explicit or memory.kind in ("rule", "preference"):
        return "an agent's note would become a standing instruction"
    said = memory.sources[0].quote
    if any(each.lasting and plain_change(each.statement, memory.statement, said) for each in inherited):
        return "an agent's note contradicts a memory of a wider scope"
    return None


def _is_a_persons(memory: Memory) -> bool:
    return any(source.origin == "person" for source in memory.sources)


def is_copy(one: Memory, other: Memory) -> bool:
    return text_key(one.statement) == text_key(other.statement) and about_the_same_person(one, other)


def lookalikes(memory: Memory, others: Iterable[Memory]) -> list[Memory]:
    return [
        other
        for other in others
        if other.id != memory.id
        and about_the_same_person(other, memory)
        and resembles(other.statement, memory.statement)
    ]


def insights_on(gone: Iterable[Memory], others: Iterable[Memory]) -> Iterator[Memory]:
    ids = {memory.id for memory in gone}
    for other in others:
        if other.kind == "insight" and other.status not in REMOVED and other.id not in ids and ids & {*other.related}:
            yield other


def in_groups(changes: Sequence[Change]) -> list[list[Change]]:
    """Groups the changes that stand or fall together: those to one memory, and to whatever replaces it."""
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
    """Tells whether the change alters nothing that an agent is told."""
    old, new = change.old, change.new
    return old is not None and (old.text, old.tier, old.status) == (new.text, new.tier, new.status)


class InboxKey(NamedTuple):
    """A key that is equal for two changes that would ask a person the same."""

    operation: str
    about: Hashable
    memory_id: str = ""
    successor_id: str | None = None
    by_person: bool = False
    """It is true if a person said it. A rejection settles an agent's note for good, but not what they say later."""


def inbox_key(change: Change) -> InboxKey:
    new = change.new
    if change.operation == "add":
        return InboxKey("add", (new.speaker, text_key(new.statement), new.explicit))
    by_person = any(source.origin == "person" and source.time for source in change.evidence)
    about = new.said_at if change.operation == "promote" else new.text
    return InboxKey(change.operation, about, new.id, new.superseded_by, by_person)


def inbox_keys(items: Iterable[Item]) -> set[InboxKey]:
    """Returns what the person has been asked. A rejected addition is left out, since it has become a memory."""
    return {
        inbox_key(change)
        for item in items
        for change in item.changes
        if not is_bookkeeping(change) and (item.status == "waiting" or (change.old and item.status != "applied"))
    }
