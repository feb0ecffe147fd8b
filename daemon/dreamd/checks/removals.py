"""What goes with a memory that a person removes, and what may not come back afterwards."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from dreamd.checks.matching import about_the_same_person
from dreamd.models.meaning import mentions, paraphrases, restates
from dreamd.scopes import lineage
from dreamd.store.records import BARRED, DOUBTED, REMOVED, Memory, Status, is_news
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


def bars(own: Mapping[str, Memory], inherited: Mapping[str, Memory]) -> list[Memory]:
    """What a person has removed. In a project, what they corrected in a wider scope counts as disputed."""
    corrected = [
        replace(memory, status="disputed", ruled_at=successor.ruled_at)
        for memory in inherited.values()
        if memory.status == "superseded" and (successor := inherited.get(memory.superseded_by or ""))
    ]
    return [memory for memory in (*own.values(), *inherited.values(), *corrected) if memory.status in REMOVED]


def barred_by(new: Memory, removed: Iterable[Memory]) -> Memory | None:
    """The removed memory that the new one would bring back."""
    for memory in removed:
        if memory.ruled_at is None or memory.scope not in lineage(new.scope) or not about_the_same_person(new, memory):
            continue
        if memory.status in DOUBTED and (new.kind == "insight" or not is_news(new.sources, memory.ruled_at)):
            found = restates(new.statement, memory.statement)
        elif memory.status in BARRED and not _was_asked_for(new, memory.ruled_at):
            found = (mentions if memory.status == "forgotten" else restates)(new.statement, memory.statement)
        else:
            continue
        if found:
            return memory
    return None


def _was_asked_for(memory: Memory, since: datetime) -> bool:
    """A request from before, joined to a passing remark from after, is none."""
    later = [source for source in memory.sources if is_news([source], since)]
    if not memory.explicit or len(later) == len(memory.sources):
        return memory.explicit
    return any(statement.explicit for source in later for statement in statements(source.quote))
