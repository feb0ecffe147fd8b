"""What follows when a person says in a conversation that a memory is wrong, or asks to have it forgotten."""

from collections.abc import Iterable, Iterator

from dreamd.checks.matching import about_the_same_person
from dreamd.models.meaning import mentions, replaces, restates
from dreamd.offline.claims import Claim
from dreamd.store.edits import Retire
from dreamd.store.records import BARRED, Memory
from dreamd.text.compare import content_terms
from dreamd.text.sentences import sentences

_MOST_AT_ONCE = 3


def removals(claim: Claim, memories: Iterable[Memory]) -> Iterator[Retire]:
    earlier = [
        memory
        for memory in memories
        if memory.status not in (*BARRED, "purged")
        and max(memory.said_at, memory.ruled_at or memory.said_at) <= claim.said_at
    ]
    if claim.intent == "dispute":
        # The claim's text is the reply that was called wrong.
        parts = sentences(claim.statement)
        found = [
            each
            for each in earlier
            if each.status == "current" and any(restates(part, each.statement) for part in parts)
        ]
        doubt = "the reply that was called wrong said other things too" if len(found) > 1 or len(parts) > 2 else None
        yield from (_disputing(memory, claim, doubt) for memory in found)
        return
    earlier = [memory for memory in earlier if about_the_same_person(memory, claim)]
    stated = [each for each in earlier if any(mentions(part, each.statement) for part in sentences(claim.statement))]
    subject = content_terms(claim.statement)
    # Words that may only end a task must say all that the memory does.
    stated = [each for each in stated if claim.intent != "drop-subject" or content_terms(each.statement) <= subject]
    if stated:
        yield from (_forgetting(memory, claim, None) for memory in stated)
    elif subject and (found := [memory for memory in earlier if subject <= content_terms(memory.statement)]):
        # "Forget that approach" and "forget about the tests" mostly end a task.
        meant = claim.intent == "forget-subject" or (claim.intent == "forget" and len(subject) > 1)
        doubt = None if meant else "the words may only have ended a task"
        if len(found) > _MOST_AT_ONCE:
            doubt = f"it would remove {len(found)} memories at once"
        if meant or len(found) <= _MOST_AT_ONCE:
            yield from (_forgetting(each, claim, doubt) for each in found if meant or each.lasting)


def corrections_above(claim: Claim, inherited: Iterable[Memory]) -> Iterator[Retire]:
    """A correction made in a project may hold only there, so a person decides what it means for the wider scope."""
    for memory in inherited:
        applies = memory.lasting and memory.said_at <= claim.said_at and about_the_same_person(memory, claim)
        if applies and replaces(memory.statement, claim.statement, claim.sources[0].quote, corrects=True):
            doubt = f"it holds in all of {memory.scope}, but was corrected here"
            yield _disputing(memory, claim, doubt)


def _disputing(memory: Memory, claim: Claim, hold_reason: str | None) -> Retire:
    return Retire(memory.id, "disputed", "it was called wrong", claim.sources, hold_reason=hold_reason)


def _forgetting(memory: Memory, claim: Claim, hold_reason: str | None) -> Retire:
    return Retire(memory.id, "forgotten", "it was asked to be forgotten", claim.sources, hold_reason=hold_reason)
