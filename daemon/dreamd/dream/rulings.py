"""Sets a line that a model wrote against what a person has set or removed. Their word stands."""

from collections.abc import Callable, Sequence

from dreamd.checks.matching import about_the_same_person
from dreamd.checks.removals import barred_by
from dreamd.config.schema import Embedding
from dreamd.models.embedder import Vectors
from dreamd.models.meaning import replaces
from dreamd.store.records import BARRED, DOUBTED, Memory, is_news


def against(
    new: Memory, ruled: Sequence[Memory], vector_of: Callable[[Memory], Vectors], thresholds: Embedding
) -> tuple[Memory | None, str | None]:
    """The removed memory that bars the line, or else any reason to ask the person. Likeness alone only asks."""
    doubt = None
    for memory in ruled:
        assert memory.ruled_at
        said_since = is_news(new.sources, memory.ruled_at)
        if memory.status == "purged" or not about_the_same_person(new, memory):
            continue
        cosine = float(vector_of(new) @ vector_of(memory))
        if memory.status in BARRED or (memory.status in DOUBTED and not said_since):
            repeats = new.text == memory.text or shares_a_quote(new, memory) or barred_by(new, [memory])
            if repeats and not (said_since and memory.status == "forgotten"):
                return memory, None
            if repeats or cosine >= thresholds.insight_above:
                doubt = f"it is like memory {memory.id}, which you took out"
        elif memory.status == "current" and not said_since:
            ended = replaces(new.statement, memory.statement, memory.sources[0].quote)
            if ended or cosine >= thresholds.same_above:
                doubt = doubt or f"it was said before you set memory {memory.id}, which is like it"
    return None, doubt


def shares_a_quote(first: Memory, second: Memory) -> bool:
    return any(
        one.message_id == other.message_id and (one.quote in other.quote or other.quote in one.quote)
        for one in first.sources
        for other in second.sources
    )
