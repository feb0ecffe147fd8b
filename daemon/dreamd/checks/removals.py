"""What goes with a memory that a person removes, and what only looks like it."""

from collections.abc import Iterable, Iterator

from dreamd.checks.matching import about_the_same_person
from dreamd.store.records import REMOVED, Memory
from dreamd.text.changes import text_key
from dreamd.text.compare import resembles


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
