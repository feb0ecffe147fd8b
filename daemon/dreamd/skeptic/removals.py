"""What goes with a memory that a person removes, and what may not come back afterwards."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from dreamd.models.meaning import mentions, paraphrases, restates
from dreamd.skeptic.matching import about_the_same_person
from dreamd.store.records import BARRED, DOUBTED, REMOVED, Memory, Status
from dreamd.text.statements import statements


def with_copies(memory: Memory, others: Collection[Memory], status: Status) -> list[Memory]:
    """The memory and those that say it in other words. Forgetting also takes those that say it among other things."""
    says_it = restates if status == "forgotten" else paraphrases
    return [memory] + [
        other
        for other in others
        if other.id != memory.id
        and (other.status not in (*BARRED, "purged") if status == "forgotten" else other.status == "current")
        and about_the_same_person(other, memory)
        and says_it(other.statement, memory.statement)
    ]


def insights_on(gone: Iterable[Memory], others: Iterable[Memory]) -> Iterator[Memory]:
    ids = {memory.id for memory in gone}
    for other in others:
        if other.kind == "insight" and other.status not in REMOVED and other.id not in ids and ids & {*other.related}:
            yield other


def barred_by(new: Memory, removed: Iterable[Memory]) -> Memory | None:
    """The removed memory that the new one would bring back."""
    for memory in removed:
        if memory.ruled_at is None or not about_the_same_person(new, memory):
            continue
        if memory.status in DOUBTED and not _is_news(new, memory.ruled_at):
            found = restates(new.statement, memory.statement)
        elif memory.status in BARRED and not _was_asked_for(new, memory.ruled_at):
            found = (mentions if memory.status == "forgotten" else restates)(new.statement, memory.statement)
        else:
            continue
        if found:
            return memory
    return None


def _is_news(memory: Memory, since: datetime) -> bool:
    """An undated message may be of any age, and an insight is nobody's word."""
    return memory.kind != "insight" and any(source.time and source.time > since for source in memory.sources)


def _was_asked_for(memory: Memory, since: datetime) -> bool:
    """A request from before, joined to a passing remark from after, is none."""
    later = [source for source in memory.sources if source.time and source.time > since]
    if not memory.explicit or len(later) == len(memory.sources):
        return memory.explicit
    return any(statement.explicit for source in later for statement in statements(source.quote))
