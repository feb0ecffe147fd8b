"""REM: sets each claim against what is already remembered, and proposes what follows."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from dreamd.config.schema import Embedding
from dreamd.dream.claims import Claim
from dreamd.dream.objections import corrections_above, removals
from dreamd.models.embedder import Vectors
from dreamd.models.meaning import repeats, replaces, restates
from dreamd.scopes import lineage
from dreamd.skeptic.matching import Neighbours, about_the_same_person
from dreamd.skeptic.proposals import Add, Proposal, Reinforce, Relate, Revise, Supersede
from dreamd.skeptic.retiring import AMBIGUOUS
from dreamd.skeptic.review import Review
from dreamd.store.memories import new_memory_id
from dreamd.store.records import FIX, REMOVED, Memory, is_news
from dreamd.text.compare import announces_a_change, content_terms, ends, says_the_same
from dreamd.text.subjects import differ_twice

_MOST_RELATIONS = 3
# Beyond these, only the words are compared: each further pair is one more chance of a wrong guess.
_NEAREST_JUDGED = 3
# A passing remark must not retire what a person meant to last.
_WORTH_TO_REPLACE = 0.5


def propose(
    claims: Sequence[Claim],
    review: Review,
    vectors: Mapping[str, Vectors],
    scope: str,
    thresholds: Embedding,
    now: datetime,
) -> Iterator[Proposal]:
    """The review must have considered each proposal before the next is drawn: later claims build on it."""
    memories = review.memories
    neighbours = Neighbours(len(vectors) + len(claims))
    for memory_id, vector in vectors.items():
        if memories[memory_id].status not in REMOVED:
            neighbours.add(memory_id, vector)
    for claim in claims:
        if not claim.states:
            yield from removals(claim, [*memories.values(), *review.inherited.values()])
            continue
        near = [
            (memories[key], cosine)
            for key, cosine in neighbours.nearest(claim.vector)
            if about_the_same_person(memories[key], claim) and memories[key].kind != "insight"
            if memories[key].status not in REMOVED
        ]
        same = _repeated_by(claim, near, memories, thresholds)
        if same:
            memory_id = same.id
            yield Reinforce(same.id, claim.sources, claim.worth, claim.explicit, _is_a_lesson(claim))
            may_reword = (
                same.speaker == claim.speaker
                and same.status == "current"
                and not same.ruled_at
                and not (claim.distilled and same.kind == "rule")
            )
            if may_reword and content_terms(same.statement) < content_terms(claim.statement):
                yield Revise(same.id, claim.text, claim.sources, claim.distilled)
        else:
            memory_id = new_memory_id(scope, claim.sources[0].message_id, claim.text)
            yield Add(_memory_of(claim, memory_id, scope, now), claim.distilled)
            if memory_id not in memories:
                continue
            neighbours.add(memory_id, claim.vector)
        if claim.sources[0].kind == FIX:
            continue
        others = [memory.id for memory, _ in near if memory is not same]
        rivals = _rivals(claim, [memories[key] for key in others[:_NEAREST_JUDGED]])
        for found in _contradictions(claim, memory_id, others, memories):
            yield replace(found, doubt=AMBIGUOUS) if found.memory_id in rivals else found
        if claim.intent == "correct":
            yield from corrections_above(
                claim, (each for each in review.inherited.values() if each.scope in lineage(scope))
            )
        if not same and memories[memory_id].status == "current":
            related = [memory.id for memory, cosine in near if cosine >= thresholds.related_above]
            for other_id in [key for key in related if memories[key].status == "current"][:_MOST_RELATIONS]:
                yield Relate(memory_id, other_id)


def _is_a_lesson(claim: Claim) -> bool:
    return claim.intent == "correct" and claim.kind == "rule"


def _repeated_by(
    claim: Claim, near: Sequence[tuple[Memory, float]], memories: Mapping[str, Memory], thresholds: Embedding
) -> Memory | None:
    near = [(memory, cosine) for memory, cosine in near if not _returns_to(claim, memory, memories)]
    for place, (memory, cosine) in enumerate(near):
        judge = repeats if place < _NEAREST_JUDGED and claim.sources[0].kind != FIX else says_the_same
        if judge(memory.statement, claim.statement, close=cosine >= thresholds.same_above):
            return memory
    # Looser where a miss costs more: a stale statement would be current again, or a rule would get a copy.
    for memory, _ in near:
        if successor := memories.get(memory.superseded_by or ""):
            if restates(claim.statement, memory.statement) and not restates(claim.statement, successor.statement):
                return memory
        elif claim.kind == memory.kind == "rule" and (claim.intent == "correct" or memory.corrective):
            shorter, longer = sorted((claim.statement, memory.statement), key=lambda text: len(content_terms(text)))
            if claim.sources[0].kind != FIX and restates(longer, shorter):
                return memory
    return None


def _returns_to(claim: Claim, memory: Memory, memories: Mapping[str, Memory]) -> bool:
    """Going back to an old value starts a new memory; an old statement read late only joins the old one."""
    successor = memories.get(memory.superseded_by or "")
    if successor and successor.ruled_at and successor.explicit:
        return is_news(claim.sources, successor.said_at)
    ended_at = successor.said_at if successor else memory.true_until
    return ended_at is not None and claim.said_at >= ended_at


def _contradictions(
    claim: Claim, memory_id: str, others: Sequence[str], memories: Mapping[str, Memory]
) -> Iterator[Supersede]:
    """Newer wins, by when it was said and not by when it was read. `others` are nearest first."""
    for other_id in sorted(others, key=lambda key: memories[key].said_at):
        older, newer = sorted((memories[other_id], memories[memory_id]), key=lambda memory: memory.said_at)
        if older.status != "current" or older.id in _successors(newer, memories) or newer.sources[0].kind == FIX:
            continue
        corrects = claim.intent == "correct" if newer.id == memory_id else bool(newer.ruled_at)
        as_said = newer.sources[0].quote
        # Two sentences of one message seldom take each other back.
        if other_id in others[:_NEAREST_JUDGED] and older.sources[0].message_id != newer.sources[0].message_id:
            verdict = replaces(older.statement, newer.statement, as_said, corrects=corrects and other_id == others[0])
        else:
            verdict = "surely" if ends(older.statement, newer.statement, newer_as_said=as_said) else None
            verdict = "perhaps" if verdict and differ_twice(older.statement, newer.statement) else verdict
        in_earnest = corrects or newer.worth >= min(older.worth, _WORTH_TO_REPLACE) or announces_a_change(as_said)
        if verdict == "surely" and in_earnest:
            yield Supersede(older.id, newer.id)
        elif older.lasting and (verdict == "surely" or (verdict and in_earnest)):
            yield Supersede(older.id, newer.id, doubt="the two may contradict each other, or may both be true")


def _rivals(claim: Claim, near: Sequence[Memory]) -> set[str]:
    """A statement changes one thing. If it would end two memories that differ in two, it does not tell which."""
    older = [memory for memory in near if memory.status == "current" and memory.said_at < claim.said_at]
    return {
        memory.id
        for pair in itertools.combinations(older, 2)
        if differ_twice(pair[0].statement, pair[1].statement)
        and all(replaces(each.statement, claim.statement, claim.sources[0].quote) == "surely" for each in pair)
        for memory in pair
    }


def _successors(memory: Memory, memories: Mapping[str, Memory]) -> set[str]:
    found: set[str] = set()
    while (key := memory.superseded_by or "") in memories and key not in found:
        memory = memories[key]
        found.add(memory.id)
    return found


def _memory_of(claim: Claim, memory_id: str, scope: str, now: datetime) -> Memory:
    return Memory(
        id=memory_id,
        scope=scope,
        text=claim.text,
        speaker=claim.speaker,
        kind=claim.kind,
        tier="episodic",
        status="current",
        worth=claim.worth,
        explicit=claim.explicit,
        said_at=claim.said_at,
        touched_at=now,
        corrective=_is_a_lesson(claim),
        sources=claim.sources,
    )
