"""What follows when a person says in a conversation that a memory is wrong, or asks to have it forgotten.

A memory that their words name is retired. One that they only resemble is put to them in the inbox.
"""

from collections.abc import Iterable, Iterator

from dreamd.checks import about_the_same_person
from dreamd.offline.claims import Claim
from dreamd.store.edits import Retire
from dreamd.store.records import REVIVED_BY_REQUEST, Memory
from dreamd.text.analysis import analyse
from dreamd.text.changes import text_key
from dreamd.text.compare import content_terms, mentions, resembles, same_polarity
from dreamd.text.words import sentences, stem, words

_MOST_AT_ONCE, _MOST_ASKED = 3, 20


def removals(claim: Claim, memories: Iterable[Memory]) -> Iterator[Retire]:
    earlier = [
        memory
        for memory in memories
        if memory.status not in (*REVIVED_BY_REQUEST, "purged")
        and max(memory.said_at, memory.ruled_at or memory.said_at) <= claim.said_at
    ]
    if claim.intent == "dispute":
        yield from _disputes(claim, [each for each in earlier if each.lasting])
        return
    earlier = [memory for memory in earlier if about_the_same_person(memory, claim)]
    named = [memory for memory in earlier if _is_named(memory, claim)]
    hold_reason = f"it would remove {len(named)} memories at once" if _count(named) > _MOST_AT_ONCE else None
    if not named:
        named = [each for each in earlier if each.lasting and _may_be_meant(each, claim)][:_MOST_ASKED]
        hold_reason = "you asked to forget something in other words than these"
    for memory in named:
        yield Retire(memory.id, "forgotten", "it was asked to be forgotten", claim.sources, hold_reason=hold_reason)


def _disputes(claim: Claim, memories: list[Memory]) -> Iterator[Retire]:
    """Yields the memories that a reply stated. The claim's text is that reply, which was called wrong."""
    for memory in memories:
        text = memory.statement
        if any(mentions(part, text) and same_polarity(part, text) for part in sentences(claim.statement)):
            # "You keep bees." says nothing but "I keep bees."
            is_all = analyse(claim.statement).terms == analyse(text).terms
            hold_reason = None if is_all else "a reply that was called wrong said this, among other things"
            yield Retire(memory.id, "disputed", "it was called wrong", claim.sources, hold_reason=hold_reason)


def _is_named(memory: Memory, claim: Claim) -> bool:
    if meant := claim.turn_meant:
        cited = (each.quote for each in memory.sources if each.message_id == meant.message_id)
        return any(quote in meant.quote or meant.quote in quote for quote in cited)
    wanted = text_key(claim.statement)
    if claim.intent == "forget-subject" and content_terms(wanted):
        return f" {_stems(wanted)} " in f" {_stems(memory.statement)} "
    return bool(wanted) and wanted == text_key(memory.statement)


def _may_be_meant(memory: Memory, claim: Claim) -> bool:
    if claim.intent == "forget-turn":
        return mentions(claim.statement, memory.statement)
    return resembles(claim.statement, memory.statement)


def _count(memories: list[Memory]) -> int:
    return len({text_key(memory.text) for memory in memories if memory.status == "current"})


def _stems(text: str) -> str:
    return " ".join(map(stem, words(text)))
