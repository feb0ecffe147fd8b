"""Sets a new line against what a person has set or removed. Their word stands."""

from collections.abc import Callable, Sequence

from dreamd.checks.matching import about_the_same_person
from dreamd.checks.removals import is_copy
from dreamd.config.schema import Embedding
from dreamd.models.embedder import Vectors
from dreamd.store.records import BARRED, DOUBTED, Memory, is_news
from dreamd.text.changes import plain_change
from dreamd.text.compare import resembles


def against(
    new: Memory, ruled: Sequence[Memory], vector_of: Callable[[Memory], Vectors], thresholds: Embedding
) -> tuple[Memory | None, str | None]:
    """Returns the removed memory that bars the line, or else any reason to ask the person. Likeness only asks."""
    doubt = None
    for memory in ruled:
        assert memory.ruled_at
        said_since = is_news(new.sources, memory.ruled_at)
        if memory.status == "purged" or not about_the_same_person(new, memory):
            continue
        is_barred = memory.status in BARRED and not (said_since and new.explicit)
        if is_barred or (memory.status in DOUBTED and not said_since):
            repeats = is_copy(new, memory) or (new.by_model and shares_a_quote(new, memory))
            if repeats and not (said_since and memory.status == "forgotten"):
                return memory, None
            is_near = float(vector_of(new) @ vector_of(memory)) >= thresholds.insight_above
            if repeats or is_near or resembles(new.statement, memory.statement):
                doubt = f"it is like memory {memory.id}, which you took out"
        elif new.by_model and memory.status == "current" and not said_since:
            ended = plain_change(new.statement, memory.statement, memory.sources[0].quote)
            if ended or float(vector_of(new) @ vector_of(memory)) >= thresholds.same_above:
                doubt = doubt or f"it was said before you set memory {memory.id}, which is like it"
    return None, doubt


def shares_a_quote(first: Memory, second: Memory) -> bool:
    return any(
        one.message_id == other.message_id and (one.quote in other.quote or other.quote in one.quote)
        for one in first.sources
        for other in second.sources
    )
